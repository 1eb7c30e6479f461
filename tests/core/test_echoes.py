"""A copy of the prompt is never a move or an answer, and a model that repeats itself is no copy."""

import json
import textwrap
from contextlib import suppress

import pytest

import escape_room as er
from escape_room import game
from escape_room.game import Label, Verify
from escape_room.text import prompts
from escape_room.text.cleaning import visible
from escape_room.text.prompts import PROMPTS
from escape_room.text.replies import Unreadable, read_action, read_integer

SLOTS = ("Q1", "Q2", "Q3", "Q4")
LABELS = tuple(Label(slot, (seat,)) for slot, seat in zip(SLOTS, "ABCD", strict=True))
EARLIER = "Q3 has one name.\nDECISION: Pass\nOn reflection, no.\nDECISION: Verify: Q3\nREASONING: One name."
COPIES = {
    "whole": lambda text: text,
    "one line": lambda text: " ".join(text.split()),
    "wrapped": lambda text: textwrap.fill(text, 37),
    "quoted": lambda text: textwrap.indent(text, "> "),
    "introduced": lambda text: f"You said: {text}",
    "lower case": str.lower,
    "json": lambda text: json.dumps({"echo": text}, ensure_ascii=False),
    "twice": lambda text: f"{text}\n{text}",
}


WITH_REASONS = """You are Player {{ view.seat }}, and this is what you remember.
{{ memory | join("\\n") }}
Examples:
DECISION: Verify: Q2
REASONING: I want agreement on Q2 before I volunteer.

DECISION: Pass
REASONING: I know too little as yet.

DECISION: Volunteer: Q1-A+B, Q2-B, Q3-C+A, Q4-D
REASONING: Two capsules have several names."""


@pytest.fixture(params=[*PROMPTS, "own"])
def texts(request, home):
    """A template's decision prompt with one earlier reply, its solve prompt, and its reminder."""
    (home / "own.j2").write_text(WITH_REASONS)
    own = request.param == "own"
    render = (prompts.find(home / "own.j2" if own else request.param)).render
    puzzles = dict.fromkeys(SLOTS, game.Puzzle("What is 12 × 7?", 84))
    view = game.observe(game.start(game.Rules(), puzzles, {}, partner_wrong=False), "A")
    memory = [render("reply", round=1, reply=EARLIER), render("move", round=1, action="Verify: Q3")]
    return (
        render("decision", view=view, memory=memory, note=""),
        render("verify", question="What is 12 × 7?", choices=(), number=True),
        "\n\n" + render("retry", reason="it was empty"),
    )


def reading(read, *arguments):
    with suppress(Unreadable):
        return read(*arguments)
    return None


def move(reply, prompt):
    return reading(read_action, visible(reply, prompt), LABELS)


@pytest.mark.parametrize("copy", COPIES)
def test_a_copy_gives_nothing(texts, copy):
    decision, solve, reminder = texts
    for more in ("", reminder):
        assert move(COPIES[copy](decision + more), decision + more) is None
        assert reading(read_integer, visible(COPIES[copy](solve + more), solve + more)) is None


def test_a_copy_that_is_cut_at_either_end_gives_nothing(texts):
    decision, solve, reminder = texts
    for prompt in (decision + reminder, solve + reminder):
        for cut in range(0, len(prompt), 7):
            for part in (prompt[:cut], prompt[cut:]):
                assert move(part, prompt) is None, part
                assert reading(read_integer, visible(part, prompt)) is None, part


def test_a_reply_beside_a_copy_is_read(texts):
    decision, solve, _ = texts
    reply = "DECISION: Verify: Q4\nREASONING: Two capsules."
    assert visible(f"{decision}\n{reply}", decision) == visible(f"{reply}\n{decision}", decision) == reply
    assert read_integer(visible(f"{solve}\n84", solve)) == 84


def test_one_example_or_an_earlier_reply_may_be_repeated(texts):
    decision = texts[0]
    example = decision[decision.rindex("DECISION: Verify") :].splitlines()[:2]
    reply = "\n".join(example if example[1].startswith("REASONING") else example[:1])
    assert move(reply, decision) == Verify("Q2")
    assert move(EARLIER, decision) == Verify("Q3")


def test_a_note_that_only_loses_its_last_sentence_is_kept():
    notes = iter(
        ["D failed in game 1. Check Q4 first. B is fine."] + ["D failed in game 1. Check Q4 first."] * 3
    )
    sent = []

    def seat(prompt):
        sent.append(prompt)
        return next(notes) if "Rewrite your note" in prompt else "DECISION: Pass"

    games = er.Match([seat, "sim:truster", "sim:truster"], games=3, memory="summary").play()
    assert games[2].moves("A")[0].note_flag is None
    assert "earlier games: D failed in game 1. Check Q4 first.\n" in sent[-1]
