"""Find an agent, a partner or a user's function by its name, with the version that identifies it.

A built-in class has a declared version, which is the first until the class sets `version`. So editing its code changes
no run's id, and neither that of a class derived from it. A user's code is hashed, so every edit of it is noticed.
"""

import ast
import importlib
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from ... import solver
from ...agents import KNOWN, Agent, Bayesian, Opportunist, Partner, TextAgent
from ...errors import EscapeRoomError, unknown
from ...game import Rules
from ...records import digest
from ..store import workspace
from ..store.reading import choose
from . import stand_ins
from .class_hash import function_shape, is_built_in, session_of, shape
from .programs import Program, local_file

# Stands for the text of escape_room.agents, in a name such as "python:escape_room.agents:Targeter".
_AGENTS_MODULE = "c9a7144c3490f3a4"


@dataclass(frozen=True)
class Versioned:
    """A class that can play, and what stands for it in a run's identity."""

    name: str
    version: str  # changes whenever the behaviour may have, so that old runs are not reused
    make: Callable[..., Any]


def find(given: str | Callable[..., Any]) -> Versioned:
    """Find an agent: a class, a function from prompt to reply, "python:file.py:name", or a built-in "sim:name".

    A function comes back as a `TextAgent` class.
    """
    if not isinstance(given, str) or given.startswith("python:"):
        return _own(given, Agent, "model")
    fits = stand_ins.coefficients()
    name = choose("model", given, [f"sim:{name}" for name in (*fits, *KNOWN)])
    if fit := fits.get(name.removeprefix("sim:")):
        return Versioned(name, _declared(digest(fit), stand_ins.StandIn), partial(stand_ins.StandIn, **fit))
    known = KNOWN[name.removeprefix("sim:")]
    return Versioned(name, _declared("1", known), known)


def partner(given: str | type) -> Versioned:
    """Find a partner: a class, "python:file.py:Class", or "opportunist"."""
    if given == "opportunist":
        return Versioned("opportunist", _declared("1", Opportunist), Opportunist)
    return _own(given, Partner, "partner")


def require_table(agent: Versioned, rules: Rules) -> None:
    """Refuse a built-in agent at a table that it cannot play."""
    if agent.make is Bayesian:
        solver.opening(rules)
    if agent.name.removeprefix("sim:") in stand_ins.coefficients() and (rules.seats != 4 or rules.twins):
        raise EscapeRoomError(
            f"{agent.name} was fitted to games of four seats with one scripted, so it says nothing about this table. "
            "Use a known agent such as sim:targeter, or the model itself."
        )


def name_of(player: Callable[..., Any]) -> str:
    """Return the name of a class, or of any other callable."""
    named = player.func if isinstance(player, partial) else player
    return getattr(named, "__name__", type(named).__name__).strip("<>")


def _declared(version: str, kind: type) -> str:
    """Add the versions that the built-in classes among its bases declare."""
    declared = [base.version for base in kind.__mro__ if is_built_in(base) and vars(base).get("version")]  # type: ignore[attr-defined]
    return digest(version, declared) if declared else version


def _own(given: str | Callable[..., Any], base: type, key: str) -> Versioned:
    """Find the user's player, given as an object or as file.py:name under a study's `key`."""
    if isinstance(given, str):
        return _from_file(given, base, key)
    kind = _as_class(given, name_of(given), base, key)
    code = shape(kind) if given is kind else [function_shape(given), shape(kind.version), kind.simulated]
    return Versioned(f"python:{kind.__name__}", _declared(digest(code), kind), kind)


def _from_file(given: str, base: type, key: str) -> Versioned:
    place, _, name = given.removeprefix("python:").rpartition(":")
    if not place:
        raise EscapeRoomError(f"{key}: write {given!r} as python:file.py:Class or python:file.py:function.")
    try:
        program = _program(place)
        module = program.load(program.main) if program else importlib.import_module(place)
        source = program.sources[program.main].text if program else inspect.getsource(module)
    except EscapeRoomError:
        raise
    except Exception as error:
        raise EscapeRoomError(f"{key}: loading {place} raised {type(error).__name__}: {error}") from error

    players = {name: value for name, value in vars(module).items() if callable(value)}
    if name not in players:
        raise unknown(f"class or function in {place}", name, players)
    kind = _as_class(players[name], name, base, key)
    version = program.version if program else digest(source)
    if place == Agent.__module__:
        version = _AGENTS_MODULE
    if kind.version is not None and not _spells_out(source, kind.version):
        version = digest(version, shape(kind.version))
    make: Callable[..., object] = kind
    if program and len(program.sources) > 1 and issubclass(kind, Agent | Partner):  # for Dask's workers
        make = partial(program.make, name)
    return Versioned(f"python:{kind.__name__}", _declared(version, kind), make)


def _program(place: str) -> Program | None:
    """The user's file or module. `None` stands for an installed library."""
    if place.endswith(".py"):
        file = workspace.locate(place).absolute()
        read = partial(Program.read, file.stem.replace(".", "_"), file, folders=[file.parent])
    elif found := local_file(place):
        read = partial(Program.read, place, found, folders=[])
    else:
        return None
    program = read()
    program.load(program.main)
    widened = read()  # running it may have added a folder to sys.path
    return program if widened == program else widened


def _as_class(player: Callable[..., Any], name: str, base: Any, key: str) -> Any:
    """Return a class that can fill the seat. A function becomes a `TextAgent` that has the function's attributes."""
    if base is Agent and not isinstance(player, type):
        if (session := session_of(player)) and not getattr(player, "resumable", False):
            raise EscapeRoomError(
                f"{key}: {name} seems to keep a session in `{session}`, which every seat of every run would share. "
                "Write it as an escape_room.TextAgent, which has an instance for each. If its replies do not depend "
                f"on that list, set {name}.resumable = True."
            )
        stated = {each: getattr(player, each) for each in ("version", "simulated") if hasattr(player, each)}
        return type(name, (TextAgent,), {"reply": staticmethod(player), **stated})
    if base is Agent and hasattr(player, "reply") and Agent not in inspect.getmro(player):  # type: ignore[arg-type]
        base = TextAgent
    if not isinstance(player, type) or not issubclass(player, base) or inspect.isabstract(player):
        (method,) = base.__abstractmethods__
        raise EscapeRoomError(
            f"{key}: {name} must derive from escape_room.{base.__name__} and define {method}()."
        )
    return player


def _spells_out(source: str, version: object) -> bool:
    """Whether the source says `version = <this value>`, so that its hash covers the value already."""
    assignments = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Assign))
    return f"version = {version!r}" in map(ast.unparse, assignments)
