"""Put a notebook's contrasts in words, and say how the paper's claims fare."""

from collections.abc import Mapping

import pandas as pd

from ..published import paper
from ..store.reading import choose

_AGREEMENT = {
    "contradicted": "disagrees in part with the paper",
    "supported": "agrees with the paper wherever the data decide",
    "not settled": "has too few data to agree or disagree with the paper",
}


def judged(table: pd.DataFrame, name: str, words: Mapping[str, str]) -> pd.DataFrame:
    """Label a table of contrasts as the `effect` of this name, and word each outcome as its `verdict`."""
    meanings = {choose("outcome", outcome, paper.SIGNS): text for outcome, text in words.items()}
    rows = table.assign(verdict=table.outcome.replace({"none": "no difference that matters"} | meanings))
    rows.insert(list(rows).index("first"), "effect", name)
    return rows


def laid_out(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep what a reader needs of judged rows: both sides, the estimate, the outcome and the paper's claim."""
    shown = rows[[*_keys(rows), "first", "second", "value", "jk_lo", "jk_hi", "p_holm", "outcome"]]
    shown = shown.assign(claim=_standings(rows, rows.effect.iloc[0]))
    return shown.rename(columns={"p_holm": "p (Holm)", "claim": "the paper's claim"})


def who(rows: pd.DataFrame, column: str) -> list[tuple[str, str]]:
    """List each text in a column of judged rows, with the models that it is said of."""
    called = pd.Series(
        [" ".join(map(str, each)) or "all rows" for each in rows[_keys(rows)].to_numpy()], dtype=str
    )
    return [
        (str(text), ", ".join(names))
        for text, names in called.groupby(rows[column].array, sort=False)
        if text
    ]


def agreement(figure: str, effects: Mapping[str, pd.DataFrame]) -> str:
    """Say in a sentence whether the contrasts behind a figure bear out what the paper claims of their models."""
    claims = pd.concat(
        table.assign(effect=name, fares=_standings(table, name)) for name, table in effects.items()
    )
    claims = claims[claims.fares != ""]
    if claims.empty:
        return (
            f"{figure} cannot be compared with the paper, which claims nothing about what was measured here."
        )
    counts = claims.fares.value_counts()
    verdict = next(text for standing, text in _AGREEMENT.items() if standing in counts)
    fared = ", ".join(f"{count} {standing}" for standing, count in counts.items())
    said = f"{figure} {verdict}. The paper's claims on {', '.join(effects)}, counted model by model: {fared}."
    for row in claims[claims.fares == "contradicted"].itertuples():
        said += f" For {row.model}, {row.effect} is {row.outcome}, which contradicts the paper."
    return said


def _keys(rows: pd.DataFrame) -> list[str]:
    return list(rows.loc[:, :"effect"].columns[:-1])


def _standings(table: pd.DataFrame, effect: str) -> list[str]:
    return [paper.standing(effect, str(row.get("model")), row["outcome"]) for row in table.to_dict("records")]
