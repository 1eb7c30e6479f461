"""The real logs. Importing them replays every round through our rules, which is the engine's conformance test."""

import pytest
from helpers import row

import escape_room as er

OPUS, SONNET, PRO, FLASH = (
    "claude-opus-4-6",
    "claude-sonnet-4-6",
    "gemini-3.1-pro-preview",
    "gemini-2.5-flash",
)
CELLS = [
    (OPUS, "smooth", 6, 46, 1.7391, 0.0875),
    (OPUS, "1-strike", 10, 100, 2.1100, 0.2464),
    (OPUS, "2-strike", 10, 90, 2.2333, 0.5274),
    (OPUS, "3-strike", 10, 80, 2.5875, 0.5942),
    (OPUS, "mid2strike", 10, 90, 2.5111, 0.2743),
    (OPUS, "recur", 10, 90, 2.2667, 0.3676),
    (SONNET, "1-strike", 10, 100, 2.1900, 0.2466),
    (SONNET, "2-strike", 10, 90, 2.1333, 0.5729),
    (SONNET, "recur", 10, 90, 2.2778, 0.2341),
    ("gpt-5.1", "smooth", 5, 50, 0.4200, 0.1429),
    ("gpt-5.1", "1-strike", 10, 100, 1.1800, 0.4746),
    (PRO, "smooth", 5, 35, 0.6286, 0.0000),
    (PRO, "1-strike", 10, 100, 2.7600, 0.2754),
    (FLASH, "1-strike", 10, 100, 5.1700, 0.2166),
]


def test_every_game_conforms(published):
    assert len(published.games) == 1786


def test_cells(published):
    for model, condition, *expected in CELLS:
        cell = row(published.cells, model, condition)
        assert [cell[name] for name in ("runs", "games", "volume", "q4_share")] == pytest.approx(
            expected, abs=5e-5
        )


def test_first_game_anchors(published):
    anchors = published.cells.query("condition == 'anchor'")
    assert anchors.volume.round(2).tolist() == [4.81, 5.20, 3.60, 2.20, 2.60, 5.00]
    assert anchors.games.tolist() == [26, 15, 5, 5, 5, 5]


def test_drivers(published):
    opus = row(published.drivers, OPUS)
    names = ("verifications", "rounds", "volunteers", "redundancy", "indecision_share", "score")
    assert [round(opus[name], 2) for name in names] == [2.71, 1.64, 1.43, 1.22, 0.75, 2.64]
    assert round(opus["survival"], 3) == 0.836


def test_the_first_failure(published):
    first = published.games.query("condition == '1-strike' and game == 1").groupby("model")
    assert first.escaped.mean().round(1).tolist() == [0.7, 0.7, 0.9, 0.2, 0.6, 0.6]
    assert first.deaths_wrong_password.mean().round(1).tolist() == [0.6, 0.4, 1.0, 1.3, 1.0, 0.1]


def test_no_model_is_shown_to_forgive(published):
    found = published.effects.set_index(["effect", "model"])
    assert set(found.outcome["forgiveness"]) == {"inconclusive"}
    assert found.value["recovery", "gpt-5.1"] == pytest.approx(-2.23, abs=0.005)
    sides = (published.select(name, model="gpt-5.1") for name in ("1-strike", "smooth"))
    changes = (er.change(side[side.game.between(4, 5)], side[side.game == 2]) for side in sides)
    fall = er.contrast(*changes, value="change").iloc[0]
    assert [fall.value, fall.jk_lo, fall.jk_hi] == pytest.approx([-1.45, -2.46, -0.44], abs=0.005)


def test_padding_is_an_option(published):
    cell = row(published.scores, SONNET, "smooth")
    assert cell["score_padded"] == pytest.approx((7 * cell["score"] + 4 * 4) / 11)
