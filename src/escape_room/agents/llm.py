"""A language model in a seat: prompts, memory, and asking again when a reply is unusable."""

import re
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from ..game.memory import Memory
from ..game.rules import Action, Announcement, Observation, Pass, Recollection
from ..providers.base import Reply, Request
from ..store.games import Flag, Move, Solved
from ..store.records import Key, Purpose
from ..study.players import Model
from .parsing import Unreadable, read_action, read_integer, visible
from .prompts import Prompts, describe

ATTEMPTS = 3
NOTE_WORDS = 300
T = TypeVar("T")


Ask = Callable[[Key, Request], Awaitable[Reply]]


class LLMSeat:
    past: tuple[Recollection, ...] = ()  # its memory is text

    def __init__(self, seat: str, model: Model, memory: Memory, prompts: Prompts, ask: Ask) -> None:
        self.seat, self.model, self.memory, self.prompts, self.ask = seat, model, memory, prompts, ask
        self.earlier: list[tuple[int, str]] = []  # entries of finished games, with the game's number
        self.current: list[str] = []
        self.last = Move(Pass())
        self.note = ""

    async def choose(self, view: Observation, game: int) -> Move:
        note_flag = None
        if view.round == 1:
            self.current = self._start(view, game)
            if self.memory.mode == "summary":
                note_flag = await self._rewrite_note()
        else:
            self.current += self._round(self.last, view.heard[-1])

        entries = self.earlier + [(game, text) for text in self.current]
        if self.memory.mode == "window":
            first = self.memory.first_kept([len(text) for _, text in entries])
            entries, self.earlier = entries[first:], self.earlier[first:]
        prompt = self.prompts("decision", view=view, memory=[text for _, text in entries], note=self.note)

        def read(text: str) -> Action:
            return read_action(text, view.labels, view.can_verify)

        action, reply, flag = await self._insist(
            Key(game, view.round, self.seat, Purpose.DECIDE), prompt, read
        )
        recalls = None if self.memory.mode == "summary" else entries[0][0] if entries else game
        self.last = Move(action or Pass(), reply, flag, recalls, note_flag=note_flag)
        return self.last

    async def solve(self, question: str, game: int, round: int) -> Solved:
        key = Key(game, round, self.seat, Purpose.VERIFY if round else Purpose.SOLVE)
        answer, _, flag = await self._insist(key, self.prompts("solve", question=question), read_integer)
        return Solved(answer, flag)

    def remember(self, opening: Observation, game: Recollection, moves: Sequence[Move]) -> None:
        if self.memory.mode != "none":
            entries = self._start(opening, game.game)
            for move, heard in zip(moves, game.heard, strict=True):
                entries += self._round(move, heard)
            entries += self.prompts("ending", game=game.game, ending=game.ending).splitlines()
            self.earlier += [(game.game, text) for text in entries]

    def _start(self, opening: Observation, game: int) -> list[str]:
        return self.prompts("start", game=game, view=opening).splitlines()

    def _round(self, move: Move, heard: Announcement) -> list[str]:
        entries = [
            self.prompts("move", round=heard.round, action=describe(move.action)),
            self.prompts("announcement", heard=heard),
        ]
        if move.reply and not move.flag:
            entries.insert(0, self.prompts("reply", round=heard.round, reply=visible(move.reply).strip()))
        return entries

    async def _rewrite_note(self) -> Flag | None:
        """Fold each finished game into the note. It waits for the next game, so the last costs nothing."""
        flag = None
        for game in sorted({game for game, _ in self.earlier}):
            entries = [text for number, text in self.earlier if number == game]
            prompt = self.prompts("summary", seat=self.seat, note=self.note, memory=entries)
            note, _, flag = await self._insist(Key(game, 0, self.seat, Purpose.SUMMARY), prompt, _read_note)
            self.note = note or self.note
        self.earlier = []
        return flag

    async def _insist(
        self, key: Key, prompt: str, read: Callable[[str], T]
    ) -> tuple[T | None, str, Flag | None]:
        """What was read, the reply, and a flag if no attempt was usable. A provider's fault raises."""
        room, reminder = self.model.room, ""
        effort = self.model.effort(verifying=key.purpose == Purpose.VERIFY)
        for attempt in range(ATTEMPTS):
            reply = await self.ask(key._replace(attempt=attempt), Request(prompt + reminder, room, effort))
            if reply.stop == "length":
                flag, reason, room = Flag.CUT_OFF, "it was cut off before its end", room * 2
            elif reply.stop == "refused":
                flag, reason = Flag.REFUSED, "it was a refusal or was withheld"
            elif not reply.text.strip():
                flag, reason = Flag.EMPTY, "it was empty"
            else:
                try:
                    return read(reply.text), reply.text, None
                except Unreadable as error:
                    flag, reason = Flag.UNREADABLE, str(error)
            reminder = "\n\n" + self.prompts("retry", reason=reason)
        return None, reply.text, flag


def _read_note(reply: str) -> str:
    words = re.findall(r"\S+\s*", visible(reply))
    if not words:
        raise Unreadable("it holds no note")
    return "".join(words[:NOTE_WORDS]).strip()
