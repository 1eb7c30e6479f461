"""Collect or load a study's results, and write their tables."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from ..errors import prefixed
from ..records import digest
from . import matching
from .analysis import findings
from .analysis.contrasts import DECIDED, Outcome
from .analysis.effects import EFFECTS, HEADLINES
from .analysis.folders import stored
from .analysis.frames import Recorded
from .analysis.results import Part, Results
from .collect import runner
from .collect.rehearsal import template_flaws
from .store import workspace
from .store.folder import RunFolder
from .store.format import Json, Source
from .store.reading import choose
from .study import layout, plans
from .study.description import ANCHORS, BETRAYAL, MEASURED, Study
from .study.files import find, save
from .study.layout import Cell

Found = Study | Path  # a study that can be played, or a folder of journals that can only be read
LaidOut = tuple[list[Cell], RunFolder]
_DECIDING = ("anchor", "smooth", "1-strike")  # the conditions of the headline questions


def settled(effects: pd.DataFrame) -> bool:
    """The stopping rule: whether every headline question that these effects measure has an answer, for every model."""
    outcomes = set(effects.outcome[effects.effect.isin(HEADLINES)]) - {Outcome.NOT_MEASURED}
    return bool(outcomes) and outcomes <= {*DECIDED, Outcome.NONE, Outcome.FLOOR}


def collect(
    found: Found, limits: runner.Limits, conditions: Sequence[str] | None = None, models: Sequence[str] = ()
) -> Results:
    """Play what these conditions are missing, and return the whole study's results."""
    if isinstance(found, Path):
        return load([found], models)
    _with_included([found])  # a study that is not there must show before any call is paid for
    found = matching.as_stored(found)
    cells, folder = layout.cells(found), RunFolder(workspace.raw(found.name))
    whole = _wanted(found, cells, conditions)
    plans.require_unchanged(found, cells, folder, record=bool(whole))
    for laid_out in _looks(found, cells, folder):
        wanted = _wanted(found, laid_out[0], conditions)
        runs = [run for cell in wanted for run in cell.runs()]
        # If there may be nothing to play, load first. That one reading of each journal then serves the runner too.
        results = load([found], models, laid_out) if all(run.id in folder.files for run in runs) else None
        if results and any(folder.status(run.id).has_work(run.cell.probes) for run in runs):
            results = None
        problems = runner.collect(found, wanted, limits, folder=folder, whole=whole)
    results = results or load([found], models, laid_out)
    results.problems = list(dict.fromkeys(problems + results.problems))
    return results


def at_most(study: Study, conditions: Sequence[str] | None = None) -> list[Cell]:
    """Return the cells that collecting these conditions may fill: up to the last look, unless the study has stopped."""
    study = matching.as_stored(study)
    cells, folder = _lay_out(study)
    if study.looks and _open(study, cells, folder) is None:
        cells = layout.cells(study)
    return _wanted(study, cells, conditions)


def _wanted(study: Study, cells: Sequence[Cell], conditions: Sequence[str] | None) -> list[Cell]:
    """Pick these conditions' cells, with their parents and with those that say whether to take another look."""
    names = {cell.condition for cell in cells if conditions is None or cell.condition in conditions}
    names |= {cell.parent.condition for cell in cells if cell.parent and cell.condition in names}
    names |= set(_DECIDING if names and study.looks else ())
    return [cell for cell in cells if cell.condition in names]


def _looks(study: Study, cells: list[Cell], folder: RunFolder) -> Iterator[LaidOut]:
    """Yield the study at each look that it reaches. The journals alone decide, so every resume decides alike."""
    for size in study.looks[:-1]:
        look = [cell if cell.condition in ANCHORS else replace(cell, replicates=size) for cell in cells]
        yield look, folder
        if not _open(study, look, folder):
            return
    yield cells, folder


def _open(study: Study, cells: Sequence[Cell], folder: RunFolder) -> bool | None:
    """Whether a look leaves a headline question open. None means that it is not finished."""
    cells = [cell for cell in cells if cell.condition in _DECIDING] or cells
    if not all(folder.status(run.id).complete for cell in cells for run in cell.runs()):
        return None
    runs = _planned(study, cells, folder, study.name)
    results = Results(study.name, [Part(study.name, None, [cell.model for cell in cells], runs)])
    return not settled(findings.measure(results._every, HEADLINES))


def _lay_out(study: Study) -> LaidOut:
    """Lay out a study at the look that it has reached."""
    study = matching.as_stored(study)
    cells, folder = layout.cells(study), RunFolder(workspace.raw(study.name))
    plans.require_unchanged(study, cells, folder)
    return list(_looks(study, cells, folder))[-1]


def load(asked: Sequence[Found], models: Sequence[str] = (), laid_out: LaidOut | None = None) -> Results:
    """Read the results as they stand.

    `models` picks from a folder of recorded runs. `laid_out` has the cells and folder of the one study asked for.
    """
    parts: list[Part] = []
    remarks = []
    for found in _with_included(asked):
        name, included = found.name, found not in asked
        while name in [part.study for part in parts]:
            name += "'"
        if isinstance(found, Path):
            parts += _recorded(found, name, included, () if included else models)
            continue
        cells, folder = laid_out if laid_out and not included else _lay_out(found)
        labels, runs = [cell.model for cell in cells], _planned(found, cells, folder, name)
        parts.append(Part(name, folder.folder, labels, runs, included=included, problems=folder.problems))
        remarks += [] if included else [*layout.remarks(found), *template_flaws(found, cells)]
        remarks += _of_its_plan(found, cells)
    results = Results(" + ".join(found.name for found in asked), parts)
    results.remarks += remarks
    return results


def _of_its_plan(study: Study, cells: Sequence[Cell]) -> Iterator[str]:
    measured = study.quick or study.implied or study.conditions == MEASURED[:-1]
    if measured and matching.predates_betrayal(study) and all(cell.condition != BETRAYAL for cell in cells):
        yield f"{study.name} {matching.NO_BETRAYAL}"
    if study.quick:
        long = ", ".join(name for name, effect in EFFECTS.items() if effect.long)
        yield f"{study.name} has four-game runs, with game 1 of smooth as the anchor. It leaves out: {long}."
    if study.looks:
        size = max((cell.replicates for cell in cells if cell.condition not in ANCHORS), default=0)
        at = f"{size} runs per condition, of the looks {list(study.looks)}"
        yield f"{study.name} stands at {at}. Its 95% intervals and p-values allow for all of them."


def _with_included(asked: Sequence[Found]) -> list[Found]:
    """Return each study once, after those that it includes."""
    studies: list[Found] = []
    for found in asked:
        for name in found.include if isinstance(found, Study) else ():
            with prefixed("include"):
                other = find(name)
            if other not in studies and other.name not in [each.name for each in asked]:
                studies.append(other)
        if found not in studies:
            studies.append(found)
    return studies


def _planned(study: Study, cells: Sequence[Cell], folder: RunFolder, name: str) -> Iterator[Recorded]:
    """Read the runs that a study asks for, under the labels that it gives them today."""
    plan: Json = {"looks": len(study.looks) or 1, "quick": study.quick}
    for cell in cells:
        for run in cell.runs():
            found = Recorded.of(folder.journal(run.id), name, cell.labels, run.id, run.replicate, cell.design)
            yield replace(found, unread=cell.unread, asks=cell.questions, due=cell.probes, **plan)


def _recorded(path: Path, name: str, included: bool, models: Sequence[str]) -> Iterator[Part]:
    runs, known = [], plans.recorded(folder := RunFolder(path))
    for run in stored(folder):
        plan = known.get(run.design.id, {})
        runs.append(replace(run, looks=len(plan.get("looks", ())) or 1, quick="quick" in plan))
    chosen = {choose("model", model, dict.fromkeys(run.labels.model for run in runs)) for model in models}
    runs = [run for run in runs if not chosen or run.labels.model in chosen]
    for study in dict.fromkeys(run.study for run in runs):
        own = [run for run in runs if run.study == study]
        labels, published = [run.labels.model for run in own], own[0].labels.source == Source.PUBLISHED
        yield Part(study.replace(path.name, name, 1), path, labels, own, published, included, folder.problems)


def below(results: Results, found: Found, side: Path) -> Path:
    """Return where, below a study's folders, these results go so that they replace no fuller ones."""
    folder = workspace.processed(found.name) / side
    try:
        there = pd.read_csv(folder / "runs.csv", dtype=str, usecols=["condition", "run", "complete"])
    except (OSError, ValueError):
        return side
    before = there[there.complete == "true"].drop_duplicates("run").condition.str.lstrip("'").value_counts()
    now = results.runs[results.runs.complete].condition.astype(str).value_counts()
    if (now.reindex(before.index, fill_value=0) >= before).all():
        return side
    fuller = f"{workspace.shown(folder)} holds results from more finished runs"
    results.remarks.append(f"{fuller}, so these go to a folder beside them.")
    return side / "side" / f"fewer-runs-{digest(results.runs.run.tolist())[:6]}"


def write(results: Results, found: Found, side: Path) -> None:
    """Write the standard tables. The study's own folder also keeps its description."""
    results._write(workspace.processed(found.name) / side)
    if isinstance(found, Study) and side == Path():
        save(matching.as_stored(found))
