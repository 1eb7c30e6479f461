"""The notebooks in the real JupyterLab, driven in Chromium at a window of 1280 px."""

import json
import os
import re
import shutil
import subprocess
import sys

import nbformat
import pytest
from helpers import BROWSER, REPOSITORY, own_server, records, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not BROWSER, reason="no Chromium on the PATH")]
PATIENCE = 300_000  # milliseconds


@pytest.fixture
def open_notebook(home, tmp_path):
    """Start JupyterLab on a copy of the notebooks, and give a function that opens one."""
    from playwright.sync_api import sync_playwright

    shutil.copytree(REPOSITORY / "notebooks", home / "notebooks")
    settings = tmp_path / "settings" / "@jupyterlab" / "notebook-extension" / "tracker.jupyterlab-settings"
    settings.parent.mkdir(parents=True)
    settings.write_text(json.dumps({"windowingMode": "none"}))  # so that cells out of sight are laid out too
    folders = {
        "JUPYTER_RUNTIME_DIR": "runtime",
        "JUPYTERLAB_SETTINGS_DIR": "settings",
        "JUPYTERLAB_WORKSPACES_DIR": "w",
    }
    environment = os.environ | {name: str(tmp_path / folder) for name, folder in folders.items()}
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"]
    options += ["--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    options += ["--LabApp.extension_manager=readonly"]
    command = [sys.executable, "-m", "jupyterlab", *options]
    with subprocess.Popen(command, env=environment | {"JUPYTER_PREFER_ENV_PATH": "1"}) as server:
        try:
            wait_until(lambda: list((tmp_path / "runtime").glob("jpserver-*-open.html")))
            about = json.loads(next((tmp_path / "runtime").glob("jpserver-*.json")).read_text())
            with sync_playwright() as playwright:
                page = playwright.chromium.launch(executable_path=BROWSER).new_page(
                    viewport={"width": 1280, "height": 900}
                )
                page.set_default_timeout(PATIENCE)

                def opened(name):
                    page.goto(f"{about['url']}lab/tree/notebooks/{name}.ipynb?reset&token={about['token']}")
                    page.wait_for_function(
                        "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus == 'idle'"
                    )
                    return Lab(page)

                yield opened
        finally:
            server.terminate()


class Lab:
    def __init__(self, page):
        self.page = page

    def do(self, command):
        self.page.evaluate("name => jupyterapp.commands.execute(name).then(() => null, () => null)", command)

    def choose(self, text, replacement=None):
        """Make the code cell that holds this text the active one, and edit it."""
        self.page.evaluate(
            """([text, replacement]) => {
                const notebook = jupyterapp.shell.currentWidget.content;
                const source = cell => cell.model.sharedModel.getSource();
                const holds = cell => cell.model.type == 'code' && source(cell).includes(text);
                const index = notebook.widgets.findIndex(holds);
                notebook.deselectAll();
                notebook.activeCellIndex = index;
                const cell = notebook.widgets[index];
                if (replacement) cell.model.sharedModel.setSource(source(cell).replace(text, replacement));
            }""",
            [text, replacement],
        )

    def run(self, text, replacement=None):
        self.choose(text, replacement)
        self.do("notebook:run-cell")
        return self.shown()

    def shown(self):
        return self.page.inner_text(".jp-Cell.jp-mod-active .jp-OutputArea")

    def too_wide(self):
        return self.page.evaluate(
            """[...document.querySelectorAll('.jp-OutputArea-output')]
                .filter(output => output.scrollWidth > output.clientWidth + 1).map(output => output.innerText)"""
        )

    def lines_by_word(self):
        """Each word in the output's tables, and the number of lines that it takes."""
        return self.page.evaluate(
            """[...document.querySelectorAll('.jp-OutputArea-output :is(th, td)')]
                .flatMap(cell => [...cell.childNodes].filter(node => node.nodeType == Node.TEXT_NODE))
                .flatMap(text => [...text.data.matchAll(/[a-z]+/gi)].map(word => {
                    const range = new Range();
                    range.setStart(text, word.index);
                    range.setEnd(text, word.index + word[0].length);
                    return [word[0], range.getClientRects().length];
                }))"""
        )


def test_a_session_by_hand(open_notebook, home, serve):
    """The steps share one JupyterLab, which takes longer to start than they do."""
    lab = open_notebook("02_smooth")
    assert_our_figure_shows_once(lab)
    assert_run_all_writes_drafts(lab, home)
    assert_no_word_of_a_table_is_broken_in_a_narrow_window(lab)
    assert_an_interrupt_is_one_line_and_loses_no_call(lab, serve(delay=0.2, hosted=False))


def assert_our_figure_shows_once(lab):
    draw = "er.figures.contrasts(er.contrast(er.play('sim:gpt-5.1', games=2).games))"
    cell = "import escape_room as er"
    lab.run("# Parameters")
    for before in ("", "import matplotlib.pyplot as plt; plt.close(plt.figure())"):
        lab.page.evaluate(
            "text => jupyterapp.shell.currentWidget.content.model.sharedModel.insertCell(0, "
            "{cell_type: 'code', source: text}) && null",
            f"# a new cell\n{cell}\n{before}\n{draw}",
        )
        lab.run("# a new cell")
        assert lab.page.locator(".jp-Cell.jp-mod-active .jp-OutputArea img").count() == 1


def assert_run_all_writes_drafts(lab, home):
    lab.do("notebook:run-all-cells")
    text = lab.page.inner_text(".jp-Notebook")
    assert "from 330 finished runs" in text and "Saved as figures/simulated/draft/formation.png" in text
    assert "Checking falls for" in text and not lab.too_wide()
    for folder in ("figures", "data/processed"):
        assert [path.name for path in (home / folder / "simulated").iterdir()] == ["draft"]

    lab.run("runs = None", "runs = 3")
    lab.run("lab.collect(")
    assert "These rows are of the study simulated," in lab.run("Checking falls for")
    assert "Study: simulated (runs-3). " in lab.run("formation = er.contrast")
    lab.run("formation_effect")
    lab.page.get_by_text("figures/simulated/draft/side/runs-3/formation_effect.png").wait_for(timeout=60_000)


def assert_no_word_of_a_table_is_broken_in_a_narrow_window(lab):
    table = "er.contrast(er.play('sim:gpt-5.1', games=2).games).assign(misclassifications=1)"
    lab.run("# a new cell", f"import escape_room as er\ndisplay({table})")
    usual = lab.page.viewport_size
    lab.page.set_viewport_size({"width": 700, "height": 900})
    lab.page.wait_for_function("document.querySelector('.jp-Notebook').clientWidth < 700")
    words = lab.lines_by_word()
    assert "misclassifications" in dict(words)
    assert [word for word, lines in words if lines > 1] == []
    lab.page.set_viewport_size(usual)


def assert_an_interrupt_is_one_line_and_loses_no_call(lab, server):
    measure = (
        f"import escape_room as er; er.measure({own_server(server)}, runs=1, anchor_games=2, name='k').path"
    )
    lab.choose("lab.quality()", measure + "\nprint('done')")
    lab.page.evaluate("void jupyterapp.commands.execute('notebook:run-cell')")
    wait_until(lambda: server.answered > 20)
    lab.do("notebook:interrupt-kernel")
    error = lab.page.wait_for_selector(".jp-mod-active .jp-OutputArea-output:has-text('run this cell again')")
    assert (
        not re.search("Traceback|File ", lab.shown()) and error.inner_text().count("run this cell again") == 1
    )
    server.delay = 0
    assert "done" in lab.run("er.measure") and len(records("k", "call")) == server.count


def test_a_volunteer_plays_past_25_answers_and_across_a_reload(open_notebook, home):
    from playwright.sync_api import expect

    cell = "import escape_room as er\ner.measure('human', solve='exact', runs=2, anchor_games=2, name='v')"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell)])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, home / "notebooks" / "play.ipynb")
    lab = open_notebook("play")
    page, box = lab.page, lab.page.locator(".jp-Stdin-input")

    def answer(line):
        """Type without a click, and return the one screen that follows, which must be in sight with its box."""
        asked = box.element_handle()
        page.keyboard.type(f"{line}\n")
        page.wait_for_function("box => !box.isConnected", arg=asked)
        expect(box).to_be_focused(timeout=60_000)
        expect(page.locator(".jp-OutputArea")).to_be_in_viewport(ratio=1)
        assert lab.shown().count("ESCAPE ROOM") == 1 and not lab.too_wide()
        return lab.shown()

    def start():
        lab.choose("er.measure")
        page.evaluate("void jupyterapp.commands.execute('notebook:run-cell')")
        box.wait_for()
        assert "THE RULES" in lab.shown()
        return answer("")

    start()
    for line in ["v4", "pass", "volunteer q4-d"] * 10:
        screen = answer(line)
    assert len(records("v", "call")) == 30 and "Kernel > Interrupt Kernel" in screen

    page.reload()
    page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel")
    page.get_by_role("menuitem", name="Kernel").click()
    page.get_by_text("Interrupt Kernel", exact=True).click()
    again = start()
    assert again.splitlines()[0] == screen.splitlines()[0] and len(records("v", "call")) == 30
    page.keyboard.type("stop\n")
    page.wait_for_selector(".jp-OutputArea-executeResult", state="attached")
    assert "run this cell again" in lab.shown() and not re.search("smooth|strike|script", lab.shown())
    assert not page.locator(".jp-OutputArea iframe").count()
