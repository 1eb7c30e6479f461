"""A seat that reads and writes text: what it remembers, what it is asked, and the retry of an unusable reply."""

import asyncio
import dis
import inspect
import json
import re
import threading
import warnings
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import groupby, pairwise
from typing import Any, Literal, NamedTuple

from . import game as rules
from .errors import EscapeRoomError, agent_error
from .game import Announcement, Forget, Memory, Observation, Pass, Puzzle, Recollection
from .records import Ask, Flag, Game, Key, Move, Purpose, Response, Solved
from .text.cleaning import visible
from .text.prompts import Prompt, describe
from .text.replies import Unreadable, read_action, read_answer, read_prose, read_rating

ATTEMPTS = 3
NOTE_WORDS = 300
NOTICE = "Announcement to all players: "
Stop = Literal["end", "length", "refused"]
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


class Reading(NamedTuple):
    """What came of a query. Without a usable reply the value is `None`, and the flag says why."""

    value: Any
    text: str  # without its thinking, if it was usable
    flag: Flag | None = None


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
        reading, reason = _read(query, text, stop)
        if not reading.flag or query.key.attempt == ATTEMPTS - 1:
            responder.settled(query, reading)
            return reading
        query = replace(
            query,
            key=query.key._replace(attempt=query.key.attempt + 1),
            prompt=message + "\n\n" + prompt.render("retry", reason=reason),
            cut_offs=query.cut_offs + (stop == "length"),
        )


def _read(query: Query, text: str, stop: Stop) -> tuple[Reading, str]:
    """Read one reply. If it is unusable, also say why, in words for the model."""
    if stop == "length":
        return Reading(None, text, Flag.CUT_OFF), "it was cut off before its end"
    if stop == "refused":
        return Reading(None, text, Flag.REFUSED), "it was a refusal or was withheld"
    if not text.strip():
        return Reading(None, text, Flag.EMPTY), "it was empty"
    said = visible(text, query.prompt, prose=query.prose)
    try:
        return Reading(query.read(said), said), ""
    except Unreadable as error:
        return Reading(None, text, Flag.UNREADABLE), str(error)


def _read_response(reply: str, question: Ask) -> str:
    text = read_prose(reply, question.text, question.limit)
    if question.scale:
        read_rating(text, question.scale)
    return text


def _read_note(reply: str) -> str:
    words = re.findall(r"\S+\s*", reply)
    if not words:
        raise Unreadable("it holds no note")
    return "".join(words[:NOTE_WORDS]).strip()


class Entry(NamedTuple):
    """One thing that a seat was told, said or heard."""

    game: int
    text: str
    own: bool = False  # the seat's own reply or move


class GameSoFar(NamedTuple):
    """What has happened in a game, as far as one seat's memory needs it."""

    answers: Sequence[Response] = ()
    moves: Sequence[Move] = ()  # the seat's own
    heard: Sequence[Announcement] = ()


def spoken(answers: Sequence[Response], seat: str, prompt: Prompt) -> list[Entry]:
    """Return what one seat heard of these answers. Each stays one quoted line under its speaker's name."""
    entries = []
    heard = (each for each in answers if each.text and each.reaches(seat))
    for question, own in groupby(heard, key=lambda each: each.ask):
        texts = [prompt.render("asked", ask=question)]
        for each in own:
            quoted = json.dumps(each.text, ensure_ascii=False)
            texts.append(prompt.render("said", ask=question, speaker=each.seat, quoted=quoted))
        entries += [Entry(each.game, text, own=question.heard_by == "self") for text in texts]
    return entries


def announcements(heard: Sequence[Announcement], coins: int, prompt: Prompt) -> Iterator[str]:
    """Yield the announcement of each round of a game whose seats began with these coins."""
    before = dict.fromkeys(prompt.rules.roster, coins)  # of the living, as a round begins
    for news in heard:
        after = dict(before)
        for check in news.checks:
            after[check.seat] -= check.paid
        lost = after.pop(news.died) if news.died else 0
        yield prompt.render("announcement", heard=news, coins=before, lost=lost, alive=tuple(after))
        before = after


class TextMemory:
    """A seat's memory as entries of text.

    It is written from recorded games alone, so a resumed run has the memory of an unbroken one.
    """

    def __init__(self, memory: Memory, prompt: Prompt, notices: Mapping[int, str]) -> None:
        self.memory, self.prompt, self.notices = memory, prompt, notices
        self.entries: list[Entry] = []  # of finished games
        self.past: tuple[Recollection, ...] = ()  # the finished games of which anything is left

    def recall(self, game: int, opening: Observation, now: GameSoFar) -> list[Entry]:
        """Return what the seat remembers at this point of a game."""
        return self._kept(self.entries + self._written(game, opening, now))

    def add(self, game: Game, seat: str) -> None:
        """Write down a finished game."""
        if self.memory.mode == "none":
            return
        seen = rules.recollect(game.states[-1], seat, game.number)
        whole = GameSoFar(game.answers, game.moves(seat), seen.heard)
        entries = self._written(game.number, rules.observe(game.states[0], seat, self.past), whole)
        ending = self.prompt.render("ending", game=game.number, ending=seen.ending)
        entries += [Entry(game.number, line) for line in ending.splitlines()]
        self.entries = self._kept(self.entries + entries)
        self.past += (seen,)
        if self.memory.mode == "window":
            self.past = self.since(self.entries[0].game) if self.entries else ()

    def forget(self, what: Forget) -> None:
        """Drop some games, or the seat's own replies and moves."""
        self.past = rules.forgetting(self.past, what)
        if what == "replies":
            self.entries = [entry for entry in self.entries if not entry.own]
        else:
            self.entries = [entry for entry in self.entries if what != "all" and entry.game not in what]

    def since(self, oldest: int) -> tuple[Recollection, ...]:
        """Return the remembered games from this one on."""
        return tuple(game for game in self.past if game.game >= oldest)

    def by_game(self) -> dict[int, list[str]]:
        """Return the texts of the finished games."""
        texts: dict[int, list[str]] = {}
        for entry in self.entries:
            texts.setdefault(entry.game, []).append(entry.text)
        return texts

    def _kept(self, entries: list[Entry]) -> list[Entry]:
        if self.memory.mode != "window":
            return entries
        return entries[self.memory.first_kept([len(entry.text) for entry in entries]) :]

    def _written(self, game: int, opening: Observation, now: GameSoFar) -> list[Entry]:
        render = self.prompt.render
        start = render("start", game=game, later=game > 1 and self.memory.mode != "none", view=opening)
        entries = [Entry(game, line) for line in start.splitlines()]
        if game in self.notices:
            entries.append(Entry(game, NOTICE + self.notices[game]))
        entries += spoken(now.answers, opening.seat, self.prompt)
        announced = announcements(now.heard, opening.coins, self.prompt)
        for round, (move, news) in enumerate(zip(now.moves, announced, strict=True), start=1):
            if move.reply and not move.flag:
                # Older journals hold the reply with its thinking.
                reply = render("reply", round=round, reply=visible(move.reply).strip())
                entries.append(Entry(game, reply, own=True))
            action = render("move", round=round, action=describe(move.action))
            entries += [Entry(game, action, own=True), Entry(game, news)]
        return entries


class TextSeat:
    """A seat that turns what it observes into prompts, and the replies into moves."""

    def __init__(
        self, name: str, responder: Responder, memory: Memory, prompt: Prompt, notices: Mapping[int, str]
    ) -> None:
        self.name, self.responder, self.prompt = name, responder, prompt
        self.memory = TextMemory(memory, prompt, notices)
        self.record = TextMemory(Memory("full" if responder.reads_history else "none"), prompt, notices)
        self.summarises = memory.mode == "summary"
        self.public: tuple[Recollection, ...] = ()  # all that was announced in the run, which nothing erases
        self.note = ""
        self.note_flag: Flag | None = None  # until the next move records it

    @property
    def past(self) -> tuple[Recollection, ...]:
        """The earlier games of which it remembers anything."""
        return self.memory.past

    def begin(self, game: int, opening: Observation, answers: Sequence[Response]) -> None:
        """Start a game. `answers` fills as its questions are answered."""
        self.game, self.opening, self.answers = game, opening, answers
        self.view = opening  # the latest
        self.moves: list[Move] = []

    async def rewrite_note(self) -> None:
        """Fold each finished game into the note: a question whose answer takes the place of what it is about."""
        for game, texts in self.memory.by_game().items():
            message = self.prompt.render("summary", seat=self.name, note=self.note, memory=texts)
            key = Key(game, 0, self.name, Purpose.SUMMARY)
            note, _, self.note_flag = await self._ask(key, message, _read_note, prose=True)
            self.note = note or self.note
        self.memory.entries = []

    async def answer(self, question: Ask) -> Response:
        """Ask a question between games, with the current memory."""
        message, _ = self._with_memory("question", self.opening, ask=question)
        read = partial(_read_response, question=question)
        text, _, flag = await self._ask(
            question.key(self.game, self.name), message, read, subject=question, prose=True
        )
        return Response(question, self.game, self.name, text, flag)

    async def choose(self, view: Observation, game: int) -> Move:
        """Ask for this round's move. Without a usable reply the seat passes, and the move is flagged."""
        self.view = view
        message, oldest = self._with_memory("decision", view)
        read = partial(read_action, labels=view.labels, can_pay=view.can_verify)
        key = Key(game, view.round, self.name, Purpose.DECIDE)
        action, reply, flag = await self._ask(key, message, read, view=view)
        self.moves.append(Move(action or Pass(), reply, flag, oldest, note_flag=self.note_flag))
        self.note_flag = None
        return self.moves[-1]

    async def solve(self, puzzle: Puzzle | str, game: int, round: int) -> Solved:
        """Ask for the answer to a puzzle, in a call without memory. Round 0 is the seat's own puzzle."""
        if isinstance(puzzle, str):
            puzzle = Puzzle(puzzle, 0)
        kind = "choice" if puzzle.choices else "number" if isinstance(puzzle.answer, int) else "text"
        purpose = Purpose.VERIFY if round else Purpose.SOLVE
        message = self.prompt.render(purpose.value, question=puzzle.question, kind=kind)
        key = Key(game, round, self.name, purpose)
        answer, _, flag = await self._ask(
            key, message, partial(read_answer, puzzle=puzzle), subject=puzzle, prose=kind != "number"
        )
        return Solved(answer, flag)

    async def remember(self, game: Game) -> None:
        """Take in a finished game."""
        self.memory.add(game, self.name)
        self.record.add(game, self.name)
        self.public += (game.public,)
        await self.responder.game_over(self._history())

    def forget(self, what: Forget) -> None:
        """Edit the memory. A branch does so before its first reply, so its agent never hears what is forgotten."""
        self.memory.forget(what)
        self.record.forget(what)

    def _history(self) -> list[str]:
        return ["\n".join(texts) for texts in self.record.by_game().values()]

    def _with_memory(self, block: str, view: Observation, **values: object) -> tuple[str, int | None]:
        """Return a message with the seat's memory in it, and the oldest game of that, unless a note hides it."""
        entries = self.memory.recall(self.game, self.opening, GameSoFar(self.answers, self.moves, view.heard))
        oldest = None
        if not self.summarises:
            oldest = entries[0].game if entries else self.game
            view = replace(view, past=self.memory.since(oldest))
        texts = [entry.text for entry in entries]
        return self.prompt.render(
            block, view=view, memory=texts, note=self.note, record=self.public, **values
        ), oldest

    def _ask(self, key: Key, message: str, read: Callable[[str], Any], **about: Any) -> Awaitable[Reading]:
        query = Query(key, message, read, history=self._history(), seat=self, **about)
        return ask(self.responder, query, self.prompt)


class AgentInstance:
    """One instance of a `TextAgent`. It is made at its first call, since any of its code may spend money."""

    def __init__(self, kind: Any) -> None:
        self.kind = kind
        self.told = 0  # finished games

    @cached_property
    def agent(self) -> Any:
        """The user's object."""
        return self.kind()

    async def call(self, method: str, text: str) -> object:
        """Call one of the agent's methods, and name the agent in any error."""
        try:
            return await self._run(lambda: getattr(self.agent, method)(text))
        except SystemExit:  # it would end the event loop, and every other run with it
            raise EscapeRoomError(f"The agent {self.kind.__name__} called exit() in {method}()") from None
        except Exception as error:
            raise agent_error(self.kind.__name__, error) from error

    async def catch_up(self, history: Sequence[str]) -> None:
        """Tell the agent of the finished games that it has not heard of."""
        while self.told < len(history):
            self.told += 1
            await self.call("game_over", history[self.told - 1])

    async def _run(self, job: Callable[[], object]) -> object:
        """Block until the job is done. That needs no event loop, and works beside a notebook's."""
        result = job()
        if not inspect.isawaitable(result):
            return result
        pending = asyncio.run_coroutine_threadsafe(asyncio.wait_for(result, None), _background_loop())
        try:
            return pending.result()
        finally:
            pending.cancel()


@cache
def _background_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def resumable(kind: type) -> bool:
    """Whether a new instance of a `TextAgent` class, once told of the earlier games, can take an old one's place.

    Unless the class says so itself, that is known only if no method but `game_over` can keep anything.
    """
    declared = getattr(kind, "resumable", None)
    if declared is not None:
        return bool(declared)
    members = (item for base in kind.__mro__ for item in vars(base).items())
    return not any(_may_keep(member) for name, member in members if name != "game_over")


def _may_keep(member: object) -> bool:
    """Whether a member of a class does anything with `self` but read its attributes."""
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


class AgentResponder(Responder):
    """Answers with a `TextAgent`: one instance for the run, and a new one for each puzzle and unheard question."""

    reads_history = True

    def __init__(self, kind: Any, instance: Callable[[Any], AgentInstance] = AgentInstance) -> None:
        self.kind, self.new = kind, partial(instance, kind)
        self.instance: AgentInstance | None = None
        self.warned: set[Purpose] = set()

    async def respond(self, query: Query) -> tuple[str, Stop]:
        """Return what the agent replies."""
        if query.key.purpose == Purpose.PROBE and not resumable(self.kind):
            raise EscapeRoomError(
                f"asks: {self.kind.__name__} may keep its own session. It would remember a question that nobody is "
                'to hear, and a new instance would lack that session. Give the question heard_by = "self" or, if '
                "game_over gives a new instance all that the old one knew, set resumable = True in the class."
            )
        if query.key.purpose in (*PUZZLES, Purpose.PROBE):
            instance = self.new()
        else:
            instance = self.instance = self.instance or self.new()
        if query.key.purpose not in PUZZLES:
            await instance.catch_up(query.history)
        text = await instance.call("reply", query.prompt)
        if isinstance(text, Unfinished):
            return text
        if text is None:  # as SDKs give for a reply without text
            return "", "end"
        if not isinstance(text, str):
            code = getattr(inspect.unwrap(self.kind.reply), "__code__", None)
            where = f" ({code.co_filename}, line {code.co_firstlineno})" if code else ""
            returned = f"returned {type(text).__name__} from reply(){where}"
            raise EscapeRoomError(f"The agent {self.kind.__name__} {returned}, and not text")
        return text, "end"

    def settled(self, query: Query, reading: Reading) -> None:
        """Warn of the first unusable reply of each kind, in every match, however often that was said before."""
        if reading.flag and query.key.purpose not in self.warned:
            self.warned.add(query.key.purpose)
            message = (
                f"Seat {query.key.seat} gave no usable reply in {ATTEMPTS} tries, in game {query.key.game}. Such a "
                "move counts as a pass, and such an answer is missing. print(game) shows each one. The last reply "
                f"was {reading.flag}: {reading.text[:300]!r}"
            )
            warnings.warn_explicit(message, UserWarning, self.kind.__name__, lineno=0)

    async def game_over(self, history: Sequence[str]) -> None:
        """Tell the agent, if it has been made yet."""
        if self.instance:
            await self.instance.catch_up(history)


class Unfinished(NamedTuple):
    """What an agent of ours returns in place of text when its model was cut off or refused."""

    text: str
    stop: Stop
