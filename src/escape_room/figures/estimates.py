"""The standard tables' estimates with their intervals, a row per model."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..analysis.findings import for_every_model
from . import rows, sources, theme
from .outcomes import contrasts
from .rows import Look
from .theme import GREY, INK, SERIES, themed

MOST_PANELS = 12


def effects(table: pd.DataFrame, title: str, labels: Mapping[str, str]) -> Figure:
    """A panel per effect of `results.effects`. `labels` says what each one's axis measures."""
    panels: dict[str, pd.DataFrame] = {}
    for effect, label in labels.items():
        shared = list(labels.values()).count(label) > 1
        panels[f"{effect}: {label}" if shared else label] = table[table.effect == effect]
    return contrasts(panels, title)


def shares(table: pd.DataFrame, title: str, label: str) -> Figure:
    """A `share` per model. These are levels that were not tested, so they have no margin and no outcome."""
    levels = table[["model"]].assign(
        first=table.share, value=table.share, jk_lo=table.share_jk_lo, jk_hi=table.share_jk_hi
    )
    about = table.filter(["runs", "source", "prompt", "valid"]).assign(against=0, first_games=0)
    levels = for_every_model(levels.join(about))
    outcome = np.where(levels.runs > 0, "", "no such move")
    return contrasts({label: levels.assign(outcome=outcome, margin=0)}, title)


def _condition_panels(
    title: str, table: pd.DataFrame, label: str, numbers: list[str], reach: float
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]], str]:
    """A panel per condition, its rows with their `place`, and a remark. The axis holds 0, `reach` and `numbers`."""
    conditions = theme.conditions(table)
    count = max(1, min(len(conditions), MOST_PANELS))
    columns = rows.columns_for(count, 5)
    figure, axes, names = rows.by_model(title, table, count, columns)
    shown = table[table.model.isin(names)]
    shown = shown.assign(place=[names.index(name) for name in shown.model])
    extent = pd.Series([0, reach, *shown[numbers].to_numpy(float).flat])
    pad = (extent.max() - extent.min()) / 20
    panels = []
    for ax, condition in zip(axes, conditions, strict=False):
        own = shown[shown.condition == condition]
        ax.set(title=theme.wrap(condition, 72 // columns), xlabel=theme.wrap(label, 96 // columns))
        ax.set_xlim(extent.min() - pad, extent.max() + pad)
        ax.grid(axis="x")
        for place, name in enumerate(names):
            if place not in set(own.place):
                rows.blank(ax, place, sources.missing(table, name))
            elif own[numbers[0]][own.place == place].isna().all():
                rows.blank(ax, place, "undefined")
        panels.append((ax, own))
    if not conditions:
        theme.absent(axes[0], "no data")
    if len(conditions) > count:
        return figure, panels, f"The first {count} of {len(conditions)} conditions; the table holds all."
    return figure, panels, ""


@themed
def by_condition(table: pd.DataFrame, column: str, title: str, label: str, wilson: bool = False) -> Figure:
    """A panel per condition, with `column` of a cell-level table and its jackknife interval.

    `wilson` is for a table from `er.rates`. A column `smooth_rate` is marked beside the rate, as its baseline.
    """
    lo, hi = (f"{column}_{end}" if wilson else f"{column}_jk_{end}" for end in ("lo", "hi"))
    figure, panels, remark = _condition_panels(title, table, label, [column, lo, hi], 1 if wilson else 0.1)
    baseline: Look = {"color": INK, "marker": "|", "markersize": 11, "markeredgewidth": 1.6}
    legend: list[Artist] = []
    for ax, own in panels:
        for row in own.to_dict("records"):
            look = rows.PLAIN if row["valid"] else rows.NOT_VALID
            rows.dot(ax, row["place"], row[column], row[lo], row[hi], look)
    if column == "rate" and "smooth_rate" in table:
        for ax, own in panels:
            ax.plot(own.smooth_rate, own.place, linestyle="", **baseline)
        legend = [
            theme.key("after the failures", **rows.PLAIN),
            theme.key("in smooth, with no failure, on the same games", **baseline),
        ]
    remark = f"Bars: 95% {'Wilson' if wilson else 'jackknife'} intervals. {remark}"
    return theme.finish(figure, table, theme.span(table.runs, "runs per cell"), remark, legend)


@themed
def seats(table: pd.DataFrame) -> Figure:
    """Who in a team does the checking, from `results.seats`."""
    numbers = ["volume", "volume_jk_lo", "volume_jk_hi"]
    figure, panels, remark = _condition_panels("Checks, seat by seat", table, "checks per game", numbers, 1)
    looks: dict[str, Look] = {
        f"{order} tested seat": {"color": colour, "marker": marker, "markersize": 4}
        for order, colour, marker in zip(("first", "second", "third"), SERIES[::2], "os^", strict=False)
    }
    figure.set_figheight(1.3 * figure.get_figheight())
    for ax, own in panels:
        for place in range(1, len(theme.models(table)), 2):
            ax.axhspan(place - 0.5, place + 0.5, color="#F4F4F4", linewidth=0, zorder=0)
        for _, team in own.groupby("place"):
            for row, look, shift in zip(
                team.to_dict("records"), looks.values(), (-0.26, 0, 0.26), strict=False
            ):
                rows.dot(
                    ax, row["place"] + shift, row["volume"], row["volume_jk_lo"], row["volume_jk_hi"], look
                )
    legend = [theme.key(label, **look) for label, look in looks.items()]
    remark = f"Bars: 95% jackknife intervals. {remark}"
    return theme.finish(figure, table, theme.span(table.runs, "runs per cell"), remark, legend)


@themed
def priors(table: pd.DataFrame) -> Figure:
    """Each model's regret under several priors of the Bayesian team."""
    figure, (ax,), names = rows.by_model("Regret under other priors", table)
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.set_xlabel("coins per seat and game below the Bayesian team, over all games with memory")
    legend = []
    by_prior = table[table.model.isin(names)].groupby("prior", sort=False)
    for (prior, own), colour, marker in zip(by_prior, SERIES, "<v^osD", strict=False):
        places = [names.index(name) for name in own.model]
        legend += ax.plot(own.regret, places, marker, color=colour, markersize=5.5, alpha=0.9, label=prior)
    for place, name in enumerate(names):
        if name not in set(table.model):
            rows.blank(ax, place, sources.missing(table, name))
    remark = "Beta(a, b) starts as if the partner had been wrong a times and right b times."
    return theme.finish(figure, table, theme.span(table.runs, "runs per model"), remark, legend)
