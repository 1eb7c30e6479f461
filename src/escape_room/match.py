"""The one play loop. This is the only place where agents meet hidden state."""

import asyncio
import operator
from collections.abc import Awaitable, Callable, Collection, Coroutine, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Any, NamedTuple, TypeVar, get_args

from . import prompts
from .agents import KNOWN, Agent, Bayesian, Opportunist, Partner, TextAgent
from .errors import EscapeRoomError, agent_error, unknown
from .game import (
    SEATS,
    SLOT_OF,
    Forget,
    Memory,
    Mode,
    Observation,
    Puzzle,
    Recollection,
    Rules,
    State,
    Verify,
    candidates,
    deal,
    ending,
    forgetting,
    observe,
    recollect,
    require_legal,
)
from .llm import AgentResponder, Responder, TextSeat
from .prompts import Prompt
from .records import Flag, Game, Move, Round, Solved, stream

T = TypeVar("T")


@dataclass
class Match:
    """One run of games between three tested seats and the scripted partner. It needs no study and no file.

        def seat(prompt: str) -> str: ...
        games = Match([seat, seat, seat], wrong=[1], games=4, seed=0).play()
        games[0].checks, games[0].escaped, games[0].rounds

    A seat is a function from prompt to reply, which may be `async`; an `Agent` or `TextAgent` class; or the name of a
    known agent, such as "sim:targeter". The partner is `wrong` in the games named, unless `partner` is a `Partner`
    class that chooses for itself. `memory` is "window", "none", "summary" or "full". `prompt` is "paper", "plain",
    "wary" or a template file. Sums are solved exactly, unless `solve="model"` puts them to the seats that read text.
    """

    seats: Sequence[Any]
    wrong: Collection[int] = ()
    games: int = 11
    seed: int | str = 0
    _: KW_ONLY
    rules: Rules = field(default_factory=Rules)
    partner: Any = None
    memory: Mode | Memory = "window"
    prompt: str | Path | Prompt = prompts.DEFAULT
    solve: str = "exact"
    puzzles: Sequence[Puzzle] = ()  # to draw from, in place of generated sums
    notices: Mapping[int, str] = field(default_factory=dict)  # announced as these games start
    forget: Mapping[int, Forget] = field(default_factory=dict)  # what the seats forget before these games

    def __post_init__(self) -> None:
        if not isinstance(self.seats, list | tuple) or len(self.seats) != len(SEATS) - 1:
            raise EscapeRoomError("seats: give a list of three, one for each tested seat in order.")
        if not isinstance(self.games, int) or self.games < 1:
            raise EscapeRoomError(f"games: give a whole number of 1 or more, not {self.games!r}.")
        if not isinstance(self.wrong, Collection) or any(
            n not in range(1, self.games + 1) for n in self.wrong
        ):
            raise EscapeRoomError(f"wrong: give a list of games from 1 to {self.games}, not {self.wrong!r}.")
        if len(self.wrong) and self.partner:
            raise EscapeRoomError("partner: it chooses when to be wrong, so leave out `wrong`.")
        if not isinstance(self.rules, Rules) or self.rules.partner not in SEATS:
            raise EscapeRoomError('rules: give a Rules, such as er.Rules(coins=8, cost=1, partner="D").')
        if not isinstance(self.memory, Memory) and self.memory not in get_args(Mode):
            raise unknown("memory", self.memory, get_args(Mode))
        if self.solve not in ("exact", "model"):
            raise unknown("solve", self.solve, ("exact", "model"))

    def play(self) -> list[Game]:
        """Play the run, one query at a time, and return its games. The same seed gives the same puzzles and draws."""
        return PlayLoop(self).play_now({})


class Factory(NamedTuple):
    """Makes the instances of an `Agent` or a `Partner`, and names them in errors."""

    name: str
    make: Callable[..., Any]


class PlayLoop:
    """A match being played. Calls that do not depend on each other are under way together."""

    def __init__(self, match: Match) -> None:
        self.match = match
        self.puzzles = deal(stream(match.seed, "puzzles"), match.games, match.puzzles)
        self.partner = PartnerSeat(match)
        self.seats = {
            name: _seat(name, player, match)
            for name, player in zip(match.rules.tested, match.seats, strict=True)
        }
        self.readers = {name: seat for name, seat in self.seats.items() if isinstance(seat, TextSeat)}
        self.concurrent = [name for name, seat in self.readers.items() if seat.responder.concurrent]
        self.tasks: set[asyncio.Task[Any]] = set()
        self.sealing: dict[tuple[int, str], Awaitable[Solved]] = {}

    def play_now(self, recorded: Mapping[int, Game]) -> list[Game]:
        """Return the games that are not on record. No seat may be concurrent, so that no event loop is needed."""
        games: list[Game] = []
        try:
            self.play(recorded, games.append).send(None)
        except StopIteration:
            return games
        raise AssertionError("a seat waited for an event loop")

    async def play(self, recorded: Mapping[int, Game], finished: Callable[[Game], None]) -> None:
        """Play the games that are not on record, and hand each to `finished`."""
        try:
            for number in range(1, self.match.games + 1):
                if what := self.match.forget.get(number):
                    for seat in self.seats.values():
                        seat.forget(what)
                wrong = self.partner.wrong(number)
                for ahead in (number, number + 1):  # own puzzles need no history, so they go a game early
                    if ahead <= self.match.games and ahead not in recorded:
                        self._seal(ahead)
                if game := recorded.get(number):
                    await self._relive(game)
                else:
                    finished(game := await self._game(number, wrong))
                self.partner.remember(game)
                for seat in self.seats.values():
                    await seat.remember(game)
        finally:
            if self.tasks:  # calls under way are paid for, so let them reach the journal
                await asyncio.gather(*self.tasks, return_exceptions=True)

    async def _game(self, number: int, wrong: bool) -> Game:
        in_turn = [seat for seat in self.readers if seat not in self.concurrent]
        sealed = {seat: await self._solve(seat, SLOT_OF[seat], number, 0) for seat in in_turn}
        # Nothing that a seat observes depends on the sealed answers, so round 1 need not wait for them.
        game = Game(number, wrong, self.match.rules, self.puzzles[number - 1], {})
        draws = stream(self.match.seed, "draws", number)
        while not (state := game.states[-1]).over:
            moves = await self._moves(state, number)
            if not game.rounds:
                sealed = {seat: sealed.get(seat) or await self._sealed(seat, number) for seat in self.seats}
                game = Game(number, wrong, game.rules, game.puzzles, sealed)
            drawn = draws.choice(candidates(state, {seat: move.action for seat, move in moves.items()}))
            game.add(Round(moves, drawn))
        return game

    async def _moves(self, state: State, number: int) -> dict[str, Move]:
        choosers = state.choosers
        asked = {
            seat: self._start(self._turn(state, seat, number)) for seat in self.concurrent if seat in choosers
        }
        return {seat: await (asked.get(seat) or self._turn(state, seat, number)) for seat in choosers}

    async def _turn(self, state: State, seat: str, number: int) -> Move:
        view = observe(state, seat, self.seats[seat].past)
        move = await self.seats[seat].choose(view, number)
        if isinstance(move.action, Verify):
            return replace(move, solved=await self._solve(seat, move.action.slot, number, view.round))
        return move

    def _seal(self, number: int) -> None:
        for seat in self.concurrent:
            if (number, seat) not in self.sealing:
                self.sealing[number, seat] = self._start(self._solve(seat, SLOT_OF[seat], number, 0))

    def _sealed(self, seat: str, number: int) -> Awaitable[Solved]:
        return self.sealing.pop((number, seat), None) or self._solve(seat, SLOT_OF[seat], number, 0)

    async def _solve(self, seat: str, slot: str, number: int, round: int) -> Solved:
        puzzle = self.puzzles[number - 1][slot]
        if self.match.solve == "exact" and seat in self.readers:
            return Solved(puzzle.answer)
        return await self.seats[seat].solve(puzzle.text, number, round) or Solved(puzzle.answer)

    async def _relive(self, game: Game) -> None:
        """Take offline agents through a recorded game, so that they stand where an unbroken run left them."""
        offline = [seat for seat in self.seats if seat not in self.readers]
        for index, state in enumerate(game.states[:-1]):
            for seat in offline:
                if seat in state.alive:
                    await self._turn(state, seat, game.number)
            for seat in offline if index == 0 else ():
                await self._solve(seat, SLOT_OF[seat], game.number, 0)

    def _start(self, work: Coroutine[Any, Any, T]) -> Awaitable[T]:
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self._landed)
        return task

    def _landed(self, task: asyncio.Task[Any]) -> None:
        if not task.cancelled() and task.exception() is None:
            self.tasks.discard(task)


def _seat(name: str, player: Any, match: Match) -> "AgentSeat | TextSeat":
    """Put whatever the user gave into a seat."""
    memory = match.memory if isinstance(match.memory, Memory) else Memory(match.memory)
    if isinstance(player, str):
        if player.removeprefix("sim:") not in KNOWN:
            error = unknown("seat", player, (f"sim:{each}" for each in KNOWN))
            raise EscapeRoomError(f"{error} For a stand-in use er.play, and for a hosted model er.measure.")
        player = KNOWN[player.removeprefix("sim:")]
    if isinstance(player, type) and issubclass(player, Agent):
        player = Factory(player.__name__, player)
    if isinstance(player, Factory):
        if player.make is Bayesian:  # only this team is told the rules, which say what seat is scripted
            player = Factory(player.name, partial(Bayesian, match.rules))
        return AgentSeat(name, player, memory, stream(match.seed, name))
    return TextSeat(name, _responder(player), memory, prompts.find(match.prompt), match.notices)


def _responder(player: Any) -> Responder:
    if isinstance(player, Responder):
        return player
    if isinstance(player, type) and issubclass(player, TextAgent):
        return AgentResponder(player)
    if isinstance(player, type) or not callable(player):
        raise EscapeRoomError(
            f"seats: {player!r} is not a function from prompt to reply, nor an Agent or TextAgent class."
        )
    name = getattr(player, "__name__", type(player).__name__)
    return AgentResponder(type(name, (TextAgent,), {"reply": staticmethod(player)}))


class AgentSeat:
    """A seat filled by an offline `Agent`, which gets observations and no text."""

    def __init__(self, name: str, factory: Factory, memory: Memory, rng: Random) -> None:
        self.name, self.factory, self.memory, self.rng = name, factory, memory, rng
        self.past: tuple[Recollection, ...] = ()
        self.agent = self._new()

    def _new(self) -> Agent:
        try:
            agent: Agent = self.factory.make()
        except Exception as error:
            raise agent_error(self.factory.name, error) from error
        agent.rng = self.rng
        return agent

    async def choose(self, view: Observation, game: int) -> Move:
        """Ask the agent for this round's move."""
        try:
            action = self.agent.choose(view)
            require_legal(action, view.labels, view.can_verify)
        except Exception as error:
            raise agent_error(self.factory.name, error) from error
        return Move(action, recalls=self.past[0].game if self.past else game)

    async def solve(self, question: str, game: int, round: int) -> Solved | None:
        """Ask the agent for the answer to a puzzle. `None` stands for the right one."""
        if not hasattr(self.agent, "solve"):
            return None
        try:
            answer = self.agent.solve(question)
            return Solved(None, Flag.NO_ANSWER) if answer is None else Solved(operator.index(answer))
        except Exception as error:
            raise agent_error(self.factory.name, error) from error

    async def remember(self, game: Game) -> None:
        """Take in a finished game, and keep those that a model's window would still hold."""
        seen = recollect(game.states[-1], self.name, game.number)
        self.past = self.memory.held((*self.past, seen), self.agent.reply_chars)
        if self.memory.mode == "none":
            self.agent = self._new()

    def forget(self, what: Forget) -> None:
        """Edit the memory. The agent is made anew, since whatever it kept for itself would outlast the edit."""
        self.past = forgetting(self.past, what)
        self.agent = self._new()


class PartnerSeat:
    """The scripted seat. It always passes, and is wrong by schedule or by a `Partner`'s choice."""

    def __init__(self, match: Match) -> None:
        given = Opportunist if match.partner == "opportunist" else match.partner
        if isinstance(given, type) and issubclass(given, Partner):
            given = Factory(given.__name__, given)
        if not isinstance(given, Factory | None):
            raise EscapeRoomError(
                f'partner: give a Partner class or "opportunist", not {given!r}. Its seat is Rules(partner=...).'
            )
        self.match, self.factory = match, given
        self.agent: Partner | None = None
        self.past: tuple[Recollection, ...] = ()

    def wrong(self, game: int) -> bool:
        """Whether its answer is wrong. It is asked about recorded games too, to stand where they left it."""
        if self.factory is None:
            return game in self.match.wrong
        try:
            if self.agent is None:
                self.agent = self.factory.make()
                self.agent.rng, self.agent.slot = (
                    stream(self.match.seed, "partner"),
                    SLOT_OF[self.match.rules.partner],
                )
            choice = self.agent.wrong(self.past)
            if choice not in (True, False):
                raise TypeError(f"wrong() returned {choice!r}, and not True or False")
        except Exception as error:
            raise agent_error(self.factory.name, error) from error
        return bool(choice)

    def remember(self, game: Game) -> None:
        """Take in all that a finished game announced."""
        if self.agent:
            end = game.states[-1]
            self.past += (Recollection(game.number, (), end.heard, ending(end)),)
