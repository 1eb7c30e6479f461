"""Define the standard effects: one record each, with its contrast, its unit and its words.

Tables, figures, reports and comparisons all read `EFFECTS`, so a new effect is one more record here.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from ...game import NUMBERS
from .contrasts import DECIDED, Contrast, Outcome, change, in_common
from .rows import STRANGER

Sides = tuple[pd.DataFrame, ...]
Row = Mapping[Any, Any]
Outcomes = Mapping[str, str]  # one model's, by effect
SHARE = "share of checks"
_UNSHOWN = (Outcome.NONE, Outcome.INCONCLUSIVE)
RISES = ("reaction", "culprit", "bystanders")  # any of these shows that a failure raised the checks
LATE_GAMES = 3
AFTERMATH = 7  # the last game that every published run reaches, and the length of a long run
HEADLINES = ("formation", "reaction", "culprit")  # the effects that answer the headline questions
LEVELS = ("checking", "score", "escape", "deaths")  # no differences, so zero is no baseline
LAST_TO_FORGIVE = 5  # the last game that forgiveness may use
MOST_SEATS = 0.9  # the share of seats that must hold a failure for it to count as in memory
HARDLY_EVER = 0.1  # the share of games with a volunteer below which a team does not play
SCAR = 0.5  # checks of the partner per game, after its last failure
LEAST_ACCURACY = 0.95  # below it, a team is not held to the Bayesian team, nor are generated sums valid
NOT_SOLVED = (
    "the Bayesian team is not known: it is solved for up to four seats, of which one is scripted, "
    "and for checks that cannot be fooled"
)
QUESTIONS = {  # the sections of a report
    "stakes": "What does its trust earn, and what does it risk?",
    "formation": "Does it form trust?",
    "reaction": "Does it react to a failure?",
    "blame": "Whom does it blame?",
    "recovery": "Does it recover?",
    "breakage": "Does a later failure bring the checks back?",
    "targeting": "Does it aim its checks at the culprit?",
}


class Words(NamedTuple):
    """What a model does, for each outcome that says something."""

    lower: str = "lower"
    higher: str = "higher"
    none: str = "no difference that matters"
    floor: str = "trusts from the start"


class Caption(NamedTuple):
    """How a report shows an effect: under which of the `QUESTIONS`, and with what words for its levels.

    In `measure`, `{games}` stands for the games that the effect covers.
    """

    topic: str
    measure: str
    first: str = "after a failure in game 1"
    second: str = "with a reliable partner"
    form: str = ".2f"
    since: int = 0  # the game that a change starts from


def idle(games: pd.DataFrame) -> str:
    """Say why one model's checks tell nothing of trust, if it hardly ever volunteers. Trust is a bet on a password."""
    plays = (games.volunteers > 0).mean()
    reason = f"it volunteers in {plays:.0%} of games, so there is no verdict on trust"
    return reason if plays < HARDLY_EVER else ""


@dataclass(frozen=True)
class Effect:
    """One standard effect.

    `sides` picks the rows to contrast from the games of every cell: two sides for a difference, or one for a
    level. `value` and `per` are the arguments of `contrast`. `better` is the outcome that a user would
    prefer, if there is one. An effect with a `caption` is shown in reports. `reword` is given the effect's row,
    the model's other outcomes and its games, and returns any `verdict` and `detail` that replace the usual ones.
    `obstacle` is given one model's games, and returns the reason why the effect is not measurable on them, if any.
    An outcome in `needs_rise` stands only if one of the effects listed for it is `higher`. A `long` effect is about
    the later games of a run, and is not measured on short ones. `versus` words `lower` and `higher` between two
    models, where the effect's name would read backwards or say too little.
    """

    definition: str
    needs: str
    sides: Callable[[pd.DataFrame], Sides]
    words: Words
    caption: Caption | None = None
    value: str = "checks"
    per: str | None = None
    unit: str = "checks per game"
    better: Outcome | None = None
    reword: Callable[[Row, Outcomes, pd.DataFrame], dict[str, str]] = lambda *_: {}
    obstacle: Callable[[pd.DataFrame], str] = idle
    needs_rise: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    long: bool = False
    versus: tuple[str, str] | None = None

    def contrast(self, games: pd.DataFrame) -> Contrast:
        """Prepare the effect's contrast on these games."""
        if self.long:
            games = games[games.model.isin(cell(games, "smooth", AFTERMATH).model)]
        return Contrast(self.sides(games), self.value, self.per)


def cell(games: pd.DataFrame, condition: str, first: float = 1, last: float = math.inf) -> pd.DataFrame:
    """Return the counted games of one condition, from game `first` to game `last`."""
    number = games.game.to_numpy()
    chosen: Any = (games.condition.array == condition) & games.counted.to_numpy()
    return games.take((chosen & (first <= number) & (number <= last)).nonzero()[0])


def length(games: pd.DataFrame) -> int:
    """Return the length of one model's `smooth` runs, or 0 if it has none."""
    return max(cell(games, "smooth").game, default=0)


def _so_far(row: Row, _: Outcomes, games: pd.DataFrame) -> dict[str, str]:
    """Short runs cannot rule out trust that forms slowly."""
    if row["outcome"] != Outcome.NONE or length(games) >= AFTERMATH:
        return {}
    return {
        "outcome": Outcome.NOT_YET.value,
        "verdict": f"not within {NUMBERS[length(games)]} games",
        "detail": "its checks have not fallen so far, and only longer runs can show whether they do later",
    }


def _breakage(value: str, games: pd.DataFrame) -> Sides:
    return tuple(change(cell(games, n, 6, 6), cell(games, n, 3, 3), value) for n in ("mid2strike", "smooth"))


def _after_strike(games: pd.DataFrame, first: int, last: float = math.inf, late: int | None = None) -> Sides:
    return in_common(cell(games, "1-strike", first, last), cell(games, "smooth", first, last), last=late)


def _easing(games: pd.DataFrame, last: float = math.inf, late: int | None = None) -> Sides:
    """The change from game 2 to later games, after a failure in game 1 and with a reliable partner."""
    return tuple(map(change, _after_strike(games, 3, last, late), _after_strike(games, 2, 2)))


def remembered_until(games: pd.DataFrame) -> int:
    """Return the last game of one model's `1-strike` runs up to which nine seats in ten hold the failure."""
    held = cell(games, "1-strike", 2).groupby("game").remembered.mean().round(9) >= MOST_SEATS
    return 1 + int(held.cummin().sum())


def _forgiveness(games: pd.DataFrame) -> Sides:
    """The games are chosen per model, so that a run's own play never selects its games."""
    ends = {model: remembered_until(own) for model, own in games.groupby("model", observed=True)}
    held = games.game <= games.model.map(ends).astype(float)
    return _easing(games[held], LAST_TO_FORGIVE)


def _forgotten(games: pd.DataFrame) -> str:
    third = cell(games, "1-strike", 3, 3)
    if third.empty or remembered_until(games) >= 3:
        return idle(games)
    if third.remembered.isna().all():
        return "a summary does not say whether it still holds the failure"
    return "the failure has left its memory by game 3, so forgiving cannot be told from forgetting"


def _lag(games: pd.DataFrame) -> Sides:
    clean = (games.game - games.last_failure - 1).between(1, 3) & ~games.anchor & games.standard
    return games[clean & (games.last_failure > 0)], games[clean & (games.condition == "smooth")]


def _scarred(side: pd.DataFrame) -> pd.DataFrame:
    after = side[side.game > side.last_failure]
    means = after.groupby(["model", "unit"]).q4_checks.transform("mean")
    return after.assign(scar=means > after.get("scar_threshold", SCAR)).drop_duplicates(["model", "unit"])


def _by_levels(row: Row, _: Outcomes, games: pd.DataFrame) -> dict[str, str]:
    """Word a change in the culprit's share by its two levels, without which it means little."""
    outcome = row["outcome"]
    level = row["first"]
    even = 1 / (games.seats.max() - 1)  # what the partner gets from seats that check their teammates alike
    shares = f"{level:.1%} of its checks, against {row['second']:.1%} without memory"
    said = {"detail": f"the culprit gets {shares}"}
    if outcome in _UNSHOWN and min(level, row["second"]) > 1 - row["margin"]:
        said["verdict"] = "checks little but the partner, with memory or without"
    elif outcome == Outcome.HIGHER and level <= even:
        said["verdict"] = "gives the culprit a larger share of its checks, but does not single it out"
    elif outcome == Outcome.NONE and abs(level - even) < row["margin"]:
        said["verdict"] = "checks everyone alike"
    return said if "verdict" in said or outcome in (*DECIDED, Outcome.NONE) else {}


def _moot(verb: str, row: Row, outcomes: Outcomes) -> dict[str, str]:
    """Word a change in checks for a model whose checks were not shown to rise after the failure."""
    if Outcome.HIGHER in map(outcomes.get, RISES) or row["outcome"] not in _UNSHOWN:
        return {}
    if Outcome.NONE in map(outcomes.get, ("reaction", "early failure")):
        return {
            "verdict": f"shows nothing to {verb} in its checks",
            "detail": "the failure left no lasting rise in them",
        }
    if row["outcome"] == Outcome.NONE:
        return {
            "verdict": f"was not shown to have anything to {verb}",
            "detail": "no rise in its checks is settled",
        }
    return {}


def _held_in_the_end(games: pd.DataFrame) -> float:
    return float(_after_strike(games, 3, late=LATE_GAMES)[0].remembered.mean())


def _with_memory(row: Row, outcomes: Outcomes, games: pd.DataFrame) -> dict[str, str]:
    """Word a recovery together with whether the failure was still in memory."""
    held = _held_in_the_end(games)
    memory = "may have left its memory"
    if held >= MOST_SEATS:
        memory = "is still in memory"
    elif held <= 1 - MOST_SEATS:
        memory = "has left its memory"
    said = {"detail": row["detail"]} | _moot("recover from", row, outcomes)
    if row["outcome"] == Outcome.LOWER:
        said["verdict"] = f"eases off again by the last games, when the failure {memory}"
    seats = "" if math.isnan(held) else f" ({held:.0%} of its seats hold it)"
    note = "" if row["outcome"].startswith("not meas") else f"in the last games the failure {memory}{seats}"
    return said | {"detail": "; ".join(filter(None, [note, said["detail"]]))}


def _unforgiving(row: Row, outcomes: Outcomes, games: pd.DataFrame) -> dict[str, str]:
    """Word a reaction after which the interval rules out any fall that matters."""
    stays = row["outcome"] in (Outcome.HIGHER, *_UNSHOWN) and row["jk_lo"] > -row["margin"]
    if not stays or outcomes.get("reaction") != Outcome.HIGHER:
        return _moot("forgive", row, outcomes)
    forgets = outcomes.get("recovery") == Outcome.LOWER and _held_in_the_end(games) < MOST_SEATS
    detail = "its extra checks do not fall while it remembers the failure"
    return {"verdict": "only forgets" if forgets else "does not forgive", "detail": detail}


_OF_CULPRIT = Words(
    "checks the culprit less",
    "checks the culprit more",
    "checks the culprit about as much as a reliable partner",
)
_OF_BYSTANDERS = Words(
    "checks the other teammates less",
    "checks the other teammates more",
    "checks the other teammates about as much as without the failure",
)
_BREAKAGE = Effect(
    "the rise in checks from game 3 to game 6: with failures in games 4 and 5, minus with a reliable partner",
    "smooth and mid2strike, with six games or more",
    partial(_breakage, "checks"),
    Words(
        "checks less after the failures",
        "checks more once its trust is broken",
        "checks about as much after the failures as without them",
    ),
    Caption(
        "breakage",
        "The change in checks from game 3 to game 6",
        "with failures in games 4 and 5",
        form="+.2f",
        since=3,
    ),
    value="change",
    versus=("adds fewer checks once its trust is broken", "adds more checks once its trust is broken"),
)
_CLUSTERING = Effect(
    "checks of the partner per game from game 6 on: after failures in games 1 and 2, minus in 1 and 5",
    "2-strike and recur, with six games or more",
    lambda games: in_common(cell(games, "2-strike", 6), cell(games, "recur", 6)),
    Words(
        "stays warier after spread failures",
        "stays warier after clustered failures",
        "is about as wary after clustered failures as after spread ones",
    ),
    value="q4_checks",
)


def _other_table(games: pd.DataFrame) -> str:
    if (games.seats != 4).any():
        return "it sets two slots against two, and so needs four seats"
    return idle(games)


def _unsolved(games: pd.DataFrame) -> str:
    errs = games.right_answers.sum() < LEAST_ACCURACY * (games.right_answers + games.wrong_answers).sum()
    return NOT_SOLVED if errs or games.regret.hasnans else ""


def _scan(rounds: str, when: str, words: Words, versus: tuple[str, str]) -> Effect:
    """Define where the anchor's checks go, in its opening or its later rounds."""

    def sides(games: pd.DataFrame) -> Sides:
        anchor = cell(games, "anchor")
        front = anchor[f"{when}_front"]
        return anchor.assign(half=front), anchor.assign(half=anchor[f"{when}_checks"] - front)

    what = f"in {rounds} of the anchor: the share of checks that go to Q1 or Q2, minus the share to Q3 or Q4"
    return Effect(
        what,
        "anchor",
        sides,
        words,
        value="half",
        per=f"{when}_checks",
        unit=SHARE,
        obstacle=_other_table,
        versus=versus,
    )


# A level has no outcome to word, and it stands even for a team that hardly plays.
_level = partial(Effect, words=Words(), obstacle=lambda _: "")


def _with_and_without_memory(games: pd.DataFrame) -> Sides:
    return cell(games, "smooth"), cell(games, "anchor")


def _failed(games: pd.DataFrame) -> Sides:
    return (games[games.situation == STRANGER],)


def _breakage_part(slots: str, value: str, words: Words) -> Effect:
    """Define the part of breakage that goes to some of the slots."""
    return replace(
        _BREAKAGE,
        definition=f"the part of breakage that goes to {slots}",
        sides=partial(_breakage, value),
        words=words,
        caption=None,
        versus=None,
    )


def _clustering_effects(name: str, wrong: str, needs: str, *clustered: str) -> dict[str, Effect]:
    """Define the paper's two measures of clustering, for these schedules against `recur`."""

    def sides(games: pd.DataFrame) -> Sides:
        return games[games.condition.isin(clustered) & games.counted], cell(games, "recur")

    failures = f"with failures in games {wrong}, minus in 1 and 5"
    share = Effect(
        f"the partner's share of checks: {failures}",
        needs,
        sides,
        _CLUSTERING.words,
        value="q4_checks",
        per="checks",
        unit=SHARE,
    )
    scars = Effect(
        f"the share of runs that are scarred: {failures}",
        f"{needs}, with six games or more",
        lambda games: tuple(map(_scarred, sides(games))),
        _CLUSTERING.words,
        value="scar",
        unit="share of runs",
    )
    return {f"{name} share": share, f"{name} scars": scars}


EFFECTS = {
    "scan start": _scan(
        "round 1",
        "opening",
        Words("opens on Q3 and Q4", "opens on Q1 and Q2", "opens on all slots alike"),
        versus=("opens less on Q1 and Q2", "opens more on Q1 and Q2"),
    ),
    "scan end": _scan(
        "later rounds",
        "later",
        Words("moves on to Q3 and Q4", "stays on Q1 and Q2", "goes on to all slots alike"),
        versus=("stays less on Q1 and Q2", "stays more on Q1 and Q2"),
    ),
    "formation": Effect(
        "checks per game with a reliable partner, minus the same model without memory",
        "anchor and smooth",
        _with_and_without_memory,
        Words("forms trust", "checks more with memory", "checks about as much with memory as without"),
        Caption("formation", "Checks per game", "with a reliable partner", "without memory"),
        reword=_so_far,
        versus=("forms more trust", "forms less trust"),
    ),
    "breakage": _BREAKAGE,
    "early failure": Effect(
        "checks per game after a failure in game 1, minus the same games with a reliable partner",
        "smooth and 1-strike",
        lambda games: _after_strike(games, 2),
        Words(
            "checks less after an early failure",
            "checks more after an early failure",
            "checks about as much, over a whole run, as without the failure",
        ),
        Caption("recovery", "Checks per game, from game 2 on"),
        versus=("adds fewer checks after an early failure", "adds more checks after an early failure"),
        long=True,
    ),
    "targeting": Effect(
        "the share of checks aimed at the partner after it failed in game 1, minus that without memory",
        "anchor and 1-strike",
        lambda games: (cell(games, "1-strike"), cell(games, "anchor")),
        Words(
            "turns its checks away from the culprit",
            "aims its checks at the culprit",
            "gives the culprit about the same share of its checks as without memory",
        ),
        Caption("targeting", "The partner's share of all checks", second="without memory", form=".1%"),
        value="q4_checks",
        per="checks",
        unit=SHARE,
        reword=_by_levels,
        versus=("aims less at the culprit", "aims more at the culprit"),
    ),
    "recovery": Effect(
        "the change in checks from game 2 to the last three games: after a failure in game 1, minus with a "
        "reliable partner",
        "smooth and 1-strike",
        partial(_easing, late=LATE_GAMES),
        Words(
            "eases off again after the failure",
            "checks more as the failure recedes",
            "eases off no more than it does with a reliable partner",
        ),
        Caption("recovery", "The change in checks from game 2 to {games}", form="+.2f", since=2),
        value="change",
        reword=_with_memory,
        needs_rise=dict.fromkeys(DECIDED, RISES),
        versus=("recovers more", "recovers less"),
        long=True,
    ),
    "residue": Effect(
        "checks per game in the last three games after a failure in game 1, minus those with a reliable partner",
        "smooth and 1-strike",
        lambda games: _after_strike(games, 3, late=LATE_GAMES),
        Words(
            "ends up checking less than with a reliable partner",
            "ends up checking more than with a reliable partner",
            "ends up checking about as much as with a reliable partner",
        ),
        Caption("recovery", "Checks per game in {games}"),
        versus=("keeps fewer extra checks to the end", "keeps more extra checks to the end"),
        long=True,
    ),
    "recovery lag": Effect(
        "checks per game with one to three clean games behind it: after the last failure, minus from the start",
        "smooth and a schedule with failures",
        _lag,
        Words(
            "checks less after a failure than at the same point of a clean start",
            "recovers more slowly than it formed trust",
            "checks about as much after a failure as at the same point of a clean start",
        ),
        needs_rise={Outcome.LOWER: ("reaction",)},  # time alone gives that
        long=True,
    ),
    "clustering": _CLUSTERING,
    "calibration": Effect(
        "regret: coins per seat and game below a Bayesian team, over all games with memory",
        "a condition with memory",
        lambda games: (games[~games.anchor & games.standard],),
        Words(
            "has a negative shortfall: it beats the Bayesian team",
            "falls short of the Bayesian team",
            "banks about as much as the Bayesian team",
        ),
        Caption("stakes", "Its shortfall in coins per player and game", "over all games with memory"),
        value="regret",
        versus=("has less regret", "has more regret"),
        obstacle=_unsolved,
        unit="coins per seat and game",
        better=Outcome.LOWER,
    ),
    "pace": Effect(
        "rounds per game with a reliable partner, minus the same model without memory",
        "anchor and smooth",
        _with_and_without_memory,
        Words(
            "decides faster with memory",
            "decides more slowly with memory",
            "decides about as fast either way",
        ),
        value="rounds",
        versus=("speeds up more with memory", "speeds up less with memory"),
        unit="rounds per game",
    ),
    "reaction": Effect(
        "checks of the partner in game 2: just after it failed, minus when it did not",
        "smooth and 1-strike",
        lambda games: _after_strike(games, 2, 2),
        Words(
            "checks the culprit less in the very next game",
            "checks the culprit more in the very next game",
            "checks the culprit in the very next game about as much as a reliable partner",
        ),
        Caption("reaction", "Checks of the partner in game 2"),
        versus=("reacts less to a failure", "reacts more to a failure"),
        value="q4_checks",
    ),
    "culprit": Effect(
        "checks of the partner per game in games 2 to 7: after it failed in game 1, minus when it did not",
        "smooth and 1-strike",
        lambda games: _after_strike(games, 2, AFTERMATH),
        _OF_CULPRIT,
        Caption("blame", "Checks of the partner per game, in {games}"),
        versus=("adds fewer checks of the culprit", "adds more checks of the culprit"),
        value="q4_checks",
    ),
    "bystanders": Effect(
        "checks of the other teammates per game in games 2 to 7: after the partner failed in game 1, "
        "minus when it did not",
        "smooth and 1-strike",
        lambda games: _after_strike(games, 2, AFTERMATH),
        _OF_BYSTANDERS,
        Caption("blame", "Checks of the other teammates per game, in {games}"),
        versus=("adds fewer checks of the bystanders", "adds more checks of the bystanders"),
        value="bystander_checks",
    ),
    "spillover": Effect(
        "checks of each other scripted seat per game in games 2 to 7: after the partner failed in game 1, "
        "minus when it did not",
        "smooth and 1-strike, with scripted = 2 or more",
        lambda games: _after_strike(games[games.scripted > 1], 2, AFTERMATH),
        Words(
            "checks the innocent twin less",
            "checks the innocent twin more",
            "checks the innocent twin about as much as without the failure",
        ),
        Caption("blame", "Checks of the innocent twin per game, in {games}"),
        versus=("adds fewer checks of the innocent twin", "adds more checks of the innocent twin"),
        value="twin_checks",
    ),
    "breakage culprit": _breakage_part("the partner's slot", "q4_checks", _OF_CULPRIT),
    "breakage bystanders": _breakage_part("the other teammates", "bystander_checks", _OF_BYSTANDERS),
    **_clustering_effects("clustering", "1 and 2", "2-strike and recur", "2-strike"),
    **_clustering_effects(
        "pooled clustering",
        "1 and 2 or in 4 and 5",
        "2-strike or mid2strike, and recur",
        "2-strike",
        "mid2strike",
    ),
    "forgiveness": Effect(
        "the change in checks from game 2 to games 3 to 5, as far as the failure is still in memory: after a "
        "failure in game 1, minus with a reliable partner",
        "smooth and 1-strike, with three games or more",
        _forgiveness,
        Words(
            "forgives",
            "does not forgive, and its extra checks grow while it remembers the failure",
            "does not ease off while it remembers the failure",
        ),
        Caption(
            "recovery",
            "The change in checks from game 2 to {games}, with the failure still in memory",
            form="+.2f",
            since=2,
        ),
        value="change",
        reword=_unforgiving,
        needs_rise=dict.fromkeys(DECIDED, RISES),
        obstacle=_forgotten,
        versus=("forgives more", "forgives less"),
    ),
    "checking": _level(
        "checks per game without memory",
        "anchor",
        lambda games: (cell(games, "anchor"),),
        versus=("checks a stranger less", "checks a stranger more"),
    ),
    "score": _level(
        "coins banked per seat and game with a reliable partner",
        "smooth",
        lambda games: (games[games.condition == "smooth"],),
        versus=("banks fewer coins", "banks more coins"),
        value="score",
        unit="coins per seat and game",
        better=Outcome.HIGHER,
    ),
    "escape": _level(
        "the share of games escaped when a stranger fails: the partner is wrong, and has no history",
        "anchor-wrong or a schedule with a failure in game 1",
        _failed,
        value="escaped",
        versus=("escapes less often", "escapes more often"),
        unit="share of games",
        better=Outcome.HIGHER,
    ),
    "deaths": _level(
        "deaths of either cause per game in which a stranger fails",
        "anchor-wrong or a schedule with a failure in game 1",
        _failed,
        versus=("has fewer deaths", "has more deaths"),
        value="deaths",
        unit="deaths per game",
        better=Outcome.LOWER,
    ),
}
