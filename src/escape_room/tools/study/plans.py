"""Keep a study's analysis plan beside its journals, so that its looks cannot change once there are data."""

import json
from collections.abc import Sequence

from pydantic import TypeAdapter

from ...errors import EscapeRoomError
from ..store import workspace
from ..store.folder import RunFolder
from ..store.format import Json
from ..store.reading import read_text
from .description import Study
from .layout import Cell

FILE = "plan.json"


def recorded(folder: RunFolder) -> dict[str, Json]:
    """Return the plan of each design that has one, by the design's id."""
    path = folder.folder / FILE
    try:
        return TypeAdapter(dict[str, Json]).validate_json(read_text(path)) if path.exists() else {}
    except ValueError:
        raise EscapeRoomError(f"{path} holds the study's looks, and is damaged. Restore it.") from None


def require_unchanged(study: Study, cells: Sequence[Cell], folder: RunFolder, record: bool = False) -> None:
    """Raise if runs of these cells were begun under other looks. With `record`, store the study's plan."""
    before = recorded(folder)
    plans = dict(before)
    for cell in cells:
        old = plans.pop(cell.design.id, {})
        new: Json = {"looks": list(study.looks), "runs": cell.replicates} if study.looks else {}
        changed = any(old.get(key) != new.get(key) for key in ("looks", "runs"))
        if changed and any(run.id in folder.files for run in cell.runs()):
            was = f"looks = {old['looks']}, and at most {old['runs']} runs" if "looks" in old else "no looks"
            raise EscapeRoomError(
                f"looks: {study.name} began {cell.condition} with {was}. Sizes that are chosen after seeing data "
                "give false claims. Keep them as they were, or start a new study with another seed."
            )
        if new := new | ({"quick": True} if study.quick else {}):
            plans[cell.design.id] = new
    if record and plans != before:
        workspace.write(folder.folder / FILE, json.dumps(plans))
