"""Measure how language-model agents form, lose and regain trust in a teammate.

The names in `__all__` are the public interface. Those that need pandas are imported on first use.
"""

import importlib
import sys
from typing import TYPE_CHECKING

from .agents.base import Agent
from .errors import EscapeRoomError
from .game import solver
from .game.rules import Action, Observation, Pass, Verify, Volunteer

if TYPE_CHECKING:
    from .analysis.results import Results
    from .api import estimate, load, measure, replay, run
    from .lab.notebook import Notebook
    from .published.importer import import_logs
    from .study.description import Study
    from .study.files import load_study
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
    "solver",
]

sys.modules[f"{__name__}.solver"] = solver  # so that `import escape_room.solver` finds it in game/

_HOMES = {
    "Notebook": "lab.notebook",
    "Results": "analysis.results",
    "Study": "study.description",
    "estimate": "api",
    "import_logs": "published.importer",
    "load": "api",
    "load_study": "study.files",
    "measure": "api",
    "plan_runs": "validity.planner",
    "replay": "api",
    "run": "api",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
