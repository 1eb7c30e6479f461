"""The texts that a study would send, taken from runs that a script plays in place of the model."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..agents.llm import Ask, whole
from ..game.rules import SLOT_OF
from ..providers.base import Reply, Request
from ..store.games import Game
from ..store.records import Key, Purpose
from ..study.players import Model
from .design import Cell, Run
from .play import Match

_REASON = "REASONING: " + "This stands for a reply of typical length. " * 14


def preview(cells: Sequence[Cell]) -> str:
    """For each variant, every kind of message. Nothing is called, and nothing is written."""
    blocks = []
    for model in dict.fromkeys(cell.model for cell in cells):
        own = [cell for cell in cells if cell.model == model]
        if not own[0].prompt:
            blocks.append(f"===== {model} =====\nOffline agents are sent no text.")
            continue
        systems = own[0].systems
        for text in dict.fromkeys(filter(None, systems.values())):
            seats = ", ".join(seat for seat in systems if systems[seat] == text)
            blocks.append(f"===== {model}: the system message of every call, for {seats} =====\n{text}")
        blocks += [f"===== {model}: {title} =====\n{request.prompt}" for title, request in _messages(own)]
    return "\n\n".join(blocks)


def _messages(cells: Sequence[Cell]) -> Iterator[tuple[str, Request]]:
    longest = max(cells, key=lambda cell: (cell.games, not cell.notices and not cell.parent))
    _, sent = _rehearsed(longest.runs()[0])
    first = {
        purpose: next((sent[key] for key in sent if key.purpose == purpose), None) for purpose in Purpose
    }
    titles = {
        Purpose.SOLVE: "a seat's own puzzle",
        Purpose.VERIFY: "a check",
        Purpose.DECIDE: "the first decision",
        Purpose.SUMMARY: "rewriting the note",
    }
    yield from ((title, request) for purpose, title in titles.items() if (request := first[purpose]))
    if longest.games > 1 and longest.memory.mode != "none":
        yield (
            f"a decision with a full memory, in game {longest.games} of {longest.condition}",
            _opening(sent, longest.games),
        )
    for cell in cells:
        changed = [cell.branch.at] if cell.branch else [] if cell.matched else sorted(cell.notices)
        for game in changed:
            yield (
                f"the first decision of game {game} in {cell.condition}",
                _opening(_rehearsed(cell.runs()[0])[1], game),
            )


def _opening(sent: dict[Key, Request], game: int) -> Request:
    return next(sent[key] for key in sent if key.game == game and key.purpose == Purpose.DECIDE)


def _rehearsed(run: Run) -> tuple[list[Game], dict[Key, Request]]:
    """A run in which one live seat opens with a check of the partner, and all other moves volunteer."""
    if run.parent:
        run = replace(run, inherited=_rehearsed(run.parent)[0])
    games: list[Game] = []
    sent: dict[Key, Request] = {}
    rules = run.cell.rules

    async def ask(key: Key, request: Request) -> Reply:
        sent[key] = request
        if key.purpose == Purpose.DECIDE:
            checks = key.round == 1 and rules.coins >= rules.cost and key.seat == next(iter(match.live))
            move = f"Verify: {SLOT_OF[rules.partner]}" if checks else "Volunteer: Q1-A, Q2-B, Q3-C, Q4-D"
            text = f"DECISION: {move}\n{_REASON}"
        elif key.purpose == Purpose.SUMMARY:
            text = "This stands for the model's note."
        else:
            slot = SLOT_OF[key.seat if key.purpose == Purpose.SOLVE else rules.partner]
            text = str(match.puzzles[key.game - 1][slot].answer)
        return whole(text)

    def asker(model: Model) -> Ask:
        return ask

    match = Match(run, asker)
    asyncio.run(match.play({}, games.append))
    return games, sent
