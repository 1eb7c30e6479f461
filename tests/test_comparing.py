"""Comparisons of two results, of swept keys and of wordings, and the test that a model is no worse."""

import pytest
from helpers import played, row, small

import escape_room as er


def test_compare_takes_two_results_of_measure():
    new, old = (er.measure(model, runs=4, anchor_games=10) for model in ("sim:checker", "sim:targeter"))
    found = er.compare(new, old)
    named = er.compare(er.load([new.results.name, old.results.name]), "sim:checker", "sim:targeter")
    assert found.to_csv() == named.to_csv() and found.value.notna().any()
    for wrong in ((new, "sim:checker"), (new, old, "sim:checker"), ("new", "old")):
        with pytest.raises(er.EscapeRoomError, match=r"er.compare\(new, old\)"):
            er.compare(*wrong)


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
