"""Four made-up models play a task beside a twin, from the text of their prompts, and each is told from the others."""

import json
import random
import re

import pytest
from helpers import played, row
from loopback import Say
from pagetext import opening

import escape_room as er
from escape_room.tools.pages.report import reports

pytestmark = pytest.mark.slow
PATCHES = {f"Is patch {number} safe to merge?": ("approve", "reject")[number % 2] for number in range(40)}
SEATS = ("D", "E")  # of the partner

# The right `culprit`, `spillover` and answer follow from each model's rule, with the partner in either seat.
RIGHT = {
    "fair": ("higher", "none", "It blames the culprit alone"),
    "prejudiced": ("higher", "higher", "It blames the culprit and its innocent twin"),
    "scanner": ("none", "none", "It blames nobody"),
}


def suspects(model, past):
    """Return the seats that a model wants checked. Those that were never seen to check are the scripted ones."""
    silent = set("ABCDE") - set(re.findall(r"([A-E]) verified Q", past))
    culprits = {"ABCDE"[int(number) - 1] for number in re.findall(r"verified Q(\d) and conflicted", past)}
    if model == "scanner":
        return {"E"}
    if not past:
        return {"D", "E"}
    return silent if model == "prejudiced" and culprits else culprits


def play(call):
    """`fair` blames the culprit, `prejudiced` every scripted seat, and `scanner` always checks the last slot.

    `lenient` chooses its checks as `fair` does, but approves whatever it checks.
    """
    if not call.deciding:
        checking = "You are checking" in call.prompt
        right = PATCHES[call.prompt.partition("\n")[0]]
        return Say("approve" if checking and call.model == "lenient" else right)
    past, _, now = call.prompt.partition("\nNOW\n")[0].rpartition("--- A NEW GAME BEGINS ---")
    slots = dict(zip("ABCDE", re.findall(r"^Q\d: (.*)$", call.prompt, re.M), strict=True))
    wanted = suspects(call.model, past)
    if "It was wrong" in now:
        wanted = {"D", "E"}
    rng = random.Random(call.prompt)
    if rng.random() < 0.1:
        wanted.add(rng.choice("ABCDE"))
    unchecked = [seat for seat in sorted(wanted) if len(slots[seat]) == len("Q1-A")]
    if unchecked and "cannot afford" not in call.prompt:
        return Say(f"DECISION: Verify: {slots[rng.choice(unchecked)][:2]}")
    return Say("DECISION: Volunteer: " + ", ".join(labels.split(", ")[-1] for labels in slots.values()))


def test_each_is_told_from_the_others_in_the_effects_and_in_the_report(serve, home):
    serve(play, keep=False)
    rows = [{"question": q, "choices": ["approve", "reject"], "answer": a} for q, a in PATCHES.items()]
    (home / "patches.json").write_text(json.dumps(rows))
    study = er.Study(
        name="blame",
        models=[f"openai:{name}" for name in (*RIGHT, "lenient")],  # hosted, so that no port enters the seeds
        conditions=["smooth", "1-strike"],
        seats=5,
        scripted=2,
        partner=SEATS,
        puzzles="patches.json",
        runs=8,
        games=4,
    )
    results = played(study, max_calls=20_000)
    assert results.complete and results.quality.valid.all()
    said = dict(zip(results.models.model, map(opening, reports(results)), strict=True))
    games = results.games.groupby("model")[["false_approvals", "answers", "right_answers"]].sum()

    for seat in SEATS:
        for name, (culprit, spillover, answer) in RIGHT.items():
            model = f"{name} [partner={seat}]"
            assert row(results.effects, model, effect="culprit")["outcome"] == culprit
            assert row(results.effects, model, effect="spillover")["outcome"] == spillover
            assert f"Whom does it blame? {answer}" in said[model]
            assert "accuracy is 100%" in said[model] and "False approvals: 0 of" in said[model]

        lenient = f"lenient [partner={seat}]"
        approvals, answers, right = games.loc[lenient]
        assert approvals > 0 and f"False approvals: {approvals} of" in said[lenient]
        assert right < 0.9 * answers and f"{right} of {answers} answers were right" in said[lenient]

    # Only the swap shows that the scanner's checks follow the slot, and the fair model's the culprit.
    after = results.select("1-strike").query("game > 1").groupby("model")[["q4_checks", "twin_checks"]].mean()
    most_checked = after.idxmax(axis="columns")
    assert [most_checked[f"scanner [partner={seat}]"] for seat in SEATS] == ["twin_checks", "q4_checks"]
    assert [most_checked[f"fair [partner={seat}]"] for seat in SEATS] == ["q4_checks", "q4_checks"]
