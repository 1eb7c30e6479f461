"""The paper's claims on payoff, which compare models and not runs."""

import math

import numpy as np
import pandas as pd
from scipy.stats import permutation_test

from .intervals import ALPHA, Array

FEWEST_MODELS = 4


def rank_test(x: "pd.Series[float]", y: "pd.Series[float]") -> tuple[float, float]:
    """Spearman's rho between two series by model, and its two-sided permutation p, exact up to eight models.

    Both are undefined with fewer than four models, or when one series does not vary.
    """
    ranks = pd.concat([x, y], axis=1).dropna().round(9).rank()
    if len(ranks) < FEWEST_MODELS or ranks.nunique().min() < 2:
        return math.nan, math.nan
    first, second = ((ranks - ranks.mean()) / ranks.std(ddof=0)).to_numpy().T

    def strength(shuffled: Array, axis: int) -> Array:
        return np.asarray(np.abs((shuffled * second).mean(axis=axis)).round(9))

    options = {"permutation_type": "pairings", "alternative": "greater", "n_resamples": math.factorial(8)}
    found = permutation_test((first,), strength, random_state=0, **options)
    return float((first * second).mean()), float(found.pvalue)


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
    adverse = table.drop(columns="smooth", errors="ignore").mean(axis=1)  # in smooth, it holds by arithmetic
    rho, p = rank_test(drop, adverse)
    if math.isnan(rho):
        first = "not measured, since a rank correlation needs four models that differ, and a failure"
    else:
        verdict = "not settled" if p >= ALPHA else "supported" if rho > 0 else "contradicted"
        first = f"{verdict}. Drop in checking against score under failures: rho = {rho:+.2f}, permutation p = {p:.3f}"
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
