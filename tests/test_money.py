import pytest
from helpers import own_server, records, small

import escape_room as er
from escape_room.cli import main
from escape_room.collect.ledger import spent
from escape_room.store.records import Failed, Key, Purpose, Sent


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
        results = er.run(study, budget=budget, concurrency=100)
        assert server.count == calls and f"budget of ${budget} is reached" in results.problems[0]
    assert results.quality.usd.sum() == pytest.approx(2)


def test_a_finished_study_needs_no_budget(serve):
    server = serve()
    paid = er.run(small("openai:gpt-5.1"), budget=100).quality.usd.sum()
    listed = sum(
        ((c["input_tokens"] - 2) * 1.25 + 2 * 0.125 + 50 * 10) / 1e6 for c in records("small", "call")
    )
    assert paid == pytest.approx(listed)
    calls = server.count
    assert er.run("small").complete and server.count == calls


def test_a_model_of_unknown_price_needs_a_price_or_a_cap_on_calls(serve):
    server = serve()
    with pytest.raises(er.EscapeRoomError, match="no price is known for openai:mystery"):
        er.run(small("openai:mystery"), budget=100)
    results = er.run(small("openai:mystery"), max_calls=10)
    assert server.count == 10 and results.quality.usd.isna().all()


def test_a_call_that_was_never_answered_counts_and_one_that_was_turned_away_does_not():
    key = Key(1, 1, "A", Purpose.DECIDE)
    sent = Sent(key=key, usd=2)
    assert spent([sent, sent, Failed(key=key, error="", maybe_billed=True)]) == (4, 2)
    assert spent([sent, Failed(key=key, error="", maybe_billed=False)]) == (0, 0)


@pytest.mark.parametrize("budget", ["-1", "nan", "inf", "lots"])
def test_a_budget_is_a_finite_amount(budget):
    with pytest.raises(er.EscapeRoomError, match="budget"):
        er.run("paper", budget=budget)


def test_progress_shows_runs_calls_retries_dollars_and_time(serve, capsys):
    server = serve()
    er.run(small("openai:gpt-5.1"), budget=100)
    assert f"left, 7/7 runs, {server.count} calls, 0 retries, $0." in capsys.readouterr().err


def test_runs_seats_and_own_puzzles_all_go_at_once(serve):
    server = serve(delay=0.5)
    er.run(small(own_server(server), conditions="anchor", anchor_games=5), concurrency=100)
    assert server.most_busy == 5 * (3 + 3)
