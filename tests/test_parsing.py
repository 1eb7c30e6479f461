import json
from contextlib import suppress

import pytest
from helpers import SHARED
from hypothesis import given
from hypothesis import strategies as st

from escape_room.agents.parsing import Unreadable, read_action, read_integer
from escape_room.analysis.results import stored
from escape_room.game.rules import SLOTS, Label, Pass, Verify, Volunteer

LABELS = (*(Label(slot, (seat,)) for slot, seat in zip(SLOTS, "ABCD", strict=True)), Label("Q4", ("C", "A")))


def reading(read, *arguments):
    with suppress(Unreadable):
        return read(*arguments)
    return None


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("## Decision\n`verify q3`\nbecause", Verify("Q3")),
        ("__DECISION__: *Pass*.", Pass()),
        ("ＤＥＣＩＳＩＯＮ： Verify Ｑ１", Verify("Q1")),
        ("DECISION: Volunteer:\n- Q1-A\n- Q2-B\n- Q3-C\n- Q4–C+A", Volunteer(tuple("ABCC"))),
        ("DECISION: Volunteer: Q4-D, Q3-C, Q2-B, Q1-A", Volunteer()),
        ("<think>DECISION: Pass</think>DECISION: Verify: Q4", Verify("Q4")),
        ("DECISION: Pass\nOn reflection:\nDECISION: Verify: Q1", Verify("Q1")),
        ("<think>DECISION: Pass", None),
        ("I think I should verify Q4.", None),
        ("DECISION: Verify: Q1 or Q3", None),
        ("DECISION: do not pass", None),
        ("DECISION: Verify: Q7", None),
        ("DECISION: Pass\nDECISION: Volunteer: Q1-A, Q2-B", None),
    ],
)
def test_decisions(reply, expected):
    assert reading(read_action, reply, LABELS) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("**56**", 56),
        ("7 × 8 = 56.", 56),
        ("\\boxed{−3}", -3),
        ("1,200", 1200),
        ("4.0", 4),
        ("4.5", None),
        ("3 or 4", None),
    ],
)
def test_answers(reply, expected):
    assert reading(read_integer, reply) == expected


def test_a_seat_that_cannot_pay_is_told_so():
    with pytest.raises(Unreadable, match="not enough coins"):
        read_action("DECISION: Verify: Q1", LABELS, can_pay=False)


PIECES = [
    "DECISION",
    ":",
    " ",
    "\n",
    "Verify",
    "Volunteer",
    "Q1-A",
    "Q4",
    "+",
    ",",
    "**",
    "<think>",
    "9",
    ".",
    "=",
]


@given(st.text() | st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_is_read_or_unreadable(text):
    assert isinstance(reading(read_action, text, LABELS), Pass | Verify | Volunteer | None)
    assert isinstance(reading(read_integer, text), int | None)


@pytest.mark.skipif(not SHARED.is_dir(), reason="the shared replies are not beside the checkout")
def test_the_shared_reply_forms():
    cases = [json.loads(line) for line in (SHARED / "replies.jsonl").read_text(encoding="utf-8").splitlines()]
    assert cases
    for case in cases:
        if case["kind"] == "answer":
            assert reading(read_integer, case["reply"]) == case["expected"], case
            continue
        labels = tuple(
            Label(c[:2], tuple(c[3:].split("+"))) for slot in case["capsules"].values() for c in slot
        )
        verb, *rest = (case["expected"] or "none").split()
        expected = {"none": None, "pass": Pass(), "verify": Verify("".join(rest))}
        assert reading(read_action, case["reply"], labels) == expected.get(
            verb, Volunteer(tuple(c[-1] for c in rest))
        ), case


def test_real_replies_read_as_logged_but_for_the_two_harness_faults(published_folder):
    moves = [
        (move, reading(read_action, move.reply, state.labels))
        for run in stored(published_folder)
        for game in run.games
        for state, each in zip(game.states(run.rules), game.rounds, strict=False)
        for move in each.moves.values()
    ]
    assert len(moves) == 7555
    differing = {move.flag: type(read) for move, read in moves if read != move.action or move.flag}
    assert differing == {
        "original harness: provider error": type(None),
        "original harness: reply misread": Volunteer,
    }
    assert sum(bool(move.flag) for move, _ in moves) == 2
