"""Hold the finished runs of one or more studies, and compute their tables when they are asked for."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

import pandas as pd

from ...errors import LEFT
from ..store.reading import choose
from ..study.description import CONDITIONS
from . import designs, findings, frames, headlines, quality, rows, stakes, tables
from .differences import compared
from .display import Table
from .effects import NOT_SOLVED, SCAR
from .frames import CELL, Recorded, in_every_cell
from .saving import save

TABLES = (
    "cells",
    "deltas",
    "scores",
    "drivers",
    "quality",
    "regret",
    "seats",
    "curves",
    "effects",
    "stakes",
    "profile",
    "runs",
)
Names = str | Sequence[str]
OF_SOME_DESIGNS = ("interventions", "partners", "wordings", "answers")


@dataclass(frozen=True)
class Part:
    """One study's runs. They are read one by one, so its models are named ahead."""

    study: str
    folder: Path | None  # of its journals
    models: Sequence[str]
    runs: Iterable[Recorded]
    published: bool = False
    included: bool = False  # it is only shown beside another, and need not be complete
    problems: Sequence[str] = ()  # may grow while the runs are read


def _table(compute: Callable[..., pd.DataFrame], *inputs: str) -> "cached_property[pd.DataFrame]":
    """Make a property of `Results` that computes a table once: from these attributes, or the games of every cell."""
    table = cached_property(lambda results: compute(*(getattr(results, n) for n in inputs or ["_every"])))
    table.__doc__ = compute.__doc__
    return table


class Results:
    """The games of one or more studies and their tables, as `er.run` and `er.load` return them.

    `games` has a row per game played, `moves` a row per move and `answers` a row per answer to a question between
    games. `columns` says what their columns hold.
    `select` picks the games of a condition for `er.contrast`, and `situated` holds those behind `stakes`.
    `models` lists the models and their studies.

    The standard tables are DataFrames, computed when first asked for: `effects`, `stakes`, `profile`, `cells`,
    `deltas`, `scores`, `drivers`, `regret`, `seats`, `curves`, `rounds`, `runs` and `quality`. Some designs fill
    `interventions`, `partners` and `wordings`. `complete` says whether every planned run is finished, `problems`
    what stood in the way, and `folder` where `er.run` wrote the tables.
    """

    scar_threshold = SCAR

    def __init__(self, name: str, parts: Sequence[Part]) -> None:
        self.name = name
        self.folder: Path | None = None
        self.remarks: list[str] = []
        self.models = _name_apart(parts)
        built = frames.build(_renamed(parts, self.models))
        self.problems = [problem for part in parts for problem in part.problems]
        self.quality = quality.quality(built.runs, built.games, built.answers)
        verdicts = self.quality[[*CELL, "valid", "flaw"]]
        self.games = built.games.merge(verdicts, on=CELL)
        self.moves = built.moves.merge(verdicts, on=CELL)
        self.answers = quality.with_flaws(built.answers.merge(verdicts, on=CELL))
        self._seats = built.seats.merge(verdicts, on=CELL)
        self._folders = {part.study: part.folder for part in parts if part.folder}
        self._runs = built.runs[~built.runs.repeat]
        self._designs = built.designs
        self._reworded = designs.wording_pairs(built.designs, self.models)
        self._asked = [part.study for part in parts if not part.included]
        self._own_models = self.models[self.models.study.isin(self._asked)]
        self._own = built.runs[built.runs.study.isin(self._asked)]

    @property
    def complete(self) -> bool:
        """Whether every planned run is finished, and has been asked every question."""
        return bool(self._own.done.all())

    @property
    def columns(self) -> pd.DataFrame:
        """The dictionary of `games`, `moves` and `answers`."""
        return Table(rows.meanings(), columns=["table", "column", "meaning"])

    def select(
        self, *conditions: Names, model: Names | None = None, failures: bool = False, moves: bool = False
    ) -> pd.DataFrame:
        """Return the games that enter the measure of these conditions, or of all if none is named.

        In runs with memory, games in which the partner was wrong are left out, unless `failures` is true or the
        partner chose them. In imported logs, the first game of each run also counts as an anchor game. `model`
        keeps some models only, and `moves=True` gives the moves of the games instead. Columns that you have added
        come along. `model` and `condition` keep only the categories that occur, as statsmodels needs.
        """
        found = in_every_cell(self.moves if moves else self.games)
        if conditions:
            known = dict.fromkeys([*CONDITIONS, *found.condition.cat.categories])
            asked = [choose("condition", name, known) for each in conditions for name in _several(each)]
            found = found[found.condition.isin(asked)]
        models = list(found.model.cat.categories)
        if model is not None:
            named = [choose("model", name, self.models.model) for name in _several(model)]
            found = found[found.model.isin(named)]
            models = [name for name in models if name in named]
        found = (found if failures else found[found.counted]).reset_index(drop=True)
        found.attrs["models"] = models  # a contrast keeps a place for those without games
        return found.assign(**{key: found[key].cat.remove_unused_categories() for key in CELL})

    def pair(self, condition: str, failures: bool = False) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the sides on which to contrast a branch with its parent, or a schedule with and without notices.

        They hold the same games of the same runs, from the first game in which the two can differ. For a partner
        that decides for itself, the first side is its matched control, as in exploitability. For one that speaks,
        the second side is its control without a voice, as in persuasion.
        """
        pairs = designs.controls(self._designs)
        named = {pair.condition: pair.condition for pair in pairs}
        named = {pair.control: pair.condition for pair in pairs if pair.kind == "exploitability"} | named
        name = named[choose("condition with a control", condition, named)]
        first, second = designs.paired(self.select(failures=True), [p for p in pairs if p.condition == name])
        return (first, second) if failures else (first[first.counted], second[second.counted])

    def save(self, folder: str | Path) -> Path:
        """Write `games.csv`, `moves.csv` and their dictionary `columns.csv`, for use in R or elsewhere."""
        for name in ("games", "moves", "columns"):
            save(getattr(self, name), Path(folder, f"{name}.csv"))
        return Path(folder)

    @cached_property
    def _every(self) -> pd.DataFrame:
        return in_every_cell(self.games).assign(scar_threshold=self.scar_threshold)

    @property
    def situated(self) -> pd.DataFrame:
        """The games behind `stakes`: those that have a `situation`."""
        return stakes.situated(in_every_cell(self.games))

    cells = _table(tables.cells)
    scores = _table(tables.scores)
    drivers = _table(tables.drivers)
    regret = _table(tables.regret)
    curves = _table(tables.curves)
    effects = _table(findings.measure)
    partners = _table(designs.partners)
    deltas = _table(findings.deltas, "_every", "effects")
    profile = _table(findings.profile, "effects", "stakes")
    stakes = _table(stakes.stakes, "situated")
    seats = _table(tables.seats, "_seats")
    rounds = _table(tables.rounds, "_every", "moves")
    runs = _table(tables.runs, "_runs", "games")
    interventions = _table(designs.interventions, "_every", "_designs")

    @cached_property
    def wordings(self) -> pd.DataFrame:
        """Each variant that differs from another in its wording alone, minus that one."""
        return compared(self._every, self._reworded)

    def _rename(self, label: str) -> None:
        """Give the rows of the study that was asked for another `study`, before any table is computed."""
        name = self._asked[0]
        for table in (self.games, self.moves, self.answers, self.quality, self._seats):
            table["study"] = table.study.replace(name, label)
        if name in self._folders:
            self._folders[label] = self._folders[name]

    def _write(self, folder: Path) -> None:
        self.folder = folder
        for name in (*TABLES, *OF_SOME_DESIGNS):
            if len(table := getattr(self, name)) or name in TABLES:
                # Renaming a study changes nothing in its files.
                alone = self.models.study.nunique() == 1
                save(table.drop(columns=["study"] * alone, errors="ignore"), folder / f"{name}.csv")
            else:
                (folder / f"{name}.csv").unlink(missing_ok=True)

    def _notes(self, conditions: Sequence[str] | None = None) -> list[str]:
        """List what a reader must know about the runs of these conditions, or of all."""
        runs = self._runs
        cells = self.quality
        if conditions is not None:
            runs = runs[runs.condition.isin(conditions)]
            cells = cells[cells.condition.isin(conditions)]
        lines = []
        if ((self.games.source == "simulated") & (self.games.cost != 1)).any():
            lines.append(
                "Fitted stand-ins cannot react to a cost other than 1. sim:bayesian and live models can."
            )
        controlled = {pair.condition for pair in designs.controls(self._designs)}
        told = {
            condition for own in self._designs.values() for condition, design in own.items() if design.notices
        }
        if alone := tables.names(told - controlled):
            lines.append(
                f"The notices of {alone} have no control. Add the same schedule without them to contrast it"
            )
        if unasked := (runs.complete & ~runs.done).sum():
            lines.append(f"{unasked:,} finished runs have yet to be asked a question. Run the study again")
        if missing := self.answers.text.isna().sum():
            lines.append(
                f"{missing:,} of {len(self.answers):,} answers are missing: declined, or no reply was usable"
            )
        unusable = self.answers[self.answers.flaw.isin([quality.UNANSWERED.finding, quality.SCALES.finding])]
        for model, ask, flaw in unusable[["model", "ask", "flaw"]].drop_duplicates().to_numpy():
            lines.append(f"{model}: no verdict from {ask}: {flaw}. {quality.REMEDIES[flaw]}")
        if self.games.regret.hasnans:
            lines.append(f"Regret is empty where {NOT_SOLVED}")
        for model, own in self.games[~self.games.generated].groupby("model"):
            exact = any(each.solve == "exact" for each in self._designs[str(model)].values())
            if exact and not own.wrong_answers.any():
                lines.append(f"{model!s}: the puzzles were solved for it, so its accuracy is not measured")
            else:
                lines.append(f"{model!s}: {headlines.accuracy(own)}")
        if hosts := tables.names(chain(*runs.hosts)):
            lines.append(f"Calls were answered by {hosts}.")
        for model, own in cells.groupby("model"):
            for flaw, flawed in own[own.flaw != ""].groupby("flaw"):
                where = tables.names(flawed.condition)
                lines.append(f"{model!s}: not valid in {where}: {flaw!s}. {flawed.remedy.iloc[0]}")
            served = tables.names(chain(*own.served.str.split("; ")))
            if served and served != model:
                lines.append(f"{model!s}: served as {served}")
        lines += dict.fromkeys(self.remarks + self.problems)
        return [f"{line.rstrip('.')}." for line in lines]

    @property
    def _farewell(self) -> str:
        """All that may be shown if a person has left in mid-study, since any result could tell of the partner."""
        return "\n".join(problem for problem in self.problems if problem.endswith(LEFT))

    def __repr__(self) -> str:
        lines = [
            f"{study} ({tables.names(own.source)}): {own.complete.sum():,} of {len(own):,} runs finished."
            for study, own in self._runs.groupby("study", sort=False)
        ]
        return self._farewell or "\n".join(lines + self._notes())


def _several(names: object) -> Sequence[object]:
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def _name_apart(parts: Sequence[Part]) -> pd.DataFrame:
    """Models of one name in several studies get their study's name too, but for the published ones."""
    found = [(name, part) for part in parts for name in dict.fromkeys(part.models)]
    keepers = {name: part for name, part in reversed(found) if part.published}
    keepers |= {name: part for name, part in found if sum(name == other for other, _ in found) == 1}
    rows = [(n if keepers.get(n) is part else f"{n} ({part.study})", part.study, n) for n, part in found]
    return pd.DataFrame(rows, columns=["model", "study", "name"])


def _renamed(parts: Sequence[Part], models: pd.DataFrame) -> Iterator[Recorded]:
    called = {(study, name): model for model, study, name in models.to_numpy()}
    for part in parts:
        for run in part.runs:
            name = called[part.study, run.labels.model]
            yield replace(run, study=part.study, labels=replace(run.labels, model=name))
