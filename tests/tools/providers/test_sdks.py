"""Contract tests: each real SDK, over HTTP, against a loopback server."""

import os

import pytest
from helpers import own_server, played, records, small
from loopback import DROP, HANG, Fail, Say
from serving import MODELS, PROMPT, ask, every_sdk, fault

import escape_room as er


@every_sdk
def test_a_reply_carries_text_usage_and_the_model_that_served_it(serve, model):
    server = serve(lambda call: Say("42", served="another"))
    reply = ask(model)
    assert (reply.text, reply.stop, reply.served) == ("42", "end", "another")
    assert (reply.input_tokens, reply.cached_tokens, reply.output_tokens) == (10, 2, 50)
    (call,) = server.calls
    assert (call.model, call.prompt) == (model.partition(":")[2], PROMPT)
    assert [v.removeprefix("Bearer ") for v in call.headers.values() if "secret" in v] == [
        f"secret-{call.api}-key"
    ]


def test_the_paper_study_sends_the_papers_settings(serve):
    server = serve()
    assert played(er.load_study("paper").changed(conditions="anchor", anchor_games=3), budget=50).complete

    def setting(call):
        config = call.body.get("generationConfig", {})
        limit = (
            config.get("maxOutputTokens") or call.body.get("max_completion_tokens") or call.body["max_tokens"]
        )
        assert limit == 16_384 and "temperature" not in call.body | config
        found = call.body.get("reasoning_effort") or call.body.get("thinking") or config.get("thinkingConfig")
        if isinstance(found, dict):
            return next(value for name, value in found.items() if "thoughts" not in name.lower())
        return found

    expected = {
        "gpt-5.1": ("high", "none"),
        "gpt-5.4-mini-2026-03-17": ("high", "none"),
        "claude-opus-4-6": ("adaptive", None),
        "claude-sonnet-4-6": ("adaptive", None),
        "gemini-3.1-pro-preview": ("HIGH", "LOW"),
        "gemini-2.5-flash": (-1, 0),
    }
    for model, (thinking, verifying) in expected.items():
        calls = [call for call in server.calls if call.model == model]
        assert {setting(call) for call in calls if call.deciding} == {thinking}
        sums = [setting(call) for call in calls if not call.deciding]
        assert sums.count(thinking) == 9  # three own puzzles in each of three games
        assert sums.count(verifying) == len(sums) - 9 > 0


@every_sdk
@pytest.mark.parametrize(
    ("stop", "text"), [("length", None), ("length", "DECISION: Pass"), ("refused", None), ("end", None)]
)
def test_an_unusable_reply_is_a_reply_with_its_stop_reason(serve, model, stop, text):
    serve(lambda call: Say(text, stop))
    reply = ask(model)
    assert (reply.stop, reply.text) == (stop, text or "")


@every_sdk
@pytest.mark.parametrize(
    "outcome",
    [
        *map(Fail, (408, 429, 500, 503, 529)),
        Fail(502, "<html>"),
        Fail(200, "<html>"),
        Fail(200, '{"cho'),
        Fail(200, "{}"),
        DROP,
        HANG,
    ],
    ids=str,
)
def test_a_passing_fault_is_typed_and_the_sdk_does_not_retry_it_unseen(serve, model, outcome):
    server = serve(lambda call: outcome)
    found = fault(model, timeout=1 if outcome == HANG else 30)
    assert not found.lasting and len(server.calls) == 1
    assert found.maybe_billed == (server.bill > 0) and found.timed_out == (outcome == HANG)


@every_sdk
@pytest.mark.parametrize(
    ("status", "error", "cause"),
    [
        (401, {"message": "Incorrect API key provided"}, "key was refused"),
        (400, {"details": [{"reason": "API_KEY_INVALID"}]}, "key was refused"),
        (404, {"message": "no such model"}, "model is unknown"),
        (403, {"message": "Key limit exceeded (total limit)"}, "no credit"),
        (402, {"message": "pay up"}, "no credit"),
        (429, {"type": "insufficient_quota"}, "no credit"),
        (429, {"details": [{"error_code": "enforced_spend_limit_reached"}]}, "no credit"),
        (429, {"details": [{"quotaId": "GenerateRequestsPerDayPerProject"}]}, "day's quota"),
        (400, {"message": "Your credit balance is too low"}, "no credit"),
        (400, {"message": "context_length_exceeded"}, "overflows"),
        (400, {"message": "prompt is too long"}, "overflows"),
    ],
)
def test_a_lasting_fault_names_its_cause(serve, model, status, error, cause):
    serve(lambda call: Fail(status, {"error": {"code": status, "message": "no", **error}}))
    found = fault(model)
    assert found.lasting and cause in str(found)


@every_sdk
@pytest.mark.parametrize(
    ("outcome", "wait"),
    [
        (Fail(429, headers={"Retry-After": "200"}), 200),
        (Fail(429, headers={"retry-after-ms": "1500"}), 1.5),
        (Fail(429, {"error": {"code": 429, "details": [{"retryDelay": "7s"}]}}), 7),
    ],
)
def test_the_servers_wait_is_read(serve, model, outcome, wait):
    serve(lambda call: outcome)
    assert fault(model).wait == wait


@every_sdk
def test_a_key_that_the_server_quotes_is_scrubbed(serve, model):
    serve(lambda call: Fail(401, {"error": {"code": 401, "message": f"bad key secret-{call.api}-key"}}))
    assert "bad key [key]" in str(fault(model))


@every_sdk
def test_a_models_own_url_never_gets_a_providers_key(serve, model):
    hosted, own = serve(), serve(hosted=False)
    os.environ |= {
        "OPENAI_ORG_ID": "secret-org",
        "ANTHROPIC_AUTH_TOKEN": "secret-token",
        "MINE": "my-own-key",
    }
    url = own.url + "/v1" * model.startswith("openai")
    ask({"model": model, "base_url": url})
    ask({"model": model, "base_url": url, "key_env": "MINE"})
    assert not hosted.calls
    assert "secret" not in str([call.headers for call in own.calls])
    assert ["my-own-key" in str(call.headers) for call in own.calls] == [False, True]


@every_sdk
def test_a_redirect_takes_no_key_elsewhere(serve, model):
    elsewhere = serve(hosted=False)
    serve(lambda call: Fail(307, headers={"location": f"{elsewhere.url}/v1/messages"}))
    assert fault(model)
    assert not elsewhere.count


def test_several_servers_in_one_study(serve):
    first, second = serve(hosted=False), serve(hosted=False)
    results = played(small([own_server(first, label="one"), own_server(second, label="two")]))
    assert results.complete and set(results.cells.source) == {"live"}
    assert results.quality.groupby("model").calls.sum().tolist() == [first.count, second.count]
    assert all(call["seconds"] >= 0 and call["stop_reason"] == "stop" for call in records("small", "call"))


def test_the_legacy_sdk_refuses_thinking_settings():
    with pytest.raises(
        er.EscapeRoomError, match=r"cannot send thinking settings\. Use gemini:gemini-2\.5-flash"
    ):
        small({"model": "gemini-legacy:gemini-2.5-flash", "reasoning": 0})


@pytest.mark.parametrize("model", MODELS[:3])
@pytest.mark.parametrize("reason", ["insufficient_system_resource", "aborted", "pause_turn", None])
def test_only_a_known_reason_ends_a_reply(serve, model, reason):
    serve(lambda call: Say("DECISION: Pass", reason))
    found = fault(model)
    assert "broke off" in str(found) and not found.lasting


@pytest.mark.parametrize("reason", ["stop", "eos", "eos_token", "end_turn", "STOP"])
def test_a_compatible_server_may_end_a_reply_in_its_own_words(serve, reason):
    serve(lambda call: Say("42", reason))
    assert ask("openai:gpt-5.1").stop == "end"
