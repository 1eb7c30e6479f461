"""Carry out each command. `do_NAME` returns its exit status, or nothing if it cannot fall short."""

from collections.abc import Sequence
from typing import Any

import escape_room

from ..lab import parameters
from ..store import workspace
from ..study.description import PUBLISHED
from ..study.files import find
from ..study.models import Model

DONE = 0
INCOMPLETE = 1


def _status(complete: bool) -> int:
    if not complete:
        advice = "The same command goes on from here, with a higher cap if one was reached."
        print(f"The study is incomplete. {advice}")
    return DONE if complete else INCOMPLETE


def _conclude(results: Any, text: object) -> int:
    """Print what came of a study, unless a person has left it and may yet go on."""
    if results._farewell:
        return INCOMPLETE
    print(text)
    return _status(results.complete)


def _model(given: dict[str, Any]) -> dict[str, Any]:
    """Take a model's settings out of the arguments."""
    settings = {name: given.pop(name) for name in Model.model_fields if name in given}
    if "price" in settings:
        prices = settings["price"].split(",")
        settings["price"] = prices * 2 if len(prices) == 1 else prices
    return settings


def do_measure(**given: Any) -> int:
    """Measure one model, and print its report."""
    report = escape_room.measure(_model(given), **given)
    return _conclude(report.results, report)


def do_run(study: str, **limits: Any) -> int:
    """Collect a study, and write its tables and a report on each model."""
    from ..pages.report import reports

    results = escape_room.run(study, **limits)
    lines = [_summary(results)]
    if len(results.games) and not results._farewell:
        lines += [f"Report: {workspace.shown(report.path)}" for report in reports(results)]
    return _conclude(results, "\n".join(lines))


def _summary(results: Any) -> str:
    return f"{results}\nTables: {workspace.shown(results.folder)}"


def do_compare(**given: Any) -> int:
    """Compare models or studies, and apply any gate."""
    from . import comparing

    return comparing.run(**given)


def do_estimate(**given: Any) -> None:
    """Print what a study would cost."""
    print(escape_room.estimate(**given))


def do_check(budget: Any = None, max_calls: Any = None, **typed: Any) -> int:
    """Find out with a few calls whether a model can be measured."""
    from ..collect.check import check
    from ..collect.runner import Limits
    from ..players import catalogue
    from ..study import layout
    from .checkup import checkup

    model = layout.seated(Model.of(_model(dict(typed))))
    if model.human:
        print("A person needs no check. Play with escape-room measure human.")
        return DONE
    if not model.live:
        catalogue.find(model.model)  # a name that is misspelt must not pass
        print(f"{model.title} plays offline, so there is nothing to check. Use escape-room measure.")
        return DONE
    probe = check(model, typed.get("prompt"), Limits(budget=budget, max_calls=max_calls))
    print(checkup(probe, typed))
    return INCOMPLETE if probe.failure else DONE


def do_prompt(study: str) -> None:
    """Print the texts that a study would send."""
    from ..collect.matching import match
    from ..collect.rehearsal import preview, template_flaws

    matched = match(escape_room.load_study(study))
    flaws = template_flaws(matched.study, matched.cells)
    print(*matched.remarks, *flaws, preview(matched.cells), sep="\n\n")


def do_plan(**given: Any) -> None:
    """Print the runs that an effect needs."""
    print(escape_room.plan_runs(_model(given), **given))


def do_replay(study: str, output: str | None = None, **which: Any) -> None:
    """Write one run's transcript."""
    page: Any = escape_room.replay(study, **which)
    path = output or workspace.processed(find(study).name) / "replays" / f"{page.run}.html"
    print(workspace.shown(page.save(path)))


def do_import(source: str | None = None, name: str = PUBLISHED) -> int:
    """Import logs in the author's format, and write their tables."""
    from ..published import importer

    imported = importer.import_logs(source, name) if source else importer.download(name)
    print(imported)
    if name == PUBLISHED:
        print(f"Their digest is {'' if imported.as_published else 'not '}that of the paper's 172 runs.")
    if not imported.added + imported.present:
        return INCOMPLETE
    results = escape_room.run(workspace.raw(name))
    print(_summary(results))
    return DONE if results.complete and not imported.skipped else INCOMPLETE


def do_reproduce(notebooks: Sequence[str] = (), params: str = "", **given: Any) -> int:
    """Collect a study, and execute notebooks on it."""
    from ..lab import reproduce

    given |= parameters.from_text(params)
    complete = reproduce.execute(notebooks or reproduce.PAPER, given)
    if not notebooks and not params and "study" not in given:
        if any(workspace.raw(PUBLISHED).glob("*.jsonl")):
            return _status(reproduce.execute(reproduce.PAPER, given | {"study": PUBLISHED}) and complete)
        print("Those figures are simulated. For the real ones, get the paper's logs, then reproduce again:")
        print("  make published-logs")
    return _status(complete)
