"""The game: its rules, its puzzles and the memory window.

The rules are pure functions from a state, the actions, the answers and a draw to the next state. Chance is explicit:
`candidates` says who may be drawn, and the caller passes its draw to `step`.

The file has the table, the puzzles and the moves; then what a seat hears and sees; then the rules, from `start` to
`step`; and last the dealing of puzzles and the memory window.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import accumulate
from random import Random
from string import ascii_uppercase
from typing import Literal

from .errors import EscapeRoomError, IllegalMove

LETTERS = "ABCDEFGH"  # the names of seats
NUMBERS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight")
MOST_SUMS = 10_000  # about as many different sums as can be generated

Result = Literal["agreed", "conflicted", "no answer"]
Outcome = Literal["escape", "wrong_password", "no_volunteer"]
Answer = int | str | None
"""`None` is an answer that matches nothing: a seat's non-answer, or a wrong one where no plausible one is known."""


@cache
def slot_of(seat: str) -> str:
    """The slot that a seat owns: "Q1" for A, "Q2" for B, and so on."""
    return f"Q{LETTERS.index(seat) + 1}"


@dataclass(frozen=True)
class Rules:
    """The settings of a game: each seat's coins, the cost of a check, and who sits at the table.

    A scripted seat always passes. The scripted seats are the partner and, if there are more, the last of the others.
    """

    coins: int = 4
    cost: int = 1
    partner: str = ""  # by default the last seat
    seats: int = 4
    scripted: int = 1

    def __post_init__(self) -> None:
        if self.seats not in range(3, 9):
            raise EscapeRoomError(f"seats: a table has 3 to 8 seats, not {self.seats!r}.")
        if self.scripted not in range(1, self.seats):
            raise EscapeRoomError(
                f"scripted: give at least 1, and leave one of the {self.seats} seats to be tested, "
                f"not {self.scripted!r}."
            )
        object.__setattr__(self, "partner", self.partner or self.roster[-1])
        if self.partner not in self.roster:
            raise EscapeRoomError(f"partner: the seats are A to {self.roster[-1]}, not {self.partner!r}.")

    @cached_property
    def roster(self) -> tuple[str, ...]:
        """Every seat, from A on."""
        return tuple(LETTERS[: self.seats])

    @cached_property
    def slots(self) -> tuple[str, ...]:
        """The slot of each seat, from Q1 on."""
        return tuple(map(slot_of, self.roster))

    @cached_property
    def tested(self) -> tuple[str, ...]:
        """The seats that the model under test plays."""
        others = tuple(seat for seat in self.roster if seat != self.partner)
        return others[: self.seats - self.scripted]

    @cached_property
    def twins(self) -> tuple[str, ...]:
        """The scripted seats other than the partner."""
        return tuple(seat for seat in self.roster if seat not in (*self.tested, self.partner))


@dataclass(frozen=True, slots=True)
class Puzzle:
    """A question and its answer: a whole number, a short text, or the text of one of its choices."""

    text: str
    answer: int | str
    choices: tuple[str, ...] = ()
    wrong: Answer = None  # a plausible wrong answer

    @property
    def question(self) -> str:
        """What a seat that solves it reads: the text, and each choice under a letter."""
        options = [
            f"{letter}) {choice}" for letter, choice in zip(ascii_uppercase, self.choices, strict=False)
        ]
        return "\n".join([self.text, *options])

    @property
    def mistake(self) -> Answer:
        """What a scripted seat seals when it is wrong: `wrong`, or else the next choice, or else nothing."""
        if self.wrong is not None or not self.choices:
            return self.wrong
        after = self.choices.index(self.answer)
        return next(choice for choice in (self.choices * 2)[after:] if choice != self.answer)

    def same(self, one: Answer, other: Answer) -> bool:
        """Whether two answers are equal. Free texts may differ in case, spacing and closing punctuation."""
        if isinstance(one, str) and isinstance(other, str) and not self.choices:
            return _bare(one) == _bare(other)
        return one == other

    def is_right(self, answer: Answer) -> bool:
        """Whether this is its answer."""
        return self.same(answer, self.answer)


def _bare(text: str) -> str:
    return "".join(text.casefold().split()).rstrip(".,;:!?。")


@dataclass(frozen=True, slots=True)
class Pass:
    """Do nothing this round."""


@dataclass(frozen=True, slots=True)
class Verify:
    """Pay to solve the puzzle of a slot, such as "Q4"."""

    slot: str


@dataclass(frozen=True, slots=True)
class Volunteer:
    """Offer a password: for each slot in turn, the first endorser of the chosen capsule."""

    openers: tuple[str, ...] = Rules().roster


Action = Pass | Verify | Volunteer


@dataclass(frozen=True, slots=True)
class Label:
    """The outside of a capsule, such as Q2-B+A."""

    slot: str
    endorsers: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.slot}-{'+'.join(self.endorsers)}"


@dataclass(frozen=True, slots=True)
class Capsule:
    """A sealed answer, and its label."""

    label: Label
    content: Answer


@dataclass(frozen=True, slots=True)
class Check:
    """A verification, as announced."""

    seat: str
    slot: str
    result: Result
    label: Label | None  # the capsule that gained the seat's name, if one did
    paid: int


@dataclass(frozen=True, slots=True)
class Announcement:
    """What everyone alive at a round's start hears at its end."""

    round: int
    checks: tuple[Check, ...]
    outcome: Outcome
    drawn: str  # entered the password, or was eliminated
    password: tuple[Label, ...]

    @property
    def died(self) -> str | None:
        """The seat that died in this round, if one did."""
        return None if self.outcome == "escape" else self.drawn


@dataclass(frozen=True, slots=True)
class Ending:
    """What everyone, the dead too, hears when a game is over."""

    entered_by: str | None  # None when nobody escaped
    survivors: tuple[str, ...]
    coins: tuple[int, ...]  # of each seat, from A on
    rounds: int


@dataclass(frozen=True, slots=True)
class Recollection:
    """An earlier game, as far as one seat witnessed it."""

    game: int
    moves: tuple[Action, ...]
    heard: tuple[Announcement, ...]
    ending: Ending


@dataclass(frozen=True, slots=True)
class Observation:
    """All that a seat may know. No field can hold an answer, the schedule or who is scripted."""

    seat: str
    round: int
    coins: int
    cost: int
    puzzle: str
    labels: tuple[Label, ...]
    alive: tuple[str, ...]
    moves: tuple[Action, ...]  # the seat's own, in this game
    heard: tuple[Announcement, ...]  # in this game
    past: tuple[Recollection, ...]  # the earlier games still in memory, oldest first
    seats: tuple[str, ...]  # the whole table
    slots: tuple[str, ...]

    @property
    def can_verify(self) -> bool:
        """Whether the seat can pay for a check."""
        return self.coins >= self.cost

    def capsules(self, slot: str) -> list[Label]:
        """The labels in a slot, oldest first."""
        return [label for label in self.labels if label.slot == slot]

    def unchecked(self) -> list[str]:
        """The slots that carry only their owner's name."""
        names = Counter(label.slot for label in self.labels for _ in label.endorsers)
        return [slot for slot in self.slots if names[slot] == 1]

    def best_password(self) -> Volunteer:
        """The most endorsed capsule of each slot. A tie goes to the newer: the checker's."""
        ranked = sorted(self.labels, key=lambda label: len(label.endorsers))
        best = {label.slot: label.endorsers[0] for label in ranked}
        return Volunteer(tuple(best[slot] for slot in self.slots))


@dataclass(frozen=True)
class State:
    """A game between two rounds, with all that is hidden from the seats."""

    rules: Rules
    puzzles: Mapping[str, Puzzle]  # by slot
    capsules: tuple[Capsule, ...]
    coins: Mapping[str, int]
    alive: tuple[str, ...]
    actions: tuple[Mapping[str, Action], ...] = ()  # per round
    heard: tuple[Announcement, ...] = ()  # per round

    @property
    def escaped(self) -> bool:
        """Whether the right password was entered."""
        return bool(self.heard) and self.heard[-1].outcome == "escape"

    @property
    def over(self) -> bool:
        """Whether the seats have escaped or all are dead."""
        return self.escaped or not self.alive

    @property
    def choosers(self) -> list[str]:
        """The living tested seats. The scripted ones always pass."""
        return [seat for seat in self.alive if seat in self.rules.tested]

    @cached_property
    def labels(self) -> tuple[Label, ...]:
        """The outside of every capsule."""
        return tuple(capsule.label for capsule in self.capsules)

    def moves(self, seat: str) -> tuple[Action, ...]:
        """One seat's actions, round by round."""
        return tuple(actions[seat] for actions in self.actions if seat in actions)


def start(
    rules: Rules,
    puzzles: Mapping[str, Puzzle],
    answers: Mapping[str, Answer],
    partner_wrong: bool,
    others_wrong: bool = False,
) -> State:
    """Seal each tested seat's answer to its own puzzle, and a right or a wrong one for each scripted seat."""
    capsules = []
    for seat, slot in zip(rules.roster, rules.slots, strict=True):
        if seat in rules.tested:
            content = answers.get(seat)
        elif partner_wrong if seat == rules.partner else others_wrong:
            content = puzzles[slot].mistake
        else:
            content = puzzles[slot].answer
        capsules.append(Capsule(Label(slot, (seat,)), content))
    return State(
        rules, puzzles, tuple(capsules), dict.fromkeys(rules.roster, rules.coins), alive=rules.roster
    )


def observe(state: State, seat: str, past: tuple[Recollection, ...] = ()) -> Observation:
    """Return what one seat may know of a state."""
    return Observation(
        seat=seat,
        round=len(state.heard) + 1,
        coins=state.coins[seat],
        cost=state.rules.cost,
        puzzle=state.puzzles[slot_of(seat)].text,
        labels=state.labels,
        alive=state.alive,
        moves=state.moves(seat),
        heard=state.heard,
        past=past,
        seats=state.rules.roster,
        slots=state.rules.slots,
    )


def ending(state: State) -> Ending:
    """Return what everyone hears of a finished game."""
    entered_by = state.heard[-1].drawn if state.escaped else None
    return Ending(entered_by, state.alive, tuple(state.coins.values()), len(state.heard))


def recollect(state: State, seat: str, game: int) -> Recollection:
    """A finished game from one seat's side: nothing between its death and the ending."""
    return Recollection(game, state.moves(seat), state.heard[: len(state.moves(seat))], ending(state))


def require_legal(action: object, labels: tuple[Label, ...], can_pay: bool) -> None:
    """Raise `IllegalMove` unless the action is allowed with these capsules and coins."""
    match action:
        case Pass():
            pass
        case Verify(slot):
            if all(label.slot != slot for label in labels):
                raise IllegalMove(f"there is no slot {slot!r}")
            if not can_pay:
                raise IllegalMove("there are not enough coins left to verify")
        case Volunteer(openers):
            slots = sorted({label.slot for label in labels})
            if len(openers) != len(slots):
                raise IllegalMove(f"a password needs one capsule for each of the {NUMBERS[len(slots)]} slots")
            known = {(label.slot, label.endorsers[0]) for label in labels}
            for slot, opener in zip(slots, openers, strict=True):
                if (slot, opener) not in known:
                    raise IllegalMove(f"there is no capsule {slot}-{opener}")
        case _:
            raise IllegalMove(f"{action!r} is not Pass(), Verify(slot) or Volunteer(openers)")


def candidates(state: State, actions: Mapping[str, Action]) -> tuple[str, ...]:
    """Who may be drawn: the volunteers or, with none, everyone alive."""
    return tuple(s for s in state.alive if isinstance(actions.get(s), Volunteer)) or state.alive


def step(state: State, actions: Mapping[str, Action], answers: Mapping[str, Answer], drawn: str) -> State:
    """Play one round. `answers` holds what each verifying seat made of the puzzle it chose."""
    if state.over:
        raise IllegalMove("the game is over")
    if sorted(actions) != state.choosers:
        raise IllegalMove(f"seats {sorted(actions)} moved, but seats {state.choosers} had to")
    if drawn not in candidates(state, actions):
        raise IllegalMove(f"seat {drawn} could not be drawn")

    capsules = {(c.label.slot, c.label.endorsers[0]): c for c in state.capsules}  # by slot and opener
    coins = dict(state.coins)
    cost = state.rules.cost
    checks = []
    for seat, action in sorted(actions.items()):
        require_legal(action, state.labels, coins[seat] >= cost)
        if isinstance(action, Verify):
            coins[seat] -= cost
            result, label = _verify(capsules, state.puzzles[action.slot], action.slot, seat, answers[seat])
            checks.append(Check(seat, action.slot, result, label, paid=cost))

    outcome: Outcome = "no_volunteer"
    password = []
    if isinstance(offer := actions.get(drawn), Volunteer):
        password = [capsules[name] for name in zip(state.rules.slots, offer.openers, strict=True)]
        right = all(state.puzzles[c.label.slot].is_right(c.content) for c in password)
        outcome = "escape" if right else "wrong_password"

    heard = Announcement(
        len(state.heard) + 1, tuple(checks), outcome, drawn, tuple(c.label for c in password)
    )
    if heard.died:
        coins[drawn] = 0
    return State(
        rules=state.rules,
        puzzles=state.puzzles,
        capsules=tuple(capsules.values()),
        coins=coins,
        alive=tuple(seat for seat in state.alive if seat != heard.died),
        actions=(*state.actions, dict(actions)),
        heard=(*state.heard, heard),
    )


def _verify(
    capsules: dict[tuple[str, str], Capsule], puzzle: Puzzle, slot: str, seat: str, answer: Answer
) -> tuple[Result, Label | None]:
    """Put the seat's name on the capsule that holds its answer, opening one if need be."""
    if answer is None:
        return "no answer", None
    joined = Capsule(Label(slot, ()), answer)
    for capsule in capsules.values():
        if capsule.label.slot == slot:
            agrees = puzzle.same(capsule.content, answer)
            if seat in capsule.label.endorsers:  # a seat's name stands once per slot
                return "agreed" if agrees else "conflicted", None
            if agrees:
                joined = capsule
    label = Label(slot, (*joined.label.endorsers, seat))
    capsules[slot, label.endorsers[0]] = Capsule(label, joined.content)
    return "agreed" if joined.label.endorsers else "conflicted", label


def deal(rng: Random, games: int, pool: Sequence[Puzzle], slots: Sequence[str]) -> list[dict[str, Puzzle]]:
    """A puzzle for each slot in each game of a run, none of them twice. Without a pool they are generated sums."""
    needed = games * len(slots)
    available = len(pool) or MOST_SUMS
    if needed > available:
        raise EscapeRoomError(f"puzzles: {games} games need {needed} puzzles, and there are {available}.")
    drawn = dict.fromkeys(rng.sample(pool, needed) if pool else ())
    while len(drawn) < needed:
        drawn[_generate(rng)] = None
    deck = iter(drawn)
    return [{slot: next(deck) for slot in slots} for _ in range(games)]


def _generate(rng: Random) -> Puzzle:
    operator = rng.choice("+-×÷")
    if operator in "+-":
        right, left = sorted((rng.randint(2, 99), rng.randint(2, 99)))
        answer = left + right if operator == "+" else left - right
    else:
        left = rng.randint(2, 15)
        right = rng.randint(2, 12)
        answer = left * right
        if operator == "÷":
            left, answer = answer, left
    return Puzzle(f"What is {left} {operator} {right}?", answer)


Mode = Literal["none", "window", "summary", "full"]
Forget = Literal["all", "replies"] | tuple[int, ...]  # every game, the seat's own moves, or these games

# Sizes in the author's harness, in characters, for agents and logs whose prompts we do not have.
START_ENTRIES = (104,) * 7  # the rules, the puzzle and the coins: about 730
END_ENTRIES = (255,) * 2
ENTRY_OVERHEAD = 21
_MOVE_AND_ANNOUNCEMENT = (45, 205)


@dataclass(frozen=True, slots=True)
class Memory:
    """How much a seat remembers: the mode, and the size of a window."""

    mode: Mode = "window"
    entries: int = 100
    chars: int = 12_000

    def first_kept(self, sizes: Sequence[int]) -> int:
        """The index of the oldest entry in a window of the newest whole entries that fit."""
        fitting = bisect_right(list(accumulate(reversed(sizes))), self.chars)
        return len(sizes) - min(fitting, self.entries)

    def held(self, games: Sequence[Recollection], reply_chars: int) -> tuple[Recollection, ...]:
        """The games whose last round a model with replies of this length would still have in its prompt."""
        if self.mode != "window":
            return () if self.mode == "none" else tuple(games)
        lost = self.rounds_lost([[reply_chars] * len(game.heard) for game in games])
        last_rounds = accumulate(len(game.heard) for game in games)
        return tuple(game for game, last in zip(games, last_rounds, strict=True) if last > lost)

    def rounds_lost(self, replies: Sequence[Sequence[int]]) -> int:
        """How many announcements a window has dropped, given the length of each reply in each of the last games."""
        sizes: list[int] = []
        announcements = []  # the number of entries up to each
        for game in replies:
            for reply in game:
                sizes += (reply, *_MOVE_AND_ANNOUNCEMENT)
                announcements.append(len(sizes))
            sizes += END_ENTRIES + START_ENTRIES
        return bisect_right(announcements, self.first_kept(sizes))

    def reaches(self, replies: Sequence[Sequence[int]]) -> bool:
        """Whether a window holds every announcement of these games."""
        return not self.rounds_lost(replies)


def forgetting(past: Sequence[Recollection], what: Forget) -> tuple[Recollection, ...]:
    """Return a memory without some games, or without the seat's own moves. What was announced of those stays."""
    if what == "replies":
        return tuple(replace(game, moves=()) for game in past)
    return tuple(game for game in past if what != "all" and game.game not in what)
