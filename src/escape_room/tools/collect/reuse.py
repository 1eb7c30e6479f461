"""Decide which stored runs a study may use: not those of other settings or hosts, but another study's if asked."""

import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path

from ...errors import EscapeRoomError
from ...records import digest
from ..providers import PROVIDERS, has_key
from ..store import workspace
from ..store.folder import RunFolder
from ..store.format import Json
from ..study.layout import Cell, Run
from ..study.models import Model

SAME_HOSTS = "ESCAPE_ROOM_SAME_HOSTS"
REUSE = "ESCAPE_ROOM_REUSE"
# What can change while a study stays the same to its author.
_UNSEEN = {"prompt", "puzzles", "version", "base_url"}
TAKEN = ".reused.jsonl"  # ends the name of a run that another study paid for
_NAMES = {"entries": "memory_entries", "chars": "memory_chars", "mode": "memory"}


def other_hosts(runs: Sequence[Run], folder: RunFolder, spending: bool) -> dict[Model, str]:
    """Return a warning for each model whose stored runs another host answered. It must not be called.

    Raise instead if the user is `spending`, and would call it or take those runs for the present host's.
    """
    unfinished = {model for run in runs if run.has_work(folder) for model in run.cell.live}
    same = _listed(SAME_HOSTS)
    warnings = {}
    for run in runs:
        status = folder.status(run.id)
        for seat, host in status.hosts:
            model = run.cell.readers.get(seat)
            if not model or not model.hosted or model.base_url:  # a base URL is part of the run's identity
                continue
            service = PROVIDERS[model.provider]
            before = host or service.host
            now = model.host or service.host
            if plain_host(before) in map(plain_host, [now, *same]):
                continue
            warnings[model] = f"{model.title}: its stored runs were answered by {before}, not by {now}"
            if (status.revision or model in unfinished) and spending and has_key(model.address):
                raise EscapeRoomError(
                    f"{warnings[model]}, where calls go now. Nothing was played. To measure the model at {now}, give "
                    f"the study another name. To go on as before, set {service.url} as it was then. If both serve "
                    f"the same model, set {SAME_HOSTS}={','.join([*same, before])}. A budget of 0 analyses the stored "
                    "runs."
                )
    return warnings


def plain_host(host: str) -> str:
    """Return one spelling for all those of a host."""
    return host.strip().lower().removesuffix(":443").removesuffix(":80").replace("localhost", "127.0.0.1")


def _listed(variable: str) -> list[str]:
    """Return the names in an environment variable, which has commas between them."""
    return [name.strip() for name in os.environ.get(variable, "").split(",") if name.strip()]


def unmatched(cells: Sequence[Cell], folder: RunFolder) -> list[str]:
    """Say why a cell that is about to be begun would be paid for again, if one would.

    A new value in a sweep is a cell of its own. So is a derived study's, unless a file or an address has changed.
    """
    new = [cell for cell in cells if not (all(m.simulated for m in cell.live) or cell.stored(folder))]
    if not new:
        return []
    current = {cell.design.id for cell in cells}
    strays = {  # a run that no host ever answered, as at a mistyped address, cost nothing
        design: old
        for old in folder.headers()
        if (design := digest(old.design)) not in current and folder.status(old.run).hosts
    }
    for cell, old in product(new, strays.values()):
        if (old.team, old.condition) != (cell.team, cell.condition):
            continue
        differing = _differing(old.design, cell.design.json)
        same_files = (old.prompt, old.puzzles) == (cell.labels.prompt, cell.puzzle_file)
        same_cell = old.variant == cell.variant and not (old.derived or cell.derived)
        if same_cell or (same_files and differing.keys() <= _UNSEEN):
            return [
                f"{cell.model}: its stored runs of {cell.condition} no longer match the study: "
                f"{'; '.join(differing.values())}. (Any edit to a template, a puzzle file or an agent changes its "
                "hash, even a comment. A class's version also changes with Python's, and those runs were played under "
                f"Python {old.versions.get('python')}.) To use them, undo the change. To pay for new runs, give the "
                f"study another name. With {REUSE}={shlex.quote(folder.folder.name)}, it takes over those that still "
                "match."
            ]
    return []


def _differing(old: Json, new: Json) -> dict[str, str]:
    """Return a clause for each key in which two designs differ, at any depth."""
    found: dict[str, str] = {}
    for key in old | new:
        was = old.get(key)
        now = new.get(key)
        if isinstance(was, dict) and isinstance(now, dict):
            found |= _differing(was, now)
        elif was != now:
            found[key] = f"{_NAMES.get(key, key)} was {was!r} and is now {now!r}"
    return found


def reusable(runs: Sequence[Run], folder: RunFolder) -> dict[str, Path]:
    """Return the file of each unbegun run that a study in `REUSE` has finished, with the hosts that calls go to now.

    A branch or a control is taken only with the play of its parent that it derives from.
    """
    sources: dict[str, RunFolder] = {}
    wanted = [run for run in runs if run.cell.live and not folder.status(run.id).begun]
    for name in _listed(REUSE) if wanted else ():
        other = RunFolder(workspace.raw(name))
        if not other.files:
            raise EscapeRoomError(f"{REUSE}: there is no study {name!r} in {folder.folder.parent}.")
        for run in sorted(wanted, key=lambda run: bool(run.parent)):
            if parent := run.parent:
                ours = sources.get(parent.id, folder)
                if ours.journal(parent.id).games != other.journal(parent.id).games:
                    continue
            if other.status(run.id).complete and not other_hosts([run], other, spending=False):
                sources.setdefault(run.id, other)
    return {run: source.files[run][0] for run, source in sources.items()}


def take(files: Mapping[str, Path], folder: RunFolder) -> None:
    """Copy these runs. Their files' names keep them out of this study's cap."""
    for run, source in files.items():
        if not folder.status(run).begun:
            for unbegun in folder.files.get(run, ()):
                unbegun.unlink()
            workspace.write(folder.folder / f"{run}{TAKEN}", source.read_bytes())
    print(f"{len(files):,} finished runs are taken over at no cost, as {REUSE} asks.", file=sys.stderr)
