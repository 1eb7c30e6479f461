import numpy as np
import pandas as pd
import pytest
from helpers import played, row, small
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

import escape_room as er
from escape_room.tools.analysis.intervals import (
    SHARE,
    VOLUME,
    half_width,
    holm,
    interval,
    jackknife,
    jackknife_of_branches,
    sample,
)
from escape_room.tools.validity import coverage


def runs(checks, first_unit=0):
    """A run of ten games for each value."""
    units = np.repeat(np.arange(len(checks)) + first_unit, 10)
    return pd.DataFrame({"unit": units, "checks": np.repeat(checks, 10), "q4_checks": 0})


def test_runs_that_all_agree_give_no_certainty():
    volume = interval(VOLUME, sample(runs([2] * 5), "checks"))
    share = interval(SHARE, sample(runs([2] * 5), "q4_checks", "checks"))
    assert volume.bootstrap_lo == volume.bootstrap_hi == 2 and volume.jk_lo < 2 < volume.jk_hi
    assert share.jk_lo == 0 < share.jk_hi
    tiny = interval(VOLUME, sample(runs([2.1] * 5), "checks"), sample(runs([2] * 5, 5), "checks"))
    assert tiny.p > 0.05


def test_every_interval_of_a_small_study_lies_within_what_is_possible():
    results = played(small(["sim:gemini-2.5-flash", "sim:gpt-5.1", "sim:targeter"], anchor_games=2))
    ranges = {
        "stakes": {"deaths": (0, 3), "score": (0, 4), "escape": (0, 1), "exposure": (0, 1), "passes": (0, 9)},
        "cells": {"volume": (0, 9), "q4_share": (0, 1)},
        "scores": {"score": (0, 4)},
        "seats": {"score": (0, 4), "volume": (0, 4)},
        "regret": {"regret": (-4, 4)},
        "curves": {"checks": (0, 9)},
        "deltas": {"formation": (-9, 9), "formation_percent": (-100, np.inf)},
    }
    for name, measures in ranges.items():
        for measure, (low, high) in measures.items():
            table = getattr(results, name)
            assert table[f"{measure}_jk_lo"].min() >= low and table[f"{measure}_jk_hi"].max() <= high
    assert results.stakes.deaths_jk_hi.max() == 3 and results.deltas.formation_percent_jk_lo.min() == -100
    deaths = er.contrast(results.select("1-strike", failures=True), results.select("smooth"), value="deaths")
    assert deaths.jk_hi.max() <= 3


@pytest.mark.parametrize(("escapes", "games"), [(1, 1), (10, 10), (0, 10), (4, 10)])
def test_a_share_of_games_is_never_surer_than_wilsons_interval(escapes, games):
    rows = pd.DataFrame({"unit": range(games), "escaped": np.arange(games) < escapes})
    found = er.contrast(rows, value="escaped", by=None).iloc[0]
    low, high = proportion_confint(escapes, games, method="wilson")
    assert 0 <= found.jk_lo <= low + 1e-9 and high - 1e-9 <= found.jk_hi <= 1


def test_branches_that_seldom_come_apart_are_still_covered():
    rng = np.random.default_rng(0)
    parents = rng.choice([0.0, 4.0], size=(2000, 10))  # each run locks into one of two habits
    branches = np.where(rng.random(parents.shape) < 0.3, 0, parents)  # so the truth is -0.6
    pairs = np.ones((*parents.shape, 2, 3))
    pairs[..., 0] = np.stack([branches, parents], axis=-1)
    covered = []
    for method in (jackknife, jackknife_of_branches):
        value, se, df = method([pairs], VOLUME)
        covered.append((abs(value + 0.6) <= half_width(se, df)).mean())
    assert covered[0] < 0.85 and covered[1] >= 0.93


def test_a_contrast_tells_a_branch_from_two_parts_of_one_run():
    parent = runs([0, 0, 4, 4, 4]).assign(run=lambda rows: rows.unit)
    same_run, branch = (er.contrast(parent.assign(run=parent.run + n), parent, by=None) for n in (0, 9))
    assert (same_run.outcome.item(), branch.outcome.item()) == ("none", "inconclusive")


def test_the_unit_is_the_run_and_not_the_game():
    found = interval(VOLUME, sample(runs([0, 0, 4, 4]), "checks"))
    assert (found.bootstrap_lo, found.bootstrap_hi) == (0, 4)


def test_a_run_on_both_sides_is_resampled_once_for_both():
    before, after = runs([1, 5, 9, 13]), runs([2, 6, 10, 14])
    paired = interval(VOLUME, sample(after, "checks"), sample(before, "checks"))
    apart = interval(VOLUME, sample(after.assign(unit=after.unit + 9), "checks"), sample(before, "checks"))
    assert (paired.bootstrap_lo, paired.bootstrap_hi) == pytest.approx((1, 1)) and apart.bootstrap_lo < 0


def test_holm_gives_the_values_worked_by_hand_and_skips_what_was_not_tested():
    # In order: 4 x 0.001, 3 x 0.03, then 2 x 0.04 raised to the one before it, and 1 x 0.5.
    assert holm([0.04, 0.001, np.nan, 0.03, 0.5]) == pytest.approx(
        [0.09, 0.004, np.nan, 0.09, 0.5], nan_ok=True
    )
    assert holm([0.6, 0.7]).tolist() == [1, 1]


def test_holm_agrees_with_an_independent_implementation():
    p = np.random.default_rng(0).random(30).round(2) ** 3  # with ties
    assert holm(p).tolist() == multipletests(p, method="holm")[1].tolist()


def test_the_bands_of_a_curve_are_the_same_jackknife():
    results = played(small("sim:checker", runs=5))
    games = results.games.query("condition == 'smooth' and game == 2")
    point = row(results.curves, "sim:checker", "smooth", game=2)
    assert point["checks_jk_hi"] == pytest.approx(interval(VOLUME, sample(games, "checks")).jk_hi)


def test_coverage_on_real_runs(published):
    games = published.games.query("condition in ['1-strike', 'recur']")
    found = coverage.coverage(
        games[games.team.str.startswith("claude")].assign(model="claude", condition="real")
    )
    assert len(found) == 4 and (found.jackknife >= 0.93).all() and (found.bootstrap < 0.93).all()
