"""Text as people save and type it."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from charset_normalizer import from_bytes

from ..errors import EscapeRoomError, unknown

MEGABYTE = 1_000_000
ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


def decode(data: bytes) -> str:
    """Text with plain line endings and spaces. Short files cannot tell more code pages apart than these."""
    found = from_bytes(data, cp_isolation=ENCODINGS, threshold=0.5).best()
    if found is None:
        raise UnicodeError("neither Unicode nor Windows-1252")
    text = unicodedata.normalize("NFC", str(found).lstrip("\ufeff").rstrip("\x1a"))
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
    except UnicodeError:
        raise EscapeRoomError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8."
        ) from None


def squash(name: object) -> str:
    """A name without case, spaces, dashes or underscores, so that `1Strike` equals `1-strike`."""
    return re.sub(r"[\s_\-–—]", "", str(name)).casefold()


def choose(what: str, given: object, choices: Iterable[str]) -> str:
    """The valid choice that `given` spells, or an error that names the nearest."""
    valid = {squash(choice): choice for choice in choices}
    if squash(given) not in valid:
        raise unknown(what, given, valid.values())
    return valid[squash(given)]
