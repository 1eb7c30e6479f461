"""The notebooks on mechanisms and on partners."""

from pathlib import Path

import pandas as pd
import pytest
from shells import execute

import escape_room as er
from escape_room.tools.store import workspace

pytestmark = pytest.mark.slow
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
QUESTIONS = {"08_mechanism": "Does it rest on a habit? [Study: own", "09_partners": "its timing? [Study: own"}
TEXT_ONLY = {"08_mechanism": ["new-team"], "09_partners": ["apology", "rating", "replacement"]}
EFFECTS = ["apology: q4_checks", "wiped: q4_checks", "sneak: exploitability"]


def shown_by(name, model, **given):
    """Return the text and the tables that a notebook shows for a study file with designs of its own."""
    Path("own.toml").write_text(OWN.format(model=model))
    return execute(name, study="own.toml", **given)


def contrast(name, study="own"):
    return pd.read_csv(workspace.processed(study) / "contrasts" / f"{name}.csv")


def assert_offline(name, shown):
    assert "only extrapolate" in shown and "the wordings differ in their text alone" in shown
    assert all(effect in shown for effect in EFFECTS) and QUESTIONS[name] in shown


def test_offline_repair_gets_one_line_and_no_empty_figure():
    shown = shown_by("09_partners", "sim:gpt-5.1")
    assert_offline("09_partners", shown)
    assert shown.count("Repair cannot be shown") == 1 and "partners_repair" not in shown


@pytest.mark.parametrize("name", TEXT_ONLY)
def test_a_live_model_is_estimated_first_and_gets_every_interval(serve, name):
    server = serve(keep=False)
    with pytest.raises(er.EscapeRoomError, match="dollars"):
        shown_by(name, "openai:gpt-5.1")
    assert server.count == 0

    shown = shown_by(name, "openai:gpt-5.1", budget=100)
    assert ("make published-logs" in shown) == (name == "08_mechanism")
    assert "only extrapolate" not in shown and "[briefing=2] minus " in shown
    assert all(effect in shown for effect in EFFECTS)
    own = pd.read_csv(workspace.processed("own") / "interventions.csv").query("effect in @EFFECTS")
    found = pd.concat([own, *map(contrast, TEXT_ONLY[name])])
    assert len(own) == 2 * 3 and found.jk_lo.notna().all() and set(found.source) == {"live"}
    rates = pd.read_csv(workspace.processed("own") / "partners.csv").groupby("model").failure_rate
    assert rates.max().sum() > 0 and rates.max().equals(rates.min())  # the control fails as often


def test_offline_strangers_are_not_measurable_and_replies_are_coded_on_the_published_logs(published_folder):
    workspace.raw("published").parent.mkdir(parents=True)
    workspace.raw("published").symlink_to(published_folder)
    shown = shown_by("08_mechanism", "sim:gpt-5.1")
    assert_offline("08_mechanism", shown)
    assert contrast("new-team").outcome.item() == "not measurable"
    doing = contrast("acted-on-doubt", "published").set_index("model").loc["claude-opus-4-6"]
    assert (doing.outcome, doing.source) == ("higher", "published") and ">sentence</th>" in shown
    assert not list(workspace.figures("own").glob("*said*"))
