"""Add up what a journal's calls have cost."""

from collections.abc import Iterable
from typing import NamedTuple

from ...records import Key
from .format import Call, Failed, Queued, Sent, Traffic


class Spending(NamedTuple):
    """Dollars and calls. The provider's bill lies between `known` and `known + possible`."""

    known: float = 0
    possible: float = 0
    calls: int = 0  # less those that were turned away


def spending(traffic: Iterable[Traffic]) -> Spending:
    """Add up the records. A call that may have been billed but gave no usage counts at its worst case."""
    known = possible = 0.0
    calls = 0
    unanswered: dict[Key, float] = {}
    for record in traffic:
        if isinstance(record, Sent | Queued):
            possible += unanswered.get(record.key, 0)
            unanswered[record.key] = record.usd
            calls += 1
        elif isinstance(record, Call):
            unanswered.pop(record.key, None)
            known += record.usd
            possible += record.possible_usd
        elif isinstance(record, Failed) and record.key in unanswered:
            most = unanswered.pop(record.key)
            if record.maybe_billed:
                possible += most
            else:
                calls -= 1
    return Spending(known, possible + sum(unanswered.values()), calls)


def uncollected(traffic: Iterable[Traffic]) -> dict[Key, Queued]:
    """Return the calls in batches whose results have not been read."""
    found: dict[Key, Queued] = {}
    for record in traffic:
        if isinstance(record, Queued):
            found[record.key] = record
        elif found and isinstance(record, Sent | Call | Failed):
            found.pop(record.key, None)
    return found
