"""The one way in which rows of games become an estimate, its intervals and an outcome."""

import math
from collections.abc import Sequence
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd

from ..errors import EscapeRoomError, unknown
from . import sizes
from .intervals import (
    ALPHA,
    COINS,
    SHARE,
    VOLUME,
    Columns,
    Interval,
    Scale,
    difference,
    holm,
    interval,
    percent_change,
    ratios,
    sample,
)
from .tables import LOSSES, names

Sides = Sequence[pd.DataFrame]
_COUNTS = ["checks", "q4_checks", "other_checks", "rounds", "volunteers", "slots_checked"]
_COINS = ["score", "regret", "best_score", *LOSSES]
_ABOUT = ["study", "source", "prompt", "condition", "flaw", "valid", "anchor", "first_game", "unread"]
_UNKNOWN = dict.fromkeys(_ABOUT, "") | {"valid": True, "anchor": False, "first_game": False}
COLUMNS: dict[str, type] = {
    **dict.fromkeys(["first", "second", "value", "jk_lo", "jk_hi", "lo", "hi", "se", "p", "p_holm"], float),
    **{"outcome": str, "detail": str, "margin": float, "runs": int, "against": int, "first_games": int},
    **{"source": str, "prompt": str, "valid": bool},
}


class Outcome(StrEnum):
    HIGHER = "higher"
    LOWER = "lower"
    NONE = "none"
    INCONCLUSIVE = "inconclusive"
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
    """The mean of a column in the `first` rows, minus its mean in the `second`, with a row per `by`.

        er.contrast(results.select("1-strike"), results.select("anchor"), value="q4_checks", per="checks")

    The rows are any rows of `results.games` or `results.moves`, and `value` is any column of numbers. Rows
    in which it is missing are left out. With `per`, each side is the total of `value` over the total of
    `per`. Without `second`, the result is a level, and its outcome is against zero. With `percent`, the
    difference is a percentage of the second side.

    `first` and `second` in the result are the two levels. `jk_lo` and `jk_hi` are the 95% jackknife interval
    over runs, and `lo` and `hi` are the paper's bootstrap. `p_holm` allows for the table's other rows from the
    same study. The `outcome` is `none` when the whole interval lies within the `margin` of zero, else `higher`
    or `lower` when `p_holm` is below 0.05, and else `inconclusive`. It can also be `floor` (the anchor hardly
    checks), `not measured` or `not measurable`, and `detail` says why.

    The default margin is 0.5 for a count, 0.1 for a share and a sixth for coins. Give your own for other units.
    """
    keys = [] if by is None else [by] if isinstance(by, str) else list(by)
    sides = [usable(side, value, per, keys) for side in (first, second) if side is not None]
    if percent and second is None:
        raise EscapeRoomError("percent: a percentage needs a second side.")
    scale = scale_of(sides, value, per, margin)
    of_checks = per is None and second is not None and _copies(sides, value, ["checks"])

    arrays = [as_columns(side, value, per) for side in sides]
    if keys:
        both = pd.concat([side[keys] for side in sides])
        groups = both.groupby(keys, dropna=False).ngroup().to_numpy()
        labels = both.iloc[np.unique(groups, return_index=True)[1]].reset_index(drop=True)
    else:
        groups, labels = np.zeros(sum(map(len, sides)), int), pd.DataFrame(index=[0])
    rows = []
    for group in range(len(labels)):
        masks = np.split(groups == group, [len(sides[0])])
        part = [
            {name: array[mask] for name, array in side.items()}
            for side, mask in zip(arrays, masks, strict=False)
        ]
        rows.append(estimate(part, value, per, scale, percent, of_checks))
    return labels.join(decide(rows, family="study"))


def as_columns(side: pd.DataFrame, value: str, per: str | None) -> Columns:
    """What `estimate` needs of a side. Rows of the user's making may lack what describes them."""
    wanted = dict.fromkeys(["unit", value, per or value, *_ABOUT])
    return {
        name: side[name].to_numpy() if name in side else np.full(len(side), _UNKNOWN[name]) for name in wanted
    }


def usable(side: object, value: str, per: str | None, keys: Sequence[str] = ()) -> pd.DataFrame:
    """A side's rows that have a value, or an error that says what is wrong with it."""
    if not isinstance(side, pd.DataFrame):
        raise EscapeRoomError(
            f"A side of a contrast is a table of games, such as results.select('smooth'), not {type(side).__name__}."
        )
    numbers = [value] if per is None else [value, per]
    for column in (*numbers, *keys):
        if not isinstance(column, str):
            raise EscapeRoomError(
                "Give a column's name. Add a column of your own with rows.assign(mine=...)."
            )
        if column not in side:
            raise unknown("column", column, map(str, side.columns))
    if "unit" not in side:
        raise EscapeRoomError(
            "These rows have no `unit` column, which says what to resample. Keep it in them."
        )
    if any(side[column].hasnans for column in numbers):
        side = side.dropna(subset=numbers)
    for column in numbers:
        if len(side) and not pd.api.types.is_numeric_dtype(side[column].infer_objects()):
            raise EscapeRoomError(f"The column {column!r} does not hold numbers.")
        if np.isinf(side[column].to_numpy(float)).any():
            raise EscapeRoomError(f"The column {column!r} holds an infinite value. For a ratio, use per=.")
    return side


def scale_of(sides: Sides, value: str, per: str | None, margin: float | None = None) -> Scale:
    """A user's own column gets its scale from its values, and a copy of one of ours gets that one's."""
    if margin is not None:
        if isinstance(margin, bool) or not isinstance(margin, int | float) or not 0 <= margin < math.inf:
            raise EscapeRoomError(f"margin: give a number of 0 or more, not {margin!r}.")
        return scale_of(sides, value, per)._replace(margin=margin)
    tops = np.concatenate([side[value].to_numpy(float) for side in sides])
    bottoms = np.concatenate([side[per].to_numpy(float) for side in sides]) if per else 1
    signed = value == "change" or bool((tops < 0).any())  # `change` can be negative, even if none here is
    fractions = not signed and bool((tops <= bottoms).all())
    if not per and (value in _COINS or (tops.any() and _copies(sides, value, _COINS))):
        return COINS
    if not per and _copies(sides, value, _COUNTS):
        return VOLUME
    gaps = np.diff(np.unique(np.append(tops.round(9), 0)))
    step = 1.0 if (tops % 1 == 0).all() else float(gaps.min(initial=1))
    if fractions:
        return SHARE._replace(step=step)
    return Scale(step, margin=step / 2, low=-math.inf if signed else 0)


def _copies(sides: Sides, value: str, columns: Sequence[str]) -> bool:
    return any(all(name in side and side[value].equals(side[name]) for side in sides) for name in columns)


def estimate(
    sides: Sequence[Columns],
    value: str,
    per: str | None,
    scale: Scale,
    percent: bool = False,
    of_checks: bool = False,
) -> dict[str, Any]:
    """One row of a table of contrasts, before `decide` has seen the table's other rows."""
    samples = [sample(side, value, per) for side in sides]
    totals = np.array([each.totals.sum(axis=0) for each in samples])
    levels = ratios(totals) if len(sides) <= 2 else difference(totals.reshape(2, 2, 3))
    units = np.array_split([len(each.units) for each in samples], 2)
    about = {name: np.concatenate([side[name] for side in sides]) for name in _ABOUT}
    at_floor = of_checks and levels[1] < scale.margin and sides[1]["anchor"].all()
    if percent:
        factor = 100 / levels[1] if levels[1] > 0 else math.nan
        scale = Scale(scale.step * factor, scale.margin * factor)
    found = interval(scale, *samples, statistic=percent_change if percent else difference)

    outcome, detail = Outcome.INCONCLUSIVE, ""
    if not all(len(each.units) for each in samples):
        outcome, detail = Outcome.NOT_MEASURED, "a side has no finished run"
    elif not about["valid"].all():
        flawed = " and ".join(dict.fromkeys(about["condition"][~about["valid"]]))
        outcome, detail = Outcome.NOT_MEASURABLE, f"in {flawed}, {names(about['flaw'])}"
        found = found._replace(p=math.nan)
    elif at_floor and len(samples[1].units) > 1:
        outcome = Outcome.FLOOR
        detail = "it hardly checks without memory, so no drop can show"
        if "wary" not in set(about["prompt"]):
            detail += "; --prompt wary gives a live model a reason to check"
    elif _differ_in_unread_text(sides) and (_within(found, scale.margin) or not found.p < ALPHA):
        outcome, detail = (
            Outcome.NOT_MEASURABLE,
            "offline agents cannot read, and the two sides differ in their text",
        )
        found = Interval()
    elif math.isnan(found.value):
        outcome, detail = (
            Outcome.NOT_MEASURABLE,
            f"a side has no {(per or value).replace('_', ' ')} to divide by",
        )
    elif math.isnan(found.se):
        detail = (
            "too few runs have data for an interval; start with 10 runs per condition and 50 anchor games"
        )
    elif _within(found, scale.margin):
        outcome = Outcome.NONE
    elif found.p < ALPHA:
        detail = "clear on its own, but not once the other comparisons are allowed for"
    elif not percent:
        size = max(abs(found.value), scale.margin - abs(found.value))  # to leave zero, or to fit the margin
        detail = sizes.to_settle(size, scale, samples, [bool(side["anchor"].all()) for side in sides])
    return found._asdict() | {
        "first": levels[0],
        "second": levels[1] if len(levels) > 1 else math.nan,
        "outcome": str(outcome),
        "detail": detail,
        "margin": scale.margin,
        "runs": units[0].max(),
        "against": units[1].max(initial=0),
        "first_games": int(about["first_game"].sum()),
        **{name: names(about[name]) for name in ("study", "source", "prompt")},
        "valid": bool(about["valid"].all()),
    }


def _differ_in_unread_text(sides: Sequence[Columns]) -> bool:
    return set(sides[0]["unread"]) != set(sides[-1]["unread"])


def _within(found: Interval, margin: float) -> bool:
    return -margin < found.jk_lo and found.jk_hi < margin


def decide(rows: Sequence[dict[str, Any]], family: str | None = None) -> pd.DataFrame:
    """Apply Holm's correction among the rows with one value of `family`, and give a direction to what survives."""
    for name in {row.get(family or "") for row in rows}:
        related = [row for row in rows if row.get(family or "") == name]
        for row, p_holm in zip(related, holm(pd.Series([row["p"] for row in related])), strict=True):
            rises_from_floor = row["outcome"] == Outcome.FLOOR and row["value"] > row["margin"]
            row["p_holm"] = p_holm
            if p_holm < ALPHA and (row["outcome"] == Outcome.INCONCLUSIVE or rises_from_floor):
                row |= {"outcome": str(Outcome.HIGHER if row["value"] > 0 else Outcome.LOWER), "detail": ""}
    table = pd.DataFrame(rows, columns=list(COLUMNS))
    return table if rows else table.astype(COLUMNS)
