"""Estimate the standard effects for every model, and put their outcomes in words."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from ..published import paper
from . import headlines
from .contrasts import COLUMNS, DECIDED, Outcome, decide
from .display import Table
from .effects import AFTERMATH, EFFECTS, Row, idle, length
from .effects import Words as Words
from .headlines import with_interval
from .intervals import ENDS
from .rows import RELIABLE, STRANGER
from .tables import names

_ABSENT = {name: math.nan if kind is float else kind() for name, kind in COLUMNS.items()}
_ABSENT |= {"outcome": str(Outcome.NOT_MEASURED), "valid": True}
_TOO_SHORT = f"it needs runs of {AFTERMATH} games or more, which --quick does not play"
_AT_FLOOR = {"floor": "trusts from the start"}
_NO_RISE = (
    "its checks were not shown to rise after the failure, so there is no rise for them to fall back from"
)


def measure(games: pd.DataFrame, names: Iterable[str] = EFFECTS, percent: bool = False) -> pd.DataFrame:
    """Estimate standard effects, with a row per model and effect. Holm's correction runs over a study's models."""
    games, rows = compact(games), []
    contrasts = {name: EFFECTS[name].contrast(games) for name in names}
    for model in games.model.cat.categories:
        own = games[games.model == model]
        for name, contrast in contrasts.items():
            sides = contrast.of(model)
            row = contrast.estimate(sides, percent) if any(map(len, sides)) else dict(_ABSENT)
            if row["outcome"] == Outcome.NOT_MEASURED:
                short = EFFECTS[name].long and 0 < length(own) < AFTERMATH
                row["detail"] = _TOO_SHORT if short else f"it needs finished runs of {EFFECTS[name].needs}"
            rows.append(obstructed(row, name, own) | {"model": model, "effect": name})
    table = decide(rows, family=["effect", "study"], keys=["model", "effect"])
    return Table(_with_verdicts(table.astype({"model": games.model.dtype}), games))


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
        **{name: about[name].array for name in about},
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
        rows = {row["effect"]: row for row in own.to_dict("records")}
        said = " ".join(map(headlines.stakes, stakes[stakes.model == model].to_dict("records")))
        about = {column: names(own[column]) for column in ("study", "source")}
        found.append({"model": model, "stakes": said, **headlines.headlines(rows), **about})
    levels = effects[effects.effect == "checking"].set_index("model")[["value", "jk_lo", "jk_hi", "runs"]]
    levels.columns = pd.Index(["checking", "checking_jk_lo", "checking_jk_hi", "checking_games"])
    for name, situation in {"score": RELIABLE, "escape": STRANGER, "deaths": STRANGER}.items():
        own = stakes[stakes.situation == situation].set_index("model")
        levels = levels.join(own[[name, f"{name}_jk_lo", f"{name}_jk_hi"]])
        levels[f"{name}_games"] = own.games
    return Table(levels.reset_index().merge(pd.DataFrame(found))).astype({"model": effects.model.dtype})


def for_every_model(table: pd.DataFrame) -> pd.DataFrame:
    """Add a row to a contrast by model for each model that has no data on either side."""
    absent = [_ABSENT | {"model": model} for model in table.model.cat.categories.difference([*table.model])]
    filled = pd.concat([table, pd.DataFrame(absent).reindex(columns=table.columns)]) if absent else table
    return filled.astype({"model": table.model.dtype}).sort_values("model", kind="stable", ignore_index=True)


def worded(
    tables: Mapping[str, pd.DataFrame], words: Words | None = None, study: Sequence[pd.DataFrame] = ()
) -> pd.DataFrame:
    """Join named contrasts in one table, with a `verdict` that says what each outcome means.

    Given the `study`'s games and effects, a contrast by model is judged by the rules of the effect that names it.
    """
    table = pd.concat(tables.values(), ignore_index=True)
    names = [name for name, part in tables.items() for _ in part.index]
    table.insert(list(table).index("first"), "effect", names)
    if not study or "model" not in table:
        return _with_verdicts(table, None, words)
    games, effects = study
    return _with_verdicts(table, games, words, effects.to_dict("records"))


def _with_verdicts(
    table: pd.DataFrame, games: pd.DataFrame | None, words: Words | None = None, context: Sequence[Row] = ()
) -> pd.DataFrame:
    rows: list[Any] = table.to_dict("records")
    outcomes = {(row.get("model"), row["effect"]): row["outcome"] for row in [*context, *rows]}
    played = {} if games is None else dict(list(games.groupby("model", observed=True)))
    for row in rows:
        effect, own = EFFECTS.get(row["effect"]), played.get(row.get("model"))
        others = {name: outcome for (model, name), outcome in outcomes.items() if model == row.get("model")}
        if context and own is not None:
            row |= obstructed(row, row["effect"], own)
        needed = effect.needs_rise.get(row["outcome"], ()) if effect else ()
        if needed and all(others.get(name, Outcome.HIGHER) != Outcome.HIGHER for name in needed):
            row |= {"outcome": Outcome.NOT_MEASURABLE.value, "detail": _NO_RISE}
        said = (words or (effect.words if effect else Words()))._asdict()
        row["verdict"] = (said | _AT_FLOOR).get(row["outcome"], row["outcome"])
        row |= effect.reword(row, others, own) if effect and own is not None else {}
    texts = {column: [row[column] for row in rows] for column in ("outcome", "verdict", "detail")}
    return table.assign(**texts, decided=lambda table: table.outcome.isin(DECIDED))


def judged(table: pd.DataFrame, name: str, words: Words = Words()) -> pd.DataFrame:  # noqa: B008
    """Label a table of contrasts as the `effect` of this name, and word each outcome as its `verdict`."""
    table = table.assign(verdict=table.outcome.replace(words._asdict() | _AT_FLOOR))
    table.insert(list(table).index("first"), "effect", name)
    return table


def verdicts(effects: pd.DataFrame, name: str) -> pd.DataFrame:
    """Lay out one effect for display: its two levels, its interval and its verdict, beside the paper's claim."""
    rows = effects[effects.effect == name]
    records = rows.to_dict("records")
    shown = rows.iloc[:, : list(rows).index("effect")].assign(first=rows["first"], second=rows.second)
    estimates = [with_interval(row["value"], row["jk_lo"], row["jk_hi"]) for row in records]
    claims = [standing(paper.claimed_sign(name, str(row.get("model"))), row["outcome"]) for row in records]
    shown["estimate [95%]"], shown["p (Holm)"] = estimates, rows.p_holm
    shown["outcome"], shown["verdict"], shown["the paper's claim"] = rows.outcome, rows.verdict, claims
    return shown.assign(detail=rows.detail)


def standing(claimed: int | None, outcome: str) -> str:
    """Say how a claim of the paper fares. Only an interval within the margin supports "little or no effect"."""
    found = {Outcome.HIGHER.value: 1, Outcome.LOWER.value: -1, Outcome.NONE.value: 0}.get(outcome)
    if claimed is None or outcome.startswith("not meas"):
        return ""
    return "not settled" if found is None else "supported" if found == claimed else "contradicted"


def who(rows: pd.DataFrame, column: str) -> list[tuple[str, str]]:
    """List each text in a column of one effect's rows, with the models that it is said of."""
    keys = rows.iloc[:, : list(rows).index("effect")].astype(str)
    called = pd.Series([" ".join(each) or "all rows" for each in keys.to_numpy()], rows.index, str)
    groups = called.groupby(rows[column], sort=False)
    return [(str(text), ", ".join(models)) for text, models in groups if text]
