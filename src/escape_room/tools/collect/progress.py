"""Count what a collection has done so far, and display it in a terminal, a log or a notebook."""

import io
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

from tqdm import tqdm

from ...errors import printable
from ..money.ledger import Ledger
from ..study.layout import Run

LOG_INTERVAL = 10  # seconds between lines, where the display cannot be redrawn
_FORMAT = "{desc}: {percentage:3.0f}%|{bar:15}| {remaining} left{postfix}"


@dataclass
class Progress:
    """The counts and messages of a collection. The thread that plays writes them, and another displays them."""

    games: dict[str, int] = field(default_factory=dict)  # the finished ones, by run
    runs: int = 0
    calls: int = 0
    retries: int = 0
    waiting: int = 0  # calls that will be tried again
    batches: int = 0
    batched: int = 0  # calls in the batches that have not ended
    messages: dict[str, None] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def notice(self, message: str) -> None:
        """Have a message displayed, once and as plain text."""
        self.messages.setdefault(printable(message))

    def problem(self, message: str) -> None:
        """Have a message displayed, and keep it for the results."""
        self.notice(message)
        self.problems.append(printable(message))

    def retry(self, message: str) -> None:
        """Count a retry."""
        self.retries += 1
        if not self.calls and self.retries == 1:  # else a wrong address would look like a slow model
            self.notice(f"{message}; trying again")

    def add(self, other: "Progress") -> None:
        """Take in what a Dask worker has done."""
        self.games |= other.games
        self.runs += other.runs
        self.calls += other.calls
        self.retries += other.retries
        self.messages |= other.messages
        self.problems += other.problems


class Display:
    """Show the progress of `runs` as a bar, or as a line every few seconds where a bar cannot be redrawn."""

    def __init__(
        self, title: str, progress: Progress, ledger: Ledger, runs: Sequence[Run], quiet: bool
    ) -> None:
        self.progress = progress
        self.ledger = ledger
        self.runs = len(runs)
        self.live = any(run.cell.live for run in runs)
        self.quiet = quiet or not runs or any(run.cell.human for run in runs)  # a bar would cut the questions
        self.said = 0  # messages
        self.redraws = sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")
        self.bar = tqdm(
            desc=title,
            total=sum(run.cell.design.games for run in runs),
            disable=self.quiet,
            # A log gets the bar as whole lines, from `update`.
            file=sys.stderr if self.redraws else io.StringIO(),
            postfix=self._counts(),
            bar_format=_FORMAT,
            mininterval=0.2 if self.redraws else LOG_INTERVAL,
            miniters=0,
            smoothing=0.05,
        )

    def _counts(self) -> str:
        progress = self.progress
        ledger = self.ledger
        text = f"{progress.runs:,}/{self.runs:,} runs"
        if self.live:
            known = ledger.dollars - ledger.possible
            text += f", {progress.calls:,} calls, {progress.retries:,} retries, ${known:z,.2f}"
        if ledger.possible >= 0.005:
            text += f" and possibly ${ledger.possible:,.2f} more"
        if progress.batches:
            text += f", batch {progress.batches:,}"
        if progress.batched:
            text += f" with {progress.batched:,} calls pending"
        if progress.waiting:
            text += f", {progress.waiting:,} calls waiting to try again"
        return text

    def update(self, last: bool = False) -> None:
        """Show the new messages and the counts."""
        if self.quiet:
            return
        for message in list(self.progress.messages)[self.said :]:
            self.said += 1
            self.bar.write(message, file=sys.stderr)
        played = sum(self.progress.games.copy().values())  # a copy, since the other thread may add a run
        self.bar.set_postfix_str(self._counts(), refresh=False)
        due = self.bar.update(played - self.bar.n)
        if (due or last) and not self.redraws:
            print(self.bar, file=sys.stderr, flush=True)

    def close(self) -> None:
        """Show the final counts."""
        self.update(last=True)
        self.bar.close()
