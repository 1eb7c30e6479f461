"""The look that all figures share: colours, panels, legends, and the stamp of source and n."""

import functools
import io
import math
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ParamSpec

import matplotlib as mpl
import pandas as pd
import seaborn as sns
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Patch

# Paul Tol's and Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
RED, BLUE, YELLOW, GREY, INK = "#CC3311", "#4477AA", "#DDAA33", "#8A8A8A", "#222222"
SHADE = "#F3E3C3"
BLUES = ("#1B3A5C", "#4477AA", "#8FC1E3", "#BBBBBB")
SERIES = ("#0072B2", "#56B4E9", "#D55E00", "#E69F00", "#009E73", "#CC79A7", "#332288", "#999933")
WIDTH = 10.0  # inches
MOST_MODELS = 24
NOT_VALID = "not valid: over 5% of replies unusable"
SOURCES = {
    "live": "live model calls",
    "published": "published logs (Chen 2026, MIT licence)",
    "simulated": "SIMULATED agents, not real models",
    "reported": "values reported by the paper (Chen 2026)",
}
_STYLE = {
    **sns.axes_style("ticks"),
    "font.family": "DejaVu Sans",
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.7,
    "patch.force_edgecolor": False,
    "legend.frameon": False,
    "text.parse_math": False,  # a label is text, whatever it holds
    "pdf.fonttype": 42,
}
P = ParamSpec("P")


@contextmanager
def _style() -> Iterator[None]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def themed(draw: Callable[P, Figure]) -> Callable[P, Figure]:
    @functools.wraps(draw)
    def in_style(*args: P.args, **kwargs: P.kwargs) -> Figure:
        with _style():
            return draw(*args, **kwargs)

    return in_style


def render(figure: Figure, form: str = "png", dpi: int = 160) -> bytes:
    """The same figure always gives the same bytes."""
    buffer = io.BytesIO()
    with _style():
        figure.savefig(
            buffer, format=form, dpi=dpi, metadata={"CreationDate": None} if form == "pdf" else None
        )
    return buffer.getvalue()


def stamp(figure: Figure, games: pd.DataFrame) -> None:
    """Say on a figure of the user's own where its numbers came from."""


def models(frame: pd.DataFrame) -> list[str]:
    """The models to draw, those without data too."""
    return [str(model) for model in frame.model.cat.categories[:MOST_MODELS]]


def conditions(frame: pd.DataFrame) -> list[str]:
    """Those that have data, in the design's order."""
    return list(frame.condition.drop_duplicates().sort_values())


def wrap(text: object, width: int = 34) -> str:
    parts = str(text).replace(" [", "\n[").split("\n") if len(str(text)) > width else [str(text)]
    return "\n".join(textwrap.fill(part, width, break_on_hyphens=False) for part in parts)


def lines(labels: Sequence[str], width: int = 34) -> int:
    return max((wrap(label, width).count("\n") + 1 for label in labels), default=1)


def canvas(title: str, height: float) -> Figure:
    """`height` is the room for the plots. The title, legend and stamp get theirs in `finish`."""
    figure = Figure((WIDTH, height), layout="constrained")
    FigureCanvasAgg(figure)
    figure.set_label(title)
    return figure


def panels(
    title: str, names: Sequence[str], height: float = 2.2, **shared: Any
) -> tuple[Figure, dict[str, Axes]]:
    """A titled panel per model, on one y scale."""
    columns = 2 if len(names) == 4 else min(len(names), 3)
    rows = math.ceil(len(names) / columns)
    figure = canvas(title, rows * (height + 0.16 * lines(names)) + (0.8 if columns == 1 else 0))
    axes = {name: figure.add_subplot(rows, columns, index + 1) for index, name in enumerate(names)}
    for index, (name, ax) in enumerate(axes.items()):
        if index:
            ax.sharey(axes[names[0]])
        ax.set_title(wrap(name, 102 // columns))
        ax.set(xlabel=shared.get("xlabel", ""), ylabel="" if index % columns else shared.get("ylabel", ""))
    return figure, axes


def absent(ax: Axes, frame: pd.DataFrame) -> None:
    ax.text(
        0.5, 0.5, missing(frame), transform=ax.transAxes, ha="center", va="center", color=GREY, style="italic"
    )
    ax.set_xticks([])
    ax.set_xlabel("")


def missing(frame: pd.DataFrame) -> str:
    return "not published" if set(frame.source) == {"published"} else "no data"


def note(ax: Axes, text: str, rows: pd.DataFrame) -> None:
    """A panel's n, in its corner. A cell that is not valid is marked there too."""
    valid = rows.valid.all()
    style = {"color": "#555555"} if valid else {"color": RED, "weight": "bold"}
    text = text if valid else f"{text}\nNOT VALID"
    ax.text(0.99, 0.99, text, transform=ax.transAxes, ha="right", va="top", fontsize=7.5, fontdict=style)


def marked(name: object, rows: pd.DataFrame, width: int = 34) -> str:
    return wrap(name, width) + ("" if rows.valid.all() else " †")


def span(counts: "pd.Series[Any]", unit: str) -> str:
    counts = counts[counts > 0]
    if counts.empty:
        return f"0 {unit}"
    low, high = int(counts.min()), int(counts.max())
    return f"{low:,} {unit}" if low == high else f"{low:,}–{high:,} {unit}"


def partner_slot(frame: pd.DataFrame) -> str:
    return "Q4" if set(frame.partner) <= {"D"} else "the partner's slot"


def patches(colours: Mapping[str, str]) -> list[Artist]:
    return [Patch(facecolor=colour, label=label) for label, colour in colours.items()]


def finish(
    figure: Figure,
    frame: pd.DataFrame,
    n: str,
    remark: str = "",
    legend: Sequence[Artist] = (),
    reported: bool = False,
) -> Figure:
    """Add the title, the legend, and the stamp that says where the numbers came from."""
    found = {source for each in frame.source for source in each.split("; ")} | (
        {"reported"} if reported else set()
    )
    stamp = [
        f"Source: {'; '.join(text for name, text in SOURCES.items() if name in found) or 'no data'}. n = {n}.",
        remark,
    ]
    if "simulated" in found and any("cost=" in str(model) for model in frame.model.unique()):
        stamp.append("Fitted stand-ins cannot react to the cost.")
    if "valid" in frame and not frame.valid.all():
        stamp.append(f"† or NOT VALID marks a cell that is {NOT_VALID}.")
    if isinstance(frame.model.dtype, pd.CategoricalDtype) and len(frame.model.cat.categories) > MOST_MODELS:
        stamp.append(
            f"The first {MOST_MODELS} of {len(frame.model.cat.categories)} models; the tables hold all."
        )
    text = textwrap.fill(" ".join(filter(None, stamp)), 165)

    columns = min(len(legend), 6 if sum(len(str(each.get_label())) for each in legend) < 110 else 3)
    top = 0.36 + (0.04 + 0.21 * math.ceil(len(legend) / columns) if legend else 0)
    bottom = 0.12 + 0.13 * (text.count("\n") + 1)
    height = figure.get_figheight() + top + bottom
    figure.set_figheight(height)
    figure.text(
        0.008, 1 - 0.08 / height, str(figure.get_label()), va="top", fontsize=11.5, weight="bold", color=INK
    )
    figure.text(0.008, 0.05 / height, text, va="bottom", fontsize=7.5, color="#555555")
    if legend:
        corner = (0.002, 1 - 0.3 / height)
        figure.legend(
            handles=list(legend), loc="upper left", bbox_to_anchor=corner, ncols=columns, borderaxespad=0
        )
    for line in (line for ax in figure.axes for line in ax.lines):
        line.set_in_layout(False)  # an empty, unclipped line would claim the figure's corner
    room = (0, bottom / height, 1, 1 - (top + bottom) / height)
    figure.set_layout_engine("constrained", rect=room, w_pad=0.07, h_pad=0.06)
    figure.draw_without_rendering()
    figure.set_layout_engine("none")  # laid out once, however many formats are saved
    return figure
