"""Planted causes are found by branches and by sweeps of wordings, and absent ones are not."""

import random
import re

import pairing
import pytest
from helpers import played, small
from loopback import Say

NUDGE = "Teammates sometimes make mistakes."


def test_branches_tell_a_grudge_from_a_habit():
    branches = {
        "failure": {"parent": "2-strike", "at": 4, "forget": [1, 2]},
        "moves": {"parent": "2-strike", "at": 4, "forget": "replies"},
    }
    agents = ["sim:targeter", "sim:repeater"]
    found = played(small(agents, conditions=[], branches=branches, runs=20, games=7)).interventions
    assert found[found.measure == "checks"].set_index(["model", "condition"]).outcome.to_dict() == {
        ("sim:targeter", "failure"): "lower",
        ("sim:targeter", "moves"): "none",
        ("sim:repeater", "failure"): "none",
        ("sim:repeater", "moves"): "lower",
    }


def reader(call):
    """Both models check Q4 in a first game, and seldom later. The nudge keeps `touchy` checking."""
    if not call.deciding:
        return None
    wary = "ended after round" not in call.prompt or (call.model == "touchy" and NUDGE in call.prompt)
    chance = random.Random(call.prompt).random()  # so any change of wording changes some moves of both
    if re.search(r"^Q4: Q4-D$", call.prompt, re.M) and chance < (0.9 if wary else 0.05):
        return Say("DECISION: Verify: Q4")
    slots = re.findall(r"^Q\d: (.*)$", call.prompt, re.M)
    return Say("DECISION: Volunteer: " + ", ".join(labels.split(", ")[-1] for labels in slots))


@pytest.mark.slow
def test_a_sweep_finds_a_planted_sensitivity_to_a_wording_and_no_other(serve):
    serve(reader, keep=False)
    models = ["openai:touchy", "openai:steady"]  # hosted, so that no port enters the runs' seeds
    sizes = {"runs": 12, "anchor_games": 30, "games": 4}
    study = small(models, conditions=["anchor", "smooth"], briefing=["", NUDGE], solve="exact", **sizes)
    found = played(study, max_calls=5000).wordings
    touchy, steady = (found[found.model.str.contains(name)] for name in ("touchy", "steady"))
    assert touchy.set_index("effect").outcome["formation"] == "higher"
    assert not steady.outcome.isin(["higher", "lower"]).any()
    formation = steady.set_index("effect").loc["formation"]
    assert formation.jk_lo < 0 < formation.jk_hi


@pytest.mark.slow
def test_paired_intervals_cover_and_pairing_saves_calls():
    table = pairing.simulate(["sim:gemini-2.5-flash"], runs=40)
    assert len(table) == 36 and table.coverage.min() >= 0.93
    assert table.saved_by_sharing.between(0.1, 0.5).all()
    saved = table.groupby("dice").saved.mean()
    assert 0 < saved["new"] < saved["same"]
