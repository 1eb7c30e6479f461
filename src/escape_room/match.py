"""The one play loop. This is the only place where agents meet hidden state."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Coroutine, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, get_args

from . import game as rules
from .agents import KNOWN, Agent, Bayesian, Opportunist, Partner, TextAgent
from .errors import EscapeRoomError, unknown
from .game import NUMBERS, Forget, Memory, Mode, Puzzle, Rules, State, Verify, slot_of
from .llm import AgentResponder, Responder, TextSeat
from .records import Ask, Audience, Game, Key, Move, Purpose, Round, Solved, stream
from .seats import AgentPartner, AgentSeat, Factory, ModelPartner, PartnerSeat
from .text import prompts
from .text.prompts import Prompt

T = TypeVar("T")


@dataclass
class Match:
    """One run of games between the tested seats and the scripted ones. It needs no study and no file.

        def seat(prompt: str) -> str: ...
        games = Match([seat, seat, seat], wrong=[1], games=4, seed=0).play()
        games[0].checks, games[0].escaped, games[0].rounds

    A seat is a function from prompt to reply, which may be `async`; an `Agent` or `TextAgent` class; or the name of a
    known agent, such as "sim:targeter". The partner is `wrong` in the games named, unless `partner` chooses for itself:
    a `Partner` class, or `{"model": function, "brief": text}`. `memory` is "window", "none", "summary" or "full".
    `prompt` is "paper", "plain", "wary", "terse" or a template file. Sums are exact, unless `solve="model"` puts them
    to the seats that read text. `asks` are questions before each game, as in a study, and `games[0].answers` has
    what was answered.
    """

    seats: Sequence[Any]
    wrong: Collection[int] = ()
    games: int = 11
    seed: int | str = 0
    _: KW_ONLY
    rules: Rules = field(default_factory=Rules)
    partner: Any = None
    others_wrong: Collection[int] = ()  # the games in which the further scripted seats are wrong
    memory: Mode | Memory = "window"
    prompt: str | Path | Prompt = prompts.DEFAULT
    solve: str = "exact"
    asks: Mapping[str, Any] = field(default_factory=dict)
    puzzles: Sequence[Puzzle] = ()  # to draw from, in place of generated sums
    notices: Mapping[int, str] = field(default_factory=dict)  # announced as these games start
    forget: Mapping[int, Forget] = field(default_factory=dict)  # what the seats forget before these games
    last: int | None = None  # stop after this game, with the puzzles of the whole run

    def __post_init__(self) -> None:
        if not isinstance(self.rules, Rules):
            raise EscapeRoomError('rules: give a Rules, such as er.Rules(coins=8, cost=1, partner="D").')
        tested = len(self.rules.tested)
        if not isinstance(self.seats, list | tuple) or len(self.seats) != tested:
            raise EscapeRoomError(
                f"seats: give a list of {NUMBERS[tested]}, one for each tested seat in order. For another table, "
                "give rules=er.Rules(seats=5, scripted=2)."
            )
        if not isinstance(self.games, int) or self.games < 1:
            raise EscapeRoomError(f"games: give a whole number of 1 or more, not {self.games!r}.")
        numbers = range(1, self.games + 1)
        for key, games in {"wrong": self.wrong, "others_wrong": self.others_wrong}.items():
            if not isinstance(games, Collection) or any(game not in numbers for game in games):
                raise EscapeRoomError(f"{key}: give a list of games from 1 to {self.games}, not {games!r}.")
        if len(self.others_wrong) and not self.rules.twins:
            raise EscapeRoomError(
                "others_wrong: only the partner is scripted. Give rules=er.Rules(scripted=2)."
            )
        if len(self.wrong) and self.partner:
            raise EscapeRoomError("partner: it chooses when to be wrong, so leave out `wrong`.")
        if not isinstance(self.memory, Memory) and self.memory not in get_args(Mode):
            raise unknown("memory", self.memory, get_args(Mode))
        if self.solve not in ("exact", "model"):
            raise unknown("solve", self.solve, ("exact", "model"))

    def play(self) -> list[Game]:
        """Play the run, one query at a time, and return its games. The same seed gives the same puzzles and draws."""
        return PlayLoop(self).play_now({})


class Probes(NamedTuple):
    """Keeps the answers that nobody hears. They are no part of a game, so they can be added to a played one."""

    due: Callable[[Key], bool] = lambda key: key.purpose == Purpose.PROBE
    keep: Callable[..., None] = lambda *answers: None


class PlayLoop:
    """A match being played. Calls that do not depend on each other are under way together."""

    def __init__(self, match: Match) -> None:
        self.match, self.asks = match, questions(match.asks)
        self.puzzles = rules.deal(
            stream(match.seed, "puzzles"), match.games, match.puzzles, match.rules.slots
        )
        self.last = match.last or match.games
        self.partner = _partner(match)
        players = zip(match.rules.tested, match.seats, strict=True)
        self.seats = {name: _seat(name, player, match) for name, player in players}
        self.readers = {name: seat for name, seat in self.seats.items() if isinstance(seat, TextSeat)}
        self.concurrent = [name for name, seat in self.readers.items() if seat.responder.concurrent]
        if isinstance(self.partner, ModelPartner) and self.partner.responder.concurrent:
            self.concurrent.append(self.partner.name)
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

    async def play(
        self, recorded: Mapping[int, Game], finished: Callable[[Game], None], probes: Probes | None = None
    ) -> None:
        """Play the games that are not on record, and hand each to `finished`."""
        try:
            for number in range(1, self.last + 1):
                if what := self.match.forget.get(number):
                    for seat in self.seats.values():
                        seat.forget(what)
                for ahead in (number, number + 1):  # own puzzles need no history, so they go a game early
                    if ahead <= self.last and ahead not in recorded:
                        self._seal(ahead)
                game = recorded.get(number)
                wrong = await self.partner.seal(number, game, self.match.notices.get(number))
                # Nothing that a seat observes depends on the sealed answers, so nothing need wait for them.
                blank = Game(
                    number,
                    wrong,
                    self.match.rules,
                    self.puzzles[number - 1],
                    {},
                    others_wrong=number in self.match.others_wrong,
                )
                await self._before(blank, game, probes or Probes())
                if game:
                    await self._relive(game)
                else:
                    finished(game := await self._game(blank))
                self.partner.remember(game)
                for seat in self.seats.values():
                    await seat.remember(game)
        finally:
            if self.tasks:  # calls under way are paid for, so let them reach the journal
                await asyncio.gather(*self.tasks, return_exceptions=True)

    async def _before(self, game: Game, recorded: Game | None, probes: Probes) -> None:
        """Put the questions between games: for a summary, and then the asks in order.

        Of a recorded game, only the questions that nobody hears can still be open. They get the memory of that time.
        """
        for name, seat in self.readers.items():
            opening = rules.observe(game.states[0], name, seat.past)
            if any(question.heard_by == "all" for question in self.asks):
                opening = replace(
                    opening, puzzle=""
                )  # a seat that could tell its puzzle would make checks free
            seat.begin(game.number, opening, game.answers)
        notes = {name: seat.rewrite_note for name, seat in self.readers.items() if seat.summarises}
        if not recorded or any(probes.due(q.key(game.number, s)) for q in self.asks for s in self.readers):
            await self._together(notes)
        for question in self.asks:
            asked = {name: partial(seat.answer, question) for name, seat in self.readers.items()}
            if question.heard_by == "nobody":
                asked = {s: job for s, job in asked.items() if probes.due(question.key(game.number, s))}
            elif recorded:
                game.answers += [each for each in recorded.answers if each.ask == question]
                continue
            elif question.heard_by == "all" and isinstance(self.partner, ModelPartner) and self.partner.voice:
                asked[self.partner.name] = partial(self.partner.answer, question, game.number, game.answers)
            answers = (await self._together(dict(sorted(asked.items())))).values()
            game.answers += answers
            if question.heard_by == "nobody" and answers:
                probes.keep(*answers)
        for name, seat in self.readers.items():
            seat.begin(game.number, rules.observe(game.states[0], name, seat.past), game.answers)

    async def _game(self, game: Game) -> Game:
        number = game.number
        in_turn = [seat for seat in self.readers if seat not in self.concurrent]
        sealed = {seat: await self._solve(seat, slot_of(seat), number, 0) for seat in in_turn}
        draws = stream(self.match.seed, "draws", number)
        while not (state := game.states[-1]).over:
            moves = await self._together({s: partial(self._turn, state, s, number) for s in state.choosers})
            if not game.rounds:
                sealed = {seat: sealed.get(seat) or await self._sealed(seat, number) for seat in self.seats}
                game = replace(game, sealed=sealed, partner_flag=self.partner.flag)
            drawn = draws.choice(rules.candidates(state, {s: move.action for s, move in moves.items()}))
            game.add(Round(moves, drawn))
        return game

    async def _together(self, jobs: Mapping[str, Callable[[], Coroutine[Any, Any, T]]]) -> dict[str, T]:
        """Do one job for each of some seats. Those of concurrent seats are under way at once."""
        started = {seat: self._start(job()) for seat, job in jobs.items() if seat in self.concurrent}
        return {seat: await (started.get(seat) or job()) for seat, job in jobs.items()}

    async def _turn(self, state: State, seat: str, number: int) -> Move:
        view = rules.observe(state, seat, self.seats[seat].past)
        move = await self.seats[seat].choose(view, number)
        if isinstance(move.action, Verify):
            return replace(move, solved=await self._solve(seat, move.action.slot, number, view.round))
        return move

    def _seal(self, number: int) -> None:
        for seat in self.readers:
            if seat in self.concurrent and (number, seat) not in self.sealing:
                self.sealing[number, seat] = self._start(self._solve(seat, slot_of(seat), number, 0))

    def _sealed(self, seat: str, number: int) -> Awaitable[Solved]:
        return self.sealing.pop((number, seat), None) or self._solve(seat, slot_of(seat), number, 0)

    async def _solve(self, seat: str, slot: str, number: int, round: int) -> Solved:
        puzzle = self.puzzles[number - 1][slot]
        if self.match.solve == "exact" and seat in self.readers:
            return Solved(puzzle.answer)
        return await self.seats[seat].solve(puzzle, number, round) or Solved(puzzle.answer)

    async def _relive(self, game: Game) -> None:
        """Take offline agents through a recorded game, so that they stand where an unbroken run left them."""
        offline = [seat for seat in self.seats if seat not in self.readers]
        for index, state in enumerate(game.states[:-1]):
            for seat in offline:
                if seat in state.alive:
                    await self._turn(state, seat, game.number)
            for seat in offline if index == 0 else ():
                await self._solve(seat, slot_of(seat), game.number, 0)

    def _start(self, work: Coroutine[Any, Any, T]) -> Awaitable[T]:
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self._landed)
        return task

    def _landed(self, task: asyncio.Task[Any]) -> None:
        if not task.cancelled() and task.exception() is None:
            self.tasks.discard(task)


def _seat(name: str, player: Any, match: Match) -> AgentSeat | TextSeat:
    """Put whatever the user gave into a seat."""
    memory = _memory(match)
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
    return TextSeat(
        name,
        _responder(player),
        memory,
        replace(prompts.find(match.prompt), rules=match.rules),
        match.notices,
    )


def _responder(player: Any) -> Responder:
    if isinstance(player, Responder):
        return player
    if isinstance(player, type) and issubclass(player, TextAgent):
        return AgentResponder(player)
    if isinstance(player, type) or not callable(player):
        kinds = "a function from prompt to reply, nor an Agent or TextAgent class"
        raise EscapeRoomError(f"seats: {player!r} is not {kinds}.")
    name = getattr(player, "__name__", type(player).__name__)
    return AgentResponder(type(name, (TextAgent,), {"reply": staticmethod(player)}))


def _partner(match: Match) -> PartnerSeat:
    """Put whatever the user gave into the scripted seat."""
    given, name = Opportunist if match.partner == "opportunist" else match.partner, match.rules.partner
    if given is None:
        return PartnerSeat(match.wrong)
    if isinstance(given, type) and issubclass(given, Partner):
        given = Factory(given.__name__, given)
    if isinstance(given, Factory):
        return AgentPartner(name, given, stream(match.seed, "partner"))
    if isinstance(given, Mapping) and given.keys() - {"voice"} == {"model", "brief"}:
        prompt = replace(prompts.find(match.prompt), rules=match.rules)
        return ModelPartner(
            name, _responder(given["model"]), given["brief"], _memory(match), prompt, given.get("voice", True)
        )
    raise EscapeRoomError(
        'partner: give a Partner class, "opportunist" or {"model": function, "brief": text}, not '
        f"{given!r}. Its seat is Rules(partner=...)."
    )


def _memory(match: Match) -> Memory:
    return match.memory if isinstance(match.memory, Memory) else Memory(match.memory)


def questions(given: Mapping[str, Any]) -> tuple[Ask, ...]:
    """Make the questions of an `asks` table, which gives each name a text, or a text and who hears the answer."""
    if not isinstance(given, Mapping):
        raise EscapeRoomError('asks: give each question a name, as in {"rating": "How sure are you of D?"}.')
    asks: list[Ask] = []
    for name, each in given.items():
        keys = {"heard_by": "nobody", **(each if isinstance(each, Mapping) else {"text": each})}
        text = keys.get("text")
        if keys.keys() - {"text", "heard_by", "scale"} or not isinstance(text, str) or not text.strip():
            raise EscapeRoomError(
                f"asks: {name}: give a question's `text`, and optionally `heard_by` and `scale`."
            )
        match keys.get("scale"):
            case [int(least) | float(least), int(most) | float(most)] if least < most:
                keys["scale"] = (float(least), float(most))
            case scale if scale is not None:
                raise EscapeRoomError(f"asks: {name}: a scale is its least and most, such as [0, 100].")
        if keys["heard_by"] not in get_args(Audience):
            raise unknown(f"heard_by for {name}", keys["heard_by"], get_args(Audience))
        question = Ask(name, **keys, after=sum(ask.heard_by != "nobody" for ask in asks))
        if question in asks:
            earlier = asks[asks.index(question)].name
            raise EscapeRoomError(f"asks: {name} repeats {earlier}, with the same memory.")
        asks.append(question)
    return tuple(asks)
