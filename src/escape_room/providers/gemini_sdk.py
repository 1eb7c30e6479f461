"""Gemini through google-genai."""

import json
from functools import cache

from google import genai
from google.genai import errors, types

from .base import Address, Fault, Provider, Reasoning, Reply, Request, http_fault
from .gemini_reply import read_reply


class Client(Provider):
    def __init__(self, model: Address, key: str, url: str | None, timeout: float) -> None:
        super().__init__(model, key, url, timeout)
        options = types.HttpOptions(
            base_url=url,
            timeout=round(timeout * 1000),
            retry_options=types.HttpRetryOptions(attempts=1),  # else it re-sends after a dropped connection
            async_client_args={"allow_redirects": False},
        )
        self.sdk = genai.Client(api_key=key, vertexai=False, http_options=options)

    async def _complete(self, request: Request) -> Reply:
        config = _config(request.max_tokens, self.model.temperature, request.reasoning)
        response = await self.sdk.aio.models.generate_content(
            model=self.model.name, contents=request.prompt, config=config
        )
        assert response.sdk_http_response
        return read_reply(json.loads(response.sdk_http_response.body or ""))

    def _fault(self, error: Exception) -> Fault | None:
        if isinstance(error, errors.APIError):
            return http_fault(error.code, error.details, getattr(error.response, "headers", None))
        return None

    async def close(self) -> None:
        await self.sdk.aio.aclose()
        self.sdk.close()


@cache
def _config(room: int, temperature: float | None, reasoning: Reasoning | None) -> types.GenerateContentConfig:
    """Asking for the plain body also keeps the SDK from continuing a reply with paid calls of its own."""
    return types.GenerateContentConfig(
        max_output_tokens=room,
        temperature=temperature,
        thinking_config=_thinking(reasoning),
        automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
        should_return_http_response=True,
    )


def _thinking(reasoning: Reasoning | None) -> types.ThinkingConfig | None:
    if reasoning is None:
        return None
    if isinstance(reasoning, int) or reasoning == "none":
        return types.ThinkingConfig(thinking_budget=0 if reasoning == "none" else int(reasoning))
    return types.ThinkingConfig(thinking_level=types.ThinkingLevel(reasoning.upper()))
