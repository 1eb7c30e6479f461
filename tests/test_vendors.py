"""What the vendors' services and gateways need of a first paid command."""

import json

import pytest
from helpers import own_server, played, small
from loopback import Fail
from test_providers import ask
from test_servers import ONE_GAME, error, run

CLAUDE = "anthropic:claude-opus-4-6"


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
