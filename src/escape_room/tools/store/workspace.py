"""Where things are written, and how."""

import io
import os
import re
import tomllib
import unicodedata
import uuid
from pathlib import Path

from ...errors import EscapeRoomError
from .reading import read_text


def root() -> Path:
    """The enclosing checkout, or else the current folder. ESCAPE_ROOM_HOME overrides both."""
    if home := os.environ.get("ESCAPE_ROOM_HOME"):
        return Path(home).resolve()
    here = Path.cwd()
    return next((folder for folder in (here, *here.parents) if _is_checkout(folder)), here)


def _is_checkout(folder: Path) -> bool:
    try:
        project = tomllib.loads((folder / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        return bool(project["name"] == "escape-room")
    except (OSError, ValueError, KeyError, RecursionError):
        return False


def locate(path: str | Path) -> Path:
    """A path that the user typed: relative to the current folder, or else to the root."""
    path = Path(path).expanduser()
    return path if path.exists() or not (root() / path).exists() else root() / path


def shown(path: Path) -> str:
    """Spell a path for a message, from the current folder if it is below that."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def valid_name(name: str) -> str:
    """Return a study's name, unless it cannot name a folder or could leave the data folder."""
    if not re.fullmatch(r"\w[\w .+-]{0,99}", unicodedata.normalize("NFC", name)) or name.endswith((".", " ")):
        raise EscapeRoomError(
            f"name: {name!r} cannot name a study's folder. Use up to 100 letters, digits, spaces, dots "
            f"and dashes, as in {slug(name) or 'mine'!r}."
        )
    return name


def slug(text: str) -> str:
    """Turn any text into a name that a folder can have."""
    return re.sub(r"[^\w.+]+", "-", unicodedata.normalize("NFC", text))[:80].strip("-.+")


def raw(study: str) -> Path:
    """The folder of a study's journals."""
    return root() / "data" / "raw" / valid_name(study)


def processed(study: str) -> Path:
    """The folder of a study's tables."""
    return root() / "data" / "processed" / valid_name(study)


def figures(study: str) -> Path:
    """The folder of a study's figures."""
    return root() / "figures" / valid_name(study)


def write(path: Path, content: str | bytes) -> Path:
    """Replace a file in one step, so that no reader ever sees half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        temporary.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
        return temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def load_env() -> None:
    """Add the root's `.env` to the environment. Variables that are already set win."""
    from dotenv import dotenv_values

    path = root() / ".env"
    if path.is_file():
        stream = io.StringIO(read_text(path, secret=True))
        for name, value in dotenv_values(stream=stream, interpolate=False).items():
            if value and value.strip() and not os.environ.get(name.upper()):
                os.environ[name.upper()] = value.strip()
