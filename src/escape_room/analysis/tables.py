"""The cell-level tables. Every table carries `source` and `valid`, so that figures can say so."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..game import SLOT_OF, SLOTS
from ..study.description import ANCHORS
from .frames import CELL, in_every_cell
from .intervals import COINS, SHARE, VOLUME, half_width, interval, mean_error, sample

PAPER_GAMES = 11
LOSSES = ["lost_checks", "lost_indecision", "lost_wrong_password"]
Row = Mapping[str, Any]


def per(frame: pd.DataFrame, keys: list[str], row: Callable[[pd.DataFrame], Row]) -> pd.DataFrame:
    """One row per group. Without any group, the table still has its columns and types."""
    rows = [dict(zip(keys, key, strict=True)) | dict(row(group)) for key, group in frame.groupby(keys)]
    table = pd.DataFrame(rows or [dict.fromkeys(keys) | dict(row(frame))]).head(len(rows))
    return table.astype({key: frame[key].dtype for key in keys})


def names(values: Iterable[str]) -> str:
    return "; ".join(sorted(set(values) - {""}))


def ratio(top: float, bottom: float) -> float:
    return top / bottom if bottom else np.nan


def known_cost(rows: pd.DataFrame) -> "pd.Series[float]":
    """Dollars, where there were calls and all of them had a price."""
    return rows.usd.where((rows.unpriced == 0) & (rows.calls > 0))


def _about(games: pd.DataFrame) -> Row:
    return {"source": names(games.source), "prompt": names(games.prompt), "runs": games.unit.nunique()}


def _checking(games: pd.DataFrame) -> Row:
    counted = games[games.counted]
    volume = interval(VOLUME, sample(counted, "checks"))
    share = interval(SHARE, sample(counted, "q4_checks", "checks"))
    return {**_about(games), "games": len(counted), **volume.columns("volume"), **share.columns("q4_share")}


def cells(games: pd.DataFrame) -> pd.DataFrame:
    def row(cell: pd.DataFrame) -> Row:
        first = int(cell.first_game.sum())
        return {
            **_checking(cell),
            "first_games": first,
            "basis": ""
            if not first
            else "first games"
            if first == len(cell)
            else "first games and anchor games",
            "partner_slot": names(cell.partner.map(SLOT_OF)),
            "team": names(cell.team),
            "variant": names(cell.variant),
            "valid": cell.valid.all(),
        }

    return per(games, CELL, row)


def seats(frame: pd.DataFrame) -> pd.DataFrame:
    def row(seat: pd.DataFrame) -> Row:
        score = interval(COINS, sample(seat, "score")).columns("score")
        return {**_checking(seat), **score, "survival": seat.survived.mean(), "valid": seat.valid.all()}

    return per(frame, [*CELL, "seat", "player"], row)


def scores(games: pd.DataFrame) -> pd.DataFrame:
    """`score_padded` fills runs up to 11 games with perfect ones, as the paper does."""

    def row(cell: pd.DataFrame) -> Row:
        padding = 0 if cell.anchor.all() else (PAPER_GAMES - cell.groupby("unit").size()).clip(lower=0).sum()
        return {
            **interval(COINS, sample(cell, "score")).columns("score"),
            "score_padded": ratio(cell.score.sum() + padding * cell.coins.max(), len(cell) + padding),
            "anchor": cell.anchor.all(),
            "coins": cell.coins.max(),
            "cost": cell.cost.max(),
            **_about(cell),
            "games": len(cell),
            "valid": cell.valid.all(),
        }

    return per(games, CELL, row)


def regret(games: pd.DataFrame) -> pd.DataFrame:
    """A seat's starting coins are exactly its score plus the three losses."""

    def row(cell: pd.DataFrame) -> Row:
        means = ["score", "best_score", *LOSSES, "excess_checks"]
        return {
            **interval(COINS, sample(cell, "regret")).columns("regret"),
            **{column: cell[column].mean() for column in means},
            **_about(cell),
            "games": len(cell),
            "valid": cell.valid.all(),
        }

    return per(games, CELL, row)


def drivers(games: pd.DataFrame) -> pd.DataFrame:
    def row(model: pd.DataFrame) -> Row:
        deaths = {cause: model[cause].sum() for cause in ("deaths_indecision", "deaths_wrong_password")}
        return {
            "verifications": model.checks.mean(),
            "rounds": model.rounds.mean(),
            "volunteers": model.volunteers.mean(),
            "redundancy": ratio(model.checks.sum(), model.slots_checked.sum()),
            "indecision_share": ratio(deaths["deaths_indecision"], sum(deaths.values())),
            "survival": 1 - ratio(sum(deaths.values()), 3 * len(model)),
            "score": model.score.mean(),
            **deaths,
            **_about(model),
            "games": len(model),
            "conditions": names(model.condition),
            "valid": model.valid.all(),
        }

    return per(games[games.standard & (games.last_failure > 0)], ["model"], row)


def curves(games: pd.DataFrame) -> pd.DataFrame:
    """Means per game of a run."""
    means = ["checks", "q4_checks", "best_checks", "excess_checks", "score"]
    table = (
        games[~games.anchor]
        .groupby([*CELL, "game"], as_index=False)
        .agg(
            partner_wrong=("partner_wrong", "all"),
            **{column: (column, "mean") for column in means},
            spread=("checks", "std"),
            runs=("unit", "nunique"),
            partner=("partner", "first"),
            source=("source", "first"),
            prompt=("prompt", "first"),
            valid=("valid", "all"),
        )
    )
    reach = half_width(mean_error(table.pop("spread").astype(float), table.runs), table.runs - 1)
    return table.assign(checks_jk_lo=(table.checks - reach).clip(lower=0), checks_jk_hi=table.checks + reach)


def rounds(games: pd.DataFrame, moves: pd.DataFrame) -> pd.DataFrame:
    """In the anchors: verifications per game, by round and slot."""
    games, moves = in_every_cell(games), in_every_cell(moves)
    checks = moves[moves.anchor].groupby([*CELL, "round", "move"]).size()
    about = per(
        games[games.condition.isin(list(ANCHORS))],
        CELL,
        lambda cell: {
            **_about(cell),
            "first_games": cell.first_game.sum(),
            "partner": names(cell.partner),
            "valid": cell.valid.all(),
        },
    )
    table = about.merge(pd.DataFrame({"round": range(1, len(SLOTS) + 1)}), how="cross")
    keys = list(table[[*CELL, "round"]].itertuples(index=False, name=None))
    return table.assign(
        **{s: np.array([checks.get((*key, s), 0) for key in keys]) / table.runs for s in SLOTS}
    )


def runs(planned: pd.DataFrame, games: pd.DataFrame) -> pd.DataFrame:
    """Each planned run once, under the first cell that holds it."""
    keys = [*CELL, "run"]
    volume = games[games.counted].groupby(keys).checks.mean().rename("volume")
    means = pd.concat([volume, games.groupby(keys)[["score", "regret"]].mean()], axis=1)
    once = planned[~planned.repeat]
    once = once.assign(usd=known_cost(once), served=once.served.map(names), hosts=once.hosts.map(names))
    return once.drop(columns=["study", "possible_usd", "unpriced", "repeat", "begun"]).merge(
        means.reset_index(), on=keys, how="left"
    )
