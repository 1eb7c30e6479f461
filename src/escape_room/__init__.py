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
    from .match import Match
    from .tools import figures, validity
    from .tools.analysis.contrasts import change, contrast, in_common
    from .tools.analysis.rates import log_odds, rank_test, rates
    from .tools.analysis.results import Results
    from .tools.analysis.saving import save
    from .tools.api import estimate, load, measure, play, replay, run
    from .tools.lab.notebook import Notebook
    from .tools.pages.choice import compare
    from .tools.published import paper
    from .tools.published.importer import import_logs
    from .tools.study.description import Study
    from .tools.study.files import load_study
    from .tools.validity.planner import plan_runs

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

_MODULES = {"figures": "tools.figures", "paper": "tools.published.paper", "validity": "tools.validity"}
_HOMES = {
    "match": ["Match"],
    "tools.pages.choice": ["compare"],
    "tools.analysis.contrasts": ["change", "contrast", "in_common"],
    "tools.analysis.rates": ["log_odds", "rank_test", "rates"],
    "tools.analysis.results": ["Results"],
    "tools.analysis.saving": ["save"],
    "tools.api": ["estimate", "load", "measure", "play", "replay", "run"],
    "tools.lab.notebook": ["Notebook"],
    "tools.published.importer": ["import_logs"],
    "tools.study.description": ["Study"],
    "tools.study.files": ["load_study"],
    "tools.validity.planner": ["plan_runs"],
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
