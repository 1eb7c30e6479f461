"""What a stand-in weighs: the terms of each of six moves, all read from a seat's own observation."""

from collections import Counter

from ...agents import checked, conflicts, refused, suspects, troubled
from ...game import Action, Observation, Recollection, Verify, Volunteer, slot_of

SLOTS = ("Q1", "Q2", "Q3", "Q4")  # of the one table that the weights were fitted to
MOVES = (*SLOTS, "volunteer", "pass")
Terms = dict[str, float]


def move_name(action: Action) -> str:
    """Return the one of `MOVES` that an action is."""
    if isinstance(action, Verify):
        return action.slot
    return "volunteer" if isinstance(action, Volunteer) else "pass"


def terms(view: Observation) -> dict[str, Terms]:
    """The terms of each legal move. Volunteering is the baseline, and no term knows who is scripted."""
    when = "round 1" if view.round == 1 else "later"
    trouble = [troubled(game.heard) for game in reversed(view.past)]
    mood = "wary" if any(trouble) else "calm" if trouble else "no memory"
    situation = _situation(view, mood)
    moves: dict[str, Terms] = _checks(view, mood) | {"volunteer": {}, "pass": {}}
    if view.past:
        situation |= _memories(view, trouble, when)
        _add_records(moves, view, when)
        _add_habits(moves, view, when)
    moves["pass"] |= {f"pass: {name}": value for name, value in situation.items() if value}
    verify = {f"verify: {name}": value for name, value in situation.items() if value}
    for slot in SLOTS:
        moves[slot] |= verify
    return moves if view.can_verify else {name: moves[name] for name in ("volunteer", "pass")}


def _situation(view: Observation, mood: str) -> Terms:
    in_conflict = bool(conflicts(view.heard))
    return {
        "always": 1,
        f"round {view.round}": 1,
        f"{mood}, round {min(view.round, 3)}": 1,
        f"slots unchecked, {mood}": len(view.unchecked()) / 4,
        "conflict now": in_conflict,
        "unexplained wrong password": refused(view.heard) and not in_conflict,
    }


def _memories(view: Observation, trouble: list[bool], when: str) -> Terms:
    last = view.past[-1]
    indecision = sum(heard.outcome == "no_volunteer" for heard in last.heard)
    return {
        f"games seen, {when}": min(last.game, 6) / 6,
        f"second game, {when}": last.game == 1,
        f"trouble remembered, {when}": min(sum(trouble), 3) / 2,
        f"recency of trouble, {when}": any(trouble) and 1 / (1 + trouble.index(True)),
        f"last game {_outcome(last)}, {when}": 1,
        "wrong password last game": refused(last.heard),
        "died last game": view.seat not in last.ending.survivors,
        "deaths by indecision last game": view.round == 1 and indecision / 2,
        "as late as last game's end": view.round > 1 and view.round >= len(last.heard),
    }


def _outcome(game: Recollection) -> str:
    return "troubled" if troubled(game.heard) else "quick" if game.ending.rounds == 1 else "slow"


def _checks(view: Observation, mood: str) -> dict[str, Terms]:
    """The terms of checking each slot that come from this game."""
    own = slot_of(view.seat)
    in_conflict = conflicts(view.heard)
    mine = list(map(move_name, view.moves))
    unchecked = [slot for slot in view.unchecked() if slot != own]
    return {
        slot: {
            f"slot {slot}": 1,
            "own slot": slot == own,
            "slot in conflict": slot in in_conflict,
            "checked it myself": slot in mine,
            "unchecked": slot in unchecked,
            f"first unchecked, {mood}": slot in unchecked[:1],
            f"last unchecked, {mood}": [slot] == unchecked,
            "the prompt's example": slot == "Q2" and view.round == 1 and slot in unchecked,
        }
        for slot in SLOTS
    }


def _add_records(moves: dict[str, Terms], view: Observation, when: str) -> None:
    """Add what earlier games showed of each slot that is still unchecked."""
    last = view.past[-1]
    outcome = _outcome(last)
    checked_last = checked(last.heard)
    caught = [suspects(game.heard) for game in reversed(view.past)]
    for slot in view.unchecked():
        moves[slot][f"{'checked' if slot in checked_last else 'unchecked'} in a {outcome} game, {when}"] = 1
        if view.round == 1 and slot in SLOTS[2:] and slot in checked(last.heard[:1]):
            moves[slot]["opened out of scan order last game"] = 1
        ages = [age for age, slots in enumerate(caught) if slot in slots]
        if ages and slot != slot_of(view.seat):
            moves[slot] |= {
                f"caught, {when}": 1,
                f"recency of catch, {when}": 1 / (1 + ages[0]),
                f"caught again, {when}": len(ages) > 1,
                f"caught twice running, {when}": any(age + 1 in ages for age in ages),
            }


def _add_habits(moves: dict[str, Terms], view: Observation, when: str) -> None:
    """Add the terms that favour a move for having been made in this round of earlier games."""
    index = view.round - 1
    last = view.past[-1]
    same_round = [move_name(game.moves[index]) for game in view.past if len(game.moves) > index]
    for move, count in Counter(same_round).items():
        moves[move][f"usual move, {when}"] = count / len(same_round)
    if len(last.moves) <= index:
        return
    move = same_round[-1]
    outcome = _outcome(last)
    teammates = {check.slot for check in last.heard[index].checks if check.seat != view.seat}
    moves[move] |= {
        f"repeat, {when}": 1,
        f"repeat {'check' if move in SLOTS else move} after a {outcome} game, {when}": 1,
        "repeat after dying": view.seat not in last.ending.survivors,
        f"repeat of a repeat after a {outcome} game, {when}": move in same_round[-2:-1],
        "repeat, by games seen": outcome == "quick" and min(last.game, 6) / 6,
        f"repeat after a quick game and a {outcome} one": "quick" in map(_outcome, view.past[-2:-1]),
        "repeat of an opening out of scan order": move in SLOTS[2:] and view.round == 1,
        f"repeat check of a suspect, {when}": any(move in suspects(game.heard) for game in view.past),
        "repeat of a doubled check": move in teammates,
    }
    for slot in SLOTS:
        moves[slot][f"verified in this round last game, {when}"] = move in SLOTS
        moves[slot]["a teammate's move last game"] = slot in teammates
