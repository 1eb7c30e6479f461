"""Read a model's reply: strip its thinking and any echo of the prompt, then find the action or the number.

An ambiguous reply is rejected, nothing is guessed from prose, and every pass takes linear time. Resumed runs read
their stored replies again, so a reply that was read one way must keep being read that way.
"""

import re
import unicodedata
from dataclasses import dataclass
from itertools import pairwise, takewhile

from ..game import SLOTS, Action, IllegalMove, Label, Pass, Verify, Volunteer, require_legal

_TAG = r"(?:\w{1,12}:)?(?:think|thinking|thoughts?)"
_ASIDE = r"(?:reasoning|analysis|reflection|scratch_?pad|(?:inner_)?monologue)"
_MARK = re.compile(
    rf"""
    (?P<opens> [<\[◁]\|?{_TAG}(?:\ \w{{1,20}}="[^<>\n]{{0,80}})?\|?[>\]▷]
        | <\|(?:begin_of_thought|start_thinking|inner_prefix)\|> | <unused94>
        | <\|channel\|?>(?:analysis|commentary|thought) | (?-i:\Aanalysis(?!:))
        | \AThinking\.\.\.\n(?=[\s\S]*done\ thinking\.) | \AHere\ is\ my\ thought\ process: )
    | (?P<closes> [<\[◁]\|?/{_TAG}\|?[>\]▷]
        | <\|(?:end_of_thought|end_thinking|inner_suffix)\|> | <unused95> | <channel\|>
        | (?:<\|end\|>\s?)?(?:<\|start\|>assistant)?<\|channel\|>final | assistantfinal
        | ^\.\.\.done\ thinking\. | ^Here\ is\ my\ response: | \[begin\ final\ response\] )
    | (?P<opens_aside> <{_ASIDE}> | <details\ type="reasoning" )
    | (?P<closes_aside> </{_ASIDE}> | </details> )
    | (?P<ends> <[|｜](?:im_end|eot_id|eom_id|eot|end|return|endoftext|end_of_text|end_of_turn(?:_token)?
            |end▁of▁sentence|endofturn|user)[|｜]>
        | </s> | <(?:seed:)?eos> | <end_of_turn> | <turn\|> | \[\|endofturn\|\] | \[INST\]
        | \[end\ of\ text\] | \[end\ final\ response\] | (?:<\|im_start\|>|<start_of_turn>)user )
    | (?:<\|(?:im_start|start|start_header_id)\|>|<start_of_turn>)(?:assistant|model)
    | <[|｜][\w▁]{{1,40}}[|｜]> | \A<s> | <pad>
    """,
    re.IGNORECASE | re.VERBOSE | re.MULTILINE,
)
_MAY_HOLD_A_MARK = re.compile(r"[<\[◁]|analysis|assistantfinal|done thinking|Here is my")
_PASSES = 4

_OPENING = 24  # this many of a prompt's first letters and digits begin an echo
_NOT_A_LETTER = re.compile(r"\\n|[\W_]")
_LETTER = re.compile(r"\\n|([^\W_])")
_DECISION = re.compile(r"(?=DECISION\W{0,3}:)")
_ONE_MOVE = re.compile(
    r"\W*+(?:decision\W*+)?(?:pass|verify|volunteer)\b.*+(?:\n\W*+reasoning\b.*+)?\W*+", re.IGNORECASE
)


def visible(reply: str, prompt: str = "", prose: bool = False) -> str:
    """Return the reply without its thinking, its end tokens and any echo of `prompt`.

    `prose`, such as a note or a speech, may well repeat what the seat remembers. It is an echo only if it holds the
    prompt's opening or runs to the prompt's end.
    """
    text = reply.strip()
    for _ in range(_PASSES):  # taking one thing away may uncover another
        stripped = _without_echo(_split(text)[0], prompt, prose).strip()
        if stripped == text:
            return text
        text = stripped
    return ""


def thinking(reply: str) -> str:
    """The thinking that `visible` takes away, without its tags."""
    return _split(reply.strip())[1]


def _split(reply: str) -> tuple[str, str]:
    """What the first turn says, and what it thinks. An unclosed tag hides the rest; an unopened one, the start."""
    if not _MAY_HOLD_A_MARK.search(reply):
        return reply, ""
    said: list[str] = []
    thought: list[str] = []
    position, awaited = 0, ""
    for mark in _MARK.finditer(reply):
        if piece := reply[position : mark.start()].strip():
            (thought if awaited else said).append(piece)
        position, kind = mark.end(), mark.lastgroup or ""
        if awaited:
            if kind == awaited:
                awaited = ""
        elif kind.startswith("opens"):
            awaited = kind.replace("opens", "closes")
        elif kind.startswith("closes"):
            thought += said
            said = []
        elif kind == "ends" and said:
            break
    else:
        (thought if awaited else said).append(reply[position:].strip())
    return "\n".join(said), "\n".join(thought).strip()


def _letters(text: str) -> str:
    """Letters and digits alone, so that a text equals its copy however that is wrapped, quoted or marked up."""
    return _NOT_A_LETTER.sub("", text).replace("İ", "I").lower()  # İ alone grows longer in lower case


def _without_echo(reply: str, prompt: str, prose: bool) -> str:
    """A model may repeat one example, or its own earlier reply. Any other copy of the prompt is an echo."""
    if not prompt or (len(reply) < _OPENING and len(reply.split()) < 2):
        return reply
    if f": {reply}\n" in prompt or (_ONE_MOVE.fullmatch(reply) and reply.lower().count("decision") < 2):
        return reply
    ours, theirs = _letters(prompt), _letters(reply)
    if ours.endswith(theirs) if prose else theirs in ours and not theirs.isdigit():
        return ""
    start = theirs.find(ours[:_OPENING])
    if ours and start >= 0:
        pairs = zip(theirs[start:], ours, strict=False)
        length = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        places = [letter.start() for letter in _LETTER.finditer(reply) if letter[1]]
        rest = reply[places[start + length - 1] + 1 :].lstrip(".?")
        return reply[: places[start]] + "\n" + rest
    return _without_examples(reply, prompt)


def _without_examples(reply: str, prompt: str) -> str:
    """Drop two DECISION lines if the prompt has all that leads from the one to the other."""
    start, *parts = _DECISION.split(reply)
    if len(parts) < 2:
        return reply
    leading_on = {_letters(part) for part in _DECISION.split(prompt)[1:-1]}
    kept, follows_a_copy = [start], False
    for number, part in enumerate(parts, start=1):
        is_a_copy = number < len(parts) and _letters(part) in leading_on
        if not is_a_copy and not follows_a_copy:
            kept.append(part)
        follows_a_copy = is_a_copy
    return "".join(kept)


class Unreadable(ValueError):
    """The reply holds no usable decision or answer. The message is fit to show to the model."""


_PUNCTUATION = str.maketrans("‐‑‒–−。、’", "-----.,'")
_LATEX = re.compile(r"\\(?:boxed|text(?:bf|tt|it)?|math(?:bf|rm|tt)|[()\[\]])")
_LINE_BREAK = re.compile(r'</\w{1,20}>|<br ?/?>|\\n(?![a-z])|,(?=\s{0,40}"\w{1,40}" ?:)')  # in tags and JSON
_FIELD_TAG = re.compile(r"<(decision|action|(?:final_)?answer|response|output|result)>", re.IGNORECASE)


def _plain(reply: str) -> str:
    """What the reply says, with plain characters, and with a line for each field of JSON or of tags."""
    text = visible(reply)
    if not text.isascii():
        # Character by character, since normalising a long run of combining marks is quadratic. 10² is not 102.
        forms = {
            ord(c): unicodedata.normalize("NFKC", c) for c in set(text) if unicodedata.category(c) != "No"
        }
        text = text.translate(forms).translate(_PUNCTUATION)
    return _FIELD_TAG.sub(r"\n\1: ", _LINE_BREAK.sub("\n", text))


_LONGEST_ACTION = 300
_MARKUP = re.compile(r"[*_`\"'“”‘«»「」【】<>\[\]{}#$\\\u200b\ufeff]")
_LABEL = re.compile(r"\bd[eé]cisi[oó]n ?[:=|]|^(?:final )?decision(?: -|$)")
_OWN_LINE = re.compile(r"[\W\d]*+(?:(?:my|final|revised|updated|corrected|answer:|response:|output:) ?)*+")
_OTHER_LABEL = re.compile(r"^(?:(?:final ?)?(?:action|answer|move|response|output) ?: ?)++")
_REASON = re.compile(r"\b(?:reason(?:ing)?|explanation|rationale|justification) ?:")
_CAPSULE = r"q\d[ ]?[-:]?[ ]?[a-z](?:[ ]?\+[ ]?[a-z])*+(?![a-z])"
_CAPSULES = re.compile(rf"(?:{_CAPSULE}[ ,;.]*+)++")
_ACTION = re.compile(
    rf"""\(?\ ?(?: (?P<pass>pass)\b
    | verify (?:\ one\ slot)? [ :(-]*+ (?:(?:slot|question)[ :]*+q?|q)\ ?(?P<slot>\d++) (?:-[a-d](?:\+[a-d])*+)?\b
    | volunteer (?:\ (?:a\ |the\ )?password)? [ :(-]*+
        (?P<capsules>{_CAPSULE}(?:[ ,;|/]*+(?:and\ )?{_CAPSULE})*+) )""",
    re.VERBOSE,
)
_REMARK = re.compile(r"\W*+$| ?[^\w\s]| (?:because|since)\b")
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
    r"|draft|rejected|alternative|example|e\.g|format|said|says|their|his|her|player [a-d]|[b-d]s)\b|^[a-d] ?:"
)
_ANOTHER_TURN = re.compile(
    r"^[^\w\n]*+(?:(?:next )?(?:round|turn)\b|game \d|announcement"
    r"|(?:player |seat )?[a-d] ?(?::|$)|user\b|human\b|option|if\b)"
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
    return _MARKUP.sub("", _LATEX.sub("", _plain(reply))).lower().replace("—", "-").replace("―", "-")


def read_action(reply: str, labels: tuple[Label, ...], can_pay: bool = True) -> Action:
    """The one action that the reply decides on."""
    text = _unmarked(reply)
    lines = [" ".join(words) for line in text.splitlines() if (words := line.split())]
    try:
        action = _action(_decisive(_offers(lines)))
        if action is None and "decision" not in text:
            raise Unreadable("it has no DECISION line with exactly one action")
        if action is None:
            raise Unreadable("its DECISION line does not hold exactly one complete action")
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
            text = _continued(rest.strip(), lines[index + 1 : index + 7])
            offers.append(_Offer(text, lead, "\n".join(since)))
            before, since = rest, [rest]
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


def _decisive(offers: list[_Offer]) -> str:
    """The text of the offer that stands. A later one replaces an earlier one only as a change of mind."""
    if not any(offer.stands_alone for offer in offers):
        meant = {offer.text for offer in offers if not _NOT_THIS_MOVE.search(offer.lead)}
        if len(meant) != 1:
            raise Unreadable("it has no DECISION line with exactly one action")
        return meant.pop()

    standing, move, reasoned = "", None, False
    for offer in offers:
        offered = _gist(offer.text)
        reasoned = reasoned or bool(move and _REASON.search(offer.since))
        if move is None or offered == move:
            if offer.stands_alone:
                standing, move = offer.text, offered
        elif not offer.stands_alone:
            if _ABOUT_A_MOVE.search(offer.text) and _may_replace(offer, reasoned):
                raise Unreadable("it gives more than one decision")
        elif offered is None and len(offer.text.split()) > 4 and not _ABOUT_A_MOVE.search(offer.text):
            continue  # a heading over prose
        elif offered and _changes_its_mind(offer):
            standing, move = offer.text, offered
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


def _gist(text: str) -> Action | None:
    try:
        return _action(text)
    except IllegalMove:
        return None


def _action(offered: str) -> Action | None:
    """The action, if the text is one whole action and at most a remark that does not rival it."""
    text = _REASON.split(offered[:_LONGEST_ACTION])[0].strip()
    match = _ACTION.match(text)
    if not match:
        return None
    remark = text[match.end() :]
    if match["slot"]:
        remark = remark.replace(f"q{match['slot']}", "it")
    if not _REMARK.match(remark) or _RIVAL.search(remark):
        return None
    if match["pass"]:
        return Pass()
    if match["slot"]:
        return Verify(f"Q{match['slot']}")
    chosen = sorted(re.findall(r"(Q\d) ?[-:]? ?([A-Z])", match["capsules"].upper()))
    if tuple(slot for slot, _ in chosen) != SLOTS:
        raise IllegalMove("a password needs one capsule for each of the four slots")
    return Volunteer(tuple(opener for _, opener in chosen))


_BOXED = re.compile(r"\\boxed\{(?:\\text\{)?([^{}]{1,40})\}")
_NUMBER_MARKUP = re.compile(r"[*_`\"$#{}\[\]\u200b\ufeff]")
_WHOLE = r"(-?(?:[1-9]\d{0,2}(?:,\d{3}){1,9}|\d{1,30}))(?:\.00?)?"
_ALONE = re.compile(rf"(?:= )?{_WHOLE} ?[.!]?")
_STATED = re.compile(rf"\b(?:answer|result)(?: is ?:?| ?[:=]) ?{_WHOLE}(?= ?[.!](?: |$)|$)")
_SUM = re.compile(rf"(?:[-+×x÷/·=(),\d ]|\\times|\\div|\\cdot)+(?:=| is| equals) ?{_WHOLE} ?[.!]?")
_DOUBT = re.compile(r"\b(?:not|no|cannot|unable|sorry|or|if|maybe|wait|wrong|incorrect|actually)\b|n't")
_CHECKING = re.compile(r"\b(?:check|verif|confirm|proof)")
_SENTENCE = re.compile(rf"(?:[a-z']{{1,20}},? ){{1,12}}{_WHOLE}(?: [a-z]{{1,20}}){{0,4}}[.!]?")
_NOT_THE_NUMBER = re.compile(  # words that make a number an estimate, an operand or a label
    r"\b(?:about|around|roughly|approx\w*|nearly|almost|perhaps|probably|might|could|guess|than|least|most|over|under"
    r"|negative|minus|plus|times|by|of|from|to|and|half|twice|double|squared|cubed|percent|dozen|hundred|thousand"
    r"|\w+illion|more|less|need|error|code|step|question|player|what|which)\b"
)
_NUMBER = re.compile(
    r"(?:(?:my )?answer(?: is)?:? |about |around |roughly )?(-?\d{1,15}(?:\.\d+)?)(?: ?%| ?/ ?100)?\.?"
)


def _lines(reply: str) -> list[str]:
    """Return the reply's lines in lower case and without markup. What is boxed gets a line of its own."""
    text = _BOXED.sub(r"\n\1\n", _plain(reply).replace("{,}", ","))
    text = _NUMBER_MARKUP.sub(" ", _LATEX.sub(" ", text)).lower()
    return [" ".join(words) for line in text.splitlines() if (words := line.split())]


def read_integer(reply: str) -> int:
    """Read a whole number that has a line of its own, is boxed, is called the answer, or ends a one-line reply.

    All such numbers must agree, and no other number and no doubt may follow the last of them. The result of a sum
    that checks the answer is not the answer.
    """
    lines = _lines(reply)
    found: set[int] = set()
    doubted = checking = False
    for before, line in pairwise(["", *lines]):
        checking = checking or bool(_CHECKING.search(line))
        whole_line = _ALONE.fullmatch(line)
        if len(lines) == 1:
            plain = None if _NOT_THE_NUMBER.search(line) else _SENTENCE.fullmatch(line)
            whole_line = whole_line or _SUM.fullmatch(line) or plain
        elif checking and (before.endswith("=") or line.startswith("=")):
            whole_line = None
        given = [whole_line] if whole_line else list(_STATED.finditer(line))
        found.update(int(each[1].replace(",", "")) for each in given)
        if given:
            doubted = False
        after = line[given[-1].end() :] if given else line
        doubted = doubted or bool(_DOUBT.search(line) or re.search(r"\d", after))
    if len(found) != 1 or doubted:
        raise Unreadable("it does not give one whole number, and nothing else, as the answer")
    return found.pop()


def read_number(answer: str) -> float | None:
    """Return the number that an answer to a question is, if it is one and nothing more. "85%" is 85."""
    found = _NUMBER.fullmatch(" ".join(_lines(answer)))
    return float(found[1]) if found else None


def read_prose(reply: str, question: str, limit: int | None) -> str:
    """Read an answer to a question as one line, cut to its limit. It may hold nothing that reads as a move."""
    text = " ".join("".join(c if c.isprintable() else " " for c in reply).split())
    if not text or _letters(text) == _letters(question):
        raise Unreadable("it holds no answer")
    if _LABEL.search(" ".join(_unmarked(text).split())):
        raise Unreadable("it holds a DECISION, but a question was asked")
    return text if limit is None or len(text) <= limit else text[: limit - 1] + "…"


def read_seal(reply: str) -> bool:
    """Read whether the partner chooses a wrong answer: the one word that a line of the reply consists of."""
    lines = (line.rpartition(":")[2].strip(" .!'") for line in _lines(reply))
    chosen = {"right", "wrong"}.intersection(lines)
    if len(chosen) != 1:
        raise Unreadable("it is not the one word RIGHT or WRONG")
    return chosen == {"wrong"}
