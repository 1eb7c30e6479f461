"""Style, finish and render figures: their colours, title, legend, and the small print with source and n."""

import io
import math
import re
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from . import sources

Look = dict[str, Any]  # the properties of a marker or a line
Legend = Mapping[str, Look | str]  # each label's marker or line, or the colour of its patch
# Paul Tol's and Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
RED = "#CC3311"
BLUE = "#4477AA"
YELLOW = "#DDAA33"
GREEN = "#009E73"
GREY = "#8A8A8A"
INK = "#222222"
SHADE = "#F3E3C3"
SMALL_PRINT = "#555555"
SERIES = ("#0072B2", "#56B4E9", "#D55E00", "#E69F00", "#009E73", "#CC79A7", "#332288", "#999933")
WIDTH = 10.0  # inches
MOST_MODELS = 24
_LETTERS_PER_INCH = 16  # of small print
# Where one of these is installed, it draws the characters that DejaVu lacks. Otherwise matplotlib warns.
_WIDE_FONTS = re.compile(
    "Sans (CJK|SC)|Han Sans|WenQuanYi|Fallback|PingFang|Hiragino|Unicode|YaHei|Yu Gothic|Malgun"
)
_STYLE: dict[Any, Any] = {
    **dict.fromkeys(["text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"], INK),
    **dict.fromkeys(["figure.facecolor", "axes.facecolor"], "white"),
    **dict.fromkeys(["axes.grid", "axes.spines.top", "axes.spines.right", "legend.frameon"], False),
    **dict.fromkeys(["figure.autolayout", "figure.constrained_layout.use", "patch.force_edgecolor"], False),
    "axes.prop_cycle": mpl.rcsetup.cycler(color=SERIES),
    "axes.axisbelow": True,
    "axes.titley": 1.0,  # a fixed place spares measuring every axis at every drawing
    "grid.color": "#E8E8E8",
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.linewidth": 0.7,
    "text.hinting": "no_hinting",  # so that a text is as wide in every file as it was in the layout
    "text.parse_math": False,  # a label is text, whatever it holds
    "pdf.fonttype": 42,
    "ps.fonttype": 42,
}


class Picture(Figure):
    """One of the package's figures. It shows itself in a notebook, whether or not pyplot is in use."""

    def savefig(self, *given: Any, **options: Any) -> None:
        """Save the figure in the package's style, in which a PDF has TrueType fonts, as journals ask."""
        with style():
            super().savefig(*given, **options)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return render(self), {"width": 840}


@contextmanager
def style() -> Iterator[None]:
    """Draw a figure of your own in the look of ours: `with er.figures.theme.style(): table.plot()`."""
    wide = sorted(filter(_WIDE_FONTS.search, fontManager.get_font_names()))
    with mpl.rc_context(_STYLE | {"font.family": ["DejaVu Sans", *wide]}):
        yield


def render(figure: Figure, form: str = "png", dpi: int = 160) -> bytes:
    """Return a figure as a file's bytes, the same each time. The page of a user's figure grows to hold it all."""
    buffer = io.BytesIO()
    metadata = {"CreationDate": None} if form == "pdf" else None
    page = None if isinstance(figure, Picture) else "tight"
    with style():
        figure.savefig(buffer, format=form, dpi=dpi, metadata=metadata, bbox_inches=page)
    return buffer.getvalue()


def stamp(figure: Figure, games: pd.DataFrame) -> None:
    """Write a source line below a figure of your own, from the rows that it draws.

    Save the figure with `lab.figure`, `render` or `bbox_inches="tight"`. It is closed in pyplot, so that a
    notebook does not show it twice. The package's own figures name their source already, and are left alone.
    """
    from matplotlib import pyplot

    if isinstance(figure, Picture):
        return
    pyplot.close(figure)
    for earlier in [text for text in figure.texts if text.get_gid() == "source"]:
        earlier.remove()
    with style():
        figure.draw_without_rendering()
        drawn = figure.get_tightbbox()
        text = _small_print(figure, games, drawn.width)
        x = drawn.x0 / figure.get_figwidth()
        y = (drawn.y0 - 0.08) / figure.get_figheight()
        figure.text(x, y, text, va="top", fontsize=7.5, color=SMALL_PRINT, gid="source")


def _small_print(
    figure: Figure, frame: pd.DataFrame, inches: float, more: str = "", reported: bool = False
) -> str:
    vars(figure)["rows"] = frame  # by which `lab.figure` knows their study
    said = [sources.line(frame, reported), *more.split(), *sources.cautions(frame, reported)]
    return textwrap.fill(" ".join(said), max(40, int(_LETTERS_PER_INCH * inches)), break_on_hyphens=False)


def wrap(text: object, width: int = 34) -> str:
    """Break a long label into lines, with a model's [variant] on a line of its own."""
    label = str(text)
    if len(label) > width:
        label = label.replace(" [", "\n[")
    return "\n".join(textwrap.fill(part, width, break_on_hyphens=False) for part in label.splitlines())


def span(counts: "pd.Series[Any]", unit: str) -> str:
    """Give the range of some counts, as in "5–10 runs"."""
    ends = counts[counts > 0].agg(["min", "max"]).fillna(0).unique()
    return f"{'–'.join(f'{end:,.0f}' for end in ends)} {unit}"


def finish(
    figure: Figure, frame: pd.DataFrame, n: str, remark: str, legend: Legend, reported: bool = False
) -> Figure:
    """Add the title, the legend, and the small print about the rows in `frame`. Then lay the figure out."""
    if "model" in frame and (count := len(frame.model.astype("category").cat.categories)) > MOST_MODELS:
        remark += f" The first {MOST_MODELS} of {count} models; the tables hold all."
    text = _small_print(figure, frame, WIDTH, f"n = {n}. {remark}", reported)
    title = textwrap.fill(str(figure.get_label()), 92)

    widths = [len(label) + 8 for label in legend]  # in letters, with the entry's mark
    columns = len(legend) if sum(widths) <= 145 else max(1, 135 // max(widths))
    heading = 0.11 + 0.19 * (title.count("\n") + 1)
    top = heading + 0.06 + (0.04 + 0.21 * math.ceil(len(legend) / columns) if legend else 0)
    bottom = 0.12 + 0.13 * (text.count("\n") + 1)
    height = figure.get_figheight() + top + bottom
    figure.set_figheight(height)
    figure.text(0.008, 1 - 0.08 / height, title, va="top", fontsize=11.5, weight="bold")
    figure.text(0.008, 0.05 / height, text, va="bottom", fontsize=7.5, color=SMALL_PRINT)
    if keys := [Patch(fc=v) if isinstance(v, str) else Line2D([], [], **v) for v in legend.values()]:
        corner = (0.002, 1 - heading / height)
        figure.legend(keys, legend, loc="upper left", bbox_to_anchor=corner, ncols=columns, borderaxespad=0)
    for ax in figure.axes:
        for mark in (*ax.lines, *ax.collections, *ax.patches):
            mark.set_in_layout(False)  # they lie within their axes, and measuring them is slow
    plots = (0, bottom / height, 1, 1 - (top + bottom) / height)
    ConstrainedLayoutEngine(rect=plots, w_pad=0.07, h_pad=0.06).execute(figure)
    figure.set_layout_engine(None)  # laid out once, however many formats are saved
    return figure
