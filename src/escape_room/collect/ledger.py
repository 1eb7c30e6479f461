"""The spend cap. It counts what every journal of the study has paid, and the calls in flight."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ..store.records import Call, Cause, Failed, Key, Sent, Traffic


class Suspended(Exception):
    """A run cannot go on now. Its journal holds all that it has done."""

    def __init__(self, reason: str, cause: Cause | None = None) -> None:
        super().__init__(reason)
        self.cause = cause  # none for a budget or an interrupt


def spent(traffic: Iterable[Traffic]) -> tuple[float, int]:
    """Dollars and calls in one journal. A call whose answer never came counts at its likely cost."""
    dollars, calls = 0.0, 0
    unanswered: dict[Key, float] = {}
    for record in traffic:
        if isinstance(record, Sent):
            unanswered[record.key] = record.usd
            dollars, calls = dollars + record.usd, calls + 1
        elif isinstance(record, Call):
            dollars += record.usd - unanswered.pop(record.key, 0)
        elif isinstance(record, Failed) and not record.maybe_billed:
            dollars, calls = dollars - unanswered.pop(record.key, 0), calls - 1
    return max(dollars, 0), calls


@dataclass
class Ledger:
    budget: float | None = None
    max_calls: int | None = None
    dollars: float = 0
    calls: int = 0
    reserved: float = 0
    in_flight: int = 0
    unflushed: set[Path] = field(default_factory=set)  # with replies that a power cut could still take
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    def count(self, traffic: Iterable[Traffic]) -> None:
        """Add what one stored journal has spent."""
        dollars, calls = spent(traffic)
        self.dollars += dollars
        self.calls += calls

    async def reserve(self, worst: float) -> None:
        """Set aside the most that a call could cost, waiting for other calls to settle if need be."""
        while reason := self._refusal(worst):
            if not self.in_flight:
                raise Suspended(reason)
            self.changed.clear()
            await self.changed.wait()
        self.reserved += worst
        self.in_flight += 1

    def settle(self, worst: float, dollars: float | None) -> None:
        """`None` is a call that the provider turned away, which costs nothing."""
        self.in_flight -= 1
        self.reserved = self.reserved - worst if self.in_flight else 0
        if dollars is not None:
            self.dollars += dollars
            self.calls += 1
        self.changed.set()

    def _refusal(self, worst: float) -> str | None:
        if self.max_calls is not None and self.calls + self.in_flight >= self.max_calls:
            return f"the cap of {self.max_calls:,} calls is reached. Raise it to go on"
        if worst and self.dollars + self.reserved + worst > (self.budget or 0):
            return (
                f"the budget of ${self.budget or 0:,.2f} is reached: ${self.dollars:,.2f} is spent, and the "
                f"next call could cost ${worst:,.2f}. Raise it to go on"
            )
        return None
