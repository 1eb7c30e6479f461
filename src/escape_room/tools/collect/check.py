"""Try a model and its server on a tiny study and a full memory, before a real study is paid for."""

import asyncio
import secrets
import sys
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ...llm import Query, ask
from ...match import Table
from ...text import prompts
from ...text.readings import Reading, Stop
from ..money.ledger import Ledger, Suspended
from ..store import workspace
from ..store.folder import RunFolder
from ..store.format import Call
from ..store.journal import Journal
from ..study import layout
from ..study.description import Study
from ..study.models import Model
from . import rehearsal, runner
from .client import ModelClient
from .limiter import Limiter
from .progress import Progress
from .seat_client import SeatClient
from .unreadable_replies import diagnosis

MOST_CALLS = 30
GAMES = 3  # without memory, as far as the calls last
RETRIES = 3
FIRST_REPLY = 120  # seconds that a server gets for one small sum
REPLY_LENGTH = 1500  # characters. Enough to make a prompt a tenth longer, which is what shows a cut


class _Strict(SeatClient):
    """Ends the check at the first lost decision. Among so few, that is more than a study allows."""

    async def respond(self, query: Query) -> tuple[str, Stop]:
        """A sum is not asked again, so that a game fits in the calls whatever the model makes of sums."""
        if query.key.attempt and not query.view:
            return "", "end"
        return await super().respond(query)

    def settled(self, query: Query, reading: Reading) -> None:
        if reading.flag and query.view:
            raise self.client.stop(f"a decision got no usable reply. {diagnosis(self.bought[query.key])}")


@dataclass
class Probe:
    """Tries a model, and keeps what came of it. `study` has an anchor to play, and a run to take a full memory from."""

    model: Model
    study: Study
    ledger: Ledger
    folder: Path
    failure: str = ""
    longest: Call | None = None  # the answer to the longest prompt
    counted: bool = False  # whether the server's count of tokens grew with the prompt

    async def run(self) -> None:
        """Play until the games or the calls run out, or something fails."""
        self.client = ModelClient(
            self.model,
            retries=RETRIES,
            timeout=self.study.timeout,
            limiter=Limiter(1),
            ledger=self.ledger,
            progress=Progress(),
            verifies=True,
        )
        playing = asyncio.create_task(self._play())
        try:
            await asyncio.wait([playing], timeout=FIRST_REPLY)
            if not (playing.done() or self.client.progress.calls):
                raise self.client.stop(f"a small sum got no answer in {FIRST_REPLY} seconds")
            await playing
        except Suspended as reason:
            if reason.cause or not self.longest:  # else a cap has only cut a later game short
                self.failure = str(reason)
        finally:
            await self.client.provider.close()

    async def _play(self) -> None:
        """The full memory follows the first game, whose prompts show how many tokens a long one should have."""
        anchor, smooth = layout.cells(self.study)
        for run in anchor.runs():
            journal = self._begin(run)
            table = Table(run.match(partial(_Strict, self.client, journal)))
            await table.play()
            journal.append(*table.games)
            if not self.longest:
                await self._try_full_memory(smooth.runs()[0])

    async def _try_full_memory(self, run: layout.Run) -> None:
        """Ask for a move, and again with a longer prompt, since some servers drop a prompt's start to fit a reply."""
        query = max(rehearsal.queries(run), key=lambda query: len(query.prompt))
        seat = _Strict(self.client, self._begin(run), query.key.seat)
        assert run.cell.prompt
        try:
            await ask(seat, query, run.cell.prompt)
            (full,) = seat.bought.values()
            self.longest = await seat.reply(replace(query, prompt=query.prompt[:REPLY_LENGTH] + query.prompt))
        except Suspended as reason:
            raise Suspended(f"with a full memory, {reason}") from None
        self.counted = (full.input_tokens or 0) < (self.longest.input_tokens or 0)

    def _begin(self, run: layout.Run) -> Journal:
        journal = RunFolder(self.folder).journal(run.id)
        journal.append(run.header())
        return journal


def check(model: Model, prompt: str | None, limits: runner.Limits) -> Probe:
    """Try a live model. Each check has a new folder outside every study's, so no reply is reused."""
    workspace.load_env()
    study = Study(
        name="check",
        models=model,
        conditions=["anchor", "smooth"],
        anchor_games=GAMES,
        prompt=prompt or prompts.DEFAULT,
    )
    anchor, _ = layout.cells(study)
    rehearsal.template_flaws(study, [anchor])
    runner.require_consent(anchor.runs(), limits)
    folder = workspace.root() / f"data/checks/{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(4)}"
    folder.mkdir(parents=True)
    calls = MOST_CALLS if limits.max_calls is None else min(MOST_CALLS, limits.max_calls)
    # Our own cap on calls is no consent to pay, should a free server turn out to charge.
    budget = 0 if limits.budget is None and limits.max_calls is None else limits.budget
    probe = Probe(anchor.live[0], study, Ledger(budget, calls), folder)
    print(f"Checking {model.title}, one call at a time.", file=sys.stderr)
    asyncio.run(probe.run())
    return probe
