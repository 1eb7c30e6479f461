"""An edited agent plays new runs, and an unedited one finds its old ones."""

import importlib
import subprocess
import sys
from pathlib import Path

import cloudpickle
import pytest
from helpers import played, small

import escape_room as er
from escape_room.records import digest
from escape_room.tools.players import catalogue

NOTEBOOK = """
import dataclasses, functools, random
import escape_room as er

LIMIT, TABLE, SEEN, CALLS = 101, {"p": 102}, [], 0

@functools.cache
def helper(x=103):
    return x + 104

@dataclasses.dataclass
class Settings:
    p: float = 105

SETTINGS = Settings(106)

class Mixin:
    weight = 107

def make(closed):
    class Mine(er.Agent, Mixin):
        version = 108
        policy = functools.partial(max, 109)

        def __init__(self, p=110, *, q=111):
            super().__init__()
            self.p = 112

        def __call__(self):
            return 113

        @staticmethod
        def static():
            return 114

        @property
        def level(self):
            return 115

        def choose(self, view):
            global CALLS
            CALLS += 1
            SEEN.append(view.round)
            assert [LIMIT for _ in "a"] and TABLE["p"] and helper() and SETTINGS.p and closed
            return view.best_password()
    return Mine

Mine = make(116)
"""
PLAIN = """import escape_room as er
from random import choice

class Mine(er.Agent):
    version = 2
    slots = ("Q1", "Q4")

    def choose(self, view):
        return er.Verify(choice(self.slots)) if view.round == 1 else view.best_password()
"""
IMPORTING = """import escape_room as er
from settings import SLOT

class Mine(er.Agent):
    def choose(self, view):
        import tools.late
        return er.Verify(SLOT) if view.round <= tools.late.ROUNDS else view.best_password()

    def plan(self):
        from tools import late
        return SLOT, late.ROUNDS
"""


def defined(source):
    namespace = {"__name__": "notebook"}
    exec(source, namespace)
    return namespace["Mine"]


def entry(model):
    return catalogue.find(model)


def folder(name, slot="Q1", rounds=1):
    Path(name, "tools").mkdir(parents=True, exist_ok=True)
    Path(name, "mine.py").write_text(IMPORTING)
    Path(name, "settings.py").write_text(f"SLOT = {slot!r}")
    Path(name, "tools", "late.py").write_text("from .deep import ROUNDS")
    Path(name, "tools", "deep.py").write_text(f"ROUNDS = {rounds}")
    return f"python:{name}/mine.py:Mine"


@pytest.mark.parametrize("number", range(101, 117))
def test_any_edit_of_a_class_is_seen(number):
    assert entry(defined(NOTEBOOK.replace(str(number), "7"))).version != entry(defined(NOTEBOOK)).version


def test_defining_again_and_playing_are_no_edits():
    agent = defined(NOTEBOOK)
    assert played(small([agent])).complete
    assert entry(agent).version == entry(defined("\n\n" + NOTEBOOK)).version


def test_a_class_follows_the_module_that_it_uses(home, monkeypatch):
    monkeypatch.syspath_prepend(home)
    Path("knobs.py").write_text("P = 1")
    agent = defined("import knobs\n" + PLAIN.replace("== 1", "== knobs.P"))
    before = entry(agent).version
    importlib.import_module("knobs").P = 2
    assert entry(agent).version != before
    del sys.modules["knobs"]


def test_agents_that_the_release_covered_keep_their_versions():
    Path("mine.py").write_text(PLAIN)
    assert entry("python:mine.py:Mine").version == digest(PLAIN)
    if sys.version_info[:2] == (3, 11):  # a class's version rests on its bytecode
        assert entry(defined(PLAIN)).version == "89e44ad75c5f6743"


def test_a_stated_version_may_come_from_a_data_file():
    Path("mine.py").write_text(PLAIN.replace("= 2", "= open('weights').read()"))
    versions = set()
    for weights in "112":
        Path("weights").write_text(weights)
        versions.add(entry("python:mine.py:Mine").version)
    assert len(versions) == 2


def test_folders_do_not_mix_and_an_edit_is_seen_at_once():
    first, second = entry(folder("a")), entry(folder("b", slot="Q2"))
    edited = entry(folder("a", rounds=2))
    assert [each.make().plan() for each in (first, second, edited)] == [("Q1", 1), ("Q2", 1), ("Q1", 2)]
    assert len({first.version, second.version, edited.version}) == 3
    assert entry(folder("moved")).version == first.version
    assert played(small([folder("a")])).complete


def test_a_module_on_the_path_is_read_afresh(home, monkeypatch):
    monkeypatch.syspath_prepend(home / "a")
    for slot in ("Q1", "Q2"):
        folder("a", slot)
        assert entry("python:mine:Mine").make().plan() == (slot, 1)


def test_imports_travel_to_a_process_without_the_files():
    sent = cloudpickle.dumps(entry(folder("a", "Q3", 2)))
    Path("a").rename("gone")
    worker = "import pickle, sys; print(*pickle.load(sys.stdin.buffer).make().plan())"
    assert subprocess.run([sys.executable, "-c", worker], input=sent, capture_output=True).stdout.split() == [
        b"Q3",
        b"2",
    ]


FUNCTIONS = """
import functools
MODEL, LOG = "v1", []

def plain(prompt, effort="v2"):
    LOG.append(prompt)
    return MODEL

async def waiting(prompt):
    return MODEL

def closing(model):
    return lambda prompt: model

class Client:
    def __init__(self, model):
        self.model, self.calls, self.log = model, 0, []

    def __call__(self, prompt):
        self.calls += 1
        self.log.append(prompt)
        return self.model

    def ask(self, prompt):
        return self.model
"""


@pytest.mark.parametrize(
    "function, name",
    [
        ("plain", "plain"),
        ("waiting", "waiting"),
        ("lambda prompt: 'v1'", "lambda"),
        ("closing('v1')", "lambda"),
        ("functools.partial(plain, effort='v1')", "plain"),
        ("Client('v1')", "Client"),
        ("Client('v1').ask", "ask"),
    ],
)
def test_any_callable_is_a_text_agent_whose_edits_are_seen(function, name):
    source = f"{FUNCTIONS}\nMine = {function}"
    seat = defined(source)
    found = entry(seat)
    assert found.name == f"python:{name}" and issubclass(found.make, er.TextAgent)
    assert entry(defined(source.replace("v1", "v3"))).version != found.version
    if name != "waiting":
        assert found.make().reply("It is round 1.") == "v1"
    assert entry(seat).version == entry(defined(source)).version == found.version


def test_a_function_in_a_file_has_its_own_name_and_attributes():
    Path("mine.py").write_text(f"{FUNCTIONS}\nquick = closing('v1')\nquick.simulated = True")
    found = entry("python:mine.py:quick")
    assert found.name == "python:quick" and found.make.simulated
    assert not entry("python:mine.py:plain").make.simulated


def test_saying_that_an_agent_is_resumable_is_no_edit():
    declared = PLAIN.replace("    slots =", "    resumable = True\n    slots =")
    Path("mine.py").write_text(declared)
    assert entry("python:mine.py:Mine").version == digest(PLAIN)
    assert entry(defined(declared)).version == entry(defined(PLAIN)).version


@pytest.mark.parametrize("table", [{"seats": 5}, {"scripted": 2}])
@pytest.mark.parametrize(
    ("agent", "reason"), [("sim:gpt-5.1", "fitted to games of four"), ("sim:bayesian", "solved")]
)
def test_a_built_in_agent_refuses_a_table_that_it_cannot_play(table, agent, reason):
    catalogue.require_table(entry(agent), er.Rules(partner="B"))
    catalogue.require_table(entry("sim:targeter"), er.Rules(**table))
    with pytest.raises(er.EscapeRoomError, match=reason):
        catalogue.require_table(entry(agent), er.Rules(**table))


@pytest.mark.parametrize("function", ["plain", "Client('v1')"])
def test_a_function_with_a_session_is_refused_since_all_seats_would_share_it(function):
    source = FUNCTIONS.replace("return MODEL", "return str(LOG)").replace(
        "return self.model", "return str(self.log)"
    )
    seat = defined(f"{source}\nMine = {function}")
    with pytest.raises(er.EscapeRoomError, match=r"(?i)a session in `log`.*TextAgent"):
        entry(seat)
    seat.resumable = True
    assert entry(seat).make
