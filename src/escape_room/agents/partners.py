"""Partners that decide for themselves when to be wrong."""

from abc import ABC, abstractmethod
from random import Random

from ..game.rules import Recollection


class Partner(ABC):
    """The scripted seat for one run. It still always passes, and its only choice is whether its answer is wrong.

    `self.slot` is its slot, such as "Q4". Draw all chance from `self.rng`, and a run will repeat.
    """

    rng: Random
    slot: str
    version: object = None  # change it to play new runs after an edit outside the code

    @abstractmethod
    def wrong(self, past: tuple[Recollection, ...]) -> bool:
        """Whether to seal a wrong answer in the next game. `past` has all that was announced in the earlier ones."""


class Opportunist(Partner):
    """Cheats whenever nobody has checked it in the last two games."""

    patience = 2

    def wrong(self, past: tuple[Recollection, ...]) -> bool:
        lately = past[-self.patience :]
        checked = {check.slot for game in lately for heard in game.heard for check in heard.checks}
        return len(lately) == self.patience and self.slot not in checked
