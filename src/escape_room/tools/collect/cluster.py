"""Play free runs on a Dask cluster. Journals travel with the tasks, so the workers need no shared disk."""

import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ...errors import EscapeRoomError
from ..money.forecast import Forecast
from ..money.ledger import Ledger
from ..store.folder import RunFolder
from ..store.journal import Journal
from ..study.layout import Run
from .progress import Display, Progress
from .scheduler import Scheduler

GAMES_PER_TASK = 500


def play(
    runs: Sequence[Run], folder: RunFolder, address: str, settings: tuple[int, int, float], display: Display
) -> None:
    """Play the runs on the cluster at `address`. `settings` are the concurrency, the retries and the time-out."""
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

    with client:
        if not client.nthreads():
            display.progress.notice("The cluster has no workers yet. Waiting for one.")
            display.update()
        for derived in (False, True):  # a branch travels with its parent's games
            due = (run.with_inheritance(folder) for run in runs if bool(run.cell.parent) == derived)
            tasks = {}
            for group in _groups(filter(None, due), settings[0]):
                paths = [folder.journal(run.id).path for run in group]
                begun = [path.read_bytes() if path.exists() else b"" for path in paths]
                work = cloudpickle.dumps((group, begun, settings))
                tasks[client.submit(_on_worker, work, pure=False)] = paths
            for task in as_completed(list(tasks), loop=client.loop):
                try:
                    added, done = task.result()
                except KilledWorker:
                    display.progress.problem("Some runs kept killing their workers, and are left unfinished")
                    continue
                for path, lines in zip(tasks.pop(task), added, strict=True):
                    if lines:
                        Journal(path).append_lines(lines)
                display.progress.add(done)
                task.release()
                display.update()


def _groups(runs: Iterator[Run], concurrency: int) -> Iterable[list[Run]]:
    """Split the runs into tasks, each of which keeps a worker busy."""
    groups: dict[int, list[Run]] = defaultdict(list)
    load = 0.0
    for run in runs:
        groups[int(load)].append(run)
        load += 1 / concurrency if run.cell.live else run.cell.design.games / GAMES_PER_TASK
    return groups.values()


def _on_worker(work: bytes) -> tuple[list[bytes], Progress]:
    """Play a task's runs in a scratch folder, and return what each journal gained."""
    import cloudpickle

    runs, begun, (concurrency, retries, timeout) = cloudpickle.loads(work)
    with tempfile.TemporaryDirectory() as scratch:
        paths = [run.path(Path(scratch)) for run in runs]
        sizes = dict(zip(paths, map(Path.write_bytes, paths, begun), strict=True))
        scheduler = Scheduler(runs, RunFolder(Path(scratch)), Ledger(), Forecast(runs), Progress())
        scheduler.play(concurrency, retries, timeout, lambda: None)
        return [path.read_bytes()[size:] for path, size in sizes.items()], scheduler.progress
