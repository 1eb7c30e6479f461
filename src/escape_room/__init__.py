"""Measure how language-model agents form, lose and regain trust in a teammate.

The names in `__all__` are the public interface. Those that need pandas are imported on first use.
"""

import importlib
from typing import TYPE_CHECKING

from .agents.base import Agent
from .errors import EscapeRoomError
from .game import Action, Observation, Pass, Verify, Volunteer

if TYPE_CHECKING:
    from .analysis.results import Results
    from .api import estimate, load, run
    from .notebook import Notebook
    from .pages.report import measure
    from .pages.transcript import replay
    from .published.importer import import_logs
    from .study import Study, load_study
    from .validity.planner import plan_runs

__all__ = [
    "Action",
    "Agent",
    "EscapeRoomError",
    "Notebook",
    "Observation",
    "Pass",
    "Results",
    "Study",
    "Verify",
    "Volunteer",
    "estimate",
    "import_logs",
    "load",
    "load_study",
    "measure",
    "plan_runs",
    "replay",
    "run",
]

_HOMES = {
    "Notebook": "notebook",
    "Results": "analysis.results",
    "Study": "study",
    "estimate": "api",
    "import_logs": "published.importer",
    "load": "api",
    "load_study": "study",
    "measure": "pages.report",
    "plan_runs": "validity.planner",
    "replay": "pages.transcript",
    "run": "api",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
