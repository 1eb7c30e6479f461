"""How many runs an effect needs, and what they would cost, before anything is spent."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from .. import api
from ..analysis.effects import EFFECTS
from ..analysis.intervals import BOTTOM, TOP, Array, sample
from ..analysis.sizes import anchor_games_for
from ..collect import costs
from ..collect.runner import CONCURRENCY
from ..errors import EscapeRoomError
from ..players import stand_ins
from ..store.reading import choose
from ..study import layout
from ..study.description import Runs, Study
from ..study.files import StudyLike
from ..study.models import Model
from ..study.schema import Number, Schema
from . import coverage, simulation

SIZES = [*range(3, 13), 14, 16, 18, 20, 23, 26, *range(30, 50, 5), 50, 60, 70, 85, 100, 120, 150]
SIZES += [200, 250, 300, 400, 500]
TRIALS = 1000
DEFAULT_STAND_IN = "sim:claude-sonnet-4-6"
FEWEST_PILOT_RUNS = 3


class _Question(Schema):
    noun: ClassVar[str] = "argument"

    drop: Annotated[Number, Field(gt=0, le=12)] | None
    share: Annotated[Number, Field(ge=-1, le=1)] | None
    power: Annotated[Number, Field(ge=0.5, lt=1)]
    anchor_games: Annotated[Runs, Field(ge=2, le=10_000)] | None


@dataclass(frozen=True)
class Plan:
    """`runs` is `None` when no size that was tried is enough. `curve` holds the power of each."""

    question: str
    basis: str
    runs: int | None
    anchor_games: int
    power: float
    curve: pd.DataFrame
    cost: costs.Estimate | None

    def __str__(self) -> str:
        size = f"{self.runs or SIZES[-1]} runs and {self.anchor_games:,} anchor games"
        answer = (
            f"{size} ({self.power:.0%} power)"
            if self.runs
            else f"more than {size}, which give {self.power:.0%}"
        )
        method = f"Simulated: {TRIALS:,} studies per size, drawn from {self.basis}."
        return "\n".join(
            [f"{self.question}: {answer}.", method, *(["", str(self.cost)] if self.cost else [])]
        )

    __repr__ = __str__


def plan_runs(
    model: Any,
    *,
    drop: float | None = None,
    share: float | None = None,
    power: float = 0.8,
    like: Any = None,
    pilot: StudyLike | None = None,
    anchor_games: int | None = None,
) -> Plan:
    """The runs that detect a `drop` in checks per game, or a change in the partner's `share` of them.

    The spread between runs comes from a `pilot` study, or else from the offline model that yours is
    `like`. Anchor games number five per run, and at least 50, unless given.
    """
    asked = _Question(drop=drop, share=share, power=power, anchor_games=anchor_games)
    if (asked.drop is None) == (not asked.share):
        raise EscapeRoomError("Give either drop (in checks per game, as in 1.0) or share (as in 0.15).")
    if like and pilot:
        raise EscapeRoomError("Give either like or pilot, not both.")
    player = layout.seated(Model.of(model))
    name, condition, size = (
        ("formation", "smooth", -asked.drop) if asked.drop else ("targeting", "1-strike", asked.share or 0)
    )
    effect, scale = EFFECTS[name], coverage.SCALES[name]
    games, basis = _pilot(player, pilot) if pilot else _stand_in(player, like, condition)
    pools = [sample(side, effect.value, effect.per).totals for side in effect.sides(games)]
    if min(np.count_nonzero(pool[:, BOTTOM]) for pool in pools) < FEWEST_PILOT_RUNS:
        raise EscapeRoomError(
            f"{basis}: a plan needs {FEWEST_PILOT_RUNS} valid runs with checks in each of {effect.needs}."
        )
    base = coverage.truth(pools[1:])
    if not scale.low <= base + size <= scale.high:
        raise EscapeRoomError(f"A change of {size:+g} is impossible from the anchor's {base:.2f} in {basis}.")

    rows: list[tuple[int, int, float]] = []
    for runs in SIZES:
        anchors = asked.anchor_games or anchor_games_for(runs)
        groups = coverage.draw(
            [_widened(pool) for pool in pools], (runs, anchors), TRIALS, np.random.default_rng(0)
        )
        value, half = coverage.reach(groups, scale)
        rows.append(
            (runs, anchors, float(np.mean((value - coverage.truth(pools) + size) * np.sign(size) > half)))
        )
        if rows[-1][2] >= asked.power:
            break
    runs, anchors, reached = rows[-1]
    study = Study(
        name="plan", models=player, conditions=["anchor", condition], runs=runs, anchor_games=anchors
    )
    cost = (
        costs.estimate((r for cell in layout.cells(study) for r in cell.runs()), CONCURRENCY)
        if player.live
        else None
    )
    what = (
        f"a drop of {-size:g} checks per game"
        if asked.drop
        else f"a change of {size:+g} in the partner's share"
    )
    return Plan(
        f"To detect {what} ({condition} against anchor) with {asked.power:.0%} power",
        f"{basis} ({len(pools[0]):,} runs, {len(pools[1]):,} anchor games)",
        runs if reached >= asked.power else None,
        anchors,
        reached,
        pd.DataFrame(rows, columns=["runs", "anchor_games", "power"]),
        cost,
    )


def _widened(pool: Array) -> Array:
    """Resampling n units gives (n - 1) / n of their population's variance. This restores the rest."""
    expected = pool[:, BOTTOM] * pool[:, TOP].sum() / pool[:, BOTTOM].sum()
    return np.column_stack(
        [expected + (pool[:, TOP] - expected) * np.sqrt(len(pool) / (len(pool) - 1)), pool[:, BOTTOM:]]
    )


def _stand_in(player: Model, like: Any, condition: str) -> tuple[pd.DataFrame, str]:
    own = (
        player
        if not player.live
        else f"sim:{player.name}"
        if player.name in stand_ins.coefficients()
        else None
    )
    agent = Model.of(like or own or DEFAULT_STAND_IN)
    remark = "" if like or own else f", since {player.title} has no stand-in and no pilot was given"
    return simulation.population(agent, ["anchor", condition]), f"the offline agent {agent.title}{remark}"


def _pilot(player: Model, pilot: StudyLike) -> tuple[pd.DataFrame, str]:
    results = api.load(pilot)
    titles = list(results.games.model.cat.categories)
    title = titles[0] if len(titles) == 1 else choose("model in the pilot", player.title, titles)
    games = results.select()
    return games[(games.model == title) & games.valid], f"{title} in the study {results.name}"
