"""Studies that are analysed at planned sizes, and stop once they are settled."""

import numpy as np
import pandas as pd
import pytest
from helpers import own_server, played, row
from loopback import Say
from scipy import stats

import escape_room as er
from escape_room.errors import BudgetRequired, EscapeRoomError
from escape_room.tools import pipeline
from escape_room.tools.analysis import intervals
from escape_room.tools.store import workspace


def study(model="sim:targeter", **changes):
    return er.Study(**{"name": "s", "models": model, "quick": True, "looks": [4, 8, 12]} | changes)


def size(results):
    return int((results.runs.condition == "smooth").sum())


def unnamed(table):
    return table.drop(columns="study")


def test_the_levels_are_those_that_pocock_tabulated():
    levels = [intervals.alpha(looks) for looks in (1, 2, 3, 4, 5, 10)]
    assert levels == pytest.approx([0.05, 0.0294, 0.0221, 0.0182, 0.0158, 0.0106], abs=6e-5)
    assert intervals.over_looks(0.05, 5) == pytest.approx(0.142, abs=5e-4)  # Armitage and others, 1969
    assert all(p < intervals.over_looks(p, 10) <= min(1, 10 * p) for p in (1e-30, 2e-9, 1e-4, 0.5))


def test_a_study_stops_at_the_first_look_that_settles_it_and_loads_so():
    looks = [3, 6, 9, 12, 15, 18]
    results = played(study(looks=looks))
    assert results.complete and pipeline.settled(results.effects) and 3 < size(results) < 18
    assert len(list(workspace.raw("s").glob("*.jsonl"))) == 3 * size(results)
    earlier = results.runs.run[results.runs.replicate < size(results) - 3]
    games = results.select(failures=True)
    assert not pipeline.settled(pipeline.findings.measure(games[games.run.isin(earlier)], pipeline.HEADLINES))
    assert f"stands at {size(results)} runs" in str(results)
    pd.testing.assert_frame_equal(er.load(study(looks=looks)).effects, results.effects)
    columns = ["jk_lo", "jk_hi", "p"]  # the folder alone knows the looks too
    pd.testing.assert_frame_equal(er.load(workspace.raw("s")).effects[columns], results.effects[columns])


@pytest.mark.slow
def test_every_interval_allows_for_the_looks():
    looked = played(study("sim:gpt-5.1", looks=[3, 6]))
    fixed = played(study("sim:gpt-5.1", name="fixed", looks=[], runs=size(looked)))
    assert looked.runs.run.tolist() == fixed.runs.run.tolist()
    for moves, value in ((False, "checks"), (True, "round")):
        own, plain = (
            er.contrast(r.select("smooth", moves=moves), value=value).iloc[0] for r in (looked, fixed)
        )
        wider = stats.t.isf(intervals.alpha(2) / 2, own.runs - 1) / stats.t.isf(0.025, own.runs - 1)
        assert own.jk_hi - own.value == pytest.approx(wider * (plain.jk_hi - plain.value))
    own, plain = (row(each.effects, "sim:gpt-5.1", effect="formation") for each in (looked, fixed))
    assert own["p"] == pytest.approx(intervals.over_looks(plain["p"], 2))
    ends = {
        "cells": "volume_jk_hi",
        "scores": "score_jk_hi",
        "seats": "score_jk_hi",
        "curves": "checks_jk_hi",
    }
    for table, end in ends.items():
        wide, narrow = (getattr(each, table)[end].dropna() for each in (looked, fixed))
        assert (wide >= narrow).all() and (wide > narrow).any(), table
    other = played(study("sim:targeter", name="other", looks=[], runs=3))
    own, plain = (er.compare(each, other).set_index("effect").loc["culprit"] for each in (looked, fixed))
    assert own.value == plain.value and own.jk_hi > plain.jk_hi


def test_outcomes_and_intervals_agree_for_direction_and_for_equivalence():
    rows = pd.DataFrame({"unit": range(40), "x": np.tile([-1.0, 1.0], 20), "model": "m"})
    for shift, margin, alone in ((0.36, 0.01, "higher"), (0, 0.36, "none")):
        outcomes = [
            er.contrast(rows.assign(x=rows.x + shift, looks=n), value="x", margin=margin) for n in (1, 3)
        ]
        assert [each.outcome[0] for each in outcomes] == [alone, "inconclusive"]


@pytest.mark.parametrize(
    ("first", "then"),
    [({}, {"looks": [2, 4, 6]}), ({}, {"looks": [], "runs": 4}), ({"looks": [], "runs": 2}, {})],
)
def test_looks_cannot_change_once_there_are_data(first, then):
    played(study(**{"looks": [2, 4]} | first))
    for action in (played, er.load):
        with pytest.raises(EscapeRoomError, match=r"looks: s began smooth with .* another seed"):
            action(study(**{"looks": [2, 4]} | then))
    assert er.load(study(**{"looks": [2, 4]} | then | {"seed": 1})).games.empty


@pytest.mark.parametrize("keys", [{"looks": [5, 10, 40]}, {"looks": [1, 2]}, {"looks": [8, 4]}, {"runs": 5}])
def test_bad_looks_are_refused(keys):
    with pytest.raises(EscapeRoomError, match="looks: "):
        study(**keys)


@pytest.mark.slow
def test_consent_covers_the_last_look_and_a_resumed_study_ends_like_an_unbroken_one(serve):
    server = serve(hosted=False)
    live = study(own_server(server, price=[1, 1]), looks=[2, 4], solve="exact")
    assert er.estimate(live).rows[0]["games"] == 36
    with pytest.raises(BudgetRequired, match=r"local +36 "):
        played(live)
    whole, calls = played(live, budget=100), server.count
    assert not er.estimate(live).rows
    broken = live.changed(name="broken")
    assert not played(broken, budget=100, max_calls=calls * 3 // 4).complete
    resumed = played(broken, budget=100)
    assert server.count == 2 * calls and size(resumed) == 4
    pd.testing.assert_frame_equal(unnamed(resumed.effects), unnamed(whole.effects))


@pytest.mark.slow
def test_a_notebook_also_collects_what_the_stopping_rule_needs(capsys):
    long = study(
        quick=False, looks=[2, 4], anchor_games=4, conditions=["anchor", "smooth", "1-strike"], games=2
    )
    lab = er.Notebook("mine", {"study": long})
    lab.describe(["smooth"])
    assert "1-strike: 4 runs" in capsys.readouterr().out
    pd.testing.assert_frame_equal(
        unnamed(lab.collect().effects),
        unnamed(played(long.changed(name="t")).effects),
        check_categorical=False,
    )


def test_a_quick_study_is_compared_with_a_long_one_on_the_same_games():
    quick = played(study(looks=[], runs=3))
    long = played(study(name="long", looks=[], runs=3, quick=False, games=4, conditions=["anchor", "smooth"]))
    assert er.compare(quick, long).set_index("effect").second["formation"] == pytest.approx(
        quick.select("smooth").checks.mean() - long.select("anchor").checks.mean()
    )


def test_a_damaged_plan_is_named():
    played(study(looks=[2, 4]))
    (workspace.raw("s") / "plan.json").write_text("[1")
    with pytest.raises(EscapeRoomError, match="holds the study's looks, and is damaged"):
        er.load(study(looks=[2, 4]))


def test_quick_formation_is_later_games_minus_game_1():
    results = played(study(looks=[]))
    smooth = results.games[results.games.condition == "smooth"]
    assert len(results.games) == 12 * (4 + 4 + 1)
    found = row(results.effects, "sim:targeter", effect="formation")
    first, later = smooth.checks[smooth.game == 1], smooth.checks[smooth.game > 1]
    assert (found["first"], found["second"]) == pytest.approx((later.mean(), first.mean()))
    assert er.contrast(results.select("smooth"), results.select("anchor")).se[0] == found["se"]


def test_cells_that_are_not_valid_stop_the_looks_with_the_remedy(serve):
    server = serve(
        lambda call: Say("I wonder.") if call.deciding and "Player A" in call.prompt[:200] else None,
        hosted=False,
    )
    results = played(study(own_server(server, price=0), looks=[2, 4, 6], solve="exact"))
    assert size(results) == 2 and len(list(workspace.raw("s").glob("*.jsonl"))) == 6
    assert "stopped at 2 runs, since more would give no verdict on local" in repr(results)
    assert results.quality.remedy.iloc[0] in repr(results)


def test_a_team_that_never_volunteers_stops_the_looks():
    results = played(study("sim:idler"))
    assert size(results) == 4 and "no verdict on sim:idler: it volunteers in 0% of games" in repr(results)


class Steady(er.Agent):
    def choose(self, view):
        return er.Verify("Q4") if "Q4" in view.unchecked() else view.best_password()


def test_formation_that_short_runs_do_not_show_is_settled():
    results = played(study(Steady, looks=[12, 24]))
    assert row(results.effects, "sim:Steady", effect="formation")["outcome"] == "not yet"
    assert pipeline.settled(results.effects) and size(results) == 12
