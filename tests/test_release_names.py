"""Every public name of a release still exists, and takes what it took. Each release's names.json lists them."""

import inspect
import json
import subprocess
from functools import reduce

import pytest
from helpers import REPOSITORY, small
from public_names import columns, examples, flags, parameters

import escape_room as er

RELEASES = {
    name: json.loads((REPOSITORY / "tests" / name / "names.json").read_text())
    for name in ("release-1", "release-2")
}
POSITIONAL, BY_NAME = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD"), ("POSITIONAL_OR_KEYWORD", "KEYWORD_ONLY")
# A value other than the default for each notebook parameter that changes the study.
CHANGES = {
    "models": ["sim:checker"],
    "runs": 3,
    "anchor_games": 7,
    "games": 6,
    "seed": 5,
    "coins": 6,
    "cost": 2,
    "partner": "B",
    "memory": "full",
    "prompt": "wary",
    "solve": "exact",
    "include": "known",
}
OTHERS = {"study", "pad", "budget", "max_calls", "concurrency", "economy", "collect"}


@pytest.fixture(params=RELEASES)
def pinned(request):
    return RELEASES[request.param]


def breaks(old, function):
    """Yield each way in which a call that suited the old parameters would fail, or mean something else."""
    new = parameters(function)
    if new is None:
        yield "it cannot be called"
        return
    if any(kind.startswith("VAR") and kind not in [each[1] for each in new] for _, kind, *_ in old):
        yield "it takes no further arguments"
    before, after = ([name for name, kind, *_ in each if kind in POSITIONAL] for each in (old, new))
    if after[: len(before)] != before:
        yield f"its positional parameters were {before}, and are {after}"
    defaults = {name: default for name, _, *default in new}
    for name, _, *default in old:
        if default and defaults.get(name, default) != default:
            yield f"the default of {name} was {default[0]}"
    every = [name for name, kind, *_ in old if kind in BY_NAME]
    required = [name for name, kind, *default in old if kind in BY_NAME and not default]
    unnamed = [name for name, kind, *_ in old if kind == "POSITIONAL_ONLY"]
    for names in (every, required):
        try:
            inspect.signature(function).bind(*unnamed, **dict.fromkeys(names))
        except TypeError as error:
            yield str(error)


def test_functions_and_classes_take_what_they_took(pinned):
    broken = {}
    for path, old in pinned["names"].items():
        *above, name = path.split(".")[1:] or ["__name__"]
        holder = reduce(getattr, above, er)
        if not hasattr(holder, name):
            broken[path] = "it is gone"
        elif path != "er" and name not in getattr(holder, "__all__", [name]):
            broken[path] = "it is not in __all__"
        elif old is not None and (found := list(breaks(old, getattr(holder, name)))):
            broken[path] = found
    assert broken == {}


@pytest.mark.parametrize(
    ("changed", "suits"),
    [
        (lambda study, runs=2, more=0, *, seed=0, other=0: 0, True),
        (lambda study, runs=3, *, seed=0: 0, False),
        (lambda study, more=0, runs=2, *, seed=0: 0, False),
        (lambda study, runs=2, *, seed=0, needed: 0, False),
        (lambda study, runs=2: 0, False),
    ],
)
def test_a_changed_signature_is_noticed(changed, suits):
    assert (not list(breaks(parameters(lambda study, runs=2, *, seed=0: 0), changed))) == suits


def test_objects_keep_their_attributes_studies_their_keys_and_tables_their_columns():
    objects = examples()
    tables, lost = columns(objects["Results"]), []
    for pinned in RELEASES.values():
        for label, names in pinned["attributes"].items():
            lost += [f"{label}.{name}" for name in names if name not in dir(objects[label])]
        for label, keys in pinned["study keys"].items():
            fields = type(objects[label]).model_fields
            lost += [f"the {label} key {key}" for key in keys if key not in fields]
            for key in keys.keys() & fields.keys():
                if keys[key] not in ("required", repr(fields[key].get_default(call_default_factory=True))):
                    lost.append(f"the default {keys[key]} of the {label} key {key}")
        for table, names in pinned["columns"].items():
            lost += [f"{table}: {name}" for name in names if name not in tables.get(table, ())]
    assert lost == []


def test_commands_keep_their_flags(pinned):
    for command, old in pinned["commands"].items():
        assert set(old) <= set(flags(command)), command


def test_make_keeps_its_targets(pinned):
    done = subprocess.run(
        ["make", "--dry-run", *pinned["make targets"]], cwd=REPOSITORY, capture_output=True, text=True
    )
    assert done.returncode == 0 and "Nothing to be done" not in done.stdout, done.stderr


def test_notebook_parameters_still_change_the_study(pinned):
    defaults = pinned["notebook parameters"]
    assert defaults.keys() <= {*CHANGES, *OTHERS}
    standard = er.load_study("simulated")
    assert er.Notebook("01_anchor", defaults).playable == standard
    for name in defaults.keys() & CHANGES:
        study = er.Notebook("01_anchor", defaults | {name: CHANGES[name]}).playable
        assert study == standard.changed(**{name: CHANGES[name]}) != standard, name


def test_notebook_parameters_still_limit_what_is_collected(serve):
    server = serve(delay=0.005)
    given = {
        "study": small("openai:gpt-5.1", conditions="anchor", anchor_games=1),
        "pad": True,
        "budget": 100,
    }
    for limit in ({"collect": False}, {"budget": 0}, {"max_calls": 0}):
        assert not er.Notebook("01_anchor", given | limit).collect(["anchor"]).complete
        assert server.count == 0, limit
    assert er.Notebook("01_anchor", given | {"economy": True, "concurrency": 1}).collect(["anchor"]).complete
    assert {call.tier for call in server.calls} == {"flex"} and server.most_busy == 1
