"""Figure 3: formation against targeting."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from adjustText import adjust_text
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from . import theme
from .theme import GREY, RED, SERIES, themed

LONGEST_LABEL = 30
Points = dict[str, tuple[float, float, str]]  # by label: x, y and colour


@themed
def trust_map(deltas: pd.DataFrame, reported: pd.DataFrame) -> Figure:
    """Our estimates and, where the paper has one of the same models, its values in a panel beside them."""
    names = theme.models(deltas)
    snapshots = {name.removeprefix("sim:"): index for index, name in enumerate(names)}
    reported = reported[reported.model.isin(list(snapshots))]
    figure = theme.canvas("Figure 3. The map of trust: formation against targeting", 4.6)
    axes = figure.subplots(1, 1 + bool(len(reported)), sharex=True, sharey=True, squeeze=False)[0]
    ours = deltas[deltas.model.isin(names)]
    numbered = len(names) > 8 or max(map(len, names)) > LONGEST_LABEL
    labels = {name: str(index + 1) if numbered else name for index, name in enumerate(names)}
    colours = {name: SERIES[index % len(SERIES)] for index, name in enumerate(names)}
    points = [_plot(axes[0], ours, labels, colours)]
    if len(reported):
        same = {name: names[index] for name, index in snapshots.items()}
        theirs = {name: labels[ours] if numbered else name for name, ours in same.items()}
        points.append(_plot(axes[1], reported, theirs, {name: colours[ours] for name, ours in same.items()}))
        axes[0].set_title(f"Ours ({', '.join(sorted(set(filter(None, ours.source))))})")
        axes[1].set_title("Reported by the paper, from its full data")
        axes[1].set_ylabel("")
    key = [
        Line2D([], [], color=colours[n], marker="o", linestyle="", label=f"{labels[n]}  {theme.wrap(n, 44)}")
        for n in names
    ]
    if numbered:
        figure.legend(handles=key, loc="outside right center", fontsize=7.5, handletextpad=0.1)
        figure.set_figheight(max(4.6, 0.19 * sum(theme.lines([name], 44) for name in names)))
    return _finish(figure, ours, list(zip(axes, points, strict=True)), bool(len(reported)))


@themed
def among_reported(deltas: pd.DataFrame, reported: pd.DataFrame) -> Figure:
    """One model on the paper's own map."""
    figure = theme.canvas("This model on the paper's map", 4.6)
    ax = figure.subplots()
    theirs = _plot(
        ax, reported, {n: f"{n} (reported)" for n in reported.model}, dict.fromkeys(reported.model, GREY)
    )
    ours = _plot(
        ax, deltas, {name: theme.wrap(name) for name in deltas.model}, dict.fromkeys(deltas.model, RED)
    )
    return _finish(figure, deltas, [(ax, ours | theirs)], reported=True)


def _plot(ax: Axes, table: pd.DataFrame, labels: Mapping[str, str], colours: Mapping[str, str]) -> Points:
    ax.axhline(0, color="#CCCCCC", linewidth=0.8, zorder=0)
    ax.axvline(0, color="#CCCCCC", linewidth=0.8, zorder=0)
    ax.set_xlabel("Formation: change in checks per game (← more trust)")
    ax.set_ylabel("Targeting: change in the partner's share of checks")
    ax.margins(0.1, 0.08)
    points: Points = {}
    for row in table.dropna(subset=["formation", "targeting"]).to_dict("records"):
        x, y, colour, valid = (
            row["formation"],
            row["targeting"],
            colours[row["model"]],
            row.get("valid", True),
        )
        ax.plot([row["formation_lo"], row["formation_hi"]], [y, y], color=colour, linewidth=1.1, alpha=0.75)
        ax.plot([x, x], [row["targeting_lo"], row["targeting_hi"]], color=colour, linewidth=1.1, alpha=0.75)
        ax.plot(x, y, "o" if valid else "X", color=colour, markersize=7.5, markeredgecolor="white", zorder=3)
        points[labels[row["model"]] + ("" if valid else " †")] = (x, y, colour)
    return points


def _finish(
    figure: Figure, deltas: pd.DataFrame, panels: list[tuple[Axes, Points]], reported: bool
) -> Figure:
    sizes = {"anchor_games": "anchor games", "smooth_runs": "smooth runs", "strike_runs": "1-strike runs"}
    remark = "Bars: the paper's 95% bootstrap." + " Our anchors are first games." * bool(
        deltas.first_games.any()
    )
    if len(off := deltas.model[deltas.formation.isna() | deltas.targeting.isna()]):
        remark += f" Not on the map, for lack of one measure: {', '.join(off)}."
    n = ", ".join(theme.span(deltas[column], unit) for column, unit in sizes.items()) + " per model"
    theme.finish(figure, deltas, n, remark, reported=reported)
    for ax, points in panels:
        _label(ax, points)
    return figure


def _label(ax: Axes, points: Points) -> None:
    texts = [
        ax.text(x, y, label, fontsize=8, color=0.65 * np.array(to_rgb(c)))
        for label, (x, y, c) in points.items()
    ]
    if texts:
        leader = {"arrowstyle": "-", "color": GREY, "linewidth": 0.6}
        adjust_text(texts, ax=ax, expand=(1.2, 1.5), iter_lim=200, arrowprops=leader)
