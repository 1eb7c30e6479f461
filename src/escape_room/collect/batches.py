"""One model's calls in batches. Each wave holds all the calls that are waiting, and outlives this process."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

from ..providers.base import BatchProvider, Fault, Provider, Reply, Request
from ..records import Key, digest
from ..store.format import Batch, Queued
from ..store.journal import Journal, flush
from .gate import Gate
from .ledger import Suspended
from .retries import Retries

MOST_CALLS, MOST_CHARACTERS = 50_000, 40_000_000  # in one wave, well within the provider's limits
QUIET_TURNS = 30  # of the event loop without a new call, after which every run is waiting
FIRST_POLL, LAST_POLL, POLL_GROWTH = 0.1, 120, 1.5  # the waits are in units of the first wait of a retry
Results = dict[str, Reply | Fault]
T = TypeVar("T")


class _NotFound(Exception):
    """The provider has no such batch, or no list of them."""


@dataclass
class Order:
    """One call, from when its cost is set aside until it is settled."""

    journal: Journal
    key: Key
    request: Request
    provider: Provider | None = None  # of the seat that asks
    worst: float = 0
    out: bool = False  # whether the provider may have it

    @property
    def digest(self) -> str:
        assert self.journal.header
        return digest(self.journal.header.run, self.key, self.request.prompt, self.request.max_tokens)


@dataclass
class Wave:
    name: str
    size: int
    time: float
    batch: Batch | None = None
    journals: dict[int, Journal] = field(default_factory=dict)  # the open ones that have a call in it
    results: asyncio.Task[Results] | None = None


class Waves:
    def __init__(self, provider: BatchProvider, gate: Gate, retries: Retries) -> None:
        self.provider, self.gate, self.retries, self.tally = provider, gate, retries, gate.tally
        self.waiting: list[tuple[Order, asyncio.Future[Reply | Fault]]] = []
        self.sender: asyncio.Task[None] | None = None
        self.stored: dict[str, Wave] = {}  # those that an earlier process sent
        self.seen: set[str] = set()  # the ids of batches whose wave is known

    async def ask(self, order: Order) -> Reply | Fault:
        """Put a call in the next wave."""
        outcome: asyncio.Future[Reply | Fault] = asyncio.get_running_loop().create_future()
        self.waiting.append((order, outcome))
        if not self.sender or self.sender.done():
            self.sender = asyncio.create_task(self._send_all())
        return await outcome

    async def stored_results(self, journal: Journal, queued: Queued) -> Results:
        """Wait for a wave that an earlier process sent."""
        wave = self.stored.setdefault(queued.wave, Wave(queued.wave, queued.size, queued.time))
        wave.journals[id(journal)] = journal
        for record in journal.traffic:
            if isinstance(record, Batch):
                self.seen.add(record.id)
                if record.wave == wave.name and not (wave.batch and wave.batch.missing):
                    wave.batch = record
        if not wave.results:
            self.gate.notice("collecting a batch that was sent earlier")
            wave.results = asyncio.create_task(self._collect(wave))
        return await wave.results

    async def _send_all(self) -> None:
        refusals = 0
        while self.waiting:
            await asyncio.gather(
                *(w.results for w in self.stored.values() if w.results), return_exceptions=True
            )
            taken = await self._gather()
            try:
                self.gate.require_open()
                results = await self._send([order for order, _ in taken])
            except Exception as error:  # each call's own run deals with it
                for _, outcome in taken:
                    outcome.set_exception(error)
                if isinstance(error, Fault):
                    backoff = min(self.retries.first_wait * 2**refusals, self.retries.longest)
                    refusals += 1
                    await self.gate.pause(max(backoff, error.wait))
            else:
                refusals = 0
                for (_, outcome), result in zip(taken, results, strict=True):
                    outcome.set_result(result)

    async def _gather(self) -> list[tuple[Order, asyncio.Future[Reply | Fault]]]:
        """Let every run play on until it waits for a reply, and take as many calls as a batch holds."""
        count = None
        while count != len(self.waiting):
            count = len(self.waiting)
            await asyncio.sleep(self.retries.first_wait * FIRST_POLL)
            for _ in range(QUIET_TURNS):
                await asyncio.sleep(0)
        size = characters = 0
        while size < min(len(self.waiting), MOST_CALLS) and characters < MOST_CHARACTERS:
            characters += len(self.waiting[size][0].request.prompt)
            size += 1
        taken, self.waiting = self.waiting[:size], self.waiting[size:]
        return taken

    async def _send(self, orders: Sequence[Order]) -> list[Reply | Fault]:
        wave, host = Wave(secrets.token_hex(8), len(orders), round(time.time())), self.gate.model.host
        requests = {}
        for order in orders:
            queued = Queued(
                key=order.key,
                usd=order.worst,
                host=host,
                wave=wave.name,
                size=wave.size,
                time=wave.time,
                request=order.digest,
            )
            order.journal.append(queued)
            order.out = True
            wave.journals[id(order.journal)] = order.journal
            requests[queued.item] = order.request
        await _flush(wave)
        try:
            await self._record(wave, await self.provider.submit(requests))
        except Fault as fault:
            if not fault.maybe_billed:
                raise
            self.gate.notice(f"no answer came when a batch was sent ({fault}). Looking for it")
        results = await self._collect(wave)
        return [result_of(results, item) for item in requests]

    async def _record(self, wave: Wave, batch: str, missing: bool = False) -> None:
        wave.batch = Batch(wave=wave.name, id=batch, missing=missing)
        self.seen.add(batch)
        for journal in wave.journals.values():
            journal.append(wave.batch)
        await _flush(wave)

    async def _collect(self, wave: Wave) -> Results:
        """A `Fault` closes all the wave's calls. After `Suspended`, they are still to be collected."""
        self.tally.waves += 1
        self.tally.batched += wave.size
        try:
            return await (self._fetch(wave, wave.batch) if wave.batch else self._find(wave))
        except Suspended:
            self.gate.notice("a batch is left with the provider. The same command collects it")
            raise
        finally:
            self.tally.batched -= wave.size

    async def _fetch(self, wave: Wave, batch: Batch) -> Results:
        with suppress(_NotFound):
            return await self._await(batch.id)
        problem = f"the provider has no batch {batch.id} under this key"
        if batch.missing:
            raise Fault(problem)
        await self._record(wave, batch.id, missing=True)
        self.gate.stop(
            f"{problem}. Run again with the key that sent it. If it is missing then too, its calls are asked anew, "
            "and count twice against the budget",
            "fault",
        )
        raise Suspended(self.gate.reason, "fault")

    async def _find(self, wave: Wave) -> Results:
        """A batch carries no label, so one whose id never reached us is known only by its size and its results."""
        tried: set[str] = set()
        for pause in (0, self.retries.longest):  # it may still have been on its way
            await self.gate.pause(pause)
            try:
                listed = await self._read(lambda: self.provider.batches(wave.size, wave.time))
            except _NotFound:
                self.gate.notice("the provider lists no batches, so a lost one counts as possibly spent")
                raise Fault("a batch may have been made, but cannot be found") from None
            for batch in [each for each in listed if each not in self.seen and each not in tried]:
                tried.add(batch)
                with suppress(_NotFound):
                    results = await self._await(batch)
                    if any(item.startswith(wave.name) for item in results):
                        await self._record(wave, batch)
                        return results
        raise Fault("a batch never reached the provider", sent=False)

    async def _await(self, batch: str) -> Results:
        pause = FIRST_POLL
        while (results := await self._read(lambda: self.provider.results(batch))) is None:
            await self.gate.pause(pause * self.retries.first_wait)
            pause = min(pause * POLL_GROWTH, LAST_POLL)
        return results

    async def _read(self, read: Callable[[], Awaitable[T]]) -> T:
        async def attempt(_: Sequence[Fault]) -> T:
            self.gate.require_open()
            try:
                return await read()
            except Fault as fault:
                if fault.status in (404, 405):
                    raise _NotFound from None
                raise

        return await self.retries.insist(attempt)


def result_of(results: Results, item: str) -> Reply | Fault:
    return results.get(item) or Fault("the batch's results leave this call out")


async def _flush(wave: Wave) -> None:
    paths = [journal.path for journal in wave.journals.values()]
    await asyncio.gather(*(asyncio.to_thread(flush, path) for path in paths))
