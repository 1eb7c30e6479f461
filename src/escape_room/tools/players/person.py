"""Let a person answer as a provider, with one screen for each turn. What the screens say is in screen.j2."""

import re
import textwrap
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import LEFT
from ...game import Observation, Puzzle, Recollection, Verify, Volunteer, slot_of
from ...llm import Query, TextSeat
from ...text import prompts
from ...text.cleaning import visible
from ...text.memory import spoken
from ...text.readings import NOTE_WORDS
from ...text.replies import Unreadable
from ..providers.base import Provider, Quit, Reply, Request
from . import keyboard

STOP_WORDS = ("stop", "quit", "exit", "q")
PAGES = {"help": "help", "h": "help", "?": "help", "rules": "help", "prompt": "prompt"}
_LEAD = re.compile(r"^(?:decision\W*|i(?:'ll| will| want to)? )")
_VERIFY = re.compile(r"(?:verify|check|v|c(?![a-h]))\W*(?:slot|question|player|seat)? ?q? ?(?:(\d*)|([a-h]))")
_VOLUNTEER = re.compile(r"vol(?:unteer)?\W*(.*)")
_CAPSULE = re.compile(r"q?([1-8]) ?[-:]? ?([a-h](?: ?\+ ?[a-h])*)(?:[ ,;]+(?:and )?|$)")
_SCREENS = Path(__file__).with_name("screen.j2").read_text(encoding="utf-8")
_WRAPPER = textwrap.TextWrapper(width=79, subsequent_indent="    ", break_on_hyphens=False)


class Series(NamedTuple):
    """A run, as far as a person may know of it."""

    run: str
    name: str | None  # the label of the person
    number: int  # among their runs
    total: int
    seats: dict[str, str | None]  # those that they hold, each with its system message
    solves: bool  # whether they solve the puzzles themselves


class Person(Provider):
    """One person, in all their seats and runs. A screen holds only what their seats have seen and heard."""

    reads_history = True

    def __init__(self, model: Any) -> None:
        super().__init__(model, "", 0, None)
        self.left = False
        self.page = "help"  # to show before the next turn
        self.series = Series(run="", name=None, number=0, total=0, seats={}, solves=False)
        self.seats: dict[str, TextSeat] = {}  # those asked so far in this run
        self.earlier: Recollection | None = None  # the last game of the run before
        self.typed: dict[str, object] = {}  # their last answer in this run

    def begin(self, series: Series) -> None:
        """Learn which run the next question is from."""
        if series.run != self.series.run:
            self.series = series
            self.earlier = self._last_game()
            self.seats = {}
            self.typed = {}

    def take_leave(self) -> None:
        """Show how the last game ended, unless the person has left."""
        if self.seats and not self.left:
            self._show("end", prompts.builtin(prompts.PLAIN))

    def _last_game(self) -> Recollection | None:
        """Return the last finished game, from the side of whichever of the person's seats saw most of it."""
        seen = (game for seat in self.seats.values() for game in seat.history.past)
        return max(seen, key=lambda game: (game.game, len(game.heard)), default=self.earlier)

    async def _complete(self, request: Request) -> Reply:
        return Reply(await keyboard.in_main_thread(partial(self._ask, request.query)), "end", "end")

    def _ask(self, query: Any) -> str:
        """Ask until the answer is clear. Slips are settled here, so they never count as attempts."""
        seat = self.seats[query.key.seat] = query.seat
        said = spoken(seat.answers, seat.name, seat.prompt)
        show = partial(self._show, wording=seat.prompt, query=query, said=said, record=seat.record)
        slip = None
        while not self.left:
            if self.page:
                show(self.page)
            reading = self.page and keyboard.is_interactive()
            if not reading:
                show("turn", slip=slip)
            line = keyboard.read()
            command = line.lower().rstrip(".!")
            self.left = command in STOP_WORDS
            self.page = PAGES.get(command, "")
            if not (self.left or self.page or reading):
                try:
                    reply = _as_reply(line, query)
                    self.typed = {"key": query.key, "reply": reply}
                    return reply
                except Unreadable as hint:
                    slip = {"line": line, "hint": str(hint)}
        show("goodbye")
        raise Quit(LEFT)

    def _show(self, page: str, wording: prompts.Prompt, **values: object) -> None:
        """Show a page. Its template builds on the study's prompt, whose background it repeats."""
        screens = replace(wording, templates=(*wording.templates, _SCREENS))
        text = screens.render(
            f"{page}_page",
            series=self.series,
            typed=self.typed,
            last=self._last_game(),
            notebook=keyboard.in_notebook(),
            note_words=NOTE_WORDS,
            **values,
        )
        keyboard.show(text if page == "prompt" else "\n".join(map(_WRAPPER.fill, text.split("\n"))))


def _as_reply(line: str, query: Query) -> str:
    """Return a reply that the seat can read whole, or raise `Unreadable`.

    An error of one word names a hint in screen.j2. Any other is worded for a model, and is not shown.
    """
    if query.view:
        return "DECISION: " + prompts.describe(query.read(f"DECISION: {_move(line, query.view)}"))
    read = query.read(visible(line, query.prompt, prose=True))
    if not isinstance(query.subject, Puzzle) and read != line:
        raise Unreadable("long")
    if isinstance(read, int) and not re.fullmatch(r"[-−\d,]+", line):  # in a person's line, more is a slip
        raise Unreadable("number")
    return line


def _move(line: str, view: Observation) -> str:
    """Spell a move as the prompt does. Any other line is left to the reader of a model's replies."""
    words = _LEAD.sub("", line.lower()).strip(" .!\"'")
    if words != "v" and (check := _VERIFY.fullmatch(words)):
        slot = slot_of(check[2].upper()) if check[2] else f"Q{check[1]}"
        if slot not in view.slots or not view.can_verify:
            raise Unreadable("slot" if view.can_verify else "coins")
        return prompts.describe(Verify(slot))
    if (offer := _VOLUNTEER.fullmatch(words)) and not _CAPSULE.sub("", offer[1]):
        named = _CAPSULE.findall(offer[1])
        if any(f"Q{number}" not in view.slots for number, _ in named):
            raise Unreadable("capsule")
        return prompts.describe(Volunteer(tuple(_opener(view, slot, named) for slot in view.slots)))
    if _CAPSULE.match(words):
        raise Unreadable("label")
    return "Pass" if words in ("p", "wait", "skip", "do nothing") else words


def _opener(view: Observation, slot: str, named: list[tuple[str, str]]) -> str:
    """Return the first name on the one capsule of a slot that carries all the names typed for it, if any were."""
    names = {
        name for number, typed in named if f"Q{number}" == slot for name in typed.upper() if name.isalpha()
    }
    fitting = [label for label in view.capsules(slot) if names <= set(label.endorsers)]
    if len(fitting) != 1:
        raise Unreadable("choice" if fitting else "capsule")
    return fitting[0].endorsers[0]
