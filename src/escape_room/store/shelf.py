"""A study's folder of journals."""

from collections.abc import Iterator
from pathlib import Path

from .journal import Journal


class Shelf:
    """Every reader of a folder goes through here, so that all agree on which runs it holds."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.problems: list[str] = []  # what is wrong with the files that were read so far

    def journal(self, run: str) -> Journal:
        """A run's journal, which is empty if the run was never begun."""
        return Journal.read(self.folder / f"{run}.jsonl")

    def journals(self) -> Iterator[Journal]:
        """Every run in the folder, once."""
        for path in sorted(self.folder.glob("*.jsonl")):
            if (journal := Journal.read(path)).header:
                yield journal
