"""Send one model's requests: within the spend cap, with retries, and each journalled before its reply is used."""

import asyncio
import math
import random
import re
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import TypeVar

from ...errors import EscapeRoomError
from ...records import Key, Purpose
from .. import providers
from ..money.ledger import Ledger, PendingCall, Reservation, Suspended
from ..money.meter import HALF_PRICE, PREMIUM, Meter
from ..money.prices import FREE, economy_route, price, tier_factor
from ..money.prices import is_batched as is_batched
from ..players.person import Person
from ..providers.base import Fault, Provider, Quit, Reasoning, Reply, Request
from ..players.text_agent import AgentProvider
from ..store.design import Setting
from ..store.format import Call, Cause, Failed, Queued, Sent
from ..store.spending import spending
from ..study.models import USUAL_TOKEN_LIMIT, Model
from .batches import Batcher
from .limiter import Limiter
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
SHRINK = 0.9  # of the tokens of a request, each time that a server refuses a raised token limit
LEAST_RATIO = 3  # characters per token
MOST_REFUSALS = 3  # of different prompts, at a setting that has never been answered
TRIAL_GAME, TRIAL_SUM = 0, "What is 2 + 3?\nReply with the answer alone, as a whole number."
REPLY_FIELDS = [field.name for field in fields(Reply)]  # a `Call` has them all
Getter = Callable[[PendingCall], Awaitable[Reply]]
T = TypeVar("T")
Attempt = Callable[[Sequence[Fault]], Awaitable[T]]


def require_economy(model: Model) -> None:
    """Raise an EscapeRoomError if this model has no half-price route. A free model needs none."""
    if (model.human or price(model) != FREE) and not economy_route(model):
        lacks = "half-price route. Only openai:, anthropic: and gemini: models without a base URL have one"
    elif model.provider == "openai" and economy_route(model) and tier_factor(model.name, "flex") == 1:
        lacks = "flex price in genai-prices. If it has gained a flex tier, upgrade genai-prices"
    else:
        return
    remedy = "Nothing was spent. Run without --economy, or leave this model out"
    raise EscapeRoomError(f"economy: {model.title} has no {lacks}. {remedy}.")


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
    verifies: bool = False  # whether the study may ask it to verify a puzzle

    def __post_init__(self) -> None:
        model, self.host = self.model, self.model.host
        route = economy_route(model) if self.economy else None
        self.batched, self.flex = route == "batch", route == "flex"
        self.meter, self.truncation, self.unreadable = Meter(model), TruncationWatch(), UnreadableWatch()
        self.first_wait, self.longest_backoff = FIRST_WAIT, FIRST_WAIT * BACKOFF_GROWTH
        self._thinks = model.effort(verifying=False) not in (None, "none", 0)
        self._thinking_limit = thinking_limit(model)
        self._last_success = 0.0
        self._context = math.inf  # tokens of a prompt and its token limit, as far as refusals have shown
        self._tried, self._first_call = not model.hosted, asyncio.Lock()
        self._refusals: Counter[Setting] = Counter()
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

    def stop(self, reason: str, cause: Cause | None, quietly: bool = False) -> Suspended:
        """Start no further call, and tell the user the first reason why. Return the error for the run at hand."""
        if not self.stopped:
            self._why = Suspended(reason, cause)
            self._stopped.set()
            if not quietly:
                where = f" (at {self.model.base_url})" if self.model.base_url else ""
                self.progress.problem(f"{self.model.title} stopped: {reason}{where}")
        return Suspended(reason, cause)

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

    async def reply(self, call: PendingCall, queued: dict[Key, Queued]) -> Reply:
        """Get a reply, from a stored batch if the call is among those `queued`, and else by paying for it.

        Until the model has answered once, one call is made at a time.
        """
        if not self._tried:
            async with nullcontext() if self.ledger.collecting else self._first_call:
                if not self._tried:
                    return await self._try_settings(call, queued)
        return await self._reply(call, queued)

    async def _try_settings(self, call: PendingCall, queued: dict[Key, Queued]) -> Reply:
        """Make the first call, and beside it ask one sum at the effort for verifications, if that is untried.

        The study's own first verification comes only after every open run has paid for a round, if at all.
        """
        calls, effort = [call], self.model.effort(verifying=True)
        untried = effort != call.request.reasoning and self._setting(effort) not in self.ledger.served
        if self.verifies and untried and price(self.model) != FREE:
            key = Key(TRIAL_GAME, 0, call.key.seat, Purpose.VERIFY)
            calls.append(replace(call, key=key, request=Request(TRIAL_SUM, self.model.token_limit, effort)))
        tasks = [asyncio.create_task(self._reply(each, queued)) for each in calls]
        await asyncio.gather(*tasks, return_exceptions=True)  # so that both reach the journal
        reply, *_ = [task.result() for task in tasks]
        if reply.served not in (None, self.model.name):
            self.notice(f"served as {reply.served}")
        self._tried = True
        return reply

    def _setting(self, effort: Reasoning | None) -> Setting:
        return self.model.model, self.model.base_url, effort

    async def _reply(self, call: PendingCall, queued: dict[Key, Queued]) -> Reply:
        """A failed call in a batch goes in the next one, with no wait."""
        attempt = partial(self._attempt, call, queued.pop(call.key, None))
        reply = await self.retrying(attempt, wait=not self.batched, call=call)
        unbegun = reply.stop == "length" and (not reply.text.strip() or "think" in reply.text[:20].lower())
        self._thinks = self._thinks or bool(reply.thinking) or unbegun
        return reply

    async def retrying(self, attempt: Attempt[T], wait: bool = True, call: PendingCall | None = None) -> T:
        """Call `attempt` with its faults so far, until it succeeds or raises `Suspended`."""
        faults: list[Fault] = []
        since = 0.0
        while True:
            self.require_running()
            try:
                return await attempt(faults)
            except Fault as fault:
                if call and fault.unexplained:
                    self._refused(call, fault)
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

    def _refused(self, call: PendingCall, fault: Fault) -> None:
        """Suspend the run whose prompt was refused, unless the refusals show that the setting is at fault."""
        setting = self._setting(call.request.reasoning)
        self._refusals[setting] += MOST_REFUSALS if call.key.game == TRIAL_GAME else 1
        if setting in self.ledger.served or self._refusals[setting] < MOST_REFUSALS:
            raise Suspended(f"for one of their prompts, {fault}. Running again sends it again", "fault")
        if (effort := call.request.reasoning) is not None:
            key = "verify_reasoning" if call.key.purpose == Purpose.VERIFY else "reasoning"
            self.stop(
                f"{fault}. It had {key} = {effort!r}. If the model does not take that, set another", "fault"
            )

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
                raise self.stop("a batch is waiting with the provider. Run with a budget to collect it", None)
            call, collect = replace(call, records=[queued]), partial(self.batcher.collect, queued)
            return await self._pay(call, self.ledger.claim(queued.item), collect, batched=True)
        if self.ledger.collecting:
            raise Suspended("the stored batches are collected first")
        if self.batched:
            call = replace(call, records=[])
            return await self._pay(call, await self._reserve(call), self.batcher.ask, batched=True)
        # A raised token limit that the server refuses, which is free, is lowered until it fits.
        usual, context = self.model.token_limit, self._context
        prompt = (len(call.request.prompt) + len(self.model.system or "")) // LEAST_RATIO
        while True:
            wanted = call.request.max_tokens * self._token_limit // usual
            limit = int(max(usual, min(wanted, context - prompt)))
            try:
                reply = await self._call_directly(call, limit, faults)
            except Fault as fault:
                if fault.status not in (400, 413, 422) or limit == usual:
                    raise
                stated, tried = re.search(r"(?:context length is|Limit) (\d+)", str(fault)), prompt + limit
                context = int(stated[1]) if stated and int(stated[1]) < tried else SHRINK * tried
            else:
                self._context = min(self._context, context)
                return reply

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
            raise self.stop(str(refusal), None) from None

    async def _send(self, call: PendingCall) -> Reply:
        self.require_running()
        call.record(Sent(key=call.key, usd=call.worst))
        self.ledger.unflushed.add(call.journal.path)
        started, answered = time.monotonic(), self.limiter.answered
        try:
            reply = await call.provider.complete(call.request)
        except Quit as reason:  # like a budget that is reached, this is no fault of the run
            raise self.stop(str(reason), None) from None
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
            setting = self._setting(call.request.reasoning)
            first = self.ledger.served[setting] = self.ledger.served.get(setting) or reply.served
            answer = Call(
                key=call.key,
                prompt=call.request.prompt,
                max_tokens=call.request.max_tokens,
                **{name: getattr(reply, name) for name in REPLY_FIELDS},
                other_model=bool(reply.served) and reply.served != first,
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
            self._inspect(answer, first, economy=batched or self.flex)
            return reply
        except Fault as fault:
            call.record(Failed(key=call.key, error=str(fault), maybe_billed=fault.maybe_billed))
            raise
        finally:
            self.ledger.settle(held, spending(call.records))
            self.progress.dollars, self.progress.possible = self.ledger.dollars, self.ledger.possible

    def _inspect(self, call: Call, first: str | None, economy: bool) -> None:
        """Act on what a recorded reply shows of the server. `first` is the model that its setting began with."""
        self.meter.learn(call)
        if call.other_model:
            found = f"{call.served} answered, where {first} did before, so the reply was not used"
            other = f"To measure {call.served}, ask for it by that name, or give the study another name"
            raise self.stop(f"{found}. Run again once {first} answers. {other}", "fault")
        if self.meter.unlisted(call):
            remedy = "To go on, give it price = [input, output] in dollars per million tokens (--price with measure)"
            self.stop(f"{call.served} answered, and no price is known for it. {remedy}", "fault")
        elif call.tier in PREMIUM and not self.model.name.endswith(":nitro"):  # which asks OpenRouter for it
            remedy = "To go on, make the standard tier the default of the account, project or gateway"
            self.stop(f"the server answers in the dearer tier {call.tier}. {remedy}", "fault")
        elif economy and call.tier and call.tier not in HALF_PRICE:
            self.stop("the server answers at full price. To accept that, run without --economy", "fault")
        if call.prompt_cut:
            raise self.stop(advice(len(call.prompt), call.input_tokens), "context")
