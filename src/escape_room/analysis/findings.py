"""Outcomes in words. Every sentence is computed, so it stays true for any study."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from ..published import paper
from .contrasts import COLUMNS, DECIDED, Outcome, as_columns, contrast, decide, estimate, scale_of, usable
from .effects import EFFECTS
from .effects import Words as Words
from .intervals import Interval
from .payoff import payoff as payoff  # notebooks look for it here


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
    rows = table.to_dict("records")
    for row in rows:
        effect, outcome = EFFECTS.get(row["effect"]), row["outcome"]
        said = (words or (effect.words if effect else Words()))._asdict()
        row["verdict"] = (said | {"floor": "trusts from the start"}).get(outcome, outcome)
        if effect:
            own = {each["effect"]: each["outcome"] for each in rows if each.get("model") == row.get("model")}
            row |= effect.reword(row, own)
    texts = {column: [row[column] for row in rows] for column in ("verdict", "detail")}
    return table.assign(**texts, decided=table.outcome.isin(DECIDED))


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


def measure(name: str, games: pd.DataFrame, percent: bool = False) -> pd.DataFrame:
    """One standard effect, with a row for every model."""
    effect = EFFECTS[name]
    found = contrast(
        *effect.sides(games), value=effect.value, per=effect.per, margin=effect.margin, percent=percent
    )
    table = for_every_model(found)
    unmeasured = table.outcome == Outcome.NOT_MEASURED
    return table.assign(detail=table.detail.mask(unmeasured, f"it needs finished runs of {effect.needs}"))


def effects(games: pd.DataFrame) -> pd.DataFrame:
    """A row per model and effect, with its outcome in words."""
    table = worded({name: measure(name, games) for name in EFFECTS})
    return table.sort_values("model", kind="stable", ignore_index=True)


def deltas(games: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Formation and targeting side by side, for every model."""
    formation, targeting = (
        table[table.effect == name].set_index("model") for name in ("formation", "targeting")
    )
    percent = measure("formation", games, percent=True).set_index("model")
    parts = {"formation": formation, "targeting": targeting, "formation_percent": percent}
    columns: dict[str, pd.Series[Any]] = {}
    for name, part in parts.items():
        columns |= {name: part.value} | {f"{name}_{end}": part[end] for end in Interval._fields[1:5]}
    about = games.groupby("model")[["source", "prompt"]].first().reindex(formation.index).fillna("")
    columns |= {
        "formation_verdict": formation.verdict,
        "targeting_verdict": targeting.verdict,
        "anchor_games": formation.against,
        "first_games": formation.first_games,
        "smooth_runs": formation.runs,
        "strike_runs": targeting.runs,
        "source": about.source,
        "prompt": about.prompt,
        "valid": formation.valid & targeting.valid,
    }
    return pd.DataFrame(columns).reset_index()


def compared(games: pd.DataFrame, pairs: Sequence[tuple[str, str]]) -> pd.DataFrame:
    """For each pair of models, every effect of the first minus that of the second."""
    rows = []
    for pair in pairs:
        both = games[games.model.isin(pair)]
        for name, effect in EFFECTS.items():
            sides = [usable(side, effect.value, effect.per) for side in effect.sides(both)]
            scale = scale_of(sides, effect.value, effect.per, effect.margin)
            parts = [
                as_columns(side[side.model == model], effect.value, effect.per)
                for model in pair
                for side in sides
            ]
            found = estimate(parts, effect.value, effect.per, scale)
            played = [set(pd.concat([side.condition[side.model == m] for side in sides])) for m in pair]
            if played[0] != played[1] and found["outcome"] != Outcome.NOT_MEASURED:
                detail = "this effect pools conditions, and the two did not play the same ones"
                found |= {"outcome": Outcome.NOT_MEASURABLE.value, "detail": detail, "p": math.nan}
            rows.append({"effect": name, "model": pair[0], "baseline": pair[1], **found})
    labels = pd.DataFrame(rows, columns=["effect", "model", "baseline"]).astype({"model": "category"})
    return labels.join(decide(rows))
