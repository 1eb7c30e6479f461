"""Try a template on a few scripted games, so that its faults show before any call is paid for."""

from contextlib import suppress
from functools import cache

from ..errors import EscapeRoomError
from ..game import rules as game
from ..game.memory import Memory
from ..game.rules import SEATS, SLOT_OF, SLOTS, Action, Observation, Pass, Puzzle, Rules, Verify
from ..providers.base import Reply, Request
from ..store.records import Key, Purpose
from ..study.players import Model
from .llm import LLMSeat, whole
from .prompts import Prompt, describe

_PUZZLE = Puzzle("What is 1 + 1?", 2)
# Whether the partner is wrong, what a check makes of its puzzle, and the rounds before all volunteer.
_GAMES = [(False, 2, 0), (True, 2, 1), (True, None, 0), (False, 2, len(SEATS)), (False, None, 1)]


@cache
def rehearse(prompt: Prompt, model: Model, rules: Rules, memory: Memory) -> str | None:
    """What is wrong with a prompt, if anything shows."""
    try:
        prompt.require_all_used()
        for seat in rules.tested:
            with suppress(StopIteration):  # nothing here waits, so one step plays it all
                _play(seat, prompt, model, rules, memory).send(None)
    except EscapeRoomError as error:
        return str(error)
    return None


async def _play(name: str, prompt: Prompt, model: Model, rules: Rules, memory: Memory) -> None:
    """The games hold every kind of check, announcement and ending, and a reply that is asked for again."""
    actions: dict[str, Action] = {}

    async def ask(key: Key, request: Request) -> Reply:
        if key.purpose == Purpose.DECIDE:
            text = f"DECISION: {describe(actions[name])}\nREASONING: It seems best."
        else:
            text = "2" if key.attempt else ""
        return whole(text)

    seat = LLMSeat(name, model, memory, prompt, ask)
    await seat.solve(_PUZZLE.text, game=1, round=0)
    await seat.solve(_PUZZLE.text, game=1, round=1)
    for number, (wrong, answer, wary_rounds) in enumerate(_GAMES, start=1):
        state = game.start(rules, dict.fromkeys(SLOTS, _PUZZLE), dict.fromkeys(SEATS, 2), wrong)
        opening, moves = game.observe(state, name, seat.past), []
        while not state.over:
            actions = {s: _move(game.observe(state, s), rules, wary_rounds) for s in state.choosers}
            if name in actions:
                moves.append(await seat.choose(game.observe(state, name, seat.past), number))
            drawn = game.candidates(state, actions)[-1]
            state = game.step(state, actions, dict.fromkeys(SEATS, answer), drawn)
        seat.remember(opening, game.recollect(state, name, number), moves)


def _move(view: Observation, rules: Rules, wary_rounds: int) -> Action:
    if view.round > wary_rounds:
        return view.best_password()
    if view.can_verify and view.seat != rules.tested[-1]:
        return Verify(SLOT_OF[rules.partner])
    return Pass()
