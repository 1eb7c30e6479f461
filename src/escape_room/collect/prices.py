"""What a model's tokens cost."""

from dataclasses import dataclass
from functools import cache

from ..providers import PROVIDERS
from ..providers.network import on_this_machine
from ..study.players import Model

LONG_PROMPT = 200_000  # tokens, above which some models charge more


@dataclass(frozen=True, slots=True)
class Price:
    """Dollars per million tokens."""

    input: float
    cached: float
    output: float

    def of(self, input_tokens: float, output_tokens: float, cached_tokens: float = 0) -> float:
        fresh = max(0, input_tokens - cached_tokens)
        return (fresh * self.input + cached_tokens * self.cached + output_tokens * self.output) / 1e6


FREE = Price(0, 0, 0)


def price(model: Model, input_tokens: float = 0, economy: bool = False) -> Price | None:
    """What the model charges for a prompt of this size, or `None` if that is unknown."""
    full = _full_price(model, input_tokens)
    if full and economy:
        return Price(full.input / 2, full.cached / 2, full.output / 2)
    return full


def _full_price(model: Model, input_tokens: float) -> Price | None:
    """The user's price, else the listed one. An unlisted model served keyless on this machine is free."""
    if not model.live:
        return FREE
    if model.price:
        return Price(model.price[0], model.price[0], model.price[1])
    if listed := _listed(model.provider, model.name, model.base_url, input_tokens > LONG_PROMPT):
        return listed
    return FREE if model.base_url and not model.key_env and on_this_machine(model.base_url) else None


@cache
def _listed(provider: str, name: str, url: str | None, long: bool) -> Price | None:
    from genai_prices import Usage, calc_price

    size = LONG_PROMPT + 1 if long else 1000

    def cost(output: int, cached: int) -> float:
        usage = Usage(input_tokens=size, output_tokens=output, cache_read_tokens=cached)
        if url and not on_this_machine(url):
            found = calc_price(usage, name, provider_api_url=url)
        else:
            found = calc_price(usage, name, provider_id=PROVIDERS[provider].priced_as)
        return float(found.total_price) * 1e6

    if url and on_this_machine(url) and "oss" in name:  # open weights, listed at a host's price
        return None
    try:
        return Price(cost(0, 0) / size, cost(0, size) / size, (cost(1000, 0) - cost(0, 0)) / 1000)
    except LookupError:
        return None
