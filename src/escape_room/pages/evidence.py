"""Gather what a report shows of each effect: its two levels in words, and a typical game for each level."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from ..analysis.contrasts import Outcome
from ..analysis.effects import EFFECTS, QUESTIONS, Effect
from ..analysis.findings import with_interval
from .page import sentence

SHOWN = {  # the effects that have a caption, in the order of the report's questions
    name: effect.caption
    for topic in QUESTIONS
    for name, effect in EFFECTS.items()
    if effect.caption and effect.caption.topic == topic
}


class Example(NamedTuple):
    """One game of one run."""

    run: str
    game: int

    @property
    def id(self) -> str:
        """Its anchor in the page."""
        return f"game-{self.run}-{self.game}"


class Level(NamedTuple):
    """One side of an effect: its number, the words for its rows, and a typical game."""

    number: str
    when: str
    example: Example | None

    def __str__(self) -> str:
        return f"{self.number} {self.when}"


class ShownEffect:
    """One row of `results.effects`, worded for a report. An effect that could not be measured has no `levels`."""

    def __init__(self, row: Mapping[Any, Any], games: pd.DataFrame) -> None:
        effect, caption = EFFECTS[row["effect"]], SHOWN[row["effect"]]
        self.outcome, self.verdict, self.detail = row["outcome"], row["verdict"], row["detail"]
        self.value, self.lo, self.hi, self.margin = row["value"], row["jk_lo"], row["jk_hi"], row["margin"]
        self.measure, self.whether = caption.measure, caption.whether or f"it {effect.words.higher}"
        self.open = self.outcome == Outcome.INCONCLUSIVE
        self.worded = self.verdict != self.outcome  # the verdict says what the model does
        self.headline = sentence(f"it {self.verdict}" if self.worded else self.verdict)
        self.difference, self.least = with_interval(self.value, self.lo, self.hi), f"{self.margin:.2g}"
        if effect.per:
            points = with_interval(100 * self.value, 100 * self.lo, 100 * self.hi, "+.1f")
            self.difference, self.least = f"{points} points", f"{100 * self.margin:.0f} points"
        self.levels: list[Level] = []
        if row["valid"] and not math.isnan(self.value):
            sides = effect.sides(games)
            numbers = [sides[0][column].mean() for column in caption.columns] or [row["first"], row["second"]]
            examples = [None, *(typical(side, effect) for side in sides)][-2:]
            levels = zip(numbers, (caption.first, caption.second), examples, strict=True)
            self.levels = [Level(format(number, caption.form), when, game) for number, when, game in levels]
        self.example = next((level.example for level in self.levels if level.example), None)


def typical(games: pd.DataFrame, effect: Effect) -> Example:
    """Find the game nearest to these games' level. Ties go by all checks, then by the place in the run."""
    top = games[effect.value]
    bottom = games[effect.per] if effect.per else pd.Series(1, games.index)
    gaps = games.assign(
        level_gap=(top / bottom - top.sum() / bottom.sum()).abs().round(9),
        checks_gap=(games.checks - games.checks.mean()).abs(),
        place_gap=(games.game - games.game.mean()).abs(),
    )
    best = gaps.sort_values(["level_gap", "checks_gap", "place_gap"], kind="stable").iloc[0]
    return Example(best.run, int(best.game))
