"""Lay out a study as cells and runs. No game is played here."""

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ...agents import Agent, Factory
from ...errors import EscapeRoomError
from ...game import Memory, Puzzle, Rules
from ...llm import Responder, resumable
from ...match import Match, questions
from ...records import Ask, Game, Key, digest
from ...text import prompts
from ...text.prompts import EXAMPLE_SLOT, PROMPTS, Prompt
from ..players import catalogue
from ..players.catalogue import Versioned
from ..providers.base import Reasoning
from ..store import workspace
from ..store.design import Design, Fork
from ..store.folder import RunFolder
from ..store.format import Header, Json, Labels, Occupant, Source, dump_puzzle
from ..store.reading import read_text
from . import puzzle_files
from .conditions import Brief
from .description import ANCHORS, BETRAYAL, QUICK_GAMES, TEXTS, Study, Team, control_of, prompt_name
from .models import Model

Agents = Mapping[Model, Versioned]
Pool = tuple[Puzzle, ...]
MOST_GAMES = 2_000_000
MOST_VARIANTS = 1000
RULES = [each.name for each in fields(Rules)]
SWEEPS = (*RULES, "memory", "memory_entries", "memory_chars", "reasoning", "example_slot")


@dataclass(frozen=True)
class Cell:
    """One team under one variant of the rules in one condition."""

    team: str
    variant: str
    design: Design
    players: Mapping[str, Model]  # by seat
    agents: Mapping[str, Versioned]  # the offline seats
    puzzles: Pool
    condition: str = ""
    replicates: int = 0
    prompt: Prompt | None = None  # if it has a live seat
    puzzle_file: str | None = None  # its name
    derived: bool = False  # as its study is
    unread: str = ""  # stands for the study's texts, if no seat can read them
    asks: Mapping[str, Json] = field(default_factory=dict)  # all of them, whether or not they are heard
    partner: Versioned | Brief | None = None  # if it decides for itself
    parent: "Cell | None" = None  # of a branch, or of the random control of such a partner

    @property
    def model(self) -> str:
        """The name of the team and its variant in tables and figures."""
        return f"{self.team} [{self.variant}]" if self.variant else self.team

    @cached_property
    def readers(self) -> dict[str, Model]:
        """The model of each seat that is sent text, the partner's included."""
        found = {seat: model for seat, model in self.players.items() if model.live}
        if isinstance(self.partner, Brief):
            found[self.design.rules.partner] = self.partner.model
        return found

    @cached_property
    def live(self) -> list[Model]:
        """The same models, as a list."""
        return list(self.readers.values())

    @cached_property
    def questions(self) -> tuple[Ask, ...]:
        """What is asked before each game."""
        return questions(self.asks)

    @cached_property
    def probes(self) -> frozenset[Key]:
        """The place of every answer that nobody hears. Those of a branch's shared games are its parent's."""
        games = range(self.design.shared + 1, self.design.games + 1)
        unheard = [each for each in self.questions if each.heard_by == "nobody"]
        seats = self.readers.keys() & self.players.keys()
        return frozenset(each.key(game, seat) for each in unheard for game in games for seat in seats)

    @cached_property
    def human(self) -> bool:
        """Whether a person has a seat."""
        return any(model.human for model in self.live)

    @cached_property
    def sessions(self) -> list[Model]:
        """The agents that may have a memory which no journal rebuilds, so that their runs cannot be resumed."""
        return [model for model in self.live if model.agent and not resumable(model.agent)]

    @cached_property
    def labels(self) -> Labels:
        """What its runs are called."""
        prompt = self.prompt.label if self.prompt else None
        simulated = any(model.simulated for model in self.players.values())
        return Labels(
            model=self.model,
            team=self.team,
            variant=self.variant,
            condition=self.condition,
            anchor=self.condition in ANCHORS,
            source=Source.SIMULATED if simulated else Source.HUMAN if self.human else Source.LIVE,
            seats={seat: Occupant(model.title, model.source) for seat, model in self.players.items()},
            prompt=f"{prompt} + system" if self.design.system else prompt,
        )

    def runs(self) -> list["Run"]:
        """Return its runs, in order."""
        return [Run(self, number, self.design.run_id(number)) for number in range(self.replicates)]

    def stored(self, folder: RunFolder) -> int:
        """The number of its runs that have a journal."""
        return sum(run.id in folder.files for run in self.runs())


@dataclass(frozen=True, slots=True)
class Run:
    """One replicate of a cell."""

    cell: Cell
    replicate: int
    id: str
    inherited: Sequence[Game] = ()  # the games of its finished parent run

    @property
    def parent(self) -> "Run | None":
        """The run that it branches from, or is the matched control of."""
        cell = self.cell.parent
        return Run(cell, self.replicate, cell.design.run_id(self.replicate)) if cell else None

    @property
    def shared(self) -> dict[int, Game]:
        """The games that a branch takes over from its parent, by number."""
        return {game.number: game for game in self.inherited[: self.cell.design.shared]}

    def has_work(self, folder: RunFolder) -> bool:
        """Whether it has games to play, or private questions to ask of its finished games."""
        status = folder.status(self.id)
        return not status.damaged and not (status.complete and self.cell.probes <= status.probes)

    def with_inheritance(self, folder: RunFolder) -> "Run | None":
        """This run, with its parent's games if it needs them. `None` means that the parent is not finished."""
        if not (self.parent and self.parent.cell.live) or self.inherited:
            return self
        journal = folder.journal(self.parent.id)
        return replace(self, inherited=journal.played()) if journal.complete else None

    def header(self) -> Header:
        """Return the first record of its journal."""
        return Header(
            **vars(self.cell.labels),
            run=self.id,
            design=self.cell.design.json,
            replicate=self.replicate,
            puzzles=self.cell.puzzle_file,
            derived=self.cell.derived,
        )

    def match(self, responder: Callable[[str], Responder | None] = lambda seat: None) -> Match:
        """Return the match that this run is. `responder` gives each live seat its model."""
        cell = self.cell
        design = cell.design
        seats = [
            responder(seat) if model.live else Factory(model.title, cell.agents[seat].make)
            for seat, model in cell.players.items()
        ]
        partner: object = None
        if isinstance(cell.partner, Brief):
            partner = {
                "model": responder(design.rules.partner),
                "brief": cell.partner.brief,
                "voice": not design.silent,
            }
        elif cell.partner:
            partner = Factory(cell.partner.name, cell.partner.make)
        return Match(
            seats=seats,
            wrong=design.failures(self.replicate, self.inherited),
            games=design.root.games,
            last=design.games,
            seed=design.root.run_id(self.replicate),
            others_wrong=design.others_wrong,
            rules=design.rules,
            partner=partner,
            memory=design.memory,
            prompt=cell.prompt or prompts.DEFAULT,
            solve=design.solve,
            asks=cell.asks if cell.prompt else {},
            puzzles=cell.puzzles,
            notices=design.announced,
            forget={design.branch.at: design.branch.forget} if design.branch and design.branch.forget else {},
        )

    def play_offline(self) -> list[Game]:
        """Return the games of a run of offline agents."""
        run = self
        if self.parent and self.cell.design.matched and not self.inherited:
            run = replace(self, inherited=self.parent.play_offline())  # they repeat, so it need not be read
        return run.match().play()


def runs_of(cells: Iterable[Cell]) -> list[Run]:
    """Return the runs of these cells, in order."""
    return [run for cell in cells for run in cell.runs()]


def seated(model: Model) -> Model:
    """Return the model as it plays. Only its class can say whether a `python:` model is live."""
    if model.provider != "python" or model.live:
        return model
    found = catalogue.find(model.agent or model.model)
    if isinstance(found.make, type) and not issubclass(found.make, Agent):
        return model._with(model=found.name, agent=found.make, text_version=found.version)
    return model


def remarks(cells: Sequence[Cell]) -> Iterator[str]:
    """Yield what the reader of these cells' results should know about how they are played."""
    if blind := {cell.team for cell in cells if cell.unread or (cell.design.announced and not cell.prompt)}:
        yield (
            "Offline agents cannot read, so prompts, briefings and notices are not tested on "
            f"{', '.join(sorted(blind))}."
        )
    if mute := {cell.team for cell in cells if cell.asks and cell.agents}:
        yield f"Offline agents answer no questions, so {', '.join(sorted(mute))} gave fewer answers or none."
    if any(cell.human for cell in cells):
        yield "A person remembers earlier runs, so their runs are not independent, and their anchors have a past."


def cells(study: Study, prompt: str = prompts.DEFAULT, pools: Collection[object] = ()) -> list[Cell]:
    """Return every cell of a study. Whatever is wrong with its agents or files comes out here, before any call.

    `prompt` is played if the study names none. `pools` are the hashes of the puzzle files that it has played.
    """
    study = study.with_models(seated)
    sweeps = {key: {str(value): value for value in getattr(study, key)} for key in SWEEPS}
    sweeps["prompt"] = _prompts(study.prompt or [prompt])
    sweeps |= {key: _numbered(getattr(study, key)) for key in ("system", "briefing")}
    partners = {name: _partner(name, own.partner) for name, own in study.schedules.items() if own.partner}
    _require_feasible(study, math.prod(map(len, sweeps.values())))
    pool = _puzzles(study, pools)
    found: list[Cell] = []
    for team in study.lineups():
        offline = {each: catalogue.find(each.agent or each.model) for each in team.seats if not each.live}
        for variant, values in _variants(sweeps, team).items():
            base = _base_cell(study, team, variant, values, offline, pool)
            own = {name: _scheduled(base, study, name, partners.get(name)) for name in study.conditions}
            for name, branch in study.branches.items():
                fork = Fork(branch.at, branch.forget, branch.notice)
                own[name] = _derived(own[branch.parent], name, branch=fork)
            if BETRAYAL in own and study.betrays(BETRAYAL) and _can_branch(own["smooth"]):
                fork = Fork(QUICK_GAMES, of=study.games)
                own[BETRAYAL] = _derived(
                    own["smooth"], BETRAYAL, branch=fork, games=fork.at, wrong=(fork.at,)
                )
            found += own.values()
            found += [_control(own[name]) for name in partners]
    return found


def _can_branch(parent: Cell) -> bool:
    """Whether its runs can be taken up again before the game of a betrayal.

    A person has seen how the run went on, a summary cannot be shared, and a user's agent may keep a session.
    """
    rebuilt = all(model.hosted for model in parent.live) and parent.design.memory.mode != "summary"
    return rebuilt and parent.design.games >= QUICK_GAMES


def _base_cell(study: Study, team: Team, variant: str, values: Json, offline: Agents, pool: Pool) -> Cell:
    """Return what all the conditions of one variant have in common."""
    rules = Rules(**{key: values[key] for key in RULES})
    players = {
        seat: _with_settings(model, values["reasoning"], values["system"])
        for seat, model in team.seated(rules).items()
    }
    agents = {seat: offline[model] for seat, model in players.items() if not model.live}
    for agent in agents.values():
        catalogue.require_table(agent, rules)
    design = Design(
        players={seat: _identity(model, agents.get(seat)) for seat, model in players.items()},
        rules=rules,
        memory=Memory(values["memory"], values["memory_entries"], values["memory_chars"]),
        games=study.games,
        wrong=(),
        puzzles=_hash(pool) if pool else None,
        seed=study.seed,
    )
    cell = Cell(
        team=team.title,
        variant=variant,
        design=design,
        players=players,
        agents=agents,
        puzzles=pool,
        puzzle_file=study.puzzles.name if study.puzzles else None,
        derived=study.derived,
        asks=study.questions(),
    )
    if not cell.live:
        return replace(cell, unread=_texts(study, team))
    prompt = _filled(values["prompt"], values["briefing"], values["example_slot"], rules)
    design = replace(
        design,
        prompt=prompt.fingerprint,
        briefing=prompt.briefing,
        example_slot=prompt.example_slot,
        system=_systems(players),
        solve=study.solve,
        asks=_heard(study),
    )
    return replace(cell, design=replace(design, speaks_first=design.talks), prompt=prompt)


def _heard(study: Study) -> tuple[Json, ...]:
    return tuple(each for each in study.questions().values() if each["heard_by"] != "nobody")


def _scheduled(base: Cell, study: Study, condition: str, partner: Versioned | Brief | None) -> Cell:
    schedule = study.schedule(condition)
    design = replace(
        base.design,
        memory=Memory("none") if condition in ANCHORS else base.design.memory,
        games=study.length(condition),
        wrong=schedule.wrong,
        others_wrong=schedule.others_wrong,
        p=schedule.p,
        partner_agent=_partner_identity(partner) if partner else None,
        notices=schedule.notices,
    )
    return replace(
        base, condition=condition, design=design, replicates=study.replicates(condition), partner=partner
    )


def _partner(condition: str, given: Brief | str | type) -> Versioned | Brief:
    if not isinstance(given, Brief):
        return catalogue.partner(given)
    if not given.model.live or given.model.human:
        raise EscapeRoomError(
            f"schedules: {condition}: partner: {given.model.title} cannot take a brief. Name a hosted or self-hosted "
            "model, or a TextAgent."
        )
    return given


def _partner_identity(partner: Versioned | Brief) -> Json:
    if isinstance(partner, Versioned):
        return {"name": partner.name, "version": partner.version}
    model = partner.model
    name = f"sim:{model.name}" if model.simulated else model.name
    return {"name": name, **_identity(model, None), "system": model.system, "brief": partner.brief}


def _control(cell: Cell) -> Cell:
    """Return the control of a partner that decides for itself: the same one without a voice, or else a random one."""
    if isinstance(cell.partner, Brief) and cell.design.talks:
        return replace(
            cell, condition=control_of(cell.condition, silent=True), design=replace(cell.design, silent=True)
        )
    return replace(_derived(cell, control_of(cell.condition), matched=True), partner=None)


def _derived(parent: Cell, condition: str, **changes: Any) -> Cell:
    return replace(parent, condition=condition, parent=parent, design=replace(parent.design, **changes))


def _identity(model: Model, agent: Versioned | None) -> Json:
    """Return what stands for a seat's player in a design."""
    if agent:
        return {"model": agent.name, "version": agent.version}
    settings: Json = {
        "model": model.model,
        "base_url": model.base_url,
        "reasoning": model.effort(verifying=False),
        "verify_reasoning": model.effort(verifying=True),
        "max_tokens": model.token_limit,
        "temperature": model.temperature,
    }
    if model.text_version:
        settings["version"] = model.text_version
    if model.human and model.label:  # only the label tells two people apart
        settings["person"] = model.label
    return settings


def _systems(players: Mapping[str, Model]) -> str | dict[str, str]:
    """Return the live seats' system message, or each one's if they differ."""
    systems = {seat: model.system or "" for seat, model in players.items() if model.live}
    first, *others = set(systems.values())
    return {seat: text for seat, text in systems.items() if text} if others else first


def _filled(prompt: Prompt, briefing: str, example_slot: str, rules: Rules) -> Prompt:
    if example_slot not in rules.slots:
        raise EscapeRoomError(f"example_slot: a table of {rules.seats} seats has no slot {example_slot}.")
    if example_slot != EXAMPLE_SLOT and not any("example_slot" in text for text in prompt.templates):
        raise EscapeRoomError(f"example_slot: the prompt {prompt.name} has no {{{{ example_slot }}}}.")
    return replace(prompt, briefing=briefing, example_slot=example_slot)


def _numbered(texts: Sequence[str]) -> dict[str, str]:
    """Texts under the names that their variants go by."""
    return {str(n) if text else "none": text for n, text in enumerate(dict.fromkeys(texts), 1)}


def _with_settings(model: Model, effort: Reasoning | None, system: str) -> Model:
    if model.hosted and effort is not None:
        model = model._with(reasoning=effort)
    if model.live and system and model.system is None:
        model = model._with(system=system)
    return model


def _texts(study: Study, team: Team) -> str:
    """Stands for the texts that a study chooses for a team, and is empty if it chooses none."""
    chosen = list(map(str, study.model_dump(include=TEXTS, exclude_defaults=True).values()))
    chosen += [each["text"] for each in _heard(study)]
    chosen += [model.system for model in team.seats if model.system]
    return digest(chosen) if chosen else ""


def _require_feasible(study: Study, combinations: int) -> None:
    variants = combinations * len(study.lineups())
    games = variants * sum(study.replicates(c) * study.length(c) for c in study.conditions)
    if variants > MOST_VARIANTS or games > MOST_GAMES:
        raise EscapeRoomError(
            f"{study.name} asks for {variants:,} models and variants, and {games:,} games. The limits are "
            f"{MOST_VARIANTS:,} and {MOST_GAMES:,}. Lower runs or games, or split the sweep."
        )
    if study.reasoning != (None,) and not any(m.hosted for team in study.lineups() for m in team.seats):
        raise EscapeRoomError("reasoning: offline agents have no such setting, nor has a TextAgent or human.")


def _hash(pool: Sequence[Puzzle]) -> str:
    return digest(list(map(dump_puzzle, pool)))


def _puzzles(study: Study, pools: Collection[object]) -> tuple[Puzzle, ...]:
    if not study.puzzles:
        return ()
    pool = puzzle_files.read(workspace.locate(study.puzzles), lambda pool: _hash(pool) in pools)
    needed = max(study.seats) * max(study.length(condition) for condition in study.conditions)
    if len(pool) < needed:
        raise EscapeRoomError(
            f"puzzles: {study.puzzles} has {len(pool)} different puzzles, but a run needs {needed} (one per seat "
            "and game, none twice). Add more, or play fewer games."
        )
    return pool


def _variants(sweeps: Mapping[str, Json], team: Team) -> dict[str, Json]:
    """Return each combination of the swept values, under a label that names those which affect the team."""
    variants: dict[str, Json] = {}
    for combination in itertools.product(*sweeps.values()):
        names = dict(zip(sweeps, combination, strict=True))
        swept = [key for key in sweeps if len(sweeps[key]) > 1 and _matters(key, names["memory"], team)]
        values = {key: sweeps[key][name] for key, name in names.items()}
        variants.setdefault(", ".join(f"{key}={names[key]}" for key in swept), values)
    return variants


def _matters(key: str, memory: str, team: Team) -> bool:
    if key in ("memory_entries", "memory_chars"):
        return memory == "window"
    if key == "reasoning":
        return any(model.hosted for model in team.seats)
    if key == "system":
        return any(model.live and model.system is None for model in team.seats)
    return key not in TEXTS or any(model.live for model in team.seats)


def _prompts(sources: Sequence[str]) -> dict[str, Prompt]:
    """The study's prompts by name. Files that share a name go by their paths."""
    files = [Path(source).name for source in set(sources) if source not in PROMPTS]
    found = {}
    for source in sources:
        if source in PROMPTS:
            found[source] = prompts.builtin(source)
        else:
            path = Path(source)
            name = prompt_name(Path(path.name) if files.count(path.name) == 1 else path)
            found[name] = prompts.read(workspace.locate(path), name, read_text)
    return found
