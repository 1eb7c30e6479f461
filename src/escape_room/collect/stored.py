"""Paid runs that a study would otherwise pay for again: its own under other settings, and other studies'."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from .. import prompts
from ..errors import EscapeRoomError, unknown
from ..records import digest
from ..store import workspace
from ..store.folder import RunFolder
from ..store.format import Header, Json
from ..store.journal import Journal
from ..study.layout import Cell, Run
from .hosts import Hosts

REUSE = "ESCAPE_ROOM_REUSE"
TAKEN = ".reused.jsonl"  # ends the name of a run that another study paid for
_HEADER = TypeAdapter(Header)
_NAMES = {"entries": "memory_entries", "chars": "memory_chars", "mode": "memory"}


def changes(missing: Sequence[Run], cells: Sequence[Cell], shelf: RunFolder) -> list[str]:
    """Which stored runs no longer match, and why. `cells` are all the study's.

    It speaks only of cells that are about to be begun, and only of the nearest stored design to each.
    """
    headers = [header for paths in shelf.files.values() if (header := _paid_header(paths[0]))]
    counts = Counter(digest(header.design) for header in headers)
    wanted = {cell.design.id for cell in cells}
    designs = {digest(header.design): header for header in headers}
    strays = {name: header for name, header in designs.items() if name not in wanted}
    found: dict[tuple[str, str], dict[str, Header]] = {}
    for cell in {id(run.cell): run.cell for run in missing if run.cell.live}.values():
        if cell.design.id in counts:
            continue
        alike = {
            name: _differences(each.design, cell.design.json)
            for name, each in strays.items()
            if _alike(each, cell)
        }
        if alike:
            nearest = min(alike, key=lambda name: (len(alike[name]), -counts[name]))
            found.setdefault((cell.team, "; ".join(alike[nearest])), {})[nearest] = strays[nearest]
    said = []
    for (team, why), old in found.items():
        conditions = ", ".join(dict.fromkeys(header.condition for header in old.values()))
        said.append(
            f"{team}: the study no longer matches {sum(counts[name] for name in old):,} of its stored runs "
            f"({conditions}), because {why}. They are kept, but new ones are played in their place unless "
            "you undo the change."
        )
    return said


def _paid_header(path: Path) -> Header | None:
    """The header of a live run that got beyond it. The rest of the file is not read."""
    try:
        with path.open("rb") as file:
            first = file.readline()
            return _HEADER.validate_json(first) if b'"max_tokens"' in first and file.peek(1) else None
    except (OSError, ValidationError):
        return None  # the shelf names a damaged file


def _alike(header: Header, cell: Cell) -> bool:
    def models(design: Json) -> list[str]:
        return [settings["model"] for settings in design["players"].values()]

    same_team = header.team == cell.team or models(header.design) == models(cell.design.json)
    return same_team and header.condition == cell.condition


def _differences(old: Json, new: Json) -> list[str]:
    before, now = _settings(old), _settings(new)
    said = []
    for key in before | now:
        if before.get(key) == now.get(key) or (
            key.startswith("memory_") and before["memory"] != now["memory"]
        ):
            continue
        if key == "prompt":
            names = [prompts.name_of(each[key]) or "a template of your own" for each in (before, now)]
            if names[0] == names[1]:
                said.append("the prompt's text changed (an edited comment or space counts too)")
            else:
                said.append(f"the prompt was {names[0]} and is now {names[1]}")
        elif key == "puzzles":
            said.append("the puzzles changed")
        else:
            said.append(f"{key} was {before.get(key, 'not set')} and is now {now.get(key, 'not set')}")
    return said


def _settings(design: Json) -> dict[str, str]:
    """A design under the names that a study file uses."""
    plain: Json = {"solve": "model"} | design
    players = plain.pop("players").values()
    plain |= plain.pop("rules") | {_NAMES.get(key, key): value for key, value in plain.pop("memory").items()}
    for key in dict.fromkeys(key for settings in players for key in settings):
        values = [str(settings[key]) for settings in players if settings.get(key) is not None]
        plain[key] = " + ".join(values if len(set(values)) > 1 else values[:1]) or None
    return {key: str(value) for key, value in plain.items() if value is not None}


@dataclass
class Offer:
    """Finished runs of another study that this one is missing."""

    study: str
    files: dict[str, Path]  # by run
    accepted: bool

    def __str__(self) -> str:
        holds = f"The study {self.study} has finished {len(self.files):,} of the runs that this one needs"
        if self.accepted:
            return f"{holds}. They are taken over at no cost, as {REUSE} asks."
        name = f'"{self.study}"' if " " in self.study else self.study
        return (
            f"{holds}. To take them over at no cost, put {REUSE}={name} before the command, or on a line of "
            ".env. Otherwise they are played anew, which gives a fresh sample."
        )

    def take(self, shelf: RunFolder) -> None:
        """Copy the runs. Their files' names keep them out of this study's cap."""
        for run, source in self.files.items():
            if not shelf.journal(run).traffic:
                for unbegun in shelf.files.get(run, ()):
                    unbegun.unlink()
                workspace.write(shelf.folder / f"{run}{TAKEN}", source.read_bytes())


def offers(missing: Sequence[Run], shelf: RunFolder) -> list[Offer]:
    """A file is named after its run, so only those that match are opened."""
    others = {folder.name: folder for folder in sorted(shelf.folder.parent.glob("*/"))}
    accepted = [name for each in os.environ.get(REUSE, "").split(",") if (name := each.strip())]
    wanted = {
        run.id: run
        for run in missing
        if run.cell.live and (run.id not in shelf.files or not shelf.journal(run.id).traffic)
    }
    for name in accepted:
        if wanted and name not in others:
            raise EscapeRoomError(f"{REUSE}: {unknown('study', name, others)}")
    found = []
    for name in sorted(others, key=lambda name: name not in accepted):
        if wanted and name != shelf.folder.name and (files := dict(_finished(others[name], wanted))):
            found.append(Offer(name, files, name in accepted))
            wanted = {run_id: run for run_id, run in wanted.items() if run_id not in files}
    return found


def _finished(folder: Path, wanted: dict[str, Run]) -> Iterator[tuple[str, Path]]:
    """The wanted runs that a folder holds whole, answered by the hosts that calls would go to now."""
    for path in sorted(folder.glob("*.jsonl")):
        if run := wanted.get(path.name.partition(".")[0]):
            journal, hosts = Journal.read(path, run.id), Hosts()
            hosts.add(run, journal)
            if journal.complete and not hosts.judge(spending=False):
                yield run.id, path
