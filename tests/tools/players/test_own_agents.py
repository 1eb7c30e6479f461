"""An edited agent plays new runs, and an unedited one finds its old ones."""

import importlib
import subprocess
import sys
from pathlib import Path

import cloudpickle
import pytest
from helpers import played, small

from escape_room.agents import KNOWN
from escape_room.records import digest
from escape_room.tools.analysis.folders import stored
from escape_room.tools.players import catalogue, stand_ins
from escape_room.tools.store import workspace
from escape_room.tools.store.folder import RunFolder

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


# Each built-in agent's version, and a hash of its moves. If the moves change, give the class a new `version`
# and add its line here: stored runs are found by the version, and would pass for the new agent's.
PLAYED = {
    ("truster", "1"): "efa74d30ebb42196",
    ("checker", "1"): "0819ff874bab78d0",
    ("cost-cutter", "1"): "c50481153be86533",
    ("targeter", "1"): "e260095c4e4c18ad",
    ("rechecker", "1"): "be8c5bccbfc7b50f",
    ("forgiver", "1"): "51753a6c1fcc32e2",
    ("repeater", "1"): "736f4d21067783f4",
    ("bayesian", "1"): "1bc4995e62ccfcb1",
    ("reckless", "1"): "09020b622ef74d74",
    ("idler", "1"): "30f9218baa2c798a",
    ("claude-opus-4-6", "75e212e120f4a260"): "a5db61e9409595f2",
    ("claude-sonnet-4-6", "2715d9f475ad899a"): "22897e35111e0f1e",
    ("gpt-5.1", "dcd1564fcde7732e"): "26a09589d4565d33",
    ("gpt-5.4-mini-2026-03-17", "ef5d0d5d9b6ff6fa"): "58ba143a9edcf9fd",
    ("gemini-3.1-pro-preview", "c43145bddfd7a7ad"): "f35a42cfe28ae1e9",
    ("gemini-2.5-flash", "112b54c58f08f789"): "ecafe953568ed027",
}


@pytest.mark.parametrize("name", [*KNOWN, *stand_ins.coefficients()])
def test_a_built_in_agent_plays_as_its_version_always_did(name):
    conditions = ["anchor", "anchor-wrong", "smooth", "recur"]
    played(small([f"sim:{name}"], conditions=conditions, games=11))
    runs = sorted(
        repr([[move.action for each in game.rounds for move in each.moves.values()] for game in run.games])
        for run in stored(RunFolder(workspace.raw("small")))
    )
    assert digest(runs) == PLAYED.get((name, entry(f"sim:{name}").version))
