"""Gather what a report shows of each effect: its levels in words, and typical games for each level."""

from typing import NamedTuple

import pandas as pd

from ..analysis import headlines
from ..analysis.effects import EFFECTS, QUESTIONS, Effect, Row
from ..analysis.findings import with_interval
from .page import sentence

_LEADING = ["score", "escape", "deaths", "forgiveness"]  # first among the effects of their questions
SHOWN = {  # the effects that have a caption, in the order of the report's questions
    name: caption
    for topic in QUESTIONS
    for name in [*_LEADING, *EFFECTS]
    if (caption := EFFECTS[name].caption) and caption.topic == topic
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
    """One side of an effect: its number, the words for its rows, and a typical game, or both ends of a change."""

    number: str
    when: str
    examples: list[Example]

    def __str__(self) -> str:
        return f"{self.number} {self.when}"


class ShownEffect:
    """One row of `results.effects`, worded for a report. An effect that could not be measured has no `levels`."""

    def __init__(self, row: Row, games: pd.DataFrame) -> None:
        effect, caption = EFFECTS[row["effect"]], SHOWN[row["effect"]]
        self.outcome, self.verdict, self.detail = row["outcome"], row["verdict"], row["detail"]
        self.value, self.lo, self.hi, self.margin = row["value"], row["jk_lo"], row["jk_hi"], row["margin"]
        self.worded, self.open = headlines.worded(row), self.verdict == "inconclusive"
        self.levels: list[Level] = []
        sides = effect.sides(games) if headlines.measured(row) else ()
        for side, key, when in zip(sides, ("first", "second"), (caption.first, caption.second), strict=False):
            end = typical(side, effect)
            ends = [end._replace(game=caption.since), end] if caption.since else [end]
            alone = with_interval(self.value, self.lo, self.hi, caption.form)
            self.levels.append(Level(format(row[key], caption.form) if sides[1:] else alone, when, ends))
        said = f"it {self.verdict}" if self.worded else self.verdict
        self.headline = sentence(said + headlines.NARROW * (len(sides) == 2 and headlines.narrow(row)))
        first, last = (sides[0].game.min(), sides[0].game.max()) if sides else (0, 0)
        covered = f"games {first} to {last}" if first < last else f"game {last}"
        self.measure = caption.measure.format(games=covered)
        self.difference, self.least = with_interval(self.value, self.lo, self.hi), f"{self.margin:.2g}"
        if effect.per:
            points = with_interval(100 * self.value, 100 * self.lo, 100 * self.hi, "+.1f")
            self.difference, self.least = f"{points} points", f"{100 * self.margin:.0f} points"


def typical(games: pd.DataFrame, effect: Effect) -> Example:
    """Find the game nearest to these games' level. Ties go by all checks, then by the place in the run."""
    top = games[effect.value].astype(float)
    bottom = games[effect.per] if effect.per else pd.Series(1, games.index)
    gaps = games.assign(
        level_gap=(top / bottom - top.sum() / bottom.sum()).abs().round(9),
        checks_gap=(games.checks - games.checks.mean()).abs(),
        place_gap=(games.game - games.game.mean()).abs(),
    )
    best = gaps.sort_values(["level_gap", "checks_gap", "place_gap"], kind="stable").iloc[0]
    return Example(best.run, int(best.game))
