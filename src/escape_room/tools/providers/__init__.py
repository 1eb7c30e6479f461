"""Connect to a hosted model through its provider's official SDK, which is imported only when it is needed."""

import os
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from .base import Address, Fault, Provider
from .network import host_of, proxy_for

NO_KEY = "no-key"


@dataclass(frozen=True)
class Service:
    """All that the rest of the package knows of a provider."""

    kind: str  # the module and class of its `Provider`
    keys: tuple[str, ...]  # the variables that may hold its key, in the order that its SDK reads them
    url: str  # the variable that moves it to another address
    host: str  # of the provider's own service
    efforts: tuple[str, ...] = ()  # its reasoning settings
    budgets: bool = False  # whether it takes a number of thinking tokens too
    economy: Literal["flex", "batch"] | None = None  # its half-price route


PROVIDERS = {
    "openai": Service(
        kind="openai_sdk:OpenAIProvider",
        keys=("OPENAI_API_KEY",),
        url="OPENAI_BASE_URL",
        host="api.openai.com",
        economy="flex",
        efforts=("none", "minimal", "low", "medium", "high", "xhigh", "max"),
    ),
    "anthropic": Service(
        kind="anthropic_sdk:AnthropicProvider",
        keys=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        url="ANTHROPIC_BASE_URL",
        host="api.anthropic.com",
        economy="batch",
        efforts=("none", "adaptive", "low", "medium", "high", "xhigh", "max"),
        budgets=True,
    ),
    "gemini": Service(
        kind="gemini_sdk:GeminiProvider",
        keys=("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        url="GOOGLE_GEMINI_BASE_URL",
        host="generativelanguage.googleapis.com",
        economy="flex",
        efforts=("none", "minimal", "low", "medium", "high", "xhigh"),
        budgets=True,
    ),
    "gemini-legacy": Service(
        kind="gemini_legacy_sdk:LegacyGeminiProvider",
        keys=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        url="GOOGLE_GEMINI_BASE_URL",
        host="generativelanguage.googleapis.com",
    ),
}


def endpoint(model: Address) -> str | None:
    """Return where the model's calls go. `None` is the provider's own service."""
    return model.base_url or os.environ.get(PROVIDERS[model.provider].url) or None


def connect(model: Address, timeout: float) -> Provider:
    """Return the model's provider, or raise a lasting `Fault` if its key, SDK or proxy is unusable."""
    service = PROVIDERS[model.provider]
    key = _key(model)
    try:
        kind: Callable[..., Provider] = pkgutil.resolve_name(f"{__name__}.{service.kind}")
    except ImportError as error:
        remedy = " Install the `gemini-legacy` extra." if model.provider == "gemini-legacy" else ""
        raise Fault(f"its SDK cannot be imported ({error}).{remedy}", lasting=True) from None
    url = endpoint(model)
    proxy = proxy_for(url or f"https://{service.host}")
    if proxy and not proxy.startswith(("http://", "https://")):
        raise Fault(
            f"the proxy {host_of(proxy)} is not an HTTP proxy. Set ALL_PROXY or HTTPS_PROXY to one that is, or add "
            "the model's host to NO_PROXY",
            lasting=True,
        )
    return kind(model, key, url, timeout, proxy)


def has_key(model: Address) -> bool:
    """Return whether the environment holds the key that the model needs."""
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
    raise Fault(
        f"no key: set {' or '.join(dict.fromkeys(variables))} in the environment or in .env", lasting=True
    )
