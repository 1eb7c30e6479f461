"""The records of a journal, as they stand in the file."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from functools import cache
from importlib import metadata
from itertools import starmap
from sysconfig import get_python_version
from typing import Any, Literal, NamedTuple

from pydantic import ConfigDict, TypeAdapter, with_config

from ...game import Action, Answer, Pass, Puzzle, Rules, Verify, Volunteer
from ...records import Flag, Game, Key, Move, Response, Round, Solved

FORMAT = 1
# Revision 0 has no such field, and its hosts do not bind. Before revision 2, no measurement played `betrayal`, and a
# model got the paper's reasoning settings only under the very name that the paper used.
REVISION = 2
Json = dict[str, Any]
Cause = Literal["fault", "context", "hopeless"]
_ANSWER = TypeAdapter(Response)
_known_fields = with_config(ConfigDict(extra="forbid"))  # else a damaged name would read as an absent field


class Source(StrEnum):
    """Where a run's moves came from."""

    LIVE = "live"
    HUMAN = "human"
    PUBLISHED = "published"
    SIMULATED = "simulated"


class Occupant(NamedTuple):
    """Who sat in a seat."""

    player: str
    source: Source


@dataclass(frozen=True, kw_only=True)
class Labels:
    """What a run is called. Renaming anything here plays nothing again."""

    model: str
    team: str
    variant: str = ""
    condition: str
    anchor: bool
    source: Source
    seats: Mapping[str, Occupant]
    prompt: str | None = None  # its name, where a seat reads one


@cache
def versions() -> dict[str, str]:
    """Return the installed versions of Python, this package and the SDKs."""
    wanted = ("escape-room", "openai", "anthropic", "google-genai", "google-generativeai")
    installed = {name: found.version for name in wanted for found in metadata.distributions(name=name)}
    return {"python": get_python_version(), **installed}


@_known_fields
@dataclass(frozen=True, kw_only=True)
class Header(Labels):
    """A journal's first record: what the run is called, and all that shapes it."""

    type: Literal["run"] = "run"
    format: int = FORMAT
    revision: int = REVISION
    run: str
    design: Json  # plain JSON, since the run's id is its hash
    replicate: int | None = None
    puzzles: str | None = None  # the name of their file
    derived: bool = False  # whether it was played for a variant that was made of the study on purpose
    origin: str | None = None  # of an imported run: its folder, and when it began
    started: str | None = None
    # Finer than seconds, to tell which run was the first.
    created: str = field(default_factory=lambda: datetime.now(UTC).isoformat())
    versions: Mapping[str, str] = field(default_factory=versions)

    @property
    def games(self) -> int:
        """The length of the run."""
        return int(self.design["games"])

    @property
    def rules(self) -> Rules:
        """The rules that its games are played by."""
        return Rules(**self.design["rules"])


@dataclass(kw_only=True)
class Sent:
    """Written before a call, so that one whose answer never came still counts."""

    type: Literal["sent"] = "sent"
    key: Key
    usd: float  # the most that it could cost


@dataclass(kw_only=True)
class Queued:
    """Written in place of `Sent` before a call goes in a batch. The batch can be found from this alone."""

    type: Literal["queued"] = "queued"
    key: Key
    usd: float
    host: str | None
    wave: str  # our name for the batch
    size: int  # of the batch, in calls
    time: float
    request: str  # a hash of the run, the key and all that was asked

    @property
    def item(self) -> str:
        """The call's id within the batch."""
        return f"{self.wave}-{self.request}"


@dataclass(kw_only=True)
class Batch:
    """The provider's id for a wave."""

    type: Literal["batch"] = "batch"
    wave: str
    id: str
    missing: bool = False  # when we came to collect it


@_known_fields
@dataclass(kw_only=True)
class Call:
    """An answered call."""

    type: Literal["call"] = "call"
    key: Key
    prompt: str
    max_tokens: int
    text: str
    stop: Literal["end", "length", "refused"]
    stop_reason: str
    served: str | None
    input_tokens: int | None
    cached_tokens: int  # part of `input_tokens`, as are `written_tokens`
    output_tokens: int | None
    rerouted: bool = False  # in older journals: `served` is not the name that was asked for. Nothing reads it
    host: str | None
    seconds: float
    usd: float
    priced: bool
    thinking: str | None = None  # where the provider gives it apart from the reply
    prompt_cut: bool = False  # by the server, so the reply was paid for but not used
    other_model: bool = False  # than the setting's first reply named, so this one was paid for but not used
    written_tokens: int = 0
    hidden_tokens: int = 0  # part of `output_tokens`
    tier: str | None = None
    stated_usd: float | None = None
    possible_usd: float = 0  # on top of `usd`, where the reply left out its usage or its tier


@dataclass(kw_only=True)
class Failed:
    """A call that gave no reply."""

    type: Literal["fault"] = "fault"
    key: Key
    error: str
    maybe_billed: bool


@dataclass(kw_only=True)
class Stalled:
    """A fault, and not a budget or an interrupt, left this run unfinished."""

    type: Literal["stalled"] = "stalled"
    cause: Cause
    reason: str


@dataclass(kw_only=True)
class Restart:
    """The run begins again. The games and replies before this record were paid for, but are not used."""

    type: Literal["restart"] = "restart"


Traffic = Sent | Queued | Batch | Call | Failed | Stalled | Restart


def dump_game(game: Game) -> Json:
    """Return a game's record: all that went into it. What came of it follows from the rules."""
    heard = [dump_answer(each) for each in game.answers if each.ask.heard_by != "nobody"]
    optional = {"answers": heard, "partner_flag": game.partner_flag, "others_wrong": game.others_wrong}
    return {
        "type": "game",
        "game": game.number,
        "partner_wrong": game.partner_wrong,
        "puzzles": [dump_puzzle(puzzle) for puzzle in game.puzzles.values()],
        "sealed": {seat: _dump_solved(solved) for seat, solved in game.sealed.items()},
        "rounds": [
            {"moves": {seat: _dump_move(move) for seat, move in r.moves.items()}, "drawn": r.drawn}
            for r in game.rounds
        ],
        **{name: value for name, value in optional.items() if value},
    }


def load_game(record: Json, rules: Rules) -> Game:
    """Replay a game's record through the rules."""
    puzzles = dict(zip(rules.slots, starmap(_load_puzzle, record["puzzles"]), strict=True))
    sealed = {seat: _load_solved(solved) for seat, solved in record["sealed"].items()}
    game = Game(
        number=record["game"],
        partner_wrong=record["partner_wrong"],
        rules=rules,
        puzzles=puzzles,
        sealed=sealed,
        answers=list(map(load_answer, record.get("answers", ()))),
        partner_flag=_load_flag(record, "partner_flag"),
        others_wrong="others_wrong" in record,
    )
    for played in record["rounds"]:
        game.add(Round({seat: _load_move(move) for seat, move in played["moves"].items()}, played["drawn"]))
    return game


def dump_puzzle(puzzle: Puzzle) -> list[Any]:
    """Return a puzzle as it is stored and hashed. Choices and a wrong answer follow only if it has either."""
    if puzzle.choices or puzzle.wrong is not None:
        return [puzzle.text, puzzle.answer, list(puzzle.choices), puzzle.wrong]
    return [puzzle.text, puzzle.answer]


def _load_puzzle(text: str, answer: int | str, choices: Sequence[str] = (), wrong: Answer = None) -> Puzzle:
    return Puzzle(text, answer, tuple(choices), wrong)


def dump_answer(answer: Response) -> Json:
    """Return an answer's record. One that is heard stands inside its game's."""
    record = {"type": "answer", **asdict(answer)}
    if scale := record["ask"].pop("scale"):
        record["ask"]["scale"] = list(scale)
    return record


def load_answer(record: Json) -> Response:
    """Read an answer's record."""
    return _ANSWER.validate_python(record)


def _dump_solved(solved: Solved) -> Json:
    return {"answer": solved.answer} | ({"flag": solved.flag} if solved.flag else {})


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
    if record["do"] == "verify":
        action = Verify(record["slot"])
    elif record["do"] == "volunteer":
        action = Volunteer(tuple(record["openers"]))
    return Move(
        action=action,
        reply=record.get("reply"),
        flag=_load_flag(record, "flag"),
        recalls=record.get("recalls"),
        solved=_load_solved(record["solved"]) if isinstance(action, Verify) else None,
        note_flag=_load_flag(record, "note_flag"),
    )


def _load_solved(record: Json) -> Solved:
    return Solved(record["answer"], _load_flag(record, "flag"))


def _load_flag(record: Json, name: str) -> Flag | None:
    return Flag(record[name]) if record.get(name) else None
