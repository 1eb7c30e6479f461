"""Compute the power of a contrast at other sizes, for the advice on an inconclusive one and for the planner."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from .intervals import BOTTOM, ROWS, TOP, Array, Scale, UnitTotals, half_width, strata, unseen_variance

Samples = Sequence[UnitTotals]
POWER = 0.8
# Adding runs to a study because it is inconclusive would raise its rate of false claims above 5%.
WAY_ON = "in a new study with another seed, and with its runs or looks fixed beforehand"
FEWEST_ANCHOR_GAMES = 50
ANCHOR_GAMES_PER_RUN = 5
_RUNS = np.unique(np.geomspace(3, 100_000, 400).round())


def anchor_games_for(runs: ArrayLike) -> Array:
    """The anchor games that go with this many runs per condition."""
    return np.asarray(np.multiply(runs, ANCHOR_GAMES_PER_RUN).clip(FEWEST_ANCHOR_GAMES))


def to_settle(size: float, scale: Scale, sides: Samples, anchors: Sequence[bool]) -> str:
    """Describe the study that would detect a difference of `size`. `anchors` says which sides are anchor games."""
    mixed = any(anchors) and not all(anchors)
    units = [anchor_games_for(_RUNS) if anchor and mixed else _RUNS for anchor in anchors]
    enough = chance_to_detect(size, scale, sides, units, apart=mixed) >= POWER
    runs = int(_RUNS[enough.argmax() if enough.any() else -1])
    needed = f"{runs:,} anchor games" if all(anchors) else f"{runs:,} runs per condition"
    if mixed:
        needed += f" and {anchor_games_for(runs):,} anchor games"
    if not enough.any():
        return f"not even {needed} would settle it at this margin"
    return f"about {needed} would detect a difference of {size:.2f} four times in five, {WAY_ON}"


def chance_to_detect(size: float, scale: Scale, sides: Samples, units: Sequence[Array], apart: bool) -> Array:
    """The chance that the jackknife interval excludes zero, for each number of units of the sides.

    New anchor games are `apart` from the runs, even where first games stand in for them.
    """
    influences = [_influence(side.totals) for side in sides]
    means = (side.totals.mean(axis=0) for side in sides)
    unseen = [unseen_variance(scale, n * m[BOTTOM], m[ROWS]) for m, n in zip(means, units, strict=True)]
    if len(sides) == 2 and not apart and len(paired := strata(*sides)) == 1:  # every unit feeds both sides
        influences = [_influence(paired[0][:, 0]) - _influence(paired[0][:, 1])]
        unseen = [sum(unseen)]
        units = units[:1]
    spreads = [each.var(ddof=1) for each in influences]
    parts = [spread / (n - 1) + more for spread, n, more in zip(spreads, units, unseen, strict=True)]
    df = sum(parts) ** 2 / sum(part**2 / (n - 1) for part, n in zip(parts, units, strict=True))
    reach = half_width(np.sqrt(sum(parts)), df)
    noise = sum(spread / n for spread, n in zip(spreads, units, strict=True)) + reach**2 / (2 * df)
    return np.asarray(ndtr((size - reach) / np.sqrt(noise)))


def _influence(totals: Array) -> Array:
    """How far each unit lies from the pooled ratio, in the ratio's own units."""
    top = totals[:, TOP]
    bottom = totals[:, BOTTOM]
    return np.asarray((top - bottom * top.sum() / bottom.sum()) / bottom.mean())
