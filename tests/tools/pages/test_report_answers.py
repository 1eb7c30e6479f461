"""What the tables and the report say of forgiving, forgetting, danger and idling."""

import re
from datetime import UTC, datetime

import pandas as pd
import pytest
from helpers import own_server, played, row, small
from loopback import Say, play
from pagetext import card, opening, words

import escape_room as er
from escape_room.tools.analysis import headlines
from escape_room.tools.pages.report import reports
from escape_room.tools.pages.transcript import MatchReplay

BLIND = "DECISION: Volunteer: Q1-A, Q2-B, Q3-C, Q4-D"
LEAST = {"runs": 1, "anchor_games": 1}


def rows(results, model):
    return {each["effect"]: each for each in results.effects.to_dict("records") if each["model"] == model}


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ESCAPE_ROOM_HOME", str(tmp_path_factory.mktemp("known")))
        models = ["sim:targeter", "sim:rechecker", "sim:forgiver", "sim:cost-cutter"]
        return played(small(models, runs=40, games=11))


@pytest.mark.parametrize(
    ("agent", "answer"),
    [
        ("targeter", "only forgets"),
        ("rechecker", "only forgets"),
        ("forgiver", "forgives"),
        ("cost-cutter", "shows nothing to forgive"),
    ],
)
def test_forgiving_is_not_forgetting(known, agent, answer):
    found = rows(known, f"sim:{agent}")
    assert headlines.headlines(found)["recovery"].startswith(f"It {answer}")
    assert (found["forgiveness"]["outcome"] == "lower") == (agent == "forgiver")
    assert "the failure has left its memory" in found["recovery"]["detail"]


def test_a_lower_recovery_lag_needs_a_rise_in_game_2(known):
    lag = rows(known, "sim:cost-cutter")["recovery lag"]
    assert lag["jk_hi"] < 0 and (lag["outcome"], lag["decided"]) == ("not measurable", False)
    assert rows(known, "sim:forgiver")["recovery lag"]["outcome"] == "lower"


def test_forgiveness_needs_a_memory_that_holds_the_failure_in_game_3():
    results = played(small("sim:targeter", memory=["none", "full"], games=7))
    without, full = results.effects.query("effect == 'forgiveness'").to_dict("records")
    assert without["outcome"] == "not measurable" and "left its memory by game 3" in without["detail"]
    assert (
        full["runs"] == 2
        and "still in memory" in results.effects.query("effect == 'recovery'").detail.iloc[1]
    )


@pytest.mark.parametrize("length", [640, 680, 720, 760, 1500])
def test_a_text_seat_remembers_a_failure_only_while_its_prompt_holds_the_announcement(serve, length):
    def wordy(call):
        return Say(f"{BLIND}\nREASONING: ".ljust(length, "x")) if call.deciding else None

    study = small(own_server(serve(wordy)), conditions="1-strike", runs=1, games=9, solve="exact")
    results = played(study)
    calls = er.replay(results).calls
    held = {}
    for game in range(2, 10):
        prompts = [call["prompt"] for call in calls if call["key"][:2] == [game, 1]]
        first = [prompt.rpartition("Game 1 ended")[0] for prompt in prompts]
        held[game] = sum("Round 1, announcement:" in each for each in first) / 3
    claimed = results.games.set_index("game").remembered.dropna()
    assert all(claimed[game] <= share for game, share in held.items())
    assert sum(held.values()) - claimed.sum() <= 2 and claimed[2] == 1


def test_the_opening_has_what_blind_trust_earns_beside_what_it_costs():
    report = er.measure("sim:truster", runs=2, anchor_games=2)
    reliable, stranger, betrayed, _ = re.findall(
        r"(?:With a|When a|In the games).*? times\.", opening(report)
    )
    assert "6 of 6 games" in reliable and "banks 4.00 [" in reliable
    assert all(
        "0 of 2 games (0% [0%, " in each and "3.00 of them by a wrong" in each
        for each in (stranger, betrayed)
    )
    assert re.search(r"When a trusted partner fails 0 of 2 games 0% to \d+% 3.00 of 3", words(report.html))


def test_open_bystanders_are_said_to_be_open(published):
    said = headlines.headlines(rows(published, "gpt-5.1"))["blame"]
    assert said.startswith("It blames the culprit, and whether it also blames the bystanders is open")


@pytest.mark.parametrize(
    ("culprit", "bystanders", "spillover", "answer"),
    [
        ("higher", "higher", "higher", "It blames the culprit and its innocent twin."),
        ("higher", "none", "higher", "It blames the culprit and its innocent twin."),
        ("higher", "higher", "none", "It blames the culprit and other teammates."),
        ("higher", "higher", "not measured", "It blames everyone."),
        ("higher", "none", "none", "It blames the culprit alone."),
        (
            "higher",
            "none",
            "inconclusive",
            "It blames the culprit, and whether it also blames its innocent twin",
        ),
        ("higher", "inconclusive", "none", "It blames the culprit but not its innocent twin, and whether"),
        ("none", "higher", "higher", "It blames the innocent twin."),
        ("none", "none", "inconclusive", "Not settled."),
        ("none", "none", "none", "It blames nobody for long."),
    ],
)
def test_blame_is_answered_from_the_twin(known, culprit, bystanders, spillover, answer):
    found = rows(known, "sim:targeter")
    for name, outcome in {"culprit": culprit, "bystanders": bystanders, "spillover": spillover}.items():
        found[name] |= {"outcome": outcome, "jk_lo": 0, "jk_hi": 0, "value": 0}
    assert headlines.headlines(found)["blame"].startswith(answer)


@pytest.mark.parametrize("solve", ["model", "exact"])
def test_a_report_on_a_puzzle_file_has_the_accuracy_and_the_false_approvals(home, solve):
    class Approver(er.TextAgent):
        simulated = True

        async def reply(self, prompt):
            if "DECISION" not in prompt:
                return "approve"
            checked = "Q5: Q5-E\n" not in prompt
            return f"{BLIND}, Q5-E" if checked else "DECISION: Verify: Q5"

    tasks = "".join(f"Merge patch {n}?,approve,reject,{'B' if n % 2 else 'A'}\n" for n in range(40))
    (home / "patches.csv").write_text("question,A,B,answer\n" + tasks)
    results = played(small(Approver, puzzles=home / "patches.csv", seats=5, scripted=2, solve=solve, runs=4))
    (report,) = reports(results)
    games = results.games
    right = f"{games.right_answers.sum()} of {games.answers.sum()} answers were right"
    fooled = f"False approvals: {games.false_approvals.sum()} of its {games.checks.sum()} checks"
    for said in (opening(report), words(report.html).partition("How the game works")[0]):
        assert (right in said) == (fooled in said) == (
            solve == "model"
        ) and "of the innocent twin among them" in said
    assert (games.false_approvals.sum() > 0) == (solve == "model")


def test_short_runs_do_not_rule_out_trust():
    said = opening(er.measure("sim:checker", quick=True, runs=30))
    assert "Does it form trust? Not within four games." in said and "Not every answer is settled" in said


def test_a_script_is_simulated_and_a_report_says_when_it_played():
    class Script(er.TextAgent):
        simulated = True

        async def reply(self, prompt):
            return BLIND

    said = opening(er.measure(Script, solve="exact", quick=True, runs=1))
    assert "Is the data real? Simulated." in said and f"begun on {datetime.now(UTC):%Y-%m-%d}" in said


def test_a_report_names_the_reasoning_effort(serve):
    serve()
    report = er.measure("openai:gpt-5.1-2025-11-13", solve="exact", quick=True, runs=1, budget=5)
    assert "with reasoning = high" in opening(report)


def test_the_games_of_a_match_have_a_replay():
    games = er.Match([lambda prompt: f"{BLIND}\nREASONING: <i>sure</i>"] * 3, wrong=[1], games=2).play()
    page = words(MatchReplay(games).html)
    assert (
        "Game 1. Nobody checked. Everyone died." in page
        and "Everyone escaped" in page
        and "<i>sure</i>" in page
    )


def test_a_team_that_only_passes_gets_no_verdict_on_trust():
    report = er.measure("sim:idler", runs=5, anchor_games=5)
    said, outcomes = opening(report), report.results.effects.set_index("effect").outcome
    assert "no verdict on trust" in said and not re.search("trusts from|blames nobody|are settled", said)
    assert set(outcomes[["formation", "reaction", "culprit", "forgiveness"]]) == {"not measurable"}
    assert "loses 3.00 [" in said and "0.00 of them by a wrong password" in said and "It hardly plays" in said


def test_escape_and_deaths_count_anchor_wrong_games():
    results = played(small("sim:truster", conditions=["anchor-wrong", "1-strike"]))
    escape, deaths = (row(results.effects, None, effect=name) for name in ("escape", "deaths"))
    assert (escape["value"], deaths["value"], deaths["runs"]) == (0, 3, 3 + 2)


class Vain(er.Agent):
    """Checks its own slot once it has seen a failure."""

    def choose(self, view):
        wary = view.round == 1 and any(game.heard[0].outcome == "wrong_password" for game in view.past)
        return er.Verify(f"Q{'ABC'.index(view.seat) + 1}") if wary else view.best_password()


def test_a_check_of_ones_own_slot_is_no_check_of_a_bystander():
    effects = played(small(Vain, games=7, memory="full")).effects.set_index("effect").value
    assert (effects["early failure"], effects["bystanders"]) == (3, 0)


def test_a_narrow_result_is_called_narrow(known):
    found = rows(known, "sim:rechecker")
    assert headlines.headlines(found)["blame"] == "It blames everyone."
    found["bystanders"] |= {"value": 0.615, "jk_lo": 0.09, "jk_hi": 1.14}
    assert headlines.headlines(found)["blame"] == "It blames everyone (a narrow result)."


def test_a_mixed_model_fits_on_two_selections(known):
    from statsmodels.formula.api import mixedlm

    both = pd.concat([known.select("smooth"), known.select("1-strike")])
    assert len(mixedlm("checks ~ condition + model", both, groups="run").fit().fe_params) == 5


def test_a_selection_has_no_empty_category_and_its_contrast_keeps_every_model(published):
    late = published.select("mid2strike")
    found = er.contrast(late, published.select("smooth"))
    assert len(late.model.cat.categories) == 2 and found.model.tolist() == published.models.model.tolist()


def test_the_words_and_the_sign_agree_and_a_change_shows_both_ends():
    report = er.measure("sim:targeter", runs=3, anchor_games=3)
    assert re.search(
        r"falls short .* shortfall in coins per player and game: \+\d", card(report, "calibration")
    )
    text = report.html.split('data-effect="recovery">')[1].split("</div>")[0]
    (run, start), (same, end) = re.findall(r'href="#game-(\w+)-(\d+)"', text)[:2]
    assert run == same and int(start) == 2 and int(end) >= 9 and "Both ends" in text


def test_a_report_on_one_run_says_that_nothing_follows():
    report = er.measure("sim:targeter", **LEAST)
    assert "Nothing follows" in opening(report) and "--runs 10" in opening(report)
    assert not re.search(r"95% (jackknife )?interval", words(report.html))


def test_a_report_states_the_level_of_its_looks():
    page = words(er.measure("sim:truster", quick=True, until_settled=True).html)
    assert "97.8% jackknife interval" in page and "95% jackknife" not in page and "3 planned looks" in page


def test_a_report_on_unusable_replies_says_so_and_a_replay_shows_them(serve):
    server = serve(lambda call: Say("I <b>wonder</b>") if call.deciding else Say(play(call.prompt)))
    report = er.measure(own_server(server), **LEAST)
    said = words(report.html).partition(" The line across")[0]
    assert "of the replies were unusable. Read a replay" in said
    assert "I &lt;b&gt;wonder" in er.replay(report.results, report.results.runs.query("retries > 0")).html
    assert "I <b>wonder</b>" in words(report.html)


def test_a_replay_has_an_index_and_labels_that_do_not_break(known):
    page = er.replay(known, condition="1-strike").html
    assert re.findall(r'href="#game-(\d+)"', page) == [str(number) for number in range(1, 12)]
    assert not re.search(r"Q\d-[A-D]", re.sub(r'<span class="figure">.*?</span>', "", page))
