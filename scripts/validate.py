"""Test the verdicts, the gate and the stand-ins by simulation. Run it with `make validate`.

The tables ship in the package, since they take several minutes. Each agent plays one large population of runs,
from which all its studies are drawn.
"""

import itertools
import tomllib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import studies
from studies import Population

import escape_room as er
from escape_room.analysis import tables
from escape_room.analysis.contrasts import DECIDED, Outcome
from escape_room.api import QUICK
from escape_room.study.description import SCHEDULES
from escape_room.validity import simulation
from escape_room.validity.validation import SIMULATED

STUDIES, DRIVER_STUDIES = 500, 200
LARGER = 8
RUNS = {
    "known": 800,
    "simulated": 300,
}  # per condition, in each population, beside five times as many anchor games
PAPER = {name: er.load_study("known").replicates(name) for name in ("anchor", *SCHEDULES)}
MEASURE = {name: PAPER[name] for name in QUICK}
GIVEN = [outcome.value for outcome in Outcome if outcome != Outcome.NOT_MEASURED]


def right_outcomes() -> pd.DataFrame:
    """A row per known agent and effect, from known.toml."""
    entries: dict[str, Any] = tomllib.loads(SIMULATED.with_name("known.toml").read_text(encoding="utf-8"))
    table = pd.DataFrame({"model": model, **entry} for model, own in entries.items() for entry in own)
    return table.explode("effects").rename(columns={"effects": "effect"})


def outcomes(agents: Mapping[str, Population], times: int, count: int = STUDIES) -> pd.DataFrame:
    """How often each outcome is given, in studies of `times` the paper's size.

    The shares are for an agent studied alone, as in `measure`, where a false claim is likeliest. A true effect is
    hardest to show beside the other agents, under Holm's correction, so `reached` is the lower of the two.
    """
    rng = np.random.default_rng(times)
    sizes = {name: times * size for name, size in PAPER.items()}
    found = pd.concat(
        studies.effects(agent, agent.draw(sizes, count, rng)[0]).assign(model=model)
        for model, agent in agents.items()
    ).merge(right_outcomes(), on=["model", "effect"])
    alone = studies.decided(found, found.index.to_series()).outcome
    together = studies.decided(found, found.groupby(["effect", "study"]).ngroup()).outcome
    right = found.right.replace({"absent": Outcome.NONE.value, "within": Outcome.NONE.value})

    counted = pd.DataFrame({outcome: alone == outcome for outcome in GIVEN})
    counted = counted.assign(value=found.value, alone=alone == right, together=together == right)
    table = counted.groupby([found.model, found.effect, found.right, found.why], sort=False).mean()
    table["reached"] = np.minimum(table.pop("alone"), table.pop("together"))
    table = table.reset_index().assign(size=times, studies=count)
    return table.assign(reached=table.reached.mask(table.right == "open"))


def gate(agents: Mapping[str, Population], sizes: Mapping[str, int], count: int = STUDIES) -> pd.DataFrame:
    """How often the gate fails, for each agent against itself and against each other."""
    rng = np.random.default_rng(0)
    rows = []
    for model, baseline in itertools.combinations_with_replacement(agents, 2):
        pairs = 4 * count if model == baseline else count  # a small share needs more of them
        its, others = agents[model].draw(sizes, pairs, rng)
        if model != baseline:
            _, others = agents[baseline].draw(sizes, pairs, rng)
        found = studies.comparisons(agents[model], its, agents[baseline], others)
        fails = found.outcome.isin(DECIDED).groupby(found.study).any().mean()
        rows.append({"model": model, "baseline": baseline, "fails": fails, "studies": pairs})
    return pd.DataFrame(rows)


def drivers(games: pd.DataFrame) -> pd.DataFrame:
    """A stand-in's drivers, and the range that holds those of 95% of its studies of the paper's size."""
    rng = np.random.default_rng(0)
    measures = er.paper.drivers().select_dtypes("number").columns
    runs = games[games.last_failure > 0].groupby("condition").unit.unique()
    places = games.groupby("unit").indices
    drawn = []
    for _ in range(DRIVER_STUDIES):
        units = np.concatenate([rng.choice(own, PAPER[name], replace=False) for name, own in runs.items()])
        drawn.append(tables.drivers(games.take(np.concatenate([places[unit] for unit in units]))))
    spread, whole = pd.concat(drawn)[measures], tables.drivers(games)
    columns = {
        "simulated": whole[measures].iloc[0],
        "lo": spread.quantile(0.025),
        "hi": spread.quantile(0.975),
    }
    table = pd.DataFrame(columns).reset_index(names="measure")
    return table.assign(model=whole.model.item(), runs=whole.runs.item())


def play(study: str) -> dict[str, pd.DataFrame]:
    """Play a large population for each agent of a study."""
    runs = RUNS[study]
    return {
        model.title: simulation.population(model, PAPER, runs, 5 * runs, seed=2)
        for model in er.load_study(study).models
    }


def main() -> None:
    """Run the simulations, and write the shipped tables."""
    played = play("simulated")
    stand_ins = {model: Population(games) for model, games in played.items()}
    known = {model: Population(games) for model, games in play("known").items()}
    found = {
        "drivers": [drivers(games) for games in played.values()],
        "outcomes": [outcomes(known, times) for times in (1, LARGER)],
        "gate": [
            gate(agents, sizes).assign(agents=kind, size=size)
            for kind, agents in {"stand-ins": stand_ins, "known": known}.items()
            for size, sizes in {"measure": MEASURE, "paper": PAPER}.items()
        ],
    }
    for name, parts in found.items():
        er.save(pd.concat(parts).round(4).assign(source="simulated"), SIMULATED / f"{name}.csv")


if __name__ == "__main__":
    print("Playing the populations, and drawing studies from them. This takes several minutes.", flush=True)
    main()
    print(f"Saved in {SIMULATED}")
