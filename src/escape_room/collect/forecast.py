"""What runs will still cost: calls per game times tokens per call, each corrected by the calls seen so far."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ..providers.base import Reply
from ..records import Key, Purpose
from ..store.format import Call, Json
from ..store.journal import Journal
from ..study.design import Design
from ..study.layout import Cell, Run
from ..study.models import Model
from .prices import FREE, Price, price
from .ratios import ASSUMED, Guess, Ratio, Sample, Spreads
from .typical import CHARS_PER_TOKEN, Role, roles

# Standard deviations, as shares. Those of calls span the published models and their runs.
CALLS, INPUT, OUTPUT = Spreads(0.22, 0.15, 0.35), Spreads(0.15, 0.1, 0.2), Spreads(0.2, 0.1, 0.7)
CALLS_DOUBT = {True: 0.1, False: 0.3}  # by whether the model's own runs are published
INPUT_DOUBT = 0.15
BETWEEN_RUNS = 0.18
VOLATILITY = {Purpose.DECIDE: 1, Purpose.VERIFY: 2, Purpose.SOLVE: 0.1, Purpose.SUMMARY: 0.1}
STILL_DUE = 0.25  # of a game that is under way, however much it has cost already


@dataclass(frozen=True, slots=True)
class Amount:
    """Dollars or calls. `doubt` is the error that all runs share, and `variance` each run's own luck."""

    likely: float = 0
    doubt: float = 0
    variance: float = 0

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(self.likely + other.likely, self.doubt + other.doubt, self.variance + other.variance)

    def times(self, factor: float) -> "Amount":
        return Amount(self.likely * factor, self.doubt * factor, self.variance * factor**2)

    def bound(self, deviations: float) -> float:
        if not self.likely:
            return 0
        return self.likely * math.exp(deviations * math.sqrt(self.doubt**2 + self.variance) / self.likely)


@dataclass(frozen=True, slots=True)
class Need:
    calls: Amount = Amount()
    dollars: Amount = Amount()

    def __add__(self, other: "Need") -> "Need":
        return Need(self.calls + other.calls, self.dollars + other.dollars)


class Use(NamedTuple):
    """One answered call."""

    seat: str
    purpose: Purpose
    input_tokens: float
    output_tokens: float


@dataclass
class Progress:
    """How far a run has come."""

    roles: dict[str, Role]
    games: int = 0
    uses: dict[int, list[Use]] = field(
        default_factory=lambda: defaultdict(list)
    )  # by game, until it is counted
    decisions: Counter[Role] = field(default_factory=Counter)


@dataclass
class Stated:
    """The totals of the calls whose server said what they cost, as OpenRouter does."""

    dollars: float = 0
    input_tokens: float = 0
    output_tokens: float = 0
    cached_tokens: float = 0


class Evidence:
    """All that was seen of one model."""

    def __init__(self) -> None:
        self.calls = {
            purpose: Ratio(Spreads(*(spread * volatility for spread in CALLS)))
            for purpose, volatility in VOLATILITY.items()
        }
        self.input = {purpose: Ratio(INPUT) for purpose in Purpose}
        self.output: dict[tuple[Purpose, object], Ratio] = defaultdict(lambda: Ratio(OUTPUT))  # by effort
        self.cached: dict[str, Sample] = defaultdict(Sample)  # of decisions' input, by memory
        self.runs = Sample()  # the decisions of whole runs with memory
        self.stated = Stated()
        self.finished = 0
        self.hosts: set[str] = set()  # other than the provider's own
        self.answered: Counter[object] = Counter()  # calls, by the effort set for decisions


class Forecast:
    def __init__(self, economy: bool = False) -> None:
        self.economy = economy
        self.evidence: dict[str, Evidence] = defaultdict(Evidence)
        self.begun: dict[str, Progress] = {}  # the study's unfinished runs that have made a call
        self._roles: dict[int, tuple[Json, dict[str, Role]]] = {}
        self._rests: dict[tuple[Role, Model, int], Need] = {}

    def roles(self, design: Json) -> dict[str, Role]:
        if id(design) not in self._roles:
            self._roles[id(design)] = design, roles(design)  # holding the design keeps its id its own
        return self._roles[id(design)][1]

    def role(self, cell: Cell, model: Model) -> Role:
        return self.roles(cell.design.json)[_seats(cell, model)[0]]

    def heard(self, cell: Cell) -> bool:
        """Whether the cell's models have shown how long they think."""
        return all(
            self.evidence[role.model].output[Purpose.DECIDE, role.effort(Purpose.DECIDE)].size() >= ASSUMED
            for role in self.roles(cell.design.json).values()
        )

    def read(self, journal: Journal, own: bool = True) -> None:
        """Learn from a stored run. What one of the study's own has paid need not be paid again."""
        if not journal.header or not journal.traffic or journal.damage:
            return
        progress = Progress(roles(journal.header.design))
        for record in journal.traffic:
            if isinstance(record, Call) and record.key.seat in progress.roles:
                self.call(progress, record.key, record)
                if record.host:
                    self.evidence[progress.roles[record.key.seat].model].hosts.add(record.host)
        shared = Design.from_json(journal.header.design).shared
        progress.games = max(shared, len(journal.games))
        for game in range(shared + 1, progress.games + 1):
            self.count(progress, game)
        if own and not journal.complete:
            self.begun[journal.header.run] = progress

    def call(self, progress: Progress, key: Key, reply: Reply | Call) -> Use:
        role, purpose = progress.roles[key.seat], key.purpose
        seen = self.evidence[role.model]
        game = key.game + 1 if purpose == Purpose.SUMMARY else key.game  # it is written as the next begins
        expected = role.input_tokens(purpose, game)
        read = reply.input_tokens or expected
        written = role.settings["max_tokens"] if reply.output_tokens is None else reply.output_tokens
        seen.input[purpose].add(_prompt_group(role, game), role.cell, read, expected)
        seen.output[purpose, role.effort(purpose)].add(
            (role.texts, game == 1), role.cell, written, role.output_tokens[purpose].value
        )
        if purpose == Purpose.DECIDE:
            seen.cached[role.memory].add(reply.cached_tokens, read)
        if reply.stated_usd is not None:
            seen.stated.dollars += reply.stated_usd
            seen.stated.input_tokens += read
            seen.stated.output_tokens += written
            seen.stated.cached_tokens += reply.cached_tokens
        seen.answered[role.effort(Purpose.DECIDE)] += 1
        use = Use(key.seat, purpose, read, written)
        progress.uses[game].append(use)
        self._rests.clear()
        return use

    def count(self, progress: Progress, game: int) -> None:
        """Learn how many calls a finished game took."""
        made = Counter((progress.roles[use.seat], use.purpose) for use in progress.uses.pop(game, ()))
        for role in dict.fromkeys(progress.roles.values()):
            seen, seats = self.evidence[role.model], len(role.seats)
            for purpose, expected in role.calls(game).items():
                seen.calls[purpose].add(
                    game == 1, role.cell, made[role, purpose], seats * expected, game <= 2
                )
            progress.decisions[role] += made[role, Purpose.DECIDE]
            if game == role.design["games"]:
                seen.finished += 1
                if game > 1 and "branch" not in role.design:
                    seen.runs.add(progress.decisions[role], seats * role.decisions())
        self._rests.clear()

    def rest(self, run: Run) -> dict[Model, Need]:
        """What each model has yet to do in a run. It goes by the cell, and not by this run's own habits."""
        progress, cell = self.begun.get(run.id), run.cell
        done = progress.games if progress else cell.design.shared
        needs = {}
        for model in dict.fromkeys(cell.live):
            seats, role = _seats(cell, model), self.role(cell, model)
            if (role, model, done) not in self._rests:
                self._rests[role, model, done] = self._games(role, model, done)
            need = self._rests[role, model, done]
            calls, dollars = need.calls.times(len(seats)), need.dollars.times(len(seats))
            if progress:
                paid = [
                    use
                    for game in (done + 1, done + 2)
                    for use in progress.uses.get(game, ())
                    if use.seat in seats
                ]
                calls = _less(calls, len(paid), cell.design.games - done)
                dollars = _less(
                    dollars, sum(self.dollars(model, use) for use in paid), cell.design.games - done
                )
            needs[model] = Need(calls, dollars)
        return needs

    def dollars(self, model: Model, use: Use) -> float:
        return self._price(model, use.input_tokens).of(use.input_tokens, use.output_tokens)

    def _price(self, model: Model, input_tokens: float) -> Price:
        rate, stated = price(model, input_tokens, self.economy) or FREE, self.evidence[model.model].stated
        if stated.dollars and (
            listed := rate.of(stated.input_tokens, stated.output_tokens, stated.cached_tokens)
        ):
            factor = stated.dollars / listed
            return Price(rate.input * factor, rate.cached * factor, rate.output * factor)
        return rate

    def longest_prompt(self, cell: Cell, model: Model) -> int:
        """Return the characters in the model's last prompt of a run."""
        return round(self.role(cell, model).input_tokens(Purpose.DECIDE, cell.design.games) * CHARS_PER_TOKEN)

    def _games(self, role: Role, model: Model, done: int) -> Need:
        """One seat's games after `done`."""
        if done == role.design["games"]:
            return Need()
        seen = self.evidence[role.model]
        between_runs = seen.runs.scatter(BETWEEN_RUNS)
        calls = calls_doubt = dollars = luck = 0.0
        by_calls = by_input = by_output = 0.0  # the doubts about the dollars
        for games in _stages(done + 1, role.design["games"]):
            for purpose, per_game in role.calls(games[0]).items():
                often = seen.calls[purpose].guess(
                    games[0] == 1,
                    role.cell,
                    CALLS_DOUBT[role.published] * VOLATILITY[purpose],
                    between_runs * VOLATILITY[purpose],
                )
                count = len(games) * per_game * often.value
                read, written = self._call(role, model, purpose, games)
                calls += count
                calls_doubt += count * often.spread
                dollars += count * (read.value + written.value)
                by_calls += count * (read.value + written.value) * often.spread
                by_input += count * read.value * read.spread
                by_output += count * written.value * written.spread
                scatter = seen.output[purpose, role.effort(purpose)].scatter()
                luck += count / len(role.seats) * (written.value * scatter) ** 2
        wariness = max(
            between_runs, seen.calls[Purpose.DECIDE].scatter() / math.sqrt(role.design["games"] - done)
        )
        return Need(
            Amount(calls, calls_doubt, (calls * wariness) ** 2),
            Amount(dollars, math.hypot(by_calls, by_input, by_output), (dollars * wariness) ** 2 + luck),
        )

    def _call(self, role: Role, model: Model, purpose: Purpose, games: range) -> tuple[Guess, Guess]:
        """The dollars for one call's input, and for its output."""
        seen = self.evidence[role.model]
        longer = seen.input[purpose].guess(_prompt_group(role, games[0]), role.cell, INPUT_DOUBT)
        read = longer.value * role.input_tokens(purpose, (games[0] + games[-1]) / 2)
        typical = role.output_tokens[purpose]
        wordier = seen.output[purpose, role.effort(purpose)].guess(
            (role.texts, games[0] == 1), role.cell, typical.spread
        )
        cache = seen.cached[role.memory]
        cached = read * cache.seen / cache.expected if cache.size and purpose == Purpose.DECIDE else 0
        rate = self._price(model, read)
        return (
            Guess(rate.of(read, 0, cached), longer.spread),
            Guess(rate.of(0, typical.value * wordier.value), wordier.spread),
        )


def _seats(cell: Cell, model: Model) -> list[str]:
    return [seat for seat, each in cell.players.items() if each == model]


def _stages(first: int, last: int) -> Iterator[range]:
    """Game 1, games 2 to 3, games 4 to 7 and so on. Within a stage, prompts are much alike."""
    while first <= last:
        end = min(last + 1, 2 ** first.bit_length())
        yield range(first, end)
        first = end


def _prompt_group(role: Role, game: int) -> tuple[object, ...]:
    return (role.texts,) if game == 1 else (role.texts, role.memory, game.bit_length())


def _less(amount: Amount, paid: float, games: int) -> Amount:
    if not amount.likely:
        return amount
    return amount.times(max(1 - paid / amount.likely, STILL_DUE / games))
