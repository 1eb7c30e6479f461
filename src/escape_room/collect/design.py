"""A study laid out as cells and runs, each with an identity made of all that shapes it."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ..agents import catalogue, prompts
from ..errors import EscapeRoomError
from ..game.memory import Memory
from ..game.rules import SLOTS, Puzzle, Rules
from ..store import workspace
from ..store.records import Header, Json, Labels, Occupant, Source
from ..store.seeds import digest
from ..study import puzzle_files
from ..study.description import ANCHORS, Study, Team
from ..study.players import Model

MOST_GAMES = 2_000_000
MOST_VARIANTS = 1000
SWEEPS = ("coins", "cost", "partner", "memory", "memory_entries", "memory_chars", "reasoning")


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
    wrong: tuple[int, ...]
    template: str
    puzzles: tuple[Puzzle, ...]
    seed: int
    replicates: int

    @property
    def model(self) -> str:
        return f"{self.team} [{self.variant}]" if self.variant else self.team

    @cached_property
    def live(self) -> list[Model]:
        return [model for model in self.players.values() if model.live]

    @cached_property
    def labels(self) -> Labels:
        return Labels(
            model=self.model,
            team=self.team,
            variant=self.variant,
            condition=self.condition,
            anchor=self.condition in ANCHORS,
            source=Source.SIMULATED if self.agents else Source.LIVE,
            seats={seat: Occupant(model.title, model.source) for seat, model in self.players.items()},
        )

    @cached_property
    def design(self) -> Json:
        """What shapes a run. Stored runs are found by its hash, so new keys must default to absent."""
        window = self.memory.mode == "window"
        return {
            "players": {seat: self._settings(seat) for seat in self.players},
            "rules": asdict(self.rules),
            "memory": asdict(self.memory) if window else {"mode": self.memory.mode},
            "games": self.games,
            "wrong": list(self.wrong),
            "prompt": prompts.fingerprint(self.template) if self.live else None,
            "puzzles": digest([(p.text, p.answer) for p in self.puzzles]) if self.puzzles else None,
            "seed": self.seed,
        }

    def _settings(self, seat: str) -> Json:
        model = self.players[seat]
        if not model.live:
            return {"model": self.agents[seat].name, "version": self.agents[seat].version}
        return {
            "model": model.model,
            "base_url": model.base_url,
            "reasoning": model.effort(verifying=False),
            "verify_reasoning": model.effort(verifying=True),
            "max_tokens": model.room,
            "temperature": model.temperature,
        }

    def runs(self) -> list["Run"]:
        identity = digest(self.design)
        return [Run(self, number, digest(identity, number)) for number in range(self.replicates)]


@dataclass(frozen=True, slots=True)
class Run:
    cell: Cell
    replicate: int
    id: str

    def path(self, folder: Path) -> Path:
        return folder / f"{self.id}.jsonl"

    def header(self) -> Header:
        return Header(
            **vars(self.cell.labels), run=self.id, design=self.cell.design, replicate=self.replicate
        )


def cells(study: Study) -> list[Cell]:
    """Every cell of a study. Whatever is wrong with its agents or files comes out here, before any call."""
    variants = math.prod(len(set(getattr(study, key))) for key in SWEEPS) * len(study.lineups())
    games = variants * sum(study.replicates(c) * study.schedule(c)[0] for c in study.conditions)
    if variants > MOST_VARIANTS or games > MOST_GAMES:
        raise EscapeRoomError(
            f"{study.name} asks for {variants:,} models and variants, and {games:,} games. The limits are "
            f"{MOST_VARIANTS:,} and {MOST_GAMES:,}. Lower runs or games, or split the sweep."
        )
    if study.reasoning != (None,) and not any(m.live for team in study.lineups() for m in team.seats):
        raise EscapeRoomError("reasoning: offline agents have no such setting.")
    template = prompts.read(workspace.locate(study.prompt)) if study.prompt else ""
    pool = puzzle_files.read_csv(workspace.locate(study.puzzles)) if study.puzzles else ()
    needed = len(SLOTS) * max(study.schedule(condition)[0] for condition in study.conditions)
    if pool and len(pool) < needed:
        raise EscapeRoomError(
            f"puzzles: {study.puzzles} has {len(pool)} different puzzles, but a run needs {needed} (four per "
            f"game, none twice). Add more, or set games = {len(pool) // len(SLOTS)} or fewer."
        )

    found = []
    for team in study.lineups():
        entries = {model: catalogue.find(model) for model in team.seats if not model.live}
        for variant, values in _variants(study, team).items():
            rules = Rules(values["coins"], values["cost"], values["partner"])
            memory = Memory(values["memory"], values["memory_entries"], values["memory_chars"])
            effort = values["reasoning"]
            players = {
                seat: model.changed(reasoning=effort) if model.live and effort is not None else model
                for seat, model in zip(rules.tested, team.seats, strict=True)
            }
            agents = {seat: entries[model] for seat, model in players.items() if not model.live}
            for condition in study.conditions:
                length, wrong = study.schedule(condition)
                found.append(
                    Cell(
                        team.title,
                        variant,
                        condition,
                        players,
                        agents,
                        rules,
                        Memory("none") if condition in ANCHORS else memory,
                        length,
                        wrong,
                        template,
                        pool,
                        study.seed,
                        study.replicates(condition),
                    )
                )
    return found


def _variants(study: Study, team: Team) -> dict[str, dict[str, Any]]:
    """Each combination of the swept values, under a label that names those which affect this team."""
    variants: dict[str, dict[str, Any]] = {}
    for combination in itertools.product(*(dict.fromkeys(getattr(study, key)) for key in SWEEPS)):
        values = dict(zip(SWEEPS, combination, strict=True))
        variants.setdefault(", ".join(_swept(study, team, values)), values)
    return variants


def _swept(study: Study, team: Team, values: dict[str, Any]) -> Iterator[str]:
    for key, value in values.items():
        no_window = key.startswith("memory_") and values["memory"] != "window"
        no_model = key == "reasoning" and not any(model.live for model in team.seats)
        if len(set(getattr(study, key))) > 1 and not no_window and not no_model:
            yield f"{key}={value}"
