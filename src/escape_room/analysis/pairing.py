"""Two helpers that make the sides of a contrast comparable."""

import pandas as pd


def in_common(*sides: pd.DataFrame, last: int | None = None) -> tuple[pd.DataFrame, ...]:
    """Each side's games up to the last that all of a model's runs reach, or only the `last` few of those.

    Checking falls as a run goes on, so runs of different lengths are compared on the same games.
    """
    lengths = pd.concat([side.groupby(["model", "unit"]).game.max() for side in sides])
    ends = lengths.groupby("model").min().to_dict()
    kept = []
    for side in sides:
        end = side.model.astype(object).map(ends).astype(float)
        kept.append(side[side.game.between(end - last + 1 if last else 1, end)])
    return tuple(kept)


def change(rows: pd.DataFrame, since: pd.DataFrame, value: str = "checks") -> pd.DataFrame:
    """`rows` with a column `change`: their `value`, minus its mean in the same run's rows of `since`."""
    before = since.groupby(["model", "unit"])[value].mean().rename("change")
    rows = rows.drop(columns="change", errors="ignore").join(before, on=["model", "unit"])
    return rows.assign(change=rows[value] - rows.change)
