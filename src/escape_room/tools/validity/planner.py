"""Plan how many runs an effect needs, and what they would cost, before anything is spent."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from ...errors import EscapeRoomError
from .. import api
from ..analysis.effects import EFFECTS
from ..analysis.intervals import BOTTOM, ratios, sample
from ..analysis.power import anchor_games_for, chance_to_detect
from ..collect.runner import CONCURRENCY
from ..money import costs
from ..players import stand_ins
from ..store.reading import choose
from ..study import layout
from ..study.description import Runs, Study
from ..study.files import StudyLike
from ..study.models import Model
from ..study.schema import Number, Schema
from . import simulation
from .coverage import SCALES

SIZES = [
    *range(3, 13),
    14,
    16,
    18,
    20,
    23,
    26,
    30,
    35,
    40,
    45,
    50,
    60,
    70,
    85,
    100,
    120,
    150,
    200,
    250,
    300,
    400,
    500,
]
DEFAULT_STAND_IN = "sim:claude-sonnet-4-6"
FEWEST_PILOT_RUNS = 3


class _Question(Schema):
    """The arguments of `plan_runs`, checked."""

    noun: ClassVar[str] = "argument"

    drop: Annotated[Number, Field(gt=0, le=12)] | None
    share: Annotated[Number, Field(ge=-1, le=1)] | None
    power: Annotated[Number, Field(ge=0.5, lt=1)]
    anchor_games: Annotated[Runs, Field(ge=2, le=10_000)] | None


@dataclass(frozen=True)
class RunPlan:
    """The size of study that `plan_runs` advises. `runs` is `None` if no size in `curve` has enough power."""

    question: str
    basis: str
    runs: int | None
    anchor_games: int
    power: float
    curve: pd.DataFrame
    cost: costs.Estimate | None

    def __str__(self) -> str:
        size = f"{self.runs or SIZES[-1]} runs and {self.anchor_games:,} anchor games"
        answer = f"{size} ({self.power:.0%} power)"
        if not self.runs:
            answer = f"more than {size}, which give {self.power:.0%}"
        cost = f"\n\n{self.cost}" if self.cost else ""
        return f"{self.question}: {answer}.\nThe spread between runs is that of {self.basis}.{cost}"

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
) -> RunPlan:
    """Return the runs that detect a `drop` in checks per game, or a change in the partner's `share` of them.

    The spread between runs comes from a `pilot` study, or else from the offline model that yours is
    `like`. Anchor games number five per run, and at least 50, unless given.
    """
    asked = _Question(drop=drop, share=share, power=power, anchor_games=anchor_games)
    if (asked.drop is None) == (not asked.share):
        raise EscapeRoomError("Give either drop (in checks per game, as in 1.0) or share (as in 0.15).")
    if like and pilot:
        raise EscapeRoomError("Give either like or pilot, not both.")
    player = layout.seated(Model.of(model))
    if asked.drop:
        name = "formation"
        condition = "smooth"
        size = -asked.drop
        what = f"a drop of {asked.drop:g} checks per game"
    else:
        name = "targeting"
        condition = "1-strike"
        size = asked.share or 0
        what = f"a change of {size:+g} in the partner's share"
    effect = EFFECTS[name]
    scale = SCALES[name]
    games, basis = _pilot(player, pilot) if pilot else _stand_in(player, like, condition)
    sides = [sample(side, effect.value, effect.per) for side in effect.sides(games)]
    if min(np.count_nonzero(side.totals[:, BOTTOM]) for side in sides) < FEWEST_PILOT_RUNS:
        raise EscapeRoomError(
            f"{basis}: a plan needs {FEWEST_PILOT_RUNS} valid runs with checks in each of {effect.needs}."
        )
    base = ratios(sides[1].totals.sum(axis=0))
    if not scale.low <= base + size <= scale.high:
        raise EscapeRoomError(f"A change of {size:+g} is impossible from the anchor's {base:.2f} in {basis}.")

    curve = pd.DataFrame({"runs": SIZES, "anchor_games": asked.anchor_games or anchor_games_for(SIZES)})
    curve["power"] = chance_to_detect(abs(size), scale, sides, list(curve.to_numpy(float).T), apart=True)
    curve = curve[curve.power.shift(fill_value=0).cummax() < asked.power]  # up to the first that is enough
    runs, anchors, reached = curve.to_numpy(object)[-1]
    cost = None
    if player.live:
        study = Study(
            name="plan", models=player, conditions=["anchor", condition], runs=runs, anchor_games=anchors
        )
        cost = costs.estimate(layout.runs_of(layout.cells(study)), CONCURRENCY)
    question = f"To detect {what} ({condition} against anchor) with {asked.power:.0%} power"
    basis += f" ({len(sides[0].units):,} runs, {len(sides[1].units):,} anchor games)"
    return RunPlan(question, basis, runs if reached >= asked.power else None, anchors, reached, curve, cost)


def _stand_in(player: Model, like: Any, condition: str) -> tuple[pd.DataFrame, str]:
    fitted = f"sim:{player.name}" if player.name in stand_ins.coefficients() else None
    chosen = like or (fitted if player.live else player)
    agent = Model.of(chosen or DEFAULT_STAND_IN)
    remark = "" if chosen else f", since {player.title} has no stand-in and no pilot was given"
    return simulation.population(agent, ["anchor", condition]), f"the simulated agent {agent.title}{remark}"


def _pilot(player: Model, pilot: StudyLike) -> tuple[pd.DataFrame, str]:
    results = api.load(pilot)
    titles = list(results.games.model.cat.categories)
    title = titles[0] if len(titles) == 1 else choose("model in the pilot", player.title, titles)
    games = results.select()
    return games[(games.model == title) & games.valid], f"{title} in the study {results.name}"
