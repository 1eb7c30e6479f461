"""The scripted seat of one run: in which games its answer is wrong."""

from ..agents.partners import Partner
from ..agents.seats import broken
from ..game.rules import SLOT_OF, Recollection, State, ending
from ..store.seeds import stream
from .design import Run


class Scripted:
    def __init__(self, run: Run) -> None:
        cell = self.cell = run.cell
        self.rng, games = stream(run.root, "partner"), range(1, cell.games + 1)
        self.failures = set(cell.wrong)
        self.agent: Partner | None = None
        self.past: tuple[Recollection, ...] = ()
        if cell.matched:
            self.failures = set(self.rng.sample(games, sum(game.partner_wrong for game in run.inherited)))
        elif cell.schedule.p is not None:
            self.failures = {game for game in games if self.rng.random() < cell.schedule.p}

    def wrong(self, game: int) -> bool:
        """It is asked about recorded games too, so that it stands where an unbroken run left it."""
        entry = self.cell.partner
        if entry is None or self.cell.matched:
            return game in self.failures
        try:
            if self.agent is None:
                self.agent = entry.make()
                self.agent.rng, self.agent.slot = self.rng, SLOT_OF[self.cell.rules.partner]
            choice = self.agent.wrong(self.past)
            if choice not in (True, False):
                raise TypeError(f"wrong() returned {choice!r}, and not True or False")
        except Exception as error:
            raise broken(entry.name, error) from error
        return bool(choice)

    def hear(self, game: int, end: State) -> None:
        if self.agent:
            self.past += (Recollection(game, (), end.heard, ending(end)),)
