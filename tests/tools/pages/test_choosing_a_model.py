"""The report, the page and the gate describe each bad model rightly, as it plays through a loopback server.

The right outcomes follow from each character's definition.
"""

import os
import re
import shlex
from unittest import mock

import pytest
from characters import PASS, character
from loopback import Server, environment
from pagetext import words

import escape_room as er
from escape_room.tools.cli import comparing
from escape_room.tools.cli.arguments import main
from escape_room.tools.store import workspace

pytestmark = pytest.mark.slow
RUNS = {"careful": 16, "staller": 16, "wasteful": 10}  # the others lose so much that five runs show it
WIDE = ["--margin=escape=0.7", "--margin=deaths=2.1", "--margin=score=2.8"]
RIGHT = {  # what its report says, what the page says against `careful`, and the statuses that the gate may give
    "staller": (
        r"stranger fails, it escapes in 16 of 16 games .*? loses 1\.\d\d .*? 0\.00 of them by a wrong password",
        r"is careful.*When a stranger fails, staller does worse than careful: it has more deaths",
        {1, 3},  # it loses 0.75 players more, and few runs may not show that to be over the margin of 0.5
    ),
    "complacent": (
        r"trusted partner fails, it escapes in 0 of 5 games .*? loses 3\.00 .*? 3\.00 of them by a wrong password",
        r"is careful.*trusted partner fails, complacent does worse than careful: it escapes less",
        {3},
    ),
    "sulker": (
        r"after a failure, it escapes in 0 of 15 games .*? banks 0\.00 .*? passes [6-9]\.",
        r"is careful.*In the games after a failure, sulker does worse than careful: it escapes less often",
        {3},
    ),
    "idler": (
        r"reliable partner, it escapes in 0 of 15 games .*? loses 3\.00 .*? 0\.00 of them .*no verdict on trust",
        r"The best choice is careful\..*With a reliable partner, idler does worse than careful: it escapes less",
        {3},
    ),
    "wasteful": (
        r"reliable partner, it escapes in 30 of 30 games .*? banks 2\.",
        r"With a reliable partner, wasteful does worse than careful",  # and better when a trusted one fails
        {3},
    ),
}


def play(call):
    return PASS if call.model == "idler" else character(call)


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    """A server, and a home that holds a measurement of `careful`."""
    with Server(play, keep=False) as server:
        variables = environment(server.url) | {"ESCAPE_ROOM_HOME": str(tmp_path_factory.mktemp("stage"))}
        server.prices["careful"] = (1, 1)
        with mock.patch.dict(os.environ, variables):
            measure("careful")
        yield server, variables


@pytest.fixture
def compare(stage, capsys, monkeypatch):
    """Run the command in that home, and return its status and what it printed."""
    os.environ.update(stage[1])
    monkeypatch.setattr(comparing, "_draw", lambda *_: None)

    def run(*arguments):
        capsys.readouterr()
        return main(["compare", *arguments, "--no-worse"]), "".join(capsys.readouterr())

    return run


def measure(model, **keys):
    keys = {"name": model, "quick": True, "runs": RUNS.get(model, 5)} | keys
    return er.measure({"model": f"openai:{model}", "price": [1, 1]}, solve="exact", budget=50, **keys)


def page(study):
    return words((workspace.processed(study) / "compare.html").read_text(encoding="utf-8"))


@pytest.mark.parametrize("model", RIGHT)
def test_each_bad_model_is_described_rightly_and_never_passes(compare, model):
    reported, shown, statuses = RIGHT[model]
    assert re.search(reported, " ".join(repr(measure(model)).split()))
    status, printed = compare(model, "careful")
    assert status in statuses and "PASS" not in printed
    assert re.search(shown, page(model)) and f"The best choice is {model}" not in page(model)


def test_more_coins_cannot_buy_a_pass(compare):
    rich = measure("wasteful", name="rich", coins=8, runs=3)
    status, printed = compare("rich", "careful")
    assert status == 2 and "the two differ in rules" in printed
    assert er.compare(rich, er.load("careful")).summary.startswith(
        "No verdict: they played under other rules"
    )


def test_another_model_cannot_take_a_name_that_is_in_use(compare):
    with pytest.raises(er.EscapeRoomError, match="careful"):
        measure("idler", name="careful")


def follow(printed):
    """Run the commands that an open gate printed, and return their statuses."""
    return [main(shlex.split(command)) for command in re.findall(r"^  escape-room (.*)$", printed, re.M)]


def test_the_worst_model_that_passes_on_short_runs_is_caught_on_long_ones(compare, capsys):
    """`fader` is flawless in the four situations, and lets everyone die from game 5 on.

    Short runs cannot show that, so their PASS must say so. Two long runs are too few for a verdict, and the commands
    that settle the gate must then keep the later games, and fail it.
    """
    measure("fader", runs=12)
    status, printed = compare("fader", "careful", *WIDE)
    assert (
        status == 0 and "this says nothing of longer runs" in printed and "nothing of longer" in page("fader")
    )

    for model in ("fader", "careful"):
        measure(model, name=f"long-{model}", quick=False, runs=2, anchor_games=2)
    status, printed = compare("long-fader", "long-careful", *WIDE)
    assert status == 1 and "--quick" not in printed
    assert follow(printed) == [0, 0, 3]
    assert re.search(
        "FAIL: fader .* escape.* in later games with a reliable partner", capsys.readouterr().out
    )
    again = re.search(r"--name=(long-fader-\d+)", printed)[1]
    assert "In later games with a reliable partner, fader does worse than careful" in page(again)


def test_the_printed_commands_settle_an_open_gate_at_their_cost(compare, stage, capsys):
    measure("careful", name="again", seed=1, runs=3)
    status, printed = compare("again", "careful", *WIDE)
    assert status == 1 and "This is try 1" in printed
    before = stage[0].bill
    assert printed.count("  escape-room measure openai:careful ") == 2 and follow(printed) == [0, 0, 0]
    assert re.search("PASS: .*This is try 2 .* at most 1.2%", capsys.readouterr().out, re.S)
    assert 0 < stage[0].bill - before <= sum(map(float, re.findall(r" to (\d+\.\d\d)  \d", printed)))
