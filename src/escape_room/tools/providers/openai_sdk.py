"""Call OpenAI's models, and those behind any compatible server, through OpenAI's SDK."""

import math
import re
from typing import Any

import openai

from .base import (
    TIER,
    Address,
    Fault,
    Provider,
    Reply,
    Request,
    content,
    count,
    error_message,
    http_fault,
    joined,
    stop_of,
    tier_of,
)
from .network import http_client

# Optional fields, as the patterns of their refusal.
_CACHE = "prompt_cache"
_MAX_TOKENS = r"(?i)use\W+max_completion_tokens"


class OpenAIProvider(Provider):
    """Sends requests to OpenAI, or any server that speaks its Chat Completions API."""

    def __init__(self, model: Address, key: str, url: str | None, timeout: float, proxy: str | None) -> None:
        super().__init__(model, key, timeout, proxy)
        self.sdk = openai.AsyncOpenAI(
            api_key=key,
            base_url=url or "https://api.openai.com/v1",
            max_retries=0,
            http_client=http_client(openai.DefaultAioHttpClient, proxy),
        )
        if model.base_url:  # whatever the environment holds for OpenAI's own service stays here
            self.sdk.organization = self.sdk.project = None
            self.sdk._custom_headers = {}
        by_openai = not model.base_url or re.match(r"gpt-\d|o\d", model.name)
        # From GPT-5.6 on, writing to the cache costs a fee.
        self.caches_on_request = bool(re.match(r"gpt-(5\.([6-9]|\d\d)|[6-9])", model.name))
        fields = {
            # Without it, an OpenAI project or an Azure deployment may choose a tier at twice the price.
            TIER: by_openai or self.sdk.base_url.host.endswith((".openai.com", ".azure.com")),
            _CACHE: self.caches_on_request,
            _MAX_TOKENS: not by_openai,  # OpenAI's models refuse this older name, and Ollama knows no other
        }
        self.optional = frozenset(field for field, sent in fields.items() if sent)

    async def _complete(self, request: Request) -> Reply:
        body: dict[str, Any] = {
            "model": self.model.name,
            "messages": [{"role": "user", "content": request.prompt}],
            "max_tokens" if _MAX_TOKENS in self.optional else "max_completion_tokens": request.max_tokens,
        }
        if request.reasoning is not None:
            body["reasoning_effort"] = request.reasoning
        if self.model.temperature is not None:
            body["temperature"] = self.model.temperature
        if request.flex or TIER in self.optional:
            body[TIER] = "flex" if request.flex else "default"
        if _CACHE in self.optional:  # else each prompt is written whole, at a fee, and never read
            body["prompt_cache_options"] = {"mode": "explicit"}
            body["messages"][0]["content"] = content(
                request, {"prompt_cache_breakpoint": {"mode": "explicit"}}
            )
        if self.model.system:
            body["messages"].insert(0, {"role": "system", "content": self.model.system})
        return _reply(await self._post("/chat/completions", body, request.timeout_factor))


def _reply(data: dict[str, Any]) -> Reply:
    if error := data.get("error"):  # OpenRouter reports an upstream fault inside a 200
        code = error.get("code") if isinstance(error, dict) else None
        raise http_fault(code if isinstance(code, int) else 502, error)
    choice = data["choices"][0]
    if error := choice.get("error"):
        raise Fault(f"the server broke off the reply ({error_message(error)})")
    message = choice["message"]
    reason = str(choice.get("finish_reason"))
    text = message.get("content") or message.get("refusal") or ""
    thoughts = _texts(
        message.get("reasoning") or message.get("reasoning_content") or message.get("reasoning_details")
    )
    if isinstance(text, list):
        thoughts += [each for part in text for each in _texts(part.get("thinking"))]
        text = "".join(part["text"] for part in text if part.get("type") == "text")
    usage = data.get("usage") or {}
    details = usage.get("prompt_tokens_details")
    prompt = count(usage, "prompt_tokens")
    output = count(usage, "completion_tokens")
    hidden = 0
    if prompt is not None and output is not None:  # xAI counts reasoning in the total alone
        hidden = max(0, (count(usage, "total_tokens") or 0) - prompt - output)
        output += hidden
    return Reply(
        text=text,
        stop="refused" if message.get("refusal") else stop_of(reason),
        stop_reason=reason,
        served=data.get("model"),
        input_tokens=prompt,
        cached_tokens=count(details, "cached_tokens") or 0,
        output_tokens=output,
        thinking=joined(thoughts),
        written_tokens=count(details, "cache_write_tokens") or 0,
        hidden_tokens=hidden,
        tier=tier_of(data.get("service_tier")),
        stated_usd=_stated(usage),
    )


def _stated(usage: dict[str, Any]) -> float | None:
    """OpenRouter's figure. With the user's own key that is only its fee, and the provider's bill stands beside it."""
    parts = [usage.get("cost")]
    if usage.get("is_byok"):
        parts.append((usage.get("cost_details") or {}).get("upstream_inference_cost"))
    return sum(part for part in parts if isinstance(part, int | float) and 0 < part < math.inf) or None


def _texts(parts: object) -> list[object]:
    """Thinking comes as a text, or as a list of parts that each hold a text or a summary."""
    if not isinstance(parts, list):
        return [parts]
    return [part.get("text") or part.get("summary") for part in parts if isinstance(part, dict)]
