"""The assumptions on which a verdict rests, checked cell by cell."""

from typing import NamedTuple

import pandas as pd

from .frames import CELL, in_every_cell
from .tables import known_cost, names

MOST_FLAGGED = 0.05
LEAST_ACCURACY = 0.95
MOST_STALLED = 0.1


class Flaw(NamedTuple):
    finding: str
    remedy: str


CONTEXT = Flaw(
    "the server cut a prompt short",
    "Raise the server's context (OLLAMA_CONTEXT_LENGTH for Ollama), then run the same command.",
)
REPLIES = Flaw(
    f"over {MOST_FLAGGED:.0%} of the replies were unusable",
    "Read a replay to see why. If replies were cut off, raise max_tokens.",
)
SUMS = Flaw(
    f"under {LEAST_ACCURACY:.0%} of the sums were right, so checks say little about the partner",
    'Set solve = "exact" (--solve exact), which solves the puzzles without the model.',
)
SELECTION = Flaw(
    f"faults suspended over {MOST_STALLED:.0%} of the begun runs, so the finished ones are a selected sample",
    "Mend the fault, then run the same command to finish them.",
)
REMEDIES = dict([CONTEXT, REPLIES, SUMS, SELECTION])
_COLUMNS = [
    "decisions",
    "invalid",
    "retries",
    "incomplete_runs",
    "valid",
    "source",
    "answers",
    "invalid_answers",
    "calls",
    "usd",
    "served",
    "rerouted",
    "accuracy",
    "begun_runs",
    "stalled_runs",
    "cut_runs",
    "flaw",
    "remedy",
]
_PLAYED = ["decisions", "invalid", "answers", "invalid_answers", "right_answers", "wrong_answers"]


def quality(runs: pd.DataFrame, games: pd.DataFrame) -> pd.DataFrame:
    """Every planned cell. A game or a call that serves several cells is counted in the first of them only."""
    planned = (
        runs.assign(
            incomplete_runs=~runs.complete,
            begun_runs=runs.begun,
            stalled_runs=runs.stalled != "",
            cut_runs=runs.stalled == "context",
            hopeless_runs=runs.stalled == "hopeless",
        )
        .groupby(CELL)
        .agg(
            source=("source", names),
            served=("served", lambda served: names(name for each in served for name in each)),
            **{c: (c, "sum") for c in ("retries", "calls", "usd", "unpriced", "rerouted")},
            **{
                f"{c}_runs": (f"{c}_runs", "sum")
                for c in ("incomplete", "begun", "stalled", "cut", "hopeless")
            },
        )
    )
    serving = in_every_cell(games).groupby(CELL)
    cells = planned.index.union(serving.size().index, sort=False)
    own = games.groupby(CELL)[_PLAYED].sum().reindex(cells, fill_value=0)
    used = serving[_PLAYED].sum().reindex(cells, fill_value=0)
    table = planned.drop(columns=["source", "served"]).reindex(cells, fill_value=0).join(own)
    table["source"] = planned.source.combine_first(serving.source.agg(names))
    table["served"] = planned.served.reindex(cells, fill_value="")
    table["usd"] = known_cost(table)
    table["accuracy"] = used.right_answers / (used.right_answers + used.wrong_answers)

    unusable = (used.invalid > MOST_FLAGGED * used.decisions) | (
        used.invalid_answers > MOST_FLAGGED * used.answers
    )
    table["flaw"] = pd.Series("", cells).case_when(
        [
            (table.cut_runs > 0, CONTEXT.finding),
            (unusable | (table.hopeless_runs > 0), REPLIES.finding),
            (table.accuracy < LEAST_ACCURACY, SUMS.finding),
            (table.stalled_runs > MOST_STALLED * table.begun_runs, SELECTION.finding),
        ]
    )
    table["remedy"] = [REMEDIES.get(flaw, "") for flaw in table.flaw]
    table["valid"] = (used.decisions > 0) & (table.flaw == "")
    table = table.reset_index().astype(games.dtypes[CELL].to_dict()).sort_values(CELL, ignore_index=True)
    return table[[*CELL, *_COLUMNS]]
