"""Look up what a model's tokens cost."""

import math
import re
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache

from ..providers import PROVIDERS
from ..providers.network import on_this_machine
from ..study.models import Model

STEP = 1000  # tokens. A price that depends on the prompt's length changes at a multiple of this
CACHE_WRITE = 1.25  # times the input price
ECONOMY = 0.5  # times the full price, for flex and for batches
# Models that only their makers serve, so a local server under such a name is a gateway to a paid service.
_HOSTED_ONLY = re.compile(
    r"(?:^|[/.:])((?:claude|gemini|grok|(?:chat)?gpt-[3-9]|o[1-9]\b|deepseek-(?:chat|reasoner)).*)", re.I
)


@dataclass(frozen=True, slots=True)
class Price:
    """Dollars per million tokens."""

    input: float
    cached: float
    output: float

    def of(self, prompt: float, output: float, cached: float = 0, written: float = 0) -> float:
        """Return the dollars for these tokens. Those read from and written to the cache are part of the prompt."""
        fresh = max(0, prompt - cached) + written * (CACHE_WRITE - 1)
        return (fresh * self.input + cached * self.cached + output * self.output) / 1e6


FREE = Price(0, 0, 0)


def price(model: Model, input_tokens: float = 0, economy: bool = False) -> Price | None:
    """Return what the model charges for a prompt of this size, or `None` if that is unknown."""
    full = full_price(model, model.name, input_tokens)
    if full and economy:
        return Price(full.input * ECONOMY, full.cached * ECONOMY, full.output * ECONOMY)
    return full


def full_price(model: Model, name: str, input_tokens: float) -> Price | None:
    """Return the user's price, or else the list price of the model `name` at this one's address."""
    if not model.hosted:
        return FREE if model.human or model.simulated else None
    if model.price:
        return Price(model.price[0], model.price[0], model.price[1])
    size = STEP * math.ceil(input_tokens / STEP) or STEP
    hosted = _HOSTED_ONLY.search(name)
    url = model.base_url or f"https://{PROVIDERS[model.provider].host}"
    if not on_this_machine(url):
        found = _listed(name, size, url)
        if found or not hosted or name == model.name:  # else a gateway has answered as another maker's model
            return found
    if hosted:
        return _listed(hosted[1], size)
    return None if model.key_env else FREE


def economy_route(model: Model) -> str | None:
    """Return the model's half-price route, "flex" or "batch", if it has one."""
    return PROVIDERS[model.provider].economy if model.hosted and not model.base_url else None


def is_batched(model: Model, economy: bool) -> bool:
    """Return whether the model's calls go in batches, for which all its runs must be open at once."""
    return economy and economy_route(model) == "batch"


def tier_factor(name: str, tier: str) -> float | None:
    """Return a listed model's price in a service tier over its standard one. It is 1 for a tier without a price."""
    standard = _listed(name, STEP)
    tiered = _listed(name, STEP, tier=tier)
    return tiered.output / standard.output if standard and tiered and standard.output else None


def _listed(name: str, size: int, url: str | None = None, tier: str | None = None) -> Price | None:
    """Return the price that holds now for a prompt of this size. Some depend on the date or the time of day."""
    return _listed_at(time.time() // 60, name, size, url, tier)


@lru_cache(maxsize=4096)
def _listed_at(minute: float, name: str, size: int, url: str | None, tier: str | None) -> Price | None:
    """Ask genai-prices. To ask it anew within the same minute would add a tenth to each call's CPU time."""
    from genai_prices import Usage, calc_price

    context = {"service_tier": tier} if tier else None

    when = datetime.fromtimestamp(60 * minute, UTC)

    def cost(output: int, cached: int) -> float:
        usage = Usage(input_tokens=size, output_tokens=output, cache_read_tokens=cached)
        found = calc_price(
            usage, name, provider_api_url=url, price_context=context, genai_request_timestamp=when
        )
        return float(found.total_price) * 1e6

    try:
        return Price(cost(0, 0) / size, cost(0, size) / size, (cost(1000, 0) - cost(0, 0)) / 1000)
    except LookupError:
        return None
