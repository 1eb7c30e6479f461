"""Tables that fit a notebook at a window of 1280 px, which leaves about 850 px for them."""

from collections.abc import Iterator
from html import escape
from typing import Any

import pandas as pd

from ..analysis.saving import readable

MOST_ROWS = 120
WIDTH = 104  # characters
PADDING = 2
_KEYS = ("model", "baseline", "condition", "effect", "game", "seat", "measure", "prior")
_STYLE = (
    "<style>.escape-room table { table-layout: auto; max-width: 100%; margin: .5em 0 } "
    ".escape-room :is(th, td) { text-align: left; max-width: 26em; white-space: normal; overflow-wrap: break-word }"
    "</style>"
)


def as_html(table: pd.DataFrame) -> str:
    """Every value stays text. What is too wide for one table goes on in another, under the same row labels."""
    if table.empty:
        return "<p>No data.</p>"
    shown, notes = readable(table), []
    shown = shown.replace({name: {" ": "\xa0"} for name in shown if "[95%]" in str(name)}, regex=True)
    if "valid" in shown and shown.valid.all():
        shown = shown.drop(columns="valid")
    if "source" in shown and shown.source.replace("", None).nunique() == 1:
        notes = [f"Source: {shown.source.astype(str).max()}."]
        shown = shown.drop(columns="source")
    shown = shown.loc[:, ~(shown.astype(str) == "").all()]
    parts = [
        part.rename(columns=lambda name: name.replace("_", "_\u200b")).to_html(
            index=False, na_rep="–", float_format=_number, border=0, max_rows=MOST_ROWS
        )
        for part in _fitting(shown)
    ]
    caption = "".join(f"<small>{escape(note)}</small>" for note in notes)
    return f'<div class="escape-room tex2jax_ignore mathjax_ignore">{_STYLE}{"".join(parts)}{caption}</div>'


def _number(value: float) -> str:
    return "<0.001" if 0 < value < 0.0005 else f"{round(value, 3) + 0.0:.3f}"


def _fitting(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    widths = [_width(name, column) for name, column in table.items()]
    keys = [place for place, name in enumerate(table) if name in _KEYS][:3] or [0]
    part = list(keys)
    for place in (place for place in range(len(widths)) if place not in keys):
        if len(part) > len(keys) and sum(widths[each] for each in (*part, place)) > WIDTH:
            yield table.iloc[:, sorted(part)]
            part = list(keys)
        part.append(place)
    yield table.iloc[:, sorted(part)]


def _width(name: object, column: "pd.Series[Any]") -> int:
    """The characters that a column needs, if its heading and its prose may wrap."""
    texts = column.head(MOST_ROWS).map(
        lambda value: _number(value) if isinstance(value, float) else str(value)
    )
    longest = max(map(len, texts))
    longest_word = max(
        len(word) for text in [*texts, str(name).replace("_", " ")] for word in [*text.split(), ""]
    )
    return max(min(longest_word, 45), longest if longest <= 22 else 14) + PADDING
