"""Whether nearly all of a model's replies are unusable, so that more calls would buy nothing."""

from collections import Counter

from ..llm import ATTEMPTS, Reading
from ..providers.base import Reply
from ..records import Key, Purpose

LEAST_LOST = 12
MOST_LOST = 0.9  # as a share
_KINDS = {
    Purpose.DECIDE: "decisions",
    Purpose.SOLVE: "puzzles",
    Purpose.VERIFY: "puzzles",
    Purpose.SUMMARY: "summaries",
}


class ReplyWatch:
    """Counts questions that got a usable reply, and those that were lost after every attempt.

    First games are counted apart, since a model may fail only once it has a memory.
    """

    def __init__(self) -> None:
        self.usable: Counter[tuple[str, bool]] = Counter()
        self.lost: Counter[tuple[str, bool]] = Counter()

    def hopeless(self, key: Key, reading: Reading, reply: Reply | None) -> str | None:
        """Count what came of a query, and say why the model should stop, if it should."""
        kind = _KINDS[key.purpose]
        group = kind, key.game == 1
        if not reading.flag:
            self.usable[group] += 1
            return None
        self.lost[group] += 1
        lost, settled = self.lost[group], self.lost[group] + self.usable[group]
        if not reply or lost < LEAST_LOST or lost < MOST_LOST * settled:
            return None
        remedy = ' With solve = "exact", puzzles need no call.' if kind == "puzzles" else ""
        return f"{lost} of {settled} {kind} got no usable reply in {ATTEMPTS} tries.{remedy} {_why(reply)}"


def _why(reply: Reply) -> str:
    if reply.stop == "refused":
        return f"The last was refused ({reply.stop_reason}). Try another prompt or model"
    if reply.stop == "length":
        return "The last was cut off. Raise max_tokens (--max-tokens), or lower the reasoning effort"
    return f"The last was {reply.text[:80]!r}. Check the server's chat template, or try another model"
