"""What came of a reply: a value, or else the reason why it cannot be used."""

import re
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from ..records import Ask, Flag
from .cleaning import visible
from .replies import Unreadable, read_number, read_prose

NOTE_WORDS = 300
Stop = Literal["end", "length", "refused"]


class Reading(NamedTuple):
    """What came of a query. Without a usable reply the value is `None`, and the flag says why."""

    value: Any
    text: str  # without its thinking, if it was usable
    flag: Flag | None = None
    reason: str = ""  # the same, in words for the model


def read_reply(text: str, stop: Stop, prompt: str, read: Callable[[str], Any], prose: bool) -> Reading:
    """Make a value of a reply with `read`, or say why it is unusable."""
    if stop == "length":
        return Reading(None, text, Flag.CUT_OFF, "it was cut off before its end")
    if stop == "refused":
        return Reading(None, text, Flag.REFUSED, "it was a refusal or was withheld")
    if not text.strip():
        return Reading(None, text, Flag.EMPTY, "it was empty")
    said = visible(text, prompt, prose=prose)
    try:
        return Reading(read(said), said)
    except Unreadable as error:
        return Reading(None, text, Flag.UNREADABLE, str(error))


def read_note(reply: str) -> str:
    """Read a seat's note on earlier games, cut to its limit."""
    words = re.findall(r"\S+\s*", reply)
    if not words:
        raise Unreadable("it holds no note")
    return "".join(words[:NOTE_WORDS]).strip()


def read_response(reply: str, question: Ask) -> str:
    """Read an answer to a question. If that has a scale, what is kept of the answer must hold a number on it."""
    text = read_prose(reply, question.text, question.limit)
    if question.scale and read_number(text, question.scale) is None:
        least, most = question.scale
        raise Unreadable(f"it does not give one number from {least:g} to {most:g}, and nothing else")
    return text
