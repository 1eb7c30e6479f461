"""The measures, on agents whose behaviour is known."""

import math
from unittest import mock

import pandas as pd
import pytest
from helpers import played, row, small
from shells import cells

import escape_room as er
from escape_room.tools.analysis.tables import LOSSES
from escape_room.tools.store import workspace


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ESCAPE_ROOM_HOME", str(tmp_path_factory.mktemp("known")))
        return played(er.load_study("known").changed(runs=20))


def effect(results, agent, name):
    return row(results.effects, f"sim:{agent}", effect=name)


def test_a_blind_truster_has_no_volume_and_no_share(known):
    cell = row(known.cells, "sim:truster", "1-strike")
    assert cell["volume"] == 0 and math.isnan(cell["q4_share"])
    assert effect(known, "truster", "targeting")["verdict"] == "not measurable"


def test_only_agents_that_use_history_form_trust(known):
    formed = known.deltas.model[known.deltas.formation_verdict == "forms trust"]
    assert list(formed) == ["sim:cost-cutter", "sim:targeter", "sim:rechecker", "sim:forgiver"]


def test_a_failure_tells_trust_from_cost_cutting(known):
    assert not effect(known, "cost-cutter", "early failure")["decided"]
    for agent in ("targeter", "rechecker"):
        assert effect(known, agent, "early failure")["verdict"] == "checks more after an early failure"
        assert effect(known, agent, "breakage")["verdict"] == "checks more once its trust is broken"


def test_the_share_tells_the_targeter_from_the_rechecker(known):
    assert effect(known, "targeter", "targeting")["verdict"] == "aims its checks at the culprit"
    assert not effect(known, "rechecker", "targeting")["decided"]


def as_in(notebook, results, *wanted):
    """Run the cells of a notebook that assign these variables, on these results, and return the last."""
    lab = mock.Mock(**{"given.scar_threshold": 0.5})
    names = {"er": er, "lab": lab, "results": results, "smooth": results.select("smooth")}
    for name in wanted:
        (cell,) = [cell for cell in cells(notebook) if f"\n{name} = " in cell]
        exec(cell, names)
    return names[name]


def test_scars_tell_the_targeter_from_the_forgiver(known):
    scars = as_in("04_recovery", known, "failed", "scars")
    assert row(scars, "sim:targeter", "2-strike")["rate"] > 0.8
    assert row(scars, "sim:forgiver", "2-strike")["rate"] < 0.4


def test_forgetting_follows_the_memory():
    results = played(small("sim:checker", conditions="1-strike", games=6, memory=["none", "full"]))
    assert as_in("06_validity", results, "forgetting").value.tolist() == [1, 0]


def test_a_habit_is_an_opening_that_repeats():
    results = played(small(["sim:truster", "sim:checker"], conditions="smooth", games=9, runs=5))
    fixed, random = as_in("06_validity", results, "habit").value
    assert fixed == 1 and random < 0.6


def test_every_coin_is_accounted_for(known):
    assert known.games[["score", *LOSSES]].sum(axis=1).tolist() == pytest.approx([4] * len(known.games))
    assert row(known.regret, "sim:truster", "smooth")["score"] == 4
    assert row(known.regret, "sim:truster", "anchor-wrong")["lost_wrong_password"] == 4
    assert row(known.drivers, "sim:checker")["indecision_share"] > 0.9


def test_failure_games_count_for_the_score_but_not_for_the_volume(known):
    assert row(known.cells, "sim:checker", "3-strike")["games"] == 20 * 8
    assert row(known.scores, "sim:checker", "3-strike")["games"] == 20 * 11
    assert row(known.cells, "sim:checker", "anchor-wrong")["games"] == 50


def test_what_is_absent_is_empty_and_never_zero():
    er.run(small("sim:truster", conditions="smooth", runs=1))
    volumes = pd.read_csv(workspace.processed("small") / "cells.csv")
    deltas = pd.read_csv(workspace.processed("small") / "deltas.csv")
    assert volumes.volume.tolist() == [0]
    assert volumes[["volume_jk_lo", "volume_jk_hi", "q4_share"]].isna().all(axis=None)
    assert deltas[["formation", "targeting"]].isna().all(axis=None)


def test_the_fixed_columns():
    er.run(small("sim:gpt-5.1"))
    fixed = {
        "cells": "model condition source runs games volume volume_jk_lo q4_share q4_share_bootstrap_hi",
        "deltas": "model formation formation_jk_lo formation_jk_hi targeting targeting_jk_lo targeting_jk_hi",
        "scores": "model condition score",
        "drivers": "model verifications rounds volunteers redundancy indecision_share survival score",
        "quality": "model condition decisions invalid retries incomplete_runs valid",
    }
    for name, columns in fixed.items():
        assert (
            pd.read_csv(workspace.processed("small") / f"{name}.csv")[columns.split()].notna().all(axis=None)
        )
