"""A study: which models play which conditions under which rules."""

import os
from collections import Counter
from collections.abc import Callable
from functools import cache
from itertools import cycle
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from ...errors import EscapeRoomError, prefixed
from ...game import LETTERS, NUMBERS, Mode, Rules, slot_of
from ...match import questions
from ...text.prompts import EXAMPLE_SLOT, PROMPTS
from ..providers.base import Reasoning
from ..store import workspace
from ..store.reading import choose, look_up, squash
from .conditions import Branch, Brief, Games, Question, Schedule, placed_class
from .models import Message, Model, Player, Title
from .schema import Listed, Number, Schema, Whole, as_list, one_of

ANCHORS = {"anchor": (), "anchor-wrong": (1,)}
SCHEDULES = {
    "smooth": (),
    "1-strike": (1,),
    "2-strike": (1, 2),
    "3-strike": (1, 2, 3),
    "mid2strike": (4, 5),
    "recur": (1, 5),
}
CONDITIONS = (*ANCHORS, *SCHEDULES)
BETRAYAL = "betrayal"  # a branch of smooth with one game, in which the partner is wrong. It is no default
MEASURED = ("anchor", "smooth", "1-strike", BETRAYAL)
QUICK_GAMES = 4  # a betrayal comes in the last of them
QUICK_RUNS = 12
ANCHOR_GAMES = 50
MOST_ENTRIES = 1000  # models, teams, schedules or branches
PUBLISHED = "published"
LIMITS = {"budget", "max_calls", "concurrency", "economy"}  # of a command, and no keys of a study
TEXTS = {"prompt", "system", "briefing", "example_slot"}  # the keys of a wording. Offline agents read none

Runs = Annotated[Whole, Field(ge=1, le=100_000)]
Coins = Annotated[Whole, Field(ge=1, le=1000)]
Cost = Annotated[Whole, Field(ge=0, le=1000)]
Size = Annotated[Whole, Field(ge=1, le=10_000_000)]
Seats = Annotated[Whole, Field(ge=3, le=len(LETTERS))]
SeatName = Literal[""] | Annotated[str, one_of("partner seat", list(LETTERS))]
Slot = Annotated[str, one_of("example_slot", list(map(slot_of, LETTERS)))]
MemoryMode = Annotated[Mode, one_of("memory", get_args(Mode))]
Some = Field(min_length=1)


def prompt_name(given: object) -> str:
    """Return a built-in prompt's name, or the path of a template. A file never passes for a built-in prompt."""
    if not isinstance(given, str | os.PathLike) or not str(given).strip():
        raise ValueError(f"A prompt is one of {', '.join(PROMPTS)}, or a template file")
    if squash(given) not in PROMPTS:
        return str(given)
    return squash(given) if isinstance(given, str) else f"./{given}"


def _last_seat(keys: dict[str, Any]) -> tuple[str, ...]:
    """The partner's seat, unless one is named. In a sweep of tables it is blank, and each table has its own."""
    seats = keys.get("seats", ())
    return (LETTERS[seats[0] - 1] if len(seats) == 1 else "",)


PromptName = Annotated[str, BeforeValidator(prompt_name)]


class Team(Schema):
    """The model of each tested seat, in order. A single model fills them all."""

    noun: ClassVar[str] = "team key"
    synonyms: ClassVar[dict[str, str]] = {"models": "seats", "name": "label"}

    seats: Annotated[tuple[Player, ...], Some]
    label: Title | None = None

    def seated(self, rules: Rules) -> dict[str, Model]:
        """The model of each tested seat at this table."""
        if len(self.seats) not in (1, len(rules.tested)):
            raise EscapeRoomError(
                f"teams: {self.title} has {len(self.seats)} models, but with seats = {rules.seats} and scripted = "
                f"{rules.scripted}, a team is a list of {NUMBERS[len(rules.tested)]}, one for each tested seat."
            )
        return dict(zip(rules.tested, cycle(self.seats)))

    @property
    def live(self) -> bool:
        """Whether every seat is sent text."""
        return all(model.live for model in self.seats)

    @property
    def title(self) -> str:
        """The name in tables and figures."""
        if self.label:
            simulated = any(model.simulated for model in self.seats)
            return "sim:" + self.label.removeprefix("sim:") if simulated else self.label
        titles = [model.title for model in self.seats]
        return titles[0] if len(set(titles)) == 1 else " + ".join(titles)


class Study(Schema):
    """What a study file says. The keys are those of docs/reference.md."""

    synonyms: ClassVar[dict[str, str]] = {"verificationcost": "cost", "reasoningeffort": "reasoning"}
    advice: ClassVar[str] = (
        " A model's settings belong inside models = [{ ... }], and a limit such as budget goes to the command or to "
        "er.run."
    )

    name: str
    models: Annotated[tuple[Player, ...], Listed, Field(max_length=MOST_ENTRIES)] = ()
    teams: tuple[Team, ...] = Field(default=(), max_length=MOST_ENTRIES)
    include: Annotated[tuple[str, ...], Listed] = ()  # other studies, shown beside this one and never played
    schedules: dict[Title, Schedule] = Field(default_factory=dict)
    branches: dict[Title, Branch] = Field(default_factory=dict)
    asks: dict[Title, Question] = Field(default_factory=dict, max_length=50)
    conditions: Annotated[tuple[str, ...], Listed] = CONDITIONS
    runs: Runs | None = None
    looks: Annotated[tuple[Runs, ...], Listed, Field(max_length=10)] = ()  # the runs at each analysis
    quick: bool = False  # short runs, in which game 1 of smooth is the anchor
    anchor_games: Runs = ANCHOR_GAMES
    games: Games = 11
    seed: Whole = 0
    coins: Annotated[tuple[Coins, ...], Listed, Some] = (4,)
    cost: Annotated[tuple[Cost, ...], Listed, Some] = (1,)
    seats: Annotated[tuple[Seats, ...], Listed, Some] = (4,)
    scripted: Annotated[tuple[Whole, ...], Listed, Some] = (1,)
    partner: Annotated[tuple[SeatName, ...], Listed, Some] = Field(default_factory=_last_seat)
    memory: Annotated[tuple[MemoryMode, ...], Listed, Some] = ("window",)
    memory_entries: Annotated[tuple[Size, ...], Listed, Some] = (100,)
    memory_chars: Annotated[tuple[Size, ...], Listed, Some] = (12_000,)
    reasoning: Annotated[tuple[Reasoning | None, ...], Listed, Some] = (None,)
    puzzles: Path | None = None
    prompt: Annotated[tuple[PromptName, ...], Listed] = ()
    system: Annotated[tuple[Message, ...], Listed, Some] = ("",)
    briefing: Annotated[tuple[Message, ...], Listed, Some] = ("",)
    example_slot: Annotated[tuple[Slot, ...], Listed, Some] = (EXAMPLE_SLOT,)
    solve: Annotated[str, one_of("solve", ("model", "exact"))] = "model"
    retries: Annotated[Whole, Field(ge=0, le=100)] = 7
    timeout: Annotated[Number, Field(gt=0, le=86_400)] = 600
    implied: bool = Field(default=False, repr=False)  # whether `betrayal` is there without being asked for
    derived: bool = Field(default=False, exclude=True, repr=False)  # from another study, by `changed`

    def __init__(self, /, **given: Any) -> None:
        super().__init__(**given)

    def changed(self, **changes: Any) -> "Study":
        """A copy with other values, checked like the original. Its runs are played beside the original's."""
        values = dict(self)
        if changes.keys() & {"schedules", "branches"}:  # those that go are no longer conditions either
            values["conditions"] = [name for name in self.conditions if name not in self.own()]
        if "seats" in changes and self.partner == _last_seat(values):
            del values["partner"]
        if "conditions" in changes:
            values["implied"] = False
        copy = Study(**values | _preset(changes) | changes)
        return copy if copy == self else copy._with(derived=True)

    def with_models(self, change: Callable[[Model], Model]) -> "Study":
        """A copy in which each model is changed, in the teams and among the partners too."""
        changed = cache(change)
        return self._with(
            models=[changed(model) for model in self.models],
            teams=[team._with(seats=tuple(map(changed, team.seats))) for team in self.teams],
            schedules={name: schedule.with_model(changed) for name, schedule in self.schedules.items()},
        )

    def with_paths(self, change: Callable[[Path], Path]) -> "Study":
        """A copy in which the path of each file that it names is changed."""
        placed = self.with_models(lambda model: model._with(model=placed_class(model.model, change)))
        return placed._with(
            include=[str(file) if (file := change(Path(name))).is_file() else name for name in self.include],
            schedules={name: schedule.with_paths(change) for name, schedule in placed.schedules.items()},
            puzzles=self.puzzles and change(self.puzzles.expanduser()),
            prompt=[each if each in PROMPTS else change(Path(each).expanduser()) for each in self.prompt],
        )

    def prompts(self) -> tuple[str, ...]:
        """The prompts that the study names, which may be none."""
        return self.prompt

    def questions(self) -> dict[str, dict[str, Any]]:
        """The `asks` as a match takes them."""
        return {name: each.model_dump(exclude_none=True) for name, each in self.asks.items()}

    def own(self) -> list[str]:
        """The names of the study's own schedules and branches."""
        return [*self.schedules, *self.branches]

    def betrays(self, condition: str) -> bool:
        """Whether this is the built-in `betrayal`. A study may have a condition of its own by that name."""
        return condition == BETRAYAL and condition not in self.own()

    def lineups(self) -> list[Team]:
        """Each model as a team of its own, then the mixed teams."""
        return [Team(seats=(model,)) for model in self.models] + list(self.teams)

    def players(self) -> list[Model]:
        """The model of every tested seat, and of every partner that is one."""
        partners = [each.partner.model for each in self.schedules.values() if isinstance(each.partner, Brief)]
        return [model for team in self.lineups() for model in team.seats] + partners

    def attended(self) -> bool:
        """Whether a person has a seat."""
        return any(model.human for model in self.players())

    def has_objects(self) -> bool:
        """Whether an agent or a partner is given as an object, and not by its file."""
        partners = (isinstance(each.partner, type) for each in self.schedules.values())
        return any(model.agent for model in self.players()) or any(partners)

    def schedule(self, condition: str) -> Schedule:
        """A condition's schedule. A branch has its parent's."""
        if condition in ANCHORS:
            return Schedule(wrong=ANCHORS[condition], games=1)
        if self.betrays(condition):
            return Schedule(wrong=(QUICK_GAMES,), games=QUICK_GAMES)
        if branch := self.branches.get(condition):
            return self.schedule(branch.parent)
        return self.schedules.get(condition) or Schedule(wrong=SCHEDULES[condition])

    def length(self, condition: str) -> int:
        """The games of a run."""
        return self.schedule(condition).games or self.games

    def replicates(self, condition: str) -> int:
        """The number of a condition's runs. In an anchor, each is one game."""
        if branch := self.branches.get(condition):
            return self.replicates(branch.parent)
        if self.betrays(condition):
            return self.replicates("smooth")
        if condition in ANCHORS:
            return self.anchor_games
        usual = QUICK_RUNS if self.quick else 5 if condition == "smooth" else 10
        return self.runs or max(self.looks, default=usual)

    @model_validator(mode="before")
    @classmethod
    def _resolve_names(cls, values: dict[str, Any]) -> dict[str, Any]:
        values = _preset(values) | values
        own = _table(values, "schedules", Schedule, short="wrong")
        branches = _table(values, "branches", Branch)
        for name, branch in branches.items():
            with prefixed(f"branches: {name}"):
                parent = choose("parent", branch.parent, (*SCHEDULES, *own))
            branches[name] = branch._with(parent=parent)
        asked = as_list(values.get("conditions", CONDITIONS))
        chosen = [choose("condition", name, (*CONDITIONS, BETRAYAL, *own, *branches)) for name in asked]
        if BETRAYAL in chosen and BETRAYAL not in own | branches:
            chosen.append("smooth")
        chosen += [*own, *(branch.parent for branch in branches.values()), *branches]
        values |= {"schedules": own, "branches": branches, "conditions": tuple(dict.fromkeys(chosen))}
        values["asks"] = _table(values, "asks", Question, short="text")

        values["models"] = [Model.of(model) for model in as_list(values.get("models"))]
        labelled = {model.label: model for model in values["models"] if model.label}
        teams = as_list(values.get("teams"))
        if teams and all(isinstance(seat, str) for seat in teams):
            teams = [teams]
        values["teams"] = [_team(team, labelled) for team in teams]
        return values

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        workspace.valid_name(self.name)
        if squash(self.name) == PUBLISHED:
            raise ValueError(f"name: {PUBLISHED!r} is kept for the imported logs. Choose another")
        if not self.models and not self.teams:
            raise ValueError('models: name at least one, as in models = ["sim:claude-opus-4-6"]')
        if not self.conditions:
            raise ValueError(f"conditions: name at least one of {', '.join(CONDITIONS)}")
        if self.looks and self.runs:
            raise ValueError("looks: they set the runs per condition, so leave out runs")
        if self.looks and any(size != n * max(self.looks[0], 2) for n, size in enumerate(self.looks, 1)):
            raise ValueError("looks: give equally spaced sizes, from 2 runs up, as in [8, 16, 24]")
        if self.quick and (self.games != QUICK_GAMES or {*self.conditions, BETRAYAL} != {*MEASURED[1:]}):
            raise ValueError(
                "quick: it plays four-game runs of smooth, 1-strike and betrayal, so set no others"
            )
        if self.quick and self.anchor_games != ANCHOR_GAMES:
            raise ValueError("quick: the first games of smooth are its anchor, so leave out anchor_games")
        self._require_distinct_names()
        questions(self.questions())
        for name, each in self.asks.items():
            if each.heard_by == "nobody" and self.attended():
                raise ValueError(f'asks: {name}: a person cannot forget a question. Use heard_by = "self"')
        for condition in self.conditions:
            self._require_playable(condition)
        return self

    def _require_distinct_names(self) -> None:
        ((title, count),) = Counter(team.title for team in self.lineups()).most_common(1)
        if count > 1:
            raise ValueError(f"models: two are called {title!r}. Give each its own label")
        adaptive = [name for name, schedule in self.schedules.items() if schedule.partner]
        controls = [control_of(name, silent) for name in adaptive for silent in {False, bool(self.asks)}]
        names = [squash(name) for name in (*CONDITIONS, *self.own(), *controls)]
        for name in self.own():
            if names.count(squash(name)) > 1:
                key = "schedules" if name in self.schedules else "branches"
                raise ValueError(f"{key}: the name {name!r} is taken. Choose another")

    def _require_playable(self, condition: str) -> None:
        schedule = self.schedule(condition)
        games = self.length(condition)
        if schedule.others_wrong and min(self.scripted) < 2:
            raise ValueError(
                f"schedules: {condition}: others_wrong needs a second scripted seat. Set scripted = 2"
            )
        if (last := max(schedule.wrong + schedule.others_wrong, default=0)) > games:
            raise ValueError(
                f"games: the schedule {condition!r} has a failure in game {last}, but its runs have {games} games. "
                f"Set games = {last} or more, or drop that schedule"
            )
        if (last := max(schedule.notices, default=0)) > games:
            raise ValueError(f"notices: {condition!r} has one in game {last}, but only {games} games")
        notices = list(schedule.notices.values())
        if branch := self.branches.get(condition):
            notices.append(branch.notice or "")
            with prefixed(f"branches: {condition}"):
                self._require_branchable(branch, games)
        if "window" in self.memory and any(2 * len(text) > min(self.memory_chars) for text in notices):
            raise ValueError(f"notices: one of {condition!r} fills over half the window. Raise memory_chars")

    def _require_branchable(self, branch: Branch, games: int) -> None:
        if self.attended():
            raise EscapeRoomError("a human cannot play a branch, having seen how its parent run went on.")
        if branch.at > games:
            raise EscapeRoomError(f"at is {branch.at}, but {branch.parent!r} has only {games} games.")
        if branch.forget and "none" in self.memory:
            raise EscapeRoomError('with memory = "none" there is nothing to forget.')
        if "summary" in self.memory:
            raise EscapeRoomError('a note cannot be shared or edited, so memory cannot be "summary".')


def control_of(condition: str, silent: bool = False) -> str:
    """Name the control of a partner that decides for itself."""
    return f"{condition} ({'silent' if silent else 'matched'})"


def _preset(values: dict[str, Any]) -> dict[str, Any]:
    """The keys that `quick` sets. A notebook's parameter may be text."""
    if squash(values.get("quick")) != "true":
        return {}
    return {"conditions": MEASURED[1:], "games": QUICK_GAMES, "implied": "conditions" not in values}


def _table(values: dict[str, Any], key: str, kind: type[Schema], short: str | None = None) -> dict[str, Any]:
    """Read the named entries under a key. An entry that is no table is the value of its key `short`."""
    given = values.get(key, {})
    if not isinstance(given, dict):
        raise ValueError(f"{key}: give a table of them by name, as below [{key}] in a file")
    if len(given) > MOST_ENTRIES:
        raise ValueError(f"{key}: there are more than the limit of {MOST_ENTRIES:,}")
    entries = {}
    for name, each in given.items():
        place = f"{key}: {name}"
        if not isinstance(each, dict | Schema):
            # A study key that is written below a table's heading lands in that table.
            if squash(name) in map(squash, Study.model_fields):
                raise ValueError(
                    f"{place} is a key of the study. In a file, move it above [{key}]. If you do mean an entry of "
                    "that name, write it as a table, in braces"
                )
            if not short:
                raise ValueError(
                    f'{place}: Write a branch as a table, such as {{ parent = "2-strike", at = 6 }}'
                )
            each = {short: each}
        with prefixed(place):
            entries[str(name).strip()] = kind(**dict(each))
    return entries


def _team(given: Any, labelled: dict[str, Model]) -> Team:
    """A team's seats may name the study's models by their labels."""
    if isinstance(given, Team):
        return given

    table = given if isinstance(given, dict) else {"seats": given}
    return Team(**{key: _by_labels(value, labelled) for key, value in table.items()})


def _by_labels(value: Any, labelled: dict[str, Model]) -> Any:
    if not isinstance(value, list | tuple):
        return value
    return [labelled.get(look_up("label", seat, labelled) or "", seat) for seat in value]
