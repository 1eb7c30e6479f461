"""Estimate a study's calls, dollars and hours before they are spent."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ..study.layout import Run
from ..study.models import Model
from .forecast import UNITS, Forecast, setting
from .prices import is_batched, price

# The low and the high end of what a call is assumed to take.
SECONDS = (2, 12)
HUMAN_SECONDS = (5, 30)
BATCH_SECONDS = (120, 3600)

Row = dict[str, Any]
Work = Sequence[tuple[Run, str]]  # each run, with each seat that one model has in it


@dataclass(frozen=True)
class Estimate:
    """Low and high figures per model. Print it, or read `rows`."""

    rows: list[Row]
    basis: Sequence[str] = ()  # what the figures rest on
    notices: Sequence[str] = ()  # what else to know before paying

    def __repr__(self) -> str:
        if not self.rows:
            return "\n\n".join(
                ["Nothing to pay for: every run is finished or is played offline.", *self.notices]
            )
        table = [["model", "games", "calls", "dollars", "hours"]]
        table += [_line(row["model"], [row]) for row in self.rows]
        if len(self.rows) > 1:
            table.append(_line("all", self.rows))
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in table]
        return "\n\n".join(["\n".join(lines), "\n".join(self.basis), *self.notices])


def _line(name: str, rows: list[Row]) -> list[str]:
    """Return the table's line for these models together. They play at the same time, so hours do not add up."""
    line = [name, f"{sum(row['games'] for row in rows):,}"]
    for column, combine, form in (("calls", sum, ",.0f"), ("dollars", sum, ",.2f"), ("hours", max, ",.2f")):
        low = [row[f"{column}_lo"] for row in rows]
        high = [row[f"{column}_hi"] for row in rows]
        line.append("price unknown" if None in low else f"{combine(low):{form}} to {combine(high):{form}}")
    return line


def estimate(
    runs: Iterable[Run], concurrency: int, forecast: Forecast | None = None, notices: Sequence[str] = ()
) -> Estimate:
    """Estimate what these runs still need, going by all that the forecast has seen."""
    forecast = forecast or Forecast(runs)
    work: dict[str, list[tuple[Run, str]]] = defaultdict(list)
    models: dict[str, Model] = {}
    recorded: dict[str, float] = {}
    for run in forecast.runs.values():
        for seat, model in run.cell.readers.items():
            work[model.title].append((run, seat))
            models[model.title] = model
            recorded[_name(model)] = forecast.recorded[setting(run.cell.design, seat), "calls"]
    lines = [
        f"{name} rests on {calls:,.0f} recorded calls."
        if calls
        else f"{name} rests on Yujiao Chen's published logs, and on an assumed length of thinking."
        for name, calls in recorded.items()
    ]
    if forecast.hosts:
        lines.append(f"Recorded calls were answered by {', '.join(sorted(forecast.hosts))}.")
    lines.append(
        "Finished runs narrow the range, whether they are the study's own or those of a --pilot study.\n"
        f"Dollars are at {'half the' if forecast.economy else 'the'} list prices. They leave out what is already "
        "paid for, and calls lost to faults.\n"
        f"Hours assume {concurrency} calls at once per model, no rate limits, and 2 to 12 seconds per call (5 to 30 "
        "for a person). With --economy, a batch is taken to last 2 to 60 minutes, and flex calls can be slower."
    )
    rows = [_row(model, work[title], concurrency, forecast) for title, model in models.items()]
    return Estimate(rows, lines, notices)


def _row(model: Model, work: Work, concurrency: int, forecast: Forecast) -> Row:
    """Return one model's row. A seat's calls follow each other, so the busiest seat sets the least time."""
    needs = [forecast.need(run, [seat]) for run, seat in work]
    games = Counter({run.id: run.cell.design.games - forecast.position(run).games for run, _ in work})
    longest = forecast.runs[games.most_common(1)[0][0]]
    runs = games.total() / games[longest.id] if games.total() else len(games)
    row: Row = {"model": model.title, "games": games.total()}
    for unit in UNITS:
        likely = sum(need[unit] for need in needs)
        spread = forecast.spread(longest, runs, unit)
        known = unit == "calls" or price(model)
        row[f"{unit}_lo"] = likely / spread if known else None
        row[f"{unit}_hi"] = likely * spread if known else None
    in_turn = max(need["calls"] for need in needs) / (sum(need["calls"] for need in needs) or 1)  # a share
    if model.human:
        seconds = HUMAN_SECONDS
        in_turn = 1
    elif is_batched(model, forecast.economy):
        seconds = BATCH_SECONDS
    else:
        seconds = SECONDS
        in_turn = max(in_turn, 1 / concurrency)
    row["hours_lo"] = row["calls_lo"] * in_turn * seconds[0] / 3600
    row["hours_hi"] = row["calls_hi"] * in_turn * seconds[1] / 3600
    return row


def _name(model: Model) -> str:
    if not model.hosted:
        return model.title
    effort = model.effort(verifying=False)
    if effort is None:
        return f"{model.title}, at its provider's default reasoning,"
    return f"{model.title}, at reasoning = {effort},"
