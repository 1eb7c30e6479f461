"""Find runs in the author's format in a folder or an archive. Nothing is ever unpacked to disk."""

import gzip
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from ..errors import EscapeRoomError
from ..store.reading import MEGABYTE

SETTINGS = "experiment_settings.json"
LARGEST_FILE = 20 * MEGABYTE
Files = dict[str, bytes]  # one run's files, by name
_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, EOFError, zlib.error, lzma.LZMAError)


def runs_in(source: Path, below: str = "") -> dict[str, Files]:
    """Each folder that holds settings or games, by its path. `below` keeps those under such a path."""
    if not source.exists():
        raise EscapeRoomError(f"{source} does not exist.")
    runs: dict[str, Files] = {}
    try:
        for path, content in _files(source):
            if below in f"/{path}":
                runs.setdefault(str(path.parent), {})[path.name] = content
    except _DAMAGED:
        raise EscapeRoomError(f"{source} is neither a folder nor a whole .zip or .tar archive.") from None
    if not runs:
        raise EscapeRoomError(f"{source} holds no run: no folder in it has an {SETTINGS}.")
    return dict(sorted(runs.items()))


def _wanted(name: str) -> bool:
    return bool(re.fullmatch(rf"{SETTINGS}|game_\d[\d_]*\.json", PurePosixPath(name).name))


def _files(source: Path) -> Iterator[tuple[PurePosixPath, bytes]]:
    if source.is_dir():
        for path in source.rglob("*.json"):
            if _wanted(path.name) and path.is_file():
                with path.open("rb") as file:
                    yield PurePosixPath(source.name, *path.relative_to(source).parts), file.read(LARGEST_FILE)
    elif tarfile.is_tarfile(source):
        with tarfile.open(source) as tar:
            for member in tar:
                if member.isfile() and _wanted(member.name) and (content := tar.extractfile(member)):
                    yield PurePosixPath(member.name), content.read(LARGEST_FILE)
    else:
        with zipfile.ZipFile(source) as archive:
            for name in filter(_wanted, archive.namelist()):
                with archive.open(name) as entry:
                    yield PurePosixPath(name), entry.read(LARGEST_FILE)
