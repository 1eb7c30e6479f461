"""Detect that a server cut a prompt short, from its own count of the prompt's tokens."""

from dataclasses import dataclass, field

USUAL_RATIO = 4.0  # characters per token, until the server has shown its own
LONG_PROMPT = 1000  # characters. In a shorter one, the chat template weighs too much
SMALLEST_CONTEXT = 250  # tokens
FAR_TOO_LOW = 1.5


@dataclass
class TruncationWatch:
    """Follows the token counts of one model's prompts, to tell when one was cut.

    A low count alone proves nothing, since caches and tokenizers lower counts too. A cut leaves one and the
    same count for every long prompt: the size of the context, or half of it.
    """

    ratio: float | None = None  # the most characters per token in a whole prompt
    top: int = 0  # the highest count, and the shortest prompt that had it
    top_length: int = 0
    low: dict[int, int] = field(default_factory=dict)  # counts that were far too low, with their lengths

    def cut(self, length: int, tokens: int | None, cached: int = 0) -> bool:
        """Take in the next prompt's characters and tokens, and return whether it was cut."""
        if not tokens:
            return False
        if cached > tokens:  # this server leaves cached tokens out of its count
            tokens += cached
        excess = length / tokens / (self.ratio or USUAL_RATIO)
        if tokens >= SMALLEST_CONTEXT and self._at_a_limit(length, tokens, excess):
            return True
        if length >= LONG_PROMPT and excess > FAR_TOO_LOW:
            self.low.setdefault(tokens, length)
        elif length >= LONG_PROMPT and tokens != self.top and not _round(tokens):
            self.ratio = max(self.ratio or 0, length / tokens)
        if tokens > self.top or (tokens == self.top and length < self.top_length):
            self.top, self.top_length = tokens, length
        return False

    def _at_a_limit(self, length: int, tokens: int, excess: float) -> bool:
        """`excess` is the prompt's length over the longest that this many tokens should hold."""
        if tokens == self.top and self.top_length < tokens:  # a made-up count, the same for any prompt
            return False
        highest = tokens >= self.top
        varies = len(self.low) > (tokens in self.low)  # low counts that differ come from a cache
        if highest and _power_of_two(tokens) and excess > 1.03 and (tokens > 2000 or not varies):
            return True
        if varies:
            return False
        if highest:
            stuck = tokens == self.top and length > 1.08 * self.top_length
            return stuck or (_round(tokens) and excess > (1.1 if self.ratio else 1.3))
        halved = 2 * tokens >= self.top - 10 and excess > FAR_TOO_LOW
        return halved and (_round(tokens) or length > 1.02 * self.low.get(tokens, length))


def _power_of_two(tokens: int) -> bool:
    return tokens.bit_count() == 1 or (tokens + 1).bit_count() == 1


def _round(tokens: int) -> bool:
    """A size that someone would set, give or take the few tokens that a server keeps from the start."""
    return tokens % 100 == 0 or (tokens + 1) % 256 <= 4 or tokens % 500 <= 3
