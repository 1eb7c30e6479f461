"""Text as people save and type it."""

import math
import re
import tomllib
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
DEEPEST = 100
MOST_BRACKETS = 1_000_000
_KEY = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_DOTTED_KEY = re.compile(rf"(?:^|[{{,])[ \t]*+\[{{0,2}}(?:[ \t]*+{_KEY}[ \t]*+\.){{{DEEPEST}}}", re.MULTILINE)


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
    """JSON or TOML. A text that would exhaust the stack or the memory raises `ValueError`, as a malformed one does."""
    too_deep = ValueError(f"it is nested more deeply than the limit of {DEEPEST} levels")
    if text.count("[") + text.count("{") > MOST_BRACKETS:
        raise ValueError(f"it has more than the limit of {MOST_BRACKETS:,} lists and tables")
    if loads is tomllib.loads and _DOTTED_KEY.search(text):  # a.b.c costs the square of its length
        raise too_deep
    try:
        parsed = loads(text)
    except RecursionError:
        raise too_deep from None
    level = [parsed]
    for _ in range(DEEPEST + 1):
        level = [each for each in level if isinstance(each, dict | list)]
        if not level:
            return parsed
        level = [item for each in level for item in (each.values() if isinstance(each, dict) else each)]
    raise too_deep


def squash(name: object) -> str:
    """A name without case, spaces, dashes or underscores, so that `1Strike` equals `1-strike`."""
    return re.sub(r"[\s_\-–—]", "", str(name)).casefold()


def choose(what: str, given: object, choices: Iterable[str]) -> str:
    """The valid choice that `given` spells, or an error that names the nearest."""
    valid = {squash(choice): choice for choice in choices}
    if squash(given) not in valid:
        raise unknown(what, given, valid.values())
    return valid[squash(given)]
