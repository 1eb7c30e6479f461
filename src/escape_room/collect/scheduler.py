"""Plays many runs at once, on an event loop in a thread of its own, so that it works in notebooks too."""

import asyncio
import gc
import threading
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import EscapeRoomError
from ..llm import Query
from ..match import PlayLoop
from ..providers import human
from ..providers.base import Reply
from ..records import Game
from ..store.folder import RunFolder
from ..store.format import Stalled
from ..store.journal import Journal, flush
from ..study.layout import Run
from ..study.models import Model
from .client import ModelClient
from .forecast import Forecast
from .ledger import Ledger, Suspended
from .limiter import Limiter
from .progress import Tally
from .rationing import Rationing
from .seat_client import SeatClient

TICK = 1  # seconds between flushes, and between updates of the display
GC_THRESHOLD = 50_000  # at Python's 700, scanning the calls in flight takes a sixth of the CPU time
GRACE = 10  # seconds that calls in flight get to land after an interrupt


@dataclass
class Turn:
    """An open run. It pauses while the cap is unlikely to finish it."""

    run: Run
    go: asyncio.Event = field(default_factory=asyncio.Event)


class _Rationed(SeatClient):
    """A seat's client, which waits while its run is paused."""

    def __init__(self, scheduler: "Scheduler", turn: Turn, journal: Journal, seat: str) -> None:
        super().__init__(scheduler.clients[turn.run.cell.players[seat]], journal, seat)
        self.scheduler, self.turn, self.known = scheduler, turn, set(journal.places)
        self.may_be_batched = (
            len(journal.games) + 1 if journal.traffic and scheduler._in_waves(turn.run) else 0
        )

    async def reply(self, query: Query) -> Reply:
        if not self.turn.go.is_set() and query.key.game > self.may_be_batched:
            await self.turn.go.wait()
        reply = await super().reply(query)
        if query.key not in self.known:
            self.scheduler.rationing.answered(self.turn.run, self.client.model, query.key, reply)
            if self.scheduler.rationing.stale:
                self.scheduler.news.set()
        return reply


class Scheduler:
    rationing: Rationing

    def __init__(
        self,
        folder: Path,
        ledger: Ledger,
        tally: Tally,
        concurrency: int,
        retries: int,
        timeout: float,
        forecast: Forecast,
    ) -> None:
        self.folder, self.ledger, self.tally = folder, ledger, tally
        self.concurrency, self.retries, self.timeout = concurrency, retries, timeout
        self.forecast = forecast
        self.shelf = RunFolder(folder)
        self.clients: dict[Model, ModelClient] = {}
        self.open: dict[str, Turn] = {}
        self.funded: set[str] = set()
        self.active: Counter[str] = Counter()  # open runs that are not paused, by team
        self.parents: dict[str, str] = {}  # of the runs that wait for another
        self.released = False  # whether such a wait has ended since the last plan
        self.failed: set[str] = set()  # teams
        self.news = asyncio.Event()
        self.halted = False
        self.error: BaseException | None = None

    def play(self, runs: Sequence[Run], tick: Callable[[], None] = lambda: None) -> None:
        """Return when every run is finished, suspended or beyond the cap."""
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

        attended = any(run.cell.human for run in runs)
        threading.Thread(target=work, daemon=True).start()
        try:
            while not (human.attend(done) if attended else done.wait(TICK)):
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
        for model in dict.fromkeys(model for run in runs for model in run.cell.live):
            most = 1 if model.human else self.concurrency
            limiter = limiters.setdefault((model.provider, model.endpoint), Limiter(most))
            self.clients[model] = ModelClient(
                model, self.retries, self.timeout, limiter, self.ledger, self.tally, self.forecast.economy
            )
        live = [run for run in runs if run.cell.live]
        self.parents = {run.id: parent.id for run in live if (parent := run.parent)}
        self.rationing = Rationing(live, self.forecast, self.ledger, self._reserve)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._play_offline([run for run in runs if not run.cell.live]))
                try:
                    await self._dispatch(tasks)
                except Exception as error:  # or the paused runs would wait for ever
                    self._halt(error)
        finally:
            for client in self.clients.values():
                await client.close()

    async def _play_offline(self, runs: Sequence[Run]) -> None:
        for run in runs:
            if not self._stopped(run):
                await self._attempt(run)
                await asyncio.sleep(0)

    async def _dispatch(self, tasks: asyncio.TaskGroup) -> None:
        """Open live runs as the cap allows. Their number is bounded, which keeps memory flat."""
        ready: dict[str, deque[Run]] = {}
        while not self.halted:
            self.news.clear()
            if self.rationing.stale or self.released or not (self.active.total() or any(ready.values())):
                ready = self._plan()
                if not self.open and not ready:
                    if self.rationing.order:
                        self.tally.problem(self.rationing.shortfall())
                    return
            for queue in ready.values():
                while queue and self._has_room(queue[0]):
                    tasks.create_task(self._play_open(self._open(queue.popleft())))
            await self.news.wait()

    def _has_room(self, run: Run) -> bool:
        if run.cell.human:  # a person plays one run at a time
            return not any(turn.run.cell.human and turn.go.is_set() for turn in self.open.values())
        return self.active[run.cell.team] < self.concurrency or self._in_waves(run)

    def _plan(self) -> dict[str, deque[Run]]:
        """Pause or resume the open runs, and return by team those that may be opened."""
        if self.failed or any(client.stopped for client in self.clients.values()):
            for run in list(self.rationing.order.values()):
                if run.id not in self.open and self._stopped(run):
                    self.rationing.close(run)
        funded, self.released = self.rationing.plan(), False
        self.funded = {run.id for run in funded}
        for turn in self.open.values():
            self._let(turn, turn.run.id in self.funded or self._stopped(turn.run))
        if self.rationing.ample:
            funded.sort(key=lambda run: -run.cell.design.games)  # the longest chains start first
        else:  # a batch that was sent is paid for, so its run must collect it even if it then pauses
            begun = (self.rationing.order.get(run_id) for run_id in self.forecast.begun)
            funded += [run for run in begun if run and run.id not in self.funded and self._in_waves(run)]
        ready: dict[str, deque[Run]] = {}
        for run in funded:
            if run.id not in self.open and self.parents.get(run.id) not in self.rationing.order:
                ready.setdefault(run.cell.team, deque()).append(run)
        return ready

    def _open(self, run: Run) -> Turn:
        turn = self.open[run.id] = Turn(run)
        self.rationing.begin(run)
        self._let(turn, run.id in self.funded)
        return turn

    def _let(self, turn: Turn, go: bool) -> None:
        if go and not turn.go.is_set():
            turn.go.set()
            self.active[turn.run.cell.team] += 1
        elif not go and turn.go.is_set():
            turn.go.clear()
            self.active[turn.run.cell.team] -= 1

    async def _play_open(self, turn: Turn) -> None:
        try:
            if not self._stopped(turn.run):
                await self._attempt(turn.run)
        finally:
            self._let(self.open.pop(turn.run.id), False)
            self.rationing.close(turn.run)
            self.released = self.released or turn.run.id in self.parents.values()
            self.news.set()

    async def _attempt(self, run: Run) -> None:
        try:
            await self._play(run)
            self.tally.runs += 1
        except Suspended as reason:
            if not self._stopped(run):
                self.tally.problem(f"{run.cell.model}: runs are suspended: {reason}")
        except EscapeRoomError as error:  # the user's agent is at fault, and would be again
            self.tally.problem(f"{run.cell.team} stopped: {error}")
            self.failed.add(run.cell.team)
        except OSError as error:
            self.tally.problem(f"Cannot write to {self.folder}: {error.strerror}. Mend that and run again")
            self._halt(None)
        except Exception as error:
            self._halt(error)

    async def _play(self, waiting: Run) -> None:
        if not (run := waiting.with_inheritance(self.shelf)):
            raise Suspended("the runs that they derive from are not finished", None)
        journal = self.shelf.journal(run.id)
        recorded = {game.number: game for game in journal.played()}
        header = [] if journal.header else [run.header()]
        self.tally.games += len(recorded)
        if not run.cell.live:
            games = run.play_offline(recorded)
            journal.append(*header, *games)
            self.tally.games += len(games)
            return

        def finished(game: Game) -> None:
            journal.append(game)
            if game.number > run.cell.design.shared:
                self.rationing.played(run)
            self.tally.games += 1

        if header:
            journal.append(*header)
        for number in sorted(run.shared.keys() - recorded.keys()):
            finished(run.shared[number])
        try:
            match = run.match(lambda seat: _Rationed(self, self.open[run.id], journal, seat))
            await PlayLoop(match).play(run.shared | recorded, finished)
        except Suspended as reason:
            if reason.cause:
                journal.append(Stalled(cause=reason.cause, reason=str(reason)))
            raise

    def _reserve(self, run: Run) -> float:
        """The most that one of a run's calls can cost."""
        return max(
            self.clients[model].worst_cost(self.forecast.longest_prompt(run.cell, model))
            for model in set(run.cell.live)
        )

    def _in_waves(self, run: Run) -> bool:
        return any(self.clients[model].batched for model in run.cell.live)

    def _stopped(self, run: Run) -> bool:
        if self.halted or run.cell.team in self.failed:
            return True
        return any(self.clients[model].stopped for model in run.cell.live)

    def _halt(self, error: BaseException | None) -> None:
        self.halted = True
        self.error = self.error or error
        for client in self.clients.values():
            client.stop("halted", None, quietly=True)
        for turn in self.open.values():
            self._let(turn, True)
        self.news.set()
