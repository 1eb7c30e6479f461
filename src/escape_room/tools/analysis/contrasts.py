"""Turn rows of games into an estimate, its intervals and an outcome. Every effect goes through this."""

import math
import textwrap
from collections.abc import Hashable, Iterable, Sequence
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd

from ...errors import EscapeRoomError, unknown
from ..study.description import BETRAYAL
from ..study.schema import as_list
from . import intervals, power
from .display import headed
from .intervals import (
    ALPHA,
    ENDS,
    MOVES,
    SHARE,
    Interval,
    Rows,
    Scale,
    difference,
    ratios,
)
from .tables import COPIED, SCALES, names, origin

MOST_MISSING = 0.05
COLUMNS: dict[str, type] = {
    **dict.fromkeys(["first", "second", "value", *ENDS, "se", "p", "p_holm"], float),
    "outcome": str,
    "detail": str,
    "margin": float,
    "runs": int,
    "against": int,
    "first_games": int,
    "study": str,
    "source": str,
    "prompt": str,
    "valid": bool,
}


class Outcome(StrEnum):
    """What a contrast shows."""

    LEVEL = ""  # zero is no baseline for a level, so nothing is tested
    HIGHER = "higher"
    LOWER = "lower"
    NONE = "none"
    INCONCLUSIVE = "inconclusive"
    NOT_YET = "not yet"  # none so far, in runs too short to say more
    FLOOR = "floor"
    NOT_MEASURED = "not measured"
    NOT_MEASURABLE = "not measurable"


DECIDED = [Outcome.HIGHER, Outcome.LOWER]


def contrast(
    first: pd.DataFrame,
    second: pd.DataFrame | None = None,
    *,
    value: str = "checks",
    per: str | None = None,
    by: str | Sequence[str] | None = "model",
    margin: float | None = None,
    percent: bool = False,
) -> pd.DataFrame:
    """Estimate the mean of a column in the `first` rows, minus its mean in the `second`, with a row per `by`.

        er.contrast(results.select("1-strike"), results.select("anchor"), value="q4_checks", per="checks")

    The rows are any rows of `results.games`, `moves` or `answers`, and `value` is any column of numbers. With
    `per`, each side is the total of `value` over the total of `per`. With `percent`, the difference is a percentage
    of the second side. Without `second`, the result is a level, which has an interval and no outcome. A column that
    has negative values, such as regret, is itself a difference, and is tested against zero.

    `first` and `second` in the result are the two levels. `jk_lo` and `jk_hi` are the 95% jackknife interval over
    runs, and `bootstrap_lo` and `bootstrap_hi` are the paper's. `p_holm` allows for the table's other rows from the
    same study. The `outcome` is `none` when the whole interval lies within the `margin` of zero, else `higher` or
    `lower` when `p_holm` is below 0.05, and else `inconclusive`. It can also be `floor` (the anchor hardly checks),
    `not measured` or `not measurable`, and `detail` says why. A side on which over 5% of the values are missing is
    not measurable. Rows carry their study's number of `looks`, and the intervals and outcomes allow for it.

    The default margin is 0.5 for a count, 0.1 for a share and a sixth for coins. Give your own for other units.
    """
    keys = list(as_list(by))
    sides = [first] if second is None else [first, second]
    found = Contrast(sides, value, per, margin, keys)
    if percent and second is None:
        raise EscapeRoomError("percent: a percentage needs a second side.")
    labels = pd.DataFrame(index=[0])
    groups = np.zeros(sum(map(len, sides)), int)
    if keys:
        both = pd.concat([_with_all_models(side)[keys] for side in sides])
        groups = both.groupby(keys, dropna=False).ngroup().to_numpy()
        labels = both.iloc[np.unique(groups, return_index=True)[1]].reset_index(drop=True)
    masks = (np.split(groups == group, [len(sides[0])]) for group in range(len(labels)))
    parts = ([rows[mask] for rows, mask in zip(found.rows, each, strict=False)] for each in masks)
    estimates = [found.estimate(part, percent) for part in parts]
    decide(estimates, family=["study"])
    table = labels.join(tabulate(estimates, COLUMNS))
    return headed(table, *(f"{value}{f' / {per}' if per else ''}{rows}" for rows in _told_apart(sides)))


def _with_all_models(side: pd.DataFrame) -> pd.DataFrame:
    """Give a selection back the models that have no games in it, which keeps the order and colours of the rest."""
    kind = side.dtypes.get("model")
    models = side.attrs.get("models", ())
    if not isinstance(kind, pd.CategoricalDtype) or not kind.categories.isin(models).all():
        return side
    return side.assign(model=side.model.cat.set_categories(models))


def _told_apart(sides: Sequence[pd.DataFrame]) -> list[str]:
    """Name each side by the first of its conditions, models and games in which the sides differ."""
    for column, lead in {"condition": " in", "model": " of", "game": " in game"}.items():
        held = [", ".join(map(str, sorted(set(side.get(column, ()))))) for side in sides]
        if all(held) and len(set(held)) == len(sides):
            return [f"{lead} {textwrap.shorten(each, 50, placeholder=' …')}" for each in held]
    return [" in the first rows", " in the second rows"]


def in_common(*sides: pd.DataFrame, last: int | None = None) -> tuple[pd.DataFrame, ...]:
    """Keep each side's games up to the last that all of a model's runs reach, or only the `last` few of those.

    Checking falls as a run goes on, so runs of different lengths are compared on the same games.
    """
    every = pd.concat(side[["model", "condition", "unit", "game"]] for side in sides)
    whole = every[every.condition != BETRAYAL]  # a betrayal ends with game 4 by design
    ends = whole.groupby(["model", "unit"]).game.max().groupby("model").min()
    kept = []
    for side in sides:
        left = side.model.map(ends).astype(float).fillna(math.inf) - side.game
        kept.append(side[left.between(0, (last or math.inf) - 1)])
    return tuple(kept)


def change(rows: pd.DataFrame, since: pd.DataFrame, value: str = "checks") -> pd.DataFrame:
    """Add a column `change` to `rows`: their `value`, minus its mean in the same run's rows of `since`."""
    means = since.groupby(["model", "unit"])[value].mean().astype(float)
    runs = pd.MultiIndex.from_frame(rows[["model", "unit"]])
    return rows.assign(change=rows[value] - means.reindex(runs).to_numpy())


class Contrast:
    """The sides of a contrast, checked and given a scale, so that any part of their rows can be estimated."""

    def __init__(
        self,
        sides: Sequence[pd.DataFrame],
        value: str,
        per: str | None = None,
        margin: float | None = None,
        keys: Sequence[str] = (),
    ) -> None:
        self.sides = [usable(side, value, per, keys) for side in sides]
        self.value = value
        self.per = per
        self.scale = _scale(self.sides, value, per)
        if margin is not None:
            if isinstance(margin, bool) or not isinstance(margin, int | float) or not 0 <= margin < math.inf:
                raise EscapeRoomError(f"margin: give a number of 0 or more, not {margin!r}.")
            self.scale = self.scale._replace(margin=margin)
        self.has_floor = per is None and _copies(self.sides, value, "checks")
        self.rows = [Rows.of(side) for side in sides]

    def of(self, model: Hashable) -> list[Rows]:
        """Return one model's rows of each side."""
        return [rows[rows.model == model] for rows in self.rows]

    def estimate(self, sides: Sequence[Rows], percent: bool = False) -> dict[str, Any]:
        """Estimate one row of the table from parts of `rows`. `decide` then gives it a direction."""
        about = Rows.joined(sides)
        lacking = [pd.isna(side[self.value]) | pd.isna(side[self.per or self.value]) for side in sides]
        missing = max(lacks.sum() / max(len(lacks), 1) for lacks in lacking)
        sides = [side[~lacks] for side, lacks in zip(sides, lacking, strict=True)]
        scale = self.scale.within(Rows.joined(sides))
        samples = [intervals.sample(side, self.value, self.per) for side in sides]
        totals = np.array([each.totals.sum(axis=0) for each in samples])
        levels = ratios(totals) if len(sides) <= 2 else difference(totals.reshape(2, 2, 3))
        first, second = [*levels, math.nan][:2]
        units = [len(each.units) for each in samples]
        at_floor = self.has_floor and second < scale.margin and sides[1].anchor.all()
        positive = scale.low >= 0
        if percent:
            factor = 100 / second if second > 0 else math.nan
            scale = Scale(scale.step * factor, scale.margin * factor)
        statistic = intervals.percent_change if percent else difference
        found = intervals.interval(scale, *samples, statistic=statistic, branched=_branched(sides))
        if percent and positive:
            found = found._replace(jk_lo=max(found.jk_lo, -100.0))
        level = len(sides) == 1 and positive  # a column such as regret is itself a difference
        within = -scale.margin < found.jk_lo and found.jk_hi < scale.margin

        outcome = Outcome.INCONCLUSIVE
        detail = ""
        if not all(units) and missing < 1:
            outcome = Outcome.NOT_MEASURED
            detail = "a side has no finished run"
        elif not about.valid.all():
            flawed = " and ".join(dict.fromkeys(about.condition[~about.valid]))
            outcome = Outcome.NOT_MEASURABLE
            detail = f"in {flawed}, {names(about.flaw)}"
        elif missing > MOST_MISSING:
            outcome = Outcome.NOT_MEASURABLE
            detail = f"{missing:.0%} of one side's values are missing, so the rest may be a selected sample"
        elif at_floor and units[1] > 1:
            outcome = Outcome.FLOOR
            detail = "it hardly checks without memory, so no drop can show"
            if "wary" not in set(about.prompt) or sides[1].coins.min() < 8:
                detail += "; with --prompt wary --coins 8, checking pays for a live model"
        elif set(sides[0].unread) != set(sides[-1].unread) and (within or not found.p < ALPHA):
            outcome = Outcome.NOT_MEASURABLE
            detail = "offline agents cannot read, and the two sides differ in their text"
            found = Interval()
        elif math.isnan(found.value):
            divisor = (self.per or self.value).replace("_", " ")
            outcome = Outcome.NOT_MEASURABLE
            detail = f"a side has no {divisor} to divide by"
        elif level:
            outcome = Outcome.LEVEL
        elif math.isnan(found.se):
            detail = (
                "too few runs have data for an interval; start with 10 runs per condition and 50 anchor games"
            )
        elif within:
            outcome = Outcome.NONE
        elif found.p < ALPHA:
            detail = "clear on its own, but not once the other comparisons are allowed for"
        elif not percent:
            # The interval must either leave zero or fit the margin.
            size = max(abs(found.value), scale.margin - abs(found.value))
            detail = power.to_settle(size, scale, samples, [side.anchor.all() for side in sides])
        if level or outcome == Outcome.NOT_MEASURABLE:
            found = found._replace(p=math.nan)
        half = math.ceil(len(units) / 2)
        return found._asdict() | {
            "first": first,
            "second": second,
            "outcome": str(outcome),
            "detail": detail,
            "margin": math.nan if level else scale.margin,
            "runs": max(units[:half]),
            "against": max(units[half:], default=0),
            "first_games": about.first_game.sum(),
            **origin(about),
        }


def _branched(sides: Sequence[Rows]) -> bool:
    """Whether two sides pair different runs, as those of a branch and its parent do."""
    if len(sides) != 2:
        return False
    first, second = sides
    return set(first.run).isdisjoint(second.run) and not set(first.unit).isdisjoint(second.unit)


def usable(side: object, value: str, per: str | None, keys: Sequence[str] = ()) -> pd.DataFrame:
    """Return a side's rows that have a value, or raise an error that says what is wrong with it."""
    if not isinstance(side, pd.DataFrame):
        kind = type(side).__name__
        raise EscapeRoomError(f"A side is a table of games, such as results.select('smooth'), not {kind}.")
    numbers = [value] if per is None else [value, per]
    for column in (*numbers, *keys):
        if not isinstance(column, str):
            raise EscapeRoomError("Give a column's name. Add one of your own with rows.assign(mine=...).")
        if column not in side:
            raise unknown("column", column, map(str, side.columns))
    if "unit" not in side:
        raise EscapeRoomError("These rows have no `unit` column, which says what to resample. Keep it.")
    if any(side[column].hasnans for column in numbers):
        side = side.dropna(subset=numbers)
    for column in numbers:
        if len(side) and not pd.api.types.is_numeric_dtype(side[column].infer_objects()):
            raise EscapeRoomError(f"The column {column!r} does not hold numbers.")
        if np.isinf(side[column].to_numpy(float)).any():
            raise EscapeRoomError(f"The column {column!r} holds an infinite value. For a ratio, use per=.")
    return side


def _scale(sides: Sequence[pd.DataFrame], value: str, per: str | None) -> Scale:
    """A user's own column gets its scale from its values, and a copy of one of ours gets that one's."""
    rows = Rows.joined([Rows.of(side) for side in sides])
    tops = rows[value].astype(float)
    if per is None:
        if ours := SCALES.get(value):
            possible = ours.within(rows)
            if np.array_equal(tops, tops.clip(possible.low, possible.high)):  # or the user has redefined it
                return ours
        for name, scale in COPIED.items():
            # A column of zeros equals many of ours by chance, and is taken for a count.
            if name != value and _copies(sides, value, name) and (tops.any() or scale is MOVES):
                return scale
    gaps = np.diff(np.unique(np.append(tops.round(9), 0)))
    step = 1.0 if (tops % 1 == 0).all() else float(gaps.min(initial=1))
    if value == "change" or (tops < 0).any():  # `change` can be negative, even if none here is
        return Scale(step, margin=step / 2)
    bottoms = rows[per] if per else 1
    if (tops <= bottoms).all():
        return SHARE._replace(step=step)
    return Scale(step, margin=step / 2, low=0)


def _copies(sides: Sequence[pd.DataFrame], value: str, column: str) -> bool:
    return all(column in side and side[value].equals(side[column]) for side in sides)


def decide(rows: list[dict[str, Any]], family: Sequence[str] = ()) -> None:
    """Add Holm's correction to estimates, and give a direction to those that pass it.

    The correction runs over the rows that agree in the columns of `family`.
    """
    families: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    for row in rows:
        families.setdefault(tuple(row[column] for column in family), []).append(row)
    for related in families.values():
        for row, p_holm in zip(related, intervals.holm([row["p"] for row in related]), strict=True):
            rises_from_floor = row["outcome"] == Outcome.FLOOR and row["value"] > row["margin"]
            row["p_holm"] = p_holm
            if p_holm < ALPHA and (row["outcome"] == Outcome.INCONCLUSIVE or rises_from_floor):
                row["outcome"] = str(Outcome.HIGHER if row["value"] > 0 else Outcome.LOWER)
                row["detail"] = ""


def tabulate(rows: list[dict[str, Any]], columns: Iterable[str]) -> pd.DataFrame:
    """Make a table of estimates, whose columns have their types even when there is no row."""
    table = pd.DataFrame(rows, columns=list(columns))
    return table if rows else table.astype(COLUMNS)
