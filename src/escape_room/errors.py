"""The errors that a user is meant to read."""

import re
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

PACKAGE = Path(__file__).parent
LEFT = "the player has left. Every answer is kept: run the study again to go on"


class EscapeRoomError(Exception):
    """Something the user can mend. The message names the cause."""

    def _render_traceback_(self) -> list[str]:
        """Have Jupyter show the message without the package's call stack."""
        return [f"{type(self).__name__}: {self}"]


class BudgetRequired(EscapeRoomError):
    """Paid calls are needed, and nobody has agreed to pay for them."""


class IllegalMove(ValueError):
    """The rules do not allow this move, answer or draw."""


def printable(line: str) -> str:
    """Return a line without any control character, so that a server's or a model's words stay text."""
    if line.isprintable():
        return line
    return "".join(c if c.isprintable() else " " for c in line)


def unknown(what: str, given: object, choices: Iterable[str]) -> EscapeRoomError:
    """Return an error that names a bad value, the nearest valid one, and all the others."""
    valid = list(choices)
    nearest = get_close_matches(str(given).lower(), valid, n=1, cutoff=0)
    hint = f" The nearest is {nearest[0]!r}. Valid: {', '.join(valid)}." if nearest else ""
    return EscapeRoomError(f"Unknown {what} {given!r}.{hint}")


def agent_error(name: str, error: BaseException) -> EscapeRoomError:
    """Return an error that says what the user's agent did wrong, and where."""
    what = "made an illegal move" if isinstance(error, IllegalMove) else f"raised {type(error).__name__}"
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(str(PACKAGE))]
    where = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
    message = f"The agent {name} {what}{where}: {error}"
    if re.search("different (event )?loop|Event loop is closed", "".join(traceback.format_exception(error))):
        message += (
            " An async client works only on the event loop that first used it, and seats play on another. Make the "
            "client inside the function, or use one that is not async."
        )
    return EscapeRoomError(message)


@contextmanager
def blamed(name: str) -> Iterator[None]:
    """Run a user's code, and name their agent in any error."""
    try:
        yield
    except SystemExit:  # it would end the event loop, and every other run with it
        raise EscapeRoomError(f"The agent {name} called exit()") from None
    except Exception as error:
        raise agent_error(name, error) from error


@contextmanager
def prefixed(place: object) -> Iterator[None]:
    """Put the key or file that an error is about at the head of its message."""
    try:
        yield
    except EscapeRoomError as error:
        raise EscapeRoomError(f"{place}: {error}") from None
