"""Estimate a study's calls, dollars and hours before they are spent."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ...records import Purpose
from ..collect.client import is_batched
from ..study.layout import Run
from ..study.models import Model
from .forecast import Forecast, Need
from .prices import price

DEVIATIONS = (-2, 2)  # standard deviations from the likely figure to each end of a range
SECONDS = (2, 12)  # per call
HUMAN_SECONDS = (5, 30)  # per question
BATCH_MINUTES = (2, 60)
ROUNDS = (1.1, 3.0)  # per game, from the most trusting published model to the wariest

_TO = "{} to {}".format
Row = dict[str, str | float | None]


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
            numbers = [value for row in self.rows if isinstance(value := row[column], int | float)]
            combine = max if column.startswith("hours") else sum
            total[column] = combine(numbers) if len(numbers) == len(self.rows) else None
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
    """Estimate what these runs still need, going by all that the forecast has seen."""
    runs = list({run.id: run for run in runs}.values())
    forecast = forecast or Forecast(runs)
    work: dict[str, list[tuple[Run, Model]]] = defaultdict(list)
    for run in runs:
        for model in dict.fromkeys(run.cell.live):
            work[model.title].append((run, model))
    titles: dict[str, dict[str, None]] = defaultdict(dict)
    for title, own in work.items():
        for run, model in own:
            titles[_basis(run, model, forecast)].setdefault(title)
    basis = [f"{', '.join(each)}: {text}" for text, each in titles.items()]
    if not all(seen.finished for seen in forecast.evidence.values()):
        basis.append("A few finished runs narrow the range: the study's own, or those of a --pilot study.")
    prices = "Half the list prices, by the economy routes" if forecast.economy else "List prices"
    basis += [
        f"{prices}. What is already paid for is not counted, and neither are calls lost to faults.",
        f"Hours assume {_TO(*SECONDS)} seconds per call, {concurrency} calls at once per model and no rate limits.",
    ]
    if any(run.cell.human for run in runs):
        basis.append(f"A person is taken to need {_TO(*HUMAN_SECONDS)} seconds for each question.")
    if forecast.economy:
        batch = f"A batch is taken to last {_TO(*BATCH_MINUTES)} minutes, and can last a day"
        basis.append(f"Flex calls can take longer. {batch}.")
    return Estimate([_row(own, concurrency, forecast) for own in work.values()], concurrency, basis, notices)


def _row(work: Sequence[tuple[Run, Model]], concurrency: int, forecast: Forecast) -> Row:
    """Return one model's row. A run's calls follow each other, so the longest run sets the least time."""
    need, games, turns, asks = Need(), 0, 0, 0
    for run, model in work:
        design, (done, paid, probes) = run.cell.design, forecast.position(run)
        need = need.plus(forecast.need(run.cell, model, done, paid, probes))
        games += design.games - done
        turns = max(turns, (design.games - done) * (1 if design.solve == "exact" else 2))
        asks = max(asks, design.games * len(run.cell.asks))
    row: Row = {"model": model.title, "games": games}
    calls = [need.calls.bound(end) for end in DEVIATIONS]
    steps, seconds = [turns * rounds + asks for rounds in ROUNDS], [60 * minutes for minutes in BATCH_MINUTES]
    if model.human:
        steps, seconds = calls, list(HUMAN_SECONDS)
    elif not is_batched(model, forecast.economy):
        steps, seconds = [max(a, b / concurrency) for a, b in zip(steps, calls, strict=True)], list(SECONDS)
    row["calls_lo"], row["calls_hi"] = calls
    dollars = [need.dollars.bound(end) if price(model) else None for end in DEVIATIONS]
    row["dollars_lo"], row["dollars_hi"] = dollars
    row["hours_lo"], row["hours_hi"] = (a * b / 3600 for a, b in zip(steps, seconds, strict=True))
    return row


def _basis(run: Run, model: Model, forecast: Forecast) -> str:
    typical, seen = forecast.typical(run.cell, model), forecast.evidence[model.model]
    effort = typical.effort[Purpose.DECIDE]
    setting = "its default reasoning" if effort is None else f"reasoning = {effort}"
    finished = f"{seen.finished:,} finished runs"
    if calls := seen.answered[effort]:
        hosts = f", answered by {', '.join(sorted(seen.hosts))}" if seen.hosts else ""
        return f"rests on {calls:,} recorded calls at {setting}{hosts}, and on {finished}."
    whose = "the model's calls and reply lengths" if typical.published else "the other models"
    source = f"{whose} in Yujiao Chen's published logs"
    if seen.finished:
        source = f"{finished} at another reasoning effort"
    return f"rests on {source}, and on an assumed length of thinking at {setting}."
