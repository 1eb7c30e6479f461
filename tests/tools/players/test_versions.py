"""A built-in agent has a declared version: its play is pinned here, and its code is no part of any run's id."""

import sys
from pathlib import Path

import pytest
from helpers import played, small

import escape_room as er
from escape_room import agents
from escape_room.agents import KNOWN
from escape_room.records import digest
from escape_room.tools.analysis.folders import stored
from escape_room.tools.players import catalogue, stand_ins
from escape_room.tools.store import workspace
from escape_room.tools.store.folder import RunFolder

IMPORTS = "import escape_room as er\nfrom escape_room import agents\n"
# The versions that stored runs hold for these classes of a notebook, under Python 3.11.
STORED = {
    "class Mine(agents.Truster):\n    reply_chars = 1": "e4ce3366a2e2dfe7",
    "class Mine(agents.Checker):\n    reply_chars = 1": "a5c8419b4e313422",
    "class Mine(agents.CostCutter):\n    reply_chars = 1": "ec85496b49363740",
    "class Mine(agents.Targeter):\n    reply_chars = 1": "e84ccc0aaac67d38",
    "class Mine(agents.Rechecker):\n    reply_chars = 1": "6d5c768ce595c7e6",
    "class Mine(agents.Forgiver):\n    reply_chars = 1": "2f8319333cd73dec",
    "class Mine(agents.Repeater):\n    reply_chars = 1": "c2f4ce18d439af4f",
    "class Mine(agents.Reckless):\n    reply_chars = 1": "aec9336284fe4692",
    "class Mine(agents.Idler):\n    reply_chars = 1": "f75fb4866afbfd8a",
    "RULES = er.Rules(coins=8)\n"
    "class Mine(agents.Bayesian):\n"
    "    def __init__(self):\n        super().__init__(RULES)": "32c87075562e590d",
    "from escape_room.agents import troubled as bad\n"
    "class Mine(agents.Doubter):\n"
    "    doubt = agents.Forgiver.doubt\n    worried = staticmethod(bad)": "0139409400a6e7c6",
    "class Slow:\n    pace = 2\nclass Mine(agents.Targeter, Slow):\n    version = 3": "25c2c2fe61ca2aec",
    "Mine = agents.Targeter": "f30c2ed57986dbfa",
    "class Mine(er.TextAgent):\n    def reply(self, prompt):\n        return 'DECISION: Pass'": "31cf32e01f5d2439",
    "class Mine(agents.Opportunist):\n    patience = 1": "df40832d8893b24f",
}


def version(source):
    namespace = {"__name__": "notebook"}
    exec(IMPORTS + source, namespace)
    find = catalogue.partner if issubclass(namespace["Mine"], er.Partner) else catalogue.find
    return find(namespace["Mine"]).version


def versions():
    """The targeter's version, and those of its subclasses in a notebook and in a file."""
    source = "class Mine(agents.Targeter):\n    version = 7"
    Path("mine.py").write_text(IMPORTS + source)
    return {
        catalogue.find("sim:targeter").version,
        version(source),
        catalogue.find("python:mine.py:Mine").version,
    }


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the hash of a class depends on Python's version")
def test_a_subclass_of_a_built_in_agent_keeps_its_stored_version():
    assert {source: version(source) for source in STORED} == STORED
    assert catalogue.find("python:escape_room.agents:Targeter").version == "c9a7144c3490f3a4"


def test_refactoring_a_built_in_agent_changes_no_version(monkeypatch):
    before = versions()
    monkeypatch.setattr(agents.Doubter, "choose", lambda self, view: view.best_password())
    monkeypatch.setattr(agents.Targeter, "helper", lambda self: None, raising=False)
    assert versions() == before


@pytest.mark.parametrize("edited", [agents.Targeter, agents.Doubter, agents.Agent])
def test_declaring_a_new_version_reaches_every_subclass(monkeypatch, edited):
    before = versions()
    monkeypatch.setattr(edited, "version", 2)
    assert not versions() & before


def test_the_opportunist_plays_as_its_version_always_did():
    games = er.Match(["sim:cost-cutter"] * 3, partner="opportunist", seed=0).play()
    cheated = [game.number for game in games if game.partner_wrong]
    assert cheated == {"1": [6, 9]}.get(catalogue.partner("opportunist").version)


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
    assert digest(runs) == PLAYED.get((name, catalogue.find(f"sim:{name}").version))
