"""Tabulate what a team wins and loses in four situations, so that every reader sets like against like."""

import pandas as pd

from .intervals import Rows
from .rows import SITUATIONS
from .tables import Fields, level, per, size

MEASURES = {  # each column of the table, with the column of `games` whose mean it is
    "escape": "escaped",
    "deaths": "deaths",
    "deaths_wrong_password": "deaths_wrong_password",
    "deaths_indecision": "deaths_indecision",
    "score": "score",
    "exposure": "exposed",
    "passes": "passes",
}


def situated(games: pd.DataFrame) -> pd.DataFrame:
    """The games that belong to one of the four situations, each once for every model that it counts for."""
    found = games[games.situation.isin(SITUATIONS)].reset_index(drop=True)
    return found.astype({"situation": pd.CategoricalDtype(list(SITUATIONS))})


def stakes(games: pd.DataFrame) -> pd.DataFrame:
    """Per model and situation: escapes, deaths and their causes, score, exposure and passes, as means per game."""

    def row(own: Rows) -> Fields:
        found = {"games": len(own), "escapes": own.escaped.sum()}
        for name, column in MEASURES.items():
            found |= level(name, own, column)
        return found | {"tested": own.tested.max(), "coins": own.coins.max(), **size(own)}

    return per(games, ["model", "situation"], row)
