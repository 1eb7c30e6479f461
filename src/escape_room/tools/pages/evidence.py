"""Gather what a report shows of one model: its rows of each table, its findings, and a typical game for each."""

import shlex
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..analysis import headlines
from ..analysis.effects import EFFECTS, Effect, Row
from ..analysis.findings import compact
from ..analysis.intervals import alpha, with_interval
from ..analysis.results import Results
from ..analysis.tables import names
from ..store.folder import RunFolder
from .transcript import Scene

SHOWN = {name: effect.caption for name, effect in EFFECTS.items() if effect.caption}


class Example(NamedTuple):
    """One game of one run."""

    run: str
    game: int

    @property
    def id(self) -> str:
        """Its anchor in the page."""
        return f"game-{self.run}-{self.game}"


class Level(NamedTuple):
    """One side of an effect: its number and rows in words, and a typical game, or both ends of a change."""

    text: str
    examples: list[Example]


class Finding:
    """One row of `results.effects`, as a report shows it. An effect that could not be measured has no `levels`."""

    def __init__(self, row: Row, games: pd.DataFrame) -> None:
        effect = EFFECTS[row["effect"]]
        caption = SHOWN[row["effect"]]
        self.row = row
        self.headline = headlines.headline(row)
        self.difference = with_interval(
            row["value"], row["jk_lo"], row["jk_hi"], "+.1%" if effect.per else "+.2f"
        )
        self.levels: list[Level] = []
        if not headlines.measured(row):
            return
        sides = effect.sides(games)
        for side, key in zip(sides, ("first", "second"), strict=False):
            end = typical(side, effect)
            ends = [end._replace(game=caption.since), end] if caption.since else [end]
            number = format(row[key], caption.form) if sides[1:] else self.difference
            self.levels.append(Level(f"{number} {getattr(caption, key)}", ends))
        first = sides[0].game.min()
        last = sides[0].game.max()
        covered = f"games {first} to {last}" if first < last else f"game {last}"
        self.measure = caption.measure.format(games=covered)


class Evidence:
    """One model's part of some results."""

    def __init__(self, results: Results, model: str) -> None:
        self.results = results
        self.model = model
        self.games = compact(self.of(results._every))
        self.runs = self.of(results.runs)
        self.quality = self.of(results.quality)
        self.designs = results._designs[model]
        self.design = list(self.designs.values())[-1]
        self.player = self.design.players[self.design.rules.tested[0]]
        self.source = names(self.quality.source)
        self.prompt = names(self.games.prompt)
        self.possible_usd = self.of(results._runs).possible_usd.sum()
        study = self.of(results.models).study.item()
        self.quoted_study = shlex.quote(study)
        self.folder = RunFolder(results._folders[study])
        self.stakes = {row["situation"]: row for row in self.of(results.stakes).to_dict("records")}
        self.rows = {row["effect"]: row for row in self.of(results.effects).to_dict("records")}
        self.headlines = headlines.headlines(self.rows)
        self.confidence = ""  # the level of the intervals, if there are any
        if self.of(results.curves).runs.gt(1).any():
            self.confidence = f"{100 * (1 - alpha(int(self.games.looks.max()))):.3g}%"

    @cached_property
    def findings(self) -> dict[str, Finding]:
        """The effects that a report shows. Only a table with a twin has `spillover`."""
        shown = (name for name in SHOWN if name != "spillover" or self.design.rules.twins)
        return {name: Finding(self.rows[name], self.games) for name in shown}

    def of(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the model's rows of a table."""
        return table[table.model == self.model]

    def valid(self, table: str) -> pd.DataFrame:
        """Return the model's valid rows of one of the results' tables."""
        return self.of(getattr(self.results, table)).query("valid")

    def scenes(self) -> dict[str, Scene]:
        """Return every typical game, by its anchor in the page."""
        levels = (level for finding in self.findings.values() for level in finding.levels)
        examples = sorted({each for level in levels for each in level.examples})
        journal = cache(self.folder.journal)
        return {each.id: Scene.of(journal(each.run))[each.game] for each in examples}


def typical(games: pd.DataFrame, effect: Effect) -> Example:
    """Find the game nearest to these games' level. Ties go by all checks, then by the place in the run."""
    top = games[effect.value].astype(float)
    bottom = games[effect.per] if effect.per else np.ones(len(games))
    gaps = [
        games.game - games.game.mean(),
        games.checks - games.checks.mean(),
        top / bottom - top.sum() / bottom.sum(),
    ]
    best = np.lexsort(np.abs(gaps).round(9))[0]  # by the last gap first
    return Example(games.run.iloc[best], int(games.game.iloc[best]))
