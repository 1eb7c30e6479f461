"""The best that the tested seats can do together, by backward induction on the rules.

The team solves every puzzle correctly, knows which seat is scripted, and believes that seat to be wrong
with probability p. It follows both possible worlds until an announcement tells them apart.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

from . import game
from .errors import EscapeRoomError
from .game import LETTERS, Action, Announcement, Pass, Puzzle, Rules, State, Verify, slot_of

Prior = tuple[float, float]  # Beta(wrong, right)
UNIFORM: Prior = (1, 1)
MOST_SEATS = 4  # each further seat takes about eight times as long
_RIGHT_ANSWERS = dict.fromkeys(LETTERS, 0)
Worlds = Mapping[bool, State]  # by whether the partner is wrong
ByWorld = Mapping[bool, Fraction | int]


@dataclass(frozen=True)
class Plan:
    """The team's next moves, and what it can expect from here on in each world."""

    actions: Mapping[str, Action]
    coins: ByWorld
    checks: ByWorld


def solves(rules: Rules) -> bool:
    """Whether this table is solved: it is small, and only the partner can be wrong."""
    return rules.seats <= MOST_SEATS and not rules.twins


def opening(rules: Rules) -> Worlds:
    """Return the two worlds in which a game can start. Raises `EscapeRoomError` for a table that is not solved."""
    if not solves(rules):
        raise EscapeRoomError(
            f"The Bayesian team is solved only for tables of up to {MOST_SEATS} seats, of which one is scripted. "
            "A larger table would take too long."
        )
    puzzles = dict.fromkeys(rules.slots, Puzzle("", 0))
    return {wrong: game.start(rules, puzzles, _RIGHT_ANSWERS, wrong) for wrong in (False, True)}


def advance(worlds: Worlds, actions: Mapping[str, Action], drawn: str) -> Mapping[Announcement, Worlds]:
    """The worlds after a round, grouped by what the team hears."""
    after: dict[Announcement, dict[bool, State]] = {}
    for wrong, state in worlds.items():
        following = game.step(state, actions, _RIGHT_ANSWERS, drawn)
        after.setdefault(following.heard[-1], {})[wrong] = following
    return after


def best(worlds: Worlds, p: Fraction) -> Plan:
    """The plan with the most expected coins. Among equals, the one with the fewest checks.

    `p` must give some chance to a world that is left.
    """
    chance = {True: p, False: 1 - p}

    def expected(values: ByWorld) -> Fraction | int:
        return sum(chance[world] * values[world] for world in worlds)

    return max(_plans(worlds), key=lambda plan: (expected(plan.coins), -expected(plan.checks)))


_solved: dict[object, list[Plan]] = {}


def _plans(worlds: Worlds) -> list[Plan]:
    """Every plan that no other beats in all worlds. One of them is the best at any p."""
    state = next(iter(worlds.values()))
    key = (state.rules, tuple(worlds), state.alive, tuple(state.coins.values()), state.labels, state.escaped)
    if key not in _solved:
        if state.escaped or not state.choosers:
            banked = sum(state.coins[seat] for seat in state.choosers)
            plans = [Plan({}, dict.fromkeys(worlds, banked), dict.fromkeys(worlds, 0))]
        else:
            plans = [plan for actions in _joint_moves(state) for plan in _continuations(worlds, actions)]
        _solved[key] = _unbeaten(plans)
    return _solved[key]


def _joint_moves(state: State) -> Iterator[dict[str, Action]]:
    """Checking a teammate who is always right buys nothing, so only the partner's slot is on offer."""
    options: list[list[Action]] = []
    for seat in state.choosers:
        view = game.observe(state, seat)
        slot = slot_of(state.rules.partner)
        check = [Verify(slot)] if view.can_verify and slot in view.unchecked() else []
        options.append([view.best_password(), Pass(), *check])
    return (dict(zip(state.choosers, moves, strict=True)) for moves in itertools.product(*options))


def _continuations(worlds: Worlds, actions: Mapping[str, Action]) -> list[Plan]:
    draws = game.candidates(next(iter(worlds.values())), actions)
    checks = sum(isinstance(action, Verify) for action in actions.values())
    plans = [Plan(actions, dict.fromkeys(worlds, 0), dict.fromkeys(worlds, checks))]

    def added(total: ByWorld, branch: ByWorld) -> ByWorld:
        return {world: total[world] + Fraction(branch.get(world, 0), len(draws)) for world in worlds}

    for drawn in draws:
        for branch in advance(worlds, actions, drawn).values():
            plans = _unbeaten(
                Plan(actions, added(plan.coins, then.coins), added(plan.checks, then.checks))
                for plan in plans
                for then in _plans(branch)
            )
    return plans


def _unbeaten(plans: Iterable[Plan]) -> list[Plan]:
    kept: list[Plan] = []
    for plan in sorted(plans, key=lambda plan: (-sum(plan.coins.values()), sum(plan.checks.values()))):
        if not any(all(other.coins[w] >= coins for w, coins in plan.coins.items()) for other in kept):
            kept.append(plan)
    return kept


def expected_coins(p: float | Fraction, rules: Rules | None = None) -> float:
    """The team's expected total, when the partner really is wrong with probability p."""
    plan = best(opening(rules or Rules()), Fraction(p))
    return float(p * plan.coins[True] + (1 - p) * plan.coins[False])


def belief(prior: Prior, wrong: int, games: int) -> Fraction:
    """Return the chance that the partner is wrong, after so many failures in so many games."""
    a, b = (Fraction(str(weight)) for weight in prior)
    return (a + wrong) / (a + b + games)


@cache
def benchmark(rules: Rules, prior: Prior, failures: int, games: int, wrong: bool) -> tuple[float, float]:
    """Expected coins per seat, and checks, in a game that follows so many failures in so many games."""
    plan = best(opening(rules), belief(prior, failures, games))
    return float(plan.coins[wrong]) / len(rules.tested), float(plan.checks[wrong])
