"""From the name of an offline model to something that makes its agents."""

import importlib
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import CodeType, ModuleType

from ..errors import EscapeRoomError, unknown
from ..game.rules import Rules
from ..store import workspace
from ..store.reading import choose, read_text
from ..store.seeds import digest
from ..study.players import Model
from . import fitted
from .base import Agent
from .bayesian import Bayesian
from .known import KNOWN


@dataclass(frozen=True)
class Entry:
    name: str
    version: str  # changes whenever the behaviour may have, so that old runs are not reused
    make: Callable[..., Agent]

    def maker(self, rules: Rules) -> Callable[[], Agent]:
        """Only the Bayesian team is told the rules, since they say which seat is scripted."""
        return partial(Bayesian, rules) if self.make is Bayesian else self.make


def find(model: Model) -> Entry:
    if model.provider == "python":
        return _own(model)
    stand_ins = fitted.coefficients()
    name = choose("model", model.model, [f"sim:{name}" for name in (*stand_ins, *KNOWN, "bayesian")])
    if fit := stand_ins.get(name.removeprefix("sim:")):
        return Entry(name, digest(fit), partial(fitted.StandIn, **fit))
    return Entry(name, "1", KNOWN.get(name.removeprefix("sim:"), Bayesian))


def _own(model: Model) -> Entry:
    if model.agent:
        found, version = model.agent, digest([_shape(vars(cls)) for cls in model.agent.__mro__[:-3]])
    else:
        place, _, name = model.name.rpartition(":")
        if not place:
            raise EscapeRoomError(f"model: write {model.model!r} as python:file.py:Class.")
        module, source = _module(place)
        classes = {n: c for n, c in vars(module).items() if isinstance(c, type) and c is not Agent}
        if name not in classes:
            raise unknown(f"class in {place}", name, classes)
        found, version = classes[name], digest(source)
    if not issubclass(found, Agent) or inspect.isabstract(found):
        raise EscapeRoomError(
            f"model: {found.__name__} must derive from escape_room.Agent and define choose()."
        )
    return Entry(f"python:{found.__name__}", version, found)


def _module(place: str) -> tuple[ModuleType, str]:
    try:
        if not place.endswith(".py"):
            module = importlib.import_module(place)
            return module, inspect.getsource(module)
        path = workspace.locate(place)
        source = read_text(Path(path))
        module = ModuleType(f"escape_room_agent_{digest(source)}")
        module.__file__ = str(path)
        sys.modules[module.__name__] = module
        exec(compile(source, path, "exec"), vars(module))
        return module, source
    except EscapeRoomError:
        raise
    except Exception as error:
        raise EscapeRoomError(f"model: loading {place} raised {type(error).__name__}: {error}") from error


def _shape(value: object) -> object:
    """A class's code and plain constants. A class defined in a notebook has no file to hash."""
    value = getattr(value, "__code__", value)
    if isinstance(value, CodeType):
        return [value.co_code.hex(), value.co_names, _shape(value.co_consts)]
    if isinstance(value, tuple | list):
        return [_shape(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(repr(_shape(item)) for item in value)
    if hasattr(value, "items"):
        return [
            [str(key), _shape(item)] for key, item in value.items() if not str(key).startswith(("__", "_abc"))
        ]
    return value if isinstance(value, str | int | float | None) else type(value).__name__
