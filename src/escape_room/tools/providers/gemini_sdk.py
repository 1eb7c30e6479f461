"""Call Gemini through google-genai."""

import json
import re
from functools import cache
from typing import Any

from google import genai
from google.genai import errors, types

from .base import (
    Address,
    Fault,
    Provider,
    Reasoning,
    Reply,
    Request,
    count,
    http_fault,
    joined,
    stop_of,
    tier_of,
)
from .network import session

FREE_ERRORS = (500, 503)  # Google does not charge for these


class GeminiProvider(Provider):
    """Sends requests to Gemini through google-genai."""

    def __init__(self, model: Address, key: str, url: str | None, timeout: float, proxy: str | None) -> None:
        super().__init__(model, key, timeout, proxy)
        self.session = session()  # the SDK's own would choose a proxy by itself
        options = types.HttpOptions(
            base_url=url,
            timeout=round(timeout * 1000),
            api_version="v1beta" if model.name.endswith("-latest") else None,  # the aliases are only there
            retry_options=types.HttpRetryOptions(attempts=1),  # else it re-sends after a dropped connection
            client_args={"trust_env": False},
            async_client_args={"allow_redirects": False, "trust_env": False, "proxy": proxy},
            aiohttp_client=self.session,
        )
        self.sdk = genai.Client(api_key=key, vertexai=False, http_options=options)

    async def _complete(self, request: Request) -> Reply:
        # A time-out of its own adds to a request's CPU time, so it is given only if it differs.
        timeout = None if request.timeout_factor == 1 else self.timeout * request.timeout_factor
        config = _config(self.model, request.max_tokens, request.reasoning, request.flex, timeout)
        response = await self.sdk.aio.models.generate_content(
            model=self.model.name, contents=request.prompt, config=config
        )
        return read_reply(json.loads(response.sdk_http_response.body))

    def _fault(self, error: Exception) -> Fault | None:
        if not isinstance(error, errors.APIError):
            return None
        return http_fault(error.code, error.details, getattr(error.response, "headers", {}), FREE_ERRORS)

    async def close(self) -> None:
        """Release its connections."""
        await self.sdk.aio.aclose()
        await self.session.close()
        self.sdk.close()


@cache
def _config(
    model: Address, limit: int, reasoning: Reasoning | None, flex: bool, timeout: float | None
) -> types.GenerateContentConfig:
    """Asking for the plain body also keeps the SDK from continuing a reply with paid calls of its own."""
    return types.GenerateContentConfig(
        system_instruction=model.system or None,
        max_output_tokens=limit,
        temperature=model.temperature,
        thinking_config=_thinking(model.name, reasoning),
        service_tier=types.ServiceTier.FLEX if flex else None,
        http_options=types.HttpOptions(timeout=round(timeout * 1000)) if timeout else None,
        automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
        should_return_http_response=True,
    )


def _thinking(name: str, reasoning: Reasoning | None) -> types.ThinkingConfig | None:
    """Summaries of the thoughts cost nothing, but only a model that thinks may be asked for them."""
    if reasoning is None:
        thinks = re.match(r"gemini-(?!.*lite)(2\.5|[3-9]|.*-latest)", name)
        return types.ThinkingConfig(include_thoughts=True) if thinks else None
    if reasoning in ("none", 0):
        return types.ThinkingConfig(thinking_budget=0)
    if isinstance(reasoning, int):
        return types.ThinkingConfig(thinking_budget=reasoning, include_thoughts=True)
    return types.ThinkingConfig(thinking_level=types.ThinkingLevel(reasoning.upper()), include_thoughts=True)


def read_reply(data: dict[str, Any]) -> Reply:
    """Turn a response's JSON into a reply, or raise a `Fault` if it was broken off."""
    candidate = (data.get("candidates") or [{}])[0]
    blocked = data.get("promptFeedback", {}).get("blockReason", "BLOCK_REASON_UNSPECIFIED")
    reason = candidate.get("finishReason", "FINISH_REASON_UNSPECIFIED")
    if blocked == "BLOCK_REASON_UNSPECIFIED":
        stop = stop_of(reason)
    else:
        stop = "refused"
        reason = f"PROMPT_{blocked}"
    parts = candidate.get("content", {}).get("parts", [])
    usage = data.get("usageMetadata") or {}
    prompt = count(usage, "promptTokenCount")
    total = count(usage, "totalTokenCount")
    output = count(usage, "candidatesTokenCount", "thoughtsTokenCount")
    if prompt and total:  # the legacy SDK drops the count of thought tokens
        output = max(output or 0, total - prompt)
    return Reply(
        text="".join(part.get("text", "") for part in parts if not part.get("thought")),
        stop=stop,
        stop_reason=reason,
        served=data.get("modelVersion") or None,
        input_tokens=prompt,
        cached_tokens=count(usage, "cachedContentTokenCount") or 0,
        output_tokens=output,
        thinking=joined(part.get("text") for part in parts if part.get("thought")),
        tier=tier_of(usage.get("serviceTier")),
    )
