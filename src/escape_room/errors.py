"""The errors that a user is meant to read."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class EscapeRoomError(Exception):
    """Something the user can mend. The message names the cause."""

    def _render_traceback_(self) -> list[str]:
        """Have Jupyter show the message without the package's call stack."""
        return [f"{type(self).__name__}: {self}"]


class BudgetRequired(EscapeRoomError):
    """Paid calls are needed, and nobody has agreed to pay for them."""


def unknown(what: str, given: object, choices: Iterable[str]) -> EscapeRoomError:
    """An error that names a bad value, the nearest valid one, and all the others."""
    valid = list(choices)
    nearest = get_close_matches(str(given).lower(), valid, n=1, cutoff=0)
    hint = f" The nearest is {nearest[0]!r}. Valid: {', '.join(valid)}." if nearest else ""
    return EscapeRoomError(f"Unknown {what} {given!r}.{hint}")


@contextmanager
def interruptible() -> Iterator[None]:
    """Have Jupyter show an interrupt as one line, and not as the package's call stack."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        line = "Interrupted. Every finished game and every reply is kept: run this cell again to go on."
        vars(interrupt)["_render_traceback_"] = lambda: [line]
        raise
