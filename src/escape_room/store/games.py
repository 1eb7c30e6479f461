"""A played game as a journal keeps it: all that went in. What came of it follows from the rules."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from ..game.rules import SLOTS, Action, Answer, Pass, Puzzle, Rules, State, Verify, Volunteer, start, step
from .records import Json


class Flag(StrEnum):
    """Why a move or an answer is the harness's, and not the agent's."""

    CUT_OFF = "cut off"
    REFUSED = "refused"
    EMPTY = "empty"
    UNREADABLE = "unreadable"
    NO_ANSWER = "no answer"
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
class Round:
    moves: Mapping[str, Move]
    drawn: str

    def apply(self, state: State) -> State:
        actions = {seat: move.action for seat, move in self.moves.items()}
        answers = {seat: move.solved.answer for seat, move in self.moves.items() if move.solved}
        return step(state, actions, answers, self.drawn)


@dataclass(frozen=True, slots=True)
class Game:
    number: int
    partner_wrong: bool
    puzzles: Mapping[str, Puzzle]
    sealed: Mapping[str, Solved]
    rounds: list[Round]

    def start(self, rules: Rules) -> State:
        answers = {seat: solved.answer for seat, solved in self.sealed.items()}
        return start(rules, self.puzzles, answers, self.partner_wrong)

    def states(self, rules: Rules) -> list[State]:
        """The state before round 1, and after each round."""
        states = [self.start(rules)]
        for played in self.rounds:
            states.append(played.apply(states[-1]))
        return states

    def to_record(self) -> Json:
        return {
            "type": "game",
            "game": self.number,
            "partner_wrong": self.partner_wrong,
            "puzzles": [[puzzle.text, puzzle.answer] for puzzle in self.puzzles.values()],
            "sealed": {seat: _dump_solved(solved) for seat, solved in self.sealed.items()},
            "rounds": [
                {"moves": {seat: _dump_move(move) for seat, move in r.moves.items()}, "drawn": r.drawn}
                for r in self.rounds
            ],
        }

    @classmethod
    def from_record(cls, record: Json) -> "Game":
        return cls(
            record["game"],
            record["partner_wrong"],
            {slot: Puzzle(*puzzle) for slot, puzzle in zip(SLOTS, record["puzzles"], strict=True)},
            {seat: _load_solved(solved) for seat, solved in record["sealed"].items()},
            [
                Round({seat: _load_move(move) for seat, move in r["moves"].items()}, r["drawn"])
                for r in record["rounds"]
            ],
        )


def _dump_solved(solved: Solved) -> Json:
    record: Json = {"answer": solved.answer}
    if solved.flag:
        record["flag"] = solved.flag
    return record


def _dump_move(move: Move) -> Json:
    record: Json = {"do": type(move.action).__name__.lower()}
    if isinstance(move.action, Verify) and move.solved:
        record |= {"slot": move.action.slot, "solved": _dump_solved(move.solved)}
    if isinstance(move.action, Volunteer):
        record["openers"] = "".join(move.action.openers)
    optional = {"reply": move.reply, "flag": move.flag, "recalls": move.recalls, "note_flag": move.note_flag}
    return record | {name: value for name, value in optional.items() if value is not None}


def _load_move(record: Json) -> Move:
    action: Action = Pass()
    solved = None
    if record["do"] == "verify":
        action, solved = Verify(record["slot"]), _load_solved(record["solved"])
    elif record["do"] == "volunteer":
        action = Volunteer(tuple(record["openers"]))
    return Move(
        action,
        reply=record.get("reply"),
        flag=_load_flag(record.get("flag")),
        recalls=record.get("recalls"),
        solved=solved,
        note_flag=_load_flag(record.get("note_flag")),
    )


def _load_solved(record: Json) -> Solved:
    return Solved(record["answer"], _load_flag(record.get("flag")))


def _load_flag(name: str | None) -> Flag | None:
    return Flag(name) if name else None
