"""Answer one seat of one run, reusing the replies that its journal holds."""

from collections.abc import Sequence

from ...llm import ATTEMPTS, Query, Responder
from ...records import Key, Purpose
from ...text.readings import Reading, Stop
from ..money.ledger import PendingCall
from ..providers.base import Request
from ..store.format import Call, Stalled
from ..store.journal import Journal, StoredCall
from ..store.spending import uncollected
from .caching import CacheBreaks
from .client import ModelClient

TRIAL_CALLS = 3  # at once, when a model that was stopped for unreadable replies is tried again


class SeatClient(Responder):
    """Answers a seat's queries from the journal where it can, and else through the model's client.

    A recorded reply is found by its place in the run. The prompt must match, but never suffices.
    """

    def __init__(self, client: ModelClient, journal: Journal, seat: str) -> None:
        self.client = client
        self.journal = journal
        self.provider = client.provider.for_seat()
        self.concurrent = not client.model.human  # a person's check must follow the move that asked for it
        self.reads_history = self.provider.reads_history
        self.recorded = self._reusable(seat)
        self.queued = uncollected(journal.traffic)
        self.bought: dict[Key, Call] = {}  # the new replies that the seat has yet to read
        # Only a memory that grows is worth caching, and batches are too far apart for a cache to last.
        design = journal.design
        caches = self.provider.caches_on_request and not client.batched and design.memory.mode == "full"
        self.cache = CacheBreaks(design.games) if caches else None
        if any(isinstance(each, Stalled) and each.cause == "hopeless" for each in journal.traffic):
            client.limiter.narrow(TRIAL_CALLS)

    def _reusable(self, seat: str) -> dict[Key, list[StoredCall]]:
        """Return the seat's recorded calls, less another model's and those with a token count that shows a cut."""
        own = [place for place in self.journal.answered if place.call.key.seat == seat]
        calls = (place.call for place in self.journal.answered)  # another seat's cut shows the limit too
        cut_at = {call.input_tokens for call in calls if call.prompt_cut and call.host == self.client.host}
        for call, _, length in own:
            self.client.meter.learn(call)
            if call.prompt_cut or self.client.truncated(length, call):
                cut_at.add(call.input_tokens)
        usable = [each for each in own if each.call.input_tokens not in cut_at and not each.call.other_model]
        # A private answer that was cut off to the last is asked afresh, since no game depends on it.
        cut_off = [each.call.key for each in own if each.call.stop == "length"]
        afresh = {key[:4] for key in cut_off if key.purpose == Purpose.PROBE and key.attempt == ATTEMPTS - 1}
        found: dict[Key, list[StoredCall]] = {}
        for place in reversed(usable):
            if place.call.stop == "end" or place.call.key[:4] not in afresh:
                found.setdefault(place.call.key, []).append(place)
        return found

    async def respond(self, query: Query) -> tuple[str, Stop]:
        """Return the recorded reply, or pay for a new one."""
        reply = await self.reply(query)
        return reply.text, reply.stop

    async def reply(self, query: Query) -> Call:
        """Return the reply with its usage."""
        client = self.client
        key = query.key
        self.bought.pop(key._replace(attempt=key.attempt - 1), None)
        for stored in self.recorded.get(key, ()):
            if _question(self.journal.prompt(stored), key) == _question(query.prompt, key):
                return stored.call
        effort = client.model.effort(verifying=key.purpose == Purpose.VERIFY)
        cached = key.purpose == Purpose.DECIDE and not key.attempt
        request = Request(
            prompt=query.prompt,
            max_tokens=client.model.token_limit * 2**query.cut_offs,
            reasoning=effort,
            breaks=self.cache.breaks(query.prompt, key.game) if self.cache and cached else (),
            query=query,
        )
        call = PendingCall(self.provider, self.journal, key, request)
        self.bought[key] = await client.reply(call, self.queued)
        return self.bought[key]

    def settled(self, query: Query, reading: Reading) -> None:
        """Count whether a reply could be read. Only a new one stops the model, which may have been mended."""
        new = self.bought.pop(query.key, None)
        if reason := self.client.unreadable.add(query.key, reading, new):
            self.client.stop(reason, "hopeless")

    async def game_over(self, history: Sequence[str]) -> None:
        """Pass the news on to the provider."""
        await self.provider.game_over(history)


def _question(prompt: str, key: Key) -> str:
    """Return a prompt without the reminder of a second attempt, whose words may differ between releases."""
    return prompt.rpartition("\n\n")[0] if key.attempt else prompt
