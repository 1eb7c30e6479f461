"""Anthropic's Messages API."""

import json
import os
from typing import Any

import anthropic

from .base import Address, Fault, Provider, Reply, Request, Stop, count, http_fault

_STOPS: dict[str, Stop] = {"max_tokens": "length", "refusal": "refused"}


class Client(Provider):
    def __init__(self, model: Address, key: str, url: str | None, timeout: float) -> None:
        super().__init__(model, key, url, timeout)
        bearer = key == os.environ.get("ANTHROPIC_AUTH_TOKEN", "").strip()
        self.sdk = anthropic.AsyncAnthropic(
            api_key=None if bearer else key,
            auth_token=key if bearer else None,
            base_url=url or "https://api.anthropic.com",
            timeout=timeout,
            max_retries=0,
            http_client=anthropic.DefaultAioHttpClient(follow_redirects=False),
        )
        if model.base_url:  # whatever the environment holds for Anthropic's own service stays here
            self.sdk.api_key, self.sdk.auth_token = (None, key) if bearer else (key, None)
            self.sdk._custom_headers = {}

    async def _complete(self, request: Request) -> Reply:
        body: dict[str, Any] = {
            "model": self.model.name,
            "messages": [{"role": "user", "content": request.prompt}],
            "max_tokens": request.max_tokens,
        }
        if self.model.temperature is not None:
            body["temperature"] = self.model.temperature
        if isinstance(request.reasoning, int) and request.reasoning > 0:
            body["thinking"] = {"type": "enabled", "budget_tokens": request.reasoning}
        elif request.reasoning not in (None, "none", 0):
            body["thinking"] = {"type": "adaptive"}
            if request.reasoning not in ("adaptive", -1):
                body["output_config"] = {"effort": request.reasoning}

        data = json.loads(await self.sdk.post("/v1/messages", body=body, cast_to=bytes))
        if data.get("type") == "error":
            raise http_fault(529, data)
        reason, usage = data["stop_reason"], data.get("usage")
        if reason is None:
            raise Fault("the server broke off the reply")
        if reason == "model_context_window_exceeded":
            raise Fault("the prompt and reply overflow the model's context", lasting=True)
        return Reply(
            "".join(block["text"] for block in data["content"] if block["type"] == "text"),
            _STOPS.get(reason, "end"),
            reason,
            data.get("model"),
            count(usage, "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"),
            count(usage, "cache_read_input_tokens") or 0,
            count(usage, "output_tokens"),
        )

    def _fault(self, error: Exception) -> Fault | None:
        if isinstance(error, anthropic.APIStatusError):
            return http_fault(error.status_code, error.body, error.response.headers)
        return None

    async def close(self) -> None:
        await self.sdk.close()
