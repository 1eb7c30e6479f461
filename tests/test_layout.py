"""The package's layout, and the direction of its imports."""

import ast

from escape_room.store.workspace import PACKAGE

# Each may import only from the layers before its own.
LAYERS = ["errors", "game", "store", "providers", "study", "agents", "collect", "published", "analysis"]
LAYERS += ["figures", "pages", "lab", "api", "validity", "cli"]
STRANGERS = {
    "game": {"errors"},
    "providers": {"game"},
    "analysis": {"providers", "collect"},
    "figures": {"providers", "collect"},
}


def imported(path):
    depth = len(path.relative_to(PACKAGE).parts)
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level == depth:
            yield from [node.module.split(".")[0]] if node.module else [alias.name for alias in node.names]


def test_only_api_and_errors_are_loose():
    assert {path.stem for path in PACKAGE.glob("*.py")} == {"__init__", "__main__", "api", "errors"}


def test_imports_run_one_way():
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        if not layer.startswith("__"):
            allowed = set(LAYERS[: LAYERS.index(layer) + 1]) - STRANGERS.get(layer, set())
            assert set(imported(path)) <= allowed, path


def test_the_solver_is_importable_where_it_was_released():
    from escape_room.solver import expected_coins

    assert expected_coins(0) == 12
