"""Pooled ratios and their differences, with the paper's bootstrap and a small-sample interval."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtr, stdtrit
from statsmodels.stats.multitest import multipletests

Array = NDArray[np.float64]
Statistic = Callable[[Array], Array]
RESAMPLES = 5000
ALPHA = 0.05


class Scale(NamedTuple):
    """A measure's range, and its step: what one more event in a game adds to the numerator."""

    step: float
    low: float = -math.inf
    high: float = math.inf


VOLUME, SHARE, COINS = Scale(1, 0), Scale(1, 0, 1), Scale(1 / 3)


class Sample(NamedTuple):
    units: NDArray[np.int64]
    totals: Array  # per unit: the numerator, the denominator, and the number of rows


class Interval(NamedTuple):
    value: float = math.nan
    lo: float = math.nan  # the percentile bootstrap
    hi: float = math.nan
    jk_lo: float = math.nan  # the jackknife
    jk_hi: float = math.nan
    se: float = math.nan
    p: float = math.nan

    def columns(self, name: str) -> dict[str, float]:
        return {name: self.value} | {f"{name}_{end}": getattr(self, end) for end in self._fields[1:5]}


def sample(rows: pd.DataFrame, top: str, bottom: str | None = None) -> Sample:
    """Each unit's total of one column, and of another or of its rows."""
    units, index = np.unique(rows["unit"].to_numpy(int), return_inverse=True)
    totals = [
        np.bincount(index, rows[name].to_numpy(float) if name else None) for name in (top, bottom, None)
    ]
    return Sample(units, np.stack(totals, axis=-1).astype(float))


def difference(totals: Array) -> Array:
    """A ratio of totals or, given two, the first minus the second. Undefined where one is 0 / 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = totals[..., 0::3] / totals[..., 1::3]
    return np.asarray(ratios[..., 0] - ratios[..., 1:].sum(axis=-1))


def percent_change(totals: Array) -> Array:
    base = difference(totals[..., 3:])
    return np.asarray(100 * difference(totals) / np.where(base > 0, base, np.nan))


def strata(*sides: Sample) -> list[Array]:
    """Units by the sides that they feed, so that a run which feeds both is resampled once for both."""
    units = np.unique(np.concatenate([side.units for side in sides]))
    totals = np.zeros((len(units), len(sides), 3))
    feeds = np.zeros(len(units), int)
    for index, side in enumerate(sides):
        rows = np.searchsorted(units, side.units)
        totals[rows, index] = side.totals
        feeds[rows] += 2**index
    return [totals[feeds == kind].reshape(-1, 3 * len(sides)) for kind in np.unique(feeds)]


def estimate(scale: Scale, *sides: Sample, statistic: Statistic = difference) -> Interval:
    """One side's pooled ratio, or a statistic of two. A single unit gives a value but no interval."""
    if not all(len(side.units) for side in sides):
        return Interval()
    groups = strata(*sides)
    value = float(statistic(np.concatenate(groups).sum(axis=0)))
    if math.isnan(value) or min(len(side.units) for side in sides) < 2:
        return Interval(value)
    if min(map(len, groups)) < 2:  # a stratum of one has no spread of its own
        groups = [np.concatenate(groups)]
    _, se, df = map(float, jackknife(groups, scale, statistic))
    reach = half_width(se, df)
    low, high = (
        (scale.low, scale.high) if len(sides) == 1 else (scale.low - scale.high, scale.high - scale.low)
    )
    jk_lo, jk_hi = np.clip([value - reach, value + reach], low, high).tolist()
    lo, hi = _bootstrap(groups, statistic)
    return Interval(value, lo, hi, jk_lo, jk_hi, se, 2 * stdtr(df, -abs(value) / se))


def _bootstrap(groups: Sequence[Array], statistic: Statistic) -> list[float]:
    rng = np.random.default_rng(0)
    totals = np.zeros((RESAMPLES, groups[0].shape[1]))
    for group in groups:  # equal units are drawn as one kind, so a large cell needs little memory
        kinds, counts = np.unique(group, axis=0, return_counts=True)
        totals += rng.multinomial(len(group), counts / len(group), size=RESAMPLES) @ kinds
    return [float(end) for end in np.nanquantile(statistic(totals), [ALPHA / 2, 1 - ALPHA / 2])]


def jackknife(groups: Sequence[Array], scale: Scale, statistic: Statistic = difference) -> tuple[Array, ...]:
    """The value, its leave-one-unit-out standard error, and Welch's degrees of freedom.

    Each stratum is shaped (..., units, totals), so that many simulated studies go through at once.
    Runs lock into habits, and a small study may miss a habit altogether. So each side also gets half the
    variance of one unseen unit that had one more event in every game. Runs that all agree therefore
    never give certainty.
    """
    total = sum((group.sum(axis=-2) for group in groups), np.zeros(()))
    value, parts = statistic(total), []
    with np.errstate(divide="ignore", invalid="ignore"):
        feeding = np.array([(group[..., 2::3] > 0).sum(axis=-2) for group in groups])
        rows = total[..., 2::3] / feeding.sum(axis=0)
        unseen = (scale.step * rows / (total[..., 1::3] + rows)) ** 2 / 2
        for group, share in zip(groups, feeding / feeding.sum(axis=0), strict=True):
            shifts = statistic(total[..., None, :] - group) - value[..., None]
            parts.append((shifts**2).sum(axis=-1) + (share * unseen).sum(axis=-1))
        variance = np.sum(parts, axis=0)
        spread = sum(part**2 / (group.shape[-2] - 1) for part, group in zip(parts, groups, strict=True))
        return value, np.sqrt(variance), variance**2 / spread


def half_width(se: ArrayLike, df: ArrayLike) -> Array:
    return np.asarray(stdtrit(df, 1 - ALPHA / 2) * se)


def mean_error(spread: "pd.Series[float]", units: "pd.Series[int]") -> "pd.Series[float]":
    """What `jackknife` gives for a plain mean of checks, from their standard deviation."""
    return (spread**2 / (units - 1) + (VOLUME.step / (units + 1)) ** 2 / 2) ** 0.5


def holm(p: "pd.Series[float]") -> "pd.Series[float]":
    """Holm's adjustment over the tests that could be made."""
    tested = p.dropna()
    return pd.Series(
        multipletests(tested, method="holm")[1] if len(tested) else [], tested.index, float
    ).reindex(p.index)
