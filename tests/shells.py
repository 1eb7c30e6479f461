"""Run notebook cells in an IPython shell inside the test's process, which spares starting a kernel."""

import json
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from helpers import REPOSITORY
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config

from escape_room.tools.figures import theme


def parameter_cell(**values):
    return "\n".join(["# Parameters", *(f"{name} = {value!r}" for name, value in values.items())])


@contextmanager
def shell(by_hand, draw=False):
    """Yield a function that runs cells and returns what they show. Only with `draw` are figures rendered, roughly."""
    ipython = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    ipython.kernel = SimpleNamespace(get_parent=lambda: {"content": {"allow_stdin": by_hand}})
    ipython.display_formatter.active_types = ipython.display_formatter.format_types
    ipython.enable_gui = ipython.showtraceback = lambda *given, **options: None

    def run(*sources):
        with capture_output() as shown:
            for source in sources:
                ipython.run_cell(source, store_history=True).raise_error()
        return shown.stdout + "".join(str(value) for each in shown.outputs for value in each.data.values())

    with ExitStack() as stack:
        stack.callback(InteractiveShell.clear_instance)
        stack.callback(ipython.restore_sys_module_state)
        render = partial(theme.render, dpi=20) if draw else lambda figure, *_: repr(figure).encode()
        stack.enter_context(mock.patch.object(theme, "render", render))
        stack.enter_context(mock.patch.object(theme, "ConstrainedLayoutEngine"))
        yield run


def cells(notebook, kind="code"):
    """Return the cells of a notebook, named by its path or by its name in notebooks/."""
    path = notebook if isinstance(notebook, Path) else REPOSITORY / "notebooks" / f"{notebook}.ipynb"
    found = json.loads(path.read_bytes())["cells"]
    return ["".join(cell["source"]) for cell in found if cell["cell_type"] == kind]


def execute(notebook, draw=False, **values):
    """Run a whole notebook as papermill would, and return what it shows."""
    own, *others = cells(notebook)
    with shell(by_hand=False, draw=draw) as run:
        return run(own, parameter_cell(**values), *others)
