"""Render an HTML page from a template, with the helpers that templates use for words and charts."""

import html
import math
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import jinja2

from ...text.cleaning import thinking, visible
from ..analysis import headlines
from ..analysis.intervals import with_interval
from ..analysis.rows import SITUATIONS
from ..store import workspace


def count(number: int, noun: str) -> str:
    """Count a noun, as in "1 run" and "2 runs"."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def listed(items: Iterable[object], word: str = "and") -> str:
    """List items, as in "A, B and C"."""
    *most, last = [str(item) for item in items] or [""]
    return f"{', '.join(most)} {word} {last}" if most else last


def sentence(text: str) -> str:
    """Give a text a capital and a full stop, unless it is empty."""
    return text and f"{text[0].upper()}{text[1:].rstrip('.')}."


def clip(text: object, longest: int | None) -> str:
    """Cut a text to its `longest` length, and say how much is left out."""
    whole = str(text)
    if longest is None or len(whole) <= longest:
        return whole
    return f"{whole[:longest]}… [{count(len(whole) - longest, 'more character')}]"


@cache
def _environment() -> jinja2.Environment:
    loader = jinja2.PackageLoader(__package__)
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(
        counted=count, listed=listed, sentence=sentence, clip=clip, visible=visible, thinking=thinking
    )
    environment.globals.update(Axis=Axis, interval=with_interval, headlines=headlines, situations=SITUATIONS)
    return environment


class Axis:
    """A chart's axis, with round ends, that holds zero and all of `values`. It turns a number into a percentage."""

    def __init__(self, values: Iterable[float], upward: bool = False) -> None:
        from matplotlib.ticker import MaxNLocator

        known = [0.0, *filter(math.isfinite, values)]
        ticks = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(min(known), max(known))
        self.ticks = [round(float(tick), 9) + 0.0 for tick in ticks]
        self.upward = upward

    def __call__(self, value: float) -> str:
        return self.span(value, self.ticks[-1] if self.upward else self.ticks[0])

    def span(self, start: float, end: float) -> str:
        """Return the distance between two numbers, as a percentage of the axis."""
        return f"{abs(end - start) / (self.ticks[-1] - self.ticks[0]):.2%}"


class Page:
    """An HTML page that can be saved, or shown in a notebook."""

    def __init__(self, template: str, **values: object) -> None:
        page = _environment().get_template(template).render(**values)
        self.html = page.encode(errors="replace").decode()  # a reply may end in half of a surrogate pair

    def save(self, path: str | Path) -> Path:
        """Write the page to a file."""
        return workspace.write(Path(path).expanduser(), self.html)

    def _repr_html_(self) -> str:
        # Without a base of its own, a link within the frame would lead to the notebook's address.
        framed = self.html.replace("<head>", '<head><base href="about:srcdoc">', 1)
        style = "width: 100%; height: 720px; border: 1px solid #ccc"
        return f'<div><iframe sandbox style="{style}" srcdoc="{html.escape(framed)}"></iframe></div>'
