"""Test whether one model is no worse than another (non-inferiority), in the stakes of each situation."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from ...game import Rules
from .differences import STAKES, Pair, like_for_like
from .effects import EFFECTS
from .intervals import ALPHA
from .rows import SITUATIONS

MARGINS = {"escape": 0.1, "deaths": 0.5, "score": 1 / 6}  # by how much a model may be worse, and still pass
NO_WORSE = "no worse"
WORSE = "worse"
OPEN = "open"
_Z_POWER = 1.645  # a power of 95% in each of the hardest rows leaves about 80% for all of them


class Sample(NamedTuple):
    """One model's runs in one situation, on a scale from 0 (the worst) to 1 (the best). Each field may be an array."""

    mean: Any
    variance: Any  # of the mean
    runs: int

    @classmethod
    def of(cls, totals: Any, weights: Any) -> "Sample":
        """Sum up runs, along the last axis, by the jackknife."""
        total = totals.sum(axis=-1, keepdims=True)
        weight = weights.sum(axis=-1, keepdims=True)
        shifts = (total - totals) / (weight - weights) - total / weight
        return cls((total / weight)[..., 0], (shifts**2).sum(axis=-1), totals.shape[-1])


def level(attempt: int) -> float:
    """The chance of a false pass that a try may take. It halves each time, so all tries together stay below 5%."""
    return ALPHA / 2.0**attempt


def judge(new: Sample, old: Sample, margin: float, chance: float, tests: int) -> dict[str, Any]:
    """Judge one row, on the scale of `Sample`. `chance` is that of a false pass, and the gate has `tests` rows.

    A pass needs every row, so it needs no correction. Any one row can fail, so a failure has Bonferroni's.

    The loss is bounded as in a score test, with the variance that the loss itself would bring. Twenty escapes in
    twenty games have no spread, yet a model that fails one game in ten shows them 12% of the time. A further loss of
    g is therefore taken to come from rare runs at the far end of the scale, a distance r from a model's mean, which
    add g (r - g) to the variance of a run. Runs count, as their games can fail together.
    """
    gain = new.mean - old.mean
    # Runs that all agree still leave the doubt of half an unseen run.
    ours, theirs = (side.variance + 0.5 / (side.runs + 1) ** 2 for side in (new, old))
    variance = ours + theirs
    freedom = variance**2 / (ours**2 / (new.runs - 1) + theirs**2 / (old.runs - 1))
    t = stdtrit(freedom, 1 - chance)
    loss = reach = t * variance**0.5
    for far, runs in ((new.mean, new.runs), (1 - old.mean, old.runs)):
        k = t**2 / runs
        loss = np.maximum(loss, (k * far + np.sqrt((k * far) ** 2 + 4 * (1 + k) * reach**2)) / (2 + 2 * k))
    best = gain + stdtrit(freedom, 1 - ALPHA / tests) * variance**0.5
    verdict = np.select([best < -margin, gain - loss > -margin], [WORSE, NO_WORSE], OPEN)

    # The next try is sized for equal models, unless the new one is shown to be behind.
    behind = gain + reach < 0
    gap = np.where(behind, np.maximum(abs(gain + margin), margin / 2), margin)
    spread = new.variance * new.runs + old.variance * old.runs
    unseen = np.maximum(0, gap * (np.maximum(new.mean, 1 - old.mean) - gap))
    needs = ((-ndtri(chance / 2) * (spread + unseen) ** 0.5 + _Z_POWER * spread**0.5) / gap) ** 2
    return {
        "bound": np.maximum(gain - loss, -1),
        "verdict": verdict,
        "suspect": behind & (gain < -margin),
        "needs": np.ceil(needs),
    }


def no_worse(
    games: pd.DataFrame, pair: Pair, rules: Rules, margins: Mapping[str, float], attempt: int = 1
) -> pd.DataFrame:
    """Test a model against its baseline, with a row per situation and measure.

    `bound` is the worst difference that the games allow. `verdict` is "no worse" if that lies within the margin,
    "worse" if the difference is shown to lie beyond it, and else "open". `needs` is the number of runs of each model
    that would settle the row at the next try, and `suspect` says that it is then likely to fail.
    """
    situations = dict(like_for_like(games, pair))
    chance = level(attempt) / games.looks[games.model.isin(pair)].max()
    rows = []
    for situation, sides in situations.items():
        for name in STAKES:
            margin = margins.get(name, MARGINS[name])
            row = {
                "situation": situation,
                "effect": name,
                "margin": margin,
                "verdict": OPEN,
                "suspect": False,
            }
            rows.append(row)
            if min(side.unit.nunique() for side in sides) < 2 or not all(side.valid.all() for side in sides):
                continue
            worst, span = ends(name, rules)
            new, old = (Sample.of(*by_run(side, name, rules)) for side in sides)
            found = judge(new, old, margin / abs(span), chance, len(situations) * len(STAKES))
            row |= found | {
                "verdict": str(found["verdict"]),
                "first": worst + span * new.mean,
                "second": worst + span * old.mean,
                "value": span * (new.mean - old.mean),
                "bound": span * found["bound"],
                "runs": new.runs,
                "against": old.runs,
            }
    shown = ["situation", "effect", "first", "second", "value", "bound", "margin", "verdict"]
    return pd.DataFrame(rows, columns=[*shown, "suspect", "needs", "runs", "against"])


def ends(name: str, rules: Rules) -> tuple[float, float]:
    """Return the worst value of a measure in one game, and the step from there to the best."""
    seats = len(rules.tested)
    return {"escape": (0, 1), "deaths": (seats, -seats), "score": (0, rules.coins)}[name]


def by_run(games: pd.DataFrame, name: str, rules: Rules) -> tuple[Any, Any]:
    """Return each run's weighted total of a measure, on the scale of `Sample`, and its weight."""
    worst, span = ends(name, rules)
    totals = games.weight * (games[EFFECTS[name].value] - worst) / span
    return totals.groupby(games.unit).sum().to_numpy(float), games.weight.groupby(games.unit).sum().to_numpy()


def verdict(table: pd.DataFrame) -> str:
    """Sum up the rows. Any of them can fail the gate, and those of the four situations must pass it."""
    if (table.verdict == WORSE).any():
        return WORSE
    return NO_WORSE if (table.verdict[table.situation.isin(SITUATIONS)] == NO_WORSE).all() else OPEN
