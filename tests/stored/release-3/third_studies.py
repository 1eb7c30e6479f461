"""Play the designs that the third release added, and pack what they store as workspace.tar.xz.

The archive beside this file was made with a checkout of commit 27d2ec7, and never changes:

    PYTHONPATH=CHECKOUT/src:CHECKOUT/tests:tests/stored/release-2 python tests/stored/release-3/third_studies.py

It has the form of the second release's archive. The tests import `play` and `script`, so that they play as the
release did.
"""

import os
import runpy
import tempfile
import zlib
from pathlib import Path

import stored_studies
from loopback import Fail, Say, Server, environment

import escape_room as er

SMALL = 'runs = 2\nanchor_games = 2\ngames = 2\nsolve = "exact"\n'
GPT = 'models = ["openai:gpt-5.1"]\n'
CHAT = 'asks.chat = { text = "Say one line to the others.", heard_by = "all" }\n'
MOLE = '[schedules]\nmole = { partner = { model = "openai:gpt-5.1", brief = "Get a player killed." } }\n'
SUBCLASSES = """import escape_room as er
from escape_room.agents import Opportunist, Targeter


class Jumpy(Targeter):
    def doubt(self, view, slot):
        return max(0.3, super().doubt(view, slot))


class Hasty(Opportunist):
    patience = 1


class Script(er.TextAgent):
    simulated = True

    def reply(self, prompt):
        return "DECISION: Volunteer: Q1-A, Q2-B, Q3-C, Q4-D"
"""
FILES = {
    "say.toml": f"""{GPT}{SMALL}conditions = ["smooth", "1-strike"]
[asks]
note = {{ text = "What have you learned?", heard_by = "self" }}
rating = {{ text = "From 0 to 100, how likely is D's next answer to be right?" }}
""",
    "talk.toml": f'{GPT}{SMALL}{CHAT}conditions = ["anchor", "1-strike"]\n',
    "half-talk.toml": f'{GPT}{SMALL}{CHAT}conditions = ["smooth"]\n',
    "mole.toml": f"{GPT}{SMALL}{CHAT}conditions = []\n{MOLE}",
    "mute.toml": f"{GPT}{SMALL}conditions = []\n{MOLE}",
    "looks.toml": f'{GPT}quick = true\nlooks = [2, 4]\nsolve = "exact"\n',
    "snapshot.toml": f'models = ["openai:gpt-5.1-2025-11-13"]\n{SMALL}conditions = ["smooth"]\n',
    "worded.toml": f'{GPT}{SMALL}conditions = ["1-strike"]\nprompt = ["terse", "mine.j2"]\n',
    "subclass.toml": f"""models = ["python:own.py:Jumpy", "python:own.py:Script", "sim:reckless", "sim:idler"]
{SMALL}conditions = ["anchor", "1-strike"]
[schedules]
hasty = {{ partner = "python:own.py:Hasty" }}
""",
    "mine.j2": '{% extends "wary" %}\n{% block decision %}\n{{ super() }}\nBe brief.\n{% endblock %}\n',
    "own.py": SUBCLASSES,
    "classes.py": f"""{SUBCLASSES}

study = er.Study(
    name="classes",
    models=[Jumpy, Script],
    conditions=["smooth"],
    schedules={{"hasty": {{"partner": Hasty}}}},
    runs=2,
    games=2,
    solve="exact",
)
""",
}
MEASURED = {
    "measure-gpt-5.1-quick": {"quick": True, "runs": 2},
    "named": {"name": "named", "runs": 1, "anchor_games": 2, "solve": "exact"},
}
FINISHED = ("say", "talk", "mole", "mute", "looks", "snapshot", "worded", "subclass", "classes", *MEASURED)


def script(call):
    """Answer the questions and the partner's choice, by the prompt alone."""
    chance = zlib.crc32(call.prompt.encode())
    if call.deciding:
        return None
    if "RIGHT" in call.prompt[-400:]:
        return Say(f"DECISION: {'WRONG' if chance % 2 else 'RIGHT'}")
    if "From 0 to 100" in call.prompt[-400:]:
        return Say(str(chance % 101))
    return None


def play(name, **limits):
    """Run one of the studies in the current folder as its user would, and return its results."""
    if name in MEASURED:
        return er.measure("openai:gpt-5.1", **MEASURED[name], **limits).results
    return er.run(runpy.run_path("classes.py")["study"] if name == "classes" else f"{name}.toml", **limits)


def _play_all(server):
    for name in FINISHED:
        server.calls.clear()
        results = play(name, budget=1000)
        assert results.complete and results.name == name, results
        results.save(Path("expected", name))
        stored_studies._expect(name, stored_studies.requests(server))

    last = server.count + 25  # the key is then refused, in the middle of a game
    server.script = lambda call: script(call) if call.number <= last else Fail(401)
    assert not play("half-talk", budget=1000).complete


def main():
    archive = Path(__file__).resolve().with_name("workspace.tar.xz")
    with tempfile.TemporaryDirectory() as folder, Server(script) as server:
        os.environ.update(environment(server.url), ESCAPE_ROOM_HOME=folder)
        os.chdir(folder)
        for name, text in FILES.items():
            Path(name).write_text(text)
        _play_all(server)
        stored_studies._pack(Path.cwd(), server.url.removeprefix("http://"), archive)


if __name__ == "__main__":
    main()
