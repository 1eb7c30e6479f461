"""What a class or a function will do, as plain values to hash. One from a notebook has no file to hash instead.

Stored runs are found by this hash, so a part that a class does not have must add nothing to it. The code of a built-in
agent is never read. What stands for it is its entry in first_versions.json, which holds the values that stored runs
were hashed with, and so never changes.
"""

import dis
import importlib
import inspect
import json
import sys
import sysconfig
from abc import ABC
from collections.abc import Iterator, Mapping
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from ...agents import Agent
from .programs import is_local, local_file

_CHANGES = {"append", "appendleft", "add", "extend", "insert", "update", "setdefault", "pop", "clear"}
_ADDS = {"append", "extend"}
_OUTER = {"LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR"}
_READS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF"}


def shape(value: object) -> object:
    """Code and constants, with the defaults, closures, helpers and settings that the code reaches."""
    survey = _Walk(scratch=set())
    survey.shape(value)  # finds the variables that the code itself writes to
    return _Walk(survey.scratch).shape(value)


def function_shape(function: Any) -> object:
    """Return the shape of any callable. The attributes that its object writes to when it is called are left out."""
    called = _called(function)
    owner = called.__self__ if inspect.ismethod(called) else None
    if not hasattr(owner, "__dict__") or isinstance(function, partial):
        return shape(function)
    steps = list(dis.get_instructions(called))
    written = _appended(steps) + [step.argval for step in steps if step.opname == "STORE_ATTR"]
    return shape([called.__func__, type(owner), {k: v for k, v in vars(owner).items() if k not in written}])


def session_of(function: Any) -> str | None:
    """Return the name of a list that outlasts a call, and that the callable both adds to and hands on."""
    code = getattr(_called(function), "__code__", None)
    if not code:
        return None
    steps = list(dis.get_instructions(code))
    used = [
        step.argval for before, step in pairwise(steps) if step.opname in _OUTER and before.argval != "len"
    ]
    added = _appended(steps)
    return next(
        (name for name in added if used.count(name) > added.count(name) and name not in code.co_cellvars),
        None,
    )


def _called(function: Any) -> Any:
    """The function or method that runs when a callable is called."""
    if isinstance(function, partial):
        return _called(function.func)
    return function if inspect.isroutine(function) else function.__call__


def _appended(steps: list[dis.Instruction]) -> list[str]:
    """The outer variables and attributes in `x.append(...)` and `self.x.append(...)`."""
    return [step.argval for step, after in pairwise(steps) if step.opname in _OUTER and after.argval in _ADDS]


def is_built_in(value: Any) -> bool:
    """Whether a class or a function is this package's."""
    return str(value.__module__).startswith("escape_room.")


@cache
def _first_versions() -> dict[str, object]:
    """Return what stands for each built-in class and function. Bytecode differs between versions of Python."""
    by_python = json.loads(Path(__file__).with_name("first_versions.json").read_bytes())
    return dict(by_python.get(sysconfig.get_python_version(), {}))


class _Walk:
    """One pass over a value and all that it reaches."""

    def __init__(self, scratch: set[str]) -> None:
        self.scratch = scratch  # logs, counters and caches: playing changes them, and that is no edit
        self.open: list[object] = []
        self.done: set[object] = set()

    def shape(self, value: object) -> object:
        if isinstance(value, str | int | float | None):
            return value
        if any(value is each for each in self.open):
            return "itself"
        self.open.append(value)
        found = self._compound(value)
        self.open.pop()
        return found

    def _compound(self, value: object) -> object:
        if isinstance(value, CodeType):
            return self._code(value)
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, tuple | list):
            return [self.shape(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(repr(self.shape(item)) for item in value)
        if isinstance(value, Mapping):
            return [[_name(key), self.shape(v)] for key, v in value.items()]
        if isinstance(value, ModuleType):
            return value.__name__
        if value is Ellipsis:
            return "ellipsis"
        return self.shape(_parts(value))

    def _code(self, code: CodeType) -> list[object]:
        return [code.co_code.hex(), code.co_names, self.shape(code.co_consts)]

    def _class(self, cls: type) -> object:
        if not issubclass(cls, Agent) and not _is_own(cls):
            return cls.__qualname__
        bases = [base for base in cls.__mro__ if base not in (Agent, ABC, object)]
        return [self._body(base) for base in bases if issubclass(base, Agent) or _is_own(base)]

    def _body(self, cls: type) -> object:
        if is_built_in(cls):
            return _first_versions().get(cls.__name__, cls.__name__)
        return [[name, self.shape(item)] for name, item in vars(cls).items() if _matters(name, item)]

    def _function(self, function: FunctionType) -> object:
        if is_built_in(function) and function.__qualname__ in _first_versions():
            return _first_versions()[function.__qualname__]
        if function in self.done:  # helpers that share helpers would otherwise be walked ever more often
            return function.__name__
        reached = self._reached(function) if is_local(function.__code__.co_filename) else {}
        if hasattr(function, "__wrapped__"):
            reached["wrapped"] = self.shape(function.__wrapped__)
        found = self._code(function.__code__)
        if reached:
            self.done.add(function)
            found.append(reached)
        return found

    def _reached(self, function: FunctionType) -> dict[str, object]:
        steps = list(_instructions(function.__code__))
        self.scratch.update(_written(steps))
        self.scratch.update(
            step.argval
            for step in dis.get_instructions(function)
            if step.opname == "STORE_DEREF" and step.argval in function.__code__.co_freevars  # nonlocal
        )
        outside = {name: function.__globals__[name] for name in _read(steps) & function.__globals__.keys()}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            try:
                outside[name] = cell.cell_contents
            except ValueError:  # not assigned yet
                continue
        for step in steps:
            if step.opname == "IMPORT_NAME" and step.argval and local_file(step.argval):
                outside[step.argval] = importlib.import_module(step.argval)

        reached = {}
        attributes = {step.argval for step in steps if step.opcode in dis.hasname}
        for name, value in sorted(_through_modules(outside, attributes, ()).items()):
            library = getattr(value, "__name__", None) == name.rpartition(".")[2] and not _is_own(value)
            being_described = isinstance(value, type) and any(
                isinstance(each, type) and value in each.__mro__ for each in self.open
            )
            scratch = name.rpartition(".")[2] in self.scratch and not callable(value)
            if not (library or being_described or scratch):
                reached[name] = self.shape(value)
        if function.__defaults__ or function.__kwdefaults__:
            reached["its defaults"] = self.shape([function.__defaults__, function.__kwdefaults__])
        return reached


def _through_modules(
    variables: Mapping[str, object], attributes: set[str], entered: tuple[ModuleType, ...]
) -> dict[str, object]:
    """The variables, with each of the user's modules replaced by what the code takes from it."""
    found = {}
    for name, value in variables.items():
        if not isinstance(value, ModuleType):
            found[name] = value
        elif _is_own(value) and value not in entered:
            used = {f"{name}.{key}": item for key, item in vars(value).items() if key in attributes}
            found |= _through_modules(used, attributes, (*entered, value))
    return found


def _is_own(value: object) -> bool:
    if isinstance(value, ModuleType):
        places = [getattr(value, "__file__", None), *getattr(value, "__path__", ())]
        built_in = value.__name__.partition(".")[0] in sys.stdlib_module_names
        return not built_in and all(is_local(place) for place in places if place)
    module = sys.modules.get(getattr(value, "__module__", None) or "builtins")
    return module is None or _is_own(module)


def _matters(name: str, value: object) -> bool:
    """Python's bookkeeping does not. Special methods such as `__init__` do. `resumable` changes no play."""
    if name.startswith("__"):
        return inspect.isfunction(getattr(value, "__func__", value)) and not name.startswith("__annotate")
    return not name.startswith("_abc") and name != "resumable"


def _parts(value: object) -> object:
    """What an object is made of."""
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if _is_own(type(value)):
        slots = [getattr(value, name, None) for name in getattr(type(value), "__slots__", ())]
        return [type(value), getattr(value, "__dict__", None), slots]
    for attribute in ("__wrapped__", "func"):  # static, class and cached methods
        if inspect.isfunction(inner := getattr(value, attribute, None)):
            return inner
    for method in ("to_dict", "tolist"):  # tables and arrays, which print only their ends
        if hasattr(type(value), method):
            return getattr(value, method)()
    return _name(value)


def _name(value: object) -> str:
    # These fields of `Rules` count only if they are set.
    text = str(value).replace(", seats=4, scripted=1", "")
    return type(value).__name__ if " at 0x" in text else text


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _read(steps: list[dis.Instruction]) -> set[str]:
    return {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}


def _written(steps: list[dis.Instruction]) -> Iterator[str]:
    """The outer variables in `global x; x = ...`, `x[...] = ...` and `x.append(...)`."""
    read_at = {}
    for step in steps:
        start = step.positions and (step.positions.lineno, step.positions.col_offset)
        changes = step.opname in ("LOAD_METHOD", "LOAD_ATTR") and step.argval in _CHANGES
        if step.opname in _READS:
            read_at[start] = step.argval
        elif step.opname == "STORE_GLOBAL":
            yield step.argval
        elif (changes or step.opname == "STORE_SUBSCR") and start in read_at:
            yield read_at[start]
