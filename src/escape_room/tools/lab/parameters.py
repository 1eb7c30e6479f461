"""Read and check a notebook's parameters: any study key, the limits on spending, and the analysis options."""

import ast
import shlex
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, get_origin

from pydantic import create_model, field_validator

from ...errors import EscapeRoomError
from ...records import digest
from ..collect.runner import CONCURRENCY, Limits
from ..store import workspace
from ..store.reading import look_up, squash
from ..study.description import LIMITS, TEXTS, Study
from ..study.schema import Number, Schema, Whole, as_list

MARK = "# Parameters"  # the first line of the parameter cell, and of the one that papermill injects
# Study keys that count wherever a notebook sets them. The others count in a parameter cell only, because
# notebooks use names such as `conditions` for their own variables. Side folders are named in this order.
_ANYWHERE = (
    *("models", "runs", "anchor_games", "games", "seed"),
    *("coins", "cost", "partner", "memory", "prompt", "solve", "include"),
)
_KEYS = list(dict.fromkeys([*_ANYWHERE, *Study.model_fields]))
_ANALYSIS = {"pad", "scar_threshold"}


class Parameters(Schema):
    """A notebook's parameters. `_WithKeys` adds a field for each study key, where None keeps the study's value."""

    noun: ClassVar[str] = "parameter"
    synonyms: ClassVar[Mapping[str, str]] = Study.synonyms

    study: str | Path | Study = "simulated"
    pad: bool = False
    scar_threshold: Number = 0.5
    budget: Number | None = None
    max_calls: Whole | None = None
    concurrency: Whole = CONCURRENCY
    economy: bool = False
    collect: bool = True

    @property
    def limits(self) -> Limits:
        """The limits on collecting."""
        return Limits(**self.model_dump(include=LIMITS))

    @property
    def changes(self) -> dict[str, Any]:
        """The study keys that are set."""
        return {key: getattr(self, key) for key in _KEYS if getattr(self, key) is not None}

    @property
    def analysis(self) -> dict[str, Any]:
        """The analysis options that differ from their defaults."""
        return self.model_dump(include=_ANALYSIS, exclude_defaults=True)

    @field_validator("study", mode="before")
    @classmethod
    def _one_study(cls, study: object) -> object:
        if not isinstance(study, str | Path | Study | int | float):
            raise ValueError('Name one study, such as "simulated" or a study file. `include` adds others')
        return str(study) if isinstance(study, int | float) else study  # papermill reads 2026 as a number

    @field_validator(*_KEYS, mode="before", check_fields=False)
    @classmethod
    def _from_text(cls, value: Any, about: Any) -> object:
        """Read the text that make and papermill's -p give: a list or table in TOML, or `a,b` for a list."""
        key = about.field_name
        if isinstance(value, str) and value.startswith(("[", "{")):
            with suppress(tomllib.TOMLDecodeError):
                value = tomllib.loads(f"value = {value}")["value"]
        if key != "prompt" and (key in TEXTS or get_origin(Study.model_fields[key].annotation) is not tuple):
            return value
        if isinstance(value, str):
            inside = value[1:].removesuffix("]") if value.startswith("[") else value
            value = [item.strip(" \"'") for item in inside.split(",")]
        listed: Any = as_list(value)
        return None if listed is None else tuple(listed)


_FIELDS: dict[str, Any] = dict.fromkeys(_KEYS, (Any, None))
_WithKeys = create_model("Parameters", __base__=Parameters, **_FIELDS)


def invalid(error: object) -> EscapeRoomError:
    """Return an error that also lists the valid parameters."""
    listed = "" if "Valid: " in str(error) else f" Valid parameters: {', '.join(_WithKeys.model_fields)}."
    return EscapeRoomError(f"{error}{listed}")


def checked(values: Mapping[str, Any]) -> Parameters:
    """Check the parameters' names, and read their values. The study checks those of its own keys."""
    try:
        return _WithKeys(**values)
    except EscapeRoomError as error:
        raise invalid(error) from None


def from_text(text: str) -> dict[str, str | None]:
    """Split `runs=20 seed=7`, as make hands it over, into names and values."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise invalid(f"PARAMS: {error}.") from None
    if odd := [word for word in words if "=" not in word.strip("=")]:
        raise invalid(f"PARAMS: write {odd[0]!r} as name=value, with no spaces.")
    pairs = dict(word.split("=", 1) for word in words)
    if any(squash(name) == "memory" and value == "None" for name, value in pairs.items()):
        raise invalid("PARAMS: memory=None is ambiguous. Write memory=none for no memory, or leave it out.")
    return {name: None if value == "None" else value for name, value in pairs.items()}


def from_namespace(namespace: Mapping[str, Any], by_hand: bool) -> dict[str, Any]:
    """Pick the parameters from a kernel's variables. Any other mapping holds parameters only.

    Everything that a parameter cell assigns counts, so that a misspelt name is an error. By hand, only the
    latest run of that cell counts. The names that a notebook may have reused since are evaluated again.
    """
    if "In" not in namespace:
        return dict(namespace)
    values = {name: namespace[name] for name in (*Parameters.model_fields, *_ANYWHERE) if name in namespace}
    cells, live = [source for source in namespace["In"] if source.startswith(MARK)], set(values)
    for node in ast.parse("\n".join(cells[-1:] if by_hand else cells)).body:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            name = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
            if name.isidentifier() and name not in live and "PAPERMILL" not in name:
                values[name] = eval(ast.unparse(node.value), dict(namespace))
    return values


def applied(standard: Study | Path, changes: dict[str, Any]) -> Study | Path:
    """Return the study with these keys changed. Of a folder of recorded runs, only `models` can be picked."""
    if isinstance(standard, Path):
        if fixed := changes.keys() - {"models"}:
            raise invalid(f"{min(fixed)}: {standard.name} holds recorded runs only, so this cannot change.")
        return standard
    if "models" in changes:
        # A name picks one of the study's own, with its settings, or brings in a new model.
        own, teams = {m.title: m for m in standard.models}, {t.title: t for t in standard.teams}
        aliases = {title: model.model for title, model in own.items()}
        asked = [(look_up("model", each, [*own, *teams], aliases), each) for each in changes["models"]]
        for key, each in asked:
            if key is None and look_up("model", f"sim:{each}", own, aliases):
                raise EscapeRoomError(
                    f"models: did you mean 'sim:{each}', this study's offline stand-in? The real model is paid for, "
                    f"and is named with its provider. Valid: {', '.join(own)}."
                )
        changes = {"teams": [teams[key] for key, _ in asked if key in teams]} | changes
        changes["models"] = [own[key] if key else each for key, each in asked if key not in teams]
    try:
        return standard.changed(**changes)
    except EscapeRoomError as error:
        raise invalid(error) from None


def side_name(changes: Mapping[str, Any]) -> str:
    """Name the folder of a side run after its parameters, as in runs-20-seed-7."""
    values = ("+".join(map(str, each)) if isinstance(each, tuple) else each for each in changes.values())
    text = " ".join(map("{} {}".format, changes, values))
    plain = workspace.slug(text)
    return plain if plain == text.replace(" ", "-") else f"{plain}-{digest(text)[:6]}"
