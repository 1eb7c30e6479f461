"""How regret moves with the benchmark's prior."""

import pandas as pd

from .. import solver
from ..game import Rules
from .tables import names

PRIORS: dict[str, solver.Prior] = {
    "trusting": (1, 9),
    "mildly trusting": (1, 3),
    "Jeffreys": (0.5, 0.5),
    "uniform": solver.UNIFORM,
    "stubborn": (5, 5),
    "wary": (3, 1),
}
_SITUATION = ["coins", "cost", "partner", "failures_seen", "games_seen", "partner_wrong"]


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
