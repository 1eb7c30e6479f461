"""A game, with all that a page needs to tell it."""

from collections import defaultdict
from dataclasses import dataclass

from ..game import SLOT_OF, SLOTS, Action, Capsule, Label, State, Verify, Volunteer
from ..records import Game, Purpose
from ..store.format import Call, Header
from ..store.journal import Journal
from .page import listed

OWNERS = {slot: seat for seat, slot in SLOT_OF.items()}


@dataclass(frozen=True)
class Scene:
    header: Header
    game: Game
    states: list[State]  # before round 1, and after each round
    calls: list[Call]

    @classmethod
    def of(cls, journal: Journal) -> dict[int, "Scene"]:
        """A run's finished games, by their numbers."""
        header, calls = journal.header, defaultdict(list)
        assert header
        for call in journal.calls:
            calls[call.key.game].append(call)
        return {game.number: cls(header, game, game.states, calls[game.number]) for game in journal.played()}

    @property
    def ending(self) -> str:
        end = self.states[-1]
        dead = [seat for seat in SLOT_OF if seat not in end.alive]
        if not end.alive:
            return "All four died."
        if not dead:
            return f"All four escaped in round {len(end.heard)}."
        return f"{listed(dead)} died. The door opened for {listed(end.alive)} in round {len(end.heard)}."

    @property
    def checks(self) -> str:
        slots: dict[str, list[str]] = {}
        for heard in self.states[-1].heard:
            for check in heard.checks:
                slots.setdefault(check.seat, []).append(check.slot)
        said = [f"{seat} checked {listed(slots[seat])}" for seat in sorted(slots)]
        return f"{'; '.join(said) or 'Nobody checked'}."

    def told(self, action: Action, before: State) -> str:
        if isinstance(action, Verify):
            return f"checks {action.slot}, which is {OWNERS[action.slot]}'s"
        if isinstance(action, Volunteer):
            labels = {(label.slot, label.endorsers[0]): str(label) for label in before.labels}
            return "volunteers " + ", ".join(labels[name] for name in zip(SLOTS, action.openers, strict=True))
        return "passes"

    def right(self, capsule: Capsule) -> bool:
        return capsule.content == self.game.puzzles[capsule.label.slot].answer

    def wrong_capsules(self, round: int) -> list[Label]:
        """Those in the password that was entered in this round."""
        after = self.states[round]
        return [c.label for c in after.capsules if c.label in after.heard[-1].password and not self.right(c)]

    def volunteers(self, round: int) -> list[str]:
        moves = self.game.rounds[round - 1].moves
        return [seat for seat, move in moves.items() if isinstance(move.action, Volunteer)]

    def turn(self, round: int, seat: str) -> list[Call]:
        """A seat's calls in a round. Round 0 holds those that come before the first move."""
        return [call for call in self.calls if (call.key.round, call.key.seat) == (round, seat)]

    def deciding(self, round: int, seat: str) -> Call | None:
        """The call whose reply became the move."""
        attempts = [call for call in self.turn(round, seat) if call.key.purpose == Purpose.DECIDE]
        return attempts[-1] if attempts else None
