"""Figure 3: formation against targeting."""

from itertools import cycle

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..analysis.contrasts import Outcome
from ..analysis.findings import for_every_model
from ..errors import EscapeRoomError
from ..published import paper
from . import labels, sources, theme
from .labels import Point
from .outcomes import checked
from .theme import GREY, INK, SERIES, themed

LONGEST_LABEL, MOST_LABELS = 30, 12
MARKERS = {"published": "o", "live": "D", "human": "X", "simulated": "^", "reported": "s"}
OTHER_COLOURS = ("#000000", "#332288", "#999933", "#882255", "#8C510A", "#777777")


def map_of_trust(
    formation: pd.DataFrame, targeting: pd.DataFrame, reported: bool = True, bootstrap: bool = False
) -> Figure:
    """Figure 3, from two tables of `er.contrast` by model, or from the rows of `results.effects`.

    The bars are the jackknife intervals, on which the verdicts rest. With `bootstrap` they are the paper's
    narrower bootstrap instead. `reported` adds a panel with the values that the paper reports.
    """
    across, up = _by_model(formation, "formation"), _by_model(targeting, "targeting")
    deltas = pd.DataFrame(index=across.index.union(up.index, sort=False))
    for name, table in (("formation", across), ("targeting", up)):
        deltas[name] = table.value
        for end in ("lo", "hi", "jk_lo", "jk_hi"):
            deltas[f"{name}_{end}"] = table[end]
    both = pd.concat([across, up]).groupby("model")
    deltas = deltas.assign(
        anchor_games=across.against,
        first_games=across.first_games,
        smooth_runs=across.runs,
        strike_runs=up.runs,
        floor=across.outcome == Outcome.FLOOR,
        source=both.source.max(),  # a row that was not measured has an empty one
        prompt=both.prompt.max(),
        valid=both.valid.all(),
    )
    deltas = deltas.reset_index().astype({"model": pd.CategoricalDtype(deltas.index)})
    return _draw(deltas, paper.deltas() if reported else None, bootstrap)


def trust_map(deltas: pd.DataFrame, reported: pd.DataFrame) -> Figure:
    """The same from `results.deltas`, beside the `reported` values of those models that it has too."""
    shared = reported[reported.model.isin([name.removeprefix("sim:") for name in theme.models(deltas)])]
    return _draw(deltas, shared if len(shared) else None)


def _by_model(table: pd.DataFrame, effect: str) -> pd.DataFrame:
    table = checked(table, "er.contrast by model", "model")
    if "effect" in table and table.effect.nunique() > 1:
        table = table[table.effect == effect]
    if table.model.duplicated().any():
        raise EscapeRoomError(f"{effect}: the map takes one row per model, and this table has more.")
    return for_every_model(table.astype({"model": "category"})).astype({"model": str}).set_index("model")


@themed
def _draw(deltas: pd.DataFrame, reported: pd.DataFrame | None, bootstrap: bool = False) -> Figure:
    names = theme.models(deltas)
    ours = deltas[deltas.model.isin(names)].dropna(subset=["formation", "targeting"])
    colours, short = _colours(names), _short_names(list(ours.model))
    figure = theme.canvas("Figure 3. The map of trust: formation against targeting", 4.8)
    axes = figure.subplots(1, 1 if reported is None else 2, sharex=True, sharey=True, squeeze=False)[0]
    axes[0].set_ylabel("Targeting: change in the partner's share of checks")
    bars = "the paper's 95% bootstrap" if bootstrap else "95% jackknife, as in the verdicts"
    axes[0].set_title(f"Our estimates\nBars: {bars}")
    points = [_plot(axes[0], ours, "" if bootstrap else "_jk", short, colours)]
    drawn = set(ours.source)
    if reported is not None:
        axes[1].set_title("Reported by the paper, from its full data\nBars: the paper's 95% bootstrap")
        points.append(_plot(axes[1], reported, "", {}, _colours(list(reported.model))))
        drawn.add("reported")

    legend: list[Artist] = [
        theme.key(name, color=INK, marker=m) for name, m in MARKERS.items() if name in drawn
    ]
    legend += [theme.key(f"{n}: {name}", color=colours[name], linestyle="-") for name, n in short.items()]
    sizes = {"anchor_games": "anchor games", "smooth_runs": "smooth runs", "strike_runs": "1-strike runs"}
    n = ", ".join(theme.span(deltas[column], unit) for column, unit in sizes.items()) + " per model"
    said = []
    if ours.first_games.any():
        said.append("In the published logs, each run's first game counts as an anchor game.")
    if "floor" in ours and ours.floor.any():
        said.append(f"At the floor, where no drop can show: {sources.listed(ours.model[ours.floor])}.")
    if off := [name for name in names if name not in set(ours.model)]:
        said.append(f"Not on the map, for lack of a measure: {sources.listed(off)}.")
    theme.finish(figure, deltas, n, " ".join(said), legend, reported=reported is not None)
    for ax, own in zip(axes, points, strict=True):
        labels.place(ax, own)
    return figure


def _colours(names: list[str]) -> dict[str, str]:
    """The paper's models and their stand-ins have colours of their own, whatever is drawn beside them."""
    fixed, others = dict(zip(paper.deltas().model, SERIES, strict=False)), cycle(OTHER_COLOURS)
    return {name: fixed.get(name.removeprefix("sim:")) or next(others) for name in names}


def _short_names(names: list[str]) -> dict[str, str]:
    """Numbers for the names that the map has no room for. The paper's models always keep theirs."""
    theirs = set(paper.deltas().model)
    crowded = len(names) > MOST_LABELS
    numbered = [name for name in names if name not in theirs and (crowded or len(name) > LONGEST_LABEL)]
    return {name: str(number) for number, name in enumerate(numbered, 1)}


def _plot(
    ax: Axes, table: pd.DataFrame, bars: str, short: dict[str, str], colours: dict[str, str]
) -> list[Point]:
    """`bars` is what stands between a measure and `_lo` or `_hi` in the names of its interval's columns."""
    ax.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    ax.axvline(0, color=GREY, linewidth=0.6, zorder=0)
    ax.set_xlabel("Formation: change in checks per game (← more trust)")
    ax.margins(0.1, 0.08)
    points = []
    for row in table.to_dict("records"):
        x, y, colour = row["formation"], row["targeting"], colours[row["model"]]
        label = short.get(row["model"], row["model"])
        across, up = (
            [row[f"{name}{bars}_lo"], row[f"{name}{bars}_hi"]] for name in ("formation", "targeting")
        )
        ax.plot(across, [y, y], [x, x], up, color=colour, linewidth=1.1, alpha=0.6)
        (mark,) = ax.plot(x, y, MARKERS.get(row["source"], "P"), color=colour, markersize=7, zorder=4)
        if not row.get("valid", True):
            mark.set_markerfacecolor("white")
            label += " †"
        points.append(Point(x, y, label, colour))
    return points
