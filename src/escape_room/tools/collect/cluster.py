"""Play free runs on a Dask cluster. Journals travel with the tasks, so the workers need no shared disk."""

import secrets
import socket
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ...errors import EscapeRoomError
from ...records import digest
from ..money.forecast import Forecast
from ..money.ledger import Ledger
from ..store.folder import RunFolder
from ..store.journal import Journal
from ..study.layout import Run
from .progress import Display, Progress
from .scheduler import Scheduler

GAMES_PER_TASK = 1000
TASKS_AHEAD = 2  # of the workers. Few, since the cluster finishes its tasks after an interrupt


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

    # A task is published under a name of this folder, so that its result outlives a driver that is killed.
    ours = f"escape-room-{digest(socket.gethostname(), str(folder.folder.resolve()))}"
    pending = as_completed(loop=client.loop)

    def gather(leaving: int) -> None:
        """Write the results of finished tasks to the journals, until only so many tasks are left."""
        while pending.count() > leaving:
            task = next(pending)
            try:
                added, done = task.result()
                for (path, size), lines in added.items():
                    if lines and len(_content(path)) == size:  # else another command has played on since
                        Journal(path).append_lines(lines)
                display.progress.add(done)
            except KilledWorker:
                display.progress.problem("Some runs kept killing their workers, and are left unfinished")
            finally:
                client.unpublish_dataset(task.key)
            display.update()

    with client:
        if not client.nthreads():
            display.progress.notice("The cluster has no workers yet. Waiting for one.")
            display.update()
        pending.update([client.get_dataset(key) for key in client.list_datasets() if ours in key])
        for derived in (False, True):  # a branch travels with its parent's games
            gather(leaving=0)
            folder.refresh()
            left = [run for run in runs if bool(run.cell.parent) == derived and run.has_work(folder)]
            due = (run.with_inheritance(folder) for run in left)
            for group in _groups(filter(None, due), settings[0]):
                paths = [folder.journal(run.id).path for run in group]
                work = cloudpickle.dumps((group, {path: _content(path) for path in paths}, settings))
                task = client.submit(_on_worker, work, key=f"{ours}-{secrets.token_hex(8)}")
                client.publish_dataset(task, name=task.key)
                pending.add(task)
                gather(leaving=TASKS_AHEAD + sum(client.nthreads().values()))
        gather(leaving=0)


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def _groups(runs: Iterator[Run], concurrency: int) -> Iterable[list[Run]]:
    """Split the runs into tasks, each of which keeps a worker busy."""
    groups: dict[int, list[Run]] = defaultdict(list)
    load = 0.0
    for run in runs:
        groups[int(load)].append(run)
        load += 1 / concurrency if run.cell.live else run.cell.design.games / GAMES_PER_TASK
    return groups.values()


def _on_worker(work: bytes) -> tuple[dict[tuple[Path, int], bytes], Progress]:
    """Play a task's runs in a scratch folder, and return what each journal gained, by its path and size."""
    import cloudpickle

    runs, begun, (concurrency, retries, timeout) = cloudpickle.loads(work)
    with tempfile.TemporaryDirectory() as scratch:
        for path, content in begun.items():
            Path(scratch, path.name).write_bytes(content)
        scheduler = Scheduler(runs, RunFolder(Path(scratch)), Ledger(), Forecast(runs), Progress())
        scheduler.play(concurrency, retries, timeout, lambda: None)
        added = {
            (path, len(content)): Path(scratch, path.name).read_bytes()[len(content) :]
            for path, content in begun.items()
        }
        return added, scheduler.progress
