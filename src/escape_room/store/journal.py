"""One append-only JSONL file per run."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter

from ..errors import EscapeRoomError
from .games import Game
from .records import FORMAT, Call, Header, Json, Traffic

Record = Header | Game | Traffic
_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_HEADER = TypeAdapter(Header)
_TRAFFIC: TypeAdapter[Traffic] = TypeAdapter(Annotated[Traffic, Field(discriminator="type")])


@dataclass
class Journal:
    """A run's file and what it holds. Only one process may append: the runner locks the study."""

    path: Path
    header: Header | None = None
    games: dict[int, Json] = field(default_factory=dict)  # `played` reads them, when they are needed
    traffic: list[Traffic] = field(default_factory=list)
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
                journal.header = _HEADER.validate_python(record)
            elif record["type"] == "game":
                journal.games[record["game"]] = record
            else:
                journal.traffic.append(_TRAFFIC.validate_python(record))
        return journal

    @property
    def complete(self) -> bool:
        return self.header is not None and len(self.games) == self.header.games

    @property
    def calls(self) -> list[Call]:
        return [record for record in self.traffic if isinstance(record, Call)]

    def played(self) -> list[Game]:
        return [Game.from_record(self.games[number]) for number in sorted(self.games)]

    def append(self, *records: Record) -> None:
        self.append_lines(encode(*records))

    def append_lines(self, lines: bytes) -> None:
        descriptor = os.open(self.path, _APPEND, 0o666)
        rest = b"\n" + lines if self.torn else lines
        self.torn = True  # until all of it is written
        try:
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
    plain = (record.to_record() if isinstance(record, Game) else vars(record) for record in records)
    return "".join(_to_json(record) + "\n" for record in plain).encode()


def _records(data: bytes) -> Iterator[Json]:
    for line in data.split(b"\n"):
        try:
            record = json.loads(line)
        except ValueError:
            continue
        if isinstance(record, dict) and "type" in record:
            yield record
