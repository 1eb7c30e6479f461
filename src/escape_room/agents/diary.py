"""A seat's memory as text: an entry for each thing that it was told, said or heard."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..game.memory import Memory
from ..game.rules import SEATS, Announcement, Observation, Recollection
from ..store.games import Move
from ..study.conditions import Forget
from .parsing import visible
from .prompts import Prompt, describe
from .seats import forgetting


class Entry(NamedTuple):
    game: int
    text: str
    own: bool = False  # the seat's own reply or move


class Diary:
    """It is written from recorded games alone, so a resumed run has the memory of an unbroken one."""

    def __init__(self, memory: Memory, prompt: Prompt, notices: Mapping[int, str] | None = None) -> None:
        self.memory, self.prompt, self.notices = memory, prompt, notices or {}
        self.entries: list[Entry] = []  # of finished games
        self.past: tuple[Recollection, ...] = ()  # the finished games of which anything is left

    def recall(
        self, game: int, opening: Observation, moves: Sequence[Move], heard: Sequence[Announcement]
    ) -> list[Entry]:
        """What the seat remembers at this point of a game."""
        return self._kept(self.entries + self._written(game, opening, moves, heard))

    def add(self, opening: Observation, game: Recollection, moves: Sequence[Move]) -> None:
        """Write down a finished game."""
        if self.memory.mode == "none":
            return
        ending = self.prompt.render("ending", game=game.game, ending=game.ending)
        entries = self._written(game.game, opening, moves, game.heard)
        entries += [Entry(game.game, line) for line in ending.splitlines()]
        self.entries = self._kept(self.entries + entries)
        self.past += (game,)
        if self.memory.mode == "window":
            self.past = self.since(self.entries[0].game) if self.entries else ()

    def forget(self, what: Forget) -> None:
        self.past = forgetting(self.past, what)
        if what == "replies":
            self.entries = [entry for entry in self.entries if not entry.own]
        else:
            self.entries = [entry for entry in self.entries if what != "all" and entry.game not in what]

    def since(self, oldest: int) -> tuple[Recollection, ...]:
        return tuple(game for game in self.past if game.game >= oldest)

    def take(self) -> dict[int, list[str]]:
        """Remove the entries of the finished games, and return them by game."""
        taken: dict[int, list[str]] = {}
        for entry in self.entries:
            taken.setdefault(entry.game, []).append(entry.text)
        self.entries = []
        return taken

    def _kept(self, entries: list[Entry]) -> list[Entry]:
        if self.memory.mode != "window":
            return entries
        return entries[self.memory.first_kept([len(entry.text) for entry in entries]) :]

    def _written(
        self, game: int, opening: Observation, moves: Sequence[Move], heard: Sequence[Announcement]
    ) -> list[Entry]:
        render = self.prompt.render
        later = game > 1 and self.memory.mode != "none"
        entries = [
            Entry(game, line) for line in render("start", game=game, later=later, view=opening).splitlines()
        ]
        if game in self.notices:
            entries.append(Entry(game, f"Announcement to all players: {self.notices[game]}"))
        coins = dict.fromkeys(SEATS, opening.coins)  # of the living, as a round begins
        for move, news in zip(moves, heard, strict=True):
            if move.reply and not move.flag:
                # Older journals hold the reply with its thinking.
                reply = render("reply", round=news.round, reply=visible(move.reply).strip())
                entries.append(Entry(game, reply, own=True))
            entries.append(
                Entry(game, render("move", round=news.round, action=describe(move.action)), own=True)
            )
            after = dict(coins)
            for check in news.checks:
                after[check.seat] -= check.paid
            lost = after.pop(news.died) if news.died else 0
            announcement = render("announcement", heard=news, coins=coins, lost=lost, alive=tuple(after))
            entries.append(Entry(game, announcement))
            coins = after
        return entries
