"""Play many runs at once, on an event loop in a thread of its own, so that it works in notebooks too."""

import asyncio
import gc
import math
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress

from ...errors import EscapeRoomError
from ...llm import Query
from ...records import Game
from ..money.forecast import Forecast
from ..money.ledger import Ledger, Suspended
from ..money.rationing import Rationing
from ..players import keyboard
from ..players.person import Person
from ..store.folder import RunFolder
from ..store.format import Call, Stalled
from ..store.journal import Journal, flush
from ..study.layout import Run
from ..study.models import Model
from .client import ModelClient
from .limiter import Limiter
from .playing import LiveTable
from .progress import Progress
from .seat_client import SeatClient
from .series import series_of

TICK = 1  # seconds between flushes, and between updates of the display
GC_THRESHOLD = 50_000  # at Python's 700, scanning the calls in flight takes a sixth of the CPU time
GRACE = 10  # seconds that calls in flight get to land after an interrupt

Queue = str | None  # the runs of one team, or all those with a person


class _Unfunded(Exception):
    """The cap is no longer likely to finish a run. It waits its turn again, and then goes on from its journal."""


class _RationedSeat(SeatClient):
    """A seat's client that calls only while its run is funded, and shows each new reply to the forecast."""

    def __init__(self, scheduler: "Scheduler", run: Run, journal: Journal, seat: str) -> None:
        super().__init__(scheduler.clients[run.cell.readers[seat]], journal, seat)
        self.scheduler = scheduler
        self.run = run

    async def reply(self, query: Query) -> Call:
        scheduler = self.scheduler
        rationing = scheduler.rationing
        if self.run.id in scheduler.unfunded and not self.run.cell.sessions:
            raise _Unfunded
        if isinstance(self.provider, Person):
            self.provider.begin(series_of(self.run, self.client.model, scheduler.planned, rationing.order))
        reply = await super().reply(query)
        if query.key in self.bought:
            position = scheduler.forecast.begun[self.run.id]
            rationing.answered.update(scheduler.forecast.answered(position, query.key, reply))
            if rationing.stale:
                scheduler.news.set()
        return reply


class Scheduler:
    """Play the `runs` that the cap funds, and write their journals to `folder`."""

    def __init__(
        self, runs: Sequence[Run], folder: RunFolder, ledger: Ledger, forecast: Forecast, progress: Progress
    ) -> None:
        self.runs = runs
        self.planned = runs  # with the finished ones, if a person is to be told how far the study is
        self.folder = folder
        self.ledger = ledger
        self.forecast = forecast
        self.progress = progress
        self.rationing = Rationing(forecast, ledger)
        self.clients: dict[Model, ModelClient] = {}
        self.people: dict[str, Person] = {}  # by name. Each system message makes another model of one person
        self.funded: dict[Queue, dict[str, Run]] = defaultdict(dict)  # in the order in which they are opened
        self.open: dict[Queue, set[str]] = defaultdict(set)  # the runs that are being played
        self.unfunded: set[str] = set()  # by the latest plan
        self.failed: set[str] = set()  # teams
        self.news = asyncio.Event()  # a run has closed, or the plan is stale
        self.halted = False
        self.error: BaseException | None = None

    def play(self, concurrency: int, retries: int, timeout: float, tick: Callable[[], None]) -> None:
        """Return when every run is finished, suspended or beyond the cap. `tick` is called about once a second."""
        loop = asyncio.new_event_loop()
        done = threading.Event()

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
            loop.call_soon_threadsafe(self._halt)
            if self.ledger.in_flight:
                self.progress.notice(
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
        for person in self.people.values():
            person.take_leave()

    def _flush(self) -> None:
        """Flush each journal that has grown, off the loop. A flush per call would double a call's CPU time."""
        for _ in range(len(self.ledger.unflushed)):
            flush(self.ledger.unflushed.pop())

    async def _play_all(self, concurrency: int, retries: int, timeout: float) -> None:
        self._connect(concurrency, retries, timeout)
        before = self.ledger.dollars
        try:
            await self._collect_batches()
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._play_offline(after_live=False))
                await self._dispatch(tasks, concurrency)
            await self._play_offline(after_live=True)
        finally:
            if self.ledger.budget and self.ledger.dollars > max(self.ledger.budget, before) + 0.005:
                self.progress.problem(
                    f"The bill has passed the budget of ${self.ledger.budget:,.2f}: {self.ledger.spent()}. Calls in "
                    "flight cost more than was reserved for them"
                )
            for client in self.clients.values():
                await client.provider.close()

    def _connect(self, concurrency: int, retries: int, timeout: float) -> None:
        """Give each live model a client. The models of one server share a limit on the calls in flight."""
        cells = {id(run.cell): run.cell for run in self.runs}.values()
        verifiers = {
            model for cell in cells if cell.design.solve != "exact" for model in cell.players.values()
        }
        limiters: dict[object, Limiter] = {}
        for model in dict.fromkeys(model for cell in cells for model in cell.live):
            limiter = Limiter(1 if model.human else concurrency)
            client = self.clients[model] = ModelClient(
                model,
                retries=retries,
                timeout=timeout,
                limiter=limiters.setdefault((model.provider, model.endpoint), limiter),
                ledger=self.ledger,
                progress=self.progress,
                economy=self.forecast.economy,
                verifies=model in verifiers,
            )
            if isinstance(client.provider, Person):
                client.provider = self.people.setdefault(model.title, client.provider)

    async def _collect_batches(self) -> None:
        """Collect the stored batches, by replaying each of their runs up to its first call that is not paid for."""
        self.ledger.collecting = True
        await asyncio.gather(*(self._attempt(run) for run in self.runs if run.id in self.ledger.batched))
        self.ledger.collecting = False
        if self.ledger.unclaimed:
            self.progress.notice(
                f"{len(self.ledger.unclaimed):,} calls in batches are paid for, but were not collected. The command "
                "that sent them collects them, within 29 days"
            )

    async def _play_offline(self, after_live: bool) -> None:
        """Play the offline runs. One that derives from a live run needs that to be finished."""
        for run in self.runs:
            if not run.cell.live and after_live == bool(run.cell.parent and run.cell.parent.live):
                await self._attempt(run)
                await asyncio.sleep(0)

    async def _dispatch(self, tasks: asyncio.TaskGroup, concurrency: int) -> None:
        """Open the funded runs in order. Only so many are open at once, which keeps memory flat."""
        while not self.halted:
            self.news.clear()
            if self.rationing.stale or not any(self.open.values()):
                self._plan()
            for name, queue in self.funded.items():
                for run in queue.values():
                    if len(self.open[name]) >= self._most_open(run, concurrency):
                        break
                    awaits_parent = run.parent and run.parent.id in self.rationing.order
                    if run.id not in self.open[name] and not awaits_parent:
                        self.open[name].add(run.id)
                        tasks.create_task(self._play_open(run))
            if not any(self.open.values()):
                if self.rationing.order:
                    self.progress.problem(self.rationing.shortfall())
                return
            await self.news.wait()

    def _plan(self) -> None:
        """Work out anew which runs the cap funds."""
        for run in list(self.rationing.order.values()):
            if self._stopped(run) and run.id not in self.open[_queue(run)]:
                self._close(run)
        funded = self.rationing.plan()
        self.unfunded = self.rationing.order.keys() - {run.id for run in funded}
        if not self.unfunded:  # all will finish, and soonest if the longest begin first
            funded.sort(key=lambda run: -run.cell.design.games)
        self.funded.clear()
        for run in funded:
            self.funded[_queue(run)][run.id] = run

    def _most_open(self, run: Run, concurrency: int) -> float:
        if run.cell.human:
            return 1
        return math.inf if any(self.clients[model].batched for model in run.cell.live) else concurrency

    async def _play_open(self, run: Run) -> None:
        with suppress(_Unfunded):
            await self._attempt(run)
            self._close(run)
        self.open[_queue(run)].remove(run.id)
        self.news.set()

    def _close(self, run: Run) -> None:
        """Drop a live run that is finished, or cannot go on."""
        self.rationing.order.pop(run.id, None)
        self.funded[_queue(run)].pop(run.id, None)
        self.forecast.begun.pop(run.id, None)

    async def _attempt(self, run: Run) -> None:
        """Play a run as far as it can go, and tell the user what stands in its way."""
        if self._stopped(run):
            return
        try:
            await self._play(run)
            self._close(run)
            self.progress.runs += 1
        except _Unfunded:
            raise
        except Suspended as reason:
            if not self._stopped(run) and (reason.cause or not self.ledger.collecting):
                self.progress.problem(f"{run.cell.model}: runs are suspended: {reason}")
        except EscapeRoomError as error:  # the user's agent is at fault, and would be again
            self.progress.problem(f"{run.cell.team} stopped: {error}")
            self.failed.add(run.cell.team)
        except OSError as error:
            self.progress.problem(
                f"Cannot write to {self.folder.folder}: {error.strerror}. Mend that and run again"
            )
            self._halt()
        except Exception as error:
            self.error = self.error or error
            self._halt()

    async def _play(self, waiting: Run) -> None:
        run = waiting.with_inheritance(self.folder)
        if not run:
            raise Suspended("the runs that they derive from are not finished")
        journal = self.folder.journal(run.id)
        if journal.damage:  # stale, if its parent was just played anew
            raise Suspended(journal.damage)
        if journal.answered and not journal.complete and run.cell.sessions:
            self._begin_again(run, journal)
        header = [] if journal.header else [run.header()]
        ready = run.shared.values() if run.cell.live else run.play_offline()
        games = [game for game in ready if game.number not in journal.games]
        if header or games:
            journal.append(*header, *games)
        self.progress.games[run.id] = len(journal.games) + len(games)
        if run.cell.live:
            await self._play_live(run, journal)

    def _begin_again(self, run: Run, journal: Journal) -> None:
        if self.ledger.out_of_calls:
            raise Suspended(self.ledger.refusal(0))
        journal.restart()
        self.progress.notice(
            f"{run.cell.model} may keep a session of its own, which cannot be rebuilt, so its unfinished runs begin "
            "again. Their replies stay on disk. If game_over rebuilds all its memory, set resumable = True in its "
            "class."
        )

    async def _play_live(self, run: Run, journal: Journal) -> None:
        position = self.forecast.begun[run.id] = self.forecast.position(run)

        def finished(game: Game) -> None:
            journal.append(game)
            self.forecast.played(position)
            self.progress.games[run.id] = game.number

        try:
            match = run.match(lambda seat: _RationedSeat(self, run, journal, seat))
            due = run.cell.probes - journal.settled
            await LiveTable(match, run.shared | journal.games, finished, due, keep=journal.append).play()
        except Suspended as reason:
            if reason.cause:
                journal.append(Stalled(cause=reason.cause, reason=str(reason)))
            raise

    def _stopped(self, run: Run) -> bool:
        if self.halted or run.cell.team in self.failed:
            return True
        return any(self.clients[model].stopped for model in run.cell.live)

    def _halt(self) -> None:
        """Start no further call."""
        self.halted = True
        for client in self.clients.values():
            client.stop("halted", None, quietly=True)
        self.news.set()


def _queue(run: Run) -> Queue:
    return None if run.cell.human else run.cell.team
