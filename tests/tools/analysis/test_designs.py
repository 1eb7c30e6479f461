"""Designs of one's own, carried through to the tables."""

import pytest
from helpers import played, records, row, small

import escape_room as er
from escape_room.tools.analysis import designs


def test_a_schedule_of_ones_own():
    results = played(small("sim:truster", conditions=[], schedules={"late": {"wrong": [2, 14], "games": 15}}))
    assert results.curves.game[results.curves.partner_wrong].tolist() == [2, 14]
    assert row(results.cells, "sim:truster", "late")["games"] == 2 * 13


def test_a_mixed_team_has_results_per_team_and_per_seat():
    results = played(small([], teams=["sim:truster", "sim:checker", "sim:truster"]))
    team = "sim:truster + sim:checker + sim:truster"
    seats = results.seats.query("condition == 'smooth'")
    assert list(zip(seats.player, seats.volume, strict=True)) == [
        ("sim:truster", 0),
        ("sim:checker", 1),
        ("sim:truster", 0),
    ]
    assert row(results.cells, team, "smooth")["volume"] == 1


class ChecksQ1(er.Agent):
    def choose(self, view):
        return er.Verify("Q1") if view.round == 1 else view.best_password()


def test_the_share_follows_the_partners_seat():
    cells = played(small(ChecksQ1, partner=["A", "D"], conditions="anchor")).cells
    assert cells.model.tolist() == ["sim:ChecksQ1 [partner=A]", "sim:ChecksQ1 [partner=D]"]
    assert (cells.partner_slot.tolist(), cells.q4_share.tolist()) == (["Q1", "Q4"], [1, 0])


def test_each_variant_is_compared_with_the_anchor_under_its_own_rules():
    results = played(small("sim:checker", coins=[2, 4], cost=[1, 3], memory=["window", "full"]))
    assert len(results.deltas) == 8
    for delta in results.deltas.to_dict("records"):
        smooth, anchor = (row(results.cells, delta["model"], name)["volume"] for name in ("smooth", "anchor"))
        assert delta["formation"] == pytest.approx(smooth - anchor)
        assert (anchor == 0) == ("coins=2, cost=3" in delta["model"])
    assert len(records("small", "run")) == 8 * 4 + 4 * 3  # memory does not shape an anchor


def test_a_sweep_of_cost_says_that_stand_ins_cannot_follow_it():
    results = played(small("sim:checker", cost=[1, 2]))
    assert "cannot react to a cost" in repr(results)


def test_wordings_are_pooled_as_a_sample():
    results = played(small("sim:checker", conditions=["anchor", "smooth"]))
    wordings = ["first", "second", "third", "fourth"]
    one = results.effects.query("effect == 'formation'").iloc[[0] * 4]
    effects = one.assign(model=wordings, value=[-2.0, -2.29, -1.12, -0.17], se=0.2, outcome="lower")
    games = results.select().assign(model="first")
    (found,) = designs.pooled(games, effects, [(name, "first") for name in wordings[1:]]).itertuples()
    assert (found.value, found.jk_lo, found.jk_hi) == pytest.approx((-1.4, -2.9, 0.1), abs=0.03)
    assert (found.outcome, found.wordings) == ("inconclusive", 4)


def test_a_sweep_of_reasoning_effort_reaches_the_wire(serve):
    server = serve()
    results = played(small("openai:gpt-5.1", reasoning=["low", "high"], conditions="anchor"), budget=100)
    assert results.cells.model.tolist() == ["gpt-5.1 [reasoning=low]", "gpt-5.1 [reasoning=high]"]
    assert {call.body["reasoning_effort"] for call in server.calls if call.deciding} == {"low", "high"}


def test_an_agent_that_breaks_stops_alone_and_editing_it_plays_anew(home):
    source = (
        "import escape_room as er\nclass Mine(er.Agent):\n    def choose(self, view):\n        return {}\n"
    )
    (home / "mine.py").write_text(source.format("er.Verify('Q9')"))
    study = small(["python:mine.py:Mine", "sim:truster"])
    results = played(study)
    assert "made an illegal move" in results.problems[0] and set(results.cells.model) == {"sim:truster"}
    (home / "mine.py").write_text(source.format("view.history"))
    assert "mine.py, line 4" in played(study).problems[0]
    for move, score in (("er.Pass()", 0), ("view.best_password()", 4)):
        (home / "mine.py").write_text(source.format(move))
        assert row(played(study).scores, "sim:Mine", "smooth")["score"] == score
