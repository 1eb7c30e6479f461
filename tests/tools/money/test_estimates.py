"""Estimates use what is known, and say which stored runs a study would pay for again."""

import os

import pytest
from helpers import journals, own_server, small
from loopback import Server, environment
from temperaments import Temperament, piloted

import escape_room as er
from escape_room.tools.collect.runner import Limits, collect
from escape_room.tools.store import workspace
from escape_room.tools.store.journal import Journal
from escape_room.tools.study import layout

GPT = "openai:gpt-5.1"


def play(study, **limits):
    return collect(study, layout.cells(study), Limits(**{"budget": 1000} | limits))


def row(study, **options):
    (found,) = er.estimate(study, **options).rows
    return found


def test_it_uses_the_published_calls_the_effort_solve_and_economy():
    study = er.Study(name="whole", models=GPT)
    usual = row(study)
    assert "published logs" in str(er.estimate(study)) and "assumed" in str(er.estimate(study))
    assert usual["calls_hi"] < row(study.changed(models="gemini:gemini-2.5-flash"))["calls_hi"] * 0.7
    assert "gpt-5.1, at reasoning = high," in str(er.estimate(study))
    stranger = study.changed(models={"model": "openai:other", "price": 1})
    assert "other, at its provider's default reasoning," in str(er.estimate(stranger))
    efforts = [
        row(study.changed(reasoning=effort))["dollars_hi"] for effort in ("none", "low", "high", "xhigh")
    ]
    assert efforts == sorted(set(efforts))
    assert row(study.changed(solve="exact"))["calls_hi"] < 0.6 * usual["calls_hi"]
    assert row(study, economy=True)["dollars_hi"] == pytest.approx(usual["dollars_hi"] / 2)


def test_shared_anchors_count_once():
    study = small(GPT, conditions="anchor")
    assert row(study.changed(memory=["window", "full"])) | {"model": ""} == row(study) | {"model": ""}


def test_a_tenth_of_the_study_narrows_it_to_a_range_that_holds_the_bill():
    model = Temperament(thinking=2000)
    study = small(
        GPT, conditions=["anchor", "smooth", "1-strike", "2-strike"], runs=10, anchor_games=20, games=4
    )
    with Server(model.script, lengths=model.lengths, keep=False) as server:
        os.environ.update(environment(server.url))
        play(study)
    found = [piloted(study, seed) for seed in range(20)]
    held = [each["dollars_lo"] <= server.bill - paid <= each["dollars_hi"] for each, paid in found]
    assert sum(held) >= 18
    assert max(each["dollars_hi"] / each["dollars_lo"] for each, _ in found) <= 2


def test_a_pilot_under_another_name_counts_and_is_named(serve):
    server, study = serve(), small(GPT, runs=30, anchor_games=100)
    before = row(study)
    play(small(GPT, name="trial", seed=1, runs=3, anchor_games=10))
    after = er.estimate(study, pilot=small(GPT, name="trial"))
    assert (
        after.rows[0]["dollars_lo"]
        < 10 * server.bill
        < after.rows[0]["dollars_hi"]
        < before["dollars_hi"] / 3
    )
    assert f"{server.count} recorded calls" in str(after)
    assert server.url.removeprefix("http://") in str(after)
    other = er.estimate(study.changed(reasoning="low"), pilot="trial")
    assert "at reasoning = low, rests on Yujiao Chen's published logs" in str(other)
    with pytest.raises(er.EscapeRoomError, match="pilot: trial holds no recorded call of anthropic"):
        er.estimate(small("anthropic:claude-opus-4-6"), pilot="trial")
    with pytest.raises(er.EscapeRoomError, match="pilot: Unknown study 'trail'"):
        er.estimate(study, pilot="trail")


def test_the_paid_part_of_a_begun_run_is_not_counted(serve):
    server, study = serve(), small(GPT, conditions="smooth", runs=1, games=10)
    play(study, max_calls=70)
    rest = row(study)
    play(study)
    assert rest["games"] < 5 and rest["calls_lo"] < server.count - 70 < rest["calls_hi"] < 70


def test_a_changed_setting_is_named_before_paying(serve, capsys):
    server = serve()
    model = own_server(server, price=1)
    play(small(model))
    moved = small(model | {"base_url": model["base_url"].replace("127.0.0.1", "localhost")})
    said = f"7 of its stored runs (anchor, smooth, 1-strike), because base_url was {server.url}/v1 and is now"
    assert said in str(er.estimate(moved))
    with pytest.raises(er.EscapeRoomError, match="base_url was"):
        play(moved, budget=None)
    assert "4 of its stored runs (smooth, 1-strike), because memory was window and is now full." in str(
        er.estimate(small(model, memory="full"))
    )

    capsys.readouterr()
    heard = []
    server.script = lambda call: heard.append(capsys.readouterr().err)
    play(small(model, cost=2))
    assert "cost was 1 and is now 2" in heard[0]


def test_an_edited_comment_is_named(serve, home):
    serve()
    study = small(GPT, conditions="anchor", prompt="mine.j2")
    (home / "mine.j2").write_text('{% extends "paper" %}{# one #}')
    play(study)
    (home / "mine.j2").write_text('{% extends "paper" %}{# two #}')
    assert "the prompt's text changed" in str(er.estimate(study))


def test_side_runs_offline_runs_and_additions_raise_no_notice(serve):
    serve()
    study = small([GPT, "sim:gpt-5.1"], conditions="anchor")
    play(study)
    assert not er.estimate(study.changed(cost=[1, 2])).notices
    assert not er.estimate(study.changed(models="anthropic:claude-opus-4-6", cost=2)).notices
    assert len(er.estimate(study.changed(cost=2)).notices) == 1
    play(study.changed(cost=2))
    assert not er.estimate(study.changed(anchor_games=9)).notices
    assert not er.estimate(study.changed(conditions=["anchor", "smooth"])).notices


def test_another_studys_runs_are_offered_and_taken_over_outside_the_cap(serve, monkeypatch):
    server, old = serve(), small(GPT, name="old one", conditions="anchor", anchor_games=8)
    play(old)
    calls, before, new = server.count, journals("old one"), old.changed(name="new", anchor_games=10)
    with pytest.raises(er.EscapeRoomError, match=r'finished 8 of the runs.*ESCAPE_ROOM_REUSE="old one"'):
        play(new, budget=None)
    monkeypatch.setenv("ESCAPE_ROOM_REUSE", "old one")
    assert row(new)["games"] == 2 and not workspace.raw("new").exists()
    assert not play(new.changed(anchor_games=8), budget=None) and server.count == calls
    monkeypatch.delenv("ESCAPE_ROOM_REUSE")
    assert not play(new, max_calls=calls - 1) and er.load(new).complete
    assert journals("old one") == before and len(journals("new")) == 10

    monkeypatch.setenv("ESCAPE_ROOM_REUSE", "odl one")
    with pytest.raises(er.EscapeRoomError, match="nearest is 'old one'"):
        play(new.changed(name="third"))


def test_runs_of_another_host_are_not_offered_and_begun_runs_are_not_replaced(serve, monkeypatch):
    first, old = serve(), small(GPT, name="old", conditions="anchor")
    new = old.changed(name="new")
    play(old)
    play(new, max_calls=2)
    begun = journals("new")
    monkeypatch.setenv("ESCAPE_ROOM_REUSE", "old")
    serve()
    assert not er.estimate(new).notices
    os.environ.update(environment(first.url))
    assert not play(new)
    assert all(journals("new")[name].startswith(content) for name, content in begun.items())
    assert sum("reused" in name for name in journals("new")) == 2


def test_only_matching_files_of_other_studies_are_opened(serve, monkeypatch):
    serve()
    play(small(GPT, name="old", conditions="anchor", seed=1))
    monkeypatch.setattr(
        Journal, "read", lambda path, run=None: pytest.fail(path) if path.exists() else Journal(path)
    )
    assert not er.estimate(small(GPT)).notices
