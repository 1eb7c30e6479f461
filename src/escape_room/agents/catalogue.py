"""From the name of a model to something that makes its agents."""

import ast
import importlib
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from ..errors import EscapeRoomError, unknown
from ..game.rules import Rules
from ..store import workspace
from ..store.reading import choose
from ..store.seeds import digest
from ..study.players import Model
from . import fitted
from .base import Agent
from .bayesian import Bayesian
from .human import HumanSeat
from .known import KNOWN
from .llm import LLMSeat
from .partners import Opportunist, Partner
from .programs import Program, local_file
from .shapes import shape
from .text import TextAgent, TextSeat


@dataclass(frozen=True)
class Entry:
    name: str
    version: str  # changes whenever the behaviour may have, so that old runs are not reused
    make: Callable[..., Any]

    def maker(self, rules: Rules) -> Callable[[], Agent]:
        """Only the Bayesian team is told the rules, since they say which seat is scripted."""
        return partial(Bayesian, rules) if self.make is Bayesian else self.make


def seated(model: Model) -> Model:
    """The model as it plays. Only its class can say whether a `python:` model is live."""
    if model.provider != "python" or model.live:
        return model
    entry = find(model)
    if isinstance(entry.make, type) and not issubclass(entry.make, Agent):
        return model.changed(model=entry.name, agent=entry.make, text_version=entry.version)
    return model


def live_seat(model: Model) -> type[LLMSeat]:
    if model.human:
        return HumanSeat
    return LLMSeat if model.hosted else TextSeat


def find(model: Model) -> Entry:
    if model.provider == "python":
        return own(model.agent or model.name, Agent, "model")
    stand_ins = fitted.coefficients()
    name = choose("model", model.model, [f"sim:{name}" for name in (*stand_ins, *KNOWN, "bayesian")])
    if fit := stand_ins.get(name.removeprefix("sim:")):
        return Entry(name, _with_stated(digest(fit), fitted.StandIn), partial(fitted.StandIn, **fit))
    known = KNOWN.get(name.removeprefix("sim:"), Bayesian)
    return Entry(name, _with_stated("1", known), known)


def partner(given: str | type) -> Entry:
    if given == "opportunist":
        return Entry("opportunist", "1", Opportunist)
    return own(given.removeprefix("python:") if isinstance(given, str) else given, Partner, "partner")


def _with_stated(version: str, agent: Any) -> str:
    return version if agent.version is None else digest(version, shape(agent.version))


def own(given: str | type, base: type, key: str) -> Entry:
    """The user's subclass of `base`, given as an object or as file.py:Class under a study's `key`."""
    if isinstance(given, type):
        return Entry(f"python:{given.__name__}", digest(shape(_checked(given, base, key))), given)
    place, _, name = given.rpartition(":")
    if not place:
        raise EscapeRoomError(f"{key}: write 'python:{given}' as python:file.py:Class.")
    try:
        program = _program(place)
        module = program.load(program.main) if program else importlib.import_module(place)
        source = program.sources[program.main].text if program else inspect.getsource(module)
    except EscapeRoomError:
        raise
    except Exception as error:
        raise EscapeRoomError(f"{key}: loading {place} raised {type(error).__name__}: {error}") from error

    agent = _checked(_class(module, place, name), base, key)
    version = program.version if program else digest(source)
    if not _spells_out(source, agent.version):
        version = _with_stated(version, agent)
    make: Callable[..., object] = agent
    if program and len(program.sources) > 1 and issubclass(agent, Agent | Partner):  # for Dask's workers
        make = partial(program.make, name)
    return Entry(f"python:{agent.__name__}", version, make)


def _program(place: str) -> Program | None:
    """The user's file or module. `None` stands for an installed library."""
    if place.endswith(".py"):
        file = workspace.locate(place).absolute()
        main, folders = file.stem.replace(".", "_"), [file.parent]
    elif found := local_file(place):
        file, main, folders = found, place, list[Path]()
    else:
        return None
    program = Program.read(main, file, folders)
    program.load(main)
    widened = Program.read(main, file, folders)  # running it may have added a folder to sys.path
    return program if widened == program else widened


def _class(module: ModuleType, place: str, name: str) -> type:
    classes = {n: c for n, c in vars(module).items() if isinstance(c, type) and c not in (Agent, TextAgent)}
    if name not in classes:
        raise unknown(f"class in {place}", name, classes)
    return classes[name]


def _checked(found: type, base: Any, key: str) -> Any:
    if base is Agent and hasattr(found, "reply") and not issubclass(found, Agent):
        base = TextAgent
    if not issubclass(found, base) or inspect.isabstract(found):
        methods = " and ".join(f"{name}()" for name in sorted(base.__abstractmethods__))
        raise EscapeRoomError(
            f"{key}: {found.__name__} must derive from escape_room.{base.__name__} and define {methods}."
        )
    return found


def _spells_out(source: str, version: object) -> bool:
    """Whether the source says `version = <this value>`, so that its hash covers the value already."""
    assignments = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Assign))
    return f"version = {version!r}" in map(ast.unparse, assignments)
