"""Save tables as files: CSV for R and spreadsheets, and LaTeX for a paper."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...errors import EscapeRoomError
from ..store import workspace
from .intervals import ENDS, with_interval

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_FOR_FILES_ONLY = ["se", "p", "decided", "first_games"]
_FOR_A_PAPER = (  # the columns that a paper prints of a contrast, and of the stakes
    ["first", "second", "value [95%]", "p_holm", "outcome", "runs", "source"],
    ["games", "escape [95%]", "deaths [95%]", "score [95%]", "exposure [95%]", "source"],
)
_HEADINGS = {"value [95%]": "estimate [95%]", "p_holm": "p (Holm)"}


def save(table: pd.DataFrame, path: str | Path) -> Path:
    """Write a table as `.csv`, or as `.tex` for LaTeX with the booktabs package.

    In a CSV file an absent value is empty, and text that a spreadsheet would run as a formula gets a leading
    apostrophe. In LaTeX each estimate stands with its jackknife interval in one column. A whole table of contrasts
    or of stakes keeps only the columns that a paper prints, and a selection of columns is written as it is.
    """
    path = Path(path).expanduser()
    write = {".csv": _csv, ".tex": _latex}.get(path.suffix.lower())
    if not write:
        raise EscapeRoomError(f"{path}: a table is saved as .csv or .tex.")
    return workspace.write(path, write(flat(table)))


def flat(table: object) -> pd.DataFrame:
    """Return a table with plain columns. An index that says something becomes its first columns."""
    frame = table.to_frame() if isinstance(table, pd.Series) else table
    if not isinstance(frame, pd.DataFrame):
        raise EscapeRoomError(f"A table is a pandas DataFrame or Series, not {type(table).__name__}.")
    headings = [" ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name) for name in frame]
    frame = frame.set_axis(headings, axis=1)
    numbered = frame.index.names == [None] and pd.api.types.is_integer_dtype(frame.index)
    repeated = all(name in frame for name in frame.index.names)
    return frame.reset_index(drop=numbered or repeated, allow_duplicates=True)


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table for display, in which each estimate shares a column with its 95% interval."""
    shown = table.drop(columns=_FOR_FILES_ONLY, errors="ignore") if {"outcome", "se"} <= set(table) else table
    for name in map(str, table):
        prefix = "" if name == "value" else f"{name}_"
        ends = [f"{prefix}{end}" for end in (*ENDS, "lo", "hi") if f"{prefix}{end}" in shown]
        if len(ends) >= 2:
            numbers = shown[[name, *ends[:2]]].astype(float).to_numpy()
            texts = [with_interval(value, lo, hi, ".2f") for value, lo, hi in numbers]
            shown = shown.assign(**{name: texts}).drop(columns=ends).rename(columns={name: f"{name} [95%]"})
    return shown


def _csv(table: pd.DataFrame) -> str:
    plain = pd.DataFrame({place: _plain(column) for place, (_, column) in enumerate(table.items())})
    return plain.to_csv(index=False, header=[_text(name) for name in table], lineterminator="\n")


def _plain(column: "pd.Series[Any]") -> Any:
    if column.dtype == bool:
        return np.where(column, "true", "false")
    if pd.api.types.is_float_dtype(column):
        return column.to_numpy(float).round(9) + 0.0
    return column.to_numpy() if pd.api.types.is_numeric_dtype(column) else [_text(each) for each in column]


def _text(value: Any) -> Any:
    text = "; ".join(map(str, value)) if isinstance(value, tuple) else value
    return f"'{text}" if isinstance(text, str) and _FORMULA.match(text) else text


def _latex(table: pd.DataFrame) -> str:
    shown = readable(table)
    for columns in _FOR_A_PAPER:
        if set(columns) <= set(shown):
            keys = shown.columns[: list(shown).index(columns[0])]
            flawed = [] if np.all(shown.get("valid", True)) else ["valid"]
            shown = shown[[*keys, *columns, *flawed]]
    shown = shown.rename(columns=_HEADINGS | table.attrs.get("headings", {}))
    shown = shown.replace("", None).dropna(axis=1, how="all")
    style = shown.style.hide(axis="index").format(precision=2, na_rep="--", escape="latex")
    style = style.format(_p_value, subset=shown.filter(regex=r"^p($|[ _])").columns, na_rep="--")
    style = style.format_index(lambda name: str(name).replace("\\_", " "), escape="latex", axis="columns")
    text = re.sub(r"(?<=[ \[])-(?=\d)", "$-$", style.to_latex(hrules=True))
    # A bracket at the start of a row would be read as an argument of the line break before it.
    return text.replace("\n[", "\n{}[").replace("<", r"\textless{}").replace(">", r"\textgreater{}")


def _p_value(p: Any) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"
