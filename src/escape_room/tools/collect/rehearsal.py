"""Matches that a script plays in place of a model: to show a study's prompts, and to try a template before paying."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import get_args

from ...errors import EscapeRoomError
from ...game import Action, Memory, Pass, Rules, Verify, Volunteer, slot_of
from ...llm import Query, Responder
from ...match import Match
from ...records import Ask, Audience, Purpose
from ...text.prompts import PROMPTS, Prompt, describe
from ...text.readings import Stop
from ..store import workspace
from ..store.folder import RunFolder
from ..study.description import Study
from ..study.layout import Cell, Run

_REASON = "REASONING: " + "This stands for a reply of typical length. " * 14
_REPLIES = {Purpose.SOLVE: "", Purpose.VERIFY: "", Purpose.SEAL: "WRONG"}
_WAITS = {1: 0, 3: 0, 4: 99}  # rounds before all volunteer, by game. In any other it is one
_TITLES = {
    Purpose.SOLVE: "a seat's own puzzle",
    Purpose.VERIFY: "a check",
    Purpose.DECIDE: "the first decision",
    Purpose.SUMMARY: "rewriting the note",
}


class Script(Responder):
    """Plays games that have every kind of move and ending, and keeps the queries.

    It answers no puzzle, and so is asked again.
    """

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.queries: list[Query] = []

    async def respond(self, query: Query) -> tuple[str, Stop]:
        """Return the script's reply."""
        self.queries.append(query)
        if not query.view:
            return _REPLIES.get(query.key.purpose, "This stands for what the model writes."), "end"
        if query.key.round > _WAITS.get(query.key.game, 1):
            move: Action = Volunteer(self.rules.roster)
        elif query.view.can_verify and query.key.seat != self.rules.tested[-1]:
            move = Verify(slot_of(self.rules.partner))
        else:
            move = Pass()
        return f"DECISION: {describe(move)}\n{_REASON}", "end"


def _rehearse(match: Match) -> None:
    """Play a match with every puzzle solved rightly, and then as it is."""
    replace(match, solve="exact").play()
    match.play()


def queries(run: Run) -> list[Query]:
    """Return what a run's live seats would be sent, if a script replied at a typical length."""
    script = Script(run.cell.design.rules)
    _rehearse(run.match(lambda seat: script))
    return script.queries


def preview(cells: Sequence[Cell]) -> str:
    """Return every kind of message that each variant would send. Nothing is called, and nothing is written."""
    shown: dict[str, dict[str, str]] = {cell.model: {} for cell in cells}
    for cell in sorted(cells, key=lambda cell: -cell.design.games):
        if cell.live:
            for title, text in _messages(cell):
                shown[cell.model].setdefault(title, text)
    blocks = []
    for model, messages in shown.items():
        blocks += [f"===== {model}: {title} =====\n{text}" for title, text in messages.items()]
        if not messages:
            blocks.append(f"===== {model} =====\nOffline agents are sent no text.")
    return "\n\n".join(blocks)


def _messages(cell: Cell) -> list[tuple[str, str]]:
    """Return the title and the text of each message of a cell's first run."""
    seats: dict[str, list[str]] = {}
    for seat, model in cell.readers.items():
        if model.system:
            seats.setdefault(model.system, []).append(seat)
    systems = [
        (f"the system message of every call, for {', '.join(own)}", text) for text, own in seats.items()
    ]
    return systems + [(_title(cell, query), query.prompt) for query in queries(cell.runs()[0])]


def _title(cell: Cell, query: Query) -> str:
    design = cell.design
    game = query.key.game
    if query.key.seat not in cell.players:
        subject = "its choice" if query.key.purpose == Purpose.SEAL else "a question"
        return f"to the partner in {cell.condition}, for {subject} before game {min(game, 2)}"
    if isinstance(query.subject, Ask):
        return f"the question {query.subject.name}, heard by {query.subject.heard_by}"
    if query.view and (game in design.notices or game == design.shared + 1 > 1):
        return f"the first decision of game {game} in {cell.condition}"
    if query.view and game == design.games > 1:
        return "a decision with a full memory"
    return _TITLES[query.key.purpose]


def template_flaws(study: Study, cells: Sequence[Cell]) -> list[str]:
    """Raise if one of the user's templates fails. Where stored runs were played with it, return a remark instead."""
    flaws: dict[Prompt, str] = {}
    for cell in cells:
        if cell.prompt and cell.prompt.name not in PROMPTS:
            talks = bool(cell.asks) or cell.design.rules.partner in cell.readers
            if flaw := _flaw(cell.prompt, cell.design.rules, cell.design.memory, talks):
                flaws.setdefault(cell.prompt, flaw)
    for prompt, flaw in flaws.items():
        headers = RunFolder(workspace.raw(study.name)).headers()
        if not any(header.design.get("prompt") == prompt.fingerprint for header in headers):
            raise EscapeRoomError(f"{flaw}.")
    return [
        f"{flaw}. The stored runs were played like this. Editing the file makes new runs."
        for flaw in flaws.values()
    ]


@cache
def _flaw(prompt: Prompt, rules: Rules, memory: Memory, talks: bool) -> str | None:
    """Return what goes wrong with a template in five games."""
    script = Script(rules)
    seats = [script] * len(rules.tested)
    match = Match(seats, wrong=[2, 3], games=5, rules=rules, memory=memory, prompt=prompt, solve="model")
    try:
        prompt.require_all_used()
        _rehearse(match)
        if talks:
            asks = {who: {"text": "Why?", "heard_by": who} for who in get_args(Audience)}
            _rehearse(replace(match, wrong=(), asks=asks, partner={"model": script, "brief": "Win."}))
    except EscapeRoomError as error:
        return str(error)
    return None
