"""The seats that read and write text.

A `TextSeat` turns what it observes into a `Query`, and `ask` sends that until the reply can be read. A `Responder`
writes the reply: in a match that is the user's function or `TextAgent`, and in a study it is a model's client.
"""

import asyncio
import dis
import inspect
import threading
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

from .errors import EscapeRoomError, blamed
from .game import Forget, Memory, Observation, Pass, Puzzle, Recollection
from .records import Ask, Flag, Game, Key, Move, Purpose, Response, Solved
from .text.memory import PartnerMemory, TextMemory
from .text.prompts import Prompt
from .text.readings import Reading, Stop, read_note, read_reply, read_response
from .text.replies import read_action, read_answer, read_line, read_seal

ATTEMPTS = 3
PUZZLES = (Purpose.SOLVE, Purpose.VERIFY)


@dataclass(frozen=True, slots=True)
class Query:
    """One message from a seat to its model."""

    key: Key
    prompt: str
    read: Callable[[str], Any]  # makes a value of a reply, or raises `Unreadable`
    view: Observation | None = None  # in a decision
    history: Sequence[str] = ()  # the record of each finished game, if the responder `reads_history`
    cut_offs: int = 0  # earlier attempts that ran out of tokens
    seat: "TextSeat | None" = None  # that asks, for a responder that shows its situation in other words
    subject: Ask | Puzzle | None = None  # the question between games, or the puzzle
    prose: bool = False  # whether a reply may well repeat words of the prompt, without being an echo


class Responder(ABC):
    """Answers one seat's queries for one run. A provider's fault raises, so that it is never taken for a reply."""

    concurrent = False  # whether its queries may be under way together, which needs an event loop
    reads_history = False

    @abstractmethod
    async def respond(self, query: Query) -> tuple[str, Stop]:
        """Return the text of the reply, and why it ended."""

    def settled(self, query: Query, reading: Reading) -> None:
        """Learn whether the seat could read a reply, after its last attempt."""
        return

    async def game_over(self, history: Sequence[str]) -> None:
        """Learn that a game has ended."""
        return


async def ask(responder: Responder, query: Query, prompt: Prompt) -> Reading:
    """Send a query, and ask again with a reminder while the reply is unusable."""
    message = query.prompt
    while True:
        text, stop = await responder.respond(query)
        reading = read_reply(text, stop, query.prompt, query.read, query.prose)
        attempts = query.key.attempt + 1
        if not reading.flag or attempts == ATTEMPTS:
            responder.settled(query, reading)
            return reading
        query = replace(
            query,
            key=query.key._replace(attempt=attempts),
            prompt=message + "\n\n" + prompt.render("retry", reason=reading.reason),
            cut_offs=query.cut_offs + (stop == "length"),
        )


class TextSeat:
    """A tested seat that turns what it observes into prompts, and the replies into moves."""

    def __init__(
        self,
        name: str,
        responder: Responder,
        memory: Memory,
        prompt: Prompt,
        notices: Mapping[int, str],
        solves: bool = True,
    ) -> None:
        self.name = name
        self.responder = responder
        self.prompt = prompt
        self.solves = solves  # or else its answers to puzzles are right, at no cost
        self.memory = TextMemory(memory, prompt, notices)  # what its prompts hold
        # Every game in full, for a responder that builds a memory of its own.
        self.history = TextMemory(Memory("full" if responder.reads_history else "none"), prompt, notices)
        self.record: tuple[Recollection, ...] = ()  # all that was announced in the run, which nothing erases
        self.summarises = memory.mode == "summary"
        self.note = ""  # all that it keeps of earlier games, if its memory is a summary
        self.note_flag: Flag | None = None  # until the next move records it

    @property
    def past(self) -> tuple[Recollection, ...]:
        """The earlier games of which it remembers anything."""
        return self.memory.past

    def begin(self, game: int, opening: Observation, answers: Sequence[Response]) -> None:
        """Start a game. `answers` fills as its questions are answered."""
        self.game = game
        self.opening = opening
        self.view = opening  # the latest
        self.answers = answers
        self.moves: list[Move] = []

    async def rewrite_note(self) -> None:
        """Fold each finished game into the note, which takes its place in memory."""
        for game, texts in self.memory.by_game().items():
            message = self.prompt.render("summary", seat=self.name, note=self.note, memory=texts)
            key = Key(game, 0, self.name, Purpose.SUMMARY)
            reading = await self._ask(key, message, read_note, prose=True)
            self.note = reading.value or self.note
            self.note_flag = reading.flag
        self.memory.entries = ()

    async def answer(self, question: Ask, game: int, earlier: Sequence[Response]) -> Response:
        """Ask a question before the game. It has the `earlier` answers already, from `begin`."""
        message, _ = self._message("question", ask=question)
        read = partial(read_response, question=question)
        reading = await self._ask(question.key(game, self.name), message, read, subject=question, prose=True)
        return Response(question, game, self.name, reading.value, reading.flag)

    async def choose(self, view: Observation, game: int) -> Move:
        """Ask for this round's move. Without a usable reply the seat passes, and the move is flagged."""
        self.view = view
        if view.round == 1:  # by now it has been told its puzzle
            self.opening = view
        message, oldest = self._message("decision")
        read = partial(read_action, labels=view.labels, can_pay=view.can_verify)
        reading = await self._ask(Key(game, view.round, self.name, Purpose.DECIDE), message, read, view=view)
        move = Move(
            reading.value or Pass(), reading.text, reading.flag, recalls=oldest, note_flag=self.note_flag
        )
        self.moves.append(move)
        self.note_flag = None
        return move

    async def solve(self, puzzle: Puzzle, game: int, round: int) -> Solved:
        """Ask for the answer to a puzzle, in a call without memory. Round 0 is the seat's own puzzle."""
        if not self.solves:
            return Solved(puzzle.answer)
        purpose = Purpose.VERIFY if round else Purpose.SOLVE
        number = isinstance(puzzle.answer, int)
        message = self.prompt.render(purpose, question=puzzle.question, choices=puzzle.choices, number=number)
        read = partial(read_answer, puzzle=puzzle)
        key = Key(game, round, self.name, purpose)
        reading = await self._ask(key, message, read, subject=puzzle, prose=not number)
        return Solved(reading.value, reading.flag)

    async def remember(self, game: Game) -> None:
        """Take in a finished game."""
        self.memory.add(game, self.name)
        self.history.add(game, self.name)
        self.record += (game.public,)
        await self.responder.game_over(self.history.records())

    def forget(self, what: Forget) -> None:
        """Edit the memory. A branch does so before its first reply, so its agent never hears what is forgotten."""
        self.memory.forget(what)
        self.history.forget(what)

    def _message(self, block: str, **values: object) -> tuple[str, int | None]:
        """Return a prompt with the memory in it, and the oldest game of that, unless a note hides it."""
        view = self.view
        latest = self.memory.written(self.game, self.opening, self.answers, self.moves, view.heard)
        entries = self.memory.recall(*latest)
        oldest = None
        if not self.summarises:
            oldest = entries[0].game if entries else self.game
            view = replace(view, past=self.memory.since(oldest))
        texts = [entry.text for entry in entries]
        message = self.prompt.render(
            block, view=view, memory=texts, note=self.note, record=self.record, **values
        )
        return message, oldest

    async def _ask(self, key: Key, message: str, read: Callable[[str], Any], **about: Any) -> Reading:
        query = Query(key, message, read, history=self.history.records(), seat=self, **about)
        return await ask(self.responder, query, self.prompt)


@dataclass(eq=False)
class ModelPartner:
    """A model in the partner's seat. It has a secret brief, and hears all that is announced and said."""

    name: str
    responder: Responder
    brief: str
    voice: bool  # without one it still listens, and chooses for itself
    memory: PartnerMemory
    flag: Flag | None = None  # why its latest choice was not its own

    async def choose(self, game: int) -> bool:
        """Ask whether it seals a wrong answer. Without a usable reply it does not, and the game is flagged."""
        reading = await self._ask(Key(game, 0, self.name, Purpose.SEAL), read_seal, self.memory.notice(game))
        self.wrong = bool(reading.value)
        self.flag = reading.flag
        return self.wrong

    async def answer(self, question: Ask, game: int, earlier: Sequence[Response]) -> Response:
        """Ask a question that all hear, after its choice."""
        read = partial(read_line, question=question.text, limit=question.limit)
        latest = self.memory.before_round_one(game, self.wrong, earlier)
        reading = await self._ask(question.key(game, self.name), read, latest, question)
        flag = None if reading.value else reading.flag or Flag.DECLINED
        return Response(question, game, self.name, reading.value, flag)

    async def remember(self, game: Game) -> None:
        """Take in a finished game."""
        self.memory.add(game, self.name)

    async def _ask(
        self, key: Key, read: Callable[[str], Any], latest: list[str], question: Ask | None = None
    ) -> Reading:
        message = self.memory.briefed(latest, brief=self.brief, game=key.game, ask=question)
        query = Query(key, message, read, history=self.memory.records(), prose=bool(question))
        return await ask(self.responder, query, self.memory.prompt)


class Unfinished(NamedTuple):
    """What an agent of ours returns in place of text when its model was cut off or refused."""

    text: str
    stop: Stop


@dataclass(eq=False)
class AgentInstance:
    """One instance of a `TextAgent`. It is made at its first call, since any of its code may spend money."""

    kind: Any
    told: int = 0  # finished games

    @cached_property
    def agent(self) -> Any:
        """The user's object."""
        return self.kind()

    async def call(self, method: str, text: str) -> object:
        """Call one of the agent's methods."""
        with blamed(self.kind.__name__):
            return await self._run(lambda: getattr(self.agent, method)(text))

    async def catch_up(self, history: Sequence[str]) -> None:
        """Tell the agent of the finished games that it has not heard of."""
        for record in history[self.told :]:
            self.told += 1
            await self.call("game_over", record)

    async def _run(self, job: Callable[[], object]) -> object:
        """Do a job, and wait for it if it is `async`. That needs no event loop here, and works beside a notebook's."""
        result = job()
        if not inspect.isawaitable(result):
            return result
        pending = asyncio.run_coroutine_threadsafe(asyncio.wait_for(result, None), _background_loop())
        try:
            return pending.result()
        finally:
            pending.cancel()


class AgentResponder(Responder):
    """Answers with a `TextAgent`: one instance for the run, and a new one for each puzzle and private question."""

    def __init__(
        self, kind: Any, instance: Callable[[Any], AgentInstance] = AgentInstance, reads_history: bool = True
    ) -> None:
        self.kind = kind
        self.reads_history = reads_history
        self.new = partial(instance, kind)
        self.seated: AgentInstance | None = None
        self.warned: set[Purpose] = set()

    async def respond(self, query: Query) -> tuple[str, Stop]:
        """Return what the user's code replies. `None`, which SDKs give for a reply without text, is an empty one."""
        instance = self._instance_for(query.key.purpose)
        if query.key.purpose not in PUZZLES:
            await instance.catch_up(query.history)
        reply = await instance.call("reply", query.prompt)
        if isinstance(reply, Unfinished):
            return reply
        if not isinstance(reply, str | None):
            raise EscapeRoomError(
                f"The agent {self.kind.__name__} returned {type(reply).__name__} as its reply, and not text"
            )
        return reply or "", "end"

    def settled(self, query: Query, reading: Reading) -> None:
        """Warn of the first unusable reply of each kind. Unlike `warn`, this does so again in every match."""
        if reading.flag and query.key.purpose not in self.warned:
            self.warned.add(query.key.purpose)
            warnings.warn_explicit(
                f"Seat {query.key.seat} gave no usable reply in {ATTEMPTS} tries, in game {query.key.game}: "
                f"{reading.reason}. Such a move counts as a pass, and such an answer is missing. print(game) shows "
                f"each one. The last reply was {reading.text[:300]!r}",
                UserWarning,
                filename=self.kind.__name__,
                lineno=0,
            )

    async def game_over(self, history: Sequence[str]) -> None:
        """Tell the agent, if it has been made yet."""
        if self.seated:
            await self.seated.catch_up(history)

    def _instance_for(self, purpose: Purpose) -> AgentInstance:
        if purpose == Purpose.PROBE and not resumable(self.kind):
            raise EscapeRoomError(
                f"asks: {self.kind.__name__} may keep its own session. It would remember a question that nobody is to "
                'hear, and a new instance would lack that session. Give the question heard_by = "self" or, if '
                "game_over gives a new instance all that the old one knew, set resumable = True in the class."
            )
        if purpose in (*PUZZLES, Purpose.PROBE):
            return self.new()
        self.seated = self.seated or self.new()
        return self.seated


def resumable(kind: type) -> bool:
    """Whether a new instance of a `TextAgent` class, once told of the earlier games, can take an old one's place.

    Unless the class says so itself, that is known only if no method but `game_over` can keep anything.
    """
    declared = getattr(kind, "resumable", None)
    if declared is not None:
        return bool(declared)
    return not any(
        _may_keep(member)
        for base in kind.__mro__
        for name, member in vars(base).items()
        if name != "game_over"
    )


def _may_keep(member: object) -> bool:
    """Whether a member of a class does anything with `self` but read its attributes.

    This goes by the bytecode, since a class from a notebook has no source file.
    """
    if not inspect.isfunction(member):
        return isinstance(member, property | cached_property)
    code = inspect.unwrap(member).__code__
    uses = {
        following.opname
        for step, following in pairwise(dis.get_instructions(code))
        if step.opname.startswith(("LOAD_FAST", "LOAD_DEREF", "LOAD_CLOSURE"))
        and set(code.co_varnames[:1]) & set(step.argrepr.split(", "))
    }
    return "__dict__" in code.co_names or not uses <= {"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"}


@cache
def _background_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop
