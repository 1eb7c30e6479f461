"""Import the author's logs from disk, or download them first."""

import http.client
import tempfile
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ...errors import EscapeRoomError
from ...records import digest
from ..store import workspace
from ..store.journal import Journal, Record, encode
from ..study.description import PUBLISHED
from ..study.files import SAVED, builtin
from .convert import Unusable, convert
from .sources import Files, runs_in

ARCHIVES = "https://github.com/cyjabc2020/Escape-room-v2/archive"
COMMITS = ("fbf39acae992579aee072a577146114426ccacbb", "74f0fd1163b299b387efac9bfce6452c93697d18")
DIGEST = "0b0a4048a78a6a19"  # of the ids of the 172 runs, each of which is a digest of the run's content


@dataclass(frozen=True)
class Imported:
    """What an import added, found there already, and skipped."""

    added: int
    present: int
    skipped: dict[str, str]  # folder: cause
    as_published: bool  # exactly the runs of the two pinned commits

    def __str__(self) -> str:
        lines = [f"Skipped {folder}: {cause}." for folder, cause in self.skipped.items()]
        lines.append(
            f"Imported {self.added} runs; {self.present} were there already; {len(self.skipped)} skipped."
        )
        return "\n".join(lines)


def import_logs(source: str | Path, name: str = PUBLISHED) -> Imported:
    """Import a folder or an archive of runs. A damaged run is skipped and named."""
    runs, skipped = _convert(runs_in(workspace.locate(source)))
    return _store(runs, skipped, name)


def download(name: str = PUBLISHED, archives: str = ARCHIVES, expected: str = DIGEST) -> Imported:
    """Import the pinned commits' logs, all of them or none."""
    folders: dict[str, Files] = {}
    try:
        with tempfile.TemporaryDirectory() as scratch:
            for commit in COMMITS:
                archive = Path(scratch, f"{commit}.tar.gz")
                with urllib.request.urlopen(f"{archives}/{archive.name}", timeout=60) as response:
                    archive.write_bytes(response.read())
                folders |= runs_in(archive, below="/code/results/")
        runs, skipped = _convert(folders)
        if digest(sorted(runs)) != expected:
            raise EscapeRoomError(f"its {len(runs)} runs do not have the pinned digest")
    except (OSError, ValueError, http.client.HTTPException, EscapeRoomError) as error:
        raise EscapeRoomError(
            f"The download from {archives} failed: {str(error).rstrip('.')}. Nothing was imported. Try again, or "
            f"fetch {COMMITS[0]}.tar.gz and {COMMITS[1]}.tar.gz from there yourself, and give "
            "each to: make published-logs FROM=<folder or archive>"
        ) from None
    return _store(runs, skipped, name)


def _convert(folders: Mapping[str, Files]) -> tuple[dict[str, list[Record]], dict[str, str]]:
    runs: dict[str, list[Record]] = {}
    skipped = {}
    for folder, files in folders.items():
        try:
            header, games = convert(files, origin=Path(folder).name)
            runs[header.run] = [header, *games]
        except Unusable as cause:
            skipped[folder] = str(cause)
    return runs, skipped


def _store(runs: Mapping[str, list[Record]], skipped: dict[str, str], name: str) -> Imported:
    folder = workspace.raw(name)
    if name.lower() in builtin() or (workspace.processed(name) / SAVED).exists():
        raise EscapeRoomError(f"--name: {name!r} is a study that is played here. Import under another name.")
    added = 0
    for run, records in runs.items():
        path = folder / f"{run}.jsonl"
        journal = Journal.read(path)
        if not path.exists():
            workspace.write(path, encode(*records))
        elif not journal.complete:
            journal.append(*records)
        added += not journal.complete
    return Imported(
        added=added, present=len(runs) - added, skipped=skipped, as_published=digest(sorted(runs)) == DIGEST
    )
