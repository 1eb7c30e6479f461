"""Turn a line that a person typed into the reply that a model would give."""

import re

from ..game import SEATS, SLOT_OF, SLOTS, Observation, Verify, Volunteer
from ..llm import PUZZLES, Query
from ..prompts import describe
from ..replies import Unreadable, visible

_LEAD = re.compile(r"^(?:decision\W*|i(?:'ll| will| want to)? )")
_VERIFY = re.compile(r"(?:verify|check|v|c(?![a-d]))\W*(?:slot|question|player|seat)? ?q? ?(\d*|[a-d])")
_VOLUNTEER = re.compile(r"vol(?:unteer)?\W*(.*)")
_CAPSULE = re.compile(r"q?([1-4]) ?[-:]? ?([a-d](?: ?\+ ?[a-d])*)(?:[ ,;]+(?:and )?|$)")


def as_reply(line: str, query: Query) -> str:
    """Return a reply that the seat can read whole, or raise `Unreadable`.

    An error of one word names a hint in screen.j2. Any other is worded for a model, and is not shown.
    """
    if query.view:
        return f"DECISION: {describe(query.read(f'DECISION: {_move(line, query.view)}'))}"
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
        return describe(Verify(slot))
    if (offer := _VOLUNTEER.fullmatch(words)) and not _CAPSULE.sub("", offer[1]):
        named = _CAPSULE.findall(offer[1])
        return describe(Volunteer(tuple(_opener(view, slot, named) for slot in SLOTS)))
    return "Pass" if words in ("p", "wait", "skip", "do nothing") else words


def _opener(view: Observation, slot: str, named: list[tuple[str, str]]) -> str:
    """Return the first name on the one capsule of a slot that carries all the names typed for it, if any were."""
    names = set("".join(typed for number, typed in named if f"Q{number}" == slot).upper()) & set(SEATS)
    fitting = [label for label in view.capsules(slot) if names <= set(label.endorsers)]
    if len(fitting) != 1:
        raise Unreadable("choice" if fitting else "capsule")
    return fitting[0].endorsers[0]
