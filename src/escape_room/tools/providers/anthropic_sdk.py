"""Call Claude through Anthropic's SDK."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import quote

import anthropic

from .base import (
    TIER,
    Address,
    Fault,
    Provider,
    Reasoning,
    Reply,
    Request,
    content,
    count,
    http_fault,
    joined,
    stop_of,
    tier_of,
)
from .network import http_client

CLOCK_SKEW = 86_400  # seconds by which this machine's clock may be off
_BATCHES = "/v1/messages/batches"
_STATES = ("processing", "succeeded", "errored", "canceled", "expired")  # of a batch's items
# An errored item of a batch names its error, but has no status. Any other error than these is a lasting refusal.
_PASSING = {"rate_limit_error": 429, "api_error": 500, "timeout_error": 504, "overloaded_error": 529}


class AnthropicProvider(Provider):
    """Sends requests to Anthropic's Messages API and its Message Batches."""

    def __init__(self, model: Address, key: str, url: str | None, timeout: float, proxy: str | None) -> None:
        super().__init__(model, key, timeout, proxy)
        bearer = key == os.environ.get("ANTHROPIC_AUTH_TOKEN", "").strip()
        # Later versions of the API refuse a temperature for every model.
        headers = {} if model.temperature is None else {"anthropic-version": "2023-06-01"}
        if not model.base_url and (workspace := os.environ.get("ANTHROPIC_WORKSPACE_ID", "").strip()):
            headers["anthropic-workspace-id"] = workspace
        self.sdk = anthropic.AsyncAnthropic(
            api_key=key,
            base_url=url or "https://api.anthropic.com",
            timeout=timeout,
            max_retries=0,
            default_headers=headers,
            http_client=http_client(anthropic.DefaultAioHttpClient, proxy),
        )
        self.sdk.api_key = None if bearer else key
        self.sdk.auth_token = key if bearer else None
        if model.base_url:  # whatever the environment holds for Anthropic's own service stays here
            self.sdk._custom_headers = headers
        else:
            self.caches_on_request = True
            self.optional = frozenset([TIER])
        named = re.search(r"claude-[a-z]+-(\d+)(?:[-.](\d{1,2})(?!\d))?", model.name.lower())
        self.version = tuple(map(int, named.groups("0"))) if named else ()

    def _thinking(self, reasoning: Reasoning | None) -> dict[str, Any]:
        if reasoning in (None, "none", 0) and self.version < (5, 0):  # later ones think unasked
            return {}
        if reasoning in ("none", 0):
            between_tools = re.search(r"(?i)sonnet-5[-.]5\b", self.model.name)
            return {"thinking": {"type": "between_tools" if between_tools else "disabled"}}
        if isinstance(reasoning, int) and reasoning > 0:
            return {"thinking": {"type": "enabled", "budget_tokens": reasoning}}
        settings: dict[str, Any] = {"thinking": {"type": "adaptive"}}
        if self.version >= (4, 7):  # the summary costs nothing, but is sent only on request
            settings["thinking"]["display"] = "summarized"
        if reasoning not in (None, "adaptive", -1):
            settings["output_config"] = {"effort": reasoning}
        return settings

    def _body(self, request: Request) -> dict[str, Any]:
        body: dict[str, Any] = {
            "model": self.model.name,
            "messages": [
                {"role": "user", "content": content(request, {"cache_control": {"type": "ephemeral"}})}
            ],
            "max_tokens": request.max_tokens,
            **self._thinking(request.reasoning),
        }
        if self.model.system:
            body["system"] = self.model.system
        if self.model.temperature is not None:
            body["temperature"] = self.model.temperature
        return body

    async def _complete(self, request: Request) -> Reply:
        body = self._body(request)
        if TIER in self.optional:  # else it uses up any Priority Tier capacity, at an unknown price
            body[TIER] = "standard_only"
        return _reply(await self._post("/v1/messages", body, request.timeout_factor))

    async def submit(self, requests: Mapping[str, Request]) -> str:
        """Make a Message Batch, and return its id."""
        items = [{"custom_id": item, "params": self._body(request)} for item, request in requests.items()]
        with self._faults():
            try:
                batch = await self._post(_BATCHES, {"requests": items})
            except anthropic.NotFoundError:
                raise Fault(
                    "this address takes no Message Batches. Run without --economy",
                    lasting=True,
                    maybe_billed=False,
                ) from None
            return str(batch["id"])

    async def results(self, batch: str) -> dict[str, Reply | Fault] | None:
        """Return what came of each request, once the batch has ended."""
        with self._faults():
            path = f"{_BATCHES}/{quote(batch, safe='')}"
            status = json.loads(await self.sdk.get(path, cast_to=bytes))
            if status["processing_status"] != "ended":
                return None
            url = status.get("results_url") or ""
            if not url.startswith(f"{str(self.sdk.base_url).rstrip('/')}/"):  # the key goes nowhere else
                url = f"{path}/results"
            items = map(json.loads, (await self.sdk.get(url, cast_to=bytes)).strip().splitlines())
            results = {item["custom_id"]: self._outcome(item["result"]) for item in items}
            if len(results) < (size := count(status["request_counts"], *_STATES) or 0):
                raise Fault(f"the download of a batch ended after {len(results)} of its {size} results")
            return results

    def _outcome(self, result: dict[str, Any]) -> Reply | Fault:
        try:
            if result["type"] != "succeeded":
                raise _unbilled(result)
            return self._checked(_reply(result["message"]))
        except Exception as error:
            return self._failed(error)

    async def batches(self, size: int, since: float) -> list[str]:
        """Return the ids of recent batches of this size."""
        found = []
        with self._faults():
            async for batch in self.sdk.messages.batches.list(limit=100):  # newest first
                if count(batch.request_counts.model_dump(), *_STATES) == size:
                    found.append(batch.id)
                if batch.created_at.timestamp() < since - CLOCK_SKEW:
                    break
        return found


def _reply(data: dict[str, Any]) -> Reply:
    if data.get("type") == "error":
        raise replace(http_fault(529, data), maybe_billed=True)  # it came with a 200, so the reply had begun
    reason = data["stop_reason"]
    usage = data.get("usage") or {}
    if reason == "model_context_window_exceeded":
        raise Fault("the prompt and reply overflow the model's context", lasting=True, overflow=True)
    category = (data.get("stop_details") or {}).get("category")
    return Reply(
        text="".join(block["text"] for block in data["content"] if block["type"] == "text"),
        stop=stop_of(reason),
        stop_reason=f"{reason}: {category}" if category else reason,
        served=data.get("model"),
        input_tokens=count(usage, "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"),
        cached_tokens=count(usage, "cache_read_input_tokens") or 0,
        output_tokens=count(usage, "output_tokens"),
        thinking=joined(block.get("thinking") for block in data["content"]),
        written_tokens=count(usage, "cache_creation_input_tokens") or 0,
        tier=tier_of(usage.get("service_tier")),
    )


def _unbilled(result: dict[str, Any]) -> Fault:
    """The fault of a batch's item that did not succeed. Only one that did is billed."""
    if result["type"] == "expired":
        return Fault("the call expired in its batch", maybe_billed=False)
    if result["type"] == "canceled":
        return Fault("its batch was cancelled. Run again to ask anew", lasting=True, maybe_billed=False)
    error = result["error"].get("error", result["error"])
    return replace(http_fault(_PASSING.get(error.get("type"), 400), error), maybe_billed=False)
