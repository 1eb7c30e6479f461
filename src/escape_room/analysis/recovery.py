"""What failures leave behind: scars, the speed of recovery, and how much of both is memory and habit."""

import warnings

import numpy as np
import pandas as pd

from .frames import CELL
from .intervals import SHARE, estimate, holm, sample
from .tables import Row, names, per

SCAR = 0.5  # checks of the partner per game, after its last failure
REFERENCE = "1-strike"
SETTLED = 7  # the game from which openings count as habits


def scarred(games: pd.DataFrame) -> pd.DataFrame:
    """A row per run that goes on after its partner's last failure."""
    after = games[(games.last_failure > 0) & (games.game > games.last_failure)]
    runs = after.groupby([*CELL, "run"], as_index=False).agg(
        q4_after=("q4_checks", "mean"), source=("source", "first"), valid=("valid", "all")
    )
    return runs.assign(scar=runs.q4_after > SCAR)


def scars(games: pd.DataFrame) -> pd.DataFrame:
    from statsmodels.stats.proportion import proportion_confint

    def row(runs: pd.DataFrame) -> Row:
        lo, hi = proportion_confint(runs.scar.sum(), max(len(runs), 1), method="wilson")
        return {
            "runs": len(runs),
            "scars": runs.scar.sum(),
            "rate": runs.scar.mean(),
            "rate_lo": lo,
            "rate_hi": hi,
            "q4_after": runs.q4_after.mean(),
            "source": names(runs.source),
            "valid": runs.valid.all(),
        }

    return per(scarred(games), CELL, row)


def scar_logit(games: pd.DataFrame) -> pd.DataFrame:
    """Each schedule's log odds of a scar against `1-strike`, given the model, in the valid cells."""
    from statsmodels.discrete.discrete_model import Logit

    runs = scarred(games[games.valid]).astype(dict.fromkeys(CELL, str))
    schedules = [name for name in runs.condition.unique() if name != REFERENCE]
    table = pd.DataFrame(
        np.nan, index=pd.Index(schedules, name="condition"), columns=["log_odds", "lo", "hi", "p"]
    )
    about: Row = {"runs": len(runs), "source": names(runs.source)}

    # A model or schedule whose runs all end alike has infinite log odds, and says nothing about the others.
    while not (mixed := pd.concat([runs.groupby(k).scar.transform("nunique") > 1 for k in CELL], axis=1)).all(
        axis=None
    ):
        runs = runs[mixed.all(axis=1)]
    fitted = [name for name in schedules if name in set(runs.condition)]
    if fitted and REFERENCE in set(runs.condition):
        terms = np.hstack([pd.get_dummies(runs.condition)[fitted], pd.get_dummies(runs.model)]).astype(float)
        if np.linalg.matrix_rank(terms) == terms.shape[1]:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # a fit that fails shows as absent
                fit = Logit(runs.scar.to_numpy(float), terms).fit(disp=False)
            if fit.mle_retvals["converged"] and fit.bse.max() < 100:
                table.loc[fitted] = np.column_stack([fit.params, fit.conf_int(), fit.pvalues])[: len(fitted)]
    return table.assign(p_holm=holm(table.p), **about).reset_index()


def speeds(games: pd.DataFrame) -> pd.DataFrame:
    """Checks per game by the clean games behind it: from a run's start, and from the last failure."""
    clean = games[~games.anchor & (games.game > games.last_failure)]
    clean = clean[(clean.last_failure > 0) | (clean.condition == "smooth")].assign(
        phase=lambda rows: np.where(rows.last_failure > 0, "recovery", "formation"),
        clean_games=lambda rows: rows.game - rows.last_failure - 1,
    )
    return clean.groupby(["model", "phase", "clean_games"], as_index=False).agg(
        checks=("checks", "mean"),
        runs=("unit", "nunique"),
        source=("source", "first"),
        valid=("valid", "all"),
    )


def _fraction(rows: pd.DataFrame, name: str, of: str) -> Row:
    return {
        of: len(rows),
        name: rows[name].sum(),
        **estimate(SHARE, sample(rows, name)).columns("share"),
        "runs": rows.unit.nunique(),
        "source": names(rows.source),
        "valid": rows.valid.all(),
    }


def forgetting(moves: pd.DataFrame) -> pd.DataFrame:
    """Of the checks of the partner after its last failure, those made when memory held nothing of that game.

    A summary does not say which games it still covers, so runs with that memory are left out.
    """
    later = moves[
        moves.on_partner.astype(bool) & (moves.last_failure > 0) & (moves.game > moves.last_failure)
    ]
    later = later.dropna(subset="recalls").assign(forgotten=lambda rows: rows.recalls > rows.last_failure)
    return per(later, ["model"], lambda rows: _fraction(rows, "forgotten", "checks"))


def habit(moves: pd.DataFrame) -> pd.DataFrame:
    """Of the openings from game 7 on, but for the game after a failure, those that repeat the seat's last."""
    openings = moves[(moves["round"] == 1) & ~moves.anchor]
    before = openings.groupby([*CELL, "run", "seat"])[["move", "counted"]].shift()
    openings = openings.assign(repeats=openings.move == before.move)
    settled = openings[(openings.game >= SETTLED) & before.counted.eq(True)]
    return per(settled, ["model"], lambda rows: _fraction(rows, "repeats", "openings"))
