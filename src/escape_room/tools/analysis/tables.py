"""Compute the tables by cell, seat, game and run. Each carries `source` and `valid`, so that figures can say so."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...game import slot_of
from ..study.description import ANCHORS
from . import intervals
from .frames import CELL, in_every_cell
from .intervals import COINS, DEATHS, MOVES, REGRET, ROUNDS, SHARE, VOLUME, Rows
from .rows import AnswerRow, GameRow

PAPER_GAMES = 11
LOSSES = ["lost_checks", "lost_indecision", "lost_wrong_password"]
# The scales of our own columns. A user's copy of one of the first kind is known by its values.
COPIED = {
    **dict.fromkeys(
        ["checks", "q4_checks", "other_checks", "bystander_checks", "volunteers", "slots_checked"], MOVES
    ),
    **dict.fromkeys(["score", "best_score", *LOSSES], COINS),
    "rounds": ROUNDS,
    "regret": REGRET,
}
_HINTS = GameRow.__annotations__ | AnswerRow.__annotations__
SCALES = {
    **{name: VOLUME for name, hint in _HINTS.items() if hint.__origin__ is int},
    **dict.fromkeys(["deaths", "deaths_indecision", "deaths_wrong_password"], DEATHS),
    **COPIED,
    "passes": MOVES,
    "twin_checks": MOVES,
    "best_checks": VOLUME,
    "excess_checks": VOLUME._replace(low=-np.inf),
}
Fields = Mapping[str, Any]


def grouped(frame: pd.DataFrame, keys: list[str]) -> dict[tuple[Any, ...], Rows]:
    """Split a frame by its keys, in their order."""
    rows = Rows.of(frame)
    numbers = frame.groupby(keys).ngroup()
    parts = numbers.groupby(numbers.to_numpy()).indices.values()
    return {tuple(rows[part[0]][key] for key in keys): rows[part] for part in parts}


def per(frame: pd.DataFrame, keys: list[str], row: Callable[[Any], Fields]) -> pd.DataFrame:
    """Make a table with one row per group. Without any group, it still has its columns and types."""
    rows = [dict(zip(keys, key, strict=True), **row(own)) for key, own in grouped(frame, keys).items()]
    table = pd.DataFrame(rows or [dict.fromkeys(keys) | dict(row(frame))]).head(len(rows))
    return table.astype(frame.dtypes[keys].to_dict())


def names(values: Iterable[str]) -> str:
    """Join the distinct texts, in alphabetical order."""
    return "; ".join(sorted(set(values) - {""}))


def ratio(top: float, bottom: float) -> float:
    """Divide, with NaN for a division by zero."""
    return top / bottom if bottom else np.nan


def level(name: str, rows: Rows, value: str | None = None, over: str | None = None) -> Fields:
    """Estimate the mean of a column, or its share of another, as `name` and the ends of its intervals."""
    value = value or name
    scale = SHARE if over else SCALES.get(value, SHARE)
    found = intervals.interval(scale.within(rows), intervals.sample(rows, value, over))
    return {name: found.value} | {f"{name}_{end}": getattr(found, end) for end in intervals.ENDS}


def origin(rows: Rows) -> Fields:
    """Say where these rows came from, and whether all of them are valid."""
    return {name: names(rows[name]) for name in ("study", "source", "prompt")} | {"valid": rows.valid.all()}


def size(games: Rows) -> Fields:
    """Count these games and their runs, and say where they came from."""
    return {"runs": len(set(games.unit)), "games": len(games), **origin(games)}


def _checking(games: Rows) -> Fields:
    counted = games[games.counted]
    share = level("q4_share", counted, "q4_checks", "checks")
    return {**size(games), "games": len(counted), **level("volume", counted, "checks"), **share}


def cells(games: pd.DataFrame) -> pd.DataFrame:
    """Per cell: the checks per counted game, and the partner's share of them."""

    def row(cell: Rows) -> Fields:
        first = int(cell.first_game.sum())
        basis = "first games" if first == len(cell) else "first games and anchor games"
        return {
            **_checking(cell),
            "first_games": first,
            "basis": basis if first else "",
            "partner_slot": names(map(slot_of, cell.partner)),
            "team": names(cell.team),
            "variant": names(cell.variant),
        }

    return per(games, CELL, row)


def seats(frame: pd.DataFrame) -> pd.DataFrame:
    """Per cell and seat: its checks, its score and its survival."""

    def row(seat: Rows) -> Fields:
        score = level("score", seat)
        return {**_checking(seat), **score, "survival": seat.survived.mean()}

    return per(in_every_cell(frame), [*CELL, "seat", "player"], row)


def scores(games: pd.DataFrame) -> pd.DataFrame:
    """Per cell: the coins banked. `score_padded` fills runs up to 11 games with perfect ones, as the paper does."""

    def row(cell: Rows) -> Fields:
        anchor = cell.anchor.all()
        coins = cell.coins.max()
        padding = 0 if anchor else (PAPER_GAMES - np.unique(cell.unit, return_counts=True)[1]).clip(0).sum()
        return {
            **level("score", cell),
            "score_padded": ratio(cell.score.sum() + padding * coins, len(cell) + padding),
            "anchor": anchor,
            "coins": coins,
            "cost": cell.cost.max(),
            **size(cell),
        }

    return per(games, CELL, row)


def regret(games: pd.DataFrame) -> pd.DataFrame:
    """Per cell: the coins below the Bayesian team's. The starting coins are the score plus the three losses."""

    def row(cell: Rows) -> Fields:
        means = {column: cell[column].mean() for column in ("score", "best_score", *LOSSES, "excess_checks")}
        return {**level("regret", cell), **means, **size(cell)}

    return per(games, CELL, row)


def drivers(games: pd.DataFrame) -> pd.DataFrame:
    """Per model, over the schedules with failures: the behaviour behind its score."""

    def row(model: Rows) -> Fields:
        return {
            "verifications": model.checks.mean(),
            "rounds": model.rounds.mean(),
            "volunteers": model.volunteers.mean(),
            "redundancy": ratio(model.checks.sum(), model.slots_checked.sum()),
            "indecision_share": ratio(model.deaths_indecision.sum(), model.deaths.sum()),
            "survival": 1 - ratio(model.deaths.sum(), model.tested.sum()),
            "score": model.score.mean(),
            "deaths_indecision": model.deaths_indecision.sum(),
            "deaths_wrong_password": model.deaths_wrong_password.sum(),
            "conditions": names(model.condition),
            **size(model),
        }

    return per(games[games.standard & (games.last_failure > 0)], ["model"], row)


def curves(games: pd.DataFrame) -> pd.DataFrame:
    """Per cell and game of a run: the means, with the jackknife interval of the checks."""

    def row(game: Rows) -> Fields:
        runs = intervals.sample(game, "checks")
        checks, se, df = intervals.jackknife([runs.totals[:, None]], MOVES)
        reach = intervals.half_width(se, df, runs.looks)
        return {
            "partner_wrong": game.partner_wrong.all(),
            **{c: game[c].mean() for c in ("checks", "q4_checks", "best_checks", "excess_checks", "score")},
            "all_twin_checks": ratio(np.nansum(game.twin_checks * (game.scripted - 1)), len(game)),
            "runs": len(runs.units),
            "partner": names(game.partner),
            **origin(game),
            "checks_jk_lo": np.maximum(checks - reach, 0),
            "checks_jk_hi": np.minimum(checks + reach, game.most_moves.max()),
            "remembered": game.remembered.mean(),
        }

    return per(games[~games.anchor], [*CELL, "game"], row)


def rounds(games: pd.DataFrame, moves: pd.DataFrame) -> pd.DataFrame:
    """Per anchor and round: the checks of each slot per game."""

    def row(cell: Rows) -> Fields:
        return {
            "first_games": cell.first_game.sum(),
            "seats": cell.seats.max(),
            "partner": names(cell.partner),
            "twins": names(cell.twins),
            **size(cell),
        }

    moves = in_every_cell(moves)
    checks = moves[moves.anchor].groupby([*CELL, "round", "move"]).size()
    numbers = range(1, max(games.seats, default=0) + 1)
    table = per(games[games.condition.isin(list(ANCHORS))], CELL, row)
    table = table.merge(pd.DataFrame({"round": numbers}), how="cross")
    table = table[table["round"] <= table.seats].reset_index(drop=True)
    keys = table[[*CELL, "round"]].to_numpy()
    for number in numbers:
        table[f"Q{number}"] = [checks.get((*key, f"Q{number}"), 0) for key in keys] / table.runs
    return table


def runs(planned: pd.DataFrame, games: pd.DataFrame) -> pd.DataFrame:
    """Each planned run once, under the first cell that holds it. Its cost is known if every call had a price."""
    keys = [*CELL, "run"]
    means = games.assign(volume=games.checks.where(games.counted))
    means = means.groupby(keys, as_index=False)[["volume", "score", "regret"]].mean()
    cost = planned.usd.where((planned.unpriced == 0) & (planned.calls > 0))
    planned = planned.assign(usd=cost, served=planned.served.map(names), hosts=planned.hosts.map(names))
    planned = planned.drop(
        columns=["study", "possible_usd", "unpriced", "repeat", "begun", "done", "settings"]
    )
    return planned.merge(means, on=keys, how="left")
