"""Pooled ratios and their differences, with the paper's bootstrap and a small-sample interval."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

Array = NDArray[np.float64]
Statistic = Callable[[Array], Array]
RESAMPLES = 5000
ALPHA = 0.05


class Scale(NamedTuple):
    """A measure's range, and by how much a run that was not drawn may well differ from those that were."""

    step: float
    low: float = -math.inf
    high: float = math.inf


VOLUME, SHARE, COINS = Scale(1, 0), Scale(0.25, 0, 1), Scale(0.5)


class Sample(NamedTuple):
    units: NDArray[np.int64]
    totals: Array  # per unit: the numerator and the denominator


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
    totals = [np.bincount(index, rows[name].to_numpy(float) if name else None) for name in (top, bottom)]
    return Sample(units, np.stack(totals, axis=-1).astype(float))


def difference(totals: Array) -> Array:
    """A ratio of totals or, given two, the first minus the second. Undefined where one is 0 / 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = totals[..., 0::2] / totals[..., 1::2]
    return ratios[..., 0] - ratios[..., 1:].sum(axis=-1)


def percent_change(totals: Array) -> Array:
    base = difference(totals[..., 2:])
    return 100 * difference(totals) / np.where(base > 0, base, np.nan)


def strata(*sides: Sample) -> list[Array]:
    """Units by the sides that they feed, so that a run which feeds both is resampled once for both."""
    units = np.unique(np.concatenate([side.units for side in sides]))
    totals = np.zeros((len(units), len(sides), 2))
    feeds = np.zeros(len(units), int)
    for index, side in enumerate(sides):
        rows = np.searchsorted(units, side.units)
        totals[rows, index] = side.totals
        feeds[rows] += 2**index
    return [totals[feeds == kind].reshape(-1, 2 * len(sides)) for kind in np.unique(feeds)]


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
    reach = stdtrit(df, 1 - ALPHA / 2) * se
    low, high = (scale.low, scale.high) if len(sides) == 1 else (scale.low - scale.high, scale.high - scale.low)
    ends = np.clip([value - reach, value + reach], low, high)
    return Interval(value, *_bootstrap(groups, statistic), *map(float, ends), se, 2 * stdtr(df, -abs(value) / se))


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
    A stratum's error is never taken to be less than one unit that differed by `scale.step` would
    cause, nor less than one more event would. So runs that all agree do not give certainty.
    """
    total = sum((group.sum(axis=-2) for group in groups), np.zeros(()))
    informative = sum((group[..., 1::2] > 0).sum(axis=-2) for group in groups)
    variance, spread = np.zeros(()), np.zeros(())
    with np.errstate(divide="ignore", invalid="ignore"):
        least = scale.step / informative
        if scale == SHARE:
            least = np.maximum(least, 1 / total[..., 1::2])
        for group in groups:
            feeds = group[..., 1::2] > 0
            without = statistic(total[..., None, :] - group)
            floor = np.where(feeds.any(axis=-2), least, 0).max(axis=-1)
            part = np.maximum((group.shape[-2] - 1) * without.var(axis=-1), floor**2)
            variance = variance + part
            spread = spread + part**2 / np.maximum(feeds.any(axis=-1).sum(axis=-1) - 1, 1)
        return statistic(total), np.sqrt(variance), variance**2 / spread


def holm(p: "pd.Series[float]") -> "pd.Series[float]":
    """Holm's adjustment over the tests that could be made."""
    ranked = p.dropna().sort_values()
    return (ranked * np.arange(len(ranked), 0, -1)).cummax().clip(upper=1).reindex(p.index)
