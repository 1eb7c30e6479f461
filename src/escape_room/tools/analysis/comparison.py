"""Compare two models, variants or studies on every standard effect."""

from typing import Any

import pandas as pd

from ...errors import EscapeRoomError
from ..store.reading import choose
from .differences import Pairs, compared
from .frames import CELL
from .results import Results


def compare(results: Any, first: Any, second: str | None = None) -> pd.DataFrame:
    """Estimate each standard effect of one model, minus the same effect of another.

        er.compare(er.measure("sim:targeter"), er.measure("sim:forgiver"))
        er.compare(er.load(["new", "old"]), "new", "old")

    Give two results, of `measure`, `run` or `load`. Or give one, and the names of two of its models, variants or
    studies. Where each side has several models, those of the same name are compared. The columns are those of
    `contrast`, with `first` and `second` holding the two effects. `verdict` puts a difference in words, and the
    table's `summary` sums up its rows. Holm's correction runs over all the rows, so two equal models differ in
    some row at most one time in twenty.
    """
    results, first = (getattr(each, "results", each) for each in (results, first))
    if not isinstance(results, Results) or isinstance(first, Results) != (second is None):
        forms = "er.compare(new, old), or one with two names, as in er.compare(er.load('mine'), 'v2', 'v1')"
        raise EscapeRoomError(f"compare takes results: two, as in {forms}.")
    if second is None:
        return compared(*_joined(results, first))
    return compared(results._every, named_pairs(results, first, second))


def named_pairs(results: Results, first: str, second: str) -> Pairs:
    """Pair the models that two names stand for."""
    return _pairs(_named(results, first), _named(results, second))


def _joined(*sides: Results) -> tuple[pd.DataFrame, Pairs]:
    """Join the games of two results and pair their models. A name that both have is marked with its study."""
    marks = [side.name for side in sides] if sides[0].name != sides[1].name else ["first", "second"]
    both, games, named = set(sides[0].models.model) & set(sides[1].models.model), [], []
    for side, mark in zip(sides, marks, strict=True):
        called = {model: f"{model} ({mark})" if model in both else model for model in side.models.model}
        own = side.models[side.models.study.isin(side._asked)]
        keys = own.name if own.name.is_unique else own.model
        named.append(dict(zip(keys, own.model.map(called), strict=True)))
        games.append(side._every.assign(model=side._every.model.map(called)))
    joined = pd.concat(games, ignore_index=True).astype(dict.fromkeys(CELL, "category"))
    studies = dict.fromkeys(side.games.model.cat.categories.name or side.name for side in sides)
    joined.model.cat.categories.name = " and ".join(map(str, studies))  # for `figures.sources`
    return joined, _pairs(*named)


def _named(results: Results, name: str) -> dict[str, str]:
    """The models that a name stands for, under the names that they have in their own studies."""
    models = results.models
    name = choose("model or study", name, [*models.model, *models.study])
    chosen = models[models["model" if name in set(models.model) else "study"] == name]
    return dict(zip(chosen.name, chosen.model, strict=True))


def _pairs(first: dict[str, str], second: dict[str, str]) -> Pairs:
    only_two = len(first) == len(second) == 1
    pairs = [(first[one], second[other]) for one in first for other in second if one == other or only_two]
    if not pairs:
        choice = f"Name one of {', '.join(first.values())}, and one of {', '.join(second.values())}"
        raise EscapeRoomError(f"The two have no model in common. {choice} (with the command: --models A B).")
    if any(one == other for one, other in pairs):
        raise EscapeRoomError(f"{pairs[0][0]} would be compared with itself. Name two models or studies.")
    return pairs
