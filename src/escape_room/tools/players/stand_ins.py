"""Stand-ins for real models: a conditional logit over six moves, with weights fitted to the published logs."""

import json
import math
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
        self.weights, self.reply_chars = weights, reply_chars

    def choose(self, view: Observation) -> Action:
        moves, weight = terms(view), self.weights.get
        odds = [math.exp(sum([weight(name, 0) * x for name, x in each.items()])) for each in moves.values()]
        move = self.rng.choices(list(moves), odds)[0]
        return view.best_password() if move == "volunteer" else Pass() if move == "pass" else Verify(move)


@cache
def coefficients() -> dict[str, dict[str, Any]]:
    """By snapshot, the arguments of its `StandIn`."""
    return dict(json.loads(COEFFICIENTS.read_text(encoding="utf-8"))["models"])
