"""Decide what follows a fault of one model: another try, a suspended run, or no more calls at all."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from ..money.ledger import Suspended
from ..providers.base import Fault
from ..store.format import Cause
from ..study.models import Model
from .progress import Progress

BACKOFF_GROWTH = 60  # the longest backoff over the first
LONGEST_WAIT = 3600  # seconds. A server that asks for more stops the model
QUIET_REFUSALS = 5  # for load, after which the user is told
T = TypeVar("T")


class Retrier:
    """Tries one model's requests until they succeed. Once it is stopped, each further one raises `Suspended`.

    `patience` is the number of refusals for load that use up one of the `retries`.
    """

    def __init__(
        self, model: Model, retries: int, progress: Progress, first_wait: float, patience: int
    ) -> None:
        self.model = model
        self.retries = retries
        self.progress = progress
        self.first_wait = first_wait
        self.longest_backoff = first_wait * BACKOFF_GROWTH
        self.patience = patience
        self.last_success = 0.0
        self._stopped = asyncio.Event()

    @property
    def stopped(self) -> bool:
        """Whether it makes no more calls."""
        return self._stopped.is_set()

    def stop(self, reason: str, cause: Cause | None = "fault", quietly: bool = False) -> Suspended:
        """Start no further call, and tell the user the first reason why. Return the error for the run at hand."""
        if not self.stopped:
            self._why = reason, cause
            self._stopped.set()
            if not quietly:
                where = f" (at {self.model.base_url})" if self.model.base_url else ""
                self.progress.problem(f"{self.model.title} stopped: {reason}{where}")
        return Suspended(reason, cause)

    def require_running(self) -> None:
        """Raise `Suspended` if the model is stopped."""
        if self.stopped:
            raise Suspended(*self._why)

    def notice(self, message: str) -> None:
        """Tell the user something about this model, once."""
        self.progress.notice(f"{self.model.title}: {message}")

    async def retrying(self, attempt: Callable[[Sequence[Fault]], Awaitable[T]], wait: bool = True) -> T:
        """Call `attempt` with its faults so far, until it succeeds or raises `Suspended`."""
        faults: list[Fault] = []
        since = 0.0
        while True:
            self.require_running()
            try:
                return await attempt(faults)
            except Fault as fault:
                since = since or time.monotonic()
                faults.append(fault)
            self._judge(faults, since)
            if wait:
                self.progress.waiting += 1
                await self.back_off(faults)
                self.progress.waiting -= 1

    async def back_off(self, faults: Sequence[Fault]) -> None:
        """Wait twice as long after each fault, with jitter, and at least as long as the server asks."""
        growth = min(2 ** (len(faults) - 1), BACKOFF_GROWTH - 1) + random.SystemRandom().random()
        await self.pause(max(self.first_wait * growth, faults[-1].wait))

    async def pause(self, seconds: float) -> None:
        """Sleep, unless the model is stopped first."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._stopped.wait(), seconds)

    def _judge(self, faults: Sequence[Fault], since: float) -> None:
        """After a call's latest fault: stop the model, suspend the run, or let the call be tried again."""
        fault = faults[-1]
        brief = sum(each.crowded and each.wait <= self.longest_backoff for each in faults)
        if fault.lasting:
            self.stop(str(fault), "context" if fault.overflow else "fault")
        elif fault.wait > LONGEST_WAIT:
            self.stop(f"the server asks for a wait of over an hour ({fault})")
        elif len(faults) - brief + brief / self.patience <= self.retries:
            self.progress.retry(f"{self.model.title}: {fault}")
            if brief == QUIET_REFUSALS or fault.wait > self.longest_backoff:
                self.notice(
                    f"the server is busy or limits the rate (HTTP {fault.status}). Waiting for it. An interrupt "
                    "loses nothing"
                )
        elif self.last_success >= since or not self.retries:
            raise Suspended(f"a call failed {len(faults)} times ({fault})", "fault")
        else:
            self.stop(f"no call got through in {len(faults)} tries ({fault})")
