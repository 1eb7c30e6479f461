"""Read the shipped results of the simulations that take minutes. `make fit` and `make validate` write them."""

import json
import tomllib
from pathlib import Path

import pandas as pd

from ..analysis.effects import EFFECTS
from ..players import stand_ins
from ..published import paper

RESULTS = stand_ins.COEFFICIENTS.with_name("validation.json")
SIMULATED = Path(__file__).with_name("simulated")


def shipped() -> dict[str, pd.DataFrame]:
    """Return the shipped tables by name. All of them are simulated, but for `effects`, which defines the effects.

    `outcomes` says how often each outcome is given to each known agent, and `looks` how often a false claim is made
    in quick studies and in those that add runs. `gate` says how often `er.compare` finds two studies different, and
    `no_worse` how often `compare --no-worse` passes. `drivers` sets the stand-ins beside the paper's reported
    drivers. `log_loss`, `forward`, `held_out` and `clustering` set them beside the published logs.
    """
    fit = json.loads(RESULTS.read_text(encoding="utf-8"))
    found = {name: pd.DataFrame(rows) for name, rows in fit.items() if name != "credit"}
    found |= {path.stem: pd.read_csv(path) for path in sorted(SIMULATED.glob("*.csv"))}
    found["effects"] = pd.DataFrame({"effect": n, "definition": e.definition} for n, e in EFFECTS.items())
    misses = tomllib.loads(SIMULATED.with_name("misses.toml").read_text(encoding="utf-8"))["misses"]
    rows = [(model, names, miss["cause"]) for miss in misses for model, names in miss["effects"].items()]
    causes = pd.DataFrame(rows, columns=["model", "effect", "cause"]).explode("effect")
    found["outcomes"] = found["outcomes"].merge(causes, how="left", on=["model", "effect"])

    reported = paper.drivers().drop(columns="source").melt("model", var_name="measure", value_name="reported")
    table = found["drivers"].merge(reported.assign(model="sim:" + reported.model), on=["model", "measure"])
    inside = table.reported.between(table.lo, table.hi)
    return found | {"drivers": table.assign(inside=inside, source="simulated; reported")}
