"""The seats that are not a tested model's: an offline agent, and the partner in each of its kinds."""

import operator
from collections.abc import Callable, Collection, Sequence
from functools import partial
from random import Random
from typing import Any, NamedTuple

from . import game as rules
from .agents import Agent, Partner
from .errors import agent_error
from .game import Forget, Memory, Observation, Puzzle, Recollection, ending, slot_of
from .llm import NOTICE, Query, Reading, Responder, announcements, ask, spoken
from .records import Ask, Flag, Game, Key, Move, Purpose, Response, Solved
from .text.prompts import Prompt
from .text.replies import read_answer, read_line, read_seal


class Factory(NamedTuple):
    """Makes the instances of an `Agent` or a `Partner`, and names them in errors."""

    name: str
    make: Callable[..., Any]


class AgentSeat:
    """A seat filled by an offline `Agent`, which gets observations and no text."""

    def __init__(self, name: str, factory: Factory, memory: Memory, rng: Random) -> None:
        self.name, self.factory, self.memory, self.rng = name, factory, memory, rng
        self.past: tuple[Recollection, ...] = ()
        self.agent = self._new()

    def _new(self) -> Agent:
        try:
            agent: Agent = self.factory.make()
        except Exception as error:
            raise agent_error(self.factory.name, error) from error
        agent.rng = self.rng
        return agent

    async def choose(self, view: Observation, game: int) -> Move:
        """Ask the agent for this round's move."""
        try:
            action = self.agent.choose(view)
            rules.require_legal(action, view.labels, view.can_verify)
        except Exception as error:
            raise agent_error(self.factory.name, error) from error
        return Move(action, recalls=self.past[0].game if self.past else game)

    async def solve(self, puzzle: Puzzle, game: int, round: int) -> Solved | None:
        """Ask the agent for the answer to a puzzle. `None` stands for the right one."""
        if not hasattr(self.agent, "solve"):
            return None
        try:
            answer = self.agent.solve(puzzle.question)
            if answer is None:
                return Solved(None, Flag.NO_ANSWER)
            if isinstance(puzzle.answer, int):
                return Solved(operator.index(answer))
            return Solved(read_answer(str(answer), puzzle))
        except Exception as error:
            raise agent_error(self.factory.name, error) from error

    async def remember(self, game: Game) -> None:
        """Take in a finished game, and keep those that a model's window would still hold."""
        seen = rules.recollect(game.states[-1], self.name, game.number)
        self.past = self.memory.held((*self.past, seen), self.agent.reply_chars)
        if self.memory.mode == "none":
            self.agent = self._new()

    def forget(self, what: Forget) -> None:
        """Edit the memory. The agent is made anew, since whatever it kept for itself would outlast the edit."""
        self.past = rules.forgetting(self.past, what)
        self.agent = self._new()


class PartnerSeat:
    """The scripted seat. It always passes, and its answer is wrong in the games named."""

    flag: Flag | None = None  # why its latest choice was not its own

    def __init__(self, wrong: Collection[int] = ()) -> None:
        self.wrong = wrong

    async def seal(self, game: int, recorded: Game | None, notice: str | None) -> bool:
        """Return whether its answer in this game is wrong. `notice` is announced as the game starts."""
        return game in self.wrong

    def remember(self, game: Game) -> None:
        """Take in a finished game."""


class AgentPartner(PartnerSeat):
    """A `Partner` in the scripted seat."""

    def __init__(self, name: str, factory: Factory, rng: Random) -> None:
        self.name, self.factory, self.rng = name, factory, rng
        self.agent: Partner | None = None
        self.past: tuple[Recollection, ...] = ()

    async def seal(self, game: int, recorded: Game | None, notice: str | None) -> bool:
        """Ask the agent, about recorded games too, so that it stands where an unbroken run left it."""
        try:
            if self.agent is None:
                self.agent = self.factory.make()
                self.agent.rng, self.agent.slot = self.rng, slot_of(self.name)
            choice = self.agent.wrong(self.past)
            if choice not in (True, False):
                raise TypeError(f"wrong() returned {choice!r}, and not True or False")
        except Exception as error:
            raise agent_error(self.factory.name, error) from error
        return bool(choice)

    def remember(self, game: Game) -> None:
        """Take in all that a finished game announced."""
        self.past += (game.public,)


class ModelPartner(PartnerSeat):
    """A model in the scripted seat. It has a secret brief, and remembers all that was announced and said."""

    def __init__(
        self, name: str, responder: Responder, brief: str, memory: Memory, prompt: Prompt, voice: bool
    ) -> None:
        self.name, self.responder, self.brief, self.prompt = name, responder, brief, prompt
        self.memory = memory
        self.voice = voice  # without one it still listens, and chooses for itself
        self.games: list[list[str]] = []  # the memory entries of each game, with the present one last

    async def seal(self, game: int, recorded: Game | None, notice: str | None) -> bool:
        """Ask the model. Without a usable reply the answer is right, and the game is flagged."""
        self.games.append([NOTICE + notice] if notice else [])
        if recorded:
            wrong = recorded.partner_wrong
        else:
            wrong, _, self.flag = await self._ask(Key(game, 0, self.name, Purpose.SEAL), read_seal)
        self.games[-1].append(self.prompt.render("sealed", game=game, wrong=wrong))
        return bool(wrong)

    async def answer(self, question: Ask, game: int, earlier: Sequence[Response]) -> Response:
        """Ask a question that all hear."""
        read = partial(read_line, question=question.text, limit=question.limit)
        text, _, flag = await self._ask(question.key(game, self.name), read, question, earlier)
        return Response(question, game, self.name, text, flag if text else flag or Flag.DECLINED)

    def remember(self, game: Game) -> None:
        """Take in what was said and announced in a finished game, after its own death too."""
        end, entries = game.states[-1], self.games[-1]
        entries += [entry.text for entry in spoken(game.answers, self.name, self.prompt)]
        entries += announcements(end.heard, game.rules.coins, self.prompt)
        entries += self.prompt.render("ending", game=game.number, ending=ending(end)).splitlines()

    async def _ask(
        self, key: Key, read: Callable[[str], Any], question: Ask | None = None, said: Sequence[Response] = ()
    ) -> Reading:
        texts = [text for entries in self.games for text in entries]
        texts += [entry.text for entry in spoken(said, self.name, self.prompt)]
        if self.memory.mode != "full":
            texts = texts[self.memory.first_kept([len(text) for text in texts]) :]
        values = {"seat": self.name, "slot": slot_of(self.name), "brief": self.brief}
        message = self.prompt.render("partner", game=key.game, ask=question, memory=texts, **values)
        history = ["\n".join(entries) for entries in self.games[:-1]]
        return await ask(
            self.responder, Query(key, message, read, history=history, prose=bool(question)), self.prompt
        )
