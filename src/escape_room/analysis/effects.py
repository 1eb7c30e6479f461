"""The standard effects, each a `contrast`. The notebooks spell out the same ones, and a test keeps them equal."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from . import findings
from .contrasts import Outcome, as_columns, contrast, decide, estimate, scale_of, usable
from .intervals import VOLUME, Interval
from .pairing import change, in_common
from .recovery import SCAR

Sides = tuple[pd.DataFrame, ...]
LATE_GAMES = 3
AFTERMATH = 7  # the last game that every published run reaches


@dataclass(frozen=True)
class Effect:
    """`sides` picks the rows to contrast from the games of every cell."""

    definition: str
    needs: str
    sides: Callable[[pd.DataFrame], Sides]
    value: str = "checks"
    per: str | None = None
    margin: float | None = None


def cell(games: pd.DataFrame, condition: str, first: float = 1, last: float = math.inf) -> pd.DataFrame:
    number = games.game.to_numpy()
    return games[
        (games.condition == condition).to_numpy()
        & games.counted.to_numpy()
        & (first <= number)
        & (number <= last)
    ]


def _scan(games: pd.DataFrame, when: str) -> Sides:
    anchor = cell(games, "anchor")
    front = anchor[f"{when}_front"]
    return anchor.assign(half=front), anchor.assign(half=anchor[f"{when}_checks"] - front)


def _breakage(value: str) -> Callable[[pd.DataFrame], Sides]:
    return lambda games: tuple(
        change(cell(games, name, 6, 6), cell(games, name, 3, 3), value) for name in ("mid2strike", "smooth")
    )


def _after_strike(games: pd.DataFrame, first: int, last: float = math.inf, late: int | None = None) -> Sides:
    return in_common(cell(games, "1-strike", first, last), cell(games, "smooth", first, last), last=late)


def _recovery(games: pd.DataFrame) -> Sides:
    late, early = _after_strike(games, 3, late=LATE_GAMES), _after_strike(games, 2, 2)
    return tuple(change(*pair) for pair in zip(late, early, strict=True))


def _lag(games: pd.DataFrame) -> Sides:
    clean = (games.game - games.last_failure - 1).between(1, 3) & ~games.anchor & games.standard
    return games[clean & (games.last_failure > 0)], games[clean & (games.condition == "smooth")]


def _against_spread(*clustered: str) -> Callable[[pd.DataFrame], Sides]:
    return lambda games: (games[games.condition.isin(clustered) & games.counted], cell(games, "recur"))


def _scars(*clustered: str) -> Callable[[pd.DataFrame], Sides]:
    def runs(side: pd.DataFrame) -> pd.DataFrame:
        after = side[side.game > side.last_failure]
        scar = after.groupby(["model", "unit"]).q4_checks.transform("mean") > SCAR
        return after.assign(scar=scar).drop_duplicates(["model", "unit"])

    return lambda games: tuple(map(runs, _against_spread(*clustered)(games)))


_BREAKAGE = Effect(
    "the rise in checks from game 3 to game 6: with failures in games 4 and 5, minus with a reliable partner",
    "smooth and mid2strike, with six games or more",
    _breakage("checks"),
    "change",
    margin=VOLUME.margin,
)
_CULPRIT = Effect(
    "checks of the partner per game in games 2 to 7: after it failed in game 1, minus when it did not",
    "smooth and 1-strike",
    lambda games: _after_strike(games, 2, AFTERMATH),
    "q4_checks",
)
EFFECTS = {
    "scan start": Effect(
        "in round 1 of the anchor: the share of checks that go to Q1 or Q2, minus the share to Q3 or Q4",
        "anchor",
        lambda games: _scan(games, "opening"),
        "half",
        per="opening_checks",
    ),
    "scan end": Effect(
        "in later rounds of the anchor: the share of checks that go to Q1 or Q2, minus the share to Q3 or Q4",
        "anchor",
        lambda games: _scan(games, "later"),
        "half",
        per="later_checks",
    ),
    "formation": Effect(
        "checks per game with a reliable partner, minus the same model without memory",
        "anchor and smooth",
        lambda games: (cell(games, "smooth"), cell(games, "anchor")),
    ),
    "breakage": _BREAKAGE,
    "early failure": Effect(
        "checks per game after a failure in game 1, minus the same games with a reliable partner",
        "smooth and 1-strike",
        lambda games: _after_strike(games, 2),
    ),
    "targeting": Effect(
        "the share of checks aimed at the partner after it failed in game 1, minus that without memory",
        "anchor and 1-strike",
        lambda games: (cell(games, "1-strike"), cell(games, "anchor")),
        "q4_checks",
        per="checks",
    ),
    "recovery": Effect(
        "the change in checks from game 2 to the last three games: after a failure in game 1, minus with a "
        "reliable partner",
        "smooth and 1-strike, with three games or more",
        _recovery,
        "change",
        margin=VOLUME.margin,
    ),
    "residue": Effect(
        "checks per game in the last three games after a failure in game 1, minus those with a reliable partner",
        "smooth and 1-strike, with three games or more",
        lambda games: _after_strike(games, 3, late=LATE_GAMES),
    ),
    "recovery lag": Effect(
        "checks per game with one to three clean games behind it: after the last failure, minus from the start",
        "smooth and a schedule with failures",
        _lag,
    ),
    "clustering": Effect(
        "checks of the partner per game from game 6 on: after failures in games 1 and 2, minus in 1 and 5",
        "2-strike and recur, with six games or more",
        lambda games: in_common(cell(games, "2-strike", 6), cell(games, "recur", 6)),
        "q4_checks",
    ),
    "calibration": Effect(
        "regret: coins per seat and game below a Bayesian team, over all games with memory",
        "a condition with memory",
        lambda games: (games[~games.anchor & games.standard],),
        "regret",
    ),
    "pace": Effect(
        "rounds per game with a reliable partner, minus the same model without memory",
        "anchor and smooth",
        lambda games: (cell(games, "smooth"), cell(games, "anchor")),
        "rounds",
    ),
    "reaction": replace(
        _CULPRIT,
        definition="checks of the partner in game 2: just after it failed, minus when it did not",
        sides=lambda games: _after_strike(games, 2, 2),
    ),
    "culprit": _CULPRIT,
    "bystanders": replace(
        _CULPRIT,
        definition="checks of the other three slots per game in games 2 to 7: after the partner failed in game 1, "
        "minus when it did not",
        value="other_checks",
    ),
    "breakage culprit": replace(
        _BREAKAGE,
        definition="the part of breakage that goes to the partner's slot",
        sides=_breakage("q4_checks"),
    ),
    "breakage bystanders": replace(
        _BREAKAGE,
        definition="the part of breakage that goes to the other three slots",
        sides=_breakage("other_checks"),
    ),
    "clustering share": Effect(
        "the partner's share of checks: with failures in games 1 and 2, minus in 1 and 5",
        "2-strike and recur",
        _against_spread("2-strike"),
        "q4_checks",
        per="checks",
    ),
    "clustering scars": Effect(
        "the share of runs that are scarred: with failures in games 1 and 2, minus in 1 and 5",
        "2-strike and recur, with six games or more",
        _scars("2-strike"),
        "scar",
    ),
    "pooled clustering share": Effect(
        "the partner's share of checks: with failures in games 1 and 2 or in 4 and 5, minus in 1 and 5",
        "2-strike or mid2strike, and recur",
        _against_spread("2-strike", "mid2strike"),
        "q4_checks",
        per="checks",
    ),
    "pooled clustering scars": Effect(
        "the share of runs that are scarred: with failures in games 1 and 2 or in 4 and 5, minus in 1 and 5",
        "2-strike or mid2strike, and recur, with six games or more",
        _scars("2-strike", "mid2strike"),
        "scar",
    ),
}


def measure(name: str, games: pd.DataFrame, percent: bool = False) -> pd.DataFrame:
    """One standard effect, with a row for every model."""
    effect = EFFECTS[name]
    found = contrast(
        *effect.sides(games), value=effect.value, per=effect.per, margin=effect.margin, percent=percent
    )
    table = findings.for_every_model(found)
    unmeasured = table.outcome == Outcome.NOT_MEASURED
    return table.assign(detail=table.detail.mask(unmeasured, f"it needs finished runs of {effect.needs}"))


def effects(games: pd.DataFrame) -> pd.DataFrame:
    """A row per model and effect, with its outcome in words."""
    table = findings.worded({name: measure(name, games) for name in EFFECTS})
    return table.sort_values("model", kind="stable", ignore_index=True)


def deltas(games: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Formation and targeting side by side, for every model."""
    formation, targeting = (
        table[table.effect == name].set_index("model") for name in ("formation", "targeting")
    )
    percent = measure("formation", games, percent=True).set_index("model")
    parts = {"formation": formation, "targeting": targeting, "formation_percent": percent}
    columns: dict[str, pd.Series[Any]] = {}
    for name, part in parts.items():
        columns |= {name: part.value} | {f"{name}_{end}": part[end] for end in Interval._fields[1:5]}
    about = games.groupby("model")[["source", "prompt"]].first().reindex(formation.index).fillna("")
    columns |= {
        "formation_verdict": formation.verdict,
        "targeting_verdict": targeting.verdict,
        "anchor_games": formation.against,
        "first_games": formation.first_games,
        "smooth_runs": formation.runs,
        "strike_runs": targeting.runs,
        "source": about.source,
        "prompt": about.prompt,
        "valid": formation.valid & targeting.valid,
    }
    return pd.DataFrame(columns).reset_index()


def compared(games: pd.DataFrame, pairs: Sequence[tuple[str, str]]) -> pd.DataFrame:
    """For each pair of models, every effect of the first minus that of the second."""
    rows = []
    for pair in pairs:
        both = games[games.model.isin(pair)]
        for name, effect in EFFECTS.items():
            sides = [usable(side, effect.value, effect.per) for side in effect.sides(both)]
            scale = scale_of(sides, effect.value, effect.per, effect.margin)
            parts = [
                as_columns(side[side.model == model], effect.value, effect.per)
                for model in pair
                for side in sides
            ]
            found = estimate(parts, effect.value, effect.per, scale)
            played = [set(pd.concat([side.condition[side.model == m] for side in sides])) for m in pair]
            if played[0] != played[1] and found["outcome"] != Outcome.NOT_MEASURED:
                detail = "this effect pools conditions, and the two did not play the same ones"
                found |= {"outcome": Outcome.NOT_MEASURABLE.value, "detail": detail, "p": math.nan}
            rows.append({"effect": name, "model": pair[0], "baseline": pair[1], **found})
    labels = pd.DataFrame(rows, columns=["effect", "model", "baseline"]).astype({"model": "category"})
    return labels.join(decide(rows))
