"""Play many runs at once, on an event loop in a thread of its own, so that it works in notebooks too."""

import asyncio
import gc
import math
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import compress

from ...errors import EscapeRoomError
from ...llm import Query
from ...match import PlayLoop, Probes
from ...records import Game, Purpose
from ..money.forecast import Forecast
from ..money.ledger import Ledger, Suspended
from ..money.rationing import Rationing
from ..players import keyboard
from ..players.person import Person
from ..providers.base import Reply
from ..store.folder import RunFolder
from ..store.format import Stalled
from ..store.journal import Journal, flush
from ..study.layout import Cell, Run
from ..study.models import Model
from .client import ModelClient
from .limiter import Limiter
from .progress import Progress
from .seat_client import SeatClient

TICK = 1  # seconds between flushes, and between updates of the display
GC_THRESHOLD = 50_000  # at Python's 700, scanning the calls in flight takes a sixth of the CPU time
GRACE = 10  # seconds that calls in flight get to land after an interrupt


def _queue(run: Run) -> str | None:
    """Return the queue in which a run waits to be opened: its team's, or the one for all runs with a person."""
    return None if run.cell.human else run.cell.team


class _Rationed(SeatClient):
    """A seat's client that waits while its run is paused, and shows each new reply to the forecast."""

    def __init__(self, scheduler: "Scheduler", run: Run, journal: Journal, seat: str) -> None:
        super().__init__(scheduler.clients[run.cell.readers[seat]], journal, seat)
        self.scheduler, self.run, self.known = scheduler, run, {each.call.key for each in journal.answered}
        self.go = scheduler.open[run.id][1]

    async def reply(self, query: Query) -> Reply:
        await self.go.wait()
        if isinstance(self.provider, Person):
            self.provider.enter(self.run, self.scheduler.planned, [*self.scheduler.rationing.order.values()])
        reply = await super().reply(query)
        if query.key not in self.known:
            self.scheduler.rationing.answered(self.run, query.key, reply)
            if self.scheduler.rationing.stale:
                self.scheduler.news.set()
        return reply


class Scheduler:
    """Open, pause and play the `runs` that the cap funds, writing their journals to `folder`."""

    def __init__(
        self, runs: Sequence[Run], folder: RunFolder, ledger: Ledger, forecast: Forecast, progress: Progress
    ) -> None:
        self.runs, self.folder = runs, folder
        self.ledger, self.forecast, self.progress = ledger, forecast, progress
        self.parents = {run.id: parent.id for run in runs if run.cell.live and (parent := run.parent)}
        self.clients: dict[Model, ModelClient] = {}
        self.people: dict[str, Person] = {}  # by name. Each system message makes another model of one person
        self.planned = runs  # with the finished ones, if a person is to be told how far the study is
        self.open: dict[str, tuple[Run, asyncio.Event]] = {}  # the event is clear while the run is paused
        self.active: Counter[str | None] = Counter()  # open runs that are not paused, by queue
        self.failed: set[str] = set()  # teams
        self.news = asyncio.Event()
        self.halted = self.released = False  # the latter, if a parent run has ended since the last plan
        self.error: BaseException | None = None

    def play(self, concurrency: int, retries: int, timeout: float, tick: Callable[[], None]) -> None:
        """Return when every run is finished, suspended or beyond the cap. `tick` is called about once a second."""
        loop, done = asyncio.new_event_loop(), threading.Event()

        def work() -> None:
            usual = gc.get_threshold()
            gc.set_threshold(GC_THRESHOLD)
            try:
                with suppress(asyncio.CancelledError):
                    loop.run_until_complete(self._play_all(concurrency, retries, timeout))
                loop.run_until_complete(loop.shutdown_default_executor())
            except BaseException as error:
                self.error = error
            finally:
                gc.set_threshold(*usual)
                done.set()

        attended = any(run.cell.human for run in self.runs)
        threading.Thread(target=work, daemon=True).start()
        try:
            while not (keyboard.attend(done) if attended else done.wait(TICK)):
                self._flush()
                tick()
        except BaseException:
            self.halted = True
            loop.call_soon_threadsafe(self._halt, None)
            if self.ledger.in_flight:
                landing = f"Calls in flight get {GRACE} s to land; interrupt again to drop them"
                self.progress.notice(f"Interrupted. {landing}.")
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
        for person in self.people.values():
            person.take_leave()

    def _flush(self) -> None:
        """Flush each journal that has grown, off the loop. A flush per call would double a call's CPU time."""
        for _ in range(len(self.ledger.unflushed)):
            flush(self.ledger.unflushed.pop())

    async def _play_all(self, concurrency: int, retries: int, timeout: float) -> None:
        live, limiters = [run for run in self.runs if run.cell.live], dict[object, Limiter]()
        solved = (run.cell for run in live if run.cell.design.solve != "exact")
        verifiers = {model for cell in solved for model in cell.players.values() if model.live}
        for model in dict.fromkeys(model for run in live for model in run.cell.live):
            most = 1 if model.human else concurrency
            limiter = limiters.setdefault((model.provider, model.endpoint), Limiter(most))
            shared = self.ledger, self.progress, self.forecast.economy
            self.clients[model] = ModelClient(model, retries, timeout, limiter, *shared, model in verifiers)
            if isinstance(person := self.clients[model].provider, Person):
                self.clients[model].provider = self.people.setdefault(model.title, person)
        self.rationing = Rationing(live, self.forecast, self.ledger, self._reserve)
        before = self.ledger.dollars
        try:
            await self._collect_batches([run for run in live if run.id in self.ledger.batched])
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._play_offline(after_live=False))
                try:
                    await self._dispatch(tasks, concurrency)
                except Exception as error:  # or the paused runs would wait for ever
                    self._halt(error)
            await self._play_offline(after_live=True)
        finally:
            if (budget := self.ledger.budget) and self.ledger.dollars > max(budget, before) + 0.005:
                passed = f"The bill has passed the budget of ${budget:,.2f}: {self.ledger.spent()}"
                self.progress.problem(f"{passed}. Calls in flight cost more than was reserved for them")
            for client in self.clients.values():
                await client.close()

    async def _collect_batches(self, runs: Sequence[Run]) -> None:
        """Collect the stored batches, by replaying each of their runs up to its first call that is not paid for."""
        self.ledger.collecting, go = True, asyncio.Event()
        go.set()
        self.open = {run.id: (run, go) for run in runs}
        finished = await asyncio.gather(*map(self._attempt, runs))
        for run in compress(runs, finished):
            self.rationing.close(run)
        self.ledger.collecting, self.open = False, {}
        self.progress.games = sum(run.cell.design.games for run in compress(runs, finished))
        if left := len(self.ledger.unclaimed):
            later = "The command that sent them collects them, within 29 days"
            self.progress.notice(f"{left:,} calls in batches are paid for, but were not collected. {later}")

    async def _play_offline(self, after_live: bool) -> None:
        """Play the offline runs. The control of a partner that is a model needs its live parent run first."""
        for run in self.runs:
            if not run.cell.live and after_live == bool(run.cell.parent and run.cell.parent.live):
                await self._attempt(run)
                await asyncio.sleep(0)

    async def _dispatch(self, tasks: asyncio.TaskGroup, concurrency: int) -> None:
        """Open live runs as the cap allows. Their number is bounded, which keeps memory flat."""
        ready: dict[str | None, deque[Run]] = {}
        while not self.halted:
            self.news.clear()
            if self.rationing.stale or self.released or not (self.active.total() or any(ready.values())):
                ready, funded = self._plan()
                if not self.open and not ready:
                    if self.rationing.order:
                        self.progress.problem(self.rationing.shortfall())
                    return
            for name, queue in ready.items():
                batched = queue and any(self.clients[model].batched for model in queue[0].cell.live)
                most = 1 if name is None else math.inf if batched else concurrency
                while queue and self.active[name] < most:
                    run = queue.popleft()
                    self.forecast.begun.setdefault(run.id, self.forecast.begin(run.cell.design))
                    self.open[run.id] = run, asyncio.Event()
                    self._let(run, run.id in funded)
                    tasks.create_task(self._play_open(run))
            await self.news.wait()

    def _plan(self) -> tuple[dict[str | None, deque[Run]], set[str]]:
        """Pause or resume the open runs. Return those that may be opened, by queue, and the ids of the funded."""
        order = self.rationing.order
        if self.failed or any(client.stopped for client in self.clients.values()):
            for run in [run for run in order.values() if run.id not in self.open and self._stopped(run)]:
                self.rationing.close(run)
        due, self.released = self.rationing.plan(), False
        funded = {run.id for run in due}
        for run, _ in self.open.values():
            self._let(run, run.id in funded or self._stopped(run))
        if self.rationing.ample:  # the longest chains start early, but any cap has the same first call
            firsts = {run.cell.team: run.id for run in reversed(due)}
            due.sort(key=lambda run: (run.id != firsts[run.cell.team], -run.cell.design.games))
        ready: dict[str | None, deque[Run]] = defaultdict(deque)
        for run in due:
            if run.id not in self.open and self.parents.get(run.id) not in order:
                ready[_queue(run)].append(run)
        return ready, funded

    def _let(self, run: Run, go: bool) -> None:
        _, event = self.open[run.id]
        self.active[_queue(run)] += go - event.is_set()
        (event.set if go else event.clear)()

    async def _play_open(self, run: Run) -> None:
        try:
            await self._attempt(run)
        finally:
            self._let(run, False)
            del self.open[run.id]
            self.rationing.close(run)
            self.released = self.released or run.id in self.parents.values()
            self.news.set()

    async def _attempt(self, run: Run) -> bool:
        """Play a run as far as it can go, and return whether it is finished."""
        try:
            if not self._stopped(run):
                await self._play(run)
                self.progress.runs += 1
                return True
        except Suspended as reason:
            if not self._stopped(run) and (reason.cause or not self.ledger.collecting):
                self.progress.problem(f"{run.cell.model}: runs are suspended: {reason}")
        except EscapeRoomError as error:  # the user's agent is at fault, and would be again
            self.progress.problem(f"{run.cell.team} stopped: {error}")
            self.failed.add(run.cell.team)
        except OSError as error:
            where = self.folder.folder
            self.progress.problem(f"Cannot write to {where}: {error.strerror}. Mend that and run again")
            self._halt(None)
        except Exception as error:
            self._halt(error)
        return False

    async def _play(self, waiting: Run) -> None:
        if not (run := waiting.with_inheritance(self.folder)):
            raise Suspended("the runs that they derive from are not finished", None)
        journal = self.folder.journal(run.id)
        if journal.damage:  # stale, if its parent was just played anew
            raise Suspended(journal.damage, None)
        recorded, header = dict(journal.games), [] if journal.header else [run.header()]
        self.progress.games += len(recorded)
        if run.cell.live:
            games = [game for number, game in run.shared.items() if number not in recorded]
        else:
            games = run.play_offline(recorded)
        if header or games:
            journal.append(*header, *games)
        self.progress.games += len(games)
        if not run.cell.live:
            return

        def finished(game: Game) -> None:
            journal.append(game)
            self.forecast.learn_game(self.forecast.begun[run.id])
            self.progress.games += 1

        try:
            match = run.match(lambda seat: _Rationed(self, run, journal, seat))
            probes = Probes((run.cell.probes - journal.probes.keys()).__contains__, journal.append)
            await PlayLoop(match).play(run.shared | recorded, finished, probes)
        except Suspended as reason:
            if reason.cause:
                journal.append(Stalled(cause=reason.cause, reason=str(reason)))
            raise

    def _reserve(self, cell: Cell) -> float:
        """Return the dollars that the cap sets aside for the longest prompt of a cell."""
        seats = self.forecast.seats(cell.design).values()
        longest = max(each.prompt_chars(Purpose.DECIDE, cell.design.games) for each in seats)
        return max(self.clients[model].worst_cost(round(longest)) for model in set(cell.live))

    def _stopped(self, run: Run) -> bool:
        stopped = self.halted or run.cell.team in self.failed
        return stopped or any(self.clients[model].stopped for model in run.cell.live)

    def _halt(self, error: BaseException | None) -> None:
        self.halted, self.error = True, self.error or error
        for client in self.clients.values():
            client.stop("halted", None, quietly=True)
        for run, _ in self.open.values():
            self._let(run, True)
        self.news.set()
