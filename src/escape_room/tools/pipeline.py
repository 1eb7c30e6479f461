"""The one pass of a study: match it with what is stored, collect what is missing, analyse, and write the tables."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from ..errors import BudgetRequired, EscapeRoomError, prefixed
from ..records import digest
from .analysis import findings
from .analysis.contrasts import DECIDED, Outcome
from .analysis.effects import EFFECTS, HEADLINES
from .analysis.folders import stored
from .analysis.frames import Recorded
from .analysis.results import Part, Results
from .collect import plans, reuse, runner
from .collect.matching import Matched, match, playable
from .collect.rehearsal import template_flaws
from .store import workspace
from .store.folder import RunFolder
from .store.format import Source
from .store.reading import choose
from .study.description import ANCHORS, Study
from .study.files import find, save
from .study.layout import Cell, runs_of

Found = Study | Path  # a study that can be played, or a folder of journals that can only be read
_DECIDING = ("anchor", "smooth", "1-strike")  # the conditions of the headline questions


def collect(
    found: Found, limits: runner.Limits, conditions: Sequence[str] | None = None, models: Sequence[str] = ()
) -> Results:
    """Play what these conditions are missing, and return the whole study's results."""
    if isinstance(found, Path):
        return load([found], models)
    _with_included([found])  # a study that is not there must show before any call is paid for
    workspace.load_env()
    matched = match(found)
    folder = matched.folder
    whole = playable(_wanted(matched, conditions), folder, limits.spending)
    if reasons := reuse.unmatched(whole, folder):
        if limits.spending:
            raise EscapeRoomError(f"{reasons[0]} Nothing was played.")
        matched.remarks.extend(reasons)
        whole = []
    if whole:
        plans.record(found, matched.cells, folder)
    designs = {cell.design.id for cell in whole}
    problems = []
    for look in _looks(matched):
        wanted = [cell for cell in look.cells if cell.design.id in designs]
        runs = {run.id: run for run in runs_of(_wanted(look, conditions))}
        # If there may be nothing to play, load first. That one reading of each journal then serves the runner too.
        results = load([found], look=look) if runs.keys() <= folder.files.keys() else None
        idle = results and not any(run.has_work(folder) for run in runs.values())
        try:
            problems = runner.collect(found, wanted, limits, folder=folder, whole=whole)
        except BudgetRequired:
            # A complete study has only answers left that were cut off, and opens without asking for them again.
            if not (results and results.complete):
                raise
    if not (results and idle):
        results = load([found], look=look)
    elif begun := [header.created[:16] for header in matched.headers if header.run in runs]:
        results.remarks.append(
            f"Nothing was played, since the runs are stored. They were begun from {begun[0]} to {begun[-1]} (UTC). To "
            "play them again, as after a change that the study cannot see, give it another name."
        )
    results.problems = list(dict.fromkeys(problems + results.problems))
    return results


def at_most(study: Study, conditions: Sequence[str] | None = None) -> list[Cell]:
    """Return the cells that collecting these conditions may fill: up to the last look, unless the study has stopped."""
    matched = match(study)
    *_, look = _looks(matched)
    return _wanted(look if study.looks and _finished(look) else matched, conditions)


def _wanted(matched: Matched, conditions: Sequence[str] | None) -> list[Cell]:
    """Pick these conditions' cells, with their parents and with those that say whether to take another look."""
    if conditions is None:
        return matched.cells
    names = {cell.parent.condition for cell in matched.cells if cell.parent and cell.condition in conditions}
    if conditions and matched.study.looks:
        names.update(_DECIDING)
    return [cell for cell in matched.cells if cell.condition in {*conditions, *names}]


def _looks(matched: Matched) -> Iterator[Matched]:
    """Yield the study at each look that it reaches. The journals alone decide, so every resume decides alike."""
    for size in matched.study.looks[:-1]:
        cells = [
            cell if cell.condition in ANCHORS else replace(cell, replicates=size) for cell in matched.cells
        ]
        look = replace(matched, cells=cells)
        yield look
        if not _finished(look):
            return
        if any(cell.stored(look.folder) > size for cell in matched.cells if cell.condition not in ANCHORS):
            continue
        results = Results(look.study.name, [_part(_deciding(look), look.study.name)])
        effects = findings.measure(results._every, HEADLINES)
        if settled(effects):
            return
        for blocked in effects[effects.outcome == Outcome.NOT_MEASURABLE].itertuples():
            look.remarks.append(
                f"{look.study.name} stopped at {size} runs, since more would give no verdict on {blocked.model}: "
                f"{blocked.detail}. Any other models go on once that one is left out."
            )
            return
    yield matched


def _deciding(look: Matched) -> Matched:
    return replace(look, cells=[cell for cell in look.cells if cell.condition in _DECIDING] or look.cells)


def _finished(look: Matched) -> bool:
    return all(look.folder.status(run.id).complete for run in runs_of(_deciding(look).cells))


def settled(effects: pd.DataFrame) -> bool:
    """The stopping rule: whether every headline question that these effects measure has an answer, for every model."""
    outcomes = set(effects.outcome[effects.effect.isin(HEADLINES)]) - {Outcome.NOT_MEASURED}
    return bool(outcomes) and outcomes <= {*DECIDED, Outcome.NONE, Outcome.NOT_YET, Outcome.FLOOR}


def load(asked: Sequence[Found], models: Sequence[str] = (), look: Matched | None = None) -> Results:
    """Read the results as they stand.

    `models` picks from a folder of recorded runs. `look` is the one study that is asked for, if it is matched already.
    """
    parts: list[Part] = []
    remarks = []
    for found in _with_included(asked):
        included = found not in asked
        name = found.name
        while name in [part.study for part in parts]:
            name += "'"
        if isinstance(found, Path):
            parts += _recorded(found, name, included, () if included else models)
            continue
        matched = look if look and not included else list(_looks(match(found)))[-1]
        parts.append(_part(matched, name, included))
        if not included:
            remarks += matched.remarks + template_flaws(found, matched.cells)
        remarks += _of_its_plan(found, matched.cells)
    results = Results(" + ".join(found.name for found in asked), parts)
    results.remarks += remarks
    return results


def _of_its_plan(study: Study, cells: Sequence[Cell]) -> Iterator[str]:
    if study.quick:
        long = ", ".join(name for name, effect in EFFECTS.items() if effect.long)
        yield f"{study.name} has four-game runs, with game 1 of smooth as the anchor. It leaves out: {long}."
    if study.looks:
        size = max((cell.replicates for cell in cells if cell.condition not in ANCHORS), default=0)
        yield (
            f"{study.name} stands at {size} runs per condition, of the looks {list(study.looks)}. Its 95% intervals "
            "and p-values allow for all of them."
        )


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


def _part(matched: Matched, name: str, included: bool = False) -> Part:
    """Return the runs that a study asks for, under the labels that it gives them today. They are read on demand."""
    folder = matched.folder
    runs = (
        replace(
            Recorded.of(folder.journal(run.id), name, cell.labels, run.id, run.replicate, cell.design),
            unread=cell.unread,
            asks=cell.questions,
            due=cell.probes,
            looks=len(matched.study.looks) or 1,
            quick=matched.study.quick,
        )
        for cell in matched.cells
        for run in cell.runs()
    )
    models = [cell.model for cell in matched.cells]
    return Part(name, folder.folder, models, runs, included=included, problems=folder.problems)


def _recorded(path: Path, name: str, included: bool, models: Sequence[str]) -> Iterator[Part]:
    """Read a folder that no study describes. Runs that were added to imported ones are a part of their own."""
    folder = RunFolder(path)
    known = plans.recorded(folder)
    runs = stored(folder)
    chosen = {choose("model", model, (run.labels.model for run in runs)) for model in models}
    studies: dict[str, list[Recorded]] = {}
    for run in runs:
        if not chosen or run.labels.model in chosen:
            plan = known.get(run.design.id, {})
            planned = replace(run, looks=len(plan.get("looks", ())) or 1, quick="quick" in plan)
            studies.setdefault(run.study.replace(path.name, name, 1), []).append(planned)
    for study, own in studies.items():
        published = own[0].labels.source == Source.PUBLISHED
        yield Part(study, path, [run.labels.model for run in own], own, published, included, folder.problems)


def below(results: Results, found: Found, side: Path) -> Path:
    """Return where, below a study's folders, these results go so that they replace no fuller ones."""
    folder = workspace.processed(found.name) / side
    try:
        there = pd.read_csv(folder / "runs.csv", dtype=str, usecols=["condition", "run", "complete"])
    except (OSError, ValueError):
        return side
    before = there[there.complete == "true"].drop_duplicates("run").condition.str.lstrip("'")
    if Counter(before) <= Counter(results.runs.condition[results.runs.complete]):
        return side
    results.remarks.append(
        f"{workspace.shown(folder)} holds results from more finished runs, so these go to a folder beside them."
    )
    return side / "side" / f"fewer-runs-{digest(results.runs.run.tolist())[:6]}"


def write(results: Results, found: Found, side: Path) -> None:
    """Write the standard tables. The study's own folder also keeps its description."""
    results._write(workspace.processed(found.name) / side)
    if isinstance(found, Study) and side == Path():
        save(found)
