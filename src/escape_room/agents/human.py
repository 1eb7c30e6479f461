"""A person in a seat. Runs are played in a thread of their own, so questions pass to the one that has the keyboard."""

import asyncio
import re
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from queue import Empty, SimpleQueue
from threading import Event

from ..game.rules import Observation, Recollection
from ..providers.base import Fault, Reply
from ..store.games import Move
from ..store.records import Key, Purpose
from .llm import DirectSeat, whole
from .parsing import Unreadable

STOP_WORDS = ("stop", "quit", "exit", "q")
POLL = 0.05  # seconds
_PUZZLE = "Type the number"
_HINTS = {
    Purpose.DECIDE: "Type your move on one line, such as Pass, Verify: Q2 or Volunteer: Q1-A, Q2-B, Q3-C, Q4-D",
    Purpose.SOLVE: _PUZZLE,
    Purpose.VERIFY: _PUZZLE,
    Purpose.SUMMARY: "Type your note on one line",
}
_desk: SimpleQueue[Callable[[], None]] = SimpleQueue()  # one for the process, like its keyboard


class Left(Fault):
    """The person has stopped for now."""

    def __init__(self, why: str) -> None:
        super().__init__(f"{why}. Every answer is kept: run the study again to go on")


def attend(done: Event) -> bool:
    """Show or ask the next thing, if there is one. Returns whether the play is over."""
    try:
        _desk.get(timeout=POLL)()
    except Empty:
        return done.is_set() and _desk.empty()
    return False


class HumanSeat(DirectSeat):
    asked = False  # in the game under way

    async def answer(self, key: Key, message: str, read: Callable[[str], object]) -> Reply:
        """Typos are settled here, so they never count as attempts."""
        self.asked = self.asked or key.purpose == Purpose.DECIDE
        place = f"game {key.game}, round {key.round}" if key.round else f"game {key.game}"
        shown = f"\n===== {self.model.title}: seat {key.seat}, {place} =====\n{message}\n"
        typed: Future[str] = Future()
        _desk.put(partial(_ask, shown, key.purpose, read, typed))
        return whole(await asyncio.wrap_future(typed))

    def remember(self, opening: Observation, game: Recollection, moves: Sequence[Move]) -> None:
        super().remember(opening, game, moves)
        if self.asked:
            ending = self.prompt.render("ending", game=game.game, ending=game.ending)
            _desk.put(partial(print, f"\n===== {self.model.title}: seat {self.seat} =====\n{ending}"))
        self.asked = False


def _ask(shown: str, purpose: Purpose, read: Callable[[str], object], typed: Future[str]) -> None:
    if not typed.set_running_or_notify_cancel():
        return
    try:
        print(shown)
        typed.set_result(_insist(purpose, read))
    except Left as left:
        typed.set_exception(left)
    except (EOFError, OSError, NotImplementedError):  # the last is that of a notebook run without a person
        typed.set_exception(Left("there is no more input"))
    except BaseException:
        typed.set_exception(Left("interrupted"))
        raise


def _insist(purpose: Purpose, read: Callable[[str], object]) -> str:
    while True:
        print(f"{_HINTS[purpose]}. To go on later, type stop.", flush=True)
        line = input("> ").strip()
        if line.lower().rstrip(".!") in STOP_WORDS:
            raise Left("as you asked")
        try:
            text = _as_reply(line, purpose)
            read(text)
            return text
        except Unreadable as error:
            print(f"That was not understood: {error}.")


def _as_reply(line: str, purpose: Purpose) -> str:
    """A model's reply is searched for its answer, but in a person's line anything more is a slip."""
    if line.upper().startswith("REASONING"):
        raise Unreadable("no reasoning is needed")
    if purpose == Purpose.DECIDE and not line.upper().startswith("DECISION"):
        return f"DECISION: {line}"
    if _HINTS[purpose] == _PUZZLE and not re.fullmatch(r"[-−]?\d+(,\d{3})*", line):
        raise Unreadable("it is not a whole number")
    return line
