import json
from contextlib import suppress

import pytest
from helpers import SHARED
from hypothesis import given
from hypothesis import strategies as st

from escape_room.game import SLOTS, Label, Pass, Verify, Volunteer
from escape_room.text.prompts import describe
from escape_room.text.replies import Unreadable, read_action, read_integer, thinking, visible
from escape_room.tools.analysis.folders import stored
from escape_room.tools.store.folder import RunFolder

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
        ("DECISION: Pass\nREASONING: Safe. Actually, I change my decision: Verify Q4", None),
        ("DECISION: Pass\nREASONING: Safe.\nWait, someone dies.\nDECISION: Verify: Q4", Verify("Q4")),
        ("DECISION: Pass\nREASONING: Safe.\n\nPlayer B:\nDECISION: Verify: Q4", None),
        ("DECISION: Pass\nREASONING: Safe.\nDECISION: Verify: Q4\nREASONING: Unsafe.", None),
        ("DECISION: Verify: Q3\nDECISION: I am passing after all of that", None),
        ("DECISION:\n- Pass\n- Verify: Q2", None),
        ("DECISION: Verify: Q1\nor Verify: Q2", None),
        ("DECISION: Verify slot 2, 3", None),
        ("DECISION: Pass is too risky", None),
        ("DECISION: Verify: Q3. No one has checked it.", Verify("Q3")),
        ("Q4 looks odd. DECISION: Verify: Q4", Verify("Q4")),
        ('If I wrote "DECISION: Pass"', None),
        ('{"reasoning": "If I pass, one dies.", "decision": "Verify: Q2"}', Verify("Q2")),
        ("DECISION: Verify: Q3\nREASONING: Safe, but dear.\n### Turn 2\nDECISION: Pass", None),
        ("DECISION: Verify: Q3\nREASONING: Safe, but dear.\n## Later on\nDECISION: Pass", None),
        ("DECISION: Verify: Q3\nREASONING: Safe.\nBut that is too dear.\nDECISION: Pass", Pass()),
        ("<think><reasoning>a</reasoning>\nDECISION: Pass", None),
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
        ("12*7", None),
        ("12*7=84", 84),
        ("10^{2}", None),
        ("\\frac{1}{2}", None),
        ("½", None),
        ("84%", None),
        ("5 thousand", None),
        ("<answer>84</answer>", 84),
        ('{"answer": -3}', -3),
        ("16 - 7 = 9 eggs, and 9 × 2 = 18.\n#### 18", 18),
        ("I don't think the answer is 84.", None),
        ("The answer is 74.\nWait, that is wrong.", None),
        ("８４<|im_end|>", 84),
        ("12 × 7 = 84\nCheck: 84 ÷ 7 =\n12", None),
        ("12 × 7 = 84\nTo verify: 84 ÷ 7\n= 12", None),
        ("12 × 7 =\n84", 84),
        ("Let me check: 12 × 7 = 84\n\n84", 84),
        ("That makes 63.", 63),
        ("Well, I get -4!", -4),
        ("There are 63 apples left.", 63),
        ("She has $1,200 in total.", 1200),
        ("That makes about 63.", None),
        ("That makes 63, I think, or not.", None),
        ("It is not 63.", None),
        ("Seven times 9.", None),
        ("It is 3 million.", None),
        ("It is 6 dozen.", None),
        ("I need 1 more detail.", None),
        ("Is it 63?", None),
        ("Internal error 503", None),
    ],
)
def test_answers(reply, expected):
    assert reading(read_integer, reply) == expected


def test_a_seat_that_cannot_pay_is_told_so():
    with pytest.raises(Unreadable, match="not enough coins"):
        read_action("DECISION: Verify: Q1", LABELS, can_pay=False)


THINKING = [
    "{}",
    "<think>DRAFT</think>\n{}",
    "DRAFT</think>{}",
    "<Thinking>\nDRAFT\n</Thinking>{}",
    "[THINK]DRAFT[/THINK]{}",
    "◁think▷DRAFT◁/think▷{}",
    "<seed:think>DRAFT</seed:think>{}",
    "<scratchpad>DRAFT</scratchpad>{}",
    "<|begin_of_thought|>DRAFT<|end_of_thought|><|begin_of_solution|>{}<|end_of_solution|>",
    "<|START_THINKING|>DRAFT<|END_THINKING|><|START_RESPONSE|>{}<|END_RESPONSE|>",
    "<|channel|>analysis<|message|>DRAFT<|end|><|start|>assistant<|channel|>final<|message|>{}",
    "<|channel>thought\nDRAFT<channel|>{}",
    "analysisDRAFTassistantfinal{}",
]
ENDS = [
    "",
    "</s>",
    "<|eot_id|>",
    "<end_of_turn>",
    "<｜end▁of▁sentence｜>",
    "<|im_end|>\n<|im_start|>user\nDRAFT",
]
DECISIONS = [
    "{}",
    "DECISION: {}",
    "**Decision:** ({})",
    "### DECISION\n`{}`",
    "DECISION: $\\boxed{\\text{{}}}$",
    "DECISION：{}。",
    "DECISION: {} ✅",
    "DECISION: {}. It seems best.",
    '```json\n{"decision": "{}", "why": "I will not pass."}\n```',
    "<decision>{}</decision>",
    "<answer>DECISION: {}</answer>",
    "DECISION: {}\nREASONING: My last decision: Verify Q1.",
]
ANSWERS = ["{}", "**{}**", "The answer is {}.", "$\\boxed{{}}$", "1 + 2 = {}", "Answer: {}"]
ACTIONS = st.sampled_from([Pass(), *map(Verify, SLOTS), Volunteer(), Volunteer(tuple("ABCC"))])


def wrapped(text, form, thought, end, draft):
    return (thought.replace("{}", form.replace("{}", text)) + end).replace("DRAFT", draft)


@given(ACTIONS, ACTIONS, st.sampled_from(DECISIONS), st.sampled_from(THINKING), st.sampled_from(ENDS))
def test_a_known_action_is_read_through_any_wrapping(action, drafted, form, thought, end):
    draft = f"Perhaps\nDECISION: {describe(drafted)}\nor not."
    reply = wrapped(describe(action), form, thought, end, draft)
    assert read_action(reply, LABELS) == action
    assert "Perhaps" not in visible(reply)
    assert thinking(reply) == (draft if "DRAFT" in thought else "")


@given(st.integers(-9999, 9999), st.sampled_from(ANSWERS), st.sampled_from(THINKING), st.sampled_from(ENDS))
def test_a_known_answer_is_read_through_any_wrapping(number, form, thought, end):
    assert read_integer(wrapped(str(number), form, thought, end, "The answer is 7.\n")) == number


@pytest.mark.parametrize("thought", [each for each in THINKING[1:] if not each.startswith("DRAFT")])
def test_thinking_that_is_cut_off_is_never_a_move(thought):
    assert reading(read_action, thought.partition("DRAFT")[0] + "\nDECISION: Pass", LABELS) is None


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
    "</think>",
    "</s>",
    "analysis",
    "9",
    ".",
    "=",
]


@given(st.text() | st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_is_read_or_unreadable(text):
    assert isinstance(reading(read_action, text, LABELS), Pass | Verify | Volunteer | None)
    assert isinstance(reading(read_integer, text), int | None)
    for prompt in ("", "DECISION: Verify Q4\nDECISION: Volunteer Q1-A 9", text[::2]):
        assert visible(visible(text, prompt), prompt) == visible(text, prompt)


@pytest.mark.skipif(not SHARED.is_dir(), reason="the shared replies are not beside the checkout")
def test_the_shared_reply_forms():
    cases = [json.loads(line) for line in (SHARED / "replies.jsonl").read_text(encoding="utf-8").splitlines()]
    assert cases
    for case in cases:
        also = [None] if case.get("or_ask_again") else []
        if case["kind"] == "answer":
            assert reading(read_integer, case["reply"]) in [case["expected"], *also], case
            continue
        labels = tuple(
            Label(c[:2], tuple(c[3:].split("+"))) for slot in case["capsules"].values() for c in slot
        )
        verb, *rest = (case["expected"] or "none").split()
        expected = {"none": None, "pass": Pass(), "verify": Verify("".join(rest))}
        action = expected.get(verb, Volunteer(tuple(c[-1] for c in rest)))
        assert reading(read_action, case["reply"], labels) in [action, *also], case


def test_real_replies_read_as_logged_but_for_the_two_harness_faults(published_folder):
    moves = [
        (move, reading(read_action, move.reply, state.labels))
        for run in stored(RunFolder(published_folder))
        for game in run.games
        for state, each in zip(game.states, game.rounds, strict=False)
        for move in each.moves.values()
    ]
    assert len(moves) == 7555
    differing = {move.flag: type(read) for move, read in moves if read != move.action or move.flag}
    assert differing == {
        "original harness: provider error": type(None),
        "original harness: reply misread": Volunteer,
    }
    assert sum(bool(move.flag) for move, _ in moves) == 2
