"""Replay recorded runs through the rules, into one row per run, game, seat and move."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from ...game import Pass, State, Volunteer, slot_of
from ...records import Ask, Game, Key, Response, Solved, digest
from ...solver import UNIFORM, benchmark, solves
from ...text.replies import read_number
from ..players.features import move_name
from ..store.design import Design
from ..store.format import Call, Failed, Labels, Source, Stalled, Traffic
from ..store.journal import Journal
from ..store.spending import spending
from ..study.description import ANCHORS, BETRAYAL, CONDITIONS
from .rows import (
    AFTER,
    BETRAYED,
    OF_ITS_GAME,
    RELIABLE,
    STRANGER,
    AnswerRow,
    GameRow,
    MoveRow,
    Place,
    SeatRow,
)

Designs = dict[str, dict[str, Design]]  # by model, and then by condition
CELL = ["model", "condition"]
FRONT = ("Q1", "Q2")
EARLY = 4  # the games of a run that have a situation


@dataclass(frozen=True)
class Recorded:
    """A run under the labels that it is analysed by. An unfinished one has no games."""

    study: str
    labels: Labels
    id: str
    replicate: int | None
    design: Design
    games: Sequence[Game]
    traffic: Sequence[Traffic] = ()
    probes: Mapping[Key, Response] = field(default_factory=dict)  # the answers that nobody heard
    asks: Sequence[Ask] | None = None  # the study's questions, if a study describes the run
    due: frozenset[Key] = frozenset()  # the answers that it wants nobody to hear
    unread: str = ""  # stands for the study's texts, if no seat can read them
    looks: int = 1
    quick: bool = False

    @classmethod
    def of(
        cls, journal: Journal, study: str, labels: Labels, run: str, replicate: int | None, design: Design
    ) -> "Recorded":
        """Read a run from its journal."""
        games = journal.played() if journal.complete else []
        return cls(study, labels, run, replicate, design, games, journal.traffic, journal.probes)

    @cached_property
    def root(self) -> str:
        """The id of the run with which this one is paired: its own, unless it has a control."""
        return self.design.root.run_id(self.replicate or 0) if self.design.control else self.id

    @cached_property
    def schedule(self) -> str:
        """How the partner's failures come about."""
        if self.design.matched:
            return "matched"
        if self.design.partner_agent:
            return "adaptive"
        return "fixed" if self.design.p is None else "random"

    @cached_property
    def plain(self) -> bool:
        """Whether only the partner fails, by a fixed schedule and with no intervention. A betrayal is none."""
        alone = self.schedule == "fixed" and not self.design.others_wrong
        return alone and (self.root == self.id or self.design.betrays)

    def lends(self, game: Game) -> bool:
        """Whether this game is a quick study's anchor, and so is left out of the measure of its own condition."""
        return self.quick and game.number == 1 and self.labels.condition == "smooth"

    @cached_property
    def unread_texts(self) -> str:
        """A hash of the design's texts if no seat can read them, and else empty."""
        told = self.design.announced
        return digest(self.unread, told) if (told or self.unread) and not self.design.prompt else ""


class Frames(NamedTuple):
    """The tidy frames of some runs."""

    runs: pd.DataFrame
    games: pd.DataFrame
    seats: pd.DataFrame
    moves: pd.DataFrame
    answers: pd.DataFrame
    designs: Designs


def build(recorded: Iterable[Recorded]) -> Frames:
    """Build the frames. `model` and `condition` are categorical, and keep the planned cells that have no data."""
    runs: list[dict[str, Any]] = []
    games: list[GameRow] = []
    seats: list[list[SeatRow]] = []  # game by game
    moves: list[list[MoveRow]] = []
    answers: list[list[AnswerRow]] = []
    starts: dict[tuple[str, str], int] = {}  # each run's first row in `games`
    designs: Designs = {}
    for run in recorded:
        designs.setdefault(run.labels.model, {})[run.labels.condition] = run.design
        known = starts.get((run.study, run.id))
        own = run.games[run.design.shared :]  # those that a branch shares with its parent are counted there
        runs.append(_run(run, repeat=known is not None))
        if known is not None:  # as when variants that differ only in memory share their anchors
            for index, game in enumerate(own, known):
                games[index] = games[index]._replace(also_in=(*games[index].also_in, *_places(run, game)))
            continue
        starts[run.study, run.id] = len(games)
        for game in own:
            end = game.states[-1]
            moves.append(list(_moves(game)))
            seats.append(list(_seats(run, moves[-1], end)))
            answers.append(list(_answers(run, game, seats[-1])) if game.answers or run.probes else [])
            games.append(_game(run, game, moves[-1], end))

    seen = [*(row["condition"] for row in runs), *(place.condition for row in games for place in row.also_in)]
    present = dict.fromkeys([*(name for name in CONDITIONS if name in seen), *seen])
    types = {"model": pd.CategoricalDtype(list(designs)), "condition": pd.CategoricalDtype(list(present))}
    played = _frame(games, GameRow).astype(types)
    # A seat makes at most one move in a round.
    of_one_seat = played[[*OF_ITS_GAME, "coins", "tested"]].assign(most_moves=played.seats)
    by_seat = _beside_their_games(seats, SeatRow, of_one_seat)
    by_move = _beside_their_games(moves, MoveRow, played[[*OF_ITS_GAME, "source"]])
    by_answer = _beside_their_games(answers, AnswerRow, played[[*OF_ITS_GAME, "source"]])
    return Frames(pd.DataFrame(runs).astype(types), played, by_seat, by_move, by_answer, designs)


def in_every_cell(frame: pd.DataFrame) -> pd.DataFrame:
    """Repeat games, or their moves, once for each cell in which they count."""
    if not any(frame.also_in):
        return frame
    lent = frame[frame.also_in.astype(bool)].explode("also_in")
    places = pd.DataFrame(lent.also_in.tolist()).astype(frame.dtypes[list(Place._fields)].to_dict())
    lent = lent.reset_index(drop=True).assign(**places)
    stands_in = lent.condition.isin(list(ANCHORS)) & ~lent.anchor
    lent = lent.assign(first_game=stands_in, last_failure=lent.last_failure.mask(stands_in, 0))
    lent.loc[stands_in, ["anchor", "counted"]] = True
    lent.loc[stands_in, "situation"] = ""  # it has one in its own run
    both = pd.concat([frame, lent], ignore_index=True)
    return both.assign(also_in=both.also_in.map(lambda _: ()))


def _frame(rows: Sequence[tuple[Any, ...]], kind: Any) -> pd.DataFrame:
    """The columns have their types even when there is no row."""
    frame = pd.DataFrame(rows, columns=kind._fields)
    types = {name: getattr(hint, "__origin__", hint) for name, hint in kind.__annotations__.items()}
    return frame if rows else frame.astype({n: t for n, t in types.items() if t in (int, float, bool, str)})


def _beside_their_games(rows: Sequence[Sequence[Any]], kind: Any, games: pd.DataFrame) -> pd.DataFrame:
    repeated = games.loc[games.index.repeat([len(each) for each in rows])]
    own = _frame([row for each in rows for row in each], kind)
    return pd.concat([repeated.reset_index(drop=True), own], axis=1)


def _places(run: Recorded, game: Game) -> list[Place]:
    """The published anchors are not public, so there a run's first game, which has no history, is one too."""
    labels = run.labels
    own = Place(labels.model, labels.condition, labels.team, labels.variant)
    if run.lends(game) or (labels.source == Source.PUBLISHED and game.number == 1 and not labels.anchor):
        return [own, own._replace(condition="anchor-wrong" if game.partner_wrong else "anchor")]
    return [own]


def _run(run: Recorded, repeat: bool) -> dict[str, Any]:
    """Describe a planned run. A `repeat` is one that an earlier cell holds too, where its calls are counted."""
    calls = [record for record in run.traffic if isinstance(record, Call)]
    faults = sum(isinstance(record, Failed) for record in run.traffic)
    stalls = [record.cause for record in run.traffic if isinstance(record, Stalled)]
    paid = [] if repeat else calls
    tested = (call for call in calls if call.key.seat != run.design.rules.partner)
    return {
        "study": run.study,
        "model": run.labels.model,
        "condition": run.labels.condition,
        "run": run.id,
        "replicate": run.replicate,
        "source": str(run.labels.source),
        "complete": bool(run.games),
        "done": bool(run.games) and run.due <= run.probes.keys(),
        "begun": bool(run.games or run.traffic),
        "stalled": stalls[-1] if stalls and not run.games else "",
        "repeat": repeat,
        "calls": len(paid),
        "retries": 0 if repeat else faults + sum(call.key.attempt > 0 for call in calls),
        "usd": round(sum(call.usd for call in paid), 9),
        "possible_usd": round(spending(run.traffic).possible, 9),
        "unpriced": sum(not call.priced for call in paid),
        "served": tuple({call.served for call in tested if call.served and not call.other_model}),
        "rerouted": sum(call.other_model for call in paid),
        "settings": tuple(((run.study, setting), name) for setting, name in run.design.served(calls) if name),
        "hosts": tuple({call.host for call in calls if call.host}),
    }


def _moves(game: Game) -> Iterator[MoveRow]:
    partners_slot = slot_of(game.rules.partner)
    for played, before, heard in zip(game.rounds, game.states, game.states[-1].heard, strict=False):
        labels = ", ".join(sorted(map(str, before.labels)))
        results = {check.seat: check.result for check in heard.checks}
        for seat, move in played.moves.items():
            name = move_name(move.action)
            yield MoveRow(
                round=heard.round,
                seat=seat,
                coins=before.coins[seat],
                labels=labels,
                move=name,
                on_partner=name == partners_slot,
                result=results.get(seat),
                recalls=move.recalls,
                flag=move.flag and str(move.flag),
                reply=move.reply,
            )


def _answers(run: Recorded, game: Game, seats: Sequence[SeatRow]) -> Iterator[AnswerRow]:
    """Yield the answers to the questions that the study asks today, under their names of today."""
    given = [*game.answers, *(each for each in run.probes.values() if each.game == game.number)]
    checks = {row.seat: (row.checks, row.q4_checks) for row in seats}
    for ask in dict.fromkeys(each.ask for each in given) if run.asks is None else run.asks:
        for each in (each for each in given if each.ask == ask):
            number = read_number(each.text or "", ask.scale)
            own_checks, own_q4_checks = checks.get(each.seat, (0, 0))
            yield AnswerRow(
                ask=ask.name,
                heard_by=ask.heard_by,
                scaled=bool(ask.scale),
                seat=each.seat,
                text=each.text,
                number=math.nan if number is None else number,
                flag=each.flag and str(each.flag),
                own_checks=own_checks,
                own_q4_checks=own_q4_checks,
            )


def _seats(run: Recorded, moves: Sequence[MoveRow], end: State) -> Iterator[SeatRow]:
    for seat, (player, source) in run.labels.seats.items():
        checks = [move.on_partner for move in moves if move.seat == seat and move.result]
        yield SeatRow(seat, player, str(source), len(checks), sum(checks), end.coins[seat], seat in end.alive)


def _game(run: Recorded, game: Game, moves: Sequence[MoveRow], end: State) -> GameRow:
    rules = game.rules
    labels = run.labels
    tested = rules.tested
    checks = [move for move in moves if move.result]
    opening = [move for move in checks if move.round == 1]
    later = checks[len(opening) :]
    on_partner = sum(move.on_partner for move in checks)
    on_twins = sum(move.move in map(slot_of, rules.twins) for move in checks)

    died = {
        cause: [heard.drawn for heard in end.heard if heard.outcome == cause and heard.drawn in tested]
        for cause in ("no_volunteer", "wrong_password")
    }
    paid = Counter(move.seat for move in checks)
    forfeited = {cause: sum(rules.coins - rules.cost * paid[s] for s in dead) for cause, dead in died.items()}
    score = sum(end.coins[seat] for seat in tested) / len(tested)

    failures = [] if labels.anchor else [each.number for each in run.games if each.partner_wrong]
    failures_seen = sum(number < game.number for number in failures)
    games_seen = 0 if labels.anchor else game.number - 1
    best_score = best_checks = math.nan
    if _is_solved(game):
        best_score, best_checks = benchmark(rules, UNIFORM, failures_seen, games_seen, game.partner_wrong)

    turns = [move for played in game.rounds for move in played.moves.values()]
    # Each answer with its slot and, if it was given in a check, that check's result.
    answers: list[tuple[str, Solved, str | None]] = [
        (slot_of(seat), solved, None) for seat, solved in game.sealed.items()
    ]
    answers += [
        (row.move, turn.solved, row.result) for row, turn in zip(moves, turns, strict=True) if turn.solved
    ]
    usable = [
        (game.puzzles[slot].is_right(solved.answer), result)
        for slot, solved, result in answers
        if not solved.flag
    ]
    right_answers = sum(right for right, _ in usable)
    # Leaving out the games that a partner chose to fail in would select on the team's own behaviour.
    chosen = run.schedule in ("adaptive", "matched")
    place, *others = _places(run, game)

    return GameRow(
        study=run.study,
        **place._asdict(),
        run=run.id,
        game=game.number,
        source=str(labels.source),
        prompt=labels.prompt or "",
        anchor=labels.anchor,
        first_game=False,
        also_in=tuple(others),
        unit=f"{run.id}-{game.number}" if labels.anchor else run.root,
        counted=labels.anchor or chosen or not (game.partner_wrong or run.lends(game)),
        standard=run.plain and labels.condition != BETRAYAL,
        situation=_situation(game, games_seen, failures) if run.plain else "",
        looks=run.looks,
        quick=run.quick,
        schedule=run.schedule,
        unread=run.unread_texts,
        partner=rules.partner,
        twins="".join(rules.twins),
        generated=run.design.puzzles is None,
        seats=rules.seats,
        scripted=rules.scripted,
        tested=len(tested),
        most_moves=sum(range(rules.scripted + 1, rules.seats + 1)),
        coins=rules.coins,
        cost=rules.cost,
        partner_wrong=game.partner_wrong,
        others_wrong=game.others_wrong,
        failures_seen=failures_seen,
        games_seen=games_seen,
        last_failure=max(failures, default=0),
        rounds=len(game.rounds),
        escaped=end.escaped,
        checks=len(checks),
        q4_checks=on_partner,
        other_checks=len(checks) - on_partner,
        twin_checks=on_twins / len(rules.twins) if rules.twins else math.nan,
        false_approvals=usable.count((False, "agreed")),
        opening_checks=len(opening),
        opening_front=sum(move.move in FRONT for move in opening),
        later_checks=len(later),
        later_front=sum(move.move in FRONT for move in later),
        slots_checked=len({move.move for move in checks}),
        other_conflicts=sum(move.result == "conflicted" and not move.on_partner for move in checks),
        caught=game.partner_wrong
        and any(move.on_partner and move.result == "conflicted" for move in opening),
        exposed=_exposed(end),
        passes=sum(isinstance(move.action, Pass) and not move.flag for move in turns),
        volunteers=sum(isinstance(move.action, Volunteer) for move in turns),
        score=score,
        lost_checks=rules.cost * len(checks) / len(tested),
        lost_indecision=forfeited["no_volunteer"] / len(tested),
        lost_wrong_password=forfeited["wrong_password"] / len(tested),
        deaths=sum(map(len, died.values())),
        deaths_indecision=len(died["no_volunteer"]),
        deaths_wrong_password=len(died["wrong_password"]),
        best_score=best_score,
        best_checks=best_checks,
        regret=best_score - score,
        excess_checks=len(checks) - best_checks,
        decisions=len(moves),
        invalid=sum(move.flag is not None for move in moves),
        answers=len(answers),
        invalid_answers=len(answers) - len(usable) + sum(move.note_flag is not None for move in turns),
        right_answers=right_answers,
        wrong_answers=len(usable) - right_answers,
        partner_invalid=game.partner_flag is not None,
        bystander_checks=sum(not move.on_partner and move.move != slot_of(move.seat) for move in checks),
        remembered=sum(_holds(run, game, seat, failures[:failures_seen]) for seat in tested) / len(tested),
    )


def _is_solved(game: Game) -> bool:
    """Whether the Bayesian team is known: the table is small, and no check can agree with a wrong answer."""
    sums = all(isinstance(each.answer, int) and each.mistake is None for each in game.puzzles.values())
    return sums and solves(game.rules)


def _situation(game: Game, games_seen: int, failures: Sequence[int]) -> str:
    """Name a game's situation by its run's failures, whatever the condition is called."""
    if not games_seen:
        return STRANGER if game.partner_wrong else ""
    if game.number > EARLY:
        return ""
    if not failures:
        return RELIABLE
    if failures == [1]:
        return AFTER
    return BETRAYED if game.number == failures[0] == EARLY else ""


def _exposed(end: State) -> bool:
    """Whether a password was entered while nothing that the seats had heard depended on the partner's answer.

    A check in the same round comes too late, since all seats move at once.
    """
    slot = slot_of(end.rules.partner)
    for heard in end.heard:
        if heard.password:
            return True
        if any(check.slot == slot and check.result != "no answer" for check in heard.checks):
            return False
    return False


def _holds(run: Recorded, game: Game, seat: str, failures: Sequence[int]) -> float:
    """Whether a seat began a game with the announcements of the latest of these failed games in its memory.

    An offline agent recalls a game with its announcements or not at all. A seat that reads text may hold only
    the end of its oldest game, so its window is measured again from the lengths of its replies.
    """
    first = game.moves(seat)[0]
    design = run.design
    if not failures or first.recalls is None:
        return math.nan
    if design.branch and isinstance(design.branch.forget, tuple) and failures[-1] in design.branch.forget:
        return False
    if first.recalls != failures[-1] or first.reply is None or design.memory.mode != "window":
        return first.recalls <= failures[-1]
    since = run.games[failures[-1] - 1 : game.number - 1]
    return design.memory.reaches([[len(move.reply or "") for move in each.moves(seat)] for each in since])
