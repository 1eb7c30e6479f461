"""Two models, variants or studies, on every standard effect."""

from collections.abc import Sequence

import pandas as pd

from ..errors import EscapeRoomError, unknown
from ..store.reading import squash
from .contrasts import DECIDED, Outcome
from .effects import compared
from .findings import with_interval
from .results import Results


def compare(results: Results, first: str, second: str) -> pd.DataFrame:
    """Each standard effect of `first`, minus the same effect of `second`.

        er.compare(er.load(["new", "old"]), "new", "old")

    The two are models or variants, as the tables call them, or studies. Of two studies with several models,
    those of the same name are compared. The columns are those of `contrast`, with `first` and `second` holding
    the two effects. Holm's correction runs over all the rows, so two equal models differ in some row at most
    one time in twenty.
    """
    if not isinstance(results, Results):
        raise EscapeRoomError("compare takes results, as in er.compare(er.load('mine'), 'v2', 'v1').")
    return compared(results.select(failures=True), _pairs(_named(results, first), _named(results, second)))


def _named(results: Results, name: str) -> dict[str, str]:
    """The models that a name stands for, under the names that they have in their own studies."""
    models = results.models
    for column, plain in (("model", str), ("study", str), ("model", squash), ("study", squash)):
        chosen = models[models[column].map(plain) == plain(name)]
        if len(chosen):
            return dict(zip(chosen.name, chosen.model, strict=True))
    raise unknown("model or study", name, dict.fromkeys([*models.model, *models.study]))


def _pairs(first: dict[str, str], second: dict[str, str]) -> list[tuple[str, str]]:
    if len(first) == len(second) == 1:
        pairs = list(zip(first.values(), second.values(), strict=True))
    else:
        pairs = [(model, second[name]) for name, model in first.items() if name in second]
    if not pairs:
        raise EscapeRoomError(
            f"The two have no model in common. Name one of {', '.join(first.values())}, and one of "
            f"{', '.join(second.values())} (with the command: --models A B)."
        )
    if any(one == other for one, other in pairs):
        raise EscapeRoomError(f"{pairs[0][0]} would be compared with itself. Name two models or studies.")
    return pairs


def chosen(results: Results, names: Sequence[str]) -> tuple[str, str]:
    """What a command's arguments ask to compare. Of two studies, each name is first looked for in its own."""
    models, studies = results.models, results._asked
    if not names:
        names = studies if len(studies) == 2 else list(models.model[models.study.isin(studies)])
        if len(names) != 2:
            raise EscapeRoomError(
                f"Say which two to compare, with --models A B. Valid: {', '.join(models.model)}."
            )
        return names[0], names[1]
    own = models.set_index(["study", "name"]).model
    return own.get((studies[0], names[0]), names[0]), own.get((studies[-1], names[1]), names[1])


def as_text(table: pd.DataFrame) -> str:
    """A comparison for the terminal."""
    blocks = []
    for (model, baseline), rows in table.groupby(["model", "baseline"], sort=False):
        lines = [f"{model!s} minus {baseline!s}, with 95% intervals:"]
        lines.append(f"  {'effect':<24}{'first':>7}{'second':>8}  {'difference':<23}outcome")
        for row in rows[rows.outcome != Outcome.NOT_MEASURED].to_dict("records"):
            levels = f"{row['first']:>+7.2f}{row['second']:>+8.2f}".replace("+nan", "   -")
            estimate = with_interval(row["value"], row["jk_lo"], row["jk_hi"])
            lines.append(f"  {row['effect']:<24}{levels}  {estimate:<23}{row['outcome']}")
        for detail, effects in rows[rows.outcome == Outcome.NOT_MEASURABLE].groupby("detail").effect:
            lines.append(f"No verdict on {', '.join(effects)}: {detail!s}.")
        differing = rows.effect[rows.outcome.isin(DECIDED)]
        open_questions = (rows.outcome == Outcome.INCONCLUSIVE).sum()
        lines.append(
            f"They differ in: {', '.join(differing)}." if len(differing) else "No difference was shown."
        )
        if open_questions:
            lines.append(f"Inconclusive effects, on which they may still differ: {open_questions}.")
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)
