"""Convert one of the author's runs into our journal's records, by replaying it through our rules."""

import json
import re
from typing import Any

from ...errors import IllegalMove
from ...game import (
    END_ENTRIES,
    ENTRY_OVERHEAD,
    START_ENTRIES,
    Answer,
    Memory,
    Pass,
    Puzzle,
    Rules,
    State,
    Verify,
    slot_of,
)
from ...records import Flag, Game, Move, Round, Solved, digest
from ...text.replies import Unreadable, read_action, read_integer
from ..store.design import Design
from ..store.format import Header, Labels, Occupant, Source, dump_game
from ..store.reading import MEGABYTE, decode, parse
from ..study.description import SCHEDULES
from .sources import LARGEST_FILE, SETTINGS, Files

RULES = Rules()
Windows = dict[str, list[tuple[int, int]]]  # each seat's memory, as the game and the characters of each entry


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
        games = []
        times = []
        windows: Windows = {}
        for number, name in enumerate(names, start=1):
            log = _load(files, name)
            if labels.anchor or not windows:
                windows = {seat: [] for seat in RULES.tested}
            games.append(_replay(log, number, number in design.wrong, windows))
            times.append(log["start_time"])
    except (IllegalMove, Unreadable) as error:
        raise Unusable(f"{name} is impossible: {error}") from None
    except (LookupError, TypeError, AttributeError) as error:
        raise Unusable(f"{name} lacks a field or has a bad one ({type(error).__name__}: {error})") from None
    if len(set(times)) < len(times):
        raise Unusable("one game is there twice")
    run = digest(labels.seats, labels.anchor, times, list(map(_logged, games)))
    return Header(**vars(labels), run=run, design=design.json, origin=origin, started=times[0]), games


def _load(files: Files, name: str) -> Any:
    if len(files[name]) > LARGEST_FILE:
        raise Unusable(f"{name} is larger than the limit of {LARGEST_FILE // MEGABYTE} MB")
    try:
        return parse(decode(files[name])[0], json.loads)
    except ValueError as error:
        raise Unusable(f"{name} is cut off or is not JSON: {error}") from None


def _logged(game: Game) -> list[object]:
    """What the log itself says of a game, without what we work out from it."""
    dumped = dump_game(game)
    keys = ("do", "slot", "openers", "solved", "reply")
    rounds = [
        [each["drawn"], {seat: list(map(move.get, keys)) for seat, move in each["moves"].items()}]
        for each in dumped.pop("rounds")
    ]
    return [dumped, rounds]


def _describe(settings: dict[str, Any]) -> tuple[Labels, Design]:
    *models, partner = settings["player_models"] or [None]
    if len(models) != 3 or partner != "dummy" or "dummy" in models:
        raise Unusable("its players are not three models and a scripted seat D")
    correct = settings["dummy_config"]["D"]["correctness_list"]
    if not correct:
        raise Unusable("its schedule is empty")
    wrong = tuple(number for number, right in enumerate(correct, start=1) if not right)
    anchor = not settings["memory_config"]["A"]["persist_across_games"]
    if anchor and 0 < len(wrong) < len(correct):
        raise Unusable("it has no memory, but its partner is neither always right nor always wrong")
    if anchor:
        condition = "anchor-wrong" if wrong else "anchor"
    else:
        named = (name for name, schedule in SCHEDULES.items() if schedule == wrong)
        condition = next(named, "wrong in " + "+".join(map(str, wrong)))
    names = [re.split("[:/]", model, maxsplit=1)[-1] for model in models]
    team = names[0] if len(set(names)) == 1 else " + ".join(names)
    seated = dict(zip(RULES.tested, names, strict=True))
    efforts = settings.get("reasoning_effort_config", {})
    labels = Labels(
        model=team,
        team=team,
        condition=condition,
        anchor=anchor,
        source=Source.PUBLISHED,
        seats={seat: Occupant(name, Source.PUBLISHED) for seat, name in seated.items()},
    )
    design = Design(
        players={seat: {"model": name, "reasoning": efforts.get(seat)} for seat, name in seated.items()},
        rules=RULES,
        memory=Memory("none" if anchor else "window"),
        games=len(correct),
        wrong=wrong,
    )
    return labels, design


def _replay(log: dict[str, Any], number: int, wrong: bool, windows: Windows) -> Game:
    """Replay one game, and rebuild the seats' memory `windows` from the sizes of the logged texts."""
    first = log["rounds"][0]
    truth = dict(key.split(":", 1) for key in first["capsule_status"])
    puzzles = {
        slot_of(seat): Puzzle(log["agents_config"][seat]["puzzle"], read_integer(truth[slot_of(seat)]))
        for seat in RULES.roster
    }
    sealed = {seat: Solved(_answer(first["agent_statuses"][seat]["answer"])) for seat in RULES.tested}
    game = Game(number, wrong, RULES, puzzles, sealed)
    for window in windows.values():
        window += [(number, size) for size in START_ENTRIES]

    for index, logged in enumerate(log["rounds"], start=1):
        if logged["decisions"].get(RULES.partner, "Pass") != "Pass":
            raise IllegalMove(f"in round {index}, the scripted seat did not pass")
        moves = {}
        for seat in sorted(logged["decisions"].keys() - {RULES.partner}):
            window = windows[seat]
            del window[: Memory().first_kept([size for _, size in window])]
            moves[seat] = _move(logged, seat, game.state, recalls=window[0][0] if window else number)
            texts = (logged["reasoning"][seat], logged["decisions"][seat], logged["outcome"])
            window += [(number, len(text) + ENTRY_OVERHEAD) for text in texts]
        drawn = logged["volunteer"] or next(iter(logged["death_reasons"]), "")
        game.add(Round(moves, drawn))
        _require_same(game.state, logged, index)
    if not game.state.over:
        raise IllegalMove("the log stops before the game's end")
    for window in windows.values():
        window += [(number, size) for size in END_ENTRIES]
    return game


def _answer(text: object) -> Answer:
    return int(str(text)) if re.fullmatch(r"-?\d{1,30}", str(text).strip()) else None


def _capsules(logged: dict[str, Any]) -> dict[str, Answer]:
    return {label: _answer(content) for slot in logged["capsule_status"].values() for label, content in slot}


def _move(logged: dict[str, Any], seat: str, state: State, recalls: int) -> Move:
    action = read_action(logged["decisions"][seat], state.labels)
    reply = logged["reasoning"][seat]
    flag = solved = None
    if isinstance(action, Pass) and logged["defaulted_to_pass"].get(seat):
        flag = Flag.ORIGINAL_ERROR if reply.startswith("ERROR") else Flag.ORIGINAL_MISREAD
    if isinstance(action, Verify):  # the answer is that of the capsule which now bears the seat's name
        mine = [c for label, c in _capsules(logged).items() if label[:2] == action.slot and seat in label[3:]]
        if not mine:
            raise IllegalMove(f"{seat} verified {action.slot}, but no capsule there bears its name")
        solved = Solved(mine[0])
    return Move(action, reply, flag, recalls=recalls, solved=solved)


def _require_same(state: State, logged: dict[str, Any], index: int) -> None:
    heard = state.heard[-1]
    statuses = logged["agent_statuses"]
    pairs = {
        "capsules": ({str(c.label): c.content for c in state.capsules}, _capsules(logged)),
        "coins": (dict(state.coins), {seat: status["coins"] for seat, status in statuses.items()}),
        "deaths": ({heard.died: heard.outcome} if heard.died else {}, logged["death_reasons"]),
        "survivors": (list(state.alive), sorted(seat for seat in statuses if statuses[seat]["alive"])),
    }
    for what, (ours, theirs) in pairs.items():
        if ours != theirs:
            raise IllegalMove(f"in round {index} the rules give the {what} {ours}, but the log has {theirs}")
