"""Play offline agents in memory, for populations too large to be worth a journal each."""

from collections.abc import Iterable, Sequence

import pandas as pd

from ...errors import EscapeRoomError
from ..analysis.frames import Recorded
from ..analysis.results import Part, Results
from ..study import layout
from ..study.description import Study

NAME = "simulation"


def play(cells: Sequence[layout.Cell], quick: bool = False) -> pd.DataFrame:
    """Play these cells, of a `quick` study or not, and return their games as in `Results.games`."""
    recorded = (
        Recorded(NAME, cell.labels, run.id, run.replicate, cell.design, run.play_offline(), quick=quick)
        for cell in cells
        for run in cell.runs()
    )
    return Results(NAME, [Part(NAME, None, [cell.model for cell in cells], recorded)]).games


def population(
    models: object, conditions: Iterable[str], runs: int = 300, anchor_games: int = 1500, seed: int = 0
) -> pd.DataFrame:
    """Play a large study of offline agents, and return its games as in `Results.games`. Nothing is written."""
    study = Study(
        name=NAME, models=models, conditions=list(conditions), runs=runs, anchor_games=anchor_games, seed=seed
    )
    for model in map(layout.seated, study.models):
        if model.live:
            raise EscapeRoomError(f"{model.model} is a live model. Name an offline one, such as sim:gpt-5.1.")
    return play(layout.cells(study))
