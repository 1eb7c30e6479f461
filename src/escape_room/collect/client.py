"""Send one model's requests: within the spend cap, with retries, and each journalled before its reply is used."""

import asyncio
import math
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import TypeVar

from .. import providers
from ..errors import EscapeRoomError
from ..providers.base import Fault, Provider, Quit, Reply
from ..providers.text_agent import AgentProvider
from ..store.format import Call, Cause, Failed, Queued, Sent
from ..store.spending import spending
from ..study.models import USUAL_TOKEN_LIMIT, Model
from .batches import Batcher
from .ledger import Ledger, PendingCall, Reservation, Suspended
from .limiter import Limiter
from .meter import HALF_PRICE, Meter, rerouted
from .person import Person
from .prices import FREE, price
from .progress import Progress
from .truncation import TruncationWatch, advice
from .unreadable_replies import UnreadableWatch

FIRST_WAIT = 0.5  # seconds before a first retry. All other waits are multiples of it
BACKOFF_GROWTH = 60  # the longest backoff over the first
LONGEST_WAIT = 3600  # seconds. A server that asks for more stops the model
PATIENCE = 5  # refusals for load that use up one retry. Seven retries then last a quarter of an hour
FLEX_PATIENCE = 20  # and an hour on flex, which is the first tier to be full
FLEX_TIMEOUT_FACTOR = 3  # a flex call may wait a quarter of an hour to begin
MOST_DOUBLINGS = 2  # of the timeout of a call that has timed out
THINKING_FACTOR = 4  # times the default token limit, for a model behind a base URL that turns out to think
FULL_PRICE_CALLS = 5  # that economy bears before their share is judged
REPLY_FIELDS = [field.name for field in fields(Reply)]  # a `Call` has them all
Getter = Callable[[PendingCall], Awaitable[Reply]]
T = TypeVar("T")


def _economy_route(model: Model) -> str | None:
    return providers.PROVIDERS[model.provider].economy if model.hosted and not model.base_url else None


def require_economy(model: Model) -> None:
    """Raise an EscapeRoomError if this model has no half-price route. A free model needs none."""
    if (model.human or price(model) != FREE) and not _economy_route(model):
        raise EscapeRoomError(
            f"economy: {model.title} has no half-price route. Only openai:, anthropic: and gemini: models "
            "without a base URL have one. Nothing was spent. Run without --economy, or leave this model out."
        )


def is_batched(model: Model, economy: bool) -> bool:
    """Return whether the model's calls go in batches, for which all its runs must be open at once."""
    return economy and _economy_route(model) == "batch"


def thinking_limit(model: Model) -> int:
    """Return the token limit of a first attempt, once the model has been seen to think."""
    return model.token_limit * (THINKING_FACTOR if model.base_url and model.max_tokens is None else 1)


def _connect(model: Model, timeout: float) -> Provider:
    if model.hosted:
        return providers.connect(model.address, timeout)
    if model.human:
        return Person(model)
    return AgentProvider(model.address, model.agent, timeout)


@dataclass(eq=False)
class ModelClient:
    """Makes all the calls to one model. Once it is stopped, each further call raises `Suspended`."""

    model: Model
    retries: int
    timeout: float
    limiter: Limiter
    ledger: Ledger
    progress: Progress
    economy: bool = False

    def __post_init__(self) -> None:
        model, self.host = self.model, self.model.host
        route = _economy_route(model) if self.economy else None
        self.batched, self.flex = route == "batch", route == "flex"
        self.meter, self.truncation, self.unreadable = Meter(model), TruncationWatch(), UnreadableWatch()
        self.first_wait, self.longest_backoff = FIRST_WAIT, FIRST_WAIT * BACKOFF_GROWTH
        self._thinks = model.effort(verifying=False) not in (None, "none", 0)
        self._thinking_limit = thinking_limit(model)
        self._last_success = 0.0
        self._half_price = self._full_price = 0  # replies, of those that were asked for at half price
        self._stopped, self._why = asyncio.Event(), Suspended("")
        self.progress.dollars, self.progress.possible = self.ledger.dollars, self.ledger.possible
        try:
            self.provider = _connect(model, self.timeout)
        except Fault as fault:
            self.provider = Provider(model.address, "", 0, None)  # a stopped client sends it nothing
            self.stop(str(fault), "fault")
        self.batcher = Batcher(self)

    @property
    def stopped(self) -> bool:
        """Whether it makes no more calls."""
        return self._stopped.is_set()

    def stop(self, reason: str, cause: Cause | None, quietly: bool = False) -> None:
        """Start no further call, and tell the user why. Only the first reason counts."""
        if not self.stopped:
            self._why = Suspended(reason, cause)
            self._stopped.set()
            if not quietly:
                where = f" (at {self.model.base_url})" if self.model.base_url else ""
                self.progress.problem(f"{self.model.title} stopped: {reason}{where}")

    def require_running(self) -> None:
        """Raise `Suspended` if the client is stopped."""
        if self._stopped.is_set():
            raise Suspended(str(self._why), self._why.cause)

    def notice(self, message: str) -> None:
        """Tell the user something about this model, once."""
        self.progress.notice(f"{self.model.title}: {message}")

    async def close(self) -> None:
        """Release the provider's connections."""
        await self.provider.close()

    def worst_cost(self, prompt_chars: int) -> float:
        """Return the dollars that the ledger reserves for a first attempt with a prompt of this length."""
        return self.meter.worst_cost(prompt_chars, self._token_limit, self.batched)

    def truncated(self, prompt_chars: int, reply: Reply | Call) -> bool:
        """Return whether the server cut the prompt. The providers' own services refuse one that is too long."""
        length = prompt_chars + len(self.model.system or "")
        return self.host is not None and self.truncation.cut(length, reply.input_tokens, reply.cached_tokens)

    async def reply(self, call: PendingCall, queued: Queued | None) -> Reply:
        """Get a reply, from the stored batch that holds the call if there is one, and else by paying for it.

        A failed call in a batch goes in the next one, with no wait.
        """
        reply = await self.retrying(partial(self._attempt, call, queued), wait=not self.batched)
        unbegun = reply.stop == "length" and (not reply.text.strip() or "think" in reply.text[:20].lower())
        self._thinks = self._thinks or bool(reply.thinking) or unbegun
        return reply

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
                await self.back_off(faults[-1], len(faults))
                self.progress.waiting -= 1

    async def back_off(self, fault: Fault, failures: int) -> None:
        """Wait twice as long after each failure, with jitter, and at least as long as the server asks."""
        growth = min(2 ** (failures - 1), BACKOFF_GROWTH - 1) + random.SystemRandom().random()
        await self.pause(max(self.first_wait * growth, fault.wait))

    async def pause(self, seconds: float) -> None:
        """Sleep, unless the client is stopped first."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._stopped.wait(), seconds)

    def _judge(self, faults: Sequence[Fault], since: float) -> None:
        """After a call's latest fault: stop the model, suspend the run, or let the call be tried again."""
        fault = faults[-1]
        brief = sum(each.crowded and each.wait <= self.longest_backoff for each in faults)
        used = len(faults) - brief + brief / (FLEX_PATIENCE if self.flex else PATIENCE)
        if fault.lasting:
            self.stop(str(fault), "context" if fault.overflow else "fault")
        elif fault.wait > LONGEST_WAIT:
            self.stop(f"the server asks for a wait of {fault.wait / 3600:.1f} hours ({fault})", "fault")
        elif used <= self.retries:
            self.progress.retry(f"{self.model.title}: {fault}")
            if brief == PATIENCE or fault.wait > self.longest_backoff:
                busy = f"the server is busy or limits the rate (HTTP {fault.status})"
                self.notice(f"{busy}. Waiting for it. An interrupt loses nothing")
        elif self._last_success >= since or not self.retries:
            raise Suspended(f"a call failed {len(faults)} times ({fault})", "fault")
        else:
            self.stop(f"no call got through in {len(faults)} tries ({fault})", "fault")

    @property
    def _token_limit(self) -> int:
        return self._thinking_limit if self._thinks else self.model.token_limit

    async def _attempt(self, call: PendingCall, queued: Queued | None, faults: Sequence[Fault]) -> Reply:
        if queued and not faults and queued.request == call.digest:
            if 0 in (self.ledger.budget, self.ledger.max_calls):  # the user wants only what is stored
                self.stop("a batch is waiting with the provider. Run with a budget to collect it", None)
                self.require_running()
            call, collect = replace(call, records=[queued]), partial(self.batcher.collect, queued)
            return await self._pay(call, self.ledger.claim(queued.item), collect, batched=True)
        if self.batched:
            call = replace(call, records=[])
            return await self._pay(call, await self._reserve(call), self.batcher.ask, batched=True)
        usual, asked = self.model.token_limit, call.request.max_tokens
        limit = asked * self._token_limit // usual
        try:
            return await self._call_directly(call, limit, faults)
        except Fault as fault:
            if fault.status not in (400, 422) or limit == usual:
                raise
        # The server may have refused the raised token limit, so try the usual one.
        if asked == usual:
            self._thinking_limit = usual
        return await self._call_directly(call, usual, faults)

    async def _call_directly(self, call: PendingCall, limit: int, faults: Sequence[Fault]) -> Reply:
        """Make one call outside any batch. One that times out is billed, so a long one gets a longer timeout."""
        request, factor = call.request, max(1, limit / min(self.model.token_limit, USUAL_TOKEN_LIMIT))
        factor *= 2 ** min(sum(each.timed_out for each in faults), MOST_DOUBLINGS)
        factor *= FLEX_TIMEOUT_FACTOR if self.flex else 1
        if factor != 1 or limit != request.max_tokens:
            request = replace(request, max_tokens=limit, flex=self.flex, timeout_factor=factor)
        call = PendingCall(call.provider, call.journal, call.key, request)
        await self.limiter.acquire(urgent=bool(faults or call.key.attempt))
        try:
            return await self._pay(call, await self._reserve(call), self._send)
        finally:
            self.limiter.release()

    async def _reserve(self, call: PendingCall) -> Reservation:
        self.require_running()
        if self.batched and self.ledger.queue and self.ledger.max_calls is None:
            self.notice("the budget cannot cover the worst case of all waiting calls, so batches are smaller")
        try:
            if self.ledger.budget == 0 and not self.meter.priced:
                raise Suspended(self.ledger.refusal(math.inf))
            return await self.ledger.reserve(partial(self.meter.reservation, call.request, self.batched))
        except Suspended as refusal:
            self.stop(str(refusal), None)
            raise

    async def _send(self, call: PendingCall) -> Reply:
        self.require_running()
        call.record(Sent(key=call.key, usd=call.worst))
        self.ledger.unflushed.add(call.journal.path)
        started, answered = time.monotonic(), self.limiter.answered
        try:
            reply = await call.provider.complete(call.request)
        except Quit as reason:  # like a budget that is reached, this is no fault of the run
            self.stop(str(reason), None)
            raise Suspended(str(reason)) from None
        except Fault as fault:
            if fault.crowded or fault.timed_out:
                self.limiter.back_off(self.limiter.answered - answered if fault.timed_out else 0)
            raise
        timeout = self.timeout * (FLEX_TIMEOUT_FACTOR if self.flex else 1)
        self.limiter.succeeded(promptly=time.monotonic() - started < timeout / 2)
        return reply

    async def _pay(self, call: PendingCall, held: Reservation, get: Getter, batched: bool = False) -> Reply:
        """Get a reply and journal what came of it. However this ends, the ledger counts what the journal holds."""
        started, call.worst = time.monotonic(), held.worst
        try:
            reply = await get(call)
            self._last_success = time.monotonic()
            cost = self.meter.cost(reply, call.request, batched)
            answer = Call(
                key=call.key,
                prompt=call.request.prompt,
                max_tokens=call.request.max_tokens,
                **{name: getattr(reply, name) for name in REPLY_FIELDS},
                rerouted=rerouted(self.meter.name, reply.served),
                host=self.host,
                seconds=round(self._last_success - started, 3),
                usd=cost.known,
                possible_usd=cost.possible,
                priced=self.meter.priced or bool(cost.known),
                prompt_cut=self.truncated(len(call.request.prompt), reply),
            )
            call.record(answer)
            self.ledger.unflushed.add(call.journal.path)
            self.progress.calls += 1
            self._inspect(answer, economy=batched or self.flex)
            return reply
        except Fault as fault:
            call.record(Failed(key=call.key, error=str(fault), maybe_billed=fault.maybe_billed))
            raise
        finally:
            self.ledger.settle(held, spending(call.records))
            self.progress.dollars, self.progress.possible = self.ledger.dollars, self.ledger.possible

    def _inspect(self, call: Call, economy: bool) -> None:
        """Act on what a recorded reply shows of the server."""
        self.meter.learn(call)
        if call.rerouted:
            self.notice(f"asked for {self.model.name}, but {call.served} answered")
        if economy and call.tier in HALF_PRICE:
            self._half_price += 1
        elif economy and call.tier:
            self._full_price += 1
            self.notice(f"a call was served at full price (tier {call.tier}), and counts at that")
            if self._full_price >= max(FULL_PRICE_CALLS, self._half_price):
                self.stop("the server answers at full price. To accept that, run without --economy", "fault")
        if call.prompt_cut:
            self.stop(advice(len(call.prompt), call.input_tokens), "context")
            raise Suspended(str(self._why), "context")
