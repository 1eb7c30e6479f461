"""Replies to actions and integers. Nothing is guessed from prose, and every pass is linear."""

import re
import unicodedata

from ..game.rules import SLOTS, Action, IllegalMove, Label, Pass, Verify, Volunteer, require_legal


class Unreadable(ValueError):
    """The reply holds no usable decision or answer. The message is fit to show to the model."""


_LONGEST_ACTION = 300
_THINK = re.compile(r"<(/?)(?:think|thinking|thought|reasoning)>", re.IGNORECASE)
_DASHES = str.maketrans(dict.fromkeys("‐‑‒–—―−", "-"))
_MARKUP = re.compile(r"[*_`\"'“”‘’<>\[\]{}#$\\\u200b\ufeff]")
_LABEL = re.compile(r"\bdecision ?[:=]|^(?:final )?decision(?: -|$)")
_NEXT_FIELD = re.compile(r"\breason(?:ing)? ?:")
_CAPSULE = r"q\d ?[-:]? ?[a-z](?: ?\+ ?[a-z])*+(?![a-z])"
_ACTION = re.compile(
    rf"(?P<pass>pass)\b|verify ?[:(-]? ?(?:slot )?(?P<slot>q ?\d+)\b\)?"
    rf"|volunteer ?[:(-]? ?(?P<capsules>(?:{_CAPSULE}[ ,;|/]*+(?:and )?)++)\)?"
)
_REMARK = re.compile(r"[ .,;!|]*|\(.*\)[ .]*|- .*")
_SECOND_THOUGHT = re.compile(r"\b(?:q ?\d|pass|verify|volunteer|or|not|no|unless|if|maybe)\b|\?")
_ATTEMPT = re.compile(r"(?:verify|volunteer) ?(?::|$|q ?\d+[ .]*$)")


def visible(reply: str, prompt: str = "") -> str:
    """The reply without its thinking. An unclosed tag hides the rest; an unopened one, the start."""
    kept: list[str] = []
    position, thinking = 0, False
    for tag in _THINK.finditer(reply):
        if not thinking:
            kept = [] if tag[1] else kept
            kept.append("" if tag[1] else reply[position : tag.start()])
        position, thinking = tag.end(), not tag[1]
    return "".join(kept) + ("" if thinking else reply[position:])


def _plain(reply: str) -> str:
    # Character by character, since normalising a long run of combining marks is quadratic.
    text = visible(reply)
    if not text.isascii():
        text = text.translate({ord(c): unicodedata.normalize("NFKC", c) for c in set(text)})
    return text.translate(_DASHES).lower()


def read_action(reply: str, labels: tuple[Label, ...], can_pay: bool = True) -> Action:
    """The last decision line that holds one whole action and no rival to it."""
    cleaned = (" ".join(_MARKUP.sub("", line).split()) for line in _plain(reply).splitlines())
    lines = [line for line in cleaned if line]
    offers = []
    for index, line in enumerate(lines):
        for rest in _LABEL.split(line)[1:]:
            offers.append(_continued(rest.strip(), lines[index + 1 : index + 6]))
    if not offers and lines and (len(lines) == 1 or _NEXT_FIELD.match(lines[1])):
        offers = [lines[0]]

    for offer in reversed(offers):
        text = _NEXT_FIELD.split(offer[:_LONGEST_ACTION])[0].strip()
        match = _ACTION.match(text)
        remark = text[match.end() :].strip() if match else ""
        if match and _REMARK.fullmatch(remark) and not _SECOND_THOUGHT.search(remark):
            try:
                action = _action(match)
                require_legal(action, labels, can_pay)
            except IllegalMove as error:
                raise Unreadable(str(error)) from None
            return action
        if _ATTEMPT.match(text):  # a botched last word must not revive an earlier draft
            raise Unreadable("its DECISION line does not hold exactly one complete action")
    raise Unreadable("it has no DECISION line with exactly one action")


def _continued(rest: str, following: list[str]) -> str:
    """An action may start on the line after its label, and list its capsules on further lines."""
    for line in following:
        item = line[:_LONGEST_ACTION].lstrip("-• ")
        if rest and not (rest.startswith("volunteer") and re.fullmatch(rf"(?:{_CAPSULE}[ ,;.]*+)++", item)):
            break
        rest = f"{rest[:_LONGEST_ACTION]} {item}".strip()
    return rest


def _action(match: re.Match[str]) -> Action:
    if match["pass"]:
        return Pass()
    if match["slot"]:
        return Verify(match["slot"].replace(" ", "").upper())
    chosen = sorted(re.findall(r"(Q\d) ?[-:]? ?([A-Z])", match["capsules"].upper()))
    if tuple(slot for slot, _ in chosen) != SLOTS:
        raise IllegalMove("a password needs one capsule for each of the four slots")
    return Volunteer(tuple(opener for _, opener in chosen))


_NUMBER = re.compile(r"(?<![\w.])-?(?:\d{1,3}(?:,\d{3}){1,9}(?!\d)|\d++)(?:\.\d++)?+(?![\w])")
_BOXED = re.compile(r"\\boxed\{(?:\\text\{)?([^{}]{1,40})\}")
_STATED = re.compile(r"\b(?:answer|result)(?: is:?| ?[:=])")
_EQUALS = re.compile(r"=|\bis\b|\bequals\b")
_HEDGE = re.compile(r"\b(?:not|cannot|can't|isn't|unable|sorry|or)\b")


def read_integer(reply: str) -> int:
    """The one integer that a reply gives as its result."""
    text = _plain(reply).replace("{,}", ",")
    boxed = _BOXED.findall(text)
    lines = [line for line in re.sub(r"[*_`\"$]", "", text).splitlines() if _NUMBER.search(line)]
    stated = [_STATED.split(line)[-1] for line in lines if _STATED.search(line)]
    bare = [line for line in lines[:1] + lines[-1:] if _NUMBER.fullmatch(line.strip(" ."))]
    if len({line.strip(" .") for line in bare}) > 1:
        raise Unreadable("it gives more than one number")
    offer = (boxed or stated or bare or lines or [""])[-1]
    numbers = set(_NUMBER.findall(_EQUALS.split(offer)[-1]))
    if len(numbers) != 1 or _HEDGE.search(offer):
        raise Unreadable("it does not give exactly one number as the result")
    whole, _, fraction = numbers.pop().replace(",", "").partition(".")
    if fraction.strip("0") or len(whole) > 30:
        raise Unreadable("its result is not a whole number")
    return int(whole)
