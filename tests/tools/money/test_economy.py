"""Flex, Message Batches and prompt caching, through the real SDKs."""

import os
import signal
import subprocess
import sys
from collections import Counter

import pytest
from helpers import COMMAND, REPOSITORY, own_server, played, records, small, wait_until
from loopback import DROP, Fail, Say, flaky, play, varied
from serving import GEMINI, GPT, ONE_GAME, OPUS, THREE, run, spent

import escape_room as er
from escape_room.tools.collect import batches
from escape_room.tools.collect.client import require_economy
from escape_room.tools.collect.runner import Limits, collect
from escape_room.tools.store import workspace
from escape_room.tools.store.folder import RunFolder
from escape_room.tools.store.journal import Journal
from escape_room.tools.study import layout
from escape_room.tools.study.models import Model

MAKE = ["make", "-s", "-C", REPOSITORY, f'PY="{sys.executable}"', "BASE="]
BATCH_STEPS = ("create", "poll", "results")


def longest_chain():
    def chain(journal):
        turns = Counter(call.key[:3] for call in journal.calls if call.key.purpose != "solve")
        rounds = Counter()
        for (game, number, _), count in turns.items():
            rounds[game, number] = max(rounds[game, number], count)
        return rounds.total()

    return max(map(chain, RunFolder(workspace.raw("small")).journals()))


def once(step, fault):
    left = [fault]
    return lambda now: left.pop() if now == step and left else None


def leave_a_batch(server, **changes):
    """The provider goes out of reach while the first full batch is pending."""
    server.batch_script = lambda step: None if step == "create" or server.batches < 2 else DROP
    assert run(OPUS, economy=True, retries=1, **changes) and server.batches == 2
    server.batch_script = None


@pytest.mark.parametrize("model", THREE)
def test_economy_gives_the_same_games_for_half_the_bill(serve, model):
    server = serve(lengths=varied())
    standard = played(small(model, name="standard"), budget=1000)
    full, server.bill, server.calls = server.bill, 0, []
    cheap = played(small(model), budget=1000, economy=True)
    assert {call.tier for call in server.calls} == {"batch" if model == OPUS else "flex"}
    assert records("small", "game") == records("standard", "game")
    assert cheap.cells.drop(columns="study").equals(standard.cells.drop(columns="study"))
    assert server.bill == pytest.approx(full / 2) and spent()[:2] == (pytest.approx(full / 2), 0)


@pytest.mark.parametrize("model", [GPT, GEMINI])
def test_a_full_flex_tier_is_waited_for_and_never_left(serve, model):
    server = serve(lambda call: Fail(429 if model == GPT else 503) if call.number <= 2 * 20 else None)
    assert run(model, economy=True, retries=2, **ONE_GAME) == []
    assert {call.tier for call in server.calls} == {"flex"} and spent().possible == 0


@pytest.mark.parametrize("model", [GPT, GEMINI])
def test_a_call_is_priced_by_the_tier_that_served_it(serve, model):
    server = serve(lambda call: Say(play(call.prompt), tier="standard" if call.number % 9 == 0 else None))
    assert "answers at full price" in run(model, economy=True, concurrency=1)[0]
    assert server.count == 9 and spent().known == pytest.approx(server.bill)
    assert run(model) == [] and server.count == len(records("small", "call"))


def test_a_reply_that_names_no_tier_may_have_cost_the_full_price(serve):
    serve(lambda call: Say(play(call.prompt), tier="unspecified"))
    assert run(GEMINI, economy=True, **ONE_GAME) == []
    assert spent().known == pytest.approx(spent().possible)


def test_a_model_without_a_half_price_route_is_named(serve):
    server = serve()
    for model in ("gemini-legacy:gemini-2.5-flash", own_server(server, price=1)):
        with pytest.raises(er.EscapeRoomError, match=f"{Model.of(model).title} has no half-price route"):
            require_economy(Model.of(model))
    assert run(own_server(server), economy=True, **ONE_GAME) == []  # a free model needs none
    assert {call.tier for call in server.calls} == {"standard"}


@pytest.mark.parametrize("memory", ["window", "summary"])
def test_there_is_one_batch_more_than_the_longest_chain_has_calls(serve, capsys, memory):
    server = serve()
    assert run(OPUS, economy=True, quiet=False, anchor_games=40, runs=3, memory=memory) == []
    assert server.batches <= longest_chain() + 1  # the first holds one call at each setting
    assert f"batch {server.batches}" in capsys.readouterr().err


def test_a_budget_below_the_worst_case_of_a_batch_sends_smaller_batches(serve, capsys):
    server = serve()
    assert run(OPUS, budget=3, economy=True, quiet=False) == []
    assert max(each["size"] for each in records("small", "queued")) * 16_384 * 12.5 / 1e6 <= 3
    assert server.batches > longest_chain() and "batches are smaller" in capsys.readouterr().err


def test_errored_and_expired_items_ride_in_the_next_batch_and_cost_nothing(serve):
    server = serve(lambda call: {1: Fail(500), 2: DROP}.get(call.number % 10))
    assert run(OPUS, economy=True) == []
    assert spent() == (pytest.approx(server.bill), 0, server.answered)
    assert len(records("small", "fault")) == server.count - server.answered > 0


def test_an_item_that_can_never_succeed_stops_the_model(serve):
    error = {"error": {"type": "invalid_request_error", "message": "prompt is too long"}}
    server = serve(lambda call: Fail(400, error) if call.deciding else None)
    assert "overflows" in run(OPUS, economy=True)[0] and server.batches == 2
    assert len(records("small", "call")) == server.answered > 0


@pytest.mark.parametrize("step", BATCH_STEPS)
@pytest.mark.parametrize("fault", [DROP, Fail(504), Fail(429), Fail(200, "<html>")], ids=str)
def test_a_fault_at_any_step_of_a_batch_pays_for_nothing_twice(serve, step, fault):
    server = serve(batch_script=once(step, fault))
    assert run(OPUS, economy=True, **ONE_GAME) == []
    assert spent() == (pytest.approx(server.bill), 0, server.count)


def test_a_lost_batch_that_cannot_be_looked_for_is_named_and_counted(serve, capsys):
    lose = once("create", DROP)
    server = serve(batch_script=lambda step: Fail(404) if step == "list" else lose(step))
    assert run(OPUS, economy=True, quiet=False, **ONE_GAME) == []
    known, possible, calls = spent()
    assert known < server.bill < known + possible and calls == server.count
    assert "counts as possibly spent" in capsys.readouterr().err


def test_a_batchs_id_is_flushed_before_it_is_waited_for(serve, monkeypatch):
    flushed, at_poll = {}, []

    def polled(step):
        if step == "poll":
            at_poll.append(all(f"msgbatch_{server.batches}" in text for text in flushed.values()) and flushed)

    monkeypatch.setattr(batches, "flush", lambda path: flushed.update({path: path.read_text()}))
    server = serve(batch_script=polled)
    assert run(OPUS, economy=True, **ONE_GAME) == [] and at_poll and all(at_poll)


@pytest.mark.parametrize("economy", [True, False])
@pytest.mark.parametrize("id_lost", [False, True])
def test_a_pending_batch_is_collected_though_it_fills_the_budget(serve, economy, id_lost):
    server = serve()
    leave_a_batch(server)
    budget = spent().possible
    if id_lost:
        for path in workspace.raw("small").glob("*.jsonl"):
            lines = path.read_text().splitlines(keepends=True)
            path.write_text("".join(line for line in lines if not line.startswith('{"type":"batch"')))
    assert run(OPUS, budget=budget, economy=economy, concurrency=2) == []
    assert spent() == (pytest.approx(server.bill), 0, server.count)


def test_the_journals_stay_within_the_budget_while_a_stored_batch_is_collected(serve, monkeypatch):
    server, sizes = serve(), {"conditions": "anchor", "anchor_games": 4}
    leave_a_batch(server, **sizes)
    budget, append, totals = sum(spent()[:2]), Journal.append_lines, []

    def watched(journal, lines):
        append(journal, lines)
        totals.append(sum(spent()[:2]))

    monkeypatch.setattr(Journal, "append_lines", watched)
    server.lengths = lambda call: (call.room, 1)  # new calls are cut off, and asked again at twice the limit
    run(OPUS, budget=budget, concurrency=1, **sizes)
    assert records("small", "call") and max(totals) <= budget + 1e-9


def test_a_budget_of_zero_leaves_a_pending_batch_alone(serve):
    server = serve()
    leave_a_batch(server)
    server.batch_script = lambda step: pytest.fail("the provider was called")
    assert run(OPUS, budget=0) and len(records("small", "call")) == 2


def test_a_batch_that_is_missing_twice_is_asked_anew_and_counts_twice(serve):
    server = serve()
    leave_a_batch(server, **ONE_GAME)
    server.submitted.clear()
    assert "with the key that sent it" in run(OPUS, economy=True, **ONE_GAME)[0] and server.batches == 2
    assert run(OPUS, economy=True, **ONE_GAME) == []
    assert spent().known < server.bill < spent().known + spent().possible


@pytest.mark.slow
def test_an_interrupt_leaves_the_batch_pending(serve):
    server = serve()
    server.hold = True
    command = [*COMMAND, "measure", OPUS, "--runs=1", "--anchor-games=2", "--budget=100", "--economy"]
    options = {"stderr": subprocess.PIPE, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(command, **options) as process:
        wait_until(lambda: server.batches)
        process.send_signal(signal.SIGINT)
        assert b"The same command collects it" in process.stderr.read()
    assert process.returncode == 130
    server.hold = False
    assert subprocess.run(command).returncode == 0
    assert server.count == len(records("measure-claude-opus-4-6", "call"))


@pytest.mark.parametrize("model", [OPUS, "openai:gpt-5.6"])
def test_a_full_memory_is_cached_and_every_write_is_read(serve, model):
    server = serve()
    assert run(model, memory="full", conditions="smooth", runs=1, games=11) == []
    calls = records("small", "call")
    assert sorted(call.prompt for call in server.calls) == sorted(call["prompt"] for call in calls)
    assert server.cache and all(server.cache.values())
    per_input, per_output = server.prices[model.partition(":")[2]]
    uncached = (
        sum(call["input_tokens"] * per_input + call["output_tokens"] * per_output for call in calls) / 1e6
    )
    assert spent().known == pytest.approx(server.bill) and server.bill < uncached


@pytest.mark.parametrize("model", ["anthropic:claude-sonnet-4-6", "openai:gpt-5.6"])
def test_a_window_of_memory_writes_nothing_to_the_cache(serve, model):
    server = serve()
    assert run(model, conditions="smooth", runs=1, games=6) == [] and not server.cache


def test_cache_writes_that_a_gateway_will_not_turn_off_are_counted(serve):
    refusal = Fail(400, {"error": {"message": "Unknown parameter: prompt_cache_options"}})
    server = serve(lambda call: refusal if "prompt_cache_options" in call.body else None)
    assert run("openai:gpt-5.6", conditions="smooth", runs=1, games=4) == []
    assert server.cache and spent().known == pytest.approx(server.bill)


@pytest.mark.slow
def test_the_paper_is_collected_at_half_price_across_a_kill(serve, capsys):
    sizes = {"runs": 1, "anchor_games": 2, "games": 7}
    standard = serve(lengths=varied())
    study = er.load_study("paper").changed(name="standard", **sizes)
    assert collect(study, layout.cells(study), Limits(budget=5000), quiet=True) == []

    faults, polls = flaky(0.02), []

    def hold_the_fifth_batch(step):
        if server.batches >= 5 and len(polls) < 5:
            server.hold = True
            polls.append(step)
        return faults(step)

    server = serve(faults, lengths=varied(), batch_script=hold_the_fifth_batch)
    params = " ".join(f"{name}={value}" for name, value in sizes.items())
    command = [*MAKE, "reproduce", "STUDY=paper", "ECONOMY=1", "BUDGET=500", f"PARAMS={params}"]
    with subprocess.Popen(command, start_new_session=True) as process:
        try:
            wait_until(lambda: len(polls) == 5 or process.poll() is not None)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    server.hold = False
    study = study.changed(name="paper")
    assert collect(study, layout.cells(study), Limits(budget=500, economy=True)) == []
    assert "collecting a batch that was sent earlier" in capsys.readouterr().err
    succeeded = sum(
        item["result"]["type"] == "succeeded" for *_, items in server.submitted.values() for item in items
    )
    assert succeeded == sum(call["tier"] == "batch" for call in records("paper", "call"))
    assert server.bill == pytest.approx(standard.bill / 2, rel=0.05)
    assert server.bill <= sum(spent("paper")[:2]) <= 500


@pytest.mark.parametrize("made", [True, False])
def test_a_batch_that_was_answered_with_529_is_looked_for_before_it_is_sent_again(serve, made):
    server = serve(batch_script=once("create", Fail(529, made=made)))
    assert run(OPUS, economy=True, **ONE_GAME) == []
    assert spent() == (pytest.approx(server.bill), 0, server.count)
