"""The interface of every provider: a request goes in, and a reply or a typed fault comes out."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any
from urllib.parse import urldefrag, urlsplit

from ...errors import printable
from ...text.readings import Stop
from .network import host_of

Reasoning = str | int
TIER = "service_tier"


@dataclass(frozen=True, slots=True)
class Address:
    """Which model to call, and where."""

    provider: str
    name: str
    base_url: str | None = None
    key_env: str | None = None
    temperature: float | None = None
    system: str | None = None  # sent with every call


@dataclass(frozen=True, slots=True)
class Request:
    """One prompt, with the settings that may differ from call to call."""

    prompt: str
    max_tokens: int
    reasoning: Reasoning | None
    flex: bool = False
    timeout_factor: float = 1
    breaks: tuple[int, ...] = ()  # where the prompt's cached parts end
    query: Any = None  # what the prompt was made from. Only a player in this process reads it


@dataclass
class Reply:
    """A model's text, why it ended, and what it used."""

    text: str
    stop: Stop
    stop_reason: str  # in the provider's own words
    served: str | None = None
    input_tokens: int | None = None  # cached ones included
    cached_tokens: int = 0
    output_tokens: int | None = None  # reasoning included
    thinking: str | None = None  # where the provider gives it apart from the text
    written_tokens: int = 0  # to the cache; part of the input
    hidden_tokens: int = 0  # reasoning that only the server's total showed; part of the output
    tier: str | None = None  # that served it, in the provider's own words
    stated_usd: float | None = None  # the server's own figure for the call


@dataclass(eq=False)
class Fault(Exception):
    """A request that got no reply."""

    message: str
    status: int | None = None
    lasting: bool = False  # waiting will not mend it
    maybe_billed: bool = True  # false if the request never left, or was plainly turned away
    wait: float = 0  # seconds that the server asks for
    timed_out: bool = False
    overflow: bool = False  # of the model's context

    def __str__(self) -> str:
        return self.message

    @property
    def crowded(self) -> bool:
        """Whether the server turned the request away for load."""
        return not self.lasting and self.status in (402, 429, 503, 529)

    @property
    def unexplained(self) -> bool:
        """Whether it is a refusal of no known cause, which may lie in this one prompt or in a setting."""
        return self.status in (400, 422) and self.message.startswith(_REFUSED)


class Filtered(Fault):
    """A filter turned one prompt away. It counts as a refused reply, and the message is its category."""


class Quit(Fault):
    """The person at the keyboard has stopped for now. Nothing has gone wrong, so no fault is recorded."""


class Provider:
    """Turns a request into a reply, or raises a `Fault`."""

    sdk: Any = None  # the client of the provider's SDK
    reads_history = False  # whether it wants the record of each finished game
    caches_on_request = False  # whether it takes `Request.breaks`
    optional: frozenset[str] = frozenset()  # the fields that it sends unasked, as patterns of their refusal

    def __init__(self, model: Address, key: str, timeout: float, proxy: str | None) -> None:
        self.model = model
        self.key = key
        self.timeout = timeout
        self.proxy = proxy

    def for_seat(self) -> "Provider":
        """Return the provider that answers one seat of one run. Only one that remembers needs to be a new one."""
        return self

    async def game_over(self, history: Sequence[str]) -> None:
        """Learn that the seat's game has ended."""

    async def complete(self, request: Request) -> Reply:
        """Send a request, and return its reply without any key in it.

        A name, as of a deployment on Azure, does not say which fields the server takes. So if it refuses an optional
        field, which costs nothing, this request and all later ones go without it.
        """
        sent = self.optional
        try:
            return self._checked(await self._complete(request))
        except Exception as error:
            outcome = self._failed(error)
            refused = {sign for sign in sent if re.search(sign, str(error))}
        if isinstance(outcome, Reply):
            return outcome
        if outcome.status not in (400, 422) or not refused:
            raise outcome
        self.optional -= refused
        return await self.complete(request)

    def _checked(self, reply: Reply) -> Reply:
        reply.text = self._scrub(reply.text)
        reply.thinking = reply.thinking and self._scrub(reply.thinking)
        reply.served = reply.served and printable(reply.served)
        reply.stop_reason = printable(reply.stop_reason)
        return reply

    def _failed(self, error: Exception) -> Reply | Fault:
        """Return a refused reply if a filter caused the error, and else the fault."""
        fault = self._typed(error)
        return Reply("", "refused", str(fault), output_tokens=0) if isinstance(fault, Filtered) else fault

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise self._typed(error) from None

    def _typed(self, error: Exception) -> Fault:
        """The error as a fault, whose message is one line and holds no secret."""
        fault = error if isinstance(error, Fault) else self._fault(error) or _transport_fault(error)
        message = printable(" ".join(self._scrub(fault.message).split())[:600])
        if self.proxy and not isinstance(fault, Filtered):
            if password := urlsplit(self.proxy).password:
                message = message.replace(password, "[password]")
            message += f", through the proxy {host_of(self.proxy)} (NO_PROXY exempts a host)"
        fault.message = message
        return fault

    def _scrub(self, text: str) -> str:
        """Servers quote a key that they refuse. A short placeholder such as "EMPTY" is no secret."""
        text = text.encode(errors="replace").decode()  # lone surrogates cannot be sent back
        return text.replace(self.key, "[key]") if len(self.key) >= 8 else text

    async def _complete(self, request: Request) -> Reply:
        raise NotImplementedError

    async def _post(self, path: str, body: object, timeout_factor: float = 1) -> Any:
        """Post through OpenAI's or Anthropic's SDK, without its typed objects, which take a third of its time."""
        options = {"timeout": self.timeout * timeout_factor}
        # The SDK would parse a relative URL anew for each call.
        url = urldefrag(str(self.sdk.base_url)).url.rstrip("/") + path
        return json.loads(await self.sdk.post(url, body=body, cast_to=bytes, options=options))

    def _fault(self, error: Any) -> Fault | None:
        """Return the fault, if the error reports an HTTP status in the way of OpenAI's and Anthropic's SDKs."""
        if not hasattr(error, "status_code"):
            return None
        return http_fault(error.status_code, error.body, error.response.headers)

    async def close(self) -> None:
        """Release its connections."""
        if self.sdk:
            await self.sdk.close()


def _transport_fault(error: Exception) -> Fault:
    if isinstance(error, json.JSONDecodeError | UnicodeError | LookupError | TypeError | AttributeError):
        return Fault(f"the server's reply is not the JSON of this API ({type(error).__name__})")
    causes: list[BaseException] = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    # Not httpx's ConnectTimeout, which its aiohttp transport also raises for a dropped connection.
    kinds = str([type(cause) for cause in causes])
    if re.search("ConnectionRefused|Connector|NewConnection|ConnectionTimeout", kinds):
        return Fault(f"cannot connect to the server ({causes[-1]})", maybe_billed=False)
    if any(isinstance(cause, TimeoutError) for cause in causes):
        return Fault("the request timed out", timed_out=True)
    return Fault(f"{type(error).__name__}: {causes[-1]}")


_REFUSED = "the request was refused"
_NO_CREDIT = "no credit or quota is left"
_BAD_KEY = "the key was refused"
_OVERFLOW = (
    "the prompt, with its token limit, overflows the model's context. Give the server a longer context, or lower "
    "max_tokens (--max-tokens) or the memory"
)
AZURE = "On Azure, the base URL is https://RESOURCE.openai.azure.com/openai/v1 and the model is the deployment's name"
# The causes that waiting will not mend, by status and by a pattern in the body. The first that matches counts.
_LASTING = (
    (
        (413,),
        "per.minute",
        "the prompt, with its token limit, is more than the account may send in a minute. Lower max_tokens "
        "(--max-tokens), or have the rate limit raised",
    ),
    ((413,), "", _OVERFLOW),
    (
        (400,),
        "context.(length|window|size|limit)|too long|max_model_len|exceeds the maximum number of tokens",
        _OVERFLOW,
    ),
    ((402,), "", _NO_CREDIT),
    (
        (400, 403, 429),
        "insufficient_quota|credit.balance|credits are depleted|spend_limit_|usage_limit_exceeded|key limit exceeded",
        _NO_CREDIT,
    ),
    ((429,), r"free_tier\w*, limit: 0\b", "this model has no free tier. Turn on billing for its project"),
    (
        (429,),
        "per_?day",
        "the day's quota is used up. Run again once it resets, at midnight Pacific time, or have it raised",
    ),
    (
        (400,),
        "anthropic-workspace-id",
        "this key needs its workspace's id. Set ANTHROPIC_WORKSPACE_ID in the environment or in .env",
    ),
    ((400, 403), "spend.limit|usage.limit", _NO_CREDIT),  # in a 429, this is a limit per few minutes
    ((401, 403), "", _BAD_KEY),
    ((400,), "API_KEY_INVALID", _BAD_KEY),
    ((400,), "service.?tier", "the model has no flex tier here. Run it without --economy"),
    ((404,), '"Resource not found"|DeploymentNotFound', f"the model is unknown at this address. {AZURE}"),
    ((404,), "", "the model is unknown at this address"),
)
_FILTER = (
    r"invalid_prompt|content.filter|content_policy_violation|moderation|flagged_input|(input|prompt) was flagged"
    r"|data_?inspection_?failed"
)
# Why a reply may end, in the words of any provider. Every other reason is a fault of the service or the account.
_STOPS: dict[Stop, str] = {
    "end": "stop|end_turn|stop_sequence|eos|eos_token",
    "length": "length|max_tokens|continuation",
    "refused": (
        "content_filter|refusal|safety|recitation|language|blocklist|prohibited_content|spii|model_armor|escalation"
    ),
}


def stop_of(reason: object) -> Stop:
    """Return how a reply ended. Without a known reason it may be a fragment, so that raises a `Fault`."""
    for stop, words in _STOPS.items():
        if re.fullmatch(words, str(reason), re.I):
            return stop
    raise Fault(f"the server broke off the reply (its reason for stopping was {reason})")


def http_fault(
    status: int, body: object, headers: Mapping[str, str] = {}, free: tuple[int, ...] = (503,)
) -> Fault:
    """Sort an HTTP error by status and body: the SDKs' exception classes differ between versions.

    `free` are the server errors for which the provider does not charge.
    """
    text = body if isinstance(body, str) else json.dumps(body, default=str)
    message = f"HTTP {status}: {error_message(body)}"
    if status in (400, 403) and (category := re.search(_FILTER, text, re.I)):
        return Filtered(f"{category[0]}, {message}", status, maybe_billed=False)
    causes = (cause for codes, sign, cause in _LASTING if status in codes and re.search(sign, text, re.I))
    cause = next(causes, _REFUSED)
    passing = cause == _REFUSED and (status in (408, 409, 425, 429, 499) or status >= 500)
    # OpenRouter also sends a 402 while it holds credit back for the calls in flight.
    held_back = status == 402 and ("retry-after" in headers or "in_flight_budget" in text)
    if not (passing or held_back):
        return Fault(
            f"{cause} ({message})", status, lasting=True, maybe_billed=False, overflow=cause == _OVERFLOW
        )
    # A gateway's error says nothing of what went on behind it.
    gateway = re.search("<html|upstream|gateway", text, re.I)
    turned_away = status in (402, 409, 425, 429, 529) or (status in free and not gateway)
    return Fault(message, status, maybe_billed=not turned_away, wait=_asked_wait(headers, text))


def error_message(body: object) -> object:
    """Return what an error says. A gateway puts the words of the provider behind it in `metadata.raw`."""
    if not isinstance(body, dict):
        return body
    said = error_message(body["error"]) if "error" in body else body.get("message", body)
    raw = isinstance(metadata := body.get("metadata"), dict) and metadata.get("raw")
    return f"{said}: {raw}" if raw else said


def _asked_wait(headers: Mapping[str, str], body: str) -> float:
    """Return the seconds that the server asks for. A wait that is given as a date is left to the backoff."""
    waits = [float(delay) for delay in re.findall(r"retry_?delay\W+(\d+(?:\.\d+)?)s", body, re.I)]
    for name, per_second in (("retry-after", 1), ("retry-after-ms", 1000)):
        with suppress(ValueError):
            waits.append(float(headers.get(name, "")) / per_second)
    return max([0.0, *filter(math.isfinite, waits)])


def content(request: Request, mark: Mapping[str, Any]) -> str | list[dict[str, Any]]:
    """Return the prompt, in blocks if it has cache breaks. The last two are marked, to be read and written."""
    if not request.breaks:
        return request.prompt
    edges = pairwise([0, *request.breaks, len(request.prompt)])
    blocks: list[dict[str, Any]] = [{"type": "text", "text": request.prompt[a:b]} for a, b in edges]
    for block in blocks[-3:-1]:
        block.update(mark)
    return blocks


def joined(parts: Iterable[object]) -> str | None:
    """Join pieces of thinking into one text, or return `None` if there is none."""
    return "\n\n".join(part for part in parts if isinstance(part, str) and part.strip()) or None


def tier_of(named: object) -> str | None:
    """Return the service tier that a reply names, if it names one."""
    return named.lower() if isinstance(named, str) and named.lower() not in ("", "unspecified") else None


def count(usage: object, *names: str) -> int | None:
    """Add up some token counts, or return `None` if the server gave none of them."""
    found = [usage.get(name) for name in names] if isinstance(usage, dict) else []
    counts = [value for value in found if isinstance(value, int) and value >= 0]
    return sum(counts) if counts else None
