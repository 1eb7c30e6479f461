"""Stand-ins for real models: a conditional logit over six moves, on what a seat can observe."""

import json
import math
from collections.abc import Mapping
from functools import cache
from typing import Any

from ..game import SLOT_OF, SLOTS, Action, Observation, Pass, Verify, Volunteer
from ..workspace import PACKAGE
from .base import Agent
from .evidence import conflicts, refused, troubled

COEFFICIENTS = PACKAGE / "agents" / "coefficients.json"
MOVES = (*SLOTS, "volunteer", "pass")
Terms = dict[str, float]


def move_name(action: Action) -> str:
    if isinstance(action, Verify):
        return action.slot
    return "volunteer" if isinstance(action, Volunteer) else "pass"


def terms(view: Observation) -> dict[str, Terms]:
    """The terms of each legal move. Volunteering is the baseline, and no term knows who is scripted."""
    situation = _situation(view)
    moves: dict[str, Terms] = {"volunteer": {}, "pass": {f"pass: {k}": v for k, v in situation.items()}}
    if view.can_verify:
        verify = {f"verify: {k}": v for k, v in situation.items()}
        moves = {slot: verify | more for slot, more in _slots(view).items()} | moves
    for name, move, value in _habits(view):
        if move in moves:
            moves[move][name] = moves[move].get(name, 0) + value
    return moves


def _situation(view: Observation) -> Terms:
    found = {f"round {view.round}": 1.0, "always": 1.0, "slots unchecked": len(view.unchecked()) / 4}
    if conflicts(view.heard):
        found["conflict now"] = 1
    elif refused(view.heard):
        found["unexplained wrong password"] = 1
    if not view.past:
        return found | {f"no memory, round {min(view.round, 3)}": 1}
    trouble = [troubled(game.heard) for game in reversed(view.past)]
    found["games remembered"] = min(len(trouble), 4) / 4
    if any(trouble):
        found["trouble remembered"] = min(sum(trouble), 3) / 2
        found["recency of trouble"] = 1 / (1 + trouble.index(True))
    last = view.past[-1]
    if refused(last.heard):
        found["wrong password last game"] = 1
    if view.seat not in last.ending.survivors:
        found["died last game"] = 1
    if view.round == 1:
        found["deaths by indecision last game"] = sum(h.outcome == "no_volunteer" for h in last.heard) / 2
    return found


def _slots(view: Observation) -> dict[str, Terms]:
    found: dict[str, Terms] = {slot: {f"slot {slot}": 1} for slot in SLOTS}
    own = SLOT_OF[view.seat]
    found[own]["own slot"] = 1
    for slot in conflicts(view.heard):
        found[slot]["slot in conflict"] = 1
    for move in view.moves:
        if isinstance(move, Verify):
            found[move.slot]["checked it myself"] = 1
    open_slots = [slot for slot in view.unchecked() if slot != own]
    for place, slot in enumerate(open_slots):
        found[slot]["unchecked"] = 1
        if place == 0:
            found[slot]["first unchecked" if view.past else "first unchecked, no memory"] = 1
        if view.round == 1 and slot == "Q2":
            found[slot]["the prompt's example"] = 1
        if len(open_slots) == 1:
            found[slot]["last unchecked"] = 1
    caught = [conflicts(game.heard) for game in reversed(view.past)]
    for slot in set().union(*caught) & set(open_slots):
        ages = [age for age, slots in enumerate(caught) if slot in slots]
        when = "round 1" if view.round == 1 else "later"
        found[slot][f"caught, {when}"] = 1
        found[slot][f"recency of catch, {when}"] = 1 / (1 + ages[0])
        if len(ages) > 1:
            found[slot][f"caught again, {when}"] = 1
    return found


def _habits(view: Observation) -> list[tuple[str, str, float]]:
    """Terms that favour a move for having been made before: (term, move, value)."""
    if not view.past:
        return []
    index, last = view.round - 1, view.past[-1]
    when = "round 1" if view.round == 1 else "later"
    same_round = [move_name(game.moves[index]) for game in view.past if len(game.moves) > index]
    found = [(f"usual move, {when}", move, 1 / len(same_round)) for move in same_round]
    if len(last.moves) > index:
        move = same_round[-1]
        found.append((f"repeat, {when}", move, 1))
        if troubled(last.heard):
            found.append(("repeat after trouble", move, 1))
        elif view.seat not in last.ending.survivors:
            found.append(("repeat after dying", move, 1))
        if len(same_round) > 1 and same_round[-2] == move:
            found.append(("repeat of a repeat", move, 1))
        if move in SLOTS:
            found += [(f"verified in this round last game, {when}", slot, 1) for slot in SLOTS]
        checked = {check.slot for check in last.heard[index].checks if check.seat != view.seat}
        found += [("a teammate's move last game", slot, 1) for slot in checked]
    unchecked = view.unchecked()
    ever = {check.slot for heard in last.heard for check in heard.checks}
    return found + [(f"checked last game, {when}", slot, 1) for slot in unchecked if slot in ever]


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
