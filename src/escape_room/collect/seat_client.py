"""The way to one model: recorded replies first, then paid calls, each written before use."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ..llm import Query, Reading, Responder, Stop
from ..providers.base import Reply, Request
from ..records import Key, Purpose
from ..store.format import Stalled
from ..store.journal import Journal
from ..store.spending import uncollected
from .batches import Order
from .caching import Prefix
from .caller import REPLY_FIELDS
from .client import TRIAL_CALLS, ModelClient, _same, _thinks


class SeatClient(Responder):
    """Answers one seat of one run: from the journal where it can, and else by a call.

    A recorded reply is found by its place in the run. The prompt must match, but never suffices.
    """

    def __init__(self, client: ModelClient, journal: Journal, seat: str) -> None:
        self.client, self.journal = client, journal
        self.provider = client.provider and client.provider.for_seat()
        self.concurrent = not client.model.human  # a person's check must follow the move that asked for it
        self.reads_history = bool(self.provider and self.provider.reads_history)
        self.recorded, self.in_batches = client._reusable(journal, seat), uncollected(journal.traffic)
        self.prefix, self.cached_games = Prefix(), client._cached_games(journal)
        self.bought: dict[Key, Reply] = {}  # the new replies that the seat has yet to read
        if any(isinstance(each, Stalled) and each.cause == "hopeless" for each in journal.traffic):
            client.limiter.narrow(TRIAL_CALLS)

    async def respond(self, query: Query) -> tuple[str, Stop]:
        """Return the recorded reply, or pay for a new one."""
        reply = await self.reply(query)
        return reply.text, reply.stop

    async def reply(self, query: Query) -> Reply:
        """Return the reply with its usage."""
        client, key = self.client, query.key
        self.bought.pop(key._replace(attempt=key.attempt - 1), None)
        for stored in self.recorded.get(key, ()):
            if _same(self.journal.prompt(stored), query.prompt, key):
                return Reply(**{name: getattr(stored.call, name) for name in REPLY_FIELDS})
        effort = client.model.effort(verifying=key.purpose == Purpose.VERIFY)
        request = Request(query.prompt, client.room * 2**query.cut_offs, effort, query=query)
        if self.cached_games and key.purpose == Purpose.DECIDE and not key.attempt:
            request = replace(request, breaks=self.prefix.breaks(query.prompt, key.game < self.cached_games))
        order = Order(self.journal, key, request, self.provider)
        attempt = partial(client._try, order, self.in_batches.pop(key, None))
        reply = self.bought[key] = await client.retries.insist(attempt, wait=not client.batched)
        client.thinks = client.thinks or _thinks(reply)
        return reply

    def settled(self, query: Query, reading: Reading) -> None:
        """Count an unusable reply. Old ones count, but only a new one stops the model, which may be mended by now."""
        new = self.bought.pop(query.key, None)
        if (reason := self.client.replies.hopeless(query.key, reading, new)) and new:
            self.client.stop(reason, "hopeless")

    async def game_over(self, history: Sequence[str]) -> None:
        """Pass the news on to the provider."""
        if self.provider:
            await self.provider.game_over(history)
