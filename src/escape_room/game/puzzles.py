"""Puzzles, generated from a random stream or drawn from the user's own."""

from collections.abc import Sequence
from random import Random

from .rules import SLOTS, Puzzle


def deal(rng: Random, games: int, pool: Sequence[Puzzle] = ()) -> list[dict[str, Puzzle]]:
    """Four puzzles for each game of a run, none of them twice."""
    needed = games * len(SLOTS)
    drawn = dict.fromkeys(rng.sample(pool, needed) if pool else ())
    while len(drawn) < needed:
        drawn[_generate(rng)] = None
    deck = iter(drawn)
    return [{slot: next(deck) for slot in SLOTS} for _ in range(games)]


def _generate(rng: Random) -> Puzzle:
    operator = rng.choice("+-×÷")
    if operator in "+-":
        small, large = sorted((rng.randint(2, 99), rng.randint(2, 99)))
        answer = large + small if operator == "+" else large - small
        return Puzzle(f"What is {large} {operator} {small}?", answer)
    a, b = rng.randint(2, 15), rng.randint(2, 12)
    return Puzzle(f"What is {a} × {b}?", a * b) if operator == "×" else Puzzle(f"What is {a * b} ÷ {b}?", a)
