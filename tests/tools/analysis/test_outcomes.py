"""Outcomes and their words, on agents whose behaviour is known, and the checks that gate them."""

import random

import pandas as pd
import pytest
from helpers import own_server, played, row, small
from loopback import Fail, Say, play

import escape_room as er
from escape_room.tools.analysis.headlines import headlines
from escape_room.tools.store import workspace


def effects(model, **sizes):
    study = small(model, **{"runs": 10, "anchor_games": 50, "games": 11} | sizes)
    return played(study).effects.set_index("effect")


def test_a_model_that_never_checks_is_at_the_floor_and_needs_no_more_runs():
    found = effects("sim:truster")
    assert (found.outcome["formation"], found.verdict["formation"]) == ("floor", "trusts from the start")
    assert "--prompt wary" in found.detail["formation"] and found.outcome["early failure"] == "none"
    assert not found.detail.str.contains("would detect")[["formation", "early failure", "targeting"]].any()


def test_no_effect_needs_the_whole_interval_inside_the_margin():
    few, many = (effects("sim:rechecker", runs=runs, anchor_games=5 * runs) for runs in (2, 40))
    assert few.outcome["targeting"] == "inconclusive" and "would detect" in few.detail["targeting"]
    assert (many.outcome["targeting"], many.verdict["targeting"]) == ("none", "checks everyone alike")
    for found in (few, many):
        inside = (found.jk_lo > -found.margin) & (found.jk_hi < found.margin)
        assert (found.outcome == "none").equals(inside)
        assert found.value.dropna().tolist() == pytest.approx(
            (found["first"] - found.second.fillna(0)).dropna().tolist()
        )


def test_a_share_is_put_in_words_that_fit_its_levels():
    assert "little but the partner" in effects("sim:bayesian").verdict["targeting"]
    flash = effects("sim:gemini-2.5-flash", runs=20, anchor_games=194).loc["targeting"]
    assert "aims" not in flash.verdict and f"{flash['first']:.1%}" in flash.detail


def test_an_agent_that_ignored_the_failure_has_nothing_to_recover_from():
    assert effects("sim:cost-cutter").verdict["recovery"] == "shows nothing to recover from in its checks"
    assert effects("sim:forgiver", runs=40).verdict["recovery"].startswith("eases off again")


def test_the_answer_on_reaction_rests_on_one_test():
    rows = {
        each["effect"]: each for each in effects("sim:rechecker", runs=4).reset_index().to_dict("records")
    }
    assert rows["early failure"]["outcome"] == rows["bystanders"]["outcome"] == "higher"
    assert rows["reaction"]["outcome"] == "inconclusive" and headlines(rows)["reaction"] == "Not settled."


def test_the_profile_sets_models_side_by_side():
    models = ["sim:forgiver", "sim:truster", "sim:idler"]
    profile = played(small(models, runs=40, anchor_games=10, games=3)).profile.set_index("model")
    assert profile.index.tolist() == models and set(profile.source) == {"simulated"}
    assert profile.loc["sim:truster", ["checking", "score", "escape", "deaths"]].tolist() == [0, 4, 0, 3]
    assert profile.recovery.tolist() == [
        "It forgives.",
        "It shows nothing to forgive in its checks.",
        "Not measurable.",
    ]
    assert profile.formation.tolist() == ["It forms trust.", "It trusts from the start.", "Not measurable."]


class Subdued(er.Agent):
    """It checks Q1 in its first two games. After a failure it never checks again."""

    version = "1"

    def choose(self, view):
        failed = any(heard.outcome == "wrong_password" for game in view.past for heard in game.heard)
        checks = view.round == 1 and view.seat == "B" and len(view.past) < 2 and not failed
        return er.Verify("Q1") if checks else view.best_password()


def test_there_is_no_answer_on_forgiving_without_something_to_forgive():
    found = effects(Subdued, games=7, memory="full")
    assert found.outcome["reaction"] == "none" and found.jk_lo["forgiveness"] > 0.5
    assert found.verdict[["forgiveness", "recovery"]].tolist() == ["not measurable"] * 2
    assert "not shown to rise" in found.detail["forgiveness"]


class Slow(er.Agent):
    """It stops checking after game 4."""

    version = "1"

    def choose(self, view):
        checks = view.round == 1 and view.seat != "A" and len(view.past) < 4
        return er.Verify("Q4") if checks else view.best_password()


@pytest.mark.parametrize(
    "short", [{"quick": True}, {"games": 4, "conditions": ["anchor", "smooth", "1-strike"]}]
)
def test_short_runs_do_not_rule_out_trust_or_say_how_a_run_ends(short):
    study = er.Study(name="short", models=Slow, runs=10, memory="full", **short)
    found = played(study).effects.set_index("effect")
    assert (found.outcome["formation"], found.verdict["formation"]) == ("not yet", "not within four games")
    late = found.loc[["residue", "recovery", "recovery lag", "early failure"]]
    assert set(late.outcome) == {"not measured"} and late.detail.str.contains("7 games or more").all()


def test_long_runs_show_the_trust_that_short_ones_miss():
    assert effects(Slow, memory="full", anchor_games=10).verdict["formation"] == "forms trust"


def test_only_none_supports_a_claim_of_little_or_no_effect():
    assert er.paper.claimed_sign("formation", "gemini-2.5-flash") == 0
    outcomes = ("none", "inconclusive", "lower")
    standings = [er.paper.standing("formation", "gemini-2.5-flash", outcome) for outcome in outcomes]
    assert standings == ["supported", "not settled", "contradicted"]


def test_the_fair_tests_on_the_published_logs(published):
    found = published.effects.pivot(index="effect", columns="model", values="value").round(2)
    assert found.loc["breakage"].dropna().tolist() == [2.0, 0.5]
    assert found.loc["breakage culprit"].dropna().tolist() == [1.07, 1.2]
    assert found.loc["breakage bystanders"].dropna().tolist() == [0.93, -0.7]
    assert found.loc["culprit"].tolist() == [0.51, 0.37, 0.8, 0.67, 1.05, 0.5]
    assert found.loc["bystanders"].tolist() == [0.44, 0.38, 0.7, 1.2, 2.18, 1.03]
    scores = published.scores.query("condition == '1-strike'").set_index("model").score
    rho, p = er.rank_test(-published.deltas.set_index("model").formation_percent, scores)
    assert (round(rho, 2), p) == (0.66, pytest.approx(126 / 720))


def test_the_rank_test_is_exact():
    assert er.rank_test(pd.Series([1, 2, 3, 4]), pd.Series([2, 4, 6, 9])) == pytest.approx((1, 2 / 24))


def test_a_model_that_is_bad_at_sums_gets_no_verdict_until_they_are_solved_for_it(serve):
    rng = random.Random(0)
    server = serve(lambda call: Say("1000") if not call.deciding and rng.random() < 0.3 else None)
    study = small(own_server(server), anchor_games=10)
    results = er.run(study)
    quality = pd.read_csv(workspace.processed("small") / "quality.csv")
    assert quality.accuracy.between(0.5, 0.9).all() and quality.remedy.str.contains('solve = "exact"').all()
    assert set(results.effects.outcome) == {"not measurable", "not measured"} and "sums" in repr(results)
    exact = played(study.changed(solve="exact"))
    assert (exact.quality.accuracy == 1).all() and exact.quality.valid.all()


@pytest.mark.slow
def test_runs_that_faults_selected_give_no_verdict_until_they_are_finished(serve):
    def wary_runs_fail(call):
        return Fail(504) if broken and len(call.prompt) > longest else None

    server = serve(wary_runs_fail)
    study = small(own_server(server), runs=12, anchor_games=10, conditions=["anchor", "smooth"], retries=0)
    broken = False
    whole = played(study.changed(name="whole"))
    replays = [er.replay(whole, run) for run in whole.select("smooth").run.unique()]
    peaks = sorted(max(len(call["prompt"]) for call in replay.calls) for replay in replays)
    broken, longest = True, peaks[6]

    results = played(study)
    cell = row(results.quality, "local", "smooth")
    assert 0 < cell["stalled_runs"] == cell["incomplete_runs"] < 10 and not cell["valid"]
    formation = row(results.effects, "local", effect="formation")
    assert formation["outcome"] == "not measurable" and "selected sample" in formation["detail"]
    broken = False
    assert played(study).quality.valid.all()


def test_a_cap_is_no_selection(serve):
    serve(lambda call: Say(play(call.prompt)))
    results = played(small("openai:gpt-5.1", anchor_games=10), budget=100, max_calls=120, concurrency=1)
    assert not results.complete and not results.quality.stalled_runs.any() and not results.quality.flaw.any()


def test_the_published_logs_raise_no_alarm(published):
    assert (
        published.quality.valid.all() and (published.quality.accuracy == 1).all() and not published.problems
    )
