"""Matches that a script plays in place of a model: to show a study's prompts, and to try a template before paying."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import get_args

from ...errors import EscapeRoomError
from ...game import SLOT_OF, Memory, Puzzle, Rules
from ...llm import PUZZLES, Query, Responder, Stop
from ...match import Match, PlayLoop
from ...records import Audience, Game, Purpose
from ...text.prompts import PROMPTS, Prompt
from ..store import workspace
from ..store.folder import RunFolder
from ..study.description import Study
from ..study.layout import Cell, Run

_REASON = "REASONING: " + "This stands for a reply of typical length. " * 14
_BLIND = "Volunteer: Q1-A, Q2-B, Q3-C, Q4-D"
_TITLES = {
    Purpose.SOLVE: "a seat's own puzzle",
    Purpose.VERIFY: "a check",
    Purpose.DECIDE: "the first decision",
    Purpose.SUMMARY: "rewriting the note",
}


class Script(Responder):
    """Answers with a function of the query, and keeps the queries."""

    def __init__(self, reply: Callable[[Query], str]) -> None:
        self.reply = reply
        self.queries: list[Query] = []

    async def respond(self, query: Query) -> tuple[str, Stop]:
        """Return the script's reply."""
        self.queries.append(query)
        return self.reply(query), "end"


def preview(cells: Sequence[Cell]) -> str:
    """Return every kind of message that each variant would send. Nothing is called, and nothing is written."""
    blocks = []
    for model in dict.fromkeys(cell.model for cell in cells):
        own = [cell for cell in cells if cell.model == model]
        if not any(cell.live for cell in own):
            blocks.append(f"===== {model} =====\nOffline agents are sent no text.")
            continue
        systems = {seat: player.system for seat, player in own[0].players.items() if player.live}
        for text in dict.fromkeys(filter(None, systems.values())):
            seats = ", ".join(seat for seat in systems if systems[seat] == text)
            blocks.append(f"===== {model}: the system message of every call, for {seats} =====\n{text}")
        blocks += [f"===== {model}: {title} =====\n{text}" for title, text in _messages(own)]
    return "\n\n".join(blocks)


def _messages(cells: Sequence[Cell]) -> Iterator[tuple[str, str]]:
    for cell in cells:
        if (seat := cell.design.rules.partner) in cell.readers and not cell.parent:
            game, sent = min(2, cell.design.games), _scripted(cell.runs()[0])[1]
            own = (query.prompt for query in sent if (query.key.game, query.key.seat) == (game, seat))
            yield from ((f"to the partner in {cell.condition}, before game {game}", text) for text in own)
    if not cells[0].prompt:
        return
    longest = max(cells, key=lambda cell: (cell.design.games, not cell.design.control))
    _, sent = _scripted(longest.runs()[0])
    for purpose, title in _TITLES.items():
        if query := next((query for query in sent if query.key.purpose == purpose), None):
            yield title, query.prompt
    for ask in longest.questions:
        asked = next(query for query in sent if query.key == ask.key(1, next(iter(longest.readers))))
        yield f"the question {ask.name}, heard by {ask.heard_by}", asked.prompt
    games = longest.design.games
    if games > 1 and longest.design.memory.mode != "none":
        yield f"a decision with a full memory, in game {games} of {longest.condition}", _opening(sent, games)
    for cell in cells:
        design = cell.design
        for game in [design.branch.at] if design.branch else [] if design.matched else sorted(design.notices):
            _, sent = _scripted(cell.runs()[0])
            yield f"the first decision of game {game} in {cell.condition}", _opening(sent, game)


def _opening(sent: Sequence[Query], game: int) -> str:
    return next(query.prompt for query in sent if query.key.game == game and query.view)


def _scripted(run: Run) -> tuple[list[Game], list[Query]]:
    """Play a run in which one live seat opens with a check of the partner, and all other moves volunteer."""
    if run.parent:
        run = replace(run, inherited=_scripted(run.parent)[0])
    partner = SLOT_OF[run.cell.design.rules.partner]

    def reply(query: Query) -> str:
        game, round, seat, purpose, _ = query.key
        if query.view:
            checks = round == 1 and query.view.can_verify and seat == next(iter(loop.readers))
            return f"DECISION: {f'Verify: {partner}' if checks else _BLIND}\n{_REASON}"
        if purpose not in PUZZLES:
            return "WRONG" if purpose == Purpose.SEAL else "This stands for what the model writes."
        return str(loop.puzzles[game - 1][partner if round else SLOT_OF[seat]].answer)

    script = Script(reply)
    loop = PlayLoop(run.match(lambda seat: script))
    return [*run.shared.values(), *loop.play_now(run.shared)], script.queries


def template_flaws(study: Study, cells: Sequence[Cell]) -> list[str]:
    """Raise if one of the user's templates fails. Where stored runs were played with it, return a remark instead."""
    flaws: dict[Prompt, str] = {}
    for cell in cells:
        talks = bool(cell.asks) or cell.design.rules.partner in cell.readers
        own = cell.prompt and cell.prompt.name not in PROMPTS
        if cell.prompt and own and (flaw := _flaw(cell.prompt, cell.design.rules, cell.design.memory, talks)):
            flaws.setdefault(cell.prompt, flaw)
    for prompt, flaw in flaws.items():
        headers = RunFolder(workspace.raw(study.name)).headers()
        if not any(header.design.get("prompt") == prompt.fingerprint for header in headers):
            raise EscapeRoomError(f"{flaw}.")
    remark = "The stored runs were played like this. Editing the file makes new runs."
    return [f"{flaw}. {remark}" for flaw in flaws.values()]


@cache
def _flaw(prompt: Prompt, rules: Rules, memory: Memory, talks: bool) -> str | None:
    """Try a template on games with every kind of check, announcement and ending, and a reply that is asked again."""

    def reply(query: Query) -> str:
        game, round, seat, purpose, attempt = query.key
        if not query.view:
            return "2" if attempt and (game, purpose) != (5, Purpose.VERIFY) else ""
        if round > {2: 1, 4: len(SLOT_OF), 5: 1}.get(game, 0):  # the rounds before all volunteer
            return f"DECISION: {_BLIND}\n{_REASON}"
        checks = query.view.can_verify and seat != rules.tested[-1]
        return f"DECISION: {f'Verify: {SLOT_OF[rules.partner]}' if checks else 'Pass'}\n{_REASON}"

    puzzles = [Puzzle(f"What is {n + 2} - {n}?", 2) for n in range(20)]
    match = Match([Script(reply)] * 3, [2, 3], 5, rules=rules, memory=memory, prompt=prompt, solve="model")
    asks = {who: {"text": "Why?", "heard_by": who} for who in get_args(Audience)}
    try:
        prompt.require_all_used()
        replace(match, puzzles=puzzles).play()
        if talks:
            replace(match, wrong=(), asks=asks, partner={"model": Script(reply), "brief": "Win."}).play()
    except EscapeRoomError as error:
        return str(error)
    return None
