"""The official SDKs behind one small interface. Each is imported only when a model needs it."""

import importlib
import os
from dataclasses import dataclass
from typing import Literal

from .base import Address, Fault, Provider
from .network import host_of, proxy_for

NO_KEY = "no-key"


@dataclass(frozen=True)
class Service:
    """All that the rest of the package knows of a provider."""

    module: str  # holds its `Client`
    keys: tuple[str, ...]  # the variables that may hold its key, in the order that its SDK reads them
    url: str  # the variable that moves it to another address
    host: str  # of the provider's own service
    priced_as: str  # its name in genai-prices
    efforts: tuple[str, ...] = ()  # its reasoning settings
    budgets: bool = False  # whether it takes a number of thinking tokens too
    economy: Literal["flex", "batch"] | None = None  # its half-price route
    extra: str | None = None  # the optional extra that installs its SDK


PROVIDERS = {
    "openai": Service(
        module="openai_sdk",
        keys=("OPENAI_API_KEY",),
        url="OPENAI_BASE_URL",
        host="api.openai.com",
        priced_as="openai",
        economy="flex",
        efforts=("none", "minimal", "low", "medium", "high", "xhigh", "max"),
    ),
    "anthropic": Service(
        module="anthropic_sdk",
        keys=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        url="ANTHROPIC_BASE_URL",
        host="api.anthropic.com",
        priced_as="anthropic",
        economy="batch",
        efforts=("none", "adaptive", "low", "medium", "high", "xhigh", "max"),
        budgets=True,
    ),
    "gemini": Service(
        module="gemini_sdk",
        keys=("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        url="GOOGLE_GEMINI_BASE_URL",
        host="generativelanguage.googleapis.com",
        priced_as="google",
        economy="flex",
        efforts=("none", "minimal", "low", "medium", "high"),
        budgets=True,
    ),
    "gemini-legacy": Service(
        module="gemini_legacy_sdk",
        keys=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        url="GOOGLE_GEMINI_BASE_URL",
        host="generativelanguage.googleapis.com",
        priced_as="google",
        extra="gemini-legacy",
    ),
}


def endpoint(model: Address) -> str | None:
    """Where the model's calls go. `None` is the provider's own service."""
    return model.base_url or os.environ.get(PROVIDERS[model.provider].url) or None


def connect(model: Address, timeout: float) -> Provider:
    service, key = PROVIDERS[model.provider], _key(model)
    try:
        module = importlib.import_module(f".{service.module}", __name__)
    except ImportError as error:
        remedy = f" Install the `{service.extra}` extra." if service.extra else ""
        raise Fault(f"its SDK cannot be imported ({error}).{remedy}", lasting=True) from None
    url = endpoint(model)
    proxy = proxy_for(url or f"https://{service.host}")
    if proxy and not proxy.startswith(("http://", "https://")):
        raise Fault(
            f"the proxy {proxy.partition(':')[0]}://{host_of(proxy)} is not an HTTP proxy. Set ALL_PROXY or "
            "HTTPS_PROXY to one that is, or add the model's host to NO_PROXY",
            lasting=True,
        )
    provider: Provider = module.Client(model, key, url, timeout, proxy)
    return provider


def has_key(model: Address) -> bool:
    try:
        return bool(_key(model))
    except Fault:
        return False


def _key(model: Address) -> str:
    """A model with its own base URL gets the key that it names, and never the provider's."""
    if model.base_url and not model.key_env:
        return NO_KEY
    variables = (model.key_env, model.key_env.upper()) if model.key_env else PROVIDERS[model.provider].keys
    for variable in variables:
        if key := os.environ.get(variable, "").strip():
            if not (key.isascii() and key.isprintable()):
                raise Fault(f"{variable} holds a character that no key has", lasting=True)
            return key
    wanted = " or ".join(dict.fromkeys(variables))
    raise Fault(f"no key: set {wanted} in the environment or in .env", lasting=True)
