"""The notebooks' helper, with cells run in any order in an IPython shell."""

import pytest
from helpers import command, journals, tables
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config

import escape_room as er
from escape_room.cli import main
from escape_room.lab import reproduce
from escape_room.store import workspace

BUILD = "import escape_room as er\nlab = er.Notebook('mine', globals())"
COLLECT = "results = lab.collect(['anchor', 'smooth'])"
ESTIMATE = "smooth = results.select('smooth')\nformation = er.contrast(smooth, results.select('anchor'))"
SHOW = "lab.verdicts(formation, 'formation')"


def parameters(study="one.toml", **values):
    return "\n".join(["# Parameters", *(f"{k} = {v!r}" for k, v in ({"study": study} | values).items())])


@pytest.fixture
def run(home):
    """Run cells, raise what the last one raises, and return what it shows."""
    for name in ("one", "two"):
        (home / f"{name}.toml").write_text('models = "sim:gpt-5.1"\nruns = 2\nanchor_games = 3\ngames = 5')
    shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))

    def cells(*sources):
        for source in sources:
            with capture_output() as shown:
                done = shell.run_cell(source, store_history=True)
            done.raise_error()
        return shown.stdout + "".join(str(each.data) for each in shown.outputs)

    yield cells
    InteractiveShell.clear_instance()


def test_a_notebook_collects_and_counts_its_own_conditions_and_says_where_it_saves(run):
    assert "5 of 5 runs finished" in run(parameters(), BUILD, COLLECT, "lab.quality()")
    assert len(journals("one")) == 5
    assert "data/processed/one/contrasts/formation.csv" in run(ESTIMATE, SHOW)


def test_collect_follows_a_changed_parameter_or_study_file(run, home):
    run(parameters(), BUILD, COLLECT)
    standard = tables("one")
    assert "7 of 7" in run(parameters(runs=4), COLLECT, "lab.quality()") and tables("one") == standard
    (home / "one.toml").write_text('models = "sim:truster"')
    assert "sim:truster" in run(COLLECT, "lab.quality()")


@pytest.mark.parametrize("changed", [parameters("two.toml"), parameters(pad=True), parameters(runs=3)])
@pytest.mark.parametrize(
    "between", [[], [BUILD], [COLLECT], [BUILD, COLLECT], [COLLECT, "copy = formation.copy()"]]
)
def test_no_order_of_cells_shows_or_saves_a_stale_result(run, changed, between):
    run(parameters(), BUILD, COLLECT, ESTIMATE, "copy = formation", changed, *between)
    before = sorted(workspace.root().rglob("*"))
    for cell in (SHOW, "lab.table(copy, 'mine')", "lab.figure(er.figures.contrasts(formation, 'x'), 'x')"):
        with pytest.raises(er.EscapeRoomError, match="from its Collect cell"):
            run(cell)
    assert sorted(workspace.root().rglob("*")) == before
    assert "Saved as" in run(COLLECT, ESTIMATE, SHOW)


def test_running_cells_again_raises_no_false_alarm(run):
    loop = "for model, own in smooth.groupby('model'):\n    lab.table(own.head(1))"
    run(parameters(), BUILD, COLLECT, ESTIMATE, loop, "games = results.games")
    assert "Saved as" in run(parameters(concurrency=2), COLLECT, SHOW)
    run(parameters(runs=3), COLLECT, ESTIMATE)
    assert "sim:gpt-5.1" in run(loop)


def test_the_helper_may_be_built_in_the_cell_that_collects(run):
    run(parameters(), f"{BUILD}\n{COLLECT}", parameters(runs=3))
    assert "Saved as" in run(COLLECT, ESTIMATE, SHOW)


def test_a_variant_that_a_function_collects_is_followed_too(run):
    define = "def dear():\n    return lab.variant(cost=2, conditions='smooth')"
    assert "sim:gpt-5.1" in run(parameters(), BUILD, define, "priced = dear()", "lab.table(priced.cells)")
    with pytest.raises(er.EscapeRoomError, match="`priced` came from earlier results"):
        run(parameters(runs=3), "other = dear()", "lab.table(priced.cells)")


def test_a_pivot_table_keeps_its_index_and_an_axes_is_a_figure(run):
    pivot = "results.select().pivot_table(index='model', columns='condition', values=['checks', 'score'])"
    assert "sim:gpt-5.1" in run(parameters(), BUILD, COLLECT, f"lab.table({pivot}, 'pivot')")
    assert tables("one")["pivot.csv"].startswith("model,checks anchor,checks smooth,")
    run("import matplotlib; matplotlib.use('agg')", "lab.figure(results.games.checks.plot(), 'mine')")
    assert (workspace.figures("one") / "mine.pdf").exists()


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("lab.verdicts('targetting')", "nearest is 'targeting'"),
        ("lab.collect(['smoth'])", "nearest is 'smooth'"),
        ("lab.figure(results.cells, 'x')", "Figure or Axes"),
        ("lab.table(results.cells, 'cells')", "standard table"),
        ("lab.table(3)", "DataFrame"),
        (parameters(None), "study: Name one study"),
        (parameters(2026), "Unknown study '2026'"),
        (parameters("simulated", models="gpt-5.1"), "did you mean 'sim:gpt-5.1'"),
    ],
)
def test_a_mistake_names_its_cause(run, cell, cause):
    run(parameters(), BUILD, COLLECT)
    with pytest.raises(er.EscapeRoomError, match=cause):
        run(cell, BUILD)


def test_a_released_notebook_that_names_no_conditions_pays_for_no_more_than_it_did(run):
    run(parameters(), BUILD.replace("mine", "02_smooth"), "lab.collect()")
    assert len(journals("one")) == 5


def test_memory_none_is_never_silently_the_window():
    done = command("reproduce", "02_smooth", "--params", "memory=None")
    assert done.returncode == 2 and "memory=none" in done.stderr


def test_without_papermill_reproduce_says_so_first(monkeypatch, capsys):
    monkeypatch.setattr(reproduce.importlib.util, "find_spec", lambda name: name != "papermill")
    assert main(["reproduce"]) == 2
    assert "needs papermill" in capsys.readouterr().err and not journals("simulated")
