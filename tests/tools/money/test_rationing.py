"""A short cap buys a small study: whole runs, in balance, whatever they turn out to cost."""

import os
from collections import Counter
from dataclasses import dataclass

import pytest
from helpers import own_server, small
from loopback import Fail, Server, environment
from temperaments import Temperament

from escape_room.tools.collect.runner import Limits, collect
from escape_room.tools.store import workspace
from escape_room.tools.store.folder import RunFolder
from escape_room.tools.study import layout

ONE = "openai:gpt-5.1"
SEVERAL = [ONE, "openai:gpt-5.4-mini-2026-03-17", "anthropic:claude-opus-4-6"]


@dataclass
class Outcome:
    problems: list
    finished: Counter  # runs, by model and condition
    spent: Counter  # "budget" holds dollars, and "max_calls" calls
    whole: Counter  # the same, in finished runs
    broken: set


def play(study, **limits):
    problems = collect(study, layout.cells(study), Limits(**{"budget": 1000} | limits), quiet=True)
    found = Outcome(problems, Counter(), Counter(), Counter(), set())
    for journal in RunFolder(workspace.raw(study.name)).journals():
        calls = [place.call for place in journal.answered]
        cost = {"budget": sum(call.usd for call in calls), "max_calls": len(calls)}
        found.spent.update(cost)
        if journal.complete:
            found.whole.update(cost)
            found.finished[journal.header.model, journal.header.condition] += 1
        elif calls:
            found.broken.add(journal.header.run)
    return found


@pytest.fixture
def server():
    model = Temperament()
    with Server(model.script, lengths=model.lengths) as running:
        os.environ.update(environment(running.url))
        yield running


@pytest.mark.parametrize(("models", "runs"), [([ONE], 10), pytest.param(SEVERAL, 4, marks=pytest.mark.slow)])
def test_at_70_percent_the_money_ends_in_whole_runs_of_every_condition(server, models, runs):
    study = small(models, runs=runs, games=3, anchor_games=2 * runs)
    need = play(study.changed(name="whole"))
    for cap in ("budget", "max_calls"):
        most = 0.7 * need.spent[cap] if cap == "budget" else int(0.7 * need.spent[cap])
        got = play(study.changed(name=cap), **{cap: most})
        assert 0.8 * most <= got.whole[cap] <= got.spent[cap] <= most
        shares = [got.finished[cell] / total for cell, total in need.finished.items()]
        assert min(shares) > 0 and max(shares) - min(shares) <= 2 / runs + 0.01


def test_a_model_far_dearer_than_expected_still_finishes_runs(server):
    server.lengths = lambda call: (100, 9000 if call.deciding else 900)
    study = small(ONE, runs=6, games=3, anchor_games=10)
    most = 0.5 * play(study.changed(name="whole")).spent["budget"]
    got = play(study, budget=most)
    assert got.whole["budget"] >= 0.7 * most and len(got.finished) == 3


@pytest.mark.slow
def test_a_model_whose_games_do_not_get_shorter_still_ends_in_whole_runs(serve):
    """The published models check far less after game 1, so this one's first games promise too cheap a study."""
    model = Temperament(wary_seats=0.55, checking=(0.15, 1), thinking=80, tail=0.3)
    serve(model.script, lengths=model.lengths, keep=False)
    study = small(
        ONE, conditions=["anchor", "smooth", "1-strike", "2-strike"], runs=10, anchor_games=30, games=4
    )
    got = play(study, budget=2)
    assert got.problems and got.whole["budget"] >= 0.8 * got.spent["budget"] >= 0.8 * 1.6
    long_runs = [got.finished["gpt-5.1", name] for name in study.conditions[1:]]
    assert max(long_runs) - min(long_runs) <= 2


def test_the_runs_that_finish_are_the_first_of_each_cell_and_not_the_cheap_ones(server):
    study = small(ONE, conditions="smooth", runs=12, games=4)
    got = play(study, max_calls=300)
    folder, (cell,) = RunFolder(workspace.raw("small")), layout.cells(study)
    finished = [folder.journal(run.id).complete for run in cell.runs()]
    assert not got.broken and 3 < sum(finished) < 12 and finished == sorted(finished, reverse=True)


def test_the_rest_is_left_unspent_and_the_message_says_why(server):
    server.script = None
    study = small(ONE, conditions="smooth", runs=20)
    got = play(study, budget=1.2)
    (problem,) = got.problems
    assert f"${1.2 - got.spent['budget']:.2f} is left unspent" in problem and "likely to finish" in problem
    assert f"with {20 - got.finished.total()} of the runs not begun" in problem and not got.broken
    assert play(study, budget=1.2).spent == got.spent
    (problem,) = play(study, max_calls=got.spent["max_calls"] + 5).problems
    assert "5 are left unused" in problem


def test_a_run_that_loses_its_funding_waits_and_pays_for_nothing_twice(server):
    """The model thinks far longer from game 2 on, when more runs are open than the budget can finish."""
    server.lengths = lambda call: (100, 3000 if "ended after round" in call.prompt else 100)
    study = small(ONE, conditions="smooth", runs=8, games=6, solve="exact")
    got = play(study, budget=2.5, concurrency=8)
    assert got.broken and got.finished.total() >= 1
    assert not play(study).problems
    asked = [call.prompt for call in server.calls]
    assert len(asked) == len(set(asked))


def test_begun_runs_are_finished_before_any_other_is_begun(server):
    study, script = small(ONE, conditions="smooth", runs=4, retries=0), server.script
    server.script = lambda call: Fail(401) if call.number > 40 else script(call)
    stopped = play(study)
    server.script, begun = script, set(RunFolder(workspace.raw("small")).files)
    got = play(study.changed(runs=10), max_calls=stopped.spent["max_calls"] + 50)
    assert len(stopped.broken) > 1 and got.finished.total() >= 1  # how many have begun by call 40 varies
    assert set(RunFolder(workspace.raw("small")).files) == begun


def test_a_cap_below_one_run_is_a_trial_of_one_run(server):
    got = play(small(ONE), max_calls=5)
    assert server.count == 5 and len(got.broken) == 1 and "cap of 5 calls is reached" in got.problems[0]


def test_a_free_model_does_not_wait_for_a_paid_one(server):
    got = play(small([ONE, own_server(server)]), budget=0.3)
    assert sum(count for (model, _), count in got.finished.items() if model == "local") == 7


def test_a_budget_below_the_first_guess_but_ample_opens_every_run_early(server):
    server.lengths = None
    model = {"model": ONE, "max_tokens": 2000}
    study = small(model, conditions="smooth", runs=10, games=5)
    need = play(study.changed(name="whole")).spent
    server.calls.clear()
    assert not play(study, budget=2 * need["budget"]).problems
    first_moves = [
        index for index, call in enumerate(server.calls) if call.deciding and "I am " not in call.prompt
    ]
    assert len(first_moves) == 30 and first_moves[-1] < need["max_calls"] / 3
