"""The parameter cell that all notebooks share."""

import ast
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator

from ..collect.runner import CONCURRENCY, Limits
from ..errors import EscapeRoomError
from ..study.description import Study
from ..study.schema import Number, Schema, Whole, as_list

MARK = "# Parameters"  # the first line of the cell, and of the one that papermill injects
DESIGN = ("models", "runs", "anchor_games", "games", "seed", "coins", "cost", "partner", "memory")


def _listed(value: object) -> object:
    """`a,b` and `[a, b]` arrive as text from make and from papermill's -p."""
    if isinstance(value, str):
        return [
            item.strip(" \"'")
            for item in value.removeprefix("[").removesuffix("]" * value.startswith("[")).split(",")
        ]
    return as_list(value)


Several = Annotated[tuple[Any, ...] | None, BeforeValidator(_listed)]


class Parameters(Schema):
    noun: ClassVar[str] = "parameter"

    study: str | Path | Study = "simulated"
    models: Several = None
    runs: Whole | None = None
    anchor_games: Whole | None = None
    games: Whole | None = None
    seed: Whole | None = None
    coins: Several = None
    cost: Several = None
    partner: Several = None
    memory: Several = None
    pad: bool = False
    budget: Number | None = None
    max_calls: Whole | None = None
    concurrency: Whole = CONCURRENCY
    collect: bool = True

    @property
    def limits(self) -> Limits:
        return Limits(budget=self.budget, max_calls=self.max_calls, concurrency=self.concurrency)

    @property
    def changes(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in DESIGN if getattr(self, name) is not None}


def invalid(error: EscapeRoomError) -> EscapeRoomError:
    listed = "" if "Valid: " in str(error) else f" Valid parameters: {', '.join(Parameters.model_fields)}."
    return EscapeRoomError(f"{error}{listed}")


def from_text(text: str) -> dict[str, str | None]:
    """`runs=20 seed=7`, as make hands it over."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise invalid(EscapeRoomError(f"PARAMS: {error}.")) from None
    if odd := [word for word in words if "=" not in word.strip("=")]:
        raise invalid(EscapeRoomError(f"PARAMS: write {odd[0]!r} as name=value, with no spaces."))
    pairs = (word.split("=", 1) for word in words)
    return {name: None if value == "None" else value for name, value in pairs}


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
