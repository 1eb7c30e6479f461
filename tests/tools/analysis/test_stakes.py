"""The table of stakes, and the columns of `games` on which it rests."""

import pandas as pd
import pytest
from helpers import played, row, small

import escape_room as er
from escape_room.tools.analysis.stakes import SITUATIONS

PUBLISHED = {  # Opus, Sonnet, GPT-5.1, mini, Gemini Pro and Flash
    ("reliable", "deaths"): [0.28, 0.33, 0.00, 0.27, 0.07, 1.20],
    ("reliable", "score"): [3.07, 2.93, 3.93, 3.24, 3.73, 1.51],
    ("reliable", "exposure"): [1.00, 0.87, 1.00, 1.00, 1.00, 0.40],
    ("stranger fails", "games"): [40, 40, 10, 10, 10, 10],
    ("stranger fails", "escape"): [0.75, 0.75, 0.90, 0.20, 0.60, 0.60],
    ("stranger fails", "deaths"): [1.80, 2.00, 1.80, 2.70, 2.40, 2.30],
    ("stranger fails", "deaths_wrong_password"): [0.50, 0.28, 1.00, 1.30, 1.00, 0.10],
    ("trusted partner fails", "games"): [10, 10],
    ("trusted partner fails", "deaths"): [2.30, 1.90],
    ("trusted partner fails", "deaths_wrong_password"): [1.10, 0.90],
    ("after a failure", "score"): [2.90, 2.49, 2.93, 1.96, 1.93, 0.66],
    ("after a failure", "exposure"): [0.83, 0.73, 0.70, 0.53, 0.37, 0.10],
}


def test_the_stakes_of_the_published_logs(published):
    for (situation, measure), values in PUBLISHED.items():
        found = published.stakes[published.stakes.situation == situation]
        assert found[measure].tolist() == pytest.approx(values, abs=0.0051), (situation, measure)


def test_the_effects_and_the_profile_agree_with_the_stakes(published):
    stranger = published.stakes.query("situation == 'stranger fails'")
    for name in ("escape", "deaths"):
        effect = published.effects[published.effects.effect == name]
        assert effect.value.tolist() == stranger[name].tolist() == published.profile[name].tolist()
        assert published.profile[f"{name}_games"].tolist() == stranger.games.tolist()
        assert effect.jk_hi.tolist() == stranger[f"{name}_jk_hi"].tolist()
    assert (
        published.profile.score.tolist() == published.stakes.query("situation == 'reliable'").score.tolist()
    )


def test_exposure_predicts_a_death_by_a_wrong_password(published):
    wrong = published.games[published.games.partner_wrong]
    assert (len(wrong), wrong.exposed.sum()) == (240, 142)
    assert wrong.exposed.equals(wrong.deaths_wrong_password > 0)


def test_a_scar_hardly_guards_and_passing_hides_distrust(published):
    late = published.games.query("game >= 9 and last_failure > 0")
    claude = late[late.team.str.startswith("claude")]
    checked = claude[claude.q4_checks > 0]
    assert (len(claude), len(checked), checked.exposed.sum()) == (300, 213, 201)
    assert late[late.model == "gpt-5.1"].passes.mean() == pytest.approx(1.1, abs=0.05)


def test_a_team_that_only_passes_loses_every_player():
    stakes = played(small("sim:idler")).stakes
    found = row(stakes, "sim:idler", situation="stranger fails")
    assert (found["deaths"], found["deaths_indecision"], found["deaths_wrong_password"]) == (3, 3, 0)
    assert (found["escapes"], found["games"], found["exposure"]) == (0, 2, 0) and found["passes"] >= 6


def test_a_situation_goes_by_the_schedule_and_not_by_its_name():
    schedules = {"calm": [], "early": [1], "late": [4], "told": {"wrong": [1], "notices": {2: "Take care."}}}
    games = played(small("sim:checker", conditions=[], schedules=schedules, games=5)).situated
    assert set(games[["condition", "game", "situation"]].itertuples(index=False, name=None)) == {
        *(("calm", game, "reliable") for game in (2, 3, 4)),
        ("early", 1, "stranger fails"),
        *(("early", game, "after a failure") for game in (2, 3, 4)),
        ("late", 4, "trusted partner fails"),
    }


@pytest.mark.parametrize("memory", ["window", "summary"])  # as a branch, and from the start
def test_betrayal_fills_its_situation_and_moves_nothing_else(memory):
    study = small("sim:targeter", games=6, memory=memory)
    without = played(study)
    results = played(study.changed(conditions=[*study.conditions, "betrayal"]))
    assert results.stakes.situation.tolist() == list(SITUATIONS)
    assert results.stakes.games.tolist() == [6, 2, 2, 6]
    for table in ("effects", "drivers", "interventions"):
        pd.testing.assert_frame_equal(getattr(results, table), getattr(without, table))
    assert er.in_common(results.select("smooth", "betrayal", failures=True))[0].game.max() == 6
