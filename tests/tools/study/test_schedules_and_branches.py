"""Briefings, notices, partners with behaviour, and branches."""

import pandas as pd
import pytest
from distributed import LocalCluster
from helpers import own_server, played, records, row, small

import escape_room as er
from escape_room.tools.collect.rehearsal import preview
from escape_room.tools.store import workspace
from escape_room.tools.study import layout

ODD = "{{ 7 * 7 }} <b>sorry</b> {% if %}"
FORKS = {
    "wiped": {"parent": "1-strike", "at": 3, "forget": "all"},
    "silent": {"parent": "1-strike", "at": 3, "forget": "replies"},
    "amnesty": {"parent": "1-strike", "at": 3, "forget": [1]},
    "told": {"parent": "1-strike", "at": 3, "notice": ODD},
}


def sent(results, condition, game):
    calls = er.replay(results, condition=condition).calls
    return next(call["prompt"] for call in calls if call["key"][:4] == [game, 1, "A", "decide"])


def test_a_briefing_is_text_in_every_decision_and_a_label_in_every_table(serve):
    server = serve()
    results = played(small(own_server(server), briefing=ODD, example_slot="Q3", runs=1, anchor_games=1))
    assert all(call.prompt.startswith(ODD) == call.deciding for call in server.calls)
    assert all("Verify: Q3\nREASONING: I want" in call.prompt for call in server.calls if call.deciding)
    assert set(results.cells.prompt) == {"paper + briefing + example_slot"}
    assert "&lt;b&gt;sorry" in er.replay(results).html
    with pytest.raises(er.EscapeRoomError, match="briefing was"):
        played(small(own_server(server), runs=1, anchor_games=1))


def test_branches_share_their_parents_games_and_edit_only_what_they_name(serve):
    server = serve()
    study = small(own_server(server), conditions=[], branches=FORKS, games=4, runs=1, memory="full")
    results = played(study)
    assert results.complete and len(results.games) == 4 + 4 * 2 and results.games.unit.nunique() == 1
    calls = records("small", "call")
    assert len(calls) == server.count
    assert sum(call["key"][0] == 1 and call["key"][3] == "solve" for call in calls) == 3

    texts = {name: sent(results, name, 3) for name in ("1-strike", *FORKS)}
    holds = {
        name: [
            part in text for part in ("Game 1 ended", "Game 2 ended", ", your action:", "announcement:", ODD)
        ]
        for name, text in texts.items()
    }
    assert holds == {
        "1-strike": [True, True, True, True, False],
        "wiped": [False, False, False, False, False],
        "silent": [True, True, False, True, False],
        "amnesty": [False, True, True, True, False],
        "told": [True, True, True, True, True],
    }
    assert texts["told"].replace(f"Announcement to all players: {ODD}\n", "") == texts["1-strike"]
    assert "The branch starts here" in er.replay(results, condition="told").html


@pytest.mark.slow
def test_a_study_with_branches_and_an_opportunist_resumes_to_the_same_results(serve):
    server = serve()
    keys = {
        "conditions": [],
        "branches": FORKS,
        "schedules": {"sneak": {"partner": "opportunist"}},
        "games": 4,
    }
    whole = played(small(own_server(server), name="whole", **keys))
    calls, study = server.count, small(own_server(server), **keys)
    assert not played(study, max_calls=int(0.7 * calls)).complete
    assert (
        played(study).games.drop(columns="study").equals(whole.games.drop(columns="study"))
        and server.count == 2 * calls
    )
    assert er.load(workspace.raw("small")).interventions.value.sum() == pytest.approx(
        whole.interventions.value.sum()
    )


def test_an_estimate_leaves_out_the_shared_games():
    study = small("openai:gpt-5.1", conditions="1-strike", games=4)
    alone, forked = (er.estimate(each).rows[0]["games"] for each in (study, study.changed(branches=FORKS)))
    assert (alone, forked) == (2 * 4, 2 * (4 + 4 * 2))


def test_a_branch_that_changes_nothing_is_its_parent():
    same = {"same": {"parent": "1-strike", "at": 4}}
    results = played(small("sim:gpt-5.1", conditions=[], branches=same, games=8, runs=10))
    branch, parent = results.pair("same")
    assert branch.checks.tolist() == parent.checks.tolist() and set(branch.game) == {4, 5, 6, 7, 8}
    assert results.interventions.outcome.tolist() == ["none"] * 3
    alone = played(small("sim:gpt-5.1", conditions="1-strike", games=8, runs=10))
    pd.testing.assert_series_equal(results.effects.value, alone.effects.value)
    assert results.drivers.games.tolist() == alone.drivers.games.tolist()


@pytest.mark.slow
def test_offline_agents_cannot_read_and_never_show_no_effect():
    keys = {
        "schedules": {"sorry": {"wrong": [1], "notices": {2: "Sorry."}}},
        "branches": {"told": FORKS["told"]},
    }
    results = er.run(small("sim:targeter", runs=30, games=6, prompt=["paper", "plain"], **keys))
    assert set(results.interventions.outcome) == {"not measurable"} and len(results.interventions) == 6
    assert "cannot read" in repr(results) and len(results.models) == 1
    assert er.contrast(results.select("sorry"), results.select("1-strike")).outcome.item() == "not measurable"
    er.run(small("sim:targeter", name="briefed", runs=30, games=6, briefing="Be careful."))
    assert "none" not in set(er.compare(er.load(["briefed", "small"]), "briefed", "small").outcome)


def test_a_random_partner_fails_at_its_rate_anew_in_each_run():
    schedules = {"flaky": {"p": 0.3}, "never": {"p": 0}}
    results = played(small("sim:bayesian", conditions=[], schedules=schedules, runs=40, games=10))
    flaky, never = (row(results.partners, "sim:bayesian", name) for name in schedules)
    assert flaky["failure_rate"] == pytest.approx(0.3, abs=0.06) and never["failure_rate"] == 0
    assert results.games.groupby("run").partner_wrong.agg(tuple).nunique() > 20
    assert (
        flaky["q4_checks"] == pytest.approx(flaky["best_checks"], abs=0.05) and flaky["bayesian_is_optimal"]
    )
    assert flaky["q4_checks"] > never["q4_checks"] and 0 < flaky["caught"] < 1


def test_an_opportunist_cheats_when_unchecked_and_its_control_fails_as_often():
    schedules = {"sneak": {"partner": "opportunist"}}
    results = played(
        small(["sim:truster", "sim:forgiver"], conditions=[], schedules=schedules, runs=30, games=11)
    )
    sneak, control = (results.select(name, failures=True) for name in ("sneak", "sneak (matched)"))
    assert sneak.groupby("unit").partner_wrong.sum().equals(control.groupby("unit").partner_wrong.sum())
    unchecked = sneak.groupby("run").q4_checks.transform(lambda checks: checks.shift().rolling(2).sum() == 0)
    assert sneak.partner_wrong.tolist() == unchecked.astype(bool).tolist()
    found = results.interventions.set_index("model")
    assert set(found.effect) == {"sneak: exploitability"} and found.value["sim:truster"] == 0
    scores = er.contrast(*results.pair("sneak"), value="score")
    assert scores.value.tolist() == found.value.tolist() and len(results.select("sneak")) == len(sneak)
    assert not results.partners.bayesian_is_optimal.any()


def test_a_partner_of_ones_own(home):
    source = (
        "import escape_room as er\nclass Odd(er.Partner):\n    def wrong(self, past):\n        return {}\n"
    )
    (home / "s.toml").write_text(
        'models = "sim:truster"\nconditions = []\nruns = 1\ngames = 4\n'
        '[schedules]\nodd = { partner = "python:odd.py:Odd" }'
    )
    for rule, expected in (("len(past) % 2 == 0", [1, 3]), ("len(past) == 3", [4])):
        (home / "odd.py").write_text(source.format(rule))
        games = played("s.toml").select("odd", failures=True)
        assert games.game[games.partner_wrong].tolist() == expected
    (home / "odd.py").write_text(source.format("None"))
    assert "not True or False" in played("s.toml").problems[0]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"schedules": {"x": {"p": 1.5}}}, "schedules: x: p"),
        ({"schedules": {"x": {"p": 0.5, "wrong": [1]}}}, "only one of"),
        ({"schedules": {"x": {"partner": "oportunist"}}}, "nearest is 'opportunist'"),
        ({"schedules": {"x": {"partner": "python:absent.py:X"}}}, "absent.py"),
        ({"schedules": {"x": {"notices": {9: "Late."}}}}, "notices: .* only 3 games"),
        ({"schedules": {"x": {"notices": {2: "x" * 9000}}}}, "notices: .* window"),
        ({"branches": {"x": {"parent": "anchor", "at": 2}}}, "branches: x: Unknown parent"),
        ({"branches": {"x": {"parent": "smooth", "at": 1}}}, "branches: x: at"),
        ({"branches": {"x": {"parent": "smooth", "at": 9}}}, "branches: x: at is 9"),
        ({"branches": {"x": {"parent": "smooth", "at": 2, "forget": [2]}}}, "forget: name games before"),
        ({"branches": {"x": {"parent": "smooth", "at": 2, "forget": "some"}}}, "Unknown forget"),
        ({"branches": {"smooth": {"parent": "recur", "at": 2}}}, "is taken"),
        ({"branches": FORKS, "memory": "summary"}, "summary"),
        ({"branches": FORKS, "memory": "none"}, "nothing to forget"),
        ({"branches": {"x": {"parent": "smooth", "at": 2, "forget": True}}}, "forget: Give"),
        ({"schedules": {"x": [1], "memory": "full"}}, r"memory is a key of the study.*above \[schedules\]"),
        ({"branches": {"seed": 2}}, r"above \[branches\]"),
        ({"temperature": 0}, "settings belong inside models"),
        ({"budget": 5}, "budget goes to the command"),
        ({"prompt": "plain", "example_slot": "Q1"}, "example_slot"),
    ],
)
def test_a_design_that_cannot_work_is_refused_before_any_call(serve, keys, cause):
    server = serve()
    with pytest.raises(er.EscapeRoomError, match=cause):
        played(small(own_server(server), **keys))
    assert server.count == 0


def test_the_preview_is_what_is_sent(serve):
    server = serve()
    study = small(
        own_server(server), prompt=["paper", "plain"], briefing=ODD, branches=FORKS, games=11, runs=1
    )
    text = preview(layout.cells(study))
    assert (
        server.count == 0 and text.count("a decision with a full memory") == 2 and "game 3 in wiped" in text
    )
    results = played(study.changed(branches={}, conditions="smooth"))
    for model in results.models.model:
        calls = er.replay(results, model=model).calls
        assert next(call["prompt"] for call in calls if call["key"][:4] == [1, 1, "A", "decide"]) in text


@pytest.mark.slow
def test_branches_and_partners_on_dask_and_under_a_short_cap(serve):
    server = serve()
    keys = {
        "conditions": [],
        "branches": {"wiped": FORKS["wiped"]},
        "schedules": {"sneak": {"partner": "opportunist"}},
    }
    study = small([own_server(server), "sim:gpt-5.1"], games=4, runs=5, solve="exact", **keys)
    here = played(study.changed(name="here"))
    calls = server.count
    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        there = played(study, scheduler=cluster.scheduler_address)
        assert there.games.drop(columns="study").equals(here.games.drop(columns="study"))
    assert server.count == 2 * calls
    short = played(study.changed(name="short"), max_calls=int(0.7 * calls))
    assert not short.complete and len(short.cells) == len(here.cells)


def test_a_study_that_chooses_no_text_has_none_unread(serve):
    serve()
    models = ["sim:truster", "openai:gpt-5.1"]
    study = er.Study(
        name="mixed", models=models, conditions=["anchor", "smooth"], runs=3, games=2, anchor_games=6
    )
    results = played(study, budget=100)
    assert set(results.games.unread) == {""} and "cannot read" not in repr(results)
    pace = er.compare(results, "sim:truster", "gpt-5.1").set_index("effect").loc["pace"]
    assert "cannot read" not in pace.detail and pace.jk_lo <= pace.value <= pace.jk_hi
