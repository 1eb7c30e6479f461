"""Find a study by its name or its file, and keep its description beside its tables."""

import json
import os
import reprlib
import tomllib
from numbers import Integral
from pathlib import Path

from ...errors import PACKAGE, EscapeRoomError, unknown
from ..store import workspace
from ..store.reading import parse, read_text, squash
from .description import PUBLISHED, Study

SAVED = "study.json"
StudyLike = str | Path | Study


def builtin() -> dict[str, Path]:
    """Return the files of the built-in studies, by name."""
    return {path.stem: path for path in sorted((PACKAGE / "tools" / "study" / "builtin").glob("*.toml"))}


def find(study: StudyLike) -> Study | Path:
    """A study to play, or a folder of journals that can only be read, such as imported logs."""
    if isinstance(study, Study):
        return study
    name = _name(study)
    path = workspace.locate(name)
    if path.is_file() or path.suffix.lower() == ".toml":
        return _read(path)
    if file := builtin().get(name.lower()):
        return _read(file)
    if path.is_dir() and any(path.glob("*.jsonl")):
        return path.resolve()
    stored = {folder.name: folder for folder in (workspace.root() / "data" / "raw").glob("*/")}
    if folder := stored.get(name):
        if (saved := workspace.processed(name) / SAVED).is_file():
            return _saved(saved)
        if any(folder.glob("*.jsonl")):
            return folder
    if name == PUBLISHED:
        raise EscapeRoomError("The published logs are not imported yet. Get them with: make published-logs")
    raise unknown("study", name, dict.fromkeys([*builtin(), PUBLISHED, *stored]))


def load_study(study: StudyLike) -> Study:
    """A built-in study by name, or a study file."""
    found = find(study)
    if isinstance(found, Path):
        raise EscapeRoomError(f"{study} holds recorded runs only. There is nothing to play.")
    return found


def save(study: Study) -> None:
    """Keep the description beside the tables, so that the study can be opened by its name."""
    path = workspace.processed(study.name) / SAVED
    if study.has_objects():
        path.unlink(missing_ok=True)  # a class given as an object cannot be written down
    else:
        workspace.write(path, study.model_dump_json(indent=1))


def _name(study: object) -> str:
    """A year such as 2026 arrives as a number from a notebook's parameters, and is a name all the same."""
    name = str(study).strip() if isinstance(study, str | os.PathLike | Integral) else ""
    too_long = len(name) >= 4096 or any(len(part.encode(errors="replace")) > 255 for part in Path(name).parts)
    if not name or too_long or isinstance(study, bool):
        raise EscapeRoomError(
            f"study: {reprlib.repr(study)} does not name a study. Give a name in quotes, such as 'simulated', "
            "the path of a study file, or an escape_room.Study."
        )
    return name


def _saved(path: Path) -> Study:
    """Read a kept description. Its folder may have been renamed since, and the project moved."""
    text = read_text(path)
    try:
        return Study(**parse(text, json.loads) | {"name": path.parent.name}).with_paths(_moved)
    except (ValueError, TypeError, EscapeRoomError) as error:
        raise EscapeRoomError(f"{path} is damaged ({error}). Run the study from its own file.") from None


def _moved(path: Path) -> Path:
    """Find a file that is gone from its absolute path: the longest end of that path that the project holds."""
    if path.exists() or not path.is_absolute():
        return path
    ends = (workspace.root().joinpath(*path.parts[start:]) for start in range(1, len(path.parts)))
    return next(filter(Path.exists, ends), path)


def _read(path: Path) -> Study:
    text = read_text(path)
    try:
        table = parse(text, tomllib.loads)
        if not any(squash(key) == "name" for key in table):
            table["name"] = workspace.slug(path.stem)
        return Study(**table).with_paths(path.resolve().parent.joinpath)
    except tomllib.TOMLDecodeError as error:
        raise EscapeRoomError(
            f"{path}: {error}. A study file is TOML: text goes in straight quotes, and a path is written "
            "with /, not \\."
        ) from None
    except (ValueError, EscapeRoomError) as error:
        raise EscapeRoomError(f"{path}: {error}") from None
