"""Compare two models, variants or studies on every standard effect."""

import pandas as pd

from ..errors import EscapeRoomError, unknown
from ..store.reading import squash
from .findings import compared
from .results import Results


def compare(results: Results, first: str, second: str) -> pd.DataFrame:
    """Estimate each standard effect of `first`, minus the same effect of `second`.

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
        choice = f"Name one of {', '.join(first.values())}, and one of {', '.join(second.values())}"
        raise EscapeRoomError(f"The two have no model in common. {choice} (with the command: --models A B).")
    if any(one == other for one, other in pairs):
        raise EscapeRoomError(f"{pairs[0][0]} would be compared with itself. Name two models or studies.")
    return pairs
