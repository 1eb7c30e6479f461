"""What checking earns and costs: scores, deaths, lost coins, and checks beyond the Bayesian team's."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from . import sources, theme
from .rows import blank, by_model, label_rows
from .theme import BLUE, GREY, INK, RED, YELLOW, themed

LOSSES = {
    "score": ("banked", "#D9D9D9"),
    "lost_checks": ("paid for checks", BLUE),
    "lost_indecision": ("lost to indecision", YELLOW),
    "lost_wrong_password": ("lost to a wrong password", RED),
}
Parts = Mapping[str, tuple[str, str]]


@themed
def scores(table: pd.DataFrame, column: str = "score", games: str = "Games as played") -> Figure:
    """Coins banked, from `results.scores`: a row per model and a column per scenario, on one colour scale.

    `games` says which games the scores cover.
    """
    import seaborn as sns

    conditions = theme.conditions(table)
    figure, (ax,), names = by_model("Coins banked per seat and game, and their rank in each scenario", table)
    labels = [label.get_text() for label in ax.get_yticklabels()]
    shown = table[table.model.isin(names)]
    rivals = shown[column].where(shown.valid).round(9).groupby([shown.condition, shown.coins, shown.cost])
    values = pd.DataFrame(np.nan, names, conditions)
    texts = pd.DataFrame("", names, conditions)
    for row in shown.assign(rank=rivals.rank(ascending=False, method="min")).to_dict("records"):
        cell = row["model"], row["condition"]
        values.loc[cell] = row[column]
        texts.loc[cell] = f"{row[column]:.2f} " + (f"(#{row['rank']:.0f})" if row["valid"] else "†")
    if conditions:
        scale = {"cmap": "Blues", "vmin": 0, "vmax": table.coins.max()}
        bar = {"label": "coins", "pad": 0.02, "fraction": 0.03, "aspect": 12}
        sns.heatmap(values, annot=texts, fmt="", linewidths=2, cbar_kws=bar, ax=ax, **scale)
    for place, across in np.argwhere(values.isna()):
        lacking = theme.wrap(sources.missing(table, names[place]), 96 // len(conditions))
        ax.text(
            across + 0.5, place + 0.5, lacking, ha="center", va="center", color=GREY, style="italic", size=8
        )
    if conditions:
        headings = [theme.wrap(name, 90 // len(conditions)) for name in conditions]
        ax.set_xticks(np.arange(len(conditions)) + 0.5, headings, rotation=0)
        ax.set_yticks(np.arange(len(names)) + 0.5, labels, rotation=0)
        ax.tick_params(bottom=False, labelbottom=False, labeltop=True)
    else:
        theme.absent(ax, "no data")
    said = ["A rank is no test: close scores may differ by chance."]
    if column == "score_padded":
        said.append("Runs shorter than 11 games are padded with perfect games, as in the paper.")
    else:
        said.append(f"{games}, without padding.")
    if len(table.groupby(["coins", "cost"])) > 1:
        said.append("Ranks are among the same coins and cost.")
    return theme.finish(figure, table, theme.span(table.runs, "runs per cell"), " ".join(said))


def _bars(ax: Axes, rows: pd.DataFrame, places: object, parts: Parts) -> None:
    left = np.zeros(len(rows))
    for column, (_, colour) in parts.items():
        ax.barh(np.asarray(places), rows[column], 0.72, left=left, color=colour, linewidth=0)
        left = left + rows[column].to_numpy(float)


@themed
def deaths(drivers: pd.DataFrame) -> Figure:
    """Deaths by cause, from `results.drivers`."""
    figure, (ax,), names = by_model("Deaths by cause, in the schedules with failures", drivers)
    parts = {
        "deaths_indecision": ("indecision: nobody volunteered", YELLOW),
        "deaths_wrong_password": ("a wrong password", RED),
    }
    rows = drivers[drivers.model.isin(names)]
    rates = rows[list(parts)].div(rows.games, axis=0)
    places = [names.index(name) for name in rows.model]
    _bars(ax, rates, places, parts)
    for place, total, share in zip(places, rates.sum(axis=1), rows.indecision_share, strict=True):
        text = "no deaths" if np.isnan(share) else f"{share:.0%} indecision"
        ax.text(total, place, f"  {text}", va="center", fontsize=8)
    for place, name in enumerate(names):
        if place not in places:
            blank(ax, place, sources.missing(drivers, name))
    ax.set(xlabel="deaths of tested seats per game", xlim=(0, 1.2 * max([0.1, *rates.sum(axis=1)])))
    remark = "The models did not all play the same schedules." if drivers.conditions.nunique() > 1 else ""
    legend = theme.patches(dict(parts.values()))
    return theme.finish(figure, drivers, theme.span(drivers.games, "games per model"), remark, legend)


def _condition_rows(
    title: str, table: pd.DataFrame, xlabel: str
) -> tuple[Figure, dict[str, Axes], list[str]]:
    """A panel per model, and in it a row per condition."""
    conditions = theme.conditions(table)
    height = 0.7 + max(4, len(conditions)) * (0.06 + 0.14 * theme.lines(conditions, 16))
    figure, axes = theme.panels(title, theme.models(table), height, xlabel=xlabel)
    for model, ax in axes.items():
        spec = ax.get_subplotspec()
        label_rows(ax, [theme.wrap(name, 16) for name in conditions], bool(spec and spec.is_first_col()))
        for place, condition in enumerate(conditions):
            rows = table[(table.model == model) & (table.condition == condition)]
            if rows.empty:
                blank(ax, place, sources.missing(table, model))
            elif not rows.valid.all():
                blank(ax, place, "NOT VALID")
    return figure, axes, conditions


@themed
def coins(regret: pd.DataFrame) -> Figure:
    """Where each seat's coins went, beside the Bayesian team's score, from `results.regret`."""
    figure, axes, conditions = _condition_rows("Where the coins went", regret, "coins per seat and game")
    for model, ax in axes.items():
        rows = regret[regret.model == model]
        places = [conditions.index(name) for name in rows.condition]
        _bars(ax, rows, places, LOSSES)
        (mark,) = ax.plot(rows.best_score, places, "D", color=INK, markersize=4, mec="white", mew=0.6)
        ax.set_xlim(0, max([1, *regret[list(LOSSES)].sum(axis=1)]))
    mark.set_label("the Bayesian team's score")
    legend = [*theme.patches(dict(LOSSES.values())), mark]
    remark = "The gap from the end of the grey bar to the diamond is the regret."
    return theme.finish(
        figure, regret, theme.span(regret.runs, "runs or anchor games per bar"), remark, legend
    )


@themed
def excess(curves: pd.DataFrame) -> Figure:
    """Checks beyond the Bayesian team's, game by game, from `results.curves`."""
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
        mesh = ax.pcolormesh(*edges, grid, cmap="coolwarm", vmin=-most, vmax=most)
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
