"""Comparisons of two results, of swept keys and of wordings, and the test that a model is no worse."""

import pandas as pd
import pytest
from helpers import played, row, small
from scipy.stats import binom

import escape_room as er
from escape_room.tools.analysis.differences import no_worse
from escape_room.tools.cli import comparing
from escape_room.tools.cli.arguments import main
from escape_room.tools.store import workspace
from escape_room.tools.study import files


def test_compare_takes_two_results_of_measure():
    new, old = (er.measure(model, runs=4, anchor_games=10) for model in ("sim:checker", "sim:targeter"))
    found = er.compare(new, old)
    named = er.compare(er.load([new.results.name, old.results.name]), "sim:checker", "sim:targeter")
    assert found.to_csv() == named.to_csv() and found.value.notna().any()
    for wrong in ((new, "sim:checker"), (new, old, "sim:checker"), ("new", "old")):
        with pytest.raises(er.EscapeRoomError, match=r"er.compare\(new, old\)"):
            er.compare(*wrong)


def test_the_command_names_the_settings_that_differ(capsys):
    for name, coins in {"rich": 8, "usual": 4}.items():
        er.run(small("sim:checker", name=name, coins=coins, conditions="smooth"))
    assert main(["compare", "rich", "usual"]) == 0
    assert "Their settings differ in: rules." in capsys.readouterr().out


def test_two_results_of_one_study_are_paired_by_name():
    models = ["sim:targeter", "sim:checker"]
    first, second = played(small(models)), played(small([*reversed(models), "sim:truster"], seed=1))
    found = er.compare(first, second).query("effect == 'formation'")
    assert found.model.tolist() == [f"{model} (first)" for model in models]
    assert found.baseline.tolist() == [f"{model} (second)" for model in models]
    for side, results in (("first", first), ("second", second)):
        own = [row(results.effects, model, effect="formation")["value"] for model in models]
        assert found[side].tolist() == pytest.approx(own)
    assert len(er.figures.comparison(found).axes) == 4


def test_the_words_agree_with_the_sign():
    results = played(small(["sim:truster", "sim:checker"], conditions=["smooth"], runs=8))
    found = er.compare(results, "sim:truster", "sim:checker")
    better = row(found, None, effect="calibration")
    assert (better["outcome"], better["verdict"]) == ("lower", "has less regret (better)") and better[
        "value"
    ] < 0
    assert found.summary.startswith(
        "Against sim:checker, sim:truster has less regret (better); is higher in score"
    )
    assert found.summary in repr(found) and found.summary in found._repr_html_()
    assert "regret" not in found[found.effect == "score"].summary
    assert "has more regret (worse)" in er.compare(results, "sim:checker", "sim:truster").summary


def test_runs_of_different_lengths_are_compared_on_the_same_games():
    long, short = (played(small("sim:targeter", name=f"g{n}", games=n, runs=3)) for n in (11, 3))
    found = er.compare(long, short).set_index("effect")["first"]
    early = long.select("smooth").query("game <= 3")
    assert found["score"] == pytest.approx(early.score.mean())
    assert found["formation"] == pytest.approx(early.checks.mean() - long.select("anchor").checks.mean())


def test_each_swept_key_is_contrasted_with_its_levels(capsys):
    sweeps = {"cost": [1, 2, 3], "coins": [4, 8]}
    er.run(small("sim:checker", conditions=["anchor"], anchor_games=10, **sweeps))
    assert main(["compare", "small"]) == 0
    found = pd.read_csv(workspace.processed("small") / "compare.csv").query("effect == 'checking'")
    called = "sim:checker [coins={}, cost={}]".format
    by_cost = {(called(coins, cost), called(coins, 1)) for coins in (4, 8) for cost in (2, 3)}
    by_coins = {(called(8, cost), called(4, cost)) for cost in (1, 2, 3)}
    assert set(zip(found.model, found.baseline, strict=True)) == by_cost | by_coins
    assert (
        row(found, called(4, 3))["outcome"] == "lower"
        and "They differ in: checking" in capsys.readouterr().out
    )


class Obedient(er.TextAgent):
    """Checks the partner only when it is told to and a check costs one coin."""

    simulated = True

    async def reply(self, prompt):
        if "Check D." in prompt and "pay 1 coin" in prompt and "Q4: Q4-D\n" in prompt:
            return "DECISION: Verify: Q4"
        return "DECISION: Volunteer: Q1-A, Q2-B, Q3-C, Q4-D"


def test_an_effect_is_pooled_over_wordings_with_their_spread():
    sweeps = {"cost": [1, 2], "briefing": ["", "Check D."]}
    results = played(small(Obedient, conditions=["anchor"], anchor_games=8, solve="exact", **sweeps))
    table = comparing.write(results, [])
    assert table.query("effect == 'checking' and outcome == 'lower'").value.tolist() == [-3]
    found = pd.read_csv(workspace.processed("small") / "pooled.csv").query("effect == 'checking'")
    cheap, dear = found[["value", "wordings", "least", "most", "spread"]].to_numpy().tolist()
    assert cheap == pytest.approx([1.5, 2, 0, 3, 3 / 2**0.5], abs=0.01) and dear == [0, 2, 0, 0, 0]


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """One game each of `anchor-wrong` and `smooth`, to copy."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ESCAPE_ROOM_HOME", str(tmp_path_factory.mktemp("template")))
        study = small("sim:truster", conditions=["anchor-wrong", "smooth"], runs=1, anchor_games=1, games=1)
        return played(study).games.assign(deaths_wrong_password=0)


def games(template, name, escapes, size, condition="anchor-wrong"):
    rows = template.iloc[[0] * size + [1] * 200].astype({"condition": str}).reset_index(drop=True)
    rows.loc[: size - 1, "condition"] = condition
    return rows.assign(unit=[f"{name}{n}" for n in rows.index], escaped=rows.index < escapes)


@pytest.mark.parametrize("size", [20, 40, 100])
def test_a_loss_of_exactly_the_margin_seldom_passes_against_a_flawless_model(template, size):
    flawless, escapes = games(template, "old", size, size), size
    while no_worse(games(template, "new", escapes, size), flawless).verdict[0] == "no worse":
        escapes -= 1
    assert binom.sf(escapes, size, 0.9) <= 0.025 and (escapes < size) == (size == 100)


def test_a_loss_that_takes_whole_runs_cannot_hide_behind_their_many_games(template):
    def side(name, runs):
        rows = template.iloc[[1] * 11 * runs].reset_index(drop=True)
        return rows.assign(unit=[f"{name}{n // 11}" for n in rows.index], game=rows.index % 11 + 1)

    for runs in (20, 60, 120):  # a model that loses all 4 coins in one run of 24 is worse by the margin
        verdict = no_worse(side("new", runs), side("old", runs)).set_index("effect").verdict["score"]
        assert (verdict == "no worse") == (binom.pmf(0, runs, 1 / 24) <= 0.025)


def test_an_easier_mix_of_conditions_hides_no_loss(template):
    def side(name, easy, hard):
        return pd.concat([games(template, name, *easy), games(template, f"{name}'", *hard, "1-strike")])

    new, old = side("new", (320, 400), (0, 100)), side("old", (100, 100), (80, 400))
    assert new.escaped.sum() > old.escaped.sum()
    found = no_worse(pd.concat([new, games(template, "own", 50, 50, "recur")]), old)
    assert found.value[0] == pytest.approx(-0.2) and found.verdict[0] == "worse"


def test_the_gate_passes_only_valid_and_finished_data_within_its_margins(capsys, monkeypatch):
    monkeypatch.setattr(comparing.figures.theme, "render", lambda figure: b"")
    sizes = {"conditions": ["anchor-wrong", "smooth"], "runs": 6, "anchor_games": 12}
    for name, model, seed in (("old", "targeter", 0), ("again", "targeter", 1), ("new", "reckless", 0)):
        files.save(study := small(f"sim:{model}", name=name, seed=seed, **sizes))
        results = played(study)
    wide = ["--no-worse", "--margin", "escape=0.6", "--margin=deaths=2", "--margin", "Score=2"]
    assert main(["compare", "new", "old", "--gate"]) == main(["compare", "new", "old", "--no-worse"]) == 3
    assert main(["compare", "again", "old", *wide]) == 0
    assert main(["compare", "again", "old", "--no-worse"]) == 1
    assert "  escape-room compare again-retest-" in capsys.readouterr().out
    files.save(er.load_study("again").changed(runs=7))
    assert main(["compare", "again", "old", *wide]) == 1
    own = results.select(failures=True)
    assert set(no_worse(own.assign(valid=False), own, {"escape": 5, "deaths": 5, "score": 5}).verdict) == {
        "open"
    }
    impossible = [[*wide, f"--margin={each}"] for each in ("escape=x", "escap=1", "escape=5")]
    for bad in (["--margin", "escape=0.2"], *impossible):
        assert main(["compare", "new", "old", *bad]) == 2
