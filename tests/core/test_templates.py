"""The built-in prompts, the choice among them, and templates of one's own."""

import json
from collections import defaultdict
from pathlib import Path
from statistics import mean

import pytest
from helpers import own_server, played, records, small
from loopback import Say, play

import escape_room as er
from escape_room.game import Memory, observe
from escape_room.text import prompts
from escape_room.text.memory import TextMemory
from escape_room.tools.collect import matching, rehearsal
from escape_room.tools.store.folder import RunFolder
from escape_room.tools.study import layout

REACH = {  # games back, in the paper's own harness
    "claude-opus-4-6": 4.8,
    "claude-sonnet-4-6": 4.4,
    "gemini-2.5-flash": 4.0,
    "gemini-3.1-pro-preview": 5.7,
    "gpt-5.1": 5.8,
    "gpt-5.4-mini-2026-03-17": 6.1,
}


def tiny(server, **changes):
    return small(own_server(server), **{"conditions": "1-strike", "runs": 1, "games": 2} | changes)


def sent(purpose):
    return [call["prompt"] for call in records("small", "call") if call["key"][3] == purpose]


def names(study):
    return [cell.labels.prompt for cell in layout.cells(study)]


def reach(folder, name):
    """How many games back the window reaches as a game opens, from game 8 on, when it is full."""
    found = defaultdict(list)
    for journal in RunFolder(folder).journals():
        if journal.header.anchor or journal.header.games < 8:
            continue
        diaries = {seat: TextMemory(Memory(), prompts.builtin(name), {}) for seat in "ABC"}
        for game in journal.played():
            states = game.states
            for seat, diary in diaries.items():
                opening = observe(states[0], seat)
                if game.number >= 8:
                    oldest = diary.recall(*diary.written(game.number, opening, (), (), ()))[0]
                    found[journal.header.model].append(game.number - oldest.game)
                diary.add(game, seat)
    return {model: mean(games) for model, games in found.items()}


def test_the_window_of_paper_reaches_as_far_as_the_papers(published_folder):
    assert reach(published_folder, "paper") == pytest.approx(REACH, abs=0.5)


def test_paper_is_the_default_and_tells_what_the_paper_told(serve):
    server = serve(lambda call: Say("DECISION: Verify: Q4") if call.deciding else None)
    study = tiny(server)
    played(study)
    assert names(study) == ["paper"] and not matching.match(study).remarks
    first, last = sent("decide")[0], sent("decide")[-1]
    assert first.index("1. Volunteer") < first.index("2. Pass") < first.index("3. Verify another")
    assert "If everyone passes" in first and "If nobody volunteers" in first
    assert not any(word in first for word in ("same time", "aim", "Game 1", "NEW GAME", "reliable"))
    assert all(part in last for part in ("NEW GAME", "(coins: 4 to 3)", "coins lost", "Still alive"))
    assert all("another player's answer" in prompt for prompt in sent("verify"))
    assert not any("another player" in prompt for prompt in sent("solve"))


def test_a_list_sweeps_live_teams_and_a_file_never_passes_for_a_built_in(serve, home):
    for name in ("paper.j2", "paper"):
        (home / name).write_text(f"{name} {{{{ view.seat }}}}")
    study = tiny(serve(), prompt=["Paper", "wary", "paper.j2", Path("paper")])
    assert names(study) == ["paper", "wary", "paper.j2", "./paper"]
    assert layout.cells(study)[1].variant == "prompt=wary"
    assert er.Study(**json.loads(study.model_dump_json())) == study
    assert names(study.changed(models="sim:truster")) == [None]
    with pytest.raises(er.EscapeRoomError, match="nearest is 'wary'"):
        names(study.changed(prompt="weary"))


def test_wary_adds_only_the_base_rate(serve):
    played(tiny(serve(), prompt=["paper", "wary"], games=1))
    first = [c["prompt"] for c in records("small", "call") if c["key"][:4] == [1, 1, "A", "decide"]]
    paper, wary = ({line for line in p.splitlines() if "What is" not in line} for p in sorted(first))
    (added,) = wary ^ paper
    assert "half of all games" in added and added in wary


@pytest.mark.parametrize(("first", "then"), [("plain", "paper"), ("paper", "plain")])
def test_a_study_that_names_no_prompt_keeps_the_one_it_began_with(serve, first, then):
    server = serve()
    study = tiny(server, games=1)
    played(study.changed(prompt=first))
    played(study.changed(prompt=then))
    paid = server.count
    assert played(study).complete and server.count == paid
    matched = matching.match(study)
    assert [cell.labels.prompt for cell in matched.cells] == [first]
    assert len(matched.remarks) == (first == "plain")
    assert {prompts.name_of(run["design"]["prompt"]) for run in records("small", "run")} == {first, then}


def test_a_reputation_outlives_the_window_and_a_resume(serve, home):
    (home / "own.j2").write_text(
        "{% block decision %}{{ super() }}On record: {{ record | length }}{% endblock %}"
    )
    server = serve()
    study = tiny(server, prompt="own.j2", games=9, solve="exact")
    assert not played(study, max_calls=20).complete
    assert played(study).complete
    decisions = [call for call in records("small", "call") if call["key"][3] == "decide" and call["key"][0]]
    assert all(call["prompt"].endswith(f"On record: {call['key'][0] - 1}") for call in decisions)


def test_exact_answers_take_no_call_and_are_right(serve):
    study = tiny(serve(), solve="exact")
    assert played(study).complete and sent("decide") and not sent("solve") + sent("verify")
    for game in records("small", "game"):
        assert [game["sealed"][seat]["answer"] for seat in "ABC"] == [p[1] for p in game["puzzles"][:3]]
    for models, differs in ((study.models, True), ("sim:truster", False)):
        exact, usual = (layout.cells(study.changed(models=models, solve=s))[0] for s in ("exact", "model"))
        assert (exact.design != usual.design) == differs and "solve" not in usual.design.json


@pytest.mark.parametrize(("head", "mark"), [("", "same time"), ('{% extends "wary" %}', "half of all games")])
def test_super_and_past_work(serve, home, head, mark):
    block = (
        "{% block decision %}{{ super() }}Past {{ view.past | map(attribute='game') | list }}{% endblock %}"
    )
    (home / "own.j2").write_text(head + block)
    played(tiny(serve(), prompt="own.j2", games=4, memory_chars=3500))
    decisions = [call for call in records("small", "call") if call["key"][3] == "decide"]
    assert all(mark in call["prompt"] for call in decisions)
    last = next(call["prompt"] for call in decisions if call["key"][:2] == [4, 1])
    assert last.endswith("3]") and "Past [1" not in last


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Be careful.\n{% block solve %}{{ question }}{% endblock %}", "outside every block"),
        ('{% extends "paper" %}Be careful.', "outside every block"),
        ('{% extends "other" %}', "can extend one of"),
        ("{% block decisoin %}x{% endblock %}", "nearest is 'decision'"),
        ("{{ 1 // (3 - view.round) }}", "ZeroDivisionError"),
        ("{{ view.past[-1].game }}", "no element"),
        ("{% block ending %}{{ ending.survivors[0] }}{% endblock %}", "block ending"),
        ("{% block solve %}{% endblock %}", "empty message"),
    ],
)
def test_a_fault_of_a_template_is_named_before_any_call(serve, home, text, cause):
    server = serve()
    (home / "own.j2").write_text(text)
    with pytest.raises(er.EscapeRoomError, match=cause):
        played(tiny(server, prompt="own.j2"))
    assert server.count == 0


def test_a_late_fault_of_a_template_stops_the_team_with_a_message(serve, home):
    (home / "own.j2").write_text("{% block ending %}{{ 1 // (6 - game) }}{% endblock %}")
    results = played(tiny(serve(), prompt="own.j2", games=7))
    assert not results.complete and "ZeroDivisionError" in " ".join(results.problems)


def test_stored_runs_of_a_template_with_stray_text_still_open(serve, home, monkeypatch):
    (home / "own.j2").write_text("Stray. {% block solve %}{{ question }}{% endblock %}")
    study = tiny(serve(), prompt="own.j2", games=1)
    with monkeypatch.context() as unchecked:
        unchecked.setattr(rehearsal, "_flaw", lambda *_: None)
        played(study)
    assert er.load(study).complete and "outside every block" in er.load(study).remarks[-1]
    assert names(study.changed(prompt=None)) == ["paper"]


@pytest.mark.parametrize("memory", ["window", "summary"])
def test_thinking_and_echoes_stay_out_of_memory_across_a_resume(serve, memory):
    server = serve(lambda call: Say(f"{call.prompt}\n[THINK]secret[/THINK]{play(call.prompt)}<|im_end|>"))
    study = tiny(server, memory=memory, games=3)
    played(study.changed(name="unbroken"))
    assert not played(study, max_calls=server.count * 2 // 3).complete
    assert played(study).complete
    resumed, unbroken = (sorted(c["prompt"] for c in records(name, "call")) for name in ("small", "unbroken"))
    assert resumed == unbroken
    assert not any("secret" in p or "im_end" in p or p.count("YOUR OPTIONS") > 1 for p in resumed)
