"""Stand-ins for real models: a conditional logit over six moves, with weights fitted to the published logs."""

import json
import math
from collections.abc import Mapping
from functools import cache
from typing import Any

from ..game.rules import Action, Observation, Pass, Verify
from ..store.workspace import PACKAGE
from .base import Agent
from .terms import terms

COEFFICIENTS = PACKAGE / "agents" / "coefficients.json"


class StandIn(Agent):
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
