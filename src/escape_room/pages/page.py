"""A page that can be saved, or shown in a notebook."""

import html
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import jinja2

from .. import replies
from ..errors import PACKAGE
from ..store import workspace


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def listed(items: Iterable[object]) -> str:
    """As in "A, B and C"."""
    *most, last = [str(item) for item in items] or [""]
    return f"{', '.join(most)} and {last}" if most else last


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."


def clip(text: object, longest: int | None) -> str:
    whole = str(text)
    if longest is None or len(whole) <= longest:
        return whole
    return f"{whole[:longest]}… [{count(len(whole) - longest, 'more character')}]"


@cache
def _environment() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(PACKAGE / "pages" / "templates")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(
        counted=count,
        listed=listed,
        sentence=sentence,
        clip=clip,
        visible=replies.visible,
        thinking=replies.thinking,
    )
    return environment


class Page:
    def __init__(self, template: str, **values: object) -> None:
        page = _environment().get_template(template).render(**values)
        self.html = page.encode(errors="replace").decode()  # a reply may end in half of a surrogate pair

    def save(self, path: str | Path) -> Path:
        return workspace.write(Path(path).expanduser(), self.html)

    def _repr_html_(self) -> str:
        # Without a base of its own, a link within the frame would lead to the notebook's address.
        framed = self.html.replace("<head>", '<head><base href="about:srcdoc">', 1)
        style = "width: 100%; height: 720px; border: 1px solid #ccc"
        return f'<div><iframe sandbox style="{style}" srcdoc="{html.escape(framed)}"></iframe></div>'
