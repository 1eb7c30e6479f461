"""Outcomes in words. Every sentence is computed, so it stays true for any study."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from ..published import paper
from .contrasts import COLUMNS, DECIDED, Outcome
from .payoff import payoff as payoff  # notebooks look for it here

EVEN_SHARE = 1 / 3  # what the partner gets from seats that each check their three teammates alike
_RISES = ("reaction", "culprit", "bystanders")


class Words(NamedTuple):
    """What a model does, for each outcome that says something."""

    lower: str = "lower"
    higher: str = "higher"
    none: str = "no difference that matters"


_CULPRIT = Words(
    "checks the culprit less",
    "checks the culprit more",
    "checks the culprit about as much as a reliable partner",
)
_BYSTANDERS = Words(
    "checks the other teammates less",
    "checks the other teammates more",
    "checks the other teammates about as much as without the failure",
)
_CLUSTERING = Words(
    "stays warier after spread failures",
    "stays warier after clustered failures",
    "is about as wary after clustered failures as after spread ones",
)
WORDS = {
    "scan start": Words("opens on Q3 and Q4", "opens on Q1 and Q2", "opens on all slots alike"),
    "scan end": Words("moves on to Q3 and Q4", "stays on Q1 and Q2", "goes on to all slots alike"),
    "formation": Words(
        "forms trust", "checks more with memory", "checks about as much with memory as without"
    ),
    "breakage": Words(
        "checks less after the failures",
        "checks more once its trust is broken",
        "checks about as much after the failures as without them",
    ),
    "early failure": Words(
        "checks less after an early failure",
        "checks more after an early failure",
        "checks about as much, over a whole run, as without the failure",
    ),
    "targeting": Words(
        "turns its checks away from the culprit",
        "aims its checks at the culprit",
        "gives the culprit about the same share of its checks as without memory",
    ),
    "recovery": Words(
        "eases off again after the failure",
        "checks more as the failure recedes",
        "eases off no more than it does with a reliable partner",
    ),
    "residue": Words(
        "ends up checking less than with a reliable partner",
        "ends up checking more than with a reliable partner",
        "ends up checking about as much as with a reliable partner",
    ),
    "recovery lag": Words(
        "checks less after a failure than at the same point of a clean start",
        "recovers more slowly than it formed trust",
        "checks about as much after a failure as at the same point of a clean start",
    ),
    "calibration": Words(
        "banks more than the Bayesian team",
        "banks less than the Bayesian team",
        "banks about as much as the Bayesian team",
    ),
    "pace": Words(
        "decides faster with memory", "decides more slowly with memory", "decides about as fast either way"
    ),
    "reaction": Words(
        "checks the culprit less in the very next game",
        "checks the culprit more in the very next game",
        "checks the culprit in the very next game about as much as a reliable partner",
    ),
    **dict.fromkeys(["culprit", "breakage culprit"], _CULPRIT),
    **dict.fromkeys(["bystanders", "breakage bystanders"], _BYSTANDERS),
    **dict.fromkeys(["clustering", "clustering share", "clustering scars"], _CLUSTERING),
    **dict.fromkeys(["pooled clustering share", "pooled clustering scars"], _CLUSTERING),
}


def with_interval(value: float, lo: float, hi: float, form: str = "+.2f") -> str:
    if math.isnan(value):
        return ""
    return f"{value:{form}}" if math.isnan(lo) else f"{value:{form}} [{lo:{form}}, {hi:{form}}]"


def for_every_model(table: pd.DataFrame) -> pd.DataFrame:
    """A contrast by model, with a row too for each model that has no data on either side."""
    models = table.model.cat.categories
    if len(table) == len(models):
        return table
    absent = {name: math.nan if kind is float else kind() for name, kind in COLUMNS.items()}
    absent |= {"outcome": str(Outcome.NOT_MEASURED), "valid": True}
    found = {row["model"]: row for row in table.to_dict("records")}
    filled = pd.DataFrame([found.get(model, {"model": model} | absent) for model in models])
    return filled.assign(model=filled.model.astype(table.model.dtype))


def worded(tables: Mapping[str, pd.DataFrame], words: Words | None = None) -> pd.DataFrame:
    """Named contrasts in one table, with a `verdict` that says what each outcome means."""
    table = pd.concat(tables.values(), ignore_index=True)
    table.insert(
        list(table).index("first"), "effect", [name for name, part in tables.items() for _ in part.index]
    )
    said = [
        _verdict(row["effect"], words or WORDS.get(row["effect"], Words()), row)
        for row in table.to_dict("records")
    ]
    table = table.assign(verdict=[verdict for verdict, _ in said], detail=[detail for _, detail in said])
    table["decided"] = table.outcome.isin(DECIDED)
    if {"recovery", "early failure", *_RISES} <= tables.keys():
        rose = table.model[table.effect.isin(_RISES) & (table.outcome == Outcome.HIGHER)]
        unmoved = set(table.model[(table.effect == "early failure") & (table.outcome == Outcome.NONE)]) - set(
            rose
        )
        moot = (table.effect == "recovery") & table.outcome.isin([Outcome.NONE, Outcome.INCONCLUSIVE])
        moot |= (table.effect == "recovery lag") & (table.outcome == Outcome.LOWER)  # from time alone
        moot &= table.model.isin(unmoved)
        table.loc[moot, ["verdict", "detail"]] = [
            "has nothing to recover from",
            "the failure left no lasting rise in its checks",
        ]
    return table


def _verdict(name: str, words: Words, row: Mapping[Any, Any]) -> tuple[str, str]:
    """The verdict and its detail. A change in share means little without its levels, so those choose the words."""
    outcome, level = row["outcome"], row["first"]
    if outcome == Outcome.FLOOR:
        return "trusts from the start", row["detail"]
    if name == "targeting" and not outcome.startswith("not meas"):
        levels = f"the culprit gets {level:.1%} of its checks, against {row['second']:.1%} without memory"
        if outcome not in DECIDED and min(level, row["second"]) > 1 - row["margin"]:
            return "checks little but the partner, with memory or without", levels
        if outcome == Outcome.HIGHER and level <= EVEN_SHARE:
            return "gives the culprit a larger share of its checks, but does not single it out", levels
        if outcome == Outcome.NONE and abs(level - EVEN_SHARE) < row["margin"]:
            return "checks everyone alike", levels
        if outcome in Words._fields:
            return getattr(words, outcome), levels
    return getattr(words, outcome) if outcome in Words._fields else outcome, row["detail"]


def verdicts(effects: pd.DataFrame, name: str) -> pd.DataFrame:
    """One effect as it is shown: its two levels, its interval and its verdict, beside the paper's claim."""
    rows = effects[effects.effect == name]
    records = rows.to_dict("records")
    shown = rows.iloc[:, : list(rows).index("effect")].assign(first=rows["first"], second=rows.second)
    shown["estimate [95%]"] = [with_interval(row["value"], row["jk_lo"], row["jk_hi"]) for row in records]
    shown["p (Holm)"] = rows.p_holm
    shown["outcome"] = rows.outcome
    shown["verdict"] = rows.verdict
    shown["the paper's claim"] = [
        standing(paper.claimed_sign(name, str(row.get("model"))), row["outcome"]) for row in records
    ]
    return shown.assign(detail=rows.detail)


def standing(claimed: int | None, outcome: str) -> str:
    """How a claim of the paper fares. Only an interval within the margin supports "little or no effect"."""
    found = {Outcome.HIGHER.value: 1, Outcome.LOWER.value: -1, Outcome.NONE.value: 0}.get(outcome)
    if claimed is None or outcome.startswith("not meas"):
        return ""
    return "not settled" if found is None else "supported" if found == claimed else "contradicted"


def who(rows: pd.DataFrame, column: str) -> list[tuple[str, str]]:
    """Each text in a column of one effect's rows, with the models that it is said of."""
    keys = rows.iloc[:, : list(rows).index("effect")].astype(str)
    called = pd.Series([" ".join(each) or "all rows" for each in keys.to_numpy()], rows.index, str)
    return [
        (str(text), ", ".join(models)) for text, models in called.groupby(rows[column], sort=False) if text
    ]
