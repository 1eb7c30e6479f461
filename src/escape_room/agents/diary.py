"""A seat's memory as text: an entry for each thing that it was told, said or heard."""

from collections.abc import Sequence
from typing import NamedTuple

from ..game.memory import Memory
from ..game.rules import SEATS, Announcement, Observation, Recollection
from ..store.games import Move
from .parsing import visible
from .prompts import Prompt, describe


class Entry(NamedTuple):
    game: int
    text: str


class Diary:
    """It is written from recorded games alone, so a resumed run has the memory of an unbroken one."""

    def __init__(self, memory: Memory, prompt: Prompt) -> None:
        self.memory, self.prompt = memory, prompt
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
        texts = render("start", game=game, later=later, view=opening).splitlines()
        coins = dict.fromkeys(SEATS, opening.coins)  # of the living, as a round begins
        for move, news in zip(moves, heard, strict=True):
            if move.reply and not move.flag:
                # Older journals hold the reply with its thinking.
                texts.append(render("reply", round=news.round, reply=visible(move.reply).strip()))
            texts.append(render("move", round=news.round, action=describe(move.action)))
            after = dict(coins)
            for check in news.checks:
                after[check.seat] -= check.paid
            lost = after.pop(news.died) if news.died else 0
            texts.append(render("announcement", heard=news, coins=coins, lost=lost, alive=tuple(after)))
            coins = after
        return [Entry(game, text) for text in texts]
