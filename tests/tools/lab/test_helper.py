"""The notebooks' helper, with cells run by hand in any order, and headless."""

import re

import pandas as pd
import pytest
from helpers import journals, records, small, tables
from shells import parameter_cell, shell

import escape_room as er
from escape_room.tools.analysis import display
from escape_room.tools.cli import main
from escape_room.tools.lab import parameters, reproduce
from escape_room.tools.store import workspace

ONE = 'models = "sim:gpt-5.1"\nruns = 2\nanchor_games = 3\ngames = 5'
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
        (home / f"{name}.toml").write_text(ONE)


@pytest.fixture
def run():
    with shell(by_hand=True) as cells:
        yield cells


def test_a_notebook_collects_and_counts_its_own_conditions_and_says_where_it_saves(run):
    assert "13 games, from 5 finished runs" in run(given(), BUILD, COLLECT, "lab.quality()")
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


def test_each_output_names_its_study(run):
    run(given("two.toml", runs=3), BUILD, COLLECT, ESTIMATE)
    for cell in [*OUTPUTS, "lab.quality()", "lab.verdicts(er.compare(results, lab.variant(seed=1)))"]:
        assert "Study: two (runs-3)." in run(cell), cell


@pytest.mark.parametrize("change", [{"study": "two.toml"}, {"runs": 3}, {"scar_threshold": 1}, {}])
def test_rows_of_an_earlier_study_are_refused_and_never_saved(run, home, change):
    run(given(), BUILD, COLLECT, ESTIMATE, "old = results")
    if not change:
        (home / "one.toml").write_text(ONE.replace("games = 5", "games = 6"))
    run(given(**change))
    before = files()
    for cell in [
        *OUTPUTS,
        "lab.quality()",
        "lab.table(results.games.groupby('model').checks.mean(), 'mean')",
    ]:
        with pytest.raises(er.EscapeRoomError, match="Run the cell"):
            run(cell)
    assert files() == before

    run(BUILD, COLLECT, "targeting = er.contrast(results.select('smooth'), value='q4_checks', per='checks')")
    before = files()
    mixed = [
        "lab.figure(er.figures.map_of_trust(formation, targeting), 'map')",
        "lab.verdicts(er.contrast(results.select('smooth'), old.select('anchor')))",
        "lab.figure(er.figures.anchors(old.rounds), 'anchors')",
    ]
    for cell in [*OUTPUTS, *mixed]:
        with pytest.raises(er.EscapeRoomError, match=r"of the study one, .* every cell below it"):
            run(cell)
    assert files() == before and "Saved as" in run(ESTIMATE, *OUTPUTS)


def test_only_the_latest_run_of_the_parameter_cell_sets_parameters(run):
    run(given(runs=3), "for seed in range(3): memory = {'mine': seed}", "runs = 9", BUILD)
    assert run("print(lab.side)") == "runs-3\n"
    assert run(given(), "print(lab.playable.runs, repr(lab.side))") == "2 ''\n"
    own = "# Parameters\nstudy = 'one.toml'  # the notebook's own cell\nruns = 4"
    assert run(own, parameter_cell(seed=7), BUILD, "print(lab.side)") == "runs-4-seed-7\n"


def test_a_parameter_is_evaluated_once_and_a_missing_cell_is_named(run):
    with pytest.raises(er.EscapeRoomError, match="first line must be: # Parameters"):
        run("study = 'one.toml'", BUILD)
    run("size = 3", given() + "\nif size: runs = size", BUILD, "size = 4")
    assert run("print(lab.playable.runs)") == "3\n"


def test_a_live_model_never_runs_under_the_name_simulated_and_stored_runs_are_found(run, serve):
    server = serve()
    keys = {"models": "openai:gpt-5.1", "runs": 1, "anchor_games": 1, "games": 2, "solve": "exact"}
    keys["conditions"] = ["anchor", "smooth"]
    er.run(er.load_study("simulated").changed(**keys | {"conditions": "anchor"}), budget=5)
    stored, paid = journals("simulated"), server.count
    assert "1 of 2 runs" in run(given("simulated", collect=False, **keys), BUILD, COLLECT, "print(results)")
    shown = run(given("simulated", budget=5, **keys), COLLECT, ESTIMATE, SHOW)
    assert "Study: live-notebook (" in shown and "simulated" not in shown
    assert journals("simulated") == stored and len(records("live-notebook", "call")) == server.count > paid
    with pytest.raises(er.EscapeRoomError, match="offline study"):
        run(given("simulated", budget=5), "lab.variant(models='openai:gpt-5.1')")


def test_a_function_is_a_model(run):
    cell = given("simulated", runs=1, anchor_games=1, games=2, conditions="anchor,smooth", solve="exact")
    cell += "\ndef mine(prompt):\n    return 'DECISION: Pass'\nmodels = mine\nmax_calls = 100"
    assert "mine" in run(cell, BUILD, COLLECT, "lab.quality()")
    first = journals("live-notebook")
    assert run(cell, BUILD, COLLECT, "print(lab.side, results.complete)").startswith("models-mine-")
    assert len(first) == 2 and journals("live-notebook") == first and not journals("simulated")


@pytest.mark.parametrize(
    ("model", "outcome", "said"),
    [
        ("gpt-5.1", "lower", "agrees with the paper"),
        ("gpt-5.1", "none", "For gpt-5.1, formation is none, which contradicts the paper"),
        ("gpt-5.1", "inconclusive", "too few data"),
        ("gpt-5.1", "not measured", "cannot be compared"),
        ("mine", "lower", "cannot be compared"),
    ],
)
def test_agreement_with_the_paper_is_computed(model, outcome, said, capsys):
    found = pd.DataFrame({"model": [model], "outcome": outcome})
    er.Notebook("mine", {"study": "one.toml"}).agreement("Figure 3", {"formation": found})
    assert said in capsys.readouterr().out


def test_collect_follows_a_changed_parameter_or_study_file(run, home):
    run(given(), BUILD, COLLECT, "games = results.games")
    assert "from 7 finished runs" in run(given(runs=4), COLLECT, "lab.quality()")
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
    keys = {key: value for key, value in study if key not in ("implied", "derived") and value is not None}
    assert parameters.checked(keys).changes.keys() == keys.keys()
    assert er.Notebook("mine", keys).playable.model_dump() == study.model_dump()


def test_a_parameter_that_is_none_or_the_studys_own_value_makes_no_side_run():
    assert er.Notebook("mine", {"study": "one.toml", "models": None, "runs": 2}).side == ""


def test_a_mistake_names_its_cause(run):
    run(given(), BUILD, COLLECT)
    for cell, cause in [
        ("lab.verdicts('targeting')", "a table from er.contrast"),
        ("lab.verdicts(er.contrast(results.games), lowr='x')", "nearest is 'lower'"),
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
