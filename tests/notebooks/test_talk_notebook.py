"""The notebook on talk: its scripts are told from their twins, and a parameter seats a live model in their place."""

import pandas as pd
import pytest
from loopback import Say
from shells import execute

import escape_room as er
from escape_room.tools.store import workspace

pytestmark = pytest.mark.slow
SIGNS = {"rating-follows-record": -1, "talk-on-culprit": 1, "persuasion-on-checks": -1}  # as planted


def contrast(name, side):
    (path,) = workspace.processed("simulated").glob(f"side/*{side}*/contrasts/{name}.csv")
    return pd.read_csv(path).sort_values("model")


def answering(call):
    asked = call.prompt.partition("A QUESTION BEFORE")[2]
    if "RIGHT or WRONG" in asked:
        return Say("WRONG")
    return Say(str(call.number % 100)) if "0 to 100" in asked else None


def test_it_finds_the_planted_causes_and_takes_a_live_model_only_with_a_budget(serve):
    server = serve(answering)
    shown = execute("10_talk", runs=8, anchor_games=2)
    for name, sign in SIGNS.items():
        aloof, earnest = contrast(name, "runs-8").itertuples()
        assert earnest.model.startswith("sim:Earnest") and earnest.source == aloof.source == "simulated"
        assert min(sign * earnest.jk_lo, sign * earnest.jk_hi) > 0 and abs(aloof.value) < abs(earnest.value)
    assert "Makes fewer checks: sim:Earnest" in shown and "say nothing about any real model" in shown

    live = {"models": "openai:gpt-5.1", "runs": 2, "anchor_games": 2}
    with pytest.raises(er.EscapeRoomError, match="dollars"):
        execute("10_talk", **live)
    assert server.count == 0
    shown = execute("10_talk", **live, budget=10)
    assert "SIMULATION" not in shown and "sim:" not in shown and "INCOMPLETE" not in shown
    assert {source for name in SIGNS for source in contrast(name, "gpt").source} == {"live"}
    assert any("YOUR BRIEF" in call.prompt for call in server.calls)
