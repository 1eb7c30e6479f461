"""The notebooks, executed through papermill."""

import ast
import json
import os
import shutil
import signal
import subprocess
import sys

import pandas as pd
import pytest
from helpers import COMMAND, REPOSITORY, command, journals, papermill, records, tables, wait_until
from loopback import flaky

import escape_room as er
from escape_room.cli import main
from escape_room.lab import parameters, reproduce
from escape_room.store import workspace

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
}
MAKE = ["make", "-s", "-C", REPOSITORY, f'PY="{sys.executable}"', "BASE="]


def figures(study):
    found = [{path.stem for path in workspace.figures(study).glob(f"*.{form}")} for form in ("png", "pdf")]
    assert found[0] == found[1]
    return found[0]


def make(*arguments):
    return subprocess.run([*MAKE, *arguments], capture_output=True, text=True)


def code(path):
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]


def assert_the_contrasts_are_the_standard_effects(study):
    effects = pd.read_csv(workspace.processed(study) / "effects.csv")
    ours = pd.concat(map(pd.read_csv, (workspace.processed(study) / "contrasts").glob("*.csv")))
    columns = ["first", "second", "value", "jk_lo", "jk_hi", "lo", "hi", "p", "p_holm", "outcome"]
    ours, effects = (table.set_index(["effect", "model"]).sort_index()[columns] for table in (ours, effects))
    pd.testing.assert_frame_equal(ours, effects)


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
    for node in ast.walk(ast.parse("\n".join(code(path)))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert "escape_room" not in ast.unparse(node) or ast.unparse(node) == "import escape_room as er"
        if isinstance(node, ast.Attribute):
            assert not node.attr.startswith("_")
            if (owner := ast.unparse(node.value)) in ("er", "er.figures", "er.validity", "er.paper"):
                assert node.attr in eval(owner).__all__


def test_editing_a_cell_changes_the_table_the_figure_and_the_verdict(edit):
    def outputs():
        assert main(["reproduce", "04_recovery", "--study", "s.toml"]) == 0
        folder = workspace.processed("s")
        files = ("scars.csv", "contrasts/clustering-scars.csv")
        return [(folder / name).read_bytes() for name in files] + [
            (workspace.figures("s") / "scars.png").read_bytes()
        ]

    before = outputs()
    edit("04_recovery", "> 0.5", "> 9")
    assert all(old != new for old, new in zip(before, outputs(), strict=True))
    assert not pd.read_csv(workspace.processed("s") / "scars.csv").scars.any()


def test_make_follows_an_edited_parameter_cell_and_edited_conditions(edit):
    edit("02_smooth", "runs = None", "runs = 6")
    edit("02_smooth", r"conditions = [\"anchor\", ", r"conditions = [\"recur\", \"anchor\", ")
    assert main(["reproduce", "02_smooth", "--study", "s.toml"]) == 0
    side = workspace.processed("s") / "side" / "runs-6"
    assert pd.read_csv(side / "contrasts" / "formation.csv").runs.tolist() == [6]
    assert len(journals("s")) == 5 + 6 + 6 and (side / "02_smooth.ipynb").exists()


@pytest.mark.parametrize("name", ["02_smooth", "07_teams"])
def test_an_incomplete_notebook_fails_under_make(name):
    done = make(name, "PARAMS=collect=false")
    assert done.returncode and "INCOMPLETE" in done.stdout, done.stderr


def test_ctrl_c_under_make_stops_the_kernels_calls(serve):
    server = serve(delay=0.2)
    arguments = [
        *COMMAND,
        "reproduce",
        "02_smooth",
        "--study",
        "paper",
        "--budget",
        "100",
        "--concurrency",
        "2",
    ]
    with subprocess.Popen(
        arguments, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        wait_until(lambda: server.answered > 10)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130 and len(records("paper", "call")) == server.count < 200


def test_all_share_one_parameter_cell_with_the_real_defaults_and_hold_no_output():
    sources = set()
    for path in NOTEBOOKS:
        cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
        assert not any(cell.get("outputs") for cell in cells)
        sources |= {
            "".join(cell["source"]) for cell in cells if "parameters" in cell["metadata"].get("tags", ())
        }
    (source,) = sources
    exec(source, {}, defaults := {})
    assert len(NOTEBOOKS) == 9 and source.startswith(parameters.MARK)
    assert defaults == dict(parameters.Parameters())


def test_reproduce_draws_all_48_simulated_cells():
    done = make("reproduce")
    assert done.returncode == 0, done.stderr
    assert "make published-logs" in done.stdout and "Figures: " in done.stdout
    cells = pd.read_csv(workspace.processed("simulated") / "cells.csv")
    assert len(cells) == 48 and set(cells.source) == {"simulated"} and figures("simulated") >= FIGURES
    assert_the_contrasts_are_the_standard_effects("simulated")
    before = journals("simulated")
    assert er.run("simulated").complete and journals("simulated") == before


def test_reproduce_the_published_study(published_folder):
    done = make("reproduce", f"STUDY={published_folder}")
    assert done.returncode == 0, done.stderr
    assert figures("published") >= FIGURES
    assert_the_contrasts_are_the_standard_effects("published")
    committed = REPOSITORY / "data" / "processed" / "published"
    for name in ("cells.csv", "deltas.csv", "regret.csv", "effects.csv", "scars.csv"):
        ours, theirs = (
            pd.read_csv(folder / name) for folder in (workspace.processed("published"), committed)
        )
        stable = [column for column in ours if not column.endswith(("lo", "hi")) or "jk_" in column]
        pd.testing.assert_frame_equal(ours[stable], theirs[stable])


def test_the_paper_study_on_faulty_servers_is_killed_resumes_and_draws_every_figure(serve):
    server = serve(flaky(0.02))
    arguments = ["reproduce", "STUDY=paper", "BUDGET=500", "PARAMS=runs=2 anchor_games=4 games=7"]
    with subprocess.Popen([*MAKE, *arguments], start_new_session=True) as process:
        wait_until(lambda: server.answered > 1000)
        os.killpg(process.pid, signal.SIGKILL)
    done = make(*arguments)
    assert done.returncode == 0, done.stderr
    side = "side/runs-2-anchor_games-4-games-7"
    quality = pd.read_csv(workspace.processed("paper") / side / "quality.csv")
    assert len(quality) == 48 and quality.valid.all() and quality.retries.sum() > 0 == quality.invalid.sum()
    assert {path.stem for path in (workspace.figures("paper") / side).glob("*.pdf")} >= FIGURES
    assert not any(
        b"secret-" in path.read_bytes() for path in workspace.root().rglob("*.*") if path.is_file()
    )


@pytest.mark.parametrize("conditions", ['"smooth"', '"anchor-wrong"'])
def test_partial_data(home, conditions):
    (home / "a $tudy.toml").write_text(
        f'name = "one"\nmodels = "sim:truster"\nconditions = {conditions}\nruns = 1'
    )
    done = make("reproduce", f"STUDY={home / 'a $tudy.toml'}")
    assert done.returncode == 0, done.stderr
    assert figures("one") >= FIGURES


def test_no_data_at_all():
    done = papermill("05_payoff.ipynb", "-p", "collect", "false")
    assert done.returncode == 0, done.stderr
    assert "scores" in figures("simulated") and not journals("simulated")


def test_a_side_run_leaves_the_standard_results_alone(home):
    (home / "s.toml").write_text('models = ["sim:gpt-5.1", "sim:checker"]\nanchor_games = 5')
    assert papermill("03_perturb.ipynb", "-p", "study", "s.toml").returncode == 0
    standard = tables("s"), (workspace.figures("s") / "figure3_map.png").read_bytes()
    done = make("03_perturb", "STUDY=s", "PARAMS=runs=20 seed=7")
    assert done.returncode == 0 and "side/runs-20-seed-7" in done.stdout, done.stderr
    assert (tables("s"), (workspace.figures("s") / "figure3_map.png").read_bytes()) == standard
    assert pd.read_csv(workspace.processed("s") / "side/runs-20-seed-7/deltas.csv").smooth_runs.tolist() == [
        20,
        20,
    ]


@pytest.mark.parametrize("text", ["rnus=20", "runs=many", "runs=2.5", "runs", "pad=perhaps", "memory=lots"])
def test_a_bad_parameter_lists_the_valid_ones(text):
    done = command("reproduce", "03_perturb", "--params", text)
    assert done.returncode == 2 and "Valid" in done.stderr and not journals("simulated")


def test_under_bare_papermill_a_typo_is_an_error_and_nothing_is_spent_unasked(serve):
    server = serve()
    typo = papermill("02_smooth.ipynb", "-p", "rnus", "20")
    assert typo.returncode and "nearest is 'runs'" in typo.stderr
    unpaid = papermill("02_smooth.ipynb", "-p", "study", "paper")
    assert unpaid.returncode and "Nothing was spent" in unpaid.stderr and server.count == 0


@pytest.mark.parametrize(("name", "figure"), [("06_validity", "coverage"), ("07_teams", "teams_cost")])
def test_the_further_notebooks(name, figure):
    done = make(name)
    assert done.returncode == 0, done.stderr
    assert figure in figures("simulated")
