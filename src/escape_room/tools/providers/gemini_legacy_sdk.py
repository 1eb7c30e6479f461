"""Call Gemini through google-generativeai, which is past its end of life and sends no thinking settings."""

import asyncio
import json
import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .base import Address, Fault, Provider, Reply, Request, http_fault
from .gemini_sdk import FREE_ERRORS, read_reply
from .network import on_this_machine

with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)
    from google.api_core.exceptions import GoogleAPICallError
    from google.generativeai import client, protos


class LegacyGeminiProvider(Provider):
    """Sends requests to Gemini through google-generativeai."""

    def __init__(self, model: Address, key: str, url: str | None, timeout: float, proxy: str | None) -> None:
        super().__init__(model, key, timeout, proxy)
        # `configure()` would set one key for the whole process, so each model has a manager of its own.
        manager = client._ClientManager()
        manager.configure(
            api_key=key, transport="rest", client_options={"api_endpoint": url} if url else None
        )
        self.sdk = manager.make_client("generative")
        self.sdk.transport._session.max_redirects = 0
        if url and on_this_machine(url):
            self.sdk.transport._session.trust_env = False  # else it takes the environment's proxy
        self.threads = ThreadPoolExecutor(max_workers=512)  # its async client does not work over REST

    async def _complete(self, request: Request) -> Reply:
        return read_reply(await asyncio.get_running_loop().run_in_executor(self.threads, self._send, request))

    def _send(self, request: Request) -> Any:
        message = protos.GenerateContentRequest(
            model=f"models/{self.model.name}",
            contents=[{"role": "user", "parts": [{"text": request.prompt}]}],
            system_instruction={"parts": [{"text": self.model.system}]} if self.model.system else None,
            generation_config={
                "max_output_tokens": request.max_tokens,
                "temperature": self.model.temperature,
            },
        )
        response = self.sdk.generate_content(
            message, retry=None, timeout=self.timeout * request.timeout_factor
        )
        return json.loads(type(response).to_json(response, use_integers_for_enums=False))

    def _fault(self, error: Exception) -> Fault | None:
        if isinstance(error, GoogleAPICallError) and error.response is not None:
            return http_fault(
                error.response.status_code, error.response.text, error.response.headers, FREE_ERRORS
            )
        return None

    async def close(self) -> None:
        """Release its connections."""
        self.threads.shutdown(wait=False, cancel_futures=True)
        self.sdk.transport.close()
