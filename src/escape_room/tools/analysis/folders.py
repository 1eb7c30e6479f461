"""Read a folder of journals that no study describes, and label its runs so that different designs never pool."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

from ...errors import EscapeRoomError
from ...game import Rules
from ...records import digest
from ...text import prompts
from ..store.design import Design
from ..store.folder import RunFolder
from ..store.format import Header, Json, Source
from ..study.models import SNAPSHOTS
from .frames import Recorded

Traits = dict[str, str]
_PAPER_ORDER = {model.partition(":")[2]: place for place, model in enumerate(SNAPSHOTS)}
_LONGEST_VALUE = 30
_OF_THE_CONDITION = ("p", "partner_agent", "branch", "matched", "silent", "notices", "others_wrong")


def stored(folder: RunFolder) -> list[Recorded]:
    """Return every run, the paper's models first. Runs added to imported ones count as a study of their own."""
    journals = {}
    headers = []
    for journal in folder.journals():
        if journal.header:
            journals[journal.header.run] = journal
            headers.append(journal.header)
    if not headers:
        raise EscapeRoomError(" ".join([f"{folder.folder} holds no journal.", *folder.problems]))
    teams: dict[tuple[bool, str], list[Header]] = defaultdict(list)
    for header in sorted(headers, key=_order):
        teams[header.source == Source.PUBLISHED, header.team].append(header)

    imported = any(published for published, _ in teams)
    runs = []
    for (published, _), own in teams.items():
        study = f"{folder.folder.name}, added" if imported and not published else folder.folder.name
        for header in _variants(own):
            design = Design.from_json(header.design)
            runs.append(
                Recorded.of(journals[header.run], study, header, header.run, header.replicate, design)
            )
    return runs


def _order(header: Header) -> tuple[object, ...]:
    model = (header.source != Source.PUBLISHED, _PAPER_ORDER.get(header.team, math.inf), header.model)
    return (*model, header.condition, header.started or "", header.replicate or 0, header.run)


def _variants(headers: Sequence[Header]) -> Iterator[Header]:
    """One team's runs, each under the labels of every variant that it fits. An anchor fits any memory."""
    lengths = defaultdict(set)
    schedules = defaultdict(set)
    for header in headers:
        if header.source != Source.PUBLISHED:  # the author's runs of one cell differ in length
            lengths[header.condition].add(header.games)
            schedules[header.condition].add(_schedule(header))
    by_length = any(len(each) > 1 for each in lengths.values())
    traits = [_traits(header, by_length) for header in headers]

    variants: list[Traits] = []
    for own in sorted(traits, key=len, reverse=True):
        if not any(own.items() <= variant.items() for variant in variants):
            variants.append(own)
    keys = dict.fromkeys(key for variant in variants for key in variant)
    differing = [key for key in keys if len({variant.get(key) for variant in variants}) > 1]
    for variant in variants:
        label = ", ".join(f"{key}={variant[key]}" for key in differing if variant.get(key))
        for header, own in zip(headers, traits, strict=True):
            if own.items() <= variant.items():
                condition = header.condition
                if len(schedules[condition]) > 1:
                    condition += f" ({_schedule(header)})"
                model = f"{header.team} [{label}]" if label else header.team
                prompt = header.prompt or _prompt(header, "a template of its own")
                yield replace(header, model=model, variant=label, condition=condition, prompt=prompt)


def _traits(header: Header, by_length: bool) -> Traits:
    """What shapes a run besides its schedule, under the names that a study file would use."""
    design = {key: value for key, value in header.design.items() if key not in _OF_THE_CONDITION}
    players = design.pop("players")
    memory = design.pop("memory")
    plain: Json = {"source": header.source, **asdict(Rules(**design.pop("rules")))}
    if not header.anchor:
        plain |= {"memory": memory["mode"]} | {f"memory_{k}": memory.get(k) for k in ("entries", "chars")}
        plain["games"] = header.games if by_length else None
    for key in dict.fromkeys(key for settings in players.values() for key in settings):
        values = [str(settings.get(key)) for settings in players.values()]
        plain[key] = values[0] if len(set(values)) == 1 else "+".join(values)
    plain |= {key: design[key] for key in design if key in ("prompt", "puzzles", "seed")}
    if fingerprint := design.get("prompt"):
        plain["prompt"] = _prompt(header, fingerprint[:6])
    # Keys that are absent at their default must still tell runs apart, so together they are one trait.
    optional = sorted(design.keys() - {"games", "wrong", "prompt", "puzzles", "seed"})
    plain["with"] = " ".join(f"{key} {_short(design[key])}" for key in optional)
    return {key: _short(value) for key, value in plain.items()}


def _schedule(header: Header) -> str:
    """What tells two conditions of one name apart."""
    if more := {key: header.design[key] for key in _OF_THE_CONDITION if key in header.design}:
        return digest(header.design["wrong"], more)[:6]
    return f"wrong in {'+'.join(map(str, header.design['wrong'])) or 'none'}"


def _short(value: object) -> str:
    text = "" if value is None else str(value)
    return text if len(text) <= _LONGEST_VALUE else digest(text)[:6]


def _prompt(header: Header, unnamed: str) -> str | None:
    fingerprint = header.design.get("prompt")
    return fingerprint and (prompts.name_of(fingerprint) or unnamed)
