"""The way to one model: recorded replies first, then paid calls with retries, each written before use."""

import asyncio
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, replace
from functools import cache

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_exponential_jitter

from .. import providers
from ..agents.llm import Ask
from ..errors import EscapeRoomError
from ..providers.base import Fault, Provider, Reply, Request
from ..store.journal import Journal, Place
from ..store.records import Call, Cause, Failed, Key, Sent, Stalled
from ..study.players import Model
from .context import ContextWatch, advice
from .ledger import Ledger, Suspended
from .limiter import Limiter
from .prices import FREE, price
from .progress import Tally
from .usable import ReplyWatch

FIRST_WAIT = 0.5
BACKOFF_GROWTH = 60  # the longest backoff over the first
PATIENCE = 5  # refusals for load that use up one retry. Seven retries then last a quarter of an hour
LONGEST_WAIT = 3600  # a server that asks for more suspends the model
CHARS_PER_TOKEN = 4
TYPICAL_OUTPUT = 500  # tokens, until the model has shown its own
THINKING_ROOM = 4  # times the default room, for a model behind a base URL that turns out to think
TRIAL_CALLS = 3  # at once, when a model that was stopped as hopeless is tried again
_REPLY = [field.name for field in fields(Reply)]


@cache
def rerouted(asked: str, served: str | None) -> bool:
    """Whether another model answered. A dated snapshot of the same name is the same model."""
    asked, served = (name.lower().removeprefix("models/") for name in (asked, served or asked))
    if asked.endswith("-latest") and set(asked.split("-")[:-1]) <= set(served.split("-")):
        return False  # an alias, such as gemini-flash-latest for gemini-3.5-flash
    return not re.fullmatch(
        re.escape(asked.removesuffix("-latest")) + r"([-@][\d-]{3,10}|[-:]latest)?", served
    )


def _fault(state: RetryCallState) -> Fault:
    fault = state.outcome.exception() if state.outcome else None
    assert isinstance(fault, Fault)
    return fault


def _wait(state: RetryCallState) -> float:
    backoff = wait_exponential_jitter(FIRST_WAIT, FIRST_WAIT * BACKOFF_GROWTH, jitter=FIRST_WAIT)
    return max(backoff(state), _fault(state).wait)


def _thinks(reply: Reply) -> bool:
    """Whether a reply shows thinking, or was cut off before any answer began."""
    unbegun = reply.stop == "length" and (not reply.text.strip() or "think" in reply.text[:20].lower())
    return bool(reply.thinking) or unbegun


def require_economy(model: Model) -> None:
    """Raise an EscapeRoomError if this model has no half-price route. A free model needs none."""
    if price(model) == FREE:
        return
    if not providers.PROVIDERS[model.provider].economy:
        why = f"the provider {model.provider} offers none"
    elif model.base_url:
        why = "it has its own base URL, and only OpenAI, Anthropic and Gemini themselves offer one"
    else:
        return
    raise EscapeRoomError(
        f"economy: {model.title} has no half-price route: {why}. Nothing was spent. Run without --economy, or "
        "leave this model out."
    )


def in_waves(model: Model, economy: bool) -> bool:
    """Whether its calls go in batches, for which all its runs must be open at once."""
    if not economy or not model.live or model.base_url:
        return False
    return providers.PROVIDERS[model.provider].economy == "batch"


class Line:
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
        self.model, self.retries, self.timeout = model, retries, timeout
        self.limiter, self.ledger, self.tally = limiter, ledger, tally
        self.host = model.host
        self.stopped = asyncio.Event()
        self.reason = ""
        self.cause: Cause | None = None
        self.last_success = 0.0
        self.typical_output = float(TYPICAL_OUTPUT)
        self.context, self.replies = ContextWatch(), ReplyWatch()
        self.may_widen = bool(model.base_url) and model.max_tokens is None
        self.thinks = model.effort(verifying=False) not in (None, "none", 0)
        self.provider: Provider | None = None
        try:
            self.provider = providers.connect(model.address, timeout)
            for verifying in (False, True):
                self.provider.require_settings(model.effort(verifying), model.room)
        except Fault as fault:
            self.stop(str(fault), "fault")

    def stop(self, reason: str, cause: Cause | None, quietly: bool = False) -> None:
        if not self.stopped.is_set():
            self.reason, self.cause = reason, cause
            self.stopped.set()
            if not quietly:
                where = f" (at {self.model.base_url})" if self.model.base_url else ""
                self.tally.problem(f"{self.model.title} stopped: {reason}{where}")

    def asker(self, journal: Journal, players: Mapping[str, Model]) -> Ask:
        """Replies are found again by their place in the run. The prompt must match, but never suffices."""
        recorded = self._reusable(journal, players)
        latest: dict[Key, Reply] = {}  # of questions that were asked again
        if any(isinstance(each, Stalled) and each.cause == "hopeless" for each in journal.traffic):
            self.limiter.narrow(TRIAL_CALLS)

        async def ask(key: Key, request: Request) -> Reply:
            if key.attempt:
                self.replies.asked_again(key)
            matches = (each.call for each in recorded.get(key, ()) if journal.prompt(each) == request.prompt)
            if call := next(matches, None):
                reply = Reply(**{name: getattr(call, name) for name in _REPLY})
            else:
                reply = await self._insist(journal, key, request)
            before = None
            if key.attempt:
                before, latest[key] = latest.pop(key._replace(attempt=key.attempt - 1), None), reply
            # Old replies count, but only a new one stops the model: its server may have been mended.
            if (reason := self.replies.hopeless(key, reply, before)) and not call:
                self.stop(reason, "hopeless")
            return reply

        return ask

    def _reusable(self, journal: Journal, players: Mapping[str, Model]) -> dict[Key, list[Place]]:
        """This model's recorded calls, less those whose prompt was cut."""
        own = [place for place in journal.answered() if players.get(place.call.key.seat) == self.model]
        limits = {
            call.input_tokens
            for call, _, length in own
            if call.prompt_cut or self._cut(length, call.input_tokens, call.cached_tokens)
        }
        found: dict[Key, list[Place]] = {}
        for place in reversed(own):
            if place.call.input_tokens not in limits:
                found.setdefault(place.call.key, []).append(place)
        return found

    def _cut(self, length: int, tokens: int | None, cached: int) -> bool:
        """The providers' own services refuse a prompt that is too long, and never cut it."""
        return self.host is not None and self.context.cut(length, tokens, cached)

    async def _insist(self, journal: Journal, key: Key, request: Request) -> Reply:
        """Nearly every call succeeds at once, so only a fault sets up the retries."""
        try:
            return await self._try(journal, key, request, urgent=key.attempt > 0)
        except Fault as fault:
            first = fault
        faults: list[Fault] = []

        async def again() -> Reply:
            if not faults:
                raise first
            return await self._try(journal, key, request, urgent=True)

        def judge(state: RetryCallState) -> None:
            faults.append(_fault(state))
            self._judge(faults, state.start_time)

        retrying = AsyncRetrying(
            retry=retry_if_exception_type(Fault), wait=_wait, before_sleep=judge, sleep=self._pause
        )
        return await retrying(again)

    async def _try(self, journal: Journal, key: Key, request: Request, urgent: bool) -> Reply:
        widened = self.may_widen and self.thinks
        wanted = replace(request, max_tokens=request.max_tokens * THINKING_ROOM) if widened else request
        try:
            return await self._send(journal, key, wanted, urgent)
        except Fault as fault:
            if fault.status not in (400, 422) or wanted.max_tokens <= self.model.room:
                raise
        # The model has no more room to give.
        if widened and request.max_tokens == self.model.room:
            self.may_widen = False
        return await self._send(journal, key, replace(request, max_tokens=self.model.room), urgent)

    def _judge(self, faults: list[Fault], since: float) -> None:
        """After a call's latest fault: stop the model, suspend the run, or let the call be tried again."""
        fault, longest = faults[-1], FIRST_WAIT * BACKOFF_GROWTH
        brief = sum(each.crowded and each.wait <= longest for each in faults)
        used = len(faults) - brief + brief / PATIENCE
        if fault.lasting:
            self.stop(str(fault), "context" if fault.overflow else "fault")
        elif fault.wait > LONGEST_WAIT:
            self.stop(f"the server asks for a wait of {fault.wait / 3600:.1f} hours ({fault})", "fault")
        elif used <= self.retries:
            self.tally.retry(f"{self.model.title}: {fault}")
            if brief == PATIENCE or fault.wait > longest:
                self.tally.notice(
                    f"{self.model.title}: the server is busy or limits the rate (HTTP {fault.status}). Waiting "
                    "for it. An interrupt loses nothing"
                )
        elif self.last_success >= since or not self.retries:
            raise Suspended(f"a call failed {len(faults)} times ({fault})", "fault")
        else:
            self.stop(f"no call got through in {len(faults)} tries ({fault})", "fault")

    async def _pause(self, seconds: float) -> None:
        self.tally.waiting += 1
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.stopped.wait(), seconds)
        finally:
            self.tally.waiting -= 1

    async def _send(self, journal: Journal, key: Key, request: Request, urgent: bool) -> Reply:
        self._require_open()
        await self.limiter.acquire(urgent)
        try:
            self._require_open()
            most_tokens = len(request.prompt.encode(errors="replace")) + 50
            worst = self._cost(most_tokens, request.max_tokens)
            try:
                await self.ledger.reserve(worst)
            except Suspended as refusal:
                self.stop(str(refusal), None)
                raise
            return await self._call(journal, key, request, worst)
        finally:
            self.limiter.release()

    async def _call(self, journal: Journal, key: Key, request: Request, worst: float) -> Reply:
        prompt_tokens = len(request.prompt) / CHARS_PER_TOKEN
        likely = self._cost(prompt_tokens, min(self.typical_output, request.max_tokens))
        dollars = None
        try:
            self._require_open()
            assert self.provider
            journal.append(Sent(key=key, usd=likely))
            dollars, started, answered = likely, time.monotonic(), self.limiter.answered
            try:
                reply = await self.provider.complete(request)
            except Fault as fault:
                dollars = likely if fault.maybe_billed else None
                if fault.crowded:
                    self.limiter.back_off()
                elif fault.timed_out:
                    self.limiter.timed_out(self.limiter.answered - answered)
                journal.append(Failed(key=key, error=str(fault), maybe_billed=fault.maybe_billed))
                raise
            self.last_success = time.monotonic()
            self.limiter.answered += 1
            if self.last_success - started < self.timeout / 2:  # else a longer queue would time out
                self.limiter.recover()
            self.thinks = self.thinks or _thinks(reply)
            cut = self._cut(len(request.prompt), reply.input_tokens, reply.cached_tokens)
            # Without usage, a call counts at its worst, so that the cap still holds.
            output = request.max_tokens if reply.output_tokens is None else reply.output_tokens
            dollars = self._cost(reply.input_tokens or prompt_tokens, output, reply.cached_tokens)
            self.typical_output += (output - self.typical_output) / 20
            other = rerouted(self.model.name, reply.served)
            if other:
                self.tally.notice(
                    f"{self.model.title}: asked for {self.model.name}, but {reply.served} answered"
                )
            journal.append(
                Call(
                    key=key,
                    prompt=request.prompt,
                    max_tokens=request.max_tokens,
                    **{name: getattr(reply, name) for name in _REPLY},
                    rerouted=other,
                    host=self.host,
                    seconds=round(self.last_success - started, 3),
                    usd=dollars,
                    priced=price(self.model) is not None,
                    prompt_cut=cut,
                )
            )
            self.ledger.unflushed.add(journal.path)
            self.tally.calls += 1
            if cut:
                self.stop(advice(len(request.prompt), reply.input_tokens), "context")
                raise Suspended(self.reason, "context")
            return reply
        finally:
            self.ledger.settle(worst, dollars)
            self.tally.dollars = self.ledger.dollars

    def _cost(self, input_tokens: float, output_tokens: float, cached_tokens: float = 0) -> float:
        return (price(self.model, input_tokens) or FREE).of(input_tokens, output_tokens, cached_tokens)

    def _require_open(self) -> None:
        if self.stopped.is_set():
            raise Suspended(self.reason, self.cause)
