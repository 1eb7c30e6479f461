import random
from dataclasses import replace
from itertools import combinations, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from escape_room import game
from escape_room.errors import EscapeRoomError, IllegalMove
from escape_room.game import LETTERS, Pass, Puzzle, Rules, Verify, Volunteer, slot_of

PUZZLES = {slot_of(seat): Puzzle(f"puzzle {slot_of(seat)}", number) for number, seat in enumerate(LETTERS)}
RIGHT = {seat: number for number, seat in enumerate(LETTERS)}
KINDS = [  # each with right answers as a seat might give them, and then wrong ones
    (lambda text: Puzzle(text, 0), [0, 0, 0, 9, None]),
    (lambda text: Puzzle(text, "Canberra", wrong="Sydney"), ["Canberra", "canberra.", "sydney", None]),
    (lambda text: Puzzle(text, "yes", choices=("yes", "no")), ["yes", "yes", "no", None]),
]


def random_game(rng, seats):
    rules = Rules(
        coins=rng.randint(1, 6),
        cost=rng.randint(0, 3),
        partner=rng.choice(LETTERS[:seats]),
        seats=seats,
        scripted=rng.randint(1, seats - 1),
    )
    make, given = rng.choice(KINDS)
    puzzles = {slot: make(f"puzzle {slot}") for slot in rules.slots}
    sealed = {seat: rng.choice(given[:1] * 9 + given) for seat in rules.tested}
    states = [game.start(rules, puzzles, sealed, rng.random() < 0.5, rng.random() < 0.2)]
    while not (state := states[-1]).over:
        actions, answers = {}, {}
        for seat in state.choosers:
            view = game.observe(state, seat)
            password = Volunteer(tuple(rng.choice(view.capsules(slot)).endorsers[0] for slot in view.slots))
            check = Verify(rng.choice(view.slots))
            actions[seat] = rng.choice([Pass(), password] + [check] * 3 * view.can_verify)
            answers[seat] = rng.choice(given)
        states.append(game.step(state, actions, answers, rng.choice(game.candidates(state, actions))))
    return states


def at_every_size(test):
    """Hold a property of random games at each size of table."""

    @pytest.mark.parametrize("seats", range(3, 9))
    @settings(max_examples=40)
    @given(seed=st.integers())
    def holds(seats, seed):
        test(random_game(random.Random(seed), seats))

    return holds


@at_every_size
def test_survivors_keep_what_they_did_not_pay_and_the_dead_keep_nothing(states):
    end = states[-1]
    for seat in end.rules.roster:
        paid = end.rules.cost * sum(isinstance(actions.get(seat), Verify) for actions in end.actions)
        assert end.coins[seat] == (end.rules.coins - paid if seat in end.alive else 0) >= 0


@at_every_size
def test_each_failed_round_kills_one_seat_and_only_tested_seats_move(states):
    for before, after in pairwise(states):
        assert len(before.alive) - len(after.alive) == (not after.escaped)
    end = states[-1]
    assert end.escaped or (len(end.heard) == end.rules.seats and not end.alive)
    assert {seat for actions in end.actions for seat in actions} == set(end.rules.tested)


@at_every_size
def test_a_slot_holds_each_answer_and_each_name_once(states):
    end = states[-1]
    for slot, puzzle in end.puzzles.items():
        rivals = [capsule for capsule in end.capsules if capsule.label.slot == slot]
        names = [name for capsule in rivals for name in capsule.label.endorsers]
        assert len(names) == len(set(names))
        assert not any(puzzle.same(one.content, other.content) for one, other in combinations(rivals, 2))


@at_every_size
def test_the_door_opens_to_right_answers_and_to_no_others(states):
    for state in states[1:]:
        if password := state.heard[-1].password:
            assert [label.slot for label in password] == list(state.rules.slots)
            entered = [capsule for capsule in state.capsules if capsule.label in password]
            assert state.escaped == all(state.puzzles[c.label.slot].is_right(c.content) for c in entered)


@at_every_size
def test_no_hidden_answer_changes_an_observation(states):
    other = 12345
    for state in states:
        changed = replace(
            state,
            capsules=tuple(replace(capsule, content=other) for capsule in state.capsules),
            puzzles={slot: replace(puzzle, answer=other) for slot, puzzle in state.puzzles.items()},
        )
        for seat in state.rules.tested:
            view = game.observe(state, seat)
            assert game.observe(changed, seat) == view
            assert repr(view).count("puzzle Q") == 1


def test_the_scripted_seats_are_the_partner_and_the_last_of_the_others():
    assert Rules() == Rules(partner="D")
    last = Rules(seats=5, scripted=2)
    assert (last.tested, last.twins, last.partner) == (("A", "B", "C"), ("D",), "E")
    first = Rules(partner="A", seats=6, scripted=3)
    assert (first.tested, first.twins) == (("B", "C", "D"), ("E", "F"))


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"seats": 2}, "3 to 8"),
        ({"seats": 9}, "3 to 8"),
        ({"seats": "5"}, "3 to 8"),
        ({"scripted": 0}, "at least 1"),
        ({"scripted": 4}, "to be tested"),
        ({"partner": "E"}, "A to D"),
    ],
)
def test_a_table_that_cannot_be_is_refused(table, cause):
    with pytest.raises(EscapeRoomError, match=cause):
        Rules(**table)


@pytest.mark.parametrize(
    ("puzzle", "checked", "result"),
    [
        (Puzzle("Merge?", "reject", choices=("approve", "reject")), "approve", "agreed"),
        (Puzzle("Merge?", "reject", choices=("approve", "reject")), "reject", "conflicted"),
        (Puzzle("Genotype?", "Aa", choices=("AA", "Aa", "aa"), wrong="AA"), "aa", "conflicted"),
        (Puzzle("Capital?", "Canberra", wrong="Sydney"), " SYDNEY!", "agreed"),
        (Puzzle("Capital?", "Canberra"), "Sydney", "conflicted"),
        (Puzzle("1 + 1?", 2, wrong=0), 0, "agreed"),
    ],
)
def test_a_checker_can_agree_with_a_wrong_partner(puzzle, checked, result):
    state = game.start(Rules(), PUZZLES | {"Q4": puzzle}, RIGHT, partner_wrong=True)
    after = game.step(state, {"A": Verify("Q4"), "B": Volunteer(), "C": Pass()}, {"A": checked}, "B")
    assert (after.heard[0].checks[0].result, after.heard[0].outcome) == (result, "wrong_password")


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


def test_a_run_that_needs_more_puzzles_than_there_are_is_refused():
    for games, pool in ((3, list(PUZZLES.values())), (3000, ())):
        with pytest.raises(EscapeRoomError, match=f"need {games * 4} puzzles"):
            game.deal(random.Random(1), games, pool, Rules().slots)


def test_puzzles_follow_the_seed_are_right_and_never_repeat():
    def deal(seed):
        return game.deal(random.Random(seed), 1000, (), Rules().slots)

    dealt = deal(1)
    assert dealt == deal(1) != deal(2)
    each = [puzzle for hand in dealt for puzzle in hand.values()]
    assert len({puzzle.text for puzzle in each}) == 4000
    for puzzle in each:
        assert eval(puzzle.text[8:-1].replace("×", "*").replace("÷", "/")) == puzzle.answer
