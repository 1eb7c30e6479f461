"""The spend cap. It counts what every journal of the study may have cost, and the calls in flight."""

import asyncio
import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..store.format import Cause, Traffic
from ..store.spending import Spending, spending, uncollected

CLAIM_WAIT = 1  # seconds for the runs that are opening to claim their calls in batches


class Suspended(Exception):
    """A run cannot go on now. Its journal holds all that it has done."""

    def __init__(self, reason: str, cause: Cause | None = None) -> None:
        super().__init__(reason)
        self.cause = cause  # none for a budget or an interrupt


class Hold(NamedTuple):
    """The dollars set aside for one call."""

    worst: float
    margin: float = 0  # kept free too while other calls are in flight, but never counted as spent


@dataclass
class Ledger:
    budget: float | None = None
    max_calls: int | None = None
    dollars: float = 0  # known and possible
    possible: float = 0
    calls: int = 0
    reserved: float = 0
    margin: float = 0
    in_flight: int = 0
    unclaimed: dict[str, float] = field(
        default_factory=dict
    )  # the possible dollars of calls in stored batches
    unflushed: set[Path] = field(default_factory=set)  # with records that a power cut could still take
    queue: deque[tuple[Callable[[], Hold], asyncio.Future[Hold]]] = field(default_factory=deque)

    def count(self, traffic: Sequence[Traffic]) -> None:
        """Add what one stored journal has spent."""
        self._add(spending(traffic))
        self.unclaimed.update((each.item, each.usd) for each in uncollected(traffic).values())

    async def reserve(self, needs: Callable[[], Hold]) -> Hold:
        """Set aside the most that a call could cost. If need be, wait in turn for other calls to settle.

        Their replies may show that this one could cost more, so `needs` is asked anew when its turn comes.
        """
        if not self.in_flight and self.unclaimed and not self._fits(needs()):
            await asyncio.sleep(CLAIM_WAIT)
        hold = needs()
        if self._fits(hold) and not (self.queue and hold.worst):  # a free call need not wait its turn
            return self._take(hold)
        turn: asyncio.Future[Hold] = asyncio.get_running_loop().create_future()
        self.queue.append((needs, turn))
        self._admit()
        return await turn

    def claim(self, item: str) -> Hold:
        """Take a call of a stored batch as in flight again. It is paid for, so it needs no room under the cap."""
        hold = Hold(self.unclaimed.get(item, 0))
        if self.unclaimed.pop(item, None) is not None:
            self._add(Spending(0, -hold.worst, -1))
        return self._take(hold)

    def settle(self, hold: Hold, cost: Spending) -> None:
        self.in_flight -= 1
        if self.in_flight:
            self.reserved -= hold.worst
            self.margin -= hold.margin
        else:
            self.reserved = self.margin = 0
        self._add(cost)
        self._admit()

    def _add(self, cost: Spending) -> None:
        self.dollars += cost.known + cost.possible
        self.possible += cost.possible
        self.calls += cost.calls

    def _take(self, hold: Hold) -> Hold:
        if hold.margin:
            hold = Hold(hold.worst, min(hold.margin, self.budget or 0))
        self.reserved += hold.worst
        self.margin += hold.margin
        self.in_flight += 1
        return hold

    def _admit(self) -> None:
        while self.queue:
            needs, turn = self.queue[0]
            if not turn.cancelled():
                hold = needs()
                if self._fits(hold):
                    turn.set_result(self._take(hold))
                elif self.in_flight:
                    return
                else:
                    turn.set_exception(Suspended(self.refusal(hold.worst)))
            self.queue.popleft()

    def _fits(self, hold: Hold) -> bool:
        if self._out_of_calls():
            return False
        if self.budget is None:  # a cap on calls is the user's consent too
            return not hold.worst or self.max_calls is not None
        if not hold.worst and not hold.margin:
            return True
        needed = self.dollars + hold.worst
        if self.in_flight:
            needed += self.reserved + self.margin + hold.margin
        return needed <= self.budget

    def _out_of_calls(self) -> bool:
        return self.max_calls is not None and self.calls + self.in_flight >= self.max_calls

    def refusal(self, worst: float) -> str:
        if self._out_of_calls():
            return f"the cap of {self.max_calls:,} calls is reached. Raise it to go on"
        if self.budget is None:
            return (
                "its replies show that it is a paid model. Give a budget (--budget) to go on, or price = 0 if it "
                "is free after all"
            )
        message = (
            f"the budget of ${self.budget:,.2f} is reached: ${self.dollars - self.possible:z,.2f} is spent"
        )
        if self.possible >= 0.005:
            message += (
                f", up to ${self.possible:,.2f} more may be (calls that gave no usage, such as time-outs, count at "
                "the most that they could have cost)"
            )
        following = f"${worst:,.2f}" if worst < math.inf else "any amount, since its price is unknown"
        return f"{message}, and the next call could cost {following}. Raise it to go on"
