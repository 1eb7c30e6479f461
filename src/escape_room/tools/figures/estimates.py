"""Draw estimates on their intervals: contrasts and comparisons with their outcomes, and the standard tables."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...errors import EscapeRoomError
from ..analysis.contrasts import DECIDED, Outcome
from ..analysis.effects import EFFECTS, HEADLINES, LEVELS
from . import panels, sources
from .theme import BLUE, GREEN, GREY, INK, RED, SERIES, Look, finish, span, style, wrap

MOST_ROWS = 60
MOST_PANELS = 12
BAND = "#E4EEE9"
CLEAR = "higher or lower"
CORRECTED = "inconclusive*"
LOOKS: dict[str, Look] = {
    CLEAR: {"color": BLUE, "marker": "o"},
    Outcome.NONE: {"color": GREEN, "marker": "s"},
    Outcome.INCONCLUSIVE: {"color": "#6E6E6E", "marker": "o", "markerfacecolor": "white"},
    CORRECTED: {"color": "#B8740A", "marker": "D", "markerfacecolor": "white", "linestyle": "--"},
    Outcome.NOT_YET: {"color": INK, "marker": ">"},
    Outcome.FLOOR: {"color": INK, "marker": "v"},
    Outcome.NOT_MEASURABLE: {"color": RED, "marker": "X"},
}
EXPLAINED: dict[str, str] = {
    Outcome.NONE: "None: the whole interval lies within the margin.",
    CORRECTED: "* The interval excludes zero, but the result does not survive Holm's correction for the "
    "other rows tested with it.",
    Outcome.NOT_YET: "Not yet: the runs are too short to rule the effect out.",
    Outcome.FLOOR: "Floor: it hardly checks without memory, so no drop can show.",
    Outcome.NOT_MEASURABLE: "Not measurable: the table's detail says why.",
}
NEEDED = ["first", "value", "jk_lo", "jk_hi", "outcome", "margin", "runs", "against", "source", "valid"]


def checked(table: object, made_by: str = "er.contrast", *columns: str) -> pd.DataFrame:
    """Return a table of contrasts that also has these columns, or raise an error that says what is wrong."""
    wanted = f"This figure draws what {made_by} returns"
    if not isinstance(table, pd.DataFrame):
        raise EscapeRoomError(f"{wanted}, not {type(table).__name__}.")
    if lacking := [name for name in (*columns, *NEEDED) if name not in table]:
        raise EscapeRoomError(f"{wanted}, and this table has no column {lacking[0]!r}.")
    return table


@style()
def contrasts(tables: pd.DataFrame | Mapping[str, pd.DataFrame], title: str = "") -> Figure:
    """Draw what `er.contrast` returns, with a row per `by`: the jackknife interval, the margin and the outcome.

        er.figures.contrasts({"checks per game: smooth minus anchor": formation}, "Formation")

    Give one table, or a dict from an axis label to a table, for a panel each.
    """
    if not isinstance(tables, Mapping):
        tables = {"the first side against the second" if checked(tables).against.any() else "level": tables}
    if not tables:
        raise EscapeRoomError("Give at least one table to draw.")
    named = [_named(checked(table)) for table in tables.values()]
    whole = pd.concat(named, ignore_index=True)
    every = [_row_names(table, named) for table in named]
    labels = [[panels.marked(name, whole[whole.row == name]) for name in own[:MOST_ROWS]] for own in every]
    figure, axes = panels.grid(title, [""] * len(named), rows=labels)
    for ax, label, table, names in zip(axes, tables, named, every, strict=True):
        ax.set_xlabel(wrap(label, 84 // min(3, len(axes))))
        ax.axvline(0, color=GREY, linewidth=0.8)
        found = {row["row"]: row for row in table.to_dict("records")}
        for place, name in enumerate(names[:MOST_ROWS]):
            if (row := found.get(name)) and row["outcome"] != Outcome.NOT_MEASURED:
                _estimate(ax, place, row)
            else:
                panels.blank(ax, place, sources.missing(whole, row.get("model") if row else name))
    cut = max(map(len, every)) > MOST_ROWS
    return _finish(figure, whole, f"The first {MOST_ROWS} rows; the table holds all." if cut else "")


def profile(effects: pd.DataFrame) -> Figure:
    """Draw the models side by side, from `results.effects`: what each one's trust earns and risks, and how it moves."""
    rows = checked(effects, "results.effects", "effect")
    names = [*LEVELS, *HEADLINES, "bystanders", "forgiveness"]
    title = "Profiles: levels (score with a reliable partner, escape and deaths when a stranger fails) and effects"
    return contrasts({f"{name}: {EFFECTS[name].unit}": rows[rows.effect == name] for name in names}, title)


def _by(table: pd.DataFrame) -> list[str]:
    """List the columns that tell a contrast's rows apart. They stand before its estimates."""
    keys = list(table.columns[: list(table).index("first")])
    return [key for key in keys if key != "effect" or len(keys) == 1 or table.effect.nunique() > 1]


def _named(table: pd.DataFrame) -> pd.DataFrame:
    """Add the name of each `row`. A number or a truth value is named with its column, as in "game 3"."""
    keys = _by(table)
    rows = table.to_dict("records")
    names = [", ".join(r[k] if isinstance(r[k], str) else f"{k} {r[k]}" for k in keys) or "all" for r in rows]
    if len(set(names)) < len(names):
        raise EscapeRoomError("Two rows of this table have one name. Give each contrast a panel, in a dict.")
    return table.assign(row=names)


def _row_names(table: pd.DataFrame, tables: list[pd.DataFrame]) -> list[str]:
    """List a panel's rows. Panels that are by the same columns share theirs, and a model without data has one."""
    alike = [table] if _by(table) == ["effect"] else [other for other in tables if _by(other) == _by(table)]
    column = "model" if _by(table) == ["model"] else "row"
    return list(dict.fromkeys(name for other in alike for name in panels.levels(other, column)))


def _kind(row: Mapping[Any, Any]) -> str:
    if row["outcome"] == Outcome.INCONCLUSIVE and (row["jk_lo"] > 0 or row["jk_hi"] < 0):
        return CORRECTED
    return CLEAR if row["outcome"] in DECIDED else str(row["outcome"])


def _estimate(ax: Axes, place: int, row: Mapping[Any, Any]) -> None:
    """Draw one row: its margin, its interval, and its outcome in words beside the panel."""
    if math.isnan(row["value"]):
        panels.blank(ax, place, row["outcome"])
        return
    kind = _kind(row)
    look = LOOKS.get(kind, LOOKS[CLEAR])
    words = row["outcome"] if kind == CLEAR else kind
    ax.fill_betweenx([place - 0.5, place + 0.5], -row["margin"], row["margin"], color=BAND, linewidth=0)
    panels.dots(ax, place, row["value"], row["jk_lo"], row["jk_hi"], look)
    ax.text(1, place, f" {words}", transform=ax.get_yaxis_transform(), va="center", size=8, c=look["color"])


def _finish(figure: Figure, table: pd.DataFrame, remark: str) -> Figure:
    drawn = table[table.value.notna() & (table.outcome != Outcome.NOT_MEASURED)]
    kinds = {_kind(row) for row in drawn.to_dict("records")}
    legend: dict[str, Look | str] = {str(kind): look for kind, look in LOOKS.items() if kind in kinds}
    if (drawn.margin > 0).any():
        legend["margin: too small to matter"] = BAND
    said = ["Bars: 95% jackknife intervals.", *(text for kind, text in EXPLAINED.items() if kind in kinds)]
    if drawn.jk_lo.isna().any():
        said.append("A point without a bar has too few runs for one.")
    unit = f"runs or anchor games per {'side' if drawn.against.any() else 'row'}"
    n = span(pd.concat([drawn.runs, drawn.against]), unit)
    return finish(figure, table, n, " ".join([*said, remark]), legend)


def comparison(table: pd.DataFrame) -> Figure:
    """Draw what `er.compare` returns: the verdict, then the stakes, then the effects in which the models differ.

    Each measure of the stakes has a panel, and the other effects share one if they have the same unit. A selection
    of the table's rows is drawn whole, and without a verdict.
    """
    rows = checked(table, "er.compare", "model", "baseline", "measure").query("outcome != 'not measured'")
    if rows.empty:
        raise EscapeRoomError("No effect was measured for both models, so there is nothing to draw.")
    verdict = getattr(table, "summary", "").partition("\n")[0]
    if verdict:
        rows = rows.query("situation != '' or (outcome in @DECIDED and measure != 'score')")
    pairs = rows.model.astype(str) + " minus " + rows.baseline.astype(str)
    of_stakes = rows.situation != ""
    names = rows.situation.where(of_stakes, rows.effect)
    if pairs.nunique() > 1:
        names = pairs + ": " + names
    named = rows.drop(columns=["model", "baseline"]).assign(effect=names)
    axes = pd.Series(map(_axis, rows.measure, of_stakes), rows.index)
    tables = {str(label): own for label, own in named.groupby(axes, sort=False)}
    return contrasts(tables, f"{verdict} Below: {sources.listed(pairs)}".strip())


def _axis(name: str, of_stakes: bool) -> str:
    effect = EFFECTS[name]
    return f"{name}: {effect.unit} ({effect.better} is better)" if of_stakes else effect.unit


def _condition_panels(
    title: str, table: pd.DataFrame, label: str, column: str, reach: float
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]], str]:
    """Make a panel per condition, on one axis that holds 0 and `reach`. Also return a remark."""
    conditions = panels.levels(table, "condition")
    shown = table[table.condition.isin(conditions[:MOST_PANELS])]
    figure, parts = panels.facets(title, shown, "condition", "model", label, most=5)
    for ax, own in parts:
        ax.sharex(figure.axes[0])
        ax.update_datalim([(0, 0), (reach, 0)], updatey=False)
        ax.grid(axis="x")
        for place in set(own.place) - set(own.place[own[column].notna()]):
            panels.blank(ax, place, "undefined")
    remark = f"The first {MOST_PANELS} of {len(conditions)} conditions; the table holds all."
    return figure, parts, remark if len(conditions) > MOST_PANELS else ""


@style()
def by_condition(table: pd.DataFrame, column: str, title: str, label: str, wilson: bool = False) -> Figure:
    """Draw a panel per condition, with `column` of a cell-level table and its jackknife interval.

    `wilson` is for a table from `er.rates`. A column `smooth_rate` is marked beside the rate, as its baseline.
    """
    lo, hi = (f"{column}_{end}" if wilson else f"{column}_jk_{end}" for end in ("lo", "hi"))
    figure, parts, remark = _condition_panels(title, table, label, column, 1 if wilson else 0.1)
    baseline: Look = {"color": INK, "marker": "|", "markersize": 11, "markeredgewidth": 1.6, "linestyle": ""}
    legend = {}
    for ax, own in parts:
        for valid, rows in own.groupby("valid"):
            look = LOOKS[CLEAR if valid else Outcome.NOT_MEASURABLE]
            panels.dots(ax, rows.place, rows[column], rows[lo], rows[hi], look)
        if column == "rate" and "smooth_rate" in table:
            ax.plot(own.smooth_rate, own.place, **baseline)
            legend = {"after the failures": LOOKS[CLEAR], "in smooth, on the same games": baseline}
    remark = f"Bars: 95% {'Wilson' if wilson else 'jackknife'} intervals. {remark}"
    return finish(figure, table, span(table.runs, "runs per cell"), remark, legend)


@style()
def seats(table: pd.DataFrame) -> Figure:
    """Draw who in a team does the checking, from `results.seats`."""
    figure, parts, remark = _condition_panels("Checks, seat by seat", table, "checks per game", "volume", 1)
    names = sorted(set(table.seat))
    legend: dict[str, Look] = {
        f"seat {seat}": {"color": colour, "marker": marker, "markersize": 4}
        for seat, colour, marker in zip(names, SERIES[::2] + SERIES[1::2], "os^Dv<>p", strict=False)
    }
    figure.set_figheight((1 + len(names) / 10) * figure.get_figheight())
    for ax, own in parts:
        for place in ax.get_yticks()[1::2]:
            ax.axhspan(place - 0.5, place + 0.5, color="#F4F4F4", linewidth=0, zorder=0)
        for order, seat in enumerate(names):
            rows = own[own.seat == seat]
            places = rows.place - 0.4 + 0.8 * (order + 0.5) / len(names)
            panels.dots(ax, places, rows.volume, rows.volume_jk_lo, rows.volume_jk_hi, legend[f"seat {seat}"])
    remark = f"Bars: 95% jackknife intervals. {remark}"
    return finish(figure, table, span(table.runs, "runs per cell"), remark, legend)


@style()
def priors(table: pd.DataFrame) -> Figure:
    """Draw each model's regret under several priors of the Bayesian team."""
    label = "coins per seat and game below the Bayesian team, over all games with memory"
    figure, [(ax, rows)] = panels.facets("Regret under other priors", table, None, "model", label)
    ax.axvline(0, color=GREY, linewidth=0.8)
    legend: dict[str, Look] = {}
    by_prior = rows.groupby("prior", sort=False)
    for (prior, own), colour, marker in zip(by_prior, SERIES, "<v^osD", strict=False):
        legend[str(prior)] = {"color": colour, "marker": marker, "markersize": 5.5, "linestyle": ""}
        ax.plot(own.regret, own.place, alpha=0.9, **legend[str(prior)])
    remark = "Beta(a, b) starts as if the partner had been wrong a times and right b times."
    return finish(figure, table, span(table.runs, "runs per model"), remark, legend)
