"""Find runs in the author's format in a folder or an archive. Nothing is ever unpacked to disk."""

import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from ...errors import EscapeRoomError
from ..store.reading import MEGABYTE

SETTINGS = "experiment_settings.json"
LARGEST_FILE = 5 * MEGABYTE
MOST_LOGS = 100 * MEGABYTE  # in one archive. The published logs take a fifth of this
Files = dict[str, bytes]  # one run's files, by name
_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, EOFError, RuntimeError, zlib.error, lzma.LZMAError)


def runs_in(source: Path, below: str = "") -> dict[str, Files]:
    """Read each folder that holds settings or games, by its path. `below` keeps those under such a path."""
    if not source.exists():
        raise EscapeRoomError(f"{source} does not exist.")
    runs: dict[str, Files] = {}
    total = 0
    try:
        for name, file in _logs(source, below):
            path, content = PurePosixPath(name), file.read(LARGEST_FILE + 1)
            runs.setdefault(str(path.parent), {})[path.name] = content
            total += len(content)
            if source.is_file() and (total > MOST_LOGS or len(content) > LARGEST_FILE):
                raise EscapeRoomError(
                    f"{source} unpacks to more than the limit of {LARGEST_FILE // MEGABYTE} MB for a log, or "
                    f"{MOST_LOGS // MEGABYTE} MB for all. If you trust it, unpack it and import the folder."
                )
    except _DAMAGED:
        raise EscapeRoomError(f"{source} is neither a folder nor a whole .zip or .tar archive.") from None
    except OSError as error:
        raise EscapeRoomError(f"Cannot read {source}: {error}.") from None
    if not runs:
        raise EscapeRoomError(f"{source} holds no run: no folder in it has an {SETTINGS}.")
    return dict(sorted(runs.items()))


def _wanted(name: str, below: str) -> bool:
    is_a_log = re.fullmatch(rf"{SETTINGS}|game_\d[\d_]*\.json", PurePosixPath(name).name)
    return bool(is_a_log) and below in f"/{name}"


def _logs(source: Path, below: str) -> Iterator[tuple[str, IO[bytes]]]:
    """Open each log in turn."""
    if source.is_dir():
        for path in source.rglob("*.json"):
            name = str(PurePosixPath(source.name, *path.relative_to(source).parts))
            if _wanted(name, below) and path.is_file():
                with path.open("rb") as file:
                    yield name, file
    elif zipfile.is_zipfile(source):
        with zipfile.ZipFile(source) as archive:
            yield from ((name, archive.open(name)) for name in archive.namelist() if _wanted(name, below))
    else:
        with tarfile.open(source) as tar:
            for member in tar:
                if member.isfile() and _wanted(member.name, below) and (content := tar.extractfile(member)):
                    yield member.name, content
