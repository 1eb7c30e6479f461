"""Estimate the standard effects for every model, and put their outcomes in words."""

import math
from collections.abc import Iterable
from typing import Any

import pandas as pd

from . import headlines
from .contrasts import COLUMNS, DECIDED, Outcome, decide, tabulate
from .display import Table
from .effects import AFTERMATH, EFFECTS, Outcomes, idle, length
from .intervals import ENDS
from .rows import RELIABLE, STRANGER
from .tables import names

_ABSENT = {name: math.nan if kind is float else kind() for name, kind in COLUMNS.items()}
_ABSENT |= {"outcome": Outcome.NOT_MEASURED.value, "valid": True}
_TOO_SHORT = f"it needs runs of {AFTERMATH} games or more, which --quick does not play"
_NO_RISE = (
    "its checks were not shown to rise after the failure, so there is no rise for them to fall back from"
)


def measure(games: pd.DataFrame, names: Iterable[str] = EFFECTS, percent: bool = False) -> pd.DataFrame:
    """Estimate standard effects, with a row per model and effect. Holm's correction runs over a study's models."""
    games = compact(games)
    contrasts = {name: EFFECTS[name].contrast(games) for name in names}
    played = {model: games[games.model == model] for model in games.model.cat.categories}
    rows = []
    for model, own in played.items():
        for name, contrast in contrasts.items():
            sides = contrast.of(model)
            row = contrast.estimate(sides, percent) if any(map(len, sides)) else dict(_ABSENT)
            if row["outcome"] == Outcome.NOT_MEASURED:
                short = EFFECTS[name].long and 0 < length(own) < AFTERMATH
                row["detail"] = _TOO_SHORT if short else f"it needs finished runs of {EFFECTS[name].needs}"
            rows.append(obstructed(row, name, own) | {"model": model, "effect": name})
    decide(rows, family=["effect", "study"])

    for model, own in played.items():
        of_model = [row for row in rows if row["model"] == model]
        outcomes = {row["effect"]: row["outcome"] for row in of_model}
        for row in of_model:
            _word(row, outcomes, own)
    table = tabulate(rows, ["model", "effect", *COLUMNS, "verdict"])
    table["decided"] = table.outcome.isin(DECIDED)
    return Table(table.astype({"model": games.model.dtype}))


def _word(row: dict[str, Any], outcomes: Outcomes, games: pd.DataFrame) -> None:
    """Give a row its verdict, in the light of its model's other outcomes and games."""
    effect = EFFECTS[row["effect"]]
    needed = effect.needs_rise.get(row["outcome"])
    if needed and all(outcomes.get(name, Outcome.HIGHER) != Outcome.HIGHER for name in needed):
        row["outcome"] = Outcome.NOT_MEASURABLE.value
        row["detail"] = _NO_RISE
    row["verdict"] = effect.words._asdict().get(row["outcome"], row["outcome"])
    if len(games):
        row |= effect.reword(row, outcomes, games)


def obstructed(row: dict[str, Any], name: str, games: pd.DataFrame) -> dict[str, Any]:
    """Withhold an effect's outcome if one model's valid games cannot show it. The estimate stays."""
    reason = EFFECTS[name].obstacle(games) if row["valid"] else ""
    absent = row["outcome"] == Outcome.NOT_MEASURED and reason == idle(games)
    withheld = {"outcome": Outcome.NOT_MEASURABLE.value, "detail": reason, "p": math.nan}
    return row | withheld if reason and not absent else row


def compact(games: pd.DataFrame) -> pd.DataFrame:
    """Copy games with their texts in one block of memory, from which pandas selects rows several times faster."""
    return games.astype({name: object for name, kind in games.dtypes.items() if kind == "str"}).copy()


def deltas(games: pd.DataFrame, effects: pd.DataFrame) -> pd.DataFrame:
    """Set formation and targeting side by side, for every model."""
    parts = {name: effects[effects.effect == name].reset_index() for name in ("formation", "targeting")}
    formation, targeting = parts.values()
    parts["formation_percent"] = measure(games, ["formation"], percent=True)
    columns: dict[str, Any] = {"model": formation.model}
    for name, part in parts.items():
        columns |= {name: part.value} | {f"{name}_{end}": part[end] for end in ENDS}
    about = games.groupby("model", observed=False)[["study", "source", "prompt"]].first().fillna("")
    columns |= {
        "formation_verdict": formation.verdict,
        "targeting_verdict": targeting.verdict,
        "anchor_games": formation.against,
        "first_games": formation.first_games,
        "smooth_runs": formation.runs,
        "strike_runs": targeting.runs,
        **about.reset_index(drop=True),
        "valid": formation.valid & targeting.valid,
    }
    return pd.DataFrame(columns)


def profile(effects: pd.DataFrame, stakes: pd.DataFrame) -> pd.DataFrame:
    """Set the models side by side, with four levels and the sentences that open each one's report.

    `checking` is without memory, `score` is with a reliable partner, and `escape` and `deaths` are when a stranger
    fails. The last three are those of `stakes`. Each has its interval and its number of games.
    """
    found = []
    for model, own in effects.groupby("model"):
        rows: dict[str, Any] = {row["effect"]: row for row in own.to_dict("records")}
        said = " ".join(map(headlines.stakes, stakes[stakes.model == model].to_dict("records")))
        about = {"study": names(own.study), "source": names(own.source)}
        found.append({"model": model, "stakes": said, **headlines.headlines(rows), **about})
    levels = effects[effects.effect == "checking"].set_index("model")[["value", "jk_lo", "jk_hi", "runs"]]
    levels.columns = ["checking", "checking_jk_lo", "checking_jk_hi", "checking_games"]
    for name, situation in {"score": RELIABLE, "escape": STRANGER, "deaths": STRANGER}.items():
        own = stakes[stakes.situation == situation].set_index("model")
        levels = levels.join(own[[name, f"{name}_jk_lo", f"{name}_jk_hi"]])
        levels[f"{name}_games"] = own.games
    return Table(levels.reset_index().merge(pd.DataFrame(found))).astype({"model": effects.model.dtype})
