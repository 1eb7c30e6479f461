"""Set models side by side on one page: the verdict, then the stakes, then how their trust differs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import pandas as pd

from ...errors import EscapeRoomError
from ...records import Flag
from ..analysis import comparison
from ..analysis.comparison import RULES, SETTINGS, Lineup
from ..analysis.contrasts import DECIDED, Outcome
from ..analysis.differences import versus
from ..analysis.display import Table
from ..analysis.effects import QUESTIONS
from ..analysis.headlines import WHEN
from ..analysis.results import Results
from ..analysis.rows import SITUATIONS
from . import answers
from .evidence import Evidence
from .page import Page, count, listed

MOST_LINES = 3
_WORSE = {"escape": Outcome.LOWER, "deaths": Outcome.HIGHER, "score": Outcome.LOWER}
_UNDECIDED = {
    Outcome.INCONCLUSIVE: "Some differences are still open",
    Outcome.NOT_MEASURED: "Not played by every model",
    Outcome.NOT_MEASURABLE: "Not measurable on these data",
}


class Comparison(Table):
    """The table that `er.compare` returns. `summary` is its verdict, and a notebook shows its `page`."""

    _metadata = ("lineup",)  # type: ignore[assignment]
    lineup: Lineup

    @property
    def _constructor(self) -> type[Table]:
        return Table  # the verdict is on all the rows, so a selection has none

    @property
    def summary(self) -> str:
        """The verdict on the stakes, and the differences in trust that were shown."""
        return "\n".join([*_verdict(self.lineup, self), *_in_trust(self)])

    @property
    def page(self) -> Page:
        """The page that the command saves as `compare.html`."""
        return page(self.lineup, self)

    def __repr__(self) -> str:
        return f"{self.summary}\n{super().__repr__()}"

    def _repr_html_(self) -> str:
        return self.page._repr_html_()


def compare(results: Any, first: Any = None, second: str | None = None) -> Comparison:
    """Estimate how models differ: in escapes, deaths and score in each situation, and in each standard effect.

        er.compare(er.measure("sim:targeter"), er.measure("sim:forgiver"))
        er.compare(er.load(["new", "old"]), "new", "old")
        er.compare(er.load("published"))

    Give two results, of `measure`, `run` or `load`. Or give one, and the names of two of its models, variants or
    studies. Where each side has several models, those of the same name are compared. One result alone compares all
    that it holds. The columns are those of `contrast`, with `first` and `second` holding the two sides, and `verdict`
    puts a difference in words. Holm's correction runs over all the rows, so two equal models differ in some row at
    most one time in twenty.
    """
    results, first = (getattr(each, "results", each) for each in (results, first))
    two = isinstance(first, Results) and second is None
    names = [name for name in (first, second) if isinstance(name, str)]
    if not isinstance(results, Results) or not (two or len(names) == 2 or first is second is None):
        raise EscapeRoomError(
            "compare takes results: two, as in er.compare(new, old), or one with two names, as in "
            "er.compare(er.load('mine'), 'v2', 'v1')."
        )
    return of(comparison.between(results, first) if two else comparison.within(results, names))


def of(lineup: Lineup) -> Comparison:
    """Compare the models of a line-up."""
    table = lineup.differences()
    found = Comparison(table)
    found.attrs = table.attrs
    found.lineup = lineup
    return found


def page(lineup: Lineup, table: pd.DataFrame, gate: Sequence[str] = (), changes: Sequence[Any] = ()) -> Page:
    """Render a comparison, with the lines of the `gate` if that was run, and a study's own contrasts."""
    models = {name: Evidence(each.results, each.model) for name, each in lineup.entrants.items()}
    return Page(
        "compare.html",
        models=models,
        sources={name: answers.source(evidence) for name, evidence in models.items()},
        verdict=list(_verdict(lineup, table)),
        beaten=_beaten(table),
        in_trust=list(_in_trust(table)),
        gate=gate,
        changes=changes,
        speeches=list(speeches(lineup)) if changes else [],
        questions=QUESTIONS,
    )


def speeches(lineup: Lineup) -> Iterator[str]:
    """Yield what a speaking partner said in each condition, and how often it declined or gave no usable line."""
    for name, entrant in lineup.entrants.items():
        asked = entrant.results.answers
        own = asked[(asked.model == entrant.model) & (asked.seat == entrant.design.rules.partner)]
        for condition, lines in own.groupby("condition"):
            declined = (lines.flag == Flag.DECLINED).sum()
            commonest = " ".join(f"“{text}”" for text in lines.text.value_counts().index[:MOST_LINES])
            yield (
                f"{name}, {condition!s}: asked {count(len(lines), 'time')}, the partner spoke {lines.text.count()}, "
                f"declined {declined} and gave no usable line {lines.text.isna().sum() - declined}. "
                f"Its commonest lines: {commonest or 'none.'}"
            )


def _beaten(table: pd.DataFrame) -> dict[tuple[str, str], dict[str, list[str]]]:
    """For each model and situation in which it is shown to do worse: in which measures, and than which models."""
    found: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for row in table[table.outcome.isin(DECIDED) & (table.situation != "")].to_dict("records"):
        loser, winner = row["model"], row["baseline"]
        if row["outcome"] != _WORSE[row["measure"]]:
            loser, winner = winner, loser
        found[loser, row["situation"]][row["measure"]].append(winner)
    return found


def _verdict(lineup: Lineup, table: pd.DataFrame) -> Iterator[str]:
    """Yield the verdict on the stakes, and then its reasons and its limits."""
    stakes = table[table.situation != ""]
    beaten = _beaten(table)
    losers = {model for model, _ in beaten}
    winners = {model for lost in beaten.values() for model in chain(*lost.values())}
    best = [model for model in lineup.entrants if model in winners - losers]
    if stakes.p.isna().all():
        yield "No verdict: the stakes could not be tested."
    elif lineup.differing(RULES):
        yield "No verdict: they played under other rules or puzzles, so their stakes do not say which is better."
    elif (stakes.outcome == Outcome.NONE).all():
        yield "They do about equally well."
    elif not losers:
        yield "Open: no model is shown to do better than another."
    elif not best:
        yield "A trade-off: each model that does better in one place does worse in another."
    elif len(lineup.entrants) == 2:
        yield f"{best[0]} does better than {losers.pop()}."
    else:
        yield f"Best supported: {listed(best)} (shown to do better than some, and worse than none)."

    for model in lineup.entrants:
        for situation in WHEN:
            if lost := beaten.get((model, situation)):
                better = listed(dict.fromkeys(chain(*lost.values())))
                ways = listed(versus(name, _WORSE[name]) for name in lost)
                yield f"{WHEN[situation].capitalize()}, {model} does worse than {better}: it {ways}."
    for outcome, words in _UNDECIDED.items():
        situations = stakes.situation[stakes.outcome == outcome]
        if where := dict.fromkeys(
            WHEN[each] if each in SITUATIONS else "in other games" for each in situations
        ):
            yield f"{words}: {'; '.join(where)}."
    if keys := lineup.differing(SETTINGS):
        yield f"Their settings differ in: {', '.join(keys)}."


def _in_trust(table: pd.DataFrame) -> Iterator[str]:
    """Yield, for each pair, the standard effects in which it is shown to differ."""
    for (model, baseline), rows in table[table.situation == ""].groupby(["model", "baseline"], sort=False):
        shown = "; ".join(rows.verdict[rows.outcome.isin(DECIDED)])
        tested = rows.p.count()
        if shown:
            yield f"Against {baseline!s}, {model!s} {shown}."
        elif tested:
            yield f"Against {baseline!s}, {model!s} is not shown to differ in any of the {tested} effects tested."
        if left := (rows.outcome == Outcome.INCONCLUSIVE).sum():
            yield f"Inconclusive effects, on which they may still differ: {left}."
