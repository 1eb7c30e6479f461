"""Find runs in the author's format in a folder or an archive. Nothing is ever unpacked to disk."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

from ..errors import EscapeRoomError
from ..store.reading import MEGABYTE

SETTINGS = "experiment_settings.json"
LARGEST_FILE = 5 * MEGABYTE
MOST_LOGS = 100 * MEGABYTE  # in one archive. The published logs take a fifth of this
MOST_UNPACKED = 2000 * MEGABYTE  # a tar archive's other files must be unpacked to get past them
MOST_FILES = 100_000
Files = dict[str, bytes]  # one run's files, by name
_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, EOFError, RecursionError)
_UNDECODABLE = (gzip.BadGzipFile, zlib.error, lzma.LZMAError)
_PACKED: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZ": bz2.open, b"\xfd7": lzma.open}


class _Refused(Exception):
    """The archive is past a limit."""


def runs_in(source: Path, below: str = "") -> dict[str, Files]:
    """Read each folder that holds settings or games, by its path. `below` keeps those under such a path."""
    if not source.exists():
        raise EscapeRoomError(f"{source} does not exist.")
    runs: dict[str, Files] = {}
    try:
        for path, content in _files(source, below):
            runs.setdefault(str(path.parent), {})[path.name] = content
    except _DAMAGED + _UNDECODABLE:
        raise EscapeRoomError(f"{source} is neither a folder nor a whole .zip or .tar archive.") from None
    except _Refused as cause:
        remedy = "If you trust it, unpack it and import the folder"
        raise EscapeRoomError(f"{source} is refused: {cause}. {remedy}.") from None
    except OSError as error:
        raise EscapeRoomError(f"Cannot read {source}: {error}.") from None
    if not runs:
        raise EscapeRoomError(f"{source} holds no run: no folder in it has an {SETTINGS}.")
    return dict(sorted(runs.items()))


def _wanted(name: str, below: str) -> bool:
    is_a_log = re.fullmatch(rf"{SETTINGS}|game_\d[\d_]*\.json", PurePosixPath(name).name)
    return bool(is_a_log) and below in f"/{name}"


def _files(source: Path, below: str) -> Iterator[tuple[PurePosixPath, bytes]]:
    if source.is_dir():
        for path in source.rglob("*.json"):
            name = PurePosixPath(source.name, *path.relative_to(source).parts)
            if _wanted(str(name), below) and path.is_file():
                with path.open("rb") as file:
                    yield name, file.read(LARGEST_FILE + 1)
        return
    with source.open("rb") as file:
        start = file.read(2)
    if start == b"PK":
        yield from _zipped(source, below)
    else:
        with _PACKED.get(start, open)(source, "rb") as unpacked:
            yield from _tarred(_Metered(unpacked), below)


def _require_small(files: int, largest: int, logs: int) -> None:
    if files > MOST_FILES:
        raise _Refused(f"it holds more than the limit of {MOST_FILES:,} files")
    if largest > LARGEST_FILE:
        raise _Refused(f"a log in it unpacks to more than the limit of {LARGEST_FILE // MEGABYTE} MB")
    if logs > MOST_LOGS:
        raise _Refused(f"its logs unpack to more than the limit of {MOST_LOGS // MEGABYTE} MB")


def _zipped(source: Path, below: str) -> Iterator[tuple[PurePosixPath, bytes]]:
    with zipfile.ZipFile(source) as archive:
        logs = [entry for entry in archive.infolist() if _wanted(entry.filename, below)]
        sizes = [entry.file_size for entry in logs]
        _require_small(len(archive.infolist()), max(sizes, default=0), sum(sizes))
        for entry in logs:
            # Python unpacks the other methods without a bound, whatever size the archive states.
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or entry.flag_bits & 1:
                raise _Refused("it is encrypted, or packed by another method than Deflate")
            with archive.open(entry) as file:
                yield PurePosixPath(entry.filename), file.read(entry.file_size)


class _Metered:
    """An unpacked tar stream that enforces the limits, also on the headers that tarfile reads by itself."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self.stream, self.tell, self.taken = stream, stream.tell, 0

    def read(self, size: int) -> bytes:
        """Read bytes, unless they would pass a limit."""
        self.taken += abs(size)
        _require_small(files=0, largest=size if size >= 0 else MOST_LOGS, logs=self.taken)
        return self.stream.read(size)

    def seek(self, position: int) -> int:
        """Skip ahead, unless that would unpack more than the limit."""
        if position > MOST_UNPACKED:
            raise _Refused(f"it unpacks to more than the limit of {MOST_UNPACKED // MEGABYTE:,} MB")
        return self.stream.seek(position)


def _tarred(stream: _Metered, below: str) -> Iterator[tuple[PurePosixPath, bytes]]:
    logs = 0
    with tarfile.open(fileobj=cast(IO[bytes], stream), mode="r:") as tar:
        for count, member in enumerate(tar, start=1):
            size = member.size if member.isfile() and _wanted(member.name, below) else None
            logs += size or 0
            _require_small(count, size or 0, logs)
            if size is not None and (content := tar.extractfile(member)):
                yield PurePosixPath(member.name), content.read()
