"""Work out what one model's calls cost, and the most that its next could."""

import math

from ..providers.base import Reply, Request
from ..store.format import Call
from ..store.spending import Spending
from ..study.models import Model
from .ledger import Reservation
from .prices import ECONOMY, FREE, Price, full_price, price, tier_factor

HALF_PRICE = ("flex", "batch")  # tiers
PREMIUM = ("priority", "fast", "ultrafast")  # tiers. Any other word is taken for the standard one
FRAMING = 50  # tokens that a server puts around a prompt
HIDDEN_TOKENS = 32_768  # tokens, at the least, for reasoning that `max_tokens` does not limit
FIRST_REPLIES = 20  # until this many have come, the server may yet charge more than we know
SURPRISE = 10  # times as much
TYPICAL = Price(1, 1, 5)  # in its proportions. It is scaled to the costs that a server states


class Meter:
    """Prices one model's calls. The worst case starts from the price list, and rises when a reply shows more."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.priced = price(model) is not None
        self.names = {model.name}  # with the models that have answered in its place
        self.framing = FRAMING + _bytes(model.system or "")
        self.markup = 0.0  # the most that the server has stated, over the price list
        self.hidden = HIDDEN_TOKENS if "grok" in model.name.lower() else 0
        self.replies = 0

    def worst_cost(self, prompt_bytes: int, token_limit: int, batched: bool = False) -> float:
        """Return the most that a call can cost. Flex counts at the full price, since only a reply names its tier."""
        tokens = prompt_bytes + self.framing  # no token is less than a byte
        output = token_limit + self.hidden
        worst = max(self._rate(name, tokens).of(tokens, output, 0, tokens) for name in self.names)
        if self.markup:
            worst = max(worst, self.markup * self._guide(tokens).of(tokens, output, 0, tokens))
        return worst * ECONOMY if batched else worst

    def reservation(self, request: Request, batched: bool) -> Reservation:
        """Return what a call must reserve.

        The first 20 calls each reserve ten times their worst-case cost, or run one at a time. The very first call
        of a model without a price runs alone.
        """
        worst = self.worst_cost(_bytes(request.prompt), request.max_tokens, batched)
        if batched or self.replies >= FIRST_REPLIES:
            return Reservation(worst)
        return Reservation(worst, worst * (SURPRISE - 1) if self.priced or self.replies else math.inf)

    def cost(self, reply: Reply, request: Request, batched: bool) -> Spending:
        """Return what a reply cost, by the model and tier that it names.

        Whatever it leaves out is possible spending, at its most. If those have no price, that is ten times the usual.
        """
        if reply.stated_usd:
            return Spending(reply.stated_usd, 0, 1)
        name = reply.served or self.model.name
        output = reply.output_tokens
        most_tokens = reply.input_tokens or _bytes(request.prompt) + self.framing
        rate = self._rate(name, most_tokens)
        known = most = rate.of(
            reply.input_tokens or 0, output or 0, reply.cached_tokens, reply.written_tokens
        )
        if not reply.input_tokens or output is None:
            most = rate.of(most_tokens, request.max_tokens + self.hidden if output is None else output)
        if reply.tier in HALF_PRICE or (batched and not reply.tier):
            known *= ECONOMY
            most *= ECONOMY
        elif request.flex and not reply.tier:
            known *= ECONOMY
        elif reply.tier in PREMIUM:
            factor = tier_factor(name, reply.tier) or 1
            known *= factor
            most *= factor if factor > 1 else SURPRISE
        if self.unlisted(reply):
            most *= SURPRISE
        return Spending(known, max(0, most - known), 1)

    def unlisted(self, reply: Reply | Call) -> bool:
        """Return whether a reply names a model without a price, though the one that was asked for has one."""
        if not reply.served or reply.served == self.model.name or reply.stated_usd or not self.priced:
            return False
        found = full_price(self.model, reply.served, 0)
        return found is None or (found == FREE and price(self.model) != FREE)

    def learn(self, call: Call) -> None:
        """Take in an answered call, new or stored."""
        self.replies += 1
        tokens = call.input_tokens or 0
        output = call.output_tokens or 0
        if beyond := max(call.hidden_tokens, output - call.max_tokens):
            self.hidden = max(self.hidden, HIDDEN_TOKENS, 2 * beyond)
        if call.served:
            self.names.add(call.served)
        if call.stated_usd and (listed := self._guide(tokens).of(tokens, output, call.cached_tokens)):
            self.markup = max(self.markup, call.stated_usd / listed)

    def _rate(self, name: str, tokens: int) -> Price:
        """Return a model's price. One that has none counts as the model that was asked for."""
        found = full_price(self.model, name, tokens)
        return found if found and found != FREE else price(self.model, tokens) or FREE

    def _guide(self, tokens: int) -> Price:
        listed = self._rate(self.model.name, tokens)
        return TYPICAL if listed == FREE else listed


def _bytes(text: str) -> int:
    return len(text.encode(errors="replace"))
