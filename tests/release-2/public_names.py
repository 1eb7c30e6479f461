"""List what a release offers to programs: its Python names, commands, make targets, keys and table columns.

The names.json of each release was made with a checkout of its commit, and never changes:

    PYTHONPATH=CHECKOUT/src python tests/release-2/public_names.py tests/release-2/names.json

The tests import the functions that look at the package, so that they look at it in the same way.
"""

import contextlib
import hashlib
import inspect
import io
import json
import os
import re
import runpy
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from pydantic import BaseModel

import escape_room as er

# These two modules have no `__all__`. These are the names to which the manual and the notebooks point.
UNLISTED = {
    "escape_room.game.solver": ["benchmark", "expected_coins"],
    "escape_room.figures.theme": ["render", "stamp", "style", "wrap"],
}
# The classes of these pages have no public name. These are the attributes that a program reads.
OF_PAGES = {
    "report": ["html", "path", "results", "save"],
    "replay": ["games", "html", "moves", "run", "save"],
}
INHERITED = {*dir(BaseModel), *dir(Exception), "noun", "synonyms", "elsewhere"}  # the last three word errors


def examples():
    """Play a tiny study, and return an object of each kind that a program is handed, under a label."""
    views = []

    class Watcher(er.Agent):
        def choose(self, view):
            views.append(view)
            return er.Verify("Q4") if view.round == 1 else view.best_password()

    report = er.measure("sim:gpt-5.1", runs=2, anchor_games=2)
    er.run(er.Study(name="own", models=[Watcher], conditions=["smooth"], runs=1, games=2))
    view = views[-1]
    keys = {"schedules": {"late": [2]}, "teams": [["sim:truster"] * 3]}
    if "branches" in er.Study.model_fields:
        keys["branches"] = {"blank": {"parent": "late", "at": 3, "forget": "all"}}
    study = er.Study(name="keys", models=["sim:checker"], **keys)
    found = {
        "Results": report.results,
        "Study": study,
        "Notebook": er.Notebook("01_anchor", {}),
        "Observation": view,
        "label": view.labels[0],
        "past game": view.past[0],
        "announcement": view.heard[0],
        "check": view.heard[0].checks[0],
        "model": study.models[0],
        "team": study.teams[0],
        "schedule": study.schedules["late"],
        "report": report,
        "replay": er.replay(report.results.name),
    }
    return found | ({"branch": study.branches["blank"]} if "branches" in keys else {})


def columns(results):
    """The columns of the tables of some results, and of those that the toolkit makes of them."""
    found = {f"results.{name}": getattr(results, name) for name in attributes(results)}
    paid = er.Study(name="paid", models=["openai:gpt-5.1"], conditions=["anchor"], anchor_games=1)
    found["estimate.rows"] = pd.DataFrame(er.estimate(paid).rows)
    if "contrast" in er.__all__:
        smooth, strike = results.select("smooth"), results.select("1-strike")
        last_games = results.select("smooth", "1-strike").query("game == 11")
        both = er.load([results.name, "own"])
        found |= {
            "contrast": er.contrast(strike, smooth),
            "contrast of one side": er.contrast(strike),
            "compare": er.compare(both, *both.models.model),
            "change": er.change(strike[strike.game == 3], strike[strike.game == 2]),
            "rates": er.rates(last_games, "escaped"),
            "log_odds": er.log_odds(last_games, "escaped", reference="smooth"),
            "paper.deltas": er.paper.deltas(),
            "paper.drivers": er.paper.drivers(),
            **{f"validity.shipped {name}": table for name, table in er.validity.shipped().items()},
        }
    return {name: list(table) for name, table in found.items() if isinstance(table, pd.DataFrame)}


def attributes(value):
    return [name for name in dir(value) if not name.startswith("_") and name not in INHERITED]


def parameters(function):
    """A signature as a list of [name, kind] or [name, kind, default]. Anything else gives None."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return None
    return [
        [each.name, each.kind.name, *([] if each.default is each.empty else [repr(each.default)])]
        for each in signature.parameters.values()
    ]


def usage(*words):
    """What the command prints for --help."""
    printed = io.StringIO()
    with (
        patch("sys.argv", ["escape-room", *words, "--help"]),
        contextlib.redirect_stdout(printed),
        contextlib.suppress(SystemExit),
    ):
        runpy.run_module("escape_room", run_name="__main__")
    return printed.getvalue()


def flags(command):
    return sorted(set(re.findall(r"(?<=[ \[])--?[a-z][a-z-]*", usage(command).split("\n\n")[0])))


def checksum(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _names(value, path):
    yield path, None if value is er.Results else parameters(value)  # only the package can construct one
    if inspect.ismodule(value):
        for name in UNLISTED.get(value.__name__) or value.__all__:
            yield from _names(getattr(value, name), f"{path}.{name}")
    elif inspect.isclass(value):
        for name in attributes(value):
            yield f"{path}.{name}", parameters(getattr(value, name))


def _keys(value):
    fields = getattr(type(value), "model_fields", {})
    return {
        name: "required" if field.is_required() else repr(field.get_default(call_default_factory=True))
        for name, field in fields.items()
        if not field.exclude
    }


def _notebook_parameters(path):
    values = {}
    for cell in json.loads(path.read_text())["cells"]:
        if "parameters" in cell["metadata"].get("tags", ()):
            exec("".join(cell["source"]), {}, values)
    return values


def surface(checkout):
    notebooks, found = sorted(checkout.glob("notebooks/*.ipynb")), examples()
    phony = re.search(r"^\.PHONY:(.*)", (checkout / "Makefile").read_text(), re.M)[1]
    return {
        "names": dict(_names(er, "er")),
        "attributes": {
            label: [name for name in attributes(value) if name in OF_PAGES.get(label, [name])]
            for label, value in found.items()
            if label == "Study" or not _keys(value)
        },
        "study keys": {label: _keys(value) for label, value in found.items() if _keys(value)},
        "columns": columns(found["Results"]),
        "commands": {name: flags(name) for name in re.findall(r"^    ([a-z]+)\b", usage(), re.M)},
        "make targets": dict.fromkeys(
            phony.replace("$(NOTEBOOKS)", " ".join(p.stem for p in notebooks)).split()
        ),
        "notebook parameters": {k: v for path in notebooks for k, v in _notebook_parameters(path).items()},
        "notebooks": {path.name: checksum(path) for path in notebooks},
    }


def main(output):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ESCAPE_ROOM_HOME"] = folder
        found = surface(Path(er.__file__).parents[2])
    parts = [
        f'"{part}": {{\n'
        + ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in entries.items())
        + "\n}"
        for part, entries in found.items()
    ]
    Path(output).write_text("{\n" + ",\n".join(parts) + "\n}\n")  # one entry on each line


if __name__ == "__main__":
    main(sys.argv[1])
