"""Text as people save and type it."""

import json
import re
import tomllib
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Mapping
from itertools import product
from pathlib import Path
from typing import Any

from ...errors import EscapeRoomError, unknown

MEGABYTE = 1_000_000
DEEPEST_KEY = 20  # parts of a TOML key such as a.b.c, which costs the square of their number
MOST_KEYS = 10_000  # and tables, in TOML
MOST_LISTS = 1_000_000  # and objects, in JSON
_DEEP_KEY = re.compile(
    rf"""(?:^|[{{,]) [ \t]*+ \[{{0,2}}
    (?: [ \t]*+ (?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+') [ \t]*+ \. ){{{DEEPEST_KEY}}}""",
    re.MULTILINE | re.VERBOSE,
)


def decode(data: bytes) -> tuple[str, str]:
    """Return the text, with plain line endings and spaces, and the encoding that it was read in.

    The encodings are tried in a fixed order. A statistical guess takes some sums in UTF-8 for another encoding,
    and stored runs are found by a hash of this text.
    """
    from bs4.dammit import UnicodeDammit

    read = UnicodeDammit(data or "", user_encodings=[json.detect_encoding(data), "windows-1252"])  # type: ignore[arg-type]
    text = unicodedata.normalize("NFC", (read.unicode_markup or "").lstrip("\ufeff").rstrip("\x1a"))
    return re.sub(r"\r+\n|\r", "\n", text).replace("\xa0", " "), str(read.original_encoding)


def read_text(path: Path, limit: int = MEGABYTE, secret: bool = False) -> str:
    """Read a user's file of at most `limit` bytes. Unless it is UTF-8 or `secret`, show how a line was read."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise EscapeRoomError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > limit:
        raise EscapeRoomError(f"{path} is larger than the limit of {limit // MEGABYTE} MB.")
    text, encoding = decode(data)
    if "\0" in text:
        raise EscapeRoomError(f"{path} is not a text file. Save it as plain text or CSV, in UTF-8.")
    if not (secret or encoding.startswith("utf-8")) and (odd := re.search(r".{0,40}[^\0-\x7f].{0,40}", text)):
        number = text.count("\n", 0, odd.start()) + 1
        warnings.warn(
            f"{path} is not UTF-8, and was read as {encoding}. Line {number} reads {odd[0]!r}. If that is not "
            "what you wrote, save the file as UTF-8.",
            stacklevel=1,
        )
    return text


def parse(text: str, loads: Callable[[str], Any]) -> Any:
    """Read JSON or TOML. A text that would exhaust the stack or the memory raises `ValueError`, as a bad one does."""
    if text.count("[") + text.count("{") > MOST_LISTS:
        raise ValueError(f"it has more than the limit of {MOST_LISTS:,} lists and objects")
    if loads is tomllib.loads and text.count("=") + text.count("[") > MOST_KEYS:
        raise ValueError(f"it has more than the limit of {MOST_KEYS:,} keys, lists and tables")
    if loads is tomllib.loads and _DEEP_KEY.search(text):
        raise ValueError(f"a key is nested more deeply than the limit of {DEEPEST_KEY} levels")
    try:
        return loads(text)
    except RecursionError:
        raise ValueError("it is nested more deeply than the limit of Python's parser") from None


def squash(name: object) -> str:
    """A name without case, spaces, dashes or underscores, so that `1Strike` equals `1-strike`."""
    return re.sub(r"[\s_\-–—]", "", str(name)).casefold()


def look_up(
    what: str, given: object, choices: Iterable[str], aliases: Mapping[str, str] | None = None
) -> str | None:
    """Return the choice that `given` names, if any. An exact match wins, and an ambiguous one is refused.

    `aliases` gives some of the choices a second name, which counts after their own.
    """
    valid = dict.fromkeys(choices)
    spellings: tuple[Callable[[object], str], ...] = str, squash
    for plain, names in product(spellings, ({}, aliases or {})):
        found = [choice for choice in valid if plain(names.get(choice, choice)) == plain(given)]
        if len(found) > 1:
            raise EscapeRoomError(f"The {what} {given!r} is ambiguous. Write {found[0]!r} or {found[1]!r}.")
        if found:
            return found[0]
    return None


def choose(what: str, given: object, choices: Iterable[str]) -> str:
    """The valid choice that `given` spells, or an error that names the nearest."""
    valid = list(choices)
    if (found := look_up(what, given, valid)) is None:
        raise unknown(what, given, valid)
    return found
