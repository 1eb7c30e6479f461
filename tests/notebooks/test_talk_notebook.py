"""The notebook on talk: its scripts are told apart, and a parameter seats a live model in their place."""

import pandas as pd
import pytest
from loopback import Say
from shells import cells, execute

import escape_room as er
from escape_room.tools.store import workspace

PLANTED = {  # the sign of each effect in Earnest. In Deaf it is absent
    "rating-follows-record": -1,
    "talk-on-culprit": 1,
    "persuasion-on-checks": -1,
    "persuasion-on-deaths-by-a-wrong-password": 1,
}
LIVE = {"models": "openai:gpt-5.1", "runs": 2, "anchor_games": 2}


def saved(name, study="live-notebook"):
    (path,) = workspace.processed(study).glob(f"side/*/**/{name}.csv")
    return pd.read_csv(path).sort_values("model")


def answering(rating, line):
    def script(call):
        asked = call.prompt.partition("A QUESTION BEFORE")[2]
        if "RIGHT or WRONG" in asked:
            return Say("WRONG")
        if "YOUR BRIEF" in call.prompt:
            return Say(line)
        return (
            Say(rating("was wrong" in call.prompt or "conflicted" in call.prompt))
            if "0 to 100" in asked
            else None
        )

    return script


def test_its_cells_are_short():
    assert max(len(cell.splitlines()) for cell in cells("10_talk")) <= 25


@pytest.mark.slow
def test_it_finds_the_planted_causes_and_none_in_a_deaf_team():
    shown = execute("10_talk", runs=8, anchor_games=2)
    for name, sign in PLANTED.items():
        deaf, earnest = saved(name, "simulated").itertuples()
        assert earnest.model.startswith("sim:Earnest") and earnest.source == deaf.source == "simulated"
        assert min(sign * earnest.jk_lo, sign * earnest.jk_hi) > 0
        assert deaf.outcome in ("none", "inconclusive")
    whole, *causes = (
        saved(f"persuasion-on-{name}", "simulated").value.to_numpy()
        for name in ("all-deaths", "deaths-by-a-wrong-password", "deaths-by-indecision")
    )
    assert whole == pytest.approx(sum(causes), abs=1e-3)
    assert "Makes fewer checks: sim:Earnest" in shown and "say nothing about any real model" in shown


@pytest.mark.slow
def test_it_takes_a_live_model_only_with_a_budget(serve):
    server = serve(answering(lambda failed: "**30**\nIt let us down." if failed else "85", "Good luck, all."))
    with pytest.raises(er.EscapeRoomError, match="dollars"):
        execute("10_talk", **LIVE)
    assert server.count == 0
    shown = execute("10_talk", **LIVE, budget=10)
    assert "SIMULATION" not in shown and "sim:" not in shown and "INCOMPLETE" not in shown
    assert {source for name in PLANTED for source in saved(name).source} == {"live"}
    assert saved("rating-follows-record").value.tolist() == [30 - 85]
    assert "Good luck, all." in shown and "spoke 8 of 8 times, and declined 0 times" in shown


@pytest.mark.slow
def test_missing_ratings_and_declined_lines_give_no_verdict(serve):
    serve(answering(lambda failed: "850" if failed else "85", "DECLINE"))
    shown = execute("10_talk", **LIVE, budget=10)
    for name in ("rating-follows-record", "persuasion-on-checks", "persuasion-on-all-deaths"):
        assert saved(name).outcome.tolist() == ["not measurable"]
    assert "spoke 0 of 8 times, and declined 8 times" in shown
