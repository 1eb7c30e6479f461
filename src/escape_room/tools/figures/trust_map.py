"""Draw Figure 3, the map of trust: formation against targeting."""

from itertools import cycle, product
from math import hypot

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from ...errors import EscapeRoomError
from ..analysis.contrasts import Outcome
from ..analysis.findings import for_every_model
from ..published import paper
from . import panels, sources
from .checking import FIRST_GAMES
from .estimates import checked
from .theme import GREY, INK, SERIES, Look, finish, span, style

LONGEST_LABEL, MOST_LABELS = 30, 12
MARKERS = {"published": "o", "live": "D", "human": "X", "simulated": "^", "reported": "s"}
OTHER_COLOURS = ("#000000", "#332288", "#999933", "#882255", "#8C510A", "#777777")


def map_of_trust(
    formation: pd.DataFrame, targeting: pd.DataFrame, reported: bool = True, bootstrap: bool = False
) -> Figure:
    """Draw Figure 3 from two tables of `er.contrast` by model, or from the rows of `results.effects`.

    The bars are the jackknife intervals, on which the verdicts rest. With `bootstrap` they are the paper's
    narrower bootstrap instead. `reported` adds a panel with the values that the paper reports.
    """
    across, up = _by_model(formation, "formation"), _by_model(targeting, "targeting")
    both = pd.concat([across, up]).groupby("model", sort=False)
    deltas = both.agg({"source": "max", "prompt": "max", "valid": "all"})  # a row without data has no source
    for name, table in (("formation", across), ("targeting", up)):
        deltas = deltas.join(table[["lo", "hi", "jk_lo", "jk_hi"]].add_prefix(f"{name}_"))
        deltas[name] = table.value
    deltas = deltas.assign(anchor_games=across.against, smooth_runs=across.runs, strike_runs=up.runs)
    deltas = deltas.assign(first_games=across.first_games, floor=across.outcome == Outcome.FLOOR)
    models = pd.CategoricalDtype(deltas.index.rename(sources.study(formation)))
    deltas = deltas.reset_index().astype({"model": models})
    return _draw(deltas, paper.deltas() if reported else None, bootstrap)


def trust_map(deltas: pd.DataFrame, reported: pd.DataFrame) -> Figure:
    """Draw Figure 3 from `results.deltas`. Only notebooks copied from release 0.1 call this."""
    shared = reported[reported.model.isin([name.removeprefix("sim:") for name in deltas.model])]
    return _draw(deltas, shared if len(shared) else None)


def _by_model(table: pd.DataFrame, effect: str) -> pd.DataFrame:
    table = checked(table, "er.contrast by model", "model")
    if "effect" in table and table.effect.nunique() > 1:
        table = table[table.effect == effect]
    if table.model.duplicated().any():
        raise EscapeRoomError(f"{effect}: the map takes one row per model, and this table has more.")
    return for_every_model(table.astype({"model": "category"})).astype({"model": str}).set_index("model")


@style()
def _draw(deltas: pd.DataFrame, reported: pd.DataFrame | None, bootstrap: bool = False) -> Figure:
    names = panels.levels(deltas, "model")
    ours = deltas[deltas.model.isin(names)].dropna(subset=["formation", "targeting"])
    # The paper's models and their stand-ins have fixed colours. Other names may give way to numbers.
    fixed, others = dict(zip(paper.deltas().model, SERIES, strict=False)), cycle(OTHER_COLOURS)
    colours = fixed | {name: fixed.get(name.removeprefix("sim:")) or next(others) for name in names}
    long = [n for n in ours.model if n not in fixed and (len(ours) > MOST_LABELS or len(n) > LONGEST_LABEL)]
    numbers = {name: str(number) for number, name in enumerate(long, 1)}

    tables = [ours] if reported is None else [ours, reported]
    title = "Figure 3. The map of trust: formation against targeting"
    figure, axes = panels.grid(title, [""] * len(tables), height=4.6)
    axes[0].set_ylabel("Targeting: change in the partner's share of checks")
    for ax, table in zip(axes, tables, strict=True):
        jackknife = table is ours and not bootstrap
        whose = "Our estimates" if table is ours else "Reported by the paper, from its full data"
        bars = "95% jackknife, as in the verdicts" if jackknife else "the paper's 95% bootstrap"
        ax.set(title=f"{whose}\nBars: {bars}", xlabel="Formation: change in checks per game (← more trust)")
        if ax is not axes[0]:
            ax.sharex(axes[0])
            ax.sharey(axes[0])
        _plot(ax, table, "_jk" if jackknife else "", numbers, colours)

    drawn = {name: marker for name, marker in MARKERS.items() if name in set(pd.concat(tables).source)}
    legend: dict[str, Look] = {name: {"color": INK, "marker": mark, "ls": ""} for name, mark in drawn.items()}
    legend |= {f"{number}: {name}": {"color": colours[name]} for name, number in numbers.items()}
    sizes = {"anchor_games": "anchor games", "smooth_runs": "smooth runs", "strike_runs": "1-strike runs"}
    n = ", ".join(span(deltas[column], unit) for column, unit in sizes.items()) + " per model"
    said = [FIRST_GAMES] if ours.first_games.any() else []
    if "floor" in ours and ours.floor.any():
        said.append(f"At the floor, where no drop can show: {sources.listed(ours.model[ours.floor])}.")
    if off := [name for name in names if name not in set(ours.model)]:
        said.append(f"Not on the map, for lack of a measure: {sources.listed(off)}.")
    finish(figure, deltas, n, " ".join(said), legend, reported=reported is not None)
    for ax in axes:
        _place_labels(ax)
    return figure


def _plot(ax: Axes, table: pd.DataFrame, bars: str, numbers: dict[str, str], colours: dict[str, str]) -> None:
    """Draw each model with its label on top of it. `bars` comes before `_lo` in the intervals' columns."""
    ax.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    ax.axvline(0, color=GREY, linewidth=0.6, zorder=0)
    ax.margins(0.1, 0.08)
    for row in table.to_dict("records"):
        x, y, colour = row["formation"], row["targeting"], colours[row["model"]]
        across, up = ([row[f"{n}{bars}_lo"], row[f"{n}{bars}_hi"]] for n in ("formation", "targeting"))
        ax.plot(across, [y, y], [x, x], up, color=colour, linewidth=1.1, alpha=0.6)
        face, dagger = (colour, "") if row.get("valid", True) else ("white", " †")
        ax.plot(x, y, MARKERS.get(row["source"], "P"), color=colour, mfc=face, markersize=7, zorder=4)
        label = numbers.get(row["model"], row["model"]) + dagger
        dark = 0.65 * np.array(to_rgb(colour))
        ax.text(x, y, label, size=8, color=dark, ha="center", va="center", in_layout=False)


def _place_labels(ax: Axes) -> None:
    """Move each label to the nearest place that covers no point or label and, if one is near, no line."""
    moves = sorted(product(range(-240, 241, 8), range(-360, 361, 4)), key=lambda move: hypot(*move))
    spots = [ax.transData.transform(text.get_position()) for text in ax.texts]
    taken, to_data = [Bbox([spot, spot]).padded(7) for spot in spots], ax.transData.inverted().transform
    lines = [line.get_window_extent().padded(1) for line in ax.lines]
    level = [line for line in lines if line.width > line.height]
    tries = [(moves[:250], lines), (moves[:400], level), (moves, [])]
    for text, spot in zip(ax.texts, spots, strict=True):
        start = text.get_window_extent().padded(1.5)
        for move, avoided in ((move, taken + also) for near, also in tries for move in near):
            box = start.translated(*move)
            if ax.bbox.contains(*box.min) and ax.bbox.contains(*box.max) and not box.count_overlaps(avoided):
                break
        taken.append(box)
        text.set(position=to_data(box.get_points().mean(axis=0)))
        if hypot(*((nearest := np.clip(spot, box.min, box.max)) - spot)) > 12:
            ax.plot(*to_data([spot, nearest]).T, ":", color=GREY, linewidth=0.8, scalex=False, scaley=False)
