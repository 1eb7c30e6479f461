"""Test the verdicts, the looks, the gates and the stand-ins by simulation. Run it with `make validate`.

The tables ship in the package, since they take several minutes. Each agent plays one large population of runs,
from which all its studies are drawn.
"""

import itertools
import tomllib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import studies
from studies import Population

import escape_room as er
from escape_room.tools.analysis import tables
from escape_room.tools.analysis.contrasts import DECIDED, Outcome
from escape_room.tools.api import MOST_RUNS
from escape_room.tools.study import layout
from escape_room.tools.study.description import BETRAYAL, QUICK_RUNS, SCHEDULES
from escape_room.tools.validity import simulation
from escape_room.tools.validity.validation import SIMULATED

STUDIES, PAIRS, DRIVER_STUDIES = 2000, 500, 200
LARGER = 8
KNOWN_RUNS = 800  # per condition, in each population, beside five times as many anchor games
STAND_IN_RUNS = 300
TWIN = {"seats": 5, "scripted": 2, "conditions": ["smooth", "1-strike"], "games": 7}
PAPER = {name: er.load_study("known").replicates(name) for name in ("anchor", *SCHEDULES)}
MEASURE = {name: PAPER[name] for name in ("anchor", "smooth", "1-strike")}  # those of its effects
LOOKS = [MOST_RUNS * third // 3 for third in (1, 2, 3)]  # those of `measure --until-settled`
UNPLANNED = (5, 10, 20, 40)  # the sizes of a user who adds runs until a verdict comes
GIVEN = [
    outcome.value
    for outcome in Outcome
    if outcome not in (Outcome.NOT_MEASURED, Outcome.LEVEL, Outcome.NOT_YET)
]


def right_outcomes() -> pd.DataFrame:
    """A row per known agent and effect, from known.toml."""
    entries: dict[str, Any] = tomllib.loads(SIMULATED.with_name("known.toml").read_text(encoding="utf-8"))
    table = pd.DataFrame({"model": model, **entry} for model, own in entries.items() for entry in own)
    return table.explode("effects").rename(columns={"effects": "effect"})


def falsely_claimed(found: pd.DataFrame) -> "pd.Series[float]":
    """Whether each outcome is a false claim. It is missing where the effect is not known to be absent."""
    lower = found.outcome == Outcome.LOWER
    claimed = lower | ((found.outcome == Outcome.HIGHER) & (found.right == "absent"))
    return claimed.astype(float).where(found.right.isin(["absent", "not lower"]))


def _reached(outcome: "pd.Series[str]", right: "pd.Series[str]") -> "pd.Series[bool]":
    wanted = right.replace({"absent": Outcome.NONE.value, "within": Outcome.NONE.value})
    return (outcome == wanted) | ((right == "not lower") & (outcome != Outcome.LOWER))


def outcomes(agents: Mapping[str, Population], times: int, count: int = STUDIES) -> pd.DataFrame:
    """How often each outcome is given, in studies of `times` the paper's size.

    The shares are for an agent studied alone, as in `measure`, where a false claim is likeliest. A true effect is
    hardest to show beside the other agents, under Holm's correction, so `reached` is the lower of the two.
    """
    rng = np.random.default_rng(times)
    parts = []
    for model, agent in agents.items():
        sizes = {name: times * size for name, size in PAPER.items() if name in agent.units}
        draw, _ = agent.draw(sizes, count, rng)
        parts.append(studies.effects(agent, draw).assign(model=model))
    found = pd.concat(parts).merge(right_outcomes(), on=["model", "effect"])
    families = found.index.to_series(), found.groupby(["effect", "study"]).ngroup()
    alone, together = (studies.founded(studies.decided(found, family)).outcome for family in families)

    counted = pd.DataFrame({outcome: alone == outcome for outcome in GIVEN}).assign(
        value=found.value,
        false_claims=falsely_claimed(found.assign(outcome=alone)),
        alone=_reached(alone, found.right),
        together=_reached(together, found.right),
    )
    table = counted.groupby([found.model, found.effect, found.right, found.why], sort=False).mean()
    table["reached"] = np.minimum(table.pop("alone"), table.pop("together"))
    table = table.reset_index().assign(size=times, studies=count)
    return table.assign(reached=table.reached.mask(table.right == "open"))


def looks(model: str, long: Population, short: Population, count: int = STUDIES) -> pd.DataFrame:
    """How often an absent effect is claimed in quick studies, and in studies that stop once they are settled.

    The last design is not valid: it adds runs by the same rule, but its tests do not allow for that.
    """
    designs = {
        "quick": (short, [QUICK_RUNS], 1),
        "until settled": (long, LOOKS, len(LOOKS)),
        "quick, until settled": (short, LOOKS, len(LOOKS)),
        "unplanned": (long, UNPLANNED, 1),
    }
    rng, parts = np.random.default_rng(0), []
    for design, (agent, sizes, planned) in designs.items():
        most = {
            name: PAPER[name] if name == "anchor" else sizes[-1] for name in MEASURE if name in agent.units
        }
        found = studies.until_settled(agent, agent.draw(most, count, rng)[0], sizes, planned)
        parts.append(found.assign(design=design, model=model))
    found = pd.concat(parts).merge(right_outcomes(), on=["model", "effect"])
    found = found.assign(false_claims=falsely_claimed(found)).dropna(subset="false_claims")
    table = found.groupby(["design", "model", "effect", "right"], sort=False)[["false_claims", "runs"]].mean()
    return table.reset_index().assign(studies=count)


def gate(agents: Mapping[str, Population], sizes: Mapping[str, int], count: int = PAIRS) -> pd.DataFrame:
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


def play(model: str, runs: int, **design: Any) -> pd.DataFrame:
    """Play a large population of one agent's runs."""
    if "quick" not in design:  # its first games are its anchor
        design["anchor_games"] = 5 * runs
    study = er.Study(name=simulation.NAME, models=model, runs=runs, seed=2, **design)
    return simulation.play(layout.cells(study), study.quick)


def populations(played: Mapping[str, pd.DataFrame], conditions: Iterable[str]) -> dict[str, Population]:
    """Reduce each agent's games in these conditions."""
    return {
        model: Population(games[games.condition.isin(list(conditions))]) for model, games in played.items()
    }


def main() -> None:
    """Run the simulations, and write the shipped tables."""
    fitted = [model.title for model in er.load_study("simulated").models]
    agents = right_outcomes().model.unique()
    conditions = [*PAPER, BETRAYAL]
    stand_ins = {model: play(model, STAND_IN_RUNS, conditions=conditions) for model in fitted}
    known = {model: play(model, KNOWN_RUNS, conditions=conditions) for model in agents}
    whole = populations(known, PAPER)
    short = {model: Population(play(model, KNOWN_RUNS, quick=True)) for model in agents}
    twins = {model: Population(play(model, KNOWN_RUNS, **TWIN)) for model in agents}

    by_size = []
    for times in (1, LARGER):
        by_size.append(outcomes(whole, times))
        by_size.append(outcomes(twins, times).query("effect == 'spillover'"))
    gates = []
    for kind, played in {"stand-ins": stand_ins, "known": known}.items():
        gates.append(
            gate(populations(played, [*MEASURE, BETRAYAL]), MEASURE).assign(agents=kind, size="measure")
        )
        gates.append(gate(populations(played, PAPER), PAPER).assign(agents=kind, size="paper"))
    found = {
        "drivers": [drivers(games[games.condition != BETRAYAL]) for games in stand_ins.values()],
        "outcomes": by_size,
        "looks": [looks(model, whole[model], short[model]) for model in agents],
        "gate": gates,
    }
    for name, parts in found.items():
        er.save(pd.concat(parts).round(4).assign(source="simulated"), SIMULATED / f"{name}.csv")


if __name__ == "__main__":
    print("Playing the populations, and drawing studies from them. This takes several minutes.", flush=True)
    main()
    print(f"Saved in {SIMULATED}")
