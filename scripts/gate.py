"""Simulate `compare --no-worse` on the stand-ins, by the gate's own rule. `make validate` runs it.

Each stand-in plays one population of short runs. Studies are drawn from it with replacement, so the truth is exact.
"""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

import escape_room as er
from escape_room.tools.analysis import gate
from escape_room.tools.analysis.differences import STAKES, like_for_like
from escape_room.tools.analysis.rows import SITUATIONS
from escape_room.tools.study import layout
from escape_room.tools.validity import simulation
from escape_room.tools.validity.validation import SIMULATED

POPULATION = 500  # runs per condition
STUDIES = 2000
POWER = 0.8
SIZES = [50, 75, 100, 125, 150, 200, 250, 300, 400, 500, 600, 700, 800, 1000, 1250, 1500, 2000, 2500, 3000]
WIDE = {"escape": 0.2, "deaths": 0.5, "score": 0.5}
RULES = er.Rules()


class Population:
    """A stand-in's runs, as the gate sums them up: by situation and measure, each run's mean from 0 to 1."""

    def __init__(self, games: pd.DataFrame) -> None:
        model = games.model.iloc[0]
        self.rng = np.random.default_rng(0)
        self.means = {}
        self.units = {}  # situations that share their runs are drawn together
        for situation, (own, _) in like_for_like(games, (model, model)):
            self.units[situation] = own.unit.min()
            for name in STAKES:
                totals, weights = gate.by_run(own, name, RULES)
                self.means[situation, name] = (totals / weights).astype(np.float32)

    def draw(self, runs: int, count: int) -> Any:
        """Return the places of the runs of `count` studies."""
        return self.rng.integers(POPULATION, size=(count, runs))

    def judge(self, name: str, new: gate.Sample, old: gate.Sample, margins: Any, attempt: int) -> Any:
        """Return each study's verdict on one row."""
        return gate.judge(new, old, margin(name, margins), gate.level(attempt), len(self.means))["verdict"]

    def against_itself(self, runs: int, count: int = STUDIES // 2) -> dict[str, dict[str, float]]:
        """How often it passes and fails, with the default margins and the wide ones.

        These are second tries, as after a first measurement that left the gate open.
        """
        drawn = {
            unit: (self.draw(runs, count), self.draw(runs, count))
            for unit in dict.fromkeys(self.units.values())
        }
        samples = {
            (situation, name): [sample(means[places]) for places in drawn[self.units[situation]]]
            for (situation, name), means in self.means.items()
        }
        needed = [situation in SITUATIONS for situation, _ in samples]
        found = {}
        for label, margins in {"": gate.MARGINS, ", wide margins": WIDE}.items():
            verdicts = np.array(
                [self.judge(name, *sides, margins, 2) for (_, name), sides in samples.items()]
            )
            fails = (verdicts == gate.WORSE).any(axis=0)
            passes = (verdicts[needed] == gate.NO_WORSE).all(axis=0) & ~fails
            found[label] = {"passes": passes.mean(), "fails": fails.mean(), "studies": count}
        return found

    def worse_by_a_margin(self, runs: int) -> Iterator[dict[str, Any]]:
        """How often a copy passes at the first try, if it is worse by exactly the margin in one row.

        The copy loses either everything in a few runs or a little in every run, and the likelier pass counts.
        Only that row is tested, which makes passing as easy as it can be.
        """
        ours, theirs = self.draw(runs, STUDIES), self.draw(runs, STUDIES)
        luck = self.rng.random(ours.shape, np.float32)
        for (situation, name), means in self.means.items():
            share = margin(name, gate.MARGINS) / means.mean()
            if situation not in SITUATIONS or share > 1:  # it has less than the margin to lose
                continue
            own, old = means[ours], sample(means[theirs])
            copies = (own * (luck >= share), own * (1 - share))
            verdicts = [self.judge(name, sample(copy), old, gate.MARGINS, 1) for copy in copies]
            passes = max((each == gate.NO_WORSE).mean() for each in verdicts)
            yield {"change": f"{name}: {situation}", "passes": passes, "studies": STUDIES}


def sample(means: Any) -> gate.Sample:
    """Sum up studies in which every run has the same weight."""
    return gate.Sample.of(means, np.ones(means.shape[-1], np.float32))


def margin(name: str, margins: Any) -> float:
    """Return a margin on the gate's scale."""
    return margins[name] / abs(gate.ends(name, RULES)[1])


def rows(real: Any) -> Iterator[dict[str, Any]]:
    """Yield the rows of one of the paper's models. The cost is the estimate for the real model, for one side."""
    model = f"sim:{real.name}"
    study = er.Study(name=simulation.NAME, models=model, quick=True, runs=POPULATION, seed=2)
    population = Population(simulation.play(layout.cells(study), quick=True))
    (cost,) = er.estimate(study.changed(models=real, runs=100)).rows
    itself = cache(population.against_itself)

    def enough(margins: str) -> int:
        return SIZES[bisect_left(SIZES, POWER, key=lambda runs: itself(runs)[margins]["passes"])]

    wide = ", wide margins"
    sizes = [
        ("small", "", 12),
        ("medium", "", 100),
        ("enough", "", enough("")),
        ("enough", wide, enough(wide)),
    ]
    for size, margins, runs in sizes:
        about = {"model": model, "size": size + margins, "smooth_runs": runs, "wrong_games": 2 * runs}
        about |= {f"usd_{end}": round(cost[f"dollars_{end}"] * runs / 100) for end in ("lo", "hi")}
        yield about | {"change": "none"} | itself(runs)[margins]
        if not margins:
            yield from (about | row for row in population.worse_by_a_margin(runs))


if __name__ == "__main__":
    table = pd.DataFrame(row for model in er.load_study("paper").models for row in rows(model))
    print(er.save(table.round(4).assign(source="simulated"), SIMULATED / "no_worse.csv"))
