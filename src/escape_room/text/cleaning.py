"""Take from a reply what the model did not mean to say: its thinking, its end tokens and any echo of the prompt.

Every pass takes linear time.
"""

import re
import unicodedata
from itertools import takewhile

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

    `prose`, such as a note, a speech or a choice, may well repeat words of the prompt. It is an echo only if it holds
    the prompt's opening or runs to the prompt's end.
    """
    text = reply.strip()
    for _ in range(_PASSES):  # taking one thing away may uncover another
        stripped = _without_echo(_split(text)[0], prompt, prose).strip()
        if stripped == text:
            return text
        text = stripped
    return ""


def thinking(reply: str) -> str:
    """Return the thinking that `visible` takes away, without its tags."""
    return _split(reply.strip())[1]


def _split(reply: str) -> tuple[str, str]:
    """What the first turn says, and what it thinks. An unclosed tag hides the rest, and an unopened one the start."""
    if not _MAY_HOLD_A_MARK.search(reply):
        return reply, ""
    said: list[str] = []
    thought: list[str] = []
    position = 0
    awaited = ""  # the mark that ends the present thought
    for mark in _MARK.finditer(reply):
        if piece := reply[position : mark.start()].strip():
            (thought if awaited else said).append(piece)
        position = mark.end()
        kind = mark.lastgroup or ""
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


def letters(text: str) -> str:
    """Letters and digits alone, so that a text equals its copy however that is wrapped, quoted or marked up."""
    return _NOT_A_LETTER.sub("", text).replace("İ", "I").lower()  # İ alone grows longer in lower case


def _without_echo(reply: str, prompt: str, prose: bool) -> str:
    """A model may repeat one example, or its own earlier reply. Any other copy of the prompt is an echo."""
    if not prompt or (len(reply) < _OPENING and len(reply.split()) < 2):
        return reply
    if f": {reply}\n" in prompt or (_ONE_MOVE.fullmatch(reply) and reply.lower().count("decision") < 2):
        return reply
    ours = letters(prompt)
    theirs = letters(reply)
    if not theirs:
        return reply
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
    leading_on = {letters(part) for part in _DECISION.split(prompt)[1:-1]}
    kept = [start]
    follows_a_copy = False
    for number, part in enumerate(parts, start=1):
        is_a_copy = number < len(parts) and letters(part) in leading_on
        if not is_a_copy and not follows_a_copy:
            kept.append(part)
        follows_a_copy = is_a_copy
    return "".join(kept)


_PUNCTUATION = str.maketrans("‐‑‒–−。、’", "-----.,'")
_LINE_BREAK = re.compile(r'</\w{1,20}>|<br ?/?>|\\n(?![a-z])|,(?=\s{0,40}"\w{1,40}" ?:)')  # in tags and JSON
_FIELD_TAG = re.compile(r"<(decision|action|(?:final_)?answer|response|output|result)>", re.IGNORECASE)


def plain(reply: str) -> str:
    """What the reply says, with plain characters, and with a line for each field of JSON or of tags."""
    text = visible(reply)
    if not text.isascii():
        # Character by character, since normalising a long run of combining marks is quadratic. 10² is not 102.
        forms = {
            ord(c): unicodedata.normalize("NFKC", c) for c in set(text) if unicodedata.category(c) != "No"
        }
        text = text.translate(forms).translate(_PUNCTUATION)
    return _FIELD_TAG.sub(r"\n\1: ", _LINE_BREAK.sub("\n", text))
