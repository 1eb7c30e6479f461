import re

import numpy as np
import pytest
from helpers import played, row, small

import escape_room as er
from escape_room.tools.analysis import findings
from escape_room.tools.cli import main
from escape_room.tools.validity import simulation


@pytest.mark.slow
def test_the_planned_size_gives_about_the_planned_power_in_studies_that_are_really_played():
    games = simulation.population(
        "sim:gemini-2.5-flash", ["anchor", "smooth"], runs=800, anchor_games=4000, seed=5
    )
    plan = er.plan_runs("sim:gemini-2.5-flash", drop=-findings.measure(games, ["formation"]).value.item())
    place = games.groupby("condition").unit.transform(lambda units: units.factorize()[0]).astype(int)
    study = place // np.where(games.anchor, plan.anchor_games, plan.runs)
    studies = [games[study == number] for number in range(800 // plan.runs)]
    detected = [findings.measure(each, ["formation"]).jk_hi.item() < 0 for each in studies]
    assert np.mean(detected) == pytest.approx(0.8, abs=0.15)


def test_a_pilot_serves_too_and_a_smaller_effect_needs_more_runs():
    played(small("sim:claude-opus-4-6", runs=10, anchor_games=30, games=11))
    small_effect, large_effect = (
        er.plan_runs("openai:gpt-5.1", share=size, pilot="small") for size in (0.1, 0.3)
    )
    assert small_effect.runs > large_effect.runs
    assert small_effect.cost.rows[0]["dollars_lo"] > large_effect.cost.rows[0]["dollars_lo"] > 0
    assert "more than 500 runs" in str(er.plan_runs("sim:gpt-5.1", drop=0.001, pilot="small"))


@pytest.mark.parametrize(
    ("model", "effect", "asked"),
    [("sim:gemini-2.5-flash", "formation", "drop"), ("sim:claude-opus-4-6", "targeting", "share")],
)
def test_an_inconclusive_effect_asks_for_as_many_runs_as_the_planner(model, effect, asked):
    found = row(played(small(model, runs=8, anchor_games=30, games=11)).effects, model, effect=effect)
    assert found["outcome"] == "inconclusive"
    runs, size = re.fullmatch(r"about (\d+) runs .* a difference of (\S+) .*", found["detail"]).groups()
    assert int(runs) == pytest.approx(
        er.plan_runs(model, pilot="small", **{asked: float(size)}).runs, rel=0.25
    )


@pytest.mark.slow
def test_the_command(capsys):
    assert main(["plan", "openai:gpt-5.1", "--drop", "1"]) == 0
    assert (
        "80% power" in (said := capsys.readouterr().out) and "dollars" in said and "simulated agent" in said
    )


@pytest.mark.parametrize(
    ("asked", "cause"),
    [({}, "either drop"), ({"drop": -1}, "drop"), ({"drop": 9, "pilot": "small"}, "impossible")],
)
def test_bad_questions(asked, cause):
    played(small("sim:gpt-5.1", runs=4, anchor_games=6))
    with pytest.raises(er.EscapeRoomError, match=cause):
        er.plan_runs("sim:gpt-5.1", **asked)
