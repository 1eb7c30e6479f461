"""Free runs on a Dask cluster. Journals travel with the tasks, so the workers need no shared disk."""

import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ..errors import EscapeRoomError
from ..store import workspace
from ..store.folder import RunFolder
from ..store.journal import Journal
from ..study.description import Study
from ..study.layout import Run
from .forecast import Forecast
from .ledger import Ledger
from .progress import Tally
from .scheduler import Scheduler

GAMES_PER_TASK = 500


def play(
    runs: Sequence[Run], study: Study, address: str, concurrency: int, tally: Tally, tick: Callable[[], None]
) -> None:
    try:
        import cloudpickle
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise EscapeRoomError("--scheduler needs Dask. Install the `dask` extra.") from None
    for name, module in list(sys.modules.items()):
        if name.startswith("escape_room_agent_"):  # the user's agent files are not on the workers' disks
            cloudpickle.register_pickle_by_value(module)
    try:
        client = Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise EscapeRoomError(f"--scheduler: no Dask scheduler answers at {address} ({error}).") from None

    shelf = RunFolder(workspace.raw(study.name))
    paths = {run.id: shelf.journal(run.id).path for run in runs}
    with client:
        if not client.nthreads():
            tally.notice("The cluster has no workers yet. Waiting for one.")
            tick()
        tasks = {}
        for batch in _batches(runs, concurrency):
            begun = {run.id: paths[run.id].read_bytes() for run in batch if paths[run.id].exists()}
            work = cloudpickle.dumps((batch, begun, concurrency, study.retries, study.timeout))
            tasks[client.submit(_on_worker, work, pure=False)] = batch
        for task in as_completed(list(tasks), loop=client.loop):
            batch = tasks.pop(task)
            try:
                added, done = task.result()
            except KilledWorker:
                tally.problem("Some runs kept killing their workers, and are left unfinished")
                continue
            for run, lines in zip(batch, added, strict=True):
                if lines:
                    Journal(paths[run.id]).append_lines(lines)
            for counter in ("games", "runs", "calls", "retries"):
                setattr(tally, counter, getattr(tally, counter) + getattr(done, counter))
            for message in done.messages:
                tally.notice(message)
            for message in done.problems:
                tally.problem(message)
            task.release()
            tick()


def _batches(runs: Sequence[Run], concurrency: int) -> Iterator[list[Run]]:
    batch: list[Run] = []
    load = 0.0
    for run in runs:
        batch.append(run)
        load += 1 / concurrency if run.cell.live else run.cell.design.games / GAMES_PER_TASK
        if load >= 1:
            yield batch
            batch, load = [], 0
    if batch:
        yield batch


def _on_worker(work: bytes) -> tuple[list[bytes], Tally]:
    """Play a batch in a scratch folder, and return what each journal gained."""
    import cloudpickle

    batch, begun, concurrency, retries, timeout = cloudpickle.loads(work)
    tally, forecast = Tally(), Forecast()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for run in batch:
            run.path(folder).write_bytes(begun.get(run.id, b""))
            if run.cell.live:
                forecast.read(Journal.read(run.path(folder)))
        Scheduler(folder, Ledger(), tally, concurrency, retries, timeout, forecast).play(batch)
        return [run.path(folder).read_bytes()[len(begun.get(run.id, b"")) :] for run in batch], tally
