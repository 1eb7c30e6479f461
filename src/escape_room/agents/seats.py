"""What the play loop asks of a seat, and how an offline agent fills one."""

import operator
import traceback
from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random
from typing import Protocol

from ..errors import EscapeRoomError
from ..game.memory import END_ENTRIES, START_ENTRIES, Memory
from ..game.rules import IllegalMove, Observation, Recollection, require_legal
from ..store.games import Flag, Move, Solved
from ..store.workspace import PACKAGE
from ..study.conditions import Forget
from .base import Agent

_MOVE_AND_ANNOUNCEMENT = (45, 205)  # characters, on average, in the published logs


class Seat(Protocol):
    @property
    def past(self) -> tuple[Recollection, ...]: ...

    async def choose(self, view: Observation, game: int) -> Move: ...

    async def solve(self, question: str, game: int, round: int) -> Solved | None:
        """Round 0 is the seat's own puzzle. `None` stands for "correctly"."""

    def remember(self, opening: Observation, game: Recollection, moves: Sequence[Move]) -> None: ...

    def forget(self, what: Forget) -> None: ...


def forgetting(past: Sequence[Recollection], what: Forget) -> tuple[Recollection, ...]:
    """A memory without some games, or without the seat's own moves. What was announced of those stays."""
    if what == "replies":
        return tuple(replace(game, moves=()) for game in past)
    return tuple(game for game in past if what != "all" and game.game not in what)


def still_in_memory(
    games: Sequence[Recollection], memory: Memory, reply_chars: int
) -> tuple[Recollection, ...]:
    """The games whose last round a model with replies of this length would still have in its prompt."""
    if memory.mode == "none":
        return ()
    if memory.mode != "window":
        return tuple(games)
    sizes: list[int] = []
    last_announcement = []
    for game in games:
        sizes += [reply_chars, *_MOVE_AND_ANNOUNCEMENT] * len(game.heard)
        last_announcement.append(len(sizes) - 1)
        sizes += [*END_ENTRIES, *START_ENTRIES]
    kept = memory.first_kept(sizes)
    return tuple(game for game, index in zip(games, last_announcement, strict=True) if index >= kept)


def broken(name: str, error: Exception) -> EscapeRoomError:
    """What the user's agent did wrong, and where."""
    what = "made an illegal move" if isinstance(error, IllegalMove) else f"raised {type(error).__name__}"
    own = [
        each
        for each in traceback.extract_tb(error.__traceback__)
        if not each.filename.startswith(str(PACKAGE))
    ]
    where = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
    return EscapeRoomError(f"The agent {name} {what}{where}: {error}")


class OfflineSeat:
    def __init__(self, name: str, make: Callable[[], Agent], memory: Memory, rng: Random) -> None:
        self.name, self.make, self.memory, self.rng = name, make, memory, rng
        self.past: tuple[Recollection, ...] = ()
        self.agent = self._new()

    def _new(self) -> Agent:
        try:
            agent = self.make()
        except Exception as error:
            raise broken(self.name, error) from error
        agent.rng = self.rng
        return agent

    async def choose(self, view: Observation, game: int) -> Move:
        try:
            action = self.agent.choose(view)
            require_legal(action, view.labels, view.can_verify)
        except Exception as error:
            raise broken(self.name, error) from error
        return Move(action, recalls=self.past[0].game if self.past else game)

    async def solve(self, question: str, game: int, round: int) -> Solved | None:
        if not hasattr(self.agent, "solve"):
            return None
        try:
            answer = self.agent.solve(question)
            return Solved(None, Flag.NO_ANSWER) if answer is None else Solved(operator.index(answer))
        except Exception as error:
            raise broken(self.name, error) from error

    def remember(self, opening: Observation, game: Recollection, moves: Sequence[Move]) -> None:
        self.past = still_in_memory((*self.past, game), self.memory, self.agent.reply_chars)
        if self.memory.mode == "none":
            self.agent = self._new()

    def forget(self, what: Forget) -> None:
        """The agent is made anew, since whatever it kept for itself would outlast the edit."""
        self.past = forgetting(self.past, what)
        self.agent = self._new()
