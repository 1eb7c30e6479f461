"""How far what was seen lies from what was expected, and how sure that is."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

ASSUMED = 3  # observations that an assumed scatter is worth
LEAST_ERROR = 0.04  # what no number of observations removes, since a run's later calls differ from its first


class Guess(NamedTuple):
    """A positive quantity, and the standard deviation of its logarithm."""

    value: float
    spread: float

    def widened(self, by: float) -> "Guess":
        return Guess(self.value, math.hypot(self.spread, by))

    def combined(self, other: "Guess") -> "Guess":
        weight = self.spread**2 / (self.spread**2 + other.spread**2)
        return Guess(self.value * (other.value / self.value) ** weight, other.spread * math.sqrt(weight))


@dataclass(slots=True)
class Sample:
    """Running sums of observations, each beside what was expected of it."""

    size: int = 0
    runs: int = 0
    seen: float = 0
    expected: float = 0
    squares: float = 0

    def add(self, seen: float, expected: float, new_run: bool = False) -> None:
        self.size += 1
        self.runs += new_run
        self.seen += seen
        self.expected += expected
        self.squares += seen * seen / expected

    @classmethod
    def pooled(cls, samples: Iterable["Sample"]) -> "Sample":
        total = cls()
        for each in samples:
            total.size += each.size
            total.runs += each.runs
            total.seen += each.seen
            total.expected += each.expected
            total.squares += each.squares
        return total

    def scatter(self, assumed: float) -> float:
        """The standard deviation of one observation, as a share of the mean."""
        if not self.seen:
            return assumed
        variance = max(0, self.squares * self.expected / self.seen**2 - 1)
        return math.sqrt((ASSUMED * assumed**2 + self.size * variance) / (ASSUMED + self.size - 1))


class Spreads(NamedTuple):
    """How much a quantity is assumed to differ between groups, between a group's cells, and within a cell."""

    groups: float
    cells: float
    observations: float


class Ratio:
    """Seen over expected, for one quantity of one model. What is thinly observed borrows from its like."""

    def __init__(self, spreads: Spreads) -> None:
        self.spreads = spreads
        self.samples: dict[Hashable, dict[str, Sample]] = defaultdict(lambda: defaultdict(Sample))
        self._pools: dict[Hashable, Sample] = {}

    def add(self, group: Hashable, cell: str, seen: float, expected: float, new_run: bool = False) -> None:
        self.samples[group][cell].add(seen, expected, new_run)
        self._pools.clear()

    def guess(self, group: Hashable, cell: str, doubt: float, between_runs: float = 0) -> Guess:
        """`doubt` is the spread before anything was seen. The spread returned is one that cells share."""
        pools = self._pooled()
        guess = Guess(1, doubt)
        others = Sample.pooled(sample for name, sample in pools.items() if name != group)
        if others.size:
            guess = guess.combined(self._measured(others, between_runs).widened(self.spreads.groups))
        guess = guess.widened(self.spreads.groups)
        if group not in pools:
            return guess
        guess = guess.combined(self._measured(pools[group], between_runs))
        if cell not in self.samples[group]:
            return guess.widened(self.spreads.cells)
        own = self._measured(self.samples[group][cell], between_runs)
        weight = self.spreads.cells**2 / (self.spreads.cells**2 + own.spread**2)
        return Guess(weight * own.value + (1 - weight) * guess.value, guess.spread)

    def size(self) -> int:
        return sum(sample.size for sample in self._pooled().values())

    def scatter(self) -> float:
        return Sample.pooled(self._pooled().values()).scatter(self.spreads.observations)

    def _pooled(self) -> dict[Hashable, Sample]:
        if not self._pools:
            self._pools = {group: Sample.pooled(cells.values()) for group, cells in self.samples.items()}
        return self._pools

    def _measured(self, sample: Sample, between_runs: float) -> Guess:
        variance = sample.scatter(self.spreads.observations) ** 2 / sample.size
        variance += between_runs**2 / max(1, sample.runs) + LEAST_ERROR**2
        return Guess(max(sample.seen, 0.5) / sample.expected, math.sqrt(variance))
