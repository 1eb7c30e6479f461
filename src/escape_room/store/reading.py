"""Text as people save and type it."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from ..errors import EscapeRoomError, unknown

MEGABYTE = 1_000_000
ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
MOST_CHAOS = 0.5  # on charset-normalizer's scale. Sums in Windows-1252 stay below it.
_NOT_WESTERN = re.compile(rb"[\xc0-\xff]{3}")  # a word in another alphabet, which Windows-1252 would garble


def decode(data: bytes) -> str:
    """Text with plain line endings and spaces. Short files cannot tell more code pages apart than these."""
    readings = from_bytes(data, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    # Valid UTF-8 is no accident, however odd its text. Only UTF-16 passes for it, with its zero bytes.
    certain = [each for each in readings if each.encoding in ("ascii", "utf_8") and b"\0" not in data[:4]]
    likely = certain or [each for each in readings if each.bom or each.chaos < MOST_CHAOS]
    if not likely or (likely[0].encoding == "cp1252" and _NOT_WESTERN.search(data)):
        raise UnicodeError("neither Unicode nor Windows-1252")
    text = unicodedata.normalize("NFC", str(likely[0]).lstrip("\ufeff").rstrip("\x1a"))
    return re.sub(r"\r+\n|\r", "\n", text).replace("\xa0", " ")


def read_text(path: Path, limit: int = MEGABYTE) -> str:
    """Read a user's file of at most `limit` bytes."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
        if len(data) > limit:
            raise EscapeRoomError(f"{path} is larger than the limit of {limit // MEGABYTE} MB.")
        return decode(data)
    except OSError as error:
        raise EscapeRoomError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise EscapeRoomError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8."
        ) from None


def parse(text: str, loads: Callable[[str], Any]) -> Any:
    """Read JSON or TOML. A text that is nested too deeply raises `ValueError`, as a malformed one does."""
    try:
        return loads(text)
    except RecursionError:
        raise ValueError("it is nested more deeply than the limit of Python's parser") from None


def squash(name: object) -> str:
    """A name without case, spaces, dashes or underscores, so that `1Strike` equals `1-strike`."""
    return re.sub(r"[\s_\-–—]", "", str(name)).casefold()


def choose(what: str, given: object, choices: Iterable[str]) -> str:
    """The valid choice that `given` spells, or an error that names the nearest."""
    valid = {squash(choice): choice for choice in choices}
    if squash(given) not in valid:
        raise unknown(what, given, valid.values())
    return valid[squash(given)]
