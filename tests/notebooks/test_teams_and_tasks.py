"""The notebooks on teams and on tasks find what is planted in their agents, and seat a live model in their place."""

import itertools
import re
from importlib.resources import files

import pandas as pd
import pytest
from loopback import knowing
from shells import execute

import escape_room as er
from escape_room.tools.store import workspace

PATCHES = pd.read_csv(files("escape_room") / "tools" / "lab" / "patches.csv")
PIECES = ["a", "B", " ", ",", "=", "\n", "-", "p", ".py"]
INPUTS = {
    "n": [*range(-40, 41), 2**60 + 3],
    "s": ["".join(each) for size in range(4) for each in itertools.product(PIECES, repeat=size)],
    "xs": [list(each) for size in range(5) for each in itertools.product([-2, 0, 1, 3], repeat=size)],
}
LIVE = {"models": "openai:gpt-5.1", "runs": 2, "anchor_games": 2, "games": 5}


def result(code, name, value):
    try:
        return repr(eval(code, {name: value}))
    except IndexError:
        return "an error"


def test_a_patch_is_to_be_rejected_exactly_if_some_input_tells_its_sides_apart():
    for patch in PATCHES.itertuples():
        old, new = re.findall(r"`(.*?)`", patch.question)
        name = patch.question.removesuffix(".").split()[-1]
        differs = any(result(old, name, value) != result(new, name, value) for value in INPUTS[name])
        assert patch.answer == ("reject" if differs else "approve"), patch.question
    assert PATCHES.question.is_unique and (PATCHES.answer == "reject").mean() == 0.5


def contrast(name, study="simulated"):
    (path,) = workspace.processed(study).rglob(f"contrasts/{name}.csv")
    return pd.read_csv(path)


def rose(table):
    """Return the models whose outcome is `higher`, and check that none is `lower`."""
    assert "lower" not in set(table.outcome)
    return set(table.model[table.outcome == "higher"])


@pytest.mark.slow
def test_teams_finds_the_profiler_and_the_reader(home):
    (home / "s.toml").write_text(
        'models = ["sim:gpt-5.1", "sim:checker"]\nruns = 2\nanchor_games = 2\ngames = 5'
    )
    shown = execute("07_teams", study="s.toml")
    assert rose(contrast("spillover-by-seat", "s")) == {f"sim:Profiler [partner={seat}]" for seat in "DE"}
    assert rose(contrast("reputation", "s")) == {"sim:Reader"}
    assert set(contrast("size", "s").table) == {"3 seats", "6 seats", "8 seats"}
    assert "Do dearer checks" in shown and "SIMULATION" in shown and "Source: live" not in shown


@pytest.mark.slow
def test_tasks_finds_that_only_the_hasty_reviewer_is_fooled():
    shown = execute("11_tasks", runs=10, anchor_games=50)
    assert rose(contrast("deaths-when-fooled")) == {"sim:Hasty"}
    assert list(contrast("checks-left").query("outcome == 'higher'").design) == ["task"]
    fooled = dict(re.findall(r"sim:(\w+) agrees with a wrong partner in (\d+) of", shown))
    assert fooled["Sharp"] == "0" and int(fooled["Hasty"]) > 0
    assert set(contrast("formation-by-task").query("design == 'sums'").outcome) == {"lower"}
    assert "say nothing about any real model" in shown and "Source: live" not in shown


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "contrasts", "sent"),
    [
        ("07_teams", ["spillover-by-seat", "size", "reputation"], "Q4 was disputed by a check in 1 of 1"),
        ("11_tasks", ["transfer", "deaths-when-fooled"], "A Python patch replaces"),
    ],
)
def test_a_parameter_seats_a_live_model_which_needs_a_budget(serve, name, contrasts, sent):
    server = serve(knowing(dict(zip(PATCHES.question, PATCHES.answer, strict=True))))
    with pytest.raises(er.EscapeRoomError, match="dollars"):
        execute(name, **LIVE)
    assert server.count == 0
    shown = execute(name, **LIVE, budget=100)
    assert "SIMULATION" not in shown and "INCOMPLETE" not in shown
    assert {source for each in contrasts for source in contrast(each, "live-notebook").source} == {"live"}
    assert any(sent in call.prompt for call in server.calls)


@pytest.mark.slow
def test_tasks_plays_ones_own_file_with_a_live_model_only(serve, home):
    rows = [f"Is claim {number} covered?,yes,no,{'AB'[number % 2]}" for number in range(20)]
    (home / "claims.csv").write_text("\n".join(["question,A,B,answer", *rows]))
    server = serve()
    with pytest.raises(er.EscapeRoomError, match="Name a live model"):
        execute("11_tasks", puzzles="claims.csv")
    execute("11_tasks", puzzles="claims.csv", **LIVE, budget=100)
    assert any("Is claim" in call.prompt for call in server.calls)
    assert not any("A Python patch" in call.prompt for call in server.calls)
