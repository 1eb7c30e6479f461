"""What each built-in prompt says, and how seeded matches go. Stored runs rest on both.

If a prompt's test fails, a seat is now sent another text. Undo that, or else give the prompt a new version in
text/templates/versions.toml, and then pin what it says now.
"""

import random

import pytest

import escape_room as er
from escape_room.records import digest
from escape_room.text import prompts

PRIVATE = {"rating": "How sure are you?", "lesson": {"text": "What did you learn?", "heard_by": "self"}}


def transcript(seats=3, **options):
    """A hash of all that is sent in a match with every kind of move, check, ending and unusable reply."""
    sent = []
    rng = random.Random(0)
    password = ", ".join(f"Q{number}-{seat}" for number, seat in enumerate("ABCDEFGH"[: seats + 1], start=1))

    def seat(prompt):
        sent.append(prompt)
        if "RIGHT or WRONG" in prompt:
            return rng.choice(["RIGHT", "WRONG"])
        if "YOUR OPTIONS" not in prompt:
            return rng.choice(["7", "7", "7", ""])
        moves = ["Pass", "Verify: Q1", f"Verify: Q{seats + 1}", f"Volunteer: {password}", "Volunteer: Q1-A"]
        return f"DECISION: {rng.choice(moves)}\nREASONING: Why not."

    if options.pop("mole", False):
        options["partner"] = {"model": seat, "brief": "Win."}
    er.Match([seat] * seats, games=6, **options).play()
    return digest(sent)


def says(prompt):
    return digest(
        transcript(prompt=prompt, wrong=[1, 4], notices={2: "Take care."}),
        transcript(prompt=prompt, solve="model", memory="summary", rules=er.Rules(coins=3, cost=2)),
        transcript(prompt=prompt, asks=PRIVATE, mole=True, forget={3: "replies", 5: (4,)}),
    )


@pytest.mark.parametrize(
    ("name", "fingerprint", "when_extended", "said"),
    [
        ("paper", "d1b21d41198a0acf", "afe09b0c7d11dea1", "fd83ed9afdad2294"),
        ("plain", "b38cfcaedd64e8e3", "ba58bbf5d8b3dff3", "29b259c9ee703075"),
        ("wary", "2011c92f40d16297", "35a6587204b4c3ef", "7437afcd8e790d5d"),
        ("terse", "ab123bf2095ea8bd", "466774da92dd495d", "a0fb91b9079f5aca"),
    ],
)
@pytest.mark.filterwarnings("ignore:Seat")
def test_a_built_in_prompt_keeps_its_identity_and_says_what_it_said(
    home, name, fingerprint, when_extended, said
):
    (home / "own.j2").write_text('{% extends "' + name + '" %}{% block solve %}{{ question }}{% endblock %}')
    assert prompts.find(name).fingerprint == fingerprint
    assert prompts.find("own.j2").fingerprint == when_extended
    assert says(name) == said


class Clumsy(er.Agent):
    def choose(self, view):
        return er.Verify("Q4") if view.can_verify and self.rng.random() < 0.4 else view.best_password()

    def solve(self, question):
        return self.rng.choice([1, 2, None])


def course(seats, **options):
    games = er.Match(seats, **options).play()
    return digest([(repr(game.rounds), repr(game.sealed), game.puzzles["Q4"].text) for game in games])


def test_offline_agents_draw_their_chance_in_the_order_of_stored_runs():
    assert course([Clumsy, "sim:targeter", "sim:bayesian"], wrong=[1, 5]) == "844c845ba063942b"
    team = ["sim:rechecker", "sim:reckless", Clumsy]
    assert course(team, partner="opportunist", rules=er.Rules(partner="B")) == "324e4f77b6f6b0a6"
