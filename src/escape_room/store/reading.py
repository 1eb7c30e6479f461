"""Text as people save and type it."""

import codecs
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from ..errors import EscapeRoomError, unknown

MEGABYTE = 1_000_000
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or Windows-1252, with or without a byte-order mark, with any line ending."""
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8")
    if encoding == "utf-8" and b"\0" in data[:4]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = data.decode("cp1252" if encoding == "utf-8" else encoding)
    text = unicodedata.normalize("NFC", text.lstrip("\ufeff").rstrip("\x1a"))
    return re.sub(r"\r+\n|\r", "\n", text).replace("\xa0", " ")


def read_text(path: Path, limit: int = MEGABYTE) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
        if len(data) > limit:
            raise EscapeRoomError(f"{path} is larger than the limit of {limit // MEGABYTE} MB.")
        return decode(data)
    except OSError as error:
        raise EscapeRoomError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise EscapeRoomError(f"{path} is not a text file. Save it as UTF-8.") from None


def squash(name: object) -> str:
    """A name without case, spaces, dashes or underscores, so that `1Strike` equals `1-strike`."""
    return re.sub(r"[\s_\-–—]", "", str(name)).casefold()


def choose(what: str, given: object, choices: Iterable[str]) -> str:
    """The valid choice that `given` spells, or an error that names the nearest."""
    valid = {squash(choice): choice for choice in choices}
    if squash(given) not in valid:
        raise unknown(what, given, valid.values())
    return valid[squash(given)]
