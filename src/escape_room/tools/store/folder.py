"""Find and read the journals in a study's folder."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ...records import Key
from .format import Call, Header, Queued
from .journal import Journal, read_header
from .spending import uncollected
from .workspace import shown

_RUN_ID = re.compile(r"([0-9a-f]{16})(\.reused)?")


class Status(NamedTuple):
    """What collecting needs to know of a journal. It is small enough to keep for every run."""

    complete: bool
    damaged: bool
    begun: bool  # whether it has sent a call
    hosts: set[tuple[str, str | None]]  # each seat with each host that answered it, or holds its batch
    revision: int
    probes: frozenset[Key]  # the private questions that are settled

    @classmethod
    def of(cls, journal: Journal) -> "Status":
        """Return a journal's status."""
        calls: list[Call | Queued] = [each for each in journal.traffic if isinstance(each, Call)]
        if not journal.complete:
            calls += uncollected(journal.traffic).values()
        return cls(
            complete=journal.complete,
            damaged=bool(journal.damage),
            begun=bool(journal.traffic),
            hosts={(each.key.seat, each.host) for each in calls},
            revision=journal.header.revision if journal.header else 0,
            probes=journal.settled,
        )


_UNBEGUN = Status.of(Journal(Path()))


class RunFolder:
    """A folder of journals. Every reader goes through here, so that all agree on which runs it holds."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.problems: list[str] = []  # what is wrong with the files that were read so far
        self._statuses: dict[str, Status] = {}

    def status(self, run: str) -> Status:
        """Return a run's status, as it was when its journal was last read."""
        if run not in self.files:
            return _UNBEGUN
        if run not in self._statuses:
            self.journal(run)
        return self._statuses[run]

    def refresh(self) -> None:
        """Forget what was read, since the files may have changed."""
        self._statuses.clear()
        vars(self).pop("files", None)

    def journal(self, run: str) -> Journal:
        """Read a run's journal, which is empty if the run was never begun. Of several copies, the longest."""
        paths = self.files.get(run) or [self.folder / f"{run}.jsonl"]
        found = [Journal.read(path, run) for path in paths]
        longest, *others = sorted(found, key=lambda each: -len(each.games) - len(each.traffic))
        damage = [each.damage for each in found if each.damage]
        for other in others:
            pair = f"{shown(other.path)} and {longest.path.name}"
            if not _merge(longest, other) and not damage:
                damage.append(
                    f"{pair} are different plays of one run, so neither is used. "
                    "Move one of them out of the folder"
                )
            if not damage:
                self._report(f"{pair} are copies of one run, which counts once. The first can be removed")
        for message in damage or self._stale(longest):
            longest.condemn(message)
            self._report(message)
        self._statuses[run] = Status.of(longest)
        return longest

    def journals(self) -> Iterator[Journal]:
        """Read every run in the folder, once."""
        for run in sorted(self.files):
            if (journal := self.journal(run)).header:
                yield journal

    def headers(self) -> Iterator[Header]:
        """Read the header of every run. The rest of each file is not read."""
        return filter(None, (read_header(paths[0]) for paths in self.files.values()))

    @cached_property
    def files(self) -> dict[str, list[Path]]:
        """The files of each run, the one with the run's own name first."""
        files: dict[str, list[Path]] = {}
        for path in sorted(self.folder.glob("*.jsonl"), key=lambda path: (len(path.name), path.name)):
            if named := _RUN_ID.fullmatch(path.stem):
                files.setdefault(named[1], []).append(path)
            elif header := Journal.read(path).header:
                files.setdefault(header.run, []).append(path)
            else:
                self._report(f"{shown(path)} is not a journal, and is left out. Move it out of the folder")
        return files

    def _stale(self, journal: Journal) -> Iterator[str]:
        """Say so if this is a branch or a control of another play of its parent than the one in the folder.

        The games themselves tell, so a control whose parent failed just as often the second time is still sound.
        """
        header = journal.header
        if not (header and journal.games and header.design.keys() & {"branch", "matched"}):
            return
        design = journal.design
        replicate = header.replicate or 0
        if design.control and design.control.live_seats:  # offline runs repeat
            parent = self.journal(design.control.run_id(replicate))
            if parent.complete and not design.follows(replicate, journal.played(), parent.played()):
                yield (
                    f"{shown(journal.path)} ({header.condition}) is stale, so it is neither used nor played on: it "
                    f"derives from another play of {parent.path.name}. Put that play back, or move the stale file "
                    "to another folder, where er.load still opens it, to have its run played anew"
                )

    def _report(self, problem: str) -> None:
        if problem not in self.problems:
            self.problems.append(problem)


def _merge(longest: Journal, other: Journal) -> bool:
    """Whether `other` is an earlier state of `longest`. Calls that only it holds were paid, so they are added."""
    earlier = other.traffic == longest.traffic[: len(other.traffic)]
    if not earlier:  # two plays can begin with the same calls, so all of both may have been paid
        longest.traffic += other.traffic
    return earlier and all(longest.games.get(number) == game for number, game in other.games.items())
