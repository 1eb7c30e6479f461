"""What has been done so far, and its display in a terminal, a log or a notebook."""

import sys
from dataclasses import dataclass, field

from tqdm import tqdm


@dataclass
class Tally:
    """Written by the thread that plays, and read by the one that displays."""

    games: int = 0
    runs: int = 0
    calls: int = 0
    retries: int = 0
    dollars: float = 0
    messages: dict[str, None] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def notice(self, message: str) -> None:
        self.messages.setdefault("".join(c if c.isprintable() else " " for c in message))

    def problem(self, message: str) -> None:
        self.notice(message)
        if message not in self.problems:
            self.problems.append(message)

    def retry(self, message: str) -> None:
        self.retries += 1
        if not self.calls and self.retries == 1:  # else a wrong address would look like a slow model
            self.notice(f"{message}; trying again")


class Display:
    def __init__(self, title: str, tally: Tally, runs: int, games: int, live: bool, quiet: bool) -> None:
        self.tally, self.runs, self.live, self.said = tally, runs, live, 0
        redraws = sys.stderr.isatty() or "ipykernel" in sys.modules
        self.bar = tqdm(
            desc=title,
            total=games,
            disable=quiet,
            mininterval=0.2 if redraws else 10,
            miniters=0,
            smoothing=0.05,
            bar_format="{desc}: {percentage:3.0f}%|{bar:15}| {remaining} left{postfix}",
            postfix=self._counts(),
        )

    def _counts(self) -> str:
        tally = self.tally
        paid = (
            f", {tally.calls:,} calls, {tally.retries:,} retries, ${tally.dollars:,.2f}" if self.live else ""
        )
        return f"{tally.runs:,}/{self.runs:,} runs{paid}"

    def update(self) -> None:
        for message in list(self.tally.messages)[self.said :]:
            self.said += 1
            if not self.bar.disable:
                self.bar.write(message, file=sys.stderr)
        self.bar.set_postfix_str(self._counts(), refresh=False)
        self.bar.update(self.tally.games - self.bar.n)

    def close(self) -> None:
        self.update()
        self.bar.close()
