"""Compute the contrasts that a study's designs ask for: interventions, partners with behaviour, sweeps and wordings."""

import re
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...records import digest
from ..study.description import TEXTS
from .contrasts import COLUMNS, Outcome, contrast
from .differences import Pairs
from .effects import EFFECTS
from .frames import CELL, Designs
from .intervals import Rows, half_width, looks_of
from .tables import Fields, level, names, origin, per

_SCRIPTED = "the stored control lacks the partner's timing as well as its voice, so it cannot show persuasion"
MEASURES = {  # by the kind of control
    "": ("checks", "q4_checks", "score"),
    "exploitability": ("score",),
    "persuasion": ("checks", "q4_checks", "deaths", "deaths_wrong_password", "score"),
}


class Control(NamedTuple):
    """A condition and its control, which is the same design without its branch, its matching or its notices."""

    model: str
    condition: str
    control: str
    since: int = 1  # the first game in which the two can differ
    kind: str = ""  # a key of `MEASURES`
    scripted: bool = False  # the control repeats a speaking partner's failures, and does not choose


def controls(designs: Designs) -> list[Control]:
    """Find every condition whose control is there too. Of two with the same design, the first is taken."""
    found = []
    for model, own in designs.items():
        named = {design.id: condition for condition, design in reversed(own.items())}
        for condition, design in own.items():
            control = design.control and named.get(design.control.id)
            if not control or design.betrays:
                continue
            if design.branch:
                found.append(Control(model, condition, control, since=design.branch.at))
            elif design.silent:  # here the derived design is the control
                found.append(Control(model, control, condition, kind="persuasion", scripted=design.matched))
            elif design.matched:
                found.append(Control(model, condition, control, kind="exploitability"))
            else:
                found.append(Control(model, condition, control, since=min(design.notices)))
    return found


def paired(games: pd.DataFrame, pairs: list[Control]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return both sides of these pairs: the same games, of the runs that are finished on both sides."""
    first = []
    second = []
    for pair in pairs:
        own = games[(games.model == pair.model) & (games.game >= pair.since)]
        one = own[own.condition == pair.condition]
        other = own[own.condition == pair.control]
        if pair.scripted:
            other = other.assign(valid=False, flaw=_SCRIPTED)
        first.append(one[one.unit.isin(other.unit)])
        second.append(other[other.unit.isin(one.unit)])
    return pd.concat(first), pd.concat(second)


def interventions(games: pd.DataFrame, designs: Designs) -> pd.DataFrame:
    """Contrast each condition with its control, run by run. Checks are those in games with a right partner."""
    pairs = controls(designs)
    parts = []
    for condition, control, kind in dict.fromkeys((p.condition, p.control, p.kind) for p in pairs):
        sides = paired(games, [p for p in pairs if (p.condition, p.control) == (condition, control)])
        for value in MEASURES[kind]:
            found = contrast(*(side[side.counted | (value == "score")] for side in sides), value=value)
            name = value if not kind else kind if value == MEASURES[kind][0] else f"{kind} ({value})"
            effect = f"{control if kind == 'exploitability' else condition}: {name}"
            parts.append(found.assign(effect=effect, condition=condition, control=control, measure=value))
    columns = ["model", "effect", "condition", "control", "measure", *COLUMNS]
    return pd.concat(parts, ignore_index=True)[columns] if parts else pd.DataFrame(columns=columns)


def partners(games: pd.DataFrame) -> pd.DataFrame:
    """Per cell whose failures are not fixed: how often the partner fails, and what the team does about it."""

    def row(cell: Rows) -> Fields:
        return {
            "schedule": names(cell.schedule),
            **level("failure_rate", cell[~cell.partner_invalid], "partner_wrong"),
            **level("q4_checks", cell),
            "best_checks": cell.best_checks.mean(),
            **level("caught", cell[cell.partner_wrong]),
            **level("wasted", cell[~cell.partner_wrong], "q4_checks"),
            **level("score", cell),
            "best_score": cell.best_score.mean(),
            # The Bayesian team assumes failures that are independent of each other, and of what it does.
            "bayesian_is_optimal": bool((cell.schedule == "random").all()),
            "runs": len(set(cell.unit)),
            **origin(cell),
        }

    return per(games[games.schedule != "fixed"], CELL, row)


def wording_pairs(designs: Designs, models: pd.DataFrame) -> Pairs:
    """Pair each variant that differs from an earlier one of its study in wording alone with the first such."""
    first: dict[str, str] = {}
    studies = models.set_index("model").study
    pairs = []
    for model, own in designs.items():
        rest = [
            [name, {k: v for k, v in design.json.items() if k not in TEXTS}] for name, design in own.items()
        ]
        baseline = first.setdefault(digest(studies[model], rest), model)
        if own != designs[baseline]:
            pairs.append((model, baseline))
    return pairs


def swept_pairs(games: pd.DataFrame) -> Pairs:
    """Pair each variant, for each swept key, with the first of its team that differs from it in that key alone."""
    pairs: dict[tuple[str, str], str] = {}
    for _, team in games.drop_duplicates("model").sort_values("model").groupby(["study", "team"], sort=False):
        found = (dict(re.findall(r"(\w+)=(.*?)(?=, \w+=|$)", variant)) for variant in team.variant)
        for (baseline, base), (model, own) in combinations(zip(team.model, found, strict=True), 2):
            differing = [key for key in own if base.get(key, own[key]) != own[key]]
            if len(differing) == 1:
                pairs.setdefault((model, differing[0]), baseline)
    return [(model, baseline) for (model, _), baseline in pairs.items()]


def pooled(games: pd.DataFrame, effects: pd.DataFrame, pairs: Pairs) -> pd.DataFrame:
    """Estimate each effect over the wordings of a model, which `pairs` gives with the first of them.

    The wordings are a sample of all that one might have written. So the estimate is the mean of theirs, with a t
    interval over wordings that is no narrower than their sampling error allows (Knapp and Hartung, 2003). `least`
    and `most` are the extreme wordings' estimates. `spread` is the standard deviation between wordings, less what
    their sampling error explains (Hedges' estimator).
    """
    pools = {model: f"{pair[1]} and its rewordings" for pair in pairs for model in pair}
    games = games[games.model.isin(pools)]
    effects = effects.assign(model=effects.model.astype(str).map(pools))

    def row(each: Rows) -> Fields:
        measure = EFFECTS[each.effect[0]].contrast(games)
        value = each.value.mean()
        count = len(each)
        between = pd.Series(each.value).var()
        within = np.mean(each.se**2)
        reach = half_width((np.maximum(between, within) / count) ** 0.5, count - 1, looks_of(Rows.of(games)))
        possible = measure.scale.within(Rows.joined(measure.rows)).span(len(measure.rows))
        low, high = np.clip([value - reach, value + reach], *possible)
        outcomes = {
            Outcome.NOT_MEASURABLE: Outcome.NOT_MEASURABLE in each.outcome,
            Outcome.LEVEL: Outcome.LEVEL in each.outcome,
            Outcome.HIGHER: low > 0,
            Outcome.LOWER: high < 0,
            Outcome.NONE: max(-low, high) < each.margin[0] and Outcome.NONE in each.outcome,
        }
        return {
            "value": value,
            "jk_lo": low,
            "jk_hi": high,
            "outcome": next((name for name, holds in outcomes.items() if holds), Outcome.INCONCLUSIVE).value,
            "wordings": count,
            "least": each.value.min(),
            "most": each.value.max(),
            "spread": np.maximum(between - within, 0) ** 0.5,
            **origin(each),
        }

    measured = effects.dropna(subset=["model", "value"])
    groups = measured.groupby(["model", "effect"], sort=False)
    return pd.DataFrame(
        {"model": model, "effect": name, **row(Rows.of(own))} for (model, name), own in groups
    )
