"""Enforce the spend cap, counting what the study's journals may have cost and the calls in flight."""

import asyncio
import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ...records import Key, digest
from ..providers.base import Provider, Request
from ..store.design import Setting
from ..store.format import Cause, Queued, Sent, Traffic
from ..store.journal import Journal
from ..store.spending import Spending, spending, uncollected


class Suspended(Exception):
    """A run cannot go on now. Its journal holds all that it has done."""

    def __init__(self, reason: str, cause: Cause | None = None) -> None:
        super().__init__(reason)
        self.cause = cause  # none for a budget or an interrupt


class Reservation(NamedTuple):
    """The dollars set aside for one call."""

    worst: float
    margin: float = 0  # kept free too while other calls are in flight, but never counted as spent


@dataclass
class PendingCall:
    """One attempt at a call, from its reservation until the ledger settles it at what its records say."""

    provider: Provider  # the seat's own
    journal: Journal
    key: Key
    request: Request
    worst: float = 0  # dollars
    records: list[Traffic] = field(default_factory=list)  # those that have reached the journal

    @property
    def digest(self) -> str:
        """The hash by which a later process finds the call in a stored batch."""
        assert self.journal.header
        return digest(self.journal.header.run, self.key, self.request.prompt, self.request.max_tokens)

    def record(self, record: Traffic) -> None:
        """Write a record to the journal."""
        self.journal.append(record)
        self.records.append(record)


@dataclass
class Ledger:
    """Admits a call only if its worst case fits under the caps on dollars and calls.

    It never counts less than the journals do, so a process that is killed at any point leaves them within the cap.
    """

    budget: float | None = None
    max_calls: int | None = None
    dollars: float = 0  # known and possible
    possible: float = 0
    calls: int = 0
    reserved: float = 0  # for the calls in flight, with their margins
    in_flight: int = 0
    dearest: float = 0  # the most that any call has had to reserve
    unclaimed: dict[str, float] = field(default_factory=dict)  # the worst cases of calls in stored batches
    batched: set[str] = field(default_factory=set)  # the runs that have such calls
    collecting: bool = False  # those calls, and until then no other is made
    served: dict[Setting, str | None] = field(default_factory=dict)  # by the first reply that named a model
    unflushed: set[Path] = field(default_factory=set)  # with records that a power cut could still take
    queue: deque[tuple[Callable[[], Reservation], asyncio.Future[Reservation]]] = field(default_factory=deque)

    def count(self, traffic: Sequence[Traffic]) -> None:
        """Add what one stored journal has spent."""
        self._add(spending(traffic))
        self.dearest = max([self.dearest, *(each.usd for each in traffic if isinstance(each, Sent | Queued))])
        self.unclaimed.update((each.item, each.usd) for each in uncollected(traffic).values())

    def note(self, journal: Journal) -> None:
        """Take in who answered a stored run, whoever paid for it, and whether it has calls in a batch."""
        if journal.header and journal.traffic and not journal.damage:
            for setting, name in journal.design.served(journal.traffic):
                self.served[setting] = self.served.get(setting) or name
            if uncollected(journal.traffic):
                self.batched.add(journal.header.run)

    async def reserve(self, needs: Callable[[], Reservation]) -> Reservation:
        """Set aside the most that a call could cost. If need be, wait in turn for other calls to settle.

        Their replies may show that this one could cost more, so `needs` is asked anew when its turn comes.
        """
        held = needs()
        if self._fits(held) and not (self.queue and held.worst):  # a free call need not wait its turn
            return self._take(held)
        turn: asyncio.Future[Reservation] = asyncio.get_running_loop().create_future()
        self.queue.append((needs, turn))
        self._admit()
        return await turn

    def claim(self, item: str) -> Reservation:
        """Take a call of a stored batch as in flight again. It is paid for, so it need not fit under the cap."""
        worst = self.unclaimed.pop(item, 0)
        self._add(Spending(0, -worst, -1))
        return self._take(Reservation(worst))

    def settle(self, held: Reservation, cost: Spending) -> None:
        """Replace a call's reservation with its cost, and admit the calls that then fit."""
        self.in_flight -= 1
        self.reserved = self.reserved - held.worst - held.margin if self.in_flight else 0
        self._add(cost)
        self._admit()

    def _add(self, cost: Spending) -> None:
        self.dollars += cost.known + cost.possible
        self.possible += cost.possible
        self.calls += cost.calls

    def _take(self, held: Reservation) -> Reservation:
        held = Reservation(held.worst, min(held.margin, self.budget or 0))
        self.reserved += held.worst + held.margin
        self.dearest = max(self.dearest, held.worst)
        self.in_flight += 1
        return held

    def _admit(self) -> None:
        while self.queue:
            needs, turn = self.queue[0]
            if not turn.cancelled():
                held = needs()
                if self._fits(held):
                    turn.set_result(self._take(held))
                elif self.in_flight:
                    return
                else:
                    turn.set_exception(Suspended(self.refusal(held.worst)))
            self.queue.popleft()

    def _fits(self, held: Reservation) -> bool:
        if self.out_of_calls:
            return False
        if self.budget is None:  # a cap on calls is the user's consent too
            return not held.worst or self.max_calls is not None
        needed = self.dollars + held.worst + (self.reserved + held.margin if self.in_flight else 0)
        return needed <= self.budget or not (held.worst or held.margin)

    @property
    def out_of_calls(self) -> bool:
        """Whether the cap on calls allows no further one."""
        return self.max_calls is not None and self.calls + self.in_flight >= self.max_calls

    def refusal(self, worst: float) -> str:
        """Say which cap keeps a call with this worst-case cost from being made."""
        if self.out_of_calls:
            return f"the cap of {self.max_calls:,} calls is reached. Raise it to go on"
        if self.budget is None:
            return (
                "its replies show that it is a paid model. Give a budget (--budget) to go on, or price = 0 if it "
                "is free after all"
            )
        following = f"${worst:,.2f}" if worst < math.inf else "any amount, since its price is unknown"
        return (
            f"the budget of ${self.budget:,.2f} is reached: {self.spent()}, and the next call could cost "
            f"{following}. Raise it to go on"
        )

    def spent(self) -> str:
        """Say what is known to be spent, and what may be."""
        known = f"${self.dollars - self.possible:z,.2f} is spent"
        if self.possible < 0.005:
            return known
        return (
            f"{known}, up to ${self.possible:,.2f} more may be (calls that gave no usage or price, such as "
            "timeouts, count at the most they could have cost)"
        )
