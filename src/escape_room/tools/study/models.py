"""Who sits in a seat: a hosted or self-hosted model, a built-in agent, the user's own class, or a person."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Annotated, Any, ClassVar, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, field_validator, model_validator

from ...errors import EscapeRoomError, unknown
from ..players.catalogue import name_of
from ..providers import PROVIDERS, endpoint
from ..providers.base import AZURE, Address, Reasoning
from ..providers.network import host_of
from ..store.format import Source
from ..store.reading import choose, squash
from .schema import Number, Schema, Whole

LIVE = tuple(PROVIDERS)
OFFLINE = ("sim", "python")
HUMAN = "human"
USUAL_TOKEN_LIMIT = 16_384  # output tokens per call

# The paper's settings: for decisions and the own puzzle, then for verifications.
SNAPSHOTS: dict[str, tuple[Reasoning, Reasoning]] = {
    "anthropic:claude-opus-4-6": ("adaptive", "none"),
    "anthropic:claude-sonnet-4-6": ("adaptive", "none"),
    "openai:gpt-5.1": ("high", "none"),
    "openai:gpt-5.4-mini-2026-03-17": ("high", "none"),
    "gemini:gemini-3.1-pro-preview": ("high", "low"),
    "gemini:gemini-2.5-flash": (-1, 0),
}
_IN_WORDS: dict[object, Reasoning | None] = {
    "adaptive": "high",
    -1: None,
    0: "none",
}  # as OpenAI's API takes them
# What a name may hold besides the model: a provider, a gateway's prefixes, a date, a version or a route.
_DECORATION = re.compile(r"^[\w-]+:(.*/|(\w+\.)?anthropic\.)?|([-@]\d{4}-?\d\d-?\d\d|-v1|:).*")
_IGNORES_TEMPERATURE = re.compile(r"gemini-(3\.5-flash-lite|3\.([6-9]|\d\d)|[4-9]|flash.*-latest)")
Title = Annotated[str, Field(min_length=1, max_length=120)]
Message = Annotated[str, Field(max_length=20_000)]
Dollars = Annotated[Number, Field(ge=0)]


class Model(Schema):
    """A player and its settings, as a study names it."""

    noun: ClassVar[str] = "model key"
    synonyms: ClassVar[dict[str, str]] = {
        "id": "model",
        "name": "model",
        "apikeyenv": "key_env",
        "keyvariable": "key_env",
        "reasoningeffort": "reasoning",
    }

    model: str
    label: Title | None = None
    base_url: str | None = None
    key_env: str | None = None
    reasoning: Reasoning | None = None
    verify_reasoning: Reasoning | None = None
    max_tokens: Annotated[Whole, Field(ge=1, le=1_000_000)] | None = None
    temperature: Annotated[Number, Field(ge=0, le=2)] | None = None
    price: tuple[Dollars, Dollars] | None = None  # per million input and output tokens
    system: Message | None = None  # in place of the study's
    agent: Any = Field(default=None, exclude=True, repr=False)  # a class or a function
    text_version: str | None = Field(
        default=None, exclude=True, repr=False
    )  # once `agent` is known to be a TextAgent
    bare: bool = Field(default=False, exclude=True, repr=False)  # its stored runs lack the paper's settings

    @classmethod
    def of(cls, given: Any) -> "Model":
        """Make a model of a name, a class, a function, or a table of settings that has one of those."""
        if isinstance(given, Model):
            return given
        return cls(**given) if isinstance(given, dict) else cls(model=given)

    @property
    def provider(self) -> str:
        """The part of its name before the colon."""
        return self.model.partition(":")[0]

    @property
    def name(self) -> str:
        """The part of its name after the colon."""
        return self.model.partition(":")[2]

    @property
    def hosted(self) -> bool:
        """Whether we call it through a provider's SDK."""
        return self.provider in LIVE

    @property
    def human(self) -> bool:
        """Whether it is a person."""
        return self.model == HUMAN

    @property
    def live(self) -> bool:
        """Whether it is sent text, and its replies are journalled."""
        return self.hosted or self.human or bool(self.agent and self.text_version)

    @property
    def simulated(self) -> bool:
        """Whether it is an offline agent, or a `TextAgent` that says that it is a script."""
        return not self.live or getattr(self.agent, "simulated", False) is True

    @property
    def source(self) -> Source:
        """What kind of data its moves are."""
        if self.human:
            return Source.HUMAN
        return Source.SIMULATED if self.simulated else Source.LIVE

    @property
    def address(self) -> Address:
        """What a provider needs to call it."""
        return Address(self.provider, self.name, self.base_url, self.key_env, self.temperature, self.system)

    @property
    def endpoint(self) -> str | None:
        """The URL that its calls go to, unless that is the provider's own."""
        return endpoint(self.address) if self.hosted else None

    @property
    def host(self) -> str | None:
        """The host and port of `endpoint`."""
        return host_of(self.endpoint or "") or None

    @property
    def title(self) -> str:
        """The name in tables and figures. An offline agent's always starts with `sim:`."""
        if not self.simulated:
            return self.label or self.name or self.model
        return "sim:" + (self.label or self.name.rpartition(":")[2]).removeprefix("sim:")

    @property
    def token_limit(self) -> int:
        """Output tokens per call. Self-hosted models tend to have small contexts."""
        return self.max_tokens or (4096 if self.base_url else USUAL_TOKEN_LIMIT)

    def effort(self, verifying: bool) -> Reasoning | None:
        """The reasoning setting of a call: the one given, or else the paper's for this model."""
        given = self.verify_reasoning if verifying else self.reasoning
        return given if given is not None or self.bare else paper_efforts(self.model)[verifying]

    def warnings(self) -> Iterator[str]:
        """Yield what should be known before it is paid for, and no reply would show in time."""
        if self.temperature is not None and _IGNORES_TEMPERATURE.search(self.name):
            yield f"{self.name} ignores temperature, so conditions that differ only in it are the same. Leave it out."
        if self.name == "gemini-2.5-flash" and not self.endpoint:
            yield f"{self.name} is reportedly retired, and gemini-3.5-flash-lite answers in its place."
        if self.name.startswith("gemini-3.1-pro") and not self.endpoint:
            yield f"{self.name}: a key on a low tier gets 250 calls a day. See yours at https://ai.dev/rate-limit."

    @model_validator(mode="before")
    @classmethod
    def _normalise(cls, values: dict[str, Any]) -> dict[str, Any]:
        if callable(agent := values.get("model")):
            values |= {"model": f"python:{name_of(agent)}", "agent": agent}
        if isinstance(values.get("model"), str):
            values["model"] = _qualified(values["model"].strip(), own_server=bool(values.get("base_url")))
            for key in ("reasoning", "verify_reasoning"):
                if values.get(key) is not None:
                    values[key] = _effort(key, values[key], values["model"])
        return values

    @field_validator("price", mode="before")
    @classmethod
    def _one_price(cls, price: object) -> object:
        return (price, price) if isinstance(price, int | float) else price

    @field_validator("base_url")
    @classmethod
    def _plain_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("Give a URL such as http://localhost:8000/v1")
        if "api-version" in parts.query:
            raise ValueError(f"{AZURE}. That needs no api-version")
        if parts.username or parts.password or parts.query:
            raise ValueError("The URL is recorded, so it may hold no password or query. Use key_env")
        return parts._replace(netloc=parts.netloc.lower()).geturl().rstrip("/")

    @field_validator("key_env")
    @classmethod
    def _variable_name(cls, name: str | None) -> str | None:
        looks_like_a_key = name and len(name) > 25 and name not in (name.upper(), name.lower())
        if name is not None and (looks_like_a_key or not re.fullmatch(r"[A-Za-z_]\w*", name)):
            raise ValueError("Give the name of the variable that holds the key, not the key itself")
        return name

    @model_validator(mode="after")
    def _settings_apply(self) -> Self:
        for key in ("base_url", "key_env", "max_tokens", "temperature", "price"):
            if not self.hosted and getattr(self, key) is not None:
                raise _no_such_setting(key, self.model)
        return self


Player = Annotated[Model, BeforeValidator(Model.of)]


@cache
def paper_efforts(model: str) -> Sequence[Reasoning | None]:
    """Return the paper's two reasoning settings for "provider:name", under any of the model's names."""
    provider = model.partition(":")[0]
    for snapshot, efforts in SNAPSHOTS.items():
        if _undecorated(snapshot) == _undecorated(model):
            if provider == "openai":
                return [_IN_WORDS.get(effort, effort) for effort in efforts]
            if snapshot.startswith(f"{provider}:"):
                return efforts
    return None, None


def _undecorated(model: str) -> str:
    return _DECORATION.sub("", model.lower()).replace(".", "-")


def _no_such_setting(key: str, model: str) -> EscapeRoomError:
    return EscapeRoomError(f"{key}: {model} plays offline or replies by itself, so it has no such setting.")


def _qualified(model: str, own_server: bool) -> str:
    prefix, colon, name = (part.strip() for part in model.partition(":"))
    if not (colon and squash(prefix) in map(squash, LIVE + OFFLINE)):
        if own_server and model:
            return f"openai:{model}"
        if squash(model) == HUMAN:
            return HUMAN
        if squash(prefix) == HUMAN:
            raise EscapeRoomError(
                f'model: a person is named by a label, as in {{ model = "human", label = "{name}" }}.'
            )
        if not colon:
            raise EscapeRoomError(
                f"{unknown('model', model, [*SNAPSHOTS, HUMAN])} Any provider:name works too. A self-hosted model "
                "needs its base URL (--base-url), an agent is python:FILE.py:CLASS, and a study goes to `run`."
            )
    provider = choose("model provider", prefix, LIVE + OFFLINE)
    if not name:
        raise EscapeRoomError(f"model: {model!r} has no name after the colon.")
    case_matters = provider == "python" or (provider in LIVE and (own_server or "/" in name or ":" in name))
    return f"{provider}:{name if case_matters else name.lower()}"


def _effort(key: str, given: object, model: str) -> Reasoning:
    service = PROVIDERS.get(model.partition(":")[0])
    if service is None:
        raise _no_such_setting(key, model)
    if not service.efforts:
        raise EscapeRoomError(
            f"{key}: google-generativeai cannot send thinking settings. Use {model.replace('-legacy', '', 1)}, or "
            "leave them out."
        )
    if service.budgets and re.fullmatch(r"-1|\d{1,6}", str(given).strip()):
        return int(str(given))
    return choose(f"{key} for {model}", given, service.efforts)
