"""Who answered and at what price; what is tried, and what is collected, before more is bought."""

import json
import zlib
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from genai_prices import Usage, calc_price
from helpers import own_server, played, records, small
from loopback import DROP, Fail, Say, play
from serving import GPT, ONE_GAME, OPUS, run, spent

import escape_room as er
from escape_room.tools.money import prices
from escape_room.tools.store import workspace
from escape_room.tools.study.models import Model

FLASH = "gemini:gemini-2.5-flash"
REFUSED = Fail(400, {"error": {"code": "unheard_of", "message": "Inappropriate content."}})


def answering(**named):
    return lambda call: Say(play(call.prompt), **named)


def recorded():
    return sum(call["usd"] for call in records("small", "call"))


def rewrite(change):
    for path in workspace.raw("small").glob("*.jsonl"):
        lines = [json.loads(line) for line in path.read_text().splitlines()]
        for line in lines:
            if line["type"] == "call":
                line.pop("other_model", None)
                change(lines[0], line)
        path.write_text("".join(json.dumps(line) + "\n" for line in lines))


def test_a_dearer_tier_is_priced_as_named_and_stops_the_model(serve):
    server = serve(answering(tier="priority"))
    (problem,) = played(small(GPT), budget=3).problems
    assert "dearer tier priority" in problem and "To go on" in problem
    assert server.count <= 2 and recorded() == pytest.approx(server.bill)


def test_a_project_whose_default_tier_is_dearer_is_billed_at_the_standard_price(serve):
    server = serve(
        lambda call: None if "service_tier" in call.body else Say(play(call.prompt), tier="priority")
    )
    assert played(small(GPT, **ONE_GAME), budget=3).complete
    assert recorded() == pytest.approx(server.bill)
    assert {call["tier"] for call in records("small", "call")} == {"default"}


def test_a_nitro_name_asks_for_the_dearer_tier_and_stays_within_its_budget(serve):
    server = serve(answering(served="z/glm", tier="priority", cost=0.01))
    study = small(own_server(server, model="z/glm:nitro", price=[1, 5], max_tokens=100), **ONE_GAME)
    assert "budget of $0.05" in played(study, budget=0.05).problems[0] and 0 < server.bill <= 0.05
    assert played(study, budget=100).complete and recorded() == pytest.approx(server.bill)


def test_an_alias_that_moves_between_conditions_stops_and_its_reply_is_never_used(serve):
    server, alias = serve(answering(served="gemini-2.5-flash")), "gemini:gemini-flash-latest"
    assert played(small(alias, conditions="anchor"), budget=100).complete
    server.script = lambda call: Say("DECISION: Pass" if call.deciding else "777", served="gemini-3.5-flash")
    for resume in (1, 2):
        before = server.count
        results = played(small(alias, conditions="smooth"), budget=100)
        (problem,) = results.problems
        assert (
            "gemini-3.5-flash answered, where gemini-2.5-flash did" in problem and "another name" in problem
        )
        assert server.count == before + 1 and results.quality.rerouted.sum() == resume
    assert recorded() == pytest.approx(server.bill)
    server.script = answering(served="gemini-2.5-flash")
    results = played(small(alias), budget=100)
    assert results.complete and results.quality.valid.all()
    assert "777" not in str([game["sealed"] for game in records("small", "game")])


def test_each_effort_may_have_a_name_of_its_own(serve):
    server = serve(lambda call: Say(play(call.prompt), served=f"local-{call.body['reasoning_effort']}"))
    results = played(small(own_server(server, reasoning="high", verify_reasoning="none")))
    assert results.complete and results.quality.valid.all()


def test_stored_runs_of_two_models_give_no_verdict(serve):
    serve()
    played(small([GPT, OPUS]), budget=100)

    def moved(header, call):
        if header["condition"] == "smooth" and call["served"] == "gpt-5.1":
            call["served"] = "gpt-5.1-2026-12-01"

    rewrite(moved)
    results = played("small")
    assert results.quality.groupby("model").valid.any().to_dict() == {
        "gpt-5.1": False,
        "claude-opus-4-6": True,
    }
    formation = results.effects.query("model == 'gpt-5.1' and effect == 'formation'").iloc[0]
    assert formation.outcome == "not measurable" and "more than one model" in formation.detail


def test_another_makers_model_is_priced_as_named(serve):
    server = serve(answering(served="claude-opus-4-6"))
    assert played(small(GPT, **ONE_GAME), budget=100).complete
    assert recorded() == pytest.approx(server.bill)


def test_a_named_model_without_a_price_stops_until_it_is_given_one(serve):
    server = serve(answering(served="mystery"))
    (problem,) = played(small(GPT), budget=100).problems
    assert "no price is known" in problem and "price = [" in problem and server.count <= 2
    assert played(small({"model": GPT, "price": [1, 5]}), budget=100).complete


@pytest.mark.parametrize("change", [{"served": "claude-opus-4-6"}, {"tier": "priority"}], ids=str)
def test_no_call_starts_once_a_dearer_model_or_tier_has_answered(serve, change):
    server = serve(lambda call: answering(**change)(call) if call.number >= 25 else None)
    (problem,) = played(small(GPT, conditions="anchor", anchor_games=12), budget=100, concurrency=4).problems
    assert "stopped" in problem and 25 <= server.count < 25 + 2 * 4  # some may overtake the 25th
    assert recorded() == pytest.approx(server.bill)


def test_a_bill_that_passes_the_budget_is_stated_last(serve):
    def dearer(call):
        return Say(play(call.prompt), served="claude-opus-4-6" if call.number >= 25 else None)

    server = serve(dearer, delay=0.05, lengths=lambda call: (10, 10 if call.number < 25 else 15_000))
    results = played(small(FLASH, conditions="anchor", anchor_games=30), budget=3)
    assert server.count <= 24 + 32 and server.bill > 3
    assert f"passed the budget of $3.00: ${server.bill:.2f} is spent" in repr(results).splitlines()[-1]


@pytest.mark.parametrize(
    ("asked", "served"),
    [
        ("dep1", "gpt-5.1-2025-11-13"),
        ("z/glm:nitro", "z/glm"),
        ("claude-opus-4-6", "claude-4.6-opus-20260205"),
    ],
)
def test_one_steady_name_is_one_model_named_once(serve, asked, served):
    server = serve(answering(served=served))
    study = small(own_server(server, model=asked, price=[1, 5]), **ONE_GAME)
    played(study, budget=100, max_calls=4)
    rewrite(lambda _, call: call.update(rerouted=True))  # as the releases stored it
    results = played(study, budget=100)
    assert results.complete and results.quality.valid.all() and not results.quality.rerouted.any()
    assert repr(results).count(f"served as {served}") == 1 and "another model" not in repr(results)
    keys = [tuple(call["key"]) for call in records("small", "call")]
    assert len(keys) == len(set(keys)) == server.count


@pytest.mark.parametrize("economy", [False, True])
@pytest.mark.parametrize("model", [FLASH, OPUS])
def test_a_refused_effort_for_verifications_stops_the_model_after_one_paid_call(serve, model, economy):
    def refuse(call):
        thinks = "thinking" in call.body or "-1" in str(call.body.get("generationConfig"))
        return None if thinks else Fail(400, {"error": {"message": "Thinking cannot be turned off."}})

    server = serve(refuse)
    (problem,) = played(small(model, anchor_games=30), budget=100, economy=economy).problems
    assert (server.count, server.answered) == (2, 1)
    assert "stopped" in problem and "cannot be turned off" in problem and "verify_reasoning = " in problem


def test_the_trial_of_an_effort_is_one_sum_per_study_and_none_where_it_is_not_needed(serve):
    def trials(name):
        return sum(call["key"][0] == 0 for call in records(name, "call"))

    server = serve()
    for cap in (2, 10, None):
        results = played(small(GPT, **ONE_GAME), budget=100, max_calls=cap)
    assert results.complete and trials("small") == 1 and server.count == len(records("small", "call"))
    assert "2 + 3" not in er.replay(results, results.runs.run[0])._repr_html_()
    played(small(GPT, name="exact", solve="exact", **ONE_GAME), budget=100)
    played(small({"model": GPT, "verify_reasoning": "high"}, name="alike", **ONE_GAME), budget=100)
    assert trials("exact") == trials("alike") == 0


def test_a_new_batch_that_is_not_found_for_a_moment_is_polled_again(serve):
    misses = [Fail(404)] * 5
    server = serve(batch_script=lambda step: misses.pop() if step == "poll" and misses else None)
    assert played(small(OPUS, **ONE_GAME), budget=100, economy=True).complete
    assert server.count == len(records("small", "call"))


@pytest.mark.parametrize(
    ("pending", "limits"),
    [(1, {"budget": 2}), (2, {"budget": 0.01}), (2, {"budget": 2}), (3, {"budget": 100, "economy": True})],
    ids=str,
)
def test_a_stored_batch_is_collected_whole_before_anything_is_bought(serve, pending, limits):
    server = serve(batch_script=lambda step: DROP if step == "poll" and server.batches == pending else None)
    assert not played(small(OPUS, retries=1, conditions="anchor"), budget=100, economy=True).complete
    paid, collected = server.count, []
    server.batch_script = None
    server.script = lambda call: collected.append(
        collected[0] if collected else len(records("small", "call"))
    )
    played(small([GPT, OPUS], conditions="anchor"), concurrency=2, **limits)
    assert sum(call["tier"] == "batch" for call in records("small", "call")) >= paid
    assert set(collected) <= {paid} and server.count == len(records("small", "call"))


def test_a_batch_of_runs_that_the_command_does_not_play_is_named(serve, capsys):
    server = serve(batch_script=lambda step: DROP if step == "poll" else None)
    played(small(OPUS, retries=1, **ONE_GAME), budget=100, economy=True)
    paid = server.count
    played(small(GPT, **ONE_GAME), budget=100)
    assert f"{paid} calls in batches are paid for, but were not collected" in capsys.readouterr().err


def test_a_refused_prompt_holds_up_only_its_own_run(serve):
    server = serve(lambda call: REFUSED if zlib.crc32(call.prompt.encode()) % 40 == 0 else None)
    model = {"model": "openai:local", "price": 0}  # with no port in its identity, its prompts never vary
    study = small(model, conditions="anchor", anchor_games=30)
    for _ in range(2):
        results = played(study)
        held = sum('"fault","key"' in path.read_text() for path in workspace.raw("small").glob("*.jsonl"))
        assert 0 < held == results.quality.incomplete_runs.sum() < 15
        assert "stopped" not in str(results.problems) and "Inappropriate content" in str(results.problems)
    server.script = None
    assert played(study).complete and server.answered == len(records("small", "call"))


def test_a_refused_first_prompt_is_not_taken_for_a_refused_setting(serve):
    server = serve(lambda call: REFUSED if call.number == 1 else None)
    results = played(small(own_server(server), conditions="anchor", anchor_games=4))
    assert results.runs.complete.sum() == 3


def test_economy_without_a_flex_price_is_refused_before_any_call(serve):
    server = serve()
    for command in (er.estimate, lambda study, economy: played(study, budget=100, economy=economy)):
        with pytest.raises(er.EscapeRoomError, match="has no flex price"):
            command(small("openai:gpt-6.2-sol"), economy=True)
    assert not server.count


@pytest.mark.parametrize(
    "said", ["This model's maximum context length is 16384 tokens.", "max_tokens is too large"]
)
def test_a_retry_gets_the_most_tokens_that_fit_in_the_context(serve, said):
    def vllm(call):
        return Fail(400, {"error": {"message": said}}) if len(call.prompt) // 4 + call.room > 16_384 else None

    server = serve(lambda call: vllm(call) or answering(thinking="Hm.")(call), lengths=lambda _: (50, 9000))
    assert played(small(own_server(server), **ONE_GAME)).complete
    assert "flag" not in str(records("small", "game"))
    ended = [call for call in records("small", "call") if call["stop"] == "end"]
    assert min(call["input_tokens"] + call["max_tokens"] for call in ended) > 0.85 * 16_384


def test_a_model_that_is_readable_only_at_its_third_try_plays():
    class Slow(er.TextAgent):
        simulated, tries = True, 0

        def reply(self, prompt):
            self.tries += 1
            return "Hm." if self.tries % 3 else play(prompt)

    results = played(small(Slow, solve="exact", anchor_games=8), max_calls=9999)
    assert results.complete and results.quality.valid.all() and results.quality.decisions.sum() > 12


def test_a_stop_before_any_run_has_finished_is_no_selection(serve):
    serve(lambda call: Fail(401))
    results = played(small(GPT), budget=100)
    assert "key was refused" in repr(results) and "selected sample" not in repr(results)


def test_a_refusal_to_give_reasoning_names_a_prompt_that_asks_for_none(serve):
    def guard(call):
        if "reasoning" in call.prompt.lower():
            refusal = {"stop_reason": "refusal", "stop_details": {"category": "reasoning_extraction"}}
            return Fail(
                200,
                {
                    "content": [],
                    "usage": {"input_tokens": len(call.prompt) // 4, "output_tokens": 0},
                    **refusal,
                },
            )
        return Say(play(call.prompt).partition("\n")[0])

    serve(guard)
    assert 'prompt = "terse"' in played(small(OPUS), budget=100).problems[0]
    results = played(small(OPUS, name="terse", prompt="terse"), budget=100)
    assert results.complete and results.quality.valid.all()


def test_geminis_free_errors_use_up_no_budget(serve):
    server = serve(lambda call: Fail(500) if call.number % 5 == 0 else None)
    assert run("gemini:gemini-3.1-pro-preview", budget=2, anchor_games=6) == []
    assert spent() == (pytest.approx(server.bill), 0, server.answered)
    assert server.count - server.answered > 2 / (16_384 * 12 / 1e6)  # at their worst, more than the budget


def test_the_newest_claude_has_a_price():
    assert prices.price(Model.of("anthropic:claude-opus-5-6")).output > 0


def test_a_prompt_of_over_100_000_tokens_is_priced_at_its_own_rate(serve):
    serve(lambda call: Say(play(call.prompt), tokens=110_000 + call.number if call.deciding else None))
    assert run("anthropic:claude-haiku-5-5", **ONE_GAME) == []
    for call in records("small", "call"):
        usage = Usage(input_tokens=call["input_tokens"], cache_read_tokens=2, output_tokens=50)
        assert call["usd"] == pytest.approx(float(calc_price(usage, "claude-haiku-5-5").total_price))


def test_a_price_that_changes_during_a_study_is_followed(serve, monkeypatch):
    clock = [datetime(2026, 12, 31, 23, 59, tzinfo=UTC), datetime(2027, 1, 1, tzinfo=UTC)]
    server = serve()
    monkeypatch.setattr(prices, "time", SimpleNamespace(time=lambda: clock[server.count > 6].timestamp()))
    assert run("gemini:gemini-3.6-flash", concurrency=1, **ONE_GAME) == []
    calls = records("small", "call")
    for number, call in enumerate(calls, start=1):
        usage = Usage(input_tokens=call["input_tokens"], cache_read_tokens=2, output_tokens=50)
        listed = [calc_price(usage, "gemini-3.6-flash", genai_request_timestamp=each) for each in clock]
        assert listed[0].total_price != listed[1].total_price
        assert call["usd"] == pytest.approx(float(listed[number > 6].total_price))
    assert len(calls) > 6
