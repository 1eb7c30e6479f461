"""Notice when nearly all of a model's replies are unusable, so that more calls would buy nothing."""

from collections import Counter

from ...llm import PUZZLES
from ...records import Key, Purpose
from ...text.readings import Reading
from ..store.format import Call

LEAST_LOST = 12
MOST_LOST = 0.9  # as a share
QUOTED = 80  # characters of a reply
_KINDS = {Purpose.DECIDE: "decisions", Purpose.SUMMARY: "summaries", Purpose.SEAL: "choices as the partner"}


class UnreadableWatch:
    """Counts one model's queries, and those that had no usable reply after every attempt.

    First games are counted apart, since a model may fail only once it has a memory.
    """

    def __init__(self) -> None:
        self.asked: Counter[tuple[str, bool]] = Counter()
        self.lost: Counter[tuple[str, bool]] = Counter()

    def add(self, key: Key, reading: Reading, new: Call | None) -> str | None:
        """Count what came of a query. If its reply is `new` and the model should stop, return why."""
        kind = "puzzles" if key.purpose in PUZZLES else _KINDS.get(key.purpose, "questions")
        group = kind, key.game == 1
        self.asked[group] += 1
        self.lost[group] += bool(reading.flag)
        if not (new and reading.flag) or self.lost[group] < max(LEAST_LOST, MOST_LOST * self.asked[group]):
            return None
        remedy = ' With solve = "exact", puzzles need no call.' if kind == "puzzles" else ""
        return (
            f"{self.lost[group]} of {self.asked[group]} {kind} got no usable reply.{remedy} {diagnosis(new)}"
        )


def diagnosis(reply: Call) -> str:
    """Say what was wrong with the last unusable reply, and what to do about it."""
    if "reasoning_extraction" in reply.stop_reason:
        return (
            'The last was refused for its request for reasoning, which is billed. Set prompt = "terse" (--prompt '
            "terse), which asks for none"
        )
    if reply.stop == "refused":
        return f"The last was refused ({reply.stop_reason[:QUOTED]}). Try another prompt or model"
    if reply.stop == "length":
        return "The last was cut off. Raise max_tokens (--max-tokens), or lower the reasoning effort"
    return (
        f"The last was {reply.text[:QUOTED]!r}, which is not in the form that the prompt asks for. If a server wrote "
        "it, check the server's chat template, or try another model"
    )
