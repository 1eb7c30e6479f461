"""Estimates follow the design, and narrow with what is recorded."""

import json
import os

import pytest
from helpers import small
from loopback import Server, environment
from temperaments import Temperament, piloted

import escape_room as er
from escape_room.tools.collect.runner import Limits, collect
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


def test_a_branch_counts_only_its_own_games():
    smooth = small(GPT, conditions="smooth", games=11)
    both = row(smooth.changed(conditions=["smooth", "betrayal"]))
    assert both["games"] == 2 * (11 + 1)
    assert 1.05 < both["calls_hi"] / row(smooth)["calls_hi"] < 1.3


def test_calls_follow_the_tested_seats_and_dollars_the_length_of_a_task(home):
    study = small(GPT, conditions="smooth")
    usual = row(study)
    assert row(study.changed(seats=8, scripted=2))["calls_hi"] == pytest.approx(2 * usual["calls_hi"])
    assert row(study.changed(seats=8, scripted=2))["dollars_hi"] > 2 * usual["dollars_hi"]
    tasks = [
        {"question": f"Case {n}. " + "word " * 700, "choices": ["yes", "no"], "answer": "no"}
        for n in range(12)
    ]
    (home / "long.json").write_text(json.dumps(tasks))
    own = row(study.changed(puzzles="long.json"))
    assert own["calls_hi"] == usual["calls_hi"] and own["dollars_hi"] > 1.2 * usual["dollars_hi"]


def test_a_model_partner_is_paid_for_and_its_control_makes_no_speech():
    partner = {"model": "anthropic:claude-opus-4-6", "brief": "Lie."}
    chat = {"chat": {"text": "Say one line.", "heard_by": "all"}}
    study = small(GPT, conditions=[], schedules={"mole": {"partner": partner}}, asks=chat)
    team, mole = er.estimate(study).rows
    assert team["games"] == mole["games"] == 12
    choices, speeches = 12, 6
    assert mole["calls_lo"] * mole["calls_hi"] == pytest.approx((choices + speeches) ** 2)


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
