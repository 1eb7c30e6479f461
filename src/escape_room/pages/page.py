"""A page that can be saved, or shown in a notebook."""

import html
from functools import cache
from pathlib import Path

import jinja2

from ..store import workspace


@cache
def _environment() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(workspace.PACKAGE / "pages" / "templates")
    return jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )


class Page:
    def __init__(self, template: str, **values: object) -> None:
        self.html = _environment().get_template(template).render(**values)

    def save(self, path: str | Path) -> Path:
        return workspace.write(Path(path).expanduser(), self.html)

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 720px; border: 1px solid #ccc"
        return f'<div><iframe sandbox style="{style}" srcdoc="{html.escape(self.html)}"></iframe></div>'
