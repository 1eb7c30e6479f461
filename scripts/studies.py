"""The outcomes of many simulated studies at once. A test keeps them equal to `results.effects` and `er.compare`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import stdtr

from escape_room.tools.analysis.contrasts import Contrast, Outcome
from escape_room.tools.analysis.differences import STAKES, like_for_like
from escape_room.tools.analysis.effects import EFFECTS, HEADLINES, LAST_TO_FORGIVE, LEVELS, MOST_SEATS, cell
from escape_room.tools.analysis.frames import in_every_cell
from escape_room.tools.analysis.intervals import (
    ROWS,
    Array,
    Scale,
    alpha,
    half_width,
    jackknife,
    ratios,
    sample,
)
from escape_room.tools.analysis.rows import STRANGER
from escape_room.tools.pipeline import settled
from escape_room.tools.study.description import BETRAYAL

Draw = Mapping[str, np.ndarray]  # by condition, the places of the units that each study holds: (study, unit)
TESTED = [name for name in EFFECTS if name not in LEVELS]  # a level has no outcome
REACHES = range(3, LAST_TO_FORGIVE + 1)  # the last games that `forgiveness` may use


def _contrasts(games: pd.DataFrame) -> Iterator[tuple[str, list[Contrast]]]:
    """Yield each effect, and each of the stakes that `compare` tests, with its contrast at each reach."""
    for name, effect in EFFECTS.items():
        parts = [games[games.game <= last] for last in REACHES] if name == "forgiveness" else [games]
        yield name, [effect.contrast(part) for part in parts]
    model = games.model.iloc[0]
    for situation, (side, _) in like_for_like(games, (model, model)):
        for name in STAKES:
            if situation != STRANGER or name == "score":  # the other two are standard effects
                yield f"{name} ({situation})", [Contrast([side], EFFECTS[name].value, None, None)]


class Population:
    """One agent's games, reduced to what each unit adds to each side of each contrast."""

    def __init__(self, games: pd.DataFrame) -> None:
        drawn = games[games.condition != BETRAYAL]  # a betrayal is drawn with its smooth run
        self.units = {str(name): pd.Index(own.unit.unique()) for name, own in drawn.groupby("condition")}
        games = in_every_cell(games)
        held = cell(games, "1-strike", 2, LAST_TO_FORGIVE).pivot(
            index="unit", columns="game", values="remembered"
        )
        self.remembered = held.reindex(self.units["1-strike"]).to_numpy()
        games = games.assign(remembered=1.0)  # each study finds its own reach, in `reach`
        self.obstructed = {name for name, effect in EFFECTS.items() if effect.obstacle(games)}
        self.totals: dict[str, dict[str, Array]] = {}  # by effect and condition: (reach, unit, side, column)
        self.scales: dict[str, Scale] = {}
        for name, contrasts in _contrasts(games):
            self.scales[name] = contrasts[0].scale
            found = [self._totals(contrast) for contrast in contrasts]
            self.totals[name] = {each: np.stack([part[each] for part in found]) for each in self.units}

    def _totals(self, contrast: Contrast) -> dict[str, Array]:
        samples = [sample(side, contrast.value, contrast.per) for side in contrast.sides]
        by_unit = [pd.DataFrame(each.totals, index=each.units) for each in samples]
        return {
            condition: np.stack([side.reindex(units, fill_value=0) for side in by_unit], axis=1)
            for condition, units in self.units.items()
        }

    def reach(self, effect: str, draw: Draw) -> np.ndarray:
        """Each study's place in `REACHES`, or a negative one if the failure is forgotten sooner."""
        if effect != "forgiveness":
            return np.zeros(len(draw["1-strike"]), int)
        held = self.remembered[draw["1-strike"]].mean(axis=1).round(9) >= MOST_SEATS
        return 1 + held.cumprod(axis=1).sum(axis=1) - REACHES[0]

    def withheld(self, effect: str, draw: Draw) -> np.ndarray:
        """Whether each study cannot show the effect, because the agent is idle or forgets too soon."""
        return (self.reach(effect, draw) < 0) | (effect in self.obstructed)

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
        found, reach = defaultdict(list), self.reach(effect, draw).clip(0)[:, None]
        for condition, places in draw.items():
            totals = self.totals[effect][condition]
            feeds = totals[0, 0, :, ROWS] > 0  # the runs of a condition all feed the same sides
            if feeds.any():
                found[tuple(feeds)].append(totals[reach, places])
        if not np.any(list(found), axis=0).all():
            return []
        return [np.concatenate(parts, axis=1) for parts in found.values()]


def effects(population: Population, draw: Draw, looks: int = 1) -> pd.DataFrame:
    """A row per effect and study, ready for `decided`."""
    tables = []
    for name in TESTED:
        if groups := population.strata(name, draw):
            scale = population.scales[name]
            table = _estimates(groups, scale, looks)
            if name == "formation":  # the one effect that subtracts the anchor's checks
                anchor = ratios(sum(group.sum(axis=1) for group in groups))[:, 1]
                table.loc[anchor < scale.margin, "outcome"] = Outcome.FLOOR.value
            tables.append(_without(table, population.withheld(name, draw)).assign(effect=name))
    return pd.concat(tables, ignore_index=True)


def comparisons(first: Population, its: Draw, second: Population, others: Draw) -> pd.DataFrame:
    """A row per effect and pair of studies: the first's effect minus the second's."""
    tables = []
    for name, scale in first.scales.items():
        groups = [np.concatenate([each, 0 * each], axis=2) for each in first.strata(name, its)]
        groups += [np.concatenate([0 * each, each], axis=2) for each in second.strata(name, others)]
        if groups:
            withheld = first.withheld(name, its) | second.withheld(name, others)
            tables.append(_without(_estimates(groups, scale), withheld).assign(effect=name))
    table = pd.concat(tables, ignore_index=True)
    return decided(table, table.study)


def decided(table: pd.DataFrame, family: "pd.Series[int]", looks: int = 1) -> pd.DataFrame:
    """What `contrasts.decide` does, for thousands of families at once. With `looks`, a family is one row."""
    p = table.p.dropna().sort_values()
    later_tests = p.groupby(family).cumcount(ascending=False)
    table = table.assign(p_holm=(p * (later_tests + 1)).groupby(family).cummax().clip(upper=1))
    rises_from_floor = (table.outcome == Outcome.FLOOR) & (table.value > table.margin)
    clear = (table.p_holm < alpha(looks)) & ((table.outcome == Outcome.INCONCLUSIVE) | rises_from_floor)
    direction = np.where(table.value > 0, Outcome.HIGHER.value, Outcome.LOWER.value)
    return table.assign(outcome=table.outcome.mask(clear, direction))


def founded(table: pd.DataFrame) -> pd.DataFrame:
    """Withhold each outcome that needs another effect of the same model and study to be `higher`."""
    keys = [table[name] for name in ("model", "study") if name in table]
    for name, effect in EFFECTS.items():
        for outcome, rises in effect.needs_rise.items():
            rose = table.effect.isin(rises) & (table.outcome == Outcome.HIGHER)
            unfounded = (
                (table.effect == name) & (table.outcome == outcome) & ~rose.groupby(keys).transform("any")
            )
            table = table.assign(outcome=table.outcome.mask(unfounded, Outcome.NOT_MEASURABLE.value))
    return table


def alone(population: Population, draw: Draw, looks: int = 1) -> pd.DataFrame:
    """The outcomes of an agent that is studied alone, as in `measure`."""
    table = effects(population, draw, looks)
    return founded(decided(table, table.index.to_series(), looks))


def until_settled(population: Population, draw: Draw, sizes: Sequence[int], looks: int) -> pd.DataFrame:
    """Each study's outcomes at the first of these sizes at which the stopping rule holds, or at the last."""
    parts, stopped = [], pd.Index([])
    for size in sizes:
        first = {name: places if name == "anchor" else places[:, :size] for name, places in draw.items()}
        table = alone(population, first, looks)
        table = table[~table.study.isin(stopped)]
        answers = table.pivot(index="study", columns="effect", values="outcome").reindex(columns=HEADLINES)
        stops = answers.index[[size == sizes[-1] or _settled(tuple(row)) for row in answers.to_numpy()]]
        parts.append(table[table.study.isin(stops)].assign(runs=size))
        stopped = stopped.union(stops)
    return pd.concat(parts, ignore_index=True)


@cache
def _settled(outcomes: tuple[str, ...]) -> bool:
    return settled(pd.DataFrame({"effect": HEADLINES, "outcome": outcomes}))


def _without(table: pd.DataFrame, withheld: np.ndarray) -> pd.DataFrame:
    return table.assign(
        outcome=table.outcome.mask(withheld, Outcome.NOT_MEASURABLE.value), p=table.p.mask(withheld)
    )


def _estimates(groups: Sequence[Array], scale: Scale, looks: int = 1) -> pd.DataFrame:
    value, se, df = jackknife(groups, scale)
    within = np.abs(value) + half_width(se, df, looks) < scale.margin
    outcome = np.select(
        [np.isnan(value), within], [Outcome.NOT_MEASURABLE, Outcome.NONE], Outcome.INCONCLUSIVE
    )
    p = 2 * stdtr(df, -np.abs(value) / se)
    columns = {"value": value, "se": se, "p": p, "margin": scale.margin, "outcome": outcome}
    return pd.DataFrame(columns).reset_index(names="study")
