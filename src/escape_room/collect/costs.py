"""Calls, dollars and hours, before they are spent."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ..records import Purpose
from ..study.layout import Run
from ..study.models import Model
from .client import is_batched
from .forecast import Forecast, Need
from .prices import price
from .typical import Role

DEVIATIONS = 2  # standard deviations from the likely figure to each end of a range
SECONDS = (2, 12)  # per call
HUMAN_SECONDS = (5, 30)  # per question
WAVE_MINUTES = (2, 60)
ROUNDS = (1.1, 3.0)  # per game, from the most trusting published model to the wariest

Row = dict[str, str | float | None]


@dataclass
class Work:
    """What one model still has to do."""

    model: Model
    games: int = 0
    need: Need = field(default_factory=Need)
    turns: int = 0  # of its longest run, if every game had one round

    def row(self, concurrency: int, economy: bool) -> Row:
        row: Row = {"model": self.model.title, "games": self.games}
        calls = [self.need.calls.bound(end) for end in (-DEVIATIONS, DEVIATIONS)]
        dollars = [
            self.need.dollars.bound(end) if price(self.model) else None for end in (-DEVIATIONS, DEVIATIONS)
        ]
        chains = [self.turns * rounds for rounds in ROUNDS]
        if self.model.human:
            hours = [count * seconds / 3600 for count, seconds in zip(calls, HUMAN_SECONDS, strict=True)]
        elif is_batched(self.model, economy):
            hours = [chain * minutes / 60 for chain, minutes in zip(chains, WAVE_MINUTES, strict=True)]
        else:
            hours = [
                max(chain, count / concurrency) * seconds / 3600
                for chain, count, seconds in zip(chains, calls, SECONDS, strict=True)
            ]
        spans: dict[str, Sequence[float | None]] = {"calls": calls, "dollars": dollars, "hours": hours}
        for name, (low, high) in spans.items():
            row |= {f"{name}_lo": low, f"{name}_hi": high}
        return row


@dataclass(frozen=True)
class Estimate:
    """Low and high figures per model. Print it, or read `rows`."""

    rows: list[Row]
    concurrency: int
    basis: Sequence[str] = ()  # what the figures rest on
    notices: Sequence[str] = ()  # about stored runs that no longer match, or that another study holds

    def __str__(self) -> str:
        if not self.rows:
            nothing = "Nothing to pay for: every run is finished or is played offline."
            return "\n\n".join([nothing, *self.notices])
        total: Row = {"model": "all"}
        for column in list(self.rows[0])[1:]:
            values = [row[column] for row in self.rows]
            numbers = [value for value in values if isinstance(value, int | float)]
            combine = max if column.startswith("hours") else sum
            total[column] = combine(numbers) if len(numbers) == len(values) else None
        table = [("model", "games", "calls", "dollars", "hours")]
        for row in [*self.rows, total] if len(self.rows) > 1 else self.rows:
            spans = (_span(row, "calls", ",.0f"), _span(row, "dollars", ",.2f"), _span(row, "hours", ",.2f"))
            table.append((str(row["model"]), f"{row['games']:,}", *spans))
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
        return "\n\n".join(["\n".join(lines), "\n".join(self.basis), *self.notices])

    __repr__ = __str__


def _span(row: Row, name: str, form: str) -> str:
    low, high = row[f"{name}_lo"], row[f"{name}_hi"]
    return "price unknown" if low is None else f"{low:{form}} to {high:{form}}"


def estimate(
    runs: Iterable[Run], concurrency: int, forecast: Forecast | None = None, notices: Sequence[str] = ()
) -> Estimate:
    """What these runs still need, going by all that the forecast has seen."""
    forecast = forecast or Forecast()
    works: dict[str, Work] = {}
    bases: dict[str, dict[str, None]] = {}
    for run in {run.id: run for run in runs}.values():
        progress = forecast.begun.get(run.id)
        games = run.cell.design.games - (progress.games if progress else run.cell.design.shared)
        for model, need in forecast.rest(run).items():
            role = forecast.role(run.cell, model)
            work = works.setdefault(model.title, Work(model))
            work.games += games
            work.need += need
            work.turns = max(work.turns, games if run.cell.design.solve == "exact" else 2 * games)
            bases.setdefault(_basis(role, forecast), {}).setdefault(model.title)
    basis = [f"{', '.join(titles)}: {text}" for text, titles in bases.items()]
    if any(not forecast.evidence[work.model.model].finished for work in works.values()):
        basis.append("A few finished runs narrow the range: the study's own, or those of a --pilot study.")
    prices = "Half the list prices, by the economy routes" if forecast.economy else "List prices"
    basis.append(f"{prices}. What is already paid for is not counted, and neither are calls lost to faults.")
    basis.append(
        f"Hours assume {SECONDS[0]} to {SECONDS[1]} seconds per call, {concurrency} calls at once for each model "
        "and no rate limits."
    )
    if any(work.model.human for work in works.values()):
        basis.append(
            f"A person is taken to need {HUMAN_SECONDS[0]} to {HUMAN_SECONDS[1]} seconds for each question."
        )
    if forecast.economy:
        basis.append(
            f"Flex calls can take longer. A wave of batched calls is taken to last {WAVE_MINUTES[0]} to "
            f"{WAVE_MINUTES[1]} minutes, and can last a day."
        )
    rows = [work.row(concurrency, forecast.economy) for work in works.values()]
    return Estimate(rows, concurrency, basis, notices)


def _basis(role: Role, forecast: Forecast) -> str:
    seen, effort = forecast.evidence[role.model], role.effort(Purpose.DECIDE)
    setting = "its default reasoning" if effort is None else f"reasoning = {effort}"
    if calls := seen.answered[effort]:
        hosts = f", answered by {', '.join(sorted(seen.hosts))}" if seen.hosts else ""
        return (
            f"rests on {calls:,} recorded calls at {setting}{hosts}, and on {seen.finished:,} finished runs."
        )
    if seen.finished:
        source = f"{seen.finished:,} finished runs at another reasoning effort"
    elif role.published:
        source = "the model's calls and reply lengths in Yujiao Chen's published logs"
    else:
        source = "the other models in Yujiao Chen's published logs"
    return f"rests on {source}, and on an assumed length of thinking at {setting}."
