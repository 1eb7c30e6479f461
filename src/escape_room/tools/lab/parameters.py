"""Read and check a notebook's parameters: any study key, the limits on spending, and the analysis options."""

import ast
import shlex
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, get_origin

from pydantic import create_model, field_validator

from ...errors import EscapeRoomError
from ...records import digest
from ..collect.runner import CONCURRENCY, Limits
from ..store import workspace
from ..store.reading import look_up, squash
from ..study.description import LIMITS, TEXTS, Study, Team
from ..study.schema import Number, Schema, Whole, as_list

MARK = "# Parameters"  # the first line of the parameter cell, and of the one that papermill injects
_KEYS = [name for name, field in Study.model_fields.items() if field.repr]


class Parameters(Schema):
    """A notebook's parameters. `_WithKeys` adds a field for each study key, where None keeps the study's value."""

    noun: ClassVar[str] = "parameter"

    study: Any = "simulated"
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
        return {key: value for key, value in self if key in _KEYS and value is not None}

    @property
    def analysis(self) -> dict[str, Any]:
        """The analysis options that differ from their defaults."""
        return self.model_dump(include={"pad", "scar_threshold"}, exclude_defaults=True)

    @field_validator(*_KEYS, mode="before", check_fields=False)
    @classmethod
    def _from_text(cls, value: Any, about: Any) -> object:
        """Read the text that make and papermill's -p give: a list or table in TOML, or `a,b` for a list."""
        key = about.field_name
        if isinstance(value, str) and value.startswith(("[", "{")):
            with suppress(tomllib.TOMLDecodeError):
                value = tomllib.loads(f"value = {value}")["value"]
        is_list = key not in TEXTS and get_origin(Study.model_fields[key].annotation) is tuple
        if isinstance(value, str) and (is_list or key == "prompt"):
            return [item.strip(" \"'") for item in value.removeprefix("[").removesuffix("]").split(",")]
        if is_list and value is not None:
            return as_list(value)
        return value


_FIELDS: dict[str, Any] = dict.fromkeys(_KEYS, (Any, None))
_WithKeys = create_model("Parameters", __base__=Parameters, **_FIELDS)


def _invalid(error: object) -> EscapeRoomError:
    """Return an error that also lists the valid parameters."""
    listed = "" if "Valid: " in str(error) else f" Valid parameters: {', '.join(_WithKeys.model_fields)}."
    return EscapeRoomError(f"{error}{listed}")


def checked(values: Mapping[str, Any]) -> Parameters:
    """Check the parameters' names, and read their values. The study checks those of its own keys."""
    try:
        return _WithKeys(**values)
    except EscapeRoomError as error:
        raise _invalid(error) from None


def from_text(text: str) -> dict[str, str | None]:
    """Split `runs=20 seed=7`, as make hands it over, into names and values."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise _invalid(f"PARAMS: {error}.") from None
    values = {}
    for word in words:
        name, _, value = word.partition("=")
        if not value:
            raise _invalid(f"PARAMS: write {word!r} as name=value, with no spaces.")
        if squash(name) == "memory" and value == "None":
            raise _invalid(
                "PARAMS: memory=None is ambiguous. Write memory=none for no memory, or leave it out."
            )
        values[name] = None if value == "None" else value
    return values


def from_cells(runs: Sequence[str], namespace: Mapping[str, Any], by_hand: bool = False) -> dict[str, Any]:
    """Return all that these runs of parameter cells assign, so that a misspelt name is an error.

    By hand, a run replaces the earlier ones. The cell that papermill injects only adds to the notebook's own, from
    which it differs in having no comments. A notebook may have reused the names, so they are evaluated again.
    """
    if not runs:
        raise EscapeRoomError(f"Run the parameter cell first. Its first line must be: {MARK}")
    if by_hand:
        injected = [source.count("#") > 1 for source in runs[-2:]] == [True, False]
        runs = runs[-2:] if injected else runs[-1:]
    values: dict[str, Any] = {}
    for node in ast.parse("\n".join(runs)).body:
        if not isinstance(node, ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef | ast.Expr):
            exec(ast.unparse(node), dict(namespace), values)
    return {name: value for name, value in values.items() if not name.startswith(("_", "PAPERMILL"))}


def applied(standard: Study | Path, changes: dict[str, Any]) -> Study | Path:
    """Return the study with these keys changed. Of a folder of recorded runs, only `models` can be picked."""
    if isinstance(standard, Path):
        if fixed := changes.keys() - {"models"}:
            raise _invalid(f"{min(fixed)}: {standard.name} holds recorded runs only, so this cannot change.")
        return standard
    if "models" in changes:
        # A name picks one of the study's own, with its settings, or brings in a new model.
        own = {model.title: model for model in standard.models}
        teams = {team.title: team for team in standard.teams}
        aliases = {title: model.model for title, model in own.items()}
        picked = []
        for each in changes["models"]:
            key = look_up("model", each, own | teams, aliases)
            if not key and look_up("model", f"sim:{each}", own, aliases):
                raise EscapeRoomError(
                    f"models: did you mean 'sim:{each}', this study's offline stand-in? The real model is paid for, "
                    f"and is named with its provider. Valid: {', '.join(own)}."
                )
            picked.append((own | teams)[key] if key else each)
        models = [each for each in picked if not isinstance(each, Team)]
        changes = (
            {"teams": [each for each in picked if isinstance(each, Team)]} | changes | {"models": models}
        )
    try:
        return standard.changed(**changes)
    except EscapeRoomError as error:
        raise _invalid(error) from None


def side_name(changes: Mapping[str, Any]) -> str:
    """Name the folder of a side run after its parameters, as in runs-20-seed-7."""
    text = " ".join(f"{key} {_spelled(value)}" for key, value in changes.items())
    plain = workspace.slug(text)
    return plain if plain == text.replace(" ", "-") else f"{plain}-{digest(text)[:6]}"


def _spelled(value: object) -> str:
    if isinstance(value, list | tuple | range):
        return "+".join(map(_spelled, value))
    return str(getattr(value, "__name__", value))
