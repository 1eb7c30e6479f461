"""One paid call: its cost is set aside, it is sent, and what came of it is written and settled."""

import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import fields

from ..providers.base import BatchProvider, Fault, Provider, Reply
from ..providers.human import Left
from ..store.format import Call, Failed, Queued, Sent
from ..store.spending import Spending
from .batches import Order, Waves, result_of
from .gate import Gate
from .ledger import Hold, Ledger, Suspended
from .limiter import Limiter
from .meter import HALF_PRICE, Meter, rerouted
from .retries import Retries
from .truncation import ContextWatch, advice

REPLY_FIELDS = [field.name for field in fields(Reply)]  # a `Call` has them all
FLEX_STRETCH = 3  # times the time-out, since a flex call may wait a quarter of an hour to begin
FULL_PRICE_CALLS = 5  # that economy bears before their share is judged


class Caller:
    def __init__(
        self, provider: Provider | None, gate: Gate, retries: Retries, limiter: Limiter, ledger: Ledger
    ) -> None:
        self.provider, self.gate, self.retries = provider, gate, retries
        self.limiter, self.ledger = limiter, ledger
        self.model, self.host, self.tally = gate.model, gate.model.host, gate.tally
        self.meter, self.context = Meter(self.model), ContextWatch()
        self.waves = Waves(provider, gate, retries) if isinstance(provider, BatchProvider) else None
        self.half_price = self.full_price = 0  # replies, of those that were asked for at half price

    async def call(self, order: Order, urgent: bool) -> Reply:
        self.gate.require_open()
        await self.limiter.acquire(urgent)
        try:
            hold = await self._reserve(order, batched=False)
            return await self._settled(order, hold, self._send, batched=False)
        finally:
            self.limiter.release()

    async def call_in_wave(self, order: Order) -> Reply:
        assert self.waves
        return await self._settled(
            order, await self._reserve(order, batched=True), self.waves.ask, batched=True
        )

    async def collect(self, order: Order, queued: Queued) -> Reply:
        """The reply to a call that an earlier process put in a batch."""
        if 0 in (self.ledger.budget, self.ledger.max_calls):  # the user wants only what is stored
            self.gate.stop("a batch is waiting with the provider. Run with a budget to collect it", None)
        self.gate.require_open()

        async def fetch(order: Order) -> Reply | Fault:
            assert self.waves
            return result_of(await self.waves.stored_results(order.journal, queued), queued.item)

        order.worst, order.out = queued.usd, True
        return await self._settled(order, self.ledger.claim(queued.item), fetch, batched=True)

    def cut(self, length: int, tokens: int | None, cached: int) -> bool:
        """The providers' own services refuse a prompt that is too long, and never cut it."""
        length += len(self.model.system or "")
        return self.host is not None and self.context.cut(length, tokens, cached)

    async def _reserve(self, order: Order, batched: bool) -> Hold:
        self.gate.require_open()
        if batched and self.ledger.queue and self.ledger.max_calls is None:
            self.gate.notice(
                "the budget cannot cover the most that all waiting calls could cost, so the waves are smaller, and "
                "there are more of them"
            )
        try:
            if self.ledger.budget == 0 and not self.meter.priced:
                raise Suspended(self.ledger.refusal(math.inf))
            hold = await self.ledger.reserve(lambda: self.meter.hold(order.request, batched))
            order.worst = hold.worst
            return hold
        except Suspended as refusal:
            self.gate.stop(str(refusal), None)
            raise

    async def _send(self, order: Order) -> Reply:
        self.gate.require_open()
        assert order.provider  # without one, the gate is shut
        order.journal.append(Sent(key=order.key, usd=order.worst))
        order.out = True
        self.ledger.unflushed.add(order.journal.path)
        started, answered = time.monotonic(), self.limiter.answered
        try:
            reply = await order.provider.complete(order.request)
        except Left as left:  # like a budget that is reached, this is no fault of the run
            self.gate.stop(str(left), None)
            raise Suspended(str(left)) from None
        except Fault as fault:
            if fault.crowded:
                self.limiter.back_off()
            elif fault.timed_out:
                self.limiter.timed_out(self.limiter.answered - answered)
            raise
        self.limiter.answered += 1
        timeout = order.provider.timeout * (FLEX_STRETCH if order.request.flex else 1)
        if time.monotonic() - started < timeout / 2:  # else a longer queue would time out
            self.limiter.recover()
        return reply

    async def _settled(
        self, order: Order, hold: Hold, get: Callable[[Order], Awaitable[Reply | Fault]], batched: bool
    ) -> Reply:
        """However this ends, the ledger counts what the journal will say."""
        started, cost = time.monotonic(), None
        try:
            reply = await get(order)
            if isinstance(reply, Fault):
                raise reply
            self.retries.succeeded()
            cost = self.meter.cost(reply, order.request, batched)
            call = self._record(order, reply, cost, time.monotonic() - started)
            self._watch(call, economy=batched or order.request.flex)
            return reply
        except Fault as fault:
            order.out = fault.maybe_billed
            order.journal.append(Failed(key=order.key, error=str(fault), maybe_billed=fault.maybe_billed))
            raise
        finally:
            self.ledger.settle(hold, cost or (Spending(0, order.worst, 1) if order.out else Spending()))
            self.tally.dollars, self.tally.possible = self.ledger.dollars, self.ledger.possible

    def _record(self, order: Order, reply: Reply, cost: Spending, seconds: float) -> Call:
        request = order.request
        call = Call(
            key=order.key,
            prompt=request.prompt,
            max_tokens=request.max_tokens,
            **{name: getattr(reply, name) for name in REPLY_FIELDS},
            rerouted=rerouted(self.meter.name, reply.served),
            host=self.host,
            seconds=round(seconds, 3),
            usd=cost.known,
            possible_usd=cost.possible,
            priced=self.meter.priced or bool(cost.known),
            prompt_cut=self.cut(len(request.prompt), reply.input_tokens, reply.cached_tokens),
        )
        order.journal.append(call)
        self.ledger.unflushed.add(order.journal.path)
        self.tally.calls += 1
        return call

    def _watch(self, call: Call, economy: bool) -> None:
        """Act on what a recorded reply shows of the server."""
        self.meter.learn(call)
        if call.rerouted:
            self.gate.notice(f"asked for {self.model.name}, but {call.served} answered")
        if economy and call.tier in HALF_PRICE:
            self.half_price += 1
        elif economy and call.tier:
            self.full_price += 1
            self.gate.notice(f"a call was served at full price (tier {call.tier}), and counts at that")
            if self.full_price >= max(FULL_PRICE_CALLS, self.half_price):
                self.gate.stop(
                    "the server answers at full price. To accept that, run without --economy", "fault"
                )
        if call.prompt_cut:
            self.gate.stop(advice(len(call.prompt), call.input_tokens), "context")
            raise Suspended(self.gate.reason, "context")
