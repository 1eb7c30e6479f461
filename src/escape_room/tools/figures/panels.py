"""Lay out a figure's panels, and draw the marks that go in them: stacked bars, intervals and notes."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from . import sources
from .theme import GREY, MOST_MODELS, WIDTH, Look, Picture, wrap

Grid = tuple[Figure, list[Axes]]
ABSENT: Look = {"color": GREY, "style": "italic", "size": 8, "ha": "center", "va": "center"}


def grid(
    title: str, heads: Sequence[str], most: int = 3, rows: Sequence[Sequence[str]] = (), height: float = 2.2
) -> tuple[Figure, list[Axes]]:
    """Make a figure with a panel for each heading, in as even a grid as has at `most` so many columns.

    `rows` holds each panel's row labels, which then set its `height` in inches. A panel that has the rows of
    the one to its left does not repeat them.
    """
    columns = math.ceil(len(heads) / math.ceil(len(heads) / most))
    heads = [wrap(head, (84 if rows else 110) // columns) if head else "" for head in heads]
    needs = [0.1 + len(labels) * (0.12 + 0.15 * _lines(labels)) for labels in rows] or [height] * len(heads)
    heights = [max(needs[start : start + columns]) for start in range(0, len(heads), columns)]
    margins = len(heights) * ((0.7 if rows else 0) + 0.16 * _lines(heads))
    figure = Picture((WIDTH, sum(heights) + margins), layout="constrained", label=title)
    FigureCanvasAgg(figure)
    cells = figure.add_gridspec(len(heights), columns, height_ratios=heights)
    axes = [figure.add_subplot(cells[index], title=head) for index, head in enumerate(heads)]
    for index, (ax, labels) in enumerate(zip(axes, rows, strict=False)):
        ax.set(yticks=range(len(labels)), yticklabels=labels, ylim=(max(1, len(labels)) - 0.5, -0.5))
        ax.tick_params(left=False, labelleft=index % columns == 0 or labels != rows[index - 1])
        ax.xaxis.set_major_locator(MaxNLocator(max(4, 7 - columns), steps=[1, 2, 5, 10]))
    return figure, axes


def facets(
    title: str, table: pd.DataFrame, panel: str | None, row: str, xlabel: str, most: int = 3
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    """Make a panel for each value of one column and a row for each value of another, and mark the empty rows.

    Return the figure, and each panel with its part of the table, in which `place` is the row's height.
    """
    heads = (levels(table, panel) if panel else []) or [""]
    names = levels(table, row)
    labels = [marked(n, table[table.model == n]) if row == "model" else wrap(n, 22) for n in names]
    figure, axes = grid(title, heads, most, [labels] * len(heads))
    placed = table.assign(place=pd.Index(names).get_indexer(pd.Index(table[row]))).query("place >= 0")
    parts = [placed[placed[panel] == head] if panel else placed for head in heads]
    for ax, head, own in zip(axes, heads, parts, strict=True):
        ax.set_xlabel(wrap(xlabel, 96 // ax.get_gridspec().ncols))  # type: ignore[union-attr]
        for place, name in enumerate(names):
            if place not in own.place.to_numpy():
                blank(ax, place, sources.missing(table, name if row == "model" else head))
            elif panel == "model" and not own.valid[own.place == place].all():
                blank(ax, place, "NOT VALID")
    return figure, list(zip(axes, parts, strict=True))


def levels(table: pd.DataFrame, column: str) -> list[str]:
    """List a column's values in the design's order. Models are listed even if they have no data."""
    values: Any = table[column].drop_duplicates()
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.cat.categories if column == "model" else values.sort_values()
    return list(values[: MOST_MODELS if column == "model" else None])


def marked(name: object, rows: pd.DataFrame, width: int = 34) -> str:
    """Return a row's label, with a dagger if any of its cells is not valid."""
    return wrap(name, width) + (" †" if "valid" in rows and not rows.valid.all() else "")


def _lines(labels: Sequence[str]) -> int:
    return max((label.count("\n") + 1 for label in labels), default=1)


def blank(ax: Axes, place: float, text: str) -> None:
    """Write in a row why it is empty."""
    ax.text(0.5, place, text, transform=ax.get_yaxis_transform(), bbox={"color": "white", "pad": 1}, **ABSENT)


def dots(ax: Axes, places: Any, values: Any, lo: Any, hi: Any, look: Look) -> None:
    """Draw estimates on their intervals."""
    ax.hlines(places, lo, hi, color=look["color"], linewidth=1.4, linestyle=look.get("linestyle") or "-")
    ax.plot(values, places, clip_on=False, **look)[0].set_linestyle("")


def stack(
    ax: Axes, places: Any, parts: Iterable[tuple[Any, Any]], width: float = 0.8, sideways: bool = False
) -> Any:
    """Draw stacked bars from pairs of lengths and a colour, and return their totals.

    A collection is far faster than a rectangle per bar.
    """
    left = np.asarray(places) - width / 2
    right = left + width
    base = np.zeros(len(places))
    for lengths, colour in parts:
        top = base + np.asarray(lengths, float)
        bars = np.array([[left, base], [left, top], [right, top], [right, base]]).transpose(2, 0, 1)
        shapes = PolyCollection(list(bars[..., ::-1] if sideways else bars), facecolor=colour, linewidth=0)
        ax.add_collection(shapes, autolim=False)
        base = top
    return base
