"""Contrasts and comparisons: each estimate with the interval and the margin on which its outcome rests."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..analysis.contrasts import DECIDED, Outcome
from ..analysis.effects import EFFECTS
from ..errors import EscapeRoomError
from . import rows, sources, theme
from .rows import Look
from .theme import GREEN, GREY, INK, themed

MOST_ROWS = 60
BAND = "#E4EEE9"
CLEAR, CORRECTED = "higher or lower", "inconclusive*"
LOOKS: dict[str, Look] = {
    CLEAR: rows.PLAIN,
    Outcome.NONE: {"color": GREEN, "marker": "s"},
    Outcome.INCONCLUSIVE: {"color": "#6E6E6E", "marker": "o", "markerfacecolor": "white"},
    CORRECTED: {"color": "#B8740A", "marker": "D", "markerfacecolor": "white", "linestyle": "--"},
    Outcome.FLOOR: {"color": INK, "marker": "v"},
    Outcome.NOT_MEASURABLE: rows.NOT_VALID,
}
EXPLAINED: dict[str, str] = {
    Outcome.NONE: "None: the whole interval lies within the margin.",
    CORRECTED: "* The interval excludes zero, but the result does not survive Holm's correction for the "
    "other rows tested with it.",
    Outcome.FLOOR: "Floor: it hardly checks without memory, so no drop can show.",
    Outcome.NOT_MEASURABLE: "Not measurable: the table's detail says why.",
}
NEEDED = ["first", "value", "jk_lo", "jk_hi", "outcome", "margin", "runs", "against", "source", "valid"]


def checked(table: object, made_by: str = "er.contrast", *columns: str) -> pd.DataFrame:
    wanted = f"This figure draws what {made_by} returns"
    if not isinstance(table, pd.DataFrame):
        raise EscapeRoomError(f"{wanted}, not {type(table).__name__}.")
    if lacking := [name for name in (*columns, *NEEDED) if name not in table]:
        raise EscapeRoomError(f"{wanted}, and this table has no column {lacking[0]!r}.")
    return table


@themed
def contrasts(tables: pd.DataFrame | Mapping[str, pd.DataFrame], title: str = "") -> Figure:
    """What `er.contrast` returns, with a row per `by`: the jackknife interval, the margin and the outcome.

        er.figures.contrasts({"checks per game: smooth minus anchor": formation}, "Formation")

    Give one table, or a dict from an axis label to a table, for a panel each.
    """
    if not isinstance(tables, Mapping):
        is_difference = checked(tables).against.any()
        tables = {"the first side against the second" if is_difference else "level": tables}
    if not tables:
        raise EscapeRoomError("Give at least one table to draw.")
    named = [_named(checked(table)) for table in tables.values()]
    whole = pd.concat(named, ignore_index=True)
    every = [_row_names(table, named) for table in named]
    panels = [names[:MOST_ROWS] for names in every]
    labels = [[theme.marked(name, whole[whole.row == name]) for name in names] for names in panels]
    columns = rows.columns_for(len(named), 3)
    figure, axes = rows.grid(title, labels, columns)
    for ax, label, table, names in zip(axes, tables, named, panels, strict=True):
        ax.set_xlabel(theme.wrap(label, 84 // columns))
        found = {row["row"]: row for row in table.to_dict("records")}
        for place, name in enumerate(names):
            row = found.get(name)
            if row is None or row["outcome"] == Outcome.NOT_MEASURED:
                rows.blank(ax, place, sources.missing(whole, row.get("model") if row else name))
            else:
                _estimate(ax, place, row)
        ax.axvline(0, color=GREY, linewidth=0.8)
    remark = ""
    if panels != every:
        remark = f"The first {MOST_ROWS} rows; the table holds all."
    return _finish(figure, whole, remark)


def _by(table: pd.DataFrame) -> list[str]:
    """The columns that tell a contrast's rows apart. They stand before its estimates."""
    keys = list(table.columns[: list(table).index("first")])
    if "effect" in keys and len(keys) > 1 and table.effect.nunique() <= 1:
        keys.remove("effect")
    return keys


def _named(table: pd.DataFrame) -> pd.DataFrame:
    """With the name of each `row`. A number or a truth value is named with its column, as in "game 3"."""
    keys = _by(table)
    names = [
        ", ".join(row[key] if isinstance(row[key], str) else f"{key} {row[key]}" for key in keys) or "all"
        for row in table.to_dict("records")
    ]
    if len(set(names)) < len(names):
        raise EscapeRoomError(
            "Two rows of this table have the same name. Give each contrast a panel, in a dict."
        )
    return table.assign(row=names)


def _row_names(table: pd.DataFrame, tables: list[pd.DataFrame]) -> list[str]:
    """Panels that are by the same columns share their rows. Models without data have one too."""
    alike = [other for other in tables if _by(other) == _by(table)]
    if _by(table) == ["model"]:
        return list(dict.fromkeys(name for other in alike for name in theme.models(other)))
    return list(dict.fromkeys(name for other in alike for name in other.row))


def _kind(row: Mapping[Any, Any]) -> str:
    if row["outcome"] in DECIDED:
        return CLEAR
    if row["outcome"] == Outcome.INCONCLUSIVE and (row["jk_lo"] > 0 or row["jk_hi"] < 0):
        return CORRECTED
    return str(row["outcome"])


def _estimate(ax: Axes, place: int, row: Mapping[Any, Any]) -> None:
    """One row: its margin, its interval, and its outcome in words beside the panel."""
    if math.isnan(row["value"]):
        rows.blank(ax, place, row["outcome"])
        return
    kind = _kind(row)
    look = LOOKS.get(kind, rows.PLAIN)
    if row["margin"] > 0:
        ax.fill_betweenx([place - 0.5, place + 0.5], -row["margin"], row["margin"], color=BAND, linewidth=0)
    rows.dot(ax, place, row["value"], row["jk_lo"], row["jk_hi"], look)
    words = row["outcome"] if kind == CLEAR else kind
    ax.text(
        1, place, f" {words}", transform=ax.get_yaxis_transform(), va="center", size=8, color=look["color"]
    )


def _finish(figure: Figure, table: pd.DataFrame, remark: str) -> Figure:
    drawn = table[table.value.notna() & (table.outcome != Outcome.NOT_MEASURED)]
    kinds = {_kind(row) for row in drawn.to_dict("records")}
    legend: list[Artist] = [theme.key(str(kind), **look) for kind, look in LOOKS.items() if kind in kinds]
    if (drawn.margin > 0).any():
        legend += theme.patches({"margin: too small to matter": BAND})
    said = ["Bars: 95% jackknife intervals.", *(text for kind, text in EXPLAINED.items() if kind in kinds)]
    if drawn.jk_lo.isna().any():
        said.append("A point without a bar has too few runs for one.")
    unit = "runs or anchor games per side" if drawn.against.any() else "runs or anchor games per row"
    n = theme.span(pd.concat([drawn.runs, drawn.against]), unit)
    return theme.finish(figure, table, n, " ".join([*said, remark]), legend)


def _unit(name: str) -> str:
    effect = EFFECTS.get(name)
    if effect is None:
        return name
    if effect.per:
        return "share of checks"
    units = {"regret": "coins per seat and game", "rounds": "rounds per game", "scar": "share of runs"}
    return units.get(effect.value, "checks per game")


@themed
def comparison(table: pd.DataFrame) -> Figure:
    """What `er.compare` returns: the two models' effects, and their difference with its outcome.

    Effects that have the same unit share an axis.
    """
    table = checked(table, "er.compare", "effect", "model", "baseline")
    measured = table[table.outcome != Outcome.NOT_MEASURED]
    blocks = [
        block
        for _, pair in measured.groupby(["model", "baseline"], sort=False)
        for _, block in pair.groupby(pair.effect.map(_unit), sort=False)
    ]
    heights = [0.21 * len(block) + 0.1 for block in blocks] or [1]
    title = "Two studies, model by model"
    if table.model.nunique() == 1:
        title = f"{table.model.iloc[0]} against {table.baseline.iloc[0]}"
    figure = theme.canvas(title, sum(heights) + 0.6 * len(heights) + 0.3 * table.model.nunique())
    axes = figure.subplots(len(heights), 2, squeeze=False, height_ratios=heights)
    sides: dict[str, Look] = {
        "first": {"color": INK, "marker": "o", "markersize": 4.5},
        "second": {"color": INK, "marker": "o", "markersize": 8, "fillstyle": "none", "markeredgewidth": 0.8},
    }
    last = None
    for (left, right), block in zip(axes, blocks, strict=False):
        pair, unit = (block.model.iloc[0], block.baseline.iloc[0]), _unit(block.effect.iloc[0])
        if pair != last:
            left.set_title(f"● {theme.wrap(pair[0], 50)}\n○ {theme.wrap(pair[1], 50)}", loc="left")
            right.set_title("The difference: ● minus ○", loc="left")
        last = pair
        labels = [theme.marked(name, block[block.effect == name]) for name in block.effect]
        for ax in (left, right):
            rows.label_rows(ax, labels, shown=ax is left)
            ax.axvline(0, color=GREY, linewidth=0.8)
        left.set_xlabel(f"each one's effect, in {unit}")
        right.set_xlabel(f"difference, in {unit}")
        left.hlines(range(len(block)), block["first"], block.second, color="#CCCCCC", linewidth=1)
        for side, look in sides.items():
            left.plot(block[side], range(len(block)), linestyle="", clip_on=False, **look)
        for place, row in enumerate(block.to_dict("records")):
            _estimate(right, place, row)
    if not blocks:
        for ax in axes.flat:
            theme.absent(ax, "no effect was measured for both")
            ax.set_yticks([])
    remark = ""
    if len(measured) < len(table):
        remark = "Effects that were not measured for both are left out."
    return _finish(figure, table, remark)
