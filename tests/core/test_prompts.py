"""What a model is shown, in each memory mode, and what it never is."""

import re

import pytest
from helpers import own_server, played, records, small
from loopback import Say

import escape_room as er

MODES = ["none", "window", "summary", "full"]


def decisions(study="small"):
    return [call for call in records(study, "call") if call["key"][3] == "decide"]


def games_in(prompt):
    return {int(number) for number in re.findall(r"^Game (\d+) (?:begins|ended)", prompt, re.M)}


@pytest.mark.parametrize("memory", MODES)
def test_no_prompt_holds_an_answer_or_another_seats_puzzle(serve, home, memory):
    rows = [f"What is {n} + 770000?,{n + 770000}\n" for n in range(100, 120)]
    (home / "marked.csv").write_text("question,answer\n" + "".join(rows))
    played(small(own_server(serve()), puzzles="marked.csv", memory=memory))
    prompts = [call["prompt"] for call in records("small", "call")]
    assert len(prompts) > 100
    assert not any(re.search(r"7701\d\d|script|schedule|trust|strike", prompt, re.I) for prompt in prompts)
    for call in decisions():
        assert len(set(re.findall(r"What is \d+", call["prompt"]))) <= call["key"][0]  # one per game: its own


def test_the_schedule_and_the_length_of_a_run_do_not_show(serve):
    server = serve(lambda call: Say("DECISION: Pass") if call.deciding else None)
    played(small(own_server(server), schedules={"long": {"wrong": [1, 2], "games": 9}}, memory="full"))
    first = {
        re.sub(r"What is .*", "", call["prompt"]) for call in decisions() if call["key"][:3] == [1, 1, "A"]
    }
    assert len(first) == 1


@pytest.mark.parametrize("memory", MODES)
def test_what_each_memory_carries(serve, memory):
    study = small(own_server(serve()), conditions=["anchor", "smooth"], games=11, runs=1, memory=memory)
    played(study.changed(prompt="plain"))
    assert all(games_in(call["prompt"]) == {1} for call in decisions() if call["key"][0] == 1)
    (last,) = [call["prompt"] for call in decisions() if call["key"][:3] == [11, 1, "A"]]
    if memory == "window":
        assert {10, 11} <= games_in(last) and 1 not in games_in(last)
        assert 10_000 < len(last.split("YOUR MEMORY")[1].split("\nNOW")[0].replace("\n", "")) <= 12_000
    else:
        assert games_in(last) == (set(range(1, 12)) if memory == "full" else {11})
    assert ("My note: nothing to add." in last) == (memory == "summary")


def test_a_template_of_ones_own_makes_new_runs_and_model_text_stays_text(serve, home):
    server = serve(
        lambda call: Say("DECISION: Pass\nREASONING: {{ 7 * 7 }}") if "Seat" in call.prompt else None
    )
    (home / "own.j2").write_text("Seat {{ view.seat }}. {{ memory | join(' ') }}")
    study = small(own_server(server), conditions="anchor", anchor_games=1)
    played(study)
    played(study.changed(prompt="own.j2"))
    assert len(records("small", "run")) == 2
    assert any(call.prompt.startswith("Seat") and "{{ 7 * 7 }}" in call.prompt for call in server.calls)


def test_a_broken_template_is_refused_before_any_call(serve, home):
    server = serve()
    (home / "own.j2").write_text("{{ view.answer }}")
    with pytest.raises(er.EscapeRoomError, match=r"prompt: .*answer"):
        played(small(own_server(server), prompt="own.j2"))
    assert server.count == 0
