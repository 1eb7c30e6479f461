"""From a study to its results, and from results to the folder that shows them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from ..analysis.folders import stored
from ..analysis.frames import Recorded
from ..analysis.results import Part, Results
from ..collect import runner
from ..collect.rehearsal import template_flaws
from ..errors import EscapeRoomError
from ..records import digest
from ..store import workspace
from ..store.folder import RunFolder
from ..store.format import Source
from ..store.reading import choose
from ..study import layout
from ..study.description import Study
from ..study.files import find, save

Found = Study | Path  # a study that can be played, or a folder of journals that can only be read


def collect(
    found: Found, limits: runner.Limits, conditions: Sequence[str] | None = None, models: Sequence[str] = ()
) -> Results:
    """Play what these conditions are missing, and return the whole study's results."""
    problems = []
    if isinstance(found, Study):
        _with_included([found])  # a study that is not there must show before any call is paid for
        cells = [cell for cell in layout.cells(found) if conditions is None or cell.condition in conditions]
        cells += [cell.parent for cell in cells if cell.parent]
        problems = runner.collect(found, cells, limits)
    results = load([found], models)
    results.problems[:0] = problems
    return results


def load(asked: Sequence[Found], models: Sequence[str] = ()) -> Results:
    """`models` picks from a folder of recorded runs."""
    studies = _with_included(asked)
    parts: list[Part] = []
    for found in studies:
        name = found.name
        while name in [part.study for part in parts]:
            name += "'"
        included = found not in asked
        if isinstance(found, Study):
            parts.append(_planned(found, name, included))
        else:
            parts += _recorded(found, name, included, () if included else models)
    results = Results(" + ".join(found.name for found in asked), parts)
    for study in (each for each in asked if isinstance(each, Study)):
        results.remarks += [*layout.remarks(study), *template_flaws(study, layout.cells(study))]
    return results


def _with_included(asked: Sequence[Found]) -> list[Found]:
    """Each study once, after those that it includes."""
    studies: list[Found] = []
    for found in asked:
        for name in found.include if isinstance(found, Study) else ():
            try:
                other = find(name)
            except EscapeRoomError as error:
                raise EscapeRoomError(f"include: {error}") from None
            if other not in studies and other.name not in [each.name for each in asked]:
                studies.append(other)
        if found not in studies:
            studies.append(found)
    return studies


def _planned(study: Study, name: str, included: bool) -> Part:
    """The runs that a study asks for, under the labels that it gives them today."""
    cells, shelf = layout.cells(study), RunFolder(workspace.raw(study.name))

    def runs() -> Iterator[Recorded]:
        for cell in cells:
            for run in cell.runs():
                found = Recorded.of(
                    shelf.journal(run.id), name, cell.labels, run.id, run.replicate, cell.design
                )
                yield replace(found, unread=cell.unread) if cell.unread else found

    return Part(
        name, shelf.folder, [cell.model for cell in cells], runs(), included=included, problems=shelf.problems
    )


def _recorded(folder: Path, name: str, included: bool, models: Sequence[str]) -> Iterator[Part]:
    shelf = RunFolder(folder)
    runs = stored(shelf)
    chosen = {choose("model", model, dict.fromkeys(run.labels.model for run in runs)) for model in models}
    runs = [run for run in runs if not chosen or run.labels.model in chosen]
    for study in dict.fromkeys(run.study for run in runs):
        own = [run for run in runs if run.study == study]
        yield Part(
            study.replace(folder.name, name, 1),
            folder,
            [run.labels.model for run in own],
            own,
            published=own[0].labels.source == Source.PUBLISHED,
            included=included,
            problems=shelf.problems,
        )


def below(results: Results, found: Found, side: Path) -> Path:
    """Where, below a study's folders, these results go so that they replace no fuller ones."""
    folder = workspace.processed(found.name) / side
    try:
        there = pd.read_csv(folder / "runs.csv", dtype=str, usecols=["condition", "run", "complete"])
    except (OSError, ValueError):
        return side
    before = there[there.complete == "true"].drop_duplicates("run").condition.str.lstrip("'").value_counts()
    now = results.runs[results.runs.complete].condition.astype(str).value_counts()
    if (now.reindex(before.index, fill_value=0) >= before).all():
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
