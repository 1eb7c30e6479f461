"""Collect what a study is missing, once it is clear who pays."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from itertools import chain
from pathlib import Path
from typing import Annotated, ClassVar

from filelock import FileLock, Timeout
from pydantic import Field

from ..errors import BudgetRequired, EscapeRoomError
from ..store import workspace
from ..store.folder import RunFolder
from ..store.journal import Journal
from ..study import layout
from ..study.description import Study
from ..study.files import StudyLike, find
from ..study.layout import Cell, Run
from ..study.models import SNAPSHOTS, Dollars
from ..study.schema import Schema, Whole
from . import costs, stored
from .client import require_economy
from .forecast import Forecast
from .hosts import Hosts
from .ledger import Ledger
from .prices import FREE, price
from .progress import Display, Tally
from .rehearsal import template_flaws
from .scheduler import Scheduler

CONCURRENCY = 32


class Limits(Schema):
    noun: ClassVar[str] = "limit"

    budget: Dollars | None = None
    max_calls: Annotated[Whole, Field(ge=0)] | None = None
    concurrency: Annotated[Whole, Field(ge=1, le=1000)] = CONCURRENCY
    scheduler: str | None = None
    economy: bool = False

    @property
    def spending(self) -> bool:
        return self.budget != 0 and self.max_calls != 0


def missing(runs: Iterable[Run], shelf: RunFolder, hosts: Hosts | None = None) -> list[Run]:
    """The runs that can be played on, each once: variants that differ only in memory share their anchors."""
    found = []
    for run in {run.id: run for run in runs}.values():
        journal = shelf.journal(run.id)
        if hosts:
            hosts.add(run, journal)
        if not journal.complete and not journal.damage:
            found.append(run)
    return found


def _playable(runs: Iterable[Run], shelf: RunFolder, limits: Limits) -> tuple[list[Run], list[str]]:
    """The missing runs, less those of models that another host answered, and all that the user should know."""
    hosts = Hosts()
    found = missing(runs, shelf, hosts)
    elsewhere = hosts.judge(limits.spending)
    playable = [run for run in found if elsewhere.keys().isdisjoint(run.cell.live)]
    return playable, [*shelf.problems, *dict.fromkeys(elsewhere.values())]


def estimate(
    study: Study, cells: Sequence[Cell], limits: Limits, pilot: StudyLike | None = None
) -> costs.Estimate:
    """What `collect` would still have to pay for."""
    workspace.load_env()
    template_flaws(study, cells)
    shelf = RunFolder(workspace.raw(study.name))
    runs = missing((run for cell in cells if cell.live for run in cell.runs()), shelf)
    return _estimate(study, runs, limits, pilot)


def _estimate(
    study: Study, runs: Sequence[Run], limits: Limits, pilot: StudyLike | None = None
) -> costs.Estimate:
    _require_routes(runs, limits)
    shelf = RunFolder(workspace.raw(study.name))
    offers = stored.offers(runs, shelf)
    taken = {run_id: path for offer in offers if offer.accepted for run_id, path in offer.files.items()}
    runs = [run for run in runs if run.id not in taken]
    forecast = Forecast(limits.economy)
    if runs:
        read = set()
        for journal in chain(shelf.journals(), map(Journal.read, taken.values())):
            forecast.read(journal)
            read.add(_play_of(journal))
        if pilot is not None:
            _read_pilot(pilot, runs, read, forecast)
    return costs.estimate(runs, limits.concurrency, forecast, _notices(study, runs, shelf, offers))


def _play_of(journal: Journal) -> object:
    """What copies of a journal share, and two plays of one run do not."""
    return journal.header and (journal.header.run, journal.header.created)


def _read_pilot(pilot: StudyLike, runs: Sequence[Run], read: set[object], forecast: Forecast) -> None:
    try:
        found = find(pilot)
    except EscapeRoomError as error:
        raise EscapeRoomError(f"pilot: {error}") from None
    shelf = RunFolder(found if isinstance(found, Path) else workspace.raw(found.name))
    models, useful = {model.model for run in runs for model in run.cell.live}, False
    for journal in shelf.journals():
        assert journal.header
        if journal.places and any(
            each["model"] in models for each in journal.header.design["players"].values()
        ):
            useful = True
            if _play_of(journal) not in read:
                forecast.read(journal, own=False)
    if not useful:
        raise EscapeRoomError(
            f"pilot: {found.name} holds no recorded call of {' or '.join(sorted(models))}. Run it first, with "
            "the same model."
        )


def _notices(
    study: Study, runs: Sequence[Run], shelf: RunFolder, offers: Sequence[stored.Offer]
) -> list[str]:
    """What the user should know before these runs are paid for."""
    changes = stored.changes(runs, layout.cells(study), shelf) if runs and shelf.files else []
    return [*changes, *map(str, offers)]


def collect(study: Study, cells: Sequence[Cell], limits: Limits, quiet: bool = False) -> list[str]:
    """Play the cells' unfinished runs. Returns what stood in the way, if anything did."""
    folder = workspace.raw(study.name)
    workspace.load_env()
    template_flaws(study, cells)
    runs, problems = _playable((run for cell in cells for run in cell.runs()), RunFolder(folder), limits)
    offers = stored.offers(runs, RunFolder(folder))
    if accepted := [offer for offer in offers if offer.accepted]:
        with _locked(folder):
            for offer in accepted:
                offer.take(RunFolder(folder))
        _say(accepted, quiet)
        runs = missing(runs, RunFolder(folder))
    if not runs:
        return problems
    _require_routes(runs, limits)
    require_consent(runs, limits, study)
    live = [run for run in runs if run.cell.live]
    if live and limits.spending:
        _say(
            _notices(study, live, RunFolder(folder), [offer for offer in offers if not offer.accepted]), quiet
        )
    with _locked(folder):
        shelf = RunFolder(folder)  # another process may have played in the meantime
        runs, later = _playable(runs, shelf, limits)
        ledger, forecast = Ledger(limits.budget, limits.max_calls), Forecast(limits.economy)
        if live:
            _allow_open_files()
            for run_id in shelf.files:
                journal = shelf.journal(run_id)
                forecast.read(journal)
                if not journal.path.name.endswith(stored.TAKEN):
                    ledger.count(journal.traffic)
        tally = Tally(dollars=ledger.dollars)
        quiet = quiet or any(run.cell.human for run in runs)  # a bar would run through the questions
        display = Display(
            study.name,
            tally,
            len(runs),
            sum(run.cell.design.games for run in runs),
            bool(live),
            quiet or not runs,
        )
        try:
            if limits.scheduler:
                from . import cluster

                for derived in (False, True):  # a branch travels with its parent's games
                    due = (run.with_inheritance(shelf) for run in runs if bool(run.cell.parent) == derived)
                    if ready := [run for run in due if run]:
                        cluster.play(
                            ready, study, limits.scheduler, limits.concurrency, tally, display.update
                        )
            else:
                scheduler = Scheduler(
                    folder, ledger, tally, limits.concurrency, study.retries, study.timeout, forecast
                )
                scheduler.play(runs, display.update)
        finally:
            display.close()
    return list(dict.fromkeys([*tally.problems, *problems, *later]))


def _say(notices: Iterable[object], quiet: bool) -> None:
    if not quiet:
        for notice in notices:
            print(notice, file=sys.stderr, flush=True)


def _require_routes(runs: Sequence[Run], limits: Limits) -> None:
    if limits.economy:
        for model in dict.fromkeys(model for run in runs for model in run.cell.live):
            require_economy(model)


def require_consent(runs: Sequence[Run], limits: Limits, study: Study | None = None) -> None:
    """With the `study`, the estimate shown uses its stored runs."""
    prices = {model: price(model) for run in runs for model in run.cell.live}
    paid = [model.title for model, rate in prices.items() if rate != FREE]
    if limits.scheduler and (own := [model.title for model in prices if not model.hosted]):
        raise EscapeRoomError(
            f"{', '.join(dict.fromkeys(own))} cannot run on Dask. A TextAgent needs a cap on calls and a human a "
            "keyboard, and both are on one machine. Drop --scheduler."
        )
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
        if not model.hosted:
            asks.append(
                f"{model.title} makes its own calls, so what it spends is outside our budget. Cap its replies with "
                "--max-calls (MAX_CALLS= with make, max_calls in a notebook)."
            )
            continue
        near = get_close_matches(model.model, SNAPSHOTS, n=1, cutoff=0.85)
        asks.append(
            f"model: no price is known for {model.model}.{f' Did you mean {near[0]}?' if near else ''} Give it "
            "price = [input, output] in dollars per million tokens (--price with measure; 0 if it is free), "
            "or cap the calls with --max-calls (MAX_CALLS= with make, max_calls in a notebook)."
        )
    if asks:
        figures = _estimate(study, runs, limits) if study else costs.estimate(runs, limits.concurrency)
        raise BudgetRequired(
            "\n\n".join([f"Paid calls need your consent. The estimate:\n\n{figures}", *dict.fromkeys(asks)])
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
