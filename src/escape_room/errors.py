"""The errors that a user is meant to read."""

from collections.abc import Iterable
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
