"""Try a model and its server with a few calls like a study's, before a study is paid for."""

import asyncio
import math
import re
import sys
import time
import uuid
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from random import Random
from typing import NamedTuple

from ...errors import BudgetRequired
from ...game import Memory, Puzzle, Verify, deal
from ...llm import ATTEMPTS, Query, Reading, TextSeat, ask
from ...match import Match, PlayLoop
from ...records import Solved
from ...text import prompts
from ..money.ledger import Ledger, Suspended
from ..money.meter import Meter
from ..money.prices import price
from ..store import workspace
from ..store.format import Call, Cause, Failed, Sent
from ..store.journal import Journal, Record, flush
from ..study import layout
from ..study.description import Study
from ..study.models import Model
from . import rehearsal, runner
from .client import ModelClient, thinking_limit
from .limiter import Limiter
from .progress import Progress
from .seat_client import SeatClient
from .truncation import USUAL_RATIO

MOST_CALLS = 30
UNSEEN_CALLS = 2  # a provider sends a request again for each optional field that the server refuses
SUMS_SHARE, WINDOW_SHARE = 0.35, 0.2  # of the calls. Decisions without memory get the rest
RETRIES = 3
FIRST_REPLY = 120  # seconds that a server gets for one small sum
NEARLY_FULL = 0.85  # of a window. Two prompts of different lengths with one count of tokens show a cut
LIKELY_TOKENS = (3000, 1500)  # in and out, for a call on the dear side
LONGEST_PROMPT = 3 * Memory().chars  # two windows, and the rules
PAST_GAMES = 40  # enough for one of them to begin with the window all but full
SHORTEST_REASON = 200  # characters. With shorter ones, a window would run out of entries first
USUAL_REASON = "REASONING:" + 3 * (
    " A wrong password would kill me, while a check costs one coin. Q1-A, Q2-B, Q3-C and Q4-D each began with a"
    " single name, and every further name on a label makes it more likely that the answer inside is right."
)


class Decision(NamedTuple):
    """What came of asking for one move, with one call for each attempt."""

    reading: Reading
    round: int
    calls: list[Call]


class _NoMoreCalls(Exception):
    """This part of the check has had its share."""


@dataclass
class CheckJournal(Journal):
    """A check's journal, which also limits its requests, since each is written before it is sent.

    The ledger's cap would not do: it leaves out the requests that a server turns away.
    """

    allowed: int = 0
    sent: int = 0
    answers: list[Call] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def append(self, *records: Record) -> None:
        """Write the records and keep them at hand, unless one is a request too many."""
        if isinstance(records[0], Sent):
            if self.sent >= self.allowed:
                raise _NoMoreCalls
            self.sent += 1
        self.answers += [record for record in records if isinstance(record, Call)]
        self.errors += [record.error for record in records if isinstance(record, Failed)]
        super().append(*records)


class _PrintedProgress(Progress):
    """Prints each notice at once. What stops the model is left for the check's report."""

    def notice(self, message: str) -> None:
        said = len(self.messages)
        super().notice(message)
        for text in list(self.messages)[said:]:
            print(text, file=sys.stderr, flush=True)

    def problem(self, message: str) -> None:
        pass


class _Observed(SeatClient):
    """A seat's client that asks one query at a time, and notes each decision."""

    def __init__(self, probe: "Probe", decisions: list[Decision]) -> None:
        super().__init__(probe.client, probe.log, "")
        self.concurrent, self.answers, self.decisions = False, probe.log.answers, decisions

    def settled(self, query: Query, reading: Reading) -> None:
        super().settled(query, reading)
        self.decisions.append(Decision(reading, query.key.round, self.answers[-query.key.attempt - 1 :]))


@dataclass
class Probe:
    """Asks a check's questions, and keeps what it saw without judging it.

    Short questions come first, since they show how many tokens a long one should have.
    """

    model: Model
    prompt: prompts.Prompt
    log: CheckJournal
    ledger: Ledger
    sums: list[tuple[Puzzle, Solved]] = field(default_factory=list)
    without_memory: list[Decision] = field(default_factory=list)
    with_memory: list[Decision] = field(default_factory=list)
    full: Call | None = None  # the answer to the prompt with a full window
    overfull: Call | None = None  # and to one that is longer by a reply
    stopped: str = ""  # why the check ended early
    cause: Cause | None = None  # of that end. A limit that the user set has none

    async def run(self, calls: int, timeout: float) -> None:
        """Ask sums, then play games without memory, and then ask for moves with a full window."""
        self.client = ModelClient(self.model, RETRIES, timeout, Limiter(1), self.ledger, _PrintedProgress())
        try:
            await self._within(max(1, math.floor(calls * SUMS_SHARE)), self._sums())
            if not self.log.answers:
                raise Suspended(f"no call got through ({self.log.errors[-1]})", "fault")
            seats = [_Observed(self, self.without_memory) for _ in range(3)]
            # Whole games, since a model may wait a round before it checks.
            games = PlayLoop(Match(seats, games=MOST_CALLS, memory="none", prompt=self.prompt))
            for_windows = max(2, math.ceil(calls * WINDOW_SHARE))
            await self._within(calls - for_windows, games.play({}, lambda _: None))
            await self._windows(calls)
        except Suspended as reason:
            self.stopped, self.cause = str(reason), reason.cause
        finally:
            await self.client.close()
            flush(self.log.path)

    async def _within(self, calls: int, questions: Awaitable[object]) -> Call | None:
        """Ask until the check has made this many calls in all. Return the first answer."""
        self.log.allowed, before = calls, len(self.log.answers)
        with suppress(_NoMoreCalls):
            await questions
        return next(iter(self.log.answers[before:]), None)

    async def _sums(self) -> None:
        """Ask own puzzles and verifications in turn, since each has its own prompt and reasoning effort."""
        seat = TextSeat("A", _Observed(self, []), Memory("none"), self.prompt, {})
        deck = [puzzle for dealt in deal(Random(0), MOST_CALLS) for puzzle in dealt.values()]
        try:
            for index, puzzle in enumerate(deck):
                async with asyncio.timeout(None if self.log.answers else FIRST_REPLY):
                    self.sums.append((puzzle, await seat.solve(puzzle.text, index + 1, round=index % 2)))
        except TimeoutError:
            hint = self.log.errors[-1] if self.log.errors else "is the model still loading?"
            raise Suspended(f"a small sum got no answer in {FIRST_REPLY} seconds ({hint})", "fault") from None

    async def _windows(self, calls: int) -> None:
        """Ask for a move with a window that is nearly full, full, and fuller by one reply."""
        chars, log = Memory().chars, self.log
        await self._within(calls - ATTEMPTS, self._decide(round(chars * NEARLY_FULL), self.with_memory))
        self.full = await self._within(max(log.sent + 1, calls - 1), self._decide(chars, self.with_memory))
        if self.full and self.model.host:
            # A server that cuts prompts also drops their start, unseen, when a reply fills its context.
            reply = round(max(call.output_tokens or 0 for call in log.answers) * USUAL_RATIO)
            longer, before = chars + min(max(reply, len(USUAL_REASON)), chars), len(log.answers)
            with suppress(Suspended):  # only a cut counts, since no study sends a prompt this long
                await self._within(min(log.sent + 1, calls), self._decide(longer, []))
            self.overfull = next(iter(log.answers[before:]), None)

    async def _decide(self, chars: int, decisions: list[Decision]) -> None:
        """Send the longest opening prompt of a scripted run with a window of this size.

        The script argues in the model's own words, since the number of tokens depends on the words.
        """
        replies = [each.reading.text for each in self.without_memory if not each.reading.flag]
        reasons = [re.sub(r".*DECISION.*", "", reply).strip() for reply in replies]
        reasons = [reason for reason in reasons if len(reason) >= SHORTEST_REASON] or [USUAL_REASON]
        rng = Random(0)

        def reply(query: Query) -> str:
            assert query.view
            unchecked, move = query.view.unchecked(), prompts.describe(query.view.best_password())
            if query.view.can_verify and unchecked and rng.random() < 0.8 / query.key.round:
                move = prompts.describe(Verify(rng.choice(unchecked)))
            return f"DECISION: {move}\n{rng.choice(reasons)}"

        script = rehearsal.Script(reply)
        memory = Memory("window", Memory().entries * chars // Memory().chars, chars)
        Match([script] * 3, range(5, PAST_GAMES, 5), PAST_GAMES, memory=memory, prompt=self.prompt).play()
        longest = max((each for each in script.queries if each.key.round == 1), key=lambda q: len(q.prompt))
        await ask(_Observed(self, decisions), longest, self.prompt)


def check(model: Model, prompt: str | None, limits: runner.Limits) -> Probe:
    """Try a live model. Each check has a new journal outside every study's folder, so it reuses no reply."""
    workspace.load_env()
    study = Study(name="check", models=model, conditions="smooth", runs=1, prompt=prompt or prompts.DEFAULT)
    (cell,) = layout.cells(study)
    rehearsal.template_flaws(study, [cell])
    (run,), model = cell.runs(), cell.live[0]
    calls = min(MOST_CALLS - UNSEEN_CALLS, MOST_CALLS if limits.max_calls is None else limits.max_calls)
    try:
        runner.require_consent([run], limits)
    except BudgetRequired:  # its estimate is that of a whole run
        raise BudgetRequired(f"Nothing was spent. {_consent_needed(model, calls)}") from None

    name, folder = uuid.uuid4().hex[:8], workspace.root() / "data" / "checks"
    folder.mkdir(parents=True, exist_ok=True)
    log = CheckJournal(folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{name}.jsonl")
    log.append(replace(run.header(), run=name, replicate=None, condition="check"))
    assert cell.prompt
    probe = Probe(model, cell.prompt, log, Ledger(limits.budget, limits.max_calls))
    print(f"Checking {model.title}, one call at a time.", file=sys.stderr, flush=True)
    asyncio.run(probe.run(calls, study.timeout))
    return probe


def _consent_needed(model: Model, calls: int) -> str:
    agree = f"agree to the check at any price with --max-calls {MOST_CALLS}."
    if not model.hosted:
        return f"{model.title} makes its own calls, so what it spends is outside our budget. Please {agree}"
    if (rate := price(model)) is None:
        give = "Give --price IN,OUT in dollars per million tokens (0 if it is free)"
        return f"No price is known for {model.model}. {give}, or {agree}"
    worst = Meter(model).worst_cost(LONGEST_PROMPT, thinking_limit(model))
    most = worst * sum(2 ** (call % ATTEMPTS) for call in range(calls))  # a cut-off reply doubles the limit
    likely = math.ceil(calls * rate.of(*LIKELY_TOKENS) + worst)
    return (
        f"Paid calls need your consent. The check would cost at most ${most:,.2f}, if every reply ran to its "
        f"limit. Give a budget in dollars, which it never exceeds: --budget {likely} is likely to be enough."
    )
