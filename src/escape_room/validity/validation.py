"""How well the stand-ins predict the logs. `make fit` measures it, and the results ship beside the weights."""

import json
from collections.abc import Mapping

import numpy as np
import pandas as pd

from ..agents import fitted

FOLDS = 5
RUNS_PER_CELL = 1000
RESULTS = fitted.COEFFICIENTS.with_name("validation.json")


def shipped() -> dict[str, pd.DataFrame]:
    """The tables of the last `make fit`."""
    found = json.loads(RESULTS.read_text(encoding="utf-8"))
    return {name: pd.DataFrame(rows) for name, rows in found.items() if name != "credit"}


def summary(found: Mapping[str, pd.DataFrame]) -> str:
    losses, forward = found["log_loss"], found["forward"]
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
