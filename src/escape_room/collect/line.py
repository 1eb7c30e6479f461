"""The way to one model: recorded replies first, then paid calls with retries, each written before use."""

import asyncio
import re
import time
from contextlib import suppress
from dataclasses import fields, replace
from functools import cache
from urllib.parse import urlsplit

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_exponential_jitter

from .. import providers
from ..agents.llm import Ask
from ..providers.base import Fault, Provider, Reply, Request
from ..store.journal import Journal
from ..store.records import Call, Failed, Key, Sent
from ..study.players import Model
from .ledger import Ledger, Suspended
from .limiter import Limiter
from .prices import FREE, price
from .progress import Tally

FIRST_WAIT, LONGEST_BACKOFF = 0.5, 30
LONGEST_WAIT = 3600  # a server that asks for more suspends the model
CHARS_PER_TOKEN = 4
TYPICAL_OUTPUT = 500  # tokens, until the model has shown its own
_REPLY = [field.name for field in fields(Reply)]


@cache
def rerouted(asked: str, served: str | None) -> bool:
    """Whether another model answered. A dated snapshot of the same name is the same model."""
    asked, served = (name.lower().removeprefix("models/") for name in (asked, served or asked))
    return not re.fullmatch(
        re.escape(asked.removesuffix("-latest")) + r"([-@][\d-]{3,10}|[-:]latest)?", served
    )


def _fault(state: RetryCallState) -> Fault:
    fault = state.outcome.exception() if state.outcome else None
    assert isinstance(fault, Fault)
    return fault


def _wait(state: RetryCallState) -> float:
    backoff = wait_exponential_jitter(FIRST_WAIT, LONGEST_BACKOFF, jitter=FIRST_WAIT)
    return max(backoff(state), _fault(state).wait)


class Line:
    def __init__(
        self, model: Model, retries: int, timeout: float, limiter: Limiter, ledger: Ledger, tally: Tally
    ) -> None:
        self.model, self.retries = model, retries
        self.limiter, self.ledger, self.tally = limiter, ledger, tally
        self.host = urlsplit(model.endpoint or "").netloc.rpartition("@")[2] or None
        self.stopped = asyncio.Event()
        self.reason = ""
        self.last_success = 0.0
        self.typical_output = float(TYPICAL_OUTPUT)
        self.provider: Provider | None = None
        try:
            self.provider = providers.connect(model.address, timeout)
        except Fault as fault:
            self.stop(str(fault))

    def stop(self, reason: str, quietly: bool = False) -> None:
        if not self.stopped.is_set():
            self.reason = reason
            self.stopped.set()
            if not quietly:
                where = f" (at {self.model.base_url})" if self.model.base_url else ""
                self.tally.problem(f"{self.model.title} stopped: {reason}{where}")

    def asker(self, journal: Journal) -> Ask:
        """Replies are found again by their place in the run. The prompt must match, but never suffices."""
        recorded = {(call.key, call.prompt): call for call in journal.calls}

        async def ask(key: Key, request: Request) -> Reply:
            if call := recorded.get((key, request.prompt)):
                return Reply(**{name: getattr(call, name) for name in _REPLY})
            retrying = AsyncRetrying(
                retry=retry_if_exception_type(Fault), wait=_wait, before_sleep=self._judge, sleep=self._pause
            )
            return await retrying(self._try, journal, key, request, retrying)

        return ask

    async def _try(self, journal: Journal, key: Key, request: Request, retrying: AsyncRetrying) -> Reply:
        urgent = retrying.statistics["attempt_number"] > 1
        try:
            return await self._send(journal, key, request, urgent)
        except Fault as fault:
            if fault.status != 400 or request.max_tokens <= self.model.room:
                raise
        # The model has no more room to give.
        return await self._send(journal, key, replace(request, max_tokens=self.model.room), urgent)

    def _judge(self, state: RetryCallState) -> None:
        """After a fault: stop the model, suspend the run, or let the call be tried again."""
        fault, failures = _fault(state), state.attempt_number
        if fault.lasting:
            self.stop(str(fault))
        elif fault.wait > LONGEST_WAIT:
            self.stop(f"the server asks for a wait of {fault.wait / 3600:.1f} hours ({fault})")
        elif failures <= self.retries:
            self.tally.retry(f"{self.model.title}: {fault}")
        elif self.last_success >= state.start_time or not self.retries:
            raise Suspended(f"a call failed {failures} times ({fault})")
        else:
            self.stop(f"no call got through in {failures} tries ({fault})")

    async def _pause(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.stopped.wait(), seconds)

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
                self.stop(str(refusal))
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
            dollars, started = likely, time.monotonic()
            try:
                reply = await self.provider.complete(request)
            except Fault as fault:
                dollars = likely if fault.maybe_billed else None
                if fault.crowded:
                    self.limiter.back_off()
                journal.append(Failed(key=key, error=str(fault), maybe_billed=fault.maybe_billed))
                raise
            self.last_success = time.monotonic()
            self.limiter.recover()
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
                )
            )
            self.ledger.unflushed.add(journal.path)
            self.tally.calls += 1
            return reply
        finally:
            self.ledger.settle(worst, dollars)
            self.tally.dollars = self.ledger.dollars

    def _cost(self, input_tokens: float, output_tokens: float, cached_tokens: float = 0) -> float:
        return (price(self.model, input_tokens) or FREE).of(input_tokens, output_tokens, cached_tokens)

    def _require_open(self) -> None:
        if self.stopped.is_set():
            raise Suspended(self.reason)
