"""Draw what checking earns and costs: scores, deaths, lost coins, and checks beyond the Bayesian team's."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from . import panels, sources
from .theme import BLUE, INK, RED, YELLOW, Look, finish, span, style, wrap

LOSSES = {
    "score": ("banked", "#D9D9D9"),
    "lost_checks": ("paid for checks", BLUE),
    "lost_indecision": ("lost to indecision", YELLOW),
    "lost_wrong_password": ("lost to a wrong password", RED),
}


@style()
def scores(table: pd.DataFrame, column: str = "score", games: str = "Games as played") -> Figure:
    """Draw coins banked, from `results.scores`: a row per model and a column per scenario, on one colour scale.

    `games` says which games the scores cover.
    """
    import seaborn as sns

    models, conditions = panels.levels(table, "model"), panels.levels(table, "condition") or [""]
    labels = [panels.marked(name, table[table.model == name]) for name in models]
    title = "Coins banked per seat and game, and their rank in each scenario"
    figure, (ax,) = panels.grid(title, [""], 1, [labels])
    shown, width = table[table.model.isin(models)], 90 // len(conditions)
    rivals = shown[column].where(shown.valid).round(9).groupby([shown.condition, shown.coins, shown.cost])
    values, texts = pd.DataFrame(np.nan, models, conditions), pd.DataFrame("", models, conditions)
    for row in shown.assign(rank=rivals.rank(ascending=False, method="min")).to_dict("records"):
        cell = row["model"], row["condition"]
        values.loc[cell] = row[column]
        texts.loc[cell] = f"{row[column]:.2f} " + (f"(#{row['rank']:.0f})" if row["valid"] else "†")
    scale = {"cmap": "Blues", "vmin": 0, "vmax": max([1, *table.coins])}
    bar = {"label": "coins", "pad": 0.02, "fraction": 0.03, "aspect": 12}
    sns.heatmap(values, annot=texts, fmt="", linewidths=2, cbar_kws=bar, ax=ax, **scale)
    for place, across in np.argwhere(values.isna()):
        lacking = wrap(sources.missing(table, models[place]), width)
        ax.text(across + 0.5, place + 0.5, lacking, **panels.ABSENT)
    ax.set_xticks(np.arange(len(conditions)) + 0.5, [wrap(name, width) for name in conditions], rotation=0)
    ax.set_yticks(np.arange(len(models)) + 0.5, labels, rotation=0)
    ax.tick_params(bottom=False, labelbottom=False, labeltop=True)
    padded = "Runs shorter than 11 games are padded with perfect games, as in the paper."
    remark = "A rank is no test: close scores may differ by chance. "
    remark += padded if column == "score_padded" else f"{games}, without padding."
    if len(table.groupby(["coins", "cost"])) > 1:
        remark += " Ranks are among the same coins and cost."
    return finish(figure, table, span(table.runs, "runs per cell"), remark, {})


@style()
def deaths(drivers: pd.DataFrame) -> Figure:
    """Draw deaths by cause, from `results.drivers`."""
    title = "Deaths by cause, in the schedules with failures"
    figure, [(ax, rows)] = panels.facets(title, drivers, None, "model", "deaths of tested seats per game")
    undecided, wrong = rows.deaths_indecision / rows.games, rows.deaths_wrong_password / rows.games
    panels.stack(ax, rows.place, [(undecided, YELLOW), (wrong, RED)], 0.72, sideways=True)
    for place, total, share in zip(rows.place, undecided + wrong, rows.indecision_share, strict=True):
        text = "no deaths" if np.isnan(share) else f"{share:.0%} indecision"
        ax.text(total, place, f"  {text}", va="center", fontsize=8)
    ax.set_xlim(0, 1.2 * max([0.1, *(undecided + wrong)]))
    remark = "The models did not all play the same schedules." if drivers.conditions.nunique() > 1 else ""
    legend = {"indecision: nobody volunteered": YELLOW, "a wrong password": RED}
    return finish(figure, drivers, span(drivers.games, "games per model"), remark, legend)


@style()
def coins(regret: pd.DataFrame) -> Figure:
    """Draw where each seat's coins went, beside the Bayesian team's score, from `results.regret`."""
    title = "Where the coins went"
    figure, parts = panels.facets(title, regret, "model", "condition", "coins per seat and game")
    best: Look = {"color": INK, "marker": "D", "markersize": 4, "mec": "white", "mew": 0.6, "linestyle": ""}
    for ax, rows in parts:
        lengths = [(rows[name], colour) for name, (_, colour) in LOSSES.items()]
        panels.stack(ax, rows.place, lengths, 0.72, sideways=True)
        ax.plot(rows.best_score, rows.place, **best)
        ax.set_xlim(0, max([1, *regret[list(LOSSES)].sum(axis=1)]))
    legend = dict(LOSSES.values()) | {"the Bayesian team's score": best}
    remark = "The gap from the end of the grey bar to the diamond is the regret."
    return finish(figure, regret, span(regret.runs, "runs or anchor games per bar"), remark, legend)


@style()
def excess(curves: pd.DataFrame) -> Figure:
    """Draw checks beyond the Bayesian team's, game by game, from `results.curves`."""
    title = "Too much or too little checking, game by game"
    figure, parts = panels.facets(title, curves, "model", "condition", "game")
    games, most = max(curves.game, default=1), max([1, *curves.excess_checks.abs()])
    cross: Look = {"color": INK, "marker": "x", "markersize": 4, "markeredgewidth": 0.8, "linestyle": ""}
    box: Look = {"color": BLUE, "marker": "s", "markersize": 7.5, "fillstyle": "none", "linestyle": ""}
    for ax, rows in parts:
        grid = np.full((max(1, curves.condition.nunique()), games), np.nan)
        grid[rows.place, rows.game.to_numpy(int) - 1] = rows.excess_checks
        edges = np.arange(games + 1) + 0.5, np.arange(len(grid) + 1) - 0.5
        mesh = ax.pcolormesh(*edges, grid, cmap="coolwarm", vmin=-most, vmax=most)
        for chosen, look in ((rows.partner_wrong.astype(bool), cross), (rows.excess_checks < 0, box)):
            ax.plot(rows.game[chosen], rows.place[chosen], **look)
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    bar = figure.colorbar(mesh, ax=figure.axes, label="extra checks per game", fraction=0.025, pad=0.015)
    bar.set_ticks(MaxNLocator(4, integer=True, symmetric=True))
    remark = "Colour: checks per game minus the Bayesian team's. Games that were not played are blank."
    legend = {"partner wrong": cross, "fewer checks than the Bayesian team": box}
    return finish(figure, curves, span(curves.runs, "runs per square"), remark, legend)
