"""A notebook copied from a release still runs. The copies in release-1/ and release-2/ never change."""

import ast
import json
import os
import shutil

import pytest
from helpers import LOGS, REPOSITORY
from loopback import environment
from public_names import checksum
from test_release_data import unpack
from test_release_names import RELEASES

COPIES = {
    f"{release}/{name}": (REPOSITORY / "tests" / release / "notebooks" / name, released)
    for release, pinned in RELEASES.items()
    for name, released in pinned["notebooks"].items()
}
# Stored studies. The last two notebooks have sections that only a study with designs of its own reaches.
STUDIES = {
    "release-1": "finished",
    "release-2": "offline",
    "release-2/08_mechanism.ipynb": "designs",
    "release-2/09_partners.ipynb": "designs",
}
# Run in the kernel first: figures get a low resolution, and 06_validity few runs and trials.
SMALLER = """
import inspect
from escape_room.validity import coverage, population
from matplotlib.figure import Figure

Figure.savefig = lambda self, *given, save=Figure.savefig, **options: save(self, *given, **options | {"dpi": 30})
coverage.TRIALS = 50
population.__defaults__ = tuple(
    {"runs": 20, "anchor_games": 100}.get(name, each.default)
    for name, each in inspect.signature(population).parameters.items()
    if each.default is not each.empty and each.kind is each.POSITIONAL_OR_KEYWORD
)
"""


@pytest.mark.parametrize("copy", COPIES)
def test_a_copy_is_as_released_and_finds_all_that_it_imports(copy):
    path, released = COPIES[copy]
    assert checksum(path) == released, "mend the package, and leave the copy as it was released"
    cells = [cell for cell in json.loads(path.read_bytes())["cells"] if cell["cell_type"] == "code"]
    nodes = list(ast.walk(ast.parse("\n".join("".join(cell["source"]) for cell in cells))))
    imported = {}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom) and "escape_room" in ast.unparse(node):
            exec(ast.unparse(node), {}, imported)
    reassigned = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    used = {ast.unparse(node) for node in nodes if isinstance(node, ast.Attribute)}
    used = [name for name in used if name.split(".")[0] in imported.keys() - reassigned and "(" not in name]
    assert "er.Notebook" in used
    for name in used:
        eval(name, {}, imported)


@pytest.fixture(scope="module")
def kernel():
    """One kernel for all the copies, since starting one takes longer than most of them do."""
    from jupyter_client import KernelManager

    manager = KernelManager(kernel_name="python3")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("ESCAPE_ROOM")]:
            patch.delenv(name)
        patch.setenv("JUPYTER_PREFER_ENV_PATH", "1")
        manager.start_kernel(extra_arguments=["--HistoryManager.hist_file=:memory:"])
    try:
        execute(manager, SMALLER)
        yield manager
    finally:
        manager.shutdown_kernel(now=True)


def execute(kernel, code):
    client = kernel.blocking_client()
    client.start_channels()
    try:
        client.wait_for_ready(timeout=300)
        reply = client.execute(code, store_history=False, reply=True, timeout=300)["content"]
        assert reply["status"] == "ok", reply
    finally:
        client.stop_channels()


@pytest.mark.slow
@pytest.mark.parametrize("copy", COPIES)
def test_a_copied_notebook_still_runs(kernel, serve, home, request, copy):
    import papermill

    release = copy.partition("/")[0]
    study, server = STUDIES.get(copy, STUDIES[release]), unpack(release, home, serve())
    if (
        copy.endswith("08_mechanism.ipynb") and LOGS.is_dir()
    ):  # one of its sections reads the published replies
        shutil.copytree(request.getfixturevalue("published_folder"), home / "data" / "raw" / "published")
    variables = environment(server.url) | {"ESCAPE_ROOM_HOME": str(home)}
    execute(
        kernel, f"import os; os.chdir({str(home)!r}); os.environ.update({variables}); get_ipython().reset()"
    )

    options = {"km": kernel, "progress_bar": False, "request_save_on_cell_execute": False}
    papermill.execute_notebook(COPIES[copy][0], "out.ipynb", {"study": f"{study}.toml"}, **options)
    assert list((home / "figures" / study).glob("*.png")) and server.count == 0
