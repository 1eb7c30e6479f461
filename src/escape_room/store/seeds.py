"""Stable hashes, and the random streams that derive from them."""

import hashlib
import json
import random
from collections.abc import Mapping
from typing import Any

DERIVED = ("branch", "matched", "notices")  # what makes one design of another, the outermost first


def digest(*parts: object) -> str:
    """A short hash of JSON values that is the same on every machine and in every process."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def stream(*parts: object) -> random.Random:
    """An independent random stream, named by its parts."""
    return random.Random(int(digest(*parts), 16))


def shared_games(design: Mapping[str, Any]) -> int:
    """The games that a branch takes over from its parent, and never plays."""
    return int(design["branch"]["at"]) - 1 if "branch" in design else 0


def run_id(design: Mapping[str, object], replicate: int) -> str:
    return digest(digest(design), replicate)


def root_id(design: Mapping[str, object], replicate: int) -> str:
    """The run whose puzzles and draws this one shares, and with which it is paired. Mostly it is its own."""
    return run_id({key: value for key, value in design.items() if key not in DERIVED}, replicate)
