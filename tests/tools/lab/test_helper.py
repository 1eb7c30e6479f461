"""The notebooks' helper, with cells run by hand in any order, and headless."""

import re

import pandas as pd
import pytest
from helpers import journals, small, tables
from shells import parameter_cell, shell

import escape_room as er
from escape_room.tools.cli import main
from escape_room.tools.lab import display, parameters, reproduce
from escape_room.tools.store import workspace

BUILD = "import escape_room as er\nlab = er.Notebook('mine', globals())"
COLLECT = "results = lab.collect(['anchor', 'smooth'])"
ESTIMATE = "smooth = results.select('smooth')\nformation = er.contrast(smooth, results.select('anchor'))"
SHOW = "lab.verdicts(formation, 'formation')"
DRAW = "figure = er.figures.contrasts(formation, 'x')\nlab.figure(figure, 'x')\nprint(figure.texts[-1].get_text())"
OUTPUTS = [SHOW, DRAW, "lab.table(smooth.head(1), 'mine')", "lab.conclude(formation.copy(), 'It falls.')"]


def given(study="one.toml", **values):
    return parameter_cell(study=study, **values)


def files():
    found = [*workspace.root().glob("data/processed/**/*"), *workspace.root().glob("figures/**/*")]
    return {path: path.read_bytes() for path in found if path.is_file()}


@pytest.fixture(autouse=True)
def studies(home, monkeypatch):
    """Write two studies. Of the standard tables, which are slow to compute, two stand for all."""
    monkeypatch.setattr("escape_room.tools.analysis.results.TABLES", ("quality", "runs"))
    for name in ("one", "two"):
        (home / f"{name}.toml").write_text('models = "sim:gpt-5.1"\nruns = 2\nanchor_games = 3\ngames = 5')


@pytest.fixture
def run():
    with shell(by_hand=True) as cells:
        yield cells


def test_a_notebook_collects_and_counts_its_own_conditions_and_says_where_it_saves(run):
    assert "5 of 5 runs finished" in run(given(), BUILD, COLLECT, "lab.quality()")
    assert len(journals("one")) == 5
    assert "data/processed/one/draft/contrasts/formation.csv" in run(ESTIMATE, SHOW)


def test_only_a_headless_execution_with_the_standard_analysis_changes_the_standard_files():
    whole = [BUILD, COLLECT, ESTIMATE, *OUTPUTS]
    with shell(by_hand=False) as run:
        run(given(), *whole)
    assert {"runs.csv", "mine.csv"} <= tables("one").keys() and (workspace.figures("one") / "x.png").exists()
    for by_hand, values, folder in [
        (True, {}, "draft"),
        (True, {"runs": 3}, "draft/side/runs-3"),
        (False, {"pad": True}, "side/pad-True"),
        (False, {"scar_threshold": 2}, "side/scar_threshold-2.0"),
    ]:
        before = files()
        with shell(by_hand) as run:
            run(given(**values), *whole)
        changed = {path.parent for path, content in files().items() if before.get(path) != content}
        own = workspace.processed("one") / folder
        assert changed == {own, own / "contrasts", workspace.figures("one") / folder}


def test_run_and_save_write_the_standard_files_from_a_notebook_too(run):
    run(given(), BUILD, "er.save(er.run(er.load_study(study).changed(conditions='anchor')).runs, 'my.csv')")
    assert "runs.csv" in tables("one") and (workspace.root() / "my.csv").exists()


def test_each_output_names_the_study_of_its_rows_whatever_was_collected_since(run):
    run(given(), BUILD, COLLECT, ESTIMATE, "old = results", given("two.toml", runs=3), BUILD, COLLECT)
    for cell in [*OUTPUTS, "lab.conclude(er.contrast(old.select('smooth')), 'Late')", "lab.table(old.cells)"]:
        assert "Study: one." in run(cell), cell
    run(ESTIMATE)
    for cell in [*OUTPUTS, "lab.quality()"]:
        assert "Study: two (runs-3)." in run(cell), cell
    assert "Study: two (runs-3) and one." in run("lab.verdicts(er.compare(results, old))")
    assert "Study: two (runs-3)." in run("lab.verdicts(er.compare(results, lab.variant(seed=1)))")


def test_collect_follows_a_changed_parameter_or_study_file(run, home):
    run(given(), BUILD, COLLECT, "games = results.games")
    assert "7 of 7" in run(given(runs=4), COLLECT, "lab.quality()")
    (home / "one.toml").write_text('models = "sim:truster"\nanchor_games = 2')
    assert "sim:truster" in run(COLLECT, "lab.quality()")


def test_a_pivot_table_keeps_its_index_and_an_axes_is_a_figure_with_no_borrowed_source(run):
    pivot = "results.select().pivot_table(index='model', columns='condition', values=['checks', 'score'])"
    assert "sim:gpt-5.1" in run(given(), BUILD, COLLECT, f"lab.table({pivot}, 'pivot')")
    assert tables("one") == {}
    saved = workspace.processed("one") / "draft" / "pivot.csv"
    assert saved.read_text().startswith("model,checks anchor,checks smooth,")
    plot = "import matplotlib, pandas; matplotlib.use('agg'); ax = pandas.Series([1, 2]).plot()"
    assert "Source" not in run(plot, "lab.figure(ax, 'mine'); print(ax.figure.texts)")
    assert (workspace.figures("one") / "draft" / "mine.pdf").exists()


def test_verdicts_head_their_sides_and_a_conclusion_words_each_outcome(run):
    run(given(models="sim:checker"), BUILD, COLLECT, ESTIMATE)
    shown = run("lab.verdicts(formation, first='with memory', second='without')")
    assert ">with memory</th>" in shown and ">without</th>" in shown and ">first" not in shown
    assert "in smooth" in run(SHOW)
    said = run("lab.conclude(formation.assign(outcome='lower'), 'Does it trust?', lower='yes')")
    assert said.startswith("Does it trust? [Study: one") and said.endswith(
        "simulated.]\n  Yes: sim:checker.\n"
    )


def test_a_table_is_one_escaped_table_without_the_columns_that_say_nothing():
    rows = pd.DataFrame(
        {"<b>": ["<i>", None], "p": [0.0001, -0.0001], "empty": "", "source": "live", "valid": True}
    )
    html = display.as_html(rows, "<u>")
    assert html.count("<table") == 1 and html.count("<th ") == 2 and not re.search("<[biu]>", html)
    assert "&lt;0.001" in html and ">0.000<" in html


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("memory_chars", "900,1000", [900, 1000]),
        ("briefing", "Mistakes happen, at times.", "Mistakes happen, at times."),
        ("briefing", '["", "Take care"]', ["", "Take care"]),
        ("conditions", "anchor,smooth", ["anchor", "smooth"]),
        ("schedules", "{ late = [4] }", {"late": [4]}),
        ("prompt", "[plain, wary]", ["plain", "wary"]),
        ("retries", "2", 2),
    ],
)
def test_a_study_key_is_a_parameter_as_text_or_as_a_value_though_its_name_is_reused(key, text, value):
    expected = er.load_study("one.toml").changed(**{key: value})
    assert er.Notebook("mine", {"study": "one.toml", key: text}).playable == expected
    with shell(by_hand=False) as run:
        run(given(**{key: value}), parameter_cell(budget=1), BUILD)
        reused = f"{key} = 'a variable of the notebook'"
        assert run(reused, "print(repr(lab.playable))") == f"{expected!r}\n"


def test_every_study_key_is_a_parameter():
    study = small("sim:checker", schedules={"late": [2]}, briefing="Take care")
    assert parameters.checked(dict(study)).changes.keys() == {
        key for key, value in study if value is not None
    }
    assert er.Notebook("mine", dict(study)).playable == study


def test_a_mistake_names_its_cause(run):
    run(given(), BUILD, COLLECT)
    for cell, cause in [
        ("lab.verdicts('targetting')", "nearest is 'targeting'"),
        ("lab.collect(['smoth'])", "nearest is 'smooth'"),
        ("lab.figure(results.cells, 'x')", "Figure or Axes"),
        ("lab.table(results.cells, 'cells')", "standard table"),
        ("lab.table(3)", "DataFrame"),
        (given(None), "study: None does not name a study"),
        (given(2026), "Unknown study '2026'"),
        (given(breifing="x"), "nearest is 'briefing'"),
        (given("simulated", models="gpt-5.1"), "did you mean 'sim:gpt-5.1'"),
    ]:
        with pytest.raises(er.EscapeRoomError, match=cause):
            run(cell, BUILD)


def test_memory_none_is_never_silently_the_window(capsys):
    assert main(["reproduce", "02_smooth", "--params", "memory=None"]) == 2
    assert "memory=none" in capsys.readouterr().err


def test_without_papermill_reproduce_says_so_first(monkeypatch, capsys):
    monkeypatch.setattr(reproduce.importlib.util, "find_spec", lambda name: name != "papermill")
    assert main(["reproduce"]) == 2
    assert "needs papermill" in capsys.readouterr().err and not journals("simulated")
