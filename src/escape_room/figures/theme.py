"""The look that all figures share: colours, panels, legends, and the stamp of source and n."""

import functools
import io
import math
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ParamSpec

import matplotlib as mpl
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from . import sources

# Paul Tol's and Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
RED, BLUE, YELLOW, GREY, INK = "#CC3311", "#4477AA", "#DDAA33", "#8A8A8A", "#222222"
GREEN, SHADE, SMALL_PRINT = "#009E73", "#F3E3C3", "#555555"
BLUES = ("#1B3A5C", "#4477AA", "#8FC1E3", "#BBBBBB")
SERIES = ("#0072B2", "#56B4E9", "#D55E00", "#E69F00", "#009E73", "#CC79A7", "#332288", "#999933")
WIDTH = 10.0  # inches
MOST_MODELS = 24
_LETTERS_PER_INCH = 16  # of small print
# Where one of these is installed, it draws the characters that DejaVu lacks. Otherwise matplotlib warns.
_WIDE_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "Noto Sans SC", "Source Han Sans SC", "WenQuanYi Zen Hei"),
    *("WenQuanYi Micro Hei", "Droid Sans Fallback", "PingFang SC", "Hiragino Sans GB", "Arial Unicode MS"),
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic"),
)
_OURS, _STAMP = "escape_room", "source"  # the ids of our figures, and of the text that names a source
_STYLE: dict[Any, Any] = {
    **dict.fromkeys(["text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"], INK),
    **dict.fromkeys(["figure.facecolor", "axes.facecolor"], "white"),
    "axes.prop_cycle": mpl.rcsetup.cycler(color=SERIES),
    "axes.grid": False,
    "axes.axisbelow": True,
    "axes.titley": 1.0,  # a fixed place spares measuring every axis at every drawing
    "grid.color": "#E8E8E8",
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.7,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "patch.force_edgecolor": False,
    "legend.frameon": False,
    "text.parse_math": False,  # a label is text, whatever it holds
    "pdf.fonttype": 42,
}
P = ParamSpec("P")


@contextmanager
def style() -> Iterator[None]:
    """Draw a figure of your own in the look of ours: `with er.figures.theme.style(): table.plot()`."""
    installed = {font.name for font in fontManager.ttflist}
    fonts = ["DejaVu Sans", *(name for name in _WIDE_FONTS if name in installed)]
    with mpl.rc_context(_STYLE | {"font.family": fonts}):
        yield


def themed(draw: Callable[P, Figure]) -> Callable[P, Figure]:
    @functools.wraps(draw)
    def in_style(*args: P.args, **kwargs: P.kwargs) -> Figure:
        with style():
            return draw(*args, **kwargs)

    return in_style


def render(figure: Figure, form: str = "png", dpi: int = 160) -> bytes:
    """The same figure always gives the same bytes. The page of a user's figure grows to hold all of it."""
    buffer = io.BytesIO()
    metadata = {"CreationDate": None} if form == "pdf" else None
    page = None if figure.get_gid() == _OURS else "tight"
    with style():
        figure.savefig(buffer, format=form, dpi=dpi, metadata=metadata, bbox_inches=page)
    return buffer.getvalue()


def stamp(figure: Figure, games: pd.DataFrame) -> None:
    """Say below a figure of your own where these games came from. `lab.figure` does this for you.

    Save it with `render`, or with `bbox_inches="tight"`. It is closed in pyplot, so that a notebook does not
    show it a second time. The package's own figures name their source already, and are left alone.
    """
    if figure.get_gid() == _OURS:
        return
    from matplotlib import pyplot

    pyplot.close(figure)
    for earlier in [text for text in figure.texts if text.get_gid() == _STAMP]:
        earlier.remove()
    said = [sources.line(games), *sources.cautions(games)]
    if not games.valid.all():
        said.append(f"Some cells of the study are NOT VALID: {sources.flaws(games)}.")
    with style():
        figure.draw_without_rendering()
        drawn = figure.get_tightbbox()
        text = textwrap.fill(" ".join(said), max(40, int(_LETTERS_PER_INCH * drawn.width)))
        _small_print(figure, drawn.x0, drawn.y0 - 0.08, text, "top")


def _small_print(figure: Figure, x: float, y: float, text: str, align: str) -> None:
    place = x / figure.get_figwidth(), y / figure.get_figheight()
    figure.text(*place, text, va=align, fontsize=7.5, color=SMALL_PRINT, gid=_STAMP)


def models(frame: pd.DataFrame) -> list[str]:
    """The models to draw, those without data too."""
    return [str(model) for model in frame.model.astype("category").cat.categories[:MOST_MODELS]]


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
    title: str, names: Sequence[str], height: float = 2.2, xlabel: str = "", ylabel: str = ""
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
        ax.set(xlabel=xlabel, ylabel="" if index % columns else ylabel)
    return figure, axes


def absent(ax: Axes, text: str) -> None:
    ax.text(0.5, 0.5, text, transform=ax.transAxes, ha="center", va="center", color=GREY, style="italic")
    ax.set(xticks=[], xlabel="")


def note(ax: Axes, text: str, rows: pd.DataFrame, right: float = 0.99) -> None:
    """A panel's n, in its corner. A cell that is not valid is marked there too."""
    shown = ax.text(right, 0.99, text, transform=ax.transAxes, ha="right", va="top", fontsize=7.5)
    if rows.valid.all():
        shown.set(color=SMALL_PRINT)
    else:
        shown.set(color=RED, fontweight="bold", text=f"{text}\nNOT VALID")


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


def key(label: str, **look: Any) -> Line2D:
    """A legend's entry for a marker or a line."""
    look.setdefault("linestyle", "")
    return Line2D([], [], label=label, **look)


def finish(
    figure: Figure,
    frame: pd.DataFrame,
    n: str,
    remark: str = "",
    legend: Sequence[Artist] = (),
    reported: bool = False,
) -> Figure:
    """Add the title, the legend, and the stamp that says where the numbers came from. Then lay it all out."""
    said = [sources.line(frame, reported), f"n = {n}.", remark.strip(), *sources.cautions(frame, reported)]
    if "valid" in frame and not frame.valid.all():
        said.append(f"† or NOT VALID marks a cell that gives no verdict: {sources.flaws(frame)}.")
    if "model" in frame and (count := len(frame.model.astype("category").cat.categories)) > MOST_MODELS:
        said.append(f"The first {MOST_MODELS} of {count} models; the tables hold all.")
    text = textwrap.fill(" ".join(filter(None, said)), int(_LETTERS_PER_INCH * WIDTH), break_on_hyphens=False)
    title = textwrap.fill(str(figure.get_label()), 92)

    widths = [len(str(each.get_label())) + 8 for each in legend]  # in letters, with the entry's mark
    columns = len(legend) if sum(widths) <= 145 else max(1, 135 // max(widths))
    heading = 0.11 + 0.19 * (title.count("\n") + 1)
    top = heading + 0.06 + (0.04 + 0.21 * math.ceil(len(legend) / columns) if legend else 0)
    bottom = 0.12 + 0.13 * (text.count("\n") + 1)
    height = figure.get_figheight() + top + bottom
    figure.set(figheight=height, gid=_OURS)
    figure.text(0.008, 1 - 0.08 / height, title, va="top", fontsize=11.5, weight="bold")
    _small_print(figure, 0.08, 0.05, text, "bottom")
    if legend:
        corner = (0.002, 1 - heading / height)
        figure.legend(
            handles=list(legend), loc="upper left", bbox_to_anchor=corner, ncols=columns, borderaxespad=0
        )
    for ax in figure.axes:
        for mark in (*ax.lines, *ax.collections, *ax.patches):
            mark.set_in_layout(False)  # they lie within their axes, and measuring them is slow
    plots = (0, bottom / height, 1, 1 - (top + bottom) / height)
    ConstrainedLayoutEngine(rect=plots, w_pad=0.07, h_pad=0.06).execute(figure)
    figure.set_layout_engine(None)  # laid out once, however many formats are saved
    return figure
