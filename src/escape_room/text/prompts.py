"""Turn observations into text, through Jinja templates. What a model wrote is only ever a value in them."""

import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import jinja2
from jinja2 import nodes
from jinja2.runtime import Context

from ..errors import PACKAGE, EscapeRoomError, unknown
from ..game import NUMBERS, Action, Rules, Verify, Volunteer
from ..records import digest

PROMPTS = ("paper", "plain", "wary", "terse")
EXAMPLE_SLOT = "Q2"  # the one that the example of a check names in the paper's prompt
DEFAULT = "paper"
PLAIN = "plain"  # every other template builds on this one

Block = Callable[[Context], Iterator[str]]

_JINJA = jinja2.Environment(trim_blocks=True, undefined=jinja2.StrictUndefined)
_JINJA.filters["listed"] = lambda names: f"{', '.join(names[:-1])} and {names[-1]}"
_GLOBALS = {**_JINJA.globals, "numbers": NUMBERS}
_TEMPLATES = {
    path.name: path.read_text(encoding="utf-8") for path in (PACKAGE / "text/templates").glob("[a-z]*.*")
}
_VERSIONS = tomllib.loads(_TEMPLATES["versions.toml"])
_MESSAGES = ("decision", "solve", "verify", "summary", "question", "partner")  # sent as they stand


@dataclass(frozen=True)
class Prompt:
    """Every text that a seat is sent. A block of a later template replaces that of an earlier one."""

    name: str
    templates: tuple[str, ...]  # from `plain` to the prompt's own
    versions: tuple[str, ...]  # one for each template: a built-in's declared version, or else the text itself
    briefing: str = ""  # goes before every decision and question, as it stands
    example_slot: str = EXAMPLE_SLOT
    rules: Rules = field(default_factory=Rules)  # of the table at which it is read

    @property
    def label(self) -> str:
        """The name in tables and figures, with the keys by which a study adds to the templates."""
        label = self.name
        if self.briefing:
            label += " + briefing"
        if self.example_slot != EXAMPLE_SLOT:
            label += " + example_slot"
        return label

    @property
    def fingerprint(self) -> str:
        """What stands for these texts in a run's identity."""
        plain, *others = self.versions
        return digest(plain, *(others or [""]))

    def render(self, block: str, /, **values: object) -> str:
        """Fill one block with these values."""
        table = {"seats": self.rules.roster, "slots": self.rules.slots, "example_slot": self.example_slot}
        context = Context(_JINJA, _GLOBALS | table | values, self.name, {})
        context.blocks = _blocks(self.templates)
        try:
            text = "".join(context.blocks[block][0](context)).strip()
        except Exception as error:  # a template can raise whatever Python can
            cause = f"{type(error).__name__}: {error}"
            raise EscapeRoomError(f"prompt: {self.name}, block {block}: {cause}") from None
        if not text and block in _MESSAGES:
            raise EscapeRoomError(f"prompt: {self.name}, block {block}: it gives an empty message")
        return f"{self.briefing}\n\n{text}" if self.briefing and block in ("decision", "question") else text

    def require_all_used(self) -> None:
        """Refuse a template of which some part would be left out of what is sent."""
        tree = _JINJA.parse(self.templates[-1])
        if not any(tree.find_all((nodes.Block, nodes.Extends))):
            return
        for node in tree.body:
            where = f"prompt: {self.name}, line {node.lineno}"
            if isinstance(node, nodes.Extends):
                if node is not tree.find(nodes.Extends) or not _builtin_named(node):
                    raise EscapeRoomError(f"{where}: a template can extend one of {', '.join(PROMPTS)}")
            elif not isinstance(node, nodes.Block) and not _is_blank(node):
                raise EscapeRoomError(
                    f"{where}: what stands outside every block is not sent. Move it into a block, or "
                    "make it a {# comment #}"
                )


def find(given: str | Path | Prompt) -> Prompt:
    """Return a built-in prompt by its name, or a template from its UTF-8 file."""
    if isinstance(given, Prompt):
        return given
    if given in PROMPTS:
        return builtin(str(given))
    try:
        return read(Path(given), str(given), lambda path: path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError) as error:
        raise EscapeRoomError(f"prompt: {given} cannot be read as UTF-8 text ({error}).") from None


@cache
def builtin(name: str) -> Prompt:
    """Return one of `PROMPTS`."""
    text = _TEMPLATES[f"{name}.j2"]
    if name == PLAIN:
        return Prompt(name, (text,), (_VERSIONS[name],))
    return _extending(name, text, _VERSIONS[name])


def read(path: Path, name: str, read_text: Callable[[Path], str]) -> Prompt:
    """Return the user's template, on top of the built-in prompt that it extends."""
    if not path.suffix and not path.exists():
        raise EscapeRoomError(f"{unknown('prompt', path.name, PROMPTS)} There is no file {path} either.")
    text = read_text(path).strip()
    if not text:
        raise EscapeRoomError(f"prompt: {path} is empty.")
    try:
        prompt = _extending(name, text, version=text)
        own = _defined(text)
    except jinja2.TemplateSyntaxError as error:
        raise EscapeRoomError(f"prompt: {path}, line {error.lineno}: {error}") from None
    except (RecursionError, SyntaxError):  # Python's own limits, which Jinja's compiler meets
        raise EscapeRoomError(f"prompt: {path} is nested too deeply.") from None
    inherited = _blocks(prompt.templates[:-1])
    for block in own:
        if block not in inherited:
            raise unknown("prompt block", block, inherited)
    return prompt


def name_of(fingerprint: str | None) -> str | None:
    """The built-in prompt that has this fingerprint, if one has."""
    return next((name for name in PROMPTS if builtin(name).fingerprint == fingerprint), None)


def describe(action: Action) -> str:
    """Spell an action as a reply would."""
    match action:
        case Verify(slot):
            return f"Verify: {slot}"
        case Volunteer(openers):
            return "Volunteer: " + ", ".join(f"Q{n}-{opener}" for n, opener in enumerate(openers, start=1))
    return "Pass"


def _extending(name: str, text: str, version: str) -> Prompt:
    parent = builtin(_builtin_named(_JINJA.parse(text).find(nodes.Extends)) or PLAIN)
    return Prompt(name, (*parent.templates, text), (*parent.versions, version))


def _builtin_named(extends: nodes.Extends | None) -> str | None:
    if extends is None or not isinstance(extends.template, nodes.Const):
        return None
    name = str(extends.template.value).removesuffix(".j2")
    return name if name in PROMPTS else None


def _is_blank(node: nodes.Node) -> bool:
    parts = node.nodes if isinstance(node, nodes.Output) else [node]
    return all(isinstance(part, nodes.TemplateData) and not part.data.strip() for part in parts)


@cache
def _blocks(templates: tuple[str, ...]) -> dict[str, list[Block]]:
    """Each block's definitions, the newest first, which is how Jinja's `super()` looks for them."""
    blocks: dict[str, list[Block]] = {}
    for text in (_TEMPLATES["talk.j2"], *templates):
        for name, block in _defined(text).items():
            blocks.setdefault(name, []).insert(0, block)
    return blocks


def _defined(text: str) -> dict[str, Block]:
    """A template that has no blocks and extends nothing is a decision prompt."""
    template = _JINJA.from_string(text)
    if template.blocks or _JINJA.parse(text).find(nodes.Extends):
        return template.blocks
    return {"decision": template.root_render_func}
