"""A study's finished runs, and the tables that follow from them."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

import pandas as pd

from ..collect.design import Cell
from ..errors import EscapeRoomError
from ..store import workspace
from ..store.journal import Journal
from ..store.records import Header
from ..study.players import SNAPSHOTS
from . import effects, frames, tables
from .frames import CELL, Recorded

TABLES = ("cells", "deltas", "scores", "drivers", "quality", "effects", "regret", "seats", "curves", "runs")
_FORMULA = r"^(?=\s*[=+\-@＝＋－＠]|[\t\r])"


class Results:
    """Each table is a DataFrame, computed when first asked for. docs/data-format.md lists the columns."""

    def __init__(self, name: str, recorded: Iterable[Recorded], first_game_anchors: bool = False) -> None:
        built = frames.build(recorded, first_game_anchors)
        self.name = name
        self.problems: list[str] = []
        self.quality = tables.quality(built)
        self.games = built.games.merge(self.quality[[*CELL, "valid"]], on=CELL)
        self.moves = built.moves.merge(self.quality[[*CELL, "valid", "source"]], on=CELL)
        self._seats = built.seats.merge(self.quality[[*CELL, "valid"]], on=CELL)
        self._runs = built.runs

    @property
    def complete(self) -> bool:
        return bool(self._runs.complete.all())

    @cached_property
    def cells(self) -> pd.DataFrame:
        return tables.cells(self.games)

    @cached_property
    def effects(self) -> pd.DataFrame:
        return effects.effects(self.games, self.moves)

    @cached_property
    def deltas(self) -> pd.DataFrame:
        return effects.deltas(self.games, self.effects)

    @cached_property
    def scores(self) -> pd.DataFrame:
        return tables.scores(self.games)

    @cached_property
    def drivers(self) -> pd.DataFrame:
        return tables.drivers(self.games)

    @cached_property
    def regret(self) -> pd.DataFrame:
        return tables.regret(self.games)

    @cached_property
    def seats(self) -> pd.DataFrame:
        return tables.seats(self._seats)

    @cached_property
    def curves(self) -> pd.DataFrame:
        return tables.curves(self.games)

    @cached_property
    def runs(self) -> pd.DataFrame:
        keys = [*CELL, "run"]
        volume = self.games[self.games.counted].groupby(keys).checks.mean().rename("volume")
        means = pd.concat([volume, self.games.groupby(keys)[["score", "regret"]].mean()], axis=1)
        runs = self._runs.assign(usd=tables.known_cost(self._runs))
        runs = runs.assign(**{column: runs[column].map(tables.names) for column in ("served", "hosts")})
        return runs.drop(columns="unpriced").merge(means.reset_index(), on=keys, how="left")

    def _write(self, folder: Path) -> None:
        for name in TABLES:
            write_csv(getattr(self, name), folder / f"{name}.csv")

    def __repr__(self) -> str:
        runs, quality = self._runs, self.quality
        lines = [
            f"{self.name} ({tables.names(runs.source)}): {runs.complete.sum():,} of {len(runs):,} runs finished."
        ]
        if ((self.games.source == "simulated") & (self.games.cost != 1)).any():
            lines.append(
                "Fitted stand-ins cannot react to a cost other than 1. sim:bayesian and live models can."
            )
        if hosts := tables.names(host for each in runs.hosts for host in each):
            lines.append(f"Calls were answered by {hosts}.")
        for model, own in quality.groupby("model"):
            if flawed := tables.names(own.condition[~own.valid & (own.decisions > 0)]):
                lines.append(
                    f"{model}: not valid in {flawed}: over {tables.MOST_FLAGGED:.0%} of replies were unusable."
                )
            if own.rerouted.any():
                served = tables.names(filter(None, own.served))
                lines.append(
                    f"{model}: {own.rerouted.sum():,} calls were answered by another model (served: {served})."
                )
        return "\n".join([*lines, *(f"{problem.rstrip('.')}." for problem in self.problems)])


def write_csv(table: pd.DataFrame, path: Path) -> Path:
    """Absent values are empty. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    plain = table.copy()
    for name, column in table.items():
        if pd.api.types.is_bool_dtype(column):
            plain[name] = column.map({True: "true", False: "false"})
        elif pd.api.types.is_float_dtype(column):
            plain[name] = column.round(9) + 0.0
        elif not pd.api.types.is_numeric_dtype(column):
            plain[name] = column.astype(object).replace(_FORMULA, "'", regex=True)
    return workspace.write(path, plain.to_csv(index=False, lineterminator="\n"))


def planned(cells: Sequence[Cell], folder: Path) -> Iterator[Recorded]:
    """The runs that a study asks for, under the labels that it gives them today."""
    for cell in cells:
        for run in cell.runs():
            journal = Journal.read(run.path(folder))
            games = journal.played() if journal.complete else []
            yield Recorded(cell.labels, run.id, run.replicate, cell.rules, games, journal.traffic)


def stored(folder: Path) -> list[Recorded]:
    """Every run in a folder, under the labels that it was recorded with. The paper's models come first."""
    order = {model.partition(":")[2]: place for place, model in enumerate(SNAPSHOTS)}
    journals = [
        (journal, journal.header) for path in folder.glob("*.jsonl") if (journal := Journal.read(path)).header
    ]
    if not journals:
        raise EscapeRoomError(f"{folder} holds no journal.")

    def place(header: Header) -> tuple[object, ...]:
        return (
            order.get(header.model, len(order)),
            header.model,
            header.condition,
            header.started or "",
            header.replicate or 0,
            header.run,
        )

    return [
        Recorded(
            header,
            header.run,
            header.replicate,
            header.rules,
            journal.played() if journal.complete else [],
            journal.traffic,
        )
        for journal, header in sorted(journals, key=lambda pair: place(pair[1]))
    ]
