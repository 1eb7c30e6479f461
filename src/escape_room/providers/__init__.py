"""The official SDKs behind one small interface. Each is imported only when a model needs it."""

import importlib
import os

from ..study.players import Model
from .base import Fault, Provider

# Per provider: its key variables and its base-URL variable, in the order its SDK reads them.
_VARIABLES = {
    "openai": (("OPENAI_API_KEY",), "OPENAI_BASE_URL"),
    "anthropic": (("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"), "ANTHROPIC_BASE_URL"),
    "gemini": (("GOOGLE_API_KEY", "GEMINI_API_KEY"), "GOOGLE_GEMINI_BASE_URL"),
    "gemini-legacy": (("GEMINI_API_KEY", "GOOGLE_API_KEY"), "GOOGLE_GEMINI_BASE_URL"),
}
NO_KEY = "no-key"


def endpoint(model: Model) -> str | None:
    """Where the model's calls go. `None` is the provider's own service."""
    return model.base_url or os.environ.get(_VARIABLES[model.provider][1]) or None


def connect(model: Model, timeout: float) -> Provider:
    """A model with its own base URL gets the key that it names, and never the provider's."""
    if model.key_env:
        variables: tuple[str, ...] = tuple(dict.fromkeys((model.key_env, model.key_env.upper())))
    else:
        variables = () if model.base_url else _VARIABLES[model.provider][0]
    variable = next((name for name in variables if os.environ.get(name, "").strip()), None)
    if variables and not variable:
        raise Fault(f"no key: set {' or '.join(variables)} in the environment or in .env", lasting=True)
    key = os.environ[variable].strip() if variable else NO_KEY
    if not (key.isascii() and key.isprintable()):
        raise Fault(f"{variable} holds a character that no key has", lasting=True)
    try:
        module = importlib.import_module(f".{model.provider.replace('-', '_')}_sdk", __name__)
    except ImportError as error:
        extra = " Install the `gemini-legacy` extra." if model.provider == "gemini-legacy" else ""
        raise Fault(f"its SDK cannot be imported ({error}).{extra}", lasting=True) from None
    provider: Provider = module.Client(model, key, endpoint(model), timeout)
    return provider
