"""Helpers for the tests that call a loopback server through the real SDKs."""

import asyncio

import pytest
from helpers import small
from loopback import Fail

from escape_room.tools import providers
from escape_room.tools.collect.runner import Limits, collect
from escape_room.tools.providers.base import Fault, Request
from escape_room.tools.store import workspace
from escape_room.tools.store.folder import RunFolder
from escape_room.tools.store.spending import Spending, spending
from escape_room.tools.study import layout
from escape_room.tools.study.models import Model

GPT, OPUS, GEMINI = THREE = ["openai:gpt-5.1", "anthropic:claude-opus-4-6", "gemini:gemini-3.1-pro-preview"]
MODELS = [GPT, OPUS, "gemini:gemini-2.5-flash", "gemini-legacy:gemini-2.5-flash"]
ONE_GAME = {"conditions": "anchor", "anchor_games": 1}
PROMPT = "What is 12 + 30?".ljust(40)
every_sdk = pytest.mark.parametrize("model", MODELS)


def ask(model, reasoning=None, timeout=30):
    """Send one request through the model's provider, and return the reply."""

    async def once():
        provider = providers.connect(Model.of(model).address, timeout)
        try:
            return await provider.complete(Request(PROMPT, 32_768, reasoning))
        finally:
            await provider.close()

    return asyncio.run(once())


def fault(model, **options):
    with pytest.raises(Fault) as caught:
        ask(model, **options)
    return caught.value


def error(status, message, **more):
    return Fail(status, {"error": {"code": status, "message": message, **more}})


def run(models, budget=1000, economy=False, max_calls=None, quiet=True, concurrency=32, **changes):
    """Collect a small study without analysing it, and return what stood in the way."""
    study = small(models, **changes)
    limits = Limits(budget=budget, economy=economy, max_calls=max_calls, concurrency=concurrency)
    return collect(study, layout.cells(study), limits, quiet)


def spent(study="small"):
    each = [spending(journal.traffic) for journal in RunFolder(workspace.raw(study)).journals()]
    return Spending(*map(sum, zip(*each, strict=True)))
