"""The notebooks: their text, and their execution through `reproduce`, in kernels or in this process."""

import ast
import html
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from collections import Counter

import pandas as pd
import pytest
from helpers import COMMAND, REPOSITORY, journals, papermill, records, tables, wait_until
from loopback import flaky
from shells import cells, execute, parameter_cell, shell

import escape_room as er
from escape_room.tools.analysis.effects import EFFECTS, LEVELS
from escape_room.tools.cli import main
from escape_room.tools.lab import parameters, reproduce
from escape_room.tools.store import workspace

NOTEBOOKS = sorted((REPOSITORY / "notebooks").glob("*.ipynb"))
FIGURES = {"figure1_anchor", "formation", "figure2_one_strike", "figure3_map", "breakage", "figure4_recovery"}
FIGURES |= {
    "clustered_vs_spread",
    "scars",
    "recovery_speed",
    "scores",
    "deaths",
    "regret",
    "coins",
    "excess_checks",
    "one_failure",
    "stakes",
    "exposure",
    "checking_and_risk",
    "profile",
}
MAKE = ["make", "-s", "-C", REPOSITORY, f'PY="{sys.executable}"', "BASE="]


def figures(study):
    found = [{path.stem for path in workspace.figures(study).glob(f"*.{form}")} for form in ("png", "pdf")]
    assert found[0] == found[1]
    return found[0]


def make(*arguments):
    return subprocess.run([*MAKE, *arguments], capture_output=True, text=True)


def assert_the_contrasts_are_the_standard_effects(study):
    effects = pd.read_csv(workspace.processed(study) / "effects.csv")
    ours = pd.concat(map(pd.read_csv, (workspace.processed(study) / "contrasts").glob("*.csv")))
    columns = [
        "first",
        "second",
        "value",
        "jk_lo",
        "jk_hi",
        "bootstrap_lo",
        "bootstrap_hi",
        "p",
        "p_holm",
        "outcome",
    ]
    ours, effects = (table.set_index(["effect", "model"]).sort_index()[columns] for table in (ours, effects))
    ours = ours[ours.index.isin(effects.index)]  # the notebooks may test more
    assert set(ours.index.get_level_values("effect")) >= set(EFFECTS) - {*LEVELS, "spillover"}
    pd.testing.assert_frame_equal(ours, effects.loc[ours.index], check_index_type=False, check_dtype=False)


@pytest.fixture
def in_process(monkeypatch):
    """Let `reproduce` run its notebooks in this process, and render no figure."""

    def execute_all(jobs):
        return "INCOMPLETE" not in "".join(execute(path, **values) for path, _, values in jobs)

    monkeypatch.setattr(reproduce, "_execute_all", execute_all)


@pytest.fixture
def small_simulations(monkeypatch):
    whole = er.validity.population  # of the six stand-ins' large populations, one stands for all
    monkeypatch.setattr(er.validity, "population", lambda models, *a, **k: whole(models[:1], *a, **k))
    monkeypatch.setattr(er.validity.coverage, "TRIALS", 200)


@pytest.fixture
def edit(home, monkeypatch):
    """Edit a copy of the notebooks, which `escape-room reproduce` then runs in their place."""
    monkeypatch.setattr(reproduce, "FOLDER", shutil.copytree(REPOSITORY / "notebooks", home / "notebooks"))
    (home / "s.toml").write_text('models = "sim:gpt-5.1"\nruns = 4\nanchor_games = 5\ngames = 8')

    def replace(name, old, new):
        path = home / "notebooks" / f"{name}.ipynb"
        assert path.read_text().count(old) == 1
        path.write_text(path.read_text().replace(old, new))

    return replace


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_uses_public_names_only(path):
    for node in ast.walk(ast.parse("\n".join(cells(path)))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert "escape_room" not in ast.unparse(node) or ast.unparse(node) == "import escape_room as er"
        if isinstance(node, ast.Attribute):
            assert not node.attr.startswith("_")
            if (owner := ast.unparse(node.value)) in ("er", "er.figures", "er.validity", "er.paper"):
                assert node.attr in eval(owner).__all__


def test_each_has_a_short_parameter_cell_with_the_real_defaults_and_no_output():
    for path in NOTEBOOKS:
        every = json.loads(path.read_bytes())["cells"]
        assert not any(cell.get("outputs") for cell in every)
        (source,) = ["".join(c["source"]) for c in every if "parameters" in c["metadata"].get("tags", ())]
        exec(source, {}, shown := {})
        assert source == cells(path)[0] and source.startswith(parameters.MARK) and 0 < len(shown) <= 6
        assert all(getattr(parameters.checked({}), name) == value for name, value in shown.items())


def test_no_paragraph_is_repeated_throughout_the_notebooks():
    texts = [text for path in NOTEBOOKS for cell in cells(path, "markdown") for text in cell.split("\n\n")]
    assert max(Counter(text for text in texts if len(text) > 150).values()) <= 2


def unless_quick(path):
    return pytest.param(path, id=path.stem, marks=() if path.stem == "04_recovery" else pytest.mark.slow)


@pytest.mark.parametrize("path", list(map(unless_quick, NOTEBOOKS)))
def test_a_notebook_runs_twice_in_one_kernel_and_shows_the_same(path, small_simulations):
    own, *others = cells(path)
    own += "\nmodels = 'sim:gpt-5.1'\nruns = 2\nanchor_games = 2\ngames = 6"
    with shell(by_hand=True) as run:
        first, second = ([run(cell) for cell in (own, *others)] for _ in range(2))
    # What is said of the runs that are left to play differs, and what is concluded must not.
    findings = [
        [re.sub("Nothing was played.*\n", "", shown) for shown in each if "Source: " in shown]
        for each in (first, second)
    ]
    assert findings[0] and findings[0] == findings[1]


@pytest.mark.slow
@pytest.mark.parametrize("name", reproduce.PAPER)
def test_with_another_study_and_skipped_cells_no_row_of_the_first_is_saved(home, name):
    for study, model in {"first": "sim:gpt-5.1", "second": "sim:checker"}.items():
        (home / f"{study}.toml").write_text(f'models = "{model}"\nruns = 2\nanchor_games = 2\ngames = 6')
    _, *others = cells(name)
    (collect,) = [cell for cell in others if "lab.collect(" in cell]
    refused = 0
    with shell(by_hand=True) as run:
        run(parameter_cell(study="first.toml"), *others, parameter_cell(study="second.toml"), collect)
        for cell in reversed(others[others.index(collect) + 1 :]):
            try:
                assert "Study: first" not in run(cell)
            except (er.EscapeRoomError, KeyError):  # a cell may also fail to find the first study's model
                refused += 1
    saved = [path.read_text() for path in workspace.processed("second").rglob("*.csv")]
    assert refused and not any("sim:gpt-5.1" in text for text in saved)


@pytest.mark.slow
def test_the_papers_notebooks_follow_a_larger_table_with_a_twin(home, in_process):
    keys = 'models = ["sim:targeter", "sim:checker"]\nseats = 6\nscripted = 2\nruns = 2\nanchor_games = 2'
    (home / "s.toml").write_text(f"{keys}\ngames = 6")
    assert main(["reproduce", "--study", "s.toml"]) == 0 and figures("s") >= FIGURES
    assert not pd.read_csv(workspace.processed("s") / "contrasts" / "scan-start.csv").value.count()


@pytest.mark.slow
def test_forgetting_is_not_shown_as_forgiving_and_the_conclusion_follows_an_edited_cell(home, edit):
    models = 'models = ["sim:targeter", "sim:forgiver", "sim:idler"]'
    (home / "s.toml").write_text(f'{models}\nconditions = ["smooth", "1-strike"]\nruns = 30')
    shown = execute("04_recovery", study="s.toml")
    assert "It only forgets: sim:targeter." in shown and "It forgives: sim:forgiver." in shown
    assert "there is no answer: sim:idler." in shown

    edit("04_recovery", "between(3, side.model.map(reach).astype(float))", "between(9, 11)")
    assert "It forgives: sim:targeter, sim:forgiver." in execute(
        reproduce.FOLDER / "04_recovery.ipynb", study="s.toml"
    )


def test_a_side_runs_effects_follow_its_scar_threshold(home):
    (home / "s.toml").write_text(
        'models = "sim:checker"\nconditions = ["2-strike", "recur"]\nruns = 2\ngames = 6'
    )
    for threshold, share in [(0.25, 1), (9, 0)]:
        lab = er.Notebook("mine", {"study": "s.toml", "scar_threshold": threshold})
        lab.collect()
        effects = pd.read_csv(lab.tables / "effects.csv").set_index("effect")
        assert effects.loc["clustering scars", "first"] == share


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "findings"),
    [
        ("01_anchor", ["181 games, from 172 finished runs", "Figure 1 agrees with the paper"]),
        (
            "03_perturb",
            ["Figure 2 disagrees in part", "preview, bystanders is higher", "Figure 3 agrees with"],
        ),
        (
            "04_recovery",
            [
                "Figure 4 has too few data",
                "In 201 of the 213 late games",
                "recovers partly by passing",
                ">1.100<",
            ],
        ),
        ("05_payoff", ["in 240 of 240 games", ">0.60 [0.28, 0.92]", "-0.10 [-0.70, 0.50]", ">0.950<"]),
    ],
)
def test_what_the_notebooks_find_in_the_published_logs(published_folder, name, findings):
    shown = execute(name, study=str(published_folder), collect=False).replace("\xa0", " ")
    assert [finding for finding in findings if finding not in shown] == []


@pytest.mark.slow
def test_a_small_reproduce_in_a_folder_with_braces_and_beside_another_kernel(home, monkeypatch):
    other = home / "jupyter" / "kernels" / "python3" / "kernel.json"
    workspace.write(other, json.dumps({"argv": ["false"], "display_name": "Another", "language": "python"}))
    monkeypatch.setenv("JUPYTER_PATH", str(home / "jupyter"))
    monkeypatch.setenv("ESCAPE_ROOM_HOME", str(home / "{a} {"))
    monkeypatch.setattr(reproduce, "FOLDER", shutil.copytree(REPOSITORY / "notebooks", home / "{b}"))
    (home / "s.toml").write_text('models = "sim:gpt-5.1"\nruns = 2\nanchor_games = 3\ngames = 7')
    assert main(["reproduce", "02_smooth", "03_perturb", "--study", "s.toml"]) == 0
    assert (
        figures("s") >= {"formation", "figure3_map"} and {"cells.csv", "breakage.csv"} <= tables("s").keys()
    )
    assert "image/png" in (workspace.processed("s") / "03_perturb.ipynb").read_text()


@pytest.mark.slow
def test_editing_a_cell_changes_the_table_the_figure_and_the_verdict(edit):
    def outputs():
        execute(reproduce.FOLDER / "04_recovery.ipynb", draw=True, study="s.toml")
        files = [workspace.processed("s") / name for name in ("scars.csv", "contrasts/clustering-scars.csv")]
        return [path.read_bytes() for path in (*files, workspace.figures("s") / "scars.png")]

    before = outputs()
    edit("04_recovery", "> lab.given.scar_threshold", "> 9")
    assert all(old != new for old, new in zip(before, outputs(), strict=True))
    assert not pd.read_csv(workspace.processed("s") / "scars.csv").scars.any()


def test_make_follows_an_edited_parameter_cell_and_edited_conditions(edit, in_process):
    edit("02_smooth", "runs = None", "runs = 6")
    edit("02_smooth", r"conditions = [\"anchor\", ", r"conditions = [\"recur\", \"anchor\", ")
    assert main(["reproduce", "02_smooth", "--study", "s.toml"]) == 0
    side = workspace.processed("s") / "side" / "runs-6"
    assert pd.read_csv(side / "contrasts" / "formation.csv").runs.tolist() == [6]
    assert len(journals("s")) == 5 + 6 + 6


@pytest.mark.slow
def test_an_incomplete_notebook_fails_under_make():
    done = make("02_smooth", "PARAMS=collect=false runs=2")
    assert done.returncode and "INCOMPLETE" in done.stdout, done.stderr
    assert (workspace.processed("simulated") / "side" / "runs-2" / "02_smooth.ipynb").exists()
    assert "INCOMPLETE" in execute("09_partners", collect=False, models="sim:checker", runs=1)


@pytest.mark.slow
def test_ctrl_c_under_make_stops_the_kernels_calls(serve):
    server = serve(delay=0.2)
    arguments = [*COMMAND, "reproduce", "02_smooth", "--study=paper", "--budget=100", "--concurrency=2"]
    with subprocess.Popen(
        arguments, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        wait_until(lambda: server.answered > 10)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130 and len(records("paper", "call")) == server.count < 200


@pytest.mark.slow
def test_reproduce_draws_all_48_simulated_cells(in_process, capsys):
    assert main(["reproduce"]) == 0
    said = capsys.readouterr().out
    assert "make published-logs" in said and "Figures: " in said
    cells = pd.read_csv(workspace.processed("simulated") / "cells.csv")
    assert len(cells) == 48 and set(cells.source) == {"simulated"} and figures("simulated") >= FIGURES
    assert_the_contrasts_are_the_standard_effects("simulated")
    before = journals("simulated")
    assert er.run("simulated").complete and journals("simulated") == before


@pytest.mark.slow
def test_reproduce_the_published_study(published_folder, in_process):
    assert main(["reproduce", "--study", str(published_folder)]) == 0
    assert figures("published") >= FIGURES
    assert_the_contrasts_are_the_standard_effects("published")
    committed = REPOSITORY / "data" / "processed" / "published"
    for name in ("cells.csv", "deltas.csv", "regret.csv", "effects.csv", "profile.csv", "scars.csv"):
        ours, theirs = (
            pd.read_csv(folder / name) for folder in (workspace.processed("published"), committed)
        )
        stable = [column for column in ours if not column.endswith(("lo", "hi")) or "jk_" in column]
        pd.testing.assert_frame_equal(ours[stable], theirs[stable])


@pytest.mark.slow
def test_the_paper_study_on_faulty_servers_is_killed_resumes_and_draws_every_figure(serve, in_process):
    server = serve(flaky(0.02))
    arguments = ["reproduce", "STUDY=paper", "BUDGET=500", "PARAMS=runs=1 anchor_games=2 games=7"]
    with subprocess.Popen([*MAKE, *arguments], start_new_session=True) as process:
        wait_until(lambda: server.answered > 1000)
        os.killpg(process.pid, signal.SIGKILL)
    assert main(["reproduce", "--study=paper", "--budget=500", "--params=runs=1 anchor_games=2 games=7"]) == 0
    side = "side/runs-1-anchor_games-2-games-7"
    quality = pd.read_csv(workspace.processed("paper") / side / "quality.csv")
    assert len(quality) == 48 and quality.valid.all() and quality.retries.sum() > 0 == quality.invalid.sum()
    assert {path.stem for path in (workspace.figures("paper") / side).glob("*.pdf")} >= FIGURES
    assert not any(
        b"secret-" in path.read_bytes() for path in workspace.root().rglob("*.*") if path.is_file()
    )


@pytest.mark.slow
@pytest.mark.parametrize("conditions", ['"smooth"', '"anchor-wrong"'])
def test_partial_data(home, conditions, in_process):
    (home / "s.toml").write_text(f'models = "sim:truster"\nconditions = {conditions}\nruns = 1')
    assert main(["reproduce", "--study", "s.toml"]) == 0 and figures("s") >= FIGURES


@pytest.mark.slow
def test_make_hands_over_a_path_as_it_was_typed(home):
    (home / "a $tudy.toml").write_text('models = "sim:truster"\nruns = "many"')
    assert "a $tudy.toml: runs" in make("reproduce", f"STUDY={home / 'a $tudy.toml'}").stderr


@pytest.mark.slow
def test_no_data_at_all():
    execute("05_payoff", draw=True, collect=False, study="simulated")
    assert "scores" in figures("simulated") and not journals("simulated")


@pytest.mark.slow
def test_bare_papermill_writes_the_standard_files_and_a_side_run_leaves_them_alone(home, in_process, capsys):
    (home / "s.toml").write_text('models = ["sim:gpt-5.1", "sim:checker"]\nanchor_games = 5')
    assert papermill("02_smooth.ipynb", "-p", "study", "s.toml").returncode == 0
    standard = tables("s"), (workspace.figures("s") / "formation.png").read_bytes()
    assert main(["reproduce", "02_smooth", "--study=s", "--params=runs=20 seed=7"]) == 0
    assert "side/runs-20-seed-7" in capsys.readouterr().out
    assert (tables("s"), (workspace.figures("s") / "formation.png").read_bytes()) == standard
    assert set(pd.read_csv(workspace.processed("s") / "side/runs-20-seed-7/deltas.csv").smooth_runs) == {20}


@pytest.mark.parametrize("text", ["rnus=20", "runs=many", "runs=2.5", "runs", "pad=perhaps", "memory=lots"])
def test_a_bad_parameter_lists_the_valid_ones(text, capsys):
    assert main(["reproduce", "03_perturb", "--params", text]) == 2
    assert "Valid" in capsys.readouterr().err and not journals("simulated")


def test_in_a_headless_notebook_a_typo_is_an_error_and_nothing_is_spent_unasked(serve):
    server = serve()
    with pytest.raises(er.EscapeRoomError, match="nearest is 'runs'"):
        execute("02_smooth", rnus=20)
    with pytest.raises(er.EscapeRoomError, match="Nothing was spent"):
        execute("02_smooth", study="paper")
    assert server.count == 0


@pytest.mark.slow
def test_the_validity_notebook_defines_every_effect_and_heads_every_column(home, small_simulations):
    (home / "s.toml").write_text('models = ["sim:gpt-5.1", "sim:checker"]\nruns = 3\nanchor_games = 3')
    shown = execute("06_validity", study="s.toml")
    assert {"coverage", "looks"} <= figures("s") and ">first" not in shown
    assert all(effect.definition in html.unescape(shown) for effect in EFFECTS.values())
    assert all(text in shown for text in ("The jackknife typically", "planned looks", "exactly the margin"))
