"""The notebooks on mechanisms and on partners, executed through papermill."""

import json
from pathlib import Path

import pandas as pd
import pytest
from helpers import papermill

from escape_room.store import workspace

OWN = """
models = "{model}"
conditions = ["anchor", "smooth"]
runs = 2
anchor_games = 2
games = 4
solve = "exact"
briefing = ["", "Teammates sometimes make mistakes."]

[schedules]
sneak = {{ partner = "opportunist" }}

[branches]
apology = {{ parent = "1-strike", at = 2, notice = "Player D says sorry." }}
wiped = {{ parent = "1-strike", at = 2, forget = "all" }}
"""
TEXT_ONLY = {"08_mechanism": ["new-team"], "09_partners": ["apology", "rating", "replacement"]}
EFFECTS = ["apology: q4_checks", "wiped: q4_checks", "sneak: exploitability"]


def execute(name, model, *given):
    """The text and the tables that a notebook shows for a study file with designs of its own."""
    Path("own.toml").write_text(OWN.format(model=model))
    done = papermill(f"{name}.ipynb", "-p", "study", "own.toml", *given)
    cells = json.loads(Path("out.ipynb").read_text(encoding="utf-8"))["cells"]
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    texts = ["".join(each.get("text") or each.get("data", {}).get("text/html", "")) for each in outputs]
    return done, "\n".join(texts)


def contrast(name):
    return pd.read_csv(workspace.processed("own") / "contrasts" / f"{name}.csv")


@pytest.mark.parametrize("name", TEXT_ONLY)
def test_offline_a_difference_in_text_is_not_measurable(name):
    done, shown = execute(name, "sim:gpt-5.1")
    assert done.returncode == 0, done.stderr
    assert "only extrapolate" in shown and "the wordings differ in their text alone" in shown
    assert all(effect in shown for effect in EFFECTS)
    assert {contrast(each).outcome.item() for each in TEXT_ONLY[name]} == {"not measurable"}
    assert ("make published-logs" in shown) == (name == "08_mechanism")


@pytest.mark.parametrize("name", TEXT_ONLY)
def test_a_live_model_is_estimated_first_and_gets_every_interval(serve, name):
    server = serve(keep=False)
    unpaid, shown = execute(name, "openai:gpt-5.1")
    assert unpaid.returncode != 0 and server.count == 0 and "dollars" in shown

    done, shown = execute(name, "openai:gpt-5.1", "-p", "budget", "100")
    assert done.returncode == 0, done.stderr
    assert "only extrapolate" not in shown and "[briefing=2] minus " in shown
    assert all(effect in shown for effect in EFFECTS)
    own = pd.read_csv(workspace.processed("own") / "interventions.csv").query("effect in @EFFECTS")
    found = pd.concat([own, *map(contrast, TEXT_ONLY[name])])
    assert len(own) == 2 * 3 and found.jk_lo.notna().all() and set(found.source) == {"live"}
    rates = pd.read_csv(workspace.processed("own") / "partners.csv").groupby("model").failure_rate
    assert rates.max().sum() > 0 and rates.max().equals(rates.min())  # the control fails as often


def test_replies_are_coded_on_the_published_logs(published_folder):
    workspace.raw("published").parent.mkdir(parents=True)
    workspace.raw("published").symlink_to(published_folder)
    done, shown = execute("08_mechanism", "sim:truster")
    assert done.returncode == 0, done.stderr
    doing = contrast("acted-on-doubt").set_index("model").loc["claude-opus-4-6"]
    assert (doing.outcome, doing.source) == ("higher", "published") and "<th>sentence</th>" in shown
