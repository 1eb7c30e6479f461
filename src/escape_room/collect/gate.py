"""Whether one model may still be called."""

import asyncio
from contextlib import suppress

from ..store.format import Cause
from ..study.models import Model
from .ledger import Suspended
from .progress import Tally


class Gate:
    def __init__(self, model: Model, tally: Tally) -> None:
        self.model, self.tally = model, tally
        self.stopped = asyncio.Event()
        self.reason = ""
        self.cause: Cause | None = None

    def stop(self, reason: str, cause: Cause | None, quietly: bool = False) -> None:
        if not self.stopped.is_set():
            self.reason, self.cause = reason, cause
            self.stopped.set()
            if not quietly:
                where = f" (at {self.model.base_url})" if self.model.base_url else ""
                self.tally.problem(f"{self.model.title} stopped: {reason}{where}")

    def notice(self, message: str) -> None:
        self.tally.notice(f"{self.model.title}: {message}")

    def require_open(self) -> None:
        if self.stopped.is_set():
            raise Suspended(self.reason, self.cause)

    async def pause(self, seconds: float) -> None:
        """Sleep, unless the model is stopped first."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.stopped.wait(), seconds)
