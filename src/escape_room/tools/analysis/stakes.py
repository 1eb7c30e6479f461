"""Tabulate what a team wins and loses in four situations, so that every reader sets like against like."""

import pandas as pd

from .intervals import COINS, DEATHS, MOVES, SHARE, Rows
from .rows import SITUATIONS
from .tables import Fields, level, per, size

MEASURES = {  # each column of the table, with the column of `games` whose mean it is, and its scale
    "escape": ("escaped", SHARE),
    "deaths": ("deaths", DEATHS),
    "deaths_wrong_password": ("deaths_wrong_password", DEATHS),
    "deaths_indecision": ("deaths_indecision", DEATHS),
    "score": ("score", COINS),
    "exposure": ("exposed", SHARE),
    "passes": ("passes", MOVES),
}


def situated(games: pd.DataFrame) -> pd.DataFrame:
    """The games that belong to one of the four situations, each once for every model that it counts for."""
    found = games[games.situation.isin(SITUATIONS)].reset_index(drop=True)
    return found.astype({"situation": pd.CategoricalDtype(list(SITUATIONS))})


def stakes(games: pd.DataFrame) -> pd.DataFrame:
    """Per model and situation: escapes, deaths and their causes, score, exposure and passes, as means per game."""

    def row(own: Rows) -> Fields:
        found = {"games": len(own), "escapes": own.escaped.sum()}
        for name, (column, scale) in MEASURES.items():
            found |= level(name, scale, own, column)
        return found | {"tested": own.tested.max(), "coins": own.coins.max(), **size(own)}

    return per(games, ["model", "situation"], row)
