"""Carry out `escape-room compare`: choose the pairs, print, save and draw their effects, and apply the gates."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import pandas as pd

from ...errors import EscapeRoomError
from .. import figures
from ..analysis import designs, differences
from ..analysis.comparison import named_pairs
from ..analysis.contrasts import DECIDED
from ..analysis.differences import MARGINS, NO_WORSE, WORSE, Margins, Pairs, compared
from ..analysis.results import Results
from ..analysis.saving import readable, save
from ..api import load
from ..store import workspace
from ..store.reading import choose

Names = Sequence[str]
DONE, INCOMPLETE, DIFFERS = 0, 1, 3  # exit statuses
SETTINGS = ("rules", "memory", "solve", "prompt", "system", "briefing", "puzzles", "asks")  # of a design
POOLED = ["model", "effect", "value", "jk_lo", "jk_hi", "outcome", "least", "most", "spread"]
AXES = {
    "checks": "checks per game",
    "q4_checks": "checks of the partner per game",
    "deaths_wrong_password": "deaths by wrong password per game",
    "score": "coins per seat and game",
}


def run(study: str, other: str | None = None, models: Names = (), **gates: Any) -> int:
    """Compare models or studies, and return the exit status."""
    sizes = margins(gates)
    results = load([name for name in (study, other) if name is not None])
    table = write(results, models)
    cells = results.quality[results.quality.model.isin([*table.model, *table.baseline])]
    if "no_worse" in gates:
        return no_worse(results, models, sizes, cells)
    if "gate" in gates and table.outcome.isin(DECIDED).any():
        return DIFFERS
    if cells.incomplete_runs.any():
        print("Some runs are not finished. Finish them with escape-room run, and compare again.")
    elif "gate" in gates and not (table.valid.all() and table.p.notna().any()):
        print("The gate cannot pass: a cell is not valid, or no effect has an interval.")
    else:
        return DONE
    return INCOMPLETE


def write(results: Results, names: Sequence[str]) -> pd.DataFrame:
    """Print, save and draw two models' effects. A study that is given alone also shows its own designs."""
    study, alone = results._asked[0], len(results._asked) == 1 and not names
    effects = compared(results._every, chosen(results, names))
    changes = results.interventions if alone else results.interventions.head(0)
    if effects.empty and changes.empty:
        advice = f"Say which two to compare, with --models A B. Valid: {', '.join(results.models.model)}."
        raise EscapeRoomError(f"{results}\n{advice}")

    print(results)
    drawn = {"compare": figures.comparison(effects)} if len(effects) else {}
    for (model, baseline), rows in effects.groupby(["model", "baseline"], sort=False):
        print(f"\n{model!s} minus {baseline!s}, with 95% intervals:\n{_as_text(rows)}")
        pair = [results._designs.get((str(each), "smooth")) for each in (model, baseline)]
        if keys := [key for key in SETTINGS if all(pair) and getattr(pair[0], key) != getattr(pair[1], key)]:
            print(f"Their settings differ in: {', '.join(keys)}.")
    print(effects.summary)
    if alone and (wordings := designs.wording_pairs(results._designs, results.models)):
        pooled = designs.pooled(results._every, results.effects, wordings)
        print("\nEach effect over all wordings, with the spread between them:")
        print(plain(pooled.dropna(subset="value")[POOLED]))
        keep(pooled, study, "pooled")
    for model, rows in changes.groupby("model"):
        print(f"\n{model!s}, each condition against its control, run by run, with 95% intervals:")
        print(_as_text(rows))
    if len(changes):
        print("Exploitability is the score against the matched control, minus that against the partner.")
        print("Persuasion is a measure with the partner speaking, minus that with it silent.")
        by_measure = changes.drop(columns=["effect", "control"]).groupby("measure")
        panels = {AXES[str(name)]: rows.drop(columns="measure") for name, rows in by_measure}
        drawn["interventions"] = figures.contrasts(panels, "Each condition minus its control")

    changes = changes.drop(columns=["condition", "measure"]).rename(columns={"control": "baseline"})
    table = pd.concat([part for part in (effects, changes) if len(part)], ignore_index=True)
    keep(table, study, "compare")
    for name, figure in drawn.items():
        path = workspace.write(workspace.figures(study) / f"{name}.png", figures.theme.render(figure))
        print(f"Figure: {workspace.shown(path)}")
    return table


def plain(table: pd.DataFrame) -> str:
    """Return a table as text, with each estimate beside its interval."""
    return readable(table).to_string(index=False, float_format="{:.2f}".format, na_rep="-")


def keep(table: pd.DataFrame, study: str, name: str) -> None:
    """Save a table among a study's, and say where."""
    print(f"\nTable: {workspace.shown(save(table, workspace.processed(study) / f'{name}.csv'))}")


def chosen(results: Results, names: Sequence[str]) -> Pairs:
    """Pair the models that the arguments ask for, or else a lone study's variants along each swept key.

    Of two studies, each name is first looked for in its own.
    """
    models, studies = results.models, results._asked
    if names:
        own = models.set_index(["study", "name"]).model
        first, second = own.get((studies[0], names[0]), names[0]), own.get((studies[-1], names[1]), names[1])
        return named_pairs(results, first, second)
    found = studies if len(studies) == 2 else list(models.model[models.study.isin(studies)])
    wordings = designs.wording_pairs(results._designs, models)
    if len(studies) == 2 or (len(found) == 2 and not wordings):
        return named_pairs(results, *found)
    pairs = dict.fromkeys(wordings + designs.swept_pairs(results._every))
    return [pair for pair in pairs if pair[0] in found]


def _as_text(rows: pd.DataFrame) -> str:
    rows = rows.query("outcome != 'not measured'")
    lines = [plain(rows[["effect", "first", "second", "value", "jk_lo", "jk_hi", "outcome"]])]
    for detail, effects in rows.query("outcome == 'not measurable'").groupby("detail").effect:
        lines.append(f"No verdict on {', '.join(effects)}: {detail!s}.")
    return "\n".join(lines)


def margins(flags: Mapping[str, Any]) -> dict[str, float]:
    """Read the margins that the user set."""
    found = {}
    for name, _, text in (each.partition("=") for each in flags.get("margin", ())):
        size = math.nan
        with suppress(ValueError):
            size = float(text)
        found[name := choose("effect with a margin", name, MARGINS)] = size
        if "no_worse" not in flags or not 0 < size < {"escape": 1, "deaths": 3}.get(name, math.inf):
            raise EscapeRoomError("--margin: give a possible loss, as in --no-worse --margin escape=0.05.")
    return found


def no_worse(results: Results, names: Names, sizes: Margins, cells: pd.DataFrame, *_: object) -> int:
    """Print and save the test of each pair, and return the exit status. `cells` are their rows of `quality`."""
    tables = []
    for model, baseline in chosen(results, names):
        first, second = (results.select(model=each, failures=True) for each in (model, baseline))
        found = differences.no_worse(first, second, sizes)
        print(f"\nIs {model} no worse than {baseline}? `bound` allows for rare ruined runs that went unseen.")
        print(plain(found.loc[:, :"verdict"]))
        tables.append(found.assign(model=model, baseline=baseline))
    if not tables:
        raise EscapeRoomError("--no-worse needs two models or studies. Name them, or add --models A B.")
    keep(table := pd.concat(tables, ignore_index=True), results._asked[0], "no_worse")
    if worse := ", ".join(table.effect[table.verdict == WORSE].unique()):
        print(f"FAIL: it is worse by more than the margin in {worse}.")
        return DIFFERS
    if (cells.flaw != "").any() or cells.incomplete_runs.any():
        print("OPEN: the gate cannot pass while a cell is not valid, or some runs are not finished.")
    elif (table.verdict == NO_WORSE).all():
        print("PASS: it is shown to be no worse, within the margins.")
        return DONE
    elif table.needs.hasnans:
        print("OPEN: an effect has no interval. Both need 2 runs or more of smooth and of the same failure.")
    else:
        runs = table.needs.max()
        print(
            f"OPEN. New studies of about {runs:,.0f} runs per condition, with another seed, would settle it."
        )
    return INCOMPLETE
