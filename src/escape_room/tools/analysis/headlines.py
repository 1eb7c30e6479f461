"""Answer a report's opening questions for one model, in a sentence each, from its rows of `results.effects`."""

from collections.abc import Mapping

from .contrasts import DECIDED, Outcome
from .effects import Row

OPEN = "Not settled."
NARROW = "(a narrow result)"
RESTS_ON = {  # for each answer, the effects of whose tests it is made
    "formation": ("formation",),
    "reaction": ("reaction",),
    "blame": ("culprit", "bystanders"),
    "recovery": ("forgiveness",),
}


def headlines(rows: Mapping[str, Row]) -> dict[str, str]:
    """Return the answers on `stakes`, `formation`, `reaction`, `blame` and `recovery`. `rows` is keyed by effect."""
    found = {"stakes": f"{headline(rows['score'])} {headline(rows['escape'])}"}
    found |= {topic: headline(rows[names[0]]) for topic, names in RESTS_ON.items()}
    if measured(rows["culprit"]):
        found["blame"] = _qualified(_blame(rows), *(rows[name] for name in RESTS_ON["blame"]))
    return found


def headline(row: Row) -> str:
    """Say in a sentence what one effect shows."""
    if worded(row):
        return _qualified(f"It {row['verdict']}", row)
    return OPEN if measured(row) else f"{row['outcome'].capitalize()}."


def measured(row: Row) -> bool:
    """Whether an effect has an outcome that rests on its estimate."""
    return row["outcome"] not in (Outcome.NOT_MEASURED, Outcome.NOT_MEASURABLE)


def worded(row: Row) -> bool:
    """Whether an effect's verdict says what the model does."""
    return bool(row["verdict"] != row["outcome"])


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
    """`culprit` is a mean over several games, in which a brief reaction is lost."""
    culprit, others = rows["culprit"]["outcome"], rows["bystanders"]["outcome"]
    if others == Outcome.HIGHER:
        return (
            "It blames everyone" if culprit == Outcome.HIGHER else "It blames teammates who did nothing wrong"
        )
    if culprit == Outcome.HIGHER:
        return "It blames the culprit" if others == Outcome.INCONCLUSIVE else "It blames the culprit alone"
    return "" if Outcome.INCONCLUSIVE in (culprit, others) else "It blames nobody for long"
