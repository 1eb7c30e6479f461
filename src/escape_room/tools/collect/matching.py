"""Match a study with what its folder holds, so that a stored study goes on as it was begun."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ...errors import EscapeRoomError
from ...records import digest
from ...text import prompts
from ..store import workspace
from ..store.folder import RunFolder
from ..store.format import REVISION, Header, Json
from ..study import layout
from ..study.description import BETRAYAL, MEASURED, Study
from ..study.layout import Cell
from ..study.models import SNAPSHOTS, paper_efforts
from . import plans
from .reuse import plain_host

_LATE_TALK = (
    "holds runs of an earlier design of talk, which cannot be played on. Its seats knew their puzzles when they "
    "spoke, so they could give them away, and a silent control only repeated the speaking partner's failures. To pay "
    "for runs of the corrected design, give the study another name."
)


@dataclass(frozen=True)
class Matched:
    """A study, its cells and its folder, with what the reader of its results should know."""

    study: Study
    cells: list[Cell]
    folder: RunFolder
    headers: list[Header]  # of all the runs in the folder, the earliest first
    remarks: list[str]


def match(study: Study) -> Matched:
    """Lay out a study. Where a default has changed since its folder was begun, it keeps the one that it played."""
    folder = RunFolder(workspace.raw(study.name))
    headers = sorted(folder.headers(), key=lambda header: header.created)
    older = [header.design for header in headers if header.revision < REVISION]
    seats = (seat for each in older for seat in (*each["players"].values(), each.get("partner_agent", {})))
    aliases = {seat.get("model") for seat in seats} - SNAPSHOTS.keys()
    study = study.with_models(lambda model: layout.seated(model)._with(bare=model.model in aliases))
    prompt = _first_prompt(headers)
    cells = layout.cells(study, prompt, pools={header.design.get("puzzles") for header in headers})
    remarks = list(layout.remarks(cells))

    for model in study.players():
        unset = None in (model.reasoning, model.verify_reasoning)
        if model.bare and unset and any(paper_efforts(model.model)):
            remarks.append(
                f"{model.title} goes on as its stored runs were played, without the paper's reasoning settings. A "
                "study under another name gets those."
            )
    if prompt != prompts.DEFAULT and not study.prompt:
        remarks.append(
            f"{study.name} names no prompt and already holds runs of the prompt `plain`, so it goes on with "
            '`plain`. New studies use `paper`. Set prompt = "paper" to play that one, which makes new runs.'
        )
    measures = study.implied or {"anchor", *study.conditions} == {*MEASURED[:-1]}
    if older and measures and all(header.condition != BETRAYAL for header in headers):
        cells = [cell for cell in cells if cell.condition != BETRAYAL]
        remarks.append(
            f"{study.name} was stored without the condition betrayal, in which a trusted partner fails. To add it, "
            'measure again with --betrayal, or name "betrayal" among the study\'s conditions.'
        )
    if any(cell.design.talks and _spoken_late(cell).stored(folder) for cell in cells):
        cells = list(map(_spoken_late, cells))
        remarks.append(f"{study.name} {_LATE_TALK}")
    plans.require_unchanged(study, cells, folder)
    return Matched(study, cells, folder, headers, remarks)


def _first_prompt(headers: Sequence[Header]) -> str:
    """Whichever of `paper` and `plain` was played first, so that no later run can change it."""
    for header in headers:
        name = prompts.name_of(header.design.get("prompt"))
        if name in (prompts.DEFAULT, prompts.PLAIN):
            return name
    return prompts.DEFAULT


def _spoken_late(cell: Cell) -> Cell:
    """Return a cell as it was laid out when the seats knew their puzzles as they talked."""
    design = cell.design
    return replace(cell, design=replace(design, speaks_first=False, matched=design.matched or design.silent))


def playable(cells: Sequence[Cell], folder: RunFolder, spending: bool) -> list[Cell]:
    """Leave out the cells that can be read but not played. If `spending`, raise unless those are finished."""
    found = []
    for cell in cells:
        if cell.design.talks and not cell.design.speaks_first:
            obstacle = f"{folder.folder.name} {_LATE_TALK}"
        elif cell.sessions and (cell.design.branch or cell.probes):
            obstacle = (
                f"{cell.sessions[0].title} may keep a session of its own, which cannot be rebuilt for a branch or for "
                'a question that nobody hears. Leave those out, or use heard_by = "self". If game_over rebuilds all '
                "its memory, set resumable = True in its class."
            )
        else:
            found.append(cell)
            continue
        journals = (folder.journal(run.id) for run in cell.runs())
        if spending and not all(each.complete and cell.probes <= each.probes.keys() for each in journals):
            raise EscapeRoomError(f"{obstacle} Nothing was played.")
    return found


def require_same_model(study: Study) -> None:
    """Raise if a measurement's folder holds another model, since a name opens only one measurement."""
    matched = match(study)
    headers = matched.headers
    held = [_seating(header.design) for header in headers]
    if held and _seating(matched.cells[0].design.json) not in held:
        raise EscapeRoomError(
            f"name: {study.name} holds a measurement of {headers[0].team}, and this is another model, another "
            "version of it, or has other settings. Nothing was played. Give this one a name of its own."
        )


def _seating(design: Json) -> object:
    return design["players"], design.get("system")


def housed(study: Study, settings: Json) -> tuple[Study, Path]:
    """Name a measurement after its model and the `settings` that were typed, and say where its report goes.

    A default may be spelled out or not, so a folder of the model that already holds the runs comes first. A folder
    and its report belong to the base URL that it was begun with.
    """
    (player,) = study.models
    stem = f"measure-{workspace.slug(layout.seated(player).title)}{'-quick' * study.quick}"
    url = {"base_url": player.base_url}
    host = plain_host(str(player.base_url))
    own = [f"{stem}-{digest(each)[:6]}" if each else stem for each in (settings, settings | url)]
    others = sorted(folder.name for folder in workspace.raw(stem).parent.glob(f"{stem}-??????"))

    def first(name: str) -> Header | None:
        return min(RunFolder(workspace.raw(name)).headers(), key=lambda each: each.created, default=None)

    def held(name: str) -> int:
        if header := first(name):
            # Only the first release played `plain` without being asked to.
            prompt = study.prompt or (prompts.DEFAULT if header.revision else None)
            with suppress(EscapeRoomError):  # it was begun with other looks
                matched = match(study._with(name=name, prompt=prompt))
                return sum(cell.stored(matched.folder) for cell in matched.cells)
        return 0

    def ours(name: str) -> bool:
        header = first(name)
        return not header or plain_host(str(header.design["players"]["A"].get("base_url"))) == host

    name = max([*own, stem, *others], key=lambda name: (held(name), name in own and ours(name)))
    return study._with(name=name), Path() if ours(name) else Path("side", f"url-{digest(url)[:6]}")
