"""Send one model's calls in batches, and collect the batches that an earlier process left with the provider."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from ..money.ledger import PendingCall, Suspended
from ..providers.base import Fault, Reply
from ..store.format import Batch, Queued
from ..store.journal import Journal, flush
from .retries import Retrier

MOST_CALLS = 50_000  # in one batch. Both limits are well within the provider's
MOST_CHARACTERS = 40_000_000
QUIET_TURNS = 30  # of the event loop without a new call, after which every run is waiting
FIRST_POLL = 0.1  # in units of the first wait of a retry
LAST_POLL = 120
POLL_GROWTH = 1.5
MOST_MISSES = 17  # polls that do not find a batch. They take at least a minute
BatchReplies = dict[str, Reply | Fault]
T = TypeVar("T")


@dataclass
class Submission:
    """A batch as this process knows it. Journals store its name as `wave`."""

    name: str
    size: int
    time: float
    batch: Batch | None = None  # with the provider's id, once that is known
    journals: dict[Path, Journal] = field(default_factory=dict)  # the open ones that have a call in it
    calls: dict[str, PendingCall] = field(default_factory=dict)  # by item, if this process sends it
    results: asyncio.Task[BatchReplies] | None = None
    fault: Fault | None = None  # that came in place of its id

    async def reply(self, item: str) -> Reply:
        """Wait for the batch to end, and return one call's reply or raise its fault."""
        assert self.results
        result = (await self.results).get(item) or Fault("the batch's results leave this call out")
        if isinstance(result, Fault):
            raise result
        return result

    async def flush(self) -> None:
        """Make what its journals hold survive a power cut."""
        await asyncio.gather(*(asyncio.to_thread(flush, path) for path in self.journals))


class Batcher:
    """Gathers a model's waiting calls into batches, and has one batch with the provider at a time."""

    def __init__(self, client: Retrier, provider: Any) -> None:
        """Only a provider that has `submit`, `results` and `batches` is given a call."""
        self.client = client
        self.provider = provider
        self.next: Submission | None = None  # the batch that calls may still join
        self.characters = 0  # in its prompts
        self.turn = asyncio.Lock()
        self.stored: dict[str, Submission] = {}  # those that an earlier process sent
        self.refusals: list[Fault] = []  # of the latest batches, in a row

    async def ask(self, call: PendingCall) -> Reply:
        """Put a call in the next batch, and wait for its reply."""
        if not self.next or len(self.next.calls) >= MOST_CALLS or self.characters >= MOST_CHARACTERS:
            self.next = Submission(secrets.token_hex(8), size=0, time=0)
            self.characters = 0
            self.next.results = asyncio.create_task(self._send(self.next))
        item = f"{self.next.name}-{call.digest}"
        self.next.calls[item] = call
        self.characters += len(call.request.prompt)
        return await self.next.reply(item)

    async def collect(self, queued: Queued, call: PendingCall) -> Reply:
        """Wait for the reply to a call that an earlier process put in a batch."""
        sent = self.stored.setdefault(queued.wave, Submission(queued.wave, queued.size, queued.time))
        sent.journals[call.journal.path] = call.journal
        for record in call.journal.traffic:
            if isinstance(record, Batch) and record.wave == sent.name and (record.missing or not sent.batch):
                sent.batch = record
        if not sent.results:
            self.client.notice("collecting a batch that was sent earlier")
            sent.results = asyncio.create_task(self._results(sent))
        return await sent.reply(queued.item)

    async def _send(self, new: Submission) -> BatchReplies:
        """Wait for the earlier batches, and until every run is waiting for a reply. Then submit this one."""
        async with self.turn:
            if self.refusals:
                await self.client.back_off(self.refusals)
            while new.size != len(new.calls):
                new.size = len(new.calls)
                await asyncio.sleep(self.client.first_wait * FIRST_POLL)
                for _ in range(QUIET_TURNS):
                    await asyncio.sleep(0)
            if self.next is new:
                self.next = None
            self.client.require_running()
            try:
                await self._submit(new)
                results = await self._results(new)
            except Fault as fault:
                self.refusals.append(fault)
                raise
            self.refusals.clear()
            return results

    async def _submit(self, new: Submission) -> None:
        new.time = round(time.time())
        for call in new.calls.values():
            call.record(
                Queued(
                    key=call.key,
                    usd=call.worst,
                    host=self.client.model.host,
                    wave=new.name,
                    size=new.size,
                    time=new.time,
                    request=call.digest,
                )
            )
            new.journals[call.journal.path] = call.journal
        await new.flush()
        try:
            requests = {item: call.request for item, call in new.calls.items()}
            await self._record_id(new, await self.provider.submit(requests))
        except Fault as fault:
            if not fault.maybe_billed and (fault.status or 0) < 500:  # a 529 too may come after it was made
                raise
            new.fault = fault
            self.client.notice(f"a batch may have been made despite an error ({fault}). Looking for it")

    async def _record_id(self, sent: Submission, batch: str, missing: bool = False) -> None:
        sent.batch = Batch(wave=sent.name, id=batch, missing=missing)
        for journal in sent.journals.values():
            journal.append(sent.batch)
        await sent.flush()

    async def _results(self, sent: Submission) -> BatchReplies:
        """Wait for a batch. A `Fault` closes all its calls. After `Suspended`, they are still to be collected."""
        self.client.progress.batches += 1
        self.client.progress.batched += sent.size
        try:
            return await (self._fetch(sent, sent.batch) if sent.batch else self._find(sent))
        except Suspended:
            self.client.notice("a batch is left with the provider. The same command collects it")
            raise
        finally:
            self.client.progress.batched -= sent.size

    async def _fetch(self, sent: Submission, batch: Batch) -> BatchReplies:
        with suppress(_NotFound):
            return await self._poll(batch.id)
        if batch.missing:
            raise Fault(f"the provider has no batch {batch.id} under this key")
        await self._record_id(sent, batch.id, missing=True)
        raise self.client.stop(
            f"the provider has no batch {batch.id} under this key. Run again with the key that sent it. If it is "
            "missing then too, its calls are asked anew, and count twice against the budget"
        )

    async def _find(self, sent: Submission) -> BatchReplies:
        """Look for a batch whose id never reached us. It has no label, so its size and its results must tell."""
        for pause in (0, self.client.longest_backoff):  # it may still have been on its way
            await self.client.pause(pause)
            try:
                listed = await self._read(self.provider.batches, sent.size, sent.time)
            except _NotFound:
                self.client.notice("the provider lists no batches, so a lost one counts as possibly spent")
                raise Fault("a batch may have been made, but cannot be found") from None
            for batch in listed:
                with suppress(_NotFound):
                    results = await self._poll(batch)
                    if any(item.startswith(sent.name) for item in results):
                        await self._record_id(sent, batch)
                        return results
        raise replace(sent.fault or Fault("a batch never reached the provider"), maybe_billed=False)

    async def _poll(self, batch: str) -> BatchReplies:
        """Wait for a batch's results. A new batch can be unknown to the provider for a moment."""
        pause = FIRST_POLL
        misses = 0
        while True:
            try:
                results: BatchReplies | None = await self._read(self.provider.results, batch)
                if results is not None:
                    return results
            except _NotFound:
                misses += 1
                if misses == MOST_MISSES:
                    raise
            await self.client.pause(pause * self.client.first_wait)
            pause = min(pause * POLL_GROWTH, LAST_POLL)

    async def _read(self, read: Callable[..., Awaitable[T]], *arguments: object) -> T:
        async def attempt(_: Sequence[Fault]) -> T:
            try:
                return await read(*arguments)
            except Fault as fault:
                if fault.status in (404, 405):
                    raise _NotFound from None
                raise

        return await self.client.retrying(attempt)


class _NotFound(Exception):
    """The provider has no such batch, or no list of them."""
