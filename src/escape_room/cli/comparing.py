"""Choose what `escape-room compare` contrasts, and print, save and draw it."""

from collections.abc import Sequence

import pandas as pd

from .. import figures
from ..analysis.comparison import compare
from ..analysis.contrasts import DECIDED, Outcome
from ..analysis.findings import with_interval
from ..analysis.results import Results
from ..analysis.saving import save
from ..errors import EscapeRoomError
from ..store import workspace

AXES = {
    "checks": "checks per game",
    "q4_checks": "checks of the partner per game",
    "deaths_wrong_password": "deaths by wrong password per game",
    "score": "coins per seat and game",
}


def write(results: Results, names: Sequence[str]) -> pd.DataFrame:
    """Print, save and draw two models' effects. A study that is given alone also shows its own designs."""
    study, alone = results._asked[0], len(results._asked) == 1 and not names
    pair = () if alone and len(results.wordings) else _chosen(results, names)
    effects = compare(results, *pair) if pair else results.wordings
    changes = results.interventions if alone else results.interventions.head(0)
    if effects.empty and changes.empty:
        advice = f"Say which two to compare, with --models A B. Valid: {', '.join(results.models.model)}."
        raise EscapeRoomError(" ".join([*results.remarks, advice]))

    print(results)
    drawn = {}
    for (model, baseline), rows in effects.groupby(["model", "baseline"], sort=False):
        print(f"\n{model!s} minus {baseline!s}, with 95% intervals:\n{_as_text(rows)}")
    if len(effects):
        drawn["compare"] = figures.comparison(effects)
    for model, rows in changes.groupby("model"):
        print(f"\n{model!s}, each condition against its control, run by run, with 95% intervals:")
        print(_as_text(rows))
    if changes.effect.str.endswith("exploitability").any():
        print("Exploitability is the score against the matched control, minus that against the partner.")
    if changes.effect.str.endswith("persuasion").any():
        print("Persuasion is the checks per game with the partner speaking, minus those with it silent.")
    if len(changes):
        by_measure = changes.drop(columns=["effect", "control"]).groupby("measure")
        panels = {AXES[str(name)]: rows.drop(columns="measure") for name, rows in by_measure}
        drawn["interventions"] = figures.contrasts(panels, "Each condition minus its control")

    parts = [effects, changes.drop(columns=["condition", "measure"]).rename(columns={"control": "baseline"})]
    table = pd.concat([part for part in parts if len(part)], ignore_index=True)
    print(f"\nTable: {workspace.shown(save(table, workspace.processed(study) / 'compare.csv'))}")
    for name, figure in drawn.items():
        path = workspace.write(workspace.figures(study) / f"{name}.png", figures.theme.render(figure))
        print(f"Figure: {workspace.shown(path)}")
    return table


def _chosen(results: Results, names: Sequence[str]) -> Sequence[str]:
    """The two that the arguments ask for, if any. Of two studies, each name is first looked for in its own."""
    models, studies = results.models, results._asked
    if names:
        own = models.set_index(["study", "name"]).model
        return own.get((studies[0], names[0]), names[0]), own.get((studies[-1], names[1]), names[1])
    found = studies if len(studies) == 2 else list(models.model[models.study.isin(studies)])
    return found if len(found) == 2 else ()


def _as_text(rows: pd.DataFrame) -> str:
    width = max(map(len, rows.effect)) + 1
    lines = [f"  {'effect':<{width}}{'first':>7}{'second':>8}  {'difference':<23}outcome"]
    for row in rows[rows.outcome != Outcome.NOT_MEASURED].to_dict("records"):
        levels = f"{row['first']:>+7.2f}{row['second']:>+8.2f}".replace("+nan", "   -")
        estimate = with_interval(row["value"], row["jk_lo"], row["jk_hi"])
        lines.append(f"  {row['effect']:<{width}}{levels}  {estimate:<23}{row['outcome']}")
    for detail, effects in rows[rows.outcome == Outcome.NOT_MEASURABLE].groupby("detail").effect:
        lines.append(f"No verdict on {', '.join(effects)}: {detail!s}.")
    differing = rows.effect[rows.outcome.isin(DECIDED)]
    lines.append(f"They differ in: {', '.join(differing)}." if len(differing) else "No difference was shown.")
    if unsettled := (rows.outcome == Outcome.INCONCLUSIVE).sum():
        lines.append(f"Inconclusive effects, on which they may still differ: {unsettled}.")
    return "\n".join(lines)
