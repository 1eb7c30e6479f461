"""How often each interval holds the truth, in small studies drawn from a large set of runs."""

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


def draw(pools: Sequence[Array], sizes: Sequence[int], trials: int, rng: np.random.Generator) -> list[Array]:
    """Many studies at once, as the strata of independent sides. Each pool holds its units' totals."""
    groups = []
    for index, (pool, size) in enumerate(zip(pools, sizes, strict=True)):
        group = np.zeros((trials, size, len(pools), 3))
        group[:, :, index] = pool[rng.integers(len(pool), size=(trials, size))]
        groups.append(group)
    return groups


def truth(pools: Sequence[Array]) -> float:
    return float(difference(np.array([pool.sum(axis=0) for pool in pools])))


def reach(groups: Sequence[Array], scale: Scale) -> tuple[Array, Array]:
    """Each study's estimate, and half the width of its jackknife interval."""
    value, se, df = jackknife(groups, scale)
    return value, half_width(se, df)


def coverage(games: pd.DataFrame) -> pd.DataFrame:
    """Each model's runs are the population. Studies that give no interval are counted apart, as `undefined`."""
    rows = []
    for model, own in games.groupby("model"):
        for name, scale, pools in _cases(own):
            if np.isnan(true := truth(pools)):
                continue
            for runs in RUNS:
                rng = np.random.default_rng(0)
                groups = draw(pools, (runs, ANCHOR_GAMES)[: len(pools)], TRIALS, rng)
                value, half = reach(groups, scale)
                defined = np.isfinite(half)
                lo, hi = _bootstrap([group[defined] for group in groups], rng)
                rows.append(
                    {
                        "model": model,
                        "measure": name,
                        "runs": runs,
                        "truth": true,
                        "bootstrap": ((lo <= true) & (true <= hi)).mean(),
                        "jackknife": (np.abs(value - true) <= half)[defined].mean(),
                        "jackknife_width": np.median(2 * half[defined]),
                        "undefined": 1 - defined.mean(),
                        "studies": TRIALS,
                        "population": len(pools[0]),
                        "source": names(own.source),
                    }
                )
    return pd.DataFrame(rows)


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
    return np.array(
        [values[np.arange(len(values)), np.round(last * q).astype(int)] for q in (ALPHA / 2, 1 - ALPHA / 2)]
    )
