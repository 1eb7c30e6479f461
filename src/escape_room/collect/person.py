"""Let a person answer as a provider, with one screen for each turn. What the screens say is in screen.j2."""

import textwrap
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from .. import prompts
from ..errors import LEFT
from ..game import Recollection
from ..llm import NOTE_WORDS, Query, TextSeat, spoken
from ..providers.base import Provider, Quit, Reply, Request
from ..replies import Unreadable
from ..study.layout import Run
from ..study.models import Model
from . import keyboard
from .spellings import as_reply

WIDTH = 79
STOP_WORDS = ("stop", "quit", "exit", "q")
PAGES = {"help": "help", "h": "help", "?": "help", "rules": "help", "prompt": "prompt"}
_SCREENS = Path(__file__).with_name("screen.j2").read_text(encoding="utf-8")


class Person(Provider):
    """One person, in all their seats and runs. A screen holds only what their seats have seen and heard."""

    reads_history = True

    def __init__(self, model: Model) -> None:
        super().__init__(model.address, "", 0, None)
        self.title, self.left, self.page = model.title, False, "help"
        self.seats: dict[str, TextSeat] = {}  # those asked so far in this run
        self.earlier: Recollection | None = None  # the last game of the run before
        self.run: Run | None = None
        self.about: dict[str, object] = {"name": model.label, "typed": None}  # for every screen

    def enter(self, run: Run, planned: Sequence[Run], unfinished: Sequence[Run]) -> None:
        """Learn which run the next question is from, and how many of the study's runs remain."""
        if run is not self.run:
            self.run, self.earlier, self.seats = run, self._last_game(), {}
            total, left = ({each.id for each in runs if self._held(each)} for runs in (planned, unfinished))
            self.about |= {"series": len(total) - len(left) + 1, "total": len(total), "held": self._held(run)}
            self.about |= {"sums": run.cell.design.solve == "model", "typed": None}

    def take_leave(self) -> None:
        """Show how the last game ended, unless the person has left."""
        if self.seats and not self.left:
            self._show("end")

    def _held(self, run: Run) -> list[str]:
        return [seat for seat, model in run.cell.readers.items() if model.human and model.title == self.title]

    def _last_game(self) -> Recollection | None:
        """Return the last finished game, from the side of whichever of the person's seats saw most of it."""
        seen = (game for seat in self.seats.values() for game in seat.record.past)
        return max(seen, key=lambda game: (game.game, len(game.heard)), default=self.earlier)

    async def _complete(self, request: Request) -> Reply:
        assert request.query
        return Reply(await keyboard.in_main_thread(partial(self._ask, request.query)), "end", "end")

    def _ask(self, query: Query) -> str:
        """Ask until the answer is clear. Slips are settled here, so they never count as attempts."""
        assert query.seat and self.run
        seat = self.seats[query.key.seat] = query.seat
        system, slip = self.run.cell.players[seat.name].system, None
        said = spoken(seat.answers, seat.name, seat.prompt)
        show = partial(self._show, wording=seat.prompt, query=query, system=system, said=said)
        while not self.left:
            if self.page:
                show(self.page)
            if not (reading := self.page and keyboard.is_interactive()):
                show("turn", slip=slip)
            line = keyboard.read()
            command = line.lower().rstrip(".!")
            self.left, self.page = command in STOP_WORDS, PAGES.get(command, "")
            if not (self.left or self.page or reading):
                try:
                    reply = as_reply(line, query)
                    self.about["typed"] = {"key": query.key, "reply": reply}
                    return reply
                except Unreadable as hint:
                    slip = {"line": line, "hint": str(hint)}
        self._show("goodbye")
        raise Quit(LEFT)

    def _show(self, page: str, wording: prompts.Prompt | None = None, **values: object) -> None:
        """Show a page. Its template builds on the study's prompt, whose background it repeats."""
        wording = wording or prompts.builtin(prompts.PLAIN)
        values |= {"last": self._last_game(), "notebook": keyboard.in_notebook(), "note_words": NOTE_WORDS}
        screens = replace(wording, templates=(*wording.templates, _SCREENS))
        text = screens.render(f"{page}_page", **self.about, **values)
        wrap = textwrap.TextWrapper(WIDTH, subsequent_indent="    ", break_on_hyphens=False)
        keyboard.show(text if page == "prompt" else "\n".join(map(wrap.fill, text.split("\n"))))
