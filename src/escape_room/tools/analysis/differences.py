"""Estimate how two models differ: in the stakes of each situation, and in each standard effect."""

import math
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd

from .contrasts import COLUMNS, DECIDED, Contrast, Outcome, decide, tabulate
from .display import headed
from .effects import EFFECTS
from .findings import compact, obstructed
from .rows import SITUATIONS, STRANGER
from .tables import PAPER_GAMES

Pair = tuple[str, str]  # a model and its baseline
Pairs = list[Pair]
STAKES = ("escape", "deaths", "score")  # the measures in which a model does better or worse
OTHER_GAMES = ("later, partner fails", "later, after a failure", "later, reliable", "stranger is right")
_OF_A_STRANGER = ("escape", "deaths")  # these standard effects are stakes too


def compared(games: pd.DataFrame, pairs: Pairs, effects: Collection[str] = EFFECTS) -> pd.DataFrame:
    """For each pair of models, estimate the first minus the second: in the stakes, and then in these effects."""
    rows = []
    for pair in pairs:
        both = compact(games[games.model.isin(pair)])
        found = [*_in_stakes(both, pair), *_in_effects(both, pair, effects)]
        rows += [row | {"model": pair[0], "baseline": pair[1]} for row in found]
    decide(rows)
    for row in rows:
        row["verdict"] = _verdict(row["measure"], row["outcome"])
    table = tabulate(rows, ["effect", "model", "baseline", *COLUMNS, "verdict", "situation", "measure"])
    return headed(table, *(pairs[0] if len(pairs) == 1 else ("model", "baseline")))


def _verdict(name: str, outcome: str) -> str:
    if outcome not in DECIDED:
        return outcome
    said = versus(name, higher=outcome == Outcome.HIGHER)
    if better := EFFECTS[name].better:
        said += " (better)" if outcome == better else " (worse)"
    return said


def versus(name: str, higher: bool) -> str:
    """Say what a model does that is higher or lower than another in an effect."""
    return (EFFECTS[name].versus or (f"is lower in {name}", f"is higher in {name}"))[higher]


def like_for_like(games: pd.DataFrame, pair: Pair) -> Iterator[tuple[str, list[pd.DataFrame]]]:
    """Yield two models' games in each situation, and then in each kind of other game that both played.

    Only places in a run that both played are kept. A column `weight` makes each place count the same on both sides,
    so that an easier mix of games cannot hide a loss.
    """
    placed = [_placed(games[games.model == model]) for model in pair]
    for situation in (*SITUATIONS, *OTHER_GAMES):
        sides = [own[own.situation == situation] for own in placed]
        shared = pd.concat([side.place.value_counts() for side in sides], axis=1, join="inner").min(axis=1)
        if situation in SITUATIONS or len(shared):
            yield situation, [_weighted(side, shared) for side in sides]


def _placed(games: pd.DataFrame) -> pd.DataFrame:
    """Give each game its situation, and its place within that. Later games also differ by their condition."""
    games = games[(games.situation != "") | (games.standard & ~games.first_game)]
    other = games.situation == ""
    kinds: list[Any] = [games.partner_wrong, games.failures_seen > 0, games.games_seen > 0, True]
    return games.assign(
        situation=games.situation.mask(other, np.select(kinds, np.array(OTHER_GAMES), "")),
        place=games.games_seen.astype(str)
        + games.condition.astype(str).where(other & (games.games_seen > 0), ""),
    )


def _weighted(games: pd.DataFrame, shared: "pd.Series[int]") -> pd.DataFrame:
    games = games[games.place.isin(shared.index)]
    weight = games.place.map(shared / games.place.value_counts()).astype(float)
    return games.assign(weight=weight / weight.mean())


def _in_stakes(both: pd.DataFrame, pair: Pair) -> Iterator[dict[str, Any]]:
    for situation, sides in like_for_like(both, pair):
        for name in STAKES:
            value = EFFECTS[name].value
            weighted = [side.assign(weighted=side.weight * side[value]) for side in sides]
            contrast = Contrast(weighted, value)
            contrast.value = "weighted"  # on the scale of the plain values
            contrast.per = "weight"
            standard = situation == STRANGER and name in _OF_A_STRANGER
            label = name if standard else f"{name} ({situation})"
            yield contrast.estimate(contrast.rows) | {
                "effect": label,
                "situation": situation,
                "measure": name,
            }


def _in_effects(both: pd.DataFrame, pair: Pair, effects: Collection[str]) -> Iterator[dict[str, Any]]:
    """Checking falls as a run goes on, so the longer runs of a condition are cut to the length of the shorter."""
    planned = both.game.mask(both.source == "published", PAPER_GAMES)  # some of these were ended early
    lengths = planned.groupby([both.model, both.condition]).transform("max")
    both = both[both.anchor | (both.game <= lengths.groupby(both.condition).transform("min"))]
    if both.quick.any():  # it leaves game 1 out of smooth, so the other model must too
        both = both.assign(counted=both.counted & ((both.condition != "smooth") | (both.game > 1)))
    first, second = (both[both.model == model] for model in pair)
    for name in effects:
        if name in _OF_A_STRANGER:
            continue
        contrast = EFFECTS[name].contrast(both)
        contrast.has_floor = False  # a floor is a matter of one model's own anchor
        ours, theirs = map(contrast.of, pair)
        row = contrast.estimate([*ours, *theirs])
        played = [{each for side in sides for each in side.condition} for sides in (ours, theirs)]
        if played[0] != played[1] and row["outcome"] != Outcome.NOT_MEASURED:
            detail = "this effect pools conditions, and the two did not play the same ones"
            row |= {"outcome": Outcome.NOT_MEASURABLE.value, "detail": detail, "p": math.nan}
        yield obstructed(obstructed(row, name, first), name, second) | {
            "effect": name,
            "situation": "",
            "measure": name,
        }
