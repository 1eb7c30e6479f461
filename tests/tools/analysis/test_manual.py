"""The examples of docs/analyse.md, pasted in a notebook."""

import re
import shutil

import pytest
from helpers import REPOSITORY

from escape_room.tools.store import workspace


@pytest.mark.slow
def test_every_figure_of_the_page_shows_itself(published_folder):
    shutil.copytree(published_folder, workspace.raw("published"))
    page = (REPOSITORY / "docs" / "analyse.md").read_text(encoding="utf-8")
    names = {}
    pictures = 0
    for example in re.findall(r"```python\n(.*?)```", page, re.S):
        if "er.figures." in example:
            *before, last = example.splitlines()  # a cell shows the value of its last line
            exec("\n".join(before), names)
            picture, _ = eval(last, names)._repr_png_()
            pictures += picture.startswith(b"\x89PNG")
        else:
            exec(example, names)
    assert pictures == 4
