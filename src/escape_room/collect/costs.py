"""Calls, dollars and hours, before a single call is made."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..study.players import Model
from .design import Run
from .line import CHARS_PER_TOKEN
from .prices import price

# Decisions and verifications span the published models. Tokens and seconds are assumptions.
DECISIONS = (3.3, 7.5)
VERIFICATIONS = (0.5, 6.2)
ROUNDS = (1.1, 3.0)
DECISION_OUTPUT = (200, 1500)
PUZZLE_OUTPUT = (10, 200)
SECONDS = (2, 12)
BARE_PROMPT, NOTE, PUZZLE_PROMPT, GAME = 2400, 2000, 160, (1500, 4500)  # characters

ASSUMPTIONS = (
    f"Per game: 3 own puzzles, {DECISIONS[0]}-{DECISIONS[1]} decisions and {VERIFICATIONS[0]}-{VERIFICATIONS[1]} "
    f"verifications, as in the published logs.\nPer call: {DECISION_OUTPUT[0]}-{DECISION_OUTPUT[1]:,} output "
    f"tokens for a decision (reasoning included) and {PUZZLE_OUTPUT[0]}-{PUZZLE_OUTPUT[1]} for a puzzle, "
    f"{CHARS_PER_TOKEN} characters per token, {SECONDS[0]}-{SECONDS[1]} seconds.\nList prices, no caching, no "
    "retries and no rate limits. Finished runs are not counted."
)


@dataclass
class Need:
    """What one model still has to do. `dollars` is `None` when its price is unknown."""

    model: Model
    games: int
    calls: list[float]
    dollars: list[float] | None
    chain: list[float]

    def hours(self, concurrency: int) -> list[float]:
        steps = [max(chain, calls / concurrency) for chain, calls in zip(self.chain, self.calls, strict=True)]
        return [count * seconds / 3600 for count, seconds in zip(steps, SECONDS, strict=True)]


@dataclass(frozen=True)
class Estimate:
    """Low and high figures per model. Print it, or read `rows`."""

    rows: list[dict[str, str | float | None]]
    concurrency: int

    def __str__(self) -> str:
        if not self.rows:
            return "Nothing to pay for: every run is finished or is played offline."
        total: dict[str, str | float | None] = {"model": "all"}
        for column in list(self.rows[0])[1:]:
            values = [row[column] for row in self.rows]
            numbers = [value for value in values if isinstance(value, int | float)]
            combine = max if column.startswith("hours") else sum
            total[column] = combine(numbers) if len(numbers) == len(values) else None
        table = [("model", "games", "calls", "dollars", "hours")]
        for row in self.rows + [total] * (len(self.rows) > 1):
            spans = (_span(row, "calls", ",.0f"), _span(row, "dollars", ",.2f"), _span(row, "hours", ",.2f"))
            table.append((str(row["model"]), f"{row['games']:,}", *spans))
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
        return "\n".join(
            [*lines, "", ASSUMPTIONS, f"Hours at {self.concurrency} calls at once for each model."]
        )

    __repr__ = __str__


def _span(row: dict[str, str | float | None], name: str, form: str) -> str:
    low, high = row[f"{name}_lo"], row[f"{name}_hi"]
    return "price unknown" if low is None else f"{low:{form}} to {high:{form}}"


def estimate(runs: Iterable[Run], concurrency: int) -> Estimate:
    needs: dict[str, Need] = {}
    for run in runs:
        for model in dict.fromkeys(run.cell.live):
            known = None if price(model) is None else [0.0, 0.0]
            need = needs.setdefault(model.title, Need(model, 0, [0, 0], known, [0, 0]))
            need.games += run.cell.games
            for end in (0, 1):
                _add(need, run, run.cell.live.count(model) / 3, end)
    rows: list[dict[str, str | float | None]] = []
    for title, need in needs.items():
        spans: dict[str, Sequence[float | None]] = {
            "calls": need.calls,
            "dollars": (None, None) if need.dollars is None else need.dollars,
            "hours": need.hours(concurrency),
        }
        ends = {
            f"{name}_{end}": span[i] for name, span in spans.items() for i, end in enumerate(("lo", "hi"))
        }
        rows.append({"model": title, "games": need.games, **ends})
    return Estimate(rows, concurrency)


def _add(need: Need, run: Run, seats: float, end: int) -> None:
    games, memory = run.cell.games, run.cell.memory
    history = [game * GAME[end] for game in range(games)]
    carried = {"none": 0, "summary": NOTE, "window": memory.chars, "full": history[-1]}[memory.mode]
    prompt = BARE_PROMPT + GAME[end] / 4 + sum(min(chars, carried) for chars in history) / games
    long_calls = seats * (games * DECISIONS[end] + (3 * (games - 1) if memory.mode == "summary" else 0))
    short_calls = seats * games * (3 + VERIFICATIONS[end])
    need.calls[end] += long_calls + short_calls
    need.chain[end] = max(need.chain[end], games * ROUNDS[end] * 2)
    if need.dollars and (rate := price(need.model)):
        need.dollars[end] += long_calls * rate.of(
            prompt / CHARS_PER_TOKEN, min(DECISION_OUTPUT[end], need.model.room)
        )
        need.dollars[end] += short_calls * rate.of(PUZZLE_PROMPT / CHARS_PER_TOKEN, PUZZLE_OUTPUT[end])
