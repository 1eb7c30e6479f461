"""A fault of a provider or a parser never looks like behaviour."""

import os
from collections import Counter

import pytest
from helpers import journals, own_server, played, records, row, small
from loopback import Fail, Say, flaky
from serving import THREE

from escape_room.tools.collect.limiter import Limiter
from escape_room.tools.store import workspace


def test_passing_faults_change_nothing_but_the_count_of_retries(serve):
    serve()
    study = small(THREE, conditions="1-strike", runs=1)
    calm = played(study.changed(name="calm"), budget=100)
    serve(flaky(0.2))
    stormy = played(study.changed(name="stormy", retries=20), budget=100)
    assert stormy.complete and records("stormy", "game") == records("calm", "game")
    assert calm.quality.retries.sum() == 0 < stormy.quality.retries.sum()


def test_an_outage_yields_no_data_and_the_study_resumes_after_it(serve):
    server = serve(lambda call: Fail(503) if call.number > 15 else None)
    study = small("openai:gpt-5.1", retries=2, conditions="smooth", runs=3, games=2)
    results = played(study, budget=100)
    assert not results.complete and "503" in results.problems[0]
    assert results.cells.empty and results.quality.incomplete_runs.tolist() == [3]
    assert set(results.effects.verdict) == {"not measured"}

    server.script = None
    assert played(study, budget=100).complete
    assert server.answered == len(records("small", "call"))  # nothing was paid twice


def test_a_retry_waits_as_long_as_the_server_asks(serve):
    times = []

    def refuse_seat_a_once(call):
        if call.prompt.startswith("You are Player A"):
            times.append(call.time)
            return Fail(429, headers={"retry-after": "0.6"}) if len(times) == 1 else None
        return None

    assert played(small(own_server(serve(refuse_seat_a_once)), conditions="anchor", anchor_games=1)).complete
    assert times[1] - times[0] >= 0.6


def test_concurrency_falls_to_the_servers_limit(serve):
    server = serve(lambda call: Fail(429) if server.busy >= 4 else None, delay=0.02)
    results = played(
        small(own_server(server), conditions="anchor", anchor_games=15, retries=50), concurrency=64
    )
    assert results.complete
    assert server.count - server.answered < 64 + server.answered / 3


def test_concurrency_recovers():
    limiter = Limiter(8)
    for _ in range(20):
        limiter.back_off()
    assert limiter.limit == 1
    for _ in range(200):
        limiter.succeeded(promptly=True)
    assert limiter.limit == 8


def test_a_lasting_fault_stops_that_model_alone(serve, capsys):
    server = serve(lambda call: Fail(401) if call.api == "openai" else None)
    del os.environ["GEMINI_API_KEY"]
    results = played(small(THREE), budget=100, concurrency=2)
    assert set(results.cells.model) == {"claude-opus-4-6"}
    assert Counter(call.api for call in server.calls)["openai"] <= 2
    assert "gpt-5.1 stopped: the key was refused" in repr(results) and "set GOOGLE_API_KEY or" in repr(
        results
    )
    assert "secret" not in str(journals("small")) + str(capsys.readouterr())


@pytest.mark.parametrize(
    ("bad", "flag", "reason"),
    [
        (Say("I would verify Q2, I think."), "unreadable", "no DECISION line"),
        (Say("DECISION: Volunteer: Q1-A, Q2-B, Q3-C, Q4-A"), "unreadable", "no capsule Q4-A"),
        (Say(""), "empty", "it was empty"),
        (Say("No.", "refused"), "refused", "refusal"),
        (Say("DECISION: Verify: Q2", "length"), "cut off", "cut off"),
    ],
)
def test_an_unusable_reply_is_asked_for_twice_more_and_then_flagged(serve, bad, flag, reason):
    server = serve(
        lambda call: (
            bad if call.prompt.startswith("You are Player A") and "round 1. Coins" in call.prompt else None
        )
    )
    results = played(small(own_server(server, max_tokens=100), conditions="anchor", anchor_games=1))
    tries = [
        call
        for call in server.calls
        if call.prompt.startswith("You are Player A") and "round 1. Coins" in call.prompt
    ]
    assert [reason in call.prompt for call in tries] == [False, True, True]
    assert [call.body["max_tokens"] for call in tries] == (
        [100, 200, 400] if flag == "cut off" else [100] * 3
    )
    first = row(results.moves, "local", seat="A", round=1)
    assert (first["move"], first["flag"]) == ("pass", flag)


def test_a_second_try_that_reads_is_not_flagged(serve):
    server = serve(lambda call: None if "could not be used" in call.prompt else Say("hm"))
    quality = played(small(own_server(server))).quality
    assert quality.valid.all() and quality.invalid.sum() == 0
    assert quality.retries.sum() == server.count / 2


@pytest.mark.parametrize("deciding", [True, False])
def test_a_cell_with_many_flagged_replies_gets_no_verdict(serve, deciding):
    def seat_a_or_a_sum(call):
        chosen = call.prompt.startswith("You are Player A") if deciding else " + " in call.prompt[:20]
        return Say("hm") if chosen else None

    server = serve(seat_a_or_a_sum)
    results = played(small(own_server(server), anchor_games=8))
    assert results.complete and not results.quality.valid.any()
    assert set(results.effects.verdict) == {"not measurable", "not measured"}
    assert "not valid" in repr(results)


def test_a_stored_second_request_is_not_paid_again_when_its_reminder_is_reworded(serve):
    server = serve(
        lambda call: Say("Hm.") if call.deciding and "could not be used" not in call.prompt else None
    )
    study = small(own_server(server), conditions="anchor", anchor_games=1)
    played(study)
    (path,), calls = workspace.raw("small").glob("*.jsonl"), server.count
    *traffic, _ = path.read_text().splitlines(keepends=True)  # all but the finished game
    assert "has no DECISION line" in "".join(traffic)
    path.write_text("".join(traffic).replace("has no DECISION line", "lacks a decision"))
    assert played(study).complete and server.count == calls
