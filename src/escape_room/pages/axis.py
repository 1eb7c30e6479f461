"""Where a number lies in a chart. Places are percentages, so a chart fits any width and its text keeps its size."""

import math
from collections.abc import Iterable

from matplotlib.ticker import MaxNLocator


class Axis:
    """A range with round ends that holds zero and all of `values`. An upward one starts at the bottom."""

    def __init__(self, values: Iterable[float], upward: bool = False) -> None:
        known = [0.0, *filter(math.isfinite, values)]
        ticks = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(min(known), max(known))
        self.ticks = [round(float(tick), 9) + 0.0 for tick in ticks]
        self.upward = upward

    def __call__(self, value: float) -> str:
        return self.span(value, self.ticks[-1] if self.upward else self.ticks[0])

    def span(self, start: float, end: float) -> str:
        return f"{abs(end - start) / (self.ticks[-1] - self.ticks[0]):.2%}"
