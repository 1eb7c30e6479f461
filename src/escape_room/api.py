"""Run, load and estimate a study."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from . import design, workspace
from .collect import costs, runner
from .collect.runner import CONCURRENCY, Limits
from .reading import choose
from .study import Study, find, load_study, save

if TYPE_CHECKING:
    from .analysis.results import Results

StudyLike = str | Path | Study


def run(
    study: StudyLike,
    *,
    budget: float | None = None,
    max_calls: int | None = None,
    concurrency: int = CONCURRENCY,
    scheduler: str | None = None,
) -> "Results":
    """Collect what a study is missing, and write its tables. See `complete` and `problems` on the result."""
    limits = Limits(budget=budget, max_calls=max_calls, concurrency=concurrency, scheduler=scheduler)
    found = find(study)
    cells, problems = [], []
    if isinstance(found, Study):
        cells = design.cells(found)
        problems = runner.collect(found, cells, limits)
        save(found)
    results = analyse(found, cells=cells)
    results.problems = problems
    results._write(workspace.processed(results.name))
    return results


def load(study: StudyLike) -> "Results":
    """A study's results as they stand. Nothing is played or written."""
    return analyse(find(study))


def analyse(found: Study | Path, models: Sequence[str] = (), cells: Sequence[design.Cell] = ()) -> "Results":
    """`models` picks from a folder of recorded runs, and `cells` from a study."""
    from .analysis.results import Results, planned, stored

    if isinstance(found, Study):
        return Results(found.name, planned(cells or design.cells(found), workspace.raw(found.name)))
    runs = stored(found)
    chosen = {choose("model", name, dict.fromkeys(run.labels["model"] for run in runs)) for name in models}
    runs = [run for run in runs if not chosen or run.labels["model"] in chosen]
    return Results(
        found.name, runs, first_game_anchors=all(run.labels["source"] == "published" for run in runs)
    )


def estimate(study: StudyLike, *, concurrency: int = CONCURRENCY) -> costs.Estimate:
    """The calls, dollars and hours that a study still needs. No call is made."""
    found = load_study(study)
    return runner.estimate(found, design.cells(found), Limits(concurrency=concurrency))
