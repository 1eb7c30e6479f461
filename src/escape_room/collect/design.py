"""A study laid out as cells and runs, each with an identity made of all that shapes it."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from ..agents import catalogue, prompts
from ..agents.prompts import Prompt
from ..agents.rehearsal import rehearse
from ..errors import EscapeRoomError
from ..game.memory import Memory
from ..game.rules import SLOTS, Puzzle, Rules
from ..providers.base import Reasoning
from ..store import workspace
from ..store.games import Game
from ..store.records import Header, Json, Labels, Occupant, Source
from ..store.seeds import DERIVED, digest, root_id, run_id, shared_games
from ..store.shelf import Shelf
from ..study import puzzle_files
from ..study.conditions import Branch, Schedule, notices
from ..study.description import ANCHORS, EXAMPLE_SLOT, PROMPTS, TEXTS, Solve, Study, Team, matched, spelled
from ..study.players import Model

MOST_GAMES = 2_000_000
MOST_VARIANTS = 1000
SWEEPS = ("coins", "cost", "partner", "memory", "memory_entries", "memory_chars", "reasoning", "example_slot")


@dataclass(frozen=True)
class Cell:
    """One team under one variant of the rules in one condition."""

    team: str
    variant: str
    condition: str
    players: Mapping[str, Model]  # by seat
    agents: Mapping[str, catalogue.Entry]  # the offline seats
    rules: Rules
    memory: Memory
    games: int
    schedule: Schedule
    prompt: Prompt | None  # None without a live seat
    solve: Solve  # how the live seats come by their answers
    puzzles: tuple[Puzzle, ...]
    seed: int
    replicates: int
    unread: str = ""  # stands for the study's texts, if no seat can read them
    partner: catalogue.Entry | None = None  # if it decides for itself
    parent: "Cell | None" = None  # of a branch, or of the random control of such a partner
    branch: Branch | None = None

    @property
    def wrong(self) -> tuple[int, ...]:
        return self.schedule.wrong

    @property
    def matched(self) -> bool:
        """Whether the partner fails as often as in the parent run, but in random games."""
        return self.parent is not None and self.branch is None

    @property
    def shared(self) -> int:
        return shared_games(self.design)

    @property
    def notices(self) -> dict[int, str]:
        return notices(self.design)

    @property
    def model(self) -> str:
        return f"{self.team} [{self.variant}]" if self.variant else self.team

    @cached_property
    def live(self) -> list[Model]:
        return [model for model in self.players.values() if model.live]

    @cached_property
    def human(self) -> bool:
        return any(model.human for model in self.live)

    @property
    def systems(self) -> dict[str, str]:
        """The system message of each live seat, which may be empty."""
        return {seat: model.system or "" for seat, model in self.players.items() if model.live}

    @property
    def source(self) -> Source:
        if self.agents:
            return Source.SIMULATED
        return Source.HUMAN if self.human else Source.LIVE

    @cached_property
    def labels(self) -> Labels:
        prompt = self.prompt.label if self.prompt else None
        return Labels(
            model=self.model,
            team=self.team,
            variant=self.variant,
            condition=self.condition,
            anchor=self.condition in ANCHORS,
            source=self.source,
            seats={seat: Occupant(model.title, model.source) for seat, model in self.players.items()},
            prompt=f"{prompt} + system" if any(self.systems.values()) else prompt,
        )

    @cached_property
    def design(self) -> Json:
        """What shapes a run. Stored runs are found by its hash, so new keys must default to absent."""
        window = self.memory.mode == "window"
        design: Json = {
            "players": {seat: self._settings(seat) for seat in self.players},
            "rules": asdict(self.rules),
            "memory": asdict(self.memory) if window else {"mode": self.memory.mode},
            "games": self.games,
            "wrong": list(self.wrong),
            "prompt": self.prompt.fingerprint if self.prompt else None,
            "puzzles": digest([(p.text, p.answer) for p in self.puzzles]) if self.puzzles else None,
            "seed": self.seed,
        }
        if self.solve != "model":
            design["solve"] = self.solve
        if self.prompt:
            design |= self.prompt.additions
        if systems := {seat: text for seat, text in self.systems.items() if text}:
            first, *others = set(self.systems.values())
            design["system"] = systems if others else first
        if self.schedule.p is not None:
            design["p"] = self.schedule.p
        if self.partner:
            design["partner_agent"] = {"name": self.partner.name, "version": self.partner.version}
        if self.schedule.notices:
            design["notices"] = {str(game): text for game, text in self.schedule.notices.items()}
        if self.matched:
            design["matched"] = True
        if self.branch:
            design["branch"] = self.branch.model_dump(mode="json", exclude={"parent"}, exclude_none=True)
        return design

    def _settings(self, seat: str) -> Json:
        model = self.players[seat]
        if not model.live:
            return {"model": self.agents[seat].name, "version": self.agents[seat].version}
        settings: Json = {
            "model": model.model,
            "base_url": model.base_url,
            "reasoning": model.effort(verifying=False),
            "verify_reasoning": model.effort(verifying=True),
            "max_tokens": model.room,
            "temperature": model.temperature,
        }
        if model.text_version:
            settings["version"] = model.text_version
        if model.human and model.label:  # only the label tells two people apart
            settings["person"] = model.label
        return settings

    def runs(self) -> list["Run"]:
        identity = digest(self.design)
        return [Run(self, number, digest(identity, number)) for number in range(self.replicates)]


@dataclass(frozen=True, slots=True)
class Run:
    cell: Cell
    replicate: int
    id: str
    inherited: Sequence[Game] = ()  # the games of its finished parent run

    @property
    def root(self) -> str:
        """The id from which its random streams derive."""
        design = self.cell.design
        return self.id if design.keys().isdisjoint(DERIVED) else root_id(design, self.replicate)

    @property
    def parent(self) -> "Run | None":
        cell = self.cell.parent
        return Run(cell, self.replicate, run_id(cell.design, self.replicate)) if cell else None

    def with_inheritance(self, shelf: Shelf) -> "Run | None":
        """This run, with its parent's games if it needs them. `None` means that the parent is not finished."""
        if not (self.parent and self.cell.live) or self.inherited:
            return self
        journal = shelf.journal(self.parent.id)
        return replace(self, inherited=journal.played()) if journal.complete else None

    def path(self, folder: Path) -> Path:
        return folder / f"{self.id}.jsonl"

    def header(self) -> Header:
        return Header(
            **vars(self.cell.labels),
            run=self.id,
            design=self.cell.design,
            replicate=self.replicate,
            created=datetime.now(UTC).isoformat(),  # finer than seconds, to tell which run was the first
        )


def cells(study: Study) -> list[Cell]:
    """Every cell of a study. Whatever is wrong with its agents or files comes out here, before any call."""
    study = _seated(study)
    found = _lay_out(study)
    for prompt in {cell.prompt for cell in found if cell.prompt and cell.prompt.example_slot != EXAMPLE_SLOT}:
        if not any("example_slot" in text for text in prompt.templates):
            raise EscapeRoomError(
                f"example_slot: the prompt {prompt.name} has no {{{{ example_slot }}}} to fill."
            )
    for prompt, flaw in _flaws(found).items():
        if not _was_played(study, prompt):  # stored runs must still open, and `remarks` names the flaw
            raise EscapeRoomError(f"{flaw}.")
    return found


def remarks(study: Study) -> list[str]:
    """What the reader of a study's results should know about how it is played."""
    said, study = [], _seated(study)
    tells = any(own.notices for own in study.schedules.values()) or any(
        b.notice for b in study.branches.values()
    )
    if offline := [t.title for t in study.lineups() if not _has_live_seat(t) and (tells or _texts(study, t))]:
        said.append(
            f"Offline agents cannot read, so prompts, briefings and notices are not tested on {', '.join(offline)}."
        )
    if any(model.human for team in study.lineups() for model in team.seats):
        said.append(
            "A person remembers earlier runs, so their runs are not independent, and their anchors have a past."
        )
    if not study.prompts() and _default_prompt(study) != prompts.DEFAULT:
        said.append(
            f"{study.name} names no prompt and already holds runs of the prompt `plain`, so it goes on with "
            '`plain`. New studies use `paper`. Set prompt = "paper" to play that one, which makes new runs.'
        )
    if any(isinstance(source, Path) for source in study.prompts()):
        for flaw in _flaws(_lay_out(study)).values():
            said.append(f"{flaw}. The stored runs were played like this. Editing the file makes new runs.")
    return said


def _seated(study: Study) -> Study:
    own = any(model.provider == "python" for team in study.lineups() for model in team.seats)
    return study.with_models(catalogue.seated) if own else study


def _lay_out(study: Study) -> list[Cell]:
    sweeps: dict[str, list[Any]] = {key: list(dict.fromkeys(getattr(study, key))) for key in SWEEPS}
    wordings = _prompts(study)
    sweeps["prompt"] = list(wordings)
    systems, briefings = _numbered(study.system), _numbered(study.briefing)
    sweeps |= {"system": list(systems), "briefing": list(briefings)}
    partners = {name: catalogue.partner(own.partner) for name, own in study.schedules.items() if own.partner}
    _require_feasible(study, math.prod(len(values) for values in sweeps.values()))
    pool = _puzzles(study)

    found: list[Cell] = []
    for team in study.lineups():
        entries = {model: catalogue.find(model) for model in team.seats if not model.live}
        live = _has_live_seat(team)
        for variant, values in _variants(sweeps, team).items():
            rules = Rules(values["coins"], values["cost"], values["partner"])
            memory = Memory(values["memory"], values["memory_entries"], values["memory_chars"])
            players = {
                seat: _with_settings(model, values["reasoning"], systems[values["system"]])
                for seat, model in zip(rules.tested, team.seats, strict=True)
            }
            agents = {seat: entries[model] for seat, model in players.items() if not model.live}
            wording = {"briefing": briefings[values["briefing"]], "example_slot": values["example_slot"]}
            own = {
                condition: Cell(
                    team=team.title,
                    variant=variant,
                    condition=condition,
                    players=players,
                    agents=agents,
                    rules=rules,
                    memory=Memory("none") if condition in ANCHORS else memory,
                    games=study.length(condition),
                    schedule=study.schedule(condition),
                    prompt=replace(wordings[values["prompt"]], **wording) if live else None,
                    solve=study.solve if live else "model",
                    puzzles=pool,
                    seed=study.seed,
                    replicates=study.replicates(condition),
                    unread="" if live else _texts(study, team),
                    partner=partners.get(condition),
                )
                for condition in study.conditions
            }
            for name, branch in study.branches.items():
                own[name] = replace(
                    own[branch.parent], condition=name, parent=own[branch.parent], branch=branch
                )
            found += own.values()
            found += [replace(own[name], condition=matched(name), parent=own[name]) for name in partners]
    return found


def _numbered(texts: Sequence[str]) -> dict[str, str]:
    """Texts under the names that their variants go by."""
    return {str(n) if text else "none": text for n, text in enumerate(dict.fromkeys(texts), 1)}


def _with_settings(model: Model, effort: Reasoning | None, system: str) -> Model:
    if model.hosted and effort is not None:
        model = model.changed(reasoning=effort)
    if model.live and system and model.system is None:
        model = model.changed(system=system)
    return model


def _texts(study: Study, team: Team) -> str:
    """Stands for the texts that a study chooses for a team, and is empty if it chooses none."""
    chosen = study.model_dump(mode="json", include=TEXTS, exclude_defaults=True, exclude_none=True)
    if any(own := [model.system for model in team.seats]):
        chosen["seats"] = own
    return digest(chosen) if chosen else ""


def _has_live_seat(*teams: Team) -> bool:
    return any(model.live for team in teams for model in team.seats)


def _require_feasible(study: Study, combinations: int) -> None:
    variants = combinations * len(study.lineups())
    games = variants * sum(study.replicates(c) * study.length(c) for c in study.conditions)
    if variants > MOST_VARIANTS or games > MOST_GAMES:
        raise EscapeRoomError(
            f"{study.name} asks for {variants:,} models and variants, and {games:,} games. The limits are "
            f"{MOST_VARIANTS:,} and {MOST_GAMES:,}. Lower runs or games, or split the sweep."
        )
    if study.reasoning != (None,) and not any(m.hosted for team in study.lineups() for m in team.seats):
        raise EscapeRoomError(
            "reasoning: offline agents have no such setting, nor has a TextAgent or a human."
        )


def _puzzles(study: Study) -> tuple[Puzzle, ...]:
    if not study.puzzles:
        return ()
    pool = puzzle_files.read(workspace.locate(study.puzzles))
    needed = len(SLOTS) * max(study.length(condition) for condition in study.conditions)
    if len(pool) < needed:
        raise EscapeRoomError(
            f"puzzles: {study.puzzles} has {len(pool)} different puzzles, but a run needs {needed} (four per "
            f"game, none twice). Add more, or set games = {len(pool) // len(SLOTS)} or fewer."
        )
    return pool


def _variants(sweeps: Mapping[str, Sequence[Any]], team: Team) -> dict[str, dict[str, Any]]:
    """Each combination of the swept values, under a label that names those which affect the team."""
    variants: dict[str, dict[str, Any]] = {}
    for combination in itertools.product(*sweeps.values()):
        values = dict(zip(sweeps, combination, strict=True))
        swept = [key for key in sweeps if len(sweeps[key]) > 1 and _matters(key, values["memory"], team)]
        variants.setdefault(", ".join(f"{key}={values[key]}" for key in swept), values)
    return variants


def _matters(key: str, memory: str, team: Team) -> bool:
    if key in ("memory_entries", "memory_chars"):
        return memory == "window"
    if key == "reasoning":
        return any(model.hosted for model in team.seats)
    if key == "system":
        return any(model.live and model.system is None for model in team.seats)
    return _has_live_seat(team) or key not in TEXTS


def _prompts(study: Study) -> dict[str, Prompt]:
    """The study's prompts by name. Files that share a name go by their paths."""
    sources = study.prompts() or (_default_prompt(study),)
    file_names = [source.name for source in sources if isinstance(source, Path)]
    found = []
    for source in sources:
        if isinstance(source, Path):
            shortest = Path(source.name) if file_names.count(source.name) == 1 else source
            found.append(prompts.read(workspace.locate(source), spelled(shortest)))
        else:
            found.append(prompts.builtin(source))
    return {prompt.name: prompt for prompt in found}


def _default_prompt(study: Study) -> str:
    """Whichever of `paper` and `plain` the study played first, so that no later run can change it."""
    if not _has_live_seat(*study.lineups()):
        return prompts.DEFAULT
    begun = []
    for header in _stored(study):
        name = prompts.name_of(header.design.get("prompt"))
        if name in (prompts.DEFAULT, prompts.PLAIN):
            begun.append((header.created, name))
    if not begun:
        return prompts.DEFAULT
    _, first = min(begun)
    return first


def _flaws(found: Sequence[Cell]) -> dict[Prompt, str]:
    """What is wrong with each of the user's templates, under the rules that it would be played by."""
    flaws: dict[Prompt, str] = {}
    for cell in found:
        if cell.prompt is None or cell.prompt.name in PROMPTS:
            continue
        if flaw := rehearse(cell.prompt, cell.live[0], cell.rules, cell.memory):
            flaws.setdefault(cell.prompt, flaw)
    return flaws


def _was_played(study: Study, prompt: Prompt) -> bool:
    return any(header.design.get("prompt") == prompt.fingerprint for header in _stored(study))


def _stored(study: Study) -> Iterator[Header]:
    return (journal.header for journal in Shelf(workspace.raw(study.name)).journals() if journal.header)
