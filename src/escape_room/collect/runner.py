"""Collect what a study is missing, once it is clear who pays."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, ClassVar

from filelock import FileLock, Timeout
from pydantic import Field

from ..errors import BudgetRequired, EscapeRoomError
from ..store import workspace
from ..store.shelf import Shelf
from ..study.description import Study
from ..study.files import StudyLike
from ..study.players import SNAPSHOTS, Dollars
from ..study.schema import Schema, Whole
from . import costs
from .design import Cell, Run
from .hosts import Hosts
from .ledger import Ledger, spent
from .line import require_economy
from .prices import FREE, price
from .progress import Display, Tally
from .scheduler import Scheduler

CONCURRENCY = 32


class Limits(Schema):
    noun: ClassVar[str] = "limit"

    budget: Dollars | None = None
    max_calls: Annotated[Whole, Field(ge=0)] | None = None
    concurrency: Annotated[Whole, Field(ge=1, le=1000)] = CONCURRENCY
    scheduler: str | None = None
    economy: bool = False


def missing(runs: Iterable[Run], shelf: Shelf, hosts: Hosts | None = None) -> list[Run]:
    """The runs that can be played on, each once: variants that differ only in memory share their anchors."""
    found = []
    for run in {run.id: run for run in runs}.values():
        journal = shelf.journal(run.id)
        if hosts:
            hosts.add(run, journal)
        if not journal.complete and not journal.damage:
            found.append(run)
    return found


def _playable(runs: Iterable[Run], shelf: Shelf, limits: Limits) -> tuple[list[Run], list[str]]:
    """The missing runs, less those of models that another host answered, and all that the user should know."""
    hosts = Hosts()
    found = missing(runs, shelf, hosts)
    elsewhere = hosts.judge(spending=limits.budget != 0 and limits.max_calls != 0)
    playable = [run for run in found if elsewhere.keys().isdisjoint(run.cell.live)]
    return playable, [*shelf.problems, *dict.fromkeys(elsewhere.values())]


def estimate(
    study: Study, cells: Sequence[Cell], limits: Limits, pilot: StudyLike | None = None
) -> costs.Estimate:
    """What `collect` would still have to pay for."""
    runs = (run for cell in cells if cell.live for run in cell.runs())
    return costs.estimate(missing(runs, Shelf(workspace.raw(study.name))), limits.concurrency)


def collect(study: Study, cells: Sequence[Cell], limits: Limits, quiet: bool = False) -> list[str]:
    """Play the cells' unfinished runs. Returns what stood in the way, if anything did."""
    folder = workspace.raw(study.name)
    workspace.load_env()
    runs, problems = _playable((run for cell in cells for run in cell.runs()), Shelf(folder), limits)
    if not runs:
        return problems
    if limits.economy:
        for model in dict.fromkeys(model for run in runs for model in run.cell.live):
            require_economy(model)
    _require_consent(runs, limits)
    with _locked(folder):
        shelf = Shelf(folder)  # another process may have played in the meantime
        runs, later = _playable(runs, shelf, limits)
        live = any(run.cell.live for run in runs)
        ledger = Ledger(limits.budget, limits.max_calls)
        if live:
            _allow_open_files()
            for run_id in shelf.files:
                dollars, calls = spent(shelf.journal(run_id).traffic)
                ledger.dollars, ledger.calls = ledger.dollars + dollars, ledger.calls + calls
        tally = Tally(dollars=ledger.dollars)
        display = Display(
            study.name, tally, len(runs), sum(run.cell.games for run in runs), live, quiet or not runs
        )
        try:
            if limits.scheduler:
                from . import cluster

                cluster.play(runs, study, limits.scheduler, limits.concurrency, tally, display.update)
            else:
                scheduler = Scheduler(
                    folder, ledger, tally, limits.concurrency, study.retries, study.timeout, limits.economy
                )
                scheduler.play(runs, display.update)
        finally:
            display.close()
    return list(dict.fromkeys([*tally.problems, *problems, *later]))


def _require_consent(runs: Sequence[Run], limits: Limits) -> None:
    prices = {model: price(model) for run in runs for model in run.cell.live}
    paid = [model.title for model, rate in prices.items() if rate != FREE]
    if limits.scheduler and (paid or limits.max_calls is not None):
        raise EscapeRoomError(
            f"{', '.join(dict.fromkeys(paid)) or 'A cap on calls'} cannot run on Dask. Paid providers stay on "
            "one machine, where the spend cap holds and rate limits bind before the CPU does. Drop "
            "--scheduler, or give a self-hosted model price = 0."
        )
    asks = []
    if limits.budget is None and any(rate not in (FREE, None) for rate in prices.values()):
        asks.append(
            "Nothing was spent. To go ahead, give a budget in dollars: --budget 50, BUDGET=50 with make, or "
            "budget = 50 in a notebook. A budget of 0 analyses the runs that are already there."
        )
    for model in (model for model, rate in prices.items() if rate is None and limits.max_calls is None):
        near = get_close_matches(model.model, SNAPSHOTS, n=1, cutoff=0.85)
        asks.append(
            f"model: no price is known for {model.model}.{f' Did you mean {near[0]}?' if near else ''} Give it "
            "price = [input, output] in dollars per million tokens (--price with measure; 0 if it is free), "
            "or cap the calls with --max-calls (MAX_CALLS= with make, max_calls in a notebook)."
        )
    if asks:
        raise BudgetRequired(
            "\n\n".join(
                [
                    f"Paid calls need your consent. The estimate:\n\n{costs.estimate(runs, limits.concurrency)}",
                    *dict.fromkeys(asks),
                ]
            )
        )


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """One process at a time collects a study, so no run is paid twice and the cap holds for all."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        print(f"Another process is collecting {folder.name}. Waiting for it.", file=sys.stderr, flush=True)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _allow_open_files() -> None:
    """Each call in flight holds a socket, and many systems start a process with room for 256."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < 10_000:
            resource.setrlimit(resource.RLIMIT_NOFILE, (10_000 if hard < 0 else min(10_000, hard), hard))
