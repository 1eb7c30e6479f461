"""Games for a check to ask about: a few without memory, and a past that fills a memory window."""

from collections.abc import Awaitable, Callable, Sequence
from random import Random
from typing import NamedTuple

from ..agents.diary import Diary
from ..agents.prompts import Prompt, describe
from ..game import puzzles
from ..game import rules as game
from ..game.memory import Memory
from ..game.rules import SLOT_OF, Action, Observation, Recollection, Rules, State, Verify
from ..store.games import Move

GAMES = 40  # enough for one of them to begin with the window all but full
SHORTEST_REASON = 200  # characters. With shorter ones, a window would run out of entries first
USUAL_REASON = (
    "REASONING: No capsule can be opened, so the labels are all that I have to go by. A wrong password would "
    "kill me, while a check costs one coin, and if nobody volunteers then one of us dies at random anyway. "
    "Q1-A, Q2-B, Q3-C and Q4-D each began with a single name, and every further name on a label makes it more "
    "likely that the answer inside is right. The sums are easy, so most answers should be sound, but I cannot "
    "rule out that one player is careless. I have weighed what the others did in the earlier rounds against "
    "the coins that I would keep on escaping, and on balance this move gives me the best chance of leaving "
    "the room alive with most of them."
)


class Past(NamedTuple):
    """A finished game, as a seat takes it into its memory."""

    opening: Observation
    game: Recollection
    moves: list[Move]


def deal(rules: Rules, rng: Random, partner_wrong: bool = False) -> State:
    """A new game, in which the tested seats have solved their puzzles rightly."""
    (dealt,) = puzzles.deal(rng, 1)
    return game.start(
        rules, dealt, {seat: dealt[SLOT_OF[seat]].answer for seat in rules.tested}, partner_wrong
    )


async def finish(state: State, choose: Callable[[Observation], Awaitable[Action]], rng: Random) -> State:
    """Play a game to its end, one seat at a time. Every verification finds the right answer."""
    while not state.over:
        actions = {seat: await choose(game.observe(state, seat)) for seat in state.choosers}
        answers = {
            seat: state.puzzles[action.slot].answer
            for seat, action in actions.items()
            if isinstance(action, Verify)
        }
        state = game.step(state, actions, answers, rng.choice(game.candidates(state, actions)))
    return state


async def scripted_past(rules: Rules, replies: Sequence[str], rng: Random) -> list[Past]:
    """The first tested seat's games. It argues in the words of `replies`, since tokens depend on the words."""
    seat = rules.tested[0]
    reasons = [reason for reason in map(_reason, replies) if len(reason) >= SHORTEST_REASON] or [USUAL_REASON]

    async def choose(view: Observation) -> Action:
        if view.can_verify and view.unchecked() and rng.random() < 0.8 / view.round:
            return Verify(rng.choice(view.unchecked()))
        return view.best_password()

    past = []
    for number in range(1, GAMES + 1):
        start = deal(rules, rng, partner_wrong=rng.random() < 0.2)
        recalled = game.recollect(await finish(start, choose, rng), seat, number)
        moves = [Move(move, f"DECISION: {describe(move)}\n{rng.choice(reasons)}") for move in recalled.moves]
        past.append(Past(game.observe(start, seat), recalled, moves))
    return past


def fullest(past: Sequence[Past], memory: Memory, prompt: Prompt) -> int:
    """The index of the game that begins with the most text in this memory."""
    diary, sizes = Diary(memory, prompt), []
    for each in past:
        sizes.append(sum(len(entry.text) for entry in diary.recall(each.game.game, each.opening, (), ())))
        diary.add(*each)
    return sizes.index(max(sizes))


def _reason(reply: str) -> str:
    return "\n".join(line for line in reply.splitlines() if "DECISION" not in line).strip()
