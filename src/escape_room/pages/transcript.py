"""One run, game by game."""

from typing import Any

from ..agents.prompts import describe
from ..errors import EscapeRoomError
from ..game.rules import SLOT_OF
from ..store.journal import Journal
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
