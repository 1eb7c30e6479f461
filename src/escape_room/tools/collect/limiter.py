"""Limit how many calls one server has in flight."""

import asyncio
from collections import deque

RECOVERY = 0.1  # slots regained per success, so about one call in ten probes a limit that still holds


class Limiter:
    """An adaptive semaphore. Each refusal for load takes a slot away, which finds a limit in one round trip."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.limit: float = most
        self.busy = self.answered = 0
        self.queue: deque[asyncio.Future[None]] = deque()

    async def acquire(self, urgent: bool = False) -> None:
        """Wait for a slot. An urgent call, such as a retry, goes to the head of the queue."""
        turn = asyncio.get_running_loop().create_future()
        self.queue.insert(0 if urgent else len(self.queue), turn)
        self._admit()
        await turn

    def release(self) -> None:
        """Give a slot back."""
        self.busy -= 1
        self._admit()

    def _admit(self) -> None:
        while self.queue and self.busy < int(self.limit):
            turn = self.queue.popleft()
            if not turn.cancelled():
                self.busy += 1
                turn.set_result(None)

    def narrow(self, limit: float) -> None:
        """Lower the limit to this, but never below one call."""
        self.limit = max(1, min(self.limit, limit))

    def back_off(self, answered_in_a_timeout: int = 0) -> None:
        """Take one slot away. If a timeout showed how many calls the server answers in that time, allow half."""
        self.narrow(answered_in_a_timeout / 2 or self.limit - 1)

    def succeeded(self, promptly: bool) -> None:
        """Count an answer. A slow one regains no slot, since a longer queue at the server would time out."""
        self.answered += 1
        self.limit = min(self.most, self.limit + RECOVERY * promptly)
