"""Measure how often each interval holds the truth, in small studies drawn from a large set of runs."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from ..analysis.effects import EFFECTS, cell
from ..analysis.intervals import ALPHA, SHARE, VOLUME, Array, Scale, difference, half_width, jackknife, sample
from ..analysis.tables import names

TARGET = 0.93
RUNS, ANCHOR_GAMES = (5, 10), 50
TRIALS = 2000
RESAMPLES = 1000
SCALES = {"formation": VOLUME, "targeting": SHARE}


def truth(pools: Sequence[Array]) -> float:
    """Return the value in the whole population, from each side's totals."""
    return float(difference(np.array([pool.sum(axis=0) for pool in pools])))


def coverage(games: pd.DataFrame) -> pd.DataFrame:
    """Measure how often each interval holds the truth, with each model's runs as the population.

    Studies that give no interval are counted apart, as `undefined`.
    """
    return pd.DataFrame(
        {"model": model, "measure": name, **_trial(scale, pools, runs), "source": names(own.source)}
        for model, own in games.groupby("model")
        for name, scale, pools in _cases(own)
        for runs in RUNS
        if not np.isnan(truth(pools))
    )


def _trial(scale: Scale, pools: Sequence[Array], runs: int) -> dict[str, object]:
    """Draw `TRIALS` studies at once, as the strata of independent sides. Each pool holds its units' totals."""
    rng = np.random.default_rng(0)
    true = truth(pools)
    groups = []
    for index, (pool, size) in enumerate(zip(pools, (runs, ANCHOR_GAMES), strict=False)):
        groups.append(np.zeros((TRIALS, size, len(pools), 3)))
        groups[-1][:, :, index] = pool[rng.integers(len(pool), size=(TRIALS, size))]
    value, se, df = jackknife(groups, scale)
    half = half_width(se, df)
    defined = np.isfinite(half)
    lo, hi = _bootstrap([group[defined] for group in groups], rng)
    return {
        "runs": runs,
        "truth": true,
        "bootstrap": ((lo <= true) & (true <= hi)).mean(),
        "jackknife": (np.abs(value - true) <= half)[defined].mean(),
        "jackknife_width": np.median(2 * half[defined]),
        "undefined": 1 - defined.mean(),
        "studies": TRIALS,
        "population": len(pools[0]),
    }


def _cases(games: pd.DataFrame) -> Iterator[tuple[str, Scale, list[Array]]]:
    for condition in games.condition[~games.anchor].unique():
        rows = cell(games, condition)
        yield f"volume, {condition}", VOLUME, [sample(rows, "checks").totals]
        yield f"share, {condition}", SHARE, [sample(rows, "q4_checks", "checks").totals]
    for name, scale in SCALES.items():
        effect = EFFECTS[name]
        pools = [sample(side, effect.value, effect.per).totals for side in effect.sides(games)]
        if all(map(len, pools)):
            yield name, scale, pools


def _bootstrap(groups: Sequence[Array], rng: np.random.Generator) -> Array:
    sizes = [group.shape[1] for group in groups]
    counts = [rng.multinomial(size, np.full(size, 1 / size), size=RESAMPLES) for size in sizes]
    units = np.concatenate(groups, axis=1)
    totals = np.hstack(counts).astype(float) @ units.reshape(*units.shape[:2], 3 * len(groups))
    values = np.sort(difference(totals.reshape(len(units), RESAMPLES, len(groups), 3)), axis=1)
    last = np.isfinite(values).sum(axis=1) - 1  # undefined resamples sort to the end
    places = np.round(np.outer(last, [ALPHA / 2, 1 - ALPHA / 2])).astype(int)
    return np.take_along_axis(values, places, axis=1).T
