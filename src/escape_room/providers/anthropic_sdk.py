"""Anthropic's Messages API."""

import json
import os
import re
from typing import Any

import anthropic

from .base import Address, Fault, Provider, Reasoning, Reply, Request, Stop, count, http_fault, joined
from .network import client_options

_STOPS: dict[str, Stop] = {"max_tokens": "length", "refusal": "refused"}
_NAME = re.compile(r"claude-([a-z]+)-(\d+)(?:[-.](\d{1,2})(?!\d))?")
LEAST_BUDGET = 1024


class Client(Provider):
    def __init__(self, model: Address, key: str, url: str | None, timeout: float, proxy: str | None) -> None:
        super().__init__(model, key, timeout, proxy)
        bearer = key == os.environ.get("ANTHROPIC_AUTH_TOKEN", "").strip()
        self.sdk = anthropic.AsyncAnthropic(
            api_key=None if bearer else key,
            auth_token=key if bearer else None,
            base_url=url or "https://api.anthropic.com",
            timeout=timeout,
            max_retries=0,
            http_client=anthropic.DefaultAioHttpClient(**client_options(proxy)),
        )
        if model.base_url:  # whatever the environment holds for Anthropic's own service stays here
            self.sdk.api_key, self.sdk.auth_token = (None, key) if bearer else (key, None)
            self.sdk._custom_headers = {}
        named = _NAME.search(model.name.lower())
        self.family = named[1] if named else ""
        self.version = (int(named[2]), int(named[3] or 0)) if named else (0, 0)

    def require_settings(self, reasoning: Reasoning | None, max_tokens: int) -> None:
        problem = None
        budget = reasoning if isinstance(reasoning, int) and reasoning > 0 else None
        always_thinks = self.family == "fable" or (self.family == "opus" and self.version >= (5, 5))
        if reasoning in ("none", 0) and always_thinks:
            problem = "its thinking cannot be turned off. Set reasoning and verify_reasoning to low or more"
        elif self.model.temperature is not None and self.version >= (4, 7):
            problem = "it takes no temperature. Leave that out"
        elif budget and self.version >= (4, 7):
            problem = "it takes no budget of thinking tokens. Set reasoning to an effort, such as high"
        elif budget and not LEAST_BUDGET <= budget < max_tokens:
            problem = (
                f"a thinking budget must be at least {LEAST_BUDGET:,} and below max_tokens (--max-tokens), "
                f"which is {max_tokens:,}. It is {budget:,}"
            )
        if problem:
            raise Fault(problem, lasting=True)

    def _thinking(self, reasoning: Reasoning | None) -> dict[str, Any]:
        thinks_unasked = self.version >= (5, 0)
        if reasoning in (None, "none", 0) and not thinks_unasked:
            return {}
        if reasoning in ("none", 0):
            between_tools = self.family == "sonnet" and self.version >= (5, 5)
            return {"thinking": {"type": "between_tools" if between_tools else "disabled"}}
        if isinstance(reasoning, int) and reasoning > 0:
            return {"thinking": {"type": "enabled", "budget_tokens": reasoning}}
        settings: dict[str, Any] = {"thinking": {"type": "adaptive"}}
        if self.version >= (4, 7):  # the summary costs nothing, but is no longer sent unasked
            settings["thinking"]["display"] = "summarized"
        if reasoning not in (None, "adaptive", -1):
            settings["output_config"] = {"effort": reasoning}
        return settings

    async def _complete(self, request: Request) -> Reply:
        body: dict[str, Any] = {
            "model": self.model.name,
            "messages": [{"role": "user", "content": request.prompt}],
            "max_tokens": request.max_tokens,
            **self._thinking(request.reasoning),
        }
        if self.model.temperature is not None:
            body["temperature"] = self.model.temperature

        data = json.loads(await self.sdk.post("/v1/messages", body=body, cast_to=bytes))
        if data.get("type") == "error":
            raise http_fault(529, data)
        reason, usage = data["stop_reason"], data.get("usage")
        if reason is None:
            raise Fault("the server broke off the reply")
        if reason == "model_context_window_exceeded":
            raise Fault("the prompt and reply overflow the model's context", lasting=True, overflow=True)
        category = (data.get("stop_details") or {}).get("category")
        return Reply(
            "".join(block["text"] for block in data["content"] if block["type"] == "text"),
            _STOPS.get(reason, "end"),
            f"{reason}: {category}" if category else reason,
            data.get("model"),
            count(usage, "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"),
            count(usage, "cache_read_input_tokens") or 0,
            count(usage, "output_tokens"),
            joined(block.get("thinking") for block in data["content"]),
        )

    def _fault(self, error: Exception) -> Fault | None:
        if isinstance(error, anthropic.APIStatusError):
            return http_fault(error.status_code, error.body, error.response.headers)
        return None

    async def close(self) -> None:
        await self.sdk.close()
