"""Choose the runs to play under a cap, so that the money ends in whole runs and the conditions stay level.

The runs stand in one order, fixed before any call, and the first of them are funded: as many as the cap is likely
to finish. Were runs played until the money ran out, the cheap and trusting ones would be those that finish.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce

from ...records import Key, Purpose
from ..providers.base import Reply
from ..study.layout import Cell, Run
from .forecast import Amount, Forecast, Need
from .ledger import Ledger

DOUBT_MARGIN, LUCK_MARGIN = 2, 2.5  # in standard deviations: of the forecast, and of the runs themselves
HEARD = 3  # decisions that show how long a model thinks
BLIND = 0.2  # of what is left: the most that opening moves may cost before their model has been heard
NEWS, SPENDING = 1.1, 0.98  # a new plan is due when the replies grow, or what is left falls, by these factors


def _share(run: Run) -> float:
    """Return how much of its cell comes before a run."""
    return run.replicate / run.cell.replicates


def _size(amount: Amount, wary: bool = True) -> float:
    return amount.likely + wary * (DOUBT_MARGIN * amount.doubt + LUCK_MARGIN * math.sqrt(amount.variance))


class Rationing:
    """Keep the unfinished runs in order, and say which of them the cap funds.

    `reserve` gives the dollars that the cap sets aside for a cell's dearest call.
    """

    def __init__(
        self, runs: Sequence[Run], forecast: Forecast, ledger: Ledger, reserve: Callable[[Cell], float]
    ) -> None:
        self.forecast, self.ledger, self.reserve = forecast, ledger, reserve
        self.ample = False  # whether the last plan funded every run
        self._before = ledger.calls, ledger.dollars
        self._replies, self._dollars = 0, 0.0  # since then, going by the replies alone
        self._planned = math.inf, math.inf, 0  # the calls and dollars left, and the replies, at the last plan
        self._known: dict[object, tuple[Need, float]] = {}  # by cell and position, for one plan
        self.order = {run.id: run for run in sorted(runs, key=self._place)}

    def _place(self, run: Run) -> tuple[float, ...]:
        if run.id in self.forecast.begun:  # what it has cost must have no say in its place
            return 0, _share(run)
        need, _ = self._need(run)
        return 1, _share(run), run.cell.parent is not None, need.dollars.likely, need.calls.likely

    def answered(self, run: Run, key: Key, reply: Reply) -> None:
        """Learn from a new reply."""
        begun, model = self.forecast.begun[run.id], run.cell.readers[key.seat]
        self._dollars += self.forecast.learn_call(begun, key, reply, model)
        self._replies += 1

    def close(self, run: Run) -> None:
        """Drop a run that is finished, or cannot go on."""
        self.order.pop(run.id, None)
        self.forecast.begun.pop(run.id, None)

    @property
    def stale(self) -> bool:
        """Whether enough has happened for a new plan."""
        (calls, dollars), (had_calls, had_dollars, replies) = self._left(), self._planned
        fallen = calls < had_calls * SPENDING or dollars < had_dollars * SPENDING
        return fallen or (not self.ample and self._replies > replies * NEWS)

    def plan(self) -> list[Run]:
        """Return the runs that may begin or go on now, in order.

        A begun run goes on if it is likely to finish. A new one begins only if it would finish with bad luck too.
        """
        self._planned, self._known = (*self._left(), self._replies), {}
        free, funded, total, most = [], list[Run](), Need(), 0.0
        furthest, blind, paused = math.inf, 0.0, False  # no run begins at or beyond the share `furthest`
        for run in self.order.values():
            (need, reserve), begun = self._need(run), run.id in self.forecast.begun
            if not need.dollars.likely and self.ledger.max_calls is None:
                free.append(run)
                continue
            if paused or (not begun and _share(run) >= furthest):
                continue
            # With nothing else to wait for, what is left goes to a begun run, or to a cell that has none.
            owed = begun or run.replicate == 0
            if (owed and not funded) or self._fits(total.plus(need), max(most, reserve), wary=not begun):
                funded.append(run)
                total, most = total.plus(need), max(most, reserve)
                blind += self._unheard_seats(run.cell) * reserve
                furthest = -1 if blind > BLIND * self._left()[1] else furthest
            elif begun or owed or self._fits(need, reserve):
                furthest, paused = -1, begun
            else:  # too dear even alone, so cheaper cells may get one such run ahead
                furthest = min(furthest, (run.replicate + 1) / run.cell.replicates)
        self.ample = len(free) + len(funded) == len(self.order)
        return free + funded

    def shortfall(self) -> str:
        """Say why the runs that remain were not begun."""
        ledger, runs = self.ledger, list(self.order.values())
        (need, reserve), total = self._need(runs[0]), reduce(Need.plus, (self._need(run)[0] for run in runs))
        (calls, dollars), (oftener, dearer) = self._left(), self._surcharges()
        if _size(need.calls) * oftener > calls:
            cap, left = f"cap of {ledger.max_calls:,} calls", f"{calls:,} are left unused"
            could = f"take {_size(need.calls) * oftener:,.0f}"
            enough = f"{ledger.calls + total.calls.likely * oftener:,.0f} calls"
        else:
            cap, left = f"budget of ${ledger.budget or 0:,.2f}", f"${dollars:,.2f} is left unspent"
            could = f"cost ${_size(need.dollars) * dearer:,.2f}, besides a reserve of ${reserve:,.2f} for its calls"
            enough = f"${ledger.dollars + total.dollars.likely * dearer + reserve:,.2f}"
        return (
            f"The {cap} is reached, with {len(runs):,} of the runs not begun. {left}, since the next run "
            f"({runs[0].cell.model}, {runs[0].cell.condition}) could {could}, and a run is begun only if it is "
            f"likely to finish. Raise it to go on: all the runs come to about {enough}"
        )

    def _need(self, run: Run) -> tuple[Need, float]:
        """Return what a run still needs, and the reserve for its dearest call."""
        cell, position = run.cell, self.forecast.position(run)
        if (key := (id(cell), *position)) not in self._known:
            needs = (self.forecast.need(cell, model, *position) for model in dict.fromkeys(cell.live))
            self._known[key] = reduce(Need.plus, needs), self.reserve(cell)
        return self._known[key]

    def _unheard_seats(self, cell: Cell) -> int:
        seats, evidence = self.forecast.seats(cell.design).values(), self.forecast.evidence
        return sum(evidence[each.model].decisions[each.effort[Purpose.DECIDE]] < HEARD for each in seats)

    def _fits(self, need: Need, reserve: float, wary: bool = True) -> bool:
        (calls, dollars), (oftener, dearer) = self._left(), self._surcharges()
        affordable = not need.dollars.likely or _size(need.dollars, wary) * dearer + reserve <= dollars
        return affordable and _size(need.calls, wary) * oftener <= calls

    def _surcharges(self) -> tuple[float, float]:
        """Return the calls and dollars that the cap counts, over those of the replies: it counts lost calls too."""
        calls, dollars = self.ledger.calls - self._before[0], self.ledger.dollars - self._before[1]
        return max(1, calls / (self._replies or math.inf)), max(1, dollars / (self._dollars or math.inf))

    def _left(self) -> tuple[float, float]:
        """Return the calls and the dollars that the caps leave."""
        ledger = self.ledger
        calls = math.inf if ledger.max_calls is None else max(0, ledger.max_calls - ledger.calls)
        return calls, math.inf if ledger.budget is None else max(0, ledger.budget - ledger.dollars)
