"""Every figure, for few models and for many with long names: no text is clipped, and none overlaps."""

from itertools import combinations

import pytest
from helpers import own_server, small
from loopback import Say
from matplotlib.text import Text

import escape_room as er
from escape_room.analysis import priors, recovery, tables
from escape_room.figures import checking, estimates, payoff, theme, trust_map
from escape_room.published import paper
from escape_room.study.description import CONDITIONS, SCHEDULES


def every_figure(results):
    return [
        checking.anchors(tables.rounds(results.games, results.moves)),
        checking.formation(results.curves, results.cells),
        checking.one_strike(results.curves),
        checking.schedules(results.curves, list(SCHEDULES)[2:]),
        checking.speeds(recovery.speeds(results.games)),
        trust_map.trust_map(results.deltas, paper.deltas()),
        estimates.effects(results.effects, "Effects", {"formation": "checks", "targeting": "share"}),
        estimates.by_condition(recovery.scars(results.games), "rate", "Scars", "rate", wilson=True),
        estimates.by_condition(results.regret, "regret", "Regret", "coins"),
        estimates.shares(recovery.habit(results.moves), "Habit", "share"),
        estimates.priors(priors.sensitivity(results.games)),
        estimates.seats(results.seats),
        payoff.scores(results.scores),
        payoff.deaths(results.drivers),
        payoff.coins(results.regret),
        payoff.excess(results.curves),
    ]


def drawn_text(figure, monkeypatch):
    """Each text that is really drawn, with its box."""
    found, draw = {}, Text.draw

    def record(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text().strip():
            found[text] = Text.get_window_extent(text, renderer).frozen()

    with monkeypatch.context() as patch:
        patch.setattr(Text, "draw", record)
        theme.render(figure, dpi=figure.dpi)
    return [(text.get_text(), box) for text, box in found.items()]


STAND_INS = [model.model for model in er.load_study("simulated").models]
WHOLE = {"conditions": CONDITIONS, "games": 11}
STUDIES = {
    "one run without a check": small("sim:truster", conditions="smooth", runs=1),
    "anchors only": small(["sim:checker", "sim:truster"], conditions="anchor-wrong", partner="B"),
    "one model": small({"model": "sim:gpt-5.1", "label": r"$\odd$ _name"}, **WHOLE),
    "six models": small(STAND_INS, **WHOLE),
    "twelve with long names": small(STAND_INS[:5], teams=STAND_INS[3:], cost=[1, 2], **WHOLE),
}


@pytest.mark.parametrize("name", STUDIES)
def test_layout(name, monkeypatch):
    for figure in every_figure(er.run(STUDIES[name])):
        texts, page = drawn_text(figure, monkeypatch), figure.bbox.padded(1)
        assert any(text.startswith("Source: ") and "n = " in text for text, _ in texts)
        assert not [text for text, box in texts if not all(page.contains(*c) for c in box.corners())], (
            figure.get_label()
        )
        overlapping = [
            (a, b)
            for (a, one), (b, other) in combinations(texts, 2)
            if one.padded(-1).overlaps(other.padded(-1))
        ]
        assert not overlapping, figure.get_label()


def test_a_cell_that_is_not_valid_is_marked_on_every_figure(serve, monkeypatch):
    server = serve(lambda call: None if call.deciding else Say("hm"))
    for figure in every_figure(er.run(small(own_server(server), conditions=CONDITIONS, games=8, runs=1))):
        texts = [text for text, _ in drawn_text(figure, monkeypatch)]
        assert sum("NOT VALID" in text or "†" in text for text in texts) >= 2, figure.get_label()
        assert any(text.startswith("Source: live") for text in texts)


def test_the_same_data_gives_the_same_bytes_stamped_as_simulated(monkeypatch):
    curves = er.run(small("sim:gpt-5.1")).curves
    one, other = checking.one_strike(curves), checking.one_strike(curves)
    assert all(theme.render(one, form) == theme.render(other, form) for form in ("png", "pdf"))
    assert any("SIMULATED" in text for text, _ in drawn_text(one, monkeypatch))
