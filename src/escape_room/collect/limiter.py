"""How many calls one provider has in flight."""

import asyncio
from collections import deque

RECOVERY = 0.1  # slots regained per success, so about one call in ten probes a limit that still holds


class Limiter:
    """Each refusal for load takes one slot away, which finds a server's limit in one round trip."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.limit = float(most)
        self.busy = 0
        self.answered = 0
        self.queue: deque[asyncio.Future[None]] = deque()

    async def acquire(self, urgent: bool = False) -> None:
        if self.busy < int(self.limit) and not self.queue:
            self.busy += 1
            return
        turn = asyncio.get_running_loop().create_future()
        (self.queue.appendleft if urgent else self.queue.append)(turn)
        await turn

    def release(self) -> None:
        self.busy -= 1
        while self.queue and self.busy < int(self.limit):
            turn = self.queue.popleft()
            if not turn.cancelled():
                self.busy += 1
                turn.set_result(None)

    def back_off(self) -> None:
        self.limit = max(1, self.limit - 1)

    def narrow(self, limit: float) -> None:
        self.limit = max(1, min(self.limit, limit))

    def timed_out(self, answered_meanwhile: int) -> None:
        """A server that queues calls has shown how many it answers within one time-out. Ask for half."""
        if answered_meanwhile:
            self.narrow(answered_meanwhile / 2)
        else:
            self.back_off()

    def recover(self) -> None:
        self.limit = min(self.most, self.limit + RECOVERY)
