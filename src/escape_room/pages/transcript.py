"""One run, game by game."""

from functools import cached_property

import pandas as pd

from ..analysis.frames import Recorded
from ..analysis.results import Results
from ..errors import EscapeRoomError
from ..store.journal import Journal
from ..study.design import Design
from .page import Page, count
from .scenes import Scene


class Replay(Page):
    """One run as a page. `games` and `moves` are its rows, and `calls` has every exact prompt and reply."""

    def __init__(self, journal: Journal, game: int | None = None) -> None:
        header = journal.header
        assert header
        self.run, self._header, self._played = header.run, header, journal.played()
        self.calls = [vars(call) | {"key": list(call.key)} for call in journal.calls]
        if game is not None and game not in journal.games:
            raise EscapeRoomError(
                f"game: the run {self.run} has {count(len(journal.games), 'finished game')}, and no game {game}."
            )
        design = self._design = Design.from_json(header.design)
        super().__init__(
            "replay.html",
            header=header,
            scenes=Scene.of(journal),
            opened=game or design.shared + 1,
            condition=design.describe(),
            notices=design.announced,
        )

    @cached_property
    def _results(self) -> Results:
        header = self._header
        return Results._of(
            "", [Recorded("", header, header.run, header.replicate, self._design, self._played)]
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
