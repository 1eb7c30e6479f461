import logit
import numpy as np
import pytest
from helpers import played, row, small

import escape_room as er
from escape_room.tools.analysis import findings
from escape_room.tools.analysis.folders import stored
from escape_room.tools.players import stand_ins
from escape_room.tools.store.folder import RunFolder
from escape_room.tools.validity import simulation, validation


@pytest.mark.slow
def test_the_shipped_weights_are_what_the_fit_gives(published_folder):
    data = logit.decisions(stored(RunFolder(published_folder)))
    for model, weights in logit.fit(data, np.ones(len(data.about), bool)).items():
        assert data.stand_in(model, weights)["weights"] == pytest.approx(
            stand_ins.coefficients()[model]["weights"], abs=0.002
        )


def test_the_shipped_validation_covers_every_public_cell():
    found = validation.shipped()
    assert len(found["forward"]) == 40 and found["log_loss"].decisions.sum() == 7553
    assert np.average(found["log_loss"].log_loss, weights=found["log_loss"].decisions) <= 0.45


def test_every_reported_driver_stands_beside_its_stand_in():
    found = er.validity.shipped()["drivers"].set_index(["model", "measure"])
    assert len(found) == 6 * 7 and found.simulated.between(found.lo, found.hi).all()
    assert found.reported["sim:gemini-2.5-flash", "survival"] == 0.438


@pytest.mark.slow
@pytest.mark.parametrize("model", ["sim:claude-opus-4-6", "sim:claude-sonnet-4-6"])
def test_clustered_failures_last_longer_than_spread_ones(model):
    games = simulation.population(model, ["2-strike", "recur"], runs=400)
    assert findings.measure(games, ["clustering"]).jk_lo.item() > 0


def test_a_stand_in_cannot_be_labelled_as_a_real_model():
    results = played(small({"model": "sim:gpt-5.1", "label": "gpt-5.1"}))
    assert row(results.cells, "sim:gpt-5.1", "smooth")["source"] == "simulated"
