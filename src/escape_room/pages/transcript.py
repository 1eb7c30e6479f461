"""One run, game by game."""

from ..agents.prompts import describe
from ..errors import EscapeRoomError
from ..game.rules import SLOT_OF
from ..store.journal import Journal
from ..store.records import Call
from .page import Page


class Replay(Page):
    """`calls` holds every recorded call, with its exact prompt, reply, usage and served model."""

    def __init__(self, journal: Journal, game: int | None = None) -> None:
        header = journal.header
        assert header
        self.run = header.run
        self.calls = [vars(call) | {"key": list(call.key)} for call in journal.calls]
        if game is not None and game not in journal.games:
            raise EscapeRoomError(
                f"game: the run {self.run} has {len(journal.games)} finished games, and no game {game}."
            )
        by_turn: dict[tuple[int, int, str], list[Call]] = {}
        for call in journal.calls:
            by_turn.setdefault((call.key.game, call.key.round, call.key.seat), []).append(call)
        super().__init__(
            "replay.html",
            header=header,
            rules=header.rules,
            games=[(each, each.states(header.rules)) for each in journal.played()],
            opened=game or 1,
            calls=by_turn,
            slot_of=SLOT_OF,
            describe=describe,
        )

    def __repr__(self) -> str:
        return f"<Replay of the run {self.run}>"
