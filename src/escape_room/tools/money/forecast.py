"""Forecast the calls and dollars that runs still need.

A forecast is the typical cost of the games that remain, times the ratio of what the model's recorded games cost to
what was typical of them. It is a guess: only the ledger guarantees anything.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from ...records import Key, Purpose
from ..providers.base import Reply
from ..store.design import Design, Setting
from ..store.format import Call
from ..store.journal import Journal
from ..study.layout import Run
from . import typical
from .prices import FREE, price

UNITS = ("calls", "dollars")

# Assumed standard deviations, on a logarithmic scale.
UNSEEN = {"calls": 0.3, "dollars": 0.48}  # of a model's mean cost, before any of its games is recorded
BETWEEN_RUNS = 0.26
LEAST_DOUBT = 0.05  # what no number of runs removes

PRIOR_CALLS = 3  # a ratio begins as if these calls and tokens were as expected, so no one call decides it
PRIOR_TOKENS = 300
STILL_DUE = 0.25  # of a game's decisions, however many it has taken already

Amounts = dict[str, float]  # by unit


@dataclass
class Position:
    """How far a run has come."""

    design: Design
    games: int
    made: Counter[Key] = field(default_factory=Counter)  # calls, by game, seat and purpose
    probed: set[Key] = field(default_factory=set)  # the questions that nobody hears, once asked


def setting(design: Design, seat: str) -> Setting:
    """Return what a live seat's costs are learned under: its model, base URL and reasoning effort."""
    settings = design.live_seats[seat]
    return settings["model"], settings["base_url"], settings["reasoning"]


class Forecast:
    """Learn from the calls of the models in `runs`, and say what each of those runs still needs."""

    def __init__(self, runs: Iterable[Run], economy: bool = False) -> None:
        self.economy = economy
        self.runs = {run.id: run for run in runs}
        cells = {id(run.cell): run.cell for run in self.runs.values()}.values()
        self.prices = {
            setting(cell.design, seat): price(model, economy=economy) or FREE
            for cell in cells
            for seat, model in cell.readers.items()
        }
        self.begun: dict[str, Position] = {}
        self._seen: dict[tuple[Setting, bool], float] = defaultdict(
            float
        )  # runs of one game, and longer ones
        self.recorded: dict[tuple[Setting, str], float] = {}  # by unit
        for each, rate in self.prices.items():
            self.recorded[each, "calls"] = PRIOR_CALLS
            self.recorded[each, "dollars"] = rate.of(PRIOR_TOKENS, PRIOR_TOKENS)
        self.expected = dict(self.recorded)
        self.hosts: set[str] = set()  # that answered stored calls, other than the providers' own
        self._read: set[tuple[str, str]] = set()
        self._puzzles = {cell.design.puzzles: cell.puzzles for cell in cells}
        self._guesses: dict[tuple[str, Key], Amounts] = {}  # by design
        self._whole: dict[int, dict[tuple[str, str], float]] = {}  # what a new run has due, by cell

    def read(self, journal: Journal, own: bool = True) -> None:
        """Learn from a stored run. What one of the study's `own` runs has paid for need not be paid again."""
        if not journal.header or not journal.traffic or journal.damage:
            return
        if (journal.header.run, journal.header.created) in self._read:  # a copy of it
            return
        self._read.add((journal.header.run, journal.header.created))
        design = Design.from_json(journal.header.design)
        position = Position(design, design.shared)
        for stored in journal.answered:
            if self.answered(position, stored.call.key, stored.call) and stored.call.host:
                self.hosts.add(stored.call.host)
        while position.games < len(journal.games):
            self.played(position)
        position.probed = set(journal.settled)
        if own and journal.header.run in self.runs:
            self.begun[journal.header.run] = position

    def answered(self, position: Position, key: Key, reply: Reply | Call) -> Amounts:
        """Learn from a call, and return what it cost. Until its game ends, it is set against a typical call."""
        model = setting(position.design, key.seat)
        if model not in self.prices:
            return {}
        place = Key(key.game, 0, key.seat, key.purpose)
        guess = self._guess(position.design, place)
        dollars = guess["dollars"]
        if reply.input_tokens and reply.output_tokens is not None:
            dollars = self.prices[model].of(reply.input_tokens, reply.output_tokens, reply.cached_tokens)
        cost = {"calls": 1, "dollars": reply.stated_usd or dollars}
        for unit in UNITS:
            self.recorded[model, unit] += cost[unit]
            self.expected[model, unit] += guess[unit]
        position.made[place] += 1
        position.probed.add(key)
        return cost

    def played(self, position: Position) -> None:
        """Learn that a run's next game has ended. Its calls are from now on set against those of a typical game."""
        design = position.design
        position.games += 1
        seats = {seat: setting(design, seat) for seat in design.live_seats}
        for seat, model in seats.items():
            if model not in self.prices:
                continue
            for place, count in _calls(design, position.games, seat).items():
                if place.purpose != Purpose.SUMMARY:  # the note on a game is written after its end
                    for unit, amount in self._guess(design, place).items():
                        self.expected[model, unit] += (count - position.made[place]) * amount
        for model in set(seats.values()):
            self._seen[model, design.games > 1] += 1 / design.games

    def calls(self, model: Setting) -> int:
        """Return how many calls of a model have been learned from."""
        return round(self.recorded[model, "calls"]) - PRIOR_CALLS

    def position(self, run: Run) -> Position:
        """Return how far a run has come."""
        return self.begun.get(run.id) or Position(run.cell.design, run.cell.design.shared)

    def need(self, run: Run, seats: Iterable[str]) -> Amounts:
        """Return what these live seats are likely still to need in a run.

        It goes by the model and not by the run's own habits, so that no run is preferred for being cheap.
        """
        if run.id in self.begun:
            due = self._due(run)
        elif id(run.cell) in self._whole:
            due = self._whole[id(run.cell)]
        else:
            due = self._whole[id(run.cell)] = self._due(run)
        need = dict.fromkeys(UNITS, 0.0)
        for seat in seats:
            model = setting(run.cell.design, seat)
            for unit in UNITS:
                need[unit] += due[seat, unit] * self.recorded[model, unit] / (self.expected[model, unit] or 1)
        return need

    def seen(self, run: Run, long: bool) -> float:
        """Return the runs, long or of one game, that were seen of the least known of a run's models."""
        return min(self._seen[setting(run.cell.design, seat), long] for seat in run.cell.readers)

    def spread(self, run: Run, runs: float, unit: str) -> float:
        """Return the factor from the likely cost of so many runs like this one to either end of its range."""
        seen = self.seen(run, long=run.cell.design.games > 1)
        doubt = LEAST_DOUBT**2 + 1 / (1 / UNSEEN[unit] ** 2 + seen / BETWEEN_RUNS**2)
        return math.exp(2 * math.sqrt(doubt + BETWEEN_RUNS**2 / runs))

    def _due(self, run: Run) -> dict[tuple[str, str], float]:
        """Return the typical cost of the calls that a run has yet to make, by seat and unit."""
        design = run.cell.design
        position = self.position(run)
        calls: dict[Key, float] = dict.fromkeys(run.cell.probes - position.probed, 1)
        for game in range(position.games + 1, design.games + 1):
            for seat in run.cell.readers:
                for place, count in _calls(design, game, seat).items():
                    least = STILL_DUE if place.purpose == Purpose.DECIDE else 0
                    calls[place] = max(count - position.made[place], least)
        due: dict[tuple[str, str], float] = defaultdict(float)
        for place, count in calls.items():
            for unit, amount in self._guess(design, place).items():
                due[place.seat, unit] += count * amount
        return due

    def _guess(self, design: Design, place: Key) -> Amounts:
        """Return the typical cost of one call."""
        if (design.id, place) not in self._guesses:
            puzzles = self._puzzles.get(design.puzzles, ())[:100]
            tokens = typical.tokens(design, place, typical.puzzle_length([each.text for each in puzzles]))
            dollars = self.prices[setting(design, place.seat)].of(*tokens)
            self._guesses[design.id, place] = {"calls": 1, "dollars": dollars}
        return self._guesses[design.id, place]


def _calls(design: Design, game: int, seat: str) -> dict[Key, float]:
    return {Key(game, 0, seat, purpose): n for purpose, n in typical.calls(design, game, seat).items()}
