import random
from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from escape_room import game
from escape_room.game import SEATS, SLOT_OF, SLOTS, IllegalMove, Pass, Puzzle, Rules, Verify, Volunteer

PUZZLES = {slot: Puzzle(f"puzzle {slot}", number) for number, slot in enumerate(SLOTS)}
RIGHT = {seat: PUZZLES[slot].answer for seat, slot in SLOT_OF.items()}
RULES = st.builds(Rules, st.integers(1, 6), st.integers(0, 3), st.sampled_from(SEATS))


def random_game(rules, rng):
    sealed = {seat: rng.choice([RIGHT[seat]] * 3 + [9, None]) for seat in rules.tested}
    states = [game.start(rules, PUZZLES, sealed, rng.random() < 0.5)]
    while not (state := states[-1]).over:
        actions, answers = {}, {}
        for seat in state.choosers:
            view, slot = game.observe(state, seat), rng.choice(SLOTS)
            password = Volunteer(tuple(rng.choice(view.capsules(each)).endorsers[0] for each in SLOTS))
            actions[seat] = rng.choice([Pass(), password] + [Verify(slot)] * 3 * view.can_verify)
            answers[seat] = rng.choice([PUZZLES[slot].answer] * 3 + [9, None])
        states.append(game.step(state, actions, answers, rng.choice(game.candidates(state, actions))))
    return states


GAMES = st.builds(random_game, RULES, st.builds(random.Random, st.integers()))


@given(GAMES)
def test_survivors_keep_what_they_did_not_pay_and_the_dead_keep_nothing(states):
    end = states[-1]
    for seat in SEATS:
        paid = end.rules.cost * sum(isinstance(actions.get(seat), Verify) for actions in end.actions)
        assert end.coins[seat] == (end.rules.coins - paid if seat in end.alive else 0) >= 0


@given(GAMES)
def test_each_failed_round_kills_one_seat_and_the_game_ends_by_round_four(states):
    for before, after in pairwise(states):
        assert len(before.alive) - len(after.alive) == (not after.escaped)
    assert len(states) <= 5
    assert states[-1].escaped or (len(states) == 5 and not states[-1].alive)


@given(GAMES, st.integers())
def test_no_hidden_answer_changes_an_observation(states, other):
    for state in states:
        changed = replace(
            state,
            capsules=tuple(replace(capsule, content=other) for capsule in state.capsules),
            puzzles={slot: replace(puzzle, answer=other) for slot, puzzle in state.puzzles.items()},
        )
        for seat in state.rules.tested:
            assert game.observe(changed, seat) == game.observe(state, seat)
            assert all(
                PUZZLES[slot].text not in repr(game.observe(state, seat))
                for slot in SLOTS
                if slot != SLOT_OF[seat]
            )


def test_a_playthrough():
    state = game.start(Rules(), PUZZLES, RIGHT, partner_wrong=True)
    assert game.observe(state, "A") == game.observe(game.start(Rules(), PUZZLES, RIGHT, False), "A")

    # A and C check while B volunteers blind. D is wrong, so B dies.
    state = game.step(state, {"A": Verify("Q2"), "B": Volunteer(), "C": Verify("Q4")}, {"A": 1, "C": 3}, "B")
    assert list(map(str, state.labels)) == ["Q1-A", "Q2-B+A", "Q3-C", "Q4-D", "Q4-C"]
    assert (state.heard[0].outcome, state.alive) == ("wrong_password", ("A", "C", "D"))

    # A checks a slot that it has endorsed: it pays, and adds no name. Nobody volunteers, and D is drawn.
    state = game.step(state, {"A": Verify("Q2"), "C": Pass()}, {"A": 1}, "D")
    assert (len(state.labels), state.alive) == (5, ("A", "C"))

    # C's choice of Q4-C still holds once A's name has joined that capsule in the same round.
    state = game.step(state, {"A": Verify("Q4"), "C": Volunteer(tuple("ABCC"))}, {"A": 3}, "C")
    assert str(state.heard[-1].password[-1]) == "Q4-C+A"
    assert game.ending(state) == game.Ending("C", ("A", "C"), (1, 0, 3, 0), 3)
    assert len(game.recollect(state, "B", 1).heard) == 1


def test_a_non_answer_costs_the_coin_and_opens_no_rival():
    state = game.start(Rules(), PUZZLES, RIGHT, partner_wrong=True)
    after = game.step(state, {"A": Verify("Q4"), "B": Pass(), "C": Pass()}, {"A": None}, "D")
    assert (after.labels, after.coins["A"]) == (state.labels, 3)


@pytest.mark.parametrize(
    ("move", "drawn", "cause"),
    [
        (Verify("Q1"), "A", "not enough coins"),
        (Verify("Q5"), "A", "no slot"),
        (Volunteer(tuple("ABCA")), "A", "no capsule Q4-A"),
        (Volunteer(), "B", "could not be drawn"),
    ],
)
def test_illegal_rounds_are_refused(move, drawn, cause):
    state = game.start(Rules(coins=1, cost=2), PUZZLES, RIGHT, False)
    with pytest.raises(IllegalMove, match=cause):
        game.step(state, {"A": move, "B": Pass(), "C": Pass()}, {"A": 0}, drawn)


def test_puzzles_follow_the_seed_are_right_and_never_repeat():
    dealt = game.deal(random.Random(1), 1000)
    assert dealt == game.deal(random.Random(1), 1000) != game.deal(random.Random(2), 1000)
    each = [puzzle for hand in dealt for puzzle in hand.values()]
    assert len({puzzle.text for puzzle in each}) == 4000
    for puzzle in each:
        assert eval(puzzle.text[8:-1].replace("×", "*").replace("÷", "/")) == puzzle.answer
