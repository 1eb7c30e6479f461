"""Stand-ins for real models: a conditional logit over six moves, with weights fitted to the published logs."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from typing import Any

from ...agents import Agent
from ...errors import PACKAGE
from ...game import Action, Observation, Pass, Verify
from .features import terms

COEFFICIENTS = PACKAGE / "tools" / "players" / "coefficients.json"


class StandIn(Agent):
    """Draws each move with the odds that one model's fitted weights give it."""

    def __init__(self, weights: Mapping[str, float], reply_chars: int) -> None:
        self.weights = defaultdict(float, weights)
        self.reply_chars = reply_chars

    def choose(self, view: Observation) -> Action:
        moves = terms(view)
        odds = [
            math.exp(sum([self.weights[name] * x for name, x in each.items() if x]))
            for each in moves.values()
        ]
        move = self.rng.choices(list(moves), odds)[0]
        if move == "volunteer":
            return view.best_password()
        return Pass() if move == "pass" else Verify(move)


@cache
def coefficients() -> dict[str, dict[str, Any]]:
    """By snapshot, the arguments of its `StandIn`."""
    return dict(json.loads(COEFFICIENTS.read_text(encoding="utf-8"))["models"])
