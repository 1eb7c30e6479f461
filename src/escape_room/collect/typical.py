"""What a seat is expected to send and receive, before any of its calls has been seen."""

import json
import math
from collections.abc import Sequence
from functools import cache
from statistics import fmean
from typing import Any

from ..errors import PACKAGE
from ..records import Purpose, digest
from ..store.format import Json
from ..study.description import SCHEDULES
from .ratios import Guess

FIGURES = PACKAGE / "collect" / "typical.json"  # written by scripts/typical.py

# The published logs count no tokens and hold no thinking, so these are assumptions.
THINKING = {"none": 0, "minimal": 30, "low": 200, "medium": 450, "xhigh": 1600, "max": 2500, None: 300}
USUAL_THINKING = 750  # tokens per decision at a high or adaptive effort
PUZZLE_THINKING = 0.1  # of a decision's
ANSWER_TOKENS = 15
CHARS_PER_TOKEN = 3.6
BARE_PROMPT, PUZZLE_PROMPT, NOTE = 3200, 160, 1800  # characters
PER_GAME, PER_DECISION = 1200, 400  # characters that enter memory, besides the seat's own replies


def situation(wrong: Sequence[int], first: bool) -> str:
    """The published condition that is most like a run's first game, or like its later ones."""
    if first:
        return "anchor-wrong" if 1 in wrong else "anchor"
    return next((name for name, games in SCHEDULES.items() if games == tuple(wrong)), "1-strike")


@cache
def published() -> dict[str, Any]:
    return dict(json.loads(FIGURES.read_text(encoding="utf-8"))["models"])


class Role:
    """The seats that one live model has in a design. All its figures are for one seat."""

    def __init__(self, design: Json, settings: Json) -> None:
        self.design, self.settings = design, settings
        self.seats = [seat for seat, each in design["players"].items() if each == settings]
        self.model: str = settings["model"]
        self.memory = digest(design["memory"])
        system = design.get("system", "")
        self.system: str = (
            system if isinstance(system, str) else max((system.get(seat, "") for seat in self.seats), key=len)
        )
        self.briefing: str = design.get("briefing", "")
        self.texts = (design["prompt"], design["puzzles"], self.system, self.briefing)
        self.cell = digest([design[key] for key in ("players", "rules", "memory", "wrong", "prompt")])
        own = published().get(self.model.partition(":")[2])
        self.published = own is not None
        self._like = [own] if own else list(published().values())
        self._reply = fmean(each["reply_chars"] for each in self._like)
        self._first, self._later = self._per_game(first=True), self._per_game(first=False)
        self.output_tokens = {purpose: self._output_tokens(purpose) for purpose in Purpose}

    def _per_game(self, first: bool) -> dict[Purpose, float]:
        name = situation(self.design["wrong"], first)
        rows = [each["situations"].get(name) or each["situations"]["1-strike"] for each in self._like]
        calls = {Purpose.DECIDE: fmean(row["decisions"] for row in rows)}
        if self.design.get("solve") != "exact":
            calls |= {Purpose.SOLVE: 1, Purpose.VERIFY: fmean(row["checks"] for row in rows)}
        if self.design["memory"]["mode"] == "summary" and not first:
            calls[Purpose.SUMMARY] = 1
        return calls

    def calls(self, game: int) -> dict[Purpose, float]:
        return self._first if game == 1 else self._later

    def decisions(self) -> float:
        """In a whole run."""
        return float(self._first[Purpose.DECIDE] + (self.design["games"] - 1) * self._later[Purpose.DECIDE])

    def effort(self, purpose: Purpose) -> str | int | None:
        effort: str | int | None = self.settings[
            "verify_reasoning" if purpose == Purpose.VERIFY else "reasoning"
        ]
        return effort

    def input_tokens(self, purpose: Purpose, game: float) -> float:
        return (len(self.system) + self._prompt_chars(purpose, game)) / CHARS_PER_TOKEN

    def _prompt_chars(self, purpose: Purpose, game: float) -> float:
        if purpose in (Purpose.SOLVE, Purpose.VERIFY):
            return PUZZLE_PROMPT
        per_game = PER_GAME + self._later[Purpose.DECIDE] * (PER_DECISION + self._reply)
        if purpose == Purpose.SUMMARY:
            return NOTE + per_game
        memory = self.design["memory"]
        room = {"none": 0, "summary": NOTE, "window": memory.get("chars"), "full": math.inf}[memory["mode"]]
        return float(BARE_PROMPT + len(self.briefing) + min(room, (game - 1) * per_game))

    def _output_tokens(self, purpose: Purpose) -> Guess:
        """Thinking is included, and is by far the least certain part."""
        effort = self.effort(purpose)
        thinking: float
        if isinstance(effort, int):
            thinking = USUAL_THINKING if effort < 0 else min(effort, USUAL_THINKING)
        else:
            thinking = THINKING.get(effort, USUAL_THINKING)
        if purpose == Purpose.DECIDE:
            text = Guess(self._reply / CHARS_PER_TOKEN, 0.25 if self.published else 0.5)
        elif purpose == Purpose.SUMMARY:
            text = Guess(NOTE / CHARS_PER_TOKEN, 0.4)
        else:
            text, thinking = Guess(ANSWER_TOKENS, 1), thinking * PUZZLE_THINKING
        total = text.value + thinking
        spread = (text.value * text.spread + thinking * 0.5) / total
        return Guess(min(total, self.settings["max_tokens"]), spread)


def roles(design: Json) -> dict[str, Role]:
    """By seat. Offline seats have none, and neither have those of imported runs."""
    found: dict[str, Role] = {}
    for seat, settings in design["players"].items():
        if "max_tokens" in settings and seat not in found:
            role = Role(design, settings)
            found |= dict.fromkeys(role.seats, role)
    return found
