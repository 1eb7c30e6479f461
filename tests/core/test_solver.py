from fractions import Fraction

import pytest
from helpers import row, small

import escape_room as er
from escape_room import solver
from escape_room.game import Rules


@pytest.mark.parametrize("partner", "AD")
def test_the_closed_form(partner):
    for p in (Fraction(n, 80) for n in range(81)):
        expected = 12 - 22 * p / 3 if p <= Fraction(3, 10) else 11 - 4 * p if p <= Fraction(11, 16) else 8.25
        assert solver.expected_coins(p, Rules(partner=partner)) == pytest.approx(expected)


def test_other_coins_and_costs():
    assert [solver.expected_coins(p, Rules(cost=2)) for p in (0.1, 0.3, 0.5, 1)] == pytest.approx(
        [11.2, 9.6, 8, 7.5]
    )
    assert solver.expected_coins(0.5, Rules(coins=8, cost=2)) == 2 * solver.expected_coins(0.5)
    assert (
        solver.expected_coins(0.5, Rules(coins=1, cost=2)) == 1.5
    )  # nobody can pay, so it is all or nothing


def test_the_benchmark_of_each_schedule():
    regret = er.run(small("sim:truster", games=11)).regret
    assert [round(row(regret, "sim:truster", name)["best_score"], 3) for name in ("smooth", "1-strike")] == [
        3.939,
        3.727,
    ]


@pytest.mark.parametrize(
    "rules",
    [
        {"cost": 2, "partner": "B"},
        pytest.param({}, marks=pytest.mark.slow),
        pytest.param({"coins": 7, "cost": 0}, marks=pytest.mark.slow),
    ],
)
def test_a_bayesian_team_in_the_real_engine_has_no_regret(rules):
    study = small(
        "sim:bayesian", conditions=["anchor-wrong", "3-strike", "recur"], games=8, runs=100, anchor_games=100
    )
    for cell in er.run(study.changed(**rules)).regret.to_dict("records"):
        assert cell["regret_jk_lo"] <= 0 <= cell["regret_jk_hi"] and abs(cell["excess_checks"]) < 1e-9


@pytest.mark.parametrize("seats", [5, 6])
def test_no_table_waits_for_the_solver(monkeypatch, seats):
    monkeypatch.setattr(er.solver, "best", None)
    results = er.run(small("sim:targeter", seats=seats))
    assert results.complete and results.regret.regret.isna().all()
