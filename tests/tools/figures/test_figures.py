"""Every figure is legible for few models and for many, and says what its table says."""

import io
import logging
import warnings
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import seaborn as sns
from fontTools.ttLib import TTFont
from helpers import own_server, played, small
from IPython.core.formatters import DisplayFormatter
from loopback import Say
from matplotlib import font_manager, pyplot
from matplotlib.collections import LineCollection
from matplotlib.colors import to_hex
from matplotlib.text import Text
from PIL import Image

import escape_room as er
from escape_room.tools.figures import checking, estimates, payoff, theme
from escape_room.tools.published import paper
from escape_room.tools.study.description import CONDITIONS, SCHEDULES


def scars(results):
    runs = results.games.query("last_failure > 0").drop_duplicates(["model", "unit"], keep="last")
    return er.rates(runs.assign(scar=runs.q4_checks > 0), "scar")


def every_figure(results):
    phases = results.curves.condition.astype(str).map({"smooth": "formation", "1-strike": "recovery"})
    names = list(results.models.model)
    compared = [er.figures.comparison(er.compare(results, *names[:2]))] if len(names) > 1 else []
    return [
        *compared,
        checking.anchors(results.rounds),
        checking.formation(results.curves, results.cells),
        checking.one_strike(results.curves),
        checking.schedules(results.curves, list(SCHEDULES)[2:]),
        checking.speeds(results.curves.assign(phase=phases, clean_games=results.curves.game)),
        er.figures.map_of_trust(results.effects, results.effects),
        estimates.contrasts(results.effects.query("effect == 'formation'"), "Formation"),
        estimates.by_condition(scars(results), "rate", "Scars", "rate", wilson=True),
        estimates.by_condition(results.regret, "regret", "Regret", "coins"),
        estimates.priors(results.regret.assign(prior="uniform")),
        estimates.seats(results.seats),
        payoff.scores(results.scores),
        payoff.stakes(results.stakes),
        checking.exposure(results.select("1-strike", failures=True)),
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
        figure.draw_without_rendering()
    return [(text.get_text(), box) for text, box in found.items()]


STAND_INS = [model.model for model in er.load_study("simulated").models]
WHOLE = {"conditions": CONDITIONS, "games": 11}
STUDIES = {
    "one run without a check": small("sim:truster", conditions="smooth", runs=1),
    "anchors only": small(["sim:checker", "sim:truster"], conditions="anchor-wrong", partner="B"),
    "one model": small({"model": "sim:gpt-5.1", "label": r"$\odd$ _name"}, **WHOLE),
    "a twin among five": small("sim:targeter", seats=5, scripted=2, **WHOLE | {"games": 6}),
    "three seats and eight": small("sim:targeter", seats=[3, 8], **WHOLE),
    "six models": small(STAND_INS, **WHOLE | {"games": 8}),
    "twelve with long names": small(STAND_INS[:5], teams=STAND_INS[3:], cost=[1, 2], **WHOLE),
}


def assert_legible(figure, monkeypatch):
    texts, page = drawn_text(figure, monkeypatch), figure.bbox.padded(1)
    assert any(text.startswith("Source: ") and "n = " in text for text, _ in texts)
    clipped = [text for text, box in texts if not all(page.contains(*corner) for corner in box.corners())]
    boxes = [(text, box.padded(-1)) for text, box in texts]
    overlapping = [(a, b) for (a, one), (b, other) in combinations(boxes, 2) if one.overlaps(other)]
    if "Figure 3" in figure.get_label():  # a point may cover another, together with its number
        overlapping = [pair for pair in overlapping if not "".join(pair).isdigit()]
    assert not clipped and not overlapping, figure.get_label()


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name == "one model" else pytest.mark.slow) for name in STUDIES]
)
def test_layout(name, monkeypatch):
    for figure in every_figure(played(STUDIES[name])):
        assert_legible(figure, monkeypatch)


@pytest.mark.slow
def test_a_cell_that_is_not_valid_is_marked_on_every_figure(serve, monkeypatch):
    server = serve(lambda call: None if call.deciding else Say("987654321"))
    for figure in every_figure(played(small(own_server(server), conditions=CONDITIONS, games=8, runs=1))):
        texts = [text for text, _ in drawn_text(figure, monkeypatch)]
        assert sum("NOT VALID" in text or "†" in text for text in texts) >= 2, figure.get_label()
        assert any(text.startswith("Source: live") for text in texts)


def test_the_same_data_gives_the_same_bytes_stamped_as_simulated(monkeypatch):
    curves = played(small("sim:gpt-5.1")).curves
    one, other = checking.one_strike(curves), checking.one_strike(curves)
    assert all(theme.render(one, form) == theme.render(other, form) for form in ("png", "pdf"))
    assert any("SIMULATED" in text for text, _ in drawn_text(one, monkeypatch))


def test_a_pdf_has_no_type_3_font():
    er.figures.contrasts(estimated()).savefig("x.pdf")
    assert b"/Type3" not in Path("x.pdf").read_bytes() and b"/CIDFontType2" in Path("x.pdf").read_bytes()


SIX = list(paper.deltas().model)


def estimated(models=SIX, **columns):
    """A table as `er.contrast` returns it."""
    numbers = {
        "first": 2.0,
        "second": 1.0,
        "value": 1.0,
        "jk_lo": 0.2,
        "jk_hi": 1.8,
        "bootstrap_lo": 0.7,
        "bootstrap_hi": 1.3,
    }
    about = {"runs": 10, "against": 10, "first_games": 0, "source": "published", "prompt": "", "valid": True}
    model = pd.Categorical(models, list(models))
    return pd.DataFrame({"model": model} | numbers | {"outcome": "higher", "margin": 0.5} | about | columns)


def small_print(figure):
    return " ".join(figure.texts[-1].get_text().split())


def words(ax):
    return [text.get_text().strip() for text in ax.texts]


def bars(ax):
    """Return the ends of each level bar."""
    ends = [line.get_xydata() for line in ax.lines if line.get_transform() is ax.transData]
    ends += [
        each for lines in ax.collections if isinstance(lines, LineCollection) for each in lines.get_segments()
    ]
    return [tuple(each[:, 0]) for each in ends if len(each) == 2 and each[0, 1] == each[1, 1]]


def test_contrasts_show_the_jackknife_the_margin_and_holms_correction():
    table = estimated(SIX[:3], outcome=["higher", "inconclusive", "inconclusive"], jk_lo=[0.2, 0.1, -0.1])
    figure = er.figures.contrasts(table, "Title")
    (ax,) = figure.axes
    assert bars(ax) == [(0.2, 1.8), (0.1, 1.8), (-0.1, 1.8)]
    assert tuple(ax.collections[0].get_paths()[0].get_extents().intervalx) == (-0.5, 0.5)
    assert words(ax) == ["higher", "inconclusive*", "inconclusive"]
    assert "Holm" in small_print(figure)
    assert "Holm" not in small_print(er.figures.contrasts(estimated(), "Title"))


def test_contrasts_by_anything(monkeypatch):
    results = played(small(["sim:gpt-5.1", "sim:checker"]))
    smooth, strike = results.select("smooth"), results.select("1-strike")
    tables = {
        "by nothing": er.contrast(strike, smooth, by=None),
        "a level by game": er.contrast(smooth, by="game"),
        "by two": er.contrast(strike, smooth, by=["model", "game"], percent=True),
        "no rows": er.contrast(smooth.head(0)),
    }
    figure = er.figures.contrasts(tables, "A title that is long. " * 6)
    named = [[label.get_text() for label in ax.get_yticklabels()] for ax in figure.axes]
    assert named[:2] == [["all"], ["game 1", "game 2", "game 3"]] and "sim:checker, game 2" in named[2]
    assert words(figure.axes[3]) == ["no data"] * 2
    assert_legible(figure, monkeypatch)


@pytest.mark.parametrize("wrong", [None, {}, pd.DataFrame({"a": [1]}), pd.concat([estimated()] * 2)])
def test_what_is_no_contrast_is_refused(wrong):
    for draw in (er.figures.contrasts, er.figures.comparison, lambda t: er.figures.map_of_trust(t, t)):
        with pytest.raises(er.EscapeRoomError):
            draw(wrong)


def test_only_a_published_model_is_called_not_published():
    table = estimated([*SIX[:2], "mine", "gpt-5.1 (mine)"], source=["published"] * 2 + ["live"] * 2)
    assert words(er.figures.contrasts(table.head(1)).axes[0])[1:] == ["not published", "no data", "no data"]
    (ax,) = er.figures.contrasts(table.iloc[[0, 2]]).axes
    assert words(ax)[1::2] == ["not published", "no data"]
    assert words(er.figures.contrasts(table.head(1).assign(source="live")).axes[0])[1] == "no data"


def test_the_map_shows_our_jackknife_beside_the_papers_bootstrap():
    ours, theirs = er.figures.map_of_trust(estimated(), estimated()).axes
    assert bars(ours).count((0.2, 1.8)) == 6 and "\nBars: 95% jackknife" in ours.get_title()
    assert "bootstrap" in theirs.get_title()


@pytest.mark.parametrize("more", [4, *(pytest.param(more, marks=pytest.mark.slow) for more in (1, 18))])
def test_more_models_leave_the_six_as_they_are(more, monkeypatch, capsys, caplog):
    def points(figure):
        ax = figure.axes[0]
        marks = [line for line in ax.lines if line.get_marker() != "None"]
        looks = [(*mark.get_xydata()[0], mark.get_color(), mark.get_marker()) for mark in marks]
        names = dict(text.get_text().partition(": ")[::2] for text in figure.legends[0].texts)
        return dict(zip(map(names.get, words(ax)), looks, strict=True))

    names = [f"mine {'long ' * index}" for index in range(more)]
    six = estimated(value=np.linspace(0, 1, 6))
    values = [*(1.2 + 0.2 * np.arange(more)), *six.value]
    every = estimated([*names, *SIX], value=values, source=["live"] * more + ["published"] * 6)
    with caplog.at_level(logging.INFO):
        alone, beside, again = (er.figures.map_of_trust(table, table) for table in (six, every, every))
    assert capsys.readouterr() == ("", "") and not caplog.records
    theirs, found = points(alone), points(beside)
    assert {name: found.pop(name) for name in SIX} == theirs and len(found) == more
    assert not {look[2:] for look in found.values()} & {look[2:] for look in theirs.values()}
    assert theme.render(beside) == theme.render(again)
    assert_legible(beside, monkeypatch)


def test_the_map_names_the_models_that_share_a_point():
    table = estimated(SIX[:3], value=[0.5, 0.5, 1])
    assert f"with another model: {SIX[0]}, {SIX[1]}." in small_print(er.figures.map_of_trust(table, table))


@pytest.mark.parametrize(("seats", "partner", "slot"), [(3, "C", 2), (8, "F", 5)])
def test_figure_1_draws_every_check_at_any_table_with_the_partners_in_red(seats, partner, slot):
    results = played(small("sim:checker", conditions="anchor", seats=seats, partner=partner))
    (ax,) = er.figures.anchors(results.rounds).axes
    heights = [sum(path.get_extents().height for path in bars.get_paths()) for bars in ax.collections]
    assert sum(heights) == pytest.approx(results.games.checks.mean())
    assert heights[slot] == pytest.approx(results.games.q4_checks.mean()) and heights[slot] > 0
    assert to_hex(ax.collections[slot].get_facecolor()[0]).upper() == theme.RED
    assert len(ax.get_xticks()) == 2 * seats


def test_exposure_is_drawn_beside_the_checks_that_come_in_time_and_too_late():
    games = played(small("sim:truster", conditions="1-strike", runs=4)).select(failures=True)
    games = games[games.game == 2].assign(q4_checks=[1, 2, 1, 0], exposed=[True, True, False, True])
    figure = er.figures.exposure(games)
    (ax,) = figure.axes
    assert [bars.get_paths()[0].get_extents().height for bars in ax.collections] == [0.25, 0.5]
    assert ax.lines[0].get_xydata().tolist() == [[2, 0.75]] and "Exploratory" in small_print(figure)


def test_no_label_of_the_map_crosses_a_bar():
    figure = er.figures.map_of_trust(estimated(value=np.linspace(0, 1, 6)), estimated())
    figure.draw_without_rendering()
    for ax in figure.axes:
        discs = [line for line in ax.lines if line.get_marker() != "None"]
        for text, disc in zip(ax.texts, discs, strict=True):
            assert all(
                disc.get_window_extent().contains(*each) for each in text.get_window_extent().corners()
            )
            assert disc.zorder > max(line.zorder for line in ax.lines if line not in discs)


@pytest.mark.parametrize("prompt", ["paper", "plain", ""])
def test_a_live_model_beside_the_papers_has_its_prompt_named(prompt):
    mine = estimated(["mine"], source="live", prompt=prompt)
    both = estimated([SIX[0], "mine"], source=["published", "live"], prompt=["", prompt])
    for figure in (er.figures.map_of_trust(mine, mine), er.figures.contrasts(both)):
        assert "prompt of mine (live)" in small_print(figure) and prompt in small_print(figure)
        assert ("CAUTION" in small_print(figure)) == (prompt != "paper")
    assert "prompt" not in small_print(er.figures.contrasts(mine))


def test_the_standard_figures_are_fair_to_their_tables():
    results = played(
        small(["sim:gpt-5.1", "sim:gemini-2.5-flash"], conditions=["anchor", "smooth", "2-strike"])
    )
    for ax in er.figures.seats(results.seats.assign(volume_jk_hi=9.0)).axes:
        assert ax.get_xlim()[1] > 9 and ax.get_xlabel() == "checks per game"
    for ax in er.figures.formation(results.curves.assign(checks_jk_hi=40.0), results.cells).axes:
        assert ax.get_ylim()[1] > 40

    close = results.scores[results.scores.condition == "smooth"].assign(score=[2.71, 2.68])
    (ax,) = er.figures.scores(close).axes
    assert words(ax) == ["2.71 (#1)", "2.68 (#2)"] and ax.get_xlim() == (0, 4)

    one = er.figures.schedules(results.curves[results.curves.model == "sim:gpt-5.1"], ["2-strike", "recur"])
    assert len(one.axes) == 1 and "sim:gemini-2.5-flash (no data)" in small_print(one)
    assert {bar.get_facecolor()[0, 3] for bar in er.figures.anchors(results.rounds).axes[0].collections} == {
        1
    }

    for figure in (er.figures.coins(results.regret), er.figures.excess(results.curves)):
        assert "2-strike" in [label.get_text() for label in figure.axes[0].get_yticklabels()]

    scarred = scars(results).assign(smooth_rate=[0.125, 0.25])
    (ax,) = er.figures.by_condition(scarred, "rate", "Scars", "share of runs", wilson=True).axes
    assert list(ax.lines[-1].get_xdata()) == [0.125, 0.25] and ax.get_xlabel() == "share of runs"


def test_only_another_cost_gets_the_remark_on_cost():
    for settings, expected in (({"cost": [1, 2]}, True), ({}, False)):
        results = played(small({"model": "sim:gpt-5.1", "label": "cost=low"}, **settings))
        for figure in (
            er.figures.scores(results.scores),
            er.figures.by_condition(results.cells, "volume", "", ""),
        ):
            assert ("cannot react to the cost" in small_print(figure)) == expected


OWN = {
    "pandas": lambda games: games.groupby("model").checks.mean().plot.bar().figure,
    "seaborn": lambda games: sns.relplot(games, x="game", y="checks", hue="model", col="condition").figure,
    "constrained": lambda games: pyplot.subplots(layout="constrained")[1].set_xlabel("checks").figure,
}


@pytest.mark.parametrize("kind", OWN)
def test_a_users_figure_is_stamped_once_below_everything(kind):
    games = played(small("sim:gpt-5.1")).games
    figure = OWN[kind](games)
    before = Image.open(io.BytesIO(theme.render(figure)))
    for _ in range(2):
        theme.stamp(figure, games)
    (stamp,) = figure.texts
    assert "SIMULATED" in stamp.get_text() and not pyplot.get_fignums()
    assert Image.open(io.BytesIO(theme.render(figure))).height > before.height
    figure.draw_without_rendering()
    assert all(stamp.get_window_extent().y1 < ax.get_tightbbox().y0 for ax in figure.axes)


def test_our_figure_shows_itself_in_a_notebook_that_never_used_pyplot():
    shown, _ = DisplayFormatter().format(er.figures.contrasts(estimated()))
    assert Image.open(io.BytesIO(shown["image/png"])).width == 1600 and not pyplot.get_fignums()


def test_our_figure_is_not_stamped_again():
    figure = er.figures.contrasts(estimated())
    before = theme.render(figure)
    theme.stamp(figure, estimated(source="live"))
    assert theme.render(figure) == before


def test_a_label_in_chinese_gets_a_font_or_a_warning(tmp_path, monkeypatch):
    fonts, table = font_manager.fontManager, estimated(["模"])
    monkeypatch.setattr(fonts, "ttflist", [font for font in fonts.ttflist if "DejaVu" in font.name])
    with pytest.warns(UserWarning, match="missing from font"):
        theme.render(er.figures.contrasts(table))

    font = TTFont(font_manager.findfont("DejaVu Sans"))
    for characters in font["cmap"].tables:
        if characters.isUnicode():
            characters.cmap[ord("模")] = "A"
    font.save(tmp_path / "wide.ttf")
    fonts.ttflist.append(
        font_manager.FontEntry(str(tmp_path / "wide.ttf"), name="Microsoft YaHei", size="scalable")
    )
    with warnings.catch_warnings(action="error"):
        theme.render(er.figures.contrasts(table))
