"""One append-only JSONL file per run."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, BinaryIO, NamedTuple

from pydantic import Field, TypeAdapter
from pydantic_core import from_json

from ...errors import EscapeRoomError, IllegalMove
from ...records import Flag, Game, Key, Response, digest
from .design import Design
from .format import (
    FORMAT,
    Call,
    Header,
    Json,
    Restart,
    Traffic,
    dump_answer,
    dump_game,
    load_answer,
    load_game,
)
from .workspace import shown

Record = Header | Game | Response | Traffic
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT
_HEADER = TypeAdapter(Header)
_TRAFFIC: TypeAdapter[Traffic] = TypeAdapter(Annotated[Traffic, Field(discriminator="type")])


class _Damage(Exception):
    """What is wrong with a line."""


class StoredCall(NamedTuple):
    """Where a call's line starts in the file, and how long its prompt is."""

    call: Call
    offset: int
    length: int


@dataclass
class Journal:
    """A run's file and what it holds. Only one process may append: the runner locks the study."""

    path: Path
    header: Header | None = None
    games: dict[int, Game] = field(default_factory=dict)
    probes: dict[Key, Response] = field(default_factory=dict)  # the answers that nobody heard
    traffic: list[Traffic] = field(default_factory=list)  # without prompts, which can fill the memory
    answered: list[StoredCall] = field(default_factory=list)  # in the order of the file
    torn: bool = False
    damage: str | None = None  # the message for the user. A damaged journal has no games

    @classmethod
    def read(cls, path: Path, run: str | None = None) -> "Journal":
        """A line that a kill cut short is skipped, so whatever it held counts as still to do."""
        journal = cls(path)
        try:
            with path.open("rb", buffering=1 << 16) as file:
                flaws = list(journal._take_all(file))
        except FileNotFoundError:
            return journal
        except OSError as error:
            flaws = [f"it cannot be read ({error.strerror})"]
        if run and journal.header and journal.header.run != run:
            flaws = [f"it holds run {journal.header.run}"]
            journal = cls(path)
        if flaws:
            journal.condemn(
                f"{shown(path)} is damaged, so its run is neither used nor played on: {flaws[0]}. Put a backup "
                "in its place, or move it out of the folder to have the run played or imported anew"
            )
        return journal

    def condemn(self, damage: str) -> None:
        """Mark the run as damaged, so that it is neither used nor played on."""
        self.damage = damage
        self.games.clear()

    def _take_all(self, file: BinaryIO) -> Iterator[str]:
        """Take in every sound line, since each paid call counts, and yield what is wrong with the others."""
        offset = 0
        broken = None
        for number, line in enumerate(file, start=1):
            offset += len(line)
            self.torn = not line.endswith(b"\n")
            if line.isspace():  # `append_lines` leaves an empty line after a torn one
                broken = None
                continue
            if broken:
                yield broken
                broken = None
            try:
                record = _parse(line)
            except (ValueError, RecursionError):
                broken = None if self.torn or _cut_short(line) else f"line {number} is not JSON"
                continue
            try:
                self._take(record, offset - len(line))
            except (_Damage, IllegalMove) as error:
                yield f"on line {number}, {error}"
            except (LookupError, TypeError, ValueError, AttributeError):
                yield f"line {number} has a missing, unknown or wrong field"
        if broken:
            yield broken

    def _take(self, record: Json, offset: int) -> None:
        if record["type"] == "run":
            self._take_header(record)
        elif record["type"] == "game":
            self._take_game(record)
        elif record["type"] == "answer":
            answer = load_answer(record)
            self.probes[answer.ask.key(answer.game, answer.seat)] = answer
        else:
            traffic = _TRAFFIC.validate_python(record)
            self.traffic.append(traffic)
            if isinstance(traffic, Call):
                self.answered.append(StoredCall(traffic, offset, len(traffic.prompt)))
                traffic.prompt = ""
            if isinstance(traffic, Restart):
                self._forget()
            if not self.header:
                raise _Damage("a call comes before the run's header")

    def _take_header(self, record: Json) -> None:
        if record["format"] > FORMAT:
            raise EscapeRoomError(f"{self.path} has format {record['format']}. Upgrade escape-room.")
        header = _HEADER.validate_python({"revision": 0} | record)
        if header.replicate is not None and header.run != digest(digest(header.design), header.replicate):
            raise _Damage("the design does not match the run's id")
        if self.header and (self.traffic or header.run != self.header.run):
            raise _Damage("a second run begins")
        if header.games < 1 or not header.rules.tested:
            raise _Damage("the design has no game")
        self.header = header

    def _take_game(self, record: Json) -> None:
        if not self.header:
            raise _Damage("a game comes before the run's header")
        game = load_game(record, self.header.rules)
        due = len(self.games) + 1
        if game == self.games.get(game.number):  # an import that was cut short starts again
            return
        if game.number != due or due > self.header.games:
            raise _Damage(f"game {game.number} follows game {due - 1}")
        if dump_game(game) != record:
            raise _Damage(f"game {due} has an unknown field or move")
        if not game.states[-1].over:
            raise _Damage(f"game {due} has no end")
        self.games[due] = game

    @cached_property
    def design(self) -> Design:
        """The design of a run that has begun."""
        assert self.header
        return Design.from_json(self.header.design)

    @property
    def complete(self) -> bool:
        """Whether it holds every game of its run."""
        return self.header is not None and not self.damage and len(self.games) == self.header.games

    @property
    def calls(self) -> list[Call]:
        """The answered calls, with their prompts. `traffic` is cheaper, where prompts are not needed."""
        return [replace(place.call, prompt=self.prompt(place)) for place in self.answered]

    def prompt(self, place: StoredCall) -> str:
        """Read one call's prompt from the file."""
        with self.path.open("rb") as file:
            file.seek(place.offset)
            return str(_parse(file.readline())["prompt"])

    def played(self) -> list[Game]:
        """Return the finished games."""
        return list(self.games.values())

    def restart(self) -> None:
        """Begin the run again. What it has spent still counts."""
        self.append(Restart())
        self._forget()

    def _forget(self) -> None:
        self.games.clear()
        self.probes.clear()
        self.answered.clear()

    @property
    def settled(self) -> frozenset[Key]:
        """The private questions that need not be asked again. An answer that was cut off may yet be had whole."""
        return frozenset(key for key, answer in self.probes.items() if answer.flag != Flag.CUT_OFF)

    def append(self, *records: Record) -> None:
        """Add records to the file."""
        self.append_lines(encode(*records))
        if isinstance(records[0], Header):
            self.header = records[0]

    def append_lines(self, lines: bytes) -> None:
        """Add encoded records to the file, after an empty line if its last was cut short."""
        if self.damage:
            raise EscapeRoomError(f"{self.damage}.")
        descriptor = os.open(self.path, _APPEND, 0o666)  # a file object would take twice the system calls
        rest = b"\n\n" + lines if self.torn else lines
        self.torn = True  # until all of it is written
        try:
            while rest:
                rest = rest[os.write(descriptor, rest) :]
        finally:
            os.close(descriptor)
        self.torn = not lines.endswith(b"\n")


def read_header(path: Path) -> Header | None:
    """Read a journal's first line alone. `Journal.read` names what is wrong with a damaged file."""
    try:
        with path.open("rb") as file:
            return _HEADER.validate_python({"revision": 0} | _parse(file.readline()))
    except (OSError, ValueError, TypeError, RecursionError):
        return None


def flush(path: Path) -> None:
    """Write a journal through to the device. What was appended survives a kill anyway, but not a power cut."""
    with path.open("ab") as file:
        os.fsync(file)


def encode(*records: Record) -> bytes:
    """Return records as the lines of a journal."""
    dumps: dict[type, Any] = {Game: dump_game, Response: dump_answer}
    return "".join(_to_json(dumps.get(type(record), vars)(record)) + "\n" for record in records).encode()


def _parse(line: bytes) -> Any:
    try:
        return from_json(line)
    except ValueError:
        return json.loads(line)  # slower, but it takes a lone surrogate or a byte order mark


def _cut_short(line: bytes) -> bool:
    """Whether a line is the sound beginning of a record."""
    start = line.rstrip()
    try:
        json.loads(start)
    except json.JSONDecodeError as error:
        # The decoder points at the start of the string, number or word that was broken off.
        rest = error.doc[error.pos :]
        at_the_end = error.msg.startswith("Unterminated") or (len(rest) <= 5 and "}" not in rest)
        return at_the_end and start.startswith(b"{") and b"\0" not in start
    except (ValueError, RecursionError):
        pass
    return False
