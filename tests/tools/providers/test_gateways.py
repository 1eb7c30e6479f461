"""What the vendors' services and gateways need of a first paid command."""

import json
import os
import re
import shlex
from pathlib import Path

import pytest
from helpers import REPOSITORY, own_server, played, records, small
from loopback import Fail, Say
from serving import ONE_GAME, ask, error, fault, run

import escape_room as er
from escape_room.tools.cli.arguments import main
from escape_room.tools.study.models import SNAPSHOTS

PAGE = (REPOSITORY / "docs" / "models.md").read_text(encoding="utf-8")
CLAUDE = "anthropic:claude-opus-4-6"
WITHDRAWN = r"'temperature'|'budget_tokens'|'disabled'|'gpt-.*'max_tokens'"  # what current models refuse


@pytest.mark.parametrize(("model", "tier"), [("openai:gpt-5.1", "default"), (CLAUDE, "standard_only")])
def test_the_standard_tier_is_asked_for_until_a_gateway_refuses_the_field(serve, model, tier):
    server = serve()
    ask(model)
    assert server.calls.pop().body.get("service_tier") == tier
    refusal = error(400, "service_tier: Extra inputs are not permitted")
    server.script = lambda call: refusal if "service_tier" in call.body else None
    assert run(model, **ONE_GAME) == []
    assert "service_tier" in server.calls[0].body and "service_tier" not in server.calls[-1].body


@pytest.mark.parametrize(
    ("name", "tier"), [("llama3.2", None), ("openai/gpt-5.1", None), ("gpt-5.1", "default")]
)
def test_behind_a_base_url_only_openais_own_names_get_a_tier(serve, name, tier):
    server = serve(hosted=False)
    ask(own_server(server) | {"model": name})
    assert server.calls[0].body.get("service_tier") == tier


def test_batch_results_that_end_early_are_fetched_again_and_not_paid_again(serve):
    downloads = []

    def short(step):
        if step == "results":
            downloads.append(step)
            if len(downloads) == 1:
                return Fail(200, json.dumps(server.submitted["msgbatch_1"][2][0]) + "\n")
        return None

    server = serve(batch_script=short)
    results = played(small(CLAUDE, **ONE_GAME), budget=50, economy=True)
    assert results.complete and results.quality.calls.sum() == server.count
    assert len(downloads) == server.batches + 1 and "service_tier" not in server.calls[0].body


@pytest.mark.parametrize("status", [200, 400, 502])
def test_a_gateways_fault_gives_the_reason_of_the_provider_behind_it(serve, status):
    said = {"code": 400, "message": "Provider returned error", "metadata": {"raw": '{"error": "bad effort"}'}}
    server = serve(lambda call: Fail(status, {"error": said}))
    assert "bad effort" in str(fault(own_server(server)))
    choice = {"message": {"content": "4"}, "finish_reason": "error", "error": said}
    server.script = lambda call: Fail(200, {"choices": [choice]})
    assert "bad effort" in str(fault(own_server(server)))


def example(word, server):
    """The docs' example with this word, at the loopback server: its variables, and its command at a small size."""
    (block,) = [text for text in re.findall(r"```sh\n(.*?)```", PAGE, re.S) if word in text]
    *exports, command = map(shlex.split, re.sub(r"https://\S+/openai", server.url, block).splitlines())
    sizes = ["--runs", "1", "--anchor-games", "1", "--solve", "exact"]
    return dict(words[1].split("=") for words in exports), command[1:] + sizes


def test_azures_older_url_leads_to_the_example_that_works(serve):
    def azure(call):
        if "max_tokens" in call.body:
            return error(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
        return None

    server = serve(lambda call: error(404, "Resource not found"), hosted=False)
    older = f"{server.url}/openai/deployments/one/chat/completions?api-version=2025-01-01-preview"
    with pytest.raises(er.EscapeRoomError, match=r"/openai/v1 and the model is the deployment"):
        small({"model": "one", "base_url": older})
    assert "/openai/v1" in str(fault(own_server(server)))
    server.script, os.environ["AZURE_OPENAI_API_KEY"] = azure, "secret-azure-key"
    assert main(example("azure", server)[1]) == 0
    last = server.calls[-1]
    assert (last.model, last.headers["authorization"]) == ("DEPLOYMENT", "Bearer secret-azure-key")


def test_a_key_that_needs_a_workspace_leads_to_the_example_that_works(serve, capsys):
    refusal = error(
        400, "anthropic-workspace-id is required when authenticating with an identity-linked API key"
    )
    server = serve(lambda call: None if call.headers.get("anthropic-workspace-id") else refusal)
    assert "Set ANTHROPIC_WORKSPACE_ID" in str(fault(CLAUDE))
    variables, command = example("WORKSPACE", server)
    os.environ.update(variables)
    assert main(command) == 0 and server.calls[-1].headers["anthropic-workspace-id"] == "wrkspc_yours"
    assert fault({"model": CLAUDE, "base_url": server.url})  # another address is not told the id


def test_geminis_daily_quota_is_foretold_and_named_and_the_next_day_goes_on(serve, capsys):
    assert "250 calls a day" in str(er.estimate(small("gemini:gemini-3.1-pro-preview")))
    metric = "Quota exceeded for metric: generativelanguage.googleapis.com/generate_"
    spent = error(429, f"{metric}requests_per_model_per_day, limit: 250", details=[{"retryDelay": "39043s"}])
    server = serve(lambda call: spent if call.number > 20 else None)
    _, command = example("gemini:", server)
    assert main(command) != 0 and "midnight Pacific" in "".join(capsys.readouterr())
    server.script = None
    assert main(command) == 0
    (folder,) = Path("data/raw").iterdir()
    assert len(records(folder.name, "call")) == server.answered
    unpaid = error(
        429, f"{metric}content_free_tier_requests, limit: 0", details=[{"quotaId": "RequestsPerDay"}]
    )
    server.script = lambda call: unpaid
    assert "Turn on billing" in str(fault("gemini:gemini-3.1-pro-preview"))


def test_the_papers_retired_model_is_named_before_any_call():
    assert "gemini-3.5-flash-lite answers in its place" in str(er.estimate(small("gemini:gemini-2.5-flash")))


@pytest.mark.parametrize(
    ("name", "ignored"),
    [("3.5-flash", False), ("3.5-flash-lite", True), ("3.6-flash", True), ("4-neon", True)],
)
def test_a_temperature_that_gemini_ignores_is_warned_of_before_any_call(serve, capsys, name, ignored):
    said = []
    serve(lambda call: said.append(capsys.readouterr().err))
    model = {"model": f"gemini:gemini-{name}", "temperature": 0.2, "price": 1}
    assert ("ignores temperature" in str(er.estimate(small(model)))) == ignored
    run(model, quiet=False, max_calls=1)
    assert ("ignores temperature" in said[0]) == ignored
    assert "ignores" not in str(er.estimate(small(model["model"])))


@pytest.mark.parametrize("own_url", [False, True])
def test_claudes_temperature_goes_by_the_api_version_that_takes_it(serve, own_url):
    server = serve()
    ask({"model": CLAUDE, "temperature": 0, "base_url": server.url if own_url else None})
    assert (server.calls[0].body["temperature"], server.calls[0].headers["anthropic-version"]) == (
        0,
        "2023-06-01",
    )


@pytest.mark.parametrize(
    "model",
    [
        *SNAPSHOTS,
        "openai:gpt-6.3-astra",
        "anthropic:claude-opus-5-5",
        "anthropic:claude-fable-5-2",
        "gemini:gemini-4-argon",
    ],
)
def test_the_papers_models_and_the_flagships_play_with_nothing_but_a_budget(serve, model):
    server = serve(lambda call: error(400, "not supported") if re.search(WITHDRAWN, str(call.body)) else None)
    results = played(small(model, **ONE_GAME), budget=100)
    assert results.complete and server.answered == server.count and results.quality.usd.sum() > 0


def test_gemini_4_takes_its_highest_level(serve):
    server = serve()
    ask({"model": "gemini:gemini-4-neon", "reasoning": "xhigh"}, "xhigh")
    assert "XHIGH" in server.calls[0].body["generationConfig"]["thinkingConfig"].values()


@pytest.mark.parametrize(
    "reason", ["MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "PUP_LIMITED_DISABLED"]
)
def test_a_fault_of_gemini_or_of_the_account_is_no_refusal(serve, reason):
    serve(lambda call: Say(None, reason))
    assert reason in str(fault("gemini:gemini-4-neon"))


AGENT = """\
import asyncio, time
import escape_room as er
from loopback import play

class Mine(er.TextAgent):
    {kind} reply(self, prompt):
        return play(prompt)

    {kind} {method}(self, text):
        {body}
"""


@pytest.mark.parametrize(
    ("kind", "method", "body", "said"),
    [
        ("def", "game_over", "time.sleep(3)", "Mine hangs in game_over()"),
        ("async def", "game_over", "await asyncio.sleep(3)", "Mine hangs in game_over()"),
        ("def", "reply", "raise asyncio.CancelledError", "Mine raised CancelledError"),
        ("async def", "reply", "raise asyncio.CancelledError", "Mine raised CancelledError"),
        ("async def", "game_over", "raise asyncio.CancelledError", "Mine raised CancelledError"),
    ],
)
def test_an_agent_that_hangs_or_cancels_is_named(kind, method, body, said):
    Path("mine.py").write_text(AGENT.format(kind=kind, method=method, body=body))
    study = small("python:mine.py:Mine", conditions="smooth", runs=1, games=2, solve="exact", timeout=0.5)
    results = played(study, max_calls=99)
    assert not results.complete and said in results.problems[0]
