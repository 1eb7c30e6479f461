"""Choose which part of a seat's prompt is worth the fee for writing it to the provider's cache."""

import os
import time

LEAST_PREFIX = 4096  # characters. No provider caches fewer than 1,024 tokens
LEAST_GROWTH = 200
LIFETIME = 240  # seconds within which an entry is surely still there


class CacheBreaks:
    """Finds the cache breakpoints in the decision prompts of one seat, whose memory only grows.

    What two prompts in a row begin with, the next begins with too. Earlier breaks stay, since a hit needs the same
    blocks.
    """

    def __init__(self, games: int) -> None:
        self.games = games
        self.prompt = ""
        self.time = 0.0
        self.found: tuple[int, ...] = ()

    def breaks(self, prompt: str, game: int) -> tuple[int, ...]:
        """Return where the next prompt's cached parts end. The last game adds none, since nothing would read it."""
        now = time.monotonic()
        before = self.prompt if now - self.time < LIFETIME else ""
        shared = os.path.commonprefix([before, prompt])  # noqa: RUF071 (these are not paths)
        self.prompt = prompt
        self.time = now
        self.found = tuple(each for each in self.found if each <= len(shared))
        end = shared.rstrip().rfind("\n") + 1
        if game < self.games and end >= (self.found[-1] + LEAST_GROWTH if self.found else LEAST_PREFIX):
            self.found += (end,)
        return self.found
