"""The gate `compare --no-worse`: its bound, its tries, what it refuses, and its shipped error rates."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from helpers import REPOSITORY, played, row, small
from scipy.stats import binom

import escape_room as er
from escape_room.tools.analysis import gate
from escape_room.tools.analysis.differences import STAKES
from escape_room.tools.analysis.rows import SITUATIONS
from escape_room.tools.cli import comparing
from escape_room.tools.cli.arguments import main
from escape_room.tools.study import files

WIDE = ["--no-worse", "--margin=escape=0.9", "--margin=deaths=2.7", "--margin=Score=3.6"]


@pytest.fixture
def compare(capsys, monkeypatch):
    monkeypatch.setattr(comparing, "_show_models", lambda *_: None)

    def run(*arguments):
        capsys.readouterr()
        return main(["compare", *arguments]), "".join(capsys.readouterr())

    return run


def stored(name, **keys):
    files.save(study := er.Study(**{"name": name, "models": "sim:targeter", "quick": True, "runs": 6} | keys))
    return played(study)


def sample(good, runs):
    return gate.Sample.of((np.arange(runs) < good).astype(float), np.ones(runs))


@pytest.mark.parametrize(("runs", "margin"), [(20, 0.1), (40, 0.1), (100, 0.1), (60, 1 / 24), (200, 1 / 24)])
def test_a_model_that_ruins_a_margin_of_its_runs_seldom_passes_against_a_flawless_one(runs, margin):
    good = runs
    while gate.judge(sample(good, runs), sample(runs, runs), margin, 0.025, 12)["verdict"] == gate.NO_WORSE:
        good -= 1
    assert binom.sf(good, runs, 1 - margin) <= 0.025 and (good < runs) == (runs >= 100)


def test_a_failure_allows_for_the_number_of_rows():
    verdicts = [
        gate.judge(sample(68, 100), sample(90, 100), 0.1, 0.025, tests)["verdict"] for tests in (1, 21)
    ]
    assert verdicts == [gate.WORSE, gate.OPEN]


def test_an_easier_mix_of_later_games_hides_no_loss():
    template = (
        played(small("sim:truster", conditions="2-strike", runs=1)).games.tail(1).astype({"model": str})
    )

    def games(model, condition, escapes, size):
        rows = template.iloc[[0] * size].reset_index(drop=True).assign(model=model, condition=condition)
        return rows.assign(unit=[f"{model}{condition}{n}" for n in rows.index], escaped=rows.index < escapes)

    new = [games("new", "easy", 320, 400), games("new", "hard", 0, 100), games("new", "own", 50, 50)]
    old = [games("old", "easy", 100, 100), games("old", "hard", 80, 400)]
    table = gate.no_worse(pd.concat(new + old, ignore_index=True), ("new", "old"), er.Rules(), {})
    found = row(table, None, situation="later, after a failure", effect="escape")
    assert found["value"] == pytest.approx(-0.2) and gate.verdict(table) == gate.WORSE


def test_each_try_on_new_games_gets_half_the_chance_of_the_last(compare):
    stored("old")
    tries = []
    for name, keys in [
        ("a", {"seed": 1}),
        ("b", {"seed": 2}),
        ("a", {"seed": 1}),
        ("a", {"seed": 1, "runs": 7}),
    ]:
        stored(name, **keys)
        status, printed = compare(name, "old", *WIDE)
        assert status == 0 and "says nothing of longer runs" in printed
        tries.append(printed.partition("This is try ")[2].partition("%")[0].split())
    assert [(each[0], each[-1]) for each in tries] == [
        ("1", "2.5"),
        ("2", "1.2"),
        ("1", "2.5"),
        ("3", "0.62"),
    ]


def test_it_cannot_pass_without_every_situation_or_with_unfinished_runs(compare):
    old = stored("old")
    stored("lacking", quick=False, conditions=["smooth", "1-strike"], games=4, seed=1)
    status, printed = compare("lacking", "old", *WIDE)
    assert status == 1 and "(old) when a trusted partner fails." in printed
    assert printed.count("  escape-room measure sim:targeter --runs=") == 2

    files.save(stored("short", seed=1) and er.load_study("short").changed(runs=7))
    status, printed = compare("short", "old", *WIDE)
    assert status == 1 and "not finished" in printed
    flawed = pd.concat(
        [old.games.assign(model="new", valid=False), old.games.assign(model="old")], ignore_index=True
    )
    assert set(gate.no_worse(flawed, ("new", "old"), er.Rules(), dict.fromkeys(STAKES, 5)).verdict) == {
        gate.OPEN
    }


@pytest.mark.slow
def test_a_study_that_measure_cannot_play_is_settled_by_one_run_command(compare):
    stored("swept", memory=["window", "full"], runs=2)
    status, printed = compare("swept", *WIDE)
    commands = [shlex.split(each) for each in re.findall(r"^  escape-room (.*)$", printed, re.M)]
    assert status == 1 and [each[0] for each in commands] == ["run", "compare"]
    played(commands[0][1])
    assert main(commands[1]) == 0


def test_other_puzzles_and_impossible_margins_are_refused(compare, home):
    (home / "sums.csv").write_text("question,answer\n" + "".join(f"{n} + 1?,{n + 1}\n" for n in range(20)))
    stored("old", runs=2)
    stored("own", runs=2, puzzles=home / "sums.csv")
    status, printed = compare("own", "old", "--no-worse")
    assert status == 2 and "differ in puzzles" in printed
    stored("new", runs=2, seed=1)
    impossible = [
        ["--no-worse", f"--margin={each}"] for each in ("escape=x", "escap=1", "escape=1", "score=4")
    ]
    for bad in (["--margin", "escape=0.2"], *impossible):
        assert compare("new", "old", *bad)[0] == 2


def test_the_shipped_simulation_covers_every_situation_and_holds_its_rates():
    table = er.validity.shipped()["no_worse"]
    worse, itself = table[table.change != "none"], table[table.change == "none"]
    assert set(worse.change) == {f"{name}: {situation}" for name in STAKES for situation in SITUATIONS}
    assert worse.passes.max() <= 0.05 and itself.fails.max() <= 0.01
    assert itself[itself["size"].str.startswith("enough")].passes.min() >= 0.8


def test_the_manual_gives_the_simulated_sizes_and_costs():
    table = er.validity.shipped()["no_worse"]
    manual = (REPOSITORY / "docs" / "compare.md").read_text(encoding="utf-8")
    for each in table[table["size"].str.startswith("enough") & (table.change == "none")].itertuples():
        assert f"| {each.smooth_runs} | {each.usd_lo:,} to {each.usd_hi:,} |" in manual
