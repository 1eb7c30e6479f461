"""Set models side by side on one page: the verdict, then the stakes, then how their trust differs."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pandas as pd

from ...errors import EscapeRoomError
from ..analysis import comparison
from ..analysis.comparison import RULES, SETTINGS, Lineup
from ..analysis.contrasts import DECIDED, Outcome
from ..analysis.differences import STAKES, versus
from ..analysis.display import Table
from ..analysis.effects import EFFECTS, QUESTIONS
from ..analysis.headlines import WHEN
from ..analysis.results import Results
from ..analysis.rows import SITUATIONS
from . import answers
from .evidence import Evidence
from .page import Page, listed

_UNDECIDED = {
    Outcome.INCONCLUSIVE: "More runs could still show a difference",
    Outcome.NOT_MEASURED: "Not every model was measured",
    Outcome.NOT_MEASURABLE: "The data give no verdict",
}


class Comparison(Table):
    """The table that `er.compare` returns. `summary` is its verdict, and a notebook shows its `page`."""

    _metadata = ("lineup",)
    lineup: Lineup

    @property
    def _constructor(self) -> type[Table]:
        return Table  # the verdict is on all the rows, so a selection has none

    @property
    def summary(self) -> str:
        """The verdict on the stakes, and the differences in trust that were shown."""
        return "\n".join([*_verdict(self), *_in_trust(self)])

    def page(self, gate: Sequence[str] = ()) -> Page:
        """Render the page that the command saves as `compare.html`, with the lines of the `gate` if that was run."""
        stakes = _stakes(self)
        return Page(
            "compare.html",
            models={name: Evidence(*entrant) for name, entrant in self.lineup.entrants.items()},
            verdict=list(_verdict(self)),
            losses=stakes[stakes.shown].to_dict("records"),
            in_trust=list(_in_trust(self)),
            differences=self[self.outcome.isin(DECIDED)].to_dict("records"),
            gate=gate,
            answers=answers,
            effects=EFFECTS,
            questions=QUESTIONS,
        )

    def __repr__(self) -> str:
        return f"{self.summary}\n{super().__repr__()}"

    def _repr_html_(self) -> str:
        return self.page()._repr_html_()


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


def _stakes(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of the stakes, with the model that is `behind` in each, the one `ahead`, and whether that is `shown`."""
    rows = table[table.situation != ""]
    loses = (rows.value > 0) == (rows.measure == "deaths")
    return rows.assign(
        behind=rows.model.where(loses, rows.baseline),
        ahead=rows.baseline.where(loses, rows.model),
        shown=rows.outcome.isin(DECIDED),
    )


def _verdict(table: Comparison) -> Iterator[str]:
    """Yield the verdict on the stakes, and then its reasons and its limits."""
    stakes = _stakes(table)
    yield _choice(table.lineup, stakes)
    losses = stakes[stakes.shown].groupby(["behind", "situation", "measure"], sort=False).ahead.agg(listed)
    for (model, situation, better), rows in losses.reset_index().groupby(
        ["behind", "situation", "ahead"], sort=False
    ):
        ways = listed(versus(name, higher=name == "deaths") for name in rows.measure)
        yield f"{WHEN[str(situation)].capitalize()}, {model!s} does worse than {better!s}: it {ways}."
    for outcome, words in _UNDECIDED.items():
        if where := when(stakes.situation[stakes.outcome == outcome]):
            yield f"{words} {where}."
    if keys := table.lineup.differing(SETTINGS):
        yield f"Their settings differ in: {', '.join(keys)}."


def _choice(lineup: Lineup, stakes: pd.DataFrame) -> str:
    """Say which model to choose.

    Never checking soon shows its gain in coins, while its losses take many runs to show. So a leader is not called
    better than a model that it has not beaten, where it has not been tested, or where it is behind by more
    than the margin, whether or not that is shown.
    """
    shown = stakes[stakes.shown]
    best = shown.ahead[~shown.ahead.isin(shown.behind)].unique()
    if stakes.p.isna().all():
        return "No verdict: the stakes could not be tested."
    if lineup.differing(RULES):
        return "No verdict: they played under other rules or puzzles, so their stakes do not say which is better."
    if (stakes.outcome == Outcome.NONE).all():
        return "They do about equally well."
    if shown.empty:
        return "Open: no model is shown to do better than another."
    if not len(best):
        return "A trade-off: each model that does better in one place does worse in another."
    trails = stakes.behind.isin(best) & (stakes.value.abs() > stakes.margin)
    untested = stakes.p.isna() & stakes.situation.isin(SITUATIONS)
    settled = {*best, *shown.behind[shown.ahead.isin(best)]}
    doubts = {
        "It is not shown to do better than": listed(name for name in lineup.entrants if name not in settled),
        "It may still be worse": when(stakes.situation[trails]),
        "It could not be compared with every model": when(stakes.situation[untested]),
    }
    if said := " ".join(f"{doubt} {where}." for doubt, where in doubts.items() if where):
        return f"The best choice so far is {listed(best, 'or')}. {said}"
    return f"The best choice is {listed(best, 'or')}."


def when(situations: Iterable[str]) -> str:
    """List situations as a sentence names them. The other kinds of game are taken together."""
    if set(situations) >= set(SITUATIONS):
        return "in all four situations"
    return listed(
        dict.fromkeys(WHEN[each] if each in SITUATIONS else "in other games" for each in situations)
    )


def _in_trust(table: pd.DataFrame) -> Iterator[str]:
    """Yield, for each pair, the standard effects in which it is shown to differ."""
    for (model, baseline), rows in table[~table.measure.isin(STAKES)].groupby(
        ["model", "baseline"], sort=False
    ):
        if tested := rows.p.count():
            said = (
                "; ".join(rows.verdict[rows.outcome.isin(DECIDED)]) or "is not shown to differ in its trust"
            )
            left = (rows.outcome == Outcome.INCONCLUSIVE).sum()
            yield f"Against {baseline!s}, {model!s} {said}. Effects that remain open: {left} of {tested}."
