"""Stable hashes, and the random streams that derive from them."""

import hashlib
import json
import random


def digest(*parts: object) -> str:
    """A short hash of JSON values that is the same on every machine and in every process."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def stream(*parts: object) -> random.Random:
    """An independent random stream, named by its parts."""
    return random.Random(int(digest(*parts), 16))
