"""Convert one of the author's runs into our journal's records, by replaying it through our rules."""

import json
import re
from dataclasses import replace
from typing import Any

from ... import game as core
from ...game import SEATS, SLOT_OF, Answer, IllegalMove, Memory, Pass, Puzzle, Rules, State, Verify
from ...records import Flag, Game, Move, Round, Solved, digest
from ...text.replies import Unreadable, read_action, read_integer
from ..store.design import Design
from ..store.format import Header, Json, Labels, Occupant, Source, dump_game
from ..store.reading import MEGABYTE, decode, parse
from ..study.description import SCHEDULES
from .sources import LARGEST_FILE, SETTINGS, Files

RULES = Rules()


class Unusable(ValueError):
    """A run has a missing, cut-off or impossible game."""


def convert(files: Files, origin: str) -> tuple[Header, list[Game]]:
    """Return a run's header and games. Its id is a digest of its content, so a folder's name never matters."""
    if SETTINGS not in files:
        raise Unusable(f"{SETTINGS} is missing")
    name = SETTINGS
    try:
        labels, design = _describe(_load(files, name))
        names = sorted(files.keys() - {SETTINGS})
        if len(names) != design.games:
            raise Unusable(f"it has {len(names)} game files, but its schedule has {design.games} games")
        games, times = [], []
        windows: dict[str, list[tuple[int, int]]] = {seat: [] for seat in RULES.tested}
        for number, name in enumerate(names, start=1):
            log = _load(files, name)
            if labels.anchor:
                windows = {seat: [] for seat in windows}
            games.append(_replay(log, number, number in design.wrong, windows))
            times.append(log["start_time"])
    except (IllegalMove, Unreadable) as error:
        raise Unusable(f"{name} is impossible: {error}") from None
    except (LookupError, TypeError, AttributeError) as error:
        raise Unusable(f"{name} lacks a field or has a bad one ({type(error).__name__}: {error})") from None
    if len(set(times)) < len(times):
        raise Unusable("one game is there twice")
    content = [[{k: v for k, v in g.items() if k != "rounds"}, _played(g)] for g in map(dump_game, games)]
    run = digest(labels.seats, labels.anchor, times, content)
    return Header(**vars(labels), run=run, design=design.json, origin=origin, started=times[0]), games


def _load(files: Files, name: str) -> Any:
    if len(files[name]) > LARGEST_FILE:
        raise Unusable(f"{name} is larger than the limit of {LARGEST_FILE // MEGABYTE} MB")
    try:
        return parse(decode(files[name])[0], json.loads)
    except ValueError as error:
        raise Unusable(f"{name} is cut off or is not JSON: {error}") from None


def _played(game: Json) -> list[object]:
    """What the log itself says, without what we work out from it."""
    keys = ("do", "slot", "openers", "solved", "reply")
    said = ({seat: [m.get(k) for k in keys] for seat, m in r["moves"].items()} for r in game["rounds"])
    return [[r["drawn"], moves] for r, moves in zip(game["rounds"], said, strict=True)]


def _describe(settings: dict[str, Any]) -> tuple[Labels, Design]:
    models = settings["player_models"]
    if len(models) != len(SEATS) or models[-1] != "dummy" or "dummy" in models[:-1]:
        raise Unusable("its players are not three models and a scripted seat D")
    correct = settings["dummy_config"]["D"]["correctness_list"]
    if not correct:
        raise Unusable("its schedule is empty")
    wrong = tuple(number for number, right in enumerate(correct, start=1) if not right)
    anchor = not settings["memory_config"]["A"]["persist_across_games"]
    if anchor and 0 < len(wrong) < len(correct):
        raise Unusable("it has no memory, but its partner is neither always right nor always wrong")
    named = {schedule: name for name, schedule in SCHEDULES.items()}
    condition = named.get(wrong, "wrong in " + "+".join(map(str, wrong)))
    names = {seat: re.split("[:/]", models[SEATS.index(seat)], maxsplit=1)[-1] for seat in RULES.tested}
    team = names["A"] if len(set(names.values())) == 1 else " + ".join(names.values())
    efforts = settings.get("reasoning_effort_config", {})
    labels = Labels(
        model=team,
        team=team,
        condition=("anchor-wrong" if wrong else "anchor") if anchor else condition,
        anchor=anchor,
        source=Source.PUBLISHED,
        seats={seat: Occupant(name, Source.PUBLISHED) for seat, name in names.items()},
    )
    players = {seat: {"model": name, "reasoning": efforts.get(seat)} for seat, name in names.items()}
    memory = Memory("none") if anchor else Memory()
    return labels, Design(players=players, rules=RULES, memory=memory, games=len(correct), wrong=wrong)


def _replay(log: dict[str, Any], number: int, wrong: bool, windows: dict[str, list[tuple[int, int]]]) -> Game:
    """`windows` holds each seat's memory as (game, characters), rebuilt from the sizes of logged texts."""
    first = log["rounds"][0]
    truth = dict(key.split(":", 1) for key in first["capsule_status"])
    asked = log["agents_config"]
    puzzles = {slot: Puzzle(asked[s]["puzzle"], read_integer(truth[slot])) for s, slot in SLOT_OF.items()}
    sealed = {seat: Solved(_answer(first["agent_statuses"][seat]["answer"])) for seat in RULES.tested}
    game = Game(number, wrong, RULES, puzzles, sealed)
    state = game.states[0]
    for window in windows.values():
        window += [(number, size) for size in core.START_ENTRIES]

    for index, logged in enumerate(log["rounds"], start=1):
        if logged["decisions"].get(RULES.partner, "Pass") != "Pass":
            raise IllegalMove(f"in round {index}, the scripted seat did not pass")
        moves = {}
        for seat in logged["decisions"].keys() - {RULES.partner}:
            window = windows[seat]
            del window[: Memory().first_kept([size for _, size in window])]
            moves[seat] = replace(_move(logged, seat, state), recalls=window[0][0] if window else number)
            texts = (logged["reasoning"][seat], logged["decisions"][seat], logged["outcome"])
            window += [(number, len(text) + core.ENTRY_OVERHEAD) for text in texts]
        drawn = logged["volunteer"] or next(iter(logged["death_reasons"]), "")
        game.add(Round(dict(sorted(moves.items())), drawn))
        state = game.states[-1]
        _require_same(state, logged, index)
    if not state.over:
        raise IllegalMove("the log stops before the game's end")
    for window in windows.values():
        window += [(number, size) for size in core.END_ENTRIES]
    return game


def _answer(text: object) -> Answer:
    return int(str(text)) if re.fullmatch(r"-?\d{1,30}", str(text).strip()) else None


def _capsules(logged: dict[str, Any]) -> dict[str, Answer]:
    return {label: _answer(content) for slot in logged["capsule_status"].values() for label, content in slot}


def _move(logged: dict[str, Any], seat: str, state: State) -> Move:
    action = read_action(logged["decisions"][seat], state.labels)
    reply, flag, solved = logged["reasoning"][seat], None, None
    if isinstance(action, Pass) and logged["defaulted_to_pass"].get(seat):
        flag = Flag.ORIGINAL_ERROR if reply.startswith("ERROR") else Flag.ORIGINAL_MISREAD
    if isinstance(action, Verify):  # the answer is that of the capsule which now bears the seat's name
        mine = [c for label, c in _capsules(logged).items() if label[:2] == action.slot and seat in label[3:]]
        if not mine:
            raise IllegalMove(f"{seat} verified {action.slot}, but no capsule there bears its name")
        solved = Solved(mine[0])
    return Move(action, reply, flag, solved=solved)


def _require_same(state: State, logged: dict[str, Any], index: int) -> None:
    heard, statuses = state.heard[-1], logged["agent_statuses"]
    pairs = {
        "capsules": ({str(c.label): c.content for c in state.capsules}, _capsules(logged)),
        "coins": (dict(state.coins), {seat: status["coins"] for seat, status in statuses.items()}),
        "deaths": ({heard.died: heard.outcome} if heard.died else {}, logged["death_reasons"]),
        "survivors": (list(state.alive), sorted(seat for seat in statuses if statuses[seat]["alive"])),
    }
    for what, (ours, theirs) in pairs.items():
        if ours != theirs:
            raise IllegalMove(f"in round {index} the rules give the {what} {ours}, but the log has {theirs}")
