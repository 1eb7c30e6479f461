"""Find a study by its name or its file, and keep its description beside its tables."""

import json
import tomllib
from pathlib import Path

from ..errors import EscapeRoomError, unknown
from ..store import workspace
from ..store.reading import read_text, squash
from .description import PUBLISHED, Study
from .players import Model

SAVED = "study.json"
StudyLike = str | Path | Study


def builtin() -> dict[str, Path]:
    return {path.stem: path for path in sorted((workspace.PACKAGE / "study" / "builtin").glob("*.toml"))}


def find(study: StudyLike) -> Study | Path:
    """A study to play, or a folder of journals that can only be read, such as imported logs."""
    if isinstance(study, Study):
        return study
    name = str(study).strip()
    path = workspace.locate(name)
    if path.is_file() or path.suffix.lower() == ".toml":
        return _read(path)
    if name.lower() in builtin():
        return _read(builtin()[name.lower()])
    if path.is_dir() and any(path.glob("*.jsonl")):
        return path.resolve()
    stored = {folder.name: folder for folder in (workspace.root() / "data" / "raw").glob("*/")}
    name = next(
        (known for known in (name, *stored) if known in stored and known.lower() == name.lower()), name
    )
    if name in stored and (workspace.processed(name) / SAVED).is_file():
        return Study(**json.loads(read_text(workspace.processed(name) / SAVED)))
    if name in stored and any(stored[name].glob("*.jsonl")):
        return stored[name]
    if name.lower() == PUBLISHED:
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
    if any(model.agent for team in study.lineups() for model in team.seats):
        path.unlink(missing_ok=True)  # a class given as an object cannot be written down
    else:
        workspace.write(path, study.model_dump_json(indent=1))


def _read(path: Path) -> Study:
    text = read_text(path)
    try:
        table = tomllib.loads(text)
        if not any(squash(key) == "name" for key in table):
            table["name"] = workspace.slug(path.stem)
        return _beside(Study(**table), path.resolve().parent)
    except (tomllib.TOMLDecodeError, EscapeRoomError) as error:
        raise EscapeRoomError(f"{path}: {error}") from None


def _beside(study: Study, folder: Path) -> Study:
    """Paths in a study file are relative to that file."""

    def place(model: Model) -> Model:
        file, _, name = model.name.rpartition(":")
        in_a_file = model.provider == "python" and file.endswith(".py")
        return model.changed(model=f"python:{folder / file}:{name}") if in_a_file else model

    return study.changed(
        models=[place(model) for model in study.models],
        teams=[{"seats": list(map(place, team.seats)), "label": team.label} for team in study.teams],
        include=[str(folder / name) if (folder / name).is_file() else name for name in study.include],
        puzzles=study.puzzles and folder / study.puzzles.expanduser(),
        prompt=study.prompt and folder / study.prompt.expanduser(),
    )
