"""Read a page as its reader would."""

import html
import re


def words(page):
    """A page's text, on one line."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", page.partition("<body>")[2] or page)).split())


def opening(report):
    """A report's first sentences, as the terminal shows them."""
    return " ".join(repr(report).split("\n\n")[0].split())


def card(report, effect):
    return words(report.html.split(f'data-effect="{effect}">')[1].split("</div>")[0])
