"""A language model in a seat: what it is asked, and asking again when a reply is unusable."""

import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from ..game.memory import Memory
from ..game.rules import Action, Observation, Pass, Recollection
from ..providers.base import Reply, Request
from ..store.games import Flag, Move, Solved
from ..store.records import Key, Purpose
from ..study.conditions import Forget
from ..study.players import Model
from .diary import Diary
from .parsing import Unreadable, read_action, read_integer, visible
from .prompts import Prompt

ATTEMPTS = 3
NOTE_WORDS = 300
T = TypeVar("T")


Ask = Callable[[Key, Request], Awaitable[Reply]]


class LLMSeat:
    def __init__(
        self,
        seat: str,
        model: Model,
        memory: Memory,
        prompt: Prompt,
        ask: Ask,
        notices: Mapping[int, str] | None = None,
    ) -> None:
        self.seat, self.model, self.prompt, self.ask = seat, model, prompt, ask
        self.diary = Diary(memory, prompt, notices)
        self.summarises = memory.mode == "summary"
        self.moves: list[Move] = []  # in the game under way
        self.note = ""

    @property
    def past(self) -> tuple[Recollection, ...]:
        return self.diary.past

    async def choose(self, view: Observation, game: int) -> Move:
        note_flag = None
        if view.round == 1:
            self.opening, self.moves = view, []
            if self.summarises:
                note_flag = await self._rewrite_note()
        entries = self.diary.recall(game, self.opening, self.moves, view.heard)
        oldest = entries[0].game if entries else game
        if not self.summarises:
            view = replace(view, past=self.diary.since(oldest))
        texts = [entry.text for entry in entries]
        message = self.prompt.render("decision", view=view, memory=texts, note=self.note)

        def read(text: str) -> Action:
            return read_action(text, view.labels, view.can_verify)

        key = Key(game, view.round, self.seat, Purpose.DECIDE)
        action, reply, flag = await self._insist(key, message, read)
        move = Move(action or Pass(), reply, flag, None if self.summarises else oldest, note_flag=note_flag)
        self.moves.append(move)
        return move

    async def solve(self, question: str, game: int, round: int) -> Solved:
        purpose = Purpose.VERIFY if round else Purpose.SOLVE
        message = self.prompt.render(purpose.value, question=question)
        answer, _, flag = await self._insist(Key(game, round, self.seat, purpose), message, read_integer)
        return Solved(answer, flag)

    def remember(self, opening: Observation, game: Recollection, moves: Sequence[Move]) -> None:
        self.diary.add(opening, game, moves)

    def forget(self, what: Forget) -> None:
        self.diary.forget(what)

    async def game_over(self) -> None:
        """What a seat has to wait for once it remembers a game."""

    def _send(self, key: Key, request: Request, read: Callable[[str], object]) -> Awaitable[Reply]:
        return self.ask(key, request)

    async def _rewrite_note(self) -> Flag | None:
        """Fold each finished game into the note. It waits for the next game, so the last costs nothing."""
        flag = None
        for game, texts in self.diary.take().items():
            message = self.prompt.render("summary", seat=self.seat, note=self.note, memory=texts)
            note, _, flag = await self._insist(Key(game, 0, self.seat, Purpose.SUMMARY), message, _read_note)
            self.note = note or self.note
        return flag

    async def _insist(
        self, key: Key, message: str, read: Callable[[str], T]
    ) -> tuple[T | None, str, Flag | None]:
        """What was read, the reply, and a flag if no attempt was usable. A provider's fault raises.

        A usable reply comes without its thinking. The journal's record of the call has all of it.
        """
        max_tokens, sent = self.model.room, message
        effort = self.model.effort(verifying=key.purpose == Purpose.VERIFY)
        for attempt in range(ATTEMPTS):
            reply = await self._send(key._replace(attempt=attempt), Request(sent, max_tokens, effort), read)
            if reply.stop == "length":
                flag, reason = Flag.CUT_OFF, "it was cut off before its end"
                max_tokens *= 2
            elif reply.stop == "refused":
                flag, reason = Flag.REFUSED, "it was a refusal or was withheld"
            elif not reply.text.strip():
                flag, reason = Flag.EMPTY, "it was empty"
            else:
                text = visible(reply.text, sent)
                try:
                    return read(text), text, None
                except Unreadable as error:
                    flag, reason = Flag.UNREADABLE, str(error)
            sent = message + "\n\n" + self.prompt.render("retry", reason=reason)
        return None, reply.text, flag


@dataclass(frozen=True, slots=True, kw_only=True)
class Question(Request):
    """A request that brings its own way to a reply."""

    answer: Callable[[], Awaitable[Reply]]


class DirectSeat(LLMSeat, ABC):
    """A seat that is answered in this process. It takes one text, so a system message stands at its head."""

    @abstractmethod
    async def answer(self, key: Key, message: str, read: Callable[[str], object]) -> Reply:
        """Called only when the journal holds no reply, and the caps allow one."""

    def _send(self, key: Key, request: Request, read: Callable[[str], object]) -> Awaitable[Reply]:
        message = f"{self.model.system}\n\n{request.prompt}" if self.model.system else request.prompt
        answer = partial(self.answer, key, message, read)
        return self.ask(key, Question(request.prompt, request.max_tokens, request.reasoning, answer=answer))


def whole(text: str) -> Reply:
    """A reply of which only the text is known."""
    return Reply(text, "end", "end", served=None, input_tokens=None, cached_tokens=0, output_tokens=None)


def _read_note(reply: str) -> str:
    words = re.findall(r"\S+\s*", reply)
    if not words:
        raise Unreadable("it holds no note")
    return "".join(words[:NOTE_WORDS]).strip()
