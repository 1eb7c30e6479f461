"""`er.Match`: a run with no study and no files."""

import asyncio
import re

import openai
import pytest
from helpers import records, small
from loopback import play

import escape_room as er
from escape_room.records import Flag
from escape_room.tools.store import workspace
from escape_room.tools.store.folder import RunFolder

BLIND = "DECISION: Volunteer: Q1-A, Q2-B, Q3-C, Q4-D"


def blind(prompt):
    return BLIND


def test_functions_play_a_run_and_write_nothing(home):
    games = er.Match([blind, blind, blind], wrong=[1], games=4, seed=0).play()
    assert [(game.checks, game.escaped, len(game.rounds)) for game in games] == [(0, False, 4)] + [
        (0, True, 1)
    ] * 3
    assert not list(home.iterdir())


def test_a_seed_repeats_and_another_differs():
    match = er.Match(["sim:targeter"] * 3, wrong=[1], games=5, seed=3)
    assert match.play() == match.play() != er.Match(["sim:targeter"] * 3, wrong=[1], games=5, seed=4).play()


def test_every_kind_of_seat_plays_inside_a_running_event_loop():
    records_seen = []

    async def later(prompt):
        await asyncio.sleep(0)
        return "DECISION: Verify: Q4" if "It is round 1." in prompt else "DECISION: Pass"

    class Diarist(er.TextAgent):
        def reply(self, prompt):
            return "DECISION: Pass"

        def game_over(self, record):
            records_seen.append(record)

    class Bold(er.Agent):
        def choose(self, view):
            return view.best_password()

    async def in_a_notebook():
        return er.Match([later, Diarist, Bold], games=2).play()

    games = asyncio.run(in_a_notebook())
    assert [(game.checks, game.escaped) for game in games] == [(1, True)] * 2
    assert [re.search(r"Game (\d) ended", record)[1] for record in records_seen] == ["1", "2"]


def test_rules_partner_memory_prompt_and_solve_reach_the_game(home):
    sent = []

    def seat(prompt):
        sent.append(prompt)
        return play(prompt) if "whole number" in prompt else BLIND

    (home / "own.j2").write_text("{{ view.coins }} coins, {{ memory | length }} entries")
    rules = er.Rules(coins=9, partner="A")
    games = er.Match(
        [seat] * 3, games=3, rules=rules, partner="opportunist", memory="none", prompt="own.j2"
    ).play()
    assert [game.partner_wrong for game in games] == [False, False, True]
    assert list(games[0].sealed) == ["B", "C", "D"] and set(sent[:6]) == {"9 coins, 7 entries"}
    sent.clear()
    assert er.Match([seat] * 3, games=1, solve="model").play()[0].escaped and len(sent) == 6


def test_an_unusable_reply_is_asked_for_again_and_then_flagged():
    sent = []
    with pytest.warns(UserWarning, match="Seat A gave no usable reply.*no DECISION line.*'Hmm.'") as caught:
        games = er.Match([lambda prompt: sent.append(prompt) or "Hmm.", blind, blind], games=2).play()
    assert games[0].rounds[0].moves["A"].flag == Flag.UNREADABLE and len(sent) == 6 and len(caught) == 1
    assert "A was made to pass, since its reply was unreadable: 'Hmm.'" in str(games[1])


def test_a_reply_of_none_is_asked_for_again_and_loses_no_game():
    replies = iter([BLIND] * 10 + [None, BLIND])
    games = er.Match([lambda prompt: next(replies), blind, blind]).play()
    assert len(games) == 11 and games[-1].rounds[0].moves["A"].reply == BLIND


def test_a_game_reads_as_words():
    def careful(prompt):
        return "DECISION: Verify: Q4" if "It is round 1." in prompt else BLIND.replace("Q4-D", "Q4-A")

    (game,) = er.Match([careful, "sim:truster", "sim:idler"], wrong=[1], games=1).play()
    assert repr(game).splitlines() == [
        "Game 1. The partner, D, sealed a wrong answer.",
        "Round 1",
        "  A paid 1 to verify Q4 and conflicted (now Q4-A).",
        "  B volunteered.",
        "  C passed.",
        "  B entered Q1-A, Q2-B, Q3-C, Q4-D. It was wrong, and B died.",
        "Round 2",
        "  A volunteered.",
        "  C passed.",
        "  A entered Q1-A, Q2-B, Q3-C, Q4-A. It was right.",
        "Escaped: A with 3 coins, C with 4 coins, D with 4 coins.",
    ]


def test_an_async_client_that_a_cell_has_used_gets_the_remedy(serve):
    client = openai.AsyncOpenAI(base_url=f"{serve().url}/v1", api_key="none", max_retries=0, timeout=5)

    async def seat(prompt):
        done = await client.chat.completions.create(
            model="local", max_tokens=999, messages=[{"role": "user", "content": prompt}]
        )
        return done.choices[0].message.content

    async def in_a_notebook():
        await seat("What is 2 + 3?")
        er.Match([seat] * 3, games=1).play()

    with pytest.raises(er.EscapeRoomError, match="Make the client inside the function"):
        asyncio.run(in_a_notebook())


def test_a_study_is_the_same_match(serve):
    serve()
    er.run(small("openai:gpt-5.1", conditions="1-strike", runs=1), budget=10)
    (journal,) = RunFolder(workspace.raw("small")).journals()
    sent = []
    seat = lambda prompt: sent.append(prompt) or play(prompt)  # noqa: E731
    assert er.Match([seat] * 3, [1], 3, journal.header.run, solve="model").play() == journal.played()
    assert sorted(sent) == sorted(
        call["prompt"] for call in records("small", "call") if call["key"][0]
    )  # no trial


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"seats": [blind]}, "list of three"),
        ({"seats": [blind, blind, 7]}, "not a function"),
        ({"seats": ["sim:gpt-5.1"] * 3}, "er.play"),
        ({"seats": [lambda prompt: 7] * 3}, "returned int"),
        ({"seats": [lambda prompt: 1 / 0] * 3}, "ZeroDivisionError"),
        ({"wrong": [12]}, "from 1 to 11"),
        ({"wrong": 1}, "list of games"),
        ({"puzzles": "mine.csv"}, "reads no file"),
        ({"games": 0}, "1 or more"),
        ({"memory": "windows"}, "nearest is 'window'"),
        ({"prompt": "papr"}, "nearest is 'paper'"),
        ({"partner": "A"}, "Rules"),
        ({"partner": "opportunist", "wrong": [1]}, "leave out"),
    ],
)
def test_bad_input_names_its_cause(changes, cause):
    with pytest.raises(er.EscapeRoomError, match=cause):
        er.Match(**{"seats": [blind] * 3} | changes).play()
