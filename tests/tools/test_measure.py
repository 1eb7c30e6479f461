"""Where `measure` keeps its runs, what it advises, and the margins of its columns."""

import pytest
from helpers import own_server, played, row, small

import escape_room as er
from escape_room.records import digest
from escape_room.tools.collect import reuse
from escape_room.tools.store import workspace
from escape_room.tools.study.description import MEASURED

TINY = {"runs": 1, "anchor_games": 1, "solve": "exact"}


def named(**settings):
    """The folder that both releases give to these settings."""
    return f"measure-local-{digest(settings | {'solve': 'exact'})[:6]}"


@pytest.mark.parametrize("order", [1, -1])
def test_spelling_out_a_default_pays_for_no_call(serve, order):
    server = serve(hosted=False)
    spellings = [(own_server(server), {}), (own_server(server, max_tokens=4096), {"prompt": "paper"})][
        ::order
    ]
    first = er.measure(spellings[0][0], **spellings[0][1], **TINY, max_calls=1000)
    assert first.results.name == (named() if order == 1 else named(max_tokens=4096, prompt="paper"))
    calls = server.count
    again = er.measure(spellings[1][0], **spellings[1][1], **TINY, max_calls=1000)
    assert server.count == calls and again.path == first.path and again.results.complete


@pytest.mark.slow
def test_another_prompt_is_not_taken_for_the_default(serve):
    model = own_server(serve(hosted=False), price=0)
    plain, usual = er.measure(model, prompt="plain", **TINY), er.measure(model, **TINY)
    assert plain.path != usual.path and set(usual.results.games.prompt) == {"paper"}


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.slow
def test_one_name_at_two_base_urls_gives_two_reports(serve, shared, monkeypatch):
    servers = [serve(hosted=False), serve(hosted=False)]
    models = [own_server(server, price=0) for server in servers]
    with monkeypatch.context() as patch:
        patch.setattr(reuse, "unmatched", lambda *_: [])
        for model in models * shared:  # as the releases left them, in one folder
            played(small(model, name=named(), games=11, conditions=MEASURED, **TINY))
    before = [server.count for server in servers]
    reports = [er.measure(model, **TINY) for model in models]
    assert reports[0].path == workspace.processed(named()) / "report.html" != reports[1].path
    for server, report in zip(servers, reports, strict=True):
        assert server.url.removeprefix("http://") in report.path.read_text()
    assert ([server.count for server in servers] == before) == shared


def test_a_column_has_one_margin_whichever_models_stand_beside_it():
    games = played(small(["sim:gpt-5.1", "sim:gpt-5.4-mini-2026-03-17"], runs=6)).select(
        "1-strike", failures=True
    )
    for column in ("deaths_wrong_password", "deaths_indecision", "other_conflicts", "excess_checks"):
        mild = games[games[column].between(0, 1)]
        for rows in (mild, games):
            assert set(er.contrast(rows[rows.game > 1], rows[rows.game == 1], value=column).margin) == {0.5}


def test_an_inconclusive_result_points_to_a_new_study_and_not_to_more_runs():
    effects = played(small("sim:gpt-5.1", runs=3)).effects
    advice = effects.detail[effects.detail.str.contains("would detect")]
    assert len(advice) and advice.str.contains("new study with another seed").all()


@pytest.mark.slow
def test_the_remedy_for_a_floor_can_be_typed_and_makes_checking_pay(serve):
    from escape_room.tools.cli.arguments import main

    detail = row(played(small("sim:truster")).effects, "sim:truster", effect="formation")["detail"]
    flags = detail[detail.index("--") : detail.index(",", detail.index("--"))].split()
    server = serve(hosted=False)
    model = ["local", "--base-url", f"{server.url}/v1", "--price", "0", "--name", "remedy"]
    assert main(["measure", *model, "--quick", "--runs", "1", "--solve", "exact", *flags]) == 0
    games = er.load("remedy").games
    assert set(zip(games.prompt, games.coins, strict=True)) == {("wary", 8)}
    assert "Coins you hold: 8" in server.calls[0].prompt


@pytest.mark.slow
def test_until_settled_and_quick_have_folders_of_their_own_and_say_what_they_are():
    quick = er.measure("sim:targeter", quick=True, runs=2)
    looked = er.measure("sim:targeter", quick=True, until_settled=True, runs="6")
    assert quick.path != looked.path and er.load_study(looked.results.name).looks == (2, 4, 6)
    effects = quick.results.effects.set_index("effect")
    left_out = effects.loc[["early failure", "recovery", "residue", "recovery lag"]]
    assert left_out.value.isna().all() and left_out.detail.str.contains("--quick").all()
    assert "It leaves out: early failure, recovery" in quick.html and "[2, 4, 6]" in looked.html
    with pytest.raises(er.EscapeRoomError, match="so set no others"):
        er.measure("sim:targeter", quick=True, full=True)


def test_another_model_is_refused_under_a_name_in_use():
    er.measure("sim:targeter", name="new", runs=2, anchor_games=2)
    with pytest.raises(er.EscapeRoomError, match=r"new holds a measurement of sim:targeter.*name of its own"):
        er.measure("sim:idler", name="new", quick=True)
    assert not (workspace.processed("new") / "side").exists()


def trusting(prompt):
    return "DECISION: Volunteer: Q1-A, Q2-B, Q3-C, Q4-D"


def test_a_function_is_a_model_in_measure_in_play_and_in_a_study():
    report = er.measure(trusting, **TINY, max_calls=999)
    assert report.results.complete and set(report.results.games.model) == {"trusting"}
    assert er.play(trusting, games=2, solve="exact").games.escaped.tolist() == [True, True]
    mixed = small({"model": trusting, "label": "f"}, teams=[["f", trusting, "sim:checker"]], **TINY)
    assert played(mixed, max_calls=999).complete


def test_the_games_of_a_match_have_a_replay():
    games = er.Match([trusting] * 3, wrong=[2], games=2).play()
    assert "Game 2" in er.replay(games).html and "Game 1" not in er.replay(games[1]).html
