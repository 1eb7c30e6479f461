"""Check the assumptions on which a verdict rests, cell by cell."""

import math
from collections import Counter
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...records import Flag
from .contrasts import MOST_MISSING
from .effects import LEAST_ACCURACY
from .frames import CELL, in_every_cell
from .intervals import Rows
from .tables import Fields, grouped, names, ratio

MOST_FLAGGED = 0.05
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
LINES = Flaw(
    f"over {MOST_MISSING:.0%} of one speaker's lines are missing or were declined",
    "The columns `flag` and `seat` of answers.csv say why, and whose. Reword the question or the brief.",
)
UNANSWERED = Flaw(
    f"over {MOST_MISSING:.0%} of the answers to the question are missing, or give no number",
    "Read them in answers.csv. If they were cut off, run the study again. For a rating, give the question a scale.",
)
SCALES = Flaw(
    "the answers to the question seem to be on more than one scale",
    "Give the question a scale, such as scale = [0, 100], so that other answers are asked again.",
)
REMEDIES = dict([MIXED, CONTEXT, REPLIES, SUMS, SELECTION, LINES, UNANSWERED, SCALES])


def quality(runs: pd.DataFrame, games: pd.DataFrame, answers: pd.DataFrame) -> pd.DataFrame:
    """Check every planned cell. A game or a call that serves several cells is counted in the first of them only."""
    named = Counter(setting for setting, _ in set(chain(*runs.settings)))
    runs = runs.assign(mixed=[any(named[setting] > 1 for setting, _ in each) for each in runs.settings])
    answers = in_every_cell(answers.assign(missing=answers.text.isna()))
    answers["speaker_missing"] = answers.groupby([*CELL, "ask", "seat"]).missing.transform("mean")
    frames = (runs, games, in_every_cell(games), answers)
    parts = [(grouped(frame, CELL), Rows.of(frame.head(0))) for frame in frames]
    rows = [
        dict(zip(CELL, cell, strict=True), **_cell(*(groups.get(cell, empty) for groups, empty in parts)))
        for cell in parts[0][0] | parts[2][0]
    ]
    return pd.DataFrame(rows).astype(games.dtypes[CELL].to_dict()).sort_values(CELL, ignore_index=True)


def with_flaws(answers: pd.DataFrame) -> pd.DataFrame:
    """Mark the answers to a question as not valid where too many are missing, or where their scales are mixed.

    The mark stays on whatever rows a user then selects, so a filter cannot hide what is missing.
    """
    by_question = answers.groupby(["model", "ask"]).number
    rating = by_question.transform("count") >= by_question.transform("size") / 2
    missing = answers.text.isna() | (rating & answers.number.isna())
    unanswered = missing.groupby([answers[key] for key in (*CELL, "ask")]).transform("mean") > MOST_MISSING
    mixed = rating & ~answers.scaled & by_question.transform(_mixed).astype(bool)
    flaw = np.select(
        [~answers.valid, unanswered, mixed], [answers.flaw, UNANSWERED.finding, SCALES.finding], ""
    )
    return answers.assign(valid=answers.valid & (flaw == ""), flaw=flaw)


def _mixed(numbers: "pd.Series[float]") -> bool:
    """Whether fractions stand beside larger numbers, or a number lies beyond the power of ten that holds most."""
    top = 10 ** np.ceil(np.log10(np.fmax(1, numbers.quantile(0.75))))
    return bool(numbers.max() > top or (top > 1 and numbers.between(0, 1, inclusive="neither").any()))


def _cell(runs: Rows, own: Rows, used: Rows, answers: Rows) -> Fields:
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
        LINES: (answers[answers.heard_by != "nobody"].speaker_missing > MOST_MISSING).any(),
        SUMS: accuracy < LEAST_ACCURACY and used.generated.all(),
        SELECTION: runs.complete.any() and len(stalls) > MOST_STALLED * runs.begun.sum(),
    }
    flaw = next((flaw for flaw, fails in checks.items() if fails), Flaw("", ""))
    return {
        "decisions": own.decisions.sum(),
        "invalid": own.invalid.sum(),
        "retries": runs.retries.sum(),
        "incomplete_runs": (~runs.complete).sum(),
        "valid": bool(used.decisions.sum()) and not flaw.finding,
        "study": names(runs.study) or names(used.study),
        "source": names(runs.source) or names(used.source),
        "answers": own.answers.sum(),
        "invalid_answers": own.invalid_answers.sum(),
        "calls": runs.calls.sum(),
        "usd": math.fsum(runs.usd) if runs.calls.any() and not runs.unpriced.any() else math.nan,
        "served": names(chain(*runs.served)),
        "rerouted": runs.rerouted.sum(),
        "accuracy": accuracy,
        "false_approvals": own.false_approvals.sum(),
        "begun_runs": runs.begun.sum(),
        "stalled_runs": len(stalls),
        "cut_runs": stalls.count("context"),
        "questions": len(answers),
        "unanswered": answers.missing.sum(),
        "declined": (answers.flag == Flag.DECLINED).sum(),
        "flaw": flaw.finding,
        "remedy": flaw.remedy,
    }
