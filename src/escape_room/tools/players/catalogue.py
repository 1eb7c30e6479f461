"""Find an offline agent, a partner or a user's class by its name, with the version that identifies it."""

import ast
import importlib
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from ...agents import KNOWN, Agent, Opportunist, Partner, TextAgent
from ...errors import EscapeRoomError, unknown
from ...records import digest
from ..store import workspace
from ..store.reading import choose
from . import stand_ins
from .class_hash import shape
from .programs import Program, local_file


@dataclass(frozen=True)
class Versioned:
    """A class that can play, and what stands for it in a run's identity."""

    name: str
    version: str  # changes whenever the behaviour may have, so that old runs are not reused
    make: Callable[..., Any]


def find(given: str | type) -> Versioned:
    """Find an agent: a class, "python:file.py:Class", or a built-in "sim:name"."""
    if isinstance(given, type) or given.startswith("python:"):
        return own(given, Agent, "model")
    fits = stand_ins.coefficients()
    name = choose("model", given, [f"sim:{name}" for name in (*fits, *KNOWN)])
    if fit := fits.get(name.removeprefix("sim:")):
        version = _with_stated(digest(fit), stand_ins.StandIn)
        return Versioned(name, version, partial(stand_ins.StandIn, **fit))
    known = KNOWN[name.removeprefix("sim:")]
    return Versioned(name, _with_stated("1", known), known)


def partner(given: str | type) -> Versioned:
    """Find a partner: a class, "python:file.py:Class", or "opportunist"."""
    if given == "opportunist":
        return Versioned("opportunist", "1", Opportunist)
    return own(given, Partner, "partner")


def _with_stated(version: str, agent: Any) -> str:
    return version if agent.version is None else digest(version, shape(agent.version))


def own(given: str | type, base: type, key: str) -> Versioned:
    """The user's subclass of `base`, given as an object or as file.py:Class under a study's `key`."""
    if isinstance(given, type):
        return Versioned(f"python:{given.__name__}", digest(shape(_checked(given, base, key))), given)
    place, _, name = given.removeprefix("python:").rpartition(":")
    if not place:
        raise EscapeRoomError(f"{key}: write {given!r} as python:file.py:Class.")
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
    return Versioned(f"python:{agent.__name__}", version, make)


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
        needs = f"derive from escape_room.{base.__name__} and define {methods}"
        raise EscapeRoomError(f"{key}: {found.__name__} must {needs}.")
    return found


def _spells_out(source: str, version: object) -> bool:
    """Whether the source says `version = <this value>`, so that its hash covers the value already."""
    assignments = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Assign))
    return f"version = {version!r}" in map(ast.unparse, assignments)
