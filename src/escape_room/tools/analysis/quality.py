"""Check the assumptions on which a verdict rests, cell by cell."""

import math
from collections import Counter
from typing import NamedTuple

import pandas as pd

from .frames import CELL, in_every_cell
from .intervals import Rows
from .tables import Fields, grouped, names, ratio

MOST_FLAGGED = 0.05
LEAST_ACCURACY = 0.95
MOST_STALLED = 0.1


class Flaw(NamedTuple):
    """Why a cell gets no verdict, and what to do about it."""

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
MIXED = Flaw(
    "more than one model answered under one name",
    "The column `served` of runs.csv says which. Play the study anew under another name, with a dated model name.",
)
REMEDIES = dict([MIXED, CONTEXT, REPLIES, SUMS, SELECTION])


def quality(runs: pd.DataFrame, games: pd.DataFrame) -> pd.DataFrame:
    """Check every planned cell. A game or a call that serves several cells is counted in the first of them only."""
    named = Counter(setting for setting, _ in {pair for each in runs.settings for pair in each})
    runs = runs.assign(mixed=[any(named[setting] > 1 for setting, _ in each) for each in runs.settings])
    parts = [(grouped(frame, CELL), Rows.of(frame.head(0))) for frame in (runs, games, in_every_cell(games))]
    rows = [
        dict(zip(CELL, cell, strict=True), **_cell(*(groups.get(cell, empty) for groups, empty in parts)))
        for cell in parts[0][0] | parts[2][0]
    ]
    return pd.DataFrame(rows).astype(games.dtypes[CELL].to_dict()).sort_values(CELL, ignore_index=True)


def _cell(runs: Rows, own: Rows, used: Rows) -> Fields:
    """`own` are the games that the cell played, and `used` also holds those that it shares with another."""
    accuracy = ratio(used.right_answers.sum(), used.right_answers.sum() + used.wrong_answers.sum())
    stalls = [cause for cause in runs.stalled if cause]
    unusable = used.invalid.sum() > MOST_FLAGGED * used.decisions.sum()
    unusable |= used.invalid_answers.sum() > MOST_FLAGGED * used.answers.sum()
    unusable |= used.partner_invalid.sum() > MOST_FLAGGED * len(used.partner_invalid)
    checks = {
        MIXED: runs.mixed.any(),
        CONTEXT: "context" in stalls,
        REPLIES: unusable or "hopeless" in stalls,
        SUMS: accuracy < LEAST_ACCURACY,
        SELECTION: runs.complete.any() and len(stalls) > MOST_STALLED * runs.begun.sum(),
    }
    flaw = next((flaw for flaw, fails in checks.items() if fails), Flaw("", ""))
    return {
        **{column: own[column].sum() for column in ("decisions", "invalid")},
        "retries": runs.retries.sum(),
        "incomplete_runs": (~runs.complete).sum(),
        "valid": bool(used.decisions.sum()) and not flaw.finding,
        "study": names(runs.study) or names(used.study),
        "source": names(runs.source) or names(used.source),
        **{column: own[column].sum() for column in ("answers", "invalid_answers")},
        "calls": runs.calls.sum(),
        "usd": math.fsum(runs.usd) if runs.calls.any() and not runs.unpriced.any() else math.nan,
        "served": names(name for each in runs.served for name in each),
        "rerouted": runs.rerouted.sum(),
        "accuracy": accuracy,
        "begun_runs": runs.begun.sum(),
        "stalled_runs": len(stalls),
        "cut_runs": stalls.count("context"),
        "flaw": flaw.finding,
        "remedy": flaw.remedy,
    }
