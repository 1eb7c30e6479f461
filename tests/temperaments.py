"""Made-up models for the loopback server, whose runs differ in cost, and pilots drawn from their studies."""

import math
import random
import re
import shutil
import zlib
from dataclasses import dataclass

from loopback import Say, play

import escape_room as er
from escape_room.tools.store import workspace
from escape_room.tools.store.folder import RunFolder
from escape_room.tools.study import layout


@dataclass(frozen=True)
class Temperament:
    """A seat turns out wary or calm at its first move, says so in each reply, and so remembers it."""

    wary_seats: float = 0.3
    checking: tuple[float, float] = (0.15, 0.9)  # the chance of a check, when calm and when wary
    thinking: float = 600  # the median tokens per decision
    tail: float = 0.6  # the standard deviation of their logarithm
    words: int = 120

    @classmethod
    def drawn(cls, seed):
        rng = random.Random(seed)
        checking = (rng.uniform(0, 0.6), rng.uniform(0.7, 1))
        thinking = math.exp(rng.uniform(math.log(50), math.log(2500)))
        return cls(rng.uniform(0, 0.8), checking, thinking, rng.uniform(0.2, 1), rng.randint(30, 250))

    def script(self, call):
        if not call.deciding:
            return Say(play(call.prompt))
        rng = random.Random(zlib.crc32(call.prompt.encode()))
        said = re.search(r"I am (wary|calm)", call.prompt)
        wary = said[1] == "wary" if said else rng.random() < self.wary_seats
        slots = re.findall(r"^(Q\d): (.*)$", call.prompt, re.M)
        unchecked = [slot for slot, labels in slots if len(labels) == 4]
        if unchecked and "cannot afford" not in call.prompt and rng.random() < self.checking[wary]:
            action = f"Verify: {rng.choice(unchecked)}"
        else:
            action = "Volunteer: " + ", ".join(labels.split(", ")[-1] for _, labels in slots)
        return Say(
            f"DECISION: {action}\nREASONING: I am {'wary' if wary else 'calm'}." + " word" * self.words
        )

    def lengths(self, call):
        rng = random.Random(zlib.crc32(call.prompt.encode()) + 1)
        thinking = min(12_000, self.thinking * rng.lognormvariate(0, self.tail))
        return (self.words, round(thinking)) if call.deciding else (3, round(thinking / 15))


def piloted(study, seed):
    """For a finished study: the estimate after a random tenth of each cell, and what that tenth cost."""
    rng, pilot, paid = random.Random(seed), study.changed(name="piloted"), 0
    folder = workspace.raw(pilot.name)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    whole = RunFolder(workspace.raw(study.name))
    for cell in layout.cells(study):
        for run in rng.sample(cell.runs(), math.ceil(cell.replicates / 10)):
            journal = whole.journal(run.id)
            shutil.copy(journal.path, folder)
            paid += sum(place.call.usd for place in journal.answered)
    home = workspace.raw(study.name)
    away = home.rename(workspace.root() / "away")  # or the estimate would read it, to offer its runs
    try:
        (row,) = er.estimate(pilot).rows
    finally:
        away.rename(home)
    return row, paid
