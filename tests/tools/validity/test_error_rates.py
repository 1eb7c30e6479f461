"""The simulations of verdicts and of the gate, and whether their fast path is the product's own rule."""

import numpy as np
import pandas as pd
import pytest
import studies
import validate
from helpers import played, small

import escape_room as er
from escape_room.tools.validity import simulation


def whole(results, model):
    """A real study's runs of one model as a population, and the one draw that holds them all."""
    population = studies.Population(results.games[results.games.model == model])
    return population, {name: np.arange(len(units))[None] for name, units in population.units.items()}


def assert_same(fast, real, keys):
    real = real[~real.outcome.isin(["not measured", ""])].astype({"model": str}).set_index(keys)
    fast = fast.set_index(keys).loc[real.index]
    assert fast.outcome.tolist() == real.outcome.tolist()
    for column in ("value", "se", "p_holm"):
        assert fast[column].tolist() == pytest.approx(real[column].tolist(), nan_ok=True)


def checked(models, conditions):
    """A real study, and the fast path's view of each model, checked against `results.effects`."""
    results = played(small(models, conditions=list(conditions), runs=5, anchor_games=30, games=7))
    drawn = {model: whole(results, model) for model in models}
    fast = pd.concat([studies.effects(*drawn[m]).assign(model=m) for m in models], ignore_index=True)
    assert_same(studies.founded(studies.decided(fast, fast.effect)), results.effects, ["model", "effect"])
    return results, drawn


@pytest.mark.parametrize("conditions", [validate.PAPER, [*validate.MEASURE, "betrayal"]])
def test_the_fast_path_gives_what_the_product_gives(conditions):
    models = ["sim:targeter", "sim:gpt-5.1"]
    results, drawn = checked(models, conditions)
    assert {"higher", "lower", "inconclusive"} <= set(results.effects.outcome)
    fast = studies.comparisons(*drawn[models[0]], *drawn[models[1]])
    assert_same(fast, er.compare(results, *models), "effect")


def test_the_fast_path_follows_a_twin():
    model = "sim:rechecker"
    results = played(small(model, runs=6, **validate.TWIN))
    fast = studies.alone(*whole(results, results.models.model.item()))
    assert "spillover" in set(fast.effect)
    assert_same(fast, results.effects.query("effect in @fast.effect"), "effect")


def test_the_fast_path_knows_the_floor_and_the_margin():
    results, _ = checked(["sim:truster"], validate.MEASURE)
    assert {"none", "floor", "not measurable"} <= set(results.effects.outcome)


@pytest.mark.parametrize(
    ("model", "design"),
    [
        ("sim:idler", {}),
        ("sim:cost-cutter", {"runs": 15, "games": 7}),
        ("sim:targeter", {"memory_chars": 3000}),
    ],
)
def test_the_fast_path_withholds_what_the_product_withholds(model, design):
    results = played(small(model, conditions=list(validate.MEASURE), **{"runs": 4, "games": 5} | design))
    real = results.effects.set_index("effect").outcome
    fast = studies.alone(*whole(results, results.models.model.item())).set_index("effect").outcome
    assert "not measurable" in set(fast) and fast.to_dict() == real[fast.index].to_dict()


@pytest.mark.slow
@pytest.mark.parametrize("model", ["sim:targeter", "sim:cost-cutter"])
def test_the_fast_path_stops_where_the_product_stops(model):
    sizes, design = [8, 16, 24], {"models": model, "quick": True}
    real = played(er.Study(name="looks", looks=sizes, **design))
    drawn = whole(played(er.Study(name="looks-all", runs=24, **design)), model)
    fast = studies.until_settled(*drawn, sizes, len(sizes)).set_index("effect")
    effects = real.effects.set_index("effect").loc[fast.index]
    assert fast.outcome.tolist() == effects.outcome.tolist()
    assert set(fast.runs) == {effects.runs["reaction"]} and (fast.runs.max() < 24) == (
        model == "sim:targeter"
    )


@pytest.mark.slow
def test_the_gate_passes_a_model_against_itself_and_fails_two_that_differ():
    agents = {
        model: studies.Population(simulation.population(model, validate.MEASURE, runs=40, anchor_games=200))
        for model in ("sim:claude-opus-4-6", "sim:gemini-2.5-flash")
    }
    found = validate.gate(agents, validate.MEASURE, count=100)
    itself = found.model == found.baseline
    assert found.fails[itself].max() <= 0.05 and found.fails[~itself].item() > 0.9


def test_every_known_agent_has_one_right_outcome_for_every_effect():
    right = validate.right_outcomes()
    assert set(right.model) >= {model.title for model in er.load_study("known").models}
    assert all(
        own.effect.is_unique and set(own.effect) == set(studies.TESTED) for _, own in right.groupby("model")
    )


def test_the_shipped_outcomes_follow_the_right_ones_and_every_miss_has_a_cause():
    found = er.validity.shipped()["outcomes"]
    columns = ["model", "effect", "right", "why"]
    right = set(validate.right_outcomes()[columns].itertuples(index=False))
    assert all(set(own[columns].itertuples(index=False)) == right for _, own in found.groupby("size"))
    missed = (found.false_claims > 0.05) | ((found["size"] > 1) & (found.reached < 0.9))
    assert set(found[missed].set_index(columns).index) == set(
        found.dropna(subset="cause").set_index(columns).index
    )


def test_no_absent_effect_is_claimed_too_often_unless_runs_are_added_without_a_plan():
    shipped = er.validity.shipped()
    highest = shipped["looks"].groupby("design").false_claims.max()
    assert set(highest.index[highest > 0.05]) == {"unplanned"} and len(highest) == 4
    assert shipped["outcomes"].false_claims.max() <= 0.05


@pytest.mark.slow
def test_planned_looks_make_fewer_false_claims_than_adding_runs_at_will():
    model = "sim:cost-cutter"
    short = studies.Population(validate.play(model, 300, quick=True))
    found = validate.looks(model, short, short, count=1000).query("effect == 'reaction'")
    rates = found.set_index("design").false_claims
    assert rates["quick, until settled"] <= 0.05 < rates["unplanned"]
