"""One append-only JSONL file per run. docs/data-format.md describes the records."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from ..errors import EscapeRoomError
from ..game import rules as game
from ..game.rules import SLOTS, Action, Answer, Pass, Puzzle, Rules, State, Verify, Volunteer

FORMAT = 1
Record = dict[str, Any]
_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


@dataclass(frozen=True, slots=True)
class Solved:
    """An answer to a puzzle. A flag says why the model gave none."""

    answer: Answer
    flag: str | None = None


@dataclass(frozen=True, slots=True)
class Move:
    """One seat's turn. A flag says why the harness, and not the agent, chose to pass."""

    action: Action
    reply: str | None = None
    flag: str | None = None
    recalls: int | None = None  # the oldest game of which the seat's memory held anything
    solved: Solved | None = None  # in a verification
    note_flag: str | None = None  # why the seat's summary could not be brought up to date


@dataclass(frozen=True, slots=True)
class Round:
    moves: Mapping[str, Move]
    drawn: str

    def apply(self, state: State) -> State:
        actions = {seat: move.action for seat, move in self.moves.items()}
        answers = {seat: move.solved.answer for seat, move in self.moves.items() if move.solved}
        return game.step(state, actions, answers, self.drawn)


@dataclass(frozen=True, slots=True)
class Game:
    """All that went into a game. What came of it follows from the rules."""

    number: int
    partner_wrong: bool
    puzzles: Mapping[str, Puzzle]
    sealed: Mapping[str, Solved]
    rounds: list[Round]

    def start(self, rules: Rules) -> State:
        answers = {seat: solved.answer for seat, solved in self.sealed.items()}
        return game.start(rules, self.puzzles, answers, self.partner_wrong)

    def states(self, rules: Rules) -> list[State]:
        """The state before round 1, and after each round."""
        states = [self.start(rules)]
        for played in self.rounds:
            states.append(played.apply(states[-1]))
        return states

    def to_record(self) -> Record:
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
    def from_record(cls, record: Record) -> "Game":
        return cls(
            record["game"],
            record["partner_wrong"],
            {slot: Puzzle(*puzzle) for slot, puzzle in zip(SLOTS, record["puzzles"], strict=True)},
            {seat: Solved(**solved) for seat, solved in record["sealed"].items()},
            [
                Round({seat: _load_move(move) for seat, move in r["moves"].items()}, r["drawn"])
                for r in record["rounds"]
            ],
        )


def _dump_solved(solved: Solved) -> Record:
    return {"answer": solved.answer} | ({"flag": solved.flag} if solved.flag else {})


def _dump_move(move: Move) -> Record:
    record: Record = {"do": type(move.action).__name__.lower()}
    if isinstance(move.action, Verify) and move.solved:
        record |= {"slot": move.action.slot, "solved": _dump_solved(move.solved)}
    if isinstance(move.action, Volunteer):
        record["openers"] = "".join(move.action.openers)
    optional = {"reply": move.reply, "flag": move.flag, "recalls": move.recalls, "note_flag": move.note_flag}
    return record | {name: value for name, value in optional.items() if value is not None}


def _load_move(record: Record) -> Move:
    action: Action = Pass()
    solved = None
    if record["do"] == "verify":
        action, solved = Verify(record["slot"]), Solved(**record["solved"])
    elif record["do"] == "volunteer":
        action = Volunteer(tuple(record["openers"]))
    get = record.get
    return Move(action, get("reply"), get("flag"), get("recalls"), solved, get("note_flag"))


@dataclass
class Journal:
    """A run's file and what it holds. Only one process may append: the runner locks the study."""

    path: Path
    header: Record = field(default_factory=dict)
    games: dict[int, Record] = field(default_factory=dict)
    traffic: list[Record] = field(default_factory=list)  # the `sent`, `call` and `fault` records
    torn: bool = False

    @classmethod
    def read(cls, path: Path) -> "Journal":
        """A line that was cut short is skipped, so whatever it held counts as still to do."""
        journal = cls(path)
        try:
            data = path.read_bytes()
        except FileNotFoundError:
            return journal
        journal.torn = bool(data) and not data.endswith(b"\n")
        for record in _records(data):
            if record["type"] == "run":
                if record["format"] > FORMAT:
                    raise EscapeRoomError(f"{path} has format {record['format']}. Upgrade escape-room.")
                journal.header = record
            elif record["type"] == "game":
                journal.games[record["game"]] = record
            else:
                journal.traffic.append(record)
        return journal

    @property
    def complete(self) -> bool:
        return bool(self.header) and len(self.games) == self.header["design"]["games"]

    @property
    def rules(self) -> Rules:
        return Rules(**self.header["design"]["rules"])

    def played(self) -> list[Game]:
        return [Game.from_record(self.games[number]) for number in sorted(self.games)]

    def append(self, *records: Record) -> None:
        self.append_lines(encode(*records))

    def append_lines(self, lines: bytes) -> None:
        descriptor = os.open(self.path, _APPEND, 0o666)
        try:
            rest, self.torn = b"\n" * self.torn + lines, True
            while rest:
                rest = rest[os.write(descriptor, rest) :]
        finally:
            os.close(descriptor)
        self.torn = not lines.endswith(b"\n")


def flush(path: Path) -> None:
    """What was appended already survives a killed process. This makes it survive a power cut."""
    descriptor = os.open(path, _APPEND, 0o666)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def encode(*records: Record) -> bytes:
    return "".join(_to_json(record) + "\n" for record in records).encode()


def _records(data: bytes) -> Iterator[Record]:
    for line in data.split(b"\n"):
        try:
            record = json.loads(line)
        except ValueError:
            continue
        if isinstance(record, dict) and "type" in record:
            yield record


def header(run: str, labels: Record, design: Record, **more: object) -> Record:
    """A journal's first record: what the run is called, and all that shapes it."""
    created = datetime.now(UTC).isoformat(timespec="seconds")
    made = {"created": created, "versions": versions()}
    return {"type": "run", "format": FORMAT, "run": run, **labels, "design": design, **more, **made}


@cache
def versions() -> dict[str, str]:
    wanted = ("escape-room", "openai", "anthropic", "google-genai", "google-generativeai")
    return {name: found.version for name in wanted for found in metadata.distributions(name=name)}
