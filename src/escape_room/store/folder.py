"""A study's folder of journals."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from .format import Header
from .journal import Journal, read_header
from .workspace import shown

_RUN_ID = re.compile(r"([0-9a-f]{16})(\.reused)?")


class RunFolder:
    """Every reader of a folder goes through here, so that all agree on which runs it holds."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.problems: list[str] = []  # what is wrong with the files that were read so far

    def journal(self, run: str) -> Journal:
        """A run's journal, which is empty if the run was never begun. Of several copies, the longest."""
        paths = self.files.get(run) or [self.folder / f"{run}.jsonl"]
        found = [Journal.read(path, run) for path in paths]
        longest, *others = sorted(found, key=lambda each: -len(each.games) - len(each.traffic))
        damage = [each.damage for each in found if each.damage]
        for other in others:
            pair = f"{shown(other.path)} and {longest.path.name}"
            if not _merge(longest, other) and not damage:
                damage.append(
                    f"{pair} are different plays of one run, so neither is used. Move one of them out of the folder"
                )
            if not damage:
                self._report(f"{pair} are copies of one run, which counts once. The first can be removed")
        for message in damage:
            longest.condemn(message)
            self._report(message)
        return longest

    def journals(self) -> Iterator[Journal]:
        """Every run in the folder, once."""
        for run in sorted(self.files):
            if (journal := self.journal(run)).header:
                yield journal

    def headers(self) -> Iterator[Header]:
        """The header of every run. The rest of each file is not read."""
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

    def _report(self, problem: str) -> None:
        if problem not in self.problems:
            self.problems.append(problem)


def _merge(longest: Journal, other: Journal) -> bool:
    """Whether `other` is an earlier state of `longest`. Calls that only it holds were paid, so they are added."""
    shared = 0
    for ours, theirs in zip(longest.traffic, other.traffic, strict=False):
        if ours != theirs:
            break
        shared += 1
    if shared < len(other.traffic):
        shared = 0  # two plays can begin with the same calls, so all of both may have been paid
    longest.traffic += other.traffic[shared:]
    return shared == len(other.traffic) and all(longest.games.get(n) == g for n, g in other.games.items())
