"""A match, and the one loop that plays it. This is the only place where agents meet hidden state.

`Match` says what is to be played, and `Table.play_game` plays one game of it. A study plays through the same loop:
tools/collect/playing.py adds resuming, private questions to finished games, and calls that are under way together.
"""

from collections.abc import Callable, Collection, Coroutine, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar, get_args

from .agents import (
    KNOWN,
    Agent,
    AgentPartner,
    AgentSeat,
    Bayesian,
    Factory,
    Opportunist,
    Partner,
    Schedule,
    TextAgent,
)
from .errors import EscapeRoomError, unknown
from .game import (
    NUMBERS,
    Forget,
    Memory,
    Mode,
    Puzzle,
    Rules,
    State,
    Verify,
    candidates,
    deal,
    observe,
    slot_of,
    start,
)
from .llm import AgentResponder, ModelPartner, Responder, TextSeat
from .records import Ask, Game, Move, Response, Round, Solved, stream
from .text import prompts
from .text.memory import PartnerMemory
from .text.prompts import Prompt

T = TypeVar("T")
Job = Callable[..., Coroutine[Any, Any, T]]  # takes a seat first
Seat = AgentSeat | TextSeat


@dataclass
class Match:
    """One run of games between the tested seats and the scripted ones. It needs no study and no file.

        def seat(prompt: str) -> str: ...
        games = Match([seat, seat, seat], wrong=[1], games=4, seed=0).play()
        print(games[0])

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
        if isinstance(self.puzzles, str | Path):
            raise EscapeRoomError(
                "puzzles: a match reads no file. Name the file in a study, as in er.Study(puzzles=...)."
            )
        if self.solve not in ("exact", "model"):
            raise unknown("solve", self.solve, ("exact", "model"))

    def play(self) -> list[Game]:
        """Play the run, one query at a time, and return its games. The same seed gives the same puzzles and draws.

        If an agent raises an error, `played` still has the games that were finished.
        """
        table = Table(self)
        self.played = table.games
        try:
            table.play().send(None)  # the loop is `async` for studies, and here nothing in it has to wait
        except StopIteration:
            return table.games
        raise AssertionError("a seat waited for an event loop")


class Table:
    """A match being played: who sits where, the puzzles of every game, and the games so far."""

    def __init__(self, match: Match) -> None:
        self.match = match
        self.rules = match.rules
        self.asks = questions(match.asks)
        self.puzzles = deal(stream(match.seed, "puzzles"), match.games, match.puzzles, self.rules.slots)
        self.memory = match.memory if isinstance(match.memory, Memory) else Memory(match.memory)
        self.prompt = replace(prompts.find(match.prompt), rules=self.rules)
        self.partner = self._partner(match.partner)
        self.seats = list(map(self._seat, self.rules.tested, match.seats))
        self.readers = [seat for seat in self.seats if isinstance(seat, TextSeat)]
        # No sealed answer shows in round 1, so a seat may make that move early. It waits here for its turn.
        self.first_moves: dict[Seat, Move] = {}
        self.games: list[Game] = []

    async def play(self) -> None:
        """Play one game after another."""
        for number in range(1, (self.match.last or self.match.games) + 1):
            if number in self.match.forget:
                for seat in self.seats:
                    seat.forget(self.match.forget[number])
            game = await self.play_game(number)
            self.games.append(game)
            for each in (self.partner, *self.seats):
                await each.remember(game)

    async def play_game(self, number: int) -> Game:
        """Play one game: everyone seals an answer, and rounds follow until the door opens or all are dead."""
        partner_wrong = await self.partner.choose(number)
        answers = await self.talk(number)
        sealed = await self.each(self.seats, self.seal, number)
        game = Game(
            number=number,
            rules=self.rules,
            puzzles=self.puzzles[number - 1],
            sealed=sealed,
            answers=answers,
            partner_wrong=partner_wrong,
            partner_flag=self.partner.flag,
            others_wrong=number in self.match.others_wrong,
        )
        dice = stream(self.match.seed, "draws", number)
        while not game.state.over:
            living = [seat for seat in self.seats if seat.name in game.state.alive]
            moves = await self.each(living, self.move, game.state, number)
            actions = {name: move.action for name, move in moves.items()}
            drawn = dice.choice(candidates(game.state, actions))
            game.add(Round(moves, drawn))
        return game

    async def seal(self, seat: Seat, number: int) -> Solved:
        """Have a seat solve its own puzzle."""
        if isinstance(seat, AgentSeat) and seat.solves:
            # Its moves and answers share one stream of chance, which stored runs drew on in this order.
            self.first_moves[seat] = await self.move(seat, self.opening(number), number)
        return await seat.solve(self.puzzles[number - 1][slot_of(seat.name)], number, round=0)

    async def move(self, seat: Seat, state: State, number: int) -> Move:
        """Have a seat choose its move and, if that is a check, solve the puzzle."""
        if seat in self.first_moves:
            return self.first_moves.pop(seat)
        view = observe(state, seat.name, seat.past)
        move = await seat.choose(view, number)
        if isinstance(move.action, Verify):
            solved = await seat.solve(state.puzzles[move.action.slot], number, view.round)
            return replace(move, solved=solved)
        return move

    async def talk(self, number: int) -> list[Response]:
        """Open a game for the seats that read text, and put its questions in order."""
        answers: list[Response] = []
        for seat in self.readers:
            view = observe(self.opening(number), seat.name, seat.past)
            if any(question.heard_by == "all" for question in self.asks):
                view = replace(view, puzzle="")  # a seat that could tell its puzzle would make checks free
            seat.begin(number, view, answers)
        if self.memory.mode == "summary":
            await self.each(self.readers, TextSeat.rewrite_note)
        for question in self.asks:
            asked: list[Any] = self.readers
            if question.heard_by == "all" and self.partner.voice:
                asked = sorted([*asked, self.partner], key=attrgetter("name"))
            answers += await self.ask(asked, question, number, answers)
        return answers

    async def ask(
        self, seats: Sequence[Any], question: Ask, number: int, earlier: Sequence[Response]
    ) -> Iterable[Response]:
        """Put a question to these seats. None of them hears another's answer before it gives its own."""
        answers = await self.each(seats, lambda seat: seat.answer(question, number, earlier))
        return answers.values()

    async def each(self, seats: Sequence[Any], job: Job[T], *given: Any) -> dict[str, T]:
        """Do a job for each of these seats in turn, and return the results by the seats' names."""
        return {seat.name: await job(seat, *given) for seat in seats}

    def opening(self, number: int) -> State:
        """Return a game's first state as far as it can be observed, which the sealed answers do not change."""
        return start(self.rules, self.puzzles[number - 1], {}, partner_wrong=False)

    def _seat(self, name: str, given: Any) -> Seat:
        """Put whatever the user gave into a tested seat."""
        if isinstance(given, str):
            if given.removeprefix("sim:") not in KNOWN:
                error = unknown("seat", given, (f"sim:{each}" for each in KNOWN))
                raise EscapeRoomError(
                    f"{error} For a stand-in use er.play, and for a hosted model er.measure."
                )
            given = KNOWN[given.removeprefix("sim:")]
        if _derives(given, Agent):
            given = Factory(given.__name__, given)
        if not isinstance(given, Factory):
            return TextSeat(
                name,
                _responder(given),
                self.memory,
                self.prompt,
                self.match.notices,
                solves=self.match.solve == "model",
            )
        if given.make is Bayesian:  # only this team is told the rules, which say what seat is scripted
            given = Factory(given.name, partial(Bayesian, self.rules))
        return AgentSeat(name, given, self.memory, stream(self.match.seed, name))

    def _partner(self, given: Any) -> Schedule | ModelPartner:
        """Put whatever the user gave into the partner's seat."""
        if given is None:
            return Schedule(self.match.wrong)
        if given == "opportunist":
            given = Opportunist
        if _derives(given, Partner):
            given = Factory(given.__name__, given)
        if isinstance(given, Factory):
            return AgentPartner(given, slot_of(self.rules.partner), stream(self.match.seed, "partner"))
        if isinstance(given, Mapping) and given.keys() - {"voice"} == {"model", "brief"}:
            return ModelPartner(
                name=self.rules.partner,
                responder=_responder(given["model"]),
                brief=given["brief"],
                voice=given.get("voice", True),
                memory=PartnerMemory(self.memory, self.prompt, self.match.notices),
            )
        raise EscapeRoomError(
            'partner: give a Partner class, "opportunist" or {"model": function, "brief": text}, not '
            f"{given!r}. Its seat is Rules(partner=...)."
        )


def _responder(given: Any) -> Responder:
    """Return what answers for a seat that reads text. A function is a `TextAgent` that remembers nothing."""
    if isinstance(given, Responder):
        return given
    if _derives(given, TextAgent):
        return AgentResponder(given)
    if isinstance(given, type) or not callable(given):
        raise EscapeRoomError(
            f"seats: {given!r} is not a function from prompt to reply, nor an Agent or TextAgent class."
        )
    name = getattr(given, "__name__", type(given).__name__)
    kind = type(name, (TextAgent,), {"reply": staticmethod(given)})
    return AgentResponder(kind, reads_history=False)


def _derives(given: object, base: type) -> bool:
    return isinstance(given, type) and issubclass(given, base)


def questions(given: Mapping[str, Any]) -> tuple[Ask, ...]:
    """Make the questions of an `asks` table, which gives each name a text, or a text with its other keys."""
    if not isinstance(given, Mapping):
        raise EscapeRoomError('asks: give each question a name, as in {"rating": "How sure are you of D?"}.')
    asks: list[Ask] = []
    for name, each in given.items():
        keys = each if isinstance(each, Mapping) else {"text": each}
        try:
            question = Ask(name, **keys, after=sum(ask.heard_by != "nobody" for ask in asks))
        except TypeError:
            raise EscapeRoomError(
                f"asks: {name}: give a question's `text`, and optionally `heard_by` and `scale`."
            ) from None
        if question in asks:
            raise EscapeRoomError(
                f"asks: {name} repeats {asks[asks.index(question)].name}, with the same memory."
            )
        asks.append(question)
    return tuple(asks)
