"""Show a person one screen at a time, and read what they type.

Runs play in a thread of their own, and pass their questions to the main one, which alone can read a notebook's input.
"""

import asyncio
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from queue import Empty, SimpleQueue
from threading import Event

from ...errors import printable
from ..providers.base import Quit

POLL = 0.05  # seconds
SETTLE = 0.15  # seconds. JupyterLab drops an input box that overtakes the clearing of its cell
_CLEAR = "\033[H\033[2J"
_desk = SimpleQueue[tuple[Callable[[], str], Future[str]]]()  # one for the process, like its keyboard


async def in_main_thread(question: Callable[[], str]) -> str:
    """Have `attend` put a question, and return its answer."""
    typed: Future[str] = Future()
    _desk.put((question, typed))
    return await asyncio.wrap_future(typed)


def attend(done: Event) -> bool:
    """Put the next question, if there is one. Returns whether the play is over."""
    try:
        question, typed = _desk.get(timeout=POLL)
    except Empty:
        return done.is_set()
    try:
        if typed.set_running_or_notify_cancel():
            typed.set_result(question())
    except Quit as reason:
        typed.set_exception(reason)
    except BaseException:
        typed.set_exception(Quit("interrupted"))
        raise
    return False


def in_notebook() -> bool:
    """Return whether the output goes to a notebook's cell."""
    return type(sys.stdout).__module__.startswith("ipykernel")


def is_interactive() -> bool:
    """Return whether the answers are typed as the screens appear, and not piped in."""
    return in_notebook() or sys.stdin.isatty()


def show(screen: str) -> None:
    """Replace the last screen with this one, without any control character. A log keeps every screen."""
    if in_notebook():
        from IPython.display import clear_output

        clear_output(wait=True)
    print(_CLEAR if sys.stdout.isatty() else "\n", end="")
    print(*map(printable, screen.split("\n")), sep="\n", flush=True)
    time.sleep(SETTLE * in_notebook())


def read() -> str:
    """Return the next line, with single spaces. At the end of the input it is `stop`."""
    try:
        return " ".join(printable(input("> ")).split())
    except (EOFError, OSError, NotImplementedError):  # the last is that of a notebook run without a person
        return "stop"


@contextmanager
def interruptible() -> Iterator[None]:
    """Have Jupyter show an interrupt as one line, and not as the package's call stack."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        line = "Interrupted. Every finished game and every reply is kept: run this cell again to go on."
        vars(interrupt)["_render_traceback_"] = lambda: [line]
        raise
