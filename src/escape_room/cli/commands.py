"""What each command does. Each returns its exit status."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from pathlib import Path
from typing import Any

import escape_room

from ..lab import parameters
from ..store import workspace
from ..study.description import PUBLISHED
from ..study.files import find
from ..study.models import Model


class Status(IntEnum):
    DONE = 0
    INCOMPLETE = 1
    DIFFERS = 3


def _status(complete: bool) -> Status:
    if not complete:
        print(
            "The study is incomplete. The same command goes on from here, with a higher cap if one was reached."
        )
    return Status.DONE if complete else Status.INCOMPLETE


def _model(given: dict[str, Any]) -> dict[str, Any]:
    """Take a model's settings out of the arguments."""
    settings = {name: given.pop(name) for name in Model.model_fields if name in given}
    if "price" in settings:
        prices = settings["price"].split(",")
        settings["price"] = prices * 2 if len(prices) == 1 else prices
    return settings


def _measure(**given: Any) -> Status:
    report = escape_room.measure(_model(given), **given)
    print(report)
    return _status(report.results.complete)


def _run(study: str, **limits: Any) -> Status:
    results = escape_room.run(study, **limits)
    print(f"{results}\nTables: {workspace.shown(results.folder or Path())}")
    return _status(results.complete)


def _compare(study: str, other: str | None = None, models: Sequence[str] = (), gate: bool = False) -> Status:
    from . import comparing

    results = escape_room.load([name for name in (study, other) if name is not None])
    table = comparing.write(results, models)
    if gate and table.outcome.isin(["higher", "lower"]).any():
        return Status.DIFFERS
    if gate and not (table.valid.all() and table.p.notna().any()):
        print("The gate cannot pass: a cell is not valid, or no effect has an interval.")
        return Status.INCOMPLETE
    compared = results.quality[results.quality.model.isin([*table.model, *table.baseline])]
    if compared.incomplete_runs.any():
        print("Some runs are not finished. Finish them with escape-room run, and compare again.")
        return Status.INCOMPLETE
    return Status.DONE


def _estimate(**given: Any) -> Status:
    print(escape_room.estimate(**given))
    return Status.DONE


def _check(budget: Any = None, max_calls: Any = None, **typed: Any) -> Status:
    from ..collect.check import check
    from ..collect.runner import Limits
    from ..players import catalogue
    from ..study import layout
    from .checkup import Checkup

    model = layout.seated(Model.of(_model(dict(typed))))
    if model.human:
        print("A person needs no check. Play with escape-room measure human.")
        return Status.DONE
    if not model.live:
        catalogue.find(model.model)  # a name that is misspelt must not pass
        print(
            f"{model.title} plays offline, so there is nothing to check. Measure it with escape-room measure."
        )
        return Status.DONE
    checkup = Checkup(check(model, typed.get("prompt"), Limits(budget=budget, max_calls=max_calls)), typed)
    print(checkup)
    return Status.DONE if checkup.measurable else Status.INCOMPLETE


def _prompt(study: str) -> Status:
    from ..collect.rehearsal import preview, template_flaws
    from ..study import layout

    found = escape_room.load_study(study)
    cells = layout.cells(found)
    print(*layout.remarks(found), *template_flaws(found, cells), preview(cells), sep="\n\n")
    return Status.DONE


def _plan(**given: Any) -> Status:
    print(escape_room.plan_runs(_model(given), **given))
    return Status.DONE


def _replay(study: str, output: str | None = None, **which: Any) -> Status:
    page = escape_room.replay(study, **which)
    print(
        workspace.shown(
            page.save(output or workspace.processed(find(study).name) / "replays" / f"{page.run}.html")
        )
    )
    return Status.DONE


def _import(source: str | None = None, name: str = PUBLISHED) -> Status:
    from ..published import importer

    imported = importer.import_logs(source, name) if source else importer.download(name)
    print(imported)
    if name == PUBLISHED:
        print(
            f"Their digest is {'' if imported.as_published else 'not '}that of the paper's 172 public runs."
        )
    if (
        imported.added + imported.present
        and _run(str(workspace.raw(name))) == Status.DONE
        and not imported.skipped
    ):
        return Status.DONE
    return Status.INCOMPLETE


def _reproduce(notebooks: Sequence[str] = (), params: str = "", **given: Any) -> Status:
    from ..lab import reproduce

    given |= parameters.from_text(params)
    complete = reproduce.execute(notebooks or reproduce.PAPER, given)
    if not notebooks and not params and "study" not in given:
        if any(workspace.raw(PUBLISHED).glob("*.jsonl")):
            return _status(reproduce.execute(reproduce.PAPER, given | {"study": PUBLISHED}) and complete)
        print("Those figures are simulated. For the real ones, get the paper's logs, then reproduce again:")
        print("  make published-logs")
    return _status(complete)


COMMANDS: dict[str, Callable[..., Status]] = {
    "measure": _measure,
    "run": _run,
    "compare": _compare,
    "estimate": _estimate,
    "check": _check,
    "prompt": _prompt,
    "plan": _plan,
    "replay": _replay,
    "import": _import,
    "reproduce": _reproduce,
}
