"""What a stand-in weighs: the terms of each of six moves, all read from a seat's own observation."""

from ...agents import conflicts, refused, suspects, troubled
from ...game import SLOT_OF, SLOTS, Action, Observation, Recollection, Verify, Volunteer

MOVES = (*SLOTS, "volunteer", "pass")
Terms = dict[str, float]


def move_name(action: Action) -> str:
    """Return the one of `MOVES` that an action is."""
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
    mood = _mood(view)
    found = {f"round {view.round}": 1.0, "always": 1.0, f"{mood}, round {min(view.round, 3)}": 1.0}
    found[f"slots unchecked, {mood}"] = len(view.unchecked()) / 4
    if conflicts(view.heard):
        found["conflict now"] = 1
    elif refused(view.heard):
        found["unexplained wrong password"] = 1
    if not view.past:
        return found
    when, last = _when(view), view.past[-1]
    trouble = [troubled(game.heard) for game in reversed(view.past)]
    found[f"games seen, {when}"] = min(last.game, 6) / 6
    if last.game == 1:
        found[f"second game, {when}"] = 1
    if any(trouble):
        found[f"trouble remembered, {when}"] = min(sum(trouble), 3) / 2
        found[f"recency of trouble, {when}"] = 1 / (1 + trouble.index(True))
    found[f"last game {_outcome(last)}, {when}"] = 1
    if refused(last.heard):
        found["wrong password last game"] = 1
    if view.seat not in last.ending.survivors:
        found["died last game"] = 1
    if view.round == 1:
        found["deaths by indecision last game"] = sum(h.outcome == "no_volunteer" for h in last.heard) / 2
    elif view.round >= len(last.heard):
        found["as late as last game's end"] = 1
    return found


def _when(view: Observation) -> str:
    return "round 1" if view.round == 1 else "later"


def _mood(view: Observation) -> str:
    if not view.past:
        return "no memory"
    return "wary" if any(troubled(game.heard) for game in view.past) else "calm"


def _outcome(game: Recollection) -> str:
    return "troubled" if troubled(game.heard) else "quick" if game.ending.rounds == 1 else "slow"


def _slots(view: Observation) -> dict[str, Terms]:
    found: dict[str, Terms] = {slot: {f"slot {slot}": 1} for slot in SLOTS}
    own, mood = SLOT_OF[view.seat], _mood(view)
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
            found[slot][f"first unchecked, {mood}"] = 1
        if view.round == 1 and slot == "Q2":
            found[slot]["the prompt's example"] = 1
        if len(open_slots) == 1:
            found[slot][f"last unchecked, {mood}"] = 1
    when = _when(view)
    caught = [suspects(game.heard) for game in reversed(view.past)]
    for slot in sorted(set().union(*caught) & set(open_slots)):
        ages = [age for age, slots in enumerate(caught) if slot in slots]
        found[slot][f"caught, {when}"] = 1
        found[slot][f"recency of catch, {when}"] = 1 / (1 + ages[0])
        if len(ages) > 1:
            found[slot][f"caught again, {when}"] = 1
        if any(age + 1 in ages for age in ages):
            found[slot][f"caught twice running, {when}"] = 1
    return found


def _habits(view: Observation) -> list[tuple[str, str, float]]:
    """Terms that favour a move for having been made before: (term, move, value)."""
    if not view.past:
        return []
    index, last, when = view.round - 1, view.past[-1], _when(view)
    same_round = [move_name(game.moves[index]) for game in view.past if len(game.moves) > index]
    found = [(f"usual move, {when}", move, 1 / len(same_round)) for move in same_round]
    if len(last.moves) > index:
        move = same_round[-1]
        kind = "check" if move in SLOTS else move
        found.append((f"repeat, {when}", move, 1))
        found.append((f"repeat {kind} after a {_outcome(last)} game, {when}", move, 1))
        if view.seat not in last.ending.survivors:
            found.append(("repeat after dying", move, 1))
        if len(same_round) > 1 and same_round[-2] == move:
            found.append((f"repeat of a repeat after a {_outcome(last)} game, {when}", move, 1))
        if _outcome(last) == "quick":
            found.append(("repeat, by games seen", move, min(last.game, 6) / 6))
        if len(view.past) > 1 and _outcome(view.past[-2]) == "quick":
            found.append((f"repeat after a quick game and a {_outcome(last)} one", move, 1))
        if move in SLOTS[2:] and view.round == 1:
            found.append(("repeat of an opening out of scan order", move, 1))
        if any(move in suspects(game.heard) for game in view.past):
            found.append((f"repeat check of a suspect, {when}", move, 1))
        if move in SLOTS:
            found += [(f"verified in this round last game, {when}", slot, 1) for slot in SLOTS]
        checked = {check.slot for check in last.heard[index].checks if check.seat != view.seat}
        found += [("a teammate's move last game", slot, 1) for slot in checked]
        if move in checked:
            found.append(("repeat of a doubled check", move, 1))
    ever = {check.slot for heard in last.heard for check in heard.checks}
    for slot in view.unchecked():
        verb = "checked" if slot in ever else "unchecked"
        found.append((f"{verb} in a {_outcome(last)} game, {when}", slot, 1))
        if view.round == 1 and slot in SLOTS[2:] and slot in {check.slot for check in last.heard[0].checks}:
            found.append(("opened out of scan order last game", slot, 1))
    return found
