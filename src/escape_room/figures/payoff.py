"""What checking earns and costs: scores, deaths, lost coins, and checks beyond the Bayesian team's."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from . import theme
from .estimates import blank, rows_figure
from .theme import BLUE, INK, RED, YELLOW, themed

LOSSES = {
    "score": ("banked", "#D9D9D9"),
    "lost_checks": ("paid for checks", BLUE),
    "lost_indecision": ("lost to indecision", YELLOW),
    "lost_wrong_password": ("lost to a wrong password", RED),
}
Parts = Mapping[str, tuple[str, str]]


@themed
def scores(table: pd.DataFrame, column: str = "score") -> Figure:
    """Turned so that any number of models fits: a row per model, a column per scenario."""
    conditions = theme.conditions(table)
    figure, (ax,), names = rows_figure(
        "Coins banked per seat and game, coloured by rank within each scenario", table
    )
    shown = table[table.model.isin(names)]
    rivals = shown[column].where(shown.valid).round(9).groupby([shown.condition, shown.coins, shown.cost])
    ranks = rivals.rank(ascending=False, method="min")
    shown = shown.assign(
        depth=(0.85 - 0.75 * (ranks - 1) / (rivals.transform("count") - 1).clip(lower=1)).fillna(0),
        text=[
            f"{v:.2f} " + ("†" if np.isnan(r) else f"(#{r:.0f})")
            for v, r in zip(shown[column], ranks, strict=True)
        ],
    )
    depth, text = (
        shown.pivot(index="model", columns="condition", values=v).reindex(index=names, columns=conditions)
        for v in ("depth", "text")
    )
    if conditions:
        text = text.fillna(theme.missing(table))
        sns.heatmap(
            depth.fillna(0), annot=text, fmt="", cmap="Blues", vmin=0, vmax=1, cbar=False, linewidths=2, ax=ax
        )
    ax.set_xticks(
        np.arange(len(conditions)) + 0.5, [theme.wrap(name, 96 // len(conditions)) for name in conditions]
    )
    ax.set(xlabel="", ylabel="")
    ax.tick_params(bottom=False, labelbottom=False, labeltop=True)
    ax.spines[["left", "bottom"]].set_visible(False)
    padded = "Runs shorter than 11 games are padded with perfect games, as in the paper."
    remark = "Darker is better. " + (
        padded if column == "score_padded" else "Games as played, without padding."
    )
    remark += " Ranks are among the same coins and cost." * (len(table.groupby(["coins", "cost"])) > 1)
    return theme.finish(figure, table, theme.span(table.runs, "runs per cell"), remark)


def _bars(ax: Axes, rows: pd.DataFrame, places: object, parts: Parts) -> None:
    left = np.zeros(len(rows))
    for column, (_, colour) in parts.items():
        ax.barh(np.asarray(places), rows[column], 0.72, left=left, color=colour, linewidth=0)
        left = left + rows[column].to_numpy(float)


@themed
def deaths(drivers: pd.DataFrame) -> Figure:
    figure, (ax,), names = rows_figure("Deaths by cause, in the schedules with failures", drivers)
    parts = {
        "deaths_indecision": ("indecision: nobody volunteered", YELLOW),
        "deaths_wrong_password": ("a wrong password", RED),
    }
    rows = drivers[drivers.model.isin(names)]
    rates = rows[list(parts)].div(rows.games, axis=0)
    _bars(ax, rates, rows.model.cat.codes, parts)
    for place, total, share in zip(
        rows.model.cat.codes, rates.sum(axis=1), rows.indecision_share, strict=True
    ):
        ax.text(
            total,
            place,
            "  no deaths" if np.isnan(share) else f"  {share:.0%} indecision",
            va="center",
            fontsize=8,
        )
    for place in set(range(len(names))) - set(rows.model.cat.codes):
        blank(ax, place, theme.missing(drivers))
    ax.set(xlabel="deaths of tested seats per game", xlim=(0, 1.2 * max([0.1, *rates.sum(axis=1)])))
    remark = "The models did not all play the same schedules." * (drivers.conditions.nunique() > 1)
    return theme.finish(
        figure,
        drivers,
        theme.span(drivers.games, "games per model"),
        remark,
        theme.patches(dict(parts.values())),
    )


def _condition_rows(
    title: str, table: pd.DataFrame, xlabel: str
) -> tuple[Figure, dict[str, Axes], list[str]]:
    """A panel per model, and in it a row per condition."""
    conditions = theme.conditions(table)
    height = 0.7 + max(4, len(conditions)) * (0.06 + 0.14 * theme.lines(conditions, 16))
    figure, axes = theme.panels(title, theme.models(table), height, xlabel=xlabel)
    for model, ax in axes.items():
        ax.set_yticks(range(len(conditions)), [theme.wrap(name, 16) for name in conditions])
        ax.set_ylim(max(1, len(conditions)) - 0.5, -0.5)
        spec = ax.get_subplotspec()
        ax.tick_params(left=False, labelleft=bool(spec and spec.is_first_col()))
        for place, condition in enumerate(conditions):
            rows = table[(table.model == model) & (table.condition == condition)]
            if rows.empty:
                blank(ax, place, theme.missing(table))
            elif not rows.valid.all():
                blank(ax, place, "NOT VALID")
    return figure, axes, conditions


@themed
def coins(regret: pd.DataFrame) -> Figure:
    figure, axes, conditions = _condition_rows("Where the coins went", regret, "coins per seat and game")
    for model, ax in axes.items():
        rows = regret[regret.model == model]
        places = [conditions.index(name) for name in rows.condition]
        _bars(ax, rows, places, LOSSES)
        (mark,) = ax.plot(
            rows.best_score,
            places,
            "D",
            color=INK,
            markersize=4,
            markeredgecolor="white",
            markeredgewidth=0.6,
        )
        ax.set_xlim(0, max([1, *regret[list(LOSSES)].sum(axis=1)]))
    mark.set_label("the Bayesian team's score")
    legend = [*theme.patches(dict(LOSSES.values())), mark]
    remark = "The gap from the end of the grey bar to the diamond is the regret."
    return theme.finish(
        figure, regret, theme.span(regret.runs, "runs or anchor games per bar"), remark, legend
    )


@themed
def excess(curves: pd.DataFrame) -> Figure:
    figure, axes, conditions = _condition_rows(
        "Too much or too little checking, game by game", curves, "game"
    )
    games, most = max(curves.game, default=1), max([1, *curves.excess_checks.abs()])
    for model, ax in axes.items():
        rows = curves[curves.model == model]
        places = np.array([conditions.index(name) for name in rows.condition], int)
        grid = np.full((max(1, len(conditions)), games), np.nan)
        grid[places, rows.game.to_numpy(int) - 1] = rows.excess_checks
        edges = np.arange(games + 1) + 0.5, np.arange(len(grid) + 1) - 0.5
        mesh = ax.pcolormesh(
            *edges, grid, cmap=sns.color_palette("vlag", as_cmap=True), vmin=-most, vmax=most
        )
        wrong, under = rows.partner_wrong.to_numpy(bool), (rows.excess_checks < 0).to_numpy()
        (cross,) = ax.plot(rows.game[wrong], places[wrong], "x", color=INK, markersize=4, markeredgewidth=0.8)
        (box,) = ax.plot(rows.game[under], places[under], "s", color=BLUE, markersize=7.5, fillstyle="none")
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    cross.set_label("partner wrong")
    box.set_label("fewer checks than the Bayesian team")
    ticks = MaxNLocator(4, integer=True, symmetric=True)
    figure.colorbar(
        mesh, ax=list(axes.values()), label="extra checks per game", fraction=0.025, pad=0.015, ticks=ticks
    )
    remark = "Colour: checks per game minus the Bayesian team's. Games that were not played are blank."
    return theme.finish(figure, curves, theme.span(curves.runs, "runs per square"), remark, [cross, box])
