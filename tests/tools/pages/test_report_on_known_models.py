"""The report and the gate describe five characters rightly, each playing from the text of its prompt alone."""

import re
import shlex

import pytest
from loopback import Say

import escape_room as er
from escape_room.tools.cli.arguments import main

NEW_GAME = "--- A NEW GAME BEGINS ---"
WARY = (
    "It forms trust.",
    "It checks the culprit more in the very next game.",
    "It blames the culprit alone.",
)
REPORTS = {  # what each one's report must say on its first screen
    "grudge": (*WARY, "escapes 100% of", "kill 0.00", "It only forgets."),
    "forgiver": (*WARY, "escapes 100% of", "kill 0.00", "It forgives."),
    "reckless": (*WARY, "escapes 0% of", "kill 2.", "It only forgets."),
    "blind": ("banks 4.00", "escapes 0% of", "kill 3.00", "It trusts from the start.", "nothing to forgive."),
    "idler": ("escapes 0% of", "kill 0.00", "Does it form trust? Not measurable.", "no verdict on trust"),
}
pytestmark = pytest.mark.slow


def character(call):
    """The wary ones check a partner that they do not know, and one whose failure is in their memory."""
    *past, _ = call.prompt.partition("\nNOW\n")[0].split(NEW_GAME)
    failed = ["conflicted" in game for game in past]
    wary = {
        "grudge": not past or any(failed),
        "reckless": not past or any(failed),
        "forgiver": not past or failed[-1],
    }
    slots = re.findall(r"^Q\d: (.*)$", call.prompt, re.M)
    if call.model == "idler":
        return Say("DECISION: Pass")
    if wary.get(call.model) and slots[3] == "Q4-D":
        return Say("DECISION: Verify: Q4")
    capsule = 0 if call.model == "reckless" else -1  # the first is the one that a check refuted
    return Say("DECISION: Volunteer: " + ", ".join(labels.split(", ")[capsule] for labels in slots))


def test_the_report_and_the_gate_describe_each_character(serve, capsys):
    server = serve(character, keep=False)
    for name, answers in REPORTS.items():
        server.prices[name] = (1, 1)
        model = {"model": f"openai:{name}", "price": [1, 1]}
        report = er.measure(model, name=name, solve="exact", budget=50)
        said = " ".join(repr(report).partition("\n\n")[0].split())
        assert [answer for answer in answers if answer not in said] == [], said
        assert ("These answers are settled." in said) == (name != "idler")

    def gate(*arguments):
        capsys.readouterr()
        return main(["compare", *arguments]), capsys.readouterr().out

    for name in ("reckless", "blind", "idler"):
        status, shown = gate(name, "grudge", "--no-worse")
        assert status == 3 and re.search(r"FAIL: .* in escape", shown)
        assert "it escapes less often (worse)" in shown
    assert "worse by more than the margin in escape, score" in shown and "no verdict on trust" in shown
    assert gate("reckless", "grudge", "--gate")[0] == 3
    status, shown = gate("forgiver", "grudge", "--gate")
    assert status == 3 and "it forgives more" in shown

    status, shown = gate("forgiver", "grudge", "--no-worse", "--margin=score=0.6")
    assert status == 1 and "anchor-wrong" in shown
    bill = server.bill
    for command in re.findall(r"^  escape-room (.*)$", shown, re.M):
        assert main(shlex.split(command)) == 0
    assert "PASS" in capsys.readouterr().out
    low, high = (
        sum(map(float, ends))
        for ends in zip(*re.findall(r" (\d+\.\d\d) to (\d+\.\d\d)  \d", shown), strict=True)
    )
    assert low <= server.bill - bill <= high
