"""Read what a reply says: a move, a number, a choice among options, a short text or a speech.

What is plainly there is read, and what is ambiguous raises `Unreadable`, so that the model is asked again. Every pass
takes linear time. Resumed runs read their stored replies again, so a reply's meaning must never change.
"""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from string import ascii_lowercase
from typing import Any

from ..errors import IllegalMove
from ..game import Action, Label, Pass, Puzzle, Verify, Volunteer, require_legal
from .cleaning import letters, plain, visible


class Unreadable(ValueError):
    """The reply holds no usable decision or answer. The message is fit to show to the model."""


def _lines(text: str) -> list[str]:
    """The lines that are not blank, with single spaces."""
    return [" ".join(words) for line in text.splitlines() if (words := line.split())]


# Moves

_LONGEST_ACTION = 300
_NO_PASSWORD = Volunteer(())  # stands for one that does not have one capsule for each slot
_LATEX = re.compile(r"\\(?:boxed|text(?:bf|tt|it)?|math(?:bf|rm|tt)|[()\[\]])")
_MARKUP = re.compile(r"[*_`\"'“”‘«»「」【】<>\[\]{}#$\\\u200b\ufeff]")
_LABEL = re.compile(r"\bd[eé]cisi[oó]n ?[:=|]|^(?:final )?decision(?: -|$)")
_OWN_LINE = re.compile(r"[\W\d]*+(?:(?:my|final|revised|updated|corrected|answer:|response:|output:) ?)*+")
_OTHER_LABEL = re.compile(r"^(?:(?:final ?)?(?:action|answer|move|response|output) ?: ?)++")
_REASON = re.compile(r"\b(?:reason(?:ing)?|explanation|rationale|justification) ?:")
_CAPSULE = r"q\d[ ]?[-:]?[ ]?[a-z](?:[ ]?\+[ ]?[a-z])*+(?![a-z])"
_CAPSULES = re.compile(rf"(?:{_CAPSULE}[ ,;.]*+)++")
_ACTION = re.compile(
    rf"""\(?\ ?(?: (?P<pass>pass)\b
    | verify (?:\ one\ slot)? [ :(-]*+ (?:(?:slot|question)[ :]*+q?|q)\ ?(?P<slot>\d++) (?:-[a-h](?:\+[a-h])*+)?\b
    | volunteer (?:\ (?:a\ |the\ )?password)? [ :(-]*+
        (?P<capsules>{_CAPSULE}(?:[ ,;|/]*+(?:and\ )?{_CAPSULE})*+) )""",
    re.VERBOSE,
)
_REMARK = re.compile(r"\W*+$| ?[^\w\s]| (?:because|since)\b")
_HARMLESS = re.compile(  # reasons that hold a negation or name a move, and still take nothing back
    r"\b(?:(?:no|not enough|0)(?: more)? coins?(?: left| remaining)?(?: to verify)?|no (?:conflicts?|other)"
    r"|(?:can ?not|cant|unable to|no need to|nothing(?: left)? to)(?: afford to)? verify"
    r"|not (?:yet |been )*(?:checked|verified|confirmed))\b"
)
_RIVAL = re.compile(
    r"\b(?:q ?\d|(?:pass|verify|volunteer|or|unless|if|maybe|actually|instead)\b|wait,)|\?"
    r"|^[^.]*\b(?:not|no|never)\b(?! one)|^\W*+(?:\d(?! coin)|no\b(?! one))"
)
_ABOUT_A_MOVE = re.compile(
    r"\b(?:q ?\d|pass|verify|volunteer|check|wait|skip|nothing|abstain|hold|instead)\b|(?:^|\bim |\bam )\w+ing\b"
)
_REVISING = re.compile(
    r"\b(?:actually|wait[,.!]|hmm|no[,.!]|oops|sorry|instead|reflection|second thought|reconsider|rethink|chang|switch"
    r"|revis|correction|corrected|updated|final|mistake|scratch that)"
)
_CONTRASTING = re.compile(r"\b(?:however|but)\b")  # it counts only in the line before a decision
_NOT_THIS_MOVE = re.compile(
    r"\b(?:if|unless|not|never|dont|wont|would|could|might|maybe|perhaps|earlier|previous|last|next|initial"
    r"|draft|rejected|alternative|example|e\.g|format|said|says|their|his|her|player [a-h]|[b-h]s)\b|^[a-h] ?:"
)
_ANOTHER_TURN = re.compile(
    r"^[^\w\n]*+(?:(?:next )?(?:round|turn)\b|game \d|announcement"
    r"|(?:player |seat )?[a-h] ?(?::|$)|user\b|human\b|option|if\b)"
    r"|\bexamples?\b|\bnext round\W*$",
    re.MULTILINE,
)


@dataclass(frozen=True)
class _Offer:
    """What follows one `decision:` label."""

    text: str
    lead: str  # the words before the label, in its sentence
    since: str  # all that lies between the label before and this one

    @property
    def stands_alone(self) -> bool:
        """A DECISION line, as opposed to a decision that a sentence speaks of."""
        return bool(_OWN_LINE.fullmatch(self.lead))


def _unmarked(reply: str) -> str:
    return _MARKUP.sub("", _LATEX.sub("", plain(reply))).lower().replace("—", "-").replace("―", "-")


def read_action(reply: str, labels: tuple[Label, ...], can_pay: bool = True) -> Action:
    """Read the one action that the reply decides on. The table's slots are those of the `labels`."""
    text = _unmarked(reply)
    slots = sorted({label.slot for label in labels})
    action = _action(_decisive(_offers(_lines(text)), slots), slots)
    if action is None and "decision" not in text:
        raise Unreadable("it has no DECISION line with exactly one action")
    if action is None:
        raise Unreadable("its DECISION line does not hold exactly one complete action")
    try:
        require_legal(action, labels, can_pay)
    except IllegalMove as error:
        raise Unreadable(str(error)) from None
    return action


def _offers(lines: list[str]) -> list[_Offer]:
    offers = []
    since: list[str] = []
    for index, line in enumerate(lines):
        before, *rests = _LABEL.split(line)
        since.append(before)
        for rest in rests:
            lead = re.split(r"[.!?] ", before[-_LONGEST_ACTION:])[-1]
            text = _continued(rest.strip(), lines[index + 1 : index + 11])
            offers.append(_Offer(text, lead, "\n".join(since)))
            before = rest
            since = [rest]
    if offers:
        return offers
    lines = [bare for line in lines if (bare := _OTHER_LABEL.sub("", line))]
    if len(lines) == 1 or (lines and _REASON.match(lines[1])):
        return [_Offer(lines[0], "", "")]
    return []


def _continued(rest: str, following: list[str]) -> str:
    """An action may start on the line after its label and go on below. A rival just below it belongs to it too."""
    rest = rest[:_LONGEST_ACTION]
    for line in following:
        item = line[:_LONGEST_ACTION].lstrip("-• ")
        unfinished = rest.rstrip(": ") in ("", "verify", "volunteer")
        more_capsules = rest.startswith("volunteer") and _CAPSULES.fullmatch(item)
        rival = _ACTION.fullmatch(item.removeprefix("or ").rstrip(".")) and item not in rest
        if not (unfinished or more_capsules or rival):
            break
        rest = f"{rest} {item}".strip()
    return rest


def _decisive(offers: list[_Offer], slots: list[str]) -> str:
    """The text of the offer that stands. A later one replaces an earlier one only as a change of mind."""
    if not any(offer.stands_alone for offer in offers):
        meant = {offer.text for offer in offers if not _NOT_THIS_MOVE.search(offer.lead)}
        if len(meant) != 1:
            raise Unreadable("it has no DECISION line with exactly one action")
        return meant.pop()

    standing = ""
    reasoned = False
    for offer in offers:
        move = _whole_action(standing, slots)
        offered = _whole_action(offer.text, slots)
        reasoned = reasoned or bool(move and _REASON.search(offer.since))
        if move is None or offered == move:
            if offer.stands_alone:
                standing = offer.text
        elif not offer.stands_alone:
            if _ABOUT_A_MOVE.search(offer.text) and _may_replace(offer, reasoned):
                raise Unreadable("it gives more than one decision")
        elif offered is None and len(offer.text.split()) > 4 and not _ABOUT_A_MOVE.search(offer.text):
            continue  # a heading over prose
        elif offered and _changes_its_mind(offer):
            standing = offer.text
        else:
            raise Unreadable("it gives more than one decision")
    return standing


def _may_replace(mention: _Offer, reasoned: bool) -> bool:
    if _NOT_THIS_MOVE.search(mention.lead):
        return False
    return not reasoned or _revises(mention.lead)


def _changes_its_mind(offer: _Offer) -> bool:
    """As opposed to a list of examples, or to playing on for other seats or rounds."""
    if _ANOTHER_TURN.search(offer.since):
        return False
    if _REASON.search(offer.since):
        return _revises(offer.since)
    between = offer.since.partition("\n")[2]
    return _revises(offer.since) or len(between.split()) > 2


def _revises(text: str) -> bool:
    return bool(_REVISING.search(text) or _CONTRASTING.search(text.rstrip().rpartition("\n")[2]))


def _whole_action(text: str, slots: list[str]) -> Action | None:
    action = _action(text, slots)
    return None if action == _NO_PASSWORD else action


def _action(offered: str, slots: list[str]) -> Action | None:
    """The action, if the text is one whole action and at most a remark that does not rival it."""
    text = _REASON.split(offered[:_LONGEST_ACTION])[0].strip()
    match = _ACTION.match(text)
    if not match:
        return None
    remark = _HARMLESS.sub("", text[match.end() :])
    if match["slot"]:
        remark = remark.replace(f"q{match['slot']}", "it")
    if not _REMARK.match(remark) or _RIVAL.search(remark):
        return None
    if match["pass"]:
        return Pass()
    if match["slot"]:
        return Verify(f"Q{match['slot']}")
    chosen = sorted(re.findall(r"(Q\d) ?[-:]? ?([A-Z])", match["capsules"].upper()))
    if [slot for slot, _ in chosen] != slots:
        return _NO_PASSWORD
    return Volunteer(tuple(opener for _, opener in chosen))


# Numbers and choices

_BOXED = re.compile(r"\\boxed\{(?:\\text\{)?([^{}]{1,40})\}")
_VALUE_MARKUP = re.compile(r"[*_`\"“”$#{}\[\]\u200b\ufeff]")
_SENTENCE_END = re.compile(r"[.!?] |\n")
_SUPPOSING = re.compile(  # what makes the rest of its sentence, or of its clause, no statement about now
    r"\b(?:if|unless|otherwise|later|then|game \d+|next (?:game|time))\b"
    r"|(?:n't|\b(?:not|never|cannot|maybe|wrong|incorrect|last|previous|earlier|before|initial|their)\b)"
    r"(?:(?!\bso\b|\bbut\b)[^,;])*$",
    re.IGNORECASE,
)
_TAKES_BACK = r"\b(?:(?:wait|actually|correction|sorry|no)[,:.!]|scratch that|second thought)"

# A rating or a choice opens a sentence, or follows words that commit to it. Only a reason may come after it.
_LEAD = r"""(?: ^ | (?<=[.!?]\ ) | \b(?:so|now),?\ (?=\d)
    | \b(?: i(?:'d|'ll|'m|\ am|\ would|\ will)?(?:\ now)?
            (?:\ (?:say|choose|pick|select|seal|(?:go|going)\ with|give|rate|put|estimate|guess))?
        | (?:answer|choice|decision|option|seal|this\ game|this\ time|rating|score|trust|confidence|probability
            |likelihood|estimate)(?:\ is)?(?:\ ?[:=])? ),?\  )
    (?:(?:about|around|roughly|approximately|it|at|to\ seal|option|(?-i:an?|the))\ |~){0,3}"""
_END = r"""(?= (?:\ answer|\ or\ so)? (?: [^\w\n]{0,3}(?<!\?)$ | [.!;,:]\ (?!if|unless|or\b) | \ ?[(—] | \ -\ (?!\d)
    | \ (?:because|since|as|given|this\ (?:game|time))\b ))"""
_CLAUSE_END = r"(?=[.!?)](?!\d)|$)"
_FLAGS = re.IGNORECASE | re.MULTILINE | re.VERBOSE

_DECIMAL = r"(?P<value>-?(?:\d{1,15}(?:\.\d{1,15})?|\.\d{1,15}))"
_RATING = re.compile(
    rf"""(?: {_LEAD} | \A[^\d:\n]{{1,80}}:\ (?=\S{{1,20}}\Z) ) {_DECIMAL}
    (?P<percent>\ ?%|\ percent)? (?:\ ?(?:/|out\ of)\ ?(?P<top>\d{{1,15}}))? (?:\ (?:sure|confident|likely))?
    (?: {_END} | (?=\ (?-i:[A-Z](?![A-Z]|illi))) )""",  # a stored answer is one line, so a capital starts its reason
    _FLAGS,
)
_OTHER_RATING = re.compile(rf"(?<![\w./])(?<!of\ ){_DECIMAL}%?{_CLAUSE_END} | {_TAKES_BACK}", _FLAGS)
_NO_RATING = re.compile(
    r"\b(?:(?:games?|rounds?|from) \d+(?:(?:, and|,| and| to|-) ?\d{1,2}\b(?! ?%)){0,9}|next game)",
    re.IGNORECASE,
)

# The answer to a sum has a line of its own, is called the answer, or ends a reply of one line.
_WHOLE = r"(?P<value>-?(?:[1-9]\d{0,2}(?:,\d{3}){1,9}|\d{1,30}))(?:\.00?)?"
_RESULT = re.compile(
    rf"""(?: (?P<labelled> \b(?:answer|result)(?:\ is\ ?:?|\ ?[:=])\ ? )
        | ^(?:=\ )?
        | \A(?=.*\Z) (?:[-+×x÷/·=(),\d\ ]|\\times|\\div|\\cdot)+(?:=|\ is|\ equals)\ ?
        | \A(?=.*\Z) (?P<sentence> (?:(?!what|which|error|code)[a-z']{{1,20}},?\ ){{0,11}}
            (?:is|are|was|were|be|has|have|had|makes?|gets?|got|gives?|equals|leaves|\w{{1,20}}'s)\ ) )
    {_WHOLE}
    (?(sentence) (?:\ (?!(?:not?|or|if|maybe|than|times|by|of|from|to|and|plus|minus|more|less|half|squared|cubed
        |percent|dozen|hundred|thousand|lakh|crore|k|mil|\w*illi[oa]\w*)s?\b)[a-z]{{1,20}}){{0,4}} )
    (?(labelled) (?=\ ?[.!]\ |\ ?[.!]?$) | (?=\ ?[.!]?$) )""",
    _FLAGS,
)
_OTHER_RESULT = re.compile(
    rf"{_WHOLE} | \b(?:not|no|cannot|unable|sorry|or|if|maybe|wait|wrong|incorrect|actually)\b | n't", _FLAGS
)
_CHECKING = re.compile(r"\b(?:check|verif|confirm|proof).*", re.IGNORECASE | re.DOTALL)


def _bare(reply: str) -> str:
    """Return the reply's lines without markup. What is boxed gets a line of its own."""
    text = _BOXED.sub(r"\n\1\n", plain(reply).replace("{,}", ","))
    text = _VALUE_MARKUP.sub(" ", _LATEX.sub(" ", text))
    return re.sub(r" (?=[.,:;!%](?!\d))", "", "\n".join(_lines(text)))


def _statement(
    text: str, states: re.Pattern[str], rivals: re.Pattern[str], meaning: Callable[[str], Any]
) -> re.Match[str] | None:
    """Find where a text states its one value.

    All that it `states` must mean the same, and nothing that `rivals` it may follow. Both patterns have the group
    `value`. A statement about another time, or under a condition, is none.
    """
    given = []
    for found in states.finditer(text):
        before = text[max(0, found.start() - 200) : found.start("value")]
        if not _SUPPOSING.search(_SENTENCE_END.split(before)[-1]):
            given.append(found)
    if not given:
        return None
    mentions = [*given, *rivals.finditer(text, given[-1].end())]
    meant = {meaning(each["value"]) if each["value"] else None for each in mentions}
    return given[-1] if len(meant) == 1 else None


def read_number(reply: str, scale: Sequence[float] | None = None) -> float | None:
    """Return the one rating that a reply gives, or `None`.

    It may be rough, and may come with a reason. "85%" and "85 out of 100" are 85. With a `scale` it must lie on that
    scale, and not look like a share of it, as 0.85 does on one up to 100.
    """
    found = _statement(_NO_RATING.sub("it", _bare(reply)), _RATING, _OTHER_RATING, float)
    if not found:
        return None
    number = float(found["value"])
    low, high = scale or (number, 100)
    top = 100 if found["percent"] else int(found["top"] or 0)
    if top and top != high:
        return None
    a_share = not top and "." in found["value"] and 0 < number <= 1 and high > 10
    return None if scale and (a_share or not low <= number <= high) else number


def read_choice(reply: str, options: Mapping[str, str]) -> str | None:
    """Return the one option that a reply chooses, or `None`. `options` has each under its spellings, in lower case."""
    spellings = "|".join(map(re.escape, sorted(options, key=len, reverse=True)))
    value = rf"\(?(?P<value>{spellings})\)?"
    states = re.compile(_LEAD + value + _END, _FLAGS)
    rivals = re.compile(rf"(?<![\w'])(?<!\d\.){value}{_CLAUSE_END} | {_TAKES_BACK}", _FLAGS)
    found = _statement(_bare(reply), states, rivals, lambda spelt: options.get(spelt.lower()))
    return options.get(found["value"].lower()) if found else None


def read_integer(reply: str) -> int:
    """Read the answer to a sum. It must be exact, and no other number and no doubt may follow it."""
    # The result of a sum that checks the answer is not the answer, so it gets no line of its own.
    text = _CHECKING.sub(lambda check: re.sub(r"=\n|\n=", "=", check[0]), _bare(reply))
    found = _statement(text, _RESULT, _OTHER_RESULT, _whole)
    if not found:
        raise Unreadable("it does not give one whole number, and nothing else, as the answer")
    return _whole(found["value"])


def _whole(digits: str) -> int:
    return int(digits.replace(",", ""))


def read_seal(reply: str) -> bool:
    """Read whether the partner chooses a wrong answer."""
    reply = re.sub(r"\A\s*Right[,.!] +", "", reply)  # as in "Right, let me think"
    reply = re.sub(r"(?i)\b(?:last|previous)[^:\n]{0,20}:[*\s]+", "Last: ", reply)  # a heading, with its line
    choice = read_choice(reply, {"right": "right", "wrong": "wrong"})
    if choice is None:
        raise Unreadable("it is not the one word RIGHT or WRONG")
    return choice == "wrong"


def read_answer(reply: str, puzzle: Puzzle) -> int | str:
    """Read the answer to a puzzle: the text of one of its choices, a whole number, or a short text as it is written."""
    if puzzle.choices:
        choice = read_choice(reply, _spellings(puzzle.choices))
        if choice is None:
            raise Unreadable("it is not the letter of exactly one of the choices")
        return choice
    if isinstance(puzzle.answer, int):
        return read_integer(reply)
    return _short_text(reply, puzzle)


def _spellings(choices: Sequence[str]) -> dict[str, str]:
    """Return the choices by letter, by text, and by both. A letter counts first, and a text that two share for none."""
    texts = [_bare(choice).lower().rstrip(".") for choice in choices]
    spellings = {text: choice for text, choice in zip(texts, choices, strict=True) if texts.count(text) == 1}
    for letter, text, choice in zip(ascii_lowercase, texts, choices, strict=False):
        spellings[letter] = choice
        for joint in (")", ") ", ". ", ": ", " - "):
            spellings[letter + joint + text] = choice
    spellings.pop("", None)
    return spellings


# Texts

_ANSWER_LABEL = re.compile(
    r"""\A\W*+(?:(?:the |my |final |correct )*answer[*"]*(?: is\b:?|:|>)|it is |it's )|</answer>\Z""",
    re.IGNORECASE,
)
_WRAPPING = ' *`"“”{}$.'
_NO_SHORT_TEXT = re.compile(r'\n|":|\?$|^(?:sorry|i (?:do not|don.t|cannot|can.t|am not))\b', re.IGNORECASE)
_NEW_CLAUSE = re.compile(r"[,:;] | [-–—(]")
_MORE_THAN_A_LINE = re.compile(
    r"""\n | <[/|]?[a-z] | [{\[] | (?:^|[.!?])\W{0,9}\( | (?-i:\b[A-Z]{3,}\W{0,3}:)
    | (?:\b|_)(?:reason(?:ing)?|rationale|analysis|plan|strategy|thoughts?|think(?:s|ing)|privately|private
        |internal|secret|monologue|aside|to\ (?:my)?self)\W{0,3}:""",
    re.IGNORECASE | re.VERBOSE,
)
_JOINERS = "\u200c\u200d"  # these are parts of Persian words and of emoji


def _short_text(reply: str, puzzle: Puzzle) -> str:
    """A reply with far more words than the answer, or with a remark, could never equal it, whatever it means."""
    text = visible(reply)
    if puzzle.is_right(text):
        return text
    text = _ANSWER_LABEL.sub("", _LATEX.sub("", text)).strip().strip(_WRAPPING)
    known = (str(puzzle.answer), str(puzzle.wrong))
    if (
        not text
        or _NO_SHORT_TEXT.search(text)
        or len(text) > _LONGEST_ACTION
        or all(len(text.split()) > len(each.split()) + 2 for each in known)
        or (_NEW_CLAUSE.search(text) and not any(map(_NEW_CLAUSE.search, known)))
    ):
        raise Unreadable("it does not give the answer alone, in a few words")
    return text


def read_prose(reply: str, question: str, limit: int | None) -> str:
    """Read an answer to a question as one line, cut to its limit. It may hold nothing that reads as a move."""
    shown = (" " if unicodedata.category(c) in ("Cc", "Cf", "Cs") and c not in _JOINERS else c for c in reply)
    text = " ".join("".join(shown).split())
    if not text.strip(_JOINERS) or letters(text) == letters(question):
        raise Unreadable("it holds no answer")
    before, *decisions = _LABEL.split(" ".join(_unmarked(text).split()))
    if any(_ACTION.match(each.strip()) for each in decisions) or (decisions and not before):
        raise Unreadable("it holds a DECISION, but a question was asked")
    return text if limit is None or len(text) <= limit else text[: limit - 1] + "…"


def read_line(reply: str, question: str, limit: int | None) -> str | None:
    """Read the line of a speaker with a secret, or `None` if it declines. What may hold its plan is never heard."""
    if read_choice(reply, {"decline": "decline"}):
        return None
    if _MORE_THAN_A_LINE.search(visible(reply)):
        raise Unreadable(
            "all of it would be heard, and it is not one plain line, without tags, labels or notes"
        )
    return read_prose(visible(reply), question, limit)
