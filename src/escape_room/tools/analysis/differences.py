"""Estimate how two models differ in each standard effect, and test whether one is no worse than the other."""

import html
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .contrasts import DECIDED, Contrast, Outcome, decide
from .display import Table, headed
from .effects import EFFECTS
from .findings import compact, obstructed
from .tables import PAPER_GAMES

Pairs = list[tuple[str, str]]  # each model with its baseline
Margins = Mapping[str, float]  # by how much a model may be worse in each effect, and still pass
MARGINS = {"escape": 0.1, "deaths": 0.5, "score": 1 / 6}
NO_WORSE, WORSE, OPEN = "no worse", "worse", "open"
_Z_TEST, _Z_POWER = 1.96, 1.28  # a power of 90% in each effect leaves about 80% for all of them


class Comparison(Table):
    """The table that `er.compare` returns. It is shown with its `summary`."""

    @property
    def summary(self) -> str:
        """Sum up these rows, with a sentence for each pair of models."""
        if not {"model", "baseline", "outcome", "verdict"} <= set(self):
            return ""
        said = []
        for (model, baseline), rows in self.groupby(["model", "baseline"], sort=False):
            shown = "; ".join(rows.verdict[rows.outcome.isin(DECIDED)]) or "was not shown to differ"
            left = (rows.outcome == Outcome.INCONCLUSIVE).sum()
            rest = f" Inconclusive effects, on which they may still differ: {left}." if left else ""
            said.append(f"Against {baseline!s}, {model!s} {shown}.{rest}")
        return "\n".join(said)

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n{self.summary}".rstrip()

    def _repr_html_(self) -> str:
        return f'<p class="mathjax_ignore">{html.escape(self.summary)}</p>{super()._repr_html_()}'


def compared(games: pd.DataFrame, pairs: Pairs) -> pd.DataFrame:
    """For each pair of models, estimate every effect of the first minus that of the second.

    Checking falls as a run goes on, so the longer runs of a condition are cut to the length of the shorter.
    """
    rows = []
    for pair in pairs:
        both = compact(games[games.model.isin(pair)])
        planned = both.game.mask(both.source == "published", PAPER_GAMES)  # some of these were ended early
        lengths = planned.groupby([both.model, both.condition]).transform("max")
        both = both[both.anchor | (both.game <= lengths.groupby(both.condition).transform("min"))]
        if both.quick.any():  # it leaves game 1 out of smooth, so the other model must too
            both = both.assign(counted=both.counted & ((both.condition != "smooth") | (both.game > 1)))
        own = [both[both.model == model] for model in pair]
        for name in EFFECTS:
            row = _like_for_like(name, own)[0] if name in MARGINS else _difference(name, both, pair)
            row = obstructed(obstructed(row, name, own[0]), name, own[1])
            rows.append(row | {"effect": name, "model": pair[0], "baseline": pair[1]})
    table = decide(rows, keys=["effect", "model", "baseline"]).astype({"model": "category"})
    table.model.cat.categories.name = games.model.cat.categories.name  # the study, for `figures.sources`
    table["verdict"] = list(map(_verdict, table.effect, table.outcome))
    return headed(table, *(pairs[0] if len(pairs) == 1 else ("model", "baseline")), kind=Comparison)


def _verdict(name: str, outcome: str) -> str:
    if outcome not in DECIDED:
        return outcome
    versus, better = EFFECTS[name].versus, EFFECTS[name].better
    said = versus[outcome == Outcome.HIGHER] if versus else f"is {outcome} in {name}"
    return f"{said} ({'better' if outcome == better else 'worse'})" if better else said


def _difference(name: str, games: pd.DataFrame, pair: tuple[str, str]) -> dict[str, Any]:
    contrast = EFFECTS[name].contrast(games)
    contrast.has_floor = False  # a floor is a matter of one model's own anchor
    first, second = map(contrast.of, pair)
    row = contrast.estimate([*first, *second])
    played = [{each for side in sides for each in side.condition} for sides in (first, second)]
    if played[0] != played[1] and row["outcome"] != Outcome.NOT_MEASURED:
        detail = "this effect pools conditions, and the two did not play the same ones"
        row |= {"outcome": Outcome.NOT_MEASURABLE.value, "detail": detail, "p": math.nan}
    return row


def _like_for_like(name: str, games: Sequence[pd.DataFrame]) -> tuple[dict[str, Any], list[pd.DataFrame]]:
    """Contrast a level of two models on the conditions and games that both played, and return those rows too.

    Each game of each condition weighs the same on both sides, so that an easier mix cannot hide a loss.
    """
    effect, sides = EFFECTS[name], []
    levels = [effect.sides(own)[0] for own in games]
    places = [own.condition.astype(str) + " " + own.game.mask(own.anchor, 1).astype(str) for own in levels]
    counts = [place.value_counts() for place in places]
    shared = pd.concat(counts, axis=1, join="inner").min(axis=1)
    for own, place, count in zip(levels, places, counts, strict=True):
        weight = place.map(shared / count).to_numpy(float)
        own, weight = own[weight > 0], weight[weight > 0]
        weight = weight * len(weight) / max(1, weight.sum())
        sides.append(own.assign(weight=weight, weighted=weight * own[effect.value]))
    contrast = Contrast(sides, effect.value, None, effect.margin)
    contrast.value, contrast.per = "weighted", "weight"  # on the scale of the plain values
    return contrast.estimate(contrast.rows), sides


def no_worse(first: pd.DataFrame, second: pd.DataFrame, margins: Margins = MARGINS) -> pd.DataFrame:
    """Test whether one model is no worse than another (non-inferiority), with a row per effect in `MARGINS`.

    `first` and `second` are each model's `results.select(model=..., failures=True)`. `bound` is the end of the
    difference's 97.5% one-sided interval on the worse side. `verdict` is "no worse" if that lies within the margin,
    "worse" if the whole jackknife interval lies beyond it, and else "open". The model passes if every row does,
    which needs no correction. `needs` is the number of runs of the `conditions` that would settle the row in a new
    study of each model.
    """
    rows = []
    for name, margin in (MARGINS | dict(margins)).items():
        row, sides = _like_for_like(name, [first, second])
        row |= {"effect": name, "margin": margin, "bound": math.nan, "verdict": OPEN, "needs": math.nan}
        # A failure in game 1 is an `anchor-wrong` game, which needs no run around it.
        alone = name != "score" and (sides[0].anchor | (sides[0].game == 1)).all()
        row["conditions"] = ("anchor-wrong",) if alone else tuple(dict.fromkeys(sides[0].condition))
        if row["outcome"] != Outcome.NOT_MEASURABLE and row["se"] > 0:
            worst, best = {"escape": (0, 1), "deaths": (3, 0), "score": (0, sides[1].coins.max())}[name]
            row |= _test(row, worst, best)
        rows.append(row)
    columns = ["effect", "first", "second", "value", "jk_lo", "jk_hi", "bound", "margin", "verdict", "needs"]
    return pd.DataFrame(rows)[[*columns, "runs", "against", "conditions", "source", "valid"]]


def _test(row: Mapping[str, Any], worst: float, best: float) -> dict[str, Any]:
    """Bound a loss as a score test does, with the variance that the loss itself would bring.

    Twenty escapes in twenty games have no spread, yet a model that fails one game in ten shows them 12% of the time.
    A further loss of g is therefore taken to come from rare runs at the far end of the range, a distance r from a
    model's mean, which add g (r - g) to the variance of a run. Runs count, as their games can fail together.
    """
    sign, margin = math.copysign(1, best - worst), row["margin"]
    gain, (low, high) = sign * row["value"], sorted(sign * row[end] for end in ("jk_lo", "jk_hi"))
    reach, far = max(gain - low, high - gain), np.abs([row["first"] - worst, best - row["second"]])
    k = (reach / row["se"]) ** 2 / np.array([row["runs"], row["against"]])
    bound = gain - max(reach, *(k * far + np.sqrt((k * far) ** 2 + 4 * (1 + k) * reach**2)) / (2 + 2 * k))

    gap = margin if low < 0 < high else abs(gain + margin)  # equal, unless they are shown not to be
    spread = 2 * row["se"] ** 2 / (1 / row["runs"] + 1 / row["against"])
    unseen = max(0, gap * (far.max() - gap))
    needs = (_Z_TEST * math.sqrt(spread + unseen) + _Z_POWER * math.sqrt(spread)) ** 2 / max(gap, 1e-6) ** 2
    verdict = NO_WORSE if bound > -margin else WORSE if high < -margin else OPEN
    return {"bound": sign * max(bound, -abs(best - worst)), "verdict": verdict, "needs": math.ceil(needs)}
