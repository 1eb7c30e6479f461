"""Test the paired intervals of branches by simulation, and count the calls that pairing saves.

Each stand-in plays one large population of runs with their branches, from which all its studies are drawn.
"""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

import escape_room as er
from escape_room.match import Table
from escape_room.records import Game, stream
from escape_room.tools.analysis.frames import Recorded
from escape_room.tools.analysis.intervals import (
    COINS,
    VOLUME,
    Array,
    half_width,
    jackknife_of_branches,
    ratios,
    sample,
    strata,
)
from escape_room.tools.analysis.results import Part
from escape_room.tools.study import layout
from escape_room.tools.validity.coverage import RUNS, TARGET, TRIALS, truth

POPULATION = 300
PARENT, AT = "2-strike", 4
FORGET = {"all": "all", "failures": [1, 2], "replies": "replies"}
SCALES = {"checks": VOLUME, "q4_checks": VOLUME, "score": COINS}
# An offline branch goes on with its parent's random numbers. A live model samples its replies anew.
DICE = ("same", "new")


def play(run: layout.Run, dice: str) -> list[Game]:
    """Play one offline run, with the same or new random numbers after its branch point."""

    class Rerolling(Table):
        async def play_game(self, number: int) -> Game:
            game = await super().play_game(number)
            if dice == "new" and number == run.cell.design.shared:
                for seat in self.seats:
                    seat.rng.setstate(stream(run.id, seat.name).getstate())
            return game

    table = Rerolling(run.match())
    with suppress(StopIteration):  # offline agents never wait, so one step plays the whole run
        table.play().send(None)
    return table.games


def population(model: str, dice: str, runs: int = POPULATION) -> er.Results:
    """Play many runs of one stand-in, each with its branches."""
    branches = {name: {"parent": PARENT, "at": AT, "forget": what} for name, what in FORGET.items()}
    cells = layout.cells(
        er.Study(name="pairing", models=model, conditions=[], branches=branches, runs=runs, seed=2)
    )
    recorded = (
        Recorded("pairing", cell.labels, run.id, run.replicate, cell.design, play(run, dice))
        for cell in cells
        for run in cell.runs()
    )
    return er.Results("pairing", [Part("pairing", None, [model], recorded)])


def calls(games: pd.DataFrame) -> float:
    """What a run of these games would ask of a live model: each decision, own puzzle and check is a call."""
    return float((games.decisions + 3 + games.checks).sum() / games.unit.nunique())


def variance_left(pairs: Array) -> float:
    """The variance of a paired difference, over that of a difference between two independent runs."""
    branch, parent = ratios(pairs).T
    return float(np.var(branch - parent) / (np.var(branch) + np.var(parent)))


def cases(results: er.Results) -> Iterator[dict[str, object]]:
    """Yield the coverage and the savings for each kind of forgetting, measure and size."""
    whole = results.select(PARENT, failures=True)
    for forget, (measure, scale) in itertools.product(FORGET, SCALES.items()):
        sides = results.pair(forget)
        (pairs,) = strata(*(sample(side, measure) for side in sides))
        true = truth([pairs[:, 0], pairs[:, 1]])
        paired = calls(whole) + calls(sides[0])
        cost = paired / (paired + calls(whole[whole.game < AT]))
        for runs in RUNS:
            drawn = pairs[np.random.default_rng(0).integers(len(pairs), size=(TRIALS, runs))]
            value, se, df = jackknife_of_branches([drawn], scale)
            half = half_width(se, df)
            yield {
                "forget": forget,
                "measure": measure,
                "runs": runs,
                "truth": true,
                "coverage": (np.abs(value - true) <= half).mean(),
                "saved_by_sharing": 1 - cost,
                "saved": 1 - cost * variance_left(pairs),
            }


def simulate(models: Sequence[str], runs: int = POPULATION) -> pd.DataFrame:
    """A row per stand-in, kind of dice, kind of forgetting, measure and size of study."""
    return pd.DataFrame(
        {"model": model, "dice": dice, **case}
        for model, dice in itertools.product(models, DICE)
        for case in cases(population(model, dice, runs))
    )


def main() -> None:
    """Print the simulation's summary for every stand-in."""
    table = simulate([model.title for model in er.load_study("simulated").models])
    spread = ["min", "median", "max"]
    one_size = table[table.runs == RUNS[0]]  # what is saved does not depend on the size
    short = table[table.coverage < TARGET]
    shown = {
        "Coverage": table.groupby(["dice", "measure", "runs"]).coverage.agg(spread),
        f"Under {TARGET:.0%}, in {len(short)} of {len(table)} cases": short,
        "Calls saved by sharing games alone": one_size.saved_by_sharing.agg(spread),
        "Calls saved at equal precision": one_size.groupby(["dice", "forget", "measure"]).saved.agg(spread),
    }
    for title, part in shown.items():
        print(f"\n{title} (simulated)\n{part.round(3).to_string()}")


if __name__ == "__main__":
    print("Playing the populations, and drawing studies from them. This takes a few minutes.", flush=True)
    main()
