"""Forecast the calls and dollars that runs still need.

A forecast starts from the means of the published runs. For each model and purpose of a call, it multiplies them by
the ratio of what was recorded to what was expected. It is a guess: only the spend cap guarantees anything.
"""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from statistics import fmean
from typing import Any, NamedTuple

from ...errors import PACKAGE
from ...llm import PUZZLES
from ...records import LONGEST_ANSWER, Key, Purpose
from ..providers.base import Reply
from ..store.design import Design
from ..store.format import Call
from ..store.journal import Journal
from ..study.description import SCHEDULES
from ..study.layout import Cell, Run
from ..study.models import Model
from .prices import FREE, price

FIGURES = PACKAGE / "tools" / "money" / "typical.json"  # written by scripts/typical.py

# The published logs count no tokens and hold no thinking, so these are assumptions.
THINKING = {"none": 0, "minimal": 30, "low": 200, "medium": 450, "xhigh": 1600, "max": 2500, None: 300}
USUAL_THINKING = 750  # tokens per decision at a high or adaptive effort
PUZZLE_THINKING = 0.1  # of a decision's
CHARS_PER_TOKEN = 3.6
BARE_PROMPT, BARE_QUESTION, PUZZLE_PROMPT, ANSWER, NOTE = 3200, 1200, 160, 50, 1800  # characters
ANSWER_LENGTH = 0.5  # of its limit, for an answer to a question between games
PER_GAME, PER_DECISION = 1200, 400  # characters that enter memory, besides the seat's own replies

# Assumed standard deviations, as shares of the mean.
CALLS_DOUBT = {True: 0.25, False: 0.4}  # before any run, by whether the model's own runs are published
TOKENS_DOUBT = 0.4  # before any decision
BETWEEN_RUNS, BETWEEN_GAMES, BETWEEN_REPLIES = 0.22, 0.35, 0.7
LEAST_DOUBT = 0.05  # what no amount of evidence removes

PRIOR = 5  # calls or tokens that a ratio starts with, so that the first game does not decide it
STILL_DUE = 0.25  # of a game that is under way, however many calls it has taken already


class Amount(NamedTuple):
    """Calls or dollars. `doubt` is the error that all runs share, and `variance` each run's own luck."""

    likely: float = 0
    doubt: float = 0
    variance: float = 0

    def plus(self, other: "Amount") -> "Amount":
        """Return the sum of two amounts."""
        return Amount(self.likely + other.likely, self.doubt + other.doubt, self.variance + other.variance)

    def bound(self, deviations: float) -> float:
        """Return the amount so many standard deviations from the likely one, on a logarithmic scale."""
        spread = math.sqrt(self.doubt**2 + self.variance)
        return self.likely and self.likely * math.exp(deviations * spread / self.likely)


class Need(NamedTuple):
    """The calls and dollars that some runs still need."""

    calls: Amount = Amount()
    dollars: Amount = Amount()

    def plus(self, other: "Need") -> "Need":
        """Return the sum of two needs."""
        return Need(self.calls.plus(other.calls), self.dollars.plus(other.dollars))


def situation(wrong: Sequence[int], first: bool) -> str:
    """Return the published condition that is most like a run's first game, or like its later ones."""
    if first:
        return "anchor-wrong" if 1 in wrong else "anchor"
    return next((name for name, games in SCHEDULES.items() if games == tuple(wrong)), "1-strike")


@cache
def _published() -> dict[str, Any]:
    return dict(json.loads(FIGURES.read_text(encoding="utf-8"))["models"])


class Typical:
    """What one live seat of a design is expected to send and receive, before any of its calls is seen."""

    def __init__(self, design: Design, seat: str) -> None:
        self.design, self.tested = design, seat in design.players
        settings = design.live_seats[seat]
        heard = [each["heard_by"] for each in design.asks if self.tested or each["heard_by"] == "all"]
        self._answers = [ANSWER_LENGTH * LONGEST_ANSWER[audience] for audience in heard]
        speeches = (len(design.players) - 1) * heard.count("all")  # of the other seats
        self._said = sum(self._answers) + speeches * ANSWER_LENGTH * LONGEST_ANSWER["all"]
        self.model: str = settings["model"]
        self.system = design.system if isinstance(design.system, str) else design.system.get(seat, "")
        own = _published().get(self.model.partition(":")[2])
        self.published, self._like = bool(own), [own] if own else list(_published().values())
        self._reply = fmean(each["reply_chars"] for each in self._like)
        self.calls = {first: self._calls(first) for first in (True, False)}  # in game 1, and in a later one
        self.effort = dict.fromkeys(Purpose, settings["reasoning"])
        self.effort[Purpose.VERIFY] = settings["verify_reasoning"]
        self.output = {purpose: min(self._output(purpose), settings["max_tokens"]) for purpose in Purpose}

    def _calls(self, first: bool) -> dict[Purpose, float]:
        asked: dict[Purpose, float] = {Purpose.ASK: len(self._answers)} if self._answers else {}
        if not self.tested:
            return asked | {Purpose.SEAL: 1}
        name = situation(self.design.wrong, first)
        rows = [each["situations"].get(name) or each["situations"]["1-strike"] for each in self._like]
        calls = asked | {Purpose.DECIDE: fmean(row["decisions"] for row in rows)}
        if self.design.solve != "exact":
            calls |= {Purpose.SOLVE: 1, Purpose.VERIFY: fmean(row["checks"] for row in rows)}
        if self.design.memory.mode == "summary" and not first:
            calls[Purpose.SUMMARY] = 1
        return calls

    def _output(self, purpose: Purpose) -> float:
        effort = self.effort[purpose]
        thinking: float = THINKING.get(effort, USUAL_THINKING)
        if isinstance(effort, int) and effort >= 0:
            thinking = min(effort, thinking)
        if purpose in PUZZLES:
            return ANSWER / CHARS_PER_TOKEN + thinking * PUZZLE_THINKING
        chars = {Purpose.DECIDE: self._reply, Purpose.SUMMARY: NOTE, Purpose.ASK: fmean(self._answers or [0])}
        return chars.get(purpose, ANSWER) / CHARS_PER_TOKEN + thinking

    def prompt_chars(self, purpose: Purpose, game: int) -> float:
        """Return the length of a prompt in this game, without the system message."""
        if purpose in PUZZLES:
            return PUZZLE_PROMPT
        decisions = self.calls[False].get(Purpose.DECIDE, 0)
        per_game = PER_GAME + self._said + decisions * (PER_DECISION + self._reply)
        if purpose == Purpose.SUMMARY:
            return NOTE + per_game
        memory = self.design.memory
        most = {"none": 0, "summary": NOTE, "window": memory.chars, "full": math.inf}[memory.mode]
        bare = BARE_PROMPT + self._said if purpose == Purpose.DECIDE else BARE_QUESTION
        return bare + len(self.design.briefing) + min(most, (game - 1) * per_game)

    def input(self, purpose: Purpose, game: int) -> float:
        """Return the input tokens of a call in this game."""
        return (len(self.system) + self.prompt_chars(purpose, game)) / CHARS_PER_TOKEN


@dataclass(slots=True)
class Ratio:
    """The sum of what was recorded, over the sum of what was expected."""

    seen: float = PRIOR
    expected: float = PRIOR

    def add(self, seen: float, expected: float) -> None:
        """Take in one observation."""
        self.seen += seen
        self.expected += expected

    def of(self, expected: float) -> float:
        """Return an expectation, corrected by the ratio."""
        return expected * self.seen / self.expected


@dataclass
class Evidence:
    """What the recorded calls of one model have shown."""

    model: Model
    ratios: dict[tuple[object, ...], Ratio] = field(default_factory=lambda: defaultdict(Ratio))
    answered: Counter[object] = field(default_factory=Counter)  # calls, by the effort set for decisions
    decisions: Counter[object] = field(default_factory=Counter)  # likewise
    runs: dict[bool, float] = field(default_factory=lambda: defaultdict(float))  # game 1, or the rest
    finished: int = 0
    hosts: set[str] = field(default_factory=set)  # other than the provider's own


@dataclass
class Begun:
    """How far an unfinished run has come."""

    seats: dict[str, Typical]
    games: int
    calls: Counter[tuple[int, str, Purpose]] = field(default_factory=Counter)  # by game, until it ends
    probed: set[Key] = field(default_factory=set)  # the questions that nobody hears, once asked


class Forecast:
    """Learn from the calls of the models in `runs`, and say what a run still needs."""

    def __init__(self, runs: Iterable[Run], economy: bool = False) -> None:
        self.economy, runs = economy, list(runs)
        self._open = {run.id for run in runs if run.cell.probes}  # finished ones may still have questions
        self.evidence = {model.model: Evidence(model) for run in runs for model in run.cell.live}
        self.begun: dict[str, Begun] = {}  # the study's unfinished runs that have made a call or are open
        self._seats: dict[str, dict[str, Typical]] = {}
        self._read: set[object] = set()

    def seats(self, design: Design) -> dict[str, Typical]:
        """Return what is typical of each seat that one of the models has in a design."""
        if design.id not in self._seats:
            own = [seat for seat, each in design.live_seats.items() if each["model"] in self.evidence]
            self._seats[design.id] = {seat: Typical(design, seat) for seat in own}
        return self._seats[design.id]

    def typical(self, cell: Cell, model: Model) -> Typical:
        """Return what is typical of a model's first seat in a cell."""
        return self.seats(cell.design)[next(seat for seat, each in cell.readers.items() if each == model)]

    def read(self, journal: Journal, own: bool = True) -> int:
        """Learn from a stored run, unless a copy of it was read, and return the models' calls in it.

        What one of the study's `own` runs has paid need not be paid again.
        """
        if not (header := journal.header) or not journal.traffic or journal.damage:
            return 0
        begun = self.begin(Design.from_json(header.design))
        calls = [each for each in journal.traffic if isinstance(each, Call) and each.key.seat in begun.seats]
        if (header.run, header.created) not in self._read:
            self._read.add((header.run, header.created))
            for call in calls:
                self.learn_call(begun, call.key, call)
                self.evidence[begun.seats[call.key.seat].model].hosts.update(filter(None, [call.host]))
            while begun.games < len(journal.games):
                self.learn_game(begun)
            if own and (not journal.complete or header.run in self._open):
                self.begun[header.run] = begun
        return len(calls)

    def learn_call(self, begun: Begun, key: Key, reply: Reply | Call, model: Model | None = None) -> float:
        """Learn from an answered call. Return its dollars, going by its tokens or by what the server states."""
        typical, purpose = begun.seats[key.seat], key.purpose
        seen, effort = self.evidence[typical.model], typical.effort[purpose]
        game = key.game + (purpose == Purpose.SUMMARY)  # a note is written as the next game begins
        expected = typical.input(purpose, game)
        read = reply.input_tokens or expected
        written = seen.model.token_limit if reply.output_tokens is None else reply.output_tokens
        seen.ratios["input", purpose, game == 1].add(read, expected)
        seen.ratios["output", purpose, effort].add(written, typical.output[purpose])
        rate = price(model or seen.model, read, self.economy) or FREE
        dollars = reply.stated_usd or rate.of(read, written, reply.cached_tokens)
        seen.ratios["billed", typical.design.memory.mode].add(1e6 * dollars, 1e6 * rate.of(read, written))
        seen.answered[typical.effort[Purpose.DECIDE]] += 1
        seen.decisions[effort] += purpose not in (*PUZZLES, Purpose.SUMMARY, Purpose.ASK)
        if purpose == Purpose.PROBE:
            begun.probed.add(key)
        else:
            begun.calls[game, key.seat, purpose] += 1
        return dollars

    def learn_game(self, begun: Begun) -> None:
        """Learn how many calls a run's next game took, once it has ended.

        The ratio is of the calls plus one, since the published mean of a purpose can be near zero.
        """
        game = begun.games = begun.games + 1
        for seat, typical in begun.seats.items():
            for purpose, expected in typical.calls[game == 1].items():
                ratio = self.evidence[typical.model].ratios["calls", purpose, game == 1]
                ratio.add(begun.calls.pop((game, seat, purpose), 0) + 1, expected + 1)
        for model, games in {each.model: each.design.games for each in begun.seats.values()}.items():
            self.evidence[model].runs[game == 1] += 1 if game == 1 else 1 / (games - 1)
            self.evidence[model].finished += game == games

    def begin(self, design: Design) -> Begun:
        """Return the state of a run that has played no game of its own."""
        return Begun(self.seats(design), design.shared)

    def position(self, run: Run) -> tuple[int, tuple[Purpose, ...], int]:
        """Return a run's finished games, the purpose of each call since, and its open questions that nobody hears."""
        begun = self.begun.get(run.id) or Begun({}, run.cell.design.shared)
        paid = tuple(purpose for _, _, purpose in begun.calls.elements())
        return begun.games, paid, len(run.cell.probes - begun.probed)

    def need(self, cell: Cell, model: Model, done: int, paid: Sequence[Purpose], probes: int) -> Need:
        """Return what a model has yet to do in a run at this `position`.

        It goes by the cell and not by the run's own habits, so that no run is preferred for being cheap.
        """
        typical, seen, last = self.typical(cell, model), self.evidence[model.model], cell.design.games
        seats = self.seats(cell.design)
        own = [seats[seat] for seat, each in cell.readers.items() if each == model]
        calls = dollars = 0.0
        for tested, alike in Counter(each.tested for each in own).items():
            role, due = next(each for each in own if each.tested == tested), []
            for games in filter(None, (range(done + 1, 2), range(max(done + 1, 2), last + 1))):
                for purpose, usual in role.calls[games[0] == 1].items():
                    each = max(0, seen.ratios["calls", purpose, games[0] == 1].of(usual + 1) - 1)
                    made = paid.count(purpose) / len(cell.live) if games[0] == done + 1 else 0
                    due.append((purpose, games, max(len(games) * each - made, STILL_DUE * each)))
            if probes and role.tested:
                askable = len(cell.readers.keys() & cell.players.keys())
                due.append((Purpose.PROBE, range(cell.design.shared + 1, last + 1), probes / askable))
            for purpose, games, count in due:
                step = len(games) // 16 + 1
                sizes = [role.input(purpose, game) for game in games[step // 2 :: step]]
                # A question that has never been asked goes by what the model's decisions have shown.
                known = seen.ratios["output", purpose, role.effort[purpose]].expected > PRIOR
                like = purpose if known or purpose in PUZZLES else Purpose.DECIDE
                read = seen.ratios["input", like, games[-1] == 1].of(sum(sizes) / len(sizes))
                written = seen.ratios["output", like, role.effort[like]].of(role.output[purpose])
                calls += alike * count
                dollars += alike * count * (price(model, read, self.economy) or FREE).of(read, written)
        if not calls:
            return Need()
        dollars = seen.ratios["billed", cell.design.memory.mode].of(dollars)
        of_calls = _doubt(CALLS_DOUBT[typical.published], BETWEEN_RUNS, seen.runs[last == 1])
        of_tokens = _doubt(TOKENS_DOUBT, BETWEEN_REPLIES, seen.decisions[typical.effort[Purpose.DECIDE]])
        luck = max(BETWEEN_RUNS, BETWEEN_GAMES / math.sqrt(max(1, last - done)))
        return Need(
            Amount(calls, calls * math.hypot(of_calls, LEAST_DOUBT), (calls * luck) ** 2),
            Amount(dollars, dollars * math.hypot(of_calls, of_tokens, LEAST_DOUBT), (dollars * luck) ** 2),
        )


def _doubt(at_first: float, scatter: float, observations: float) -> float:
    """Return the standard error of a mean, from its doubt at first and the scatter of its observations."""
    return 1 / math.sqrt(1 / at_first**2 + observations / scatter**2)
