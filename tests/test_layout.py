"""The package's layout: a core that stands alone, and folders whose imports run one way."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest
from helpers import REPOSITORY

import escape_room as er
from escape_room.errors import PACKAGE

# Each may import only from the core, and from the parts before its own.
TOOLS = ["store", "providers", "players", "study", "money", "collect", "published", "analysis", "figures"]
TOOLS += ["pages", "pipeline", "api", "lab", "validity", "cli"]
STRANGERS = {
    "providers": {"game", "match"},
    "money": {"pandas", "openai", "anthropic", "google"},
    "collect": {"pandas"},
    "store": {"pandas", "numpy"},
    "analysis": {"providers", "money", "collect", "match"},
    "figures": {"providers", "money", "collect", "match"},
    "pages": {"providers", "money", "collect", "match"},
}
FILES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imports(path, package=None):
    """Every module that a file imports, inside functions and for type checking too."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            home = resolve_name("." * node.level + (node.module or ""), package)
            yield from (name if (name := f"{home}.{alias.name}") in FILES else home for alias in node.names)


def imported_by(module):
    path = FILES[module]
    return set(imports(path, module if path.stem == "__init__" else module.rpartition(".")[0]))


def part(module):
    """The file of the core, the folder of tools/ or the library that a module belongs to."""
    return module.removeprefix("escape_room.").removeprefix("tools.").partition(".")[0]


def test_the_top_level_holds_the_game_and_its_agents_alone():
    shown = {path.name for path in PACKAGE.iterdir() if not path.name.startswith("__")} - {"py.typed"}
    files = {"game.py", "records.py", "agents.py", "llm.py", "match.py", "solver.py", "errors.py"}
    assert shown == {*files, "text", "tools"}


@pytest.mark.parametrize("module", [name for name in FILES if part(name) not in ("escape_room", "__main__")])
def test_imports_run_one_way(module):
    own = part(module)
    later = TOOLS[TOOLS.index(own) + 1 :] if own in TOOLS else TOOLS
    assert not set(map(part, imported_by(module))) & {*later, *STRANGERS.get(own, ())}


def test_no_files_import_each_other():
    graph = {
        module: imported_by(module) & FILES.keys() - {module} for module in FILES if module != "escape_room"
    }
    assert set(TopologicalSorter(graph).static_order()) >= graph.keys()


def test_no_test_module_imports_another():
    for path in (REPOSITORY / "tests").rglob("*.py"):
        assert not [name for name in imports(path) if name.startswith("test_")], path


def test_a_match_loads_no_tool_no_pandas_and_no_sdk():
    script = """
import sys
import escape_room as er
games = er.Match([lambda prompt: "DECISION: Verify: Q4", "sim:checker", "sim:truster"], wrong=[1], games=2).play()
heavy = {"escape_room.tools", "pandas", "numpy", "pydantic", "openai", "anthropic", "google.genai"}
print(len(games), sorted(heavy & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "2 []", done.stderr


def test_every_public_name_loads():
    assert all(getattr(er, name) for name in er.__all__)
