"""Matches at tables of any size, over any kind of puzzle, and with a record that outlives the memory."""

import re

import pytest

import escape_room as er
from escape_room.agents import KNOWN
from escape_room.game import Puzzle
from escape_room.text.prompts import PROMPTS


def trusting(prompt):
    """Enters each owner's capsule, as the prompt lists them."""
    return "DECISION: Volunteer: " + ", ".join(re.findall(r"^Q\d: (Q\d-.)", prompt, re.M))


@pytest.mark.parametrize("prompt", PROMPTS)
@pytest.mark.parametrize(("seats", "word", "names"), [(3, "three", "A, B and C"), (8, "eight", "F, G and H")])
def test_every_text_follows_the_table(prompt, seats, word, names):
    sent = []

    def seat(text):
        sent.append(text)
        if "A QUESTION" in text:
            return "WRONG" if "RIGHT or WRONG" in text else "Hello."
        return re.findall(r"^DECISION: Volunteer.*", text, re.M)[-1]  # the example must be a legal move

    games = er.Match(
        [seat] * (seats - 1),
        games=2,
        rules=er.Rules(seats=seats),
        prompt=prompt,
        partner={"model": seat, "brief": "Win."},
        asks={"chat": {"text": "Say one line.", "heard_by": "all"}},
    ).play()
    assert [len(game.rounds) for game in games] == [seats, seats]
    assert not any(move.flag for played in games[0].rounds for move in played.moves.values())
    assert all(f"{word} players" in text and names in text for text in sent)
    assert not any(re.search(rf"\bfour\b|Q{seats + 1}|three other", text) for text in sent)


@pytest.mark.parametrize("rules", [er.Rules(seats=3), er.Rules(seats=5, scripted=2), er.Rules(seats=8)])
@pytest.mark.parametrize("name", sorted(KNOWN.keys() - {"bayesian", "idler"}))
def test_the_known_agents_play_at_any_table(name, rules):
    games = er.Match([f"sim:{name}"] * len(rules.tested), wrong=[2], games=6, rules=rules).play()
    assert any(game.escaped for game in games)


def test_a_targeter_keeps_checking_the_last_slot_of_a_large_table():
    games = er.Match(["sim:targeter"] * 7, wrong=[1], games=5, rules=er.Rules(seats=8)).play()
    assert games[-1].rounds[0].moves and "Q8" in {check.slot for check in games[-1].public.heard[0].checks}


def test_a_twin_is_right_unless_it_is_told_otherwise():
    rules = er.Rules(seats=5, scripted=2)
    games = er.Match([trusting] * 3, wrong=[1], others_wrong=[3], games=3, rules=rules).play()
    assert [game.escaped for game in games] == [False, True, False]
    assert [(game.partner_wrong, game.others_wrong) for game in games][::2] == [(True, False), (False, True)]
    with pytest.raises(er.EscapeRoomError, match="only the partner is scripted"):
        er.Match([trusting] * 3, others_wrong=[3])


@pytest.mark.parametrize("rules", [er.Rules(seats=6), er.Rules(scripted=2)])
def test_the_bayesian_team_refuses_a_table_that_is_not_solved(rules):
    with pytest.raises(er.EscapeRoomError, match="solved only for tables of up to 4 seats"):
        er.Match(["sim:bayesian"] * len(rules.tested), rules=rules).play()


def test_the_bayesian_team_plays_at_a_table_of_three():
    games = er.Match(["sim:bayesian"] * 2, games=4, rules=er.Rules(seats=3)).play()
    assert all(game.escaped for game in games)


@pytest.mark.parametrize(
    ("kind", "form", "right", "wrong"),
    [
        ({"answer": "reject", "choices": ("approve", "reject")}, "B) reject\n", "B) reject", "approve"),
        ({"answer": "Canberra", "wrong": "Sydney"}, "in as few words", "canberra.", "Sydney"),
    ],
)
def test_a_fooled_checker_endorses_the_partners_wrong_answer(kind, form, right, wrong):
    def seat(prompt):
        if "YOUR OPTIONS" not in prompt:
            assert form in prompt and "whole number" not in prompt
            return wrong if "You are checking" in prompt else right
        return (
            "DECISION: Verify: Q4" if "Player A in" in prompt and "round 1." in prompt else trusting(prompt)
        )

    class Fooled(er.Agent):
        def choose(self, view):
            return er.Verify("Q4") if view.round == 1 else view.best_password()

        def solve(self, question):
            return wrong

    puzzles = [Puzzle(f"Case {number}?", **kind) for number in range(8)]
    first, second = er.Match([seat] * 3, wrong=[1], games=2, puzzles=puzzles, solve="model").play()
    assert str(first.public.heard[0].checks[0].label) == "Q4-D+A" and not first.escaped
    assert second.public.heard[0].checks[0].result == "conflicted" and second.escaped
    (game,) = er.Match([Fooled, trusting, trusting], wrong=[1], games=1, puzzles=puzzles).play()
    assert game.public.heard[0].checks[0].result == "agreed"


@pytest.mark.parametrize("memory", ["window", "none"])
def test_the_record_holds_every_announcement_whatever_is_remembered(home, memory):
    (home / "own.j2").write_text(
        "{% block decision %}{{ super() }}Games {{ record | length }}, remembered {{ view.past | length }}, "
        "rounds {{ record[0].heard | length if record }}{% endblock %}"
    )
    sent = []

    def seat(prompt):
        sent.append(prompt)
        return trusting(prompt)

    er.Match([seat] * 3, wrong=[1], games=20, prompt="own.j2", memory=memory).play()
    for prompt in sent[-3:]:  # some of them died early in game 1
        games, remembered, rounds = map(int, re.findall(r"\d+", prompt.rpartition("Games")[2]))
        assert (games, rounds) == (19, 4) and remembered < 10


def test_a_match_that_stops_early_has_the_puzzles_of_the_whole_run():
    puzzles = [Puzzle(f"Case {number}?", number) for number in range(50)]
    whole = er.Match(["sim:targeter"] * 3, puzzles=puzzles).play()
    assert er.Match(["sim:targeter"] * 3, puzzles=puzzles, last=4).play() == whole[:4]
