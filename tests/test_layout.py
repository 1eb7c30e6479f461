"""The package's layout: a core that stands alone, and folders whose imports run one way."""

import ast
import subprocess
import sys

import escape_room as er
from escape_room.errors import PACKAGE

# Each may import only from the layers before its own.
CORE = ["game", "errors", "solver", "records", "agents", "replies", "prompts", "llm", "seats", "match"]
LAYERS = [*CORE, "store", "providers", "players", "study", "collect", "published", "analysis"]
LAYERS += ["figures", "pages", "lab", "api", "validity", "cli"]
STRANGERS = {
    "providers": {"game", "match"},
    "analysis": {"providers", "collect", "match"},
    "figures": {"providers", "collect", "match"},
}


def parsed(path):
    return ast.parse(path.read_text(encoding="utf-8"))


def imported(path):
    depth = len(path.relative_to(PACKAGE).parts)
    for node in ast.walk(parsed(path)):
        if isinstance(node, ast.ImportFrom) and node.level == depth:
            yield from [node.module.split(".")[0]] if node.module else [alias.name for alias in node.names]


def test_the_top_level_holds_the_core_and_the_interface_alone():
    assert {path.stem for path in PACKAGE.glob("*.py")} == {"__init__", "__main__", "api", *CORE}


def test_imports_run_one_way():
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        if not layer.startswith("__"):
            allowed = set(LAYERS[: LAYERS.index(layer) + 1]) - STRANGERS.get(layer, set())
            assert set(imported(path)) <= allowed, path


def test_a_copy_of_the_core_plays_without_the_folders_pandas_or_an_sdk(home):
    copy = home / "my_game"
    (copy / "templates").mkdir(parents=True)
    for path in [*(PACKAGE / f"{name}.py" for name in CORE), *PACKAGE.glob("templates/*")]:
        (copy / path.relative_to(PACKAGE)).write_bytes(path.read_bytes())
    script = """
import sys
from my_game.match import Match
games = Match([lambda prompt: "DECISION: Verify: Q4", "sim:checker", "sim:truster"], wrong=[1], games=2).play()
heavy = {"escape_room", "pandas", "numpy", "pydantic", "openai", "anthropic", "google.genai"}
print(len(games), sorted(heavy & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "2 []", done.stderr


def test_no_module_hides_a_public_name():
    modules = {path.stem for path in PACKAGE.rglob("*.py")}
    assert not modules & {"play", "run", "load", "measure", "compare"}
    assert all(getattr(er, name) for name in er.__all__)
