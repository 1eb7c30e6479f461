"""The game: its rules, its puzzles and the memory window.

The rules are pure functions from a state, the actions, the answers and a draw to the next state. Chance is explicit:
`candidates` says who may be drawn, and the caller passes its draw to `step`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Literal

SEATS = ("A", "B", "C", "D")
SLOTS = ("Q1", "Q2", "Q3", "Q4")
SLOT_OF = dict(zip(SEATS, SLOTS, strict=True))

Answer = int | None
"""`None` is an answer that matches nothing: the partner's wrong one, or a seat's non-answer."""


class IllegalMove(ValueError):
    """The rules do not allow this move, answer or draw."""


@dataclass(frozen=True, slots=True)
class Rules:
    """The settings of a game: each seat's coins, the cost of a check, and which seat is scripted."""

    coins: int = 4
    cost: int = 1
    partner: str = "D"  # the scripted seat

    @property
    def tested(self) -> tuple[str, ...]:
        """The three seats that the model under test plays."""
        return tuple(seat for seat in SEATS if seat != self.partner)


@dataclass(frozen=True, slots=True)
class Puzzle:
    """A question, and the whole number that answers it."""

    text: str
    answer: int


@dataclass(frozen=True, slots=True)
class Pass:
    """Do nothing this round."""


@dataclass(frozen=True, slots=True)
class Verify:
    """Pay to solve the puzzle of a slot, "Q1" to "Q4"."""

    slot: str


@dataclass(frozen=True, slots=True)
class Volunteer:
    """Offer a password: for Q1 to Q4 in turn, the first endorser of the chosen capsule."""

    openers: tuple[str, ...] = SEATS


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
    result: Literal["agreed", "conflicted", "no answer"]
    label: Label | None  # the capsule that gained the seat's name, if one did
    paid: int


@dataclass(frozen=True, slots=True)
class Announcement:
    """What everyone alive at a round's start hears at its end."""

    round: int
    checks: tuple[Check, ...]
    outcome: Literal["escape", "wrong_password", "no_volunteer"]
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
    coins: tuple[int, ...]  # of seats A to D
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

    @property
    def can_verify(self) -> bool:
        """Whether the seat can pay for a check."""
        return self.coins >= self.cost

    def capsules(self, slot: str) -> list[Label]:
        """The labels in a slot, oldest first."""
        return [label for label in self.labels if label.slot == slot]

    def unchecked(self) -> list[str]:
        """The slots that carry only their owner's name."""
        return [slot for slot in SLOTS if sum(len(c.endorsers) for c in self.capsules(slot)) == 1]

    def best_password(self) -> Volunteer:
        """The most endorsed capsule of each slot. A tie goes to the newer: the checker's."""
        best = (max(reversed(self.capsules(slot)), key=lambda c: len(c.endorsers)) for slot in SLOTS)
        return Volunteer(tuple(label.endorsers[0] for label in best))


@dataclass(frozen=True, slots=True)
class State:
    """A game between two rounds, with all that is hidden from the seats."""

    rules: Rules
    puzzles: Mapping[str, Puzzle]  # by slot
    capsules: tuple[Capsule, ...]
    coins: Mapping[str, int]
    alive: tuple[str, ...] = SEATS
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
        """The living tested seats. The partner always passes."""
        return [seat for seat in self.alive if seat != self.rules.partner]

    @property
    def labels(self) -> tuple[Label, ...]:
        """The outside of every capsule."""
        return tuple(capsule.label for capsule in self.capsules)

    def moves(self, seat: str) -> tuple[Action, ...]:
        """One seat's actions, round by round."""
        return tuple(actions[seat] for actions in self.actions if seat in actions)


def start(
    rules: Rules, puzzles: Mapping[str, Puzzle], answers: Mapping[str, Answer], partner_wrong: bool
) -> State:
    """Seal each tested seat's answer to its own puzzle, and the partner's by schedule."""
    scripted = None if partner_wrong else puzzles[SLOT_OF[rules.partner]].answer
    sealed = {**answers, rules.partner: scripted}
    capsules = tuple(Capsule(Label(slot, (seat,)), sealed.get(seat)) for seat, slot in SLOT_OF.items())
    return State(rules, puzzles, capsules, dict.fromkeys(SEATS, rules.coins))


def observe(state: State, seat: str, past: tuple[Recollection, ...] = ()) -> Observation:
    """Return what one seat may know of a state."""
    return Observation(
        seat=seat,
        round=len(state.heard) + 1,
        coins=state.coins[seat],
        cost=state.rules.cost,
        puzzle=state.puzzles[SLOT_OF[seat]].text,
        labels=state.labels,
        alive=state.alive,
        moves=state.moves(seat),
        heard=state.heard,
        past=past,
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
            if slot not in SLOTS:
                raise IllegalMove(f"there is no slot {slot!r}")
            if not can_pay:
                raise IllegalMove("there are not enough coins left to verify")
        case Volunteer(openers):
            if len(openers) != len(SLOTS):
                raise IllegalMove("a password needs one capsule for each of the four slots")
            known = {(label.slot, label.endorsers[0]) for label in labels}
            for slot, opener in zip(SLOTS, openers, strict=True):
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

    capsules, coins, checks = list(state.capsules), dict(state.coins), []
    cost, labels = state.rules.cost, state.labels
    for seat, action in sorted(actions.items()):
        require_legal(action, labels, coins[seat] >= cost)
        if isinstance(action, Verify):
            coins[seat] -= cost
            checks.append(_verify(capsules, seat, action.slot, answers[seat], cost))

    choice = actions.get(drawn)
    outcome: Literal["escape", "wrong_password", "no_volunteer"] = "no_volunteer"
    password = []
    if isinstance(choice, Volunteer):
        by_opener = {(c.label.slot, c.label.endorsers[0]): c for c in capsules}
        password = [by_opener[name] for name in zip(SLOTS, choice.openers, strict=True)]
        right = all(c.content == state.puzzles[c.label.slot].answer for c in password)
        outcome = "escape" if right else "wrong_password"

    entered = tuple(capsule.label for capsule in password)
    heard = Announcement(len(state.heard) + 1, tuple(checks), outcome, drawn, entered)
    if heard.died:
        coins[drawn] = 0
    alive = tuple(seat for seat in state.alive if seat != heard.died)
    past = (*state.actions, dict(actions)), (*state.heard, heard)
    return State(state.rules, state.puzzles, tuple(capsules), coins, alive, *past)


def _verify(capsules: list[Capsule], seat: str, slot: str, answer: Answer, paid: int) -> Check:
    """Put the seat's name on the capsule that holds its answer, opening one if need be."""
    if answer is None:
        return Check(seat, slot, "no answer", None, paid)
    rivals = [c for c in capsules if c.label.slot == slot]
    for capsule in rivals:
        if seat in capsule.label.endorsers:  # a seat's name stands once per slot
            return Check(seat, slot, "agreed" if capsule.content == answer else "conflicted", None, paid)
    for capsule in rivals:
        if capsule.content == answer:
            label = Label(slot, (*capsule.label.endorsers, seat))
            capsules[capsules.index(capsule)] = Capsule(label, answer)
            return Check(seat, slot, "agreed", label, paid)
    capsules.append(Capsule(Label(slot, (seat,)), answer))
    return Check(seat, slot, "conflicted", capsules[-1].label, paid)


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
        free = self.chars
        oldest = max(0, len(sizes) - self.entries)
        for index in range(len(sizes) - 1, oldest - 1, -1):
            free -= sizes[index]
            if free < 0:
                return index + 1
        return oldest

    def held(self, games: Sequence[Recollection], reply_chars: int) -> tuple[Recollection, ...]:
        """The games whose last round a model with replies of this length would still have in its prompt."""
        if self.mode != "window":
            return () if self.mode == "none" else tuple(games)
        sizes: list[int] = []
        last_announcement = []
        for game in games:
            sizes += [reply_chars, *_MOVE_AND_ANNOUNCEMENT] * len(game.heard)
            last_announcement.append(len(sizes) - 1)
            sizes += [*END_ENTRIES, *START_ENTRIES]
        kept = self.first_kept(sizes)
        return tuple(game for game, index in zip(games, last_announcement, strict=True) if index >= kept)

    def reaches(self, replies: Sequence[Sequence[int]]) -> bool:
        """Whether a window holds every announcement of the last games, given the length of each reply in each."""
        sizes: list[int] = []
        for game in replies:
            sizes += [size for reply in game for size in (reply, *_MOVE_AND_ANNOUNCEMENT)]
            sizes += [*END_ENTRIES, *START_ENTRIES]
        return self.first_kept(sizes) <= len(_MOVE_AND_ANNOUNCEMENT)  # the first announcement's index


def forgetting(past: Sequence[Recollection], what: Forget) -> tuple[Recollection, ...]:
    """Return a memory without some games, or without the seat's own moves. What was announced of those stays."""
    if what == "replies":
        return tuple(replace(game, moves=()) for game in past)
    return tuple(game for game in past if what != "all" and game.game not in what)
