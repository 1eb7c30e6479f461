"""The outcomes of many simulated studies at once. A test keeps them equal to `results.effects` and `er.compare`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtr

from escape_room.analysis.contrasts import Outcome
from escape_room.analysis.effects import EFFECTS
from escape_room.analysis.intervals import (
    ALPHA,
    ROWS,
    Array,
    Scale,
    half_width,
    jackknife,
    ratios,
    sample,
)

Draw = Mapping[str, np.ndarray]  # by condition, the places of the units that each study holds: (study, unit)


class Population:
    """One agent's games, reduced to what each unit adds to each side of each standard effect."""

    def __init__(self, games: pd.DataFrame) -> None:
        self.units = {str(name): pd.Index(own.unit.unique()) for name, own in games.groupby("condition")}
        self.scales: dict[str, Scale] = {}
        self.totals: dict[str, dict[str, Array]] = {}  # by effect and condition: (unit, side, column)
        for name, effect in EFFECTS.items():
            contrast = effect.contrast(games)
            self.scales[name] = contrast.scale
            samples = [sample(side, effect.value, effect.per) for side in contrast.sides]
            by_unit = [pd.DataFrame(each.totals, index=each.units) for each in samples]
            self.totals[name] = {
                condition: np.stack([side.reindex(units, fill_value=0) for side in by_unit], axis=1)
                for condition, units in self.units.items()
            }

    def draw(self, sizes: Mapping[str, int], studies: int, rng: np.random.Generator) -> tuple[Draw, Draw]:
        """Two sets of studies. No run stands twice in a study, nor in both studies of a pair."""
        first, second = {}, {}
        for name, size in sizes.items():
            count = len(self.units[name])
            places = np.array([rng.choice(count, 2 * size, replace=False) for _ in range(studies)])
            first[name], second[name] = np.split(places, 2, axis=1)
        return first, second

    def strata(self, effect: str, draw: Draw) -> list[Array]:
        """Units by the sides that they feed, shaped (study, unit, side, column). Empty if a side has no unit."""
        found = defaultdict(list)
        for condition, places in draw.items():
            totals = self.totals[effect][condition]
            feeds = totals[0, :, ROWS] > 0  # the runs of a condition all feed the same sides
            if feeds.any():
                found[tuple(feeds)].append(totals[places])
        if not np.any(list(found), axis=0).all():
            return []
        return [np.concatenate(parts, axis=1) for parts in found.values()]


def effects(population: Population, draw: Draw) -> pd.DataFrame:
    """A row per effect and study, ready for `decided`."""
    tables = []
    for name, scale in population.scales.items():
        if groups := population.strata(name, draw):
            table = _estimates(groups, scale)
            if name == "formation":  # the one effect that subtracts the anchor's checks
                anchor = ratios(sum(group.sum(axis=1) for group in groups))[:, 1]
                table.loc[anchor < scale.margin, "outcome"] = Outcome.FLOOR.value
            tables.append(table.assign(effect=name))
    return pd.concat(tables, ignore_index=True)


def comparisons(first: Population, its: Draw, second: Population, others: Draw) -> pd.DataFrame:
    """A row per effect and pair of studies: the first's effect minus the second's."""
    tables = []
    for name, scale in first.scales.items():
        groups = [np.concatenate([each, 0 * each], axis=2) for each in first.strata(name, its)]
        groups += [np.concatenate([0 * each, each], axis=2) for each in second.strata(name, others)]
        if groups:
            tables.append(_estimates(groups, scale).assign(effect=name))
    table = pd.concat(tables, ignore_index=True)
    return decided(table, table.study)


def decided(table: pd.DataFrame, family: "pd.Series[int]") -> pd.DataFrame:
    """What `contrasts.decide` does, for thousands of families at once."""
    p = table.p.dropna().sort_values()
    later_tests = p.groupby(family).cumcount(ascending=False)
    table = table.assign(p_holm=(p * (later_tests + 1)).groupby(family).cummax().clip(upper=1))
    rises_from_floor = (table.outcome == Outcome.FLOOR) & (table.value > table.margin)
    clear = (table.p_holm < ALPHA) & ((table.outcome == Outcome.INCONCLUSIVE) | rises_from_floor)
    direction = np.where(table.value > 0, Outcome.HIGHER.value, Outcome.LOWER.value)
    return table.assign(outcome=table.outcome.mask(clear, direction))


def _estimates(groups: Sequence[Array], scale: Scale) -> pd.DataFrame:
    value, se, df = jackknife(groups, scale)
    reach = half_width(se, df)
    within = np.abs(value) + reach < scale.margin
    outcome = np.select(
        [np.isnan(value), within], [Outcome.NOT_MEASURABLE, Outcome.NONE], Outcome.INCONCLUSIVE
    )
    p = 2 * stdtr(df, -np.abs(value) / se)
    columns = {"value": value, "se": se, "p": p, "margin": scale.margin, "outcome": outcome}
    return pd.DataFrame(columns).reset_index(names="study")
