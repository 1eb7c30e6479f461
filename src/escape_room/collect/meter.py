"""What one model's calls cost, and the most that its next could."""

import math
import re
from functools import cache

from ..providers.base import Reply, Request
from ..store.format import Call
from ..store.spending import Spending
from ..study.models import Model
from .ledger import Hold
from .prices import ECONOMY, FREE, LONG_PROMPT, Price, full_price, price

HALF_PRICE = ("flex", "batch")  # tiers
FRAMING = 50  # tokens that a server puts around a prompt
HIDDEN_ROOM = 32_768  # tokens, at the least, for reasoning that `max_tokens` does not limit
FIRST_REPLIES = 20  # until this many have come, the server may yet charge more than we know
SURPRISE = 10  # times as much
TYPICAL = Price(1, 1, 5)  # in its proportions. It is scaled to the costs that a server states


@cache
def rerouted(asked: str, served: str | None) -> bool:
    """Whether another model answered. A dated snapshot of the same name is the same model."""
    asked, served = (name.lower().removeprefix("models/") for name in (asked, served or asked))
    if asked.endswith("-latest") and set(asked.split("-")[:-1]) <= set(served.split("-")):
        return False  # an alias, such as gemini-flash-latest for gemini-3.5-flash
    return not re.fullmatch(
        re.escape(asked.removesuffix("-latest")) + r"([-@][\d-]{3,10}|[-:]latest)?", served
    )


class Meter:
    """The bound starts from the price list and the reply's room, and rises whenever a call shows that it must."""

    def __init__(self, model: Model) -> None:
        self.model, self.name = model, model.name
        listed = price(model)
        self.priced, self.usual = listed is not None, listed or FREE
        self.others: set[str] = set()  # the models that have answered in its place
        self.markup = 0.0  # the most that the server has stated, over the price list
        self.hidden = HIDDEN_ROOM if "grok" in self.name.lower() else 0
        self.replies = 0

    def hold(self, request: Request, batched: bool) -> Hold:
        """A flex call counts at the full price, since only its reply says which tier served it."""
        tokens, output = self._most_input(request), request.max_tokens + self.hidden
        worst = self._price(self.name, tokens).of(tokens, output, written_tokens=tokens)
        for name in self.others:
            worst = max(worst, self._price(name, tokens).of(tokens, output, written_tokens=tokens))
        if self.markup:
            worst = max(worst, self.markup * self._guide(tokens).of(tokens, output, written_tokens=tokens))
        if batched:
            return Hold(worst * ECONOMY)
        if not self.priced and not self.replies:
            return Hold(worst, margin=math.inf)
        return Hold(worst, margin=worst * (SURPRISE - 1) if self.replies < FIRST_REPLIES else 0)

    def cost(self, reply: Reply, request: Request, batched: bool) -> Spending:
        """Whatever the reply leaves out is possible spending, at its most."""
        if reply.stated_usd:
            return Spending(reply.stated_usd, 0, 1)
        tokens, output = reply.input_tokens, reply.output_tokens
        most_tokens = tokens or self._most_input(request)
        name = reply.served if reply.served and rerouted(self.name, reply.served) else self.name
        rate = self._price(name, most_tokens)
        known = most = rate.of(tokens or 0, output or 0, reply.cached_tokens, reply.written_tokens)
        if not tokens or output is None:
            most = rate.of(most_tokens, request.max_tokens + self.hidden if output is None else output)
        if reply.tier in HALF_PRICE or (batched and not reply.tier):
            known, most = known * ECONOMY, most * ECONOMY
        elif request.flex and not reply.tier:
            known *= ECONOMY
        return Spending(known, max(0, most - known), 1)

    def learn(self, call: Call) -> None:
        """Take in an answered call, new or stored."""
        self.replies += 1
        tokens, output = call.input_tokens or 0, call.output_tokens or 0
        if beyond := max(call.hidden_tokens, output - call.max_tokens):
            self.hidden = max(self.hidden, HIDDEN_ROOM, 2 * beyond)
        if call.rerouted and call.served:
            self.others.add(call.served)
        if call.stated_usd and (listed := self._guide(tokens).of(tokens, output, call.cached_tokens)):
            self.markup = max(self.markup, call.stated_usd / listed)

    def _price(self, name: str, tokens: int) -> Price:
        """A model that is not listed costs what the one that we asked for does."""
        if name == self.name and tokens <= LONG_PROMPT:
            return self.usual
        found = full_price(self.model, name, tokens)
        if name != self.name and found in (None, FREE):
            return self._price(self.name, tokens)
        return found or FREE

    def _guide(self, tokens: int) -> Price:
        listed = self._price(self.name, tokens)
        return TYPICAL if listed == FREE else listed

    def _most_input(self, request: Request) -> int:
        sent = (self.model.system or "") + request.prompt
        return len(sent.encode(errors="replace")) + FRAMING  # no token is shorter than a byte
