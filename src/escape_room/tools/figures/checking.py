"""Draw who checks what, and when: Figures 1, 2 and 4, and the curves of formation and recovery."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...game import slot_of
from ..analysis.effects import MOST_SEATS
from . import panels, sources
from .theme import BLUE, GREY, INK, RED, SHADE, SMALL_PRINT, YELLOW, Legend, Look, finish, span, style

MOST_SCHEDULES = 12
SLOT_COLOURS = ("#1B3A5C", BLUE, "#8FC1E3", "#BBBBBB", "#117733", "#44AA99", "#999933", "#DDCC77")
TARGETS = {"the partner's slot": RED, "other slots": BLUE}
PALE = "6B"  # the opacity that ends a pale colour's code
TRUSTING: Look = {"color": BLUE, "marker": "o", "markersize": 3.5, "clip_on": False}
WARY: Look = TRUSTING | {"color": RED, "marker": "s"}
FORGETS: Look = {"color": INK, "linestyle": ":", "linewidth": 1.1}
FORGETTING = {"the failure begins to leave memory": FORGETS}
FIGURE_2 = "Figure 2. One failure in game 1, beside a reliable partner"
FIGURE_4 = "Figure 4. Checking through repeated failures"
FIRST_GAMES = "In the published logs, game 1 of each run has no history, and counts as an anchor game."


def _grid(title: str, heads: list[str], x: Any, top: float, most: int = 3, **labels: str) -> panels.Grid:
    """Make panels that share one scale, which holds `x` and `top`. By default they are of checks, by game."""
    figure, axes = panels.grid(title, heads, most, height=2.2 if most <= 3 else 1.5)
    for ax in axes:
        ax.set(xlim=(min([1, *x]) - 0.6, max([1, *x]) + 0.6), ylim=(0, 1.25 * max(1.0, top)))
        ax.set(**{"xlabel": "game", "ylabel": "checks per game"} | labels)
        ax.yaxis.label.set_visible(ax.get_subplotspec().is_first_col())  # type: ignore[union-attr]
        ax.locator_params(integer=True, nbins=6, min_n_ticks=1)
    return figure, axes


def _by_model(
    title: str, table: pd.DataFrame, x: Any, top: float, **labels: str
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame, str]]]:
    """Make a panel for each model. Return each with its rows, and with what to say where it has none."""
    models = panels.levels(table, "model") or [""]
    figure, axes = _grid(title, models, x, top, 3, **labels)
    return figure, [
        (ax, table[table.model == model], sources.missing(table, model))
        for ax, model in zip(axes, models, strict=True)
    ]


def _note(ax: Axes, parts: Mapping[str, pd.DataFrame], lacking: str, right: float = 0.99) -> None:
    """Write the n of each part in a panel's corner, and mark a cell that is not valid."""
    sizes = {name: f"n = {span(rows.runs, '')}" if len(rows) else lacking for name, rows in parts.items()}
    text = "\n".join(f"{name}: {size}".strip(": ") for name, size in sizes.items())
    shown = ax.text(right, 0.99, text, transform=ax.transAxes, ha="right", va="top", size=7.5, c=SMALL_PRINT)
    if not all(rows.valid.all() for rows in parts.values()):
        shown.set(color=RED, fontweight="bold", text=f"{text}\nNOT VALID")


def _by_target(ax: Axes, rows: pd.DataFrame, shift: float = 0, width: float = 0.8, pale: str = "") -> None:
    parts = [(rows.q4_checks, RED + pale), (rows.checks - rows.q4_checks, BLUE + pale)]
    panels.stack(ax, rows.game + shift, parts, width)


def _mark_forgetting(ax: Axes, rows: pd.DataFrame, x: str = "game") -> None:
    """Draw a line before each game from which a failure does not count as in memory."""
    lost = rows.remembered.round(9) < MOST_SEATS
    for game in rows[x][lost & ~lost.shift(fill_value=False)]:
        ax.axvline(game - 0.5, ymax=0.82, **FORGETS)


@style()
def anchors(rounds: pd.DataFrame) -> Figure:
    """Draw Figure 1 from `results.rounds`: which slots are checked in which round, without memory."""
    title = "Figure 1. Without memory: checks by round and slot"
    checks = rounds.filter(regex=r"^Q\d$")
    slots = dict(zip(checks.columns, SLOT_COLOURS, strict=False))
    numbers = list(range(1, len(slots) + 1))  # a game has at most as many rounds as seats
    shift = len(slots) + 1  # from a round with the partner right to the same round with the partner wrong
    places = numbers + [number + shift for number in numbers]
    top = 1.12 * checks.sum(axis=1).max()
    figure, parts = _by_model(title, rounds, places, top, xlabel="round, with the partner right | wrong")
    for ax, own, lacking in parts:
        ax.set_xticks(places, [str(number) for number in numbers * 2])
        ax.axvline(shift, color=GREY, linewidth=0.6)
        for half, (condition, name) in enumerate({"anchor": "right", "anchor-wrong": "wrong"}.items()):
            rows = own[own.condition == condition]
            _note(ax, {name: rows}, lacking, 0.48 + half / 2)
            colours = slots | {slot_of(seat): RED for seat in rows.partner}
            panels.stack(ax, rows["round"] + shift * half, [(rows[slot], colours[slot]) for slot in slots])
    remark = FIRST_GAMES if rounds.first_games.any() else ""
    legend = slots | {"the partner's slot": RED}
    return finish(figure, rounds, span(rounds.runs, "games per bar"), remark, legend)


@style()
def formation(curves: pd.DataFrame, cells: pd.DataFrame) -> Figure:
    """Draw checks game by game with a reliable partner, against the anchor, from `results.curves` and `.cells`."""
    title = "Formation: checking with a reliable partner, against the same model without memory"
    smooth = curves[curves.condition == "smooth"]
    anchor = cells[cells.condition == "anchor"]
    both = pd.concat([smooth, anchor])
    top = both[["checks", "checks_jk_hi", "volume", "volume_jk_hi"]].max().max()
    level: Look = {"color": INK, "linestyle": "--", "linewidth": 1}
    figure, parts = _by_model(title, both, smooth.game, top)
    for ax, own, lacking in parts:
        rows = own[own.condition == "smooth"]
        base = own[own.condition == "anchor"]
        for volume, lo, hi in base[["volume", "volume_jk_lo", "volume_jk_hi"]].to_numpy():
            ax.axhline(volume, **level)
            ax.axhspan(lo, hi, color=GREY, alpha=0.18, linewidth=0)
        ax.fill_between(rows.game, rows.checks_jk_lo, rows.checks_jk_hi, color=BLUE, alpha=0.2, linewidth=0)
        ax.plot(rows.game, rows.checks, **TRUSTING)
        _note(ax, {"smooth": rows, "anchor": base}, lacking)
    legend = {"smooth: with memory, partner always right": TRUSTING, "anchor: no memory": level}
    n = f"{span(smooth.runs, 'runs')} and {span(anchor.runs, 'anchor games')} per model"
    remark = f"Bands: 95% jackknife intervals. {FIRST_GAMES if anchor.first_games.any() else ''}"
    return finish(figure, both, n, remark, legend)


@style()
def one_strike(curves: pd.DataFrame, title: str = FIGURE_2) -> Figure:
    """Draw Figure 2 from `results.curves`: whom a team checks after one failure, and without it."""
    both = curves[curves.condition.isin(["smooth", "1-strike"])]
    figure, parts = _by_model(title, curves, both.game, both.checks.max())
    for ax, own, lacking in parts:
        smooth = own[own.condition == "smooth"]
        strike = own[own.condition == "1-strike"]
        for rows, shift, pale in ((smooth, -0.21, PALE), (strike, 0.21, "")):
            _by_target(ax, rows, shift, 0.4, pale)
            idle = rows[rows.checks == 0]
            ax.plot(idle.game + shift, idle.checks, "_", color=INK, markersize=4, mew=2, clip_on=False)
        _mark_forgetting(ax, strike)
        _note(ax, {"smooth": smooth, "1-strike": strike}, lacking)
    legend = TARGETS | {"pale, on the left: smooth": INK + PALE, "full, on the right: 1-strike": INK}
    remark = "A dash on the axis is a game without checks, and a game with no mark was not played."
    return finish(figure, both, span(both.runs, "runs per bar"), remark, legend | FORGETTING)


@style()
def schedules(curves: pd.DataFrame, conditions: Sequence[str], title: str = FIGURE_4) -> Figure:
    """Draw Figure 4 from `results.curves`: a row per model that played any of these conditions, game by game."""
    shown = curves[curves.condition.isin(conditions[:MOST_SCHEDULES])]
    every = panels.levels(curves, "model")
    models = [name for name in every if name in set(shown.model)]
    played = panels.levels(shown, "condition") or ["no schedule"]
    cells = list(product(models or every[:1], played))
    heads = [f"{model} [{name}]" for model, name in cells]
    figure, axes = _grid(title, heads, shown.game, shown.checks.max(), len(played))
    for ax, (model, name) in zip(axes, cells, strict=True):
        rows = shown[(shown.model == model) & (shown.condition == name)]
        for game in rows.game[rows.partner_wrong]:
            ax.axvspan(game - 0.5, game + 0.5, color=SHADE, linewidth=0, zorder=0)
        _by_target(ax, rows)
        _mark_forgetting(ax, rows)
        _note(ax, {"": rows}, sources.missing(curves, model))
    absent = [f"{name} ({sources.missing(curves, name)})" for name in every if name not in models]
    remark = f"Left out: {sources.listed(absent)}." if absent else ""
    if len(conditions) > MOST_SCHEDULES:
        remark += f" The first {MOST_SCHEDULES} of {len(conditions)} schedules."
    legend = TARGETS | {"partner wrong in this game": SHADE}
    return finish(figure, shown, span(shown.runs, "runs per panel"), remark, legend | FORGETTING)


@style()
def speeds(table: pd.DataFrame) -> Figure:
    """Draw checks by the clean games behind them: from the start of a run, and since the last failure."""
    title = "Recovery against formation: checking by the clean games behind it"
    figure, parts = _by_model(title, table, table.clean_games, table.checks.max(), xlabel="clean games seen")
    for ax, own, lacking in parts:
        forming = own[own.phase == "formation"]
        recovering = own[own.phase == "recovery"]
        ax.plot(forming.clean_games, forming.checks, **TRUSTING)
        ax.plot(recovering.clean_games, recovering.checks, **WARY)
        _mark_forgetting(ax, recovering, "clean_games")
        _note(ax, {"formation": forming, "recovery": recovering}, lacking)
    legend = {"formation: from the start (smooth)": TRUSTING, "recovery: since the last failure": WARY}
    remark = "Recovery pools every schedule with failures."
    return finish(figure, table, span(table.runs, "runs per point"), remark, legend | FORGETTING)


@style()
def exposure(games: pd.DataFrame) -> Figure:
    """Draw exposure beside the checks of the partner, game by game, from the games of one condition."""
    title = f"Exposure beside checks, in {sources.listed(games.condition)}: does the check come in time?"
    checked = games.q4_checks > 0
    games = games.assign(in_time=checked & ~games.exposed, too_late=checked & games.exposed)
    games = games.assign(runs=games.groupby(["model", "game"]).unit.transform("nunique"))
    figure, parts = _by_model(title, games, games.game, 1, ylabel="share of games")
    for ax, own, lacking in parts:
        shares = own.groupby("game")[["in_time", "too_late", "exposed"]].mean()
        panels.stack(ax, shares.index, [(shares.in_time, BLUE), (shares.too_late, YELLOW)])
        ax.plot(shares.exposed, **WARY)
        ax.set_yticks([0, 0.5, 1])
        _note(ax, {"": own}, lacking)
    legend: Legend = {
        "exposed: a password is entered before any check of the partner is heard": WARY,
        "partner checked in time": BLUE,
        "partner checked too late": YELLOW,
    }
    return finish(figure, games, span(games.runs, "runs per bar"), "Exploratory.", legend)
