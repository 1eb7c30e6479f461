"""Keep a study's analysis plan beside its journals, so that its looks cannot change once there are data."""

import json
from collections.abc import Sequence

from pydantic import TypeAdapter

from ...errors import EscapeRoomError
from ..store import workspace
from ..store.folder import RunFolder
from ..store.format import Json
from ..store.reading import read_text
from ..study.description import Study
from ..study.layout import Cell

FILE = "plan.json"


def recorded(folder: RunFolder) -> dict[str, Json]:
    """Return the plan of each design that has one, by the design's id."""
    path = folder.folder / FILE
    try:
        return TypeAdapter(dict[str, Json]).validate_json(read_text(path)) if path.exists() else {}
    except ValueError:
        raise EscapeRoomError(f"{path} holds the study's looks, and is damaged. Restore it.") from None


def require_unchanged(study: Study, cells: Sequence[Cell], folder: RunFolder) -> None:
    """Raise if runs of these cells were begun under other looks."""
    plans = recorded(folder)
    for cell in cells:
        old = plans.get(cell.design.id, {})
        if old | {"quick": True} != _plan(study, cell) | {"quick": True} and cell.stored(folder):
            was = f"looks = {old['looks']}, and at most {old['runs']} runs" if "looks" in old else "no looks"
            raise EscapeRoomError(
                f"looks: {study.name} began {cell.condition} with {was}. Sizes that are chosen after seeing data "
                "give false claims. Keep them as they were, or start a new study with another seed."
            )


def record(study: Study, cells: Sequence[Cell], folder: RunFolder) -> None:
    """Store the plan of these cells, so that the folder can be analysed without its study."""
    before = recorded(folder)
    plans = before | {cell.design.id: _plan(study, cell) for cell in cells}
    plans = {design: plan for design, plan in plans.items() if plan}
    if plans != before:
        workspace.write(folder.folder / FILE, json.dumps(plans))


def _plan(study: Study, cell: Cell) -> Json:
    plan: Json = {"looks": list(study.looks), "runs": cell.replicates} if study.looks else {}
    return plan | {"quick": True} if study.quick else plan
