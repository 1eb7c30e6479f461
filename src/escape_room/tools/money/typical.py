"""Guess the calls and tokens of a game before any is recorded, from the means of the published runs."""

import json
import math
from collections.abc import Sequence
from functools import cache
from statistics import fmean

from ...errors import PACKAGE
from ...game import Puzzle
from ...records import Key, Purpose
from ..store.design import Design

FIGURES = PACKAGE / "tools" / "money" / "typical.json"  # written by scripts/typical.py
ANY_MODEL = "any"  # the means over all the published models

# The published logs count no tokens and hold no thinking, so the rest are assumptions.
THINKING = {"none": 0, 0: 0, "minimal": 30, "low": 200, "medium": 450, "xhigh": 1600, "max": 2500, None: 300}
USUAL_THINKING = 750  # tokens per decision at any other effort
PUZZLE_THINKING = 0.1  # of a decision's
CHARS_PER_TOKEN = 3.6

# Lengths in characters.
BARE_PROMPT = 3200
SUM = 160  # the prompt of a generated puzzle
REPLY = {Purpose.SUMMARY: 1800, Purpose.ASK: 300, Purpose.PROBE: 100}
SHORT_REPLY = 50
PER_SEAT = 430  # what each seat of the table adds to a memory in one game


@cache
def _figures() -> dict[str, dict[str, float]]:
    return dict(json.loads(FIGURES.read_text(encoding="utf-8"))["models"])


def published(model: str) -> dict[str, float]:
    """Return a model's means per seat and game, or those of all the models if it has no published run."""
    return _figures().get(model.partition(":")[2], _figures()[ANY_MODEL])


def kind(wrong: bool, remembers: bool) -> str:
    """Name the published games that are most like a game."""
    if wrong:
        return "wrong"
    return "later" if remembers else "first"


def calls(design: Design, game: int, seat: str) -> dict[Purpose, float]:
    """Return the calls that a live seat makes in a game, without the questions that nobody hears."""
    if seat not in design.players:
        return {Purpose.SEAL: 1, Purpose.ASK: 0 if design.silent else _speeches(design)}
    means = published(design.players[seat]["model"])
    like = kind(game in design.wrong, game > 1 and design.memory.mode != "none")
    found = {Purpose.DECIDE: means[f"{like}_decisions"], Purpose.ASK: len(design.asks)}
    if design.solve != "exact":
        found[Purpose.SOLVE] = 1
        found[Purpose.VERIFY] = means[f"{like}_checks"]
    if design.memory.mode == "summary" and game > 1:
        found[Purpose.SUMMARY] = 1
    return found


def tokens(design: Design, key: Key, puzzle: float) -> tuple[float, float]:
    """Return the input and output tokens of a call, where a puzzle has this many characters."""
    settings = design.live_seats[key.seat]
    effort = settings["verify_reasoning" if key.purpose == Purpose.VERIFY else "reasoning"]
    thinking: float = THINKING.get(effort, USUAL_THINKING)
    decision = published(settings["model"])["reply_chars"]
    reply = decision if key.purpose == Purpose.DECIDE else REPLY.get(key.purpose, SHORT_REPLY)
    if key.purpose in (Purpose.SOLVE, Purpose.VERIFY):
        prompt = puzzle
        thinking *= PUZZLE_THINKING
    else:
        per_game = (
            puzzle + decision + design.rules.seats * (PER_SEAT + _speeches(design) * REPLY[Purpose.ASK])
        )
        held = {"none": 0, "summary": REPLY[Purpose.SUMMARY], "window": design.memory.chars}
        remembered = min((key.game - 1) * per_game, held.get(design.memory.mode, math.inf))
        prompt = BARE_PROMPT + len(design.briefing) + puzzle + remembered
    system = design.system if isinstance(design.system, str) else design.system.get(key.seat, "")
    output = min(reply / CHARS_PER_TOKEN + thinking, settings["max_tokens"])
    return (len(system) + prompt) / CHARS_PER_TOKEN, output


def puzzle_length(puzzles: Sequence[Puzzle]) -> float:
    """Return the characters in the prompt of one of these puzzles, or of a generated sum if there are none."""
    return SUM + fmean([len(each.question) for each in puzzles[:100]] or [0])


def _speeches(design: Design) -> int:
    return sum(ask["heard_by"] == "all" for ask in design.asks)
