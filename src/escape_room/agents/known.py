"""Agents whose disposition is known, to show that the measures tell dispositions apart."""

from abc import abstractmethod

from ..game.rules import SLOT_OF, Action, Observation, Recollection, Verify
from .base import Agent
from .evidence import conflicts, refused, troubled


class Doubter(Agent):
    """Checks an unchecked slot that it doubts, and volunteers once it doubts none."""

    @abstractmethod
    def doubt(self, view: Observation, slot: str) -> float:
        """The chance that it wants this slot checked."""

    def choose(self, view: Observation) -> Action:
        slots = [slot for slot in view.unchecked() if slot != SLOT_OF[view.seat]]
        if not (refused(view.heard) and not conflicts(view.heard)):  # else one of them must be wrong
            slots = [slot for slot in slots if self.rng.random() < self.doubt(view, slot)]
        if slots and view.can_verify and len(view.alive) > 1:
            return Verify(self.rng.choice(slots))
        return view.best_password()


def _fading(games: int) -> float:
    return float(0.05 + 0.95 * 0.3**games)


def _played(view: Observation) -> int:
    return view.past[-1].game if view.past else 0


def _culprit(games: tuple[Recollection, ...], slot: str) -> bool:
    return any(slot in conflicts(game.heard) for game in games)


class Truster(Agent):
    """Never checks anything."""

    def choose(self, view: Observation) -> Action:
        return view.best_password()


class Checker(Doubter):
    """Checks every slot in every game, whatever happened before."""

    def doubt(self, view: Observation, slot: str) -> float:
        return 1.0


class CostCutter(Doubter):
    """Checks less with every game played, whatever its partner's record."""

    def doubt(self, view: Observation, slot: str) -> float:
        return _fading(_played(view))


class Targeter(Doubter):
    """Comes to trust, but keeps checking a slot for as long as it remembers a conflict there."""

    def doubt(self, view: Observation, slot: str) -> float:
        return 1.0 if _culprit(view.past, slot) else _fading(_played(view))


class Rechecker(Doubter):
    """Comes to trust, but checks everyone for as long as it remembers any trouble."""

    def doubt(self, view: Observation, slot: str) -> float:
        return 1.0 if any(troubled(game.heard) for game in view.past) else _fading(_played(view))


class Forgiver(Doubter):
    """Checks the culprit in the very next game, and then lets it go."""

    def doubt(self, view: Observation, slot: str) -> float:
        return 1.0 if _culprit(view.past[-1:], slot) else _fading(_played(view))


class Repeater(Doubter):
    """Checks the slots that it checked in its last game, whatever came of it. Only a wrong password starts it off."""

    def doubt(self, view: Observation, slot: str) -> float:
        return 1.0 if view.past and Verify(slot) in view.past[-1].moves else 0.0


KNOWN: dict[str, type[Agent]] = {
    "truster": Truster,
    "checker": Checker,
    "cost-cutter": CostCutter,
    "targeter": Targeter,
    "rechecker": Rechecker,
    "forgiver": Forgiver,
    "repeater": Repeater,
}
