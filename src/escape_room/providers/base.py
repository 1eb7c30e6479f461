"""Request in; text, usage, served model and stop reason out; or a typed fault."""

import json
import math
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from email.utils import parsedate_to_datetime
from typing import Literal
from urllib.parse import urlsplit

from .network import host_of

Reasoning = str | int
Stop = Literal["end", "length", "refused"]


@dataclass(frozen=True, slots=True)
class Address:
    """Which model to call, and where."""

    provider: str
    name: str
    base_url: str | None = None
    key_env: str | None = None
    temperature: float | None = None


@dataclass(frozen=True, slots=True)
class Request:
    prompt: str
    max_tokens: int
    reasoning: Reasoning | None


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    stop: Stop
    stop_reason: str  # in the provider's own words
    served: str | None
    input_tokens: int | None  # cached ones included
    cached_tokens: int
    output_tokens: int | None  # reasoning included
    thinking: str | None = None  # where the provider gives it apart from the text


class Fault(Exception):
    """No reply. A lasting fault will not mend by waiting."""

    def __init__(
        self,
        message: str,
        *,
        lasting: bool = False,
        status: int | None = None,
        wait: float = 0,
        sent: bool = True,
        timed_out: bool = False,
        overflow: bool = False,
    ) -> None:
        super().__init__(message)
        self.lasting, self.status, self.wait = lasting, status, wait
        self.timed_out, self.overflow = timed_out, overflow
        self.maybe_billed = sent and status is None  # no error came back, so the model may have run

    @property
    def crowded(self) -> bool:
        return not self.lasting and self.status in (402, 429, 503, 529)


class Filtered(Fault):
    """A filter turned one prompt away. That is a refused reply, and the message is its category."""


class Provider(ABC):
    def __init__(self, model: Address, key: str, timeout: float, proxy: str | None) -> None:
        self.model, self.key, self.timeout, self.proxy = model, key, timeout, proxy

    def require_settings(self, reasoning: Reasoning | None, max_tokens: int) -> None:
        """Raise a lasting fault if the model is known not to take these settings."""
        return

    async def complete(self, request: Request) -> Reply:
        try:
            reply = await self._complete(request)
            if not isinstance(reply.text, str):
                raise TypeError("the reply's text is not text")
        except Exception as error:
            fault = error if isinstance(error, Fault) else self._fault(error) or _transport_fault(error)
            message = " ".join(self._scrub(str(fault)).split())[:500]
            if isinstance(fault, Filtered):
                return Reply("", "refused", message, None, None, 0, 0)
            if self.proxy:
                if password := urlsplit(self.proxy).password:
                    message = message.replace(password, "[password]")
                message += f", through the proxy {host_of(self.proxy)} (NO_PROXY exempts a host)"
            fault.args = (message,)
            raise fault from None
        text, thinking = self._scrub(reply.text), reply.thinking and self._scrub(reply.thinking)
        if (text, thinking) == (reply.text, reply.thinking):
            return reply
        return replace(reply, text=text, thinking=thinking)

    def _scrub(self, text: str) -> str:
        """Servers quote a key that they refuse. A short placeholder such as "EMPTY" is no secret."""
        text = text.encode(errors="replace").decode()  # lone surrogates cannot be sent back
        return text.replace(self.key, "[key]") if len(self.key) >= 8 else text

    @abstractmethod
    async def _complete(self, request: Request) -> Reply: ...

    @abstractmethod
    def _fault(self, error: Exception) -> Fault | None:
        """The fault, if the error is the SDK's report of an HTTP status."""

    @abstractmethod
    async def close(self) -> None: ...


def _transport_fault(error: Exception) -> Fault:
    if isinstance(error, json.JSONDecodeError | UnicodeError | LookupError | TypeError | AttributeError):
        return Fault(f"the server's reply is not the JSON of this API ({type(error).__name__})")
    causes: list[BaseException] = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    if any(isinstance(c, ConnectionRefusedError) or "Connector" in type(c).__name__ for c in causes):
        return Fault(f"cannot connect to the server ({causes[-1]})", sent=False)
    if any("Timeout" in type(cause).__name__ for cause in causes):
        return Fault("the request timed out", timed_out=True)
    return Fault(f"{type(error).__name__}: {causes[-1]}")


_NO_CREDIT = re.compile(
    r"insufficient_quota|credit.balance|spend_limit_|usage_limit_exceeded|PerDay|credits are depleted", re.I
)
_SPEND_LIMIT = re.compile(r"spend.limit|usage.limit", re.I)  # in a 429, this is a limit per few minutes
_OVERFLOW = re.compile(
    r"context.(length|window|size|limit)|too long|exceeds the maximum number of tokens|max_model_len", re.I
)
_FILTER = re.compile(
    r"invalid_prompt|content.filter|content_policy_violation|moderation|flagged_input|(input|prompt) was flagged",
    re.I,
)


def http_fault(status: int, body: object, headers: Mapping[str, str] | None = None) -> Fault:
    """Sort an HTTP error by status and body: the SDKs' exception classes differ between versions."""
    text = body if isinstance(body, str) else json.dumps(body, default=str)
    message, headers = f"HTTP {status}: {_message(body)}", headers or {}
    if status in (400, 403) and (category := _FILTER.search(text)):
        return Filtered(f"{category[0]}, {message}", status=status)
    if status == 413 or (status == 400 and _OVERFLOW.search(text)):
        return Fault(
            "the prompt, with the room for its reply, overflows the model's context. Give the server a longer "
            f"context, or lower max_tokens (--max-tokens) or the memory ({message})",
            lasting=True,
            status=status,
            overflow=True,
        )
    passing = status in (408, 409, 425, 429, 499) or status >= 500
    cause = None if passing else "the request was refused"
    if status == 402 and ("retry-after" in headers or "in_flight_budget" in text):
        cause = None  # OpenRouter holds credit back for the calls in flight
    elif (
        status == 402
        or (status in (400, 403, 429) and _NO_CREDIT.search(text))
        or (status in (400, 403) and _SPEND_LIMIT.search(text))
    ):
        cause = "no credit or quota is left"
    elif status in (401, 403) or "API_KEY_INVALID" in text:
        cause = "the key was refused"
    elif status == 404:
        cause = "the model is unknown at this address"
    if cause:
        return Fault(f"{cause} ({message})", lasting=True, status=status)
    return Fault(message, status=status, wait=_asked_wait(headers, text))


def _message(body: object) -> object:
    if isinstance(body, dict):
        return _message(body["error"]) if "error" in body else body.get("message", body)
    return body


def _asked_wait(headers: Mapping[str, str], body: str) -> float:
    after = headers.get("retry-after", "")
    waits = [float(delay) for delay in re.findall(r"retry_?delay\W+(\d+(?:\.\d+)?)s", body, re.I)]
    with suppress(ValueError):
        waits.append(float(headers.get("retry-after-ms", "")) / 1000)
    try:
        waits.append(float(after))
    except ValueError:
        with suppress(ValueError):
            waits.append(parsedate_to_datetime(after).timestamp() - time.time())
    return max([0.0, *filter(math.isfinite, waits)])


def joined(parts: Iterable[object]) -> str | None:
    """Pieces of thinking as one text, or `None` if there is none."""
    return "\n\n".join(part for part in parts if isinstance(part, str) and part.strip()) or None


def count(usage: object, *names: str) -> int | None:
    """The sum of some token counts, or `None` if the server gave none of them."""
    found = [usage.get(name) for name in names] if isinstance(usage, dict) else []
    counts = [value for value in found if isinstance(value, int) and value >= 0]
    return sum(counts) if counts else None
