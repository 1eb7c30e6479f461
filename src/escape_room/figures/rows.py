"""Panels with a labelled row for each thing, and the marks that go in a row."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from . import theme
from .theme import BLUE, GREY, RED

Look = dict[str, Any]
PLAIN: Look = {"color": BLUE, "marker": "o"}
NOT_VALID: Look = {"color": RED, "marker": "X"}


def label_rows(ax: Axes, labels: Sequence[str], shown: bool = True) -> None:
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(max(1, len(labels)) - 0.5, -0.5)
    ax.tick_params(left=False, labelleft=shown)


def height_of(labels: Sequence[str]) -> float:
    return len(labels) * (0.12 + 0.15 * max((label.count("\n") + 1 for label in labels), default=1))


def columns_for(panels: int, most: int) -> int:
    """As even a grid as has at most this many panels side by side."""
    return math.ceil(panels / math.ceil(panels / most))


def grid(title: str, panels: Sequence[Sequence[str]], columns: int = 1) -> tuple[Figure, list[Axes]]:
    """A panel for each list of labels. One that has the rows of the panel to its left does not repeat them."""
    lines = math.ceil(len(panels) / columns)
    figure = theme.canvas(title, lines * (0.95 + max(map(height_of, panels))))
    axes = [figure.add_subplot(lines, columns, index + 1) for index in range(len(panels))]
    for index, (ax, labels) in enumerate(zip(axes, panels, strict=True)):
        label_rows(ax, labels, shown=index % columns == 0 or labels != panels[index - 1])
        ax.xaxis.set_major_locator(MaxNLocator(max(4, 7 - columns), steps=[1, 2, 5, 10]))
    return figure, axes


def by_model(
    title: str, frame: pd.DataFrame, panels: int = 1, columns: int = 1
) -> tuple[Figure, list[Axes], list[str]]:
    """Panels that each have a row per model."""
    names = theme.models(frame)
    labels = [theme.marked(name, frame[frame.model == name]) for name in names]
    return *grid(title, [labels] * panels, columns), names


def blank(ax: Axes, row: int, text: str) -> None:
    box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
    look: Look = {"color": GREY, "style": "italic", "fontsize": 8, "bbox": box}
    ax.text(0.5, row, text, transform=ax.get_yaxis_transform(), ha="center", va="center", **look)


def dot(ax: Axes, row: float, value: float, lo: float, hi: float, look: Look) -> None:
    """An estimate on its interval."""
    ax.plot([lo, hi], [row, row], color=look["color"], linewidth=1.4, linestyle=look.get("linestyle", "-"))
    ax.plot(value, row, clip_on=False, **look)
