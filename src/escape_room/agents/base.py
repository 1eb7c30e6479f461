"""The class that offline agents, the user's included, derive from."""

from abc import ABC, abstractmethod
from random import Random

from ..game.rules import Action, Observation


class Agent(ABC):
    """One seat for one run. Without memory, each game gets a new instance.

    Draw all chance from `self.rng`, and a run will come out the same every time. An agent is taken to
    solve every puzzle correctly, unless it defines `solve(self, question: str) -> int | None`.
    """

    rng: Random
    version: object = None  # change it to play new runs after an edit outside the code, as to a data file
    reply_chars = 700  # the room that each of its moves takes up in a memory window

    @abstractmethod
    def choose(self, view: Observation) -> Action:
        """This round's move."""
