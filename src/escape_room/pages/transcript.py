"""One run, game by game."""

from collections.abc import Mapping
from typing import Any

from .. import api, workspace
from ..errors import EscapeRoomError
from ..game import SLOT_OF
from ..journal import Journal
from ..prompts import describe
from ..reading import choose
from ..study import Study, find
from .page import Page


class Replay(Page):
    """`calls` holds every recorded call, with its exact prompt, reply, usage and served model."""

    def __init__(self, journal: Journal, game: int | None = None) -> None:
        self.run: str = journal.header["run"]
        self.calls = [record for record in journal.traffic if record["type"] == "call"]
        if game is not None and game not in journal.games:
            raise EscapeRoomError(
                f"game: the run {self.run} has {len(journal.games)} finished games, and no game {game}."
            )
        by_turn: dict[tuple[Any, ...], list[dict[str, Any]]] = {}
        for call in self.calls:
            by_turn.setdefault(tuple(call["key"][:3]), []).append(call)
        super().__init__(
            "replay.html",
            header=journal.header,
            rules=journal.rules,
            games=[(each, each.states(journal.rules)) for each in journal.played()],
            opened=game or 1,
            calls=by_turn,
            slot_of=SLOT_OF,
            describe=describe,
        )

    def __repr__(self) -> str:
        return f"<Replay of the run {self.run}>"


def replay(
    study: api.StudyLike,
    run: Any = None,
    *,
    model: str | None = None,
    condition: str | None = None,
    game: int | None = None,
) -> Replay:
    """The transcript of a run, given by its id or by a row of any table.

    A row or a `model` and `condition` that match several runs give the first of them.
    """
    found = find(study)
    folder = workspace.raw(found.name) if isinstance(found, Study) else found
    if hasattr(run, "iloc") and run.ndim == 2:
        if run.empty:
            raise EscapeRoomError("run: the table has no row.")
        run = run.iloc[0]
    row: Mapping[str, Any] = {"run": run} if isinstance(run, str | None) else dict(run)
    game = int(row["game"]) if game is None and "game" in row else game
    wanted = row.get("run")
    if wanted is None:
        runs = api.analyse(found).games
        for column, name in (
            ("model", model or row.get("model")),
            ("condition", condition or row.get("condition")),
        ):
            runs = runs if name is None else runs[runs[column] == choose(column, name, runs[column].unique())]
        if runs.empty:
            raise EscapeRoomError(f"{folder.name} has no finished run yet.")
        wanted = runs.run.iloc[0]
    paths = [path for path in folder.glob("*.jsonl") if path.stem.startswith(wanted.strip().lower())]
    if len(paths) != 1 or not (journal := Journal.read(paths[0])).header:
        raise EscapeRoomError(
            f"run: {wanted!r} names {len(paths)} runs of {folder.name}. The ids are in runs.csv."
        )
    return Replay(journal, game)
