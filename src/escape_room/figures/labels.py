"""Names beside points, so that no name covers another or a point."""

from collections.abc import Sequence
from itertools import product, takewhile
from math import hypot
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.transforms import Bbox

from .theme import GREY

# Moves in pixels, nearest first, for a label that adjustText leaves on top of something.
_MOVES = sorted(product(range(-240, 241, 12), range(-360, 361, 4)), key=lambda move: hypot(*move))


class Point(NamedTuple):
    x: float
    y: float
    label: str
    colour: str


def place(ax: Axes, points: Sequence[Point]) -> None:
    """Call this once the figure is laid out."""
    from adjustText import adjust_text

    texts = [ax.text(p.x, p.y, p.label, fontsize=8, color=0.65 * np.array(to_rgb(p.colour))) for p in points]
    adjust_text(texts, ax=ax, expand=(1.15, 1.6), iter_lim=60, ensure_inside_axes=False)
    spots = [ax.transData.transform((p.x, p.y)) for p in points]
    taken = [Bbox([spot, spot]).padded(7) for spot in spots]
    lines = [line.get_window_extent().padded(1) for line in ax.lines]
    level = [line for line in lines if line.width > line.height]  # these would strike a label through
    to_data = ax.transData.inverted().transform
    for text, spot in zip(texts, spots, strict=True):
        box = text.get_window_extent().padded(1.5)
        box = _free(box, taken + level, ax.bbox, 40) or _free(box, taken, ax.bbox, np.inf) or box
        taken.append(box)
        text.set(position=to_data(box.get_points().mean(axis=0)), ha="center", va="center")
        nearest = np.clip(spot, box.min, box.max)
        if hypot(*(nearest - spot)) > 12:
            leader = to_data([spot, nearest]).T
            ax.plot(*leader, ":", color=GREY, linewidth=0.8, scalex=False, scaley=False)


def _free(box: Bbox, taken: Sequence[Bbox], panel: Bbox, reach: float) -> Bbox | None:
    """The nearest place within reach that is in the panel and covers nothing."""
    for move in takewhile(lambda move: hypot(*move) <= reach, _MOVES):
        moved = box.translated(*move)
        if panel.contains(*moved.min) and panel.contains(*moved.max) and not moved.count_overlaps(taken):
            return moved
    return None
