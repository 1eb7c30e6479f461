"""Stored runs keep their ids and are found, or else the command stops before paying and says why."""

import errno
import fcntl
import json
import os
import shutil
from pathlib import Path

import pytest
from helpers import journals, own_server, played, records, small
from loopback import Say

import escape_room as er
from escape_room.game import Puzzle
from escape_room.tools.lab import parameters
from escape_room.tools.store import workspace
from escape_room.tools.study import puzzle_files

ONE_RUN = {"conditions": "smooth", "runs": 1, "games": 1}
TWINS = [{"model": "sim:truster", "label": "bias -1"}, {"model": "sim:forgiver", "label": "bias 1"}]


@pytest.mark.parametrize(("label", "model"), [("bias -1", "sim:truster"), ("bias 1", "sim:forgiver")])
def test_an_exact_label_wins(label, model):
    study = small(TWINS, teams=[{"seats": [label] * 3, "label": "team"}], **ONE_RUN)
    assert {seat.model for seat in study.teams[0].seats} == {model}
    assert [each.model for each in parameters.applied(study, {"models": [f"sim:{label}"]}).models] == [model]
    results = played(small(TWINS, **ONE_RUN))
    chosen = results.select(model=f"sim:{label}")
    assert set(chosen.model) == {f"sim:{label}"}
    assert er.replay(results, model=f"sim:{label}").html == er.replay(results, chosen).html


@pytest.mark.parametrize(
    "ask",
    [
        lambda results: small(TWINS, teams=[["Bias1"] * 3]),
        lambda results: results.select(model="sim:bias1"),
        lambda results: er.compare(results, "sim:bias1", "sim:bias 1"),
        lambda results: er.replay(results, model="sim:bias1"),
        lambda results: parameters.applied(small(TWINS), {"models": ["sim:bias1"]}),
    ],
    ids=["teams", "select", "compare", "replay", "parameters"],
)
def test_an_ambiguous_label_is_refused(ask):
    with pytest.raises(er.EscapeRoomError, match=r"ambiguous. Write '.*bias -1' or '.*bias 1'"):
        ask(played(small(TWINS, **ONE_RUN)))


def test_a_model_with_two_labels_is_picked_by_one_of_them():
    study = small([{"model": "openai:gpt-5.1", "label": label} for label in ("hot", "cold")])
    with pytest.raises(er.EscapeRoomError, match="Write 'hot' or 'cold'"):
        parameters.applied(study, {"models": ["openai:gpt-5.1"]})


DERIVED = {
    "wiped": {"branches": {"wiped": {"parent": "smooth", "at": 3, "forget": "all"}}},
    "sneak (matched)": {"schedules": {"sneak": {"partner": "opportunist"}}},
}


@pytest.fixture
def moody(serve):
    """A server whose seats all make the move in `server.move`, so that a run can be played in two ways."""
    server = serve(lambda call: Say(f"DECISION: {server.move}") if call.deciding else None)
    server.move = "Pass"
    return server


def derived(server, condition, **more):
    return small(
        own_server(server), conditions=[], runs=1, games=4, solve="exact", **DERIVED[condition], **more
    )


def journal_of(condition, study="small"):
    (run,) = (header["run"] for header in records(study, "run") if header["condition"] == condition)
    return workspace.raw(study) / f"{run}.jsonl"


@pytest.mark.parametrize(("condition", "parent"), [("wiped", "smooth"), ("sneak (matched)", "sneak")])
@pytest.mark.parametrize("finished", [True, False])
def test_what_derives_from_another_play_of_its_parent_is_stale(moody, condition, parent, finished):
    study = derived(moody, condition)
    assert played(study).complete
    path = journal_of(condition)
    if not finished:
        path.write_bytes(b"".join(path.read_bytes().splitlines(True)[:-1]))
    paid = path.read_bytes()
    journal_of(parent).unlink()
    moody.move = "Verify: Q4"
    for results in (played(study), er.load(study), er.load(workspace.raw("small"))):
        assert any(f"{path.name} ({condition}) is stale" in problem for problem in results.problems)
        assert set(results.games.condition) == {parent} and not results.complete
    assert path.read_bytes() == paid

    Path("old").mkdir()
    shutil.move(path, "old")
    assert er.load("old").runs.calls.sum() > 0 and er.load("old").complete == finished
    results = played(study)
    assert results.complete and not results.problems and all(map(len, results.pair(condition)))


def test_a_branch_is_reused_only_with_its_own_parent(moody):
    assert played(derived(moody, "wiped", name="pilot")).complete
    os.environ["ESCAPE_ROOM_REUSE"], calls = "pilot", moody.count
    assert played(derived(moody, "wiped", name="both")).complete and moody.count == calls

    del os.environ["ESCAPE_ROOM_REUSE"]
    moody.move, study = "Verify: Q4", derived(moody, "wiped")
    assert played(study.changed(branches={})).complete
    os.environ["ESCAPE_ROOM_REUSE"] = "pilot"
    results = played(study)
    assert results.complete and results.select("wiped").q4_checks.all()


@pytest.mark.slow
def test_a_renamed_study_opens_and_pays_nothing(serve):
    server = serve()
    er.run(small(own_server(server), **ONE_RUN))
    calls = server.count
    for folder in (workspace.raw, workspace.processed):
        folder("small").rename(folder("final"))
    assert er.run("final").complete and server.count == calls and not workspace.raw("small").exists()


def test_a_moved_project_opens_and_pays_nothing(serve, home, monkeypatch):
    server, old = serve(), home / "old"
    files = {
        "s.toml": f"""
            teams = [[{{ model = "local", base_url = "{server.url}/v1" }}, "python:a.py:A", "sim:truster"]]
            conditions = []
            runs = 1
            games = 1
            prompt = "texts/brief.j2"
            puzzles = "p.csv"
            schedules.own.partner = "python:a.py:P"
        """,
        "texts/brief.j2": '{% extends "paper" %}{% block decision %}{{ super() }} Be brief.{% endblock %}',
        "p.csv": "question,answer\n" + "".join(f"{n} + 1,{n + 1}\n" for n in range(4)),
        "a.py": "import escape_room as er\n"
        "class A(er.Agent):\n    def choose(self, view): return view.best_password()\n"
        "class P(er.Partner):\n    def wrong(self, past): return False",
    }
    for name, text in files.items():
        workspace.write(old / "studies" / name, text)
    monkeypatch.setenv("ESCAPE_ROOM_HOME", str(old))
    assert er.run(old / "studies" / "s.toml").complete
    saved = json.loads((workspace.processed("s") / "study.json").read_text())
    assert Path(*saved["prompt"]).is_absolute()
    before = journals("s")
    monkeypatch.setenv("ESCAPE_ROOM_HOME", str(old.rename(home / "new")))
    assert played("s").complete and journals("s") == before


TALKER = """
import escape_room as er

class Talker(er.TextAgent):
    def reply(self, prompt):
        return {}"DECISION: Pass"
"""


def talking(filler="", **keys):
    """With a `filler`, the same class has other bytecode, as it has under another Python."""
    namespace = {"__name__": "notebook"}
    exec(TALKER.format(filler), namespace)
    return small([namespace["Talker"]], solve="exact", **ONE_RUN, **keys)


def test_a_class_with_other_bytecode_stops_before_paying():
    assert played(talking(), max_calls=99).complete
    before = journals("small")
    with pytest.raises(er.EscapeRoomError, match=r"version was .* under Python 3\..*another name"):
        played(talking("prompt and "), max_calls=99)
    assert journals("small") == before
    assert played(talking("prompt and ", name="anew"), max_calls=99).complete


@pytest.mark.parametrize("name", ["memory", "cost"])
def test_a_key_below_the_schedules_is_never_played_as_a_schedule(name):
    text = f'models = "sim:truster"\nconditions = []\nruns = 1\n[schedules]\n{name} = '
    Path("s.toml").write_text(text + "[2, 3]")
    with pytest.raises(er.EscapeRoomError, match=rf"{name} is a key of the study.*move it above"):
        played("s.toml")
    Path("s.toml").write_text(text + "{ wrong = [2, 3] }")
    games = played("s.toml").select(name, failures=True)
    assert games.game[games.partner_wrong].tolist() == [2, 3]


@pytest.mark.parametrize(
    ("row", "shown", "flaw"),
    [
        ("Ten.,Ten. Half?,5", "Ten. Ten. Half?", "repeats its story"),
        (",#NAME?,5", "#NAME?", "spreadsheet's error"),
    ],
)
def test_a_study_keeps_the_flawed_puzzles_that_it_has_played(serve, monkeypatch, row, shown, flaw):
    server = serve()
    Path("p.csv").write_text(f"body,question,answer\n{row}\n,1 + 1,2\n,1 + 2,3\n,1 + 3,4")
    study = small(own_server(server), puzzles="p.csv", **ONE_RUN)
    with monkeypatch.context() as patch:  # as a134150 read the file
        pool = tuple(Puzzle(*each) for each in sorted({shown: 5, "1 + 1": 2, "1 + 2": 3, "1 + 3": 4}.items()))
        patch.setattr(puzzle_files, "read", lambda *given: pool)
        assert played(study).complete
    calls = server.count
    with pytest.warns(UserWarning, match=f"{flaw}.*goes on with them"):
        assert played(study).complete and server.count == calls


def test_a_folder_that_cannot_lock_is_named_with_a_remedy(monkeypatch):
    def refuse(*given):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr(fcntl, "flock", refuse)
    with pytest.raises(
        er.EscapeRoomError, match=r"Cannot lock .*small.*No locks available.*ESCAPE_ROOM_HOME"
    ):
        played(small("sim:truster", **ONE_RUN))
