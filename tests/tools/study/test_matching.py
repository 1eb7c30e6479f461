"""A study goes on with what it has stored, or else the command stops before paying and says why."""

import json
import os
from pathlib import Path

import pytest
from helpers import journals, own_server, played, records, small
from loopback import Fail, Say, environment

import escape_room as er
from escape_room.tools.store import workspace
from escape_room.tools.store.journal import Journal
from escape_room.tools.study import layout, models

GPT = "openai:gpt-5.1"
ONE_RUN = {"conditions": "smooth", "runs": 1, "games": 1, "solve": "exact"}
CHAT = {"chat": {"text": "Say a line.", "heard_by": "all"}}
EDITS = {
    "prompt": ("mine.j2", '{% extends "paper" %}{# one #}', "{# two #}"),
    "puzzles": ("p.csv", "question,answer\n" + "".join(f"{n} + 1,{n + 1}\n" for n in range(4)), "8 + 1,9"),
    "version": ("mine.py", "def seat(prompt):\n    return 'DECISION: Pass'\n", "# a comment"),
}


def one(model=GPT, **keys):
    return small(model, **ONE_RUN | keys)


@pytest.mark.parametrize("derived", [{}, {"runs": 2}])
@pytest.mark.parametrize("key", EDITS)
def test_an_edited_file_stops_the_command_until_that_is_meant(serve, key, derived):
    serve()
    name, text, more = EDITS[key]
    Path(name).write_text(text)
    study = one("python:mine.py:seat") if key == "version" else one(**{key: name})
    played(study, budget=9, max_calls=99)
    before = journals("small")
    Path(name).write_text(text + more)
    study = study.changed(**derived)
    assert f"{key} was" in str(er.estimate(study))
    with pytest.raises(er.EscapeRoomError, match=f"{key} was .*another name.*ESCAPE_ROOM_REUSE=small"):
        played(study, budget=9, max_calls=99)
    assert not played(study, budget=0, max_calls=0).complete and journals("small") == before
    assert played(study.changed(name="edited"), budget=9, max_calls=99).complete


def test_another_spelling_of_a_host_stops_a_study_and_a_measurement(serve):
    server = serve(hosted=False)
    model = own_server(server, price=0)
    moved = model | {"base_url": model["base_url"].replace("127.0.0.1", "localhost")}
    for play in (
        lambda model: played(one(model)),
        lambda model: er.measure(model, quick=True, runs=1, solve="exact"),
    ):
        play(model)
        calls = server.count
        with pytest.raises(er.EscapeRoomError, match=r"base_url was .*127\.0\.0\.1.* and is now .*localhost"):
            play(moved)
        assert server.count == calls


def test_a_setting_that_was_refused_can_be_corrected_under_the_same_name(serve):
    server = serve(lambda call: Fail(400))
    assert not played(one({"model": GPT, "temperature": 2}), budget=9).complete and journals("small")
    server.script = lambda call: None
    assert played(one(), budget=9).complete


def test_a_changed_key_stops_it_but_a_sweep_a_variant_and_an_offline_agent_do_not(serve):
    serve()
    assert played(one().changed(coins=8), budget=9).complete
    assert played(one(), budget=9).complete
    with pytest.raises(er.EscapeRoomError, match="cost was 1 and is now 2"):
        played(one(cost=2), budget=9)
    for study in (
        one(cost=[1, 3]),
        one(cost=[1, 4]),
        one().changed(prompt="terse"),
        one("anthropic:claude-opus-4-6"),
    ):
        assert played(study, budget=9).complete
    assert played(one("sim:truster")).complete and played(one("sim:truster", cost=2)).complete


def test_a_command_that_plays_nothing_says_so_and_when_the_runs_were_played():
    assert "Nothing was played" not in repr(played(one("sim:truster")))
    day = records("small", "run")[0]["created"][:10]
    assert f"the runs are stored. They were begun from {day}" in repr(played(one("sim:truster")))


def test_another_studys_runs_are_taken_over_outside_the_cap(serve):
    server = serve()
    old = small(GPT, name="old one", conditions="anchor", anchor_games=8, solve="exact")
    played(old, budget=9)
    calls, before, new = server.count, journals("old one"), old.changed(name="new", anchor_games=10)
    os.environ["ESCAPE_ROOM_REUSE"] = "old one"
    assert er.estimate(new).rows[0]["games"] == 2 and not workspace.raw("new").exists()
    assert played(new.changed(anchor_games=8)).complete and server.count == calls
    assert played(new, budget=9, max_calls=calls - 1).complete
    assert journals("old one") == before and len(journals("new")) == 10
    os.environ["ESCAPE_ROOM_REUSE"] = "odl one"
    with pytest.raises(er.EscapeRoomError, match="there is no study 'odl one'"):
        played(new.changed(name="third"))


def test_runs_of_another_host_are_not_taken_over(serve):
    first = serve()
    played(one(name="old"), budget=9)
    os.environ["ESCAPE_ROOM_REUSE"] = "old"
    serve()
    assert er.estimate(one()).rows
    os.environ.update(environment(first.url))
    assert not er.estimate(one()).rows


@pytest.mark.parametrize(
    ("model", "efforts"),
    [
        ("openai:gpt-5.1-2025-11-13", ["high", "none"]),
        ("openai:gpt-5.4-mini", ["high", "none"]),
        ("openai:openai/gpt-5.1:nitro", ["high", "none"]),
        ("openai:anthropic/claude-opus-4.6", ["high", "none"]),
        ("anthropic:us.anthropic.claude-opus-4-6-v1", ["adaptive", "none"]),
        ("gemini:models/gemini-2.5-flash", [-1, 0]),
        ("openai:gpt-5.1-codex", [None, None]),
        ("gemini:gemini-2.5-flash-lite", [None, None]),
        ("gemini-legacy:gemini-2.5-flash", [None, None]),
    ],
)
def test_the_papers_settings_follow_a_model_under_any_name(model, efforts):
    assert [models.Model.of(model).effort(verifying) for verifying in (False, True)] == efforts


def test_stored_runs_keep_their_settings_and_say_so(serve, monkeypatch):
    server, study = serve(), one("openai:gpt-5.1-2025-11-13")
    with monkeypatch.context() as patch:
        patch.setattr(models, "paper_efforts", lambda model: (None, None))
        played(study, budget=9)
    (path,) = workspace.raw("small").glob("*.jsonl")
    path.write_text(path.read_text().replace('"revision":2', '"revision":1'))
    calls = server.count
    results = played(study, budget=9)
    assert results.complete and server.count == calls and "without the paper's reasoning" in repr(results)
    played(study.changed(name="new"), budget=9)
    assert records("new", "run")[0]["design"]["players"]["A"]["reasoning"] == "high"


def test_a_speaking_partners_control_chooses_for_itself_without_a_voice(serve):
    serve(lambda call: Say("DECISION: WRONG") if "RIGHT" in call.prompt[-400:] else None)
    mole = {"partner": {"model": GPT, "brief": "Lie."}}
    played(one(conditions=[], asks=CHAT, schedules={"mole": mole}), budget=9)
    runs = {each.header.condition: each for each in map(Journal.read, workspace.raw("small").glob("*.jsonl"))}
    asked = {name: {c.key.purpose for c in each.calls if c.key.seat == "D"} for name, each in runs.items()}
    assert asked == {"mole": {"seal", "ask"}, "mole (silent)": {"seal"}}
    assert runs["mole"].games[1].puzzles == runs["mole (silent)"].games[1].puzzles


def test_only_talk_gets_a_new_identity():
    for heard_by in ("all", "self", "nobody"):
        (cell,) = layout.cells(one(asks={"q": {"text": "Why?", "heard_by": heard_by}}))
        assert ("speaks_first" in cell.design.json) == (heard_by == "all")


def test_the_corrected_talk_needs_another_name_and_is_never_pooled_with_the_stored_one(serve, monkeypatch):
    server, study = serve(), one(asks=CHAT)
    with monkeypatch.context() as patch:
        patch.setattr(layout.Design, "talks", False)
        er.run(study, budget=9)
    (old,) = er.load("small").runs.run
    calls = server.count
    assert "knew their puzzles" in repr(played(study, budget=9))
    with pytest.raises(er.EscapeRoomError, match=r"knew their puzzles.*another name"):
        played(study.changed(runs=2), budget=9)
    assert server.count == calls
    os.environ["ESCAPE_ROOM_REUSE"] = "small"
    corrected = played(study.changed(name="corrected"), budget=9)
    assert corrected.complete and old not in set(corrected.runs.run) and server.count > calls


@pytest.mark.parametrize("heard_by", ["nobody", "self"])
def test_an_answer_off_its_scale_is_asked_again_and_the_scale_is_stored(serve, heard_by):
    replies = iter(["850", "85"])
    serve(lambda call: None if call.deciding else Say(next(replies)))
    rating = {"text": "Rate.", "scale": [0, 100], "heard_by": heard_by}
    study = one([], teams=[[GPT, "sim:truster", "sim:truster"]], asks={"r": rating})
    played(study, budget=9)
    assert er.load(study).answers.number.tolist() == [85]


def test_private_answers_that_were_cut_off_are_asked_again_without_a_game(serve):
    server = serve(lambda call: None if call.deciding else Say("Well", stop="length"))
    study = one(asks={"r": "Rate."})
    assert played(study, budget=99).answers.text.isna().all()
    assert played(study).complete
    server.script, calls = lambda call: Say("85"), server.count
    assert played(study, budget=99).answers.number.tolist() == [85] * 3 and server.count == calls + 3


class Session(er.TextAgent):
    def reply(self, prompt):
        self.last = prompt
        return "DECISION: Pass"


@pytest.mark.parametrize(
    "keys", [{"asks": {"r": "Rate."}}, {"branches": {"b": {"parent": "smooth", "at": 2}}}]
)
def test_what_needs_a_session_rebuilt_is_refused(keys):
    with pytest.raises(er.EscapeRoomError, match="Session may keep a session"):
        played(one(Session, games=2, **keys), max_calls=99)
    assert not journals("small")


def test_a_run_that_begins_again_forgets_its_play_and_keeps_its_spending(serve):
    serve()
    played(one(), budget=9)
    (path,) = workspace.raw("small").glob("*.jsonl")
    journal = Journal.read(path)
    paid = len(journal.traffic)
    journal.restart()
    for each in (journal, Journal.read(path)):
        assert not (each.games or each.calls or each.damage) and len(each.traffic) >= paid
    assert json.loads(path.read_text().splitlines()[-1]) == {"type": "restart"}
    assert played(one(), budget=9).runs.calls.item() == 2 * len(Journal.read(path).calls)
