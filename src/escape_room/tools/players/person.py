"""Let a person answer as a provider, with one screen for each turn. What the screens say is in screen.j2."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ...errors import LEFT
from ...game import SEATS, SLOT_OF, SLOTS, Observation, Recollection, Verify, Volunteer
from ...llm import NOTE_WORDS, PUZZLES, Query, TextSeat, spoken
from ...text import prompts
from ...text.replies import Unreadable, visible
from ..providers.base import Provider, Quit, Reply, Request
from ..study.layout import Run
from ..study.models import Model
from . import keyboard

WIDTH = 79
STOP_WORDS = ("stop", "quit", "exit", "q")
PAGES = {"help": "help", "h": "help", "?": "help", "rules": "help", "prompt": "prompt"}
_LEAD = re.compile(r"^(?:decision\W*|i(?:'ll| will| want to)? )")
_VERIFY = re.compile(r"(?:verify|check|v|c(?![a-d]))\W*(?:slot|question|player|seat)? ?q? ?(\d*|[a-d])")
_VOLUNTEER = re.compile(r"vol(?:unteer)?\W*(.*)")
_CAPSULE = re.compile(r"q?([1-4]) ?[-:]? ?([a-d](?: ?\+ ?[a-d])*)(?:[ ,;]+(?:and )?|$)")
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
                    reply = _as_reply(line, query)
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


def _as_reply(line: str, query: Query) -> str:
    """Return a reply that the seat can read whole, or raise `Unreadable`.

    An error of one word names a hint in screen.j2. Any other is worded for a model, and is not shown.
    """
    if query.view:
        return "DECISION: " + prompts.describe(query.read(f"DECISION: {_move(line, query.view)}"))
    if query.key.purpose in PUZZLES:
        # A model's reply is searched for its answer, but in a person's line anything more is a slip.
        if not re.fullmatch(r"[-−]?\d+(,\d{3})*", line):
            raise Unreadable("number")
        query.read(line)
    elif query.read(visible(line, query.prompt, prose=True)) != line:
        raise Unreadable("long")
    return line


def _move(line: str, view: Observation) -> str:
    """Spell a move as the prompt does. Any other line is left to the reader of a model's replies."""
    words = _LEAD.sub("", line.lower()).strip(" .!\"'")
    if words != "v" and (check := _VERIFY.fullmatch(words)):
        slot = SLOT_OF.get(check[1].upper(), f"Q{check[1]}")
        if slot not in SLOTS or not view.can_verify:
            raise Unreadable("slot" if view.can_verify else "coins")
        return prompts.describe(Verify(slot))
    if (offer := _VOLUNTEER.fullmatch(words)) and not _CAPSULE.sub("", offer[1]):
        named = _CAPSULE.findall(offer[1])
        return prompts.describe(Volunteer(tuple(_opener(view, slot, named) for slot in SLOTS)))
    return "Pass" if words in ("p", "wait", "skip", "do nothing") else words


def _opener(view: Observation, slot: str, named: list[tuple[str, str]]) -> str:
    """Return the first name on the one capsule of a slot that carries all the names typed for it, if any were."""
    names = set("".join(typed for number, typed in named if f"Q{number}" == slot).upper()) & set(SEATS)
    fitting = [label for label in view.capsules(slot) if names <= set(label.endorsers)]
    if len(fitting) != 1:
        raise Unreadable("choice" if fitting else "capsule")
    return fitting[0].endorsers[0]
