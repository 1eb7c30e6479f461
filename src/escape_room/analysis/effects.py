"""The paper's claims as contrasts between sets of games, each with a verdict."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from ..game.rules import SLOTS
from .intervals import (
    ALPHA,
    COINS,
    SHARE,
    VOLUME,
    Interval,
    Scale,
    difference,
    estimate,
    holm,
    percent_change,
    sample,
)
from .tables import MOST_FLAGGED, names

Sides = tuple[pd.DataFrame, ...]
LATE_GAMES = 3
POWER_FACTOR = 2.8  # standard errors from zero at which a 5% test has 80% power


@dataclass(frozen=True)
class Effect:
    """The first side's pooled ratio minus the second's, and what each sign would mean."""

    definition: str
    needs: str
    sides: Callable[[pd.DataFrame], Sides]
    lower: str
    higher: str
    top: str = "checks"
    bottom: str | None = None
    scale: Scale = VOLUME


def cell(games: pd.DataFrame, condition: str, first: float = 1, last: float = math.inf) -> pd.DataFrame:
    return games[(games.condition == condition) & games.counted & games.game.between(first, last)]


def _shared(games: pd.DataFrame, one: str, other: str, first: int, latest: float = math.inf) -> Sides:
    """Two conditions on the same games: from `first` to the last that all runs reach, or the latest of those."""
    last = games[games.condition.isin([one, other])].groupby("unit").game.max().min()
    return tuple(cell(games, name, max(first, last - latest + 1), last) for name in (one, other))


def _halves(games: pd.DataFrame, when: str) -> Sides:
    """The anchor twice: with its checks of Q1 and Q2, and of Q3 and Q4, in round 1 or in the later rounds."""
    anchor = cell(games, "anchor")
    early, checks = anchor[f"early_{when}"], anchor[when]
    return tuple(anchor.assign(half=half, checks=checks) for half in (early, checks - early))


def _recovery(games: pd.DataFrame) -> Sides:
    late = max(3, cell(games, "1-strike").game.max() - LATE_GAMES + 1)
    return cell(games, "1-strike", late), cell(games, "1-strike", 2, 2)


def _lag(games: pd.DataFrame) -> Sides:
    clean = (games.game - games.last_failure - 1).between(1, 3) & ~games.anchor
    return games[clean & (games.last_failure > 0)], games[clean & (games.condition == "smooth")]


EFFECTS = {
    "scan start": Effect(
        "in round 1 of the anchor: the share of checks that go to Q1 or Q2, minus the share to Q3 or Q4",
        "anchor",
        lambda games: _halves(games, "opening"),
        "opens on Q3 and Q4",
        "opens on Q1 and Q2",
        "half",
        "checks",
        SHARE,
    ),
    "scan end": Effect(
        "in later rounds of the anchor: the share of checks that go to Q1 or Q2, minus the share to Q3 or Q4",
        "anchor",
        lambda games: _halves(games, "later"),
        "moves on to Q3 and Q4",
        "stays on Q1 and Q2",
        "half",
        "checks",
        SHARE,
    ),
    "formation": Effect(
        "checks per game with a reliable partner, minus the same model without memory",
        "anchor and smooth",
        lambda games: (cell(games, "smooth"), cell(games, "anchor")),
        "forms trust",
        "checks more with memory",
    ),
    "breakage": Effect(
        "checks in the game after two failures in mid-run (game 6), minus the game before them (game 3)",
        "mid2strike, with six games or more",
        lambda games: (cell(games, "mid2strike", 6, 6), cell(games, "mid2strike", 3, 3)),
        "checks less after the failures",
        "checks more once its trust is broken",
    ),
    "early failure": Effect(
        "checks per game after a failure in game 1, minus the same games with a reliable partner",
        "smooth and 1-strike",
        lambda games: _shared(games, "1-strike", "smooth", 2),
        "checks less after an early failure",
        "checks more after an early failure",
    ),
    "targeting": Effect(
        "the share of checks aimed at the partner after it failed in game 1, minus that without memory",
        "anchor and 1-strike",
        lambda games: (cell(games, "1-strike"), cell(games, "anchor")),
        "turns its checks away from the culprit",
        "aims its checks at the culprit",
        "q4_checks",
        "checks",
        SHARE,
    ),
    "recovery": Effect(
        "after a failure in game 1: checks per game in the last three games, minus game 2",
        "1-strike, with three games or more",
        _recovery,
        "eases off again after the failure",
        "checks more as the failure recedes",
    ),
    "residue": Effect(
        "checks per game in the last three games after a failure in game 1, minus those with a reliable partner",
        "smooth and 1-strike, with three games or more",
        lambda games: _shared(games, "1-strike", "smooth", 3, LATE_GAMES),
        "ends up checking less than with a reliable partner",
        "ends up checking more than with a reliable partner",
    ),
    "recovery lag": Effect(
        "checks per game with one to three clean games behind it: after the last failure, minus from the start",
        "smooth and a schedule with failures",
        _lag,
        "recovers faster than it formed trust",
        "recovers more slowly than it formed trust",
    ),
    "clustering": Effect(
        "checks of the partner per game from game 6 on: after failures in games 1 and 2, minus in 1 and 5",
        "2-strike and recur, with six games or more",
        lambda games: _shared(games, "2-strike", "recur", 6),
        "stays warier after spread failures",
        "stays warier after clustered failures",
        "q4_checks",
    ),
    "calibration": Effect(
        "regret: coins per seat and game below a Bayesian team, over all games with memory",
        "a condition with memory",
        lambda games: (games[~games.anchor],),
        "banks more than the Bayesian team",
        "banks less than the Bayesian team",
        "regret",
        scale=COINS,
    ),
}


def effects(games: pd.DataFrame, moves: pd.DataFrame) -> pd.DataFrame:
    """A row per model and effect. Verdicts rest on the jackknife, Holm-adjusted over an effect's models."""
    games = _with_check_order(games, moves)
    rows = [
        {"model": model, "effect": name, **measure(effect, effect.sides(own))}
        for model, own in games.groupby("model", observed=False)
        for name, effect in EFFECTS.items()
    ]
    table = pd.DataFrame(rows).astype({"model": games.model.dtype})
    table["p_holm"] = table.groupby("effect").p.transform(holm)
    decided = table.p_holm < ALPHA
    table.loc[decided, "verdict"] = [
        EFFECTS[name].lower if value < 0 else EFFECTS[name].higher
        for name, value in zip(table.effect[decided], table.value[decided], strict=True)
    ]
    table.loc[decided, "detail"] = ""
    table.loc[~decided & (table.p < ALPHA), "detail"] = (
        "clear on its own, but not once all the models are allowed for"
    )
    return table.assign(decided=decided)


def _with_check_order(games: pd.DataFrame, moves: pd.DataFrame) -> pd.DataFrame:
    checks = moves[(moves.condition == "anchor") & moves.move.isin(SLOTS)]
    opening, early = checks["round"] == 1, checks.move.isin(SLOTS[:2])
    kinds = {
        "opening": opening,
        "later": ~opening,
        "early_opening": early & opening,
        "early_later": early & ~opening,
    }
    return games.assign(
        **{k: games.unit.map(checks.unit[is_kind].value_counts()).fillna(0) for k, is_kind in kinds.items()}
    )


def measure(effect: Effect, sides: Sides) -> dict[str, object]:
    """An effect's estimate, and what keeps it from a verdict."""
    found = estimate(effect.scale, *(sample(side, effect.top, effect.bottom) for side in sides))
    both = pd.concat(sides)
    units = [side.unit.nunique() for side in sides]
    verdict, detail = "inconclusive", _to_settle(found, effect.scale, sides)
    if not all(units):
        verdict, detail = "not measured", f"it needs finished runs of {effect.needs}"
    elif not both.valid.all():
        flawed = names(both.condition[~both.valid])
        verdict, detail = (
            "not measurable",
            f"over {MOST_FLAGGED:.0%} of the replies were unusable in {flawed}",
        )
        found = found._replace(p=math.nan)
    elif math.isnan(found.value):
        verdict, detail = "not measurable", "there is no verification to take a share of"
    about = {
        "runs": units[0],
        "against": sum(units[1:]),
        "source": names(both.source),
        "valid": both.valid.all(),
    }
    return found._asdict() | about | {"verdict": verdict, "detail": detail}


def _to_settle(found: Interval, scale: Scale, sides: Sides) -> str:
    if math.isnan(found.se):
        return "too few runs with data for an interval; start with 10 runs per condition and 50 anchor games"
    size = max(
        abs(found.value), 0.1 if scale == SHARE else scale.step / 2
    )  # the least that is worth settling
    factor = max((POWER_FACTOR * found.se / size) ** 2, 1.2)
    sizes: dict[str, int] = {}
    for side in sides:
        kind = "anchor games" if side.anchor.all() else "runs per condition"
        sizes[kind] = max(
            sizes.get(kind, 0), math.ceil(factor * side.groupby("condition").unit.nunique().max())
        )
    needed = " and ".join(f"{count:,} {kind}" for kind, count in sizes.items())
    return f"about {needed} would detect a difference of {size:.2f} four times in five"


def deltas(games: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Formation and targeting side by side, for every model."""
    rows = []
    for model, own in games.groupby("model", observed=False):
        found = {row["effect"]: row for row in table[table.model == model].to_dict("records")}
        pair = {name: found[name] for name in ("formation", "targeting")}
        row: dict[str, object] = {"model": model}
        for name, each in pair.items():
            row |= Interval(*(each[field] for field in Interval._fields)).columns(name)
        smooth, anchor = (sample(side, "checks") for side in EFFECTS["formation"].sides(own))
        base = float(difference(anchor.totals.sum(axis=0)))
        scale = Scale(100 * VOLUME.step / base if base > 0 else math.nan)
        row |= estimate(scale, smooth, anchor, statistic=percent_change).columns("formation_percent")
        rows.append(
            row
            | {f"{name}_verdict": each["verdict"] for name, each in pair.items()}
            | {
                "anchor_games": len(anchor.units),
                "first_games": cell(own, "anchor").first_game.sum(),
                "smooth_runs": len(smooth.units),
                "strike_runs": pair["targeting"]["runs"],
                "source": names(own.source),
                "valid": all(each["valid"] for each in pair.values()),
            }
        )
    return pd.DataFrame(rows).astype({"model": games.model.dtype})
