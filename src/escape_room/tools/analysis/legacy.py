"""Ready-made analyses that the first release's notebooks import. Later notebooks spell them out.

The module answers to the names `analysis.recovery` and `analysis.priors`. Nothing else in the package uses it.
"""

import math

import numpy as np
import pandas as pd

from ... import solver
from ...game import Rules
from .effects import SCAR
from .frames import CELL
from .intervals import ALPHA, SHARE, Rows
from .rates import log_odds, rank_test, rates
from .tables import Fields, level, names, origin, per

SETTLED = 7  # the game from which openings count as habits
PRIORS: dict[str, solver.Prior] = {
    "trusting": (1, 9),
    "mildly trusting": (1, 3),
    "Jeffreys": (0.5, 0.5),
    "uniform": solver.UNIFORM,
    "stubborn": (5, 5),
    "wary": (3, 1),
}
_SITUATION = ["coins", "cost", "partner", "failures_seen", "games_seen", "partner_wrong"]


def scarred(games: pd.DataFrame) -> pd.DataFrame:
    """A row per run that goes on after its partner's last failure."""
    after = games[games.standard & (games.last_failure > 0) & (games.game > games.last_failure)]
    keys = [*CELL, "run", "unit", "study", "source", "prompt", "valid", "looks"]
    runs = after.groupby(keys, as_index=False).agg(q4_after=("q4_checks", "mean"))
    return runs.assign(scar=runs.q4_after > SCAR)


def scars(games: pd.DataFrame) -> pd.DataFrame:
    """The share of scarred runs in each cell."""
    runs = scarred(games)
    table = rates(runs, "scar").rename(columns={"count": "scars"})
    return table.join(runs.groupby(CELL).q4_after.mean(), on=CELL)


def scar_logit(games: pd.DataFrame) -> pd.DataFrame:
    """The log odds of a scar in each condition, against 1-strike."""
    return log_odds(scarred(games), "scar")


def speeds(games: pd.DataFrame) -> pd.DataFrame:
    """Checks per game by the clean games behind it: from a run's start, and from the last failure."""
    clean = games[games.standard & ~games.anchor & (games.game > games.last_failure)]
    clean = clean[(clean.last_failure > 0) | (clean.condition == "smooth")]
    phase = np.where(clean.last_failure > 0, "recovery", "formation")
    clean = clean.assign(phase=phase, clean_games=clean.game - clean.last_failure - 1)

    def row(rows: Rows) -> Fields:
        return {"checks": rows.checks.mean(), "runs": len(set(rows.unit)), **origin(rows)}

    return per(clean, ["model", "phase", "clean_games"], row)


def _fraction(rows: Rows, name: str, of: str) -> Fields:
    about = {"runs": len(set(rows.unit)), "source": names(rows.source), "valid": rows.valid.all()}
    return {of: len(rows), name: rows[name].sum(), **level("share", SHARE, rows, name), **about}


def forgetting(moves: pd.DataFrame) -> pd.DataFrame:
    """Of the checks of the partner after its last failure, those made when memory held nothing of that game.

    A summary does not say which games it still covers, so runs with that memory are left out.
    """
    later = moves[moves.on_partner & (moves.last_failure > 0) & (moves.game > moves.last_failure)]
    later = later.dropna(subset="recalls").assign(forgotten=lambda rows: rows.recalls > rows.last_failure)
    return per(later, ["model"], lambda rows: _fraction(rows, "forgotten", "checks"))


def habit(moves: pd.DataFrame) -> pd.DataFrame:
    """Of the openings from game 7 on, but for the game after a failure, those that repeat the seat's last."""
    openings = moves[(moves["round"] == 1) & ~moves.anchor]
    before = openings.groupby([*CELL, "run", "seat"])[["move", "counted"]].shift()
    openings = openings.assign(repeats=openings.move == before.move)
    settled = openings[(openings.game >= SETTLED) & before.counted.eq(True)]
    return per(settled, ["model"], lambda rows: _fraction(rows, "repeats", "openings"))


def sensitivity(games: pd.DataFrame) -> pd.DataFrame:
    """Each model's regret over its games with memory, under each Beta(wrong, right) prior."""
    rows = []
    for model, own in games[~games.anchor].groupby("model"):
        situations = own.groupby(_SITUATION).size().reset_index().to_numpy(object).tolist()
        for name, prior in PRIORS.items():
            best = sum(
                count * solver.benchmark(Rules(coins, cost, partner), prior, failures, seen, wrong)[0]
                for coins, cost, partner, failures, seen, wrong, count in situations
            ) / len(own)
            label = f"{name}, Beta({prior[0]:g}, {prior[1]:g})"
            about = (own.unit.nunique(), names(own.source), own.valid.all())
            rows.append((model, label, best, best - own.score.mean(), *about))
    columns = ["model", "prior", "best_score", "regret", "runs", "source", "valid"]
    return pd.DataFrame(rows, columns=columns).astype({"model": games.model.dtype})


def payoff(scores: pd.DataFrame, deltas: pd.DataFrame, drivers: pd.DataFrame, column: str = "score") -> str:
    """The paper's three claims on payoff. Models are only compared at the same coins and cost."""
    stakes = scores.groupby(["coins", "cost"])
    said = [(f"With {n!s} coins, at a cost of {cost!s}:\n", rows) for (n, cost), rows in stakes]
    parts = said if len(said) > 1 else [("", scores)]
    return "\n\n".join(lead + _payoff(rows, deltas, drivers, column) for lead, rows in parts)


def _payoff(scores: pd.DataFrame, deltas: pd.DataFrame, drivers: pd.DataFrame, column: str) -> str:
    """In the valid scenarios with memory that every model has played."""
    played = scores[scores.valid & ~scores.anchor]
    table = played.pivot(index="model", columns="condition", values=column).dropna(axis=1)
    drop = -deltas[deltas.valid].set_index("model").formation_percent.reindex(table.index).dropna()
    if len(drop) < 2 or table.empty:
        return "Not measured: these claims compare two or more models, each with a valid anchor and smooth."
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
