"""Draw Figure 3, the map of trust: formation against targeting."""

from itertools import cycle

import pandas as pd
from matplotlib.figure import Figure

from ...errors import EscapeRoomError
from ..analysis.contrasts import Outcome
from ..published import paper
from . import panels, sources
from .checking import FIRST_GAMES
from .estimates import checked
from .theme import GREY, INK, SERIES, Look, finish, span, style

MARKERS = {"published": "o", "live": "D", "human": "X", "simulated": "H", "reported": "s"}
ABOUT = ["model", "source", "valid"]
ESTIMATES = ["value", "jk_lo", "jk_hi", "value_up", "jk_lo_up", "jk_hi_up"]
NUMBER: Look = {"size": 7, "color": "white", "weight": "bold", "ha": "center", "va": "center"}
OTHER_COLOURS = ("#000000", "#332288", "#999933", "#882255", "#8C510A", "#777777")


@style()
def map_of_trust(formation: pd.DataFrame, targeting: pd.DataFrame) -> Figure:
    """Draw Figure 3 from two tables of `er.contrast` by model, or from the rows of `results.effects`.

    The bars are the jackknife intervals, on which the verdicts rest. A second panel has the paper's own values.
    """
    across = _by_model(formation, "formation")
    up = _by_model(targeting, "targeting")
    names = panels.levels(across, "model")
    ours = across.merge(up, on="model", suffixes=("", "_up")).dropna(subset=["value", "value_up"])
    ours = ours[ours.model.isin(names)].assign(valid=ours.valid & ours.valid_up)
    theirs = paper.deltas().assign(valid=True)
    tables = {
        "Our estimates\nBars: 95% jackknife, as in the verdicts": ours[ABOUT + ESTIMATES],
        "Reported by the paper, from its full data\nBars: the paper's 95% bootstrap": theirs[ABOUT].join(
            theirs.filter(regex="^(formation|targeting)")
        ),
    }

    # A point holds its model's number, since a name would cross the bars. A stand-in has its model's colour.
    fixed = dict(zip(theirs.model, SERIES, strict=False))
    others = cycle(OTHER_COLOURS)
    points = pd.concat(tables.values())
    colours = {name: fixed.get(name.removeprefix("sim:")) or next(others) for name in points.model.unique()}
    numbers = {name: number for number, name in enumerate(colours, 1)}

    figure, axes = panels.grid(
        "Figure 3. The map of trust: formation against targeting", list(tables), height=4.2
    )
    axes[0].set_ylabel("Targeting: change in the partner's share of checks")
    axes[-1].sharex(axes[0])
    axes[-1].sharey(axes[0])
    for ax, table in zip(axes, tables.values(), strict=True):
        ax.set_xlabel("Formation: change in checks per game (← more trust)")
        ax.axhline(0, color=GREY, linewidth=0.6, zorder=0)
        ax.axvline(0, color=GREY, linewidth=0.6, zorder=0)
        for model, source, _, x, left, right, y, low, high in table.to_numpy():
            ax.plot(
                [left, right], [y, y], [x, x], [low, high], color=colours[model], linewidth=1.1, alpha=0.6
            )
            layer = 3 + numbers[model]  # a point that covers another covers its number too
            ax.plot(
                x, y, MARKERS.get(source, "8"), color=colours[model], markersize=11, mec="white", zorder=layer
            )
            ax.text(x, y, str(numbers[model]), zorder=layer, **NUMBER)

    legend: dict[str, Look | str] = {
        f"{numbers[name]}: {panels.marked(name, points[points.model == name], width=200)}": colour
        for name, colour in colours.items()
    }
    legend |= {name: {"color": INK, "marker": MARKERS.get(name, "8"), "ls": ""} for name in points.source}
    remarks = [FIRST_GAMES] if ours.first_games.any() else []
    if floor := sources.listed(ours.model[ours.outcome == Outcome.FLOOR]):
        remarks.append(f"At the floor, where no drop can show: {floor}.")
    if hidden := sources.listed(ours.model[ours[["value", "value_up"]].round(2).duplicated(keep=False)]):
        remarks.append(f"Sharing a point with another model: {hidden}.")
    if absent := sources.listed(name for name in names if name not in set(ours.model)):
        remarks.append(f"Not on the map, for lack of a measure: {absent}.")
    n = f"{span(across.against, 'anchor games')}, {span(across.runs, 'smooth runs')}, "
    n += span(up.runs, "1-strike runs per model")
    return finish(figure, pd.concat([across, up]), n, " ".join(remarks), legend, reported=True)


def _by_model(table: pd.DataFrame, effect: str) -> pd.DataFrame:
    table = checked(table, "er.contrast by model", "model")
    if "effect" in table and table.effect.nunique() > 1:
        table = table[table.effect == effect]
    if table.model.duplicated().any():
        raise EscapeRoomError(f"{effect}: the map takes one row per model, and this table has more.")
    return table
