"""The way to one model: recorded replies first, then paid calls, each written before use."""

import re
from collections.abc import Sequence
from dataclasses import replace

from .. import providers
from ..errors import EscapeRoomError
from ..providers.base import Fault, Provider, Reply, Request
from ..providers.human import Person
from ..providers.text_agent import AgentProvider
from ..records import Key
from ..store.format import Queued
from ..store.journal import Journal, StoredCall
from ..study.models import USUAL_ROOM, Model
from .batches import Order
from .caller import FLEX_STRETCH, Caller
from .gate import Gate
from .ledger import Ledger
from .limiter import Limiter
from .prices import FREE, price
from .progress import Tally
from .retries import Retries
from .unreadable_replies import ReplyWatch

FIRST_WAIT = 0.5  # seconds before a first retry. All other waits are multiples of it
CHARS_PER_TOKEN = 4
THINKING_ROOM = 4  # times the default room, for a model behind a base URL that turns out to think
TRIAL_CALLS = 3  # at once, when a model that was stopped as hopeless is tried again
MOST_DOUBLINGS = 2  # of the time-out of a call that has timed out
_BEFORE_FLEX = re.compile(r"openai:((chat)?gpt-[34]|o1)")


def _economy_route(model: Model) -> str | None:
    if not model.hosted or model.base_url or _BEFORE_FLEX.match(model.model):
        return None
    return providers.PROVIDERS[model.provider].economy


def require_economy(model: Model) -> None:
    """Raise an EscapeRoomError if this model has no half-price route. A free model needs none."""
    if (model.human or price(model) != FREE) and not _economy_route(model):
        raise EscapeRoomError(
            f"economy: {model.title} has no half-price route. Only current openai:, anthropic: and gemini: models "
            "without a base URL have one. Nothing was spent. Run without --economy, or leave this model out."
        )


def is_batched(model: Model, economy: bool) -> bool:
    """Whether its calls go in batches, for which all its runs must be open at once."""
    return economy and _economy_route(model) == "batch"


def _thinks(reply: Reply) -> bool:
    """Whether a reply shows thinking, or was cut off before any answer began."""
    unbegun = reply.stop == "length" and (not reply.text.strip() or "think" in reply.text[:20].lower())
    return bool(reply.thinking) or unbegun


def _same(recorded: str, prompt: str, key: Key) -> bool:
    """A question that is asked again ends in a reminder, whose words may differ between releases."""
    if key.attempt:
        return recorded.rpartition("\n\n")[0] == prompt.rpartition("\n\n")[0]
    return recorded == prompt


def _connect(model: Model, timeout: float) -> Provider:
    if model.hosted:
        return providers.connect(model.address, timeout)
    return (
        Person(model.address, model.title)
        if model.human
        else AgentProvider(model.address, model.agent, timeout)
    )


class ModelClient:
    def __init__(
        self,
        model: Model,
        retries: int,
        timeout: float,
        limiter: Limiter,
        ledger: Ledger,
        tally: Tally,
        economy: bool = False,
    ) -> None:
        self.model, self.limiter, self.room = model, limiter, model.room
        self.batched, self.flex = is_batched(model, economy), economy and _economy_route(model) == "flex"
        self.gate = Gate(model, tally)
        self.stop = self.gate.stop
        self.retries = Retries(self.gate, retries, FIRST_WAIT, self.flex)
        self.replies = ReplyWatch()
        self.may_widen = bool(model.base_url) and model.max_tokens is None
        self.thinks = model.effort(verifying=False) not in (None, "none", 0)
        tally.dollars, tally.possible = ledger.dollars, ledger.possible
        self.provider: Provider | None = None
        try:
            self.provider = _connect(model, timeout)
            for verifying in (False, True):
                self.provider.require_settings(model.effort(verifying), model.room)
        except Fault as fault:
            self.stop(str(fault), "fault")
        self.caller = Caller(self.provider, self.gate, self.retries, limiter, ledger)

    @property
    def stopped(self) -> bool:
        """Whether it makes no more calls."""
        return self.gate.stopped.is_set()

    def worst_cost(self, prompt_chars: int) -> float:
        """Return the dollars that the ledger reserves for a first attempt with a prompt of this length."""
        limit = self.room * THINKING_ROOM if self.may_widen and self.thinks else self.room
        return self.caller.meter.hold(Request("x" * prompt_chars, limit, None), self.batched).worst

    async def close(self) -> None:
        """Release the provider's connections."""
        if self.provider:
            await self.provider.close()

    def _reusable(self, journal: Journal, seat: str) -> dict[Key, list[StoredCall]]:
        """One seat's recorded calls, less those whose prompt was cut."""
        own = [place for place in journal.answered() if place.call.key.seat == seat]
        limits = set()
        for call, _, length in own:
            self.caller.meter.learn(call)
            if call.prompt_cut or self.caller.cut(length, call.input_tokens, call.cached_tokens):
                limits.add(call.input_tokens)
        found: dict[Key, list[StoredCall]] = {}
        for place in reversed(own):
            if place.call.input_tokens not in limits:
                found.setdefault(place.call.key, []).append(place)
        return found

    def _cached_games(self, journal: Journal) -> int:
        """The run's number of games if caching pays in it, else 0. Waves are too far apart for a cache to last."""
        if self.batched or not (self.provider and self.provider.caches_on_request and journal.header):
            return 0
        return journal.header.games if journal.header.remembers_all else 0

    async def _try(self, asked: Order, queued: Queued | None, faults: Sequence[Fault]) -> Reply:
        order, request = replace(asked), asked.request
        if queued and not faults and queued.request == order.digest:
            return await self.caller.collect(order, queued)
        if self.batched:
            return await self.caller.call_in_wave(order)
        widened = self.may_widen and self.thinks
        room = request.max_tokens * THINKING_ROOM if widened else request.max_tokens
        try:
            return await self._call(order, room, faults)
        except Fault as fault:
            if fault.status not in (400, 422) or room <= self.room:
                raise
        # The model has no more room to give.
        if widened and request.max_tokens == self.room:
            self.may_widen = False
        return await self._call(replace(asked), self.room, faults)

    async def _call(self, order: Order, room: int, faults: Sequence[Fault]) -> Reply:
        """A call that is given up is paid for all the same, so one that may be long gets longer."""
        stretch = max(1, room / min(self.room, USUAL_ROOM))
        if faults:
            stretch *= 2 ** min(sum(each.timed_out for each in faults), MOST_DOUBLINGS)
        if self.flex:
            stretch *= FLEX_STRETCH
        if stretch != 1 or room != order.request.max_tokens:
            order.request = replace(order.request, max_tokens=room, flex=self.flex, stretch=stretch)
        return await self.caller.call(order, urgent=bool(faults or order.key.attempt))
