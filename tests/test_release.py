"""The notebooks of a release still run. The copies in release-1/ and release-2/ never change."""

import pytest
from helpers import REPOSITORY, papermill
from test_release_data import unpack

NOTEBOOKS = sorted((REPOSITORY / "tests" / "release-1" / "notebooks").glob("*.ipynb"))


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_copied_notebook_still_runs(serve, home, path):
    unpack("release-1", home, serve())
    done = papermill(path, "-p", "study", "finished.toml")
    assert done.returncode == 0, done.stderr
    assert list((home / "figures" / "finished").glob("*.png"))
