"""Estimates with their intervals, a row per model."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from . import theme
from .theme import BLUE, GREY, RED, SERIES, themed

MOST_PANELS = 6


def rows_figure(title: str, frame: pd.DataFrame, panels: int = 1) -> tuple[Figure, list[Axes], list[str]]:
    """Panels side by side that share one labelled row per model."""
    names = theme.models(frame)
    figure = theme.canvas(title, 1.1 + len(names) * (0.17 + 0.15 * theme.lines(names)))
    axes = list(figure.subplots(1, panels, sharey=True, squeeze=False)[0])
    axes[0].set_yticks(range(len(names)), [theme.marked(name, frame[frame.model == name]) for name in names])
    axes[0].set_ylim(len(names) - 0.5, -0.5)
    for ax in axes:
        ax.tick_params(left=False)
        ax.xaxis.set_major_locator(
            MaxNLocator(8 if panels == 1 else 5 if panels < 5 else 3, steps=[1, 2, 5, 10])
        )
    return figure, axes, names


def blank(ax: Axes, row: int, text: str) -> None:
    where = ax.get_yaxis_transform()
    box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
    ax.text(
        0.5,
        row,
        text,
        transform=where,
        ha="center",
        va="center",
        color=GREY,
        style="italic",
        fontsize=8,
        bbox=box,
    )


def _dots(ax: Axes, names: Sequence[str], rows: pd.DataFrame, columns: Sequence[str], missing: str) -> None:
    for index, name in enumerate(names):
        own = rows[rows.model == name]
        if own[columns[0]].isna().all():
            blank(ax, index, missing if own.runs.sum() == 0 else "undefined")
            continue
        value, lo, hi = own[list(columns)].iloc[0]
        colour = BLUE if own.valid.all() else RED
        ax.plot([lo, hi], [index, index], color=colour, linewidth=1.4)
        ax.plot(value, index, "o" if own.valid.all() else "X", color=colour, markersize=5.5, clip_on=False)


@themed
def effects(table: pd.DataFrame, title: str, labels: Mapping[str, str]) -> Figure:
    """A panel per effect. `labels` says what each one's axis measures."""
    shown = table[table.effect.isin(list(labels))]
    figure, axes, names = rows_figure(title, shown, len(labels))
    for ax, (effect, label) in zip(axes, labels.items(), strict=True):
        rows = shown[(shown.effect == effect) & (shown.verdict != "not measured")]
        ax.axvline(0, color=GREY, linewidth=0.8)
        ax.set_xlabel(theme.wrap(label, 100 // len(labels)))
        _dots(ax, names, rows, ["value", "jk_lo", "jk_hi"], theme.missing(table[table.runs > 0]))
    n = theme.span(pd.concat([shown.runs, shown.against]), "runs or anchor games per side")
    return theme.finish(figure, shown, n, "Bars: 95% jackknife intervals.")


@themed
def by_condition(table: pd.DataFrame, column: str, title: str, label: str, wilson: bool = False) -> Figure:
    """A panel per condition, with `column` and its interval."""
    conditions = theme.conditions(table)
    figure, axes, names = rows_figure(title, table, max(1, min(len(conditions), MOST_PANELS)))
    ends = [f"{column}_{'' if wilson else 'jk_'}{end}" for end in ("lo", "hi")]
    low, high = table[[column, *ends]].min().min(), table[[column, *ends]].max().max()
    for ax, condition in zip(axes, conditions, strict=False):
        low, high = (0, 1) if wilson or np.isnan(low) else (min(0, low), max(high, 0.1))
        ax.set(
            title=theme.wrap(condition, 72 // len(axes)),
            xlim=(low - (high - low) / 20, high + (high - low) / 20),
        )
        ax.grid(axis="x", color="#E8E8E8")
        _dots(ax, names, table[table.condition == condition], [column, *ends], theme.missing(table))
    if not conditions:
        theme.absent(axes[0], table)
    remark = f"Across: {label}. Bars: 95% {'Wilson' if wilson else 'jackknife'} intervals."
    if len(conditions) > MOST_PANELS:
        remark += f" The first {MOST_PANELS} of {len(conditions)} conditions; the table holds all."
    return theme.finish(figure, table, theme.span(table.runs, "runs per cell"), remark)


@themed
def shares(table: pd.DataFrame, title: str, label: str) -> Figure:
    figure, (ax,), names = rows_figure(title, table)
    ax.set(xlim=(0, 1.02), xlabel=label)
    ax.grid(axis="x", color="#E8E8E8")
    _dots(ax, names, table, ["share", "share_jk_lo", "share_jk_hi"], "no such move")
    return theme.finish(
        figure, table, theme.span(table.runs, "runs per model"), "Bars: 95% jackknife intervals."
    )


@themed
def priors(table: pd.DataFrame) -> Figure:
    figure, (ax,), names = rows_figure("Regret under other priors", table)
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.set_xlabel("coins per seat and game below the Bayesian team, over all games with memory")
    legend = []
    for (prior, rows), colour, marker in zip(
        table.groupby("prior", sort=False), SERIES, "<v^osD", strict=False
    ):
        rows = rows[rows.model.isin(names)]
        ax.plot(rows.regret, rows.model.cat.codes, marker, color=colour, markersize=5.5, alpha=0.9)
        legend.append(Line2D([], [], color=colour, marker=marker, linestyle="", label=str(prior)))
    for index, name in enumerate(names):
        if name not in set(table.model):
            blank(ax, index, theme.missing(table))
    return theme.finish(
        figure, table, theme.span(table.runs, "runs per model"), "Beta(wrong, right).", legend
    )


@themed
def seats(table: pd.DataFrame) -> Figure:
    """Who in a team does the checking."""
    conditions = theme.conditions(table)[:MOST_PANELS]
    figure, axes, names = rows_figure("Checks per game, seat by seat", table, max(1, len(conditions)))
    shown = table[table.model.isin(names)]
    place = shown.groupby(["model", "condition"]).cumcount()
    for ax, condition in zip(axes, conditions, strict=False):
        for index in set(range(len(names))) - set(shown.model[shown.condition == condition].cat.codes):
            blank(ax, index, theme.missing(table))
    legend = []
    for index, (colour, marker) in enumerate(zip(SERIES[::2], "os^", strict=False)):
        label = ("first", "second", "third")[index] + " tested seat"
        legend.append(Line2D([], [], color=colour, marker=marker, linestyle="", label=label))
        for ax, condition in zip(axes, conditions, strict=False):
            rows = shown[(shown.condition == condition) & (place == index)]
            heights = rows.model.cat.codes + 0.24 * (index - 1)
            ax.hlines(heights, rows.volume_jk_lo, rows.volume_jk_hi, color=colour, linewidth=1)
            ax.plot(rows.volume, heights, marker, color=colour, markersize=4, clip_on=False)
            ax.set(
                title=theme.wrap(condition, 72 // len(axes)), xlim=(0, 1.2 * max([1, *shown.volume.dropna()]))
            )
    return theme.finish(
        figure, table, theme.span(table.runs, "runs per cell"), "Bars: 95% jackknife intervals.", legend
    )
