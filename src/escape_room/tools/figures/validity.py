"""Draw whether the intervals hold, and how well the stand-ins match the logs."""

import pandas as pd
from matplotlib.figure import Figure

from . import panels
from .theme import BLUE, GREY, INK, RED, Look, finish, span, style

__all__ = ["coverage", "drivers", "validation"]

GOOD: Look = {"color": BLUE, "marker": "o", "markersize": 4.5, "linestyle": ""}
POOR: Look = GOOD | {"color": RED, "marker": "s"}


@style()
def coverage(table: pd.DataFrame) -> Figure:
    """Draw what `er.validity.interval_coverage` returns."""
    sized = table.assign(study_size=[f"{runs} runs" for runs in table.runs])
    title = "How often a 95% interval holds the truth"
    figure, parts = panels.facets(title, sized, "study_size", "measure", "coverage", most=5)
    line: Look = {"color": INK, "linestyle": "--", "linewidth": 0.8}
    for ax, own in parts:
        ax.plot(own.bootstrap, own.place - 0.15, alpha=0.75, **POOR)
        ax.plot(own.jackknife, own.place + 0.15, alpha=0.75, **GOOD)
        ax.axvline(0.95, **line)
        ax.set_xlim(min(0.95, *table.bootstrap, *table.jackknife) - 0.02, 1.02)
    n = f"{table.studies.max():,} studies per point, drawn from {span(table.population, 'runs')}"
    legend = {"bootstrap": POOR, "jackknife": GOOD, "95%": line}
    return finish(figure, table, n, "One point per population.", legend)


@style()
def drivers(table: pd.DataFrame, title: str) -> Figure:
    """Draw rows of `er.validity.shipped()["drivers"]`, with a panel per driver."""
    figure, parts = panels.facets(title, table, "measure", "model", "", most=4)
    cross: Look = POOR | {"marker": "x", "markersize": 6}
    for ax, own in parts:
        panels.dots(ax, own.place, own.simulated, own.lo, own.hi, GOOD)
        ax.plot(own.reported, own.place, **cross)
    legend = {"the stand-in, and 95% of its studies": GOOD, "reported for the real model": cross}
    return finish(figure, table, span(table.runs, "simulated runs per stand-in"), "", legend)


@style()
def validation(compared: pd.DataFrame, title: str, runs: int) -> Figure:
    """Draw the stand-ins against the published cells, each played for so many `runs`."""
    figure, axes = panels.grid(title, ["", ""], height=3.8)
    names = {"volume": "checks per game", "q4_share": "Q4's share of checks"}
    for ax, (measure, label) in zip(axes, names.items(), strict=True):
        own = compared[compared.measure == measure]
        ax.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
        for inside, part in own.groupby("inside"):
            panels.dots(ax, part.simulated, part.observed, part.lo, part.hi, GOOD if inside else POOR)
        ax.set(xlabel=f"published: {label}", ylabel=f"stand-in: {label}")
        ax.set_title(f"{own.inside.sum()} of {len(own)} inside")
    legend = {"inside the published cell's 95% bootstrap interval": GOOD, "outside it": POOR}
    n = f"{len(compared) // 2} cells, each with {runs:,} simulated runs"
    return finish(figure, compared.assign(source="published; simulated"), n, "", legend)
