"""Which of a notebook's variables were made from results that have since been replaced.

Cells can be run in any order, so a table may outlive the results that it came from. The kernel keeps the
source of every cell that it has run, and following the names through those shows what each was made from.
"""

import ast
from collections.abc import Mapping, Sequence, Set
from functools import cache


def outdated(cells: Sequence[str], states: Mapping[int, str], now: str, timeless: Set[str]) -> list[str]:
    """The names that the last cell reads, and that stem from results in another state than `now`.

    `states` holds, for each cell that collected, the state of the results that it got. `timeless` names never
    go out of date.
    """
    origins: dict[str, set[str | None]] = {}
    stale: list[str] = []
    for index, source in enumerate(cells):
        stale = []
        for reads, writes, calls in _statements(source):
            stale += [name for name in sorted(reads) if origins.get(name, set()) - {now}]
            origin = {state for name in reads for state in origins.get(name, ())}
            if "lab.collect" in calls or (calls and index in states):
                origin.add(states.get(index))  # None if it was interrupted
            origins |= dict.fromkeys(writes - timeless, origin)
    return list(dict.fromkeys(stale))


@cache
def _statements(source: str) -> list[tuple[set[str], set[str], set[str]]]:
    """For each statement: the names that it reads, those that it sets, and what it calls."""
    try:
        statements = ast.parse(source).body
    except SyntaxError:
        return []
    found = []
    for statement in statements:
        inside: ast.AST
        if isinstance(statement, ast.Assign):
            inside = statement.value
            writes = {name for target in statement.targets for name in _names(target, ast.Store)}
        elif isinstance(statement, ast.FunctionDef):
            inside, writes = statement, {statement.name}
        else:
            inside, writes = (
                statement,
                set() if isinstance(statement, ast.Expr) else _names(statement, ast.Store),
            )
        local = _names(inside, ast.Store) | {
            node.arg for node in ast.walk(inside) if isinstance(node, ast.arg)
        }
        calls = {ast.unparse(node.func) for node in ast.walk(inside) if isinstance(node, ast.Call)}
        found.append(
            (
                _names(inside, ast.Load) - local,
                writes,
                set() if isinstance(statement, ast.FunctionDef) else calls,
            )
        )
    return found


def _names(tree: ast.AST, use: type) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, use)}
