"""One run, game by game."""

from functools import cached_property

import pandas as pd

from ..agents.prompts import describe
from ..analysis.frames import Recorded
from ..analysis.results import Results
from ..errors import EscapeRoomError
from ..game.rules import SLOT_OF
from ..store.journal import Journal
from ..store.records import Call
from .page import Page


class Replay(Page):
    """One run as a page. `games` and `moves` are its rows, and `calls` has every exact prompt and reply."""

    def __init__(self, journal: Journal, game: int | None = None) -> None:
        header = journal.header
        assert header
        self.run, self._header, self._played = header.run, header, journal.played()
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
            games=[(each, each.states(header.rules)) for each in self._played],
            opened=game or 1,
            calls=by_turn,
            slot_of=SLOT_OF,
            describe=describe,
        )

    @cached_property
    def _results(self) -> Results:
        header = self._header
        return Results._of(
            "", [Recorded("", header, header.run, header.replicate, header.rules, self._played)]
        )

    @property
    def games(self) -> pd.DataFrame:
        return self._results.games

    @property
    def moves(self) -> pd.DataFrame:
        return self._results.moves

    def __repr__(self) -> str:
        header = self._header
        lines = [f"{header.model}, {header.condition} ({header.source}): run {header.run}"]
        for game in self.games.to_dict("records"):
            moves = self.moves[self.moves.game == game["game"]]
            turns = (moves.seat + " " + moves.move).groupby(moves["round"]).agg(", ".join)
            partner = "wrong" if game["partner_wrong"] else "right"
            lines.append(
                f"Game {game['game']:>2}, partner {partner}, {game['score']:.2f} coins: {' | '.join(turns)}"
            )
        return "\n".join(lines)
