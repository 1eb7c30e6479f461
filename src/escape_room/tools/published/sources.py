"""Find runs in the author's format in a folder or an archive. Nothing is ever unpacked to disk."""

import bz2
import gzip
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any

from ...errors import EscapeRoomError
from ..store.reading import MEGABYTE

SETTINGS = "experiment_settings.json"
LARGEST_FILE = 5 * MEGABYTE
MOST_LOGS = 100 * MEGABYTE  # in one archive, with its names. The published logs take a fifth of this
MOST_UNPACKED = 2000 * MEGABYTE  # a tar archive's other files must be unpacked to get past them
Files = dict[str, bytes]  # one run's files, by name

_LOG = re.compile(r"(?:\A|/)(?:experiment_settings|game_\d[\d_]*)\.json\Z")
# By a file's first bytes.
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZ": bz2.open, b"\xfd7": lzma.open}
_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, EOFError, RuntimeError, zlib.error, lzma.LZMAError)
_TOO_LARGE = (
    "The archive unpacks to more than the limit of 5 MB for a log or a name, 100 MB for all of them, or 2,000 MB "
    "with its other files. If you trust it, unpack it and import the folder."
)


def runs_in(source: Path, below: str = "") -> dict[str, Files]:
    """Read each folder that holds settings or games, by its path. `below` keeps those under such a path."""
    logs = _in_folder if source.is_dir() else _in_archive
    runs: dict[str, Files] = {}
    try:
        for name, file in logs(source):
            path = PurePosixPath(name)
            if below in f"/{name}":
                runs.setdefault(str(path.parent), {})[path.name] = file.read(LARGEST_FILE + 1)
    except _DAMAGED:
        raise EscapeRoomError(f"{source} is neither a folder nor a whole .zip or .tar archive.") from None
    except OSError as error:
        raise EscapeRoomError(f"Cannot read {source}: {error}.") from None
    if not runs:
        raise EscapeRoomError(f"{source} holds no run: no folder in it has an {SETTINGS}.")
    return dict(sorted(runs.items()))


def _in_folder(source: Path) -> Iterator[tuple[str, IO[bytes]]]:
    for path in source.rglob("*.json"):
        if _LOG.search(path.name) and path.is_file():
            with path.open("rb") as file:
                yield Path(source.name, path.relative_to(source)).as_posix(), file


def _in_archive(source: Path) -> Iterator[tuple[str, Any]]:
    with source.open("rb") as file:
        start = file.read(2)
    stream: Any = _Metered(_UNPACKERS.get(start, open)(source, "rb"))
    with stream.file:
        if start == b"PK":
            archive = zipfile.ZipFile(stream.file)
            for entry in archive.infolist():
                if entry.compress_type > zipfile.ZIP_DEFLATED:  # Python unpacks the others without a bound
                    raise EscapeRoomError(
                        f"{source} is not packed by Deflate. Unpack it, and import the folder."
                    )
                if _LOG.search(entry.filename):
                    stream.count(entry.file_size)
                    yield entry.filename, archive.open(entry)
        else:
            tar = tarfile.TarFile(fileobj=stream)
            for member in tar:
                if member.isfile() and not member.issparse() and _LOG.search(member.name):
                    yield member.name, tar.extractfile(member)


class _Metered:
    """An unpacked stream that enforces the limits, also on the names and headers that tarfile reads by itself."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.tell = file.tell
        self.taken = 0

    def count(self, size: int) -> None:
        """Refuse the archive if reading so many more bytes would pass a limit."""
        self.taken += size
        if not 0 <= size <= LARGEST_FILE or self.taken > MOST_LOGS:
            raise EscapeRoomError(_TOO_LARGE)

    def read(self, size: int) -> bytes:
        """Read bytes, within the limits."""
        self.count(size)
        return self.file.read(size)

    def seek(self, position: int) -> int:
        """Skip ahead, within the limit."""
        if position > MOST_UNPACKED:
            raise EscapeRoomError(_TOO_LARGE)
        return self.file.seek(position)
