"""Turn journals into tidy frames, and frames into tables and estimates."""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    if name in ("priors", "recovery"):  # the names under which the first release's notebooks import it
        return importlib.import_module(".legacy", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
