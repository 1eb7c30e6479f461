"""Estimates in words. Every sentence is computed, so it stays true for any study."""

import math

import pandas as pd
from scipy.stats import spearmanr

from ..published import paper
from .effects import EFFECTS
from .intervals import ALPHA


def with_interval(value: float, lo: float, hi: float, form: str = "+.2f") -> str:
    if math.isnan(value):
        return ""
    return f"{value:{form}}" + ("" if math.isnan(lo) else f" [{lo:{form}}, {hi:{form}}]")


def verdicts(effects: pd.DataFrame, name: str) -> pd.DataFrame:
    """One effect, model by model, beside what the paper claims of it."""
    return pd.DataFrame(
        {
            "model": row["model"],
            "estimate [95%]": with_interval(row["value"], row["jk_lo"], row["jk_hi"]),
            "p (Holm)": row["p_holm"],
            "verdict": row["verdict"],
            "the paper's claim": _standing(
                paper.claimed_sign(name, row["model"]), row["value"], row["verdict"], row["decided"]
            ),
            "detail": row["detail"],
        }
        for row in effects[effects.effect == name].to_dict("records")
    )


def _standing(claimed: int | None, value: float, verdict: str, decided: bool) -> str:
    if claimed is None or verdict.startswith("not meas"):
        return ""
    if claimed == 0:
        return "little or no effect: " + ("we find one" if decided else "consistent")
    return "not settled" if not decided else "supported" if claimed * value > 0 else "contradicted"


def sentence(effects: pd.DataFrame, name: str) -> str:
    groups = effects[effects.effect == name].groupby("verdict", sort=False).model
    found = [
        f"{str(verdict)[0].upper()}{str(verdict)[1:]}: {', '.join(models)}." for verdict, models in groups
    ]
    return "\n".join([f"{name.capitalize()} is {EFFECTS[name].definition}.", *found])


def payoff(scores: pd.DataFrame, deltas: pd.DataFrame, drivers: pd.DataFrame, column: str = "score") -> str:
    """The paper's three claims on payoff. Models are only compared at the same coins and cost."""
    stakes = scores.groupby(["coins", "cost"])
    if len(stakes) < 2:
        return _payoff(scores, deltas, drivers, column)
    return "\n\n".join(
        f"With {coins!s} coins, at a cost of {cost!s}:\n{_payoff(rows, deltas, drivers, column)}"
        for (coins, cost), rows in stakes
    )


def _payoff(scores: pd.DataFrame, deltas: pd.DataFrame, drivers: pd.DataFrame, column: str) -> str:
    """In the valid scenarios with memory that every model has played."""
    table = (
        scores[scores.valid & ~scores.anchor]
        .pivot(index="model", columns="condition", values=column)
        .dropna(axis=1)
    )
    drop = -deltas[deltas.valid].set_index("model").formation_percent.reindex(table.index).dropna()
    if len(drop) < 2 or table.empty:
        return (
            "Not measured: these claims compare two or more models, each with a valid anchor and smooth cell."
        )
    ranks, wariest = table.rank(ascending=False, method="min"), str(drop.idxmin())
    means = table.mean(axis=1)[drop.index]
    if len(drop) < 4 or min(drop.nunique(), means.nunique()) < 2:
        first = "not measured, since a rank correlation needs four models that differ"
    else:
        rho, p = spearmanr(drop, means)
        verdict = "not settled" if p >= ALPHA else "supported" if rho > 0 else "contradicted"
        first = f"{verdict}. Drop in checking against score: Spearman's rho = {rho:+.2f}, p = {p:.3f}"
    last = int((table.T[wariest] == table.min()).sum())
    indecision = drivers.set_index("model").indecision_share.get(wariest, math.nan)
    deaths = "" if math.isnan(indecision) else f", and {indecision:.0%} of its deaths come from indecision"
    movers = [str(model) for model, row in ranks.iterrows() if row.nunique() > 1]
    return (
        f"Scenarios: {', '.join(table.columns)}.\n"
        f"Fast trusters bank most: {first}. {means.idxmax()} banks most, {means.max():.2f} on average.\n"
        f"The model that trusts least loses: {wariest} (a drop of {drop.min():.0f}%) is last in {last} of "
        f"{table.shape[1]} scenarios{deaths}.\n"
        f"The ranking shifts with the scenario: it does for {', '.join(movers) or 'no model'}."
    )
