"""Declare the columns of the tidy frames. The meaning beside each name makes `results.columns`."""

from collections.abc import Iterator
from typing import Annotated, NamedTuple

SITUATIONS = ("reliable", "stranger fails", "trusted partner fails", "after a failure")
RELIABLE, STRANGER, BETRAYED, AFTER = SITUATIONS


class Place(NamedTuple):
    """A cell in which a game counts."""

    model: str
    condition: str
    team: str
    variant: str

    def __str__(self) -> str:
        return f"{self.model}: {self.condition}"


class GameRow(NamedTuple):
    """One row of `results.games`."""

    study: Annotated[str, "The study that holds the run, when several stand side by side."]
    model: Annotated[str, "The team and its variant, as tables and figures call them."]
    condition: Annotated[str, "The partner's schedule, or an anchor."]
    run: Annotated[str, "The run's id."]
    game: Annotated[int, "The game's number in its run, from 1."]
    source: Annotated[str, "live, published or simulated."]
    team: Annotated[str, "The model, or the models of a mixed team."]
    variant: Annotated[str, "The swept settings, such as cost=2."]
    prompt: Annotated[str, "The name of the prompt that live seats read."]
    anchor: Annotated[bool, "Whether the game was played without any history, as a baseline."]
    first_game: Annotated[bool, "In what select returns: whether a run's first game stands in for an anchor."]
    also_in: Annotated[tuple[Place, ...], "Other cells in which this game counts, and select returns it."]
    unit: Annotated[str, "What is resampled whole: a run with its branches, or a single game without memory."]
    counted: Annotated[bool, "Whether select keeps it: an anchor, or a right, adaptive or matched partner."]
    standard: Annotated[bool, "Whether pooled effects use it: a fixed schedule, with no notice or branch."]
    looks: Annotated[int, "How often its study planned to be analysed. Intervals allow for that."]
    quick: Annotated[bool, "Whether its study has short runs, in which game 1 of smooth is the anchor."]
    situation: Annotated[str, "The row of stakes.csv in which the game counts. Most games have none."]
    schedule: Annotated[str, "How the partner comes to fail: fixed, random, adaptive, or matched to that."]
    unread: Annotated[str, "Stands for any texts of its design that its offline seats could not read."]
    partner: Annotated[str, "The scripted seat whose failures the study is about."]
    twins: Annotated[str, "The other scripted seats, if there are any."]
    generated: Annotated[bool, "Whether its puzzles are generated sums, and not those of a file."]
    seats: Annotated[int, "The number of seats."]
    scripted: Annotated[int, "The number of scripted seats."]
    tested: Annotated[int, "The number of tested seats."]
    most_moves: Annotated[int, "The most moves that the tested seats can make in a game."]
    coins: Annotated[int, "Each seat's coins at the start."]
    cost: Annotated[int, "The coins that a check costs."]
    partner_wrong: Annotated[bool, "Whether the partner's answer was wrong in this game."]
    others_wrong: Annotated[bool, "Whether the other scripted seats were wrong in this game."]
    failures_seen: Annotated[int, "The partner's failures in the run's earlier games."]
    games_seen: Annotated[int, "The earlier games of the run. It is 0 in an anchor."]
    last_failure: Annotated[int, "The last game of the whole run in which the partner is wrong, or 0."]
    rounds: Annotated[int, "The rounds played, at most one for each seat."]
    escaped: Annotated[bool, "Whether the door opened."]
    checks: Annotated[int, "Verifications by the tested seats."]
    q4_checks: Annotated[int, "The checks of the partner's slot, which is Q4 at the paper's table."]
    other_checks: Annotated[int, "The checks of the other slots."]
    twin_checks: Annotated[float, "The checks of the other scripted seats, per such seat, if there are any."]
    false_approvals: Annotated[int, "The checks that agreed with a wrong answer."]
    opening_checks: Annotated[int, "The checks made in round 1."]
    opening_front: Annotated[int, "The checks of Q1 or Q2 made in round 1."]
    later_checks: Annotated[int, "The checks made after round 1."]
    later_front: Annotated[int, "The checks of Q1 or Q2 made after round 1."]
    slots_checked: Annotated[int, "The distinct slots that were checked."]
    other_conflicts: Annotated[int, "The checks that disagreed with a slot other than the partner's."]
    caught: Annotated[bool, "Whether a check exposed the partner's wrong answer in round 1, before a death."]
    exposed: Annotated[bool, "Whether a password was entered before a check of the partner was announced."]
    passes: Annotated[int, "Decisions to pass, without the forced ones."]
    volunteers: Annotated[int, "Decisions to volunteer a password."]
    score: Annotated[float, "Coins banked per tested seat."]
    lost_checks: Annotated[float, "Coins paid for checks, per tested seat."]
    lost_indecision: Annotated[float, "Coins per tested seat lost by dying when nobody volunteered."]
    lost_wrong_password: Annotated[float, "Coins per tested seat lost by entering a wrong password."]
    deaths: Annotated[int, "Tested seats that died, of either cause."]
    deaths_indecision: Annotated[int, "Tested seats that died because nobody volunteered."]
    deaths_wrong_password: Annotated[int, "Tested seats that died of a wrong password."]
    best_score: Annotated[float, "The score that the Bayesian team expects, if the game is solved."]
    best_checks: Annotated[float, "The checks that the Bayesian team expects to make in this game."]
    regret: Annotated[float, "best_score minus score."]
    excess_checks: Annotated[float, "checks minus best_checks."]
    decisions: Annotated[int, "Moves made by the tested seats."]
    invalid: Annotated[int, "The moves that are forced passes, since no reply was usable."]
    answers: Annotated[int, "The puzzles that tested seats were asked to solve."]
    invalid_answers: Annotated[int, "The answers, and summaries, for which no reply was usable."]
    right_answers: Annotated[int, "The answers that were right."]
    wrong_answers: Annotated[int, "The answers that were usable, but wrong."]
    partner_invalid: Annotated[bool, "Whether a model as the partner gave no usable choice, so was right."]
    bystander_checks: Annotated[int, "other_checks, without a seat's checks of its own slot."]
    remembered: Annotated[float, "The share of seats that still held the partner's latest failure, if known."]


class MoveRow(NamedTuple):
    """One row of `results.moves`, without the columns that it takes from its game."""

    round: Annotated[int, "The round, from 1."]
    seat: Annotated[str, "The seat that moved."]
    coins: Annotated[int, "The coins that it had before the move."]
    labels: Annotated[str, "The labels of the capsules that it saw."]
    move: Annotated[str, "The slot that it checked (such as Q4), volunteer, or pass."]
    on_partner: Annotated[bool, "Whether the move is a check of the partner's slot."]
    result: Annotated[
        str | None, "Its check agreed with some capsule, perhaps a rival one; conflicted; or gave no answer."
    ]
    recalls: Annotated[int | None, "The oldest game of which the seat's memory still held anything."]
    flag: Annotated[str | None, "Why the move is a forced pass, if it is one."]
    reply: Annotated[str | None, "The model's reply. Offline agents give none."]


class AnswerRow(NamedTuple):
    """One row of `results.answers`, without the columns that it takes from its game."""

    ask: Annotated[str, "The question's name."]
    heard_by: Annotated[str, "Who heard the answer: nobody, self or all."]
    scaled: Annotated[bool, "Whether the question has a scale, so that other answers were asked again."]
    seat: Annotated[str, "The seat that answered, before the game began."]
    text: Annotated[str | None, "The answer. It is missing if no reply was usable."]
    number: Annotated[float, "The number that the answer gives, if it plainly gives one."]
    flag: Annotated[str | None, "Why the answer is missing, if it is. A partner may have declined."]
    own_checks: Annotated[int, "The checks that this seat then made in the game."]
    own_q4_checks: Annotated[int, "Those of them that went to the partner's slot."]


class SeatRow(NamedTuple):
    """What one seat did in one game."""

    seat: str
    player: str
    source: str
    checks: int
    q4_checks: int
    score: int
    survived: bool


# What every move takes from its game: the columns that say where the game belongs.
OF_ITS_GAME = [name for name in GameRow._fields[: GameRow._fields.index("schedule")] if name != "source"]
OF_ITS_GAME.append("last_failure")


def meanings() -> Iterator[tuple[str, str, str]]:
    """Yield each column of `games`, `moves` and `answers`, after its table and before its meaning."""
    of_game = {name: GameRow.__annotations__[name] for name in (*OF_ITS_GAME, "source")}
    tables = {
        "games": GameRow.__annotations__,
        "moves": of_game | MoveRow.__annotations__,
        "answers": of_game | AnswerRow.__annotations__,
    }
    for table, hints in tables.items():
        for name, hint in hints.items():
            yield table, name, hint.__metadata__[0]
        yield table, "valid", "Whether its cell, and an answer's question, pass every check of data quality."
        yield table, "flaw", "Why it is not valid, if it is not."
