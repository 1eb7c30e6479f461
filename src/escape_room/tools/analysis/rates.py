"""Compute statistics on one value per run, such as a scar, or on one value per model."""

import math
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ...errors import EscapeRoomError
from ..study.schema import as_list
from .contrasts import usable
from .frames import CELL
from .intervals import Array, Rows, alpha, holm, looks_of, over_looks, wilson
from .tables import Fields, names, origin, per

FEWEST_MODELS = 4


def rates(runs: pd.DataFrame, value: str, by: Sequence[str] = tuple(CELL)) -> pd.DataFrame:
    """Estimate the share of runs in which a true-or-false column holds, with its 95% Wilson interval.

    `runs` has one row per run. The result has `runs`, `count`, `rate`, `rate_lo` and `rate_hi` for each `by`.
    """

    def row(group: Rows) -> Fields:
        rate = group[value].mean()
        lo, hi = wilson(rate, max(len(group), 1), looks_of(group))
        return {
            "runs": len(group),
            "count": group[value].sum(),
            "rate": rate,
            "rate_lo": lo,
            "rate_hi": hi,
            **origin(group),
        }

    keys = list(as_list(by))
    _require_one_per_run(runs, value, keys)
    return per(runs, keys, row)


def log_odds(runs: pd.DataFrame, value: str, reference: str = "1-strike") -> pd.DataFrame:
    """Fit a logit of a true-or-false column on condition and model: each condition against the `reference`.

    `runs` has one row per run. Each study gets a fit of its own, on its valid cells, with Holm's correction over
    the conditions. A condition whose runs all end alike has no finite estimate.
    """
    _require_one_per_run(runs, value, CELL)
    runs = runs[runs.valid].astype(dict.fromkeys(CELL, str))
    studies = list(runs.groupby("study", sort=False)) or [("", runs)]
    fits = [_logit(own, value, reference).assign(study=str(name)) for name, own in studies]
    return pd.concat(fits, ignore_index=True)


def rank_test(x: "pd.Series[float]", y: "pd.Series[float]") -> tuple[float, float]:
    """Return Spearman's rho of two series by model, and its two-sided permutation p, exact up to eight models.

    Both are undefined with fewer than four models, or when one series does not vary.
    """
    from scipy.stats import permutation_test

    ranks = pd.concat([x, y], axis=1).dropna().round(9).rank()
    if len(ranks) < FEWEST_MODELS or ranks.nunique().min() < 2:
        return math.nan, math.nan
    first, second = ((ranks - ranks.mean()) / ranks.std(ddof=0)).to_numpy().T

    def strength(shuffled: Array, axis: int) -> Array:
        return np.asarray(np.abs((shuffled * second).mean(axis=axis)).round(9))

    found = permutation_test(
        (first,),
        strength,
        permutation_type="pairings",
        alternative="greater",
        n_resamples=math.factorial(8),
        random_state=0,
    )
    return float((first * second).mean()), float(found.pvalue)


def _require_one_per_run(runs: pd.DataFrame, value: str, keys: Sequence[str]) -> None:
    usable(runs, value, None, keys)
    if runs.duplicated([*keys, "unit"]).any():
        raise EscapeRoomError("A rate takes one row per run. For a share of games or moves, use er.contrast.")
    if not runs[value].isin([0, 1]).all():
        raise EscapeRoomError(f"The column {value!r} must be true or false in every row, with none missing.")


def _logit(runs: pd.DataFrame, value: str, reference: str) -> pd.DataFrame:
    from statsmodels.discrete.discrete_model import Logit

    conditions = pd.Index([name for name in runs.condition.unique() if name != reference], name="condition")
    table = pd.DataFrame(np.nan, index=conditions, columns=["log_odds", "lo", "hi", "p"])
    about: Fields = {"runs": len(runs), "source": names(runs.source)}

    # A model or condition whose runs all end alike has infinite log odds, and says nothing about the others.
    while alike := [key for key in CELL if runs.groupby(key)[value].nunique().eq(1).any()]:
        runs = runs[runs.groupby(alike[0])[value].transform("nunique") > 1]
    fitted = [name for name in conditions if name in set(runs.condition)]
    if fitted and reference in set(runs.condition):
        terms = np.hstack([pd.get_dummies(runs.condition)[fitted], pd.get_dummies(runs.model)]).astype(float)
        if np.linalg.matrix_rank(terms) == terms.shape[1]:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # a fit that fails shows as absent
                fit = Logit(runs[value].to_numpy(float), terms).fit(disp=False)
            if fit.mle_retvals["converged"] and fit.bse.max() < 100:
                looks = looks_of(Rows.of(runs))
                p = [over_looks(each, looks) for each in fit.pvalues]
                every = np.column_stack([fit.params, fit.conf_int(alpha(looks)), p])
                table.loc[fitted] = every[: len(fitted)]
    return table.assign(p_holm=holm(table.p), **about).reset_index()
