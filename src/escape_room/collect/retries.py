"""When a request that failed is tried again, and when its run or its model gives up."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_exponential_jitter

from ..providers.base import Fault
from .gate import Gate
from .ledger import Suspended

BACKOFF_GROWTH = 60  # the longest backoff over the first
PATIENCE = 5  # refusals for load that use up one retry. Seven retries then last a quarter of an hour
FLEX_PATIENCE = 20  # and an hour on flex, which is the first tier to be full
LONGEST_WAIT = 3600  # a server that asks for more suspends the model
T = TypeVar("T")


class Retries:
    def __init__(self, gate: Gate, most: int, first_wait: float, flex: bool) -> None:
        self.gate, self.most, self.first_wait = gate, most, first_wait
        self.longest = first_wait * BACKOFF_GROWTH
        self.patience = FLEX_PATIENCE if flex else PATIENCE
        self.last_success = 0.0

    async def insist(self, attempt: Callable[[Sequence[Fault]], Awaitable[T]], wait: bool = True) -> T:
        """`attempt` is given its faults so far. Nearly every one succeeds, so only a fault sets up the retries."""
        try:
            return await attempt(())
        except Fault as fault:
            first = fault
        faults: list[Fault] = []
        backoff = wait_exponential_jitter(self.first_wait, self.longest, jitter=self.first_wait)

        async def again() -> T:
            if not faults:
                raise first
            return await attempt(faults)

        def judge(state: RetryCallState) -> None:
            faults.append(_fault(state))
            self._judge(faults, state.start_time)

        retrying = AsyncRetrying(
            retry=retry_if_exception_type(Fault),
            wait=lambda state: max(backoff(state), _fault(state).wait),
            before_sleep=judge,
            sleep=self._pause if wait else lambda _: asyncio.sleep(0),
        )
        return await retrying(again)

    def succeeded(self) -> None:
        self.last_success = time.monotonic()

    def _judge(self, faults: list[Fault], since: float) -> None:
        """After a call's latest fault: stop the model, suspend the run, or let the call be tried again."""
        fault, gate = faults[-1], self.gate
        brief = sum(each.crowded and each.wait <= self.longest for each in faults)
        used = len(faults) - brief + brief / self.patience
        if fault.lasting:
            gate.stop(str(fault), "context" if fault.overflow else "fault")
        elif fault.wait > LONGEST_WAIT:
            gate.stop(f"the server asks for a wait of {fault.wait / 3600:.1f} hours ({fault})", "fault")
        elif used <= self.most:
            gate.tally.retry(f"{gate.model.title}: {fault}")
            if brief == PATIENCE or fault.wait > self.longest:
                gate.notice(
                    f"the server is busy or limits the rate (HTTP {fault.status}). Waiting for it. An interrupt "
                    "loses nothing"
                )
        elif self.last_success >= since or not self.most:
            raise Suspended(f"a call failed {len(faults)} times ({fault})", "fault")
        else:
            gate.stop(f"no call got through in {len(faults)} tries ({fault})", "fault")

    async def _pause(self, seconds: float) -> None:
        self.gate.tally.waiting += 1
        try:
            await self.gate.pause(seconds)
        finally:
            self.gate.tally.waiting -= 1


def _fault(state: RetryCallState) -> Fault:
    fault = state.outcome.exception() if state.outcome else None
    assert isinstance(fault, Fault)
    return fault
