"""All that shapes a run. Its hash is the run's identity, and seeds its random streams."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property

from pydantic import TypeAdapter

from ...errors import EscapeRoomError
from ...game import Forget, Memory, Rules
from ...records import Game, Purpose, digest, stream
from ...text.prompts import EXAMPLE_SLOT
from .format import Call, Json, Traffic

# A model, its base URL, and a reasoning effort. A server may name another model for each effort.
Setting = tuple[str, str | None, str | int | None]


@dataclass(frozen=True)
class Fork:
    """Where a branch leaves its parent run, and what changes there."""

    at: int
    forget: Forget | None = None
    notice: str | None = None
    of: int | None = None  # in a betrayal, the length of the parent run, whose partner is never wrong


@dataclass(frozen=True, kw_only=True)
class Design:
    """The design of one cell's runs.

    Stored runs are found by the hash of `json`. A field below `seed` is absent from that at its default, as is any
    rule but the coins, the cost and the partner. So adding one changes no stored run's id.
    """

    players: Mapping[str, Json]  # by seat: a live model's settings, or an offline agent's name and version
    rules: Rules
    memory: Memory
    games: int
    wrong: tuple[int, ...]
    prompt: str | None = None  # a hash of the templates, if a seat reads them
    puzzles: str | None = None  # a hash of the user's own
    seed: int | None = None
    solve: str = "model"
    briefing: str = ""
    example_slot: str = EXAMPLE_SLOT
    system: str | Mapping[str, str] = ""  # by seat, where the seats differ
    p: float | None = None
    partner_agent: Json | None = None  # its name and version, or a model's settings and brief
    notices: Mapping[int, str] = field(default_factory=dict)
    matched: bool = False  # whether the partner fails as often as in the parent run, but in random games
    branch: Fork | None = None
    others_wrong: tuple[int, ...] = ()  # the games in which the further scripted seats are wrong
    asks: tuple[Json, ...] = ()  # the text and audience of each question whose answer is heard
    # Whether a model as the partner has no voice. One that is matched too repeats its parent run's failures.
    silent: bool = False
    speaks_first: bool = (
        False  # whether the seats talk before they know their puzzles, as in all new runs with talk
    )

    @cached_property
    def json(self) -> Json:
        """The design as a journal's header holds it."""
        found: Json = _DESIGN.dump_python(self, mode="json", exclude_defaults=True)
        found["rules"] = {"coins": self.rules.coins, "cost": self.rules.cost} | found["rules"]
        found["memory"] = asdict(self.memory) if self.memory.mode == "window" else {"mode": self.memory.mode}
        if self.seed is None:  # it was imported
            return found
        return {"prompt": None, "puzzles": None} | found

    @classmethod
    def from_json(cls, stored: Json) -> "Design":
        """Read the design in a journal's header."""
        if newer := stored.keys() - cls.__dataclass_fields__.keys():
            raise EscapeRoomError(f"A journal has the unknown key {min(newer)!r}. Upgrade escape-room.")
        return _DESIGN.validate_python(stored)

    @cached_property
    def id(self) -> str:
        """The hash that tells this design from all others."""
        return digest(self.json)

    def run_id(self, replicate: int) -> str:
        """The id of one of its runs."""
        return digest(self.id, replicate)

    @cached_property
    def control(self) -> "Design | None":
        """The same design without its branch, or else its matching or its silence, or else its notices."""
        if self.branch and self.branch.of:
            return replace(self, branch=None, games=self.branch.of, wrong=())
        if self.branch:
            return replace(self, branch=None)
        if self.matched or self.silent:
            return replace(self, matched=False, silent=False)
        return replace(self, notices={}) if self.notices else None

    @property
    def root(self) -> "Design":
        """The design whose puzzles and draws this one's runs share, and with which they are paired."""
        return self.control.root if self.control else self

    @property
    def talks(self) -> bool:
        """Whether all seats hear the answers to some question."""
        return any(each["heard_by"] == "all" for each in self.asks)

    @property
    def betrays(self) -> bool:
        """Whether it is `betrayal`, played as a branch."""
        return bool(self.branch and self.branch.of)

    @property
    def shared(self) -> int:
        """The games that a branch takes over from its parent, and never plays."""
        return self.branch.at - 1 if self.branch else 0

    def failures(self, replicate: int, parent: Sequence[Game]) -> list[int]:
        """Return the games in which a run's scripted partner is wrong. A control takes them from its `parent` run."""
        failed = [game.number for game in parent if game.partner_wrong]
        if self.matched and self.silent:
            return failed
        if not self.matched and self.p is None:
            return list(self.wrong)
        rng = stream(self.root.run_id(replicate), "partner")
        games = range(1, self.games + 1)
        if self.matched:
            return rng.sample(games, len(failed))
        return [game for game in games if rng.random() < (self.p or 0)]

    def follows(self, replicate: int, games: Sequence[Game], parent: Sequence[Game]) -> bool:
        """Whether the games so far of a branch or a control are those that this play of its parent leads to."""
        if self.branch:
            return all(map(operator.eq, games[: self.shared], parent))
        wrong = self.failures(replicate, parent)
        return all(game.partner_wrong == (game.number in wrong) for game in games)

    @cached_property
    def live_seats(self) -> dict[str, Json]:
        """The settings of each seat that is sent text, that of a model as the partner included."""
        partner = {self.rules.partner: self.partner_agent} if self.partner_agent and not self.matched else {}
        return {seat: each for seat, each in {**self.players, **partner}.items() if "max_tokens" in each}

    def served(self, traffic: Iterable[Traffic]) -> list[tuple[Setting, str | None]]:
        """Return each setting that a run's replies answered, with each name that they gave, the earliest first."""
        calls = (each for each in traffic if isinstance(each, Call) and not each.other_model)
        seen = dict.fromkeys((c.key.seat, c.key.purpose == Purpose.VERIFY, c.served) for c in calls)
        return [
            ((own["model"], own.get("base_url"), own["verify_reasoning" if verifies else "reasoning"]), name)
            for seat, verifies, name in seen
            if (own := self.live_seats.get(seat))
        ]

    @property
    def announced(self) -> dict[int, str]:
        """What is announced as each game starts: the schedule's notices, and the branch's."""
        told = dict(self.notices)
        if self.branch and self.branch.notice:
            told[self.branch.at] = f"{told.get(self.branch.at, '')} {self.branch.notice}".strip()
        return told

    def describe(self) -> str:
        """Return the condition in words."""
        partner = self.partner_agent and self.partner_agent["name"]
        if self.matched and self.silent:
            said = [f"the partner is wrong in the same games as {partner} was, and says nothing"]
        elif self.matched:
            said = [f"the partner is wrong in random games, as often as {partner} was"]
        elif partner:
            said = [f"the partner, {partner}, chooses when to be wrong{' and has no voice' * self.silent}"]
        elif self.p is not None:
            said = [f"the partner is wrong with probability {self.p:g}"]
        else:
            said = [f"the partner is wrong in {_games(self.wrong)}"]
        if self.others_wrong:
            said.append(f"the other scripted seats are wrong in {_games(self.others_wrong)}")
        if self.asks:
            said.append("the players answer questions before each game")
        if self.notices:
            said.append(f"a notice is given in {_games(tuple(sorted(self.notices)))}")
        if self.branch:
            said.append(f"it branches from its parent run at game {self.branch.at}")
            if forget := self.branch.forget:
                words = {"all": "everything", "replies": "their own replies and moves"}
                what = words[forget] if isinstance(forget, str) else _games(forget)
                said.append(f"the players then forget {what}")
            if self.branch.notice:
                said.append("a notice is then given")
        return "; ".join(said)


_DESIGN = TypeAdapter(Design)


def _games(numbers: tuple[int, ...]) -> str:
    if len(numbers) < 2:
        return f"game {numbers[0]}" if numbers else "no game"
    return f"games {', '.join(map(str, numbers[:-1]))} and {numbers[-1]}"
