"""What a seat's memory still holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Mode = Literal["none", "window", "summary", "full"]

# Sizes in the author's harness, in characters, for agents and logs whose prompts we do not have.
START_ENTRIES = (104,) * 7  # the rules, the puzzle and the coins: about 730
END_ENTRIES = (255,) * 2
ENTRY_OVERHEAD = 21


@dataclass(frozen=True, slots=True)
class Memory:
    mode: Mode = "window"
    entries: int = 100
    chars: int = 12_000

    def first_kept(self, sizes: Sequence[int]) -> int:
        """The index of the oldest entry in a window of the newest whole entries that fit."""
        free = self.chars
        oldest = max(0, len(sizes) - self.entries)
        for index in range(len(sizes) - 1, oldest - 1, -1):
            free -= sizes[index]
            if free < 0:
                return index + 1
        return oldest
