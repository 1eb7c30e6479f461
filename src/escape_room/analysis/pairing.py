"""Two helpers that make the sides of a contrast comparable."""

import numpy as np
import pandas as pd


def in_common(*sides: pd.DataFrame, last: int | None = None) -> tuple[pd.DataFrame, ...]:
    """Each side's games up to the last that all of a model's runs reach, or only the `last` few of those.

    Checking falls as a run goes on, so runs of different lengths are compared on the same games.
    """
    both = pd.concat([side[["model", "unit", "game"]] for side in sides])
    lengths = both.groupby(["model", "unit"]).game.transform("max")
    end = lengths.groupby(both.model.to_numpy()).transform("min").to_numpy()
    number = both.game.to_numpy()
    kept = (number <= end) & (number > (end - last if last else 0))
    masks = np.split(kept, np.cumsum([len(side) for side in sides]))
    return tuple(side[mask] for side, mask in zip(sides, masks, strict=False))


def change(rows: pd.DataFrame, since: pd.DataFrame, value: str = "checks") -> pd.DataFrame:
    """`rows` with a column `change`: their `value`, minus its mean in the same run's rows of `since`."""
    before = since.groupby(["model", "unit"])[value].mean().rename("change")
    rows = rows.drop(columns="change", errors="ignore").join(before, on=["model", "unit"])
    return rows.assign(change=rows[value] - rows.change)
