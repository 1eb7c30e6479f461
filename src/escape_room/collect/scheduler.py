"""Plays many runs at once, on an event loop in a thread of its own, so that it works in notebooks too."""

import asyncio
import gc
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from ..errors import EscapeRoomError
from ..store.games import Game
from ..store.journal import flush
from ..store.records import Stalled
from ..store.shelf import Shelf
from ..study.players import Model
from .design import Run
from .ledger import Ledger, Suspended
from .limiter import Limiter
from .line import Line, in_waves
from .play import Match, play_offline
from .progress import Tally

TICK = 1  # seconds between flushes, and between updates of the display
GC_THRESHOLD = 50_000  # at Python's 700, scanning the calls in flight takes a sixth of the CPU time
GRACE = 10  # seconds that calls in flight get to land after an interrupt


class Scheduler:
    def __init__(
        self,
        folder: Path,
        ledger: Ledger,
        tally: Tally,
        concurrency: int,
        retries: int,
        timeout: float,
        economy: bool = False,
    ) -> None:
        self.folder, self.ledger, self.tally = folder, ledger, tally
        self.concurrency, self.retries, self.timeout = concurrency, retries, timeout
        self.economy = economy
        self.shelf = Shelf(folder)
        self.lines: dict[Model, Line] = {}
        self.halted = False
        self.error: BaseException | None = None

    def play(self, runs: Sequence[Run], tick: Callable[[], None] = lambda: None) -> None:
        """Return when every run is finished or suspended."""
        loop, done = asyncio.new_event_loop(), threading.Event()
        main = loop.create_task(self._play_all(runs))

        def work() -> None:
            usual = gc.get_threshold()
            gc.set_threshold(GC_THRESHOLD)
            try:
                with suppress(asyncio.CancelledError):
                    loop.run_until_complete(main)
                loop.run_until_complete(loop.shutdown_default_executor())
            except BaseException as error:
                self.error = error
            finally:
                gc.set_threshold(*usual)
                done.set()

        threading.Thread(target=work, daemon=True).start()
        try:
            while not done.wait(TICK):
                self._flush()
                tick()
        except BaseException:
            self.halted = True
            loop.call_soon_threadsafe(self._halt, None)
            if self.ledger.in_flight:
                self.tally.notice(
                    f"Interrupted. Calls in flight get {GRACE} s to land; interrupt again to drop them."
                )
                tick()
            with suppress(KeyboardInterrupt):
                done.wait(GRACE)
            loop.call_soon_threadsafe(lambda: [task.cancel() for task in asyncio.all_tasks()])
            done.wait(GRACE)
            raise
        finally:
            if done.is_set():
                loop.close()
            self._flush()
        if self.error:
            raise self.error

    def _flush(self) -> None:
        """One flush per journal and tick, off the loop. One per call would double a call's CPU time."""
        for _ in range(len(self.ledger.unflushed)):
            flush(self.ledger.unflushed.pop())

    async def _play_all(self, runs: Sequence[Run]) -> None:
        limiters: dict[object, Limiter] = {}
        queues: dict[str, deque[Run]] = {}
        for run in sorted(runs, key=lambda run: -run.cell.games):  # the longest chains start first
            queues.setdefault(run.cell.team, deque()).append(run)
            for model in run.cell.live:
                if model not in self.lines:
                    service = (model.provider, model.endpoint)
                    limiter = limiters.setdefault(service, Limiter(self.concurrency))
                    self.lines[model] = Line(
                        model, self.retries, self.timeout, limiter, self.ledger, self.tally, self.economy
                    )
        # A bounded number of open runs keeps memory flat, and a spent budget leaves whole runs behind.
        workers = [self._work(queue) for queue in queues.values() for _ in range(self._width(queue))]
        try:
            await asyncio.gather(*workers)
        finally:
            for line in self.lines.values():
                if line.provider:
                    await line.provider.close()

    def _width(self, queue: deque[Run]) -> int:
        """How many of a team's runs are open at once."""
        live = queue[0].cell.live
        if any(in_waves(model, self.economy) for model in live):
            return len(queue)
        return min(len(queue), self.concurrency) if live else 1

    async def _work(self, queue: deque[Run]) -> None:
        while queue and not self.halted:
            run = queue.popleft()
            if any(self.lines[model].stopped.is_set() for model in run.cell.live):
                continue
            try:
                await self._play(run)
                self.tally.runs += 1
            except Suspended as reason:
                if not any(self.lines[model].stopped.is_set() for model in run.cell.live):
                    self.tally.problem(f"{run.cell.model}: runs are suspended: {reason}")
            except EscapeRoomError as error:  # the user's agent is at fault, and would be again
                self.tally.problem(f"{run.cell.team} stopped: {error}")
                queue.clear()
            except OSError as error:
                self.tally.problem(
                    f"Cannot write to {self.folder}: {error.strerror}. Mend that and run again"
                )
                self._halt(None)
            except Exception as error:
                self._halt(error)
            await asyncio.sleep(0)

    async def _play(self, run: Run) -> None:
        journal = self.shelf.journal(run.id)
        recorded = {game.number: game for game in journal.played()}
        header = [] if journal.header else [run.header()]
        self.tally.games += len(recorded)
        if not run.cell.live:
            games = play_offline(run, recorded)
            journal.append(*header, *games)
            self.tally.games += len(games)
            return

        def finished(game: Game) -> None:
            journal.append(game)
            self.tally.games += 1

        if header:
            journal.append(*header)
        askers = {model: self.lines[model].asker(journal, run.cell.players) for model in set(run.cell.live)}
        try:
            await Match(run, askers.__getitem__).play(recorded, finished)
        except Suspended as reason:
            if reason.cause:
                journal.append(Stalled(cause=reason.cause, reason=str(reason)))
            raise

    def _halt(self, error: BaseException | None) -> None:
        self.halted = True
        self.error = self.error or error
        for line in self.lines.values():
            line.stop("halted", None, quietly=True)
