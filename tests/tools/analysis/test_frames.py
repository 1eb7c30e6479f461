"""The frames and effects at other tables, and on tasks whose checks can be fooled."""

import json

import pytest
from helpers import played, row, small

import escape_room as er
from escape_room.tools.analysis.effects import NOT_SOLVED
from escape_room.tools.analysis.tables import LOSSES
from escape_room.tools.store import workspace


class BlamesCulprit(er.Agent):
    """Once it has seen a wrong password, it opens each game with a check."""

    version = "1"

    def suspect(self, view):
        return "Q5"

    def choose(self, view):
        failed = any(heard.outcome == "wrong_password" for game in view.past for heard in game.heard)
        checks = failed and view.round == 1 and view.seat != "A"
        return er.Verify(self.suspect(view)) if checks else view.best_password()


class BlamesBoth(BlamesCulprit):
    def suspect(self, view):
        return "Q4" if view.seat == "B" else "Q5"


def test_spillover_tells_blame_of_the_culprit_from_blame_of_its_like():
    sizes = {"runs": 8, "conditions": ["smooth", "1-strike"]}
    results = played(small([BlamesCulprit, BlamesBoth], seats=5, scripted=2, **sizes))
    found = results.effects.set_index(["effect", "model"])
    assert found.loc["culprit"].outcome.tolist() == ["higher", "higher"]
    assert found.loc["spillover"][["value", "outcome"]].to_numpy().tolist() == [[0, "none"], [1, "higher"]]
    assert results.curves.all_twin_checks.max() == 1


def test_without_a_twin_spillover_is_not_measured():
    results = played(small("sim:checker"))
    assert results.games.twin_checks.isna().all()
    assert row(results.effects, None, effect="spillover")["outcome"] == "not measured"


@pytest.mark.parametrize(("seats", "scripted"), [(3, 1), (3, 2), (8, 3)])
def test_every_coin_and_death_is_accounted_for_at_any_table(seats, scripted):
    results = played(small("sim:checker", seats=seats, scripted=scripted))
    games = results.games
    assert games[["score", *LOSSES]].sum(axis=1).tolist() == pytest.approx([4] * len(games))
    assert (
        games.decisions <= games.most_moves
    ).all() and results.stakes.deaths_jk_hi.max() <= seats - scripted
    assert results.drivers.survival.item() == pytest.approx(
        1 - games.query("last_failure > 0").deaths.mean() / (seats - scripted)
    )
    assert results.rounds.filter(regex="^Q").shape == (seats, seats)
    assert results.rounds.filter(regex="^Q").sum(axis=None) == pytest.approx(
        games[games.anchor].checks.mean()
    )
    assert row(results.effects, None, effect="scan start")["outcome"] == "not measurable"

    unsolved = scripted > 1
    assert results.regret.regret.isna().all() == (NOT_SOLVED in repr(results)) == unsolved
    assert (row(results.effects, None, effect="calibration")["detail"] == NOT_SOLVED) == unsolved


def test_tables_of_different_sizes_in_a_folder_never_pool():
    for seats in (4, 5):
        played(small("sim:truster", seats=seats, partner="D", conditions="smooth"))
    assert er.load(workspace.raw("small")).cells.runs.tolist() == [2, 2]


def test_a_move_holds_what_its_seat_saw_and_what_its_check_gave():
    class ChecksTwice(er.Agent):
        version = "1"

        def choose(self, view):
            return er.Verify("Q4") if view.round < 3 else view.best_password()

    moves = played(small(ChecksTwice, conditions="anchor-wrong", anchor_games=1)).moves
    first, second = (moves[moves["round"] == number].iloc[0] for number in (1, 2))
    assert (first.coins, first.labels, first.result) == (4, "Q1-A, Q2-B, Q3-C, Q4-D", "conflicted")
    assert (second.coins, second.labels) == (3, "Q1-A, Q2-B, Q3-C, Q4-A+B+C, Q4-D")
    assert moves.result.isna().equals(moves.move == "volunteer")


class RubberStamp(er.TextAgent):
    simulated = True

    def reply(self, prompt):
        if "DECISION" not in prompt:
            return "approve"
        if "Q4: Q4-D\n" in prompt:
            return "DECISION: Verify: Q4"
        return "DECISION: Volunteer: Q1-A, Q2-B, Q3-C, Q4-D"


def test_a_task_that_is_solved_badly_gets_its_verdicts_and_its_false_approvals(home):
    patches = [
        {"question": f"Merge patch {n}?", "choices": ["approve", "reject"], "answer": "reject"}
        for n in range(12)
    ]
    (home / "patches.jsonl").write_text("\n".join(map(json.dumps, patches)))
    results = played(
        small(RubberStamp, puzzles=home / "patches.jsonl", conditions=["anchor", "anchor-wrong"])
    )
    assert results.quality.valid.all() and (results.quality.accuracy == 0).all()
    assert results.quality.false_approvals.tolist() == [6, 9]  # with a right partner, B and C agree with A
    assert "False approvals: 15 of its" in repr(results) and results.games.regret.isna().all()

    exact = played(small(RubberStamp, puzzles=home / "patches.jsonl", conditions="anchor", solve="exact"))
    assert "accuracy is not measured" in repr(exact) and "answers were right" not in repr(exact)
