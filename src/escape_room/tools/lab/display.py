"""Render tables as HTML that fits a notebook at a window of 1280 px, which leaves about 850 px for them."""

from collections.abc import Iterator
from html import escape
from typing import Any

import pandas as pd

from ..analysis.saving import readable

MOST_ROWS = 120
WIDTH = 104  # characters
PADDING = 2
MOST_LABELS = 4
_STYLE = (
    "<style>.escape-room table { table-layout: auto; max-width: 100%; margin: .5em 0 } "
    ".escape-room :is(th, td) { text-align: left; max-width: 26em; white-space: normal; overflow-wrap: break-word }"
    "</style>"
)


def as_html(table: pd.DataFrame, caption: str) -> str:
    """Render a table and its caption, escaped. Columns that do not fit go on in a second table."""
    if table.empty:
        return "<p>No data.</p>"
    shown = readable(table)
    shown = shown.replace({name: {" ": "\xa0"} for name in shown if "[95%]" in str(name)}, regex=True)
    if "valid" in shown and shown.valid.all():
        shown = shown.drop(columns="valid")
    if "source" in shown and shown.source.replace("", None).nunique() == 1:
        shown = shown.drop(columns="source")
    shown = shown.loc[:, ~(shown.astype(str) == "").all()]
    style: dict[str, Any] = {"index": False, "na_rep": "–", "float_format": _number, "border": 0}
    wrapping = (part.rename(columns=lambda name: name.replace("_", "_\u200b")) for part in _fitting(shown))
    parts = [part.to_html(max_rows=MOST_ROWS, **style) for part in wrapping]
    caption = f"<small>{escape(caption)}</small>"
    return f'<div class="escape-room tex2jax_ignore mathjax_ignore">{_STYLE}{"".join(parts)}{caption}</div>'


def _number(value: float) -> str:
    return "<0.001" if 0 < value < 0.0005 else f"{round(value, 3) + 0.0:.3f}"


def _fitting(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Split a table by columns. Each part repeats the first columns, as many as tell the rows apart."""
    labels = table.iloc[:, :MOST_LABELS].astype(str)
    keys = [n for n in range(labels.shape[1]) if not n or labels.iloc[:, :n].duplicated().any()]
    widths, part = [_width(name, column) for name, column in table.items()], list(keys)
    for place in range(len(keys), len(widths)):
        if len(part) > len(keys) and sum(widths[each] for each in (*part, place)) > WIDTH:
            yield table.iloc[:, part]
            part = list(keys)
        part.append(place)
    yield table.iloc[:, part]


def _width(name: object, column: "pd.Series[Any]") -> int:
    """Count the characters that a column needs, if its heading and its prose may wrap."""
    texts = [_number(value) if isinstance(value, float) else str(value) for value in column.head(MOST_ROWS)]
    longest = max(map(len, texts))
    longest_word = max(map(len, " ".join([*texts, str(name).replace("_", " ")]).split()), default=0)
    return max(min(longest_word, 45), longest if longest <= 22 else 14) + PADDING
