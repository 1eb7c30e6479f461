"""Read what the paper reports. It is shown beside our results, and never enters a computation or a fit."""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

__all__ = ["claimed_drop", "claimed_sign", "deltas", "drivers", "values"]

SIGNS = {"lower": -1, "higher": 1, "none": 0}


@cache
def _read() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("reported.toml").read_text(encoding="utf-8"))


def deltas() -> pd.DataFrame:
    """Each model's anchor, and four contrasts with it, whose 95% bootstrap intervals end in `_lo` and `_hi`.

    `formation` is the volume and `smooth_share` the Q4-share of `smooth`, minus the anchor's. `strike_volume` is
    the volume and `targeting` the Q4-share of `1-strike`, minus the anchor's.
    """
    return pd.DataFrame(_read()["deltas"]).assign(source="reported")


def drivers() -> pd.DataFrame:
    """The author's drivers over all five schedules with failures, under the names of `results.drivers`."""
    return pd.DataFrame(_read()["drivers"]).assign(source="reported")


def claimed_sign(effect: str, model: str) -> int | None:
    """The sign that the paper claims for a standard effect: 1, -1, 0 for "little or none", or `None` for no claim.

    A stand-in is held to the claims about its snapshot. So is `gpt-5.1 (mine)`, since a model has the same
    standing beside another study as it has alone. A variant such as `gpt-5.1 [cost=2]` is held to none, since
    the paper limits its claims to its own design.
    """
    if re.search(r" \[.*=.*\]", model):
        return None
    snapshot = re.sub(r"^sim:| \(.*\)$", "", model)
    claim = _read()["claims"].get(effect)
    return claim.get(snapshot) if isinstance(claim, dict) else claim


def standing(effect: str, model: str, outcome: str) -> str:
    """Say how the paper's claim fares, if it makes one. Only the outcome `none` supports "little or no effect"."""
    claimed = claimed_sign(effect, model)
    if claimed is None or outcome.startswith("not meas"):
        return ""
    if outcome not in SIGNS:
        return "not settled"
    return "supported" if SIGNS[outcome] == claimed else "contradicted"


def claimed_drop() -> tuple[int, int]:
    """The range, in percent, by which the models that form trust are said to check less than their anchors."""
    least, most = _read()["claimed_drop"]
    return least, most


def values() -> list[dict[str, Any]]:
    """Single results, to the digits that are compared, each with the table and row that hold ours."""
    return list(_read()["values"])
