"""Estimate or collect the runs that a study is missing, asking for consent before any paid call."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from difflib import get_close_matches
from itertools import chain
from pathlib import Path
from typing import Annotated, ClassVar

from filelock import FileLock, Timeout
from pydantic import Field

from ...errors import BudgetRequired, EscapeRoomError, prefixed
from ..money import costs
from ..money.forecast import Forecast
from ..money.ledger import Ledger
from ..money.prices import FREE, price
from ..store import workspace
from ..store.folder import RunFolder
from ..store.journal import Journal
from ..study.description import Study
from ..study.files import StudyLike, find
from ..study.layout import Cell, Run, runs_of
from ..study.models import SNAPSHOTS, Dollars, Model
from ..study.schema import Schema, Whole
from . import cluster, reuse
from .client import require_economy
from .progress import Display, Progress
from .rehearsal import template_flaws
from .scheduler import Scheduler

CONCURRENCY = 32


class Limits(Schema):
    """What one command may spend, and how it makes its calls."""

    noun: ClassVar[str] = "limit"

    budget: Dollars | None = None
    max_calls: Annotated[Whole, Field(ge=0)] | None = None
    concurrency: Annotated[Whole, Field(ge=1, le=1000)] = CONCURRENCY
    scheduler: str | None = None
    economy: bool = False

    @property
    def spending(self) -> bool:
        """Whether the caps allow any paid call."""
        return self.budget != 0 and self.max_calls != 0


def _missing(runs: Iterable[Run], folder: RunFolder) -> list[Run]:
    """Return the runs that can be played on, each once: variants that differ only in memory share their anchors."""
    distinct = {run.id: run for run in runs}.values()
    return [run for run in distinct if run.has_work(folder)]


def _playable(runs: Sequence[Run], folder: RunFolder, limits: Limits) -> tuple[list[Run], list[str]]:
    """Return the missing runs, less those of models that another host answered, and the problems found."""
    elsewhere = reuse.other_hosts(runs, folder, limits.spending)
    playable = [run for run in _missing(runs, folder) if elsewhere.keys().isdisjoint(run.cell.live)]
    return playable, [*folder.problems, *elsewhere.values()]


def estimate(
    study: Study, cells: Sequence[Cell], limits: Limits, pilot: StudyLike | None = None
) -> costs.Estimate:
    """Estimate what `collect` would still have to pay for."""
    workspace.load_env()
    folder = RunFolder(workspace.raw(study.name))
    runs = _missing(runs_of(cell for cell in cells if cell.live), folder)
    _require_playable(study, runs, limits)
    taken = reuse.reusable(runs, folder)
    runs = [run for run in runs if run.id not in taken or run.cell.probes]
    forecast = Forecast(runs, limits.economy)
    if runs:
        for journal in chain(folder.journals(), map(Journal.read, taken.values())):
            forecast.read(journal)
        if pilot is not None:
            _read_pilot(pilot, forecast)
    return costs.estimate(
        runs, limits.concurrency, forecast, _warnings(runs) + reuse.unmatched(cells, folder)
    )


def _read_pilot(pilot: StudyLike, forecast: Forecast) -> None:
    with prefixed("pilot"):
        found = find(pilot)
    seated = set()
    for journal in RunFolder(found if isinstance(found, Path) else workspace.raw(found.name)).journals():
        forecast.read(journal, own=False)
        if journal.header and journal.answered:
            seated |= {each["model"] for each in journal.design.live_seats.values()}
    wanted = {name for name, _, _ in forecast.prices}
    if wanted.isdisjoint(seated):
        raise EscapeRoomError(
            f"pilot: {found.name} holds no recorded call of {' or '.join(sorted(wanted))}. Run it first, with the "
            "same model."
        )


def collect(
    study: Study,
    cells: Sequence[Cell],
    limits: Limits,
    quiet: bool = False,
    folder: RunFolder | None = None,
    whole: Sequence[Cell] = (),
) -> list[str]:
    """Play the cells' unfinished runs, and return what stood in the way.

    `folder` saves reading journals again. If these cells are one look, consent is asked for the `whole` study.
    """
    folder = folder or RunFolder(workspace.raw(study.name))
    planned = runs_of(cells)
    runs, problems = _playable(planned, folder, limits)
    if files := reuse.reusable(runs, folder):
        with _locked(folder):
            reuse.take(files, folder)
        runs = _missing(runs, folder)
    if not runs:
        return problems
    _require_playable(study, runs, limits)
    require_consent(runs, limits, lambda: estimate(study, whole or cells, limits))
    if limits.spending and not quiet:
        for warning in _warnings(runs):
            print(warning, file=sys.stderr, flush=True)
    progress = Progress()
    ledger = Ledger(limits.budget, limits.max_calls)
    with _locked(folder):
        runs, later = _playable(runs, folder, limits)  # another process may have played in the meantime
        with closing(Display(study.name, progress, ledger, runs, quiet)) as display:
            if limits.scheduler:
                cluster.play(
                    runs,
                    folder,
                    limits.scheduler,
                    (limits.concurrency, study.retries, study.timeout),
                    display,
                )
            else:
                scheduler = Scheduler(runs, folder, ledger, _recall(runs, folder, ledger, limits), progress)
                scheduler.planned = planned
                scheduler.play(limits.concurrency, study.retries, study.timeout, display.update)
    return list(dict.fromkeys(progress.problems + problems + later))


def _recall(runs: Sequence[Run], folder: RunFolder, ledger: Ledger, limits: Limits) -> Forecast:
    """Tell the ledger what the study has spent so far, and return a forecast that has learned from it."""
    forecast = Forecast(runs, limits.economy)
    if forecast.prices:
        _allow_open_files()
        for journal in map(folder.journal, folder.files):
            forecast.read(journal)
            ledger.note(journal)
            if not journal.path.name.endswith(reuse.TAKEN):
                ledger.count(journal.traffic)
    return forecast


def _warnings(runs: Sequence[Run]) -> list[str]:
    """Return what to know of the models' settings before paying for these runs."""
    return list(dict.fromkeys(text for model in _models(runs) for text in model.warnings()))


def _models(runs: Iterable[Run]) -> list[Model]:
    return list(dict.fromkeys(model for run in runs for model in run.cell.live))


def _require_playable(study: Study, runs: Sequence[Run], limits: Limits) -> None:
    """Raise if a template is broken, or if a model cannot play on the route that the limits choose."""
    template_flaws(study, [run.cell for run in runs])
    if limits.scheduler and limits.max_calls is not None:
        raise EscapeRoomError(
            "A cap on calls cannot run on Dask, since it holds on one machine. Drop --scheduler."
        )
    for model in _models(runs):
        if limits.economy:
            require_economy(model)
        if limits.scheduler and (not model.hosted or price(model) != FREE):
            raise EscapeRoomError(
                f"{model.title} cannot run on Dask. Paid providers stay on one machine, where the caps hold, and so do "
                "a TextAgent and a person. Drop --scheduler, or give a self-hosted model price = 0."
            )


def require_consent(
    runs: Sequence[Run], limits: Limits, figures: Callable[[], costs.Estimate] | None = None
) -> None:
    """Raise unless a cap covers every paid call of these runs. The error shows an estimate, by default a fresh one."""
    asks = dict.fromkeys(filter(None, (_cap_needed(model, limits) for model in _models(runs))))
    if asks:
        shown = figures() if figures else costs.estimate(runs, limits.concurrency)
        raise BudgetRequired("\n\n".join([f"Paid calls need your consent. The estimate:\n\n{shown}", *asks]))


def _cap_needed(model: Model, limits: Limits) -> str | None:
    """Say what cap a model needs, unless the limits have it."""
    rate = price(model)
    if rate and rate != FREE and limits.budget is None:
        return (
            "Nothing was spent. To go ahead, give a budget in dollars: --budget 50, BUDGET=50 with make, or "
            "budget = 50 in a notebook. A budget of 0 analyses the runs that are already there."
        )
    if rate or limits.max_calls is not None:
        return None
    if not model.hosted:
        return (
            f"{model.title} makes its own calls, so what it spends is outside our budget. Cap its replies with "
            "--max-calls (MAX_CALLS= with make, max_calls in a notebook)."
        )
    near = get_close_matches(model.model, SNAPSHOTS, n=1, cutoff=0.85)
    return (
        f"model: no price is known for {model.model}.{f' Did you mean {near[0]}?' if near else ''} Give it "
        "price = [input, output] in dollars per million tokens (--price with measure; 0 if it is free), "
        "or cap the calls with --max-calls (MAX_CALLS= with make, max_calls in a notebook)."
    )


@contextmanager
def _locked(folder: RunFolder) -> Iterator[None]:
    """Lock a study's folder. One process at a time collects, so no run is paid twice and the cap holds for all."""
    folder.folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        print(
            f"Another process is collecting {folder.folder.name}. Waiting for it.",
            file=sys.stderr,
            flush=True,
        )
        lock.acquire()
    except (OSError, NotImplementedError) as error:
        raise EscapeRoomError(
            f"Cannot lock {lock.lock_file} ({error}), so two commands might pay for the same runs. Nothing was "
            "played. Set ESCAPE_ROOM_HOME to a folder on a local disk that you can write to, and move `data` there."
        ) from None
    try:
        folder.refresh()
        yield
    finally:
        folder.refresh()
        lock.release()


def _allow_open_files() -> None:
    """Raise the limit on open files. Each call in flight holds a socket, and many systems allow only 256."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < 10_000:
            resource.setrlimit(resource.RLIMIT_NOFILE, (10_000 if hard < 0 else min(10_000, hard), hard))
