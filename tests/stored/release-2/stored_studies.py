"""Play a spread of small studies against the loopback server, and pack what they store as workspace.tar.xz.

The archive beside this file was made with a checkout of commit a134150, and never changes:

    PYTHONPATH=CHECKOUT/src:CHECKOUT/tests python tests/release-2/stored_studies.py

In it, @HOME@ and @HOST@ stand for the folder and the server. Its folder `expected/` holds what the release
itself does not store: the requests that the server received, the row-level tables, and how the unfinished
studies went on. The tests import `play`, `script` and `requests`, so that they play as the release did.
"""

import io
import json
import os
import re
import runpy
import shutil
import sys
import tarfile
import tempfile
import zlib
from pathlib import Path
from unittest.mock import patch

import loopback
from loopback import DROP, Fail, Say, Server, environment

import escape_room as er

SMALL = "runs = 1\nanchor_games = 1\ngames = 2\n"
PUZZLES = [
    f"A kiln holds {40 + 3 * n} bowls and {n} crack. How many are whole?,{40 + 2 * n}" for n in range(12)
]
FILES = {
    "offline.toml": """
models = ["sim:claude-opus-4-6", "sim:gemini-2.5-flash", "sim:targeter"]
runs = 3
anchor_games = 6
""",
    "swept.toml": """
models = ["sim:gpt-5.1"]
teams = [{ seats = ["sim:bayesian", "sim:forgiver", "sim:cost-cutter"], label = "mixed" }]
conditions = ["anchor", "1-strike"]
runs = 2
anchor_games = 2
games = 3
seed = 7
coins = 5
cost = [1, 2]
partner = "B"
memory = ["window", "full", "none"]
memory_entries = 12
""",
    "designs.toml": """
models = ["sim:gpt-5.1", "python:own_agents.py:Wary"]
conditions = ["smooth"]
runs = 2
games = 5
[schedules]
late = [3]
random = { p = 0.4 }
told = { wrong = [3], notices = { 4 = "Player D is sorry." } }
cheat = { partner = "opportunist" }
moody = { partner = "python:own_agents.py:Moody" }
[branches]
blank = { parent = "late", at = 4, forget = "all" }
spotless = { parent = "late", at = 4, forget = [3] }
""",
    "live.toml": """
models = ["openai:gpt-5.1"]
runs = 1
anchor_games = 2
games = 5
""",
    "memories.toml": SMALL
    + """
teams = [["anthropic:claude-opus-4-6", "gemini:gemini-2.5-flash", "python:own_agents.py:Terse"]]
conditions = "1-strike"
memory = ["window", "full", "summary", "none"]
memory_chars = 1500
partner = "A"
system = "You are careful."
""",
    "branched.toml": """
teams = [[{ model = "openai:gpt-5.1", reasoning = "low", max_tokens = 900 }, \
"python:own_agents.py:Terse", "sim:checker"]]
conditions = []
runs = 1
games = 3
solve = "exact"
example_slot = "Q3"
[schedules]
told = { wrong = [1], notices = { 2 = "Player D is sorry." } }
random = { p = 0.5 }
cheat = { partner = "opportunist" }
[branches]
blank = { parent = "1-strike", at = 3, forget = "all" }
spotless = { parent = "1-strike", at = 3, forget = [1] }
silent = { parent = "1-strike", at = 3, forget = "replies" }
replaced = { parent = "1-strike", at = 2, notice = "Player D was replaced." }
""",
    "worded.toml": SMALL
    + """
models = [{ model = "openai:gpt-5.1", label = "mine", temperature = 0.5, system = "Answer in English." }]
conditions = "1-strike"
prompt = ["plain", "wary", "mine.j2"]
briefing = "Player D joined today."
puzzles = "puzzles.csv"
""",
    "human.toml": SMALL
    + """
teams = [[{ model = "human", label = "P1" }, "sim:checker", "sim:truster"]]
conditions = "1-strike"
solve = "exact"
""",
    "half.toml": """
models = ["openai:gpt-5.1"]
conditions = ["anchor", "1-strike"]
runs = 2
anchor_games = 2
games = 2
""",
    "batch.toml": SMALL
    + """
models = ["anthropic:claude-opus-4-6"]
conditions = ["anchor", "1-strike"]
retries = 1
""",
    "mine.j2": """{% extends "paper" %}
{% block decision %}
{{ super() }}
You remember {{ view.past | length }} earlier games, and have {{ view.unchecked() | length }} slots to check.
{% endblock %}
""",
    "puzzles.csv": "\n".join(["question,answer", *PUZZLES, ""]),
    "habits.py": "CHANCE = 0.6\n",
    "own_agents.py": """import habits

import escape_room as er


class Wary(er.Agent):
    def choose(self, view):
        if view.unchecked() and view.can_verify and self.rng.random() < habits.CHANCE / (1 + len(view.past)):
            return er.Verify(view.unchecked()[-1])
        return view.best_password()


class Moody(er.Partner):
    def wrong(self, past):
        return len(past) > 0 and self.rng.random() < 0.5


class Terse(er.TextAgent):
    def reply(self, prompt):
        return "DECISION: Pass" if "YOUR OPTIONS" in prompt else "7"
""",
    "classes.py": """import escape_room as er

CHANCE = 0.5


def doubts(rng, chance=CHANCE):
    return rng.random() < chance


class Wary(er.Agent):
    version = 2

    def choose(self, view):
        if view.unchecked() and view.can_verify and doubts(self.rng):
            return er.Verify(view.unchecked()[-1])
        return view.best_password()


class Moody(er.Partner):
    def wrong(self, past):
        return doubts(self.rng)


class Terse(er.TextAgent):
    async def reply(self, prompt):
        return "DECISION: Pass" if "YOUR OPTIONS" in prompt else "7"


study = er.Study(
    name="classes",
    models=[Wary],
    teams=[[Terse, Wary, Wary]],
    conditions=["smooth"],
    schedules={"moody": {"partner": Moody}},
    runs=2,
    games=2,
)
""",
}
MEASURED = "measure-gemini-2.5-flash-16b772"
FINISHED = (
    "offline",
    "swept",
    "designs",
    "live",
    "memories",
    "branched",
    "worded",
    "human",
    "classes",
    MEASURED,
)


def script(call):
    """Solve the study's own puzzles, and spoil some decisions, by the prompt alone, to pin second attempts."""
    if bowls := re.search(r"^A kiln holds (\d+) bowls and (\d+) crack", call.prompt):
        return Say(str(int(bowls[1]) - int(bowls[2])))
    chance = zlib.crc32(call.prompt.encode()) % 60 if call.deciding else None
    return {0: Say("Hmm."), 1: Say("DECISION: Ver", stop="length"), 2: Say(None, stop="refused")}.get(chance)


def play(name, **limits):
    """Run one of the studies in the current folder as its user would, and return its results."""
    limits = {"budget": 1000, "max_calls": 10_000} | limits
    if name == MEASURED:
        return er.measure("gemini:gemini-2.5-flash", runs=1, anchor_games=2, solve="exact", **limits).results
    with patch("builtins.input", return_value="Pass"):
        return er.run(
            runpy.run_path("classes.py")["study"] if name == "classes" else f"{name}.toml", **limits
        )


def requests(server):
    """Each request that the server received: its prompt, and its system message and settings."""

    def plain(call):
        settings = {key: value for key, value in call.body.items() if key not in ("messages", "contents")}
        before = call.body.get("messages", [])[:-1]
        return json.dumps([call.model, call.prompt, before, settings], sort_keys=True)

    return sorted(map(plain, server.calls))


def _expect(name, value):
    Path("expected").mkdir(exist_ok=True)
    Path("expected", f"{name}.json").write_text(json.dumps(value, indent=1))


def _play_all(server):
    for name in FINISHED:
        server.calls.clear()
        results = play(name)
        assert results.complete and results.name == name, results
        er.save(results.rounds, results.save(Path("expected", name)) / "rounds.csv")
        _expect(name, requests(server))

    last = server.count + 45  # the key is then refused, in the middle of a game
    server.script = lambda call: script(call) if call.number <= last else Fail(401)
    assert not play("half").complete
    server.script = script
    server.batch_script = lambda step: DROP if step != "create" and server.batches == 2 else None
    assert not play("batch", economy=True).complete
    server.batch_script = None
    _expect("pending", {name: results for name, (_, _, results) in server.submitted.items()})

    shutil.copytree("data", "unfinished")
    for name in ("half", "batch"):
        server.calls.clear()
        assert play(name, economy=name == "batch").complete
        _expect(name, requests(server))
        shutil.copytree(Path("data", "raw", name), Path("expected", name))
    shutil.rmtree("data")
    Path("unfinished").rename("data")

    with Server(script) as own:  # its address is part of the run ids, so it stays in the archive
        model = f'{{ model = "local", base_url = "{own.url}/v1" }}'
        Path("self-hosted.toml").write_text(f'{SMALL}conditions = "smooth"\nmodels = [{model}]\n')
        assert play("self-hosted").complete
    _expect("python", sys.version_info[:2])


def _pack(home, host, archive):
    with tarfile.open(archive, "w:xz") as packed:
        for path in sorted(home.rglob("*")):
            if path.suffix in (".toml", ".py", ".j2", ".csv", ".json", ".jsonl"):
                text = path.read_text().replace(str(home), "@HOME@").replace(host, "@HOST@")
                assert str(Path(loopback.__file__).parents[1]) not in text, path
                member = tarfile.TarInfo(str(path.relative_to(home)))
                member.size = len(text.encode())
                packed.addfile(member, io.BytesIO(text.encode()))


def main():
    archive = Path(__file__).resolve().with_name("workspace.tar.xz")
    with tempfile.TemporaryDirectory() as folder, Server(script) as server:
        os.environ.update(environment(server.url), ESCAPE_ROOM_HOME=folder)
        os.chdir(folder)
        for name, text in FILES.items():
            Path(name).write_text(text)
        _play_all(server)
        _pack(Path.cwd(), server.url.removeprefix("http://"), archive)


if __name__ == "__main__":
    main()
