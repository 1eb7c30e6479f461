"""Show a wide table in a notebook so that it can be read at 1280 px. It stays an ordinary DataFrame."""

from html import escape
from typing import Any

import pandas as pd

_MINOR = ["bootstrap_lo", "bootstrap_hi", "se", "p", "margin", "first_games", "prompt", "valid", "decided"]
_STYLE = """<style>.er-table table { table-layout: auto !important }
.er-table thead th { max-width: 6.8em !important; overflow-wrap: break-word }
.er-table :is(th, td) { text-align: left !important; padding: .3em .4em !important }</style>"""


class Texts(pd.Series):
    """A column of sentences, which is printed without cutting them short."""

    def __repr__(self) -> str:
        with pd.option_context("display.max_colwidth", None):
            return super().__repr__()


class Table(pd.DataFrame):
    """A DataFrame whose text wraps in a notebook. `attrs["headings"]` maps columns to their displayed headings.

    A whole table of contrasts is shown without its minor columns, and what all rows share goes in its caption.
    """

    @property
    def _constructor(self) -> "type[Table]":
        return type(self)

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(key)
        return Texts(found) if found.ndim == 1 and found.name in ("detail", "meaning", "verdict") else found

    def _repr_html_(self) -> str:
        shown = pd.DataFrame(self)
        caption = ""
        if {"outcome", "bootstrap_lo", "se"} <= set(shown):
            same = [
                c for c in ("model", "baseline", "study", "source") if c in shown and shown[c].nunique() == 1
            ]
            minor = [column for column in _MINOR if column in shown]
            caption = "".join(f"{c}: {shown[c].iloc[0]}. " for c in same) + f"Not shown: {', '.join(minor)}."
            shown = shown.drop(columns=[*same, *minor])
        headings = self.attrs.get("headings", {})
        shown = shown.rename(columns={column: f"{column} ({side})" for column, side in headings.items()})
        html = shown.to_html(border=0, max_rows=120, na_rep="–", float_format="{:.3f}".format)
        return f'<div class="er-table mathjax_ignore">{_STYLE}{html}<small>{escape(caption)}</small></div>'


def headed(table: pd.DataFrame, *sides: str) -> Table:
    """Return a table of contrasts whose displayed headings say what its columns `first` and `second` hold."""
    found = Table(table)
    found.attrs["headings"] = dict(zip(("first", "second"), sides, strict=False))
    return found
