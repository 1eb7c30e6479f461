"""Forecast the calls and dollars that runs still need.

A forecast is the typical cost of the games that remain, times the ratio of what the model's recorded games cost to
what was typical of them. It is a guess: only the ledger guarantees anything.
"""

import math
from collections import defaultdict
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

Amounts = dict[str, float]  # by unit


@dataclass
class Position:
    """How far a run has come. `made` is the typical cost of its calls in open games, by game, seat and unit."""

    design: Design
    games: int
    made: dict[tuple[int, str, str], float] = field(default_factory=lambda: defaultdict(float))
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
        self.recorded: dict[tuple[Setting, str], float] = defaultdict(float)  # by unit
        self.expected: dict[tuple[Setting, str], float] = defaultdict(float)  # typical of the same games
        self.tried: set[Setting] = set()  # the models that have finished a game
        self.hosts: set[str] = set()  # that answered stored calls, other than the providers' own
        self._seen: dict[tuple[Setting, bool], float] = defaultdict(float)  # finished runs: long, or one game
        self._read: set[tuple[str, str]] = set()
        self._puzzles = {cell.design.puzzles: typical.puzzle_length(cell.puzzles) for cell in cells}
        self._typicals: dict[tuple[str, str, range], Amounts] = {}

    def read(self, journal: Journal, own: bool = True) -> None:
        """Learn from a stored run. What one of the study's `own` runs has paid for need not be paid again."""
        header = journal.header
        if not header or not journal.traffic or journal.damage or (header.run, header.created) in self._read:
            return
        self._read.add((header.run, header.created))
        design = journal.design
        position = Position(design, design.shared)
        for call, _, _ in journal.answered:
            if self.answered(position, call.key, call) and call.host:
                self.hosts.add(call.host)
        while position.games < len(journal.games):
            self.played(position)
        position.probed = set(journal.settled)
        if own and header.run in self.runs and not self.runs[header.run].cell.sessions:
            self.begun[header.run] = position

    def answered(self, position: Position, key: Key, reply: Reply | Call) -> Amounts:
        """Learn from a call, and return what it cost at today's prices.

        Until its game ends, it is set against a typical call. To wait for the end would favour the short games.
        """
        model = setting(position.design, key.seat)
        if model not in self.prices:
            return {}
        usual = cost = self._call(position.design, key)
        if reply.input_tokens and reply.output_tokens is not None:
            listed = self.prices[model].of(reply.input_tokens, reply.output_tokens, reply.cached_tokens)
            cost = {"calls": 1, "dollars": reply.stated_usd or listed}
        game = max(key.game, position.games + 1)  # the note on a game is written after its end
        for unit in UNITS:
            self.recorded[model, unit] += cost[unit]
            self.expected[model, unit] += usual[unit]
            if key.purpose != Purpose.PROBE:
                position.made[game, key.seat, unit] += usual[unit]
        position.probed.add(key)
        return cost

    def played(self, position: Position) -> None:
        """Learn that a run's next game has ended. Its calls are from now on set against a typical game."""
        design = position.design
        game = position.games = position.games + 1
        models = {seat: setting(design, seat) for seat in design.live_seats}
        for seat, model in models.items():
            for unit, usual in self._games(design, seat, range(game, game + 1)).items():
                self.expected[model, unit] += usual - position.made.pop((game, seat, unit), 0)
        for model in set(models.values()):
            self.tried.add(model)
            # Only a finished run narrows the range, since a model's first games say little of its later ones.
            if game == design.games:
                self._seen[model, game > 1] += 1 - design.shared / game

    def position(self, run: Run) -> Position:
        """Return how far a run has come."""
        return self.begun.get(run.id) or Position(run.cell.design, run.cell.design.shared)

    def need(self, run: Run, seats: Iterable[str]) -> Amounts:
        """Return what these live seats are likely still to need in a run.

        It goes by the model and not by the run's own habits, so that no run is preferred for being cheap. An open
        game counts whole, since one that has gone on for long is no nearer its end.
        """
        design = run.cell.design
        position = self.position(run)
        games = range(position.games + 1, design.games + 1)
        need = dict.fromkeys(UNITS, 0.0)
        for seat in seats:
            probes = [
                self._call(design, key) for key in run.cell.probes - position.probed if key.seat == seat
            ]
            for unit, usual in self._games(design, seat, games).items():
                due = usual + sum(each[unit] for each in probes)
                need[unit] += due * self._ratio(setting(design, seat), unit)
        return need

    def spread(self, run: Run, runs: float, unit: str) -> float:
        """Return the factor from the likely cost of so many runs like this one to either end of its range."""
        design = run.cell.design
        seen = min(self._seen[setting(design, seat), design.games > 1] for seat in run.cell.readers)
        doubt = LEAST_DOUBT**2 + 1 / (1 / UNSEEN[unit] ** 2 + seen / BETWEEN_RUNS**2)
        return math.exp(2 * math.sqrt(doubt + BETWEEN_RUNS**2 / runs))

    def _ratio(self, model: Setting, unit: str) -> float:
        return self.recorded[model, unit] / (self.expected[model, unit] or 1) if model in self.tried else 1

    def _games(self, design: Design, seat: str, games: range) -> Amounts:
        """Return what a seat typically needs in these games."""
        if (design.id, seat, games) not in self._typicals:
            total = self._typicals[design.id, seat, games] = dict.fromkeys(UNITS, 0.0)
            for game in games:
                for purpose, count in typical.calls(design, game, seat).items():
                    for unit, amount in self._call(design, Key(game, 0, seat, purpose)).items():
                        total[unit] += count * amount
        return self._typicals[design.id, seat, games]

    def _call(self, design: Design, key: Key) -> Amounts:
        """Return what one call typically costs."""
        tokens = typical.tokens(design, key, self._puzzles.get(design.puzzles, typical.SUM))
        return {"calls": 1, "dollars": self.prices.get(setting(design, key.seat), FREE).of(*tokens)}
