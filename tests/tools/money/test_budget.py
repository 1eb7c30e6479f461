"""The budget is an upper bound on the bill, by the server's own count."""

import errno
import random
import socket

import pytest
from helpers import own_server, played, records, small
from loopback import DROP, HANG, Fail, Say, flaky, play, varied

import escape_room as er
from escape_room.records import Key, Purpose
from escape_room.tools.cli import main
from escape_room.tools.collect.runner import Limits, collect
from escape_room.tools.money.prices import FREE, price
from escape_room.tools.providers import network
from escape_room.tools.store import workspace
from escape_room.tools.store.folder import RunFolder
from escape_room.tools.store.format import Failed, Sent
from escape_room.tools.store.journal import Journal
from escape_room.tools.store.spending import Spending, spending
from escape_room.tools.study import layout
from escape_room.tools.study.models import Model

GPT, OPUS, GEMINI = THREE = ["openai:gpt-5.1", "anthropic:claude-opus-4-6", "gemini:gemini-3.1-pro-preview"]
ONE_GAME = {"conditions": "anchor", "anchor_games": 1}


def run(models, budget=1000, economy=False, max_calls=None, quiet=True, concurrency=32, **changes):
    """Collect without analysing. Returns what stood in the way."""
    study = small(models, **changes)
    limits = Limits(budget=budget, economy=economy, max_calls=max_calls, concurrency=concurrency)
    return collect(study, layout.cells(study), limits, quiet)


def spent(study="small"):
    each = [spending(journal.traffic) for journal in RunFolder(workspace.raw(study)).journals()]
    return Spending(*map(sum, zip(*each, strict=True)))


def thinks_long(call):
    return (50, 12_000) if call.deciding and len(call.prompt) % 3 == 0 else (50, 100)


def test_a_paid_model_without_a_budget_prints_the_estimate_and_stops(serve, capsys, home):
    server = serve()
    assert main(["run", "paper"]) == 2
    said = capsys.readouterr().err
    assert "claude-opus-4-6" in said and "dollars" in said and "--budget" in said
    assert server.count == 0 and not (home / "data").exists()


def test_the_estimate_brackets_the_papers_calls_and_makes_none(serve):
    server = serve()
    rows = er.estimate("paper").rows
    assert sum(row["games"] for row in rows) == 4230
    assert sum(row["calls_lo"] for row in rows) < 42_000 < sum(row["calls_hi"] for row in rows)
    assert all(0 < row[f"{name}_lo"] < row[f"{name}_hi"] for row in rows for name in ("dollars", "hours"))
    assert server.count == 0


def test_the_cap_counts_calls_in_flight_and_holds_across_resumes(serve):
    server = serve(delay=0.01)
    study = small(own_server(server, price=[0, 1000], max_tokens=50), anchor_games=20)  # $0.05 a call
    for budget, calls in ((1.01, 20), (1.01, 20), (2.01, 40)):
        results = played(study, budget=budget, concurrency=100)
        assert server.count == calls and f"budget of ${budget} is reached" in results.problems[0]
    assert results.quality.usd.sum() == pytest.approx(2)


def test_a_finished_study_needs_no_budget(serve):
    server = serve()
    paid = played(small("openai:gpt-5.1"), budget=100).quality.usd.sum()
    listed = sum(
        ((c["input_tokens"] - 2) * 1.25 + 2 * 0.125 + 50 * 10) / 1e6 for c in records("small", "call")
    )
    assert paid == pytest.approx(listed)
    calls = server.count
    assert played("small").complete and server.count == calls


def test_a_model_of_unknown_price_needs_a_price_or_a_cap_on_calls(serve):
    server = serve()
    with pytest.raises(er.EscapeRoomError, match="no price is known for openai:mystery"):
        played(small("openai:mystery"), budget=100)
    results = played(small("openai:mystery"), max_calls=10)
    assert server.count == 10 and results.quality.usd.isna().all()


def test_a_call_that_was_never_answered_counts_and_one_that_was_turned_away_does_not():
    key = Key(1, 1, "A", Purpose.DECIDE)
    sent = Sent(key=key, usd=2)
    assert spending([sent, sent, Failed(key=key, error="", maybe_billed=True)]) == (0, 4, 2)
    assert spending([sent, Failed(key=key, error="", maybe_billed=False)]) == (0, 0, 0)


@pytest.mark.parametrize("budget", ["-1", "nan", "inf", "lots"])
def test_a_budget_is_a_finite_amount(budget):
    with pytest.raises(er.EscapeRoomError, match="budget"):
        played("paper", budget=budget)


def test_progress_shows_runs_calls_retries_dollars_and_time(serve, capsys):
    server = serve()
    played(small("openai:gpt-5.1"), budget=100)
    assert f"left, 7/7 runs, {server.count} calls, 0 retries, $0." in capsys.readouterr().err


def test_runs_seats_and_own_puzzles_all_go_at_once(serve):
    server = serve(delay=0.5)
    played(small(own_server(server), conditions="anchor", anchor_games=5), concurrency=100)
    assert server.most_busy == 5 * (3 + 3) - 1  # the very first call goes alone


@pytest.mark.parametrize("fault", [HANG, DROP, Fail(504), Fail(503, "<html>")], ids=str)
def test_calls_that_think_long_and_then_fail_count_at_their_most(serve, fault):
    server = serve(lambda call: fault if thinks_long(call)[1] > 100 else None, lengths=thinks_long)
    problems = run(GPT, budget=2, anchor_games=20, timeout=0.2)
    known, possible, _ = spent()
    assert 1 < server.bill <= known + possible <= 2
    assert f"${known:.2f} is spent, up to ${possible:.2f} more may be" in problems[-1]


@pytest.mark.parametrize("status", [429, 503, 529])
def test_a_plain_refusal_is_free(serve, status):
    server = serve(lambda call: Fail(status) if call.number % 2 else None)
    assert run(GPT, **ONE_GAME) == []
    assert spent() == (pytest.approx(server.bill), 0, server.answered)


def test_a_failed_connection_is_free():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        model = {"model": "m", "base_url": f"http://127.0.0.1:{unheard.getsockname()[1]}/v1", "price": 5}
        assert "cannot connect" in run(model, retries=1, **ONE_GAME)[0]
    assert spent() == (0, 0, 0)


def test_a_few_faults_leave_an_ample_budget_and_show_apart(serve, capsys):
    server = serve(flaky(0.05), lengths=varied())
    assert run(THREE, budget=30, quiet=False) == []
    known, possible, _ = spent()
    assert known < server.bill <= known + possible < 15
    assert f"${known:.2f} and possibly ${possible:.2f} more" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["grok-4", "anonymous"])
def test_reasoning_that_only_the_total_shows_is_counted_though_it_exceeds_the_room(serve, name):
    def as_grok(call):
        call.model = "grok-4"

    server = serve(as_grok, lengths=thinks_long)
    for _ in range(4):
        model = own_server(server, model=name, price=[3, 15])
        assert "budget of $1.00 is reached" in run(model, budget=1, anchor_games=30)[0]
    assert 0.4 < server.bill <= 1 and spent().known == pytest.approx(server.bill, rel=0.01)


@pytest.mark.parametrize("settings", [{"price": [1, 5]}, {"key_env": "OPENAI_API_KEY"}])
def test_a_servers_own_cost_is_counted(serve, settings):
    server = serve(lambda call: Say(play(call.prompt), cost=(len(call.prompt) // 4 * 6 + 50 * 30) / 1e6))
    problems = run(own_server(server, max_tokens=60, **settings), budget=0.1, max_calls=1000, anchor_games=30)
    assert "budget" in problems[0] and 0.05 < server.bill <= 0.1
    assert spent().known == pytest.approx(server.bill)


def test_a_call_is_priced_as_the_model_that_served_it(serve):
    server = serve(
        lambda call: Say(play(call.prompt), served="gemini-3.5-flash"), lengths=lambda _: (100, 900)
    )
    assert run({"model": "gemini:gemini-2.5-flash", "max_tokens": 1000}, budget=0.3, anchor_games=30)
    assert 0.25 < server.bill <= 0.3 and spent().known == pytest.approx(server.bill)


def test_a_reply_without_usage_is_possible_spending(serve):
    bare = {"choices": [{"message": {"content": "1"}, "finish_reason": "stop"}]}
    server = serve(lambda call: None if call.deciding else Fail(200, bare))
    assert run(GPT, **ONE_GAME) == []
    sums = sum(not call.deciding for call in server.calls)
    assert spent().possible == pytest.approx(sums * 16_384 * 10 / 1e6, rel=0.01)


@pytest.mark.parametrize(
    "name", ["claude-opus-4-6", "anthropic/claude-opus-4-6", "grok-4", "claude-unlisted"]
)
def test_a_paid_model_behind_a_local_gateway_needs_consent(serve, name):
    server = serve()
    with pytest.raises(er.EscapeRoomError, match="need your consent"):
        run(own_server(server, model=name), budget=None)
    assert not server.count


@pytest.mark.parametrize(
    "name", ["llama3.2", "gpt-oss:20b", "deepseek-r1:7b", "gemma3", "qwen3-claude-distill"]
)
def test_open_weights_on_this_machine_are_free(name):
    assert price(Model(model=name, base_url="http://localhost:1/v1")) == FREE


@pytest.mark.parametrize("sign", [{"served": "claude-opus-4-6"}, {"cost": 0.01}])
def test_a_gateways_alias_stops_once_it_shows_that_it_is_paid(serve, sign):
    server = serve(lambda call: Say(play(call.prompt), **sign))
    assert "it is a paid model" in run(own_server(server), budget=None, concurrency=1)[0]
    assert server.count == 1


def test_a_budget_of_zero_calls_no_model_of_unknown_price(serve):
    server = serve()
    assert run("openai:mystery", budget=0, max_calls=10) and not server.count


@pytest.mark.parametrize("model", THREE)
def test_a_long_call_gets_longer(serve, model):
    """One that timed out does, and so does one that has more room after a cut-off reply."""

    def slow(call):
        server.delay = (
            1.3 if call.prompt.startswith("You are Player A") and "round 1. C" in call.prompt else 0
        )
        return Say("", "length") if server.delay and call.room == 16_384 else None

    server = serve(slow)
    assert run(model, timeout=1, **ONE_GAME) == []
    assert [fault["error"] for fault in records("small", "fault")] == ["the request timed out"]


@pytest.mark.parametrize("model", THREE)
def test_connections_send_keep_alive_probes(serve, model, monkeypatch):
    make, probing = network._probing, []

    def watched(address):
        made = make(address)
        probing.append(made.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE))
        return made

    monkeypatch.setattr(network, "_probing", watched)
    serve()
    assert run(model, **ONE_GAME) == [] and probing and all(probing)


@pytest.mark.parametrize(
    ("outcome", "lost"), [(None, b"call"), (Fail(429), b"fault")], ids=["reply", "refusal"]
)
def test_an_outcome_that_the_journal_did_not_take_frees_no_money(serve, monkeypatch, outcome, lost):
    """One write fails, and later ones succeed. The budget covers one call's worst case, and not two."""
    append, failures = Journal.append_lines, [OSError(errno.ENOSPC, "full")]

    def full_once(journal, lines):
        if lines.startswith(b'{"type":"%s"' % lost) and failures:
            raise failures.pop()
        append(journal, lines)

    monkeypatch.setattr(Journal, "append_lines", full_once)
    server = serve(lambda call: outcome)
    model = own_server(server, price=[0, 100], max_tokens=10_000)  # $1 at worst, and half a cent in fact
    assert run(model, budget=1.5, **ONE_GAME) and not failures
    assert server.count == 1 and spent()[:2] == (0, pytest.approx(1))


@pytest.mark.parametrize("seed", [11, 0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 11))])
def test_the_bill_never_passes_the_cap(serve, monkeypatch, seed):
    """Faults, kills and reply lengths at random. After a kill, nothing more reaches a journal."""
    rng, append = random.Random(seed), Journal.append_lines
    faults = [DROP, Fail(500), Fail(504), Fail(429), Fail(529), Fail(200, "<html>"), Fail(503, "<html>")]
    rate, room, writes_left = rng.choice([0.02, 0.1, 0.3]), rng.choice([500, 4000]), 0

    def mortal(journal, lines):
        nonlocal writes_left
        writes_left -= 1
        if writes_left < 0:
            raise OSError(errno.EIO, "killed")
        append(journal, lines)

    def script(_):
        return rng.choice(faults) if rng.random() < rate else None

    monkeypatch.setattr(Journal, "append_lines", mortal)
    server = serve(
        script, lengths=lambda call: (50, rng.randrange(call.room * 11 // 10)), batch_script=script
    )
    models = [{"model": model, "max_tokens": room} for model in rng.sample(THREE, 2)]
    budget = room / 2000
    for writes in [*(rng.randrange(20, 120) for _ in range(3)), 1e9]:
        writes_left, budget = writes, budget * rng.choice([1, 1.5])
        problems = run(models, budget, economy=rng.random() < 0.5, anchor_games=40, runs=4)
        known, possible, _ = spent()
        assert known - 1e-9 <= server.bill <= known + possible + 1e-9 <= budget + 2e-9
    assert server.bill > 0 and problems
