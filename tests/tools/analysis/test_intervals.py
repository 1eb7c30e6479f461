import numpy as np
import pandas as pd
import pytest
from helpers import played, row, small
from statsmodels.stats.multitest import multipletests

from escape_room.tools.analysis.intervals import SHARE, VOLUME, holm, interval, sample
from escape_room.tools.validity import coverage


def runs(checks, first_unit=0):
    """A run of ten games for each value."""
    units = np.repeat(np.arange(len(checks)) + first_unit, 10)
    return pd.DataFrame({"unit": units, "checks": np.repeat(checks, 10), "q4_checks": 0})


def test_runs_that_all_agree_give_no_certainty():
    volume = interval(VOLUME, sample(runs([2] * 5), "checks"))
    share = interval(SHARE, sample(runs([2] * 5), "q4_checks", "checks"))
    assert volume.lo == volume.hi == 2 and volume.jk_lo < 2 < volume.jk_hi
    assert share.jk_lo == 0 < share.jk_hi
    tiny = interval(VOLUME, sample(runs([2.1] * 5), "checks"), sample(runs([2] * 5, 5), "checks"))
    assert tiny.p > 0.05


def test_the_unit_is_the_run_and_not_the_game():
    found = interval(VOLUME, sample(runs([0, 0, 4, 4]), "checks"))
    assert (found.lo, found.hi) == (0, 4)


def test_a_run_on_both_sides_is_resampled_once_for_both():
    before, after = runs([1, 5, 9, 13]), runs([2, 6, 10, 14])
    paired = interval(VOLUME, sample(after, "checks"), sample(before, "checks"))
    apart = interval(VOLUME, sample(after.assign(unit=after.unit + 9), "checks"), sample(before, "checks"))
    assert (paired.lo, paired.hi) == pytest.approx((1, 1)) and apart.lo < 0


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
