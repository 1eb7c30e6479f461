"""Execute the checkout's notebooks through papermill."""

import logging
import os
import sys
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ..errors import EscapeRoomError
from ..store import workspace
from ..store.reading import choose
from .notebook import Notebook

FOLDER = workspace.PACKAGE.parents[1] / "notebooks"
PAPER = ("01_anchor", "02_smooth", "03_perturb", "04_recovery", "05_payoff")
OWN_STUDIES = ("07_teams",)


def execute(names: Sequence[str], given: Mapping[str, Any]) -> bool:
    """Collect for all the notebooks together, then run them. Returns whether their cells are complete."""
    available = {path.stem: path for path in sorted(FOLDER.glob("*.ipynb"))}
    if not available:
        raise EscapeRoomError("The notebooks are in the repository, not in the package. Run this in a clone.")
    paths = [available[choose("notebook", name, available)] for name in names]
    lab = Notebook(paths[0].stem if len(paths) == 1 else "all", given)
    values = lab.given.model_dump(mode="json", exclude_unset=True)
    complete = True
    if paths[0].stem not in OWN_STUDIES:
        results = lab.collect()
        print(results, flush=True)
        complete = not lab.needed(results.quality).incomplete_runs.any()
        if complete and not results.complete:
            print("This notebook needs none of the others.")
        if results.games.empty and not complete:
            return False
        values["collect"] = False

    lab.tables.mkdir(parents=True, exist_ok=True)
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"  # this environment's kernel, whatever else is installed
    with ThreadPoolExecutor(min(len(paths), os.cpu_count() or 1)) as pool:
        failures = pool.map(lambda path: _one(path, lab.tables / path.name, values), paths)
        if problems := [failure for failure in failures if failure]:
            raise EscapeRoomError("\n".join(problems))
    if lab.side:
        print("This is a side run: the study's standard tables and figures are untouched.")
    print(
        f"Tables and executed notebooks: {workspace.shown(lab.tables)}\nFigures: {workspace.shown(lab.figures)}\n"
    )
    return complete


def _one(path: Path, output: Path, values: Mapping[str, Any]) -> str | None:
    import papermill

    logging.getLogger("papermill").setLevel(logging.ERROR)
    started = time.monotonic()
    try:
        papermill.execute_notebook(
            path,
            output,
            dict(values),
            kernel_name="python3",
            progress_bar=False,
            request_save_on_cell_execute=False,
            extra_arguments=["--log-level=ERROR"],
            shutdown_kernel="immediate",
        )
    except papermill.PapermillExecutionError as error:
        return f"{path.stem} stopped with {error.ename}: {error.evalue}\nSee {workspace.shown(output)}"
    print(f"  {path.stem}: {time.monotonic() - started:.0f} s", file=sys.stderr, flush=True)
    return None
