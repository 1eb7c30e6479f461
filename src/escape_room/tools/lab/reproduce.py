"""Execute the checkout's notebooks through papermill."""

import importlib.util
import json
import logging
import os
import sys
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...errors import PACKAGE, EscapeRoomError
from ..store import workspace
from ..store.reading import choose
from . import parameters
from .notebook import INCOMPLETE, Notebook

FOLDER = PACKAGE.parents[1] / "notebooks"
PAPER = ("01_anchor", "02_smooth", "03_perturb", "04_recovery", "05_payoff")


def execute(names: Sequence[str], given: Mapping[str, Any]) -> bool:
    """Run notebooks, and return whether all their runs are finished.

    One notebook collects for itself. For several, the whole study is collected first, which is faster.
    """
    for name in ("papermill", "ipykernel"):
        if not importlib.util.find_spec(name):
            raise EscapeRoomError(
                f"Running notebooks needs {name}. In a clone, run: pip install '.[notebooks]'"
            )
    available = {path.stem: path for path in sorted(FOLDER.glob("*.ipynb"))}
    if not available:
        raise EscapeRoomError("The notebooks are in the repository, not in the package. Run this in a clone.")
    paths = [available[choose("notebook", name, available)] for name in names]
    values = parameters.checked(given).model_dump(mode="json", exclude_unset=True)
    labs = {path: Notebook(path.stem, _own_parameters(path) | values) for path in paths}
    jobs = {path: dict(values) for path in paths}
    if len(paths) > 1:
        first = labs[paths[0]]
        results = first.collect()
        print(results, flush=True)
        if results.games.empty and not results.complete:
            return False
        for path in [path for path in paths if dict(labs[path].given) == dict(first.given)]:
            labs[path] = first
            jobs[path]["collect"] = False

    finished = _execute_all([(path, labs[path].tables / path.name, jobs[path]) for path in paths])
    for lab in {lab.tables: lab for lab in labs.values()}.values():
        if lab.side:
            print("This is a side run: the study's standard tables and figures are untouched.")
        print(f"Tables and executed notebooks: {workspace.shown(lab.tables)}")
        print(f"Figures: {workspace.shown(lab.figures)}\n")
    return finished


def _own_parameters(path: Path) -> dict[str, Any]:
    """Read what a notebook's parameter cell sets, which the user may have edited."""
    try:
        cells = ["".join(cell["source"]) for cell in json.loads(path.read_bytes())["cells"]]
        own = [cell for cell in cells if cell.startswith(parameters.MARK)]
        defined: dict[str, Any] = {}
        exec("\n".join(own), defined)
        return parameters.from_cells(own, defined)
    except Exception as error:
        raise EscapeRoomError(f"{path.name}: its parameter cell cannot be read ({error}).") from None


def _literal(path: Path) -> str:
    """Escape a path's braces, since papermill treats it as a format string."""
    return str(path).replace("{", "{{").replace("}", "}}")


def _execute_all(jobs: Sequence[tuple[Path, Path, Mapping[str, Any]]]) -> bool:
    import papermill
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import AsyncKernelManager
    from jupyter_core.utils import run_sync

    logging.getLogger("papermill").setLevel(logging.ERROR)
    kernels: list[AsyncKernelManager] = []

    class Interruptible(AsyncKernelManager):
        """Lists each kernel so that Ctrl-C can be passed on. A kernel does not hear it, and would go on spending."""

        def __init__(self, **options: Any) -> None:
            super().__init__(**options)
            self.kernel_spec_manager = KernelSpecManager(kernel_dirs=[])  # which leaves this Python's own
            kernels.append(self)

    def one(path: Path, output: Path, values: Mapping[str, Any]) -> bool:
        started = time.monotonic()
        output.parent.mkdir(parents=True, exist_ok=True)
        try:
            executed = papermill.execute_notebook(
                _literal(path),
                _literal(output),
                dict(values),
                kernel_name="python3",
                progress_bar=False,
                request_save_on_cell_execute=False,
                stderr_file=sys.stderr,  # the progress of what it collects
                # A study's rows are many long-lived objects, which frequent garbage collection only rescans.
                extra_arguments=["--log-level=ERROR", "-c", "import gc; gc.set_threshold(100_000)"],
                shutdown_kernel="immediate",
                kernel_manager_class=Interruptible,
            )
        except papermill.PapermillExecutionError as error:
            raise EscapeRoomError(
                f"{path.stem} stopped with {error.ename}: {error.evalue}\nSee {workspace.shown(output)}"
            ) from None
        print(f"  {path.stem}: {time.monotonic() - started:.0f} s", file=sys.stderr, flush=True)
        outputs = [each for cell in executed.cells for each in cell.get("outputs", ())]
        gaps = [each.data["text/plain"] for each in outputs if INCOMPLETE in each.get("metadata", ())]
        for gap in dict.fromkeys(gaps):
            print(f"{path.stem}: {gap}")
        return not gaps

    with ThreadPoolExecutor(min(len(jobs), os.cpu_count() or 1)) as pool:
        futures = [pool.submit(one, *job) for job in reversed(jobs)]  # the later notebooks take longer
        try:
            finished = [future.result() for future in futures]
        except KeyboardInterrupt:
            pool.shutdown(wait=False, cancel_futures=True)
            for kernel in kernels:
                with suppress(RuntimeError):  # it has ended already
                    run_sync(kernel.interrupt_kernel)()
            raise
    return all(finished)
