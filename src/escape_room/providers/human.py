"""Let a person answer as a provider. Runs play in a thread of their own, and pass questions to the main one."""

import asyncio
import re
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from queue import Empty, SimpleQueue
from threading import Event

from ..records import Purpose
from ..replies import Unreadable
from .base import Address, Provider, Quit, Reply, Request

STOP_WORDS = ("stop", "quit", "exit", "q")
POLL = 0.05  # seconds
_PUZZLE = "Type the number"
_HINTS = {
    Purpose.DECIDE: "Type your move on one line, such as Pass, Verify: Q2 or Volunteer: Q1-A, Q2-B, Q3-C, Q4-D",
    Purpose.SOLVE: _PUZZLE,
    Purpose.VERIFY: _PUZZLE,
    Purpose.SUMMARY: "Type your note on one line",
    Purpose.ASK: "Type your answer on one line",
}
_desk: SimpleQueue[Callable[[], None]] = SimpleQueue()  # one for the process, like its keyboard


def attend(done: Event) -> bool:
    """Show or ask the next thing, if there is one. Returns whether the play is over."""
    try:
        _desk.get(timeout=POLL)()
    except Empty:
        return done.is_set() and _desk.empty()
    return False


class Person(Provider):
    """Shows each prompt, and reads the reply from the keyboard. Each seat of each run has one of its own."""

    reads_history = True

    def __init__(self, model: Address, title: str) -> None:
        super().__init__(model, "", 0, None)
        self.title = title
        self.seat = ""  # once it has been asked for a move in the game under way

    def for_seat(self) -> Provider:
        """Return a provider that has asked nothing yet."""
        return Person(self.model, self.title)

    async def game_over(self, history: Sequence[str]) -> None:
        """Show how the game ended, if the person played in it."""
        if self.seat:
            ending = "\n".join(history[-1].splitlines()[-2:])
            _desk.put(partial(print, f"\n===== {self.title}: seat {self.seat} =====\n{ending}"))
        self.seat = ""

    async def _complete(self, request: Request) -> Reply:
        """Typos are settled here, so they never count as attempts."""
        assert request.query
        key = request.query.key
        if key.purpose == Purpose.DECIDE:
            self.seat = key.seat
        place = f"game {key.game}, round {key.round}" if request.query.view else f"game {key.game}"
        shown = f"\n===== {self.title}: seat {key.seat}, {place} =====\n{self._as_one_text(request)}\n"
        typed: Future[str] = Future()
        _desk.put(partial(_ask, shown, key.purpose, request.query.read, typed))
        return Reply(await asyncio.wrap_future(typed), "end", "end")


def _ask(shown: str, purpose: Purpose, read: Callable[[str], object], typed: Future[str]) -> None:
    if not typed.set_running_or_notify_cancel():
        return
    try:
        print(shown)
        typed.set_result(_insist(purpose, read))
    except Quit as reason:
        typed.set_exception(reason)
    except (EOFError, OSError, NotImplementedError):  # the last is that of a notebook run without a person
        typed.set_exception(Quit("there is no more input"))
    except BaseException:
        typed.set_exception(Quit("interrupted"))
        raise


def _insist(purpose: Purpose, read: Callable[[str], object]) -> str:
    while True:
        print(f"{_HINTS[purpose]}. To go on later, type stop.", flush=True)
        line = input("> ").strip()
        if line.lower().rstrip(".!") in STOP_WORDS:
            raise Quit("as you asked")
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
