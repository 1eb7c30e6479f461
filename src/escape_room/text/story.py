"""Tell a game in words, with all that was hidden from the seats. The words are in templates/story.j2."""

from functools import cache

import jinja2

from ..errors import PACKAGE


@cache
def story() -> jinja2.Template:
    """Return the template, which takes a `game`."""
    text = (PACKAGE / "text/templates/story.j2").read_text(encoding="utf-8")
    return jinja2.Environment(trim_blocks=True).from_string(text)
