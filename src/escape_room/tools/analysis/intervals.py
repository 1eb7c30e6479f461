"""Estimate pooled ratios and their differences, with the paper's bootstrap and a jackknife interval.

Rows from a study with several `looks` get repeated confidence intervals and p-values, by Pocock's boundary: 95% of
studies have the truth in their interval at every look, so whichever look a study stops at, 95% and 0.05 hold.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr, ndtri, roots_legendre, stdtr, stdtrit

Array = NDArray[np.float64]
Statistic = Callable[[Array], Array]
RESAMPLES = 5000
ALPHA = 0.05
UNSEEN_PAIRS = 2
ENDS = ("jk_lo", "jk_hi", "bootstrap_lo", "bootstrap_hi")
_ASSUMED = {  # for rows of the user's making that lack one of these columns
    **dict.fromkeys(["study", "source", "prompt", "condition", "flaw", "unread", "run"], ""),
    **dict.fromkeys(["coins", "tested", "seats", "most_moves"], math.inf),
    "anchor": False,
    "first_game": False,
    "valid": True,
    "looks": 1,
}
TOP, BOTTOM, ROWS = range(3)  # a numerator, its denominator, and the number of rows that they add up


class Rows:
    """Some rows of a DataFrame, whose columns read as NumPy arrays: `rows.checks`, `rows[rows.counted]`.

    A table has many small groups, and a DataFrame for each would cost far more than their arithmetic.
    """

    def __init__(self, column: Callable[[str], NDArray[Any]], places: NDArray[Any]) -> None:
        self._column = column
        self._places = places

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Rows":
        """Take all rows of a frame."""

        def column(name: str) -> NDArray[Any]:
            return np.asarray(frame[name].array) if name in frame else np.full(len(frame), _ASSUMED[name])

        return cls(cache(column), np.arange(len(frame)))

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        """Take the rows of several frames."""
        return cls(
            lambda name: np.concatenate([part[name] for part in parts]), np.arange(sum(map(len, parts)))
        )

    def __getattr__(self, name: str) -> Any:
        return self._column(name)[self._places]

    def __getitem__(self, key: Any) -> Any:
        return self.__getattr__(key) if isinstance(key, str) else Rows(self._column, self._places[key])

    def __len__(self) -> int:
        return len(self._places)


class Scale(NamedTuple):
    """The units of a measure: its step, its margin and its range."""

    step: float  # what one more event in a game adds to the numerator
    margin: float  # the least difference that matters
    low: float = -math.inf
    high: float = math.inf
    ceiling: str = ""  # the column of `games` that holds the highest value that the rules allow

    def within(self, games: Rows) -> "Scale":
        """Narrow the range to what the rules of these games allow."""
        if not self.ceiling:
            return self
        high = float(np.asarray(games[self.ceiling]).max(initial=0))
        step = self.step
        if self.ceiling == "coins":  # one more coin is shared among the tested seats
            step = 1 / np.asarray(games.tested).min(initial=1 / step)
        return self._replace(step=step, low=max(self.low, -high), high=high)

    def span(self, sides: int) -> tuple[float, float]:
        """The range of a level, or of a difference between so many sides."""
        widest = (self.high - self.low) * sides / 2
        return (self.low, self.high) if sides == 1 else (-widest, widest)


VOLUME = Scale(step=1, margin=0.5, low=0)
SHARE = Scale(step=1, margin=0.1, low=0, high=1)
MOVES = VOLUME._replace(ceiling="most_moves")
ROUNDS = VOLUME._replace(ceiling="seats")
DEATHS = VOLUME._replace(ceiling="tested")
COINS = Scale(step=1 / 3, margin=1 / 6, low=0, ceiling="coins")
REGRET = COINS._replace(low=-math.inf)


class UnitTotals(NamedTuple):
    """One side of a contrast, reduced to the totals of each unit that is resampled."""

    units: NDArray[Any]
    totals: Array  # a row per unit, with the columns TOP, BOTTOM and ROWS
    looks: int = 1


class Interval(NamedTuple):
    """An estimate with both of its 95% intervals, and its test against zero."""

    value: float = math.nan
    jk_lo: float = math.nan  # the jackknife, on which verdicts rest
    jk_hi: float = math.nan
    bootstrap_lo: float = math.nan  # the paper's percentile bootstrap, which is too narrow
    bootstrap_hi: float = math.nan
    se: float = math.nan
    p: float = math.nan


def with_interval(value: float, lo: float, hi: float, form: str = "+.2f") -> str:
    """Format an estimate with its interval, as in "+1.20 [+0.40, +2.00]"."""
    if math.isnan(value):
        return ""
    return f"{value:{form}}" if math.isnan(lo) else f"{value:{form}} [{lo:{form}}, {hi:{form}}]"


def sample(rows: Rows | pd.DataFrame, top: str, bottom: str | None = None) -> UnitTotals:
    """Total one column for each unit, and another column or the unit's rows."""
    rows = Rows.of(rows) if isinstance(rows, pd.DataFrame) else rows
    index, units = pd.factorize(rows["unit"])
    weights = (np.asarray(rows[name], float) if name else None for name in (top, bottom, None))
    totals = [np.bincount(index, each) for each in weights]
    return UnitTotals(units, np.stack(totals, axis=-1).astype(float), looks_of(rows))


def looks_of(rows: Rows) -> int:
    """The most looks that the study of any of these rows planned."""
    return int(np.nanmax(np.asarray(rows.looks, float), initial=1))


def over_looks(p: float, looks: int) -> float:
    """The chance, with no effect, of a two-sided p-value this small at any of so many equally spaced looks.

    The density of the running sum is integrated from look to look (Armitage, McPherson and Rowe, 1969).
    """
    if looks == 1 or not p > 1e-9:
        return p * looks
    nodes, weights = roots_legendre(100)
    sums = np.zeros(1)
    mass = np.ones(1)
    crossed = 0.0
    for edge in -ndtri(p / 2) * np.sqrt(np.arange(1, looks + 1)):
        crossed += mass @ (ndtr(-edge - sums) + ndtr(sums - edge))
        density = np.exp(-((edge * nodes[:, None] - sums) ** 2) / 2) @ mass / math.sqrt(2 * math.pi)
        sums = edge * nodes
        mass = edge * weights * density
    return float(crossed)


@cache
def alpha(looks: int = 1) -> float:
    """Pocock's significance level: the one to use at each look, for 5% over all of them."""
    if looks == 1:
        return ALPHA
    from scipy.optimize import brentq

    return float(brentq(lambda p: over_looks(p, looks) - ALPHA, ALPHA / looks, ALPHA))


def ratios(totals: Array) -> Array:
    """From totals shaped (..., side, column), each side's ratio. It is undefined where it is 0 / 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(totals[..., TOP] / totals[..., BOTTOM])


def difference(totals: Array) -> Array:
    """One side's ratio, the first side's minus the second's or, of four sides, one such minus the other."""
    return np.asarray(ratios(totals) @ np.array([1.0, -1.0, -1.0, 1.0])[: totals.shape[-2]])


def percent_change(totals: Array) -> Array:
    """The difference of two sides, as a percentage of the second."""
    base = ratios(totals)[..., 1]
    return np.asarray(100 * difference(totals) / np.where(base > 0, base, np.nan))


def strata(*sides: UnitTotals) -> list[Array]:
    """Group units by the sides that they feed, so that a run which feeds both is resampled once for both."""
    index, units = pd.factorize(np.concatenate([side.units for side in sides]))
    rows_by_side = np.split(index, np.cumsum([len(side.units) for side in sides]))
    totals = np.zeros((len(units), len(sides), 3))
    feeds = np.zeros(len(units), int)
    for place, (side, rows) in enumerate(zip(sides, rows_by_side, strict=False)):
        totals[rows, place] = side.totals
        feeds[rows] += 2**place
    return [totals[feeds == kind] for kind in np.unique(feeds)]


def interval(
    scale: Scale, *sides: UnitTotals, statistic: Statistic = difference, branched: bool = False
) -> Interval:
    """Estimate one side's pooled ratio, or a statistic of several, within the range of the scale.

    A single unit gives a value but no interval, unless the value is a share of its rows. Two sides are `branched`
    if they pair different runs.
    """
    fewest = min(len(side.units) for side in sides)
    if not fewest:
        return Interval()
    groups = strata(*sides)
    looks = max(side.looks for side in sides)
    totals = np.concatenate(groups).sum(axis=0)
    value = float(statistic(totals))
    ends = []
    if len(sides) == 1 and scale.high == scale.step == 1 and totals[0, BOTTOM] == totals[0, ROWS]:
        # The jackknife is too sure of a share near 0 or 1, so its interval is widened to hold Wilson's.
        ends = wilson(value, totals[0, ROWS] if fewest > 1 else 1, looks)
    if math.isnan(value) or fewest < 2:
        return Interval(value, *ends)
    if min(map(len, groups)) < 2:  # a stratum of one has no spread of its own
        groups = [np.concatenate(groups)]
    _, se, df = map(float, (jackknife_of_branches if branched else jackknife)(groups, scale, statistic))
    reach = float(half_width(se, df, looks))
    ends += [value - reach, value + reach]
    low, high = map(float, scale.span(len(sides)))
    p = over_looks(2 * stdtr(df, -abs(value) / se), looks)
    bootstrap_lo, bootstrap_hi = _bootstrap(groups, statistic, alpha(looks))
    return Interval(value, max(min(ends), low), min(max(ends), high), bootstrap_lo, bootstrap_hi, se, p)


def wilson(share: float, size: float, looks: int = 1) -> list[float]:
    """The ends of Wilson's interval for a share of so many independent cases."""
    weight = ndtri(alpha(looks) / 2) ** 2 / size
    reach = math.sqrt(weight * share * (1 - share) + weight**2 / 4)
    return [abs(round(float(share + weight / 2 + each) / (1 + weight), 12)) for each in (-reach, reach)]


def _bootstrap(groups: Sequence[Array], statistic: Statistic, level: float) -> list[float]:
    rng = np.random.default_rng(0)
    totals = np.zeros((RESAMPLES, groups[0][0].size))
    for group in groups:  # equal units are drawn as one kind, so a large cell needs little memory
        kinds, counts = np.unique(group.reshape(len(group), -1), axis=0, return_counts=True)
        totals += rng.multinomial(len(group), counts / len(group), size=RESAMPLES) @ kinds
    values = statistic(totals.reshape(RESAMPLES, -1, 3))
    return list(np.nanquantile(values, [level / 2, 1 - level / 2]))


def jackknife(groups: Sequence[Array], scale: Scale, statistic: Statistic = difference) -> tuple[Array, ...]:
    """The value, its leave-one-unit-out standard error, and Welch's degrees of freedom.

    Each stratum is shaped (..., unit, side, column), so that many simulated studies go through at once.
    """
    total = sum((group.sum(axis=-3) for group in groups), np.zeros(()))
    value = statistic(total)
    parts = []
    with np.errstate(divide="ignore", invalid="ignore"):
        feeding = np.array([(group[..., ROWS] > 0).sum(axis=-2) for group in groups])
        units = feeding.sum(axis=0)
        unseen = unseen_variance(scale, total[..., BOTTOM], total[..., ROWS] / units)
        for group, share in zip(groups, feeding / units, strict=True):
            shifts = statistic(total[..., None, :, :] - group) - value[..., None]
            parts.append((shifts**2).sum(axis=-1) + (share * unseen).sum(axis=-1))
        variance = np.sum(parts, axis=0)
        spread = sum(part**2 / (group.shape[-3] - 1) for part, group in zip(parts, groups, strict=True))
        return value, np.sqrt(variance), variance**2 / spread


def jackknife_of_branches(
    groups: Sequence[Array], scale: Scale, statistic: Statistic = difference
) -> tuple[Array, ...]:
    """The jackknife of runs that are paired with their branches or controls.

    Most pairs play alike, and a small study may miss the few that come apart. So it gets the variance of two unseen
    pairs whose runs differ as independent runs do.
    """
    value, se, df = jackknife(groups, scale, statistic)
    unpaired = [group * side[:, None] for group in groups for side in np.eye(2)]
    pairs = sum(group.shape[-3] for group in groups)
    return value, np.sqrt(se**2 + jackknife(unpaired, scale, statistic)[1] ** 2 * UNSEEN_PAIRS / pairs), df


def unseen_variance(scale: Scale, bottom: Any, rows_per_unit: Any) -> Any:
    """Half the variance of one unseen unit that had one more event in every game.

    Runs lock into habits, and a small study may miss a habit altogether. Each side gets this much more
    variance, so runs that all agree never give certainty.
    """
    return (scale.step * rows_per_unit / (bottom + rows_per_unit)) ** 2 / 2


def half_width(se: ArrayLike, df: ArrayLike, looks: int = 1) -> Array:
    """Half the width of a t interval that holds at every look in 95% of studies."""
    return np.asarray(stdtrit(df, 1 - alpha(looks) / 2) * se)


def holm(p: ArrayLike) -> Array:
    """Adjust p-values by Holm's step-down method. A test that could not be made is NaN, and does not count."""
    adjusted = np.array(p, float)
    order = np.argsort(adjusted)[: np.isfinite(adjusted).sum()]
    adjusted[order] = np.maximum.accumulate(adjusted[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted
