"""Read the shipped results of the simulations that take minutes. `make fit` and `make validate` write them."""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from ..analysis.effects import EFFECTS
from ..players import stand_ins
from ..published import paper

FOLDS = 5
RUNS_PER_CELL = 1000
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


def summary(found: Mapping[str, pd.DataFrame]) -> str:
    """Say in a few lines how well the stand-ins match the published logs, from the `shipped` tables."""
    losses = found["log_loss"]
    forward = found["forward"]
    errors = (forward.simulated - forward.observed).abs().groupby(forward.measure).mean()
    lines = [
        f"{FOLDS}-fold log-loss, split by run: {np.average(losses.log_loss, weights=losses.decisions):.3f} over "
        f"{losses.decisions.sum():,} decisions ({np.average(losses.baseline, weights=losses.decisions):.3f} "
        "for plain move frequencies).",
        f"Played forward: {forward.inside.sum()} of {len(forward)} values inside the observed bootstrap interval "
        f"({forward.inside_jk.sum()} inside the jackknife's); mean absolute error "
        f"{errors['volume']:.2f} in volume and {errors['q4_share']:.3f} in share.",
    ]
    for kind, rows in found["held_out"].groupby("test", sort=False):
        lines.append(f"With {kind} left out of the fit: {rows.inside.sum()} of {len(rows)} values inside.")
    for row in found["clustering"].itertuples():
        lines.append(
            f"{row.model!s}, Q4 checks per game after clustered minus spread failures: {row.simulated:+.2f} "
            f"[{row.jk_lo:+.2f}, {row.jk_hi:+.2f}] simulated, {row.observed:+.2f} published."
        )
    return "\n".join(lines)
