"""One run, game by game. This is the only place where agents meet hidden state."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from ..agents.catalogue import live_seat
from ..agents.llm import Ask, LLMSeat
from ..agents.seats import OfflineSeat, Seat
from ..game import puzzles
from ..game.rules import SLOT_OF, Puzzle, State, Verify, candidates, observe, recollect
from ..store.games import Game, Move, Round, Solved
from ..store.seeds import stream
from ..study.players import Model
from .design import Run
from .scripted import Scripted

T = TypeVar("T")


class Match:
    """One run being played. Calls that do not depend on each other are under way together."""

    def __init__(self, run: Run, asker: Callable[[Model], Ask] | None = None) -> None:
        self.run, self.cell, self.root = run, run.cell, run.root
        self.partner = Scripted(run)
        self.puzzles = puzzles.deal(stream(self.root, "puzzles"), self.cell.games, self.cell.puzzles)
        self.tasks: set[asyncio.Task[Any]] = set()
        self.sealing: dict[tuple[int, str], Awaitable[Solved]] = {}
        self.seats: dict[str, Seat] = {}
        self.live: dict[str, LLMSeat] = {}
        for seat, model in self.cell.players.items():
            if asker and model.live and self.cell.prompt:
                self.seats[seat] = self.live[seat] = live_seat(model)(
                    seat, model, self.cell.memory, self.cell.prompt, asker(model), self.cell.notices
                )
            else:
                make = self.cell.agents[seat].maker(self.cell.rules)
                self.seats[seat] = OfflineSeat(model.title, make, self.cell.memory, stream(self.root, seat))

    async def play(self, recorded: Mapping[int, Game], finished: Callable[[Game], None]) -> None:
        """Play the games that are not on record, and hand each to `finished`."""
        shared = {game.number: game for game in self.run.inherited[: self.cell.shared]}
        for number in sorted(shared.keys() - recorded.keys()):
            finished(shared[number])
        recorded, branch = {**shared, **recorded}, self.cell.branch
        try:
            for number in range(1, self.cell.games + 1):
                if branch and branch.forget and number == branch.at:
                    for seat in self.seats.values():
                        seat.forget(branch.forget)
                wrong = self.partner.wrong(number)
                # Own puzzles need no history, so they go a game early, unless that would confuse a person.
                for ahead in (number,) if self.cell.human else (number, number + 1):
                    if ahead <= self.cell.games and ahead not in recorded:
                        self._seal(ahead)
                if game := recorded.get(number):
                    states = await self._relive(game)
                else:
                    game, states = await self._game(number, wrong)
                    finished(game)
                self.partner.hear(number, states[-1])
                for name, seat in self.seats.items():
                    moves = [each.moves[name] for each in game.rounds if name in each.moves]
                    opening = observe(states[0], name, seat.past)
                    seat.remember(opening, recollect(states[-1], name, number), moves)
                for live in self.live.values():
                    await live.game_over()
        finally:
            if self.tasks:  # calls under way are paid for, so let them reach the journal
                await asyncio.gather(*self.tasks, return_exceptions=True)

    def _seal(self, number: int) -> None:
        for seat in self.live:
            if (number, seat) not in self.sealing:
                self.sealing[number, seat] = self._start(self._solve(seat, SLOT_OF[seat], number, 0))

    async def _game(self, number: int, wrong: bool) -> tuple[Game, list[State]]:
        # Nothing that a seat observes depends on the sealed answers, so round 1 need not wait for them.
        game = Game(number, wrong, self.puzzles[number - 1], {}, [])
        states = [game.start(self.cell.rules)]
        draws = stream(self.root, "draws", number)
        while not states[-1].over:
            state = states[-1]
            moves = await self._moves(state, number)
            if not game.rounds:
                game = replace(game, sealed=await self._sealed(number))
                state = states[0] = game.start(self.cell.rules)
            drawn = draws.choice(candidates(state, {seat: move.action for seat, move in moves.items()}))
            game.rounds.append(Round(moves, drawn))
            states.append(game.rounds[-1].apply(state))
        return game, states

    async def _moves(self, state: State, number: int) -> dict[str, Move]:
        choosers = state.choosers
        # A person takes one seat's turn at a time, so that a check follows the move that asked for it.
        together = [seat for seat in self.live if seat in choosers and not self.cell.players[seat].human]
        asked = {seat: self._start(self._turn(state, seat, number)) for seat in together}
        moves = {}
        for seat in choosers:
            if seat in asked:
                moves[seat] = await asked[seat]
            else:
                moves[seat] = await self._turn(state, seat, number)
        return moves

    async def _sealed(self, number: int) -> dict[str, Solved]:
        sealed = {}
        for seat in self.seats:
            if seat in self.live:
                sealed[seat] = await self.sealing.pop((number, seat))
            else:
                sealed[seat] = await self._solve(seat, SLOT_OF[seat], number, 0)
        return sealed

    async def _relive(self, game: Game) -> list[State]:
        """Take offline agents through a recorded game, so that they stand where an unbroken run left them."""
        states = game.states(self.cell.rules)
        for index, state in enumerate(states[:-1]):
            for seat in state.choosers:
                if seat in self.cell.agents:
                    await self._turn(state, seat, game.number)
            if index == 0:
                for seat in self.cell.agents:
                    await self._solve(seat, SLOT_OF[seat], game.number, 0)
        return states

    async def _turn(self, state: State, seat: str, number: int) -> Move:
        view = observe(state, seat, self.seats[seat].past)
        move = await self.seats[seat].choose(view, number)
        if isinstance(move.action, Verify):
            return replace(move, solved=await self._solve(seat, move.action.slot, number, view.round))
        return move

    async def _solve(self, seat: str, slot: str, number: int, round: int) -> Solved:
        puzzle: Puzzle = self.puzzles[number - 1][slot]
        if self.cell.solve == "exact" and seat in self.live:
            return Solved(puzzle.answer)
        return await self.seats[seat].solve(puzzle.text, number, round) or Solved(puzzle.answer)

    def _start(self, work: Coroutine[Any, Any, T]) -> Awaitable[T]:
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self._landed)
        return task

    def _landed(self, task: asyncio.Task[Any]) -> None:
        if not task.cancelled() and task.exception() is None:
            self.tasks.discard(task)


def play_offline(run: Run, recorded: Mapping[int, Game] | None = None) -> list[Game]:
    """A run of offline agents never waits for anything, so it needs no event loop."""
    if run.parent and run.cell.matched:  # offline runs repeat, so the parent need not be read
        run = replace(run, inherited=play_offline(run.parent))
    games: list[Game] = []
    try:
        Match(run).play(recorded or {}, games.append).send(None)
    except StopIteration:
        return games
    raise AssertionError("an offline run waited for something")
