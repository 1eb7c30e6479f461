"""Who checks what, and when: Figures 1, 2 and 4, and the curves of formation and recovery."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from ..game.rules import SLOT_OF, SLOTS
from . import theme
from .theme import BLUE, BLUES, GREY, INK, RED, SHADE, themed

PALE = 0.42
MOST_SCHEDULES = 12
CHECKS = "checks per game"


def _stack(
    ax: Axes, x: object, parts: Sequence[tuple["pd.Series[float]", str]], width: float, alpha: float = 1
) -> None:
    base = np.zeros(len(parts[0][0]))
    for heights, colour in parts:
        ax.bar(np.asarray(x), heights, width, bottom=base, color=colour, alpha=alpha, linewidth=0)
        base = base + heights.to_numpy()


def _by_target(ax: Axes, rows: pd.DataFrame, shift: float = 0, width: float = 0.8, alpha: float = 1) -> None:
    _stack(ax, rows.game + shift, [(rows.q4_checks, RED), (rows.checks - rows.q4_checks, BLUE)], width, alpha)


def _games_axis(ax: Axes, games: int, top: float) -> None:
    ax.set(xlim=(0.4, games + 0.6), ylim=(0, 1.25 * max(1.0, top)))
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    ax.yaxis.set_major_locator(MaxNLocator(4, integer=True))


def _caption(ax: Axes, text: str, rows: pd.DataFrame, whole: pd.DataFrame) -> None:
    if rows.empty:
        theme.absent(ax, whole)
    else:
        theme.note(ax, text, rows)


def _pale_and_full(pale: str, full: str) -> list[Patch]:
    return [
        Patch(facecolor=INK, alpha=0.25, label=f"pale: {pale}"),
        Patch(facecolor=INK, label=f"full: {full}"),
    ]


@themed
def anchors(rounds: pd.DataFrame) -> Figure:
    title = "Figure 1. Without memory: checks by round and slot"
    figure, axes = theme.panels(title, theme.models(rounds), xlabel="round", ylabel=CHECKS)
    top = max(1.0, rounds[list(SLOTS)].sum(axis=1).max())
    for model, ax in axes.items():
        own, sizes = rounds[rounds.model == model], []
        ax.set(xlim=(0.5, 4.5), ylim=(0, 1.3 * top), xticks=range(1, 5))
        for condition, name, shift, alpha in (
            ("anchor", "right", -0.2, PALE),
            ("anchor-wrong", "wrong", 0.2, 1),
        ):
            rows = own[own.condition == condition]
            if rows.empty:
                sizes.append(f"{name}: {theme.missing(rounds)}")
                continue
            colours = dict(zip(SLOTS, BLUES, strict=True)) | {SLOT_OF[rows.partner.iloc[0]]: RED}
            _stack(ax, rows["round"] + shift, [(rows[slot], colours[slot]) for slot in SLOTS], 0.38, alpha)
            sizes.append(f"{name}: n = {rows.runs.iloc[0]:,}")
        _caption(ax, "partner " + ", ".join(sizes), own, rounds)
    slots = dict(zip(SLOTS, BLUES, strict=True)) | {theme.partner_slot(rounds): RED}
    remark = "First-game anchors: game 1 of each run has no history, and counts as a memoryless game."
    legend = [*theme.patches(slots), *_pale_and_full("partner right", "partner wrong")]
    return theme.finish(
        figure,
        rounds,
        theme.span(rounds.runs, "games per bar"),
        remark * bool(rounds.first_games.any()),
        legend,
    )


@themed
def formation(curves: pd.DataFrame, cells: pd.DataFrame) -> Figure:
    title = "Formation: checking with a reliable partner, against the same model without memory"
    figure, axes = theme.panels(title, theme.models(curves), xlabel="game", ylabel=CHECKS)
    smooth, anchor = curves[curves.condition == "smooth"], cells[cells.condition == "anchor"]
    top = pd.concat([smooth.checks, anchor.volume]).max()
    top = pd.concat([smooth.checks_jk_hi, anchor.volume_jk_hi, pd.Series([top])]).clip(upper=1.5 * top).max()
    for model, ax in axes.items():
        rows, base = smooth[smooth.model == model], anchor[anchor.model == model]
        _games_axis(ax, max(smooth.game, default=1), top)
        if rows.empty and base.empty:
            theme.absent(ax, cells)
            continue
        for level, lo, hi in base[["volume", "volume_jk_lo", "volume_jk_hi"]].to_numpy():
            ax.axhline(level, color=INK, linestyle="--", linewidth=1)
            ax.fill_between(ax.get_xlim(), lo, hi, color=GREY, alpha=0.18, linewidth=0)
        ax.fill_between(rows.game, rows.checks_jk_lo, rows.checks_jk_hi, color=BLUE, alpha=0.2, linewidth=0)
        ax.plot(rows.game, rows.checks, "o-", color=BLUE, markersize=3.5, clip_on=False)
        sizes = [
            f"{name}: {theme.span(of.runs, unit) if len(of) else theme.missing(cells)}"
            for name, of, unit in (("smooth", rows, "runs"), ("anchor", base, "games"))
        ]
        theme.note(ax, ", ".join(sizes), pd.concat([rows.valid, base.valid]).to_frame())
    legend = [
        Line2D(
            [], [], color=BLUE, marker="o", markersize=3.5, label="smooth: with memory, partner always right"
        ),
        Line2D([], [], color=INK, linestyle="--", linewidth=1, label="anchor: no memory"),
    ]
    n = f"{theme.span(smooth.runs, 'runs')} and {theme.span(anchor.runs, 'anchor games')} per model"
    remark = "Bands: 95% jackknife intervals." + " Anchors are first games." * bool(anchor.first_games.any())
    return theme.finish(figure, pd.concat([smooth, anchor]), n, remark, legend)


@themed
def one_strike(
    curves: pd.DataFrame, title: str = "Figure 2. One failure in game 1, beside a reliable partner"
) -> Figure:
    figure, axes = theme.panels(title, theme.models(curves), xlabel="game", ylabel=CHECKS)
    both = curves[curves.condition.isin(["smooth", "1-strike"])]
    for model, ax in axes.items():
        own, sizes = both[both.model == model], []
        _games_axis(ax, max(both.game, default=1), both.checks.max())
        for condition, shift, alpha in (("smooth", -0.21, PALE), ("1-strike", 0.21, 1)):
            rows = own[own.condition == condition]
            _by_target(ax, rows, shift, 0.4, alpha)
            ax.plot(
                rows.game[rows.checks == 0] + shift,
                rows.checks[rows.checks == 0],
                "_",
                color=INK,
                markersize=4,
                markeredgewidth=2,
                clip_on=False,
            )
            played = f"{theme.span(rows.runs, 'runs')} to game {rows.game.max()}"
            sizes.append(f"{condition}: {played if len(rows) else theme.missing(curves)}")
        _caption(ax, "\n".join(sizes), own, curves)
    legend = [
        *theme.patches({theme.partner_slot(both): RED, "other slots": BLUE}),
        *_pale_and_full("smooth", "1-strike"),
    ]
    return theme.finish(
        figure,
        both,
        theme.span(both.runs, "runs per bar"),
        "A dash on the axis is a game without checks.",
        legend,
    )


@themed
def schedules(
    curves: pd.DataFrame,
    conditions: Sequence[str],
    title: str = "Figure 4. Checking through repeated failures",
) -> Figure:
    names, conditions = theme.models(curves), conditions[:MOST_SCHEDULES]
    shown = curves[curves.condition.isin(conditions)]
    figure = theme.canvas(
        title, 0.7 + len(names) * max(1.2, 0.17 * theme.lines(names, 24)) + 0.8 * (len(names) == 1)
    )
    grid = figure.subplots(len(names), len(conditions), squeeze=False)
    for (row, column), ax in np.ndenumerate(grid):
        played = shown[shown.condition == conditions[column]]
        rows = played[played.model == names[row]]
        _games_axis(ax, max(played.game, default=1), shown.checks.max())
        ax.tick_params(labelleft=column == 0 or grid[row, 0].get_yticks().size == 0)
        if rows.empty:
            theme.absent(ax, curves)
            ax.set_yticks([])
            ax.spines[:].set_visible(False)
        else:
            for game in rows.game[rows.partner_wrong]:
                ax.axvspan(game - 0.5, game + 0.5, color=SHADE, linewidth=0, zorder=0)
            _by_target(ax, rows)
            theme.note(ax, theme.span(rows.runs, "runs"), rows)
        if row == 0:
            ax.set_title(theme.wrap(conditions[column], 84 // len(conditions)))
        if column == 0:
            ax.set_ylabel(theme.wrap(names[row], 24), rotation=0, ha="right", va="center", labelpad=10)
    legend = theme.patches(
        {theme.partner_slot(shown): RED, "other slots": BLUE, "partner wrong in this game": SHADE}
    )
    return theme.finish(
        figure, shown, theme.span(shown.runs, "runs per panel"), "Across: game. Up: checks per game.", legend
    )


@themed
def speeds(table: pd.DataFrame) -> Figure:
    title = "Recovery against formation: checking by the clean games behind it"
    figure, axes = theme.panels(title, theme.models(table), xlabel="clean games seen", ylabel=CHECKS)
    phases = {
        "formation": (BLUE, "o", "from the start (smooth)"),
        "recovery": (RED, "s", "since the last failure"),
    }
    for model, ax in axes.items():
        own, sizes = table[table.model == model], []
        _games_axis(ax, max(table.clean_games, default=1), table.checks.max())
        ax.set_xlim(left=-0.4)
        for phase, (colour, marker, _) in phases.items():
            rows = own[own.phase == phase]
            ax.plot(rows.clean_games, rows.checks, marker=marker, color=colour, markersize=3.5, clip_on=False)
            sizes.append(f"{phase}: {theme.span(rows.runs, 'runs') if len(rows) else theme.missing(table)}")
        _caption(ax, "\n".join(sizes), own, table)
    legend = [
        Line2D([], [], color=c, marker=m, markersize=3.5, label=f"{p}: {t}")
        for p, (c, m, t) in phases.items()
    ]
    return theme.finish(
        figure,
        table,
        theme.span(table.runs, "runs per point"),
        "Recovery pools every schedule with failures.",
        legend,
    )
