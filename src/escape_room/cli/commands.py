"""What each command does. Each returns whether its study is complete."""

from collections.abc import Callable, Sequence
from typing import Any

import escape_room

from ..lab import parameters
from ..store import workspace
from ..study.description import PUBLISHED
from ..study.files import find
from ..study.players import Model


def _model(given: dict[str, Any]) -> dict[str, Any]:
    """Take a model's settings out of the arguments."""
    settings = {name: given.pop(name) for name in Model.model_fields if name in given}
    if "price" in settings:
        prices = settings["price"].split(",")
        settings["price"] = prices * 2 if len(prices) == 1 else prices
    return settings


def _measure(**given: Any) -> bool:
    report = escape_room.measure(_model(given), **given)
    print(report)
    return report.results.complete


def _run(study: str, **limits: Any) -> bool:
    results = escape_room.run(study, **limits)
    print(f"{results}\nTables: {workspace.shown(workspace.processed(results.name))}")
    if not results.complete:
        print("The study is incomplete. The same command goes on from here.")
    return results.complete


def _estimate(**given: Any) -> bool:
    print(escape_room.estimate(**given))
    return True


def _plan(**given: Any) -> bool:
    print(escape_room.plan_runs(_model(given), **given))
    return True


def _replay(study: str, output: str | None = None, **which: Any) -> bool:
    page = escape_room.replay(study, **which)
    print(
        workspace.shown(
            page.save(output or workspace.processed(find(study).name) / "replays" / f"{page.run}.html")
        )
    )
    return True


def _import(source: str | None = None, name: str = PUBLISHED) -> bool:
    from ..published import importer

    imported = importer.import_logs(source, name) if source else importer.download(name)
    print(imported)
    if name == PUBLISHED:
        print(
            "Their digest is" + " not" * (not imported.as_published) + " that of the paper's 172 public runs."
        )
    return bool(imported.added + imported.present) and _run(str(workspace.raw(name))) and not imported.skipped


def _reproduce(notebooks: Sequence[str] = (), params: str = "", **given: Any) -> bool:
    from ..lab import reproduce

    given |= parameters.from_text(params)
    complete = reproduce.execute(notebooks or reproduce.PAPER, given)
    if not notebooks and not params and "study" not in given:
        if any(workspace.raw(PUBLISHED).glob("*.jsonl")):
            return reproduce.execute(reproduce.PAPER, given | {"study": PUBLISHED}) and complete
        print("Those figures are simulated. For the real ones, get the paper's logs, then reproduce again:")
        print("  make published-logs")
    if not complete:
        print("The study is incomplete. The same command goes on from here.")
    return complete


COMMANDS: dict[str, Callable[..., bool]] = {
    "measure": _measure,
    "run": _run,
    "estimate": _estimate,
    "plan": _plan,
    "replay": _replay,
    "import": _import,
    "reproduce": _reproduce,
}
