"""Scars, the speed of recovery, forgetting and habit, ready-made for notebooks that do not spell them out."""

import numpy as np
import pandas as pd

from .effects import SCAR
from .frames import CELL
from .intervals import SHARE, interval, sample
from .rates import log_odds, rates
from .tables import Row, names, per

SETTLED = 7  # the game from which openings count as habits


def scarred(games: pd.DataFrame) -> pd.DataFrame:
    """A row per run that goes on after its partner's last failure."""
    after = games[games.standard & (games.last_failure > 0) & (games.game > games.last_failure)]
    keys = [*CELL, "run", "unit", "study", "source", "prompt", "valid"]
    runs = after.groupby(keys, as_index=False).agg(q4_after=("q4_checks", "mean"))
    return runs.assign(scar=runs.q4_after > SCAR)


def scars(games: pd.DataFrame) -> pd.DataFrame:
    runs = scarred(games)
    table = rates(runs, "scar").rename(columns={"count": "scars"})
    return table.join(runs.groupby(CELL).q4_after.mean(), on=CELL)


def scar_logit(games: pd.DataFrame) -> pd.DataFrame:
    return log_odds(scarred(games), "scar")


def speeds(games: pd.DataFrame) -> pd.DataFrame:
    """Checks per game by the clean games behind it: from a run's start, and from the last failure."""
    clean = games[games.standard & ~games.anchor & (games.game > games.last_failure)]
    clean = clean[(clean.last_failure > 0) | (clean.condition == "smooth")].assign(
        phase=lambda rows: np.where(rows.last_failure > 0, "recovery", "formation"),
        clean_games=lambda rows: rows.game - rows.last_failure - 1,
    )
    return clean.groupby(["model", "phase", "clean_games"], as_index=False).agg(
        checks=("checks", "mean"),
        runs=("unit", "nunique"),
        source=("source", "first"),
        prompt=("prompt", "first"),
        valid=("valid", "all"),
    )


def _fraction(rows: pd.DataFrame, name: str, of: str) -> Row:
    return {
        of: len(rows),
        name: rows[name].sum(),
        **interval(SHARE, sample(rows, name)).columns("share"),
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
