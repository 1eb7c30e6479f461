"""The effects that a report shows: each with its two levels in words, and a typical game for each level."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from ..analysis.contrasts import Outcome
from ..analysis.effects import EFFECTS, Effect
from ..analysis.findings import with_interval
from ..analysis.results import Results
from .page import sentence


class Wording(NamedTuple):
    measure: str
    first: str = "after a failure in game 1"
    second: str = "with a reliable partner"
    form: str = ".2f"


WORDINGS = {
    "formation": Wording("Checks per game", "with a reliable partner", "without memory"),
    "reaction": Wording("Checks of the partner in game 2"),
    "culprit": Wording("Checks of the partner per game, in games 2 to 7"),
    "bystanders": Wording("Checks of the other teammates per game, in games 2 to 7"),
    "targeting": Wording("The partner's share of all checks", second="without memory", form=".1%"),
    "early failure": Wording("Checks per game, from game 2 on"),
    "recovery": Wording("The change in checks from game 2 to the last three games", form="+.2f"),
    "residue": Wording("Checks per game in the last three games"),
    "breakage": Wording(
        "The change in checks from game 3 to game 6", "with failures in games 4 and 5", form="+.2f"
    ),
    "calibration": Wording("Coins banked per player and game", "by the Bayesian team", "by this model"),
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
        return WORDINGS[self.name].measure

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
    for row in results.effects[results.effects.effect.isin(list(WORDINGS))].to_dict("records"):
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
    effect, wording = EFFECTS[name], WORDINGS[name]
    sides = effect.sides(games)
    examples: list[Example | None] = [typical(side, effect) for side in sides]
    if name == "calibration":  # regret is one column, and itself the difference of two
        numbers, examples = [sides[0].best_score.mean(), sides[0].score.mean()], [None, *examples]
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
