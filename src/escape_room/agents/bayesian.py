"""A seat of the team that plays the exact solution, with a Beta prior on the partner."""

from ..game import solver
from ..game.rules import SLOT_OF, Action, Observation, Rules, Verify, candidates
from .base import Agent
from .evidence import troubled


class Bayesian(Agent):
    """Every seat works out the same joint plan from what all have heard, and plays its own part.

    Beside other agents that plan is no longer the best, and where they leave it, this seat falls back
    on checking after a wrong password and volunteering otherwise.
    """

    reply_chars = 0

    def __init__(self, rules: Rules, prior: solver.Prior = solver.UNIFORM) -> None:
        self.rules, self.prior = rules, prior
        self.record: dict[int, bool] = {}  # its tally outlasts the memory window
        self.worlds: solver.Worlds | None = None
        self.plan: solver.Plan | None = None

    def choose(self, view: Observation) -> Action:
        self.record |= {game.game: troubled(game.heard) for game in view.past}
        if view.round == 1:
            self.worlds = solver.opening(self.rules)
        elif self.worlds and self.plan:
            heard = view.heard[-1]
            expected = heard.drawn in candidates(next(iter(self.worlds.values())), self.plan.actions)
            self.worlds = (
                solver.advance(self.worlds, self.plan.actions, heard.drawn).get(heard) if expected else None
            )
        if self.worlds:
            p = solver.belief(self.prior, sum(self.record.values()), len(self.record))
            self.plan = solver.best(self.worlds, p)
            return self.plan.actions[view.seat]
        slot = SLOT_OF[self.rules.partner]
        if troubled(view.heard) and slot in view.unchecked() and view.can_verify:
            return Verify(slot)
        return view.best_password()
