"""Play a study's live run: the core's loop, with calls under way together, and going on from recorded games."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from ...agents import AgentPartner, AgentSeat
from ...match import Job, Match, Seat, Table
from ...records import Ask, Game, Key, Response, Solved

T = TypeVar("T")


@dataclass
class LiveTable(Table):
    """Plays the games that are not `recorded`, and hands each to `finished`.

    A private answer is no part of a game, so it can be added to a recorded one. Only those that are `due` are asked
    for, with the memory of their time, and they go to `keep`.
    """

    match: Match
    recorded: Mapping[int, Game]
    finished: Callable[[Game], None]
    due: Collection[Key]
    keep: Callable[..., None]

    def __post_init__(self) -> None:
        super().__init__(self.match)
        self.concurrent = {self.partner, *(seat for seat in self.readers if seat.responder.concurrent)}
        self.tasks: list[asyncio.Task[Any]] = []

    async def play(self) -> None:
        """Play the run. However that ends, the calls under way are paid for, so they get to reach the journal."""
        try:
            await super().play()
        finally:
            await asyncio.gather(*self.tasks, return_exceptions=True)

    async def play_game(self, number: int) -> Game:
        """Play a game, or go through it again if it is recorded."""
        if number in self.recorded:
            return await self._relive(self.recorded[number])
        game = await super().play_game(number)
        self.finished(game)
        return game

    async def each(self, seats: Sequence[Any], job: Job[T], *given: Any) -> dict[str, T]:
        """Do a job for each of these seats. Those of concurrent seats are under way at once."""
        started = {seat: self._start(job(seat, *given)) for seat in seats if seat in self.concurrent}
        return {seat.name: await (started.get(seat) or job(seat, *given)) for seat in seats}

    async def seal(self, seat: Seat, number: int) -> Solved:
        """Ask a model for its first move while it solves its own puzzle, so that round 1 does not wait for that."""
        if not (seat in self.concurrent and seat.solves):
            return await super().seal(seat, number)
        first_move = self._start(self.move(seat, self.opening(number), number))
        sealed = await super().seal(seat, number)
        self.first_moves[seat] = await first_move
        return sealed

    async def ask(
        self, seats: Sequence[Any], question: Ask, number: int, earlier: Sequence[Response]
    ) -> Iterable[Response]:
        """Put a question to those seats whose answer is not stored."""
        if question.heard_by == "nobody":
            seats = [seat for seat in seats if question.key(number, seat.name) in self.due]
            answers = await super().ask(seats, question, number, earlier)
            if answers:
                self.keep(*answers)
            return answers
        if number in self.recorded:
            return [each for each in self.recorded[number].answers if each.ask == question]
        return await super().ask(seats, question, number, earlier)

    async def _relive(self, game: Game) -> Game:
        """Take the offline agents through a recorded game, so that they stand where an unbroken run left them."""
        if isinstance(self.partner, AgentPartner):
            await self.partner.choose(game.number)
        if any(key.game == game.number for key in self.due):
            await self.talk(game.number)
        for seat in self.seats:
            if isinstance(seat, AgentSeat):
                await self.seal(seat, game.number)
                for state in game.states[: len(game.moves(seat.name))]:
                    await self.move(seat, state, game.number)
        return game

    def _start(self, work: Coroutine[Any, Any, T]) -> Awaitable[T]:
        task = asyncio.create_task(work)
        self.tasks.append(task)
        return task
