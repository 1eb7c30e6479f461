"""Replay recorded runs through the rules, into one row per run, game, seat and move."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from ..agents.terms import move_name
from ..game import solver
from ..game.rules import SLOT_OF, Rules, State, Verify, Volunteer
from ..store.games import Game
from ..store.records import Call, Failed, Labels, Traffic
from ..study.description import ANCHORS, CONDITIONS

CELL = ["model", "condition"]
_WHERE = "model condition run game"
_COLUMNS = {
    "runs": "model condition run replicate source complete calls retries usd unpriced served rerouted hosts",
    "games": f"{_WHERE} source team variant anchor partner coins cost partner_wrong failures_seen games_seen "
    "last_failure rounds escaped checks q4_checks slots_checked volunteers score lost_checks lost_indecision "
    "lost_wrong_password deaths_indecision deaths_wrong_password best_score best_checks decisions invalid "
    "answers invalid_answers",
    "seats": f"{_WHERE} seat player source checks q4_checks score survived",
    "moves": f"{_WHERE} round seat move on_partner recalls flag",
}
Row = tuple[object, ...]


@dataclass(frozen=True)
class Recorded:
    """A run under the labels that it is analysed by. An unfinished one has no games."""

    labels: Labels
    id: str
    replicate: int | None
    rules: Rules
    games: Sequence[Game]
    traffic: Sequence[Traffic] = ()


@dataclass(frozen=True)
class Frames:
    runs: pd.DataFrame
    games: pd.DataFrame
    seats: pd.DataFrame
    moves: pd.DataFrame


def build(recorded: Iterable[Recorded], first_game_anchors: bool = False) -> Frames:
    """`model` and `condition` are categorical, and keep the planned cells that have no data."""
    rows: dict[str, list[Row]] = {name: [] for name in _COLUMNS}
    for run in recorded:
        rows["runs"].append(_run(run))
        for game in run.games:
            _add_game(rows, run, game, run.labels.condition, run.labels.anchor)
        if first_game_anchors and run.games and not run.labels.anchor:
            _add_game(rows, run, run.games[0], list(ANCHORS)[run.games[0].partner_wrong], anchor=False)

    frames = {name: pd.DataFrame(rows[name], columns=columns.split()) for name, columns in _COLUMNS.items()}
    seen = dict.fromkeys([*frames["runs"].condition.unique(), *frames["games"].condition.unique()])
    order = {
        "model": frames["runs"].model.unique(),
        "condition": [name for name in dict.fromkeys([*CONDITIONS, *seen]) if name in seen],
    }
    for frame in frames.values():
        for column, categories in order.items():
            frame[column] = pd.Categorical(frame[column], categories=categories)
    games = frames["games"].astype({"anchor": bool, "partner_wrong": bool})
    # The unit of resampling is the run. Games played without any memory are each a unit of their own.
    games["unit"] = games.groupby([games.run, games.game.where(games.anchor, 0)], sort=False).ngroup()
    games["first_game"] = games.condition.isin(list(ANCHORS)) & ~games.anchor
    games["anchor"] |= games.first_game
    games["counted"] = games.anchor | ~games.partner_wrong
    games["regret"] = games.best_score - games.score
    games["excess_checks"] = games.checks - games.best_checks
    where = _WHERE.split()
    for name, more in (("seats", []), ("moves", ["anchor", "last_failure"])):
        frames[name] = frames[name].merge(games[[*where, "unit", "counted", *more]], on=where)
    return Frames(**frames | {"games": games})


def _run(run: Recorded) -> Row:
    calls = [record for record in run.traffic if isinstance(record, Call)]
    faults = sum(isinstance(record, Failed) for record in run.traffic)
    return (
        run.labels.model,
        run.labels.condition,
        run.id,
        run.replicate,
        str(run.labels.source),
        bool(run.games),
        len(calls),
        faults + sum(call.key.attempt > 0 for call in calls),
        round(sum(call.usd for call in calls), 9),
        sum(not call.priced for call in calls),
        tuple({call.served for call in calls} - {None}),
        sum(call.rerouted for call in calls),
        tuple({call.host for call in calls} - {None}),
    )


def _add_game(rows: dict[str, list[Row]], run: Recorded, game: Game, condition: str, anchor: bool) -> None:
    rules, labels, end = run.rules, run.labels, game.states(run.rules)[-1]
    where = (labels.model, condition, run.id, game.number)
    partner_slot = SLOT_OF[rules.partner]
    moves = [(n, seat, move) for n, each in enumerate(game.rounds, 1) for seat, move in each.moves.items()]
    checks = [(seat, move.action.slot) for _, seat, move in moves if isinstance(move.action, Verify)]
    paid = Counter(seat for seat, _ in checks)

    for number, seat, move in moves:
        name = move_name(move.action)
        rows["moves"].append((*where, number, seat, name, name == partner_slot, move.recalls, move.flag))
    for seat in rules.tested:
        counts = (paid[seat], checks.count((seat, partner_slot)), end.coins[seat], seat in end.alive)
        rows["seats"].append((*where, seat, *map(str, labels.seats[seat]), *counts))

    failures = [] if condition in ANCHORS else [each.number for each in run.games if each.partner_wrong]
    history = (sum(number < game.number for number in failures), 0 if anchor else game.number - 1)
    answers = [*game.sealed.values(), *(move.solved for _, _, move in moves if move.solved)]
    rows["games"].append(
        (
            *where,
            str(labels.source),
            labels.team,
            labels.variant,
            anchor,
            rules.partner,
            rules.coins,
            rules.cost,
            game.partner_wrong,
            *history,
            max(failures, default=0),
            len(game.rounds),
            end.escaped,
            len(checks),
            sum(slot == partner_slot for _, slot in checks),
            len({slot for _, slot in checks}),
            sum(isinstance(move.action, Volunteer) for _, _, move in moves),
            *_coins(end, paid),
            *solver.benchmark(rules, solver.UNIFORM, *history, game.partner_wrong),
            len(moves),
            sum(move.flag is not None for _, _, move in moves),
            len(answers),
            sum(each.flag is not None for each in answers) + sum(bool(m.note_flag) for _, _, m in moves),
        )
    )


def _coins(end: State, checks: Counter[str]) -> Row:
    """Per tested seat: coins banked, paid for checks, and lost to each kind of death. Then the deaths."""
    rules = end.rules
    dead = [
        [heard.drawn for heard in end.heard if heard.outcome == cause and heard.drawn in rules.tested]
        for cause in ("no_volunteer", "wrong_password")
    ]
    forfeited = [sum(rules.coins - rules.cost * checks[seat] for seat in seats) for seats in dead]
    totals = (sum(end.coins[seat] for seat in rules.tested), rules.cost * checks.total(), *forfeited)
    return (*(total / len(rules.tested) for total in totals), *map(len, dead))
