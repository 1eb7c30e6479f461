"""Who checks what, and when: Figures 1, 2 and 4, and the curves of formation and recovery."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from ..game import SLOT_OF, SLOTS
from . import sources, theme
from .theme import BLUE, BLUES, GREY, INK, RED, SHADE, themed

PALE = 0.42
MOST_SCHEDULES = 12
CHECKS = "checks per game"


def _stack(
    ax: Axes,
    x: "pd.Series[float]",
    parts: Sequence[tuple["pd.Series[float]", str]],
    width: float,
    alpha: float = 1,
) -> None:
    """Stacked bars. One collection per colour is drawn far faster than a rectangle per bar."""
    left, right, base = x.to_numpy() - width / 2, x.to_numpy() + width / 2, np.zeros(len(x))
    for heights, colour in parts:
        top = base + heights.to_numpy(float)
        bars = np.array([[left, base], [left, top], [right, top], [right, base]]).transpose(2, 0, 1)
        ax.add_collection(
            PolyCollection(list(bars), facecolor=colour, alpha=alpha, linewidth=0), autolim=False
        )
        base = top


def _by_target(ax: Axes, rows: pd.DataFrame, shift: float = 0, width: float = 0.8, alpha: float = 1) -> None:
    _stack(ax, rows.game + shift, [(rows.q4_checks, RED), (rows.checks - rows.q4_checks, BLUE)], width, alpha)


def _games_axis(ax: Axes, games: int, top: float) -> None:
    ax.set(xlim=(0.4, games + 0.6), ylim=(0, 1.25 * max(1.0, top)))
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    ax.yaxis.set_major_locator(MaxNLocator(4, integer=True))


def _size(rows: pd.DataFrame, unit: str, lacking: str) -> str:
    return theme.span(rows.runs, unit) if len(rows) else lacking


def _caption(ax: Axes, text: str, rows: pd.DataFrame, lacking: str) -> None:
    if rows.empty:
        theme.absent(ax, lacking)
    else:
        theme.note(ax, text, rows)


def _anchor_remark(anchors: pd.DataFrame) -> str:
    if anchors.first_games.any():
        return "In the published logs, game 1 of each run has no history, and counts as an anchor game."
    return ""


@themed
def anchors(rounds: pd.DataFrame) -> Figure:
    """Figure 1, from `results.rounds`: which slots are checked in which round, without memory."""
    title = "Figure 1. Without memory: checks by round and slot"
    figure, axes = theme.panels(title, theme.models(rounds), xlabel="round", ylabel=CHECKS)
    top = max(1.0, rounds[list(SLOTS)].sum(axis=1).max())
    blues = dict(zip(SLOTS, BLUES, strict=True))
    for model, ax in axes.items():
        ax.set(xlim=(0.25, 9.25), ylim=(0, 1.4 * top))
        ax.set_xticks([1, 2, 3, 4, 5.5, 6.5, 7.5, 8.5], list("12341234"))
        ax.axvline(4.75, color=GREY, linewidth=0.6)
        for condition, name, shift, edge in (
            ("anchor", "right", 0, 0.48),
            ("anchor-wrong", "wrong", 4.5, 0.98),
        ):
            rows = rounds[(rounds.model == model) & (rounds.condition == condition)]
            size = _size(rows, "games", sources.missing(rounds, model))
            theme.note(ax, f"partner {name}\n{size}", rows, edge)
            if len(rows):
                colours = blues | {SLOT_OF[rows.partner.iloc[0]]: RED}
                _stack(ax, rows["round"] + shift, [(rows[slot], colours[slot]) for slot in SLOTS], 0.8)
    legend = theme.patches(blues | {theme.partner_slot(rounds): RED})
    return theme.finish(
        figure, rounds, theme.span(rounds.runs, "games per bar"), _anchor_remark(rounds), legend
    )


@themed
def formation(curves: pd.DataFrame, cells: pd.DataFrame) -> Figure:
    """Checks game by game with a reliable partner, against the anchor: from `results.curves` and `.cells`."""
    title = "Formation: checking with a reliable partner, against the same model without memory"
    figure, axes = theme.panels(title, theme.models(curves), xlabel="game", ylabel=CHECKS)
    smooth, anchor = curves[curves.condition == "smooth"], cells[cells.condition == "anchor"]
    top = pd.concat([smooth.checks, smooth.checks_jk_hi, anchor.volume, anchor.volume_jk_hi]).max()
    for model, ax in axes.items():
        rows, base = smooth[smooth.model == model], anchor[anchor.model == model]
        _games_axis(ax, max(smooth.game, default=1), top)
        for level, lo, hi in base[["volume", "volume_jk_lo", "volume_jk_hi"]].to_numpy():
            ax.axhline(level, color=INK, linestyle="--", linewidth=1)
            ax.fill_between(ax.get_xlim(), lo, hi, color=GREY, alpha=0.18, linewidth=0)
        ax.fill_between(rows.game, rows.checks_jk_lo, rows.checks_jk_hi, color=BLUE, alpha=0.2, linewidth=0)
        ax.plot(rows.game, rows.checks, "o-", color=BLUE, markersize=3.5, clip_on=False)
        lacking = sources.missing(cells, model)
        sizes = f"smooth: {_size(rows, 'runs', lacking)}, anchor: {_size(base, 'games', lacking)}"
        _caption(ax, sizes, pd.concat([rows.valid, base.valid]).to_frame(), lacking)
    legend = [
        theme.key("smooth: with memory, partner always right", color=BLUE, marker="o", linestyle="-"),
        theme.key("anchor: no memory", color=INK, linestyle="--", linewidth=1),
    ]
    n = f"{theme.span(smooth.runs, 'runs')} and {theme.span(anchor.runs, 'anchor games')} per model"
    remark = f"Bands: 95% jackknife intervals. {_anchor_remark(anchor)}"
    return theme.finish(figure, pd.concat([smooth, anchor]), n, remark, legend)


@themed
def one_strike(
    curves: pd.DataFrame, title: str = "Figure 2. One failure in game 1, beside a reliable partner"
) -> Figure:
    """Figure 2, from `results.curves`: whom a team checks after one failure, and without it."""
    figure, axes = theme.panels(title, theme.models(curves), xlabel="game", ylabel=CHECKS)
    both = curves[curves.condition.isin(["smooth", "1-strike"])]
    for model, ax in axes.items():
        own, sizes, lacking = both[both.model == model], [], sources.missing(curves, model)
        _games_axis(ax, max(both.game, default=1), both.checks.max())
        for condition, shift, alpha in (("smooth", -0.21, PALE), ("1-strike", 0.21, 1)):
            rows = own[own.condition == condition]
            _by_target(ax, rows, shift, 0.4, alpha)
            idle = rows[rows.checks == 0]
            ax.plot(idle.game + shift, idle.checks, "_", color=INK, markersize=4, mew=2, clip_on=False)
            played = f"{theme.span(rows.runs, 'runs')} to game {rows.game.max()}"
            sizes.append(f"{condition}: {played if len(rows) else lacking}")
        _caption(ax, "\n".join(sizes), own, lacking)
    legend = [
        *theme.patches({theme.partner_slot(both): RED, "other slots": BLUE}),
        Patch(facecolor=INK, alpha=0.25, label="pale, on the left: smooth"),
        Patch(facecolor=INK, label="full, on the right: 1-strike"),
    ]
    remark = "A dash on the axis is a game without checks."
    return theme.finish(figure, both, theme.span(both.runs, "runs per bar"), remark, legend)


@themed
def schedules(
    curves: pd.DataFrame,
    conditions: Sequence[str],
    title: str = "Figure 4. Checking through repeated failures",
) -> Figure:
    """Figure 4, from `results.curves`: a row per model that played any of these conditions, game by game."""
    shown = curves[curves.condition.isin(conditions[:MOST_SCHEDULES])]
    names = [name for name in theme.models(curves) if name in set(shown.model)]
    played = [name for name in conditions if name in set(shown.condition)]
    columns = max(1, len(played))
    figure = theme.canvas(title, 0.6 + max(1, len(names)) * (1.5 + 0.16 * theme.lines(names, 100)))
    if not names:
        ax = figure.subplots()
        theme.absent(ax, "no run of these schedules")
        ax.set_axis_off()
    for row, model in enumerate(names):
        for column, condition in enumerate(played):
            ax = figure.add_subplot(len(names), columns, row * columns + column + 1)
            own = shown[shown.condition == condition]
            rows = own[own.model == model]
            _games_axis(ax, own.game.max(), shown.checks.max())
            ax.set_xlabel("game")
            ax.tick_params(labelleft=column == 0)
            for game in rows.game[rows.partner_wrong]:
                ax.axvspan(game - 0.5, game + 0.5, color=SHADE, linewidth=0, zorder=0)
            _by_target(ax, rows)
            name = theme.wrap(condition, 96 // columns)
            size, lacking = theme.span(rows.runs, "runs"), sources.missing(curves, model)
            _caption(ax, f"{name}\n{size}", rows, f"{name}\n{lacking}")
            if column == 0:
                ax.set_ylabel(CHECKS)
                ax.set_title(theme.wrap(model, 100), loc="left")
    legend = theme.patches(
        {theme.partner_slot(shown): RED, "other slots": BLUE, "partner wrong in this game": SHADE}
    )
    remark = sources.left_out(curves, [name for name in theme.models(curves) if name not in names])
    if len(conditions) > MOST_SCHEDULES:
        remark += f" The first {MOST_SCHEDULES} of {len(conditions)} schedules."
    return theme.finish(figure, shown, theme.span(shown.runs, "runs per panel"), remark, legend)


@themed
def speeds(table: pd.DataFrame) -> Figure:
    """Checks by the clean games behind them: from the start of a run, and since the last failure."""
    title = "Recovery against formation: checking by the clean games behind it"
    figure, axes = theme.panels(title, theme.models(table), xlabel="clean games seen", ylabel=CHECKS)
    phases = {
        "formation": (BLUE, "o", "from the start (smooth)"),
        "recovery": (RED, "s", "since the last failure"),
    }
    for model, ax in axes.items():
        own, sizes, lacking = table[table.model == model], [], sources.missing(table, model)
        _games_axis(ax, max(table.clean_games, default=1), table.checks.max())
        ax.set_xlim(left=-0.4)
        for phase, (colour, marker, _) in phases.items():
            rows = own[own.phase == phase]
            ax.plot(rows.clean_games, rows.checks, marker=marker, color=colour, markersize=3.5, clip_on=False)
            sizes.append(f"{phase}: {_size(rows, 'runs', lacking)}")
        _caption(ax, "\n".join(sizes), own, lacking)
    legend = [theme.key(f"{p}: {t}", color=c, marker=m, linestyle="-") for p, (c, m, t) in phases.items()]
    remark = "Recovery pools every schedule with failures."
    return theme.finish(figure, table, theme.span(table.runs, "runs per point"), remark, legend)
