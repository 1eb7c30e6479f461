"""Run, load, estimate, measure and replay: the functions that join the packages."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .collect import costs, design, runner
from .collect.runner import CONCURRENCY, Limits
from .errors import EscapeRoomError
from .store import workspace
from .store.journal import Journal
from .store.reading import choose
from .store.seeds import digest
from .study.description import CONDITIONS, Study
from .study.files import StudyLike, find, load_study, save
from .study.players import Model

if TYPE_CHECKING:
    from .analysis.results import Results
    from .pages.report import Report
    from .pages.transcript import Replay

QUICK = ("anchor", "smooth", "1-strike")
_SETTINGS = {"reasoning", "verify_reasoning", "max_tokens", "temperature"}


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
    chosen = {choose("model", name, dict.fromkeys(run.labels.model for run in runs)) for name in models}
    runs = [run for run in runs if not chosen or run.labels.model in chosen]
    return Results(found.name, runs, first_game_anchors=all(run.labels.source == "published" for run in runs))


def estimate(study: StudyLike, *, concurrency: int = CONCURRENCY) -> costs.Estimate:
    """The calls, dollars and hours that a study still needs. No call is made."""
    found = load_study(study)
    return runner.estimate(found, design.cells(found), Limits(concurrency=concurrency))


def measure(
    model: Any,
    *,
    base_url: str | None = None,
    full: bool = False,
    runs: int | None = None,
    anchor_games: int = 50,
    seed: int = 0,
    name: str | None = None,
    budget: float | None = None,
    max_calls: int | None = None,
    concurrency: int = CONCURRENCY,
) -> "Report":
    """Play anchor, smooth and 1-strike, or the whole design, and write one HTML report.

    `model` is a name, a dict of model settings, or a subclass of `Agent`.
    """
    from .pages.report import Report

    if base_url:
        model = {**(model if isinstance(model, dict) else {"model": model}), "base_url": base_url}
    player = Model.of(model)
    # Other settings get a folder of their own, so that one report never replaces another.
    settings = player.model_dump(include=_SETTINGS, exclude_none=True)
    if str(seed) != "0":
        settings["seed"] = str(seed)
    suffix = f"-{digest(settings)[:6]}" if settings else ""
    study = Study(
        name=name or f"measure-{workspace.slug(player.title)}{suffix}",
        models=player,
        conditions=CONDITIONS if full else QUICK,
        runs=runs,
        anchor_games=anchor_games,
        seed=seed,
    )
    return Report(
        study, design.cells(study), run(study, budget=budget, max_calls=max_calls, concurrency=concurrency)
    )


def replay(
    study: StudyLike,
    run: Any = None,
    *,
    model: str | None = None,
    condition: str | None = None,
    game: int | None = None,
) -> "Replay":
    """The transcript of a run, given by its id or by a row of any table.

    A row or a `model` and `condition` that match several runs give the first of them.
    """
    from .pages.transcript import Replay

    found = find(study)
    folder = workspace.raw(found.name) if isinstance(found, Study) else found
    if hasattr(run, "iloc") and run.ndim == 2:
        if run.empty:
            raise EscapeRoomError("run: the table has no row.")
        run = run.iloc[0]
    row: Mapping[str, Any] = {"run": run} if isinstance(run, str | None) else dict(run)
    game = int(row["game"]) if game is None and "game" in row else game
    wanted = row.get("run")
    if wanted is None:
        runs = analyse(found).games
        for column, name in (
            ("model", model or row.get("model")),
            ("condition", condition or row.get("condition")),
        ):
            runs = runs if name is None else runs[runs[column] == choose(column, name, runs[column].unique())]
        if runs.empty:
            raise EscapeRoomError(f"{folder.name} has no finished run yet.")
        wanted = runs.run.iloc[0]
    paths = [path for path in folder.glob("*.jsonl") if path.stem.startswith(wanted.strip().lower())]
    if len(paths) != 1 or not (journal := Journal.read(paths[0])).header:
        raise EscapeRoomError(
            f"run: {wanted!r} names {len(paths)} runs of {folder.name}. The ids are in runs.csv."
        )
    return Replay(journal, game)
