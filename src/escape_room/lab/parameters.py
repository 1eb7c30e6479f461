"""The parameter cell that all notebooks share."""

import ast
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator

from ..collect.runner import CONCURRENCY, Limits
from ..errors import EscapeRoomError
from ..records import digest
from ..store import workspace
from ..store.reading import squash
from ..study.description import Study
from ..study.schema import Number, Schema, Whole, as_list

MARK = "# Parameters"  # the first line of the cell, and of the one that papermill injects
DESIGN = (
    "models",
    "runs",
    "anchor_games",
    "games",
    "seed",
    "coins",
    "cost",
    "partner",
    "memory",
    "prompt",
    "solve",
    "include",
)


def _listed(value: object) -> object:
    """`a,b` and `[a, b]` arrive as text from make and from papermill's -p."""
    if isinstance(value, str):
        inside = value[1:].removesuffix("]") if value.startswith("[") else value
        return [item.strip(" \"'") for item in inside.split(",")]
    return as_list(value)


def _named(study: object) -> object:
    """papermill's -p turns a name such as 2026 into a number."""
    if isinstance(study, str | Path | Study):
        return study
    if isinstance(study, int | float):
        return str(study)
    raise ValueError(
        'Name one study, such as "simulated", "published" or a study file. `include` adds others'
    )


Several = Annotated[tuple[Any, ...] | None, BeforeValidator(_listed)]


class Parameters(Schema):
    noun: ClassVar[str] = "parameter"

    study: Annotated[str | Path | Study, BeforeValidator(_named)] = "simulated"
    models: Several = None
    runs: Whole | None = None
    anchor_games: Whole | None = None
    games: Whole | None = None
    seed: Whole | None = None
    coins: Several = None
    cost: Several = None
    partner: Several = None
    memory: Several = None
    prompt: Several = None
    solve: str | None = None
    include: Several = None
    pad: bool = False
    budget: Number | None = None
    max_calls: Whole | None = None
    concurrency: Whole = CONCURRENCY
    economy: bool = False
    collect: bool = True

    @property
    def limits(self) -> Limits:
        return Limits(
            budget=self.budget, max_calls=self.max_calls, concurrency=self.concurrency, economy=self.economy
        )

    @property
    def changes(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in DESIGN if getattr(self, name) is not None}


def invalid(error: EscapeRoomError) -> EscapeRoomError:
    listed = "" if "Valid: " in str(error) else f" Valid parameters: {', '.join(Parameters.model_fields)}."
    return EscapeRoomError(f"{error}{listed}")


def checked(values: Mapping[str, Any]) -> Parameters:
    try:
        return Parameters(**values)
    except EscapeRoomError as error:
        raise invalid(error) from None


def from_text(text: str) -> dict[str, str | None]:
    """`runs=20 seed=7`, as make hands it over."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise invalid(EscapeRoomError(f"PARAMS: {error}.")) from None
    if odd := [word for word in words if "=" not in word.strip("=")]:
        raise invalid(EscapeRoomError(f"PARAMS: write {odd[0]!r} as name=value, with no spaces."))
    pairs = dict(word.split("=", 1) for word in words)
    if any(squash(name) == "memory" and value == "None" for name, value in pairs.items()):
        raise invalid(
            EscapeRoomError(
                "PARAMS: memory=None is ambiguous. Write memory=none for no memory, or leave it out."
            )
        )
    return {name: None if value == "None" else value for name, value in pairs.items()}


def from_namespace(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """In a kernel: the known names, and whatever else the last parameter cell set, so that a typo shows."""
    if "In" not in namespace:
        return dict(namespace)
    cell = next((source for source in reversed(namespace["In"]) if source.startswith(MARK)), "")
    nodes = ast.walk(ast.parse(cell))
    assigned = [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
    known = Parameters.model_fields
    return {
        name: namespace[name] for name in (*known, *assigned) if name in namespace and "PAPERMILL" not in name
    }


def applied(standard: Study | Path, changes: dict[str, Any]) -> Study | Path:
    """The study that these parameters make of a standard one."""
    if isinstance(standard, Path):
        if fixed := changes.keys() - {"models"}:
            raise EscapeRoomError(
                f"{min(fixed)}: {standard.name} holds recorded runs only, so this cannot change."
            )
        return standard
    if "models" in changes:
        # A name picks one of the study's own, with its settings, or brings in a new model.
        own = {squash(name): model for model in standard.models for name in (model.model, model.title)}
        teams = {squash(team.title): team for team in standard.teams}
        asked = [(squash(each), each) for each in changes["models"]]
        for key, each in asked:
            if key not in own and squash(f"sim:{each}") in own:
                raise EscapeRoomError(
                    f"models: did you mean 'sim:{each}', this study's offline stand-in? The real model is paid for, "
                    f"and is named with its provider."
                    f" Valid: {', '.join(m.title for m in standard.models)}."
                )
        changes = changes | {
            "models": [own.get(key, each) for key, each in asked if key not in teams],
            "teams": [teams[key] for key, _ in asked if key in teams],
        }
    return standard.changed(**changes)


def side_name(changes: Mapping[str, Any]) -> str:
    """The folder of a side run, such as runs-20-seed-7."""
    values = {
        name: "+".join(map(str, each)) if isinstance(each, tuple) else each for name, each in changes.items()
    }
    text = " ".join(f"{name} {value}" for name, value in values.items())
    plain = workspace.slug(text)
    return plain if plain == text.replace(" ", "-") else f"{plain}-{digest(text)[:6]}"
