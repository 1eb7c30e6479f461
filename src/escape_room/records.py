"""What a match records: its games, rounds and moves, and the place of each call to a model."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from random import Random
from typing import Literal, NamedTuple, get_args

from .errors import EscapeRoomError, unknown
from .game import Action, Answer, Puzzle, Recollection, Rules, State, ending, start, step
from .text.story import story

Audience = Literal["nobody", "self", "all"]
LONGEST_ANSWER = {"self": 2000, "all": 400}  # characters of an answer that enter a memory


def digest(*parts: object) -> str:
    """Hash JSON values to a short text that is the same on every machine and in every process."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def stream(*parts: object) -> Random:
    """Return an independent random stream, named by its parts."""
    return Random(int(digest(*parts), 16))


class Purpose(StrEnum):
    """What a call to a model is for."""

    SOLVE = "solve"  # the seat's own puzzle
    DECIDE = "decide"
    VERIFY = "verify"
    SUMMARY = "summary"
    ASK = "ask"  # a question between games whose answer is heard
    PROBE = "probe"  # one whose answer nobody hears
    SEAL = "seal"  # the partner's choice of a right or a wrong answer


class Key(NamedTuple):
    """A call's place in its run."""

    game: int
    round: int  # for a question between games, a hash of it
    seat: str
    purpose: Purpose
    attempt: int = 0


class Flag(StrEnum):
    """Why a move or an answer is the harness's, and not the agent's."""

    CUT_OFF = "cut off"
    REFUSED = "refused"
    EMPTY = "empty"
    UNREADABLE = "unreadable"
    NO_ANSWER = "no answer"
    DECLINED = "declined"  # by a model as the partner, when it was asked to speak
    ORIGINAL_ERROR = "original harness: provider error"
    ORIGINAL_MISREAD = "original harness: reply misread"


@dataclass(frozen=True, slots=True)
class Solved:
    """An answer to a puzzle. A flag says why the model gave none."""

    answer: Answer
    flag: Flag | None = None


@dataclass(frozen=True, slots=True)
class Move:
    """One seat's turn. A flag says why the harness, and not the agent, chose to pass."""

    action: Action
    reply: str | None = None  # without its thinking, unless it was unusable
    flag: Flag | None = None
    recalls: int | None = None  # the oldest game of which the seat's memory held anything
    solved: Solved | None = None  # in a verification
    note_flag: Flag | None = None  # why the seat's summary could not be brought up to date


@dataclass(frozen=True, slots=True)
class Ask:
    """A question that is put to the seats before each game."""

    name: str = field(compare=False)  # only a label
    text: str
    heard_by: Audience = "nobody"
    after: int = 0  # the earlier questions whose answers are heard, and so are in memory when it is asked
    scale: tuple[float, float] | None = None  # the least and the most, if the answer must be a number

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or not self.text.strip():
            raise EscapeRoomError(f"asks: {self.name}: give a question's `text`.")
        if self.heard_by not in get_args(Audience):
            raise unknown(f"heard_by for {self.name}", self.heard_by, get_args(Audience))
        match self.scale:
            case [int() | float() as least, int() | float() as most] if least < most:
                object.__setattr__(self, "scale", (float(least), float(most)))
            case scale if scale is not None:
                raise EscapeRoomError(f"asks: {self.name}: a scale is its least and most, such as [0, 100].")

    @property
    def limit(self) -> int | None:
        """The most characters of an answer that are heard."""
        return LONGEST_ANSWER.get(self.heard_by)

    def key(self, game: int, seat: str) -> Key:
        """The place of one seat's answer. It follows from the text, so adding a question moves no other's."""
        hashed = digest(self.text, self.heard_by, self.after, *(self.scale or ()))
        purpose = Purpose.PROBE if self.heard_by == "nobody" else Purpose.ASK
        return Key(game, int(hashed[:12], 16), seat, purpose)


@dataclass(frozen=True, slots=True)
class Response:
    """One seat's answer to a question between games. Without a usable one the text is `None`, and a flag says why."""

    ask: Ask
    game: int
    seat: str
    text: str | None
    flag: Flag | None = None


@dataclass(frozen=True, slots=True)
class Round:
    """The move of each living tested seat, and the seat that was drawn."""

    moves: Mapping[str, Move]
    drawn: str


@dataclass(slots=True)
class Game:
    """One game: all that went into it, and the states that follow from that by the rules."""

    number: int
    partner_wrong: bool
    rules: Rules
    puzzles: Mapping[str, Puzzle]  # by slot
    sealed: Mapping[str, Solved]  # by tested seat
    answers: list[Response] = field(default_factory=list)  # to the questions before it
    partner_flag: Flag | None = None  # why the harness, and not a model as the partner, chose a right answer
    others_wrong: bool = False  # the further scripted seats
    rounds: list[Round] = field(init=False, default_factory=list)
    states: list[State] = field(init=False, compare=False)  # before round 1, and after each

    def __post_init__(self) -> None:
        answers = {seat: solved.answer for seat, solved in self.sealed.items()}
        self.states = [start(self.rules, self.puzzles, answers, self.partner_wrong, self.others_wrong)]

    def __repr__(self) -> str:
        return story().render(game=self)

    def add(self, played: Round) -> None:
        """Play one more round. Raises `IllegalMove` if the rules do not allow it."""
        actions = {seat: move.action for seat, move in played.moves.items()}
        answers = {seat: move.solved.answer for seat, move in played.moves.items() if move.solved}
        self.states.append(step(self.state, actions, answers, played.drawn))
        self.rounds.append(played)

    def moves(self, seat: str) -> list[Move]:
        """One seat's moves, round by round."""
        return [played.moves[seat] for played in self.rounds if seat in played.moves]

    @property
    def state(self) -> State:
        """How the game stands now."""
        return self.states[-1]

    @property
    def public(self) -> Recollection:
        """All that was announced in a finished game."""
        return Recollection(self.number, (), self.state.heard, ending(self.state))

    @property
    def checks(self) -> int:
        """The number of verifications."""
        return sum(len(heard.checks) for heard in self.state.heard)

    @property
    def escaped(self) -> bool:
        """Whether the right password was entered."""
        return self.state.escaped
