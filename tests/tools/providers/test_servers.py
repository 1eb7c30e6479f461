"""Servers that cut prompts, refuse, queue or limit, and the settings of current models."""

import os
import random

import pytest
from helpers import own_server, played, records, small
from loopback import Fail, Say, play
from serving import MODELS, ONE_GAME, ask, error, every_sdk, fault, run

from escape_room.tools.collect.runner import Limits, collect
from escape_room.tools.collect.truncation import TruncationWatch
from escape_room.tools.study import layout


def causes():
    return {record["cause"] for record in records("small", "stalled")}


@pytest.mark.parametrize(("longest", "reported"), [(1024, 1024), (1024, 514), (1220, 1100)])
def test_a_cut_prompt_stops_the_model_and_its_reply_is_never_used(serve, longest, reported):
    server = serve(
        lambda call: Say("DECISION: Pass", tokens=reported) if len(call.prompt) // 4 > longest else None
    )
    # With no port in its identity, its prompts never vary. At 1,024, only one seat's cut is large enough to show.
    model, keys = (
        {"model": "openai:local", "price": 0},
        {"conditions": "smooth", "runs": 1, "games": 4, "seed": 0},
    )
    for _ in range(2):
        (problem,) = run(model, **keys)
        assert "OLLAMA_CONTEXT_LENGTH" in problem and causes() == {"context"}
    assert any(call["prompt_cut"] for call in records("small", "call"))
    server.script = None
    assert run(model, **keys) == []
    assert "DECISION: Pass" not in str(records("small", "game"))


@pytest.mark.parametrize("ratio", [2.5, 3.4, 4, 5])
@pytest.mark.parametrize("cache", [False, True])
def test_whole_prompts_raise_no_alarm(ratio, cache):
    rng, watch = random.Random(0), TruncationWatch()
    for call in range(5000):
        length = rng.randrange(2400, min(2500 + 20 * call, 16_000))
        tokens = int(length / ratio * rng.uniform(0.97, 1.03))
        if cache and call > 3:
            tokens = rng.choice([tokens, None, rng.randrange(1, tokens // 3)])
        assert not watch.cut(length, tokens)


@pytest.mark.parametrize(
    ("bad", "said"), [(error(400, "invalid_prompt"), "invalid_prompt"), (Say("hm"), "'hm'")]
)
def test_a_model_with_no_usable_reply_stops_early_also_when_run_again(serve, bad, said):
    server = serve(lambda call: bad if call.deciding else None)
    for most in (250, 120):
        server.calls.clear()
        (problem,) = run(own_server(server), anchor_games=50)
        assert "no usable reply" in problem and said in problem
        assert sum(call.deciding for call in server.calls) < most and causes() == {"hopeless"}


def test_only_a_fault_marks_a_run_as_stalled(serve):
    server = serve()
    assert run(own_server(server), max_calls=9) and not causes()
    server.script = lambda call: Fail(504) if call.deciding else None
    assert run(own_server(server), retries=1) and causes() == {"fault"}


@every_sdk
@pytest.mark.parametrize(
    "outcome",
    [
        error(400, "invalid_prompt"),
        error(400, "content_filter"),
        error(403, "Your input was flagged"),
        error(400, "Input data may contain inappropriate content.", code="data_inspection_failed"),
    ],
)
def test_a_filtered_prompt_is_a_refused_reply(serve, model, outcome):
    serve(lambda call: outcome)
    reply = ask(model)
    assert reply.stop == "refused" and outcome.body["error"]["message"] in reply.stop_reason


@every_sdk
@pytest.mark.parametrize("outcome", [Fail(402, headers={"Retry-After": "2"}), error(429, "spend limit")])
def test_a_limit_that_passes_is_not_taken_for_no_credit(serve, model, outcome):
    serve(lambda call: outcome)
    assert fault(model).crowded


def test_a_long_rate_limit_is_outlasted_visibly(serve, capsys):
    import ipykernel  # noqa: F401 - being imported does not make this a notebook

    server = serve(lambda call: Fail(429) if call.number <= 25 else None)
    assert run(own_server(server), quiet=False, **ONE_GAME) == []
    said = capsys.readouterr().err
    assert "Waiting for it" in said and "\r" not in said


def test_concurrency_falls_for_a_server_with_one_slot(serve):
    free = 0

    def queue(call):
        nonlocal free
        start = max(free, call.time)
        server.delay = start + 0.05 - call.time
        if server.delay < 1:  # else the caller will have left the queue
            free = start + 0.05

    server = serve(queue)
    assert run(own_server(server), conditions="anchor", anchor_games=8, timeout=1) == []
    assert len(records("small", "fault")) < 32


def test_a_context_with_no_room_for_the_reply_names_the_setting(serve):
    server = serve(lambda call: error(400, "This model's maximum context length is 4096 tokens."))
    assert "--max-tokens" in run(own_server(server), **ONE_GAME)[0]


def test_a_reasoning_model_behind_a_base_url_gets_room_under_the_name_that_it_takes(serve):
    def azure(call):
        if "max_tokens" in call.body:
            return error(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
        return Say(None, "length") if call.body["max_completion_tokens"] < 16_000 else None

    assert run(own_server(serve(azure)), **ONE_GAME) == []
    assert "flag" not in str(records("small", "game"))


@pytest.mark.parametrize("model", MODELS[:3])
def test_thinking_is_recorded_apart_from_the_reply(serve, model):
    serve(lambda call: Say(play(call.prompt), thinking="Let me see."))
    assert run(model, **ONE_GAME) == []
    assert {call["thinking"] for call in records("small", "call")} == {"Let me see."}
    assert "Let me see" not in str(records("small", "game"))


@pytest.mark.parametrize(
    ("name", "reasoning", "thinking"),
    [
        ("claude-opus-4-8", "none", None),
        ("claude-sonnet-5", "none", {"type": "disabled"}),
        ("claude-sonnet-5-5", "none", {"type": "between_tools"}),
        ("claude-opus-4-7", "xhigh", {"type": "adaptive", "display": "summarized"}),
    ],
)
def test_claudes_thinking_follows_its_version(serve, name, reasoning, thinking):
    server = serve()
    ask({"model": f"anthropic:{name}", "reasoning": reasoning}, reasoning)
    assert server.calls[0].body.get("thinking") == thinking


@pytest.mark.parametrize(
    ("model", "economy", "refusal", "said"),
    [
        ("anthropic:claude-opus-4-7", False, "thinking.type.enabled is not supported", "request was refused"),
        ("openai:gpt-5.1", True, "Invalid service_tier argument", "without --economy"),
    ],
)
def test_a_setting_that_the_server_refuses_is_named_and_costs_nothing(serve, model, economy, refusal, said):
    server, study = serve(lambda call: error(400, refusal)), small(model)
    (problem,) = collect(study, layout.cells(study), Limits(budget=100, economy=economy), True)
    assert refusal in problem and said in problem and server.bill == 0
    assert not any(fault["maybe_billed"] for fault in records("small", "fault"))


def test_openais_max_effort_and_geminis_aliases(serve):
    server = serve()
    ask({"model": "openai:gpt-5.6", "reasoning": "max"}, "max")
    ask("gemini:gemini-flash-latest")
    assert server.calls[0].body["reasoning_effort"] == "max" and server.calls[1].path.startswith("/v1beta/")


@every_sdk
def test_a_proxy_is_used_and_named_but_never_for_this_machine(serve, model):
    proxy, _ = serve(lambda call: Fail(403), hosted=False), serve()
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    remote = {"model": model, "base_url": "http://model.invalid" + "/v1" * model.startswith("openai")}
    os.environ["ALL_PROXY"] = proxy.url.replace("http", "socks5")
    assert ask(model).text == "42" and "not an HTTP proxy" in str(fault(remote))
    os.environ["http_proxy"] = proxy.url
    assert ask(model).text == "42" and not proxy.count
    assert "through the proxy 127.0.0.1" in str(fault(remote)) and proxy.count == 1


def test_a_raised_token_limit_that_is_too_much_for_a_minute_is_lowered_again(serve):
    def groq(call):
        if (asked := len(call.prompt) // 4 + call.room) > most:
            return error(
                413, f"Request too large on tokens per minute (TPM): Limit {most}, Requested {asked}"
            )
        return Say(play(call.prompt), thinking="Hm.")

    server, most = serve(groq), 8000
    assert run(own_server(server), **ONE_GAME) == []
    assert 4096 < max(call["max_tokens"] for call in records("small", "call")) < most
    most = 3000
    (problem,) = run(own_server(server), name="smaller", **ONE_GAME)
    assert "may send in a minute" in problem and "context" not in problem


@pytest.mark.parametrize("kind", ["error", "name"])
def test_a_servers_words_stay_text(serve, capsys, kind):
    trick = "\x1b[2J\x9b\u202e"
    server = serve(
        lambda call: error(401, trick) if kind == "error" else Say(play(call.prompt), served=trick)
    )
    said = repr(played(small(own_server(server), **ONE_GAME))) + capsys.readouterr().err
    assert "[2J" in said and said.replace("\n", "").isprintable()
