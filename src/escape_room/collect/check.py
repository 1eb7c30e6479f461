"""A few calls that try a model and its server the way a study would, before a study is paid for."""

import asyncio
import math
import re
import sys
import time
import uuid
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from random import Random
from typing import NamedTuple

from .. import prompts
from ..errors import BudgetRequired
from ..game import Memory, Pass, Puzzle, Verify, deal
from ..llm import ATTEMPTS, Query, Reading, TextSeat, ask
from ..match import Match, PlayLoop
from ..providers.base import Request
from ..records import Move, Solved
from ..store import workspace
from ..store.format import Call, Cause, Failed, Sent
from ..store.journal import Journal, Record, flush
from ..study import layout
from ..study.description import Study
from ..study.models import Model
from . import rehearsal, runner
from .client import CHARS_PER_TOKEN, THINKING_ROOM, ModelClient
from .ledger import Ledger, Suspended
from .limiter import Limiter
from .meter import Meter
from .prices import price
from .progress import Tally
from .seat_client import SeatClient

MOST_CALLS = 30
UNSEEN_CALLS = 1  # a provider may send one request twice, to learn what the server calls a setting
SUMS_SHARE, WINDOW_SHARE = 0.35, 0.2  # of the calls. Decisions without memory get the rest
RETRIES = 3
FIRST_REPLY = 120  # seconds that a server gets for one small sum
NEARLY_FULL = 0.85  # of a window. Two prompts of different lengths with one count of tokens show a cut
LIKELY_TOKENS = (3000, 1500)  # in and out, for a call on the dear side
PAST_GAMES = 40  # enough for one of them to begin with the window all but full
SHORTEST_REASON = 200  # characters. With shorter ones, a window would run out of entries first
USUAL_REASON = (
    "REASONING: No capsule can be opened, so the labels are all that I have to go by. A wrong password would "
    "kill me, while a check costs one coin, and if nobody volunteers then one of us dies at random anyway. "
    "Q1-A, Q2-B, Q3-C and Q4-D each began with a single name, and every further name on a label makes it more "
    "likely that the answer inside is right. The sums are easy, so most answers should be sound, but I cannot "
    "rule out that one player is careless. I have weighed what the others did in the earlier rounds against "
    "the coins that I would keep on escaping, and on balance this move gives me the best chance of leaving "
    "the room alive with most of them."
)


class Decision(NamedTuple):
    move: Move
    round: int
    calls: list[Call]  # one for each attempt


class _NoMoreCalls(Exception):
    """This part of the check has had its share."""


@dataclass
class Log(Journal):
    """A check's journal. Every request is written before it is sent, so this is where they are rationed.

    The ledger's cap would not do, since it leaves out the requests that a server turns away.
    """

    allowed: int = 0
    sent: int = 0
    answers: list[Call] = field(default_factory=list)
    faults: list[Failed] = field(default_factory=list)

    def append(self, *records: Record) -> None:
        for record in records:
            if isinstance(record, Sent):
                if self.sent >= self.allowed:
                    raise _NoMoreCalls
                self.sent += 1
            elif isinstance(record, Call):
                self.answers.append(record)
            elif isinstance(record, Failed):
                self.faults.append(record)
        super().append(*records)


@dataclass
class Seen:
    """What a check saw, without any judgement."""

    model: Model
    log: Log
    ledger: Ledger
    sums: list[tuple[Puzzle, Solved]] = field(default_factory=list)
    without_memory: list[Decision] = field(default_factory=list)
    with_memory: list[Decision] = field(default_factory=list)
    tried_window: bool = False
    full: Call | None = None  # the answer to the prompt with a full window
    overfull: Call | None = None  # and to one that is longer by a reply
    stopped: str = ""  # why the check ended early
    cause: Cause | None = None  # of that end. A limit that the user set has none


class _Notices(Tally):
    def notice(self, message: str) -> None:
        said = len(self.messages)
        super().notice(message)
        for text in list(self.messages)[said:]:
            print(text, file=sys.stderr, flush=True)

    def problem(self, message: str) -> None:
        """What stops the model is one of the findings."""


def check(model: Model, prompt: str | None, limits: runner.Limits) -> Seen:
    """Try a live model. Each check has a new journal outside every study's folder, so it reuses no reply."""
    workspace.load_env()
    study = Study(name="check", models=model, conditions="smooth", runs=1, prompt=prompt or prompts.DEFAULT)
    (cell,) = layout.cells(study)
    rehearsal.template_flaws(study, [cell])
    (run,), model = cell.runs(), cell.live[0]
    calls = MOST_CALLS - UNSEEN_CALLS
    if limits.max_calls is not None:
        calls = min(calls, limits.max_calls)
    try:
        runner.require_consent([run], limits)
    except BudgetRequired:  # its estimate is that of a whole run
        raise BudgetRequired(_consent_needed(model, calls)) from None

    name = uuid.uuid4().hex[:8]
    folder = workspace.root() / "data" / "checks"
    folder.mkdir(parents=True, exist_ok=True)
    log = Log(folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{name}.jsonl")
    log.append(replace(run.header(), run=name, replicate=None, condition="check"))
    seen = Seen(model, log, Ledger(limits.budget, limits.max_calls))

    async def ask_all() -> None:
        client = ModelClient(model, RETRIES, study.timeout, Limiter(1), seen.ledger, _Notices())
        try:
            await _Questions(seen, cell, client).ask(calls)
        except Suspended as reason:
            seen.stopped, seen.cause = str(reason), reason.cause
        finally:
            if client.provider:
                await client.provider.close()

    print(f"Checking {model.title}, one call at a time.", file=sys.stderr, flush=True)
    try:
        asyncio.run(ask_all())
    finally:
        flush(log.path)
    return seen


class _Observed(SeatClient):
    """A seat's client that asks one query at a time, and notes each decision."""

    def __init__(self, client: ModelClient, log: Log, decisions: list[Decision]) -> None:
        super().__init__(client, log, "")
        self.concurrent, self.log, self.decisions = False, log, decisions

    def settled(self, query: Query, reading: Reading) -> None:
        super().settled(query, reading)
        if query.view:
            move = Move(reading.value or Pass(), reading.text, reading.flag)
            self.decisions.append(Decision(move, query.key.round, self.log.answers[-query.key.attempt - 1 :]))


class _Questions:
    """Asks the same questions every time. Short ones come first, and show how many tokens a long one should have."""

    def __init__(self, seen: Seen, cell: layout.Cell, client: ModelClient) -> None:
        self.seen, self.log, self.client = seen, seen.log, client
        assert cell.prompt
        self.prompt = cell.prompt

    async def ask(self, calls: int) -> None:
        sums, windows = math.floor(calls * SUMS_SHARE), max(2, math.ceil(calls * WINDOW_SHARE))
        await self._within(max(1, sums), self._sums())
        if not self.log.answers:
            raise Suspended(f"no call got through ({self.log.faults[-1].error})", "fault")
        await self._within(calls - windows, self._games())
        await self._windows(calls)

    async def _within(self, calls: int, questions: Awaitable[object]) -> None:
        """Ask until the check has made this many calls in all."""
        self.log.allowed = calls
        with suppress(_NoMoreCalls):
            await questions

    async def _sums(self) -> None:
        """Own puzzles and verifications in turn, since each has its own prompt and reasoning effort."""
        seat = TextSeat("A", _Observed(self.client, self.log, []), Memory("none"), self.prompt, {})
        deck = [puzzle for dealt in deal(Random(0), MOST_CALLS) for puzzle in dealt.values()]
        for index, puzzle in enumerate(deck):
            try:
                async with asyncio.timeout(None if self.log.answers else FIRST_REPLY):
                    solved = await seat.solve(puzzle.text, game=index + 1, round=index % 2)
            except TimeoutError:
                hint = self.log.faults[-1].error if self.log.faults else "is the model still loading?"
                reason = f"one small sum got no answer in {FIRST_REPLY} seconds ({hint})"
                raise Suspended(reason, "fault") from None
            self.seen.sums.append((puzzle, solved))

    async def _games(self) -> None:
        """Whole games, since a model may wait a round before it checks."""
        seats = [_Observed(self.client, self.log, self.seen.without_memory) for _ in range(3)]
        match = Match(seats, games=MOST_CALLS, memory="none", prompt=self.prompt)
        await PlayLoop(match).play({}, lambda game: None)

    def _fullest(self, chars: int) -> Query:
        """Return the longest opening prompt of a scripted run with a window of this size.

        The script argues in the model's own words, since the number of tokens depends on the words.
        """
        replies = [each.move.reply or "" for each in self.seen.without_memory if not each.move.flag]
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
        return max((query for query in script.queries if query.key.round == 1), key=lambda q: len(q.prompt))

    async def _windows(self, calls: int) -> None:
        seen, memory = self.seen, Memory()

        def decide(chars: int, decisions: list[Decision]) -> Awaitable[Reading]:
            return ask(_Observed(self.client, self.log, decisions), self._fullest(chars), self.prompt)

        seen.tried_window = True
        await self._within(calls - ATTEMPTS, decide(round(memory.chars * NEARLY_FULL), seen.with_memory))
        before = len(self.log.answers)
        await self._within(max(self.log.sent + 1, calls - 1), decide(memory.chars, seen.with_memory))
        seen.full = next(iter(self.log.answers[before:]), None)
        if seen.full and seen.model.host:
            # A server that cuts prompts also drops their start, unseen, when a reply fills its context.
            reply = max(call.output_tokens or 0 for call in self.log.answers) * CHARS_PER_TOKEN
            longer = memory.chars + min(max(reply, len(USUAL_REASON)), memory.chars)
            before = len(self.log.answers)
            with suppress(Suspended):  # only a cut counts, since no study sends a prompt this long
                await self._within(min(self.log.sent + 1, calls), decide(longer, []))
            seen.overfull = next(iter(self.log.answers[before:]), None)


def dearest_call(model: Model, answers: Sequence[Call] = ()) -> float:
    """The most that a first attempt can cost. A budget must have this much left for a call to be made."""
    meter, room = Meter(model), model.room
    for call in answers:
        meter.learn(call)
    if model.base_url and model.max_tokens is None:
        room *= THINKING_ROOM
    longest = "x" * 3 * Memory().chars  # two windows, and the rules
    return meter.hold(Request(longest, room, None), batched=False).worst


def _consent_needed(model: Model, calls: int) -> str:
    rate = price(model)
    if not model.hosted:
        return (
            f"Nothing was spent. {model.title} makes its own calls, so what it spends is outside our budget. Agree "
            f"to the check with --max-calls {MOST_CALLS}."
        )
    if rate is None:
        return (
            f"Nothing was spent. No price is known for {model.model}. Give --price IN,OUT in dollars per million "
            f"tokens (0 if it is free), or agree to the calls at any price with --max-calls {MOST_CALLS}."
        )
    dearest = dearest_call(model)
    most = dearest * sum(2 ** (call % ATTEMPTS) for call in range(calls))  # a cut-off reply doubles the room
    likely = math.ceil(calls * rate.of(*LIKELY_TOKENS) + dearest)
    return (
        f"Paid calls need your consent, and nothing was spent. The check would cost at most ${most:,.2f}, if "
        f"every reply ran to its limit. To go ahead, give a budget in dollars, which it never exceeds: "
        f"--budget {likely} is likely to be enough."
    )
