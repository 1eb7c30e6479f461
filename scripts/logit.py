"""Fit the stand-ins: a conditional logit on all models together, then on each, shrunk toward that."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

from escape_room.game import ENTRY_OVERHEAD, Memory, Observation, Recollection, observe, recollect
from escape_room.records import Move
from escape_room.tools.analysis.frames import Recorded
from escape_room.tools.analysis.intervals import Array
from escape_room.tools.players.features import MOVES, move_name, terms

POOLED_PENALTY = 0.05  # the precision of a normal prior on each weight: around zero,
MODEL_PENALTY = 1.0  # and around the pooled weight
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Decisions:
    """The moves that the models chose, with the features of every move that they could have chosen."""

    about: pd.DataFrame  # model, condition, run, and the index of the move that was chosen
    terms: list[str]
    values: Array  # decision, move, term
    legal: Mask  # decision, move
    reply_chars: dict[str, int]

    def log_chances(self, weights: Array, rows: Mask) -> Array:
        """Return the log probability of every move in these decisions."""
        return np.asarray(
            log_softmax(np.where(self.legal[rows], self.values[rows] @ weights, -np.inf), axis=1)
        )

    def losses(self, fits: Mapping[str, Array], rows: Mask) -> "pd.Series[float]":
        """The log-loss of each of these decisions, under its own model's weights."""
        found = pd.Series(np.nan, index=self.about.index)
        for model, weights in fits.items():
            own = rows & (self.about.model == model).to_numpy()
            found[own] = -self.log_chances(weights, own)[np.arange(own.sum()), self.about.chosen[own]]
        return found[rows]

    def stand_in(self, model: str, weights: Array) -> dict[str, Any]:
        """The arguments of `StandIn`."""
        rounded = {
            term: round(float(weight), 3) + 0.0 for term, weight in zip(self.terms, weights, strict=True)
        }
        return {"weights": rounded, "reply_chars": self.reply_chars[model]}


def decisions(runs: Sequence[Recorded]) -> Decisions:
    """Every move that a model chose itself, with what a stand-in would have seen in its place."""
    lengths = pd.DataFrame(
        (run.labels.model, len(move.reply or "") + ENTRY_OVERHEAD)
        for run in runs
        for game in run.games
        for each in game.rounds
        for move in each.moves.values()
    )
    reply_chars = {
        str(model): round(mean) for model, mean in lengths.groupby(0, sort=False)[1].mean().items()
    }
    about, options = [], []
    for run in runs:
        for view, move in _turns(run, reply_chars[run.labels.model]):
            if not move.flag:
                chosen = MOVES.index(move_name(move.action))
                about.append((run.labels.model, run.labels.condition, run.id, chosen))
                options.append(
                    {name: {k: x for k, x in each.items() if x} for name, each in terms(view).items()}
                )
    names = sorted({term for moves in options for each in moves.values() for term in each})
    column = {term: index for index, term in enumerate(names)}
    values = np.zeros((len(options), len(MOVES), len(names)))
    for row, moves in enumerate(options):
        for name, each in moves.items():
            values[row, MOVES.index(name), [column[term] for term in each]] = list(each.values())
    legal = np.array([[name in moves for name in MOVES] for moves in options])
    return Decisions(
        pd.DataFrame(about, columns=["model", "condition", "run", "chosen"]),
        names,
        values,
        legal,
        reply_chars,
    )


def _turns(run: Recorded, reply_chars: int) -> Iterator[tuple[Observation, Move]]:
    memory = Memory("none" if run.labels.anchor else "window")
    past: dict[str, tuple[Recollection, ...]] = dict.fromkeys(run.design.rules.tested, ())
    for game in run.games:
        states = game.states
        for state, each in zip(states, game.rounds, strict=False):
            yield from ((observe(state, seat, past[seat]), move) for seat, move in each.moves.items())
        for seat, games in past.items():
            past[seat] = memory.held((*games, recollect(states[-1], seat, game.number)), reply_chars)


def fit(data: Decisions, rows: Mask) -> dict[str, Array]:
    """Each model's weights, from these decisions alone."""
    pooled = _maximise(data, rows, np.zeros(len(data.terms)), POOLED_PENALTY)
    own = {model: rows & (data.about.model == model).to_numpy() for model in data.reply_chars}
    return {model: _maximise(data, mask, pooled, MODEL_PENALTY) for model, mask in own.items()}


def _maximise(data: Decisions, rows: Mask, centre: Array, penalty: float) -> Array:
    values, chosen = data.values[rows], (np.arange(rows.sum()), data.about.chosen[rows].to_numpy())
    flat = values.reshape(-1, len(centre))

    def loss(weights: Array) -> tuple[float, Array]:
        logs, away = data.log_chances(weights, rows), weights - centre
        slope = np.exp(logs).ravel() @ flat - values[chosen].sum(axis=0)
        return -logs[chosen].sum() + penalty * (away @ away) / 2, slope + penalty * away

    def curvature(weights: Array) -> Array:
        chances = np.exp(data.log_chances(weights, rows))
        means = np.einsum("dm,dmt->dt", chances, values)
        return np.asarray((flat.T * chances.ravel()) @ flat - means.T @ means + penalty * np.eye(len(centre)))

    return np.asarray(minimize(loss, centre, jac=True, hess=curvature, method="trust-exact").x)
