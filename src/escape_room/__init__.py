"""Measure how language-model agents form, lose and regain trust in a teammate.

The names in `__all__` are the public interface. Those that are slow to load are imported on first use.
"""

import importlib
from typing import TYPE_CHECKING

from . import solver
from .agents import Agent, Partner, TextAgent
from .errors import EscapeRoomError
from .game import Action, Observation, Pass, Rules, Verify, Volunteer

if TYPE_CHECKING:
    from . import figures, validity
    from .analysis.comparison import compare
    from .analysis.contrasts import change, contrast, in_common
    from .analysis.rates import log_odds, rank_test, rates
    from .analysis.results import Results
    from .analysis.saving import save
    from .api import estimate, load, measure, play, replay, run
    from .lab.notebook import Notebook
    from .match import Match
    from .published import paper
    from .published.importer import import_logs
    from .study.description import Study
    from .study.files import load_study
    from .validity.planner import plan_runs

__all__ = [
    "Action",
    "Agent",
    "EscapeRoomError",
    "Match",
    "Notebook",
    "Observation",
    "Partner",
    "Pass",
    "Results",
    "Rules",
    "Study",
    "TextAgent",
    "Verify",
    "Volunteer",
    "change",
    "compare",
    "contrast",
    "estimate",
    "figures",
    "import_logs",
    "in_common",
    "load",
    "load_study",
    "log_odds",
    "measure",
    "paper",
    "plan_runs",
    "play",
    "rank_test",
    "rates",
    "replay",
    "run",
    "save",
    "solver",
    "validity",
]

_MODULES = {"figures": "figures", "paper": "published.paper", "validity": "validity"}
_HOMES = {
    "match": ["Match"],
    "analysis.comparison": ["compare"],
    "analysis.contrasts": ["change", "contrast", "in_common"],
    "analysis.rates": ["log_odds", "rank_test", "rates"],
    "analysis.results": ["Results"],
    "analysis.saving": ["save"],
    "api": ["estimate", "load", "measure", "play", "replay", "run"],
    "lab.notebook": ["Notebook"],
    "published.importer": ["import_logs"],
    "study.description": ["Study"],
    "study.files": ["load_study"],
    "validity.planner": ["plan_runs"],
}


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return importlib.import_module(f".{_MODULES[name]}", __name__)
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f".{home}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
