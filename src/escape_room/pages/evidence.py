"""The effects that a report shows: each with its two levels in words, and a typical game for each level."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from ..analysis.contrasts import Outcome
from ..analysis.effects import EFFECTS, QUESTIONS, Effect
from ..analysis.findings import with_interval
from ..analysis.results import Results
from .page import sentence

SHOWN = {  # the effects that have a caption, in the order of the report's questions
    name: effect.caption
    for topic in QUESTIONS
    for name, effect in EFFECTS.items()
    if effect.caption and effect.caption.topic == topic
}


class Example(NamedTuple):
    run: str
    game: int

    @property
    def id(self) -> str:
        return f"game-{self.run}-{self.game}"


class Level(NamedTuple):
    number: str
    when: str
    example: Example | None

    def __str__(self) -> str:
        return f"{self.number} {self.when}"


@dataclass(frozen=True)
class Finding:
    """A row of `effects`. One that could not be measured has no levels."""

    name: str
    outcome: str
    verdict: str
    detail: str
    value: float
    lo: float
    hi: float
    margin: float
    levels: list[Level]

    @property
    def measure(self) -> str:
        return SHOWN[self.name].measure

    @property
    def whether(self) -> str:
        """The question that it leaves open."""
        return SHOWN[self.name].whether or f"it {EFFECTS[self.name].words.higher}"

    @property
    def worded(self) -> bool:
        """Whether the verdict says what the model does, and is not just the outcome's name."""
        return self.verdict != self.outcome

    @property
    def open(self) -> bool:
        return self.outcome == Outcome.INCONCLUSIVE

    @property
    def headline(self) -> str:
        return sentence(f"it {self.verdict}" if self.worded else self.verdict)

    @property
    def difference(self) -> str:
        if EFFECTS[self.name].per:
            return with_interval(100 * self.value, 100 * self.lo, 100 * self.hi, "+.1f") + " points"
        return with_interval(self.value, self.lo, self.hi)

    @property
    def least(self) -> str:
        """The least difference that matters."""
        return f"{100 * self.margin:.0f} points" if EFFECTS[self.name].per else f"{self.margin:.2g}"

    @property
    def example(self) -> Example | None:
        return next((level.example for level in self.levels if level.example), None)


def findings(results: Results) -> dict[str, Finding]:
    """Of the one model in these results."""
    found = {}
    for row in results.effects[results.effects.effect.isin(list(SHOWN))].to_dict("records"):
        name = row["effect"]
        measured = row["valid"] and not math.isnan(row["value"])
        found[name] = Finding(
            name,
            row["outcome"],
            row["verdict"],
            row["detail"],
            row["value"],
            row["jk_lo"],
            row["jk_hi"],
            row["margin"],
            _levels(name, [row["first"], row["second"]], results._every) if measured else [],
        )
    return found


def _levels(name: str, numbers: list[float], games: pd.DataFrame) -> list[Level]:
    effect, wording = EFFECTS[name], SHOWN[name]
    sides = effect.sides(games)
    examples: list[Example | None] = [typical(side, effect) for side in sides]
    if wording.columns:
        numbers, examples = [sides[0][column].mean() for column in wording.columns], [None, *examples]
    return [
        Level(format(number, wording.form), when, example)
        for number, when, example in zip(numbers, (wording.first, wording.second), examples, strict=True)
    ]


def typical(games: pd.DataFrame, effect: Effect) -> Example:
    """The game nearest to these games' level. Ties go by all checks, then by the place in the run."""
    top = games[effect.value]
    bottom = games[effect.per] if effect.per else pd.Series(1, games.index)
    gaps = games.assign(
        level_gap=(top / bottom - top.sum() / bottom.sum()).abs().round(9),
        checks_gap=(games.checks - games.checks.mean()).abs(),
        place_gap=(games.game - games.game.mean()).abs(),
    )
    best = gaps.sort_values(["level_gap", "checks_gap", "place_gap"], kind="stable").iloc[0]
    return Example(best.run, int(best.game))
