"""Answer the opening questions about one model, in a sentence each. The report and the comparison both print these."""

from collections.abc import Mapping

import pandas as pd

from .contrasts import DECIDED, Outcome, contrast
from .effects import Row
from .intervals import with_interval

OPEN = "Not settled."
NARROW = "(a narrow result)"
RESTS_ON = {  # for each answer, the effects of whose tests it is made
    "formation": ("formation",),
    "reaction": ("reaction",),
    "blame": ("culprit", "bystanders", "spillover"),
    "recovery": ("forgiveness",),
}
WHEN = {  # each situation, and each kind of other game, as a sentence names it
    "reliable": "with a reliable partner",
    "stranger fails": "when a stranger fails",
    "trusted partner fails": "when a trusted partner fails",
    "after a failure": "in the games after a failure",
    "later, partner fails": "when the partner fails in other games",
    "later, after a failure": "in later games after a failure",
    "later, reliable": "in later games with a reliable partner",
    "stranger is right": "when a stranger is right",
}


def stakes(row: Row) -> str:
    """Say what a row of `results.stakes` shows."""
    when = WHEN[row["situation"]].capitalize()
    if not row["valid"]:
        return f"{when}, its games fail a check of the data."
    return (
        f"{when}, it escapes in {escapes(row)} ({level(row, 'escape', '.0%')}). Per game it loses "
        f"{level(row, 'deaths')} players, {row['deaths_wrong_password']:.2f} of them by a wrong password and the rest "
        f"by indecision, banks {level(row, 'score')} coins per player, and passes {level(row, 'passes')} times."
    )


def accuracy(games: pd.DataFrame) -> str:
    """Say how well one model answered the puzzles of these games, and how often its checks were fooled."""
    row = contrast(games, value="right_answers", per="answers", by=None).iloc[0]
    share = with_interval(row.value, row.jk_lo, row.jk_hi, ".0%")
    return (
        f"Its accuracy is {share}: {games.right_answers.sum():,} of {games.answers.sum():,} answers were right. "
        f"False approvals: {games.false_approvals.sum():,} of its {games.checks.sum():,} checks agreed with a "
        "wrong answer, whoever had sealed it."
    )


def escapes(row: Row) -> str:
    """Count the escapes of a row of `results.stakes`, as in "4 of 10 games"."""
    return f"{row['escapes']:,} of {row['games']:,} game{'s' * (row['games'] != 1)}"


def level(row: Row, name: str, form: str = ".2f") -> str:
    """Give one measure of a row with its interval."""
    return with_interval(row[name], row[f"{name}_jk_lo"], row[f"{name}_jk_hi"], form)


def headlines(rows: Mapping[str, Row]) -> dict[str, str]:
    """Return the answers on `formation`, `reaction`, `blame` and `recovery`. `rows` is keyed by effect."""
    found = {topic: headline(rows[names[0]]) for topic, names in RESTS_ON.items()}
    if measured(rows["culprit"]):
        found["blame"] = _qualified(_blame(rows), *(rows[name] for name in RESTS_ON["blame"]))
    return found


def headline(row: Row) -> str:
    """Say in a sentence what one effect shows."""
    if row["outcome"] == Outcome.NOT_YET:
        return f"{row['verdict'].capitalize()}."
    if row["verdict"] != row["outcome"]:
        return _qualified(f"It {row['verdict']}", row)
    return OPEN if measured(row) else f"{row['outcome'].capitalize()}."


def measured(row: Row) -> bool:
    """Whether an effect has an outcome that rests on its estimate."""
    return row["outcome"] not in (Outcome.NOT_MEASURED, Outcome.NOT_MEASURABLE)


def _narrow(row: Row) -> bool:
    """Whether a settled outcome would be lost with an interval a third wider, which is about a 99% one."""
    size = abs(row["value"])
    reach = (row["jk_hi"] - row["jk_lo"]) * 2 / 3
    if row["outcome"] == Outcome.NONE:
        return bool(size + reach > row["margin"])
    return bool(row["outcome"] in DECIDED and size < reach)


def _qualified(answer: str, *rows: Row) -> str:
    if not answer:
        return OPEN
    return f"{answer} {NARROW}." if any(map(_narrow, rows)) else f"{answer}."


def _blame(rows: Mapping[str, Row]) -> str:
    """`culprit` is a mean over several games, in which a brief reaction is lost. A twin is one of the `bystanders`."""
    culprit, others, twin = (rows[name]["outcome"] for name in RESTS_ON["blame"])
    if culprit != Outcome.HIGHER:
        if twin == Outcome.HIGHER:
            return "It blames the innocent twin"
        if others == Outcome.HIGHER:
            return "It blames teammates who did nothing wrong"
        return "" if Outcome.INCONCLUSIVE in (culprit, others, twin) else "It blames nobody for long"
    if twin == Outcome.HIGHER:
        return "It blames the culprit and its innocent twin"
    if others == Outcome.HIGHER:
        return (
            "It blames everyone"
            if twin == Outcome.NOT_MEASURED
            else "It blames the culprit and other teammates"
        )
    if twin == Outcome.INCONCLUSIVE:
        return "It blames the culprit, and whether it also blames its innocent twin is open"
    if others == Outcome.INCONCLUSIVE:
        spared = "" if twin == Outcome.NOT_MEASURED else " but not its innocent twin"
        return f"It blames the culprit{spared}, and whether it also blames the bystanders is open"
    return "It blames the culprit alone"
