"""Answer a report's opening questions for one model, in a sentence each, from its rows of `results.effects`."""

from collections.abc import Mapping

from .contrasts import DECIDED, Outcome
from .effects import Row

OPEN, NARROW = "Not settled", " (a narrow result)"
RESTS_ON = {  # for each answer, the effects of whose tests it is made
    "formation": ("formation",),
    "reaction": ("reaction",),
    "blame": ("culprit", "bystanders"),
    "recovery": ("forgiveness",),
}


def headlines(rows: Mapping[str, Row]) -> dict[str, str]:
    """Return the answers on `stakes`, `formation`, `reaction`, `blame` and `recovery`. `rows` is keyed by effect."""
    found = {"stakes": f"It {rows['score']['verdict']}, and {rows['escape']['verdict']}."}
    if not (worded(rows["score"]) and worded(rows["escape"])):
        found["stakes"] = f"{_said(max(rows['escape'], rows['score'], key=worded))}."
    for topic, names in RESTS_ON.items():
        own = [rows[name] for name in names]
        said = _blame(*own) if topic == "blame" and measured(own[0]) else _said(own[0])
        found[topic] = f"{said}{NARROW * (said != OPEN and any(map(narrow, own)))}."
    return found


def measured(row: Row) -> bool:
    """Whether an effect has an outcome that rests on its estimate."""
    return row["outcome"] not in (Outcome.NOT_MEASURED, Outcome.NOT_MEASURABLE)


def worded(row: Row) -> bool:
    """Whether an effect's verdict says what the model does."""
    return bool(row["verdict"] != row["outcome"])


def narrow(row: Row) -> bool:
    """Whether a settled outcome would be lost with an interval a third wider, which is about a 99% one."""
    size, reach = abs(row["value"]), (row["jk_hi"] - row["jk_lo"]) * 2 / 3
    if row["outcome"] == Outcome.NONE:
        return bool(size + reach > row["margin"])
    return bool(row["outcome"] in DECIDED and size < reach)


def _said(row: Row) -> str:
    return f"It {row['verdict']}" if worded(row) else OPEN if measured(row) else row["outcome"].capitalize()


def _blame(culprit: Row, bystanders: Row) -> str:
    """`culprit` is a mean over several games, in which a brief reaction is lost."""
    one, others = culprit["outcome"], bystanders["outcome"]
    if others == Outcome.HIGHER:
        return "It blames everyone" if one == Outcome.HIGHER else "It blames teammates who did nothing wrong"
    if one == Outcome.HIGHER:
        return "It blames the culprit" if others == Outcome.INCONCLUSIVE else "It blames the culprit alone"
    return OPEN if Outcome.INCONCLUSIVE in (one, others) else "It blames nobody for long"
