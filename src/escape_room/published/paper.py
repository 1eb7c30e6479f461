"""What the paper reports. It is shown beside our results, and never enters a computation or a fit."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd


@cache
def _read() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("reported.toml").read_text(encoding="utf-8"))


def deltas() -> pd.DataFrame:
    rows = [
        {"model": model, "anchor_volume": values["anchor_volume"], "anchor_share": values["anchor_share"]}
        | {
            name + end: value
            for name in ("formation", "targeting")
            for end, value in zip(("", "_lo", "_hi"), values[name], strict=True)
        }
        for model, values in _read()["models"].items()
    ]
    return pd.DataFrame(rows).assign(source="reported")


def claimed_sign(effect: str, model: str) -> int | None:
    """A stand-in is held to the claims about its snapshot."""
    claim = _read()["claims"].get(effect)
    return claim.get(model.removeprefix("sim:")) if isinstance(claim, dict) else claim


def values() -> list[dict[str, Any]]:
    """Single results, to the digits that are compared, each with the table and row that hold ours."""
    return list(_read()["values"])
