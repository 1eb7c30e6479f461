"""Send one model's requests: within the spend cap, and each journalled before its reply is used."""

import asyncio
import math
import re
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from ...errors import EscapeRoomError
from ...records import Key, Purpose
from .. import providers
from ..money.ledger import Ledger, PendingCall, Reservation, Suspended
from ..money.meter import HALF_PRICE, PREMIUM, Meter
from ..money.prices import FREE, economy_route, price, tier_factor
from ..players.person import Person
from ..players.text_agent import AgentProvider
from ..providers.base import Fault, Provider, Quit, Reasoning, Reply, Request
from ..store.design import Setting
from ..store.format import Call, Failed, Queued, Sent
from ..store.spending import spending
from ..study.models import USUAL_TOKEN_LIMIT, Model
from .batches import Batcher
from .limiter import Limiter
from .progress import Progress
from .retries import Retrier
from .truncation import TruncationWatch
from .unreadable_replies import UnreadableWatch

FIRST_WAIT = 0.5  # seconds before a first retry. All other waits are multiples of it
PATIENCE = 5  # refusals for load that use up one retry. Seven retries then last a quarter of an hour
FLEX_PATIENCE = 20  # and an hour on flex, which is the first tier to be full
FLEX_TIMEOUT_FACTOR = 3  # a flex call may wait a quarter of an hour to begin
MOST_DOUBLINGS = 2  # of the timeout of a call that has timed out
THINKING_FACTOR = 4  # times the default token limit, for a model behind a base URL that turns out to think
SHRINK = 0.9  # of the tokens of a request, each time that a server refuses a raised token limit
LEAST_RATIO = 3  # characters per token
MOST_REFUSALS = 3  # of different prompts, at a setting that has never been answered
TRIAL_GAME = 0
TRIAL_SUM = "What is 2 + 3?\nReply with the answer alone, as a whole number."


def require_economy(model: Model) -> None:
    """Raise an EscapeRoomError if this model has no half-price route. A free model needs none."""
    route = economy_route(model)
    if not route and (model.human or price(model) != FREE):
        raise EscapeRoomError(
            f"economy: {model.title} has no half-price route. Only openai:, anthropic: and gemini: models without "
            "a base URL have one. Nothing was spent. Run without --economy, or leave this model out."
        )
    if route and model.provider == "openai" and tier_factor(model.name, "flex") == 1:
        raise EscapeRoomError(
            f"economy: {model.title} has no flex price in genai-prices. If it has gained a flex tier, upgrade "
            "genai-prices. Nothing was spent. Run without --economy, or leave this model out."
        )


def _connect(model: Model, timeout: float) -> Provider:
    if model.hosted:
        return providers.connect(model.address, timeout)
    if model.human:
        return Person(model)
    return AgentProvider(model.address, model.agent, timeout)


class ModelClient(Retrier):
    """Makes all the calls to one model. `verifies` says whether the study may ask it to verify a puzzle."""

    def __init__(
        self,
        model: Model,
        retries: int,
        timeout: float,
        limiter: Limiter,
        ledger: Ledger,
        progress: Progress,
        economy: bool = False,
        verifies: bool = False,
    ) -> None:
        route = economy and economy_route(model)
        self.batched = route == "batch"
        self.flex = route == "flex"
        super().__init__(model, retries, progress, FIRST_WAIT, FLEX_PATIENCE if self.flex else PATIENCE)
        self.timeout = timeout * FLEX_TIMEOUT_FACTOR if self.flex else timeout
        self.limiter = limiter
        self.ledger = ledger
        self.verifies = verifies
        self.host = model.host
        self.meter = Meter(model)
        self.truncation = TruncationWatch()
        self.unreadable = UnreadableWatch()
        self._thinks = model.effort(verifying=False) not in (None, "none", 0)
        self._context = math.inf  # tokens of a prompt and its token limit, as far as refusals have shown
        self._tried = not model.hosted
        self._first_call = asyncio.Lock()
        self._refusals: Counter[Setting] = Counter()
        try:
            self.provider = _connect(model, self.timeout)
        except Fault as fault:
            self.provider = Provider(model.address, "", 0, None)  # a stopped client sends it nothing
            self.stop(str(fault))
        self.batcher = Batcher(self, self.provider)

    def truncated(self, prompt_chars: int, reply: Reply | Call) -> bool:
        """Return whether the server cut the prompt. The providers' own services refuse one that is too long."""
        length = prompt_chars + len(self.model.system or "")
        return self.host is not None and self.truncation.cut(length, reply.input_tokens, reply.cached_tokens)

    async def reply(self, call: PendingCall, queued: dict[Key, Queued]) -> Call:
        """Get a reply, from a stored batch if the call is among those `queued`, and else by paying for it.

        Until the model has answered once, one call is made at a time.
        """
        if not self._tried:
            async with nullcontext() if self.ledger.collecting else self._first_call:
                if not self._tried:
                    return await self._try_settings(call, queued)
        return await self._reply(call, queued)

    async def _try_settings(self, call: PendingCall, queued: dict[Key, Queued]) -> Call:
        """Make the first call, and beside it ask one sum at the effort for verifications, if that is untried.

        The study's own first verification comes only after every open run has paid for a round, if at all.
        """
        calls = [call]
        effort = self.model.effort(verifying=True)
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

    async def _reply(self, call: PendingCall, queued: dict[Key, Queued]) -> Call:
        """A failed call in a batch goes in the next one, with no wait."""
        attempt = partial(self._attempt, call, queued.pop(call.key, None))
        reply = await self.retrying(attempt, wait=not self.batched)
        unbegun = reply.stop == "length" and (not reply.text.strip() or "think" in reply.text[:20].lower())
        if reply.thinking or unbegun:
            self._thinks = True
        return reply

    async def _attempt(self, call: PendingCall, queued: Queued | None, faults: Sequence[Fault]) -> Call:
        try:
            if queued and not faults and queued.request == call.digest:
                if 0 in (self.ledger.budget, self.ledger.max_calls):  # the user wants only what is stored
                    raise self.stop(
                        "a batch is waiting with the provider. Run with a budget to collect it", None
                    )
                call = replace(call, records=[queued])
                held = self.ledger.claim(queued.item)
                return await self._pay(call, held, partial(self.batcher.collect, queued), batched=True)
            if self.ledger.collecting:
                raise Suspended("the stored batches are collected first")
            if self.batched:
                call = replace(call, records=[])
                return await self._pay(call, await self._reserve(call), self.batcher.ask, batched=True)
            return await self._call_within_context(call, faults)
        except Fault as fault:
            if fault.unexplained:
                self._refused(call, fault)
            raise

    def _refused(self, call: PendingCall, fault: Fault) -> None:
        """Suspend the run whose prompt was refused, unless the refusals show that the setting is at fault."""
        effort = call.request.reasoning
        setting = self._setting(effort)
        self._refusals[setting] += MOST_REFUSALS if call.key.game == TRIAL_GAME else 1
        if setting in self.ledger.served or self._refusals[setting] < MOST_REFUSALS:
            raise Suspended(f"for one of their prompts, {fault}. Running again sends it again", "fault")
        if effort is not None:
            key = "verify_reasoning" if call.key.purpose == Purpose.VERIFY else "reasoning"
            self.stop(f"{fault}. It had {key} = {effort!r}. If the model does not take that, set another")

    async def _call_within_context(self, call: PendingCall, faults: Sequence[Fault]) -> Call:
        """A raised token limit that the server refuses, which is free, is lowered until it fits."""
        model = self.model
        wanted = call.request.max_tokens
        if self._thinks and model.base_url and model.max_tokens is None:
            wanted *= THINKING_FACTOR
        prompt = (len(call.request.prompt) + len(model.system or "")) // LEAST_RATIO
        context = self._context
        while True:
            limit = int(max(model.token_limit, min(wanted, context - prompt)))
            try:
                reply = await self._call_directly(call, limit, faults)
            except Fault as fault:
                if fault.status not in (400, 413, 422) or limit == model.token_limit:
                    raise
                tried = prompt + limit
                stated = re.search(r"(?:context length is|Limit) (\d+)", str(fault))
                context = int(stated[1]) if stated and int(stated[1]) < tried else SHRINK * tried
            else:
                self._context = min(self._context, context)
                return reply

    async def _call_directly(self, call: PendingCall, limit: int, faults: Sequence[Fault]) -> Call:
        """Make one call outside any batch. One that times out is billed, so a long one gets a longer timeout."""
        factor = max(1, limit / min(self.model.token_limit, USUAL_TOKEN_LIMIT))
        factor *= 2 ** min(sum(each.timed_out for each in faults), MOST_DOUBLINGS)
        request = replace(call.request, max_tokens=limit, flex=self.flex, timeout_factor=factor)
        call = replace(call, request=request, records=[])
        await self.limiter.acquire(urgent=bool(faults or call.key.attempt))
        try:
            return await self._pay(call, await self._reserve(call), self._send)
        finally:
            self.limiter.release()

    async def _reserve(self, call: PendingCall) -> Reservation:
        self.require_running()
        if self.batched and self.ledger.queue and self.ledger.max_calls is None:
            self.notice("the budget cannot cover the worst case of all waiting calls, so batches are smaller")
        if self.ledger.budget == 0 and not self.meter.priced:
            raise self.stop(self.ledger.refusal(math.inf), None)
        try:
            return await self.ledger.reserve(partial(self.meter.reservation, call.request, self.batched))
        except Suspended as refusal:
            raise self.stop(str(refusal), None) from None

    async def _send(self, call: PendingCall) -> Reply:
        self.require_running()
        call.record(Sent(key=call.key, usd=call.worst))
        self.ledger.unflushed.add(call.journal.path)
        started = time.monotonic()
        answered = self.limiter.answered
        try:
            reply = await call.provider.complete(call.request)
        except Quit as reason:  # like a budget that is reached, this is no fault of the run
            raise self.stop(str(reason), None) from None
        except Fault as fault:
            if fault.timed_out:
                self.limiter.back_off(self.limiter.answered - answered)
            elif fault.crowded:
                self.limiter.back_off()
            raise
        self.limiter.succeeded(promptly=time.monotonic() - started < self.timeout / 2)
        return reply

    async def _pay(
        self,
        call: PendingCall,
        held: Reservation,
        get: Callable[[PendingCall], Awaitable[Reply]],
        batched: bool = False,
    ) -> Call:
        """Get a reply and journal what came of it. However this ends, the ledger counts what the journal holds."""
        request = call.request
        call.worst = held.worst
        started = time.monotonic()
        try:
            reply = await get(call)
            self.last_success = time.monotonic()
            cost = self.meter.cost(reply, request, batched)
            setting = self._setting(request.reasoning)
            first = self.ledger.served[setting] = self.ledger.served.get(setting) or reply.served
            answer = Call(
                **vars(reply),
                key=call.key,
                prompt=request.prompt,
                max_tokens=request.max_tokens,
                other_model=bool(reply.served) and reply.served != first,
                host=self.host,
                seconds=round(self.last_success - started, 3),
                usd=cost.known,
                possible_usd=cost.possible,
                priced=self.meter.priced or bool(cost.known),
                prompt_cut=self.truncated(len(request.prompt), reply),
            )
            call.record(answer)
            self.ledger.unflushed.add(call.journal.path)
            self.progress.calls += 1
            self.meter.learn(answer)
            self._inspect(answer, first, economy=batched or self.flex)
            return answer
        except Fault as fault:
            call.record(Failed(key=call.key, error=str(fault), maybe_billed=fault.maybe_billed))
            raise
        finally:
            self.ledger.settle(held, spending(call.records))

    def _inspect(self, call: Call, first: str | None, economy: bool) -> None:
        """Act on what a recorded reply shows of the server. `first` is the model that its setting began with."""
        if call.other_model:
            raise self.stop(
                f"{call.served} answered, where {first} did before, so the reply was not used. Run again once "
                "the first answers. To measure the new one, ask for it by its name, or give the study another name"
            )
        if self.meter.unlisted(call):
            self.stop(
                f"{call.served} answered, and no price is known for it. To go on, give it price = [input, output] "
                "in dollars per million tokens (--price with measure)"
            )
        elif call.tier in PREMIUM and not self.model.name.endswith(":nitro"):  # which asks OpenRouter for it
            self.stop(
                f"the server answers in the dearer tier {call.tier}. To go on, make the standard tier the default "
                "of the account, project or gateway"
            )
        elif economy and call.tier and call.tier not in HALF_PRICE:
            self.stop("the server answers at full price. To accept that, run without --economy")
        if call.prompt_cut:
            raise self.stop(
                f"the server cut a prompt of {len(call.prompt):,} characters to {call.input_tokens:,} tokens, so "
                "the reply was not used. Give it a longer context, such as 16384 (OLLAMA_CONTEXT_LENGTH for "
                "Ollama, --ctx-size for llama.cpp, --max-model-len for vLLM), and run again",
                "context",
            )
