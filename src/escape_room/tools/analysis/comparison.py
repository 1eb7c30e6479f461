"""Choose which models, variants or studies to compare, and bring their games together."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import pandas as pd

from ...errors import EscapeRoomError
from ..store.design import Design
from ..store.reading import choose
from . import designs
from .differences import Pair, compared
from .frames import CELL
from .results import Results

RULES = ("rules", "puzzles", "solve")  # the keys of a design that set what a model can win
SETTINGS = (*RULES, "memory", "prompt", "system", "briefing", "asks")


class Entrant(NamedTuple):
    """One model of a comparison."""

    results: Results
    model: str  # its name in those results

    @property
    def design(self) -> Design:
        """The design of its longest runs."""
        return max(self.results._designs[self.model].values(), key=lambda each: each.games)


class Lineup(NamedTuple):
    """The models of a comparison by their names, and the pairs that were asked for."""

    entrants: dict[str, Entrant]
    pairs: list[Pair]

    @property
    def games(self) -> pd.DataFrame:
        """All their games, under their names in the comparison."""
        parts = [
            each.results._every[each.results._every.model == each.model].assign(model=name)
            for name, each in self.entrants.items()
        ]
        return pd.concat(parts, ignore_index=True).astype(dict.fromkeys(CELL, "category"))

    def differences(self) -> pd.DataFrame:
        """Compare the pairs in all things. Without any, compare each model with each other in the stakes."""
        if self.pairs:
            return compared(self.games, self.pairs)
        return compared(self.games, list(combinations(self.entrants, 2)), effects=())

    def differing(self, keys: Sequence[str]) -> list[str]:
        """List those of these settings in which two models that are compared differ."""
        own = {name: each.design for name, each in self.entrants.items()}
        pairs = self.pairs or list(combinations(own, 2))
        return [key for key in keys if any(getattr(own[a], key) != getattr(own[b], key) for a, b in pairs)]


def within(results: Results, names: Sequence[str] = ()) -> Lineup:
    """Line up the two models or studies named, or else the two that there are, or else variants along each swept key.

    Of two studies, each name is first looked for in its own.
    """
    studies = results._asked
    models = list(results._own_models.model)
    if names:
        own = results.models.set_index(["study", "name"]).model
        first, second = names
        names = [own.get((studies[0], first), first), own.get((studies[-1], second), second)]
    elif len(studies) == 2:
        names = studies
    elif len(models) == 2 and not results._reworded:
        names = models
    if names:
        pairs = _pairs(_named(results, names[0]), _named(results, names[1]))
    else:
        variants = dict.fromkeys(results._reworded + designs.swept_pairs(results._every))
        pairs = [pair for pair in variants if pair[0] in models]
    shown = [model for pair in pairs for model in pair] or models
    return Lineup({model: Entrant(results, model) for model in shown}, pairs)


def between(first: Results, second: Results) -> Lineup:
    """Line up the models of two results. A name that both have is marked with its study."""
    marks = [first.name, second.name] if first.name != second.name else ["first", "second"]
    twice = set(first.models.model) & set(second.models.model)
    entrants = {}
    sides = []
    for results, mark in zip((first, second), marks, strict=True):
        own = results._own_models
        side = {}
        for model, name in zip(own.model, own.name if own.name.is_unique else own.model, strict=True):
            side[name] = f"{model} ({mark})" if model in twice else model
            entrants[side[name]] = Entrant(results, model)
        sides.append(side)
    pairs = _pairs(*sides)
    return Lineup({name: entrants[name] for pair in pairs for name in pair}, pairs)


def _named(results: Results, name: str) -> dict[str, str]:
    """The models that a name stands for, under the names that they have in their own studies."""
    models = results.models
    name = choose("model or study", name, [*models.model, *models.study])
    chosen = models[models["model" if name in set(models.model) else "study"] == name]
    return dict(zip(chosen.name, chosen.model, strict=True))


def _pairs(first: dict[str, str], second: dict[str, str]) -> list[Pair]:
    only_two = len(first) == len(second) == 1
    pairs = [(first[one], second[other]) for one in first for other in second if one == other or only_two]
    if not pairs:
        raise EscapeRoomError(
            f"The two have no model in common. Name one of {', '.join(first.values())}, and one of "
            f"{', '.join(second.values())} (with the command: --models A B)."
        )
    if any(one == other for one, other in pairs):
        raise EscapeRoomError(f"{pairs[0][0]} would be compared with itself. Name two models or studies.")
    return pairs
