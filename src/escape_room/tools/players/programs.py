"""The user's agent file with the local modules that it imports, loaded afresh and apart from all others."""

import ast
import builtins
import re
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any

from ...errors import PACKAGE
from ...records import digest
from ..store.reading import read_text

_LIBRARIES = (str(PACKAGE), sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
# This line changes no play, so adding it is no edit.
_RESUMABLE = re.compile(r"^[ \t]+resumable = True\b.*\n", re.MULTILINE)


def is_local(file: str | Path) -> bool:
    """Whether this is the user's own code, as opposed to Python's, this package's or an installed library's."""
    return not str(file).startswith("<frozen") and not any(map(Path(file).is_relative_to, _LIBRARIES))


def local_file(module: str, folders: Sequence[Path] = ()) -> Path | None:
    """The user's file that importing this name would run, if `folders` came first on the path."""
    top = module.partition(".")[0]
    if top == PACKAGE.name or top in sys.stdlib_module_names:
        return None
    for folder in (*folders, *(Path(entry).absolute() for entry in sys.path)):
        stem = folder.joinpath(*module.split("."))
        for file in (stem / "__init__.py", stem.with_suffix(".py")):
            if file.is_file():
                return file if folder in folders or is_local(file) else None
    return None


@dataclass(frozen=True)
class SourceFile:
    """One of the user's files, and its text."""

    file: Path
    text: str

    def package(self, module: str) -> str:
        """Where this module's relative imports start."""
        return module if self.file.name == "__init__.py" else module.rpartition(".")[0]


@dataclass
class Program:
    """A user's file with its local imports.

    It carries their sources, so it also runs on a worker that has none of the files."""

    main: str
    sources: dict[str, SourceFile]  # by module name
    _loaded: dict[str, ModuleType] = field(default_factory=dict, compare=False)

    @classmethod
    def read(cls, main: str, file: Path, folders: Sequence[Path]) -> "Program":
        """Read a file, and every local file that it imports."""
        sources: dict[str, SourceFile] = {}
        waiting = [(main, file)]
        while waiting:
            name, path = waiting.pop()
            if name in sources:
                continue
            source = sources[name] = SourceFile(path, read_text(path))
            for imported in (*_parents(name), *_imports(source, name)):
                if found := local_file(imported, folders):
                    waiting.append((imported, found))
        for parent in {parent for name in sources for parent in _parents(name)} - sources.keys():
            sources[parent] = SourceFile(Path(*parent.split("."), "__init__.py"), "")  # a plain folder
        return cls(main, sources)

    def __reduce__(self) -> tuple[type["Program"], tuple[str, dict[str, SourceFile]]]:
        return Program, (self.main, self.sources)

    @property
    def version(self) -> str:
        """A hash of all its sources."""
        others = {name: _RESUMABLE.sub("", each.text) for name, each in self.sources.items() if each.text}
        text = others.pop(self.main, "")
        return digest(text, others) if others else digest(text)

    def make(self, name: str) -> object:
        """An instance of one of its classes."""
        return getattr(self.load(self.main), name)()

    def load(self, name: str) -> ModuleType:
        """Run one of its modules, once."""
        parent, _, child = name.rpartition(".")
        if parent and name not in self._loaded:
            self.load(parent)
        if name not in self._loaded:
            source = self.sources[name]
            module = self._loaded[name] = ModuleType(f"escape_room_agent_{digest(self.version, name)}")
            module.__file__ = str(source.file)
            module.__package__ = source.package(name)
            if len(self.sources) > 1:
                vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
            sys.modules[module.__name__] = module
            try:
                exec(compile(source.text, source.file, "exec"), vars(module))
            except BaseException:
                del self._loaded[name]
                raise
            if parent:
                setattr(self._loaded[parent], child, module)
        return self._loaded[name]

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = None, level: int = 0
    ) -> ModuleType:
        """What an `import` statement does in its modules, whether at the top or in the middle of a game."""
        name = resolve_name("." * level + name, (globals or {}).get("__package__"))
        if name not in self.sources:
            return builtins.__import__(name, fromlist=fromlist or ())
        module = self.load(name)
        for item in fromlist or ():
            if f"{name}.{item}" in self.sources and not hasattr(module, item):
                setattr(module, item, self.load(f"{name}.{item}"))
        return module if fromlist else self.load(name.partition(".")[0])


def _parents(module: str) -> list[str]:
    parts = module.split(".")
    return [".".join(parts[:length]) for length in range(1, len(parts))]


def _imports(source: SourceFile, module: str) -> Iterator[str]:
    """Every name that the module might import as a module, in a function too."""
    package = source.package(module)
    for node in ast.walk(ast.parse(source.text, source.file)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield base
            yield from (f"{base}.{alias.name}" for alias in node.names)
