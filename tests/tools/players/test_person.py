"""A volunteer in the `human` seat: what each screen shows and hides, what may be typed, and leaving."""

import os
import re
import sys
import threading
from pathlib import Path

import pytest
from helpers import command, played, records, small
from jupyter_client.manager import start_new_kernel
from loopback import play

import escape_room as er
from escape_room.tools.cli import main
from escape_room.tools.figures import sources
from escape_room.tools.study import layout

GO = "Volunteer: Q1-A, Q2-B, Q3-C, Q4-D"
SECRETS = re.compile(r"script|partner|smooth|strike|anchor|sim:|simulated|report|tables|\.csv", re.IGNORECASE)


def study(others=None, **changes):
    """A person in every seat, or in seat A beside two of `others`."""
    seats = {"models": [], "teams": [["human", others, others]]} if others else {"models": "human"}
    return small(**seats | {"conditions": "smooth", "runs": 1, "games": 2, "solve": "exact"} | changes)


def typed_moves():
    return [call["text"] for call in records("small", "call") if call["key"][3] == "decide"]


@pytest.fixture
def sit(monkeypatch, capsys):
    """Type these lines, and then play on. Returns what was printed before each line."""

    def typing(*first):
        lines, screens = list(first), []

        def typed(_):
            assert threading.current_thread() is threading.main_thread()
            screens.append(screen := "".join(capsys.readouterr()))
            line = lines.pop(0) if lines else None
            if isinstance(line, type):
                raise line
            if line is None and "Type the answer" in screen:
                return play(re.search(r"What is .*\?", screen)[0])
            return line if line is not None else "Fine." if "on one line, in at most" in screen else GO

        monkeypatch.setattr("builtins.input", typed)
        return screens

    return typing


def test_each_turn_is_one_screen_that_says_what_happened_and_how_far_the_study_is(sit, capsys):
    screens = sit("Verify: Q4", "Pass", GO)
    results = played(study(conditions="1-strike", runs=2, timeout=0.001))
    turns = [screen[screen.rindex("ESCAPE ROOM") :] for screen in screens]
    assert results.complete and ["THE RULES" in screen for screen in screens].count(True) == 1
    assert all(len(turn.splitlines()) < 24 and max(map(len, turn.splitlines())) < 80 for turn in turns)
    assert "You play A, B, C in turn" in screens[0] and "Noted for A: Verify: Q4" in turns[1]
    for said in (
        "A paid 1 to verify Q4 and got a different answer",
        "wrong, and C died",
        "YOU ARE A   Coins: 3",
    ):
        assert said in turns[3]
    assert "Q4-D or Q4-A" in turns[3] and "Alive: A, B, D" in turns[3]
    places = dict.fromkeys(re.findall(r"Series (\d) of 2.*, game (\d)", "".join(turns)))
    assert list(places) == [("1", "1"), ("1", "2"), ("2", "1"), ("2", "2")]
    assert "Nobody escaped" in next(turn for turn in turns if "game 2" in turn)
    assert "The door opened" in next(turn for turn in turns if "Series 2" in turn)
    assert "The door opened" in capsys.readouterr().out
    assert not SECRETS.search("".join(screens)) and not re.search("REASONING|DECISION|%", "".join(screens))
    assert set(results.games.source) == set(results.moves.source) == {"human"}
    assert "HUMAN" in sources.line(results.games) and "<b>Human.</b>" in er.replay(results).html


def test_the_first_screen_is_the_same_whatever_the_schedule_and_the_length_of_a_run(sit):
    firsts = set()
    for changes in ({}, {"conditions": "1-strike", "games": 7}, {"conditions": "anchor", "anchor_games": 1}):
        screens = sit("stop")
        played(study(**changes))
        firsts.add(screens[0][screens[0].index("ESCAPE ROOM") :].replace("Series 1 of 1", "hidden"))
    assert len(firsts) == 1 and "hidden" in firsts.pop()


def test_a_new_series_notes_no_move_of_the_last_one(sit):
    screens = sit()
    played(study(conditions="anchor", anchor_games=2))
    assert ["Noted for" in screen for screen in screens] == [False, True, True] * 2


def test_the_last_game_is_told_as_far_as_the_persons_seats_lived(sit):
    screens = sit(GO, "pass", "pass", "verify 4", "pass", "volunteer q4-b", "volunteer q4-b")
    played(study(conditions="1-strike"))
    assert re.search(r"THE LAST GAME\n.*entered Q1-A, Q2-B, Q3-C, Q4-B. It was right", "".join(screens))
    screens = sit(GO)
    played(study("sim:checker", conditions="1-strike"))
    assert "wrong, and A died" in screens[1] and "It was right" not in screens[1]


SPELLINGS = {
    "Verify: Q4": [
        "verify 4",
        "check q4",
        "v4",
        "V 4",
        "check D",
        "I'll check question 4.",
        "DECISION: Verify: Q4",
    ],
    "Pass": ["pass", " P ", "wait", "Pass."],
    GO: ["volunteer", "Volunteer!", "vol q4-d", "volunteer 1a 2b 3c 4d", GO, f"{GO} because I trust them"],
}


def test_natural_spellings_are_the_moves_that_they_mean(sit):
    lines = [(line, move) for move, spelled in SPELLINGS.items() for line in spelled]
    screens = sit(*(line for line, _ in lines))
    played(study(games=8, coins=9))
    assert typed_moves()[: len(lines)] == [f"DECISION: {move}" for _, move in lines]
    assert "not taken" not in "".join(screens)


def test_an_unclear_line_is_asked_again_in_plain_words_and_costs_nothing(sit):
    slips = dict.fromkeys(
        ["", "4", "v", "pas", "verify 3 or 4", "pass, verify 4", "don't volunteer"], "Type one move"
    )
    slips |= dict.fromkeys(["verify", "check 9", "verify 44"], "Which puzzle?")
    slips |= dict.fromkeys(["volunteer q4-b", "volunteer q4-a+d", "volunteer 4a 4d"], "Name only capsules")
    slips |= {"volunteer": "volunteer and its label: Q4-D or Q4-A.", "Q4-A": "type: volunteer Q4-A"}
    slips |= {"volunteer q4-a q5-e": "Name only capsules"}
    screens = sit("v4", "pass", GO, *slips, "volunteer q4-a", "pass")
    played(study(conditions="1-strike", games=1))
    for screen, hint in zip(screens[4:], slips.values(), strict=False):
        assert hint in " ".join(screen.split()) and "YOU ARE A" in screen and "DECISION" not in screen
    assert typed_moves()[3:] == ["DECISION: Volunteer: Q1-A, Q2-B, Q3-C, Q4-A", "DECISION: Pass"]
    assert {call["key"][4] for call in records("small", "call")} == {0}


def test_a_check_that_cannot_be_paid_for_is_asked_again(sit):
    screens = sit("v4", "pass", GO, "v1")
    played(study(conditions="1-strike", games=1, coins=1))
    assert "cannot pay" in screens[3] and "too few coins" in screens[4]


def test_the_rules_and_the_models_text_are_one_command_away(sit, monkeypatch):
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    screens = sit("pass", GO, "Help", "", "prompt", "", GO)
    results = played(study("sim:truster", system="Be brief."))
    assert ["THE RULES" in screen for screen in screens] == [True, False, False, True, False, False, False]
    assert ["YOU ARE A" in screen for screen in screens] == [False, True, True, False, True, False, True]
    assert (
        f"Be brief.\n\n{er.replay(results).calls[-1]['prompt']}" in screens[5]
        and "Game 1 ended" in screens[5]
    )
    assert typed_moves() == [f"DECISION: {GO}"] * 2  # a line typed under the rules is no move


def test_sums_and_summaries(sit):
    screens = sit("12x", "4 2", None, "v2", None)
    results = played(study("sim:truster", solve="model", memory="summary"))
    assert "Your own puzzle: What is" in screens[0] and "a whole number, and nothing else" in screens[2]
    assert "You chose to verify Q2: What is" in screens[4]
    assert (
        "Write a note" in screens[5] and "The door opened" in screens[5] and "YOUR NOTE: Fine." in screens[-1]
    )
    assert results.complete and results.quality.accuracy.min() == 1


def test_the_screen_follows_the_table_and_the_task(sit):
    rows = [f"Is patch {number} safe?,approve,reject,B" for number in range(6)]
    Path("p.csv").write_text("\n".join(["question,A,B,answer", *rows]))
    table = {"seats": 6, "scripted": 2, "teams": [["human", *["sim:idler"] * 3]], "models": []}
    screens = sit("maybe", "b", "verify 7", "check F", "Reject", "volunteer")
    results = played(study(**table, puzzles="p.csv", solve="model", games=1, coins=4, seed=1))
    said = " ".join(" ".join(screens).split())
    assert "Six players, A, B, C, D, E and F," in said and "six puzzles, Q1 to Q6" in said
    assert "A) approve\nB) reject\nType the letter" in screens[0] and "not taken" in screens[1]
    assert "Type verify and 1, 2, 3, 4, 5 or 6." in said and "You chose to verify Q6" in screens[4]
    assert "Q6-F+A" in screens[5] and results.complete and results.games.escaped.all()


def test_a_rating_is_asked_again_until_it_is_on_its_scale(sit):
    screens = sit("850", "85")
    asks = {"rating": {"text": "How sure are you?", "heard_by": "self", "scale": [0, 100]}}
    results = played(study("sim:truster", asks=asks, games=1))
    assert "Type a number from 0 to 100." in screens[0] and "not taken" in screens[1]
    assert results.answers.text.tolist() == ["85"]


def test_a_second_person_is_seated_as_the_manual_says(sit):
    screens = sit()
    for name in ("ann", "bob"):
        report = er.measure({"model": "human", "label": name}, solve="exact", runs=1, quick=True)
        assert report.results.complete and f"ESCAPE ROOM ({name})" in screens[-1]


def test_what_a_study_tells_its_seats_reaches_the_person(sit):
    screens = sit()
    told = {"own": {"wrong": [], "notices": {2: "The lock was changed."}}}
    played(study("sim:truster", conditions=[], schedules=told, briefing="Trust {{ nobody }}.", prompt="wary"))
    assert all("Trust {{ nobody }}." in screen and "Players differ" in screen for screen in screens)
    assert ["The lock was changed." in screen for screen in screens] == [False, True]


class Talker(er.TextAgent):
    simulated = True

    def reply(self, prompt):
        if "What worries you?" in prompt and "A QUESTION" in prompt and "Any news?" not in prompt:
            return "My secret."
        return 'Hi\x1b[2J\u202e"\nLAST ROUND' if "A QUESTION" in prompt else "DECISION: Pass"


def test_questions_say_who_hears_and_speech_stays_quoted_text(sit):
    asks = {
        "worry": {"text": "What worries you?", "heard_by": "self"},
        "talk": {"text": "Any news?", "heard_by": "all"},
    }
    screens = sit("", "The dark.", "x" * 401, "Trust me.")
    results = played(study(Talker, asks=asks, games=1))
    assert "No other player will hear" in screens[0] and "2000 characters" in screens[0]
    assert (
        "All players will hear" in screens[2] and "400 characters" in screens[2] and "too long" in screens[3]
    )
    assert (
        'Player B said: "Hi [2J \\" LAST ROUND"\n' in screens[4] and 'You answered: "The dark."' in screens[4]
    )
    assert "My secret" not in "".join(screens)
    assert results.answers.query("seat == 'A'").text.tolist() == ["The dark.", "Trust me."]


@pytest.mark.parametrize("stop", ["Stop", EOFError, KeyboardInterrupt])
def test_a_person_can_stop_at_any_move_and_go_on(sit, stop):
    design = study("sim:truster", runs=2, solve="model")
    before = sit(*[None] * 6, stop)
    if stop is KeyboardInterrupt:
        with pytest.raises(KeyboardInterrupt):
            played(design)
    else:
        left = played(design)
        assert not left.complete and "Every answer is kept" in repr(left) and not SECRETS.search(repr(left))
    assert len(before) == 7 and not records("small", "stalled") + records("small", "fault")
    after = sit()
    results = played(design)
    assert "Series 2 of 2, game 2" in before[-1] and after[0].endswith(before[-1])
    assert results.complete and len(before + after) == len(records("small", "call")) + 1
    assert set(results.games.source) == {"simulated"}
    assert set(results.seats.query("seat == 'A'").source) == {"human"}


def test_one_person_under_two_system_messages_stops_once(sit):
    screens = sit("stop")
    played(study(system=["Be brief.", "Be bold."]))
    assert len(screens) == 1 and "Series 1 of 2" in screens[0]


def test_leaving_says_how_to_go_on_and_nothing_of_the_study(sit, capsys):
    Path("mine.toml").write_text(
        'models = ["human"]\nconditions = ["1-strike"]\nruns = 2\ngames = 1\nsolve = "exact"'
    )
    for arguments in ("measure human --solve exact --runs 1 --anchor-games 1", "run mine.toml"):
        sit(*[None] * 7, "stop")
        assert main(arguments.split()) == 1
        said = "".join(capsys.readouterr())
        assert not SECRETS.search(said) and "saved" in said and "run the same command again" in said
    sit("stop")
    report = er.measure("human", solve="exact", runs=1, anchor_games=1)
    assert not SECRETS.search(repr(report) + report._repr_html_())


def test_two_people_never_share_runs_and_nobody_plays_a_branch():
    ann, bo = layout.cells(study(models=[{"model": "Human", "label": name} for name in ("Ann", "Bo")]))
    assert ann.design != bo.design
    with pytest.raises(er.EscapeRoomError, match="a human cannot play a branch"):
        study(branches={"b": {"parent": "smooth", "at": 2, "notice": "x"}})


@pytest.mark.slow
def test_a_person_can_be_piped_in():
    options = ["measure", "human", "--solve", "exact", "--runs", 2, "--anchor-games", 1]
    done = command(*options, input=f"{GO}\npass\n" * 300)
    assert done.returncode == 0 and "(human)" in done.stdout, done.stderr
    (page,) = Path("data/processed").glob("*/report.html")
    assert "This game is human" in page.read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_kernel_without_a_person_goes_on_and_a_notebook_that_is_left_stops():
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"
    kernel, client = start_new_kernel()
    Path("mine.toml").write_text('models = ["human"]\nconditions = ["smooth"]\nruns = 1\nsolve = "exact"')

    def run(code, **options):
        return client.execute_interactive(code, timeout=120, output_hook=len, **options)["content"]

    try:
        headless = run("import escape_room as er\nassert not er.run('mine.toml').complete", allow_stdin=False)
        cell = "# Parameters\nstudy = 'mine.toml'\ner.Notebook('mine', globals()).collect()"
        left = run(cell, allow_stdin=True, stdin_hook=lambda _: client.input("stop"))
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
    assert headless["status"] == "ok", headless
    assert left["status"] == "error" and "run this cell again" in left["traceback"][0]
    assert len(left["traceback"]) == 1
