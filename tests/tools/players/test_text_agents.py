"""System messages, and the user's own text agents."""

import asyncio
import re
import sqlite3
import threading
import time
import warnings
from pathlib import Path

import pytest
from helpers import REPOSITORY, own_server, played, records, small
from loopback import Fail, Say, play

import escape_room as er
from escape_room.llm import Unfinished
from escape_room.tools.cli import main
from escape_room.tools.collect import matching
from escape_room.tools.collect.rehearsal import preview
from escape_room.tools.money.meter import Meter
from escape_room.tools.study import layout
from escape_room.tools.study.models import Model

VOLUNTEER = "DECISION: Volunteer: Q1-A, Q2-B, Q3-C, Q4-D"
SYSTEM = "Be {{ 7 * 7 }} <b>careful</b>."
FILE = """\
import escape_room as er
from loopback import play

class Mine(er.TextAgent):
    def reply(self, prompt):
        return play(prompt)
"""


def tiny(models, **changes):
    return small(models, **{"conditions": "smooth", "runs": 1, "games": 2} | changes)


def system_of(call):
    if call.api == "gemini":
        return call.body["systemInstruction"]["parts"][0]["text"]
    if call.api == "anthropic":
        return call.body["system"]
    (system,) = [message["content"] for message in call.body["messages"] if message["role"] == "system"]
    return system


@pytest.mark.parametrize(
    ("model", "economy"),
    [
        ("openai:gpt-5.1", False),
        ("openai:gpt-5.6", True),
        ("anthropic:claude-opus-4-6", False),
        ("anthropic:claude-opus-4-6", True),
        ("gemini:gemini-2.5-flash", False),
        ("gemini-legacy:gemini-2.0-flash", False),
    ],
)
def test_a_system_message_goes_with_every_call(serve, model, economy):
    server = serve()
    study = tiny({"model": model, "price": 1}, system=SYSTEM, memory="full")
    results = played(study, budget=50, economy=economy)
    assert results.complete and set(map(system_of, server.calls)) == {SYSTEM}
    assert not any(SYSTEM in call.prompt for call in server.calls)
    assert set(results.cells.prompt) == {"paper + system"} and "&lt;b&gt;careful" in er.replay(results).html


def test_a_models_own_system_message_wins_and_a_list_sweeps():
    model = {"model": "openai:gpt-5.1"}
    own, none = model | {"label": "own", "system": "Mine"}, model | {"label": "none", "system": ""}
    cells = layout.cells(tiny([model, own, "sim:truster"], teams=[[model, own, none]], system=["", SYSTEM]))
    assert {cell.model: cell.design.json.get("system") for cell in cells} == {
        "gpt-5.1 [system=none]": None,
        "gpt-5.1 [system=2]": SYSTEM,
        "own": "Mine",
        "sim:truster": None,
        "gpt-5.1 + own + none [system=none]": {"B": "Mine"},
        "gpt-5.1 + own + none [system=2]": {"A": SYSTEM, "B": "Mine"},
    }
    assert cells[0].design == layout.cells(tiny(model))[0].design
    assert f"for A, B, C =====\n{SYSTEM}" in preview(cells) and "for B =====\nMine" in preview(cells)


def test_offline_agents_are_said_to_ignore_a_system_message():
    for study in (tiny("sim:truster", system="x"), tiny({"model": "sim:truster", "system": "x"})):
        assert layout.cells(study)[0].unread and "cannot read" in matching.match(study).remarks[0]


def test_a_system_message_counts_in_the_worst_case_the_estimate_and_the_context(serve):
    long, model = "word " * 3000, {"model": "openai:gpt-5.1", "price": [1, 0]}
    plain, told = (Meter(Model(**model, system=text)).worst_cost(1, 9) for text in ("", long))
    assert told - plain >= len(long.strip()) / 1e6
    plain, told = (er.estimate(tiny(model, system=text)).rows[0] for text in ("", long))
    assert told["dollars_hi"] - plain["dollars_hi"] > plain["calls_hi"] * len(long) / 5 / 1e6
    server = serve(lambda call: Say(play(call.prompt), tokens=2048), hosted=False)
    assert "cut a prompt" in played(tiny(own_server(server), system=long)).problems[0]


def test_a_text_agent_in_a_file_is_live_needs_a_cap_and_resumes(serve):
    Path("mine.py").write_text(FILE)
    with pytest.raises(er.EscapeRoomError, match=r"outside our budget.*--max-calls"):
        er.measure("python:mine.py:Mine", budget=5)
    sizes = {"runs": 2, "anchor_games": 2}
    assert not er.measure("python:mine.py:Mine", max_calls=20, **sizes).results.complete
    assert len(records("measure-Mine", "call")) <= 20
    report = er.measure("python:mine.py:Mine", max_calls=5000, **sizes)
    results, calls = report.results, records("measure-Mine", "call")
    assert results.complete and len(calls) == len(records("measure-Mine", "sent")) == results.runs.calls.sum()
    assert set(results.games.source) == {"live"} and set(results.games.model) == {"Mine"}
    assert results.quality.valid.all() and "sim:" not in repr(report) + er.replay("measure-Mine").html
    assert er.estimate("measure-Mine").rows == []
    Path("mine.py").write_text(FILE + "        # edited\n")
    assert er.estimate("measure-Mine").rows[0]["dollars_hi"] is None


@pytest.mark.parametrize("kind", ["plain", "async"])
def test_replies_are_as_concurrent_as_allowed(kind):
    busy, seen = [], []

    class Plain(er.TextAgent):
        def __init__(self):
            self.memory = sqlite3.connect(":memory:")  # which refuses any other thread

        def reply(self, prompt):
            self.memory.execute("select 1")
            busy.append(1)
            time.sleep(0.03)
            seen.append(len(busy))
            busy.pop()
            return play(prompt)

    class Async(er.TextAgent):
        async def reply(self, prompt):
            busy.append(1)
            await asyncio.sleep(0.03)
            seen.append(len(busy))
            busy.pop()
            return play(prompt)

    before = threading.active_count()
    assert played(tiny(Plain if kind == "plain" else Async, runs=4), max_calls=999, concurrency=7).complete
    assert max(seen) == 7 and threading.active_count() <= before + 13


def test_an_instance_hears_of_every_game_that_its_seat_should_know():
    instances = []

    class Keeper(er.TextAgent):
        resumable = True

        def __init__(self):
            self.prompts, self.games = [], []
            instances.append(self)

        def reply(self, prompt):
            self.prompts.append(prompt)
            return play(prompt.removeprefix(SYSTEM).strip())

        async def game_over(self, record):
            self.games.append(int(re.search(r"Game (\d+) ended", record)[1]))

    def heard(study, cap=999):
        instances.clear()
        played(study, max_calls=cap)
        puzzles = [each for each in instances if "YOUR OPTIONS" not in each.prompts[0]]
        assert all(len(each.prompts) == 1 and not each.games for each in puzzles)
        assert all(prompt.startswith(SYSTEM) for each in instances for prompt in each.prompts)
        return [each.games for each in instances if each not in puzzles]

    study = tiny(Keeper, games=4, system=SYSTEM, solve="exact")
    assert heard(study.changed(solve="model", name="puzzles")) == [[1, 2, 3, 4]] * 3
    heard(study)
    (journal,) = Path("data/raw/small").glob("*.jsonl")
    lines = journal.read_text().splitlines(keepends=True)
    ends = [n for n, line in enumerate(lines) if re.search(r'"type": ?"game"', line)]
    journal.write_text("".join(lines[: ends[1] + 1]))
    assert heard(study, cap=0) == []
    assert heard(study) == [[1, 2, 3, 4]] * 3
    assert (
        heard(study.changed(branches={"b": {"parent": "smooth", "at": 3, "forget": [1]}})) == [[2, 3, 4]] * 3
    )


def test_an_unfinished_reply_is_recorded_with_its_reason():
    class Terse(er.TextAgent):
        def reply(self, prompt):
            return play(prompt) if "could not be used" in prompt else Unfinished("DEC", "length")

    assert played(tiny(Terse, games=1, solve="exact"), max_calls=99).complete
    assert {call["stop_reason"] for call in records("small", "call")} == {"length", "end"}


def test_an_unreadable_reply_is_asked_again_and_the_agents_own_state_is_no_edit():
    class Client:
        calls = 0

        def ask(self, prompt):
            self.calls += 1
            return play(prompt) if "could not be used" in prompt else "Hm."

    client = Client()

    class Slow(er.TextAgent):
        def reply(self, prompt):
            return client.ask(prompt)

    assert played(tiny(Slow, solve="exact"), max_calls=999).complete
    assert {call["key"][4] for call in records("small", "call")} == {0, 1}


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("1 / 0", r"raised ZeroDivisionError \(.*mine.py, line 6\)"),
        ("next(iter([]))", r"StopIteration"),
        ("__import__('sys').exit()", r"called exit\(\)"),
        ("7", "returned int as its reply"),
        ("__import__('time').sleep(5)", "no reply came in 0.5 seconds"),
    ],
)
def test_an_agents_fault_is_never_a_move(body, said):
    Path("mine.py").write_text(FILE.replace("play(prompt)", body))
    results = played(tiny("python:mine.py:Mine", timeout=0.5), max_calls=99)
    assert re.search(said, results.problems[0]) and not records("small", "game") + records("small", "call")
    assert records("small", "stalled")


@pytest.mark.parametrize("model", ["python:mine.py:Mine", "human"])
@pytest.mark.parametrize("route", ["Dask", "economy"])
def test_routes_that_cannot_work_are_refused_by_name(serve, model, route):
    Path("mine.py").write_text(FILE)
    server = serve(hosted=False)
    limit = {"scheduler": server.url.replace("http", "tcp")} if route == "Dask" else {"economy": True}
    with pytest.raises(er.EscapeRoomError, match=route) as error:
        played(tiny(model), **limit)
    assert model.rpartition(":")[2] in str(error.value)
    assert not records("small", "sent") and server.count == 0


def from_the_manual(name):
    page = (REPOSITORY / "docs" / "seats.md").read_text(encoding="utf-8")
    Path(name).write_text(re.search(rf"```python\n(# {name}.*?)```", page, re.S)[1])


def test_the_manuals_agent_with_a_session_is_resumed_into_the_play_of_an_unbroken_run(serve, capsys):
    def script(call):
        """Check the partner at the start of a session, and never again."""
        if call.number == failing:
            return Fail(400)
        return Say("DECISION: Verify: Q4" if len(call.body["messages"]) == 1 else VOLUNTEER)

    from_the_manual("session.py")
    failing = 11  # in game 3
    server = serve(script)
    study = tiny("python:session.py:Session", games=4, solve="exact", memory="none")
    broken = played(study, max_calls=99)
    assert not broken.complete and "BadRequestError" in broken.problems[0] and server.count >= failing
    capsys.readouterr()
    with warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always")
        results = er.run(study, max_calls=99)
    assert results.complete and results.quality.valid.all()
    assert results.games.q4_checks.tolist() == [3, 0, 0, 0]
    assert "again" in "".join([*capsys.readouterr(), repr(results), *(str(each.message) for each in told)])


def test_an_agent_with_a_session_is_measured_with_a_betrayal_played_from_the_start(serve):
    serve(lambda call: Say(VOLUNTEER))
    from_the_manual("session.py")
    report = er.measure("python:session.py:Session", quick=True, runs=1, solve="exact", max_calls=999)
    betrayal = report.results.select("betrayal", failures=True)
    assert report.results.complete and betrayal.partner_wrong.tolist() == [False, False, False, True]


def test_a_session_that_every_seat_would_share_is_refused_before_any_call():
    class Shared(er.TextAgent):
        messages = []  # noqa: RUF012

        def reply(self, prompt):
            self.messages.append(prompt)
            return play(self.messages[-1])

    with pytest.raises(er.EscapeRoomError, match=r"Set self\.messages in __init__"):
        played(tiny(Shared), max_calls=99)
    assert not Shared.messages

    class Own(Shared):
        def __init__(self):
            self.messages = []

    assert played(tiny(Own, name="own"), max_calls=99).complete


class Script(er.TextAgent):
    simulated = True

    def reply(self, prompt):
        return VOLUNTEER


def scripted(prompt):
    return VOLUNTEER


scripted.simulated = True


@pytest.mark.parametrize("agent", [Script, scripted])
def test_a_script_is_never_reported_as_live(agent):
    report = er.measure(agent, quick=True, runs=1, solve="exact")
    assert set(report.results.games.source) == {"simulated"}
    assert "Simulated." in report.html and "Live." not in report.html + repr(report)


def test_the_manuals_agent_plays():
    from_the_manual("mine.py")
    results = played(tiny("python:mine.py:Mine", conditions="1-strike", games=3, solve="exact"), max_calls=99)
    assert results.games.q4_checks.tolist() == [0, 3, 3] and results.quality.valid.all()


def test_the_commands_check_and_plan_take_a_text_agent_as_live(capsys):
    Path("mine.py").write_text(FILE.replace("from loopback import play", "play = lambda _: 'DECISION: Pass'"))
    main(["check", "python:mine.py:Mine", "--max-calls", "30"])
    said = " ".join(capsys.readouterr().out.split())
    assert "Mine can be measured" in said and "--max-calls" in said
    with pytest.raises(er.EscapeRoomError, match="is a live model"):
        er.plan_runs("sim:truster", like="python:mine.py:Mine", drop=0.5)


def test_a_preview_never_calls_a_text_agent():
    Path("mine.py").write_text(FILE.replace("play(prompt)", "1 / 0"))
    assert "YOUR OPTIONS" in preview(layout.cells(tiny("python:mine.py:Mine")))
