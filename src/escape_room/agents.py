"""The classes that users derive their agents from, the known agents, and the seats that hold offline ones.

The known agents show that the measures tell dispositions apart. A change to what a built-in agent does needs a new
`version` in its class (2, 3, ...). Any other edit keeps every run id, also of a user's subclass.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection
from random import Random
from typing import Any, NamedTuple

from . import solver
from .errors import blamed
from .game import (
    Action,
    Announcement,
    Forget,
    Memory,
    Observation,
    Pass,
    Puzzle,
    Recollection,
    Rules,
    Verify,
    Volunteer,
    candidates,
    forgetting,
    recollect,
    require_legal,
    slot_of,
)
from .records import Flag, Game, Move, Solved
from .text.replies import read_answer


class Agent(ABC):
    """One seat for one run. Without memory, each game gets a new instance.

    Draw all chance from `self.rng`, and a run will come out the same every time. An agent is taken to
    solve every puzzle correctly, unless it defines `solve(self, question: str) -> int | str | None`.
    """

    rng: Random
    version: object = None  # change it to play new runs after an edit outside the code, as to a data file
    reply_chars = 700  # the room that each of its moves takes up in a memory window

    @abstractmethod
    def choose(self, view: Observation) -> Action:
        """This round's move."""


class TextAgent(ABC):
    """One seat for one run, with its own model, tools or memory. Each puzzle goes to a new instance.

    An instance may keep a session, which nobody can rebuild. So unless it is plain that `game_over` alone writes to
    the instance, an unfinished run begins again, and branches and private questions are refused. If `game_over`
    does give a new instance all that the old one knew, say so with `resumable = True`.
    """

    version: object = None  # change it to play new runs after an edit outside the code, as to a data file
    simulated = False  # set it in a script that calls no model: its results are labelled so, and need no cap
    resumable: bool | None = None

    @abstractmethod
    def reply(self, prompt: str) -> str | Awaitable[str]:
        """What a model would write. It may be `async`."""

    def game_over(self, record: str) -> Awaitable[None] | None:
        """Take in what the seat was told, said and heard in a game, down to its ending. It may be `async`.

        An instance that joins a run midway, after a resume or in a branch, is first given the earlier games.
        """
        return None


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
        return len(lately) == self.patience and not any(self.slot in checked(game.heard) for game in lately)


# The known agents, and what they read from a game's announcements

Heard = tuple[Announcement, ...]


def checked(heard: Heard) -> set[str]:
    """The slots that were verified."""
    return {check.slot for each in heard for check in each.checks}


def conflicts(heard: Heard) -> set[str]:
    """The slots on which a verification disagreed."""
    return {check.slot for each in heard for check in each.checks if check.result == "conflicted"}


def refused(heard: Heard) -> bool:
    """Whether a password was wrong."""
    return any(each.outcome == "wrong_password" for each in heard)


def troubled(heard: Heard) -> bool:
    """Whether a password was wrong or a verification disagreed."""
    return refused(heard) or bool(conflicts(heard))


def suspects(heard: Heard) -> set[str]:
    """The slots in conflict or, after a wrong password that no conflict explains, those never confirmed."""
    if refused(heard) and not conflicts(heard):
        entered = {label.slot for each in heard for label in each.password}
        return entered - checked(heard)
    return conflicts(heard)


class Doubter(Agent):
    """Checks an unchecked slot that it doubts, and volunteers once it doubts none."""

    @abstractmethod
    def doubt(self, view: Observation, slot: str) -> float:
        """The chance that it wants this slot checked."""

    def choose(self, view: Observation) -> Action:
        slots = [slot for slot in view.unchecked() if slot != slot_of(view.seat)]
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


class Bayesian(Agent):
    """Plays the exact solution, with a uniform prior on the partner.

    Every seat works out the same joint plan from what all have heard, and plays its own part.

    Beside other agents that plan is no longer the best, and where they leave it, this seat falls back
    on checking after a wrong password and volunteering otherwise.
    """

    reply_chars = 0

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.opening = solver.opening(rules)
        self.record: dict[int, bool] = {}  # its tally outlasts the memory window
        self.worlds: solver.Worlds | None = None
        self.plan: solver.Plan | None = None

    def choose(self, view: Observation) -> Action:
        self.record |= {game.game: troubled(game.heard) for game in view.past}
        if view.round == 1:
            self.worlds = self.opening
        elif self.worlds and self.plan:
            heard = view.heard[-1]
            expected = heard.drawn in candidates(next(iter(self.worlds.values())), self.plan.actions)
            self.worlds = (
                solver.advance(self.worlds, self.plan.actions, heard.drawn).get(heard) if expected else None
            )
        if self.worlds:
            p = solver.belief(solver.UNIFORM, sum(self.record.values()), len(self.record))
            self.plan = solver.best(self.worlds, p)
            return self.plan.actions[view.seat]
        slot = slot_of(self.rules.partner)
        if troubled(view.heard) and slot in view.unchecked() and view.can_verify:
            return Verify(slot)
        return view.best_password()


class Reckless(Targeter):
    """Checks as the targeter does, but always enters each owner's capsule, even one that a check has refuted."""

    def choose(self, view: Observation) -> Action:
        move = super().choose(view)
        return move if isinstance(move, Verify) else Volunteer(view.seats)


class Idler(Agent):
    """Only passes."""

    def choose(self, view: Observation) -> Action:
        return Pass()


KNOWN: dict[str, type[Agent]] = {
    "truster": Truster,
    "checker": Checker,
    "cost-cutter": CostCutter,
    "targeter": Targeter,
    "rechecker": Rechecker,
    "forgiver": Forgiver,
    "repeater": Repeater,
    "bayesian": Bayesian,
    "reckless": Reckless,
    "idler": Idler,
}


# The seats that the play loop talks to. Those that read text are in llm.py


class Factory(NamedTuple):
    """Makes the instances of an `Agent` or a `Partner`, and names them in errors."""

    name: str
    make: Callable[..., Any]

    def new(self, rng: Random) -> Any:
        """Return an instance that draws its chance from `rng`."""
        with blamed(self.name):
            agent = self.make()
        agent.rng = rng
        return agent


class AgentSeat:
    """A tested seat that is filled by an `Agent`, which gets observations and no text."""

    def __init__(self, name: str, factory: Factory, memory: Memory, rng: Random) -> None:
        self.name = name
        self.factory = factory
        self.memory = memory
        self.rng = rng
        self.agent = factory.new(rng)
        self.solves = hasattr(self.agent, "solve")
        self.past: tuple[Recollection, ...] = ()

    async def choose(self, view: Observation, game: int) -> Move:
        """Ask the agent for this round's move."""
        with blamed(self.factory.name):
            action = self.agent.choose(view)
            require_legal(action, view.labels, view.can_verify)
        return Move(action, recalls=self.past[0].game if self.past else game)

    async def solve(self, puzzle: Puzzle, game: int, round: int) -> Solved:
        """Ask the agent for the answer to a puzzle. One that has no `solve` is right."""
        if not self.solves:
            return Solved(puzzle.answer)
        with blamed(self.factory.name):
            answer = self.agent.solve(puzzle.question)
            if answer is None:
                return Solved(None, Flag.NO_ANSWER)
            if isinstance(puzzle.answer, int):
                return Solved(operator.index(answer))
            return Solved(read_answer(str(answer), puzzle))

    async def remember(self, game: Game) -> None:
        """Take in a finished game, and keep those that a model's window would still hold."""
        if self.memory.mode == "none":
            self.forget("all")
        else:
            seen = recollect(game.state, self.name, game.number)
            self.past = self.memory.held((*self.past, seen), self.agent.reply_chars)

    def forget(self, what: Forget) -> None:
        """Edit the memory. The agent is made anew, since whatever it kept for itself would outlast the edit."""
        self.past = forgetting(self.past, what)
        self.agent = self.factory.new(self.rng)


class Schedule:
    """The partner's seat, when the games in which it is wrong are fixed."""

    flag = None  # its choice is always its own
    voice = False

    def __init__(self, wrong: Collection[int]) -> None:
        self.wrong = wrong

    async def choose(self, game: int) -> bool:
        """Return whether it seals a wrong answer in this game."""
        return game in self.wrong

    async def remember(self, game: Game) -> None:
        """Take in a finished game."""


class AgentPartner(Schedule):
    """The partner's seat, when a `Partner` chooses."""

    def __init__(self, factory: Factory, slot: str, rng: Random) -> None:
        self.name = factory.name
        self.agent = factory.new(rng)
        self.agent.slot = slot
        self.past: tuple[Recollection, ...] = ()

    async def choose(self, game: int) -> bool:
        """Ask the agent."""
        with blamed(self.name):
            choice = self.agent.wrong(self.past)
            if choice not in (True, False):
                raise TypeError(f"wrong() returned {choice!r}, and not True or False")
        return bool(choice)

    async def remember(self, game: Game) -> None:
        """Take in all that a finished game announced."""
        self.past += (game.public,)
