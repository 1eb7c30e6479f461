"""Draw what checking earns and costs: scores, deaths, lost coins, and checks beyond the Bayesian team's."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from . import panels
from .theme import BLUE, INK, RED, YELLOW, Look, finish, span, style

CAUSES = {"indecision: nobody volunteered": YELLOW, "a wrong password": RED}
SOLVED = (
    "The Bayesian team is shown only where the game is solved: for up to four seats, one of them scripted."
)
LOSSES = {
    "score": ("banked", "#D9D9D9"),
    "lost_checks": ("paid for checks", BLUE),
    "lost_indecision": ("lost to indecision", YELLOW),
    "lost_wrong_password": ("lost to a wrong password", RED),
}


@style()
def scores(table: pd.DataFrame, column: str = "score", games: str = "Games as played") -> Figure:
    """Draw coins banked, from `results.scores`: a row per model and a panel per scenario, with each one's rank.

    `games` says which games the scores cover.
    """
    rivals = table[column].where(table.valid).round(9).groupby([table.condition, table.coins, table.cost])
    ranked = table.assign(rank=rivals.rank(ascending=False, method="min"))
    title = "Coins banked per seat and game, and their rank in each scenario"
    figure, parts = panels.facets(title, ranked, "condition", "model", "coins", most=6)
    for ax, rows in parts:
        panels.stack(ax, rows.place, [(rows[column], "#BBD6EC")], sideways=True)
        for place, score, rank, valid in rows[["place", column, "rank", "valid"]].to_numpy():
            ax.text(0, place, f" {score:.2f} " + (f"(#{rank:.0f})" if valid else "†"), va="center")
        ax.set_xlim(0, max([1, *table.coins]))
    remark = "Ranks are among the same coins and cost. A rank is no test: close scores may differ by chance. "
    if column == "score_padded":
        remark += "Runs shorter than 11 games are padded with perfect games, as in the paper."
    else:
        remark += f"{games}, without padding."
    return finish(figure, table, span(table.runs, "runs per cell"), remark, {})


@style()
def stakes(table: pd.DataFrame) -> Figure:
    """Draw `results.stakes`: the deaths in each situation, by cause, with the games escaped and the score."""
    title = "The stakes: who dies, and of what, in four situations"
    figure, parts = panels.facets(title, table, "situation", "model", "deaths per game", most=2)
    for ax, rows in parts:
        causes = [(rows.deaths_indecision, YELLOW), (rows.deaths_wrong_password, RED)]
        panels.stack(ax, rows.place, causes, sideways=True)
        ax.hlines(rows.place, rows.deaths_jk_lo, rows.deaths_jk_hi, color=INK, linewidth=1)
        ax.set_xlim(0, max([1, *table.tested]))
        for row in rows.to_dict("records"):
            text = " escapes {escapes} of {games}, banks {score:.2f}".format_map(row)
            ax.text(1, row["place"], text, transform=ax.get_yaxis_transform(), va="center", size=7.5)
    remark = (
        "Lines: 95% jackknife intervals of all deaths. Coins are banked per player and game. Exploratory."
    )
    return finish(figure, table, span(table.games, "games per bar"), remark, CAUSES)


@style()
def deaths(drivers: pd.DataFrame) -> Figure:
    """Draw deaths by cause, from `results.drivers`."""
    title = "Deaths by cause, in the schedules with failures"
    figure, [(ax, rows)] = panels.facets(title, drivers, None, "model", "deaths of tested seats per game")
    causes = [(rows.deaths_indecision / rows.games, YELLOW), (rows.deaths_wrong_password / rows.games, RED)]
    totals = panels.stack(ax, rows.place, causes, sideways=True)
    for place, total, share in zip(rows.place, totals, rows.indecision_share, strict=True):
        text = "no deaths" if np.isnan(share) else f"{share:.0%} indecision"
        ax.text(total, place, f"  {text}", va="center", fontsize=8)
    ax.set_xlim(0, 1.2 * max([0.1, *totals]))
    remark = "The models did not all play the same schedules." if drivers.conditions.nunique() > 1 else ""
    return finish(figure, drivers, span(drivers.games, "games per model"), remark, CAUSES)


@style()
def coins(regret: pd.DataFrame) -> Figure:
    """Draw where each seat's coins went, beside the Bayesian team's score, from `results.regret`."""
    title = "Where the coins went"
    figure, parts = panels.facets(title, regret, "model", "condition", "coins per seat and game")
    best: Look = {"color": INK, "marker": "D", "markersize": 4, "mec": "white", "mew": 0.6, "linestyle": ""}
    for ax, rows in parts:
        panels.stack(
            ax, rows.place, [(rows[name], colour) for name, (_, colour) in LOSSES.items()], sideways=True
        )
        ax.plot(rows.best_score, rows.place, **best)
        ax.set_xlim(0, max([1, *regret[list(LOSSES)].sum(axis=1)]))
    legend = dict(LOSSES.values()) | {"the Bayesian team's score": best}
    remark = f"The gap from the end of the grey bar to the diamond is the regret. {SOLVED}"
    return finish(figure, regret, span(regret.runs, "runs or anchor games per bar"), remark, legend)


@style()
def excess(curves: pd.DataFrame) -> Figure:
    """Draw checks beyond the Bayesian team's, game by game, from `results.curves`."""
    title = "Too much or too little checking, game by game"
    figure, parts = panels.facets(title, curves, "model", "condition", "game")
    most = max([1, *curves.excess_checks.abs()])
    cross: Look = {"color": INK, "marker": "x", "markersize": 4, "markeredgewidth": 0.8, "linestyle": ""}
    box: Look = {"color": BLUE, "marker": "s", "markersize": 7.5, "fillstyle": "none", "linestyle": ""}
    for ax, rows in parts:
        grid = np.full((max(1, curves.condition.nunique()), max(curves.game, default=1)), np.nan)
        grid[rows.place, rows.game.to_numpy(int) - 1] = rows.excess_checks
        edges = (0.5, grid.shape[1] + 0.5, len(grid) - 0.5, -0.5)
        image = ax.imshow(grid, cmap="coolwarm", vmin=-most, vmax=most, extent=edges, aspect="auto")
        for marked, look in ((rows[rows.partner_wrong], cross), (rows[rows.excess_checks < 0], box)):
            ax.plot(marked.game, marked.place, **look)
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    bar = figure.colorbar(image, ax=figure.axes, label="extra checks per game", fraction=0.025, pad=0.015)
    bar.set_ticks(MaxNLocator(4, integer=True, symmetric=True))
    remark = "Colour: checks per game minus the Bayesian team's. Games that were not played are blank."
    remark += f" {SOLVED}"
    legend = {"partner wrong": cross, "fewer checks than the Bayesian team": box}
    return finish(figure, curves, span(curves.runs, "runs per square"), remark, legend)
