"""Show a table in a notebook, with its text escaped and whole, and each estimate beside its interval."""

from html import escape

import pandas as pd

from .saving import flat, readable

MOST_ROWS = 120
_CELLS = "text-align: left; max-width: 26em; white-space: normal; overflow-wrap: normal; word-break: normal"


class Table(pd.DataFrame):
    """A DataFrame that fits a notebook's page. `attrs["headings"]` maps columns to their displayed headings."""

    @property
    def _constructor(self) -> "type[Table]":
        return type(self)

    def _repr_html_(self) -> str:
        headings = {column: f"{column} ({side})" for column, side in self.attrs.get("headings", {}).items()}
        return as_html(flat(self.rename(columns=headings)))


def headed(table: pd.DataFrame, *sides: str) -> Table:
    """Return a table of contrasts whose displayed headings say what its columns `first` and `second` hold."""
    found = Table(table)
    found.attrs["headings"] = dict(zip(("first", "second"), sides, strict=False))
    return found


def as_html(table: pd.DataFrame, caption: str = "") -> str:
    """Render a table and its caption. Columns that are empty, or that only repeat the caption, are left out."""
    if table.empty:
        return "<p>No data.</p>"
    shown = readable(table).replace("", None).dropna(axis=1, how="all")
    same = [name for name in ("study", "source") if caption and name in shown and shown[name].nunique() == 1]
    if "valid" in shown and shown.valid.all():
        same.append("valid")
    style = shown.drop(columns=same).reset_index(drop=True).style.hide(axis="index").set_uuid("er")
    style = style.format(_cell, na_rep="–").format_index(_heading, axis="columns")
    style = style.set_table_styles([{"selector": "th, td", "props": _CELLS}])
    html = style.to_html(max_rows=MOST_ROWS, table_attributes='style="table-layout: auto"')
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}<small>{escape(caption)}</small></div>'


def _heading(name: object) -> str:
    return escape(str(name)).replace("_", "_<wbr>")


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "&lt;0.001" if 0 < value < 0.0005 else f"{value:z.3f}"
    return escape(str(value))
