"""Whether the intervals hold, and how well the stand-ins match the logs."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from . import rows, theme
from .theme import BLUE, GREY, INK, RED, themed

__all__ = ["coverage", "drivers", "validation"]


@themed
def coverage(table: pd.DataFrame, target: float = 0.95, trials: int | None = None) -> Figure:
    """What `er.validity.interval_coverage` returns, with a line at `target`."""
    measures, sizes = list(table.measure.unique()), list(table.runs.unique())
    figure = theme.canvas("How often a 95% interval holds the truth", 1 + 0.42 * len(measures))
    axes = figure.subplots(1, len(sizes), sharex=True, sharey=True, squeeze=False)[0]
    methods = {"bootstrap": (RED, "s", -0.15), "jackknife": (BLUE, "o", 0.15)}
    for ax, size in zip(axes, sizes, strict=True):
        own = table[table.runs == size]
        places = np.array([measures.index(name) for name in own.measure])
        for method, (colour, marker, shift) in methods.items():
            ax.plot(own[method], places + shift, marker, color=colour, markersize=4.5, alpha=0.75)
        ax.axvline(target, color=INK, linestyle="--", linewidth=0.8)
        ax.set(title=f"{size} runs", xlabel="coverage", ylim=(len(measures) - 0.5, -0.5))
        ax.set_yticks(range(len(measures)), measures)
    legend = [theme.key(name, color=c, marker=m) for name, (c, m, _) in methods.items()]
    legend.append(theme.key(f"{target:.0%}", color=INK, linestyle="--", linewidth=0.8))
    n = f"{trials or table.studies.max():,} studies per point, drawn from {theme.span(table.population, 'runs')}"
    return theme.finish(figure, table, n, "One point per population.", legend)


@themed
def drivers(table: pd.DataFrame, title: str) -> Figure:
    """Rows of `er.validity.shipped()["drivers"]`, with a panel per driver."""
    models, measures = list(table.model.unique()), list(table.measure.unique())
    figure, axes = rows.grid(title, [models] * len(measures), columns=4)
    for ax, measure in zip(axes, measures, strict=True):
        own = table[table.measure == measure]
        places = [models.index(model) for model in own.model]
        ax.hlines(places, own.lo, own.hi, color=BLUE)
        ax.plot(own.simulated, places, "o", color=BLUE, markersize=4.5)
        ax.plot(own.reported, places, "x", color=RED)
        ax.set_xlabel(measure.replace("_", " "))
    legend = [
        theme.key("the stand-in, and 95% of its studies", color=BLUE, marker="o", linestyle="-"),
        theme.key("reported for the real model", color=RED, marker="x"),
    ]
    return theme.finish(figure, table, theme.span(table.runs, "simulated runs per stand-in"), legend=legend)


@themed
def validation(compared: pd.DataFrame, title: str, runs: int) -> Figure:
    """The stand-ins against the published cells, each played for so many `runs`."""
    figure = theme.canvas(title, 4)
    names = {"volume": "checks per game", "q4_share": "Q4's share of checks"}
    for ax, (measure, label) in zip(figure.subplots(1, 2), names.items(), strict=True):
        own = compared[compared.measure == measure]
        ax.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
        for inside, colour, marker in ((True, BLUE, "o"), (False, RED, "s")):
            part = own[own.inside == inside]
            ax.hlines(part.simulated, part.lo, part.hi, color=colour, linewidth=1, alpha=0.7)
            ax.plot(part.observed, part.simulated, marker, color=colour, markersize=4.5)
        ax.set(
            title=f"{own.inside.sum()} of {len(own)} inside",
            xlabel=f"published: {label}",
            ylabel=f"stand-in: {label}",
        )
    legend = [
        Line2D([], [], color=BLUE, marker="o", label="inside the published cell's 95% bootstrap interval"),
        Line2D([], [], color=RED, marker="s", label="outside it"),
    ]
    n = f"{len(compared) // 2} cells, each with {runs:,} simulated runs"
    return theme.finish(figure, compared.assign(source="published; simulated"), n, legend=legend)
