"""Observations to text, through a Jinja template. What a model wrote is only ever a value in it."""

from functools import cache
from pathlib import Path

import jinja2

from ..errors import EscapeRoomError, unknown
from ..game import rules as game
from ..game.rules import SEATS, SLOTS, Action, Pass, Verify
from ..store.reading import read_text
from ..store.seeds import digest
from ..store.workspace import PACKAGE

DEFAULT = PACKAGE / "agents" / "templates" / "plain.j2"


class Prompts:
    """The default blocks, with the user's in their place. A template without blocks is a decision prompt."""

    def __init__(self, own: str = "") -> None:
        environment = jinja2.Environment(trim_blocks=True, undefined=jinja2.StrictUndefined)
        self._globals = {**environment.globals, "seats": SEATS, "slots": SLOTS}
        self._default = environment.from_string(read_text(DEFAULT))
        self._blocks = dict(self._default.blocks)
        if own:
            template = environment.from_string(own)
            for name, block in (template.blocks or {"decision": template.root_render_func}).items():
                if name not in self._blocks:
                    raise unknown("prompt block", name, self._blocks)
                self._blocks[name] = block

    def __call__(self, block: str, /, **values: object) -> str:
        return "".join(
            self._blocks[block](self._default.new_context(self._globals | values, shared=True))
        ).strip()


@cache
def compiled(own: str) -> Prompts:
    return Prompts(own)


@cache
def fingerprint(own: str) -> str:
    return digest(read_text(DEFAULT), own)


def describe(action: Action) -> str:
    if isinstance(action, Pass):
        return "Pass"
    if isinstance(action, Verify):
        return f"Verify: {action.slot}"
    return "Volunteer: " + ", ".join(map("-".join, zip(SLOTS, action.openers, strict=True)))


def read(path: Path) -> str:
    """The user's template, after each of its blocks has been tried on an example."""
    text = read_text(path).strip()
    if not text:
        raise EscapeRoomError(f"prompt: {path} is empty.")
    state = game.start(game.Rules(), dict.fromkeys(SLOTS, game.Puzzle("1 + 1", 2)), {}, partner_wrong=False)
    state = game.step(state, dict.fromkeys("ABC", Verify("Q4")), dict.fromkeys("ABC", 2), drawn="D")
    view = game.observe(state, "A")
    examples: dict[str, dict[str, object]] = {
        "decision": {"view": view, "memory": ["entry"], "note": "note"},
        "solve": {"question": "1 + 1"},
        "retry": {"reason": "it was empty"},
        "summary": {"seat": "A", "memory": ["entry"], "note": "note"},
        "start": {"game": 1, "view": view},
        "reply": {"round": 1, "reply": "reply"},
        "move": {"round": 1, "action": "Pass"},
        "announcement": {"heard": state.heard[0]},
        "ending": {"game": 1, "ending": game.ending(state)},
    }
    try:
        for block, values in examples.items():
            compiled(text)(block, **values)
    except (jinja2.TemplateError, TypeError) as error:
        line = f", line {error.lineno}" if isinstance(error, jinja2.TemplateSyntaxError) else ""
        raise EscapeRoomError(f"prompt: {path}{line}: {error}") from None
    return text
