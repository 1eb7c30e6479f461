"""Carry out `escape-room compare`: print, save and draw how models differ, and apply the gates."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure

from ...errors import EscapeRoomError
from .. import figures
from ..analysis import comparison, designs, gate
from ..analysis.contrasts import DECIDED
from ..analysis.differences import OTHER_GAMES
from ..analysis.results import Results
from ..analysis.saving import readable, save
from ..api import load
from ..pages import answers, choice
from ..pages.evidence import Evidence
from ..store import workspace
from . import gating

DONE = 0
INCOMPLETE = 1
DIFFERS = 3
ESTIMATES = ["effect", "first", "second", "value", "jk_lo", "jk_hi", "outcome"]
POOLED = ["model", "effect", "value", "jk_lo", "jk_hi", "outcome", "least", "most", "spread"]
AXES = {
    "checks": "checks per game",
    "q4_checks": "checks of the partner per game",
    "deaths": "deaths per game",
    "deaths_wrong_password": "deaths by wrong password per game",
    "score": "coins per seat and game",
}


def run(
    study: str,
    other: Sequence[str] = (),
    models: Sequence[str] = (),
    margin: Sequence[str] = (),
    **gates: bool,
) -> int:
    """Compare models or studies, and return the exit status. `gates` may hold `gate` or `no_worse`."""
    if margin and "no_worse" not in gates:
        raise EscapeRoomError("--margin is for the gate, as in --no-worse --margin escape=0.05.")
    margins = gating.margins(margin)
    results = load([study, *other])
    lineup = comparison.within(results, models)
    alone = not other and not models
    changes = results.interventions if alone else results.interventions.head(0)
    if len(lineup.entrants) < 2 and changes.empty:
        raise EscapeRoomError(f"{results}\nIt has one model. Name another study to compare it with.")
    tested = gating.test(lineup, results.quality, margins) if "no_worse" in gates else None
    said = [] if tested is None else list(gating.outcome(tested))

    home = results._asked[0]
    table = choice.of(lineup)
    print(results)
    if table.value.notna().any():
        _show_models(results, table, home)
    if alone:
        _show_designs(results, home)
    parts = [table, changes.drop(columns="condition").rename(columns={"control": "baseline"})]
    whole = pd.concat([part for part in parts if len(part)], ignore_index=True)
    _keep(whole, home, "compare")
    path = table.page(said).save(workspace.processed(home) / "compare.html")
    print(f"Page: {workspace.shown(path)}")
    if len(table):
        print(f"\n{table.summary}")

    if tested is not None:
        print(
            "\n`bound` is the worst difference that the games allow. The gate asks more than the table above: a "
            "loss must be shown to pass the margin, and the bound allows for rare runs that were not seen."
        )
        print(_plain(tested.loc[:, :"verdict"]))
        _keep(tested, home, "no_worse")
        print("", *said, *gating.way_on(results, tested, margins), sep="\n")
        return {gate.NO_WORSE: DONE, gate.OPEN: INCOMPLETE, gate.WORSE: DIFFERS}[gate.verdict(tested)]
    if "gate" in gates and whole.outcome.isin(DECIDED).any():
        return DIFFERS
    if results.quality.incomplete_runs[results.quality.model.isin(lineup.entrants)].any():
        print("Some runs are not finished. Finish them with escape-room run, and compare again.")
        return INCOMPLETE
    tests = table.p[~table.situation.isin(OTHER_GAMES)].count() + changes.p.count()
    if "gate" in gates and not (whole.valid.all() and tests):
        print("The gate cannot pass: a cell is not valid, or no effect has an interval.")
        return INCOMPLETE
    return DONE


def _show_models(results: Results, table: choice.Comparison, study: str) -> None:
    """Print and draw each pair's differences, or the stakes of many models."""
    if not table.lineup.pairs:
        levels = results.stakes.filter(regex="^(model|situation|games|escape|deaths|score)(_jk_..)?$")
        print(f"\n{_plain(levels)}")
        _draw(figures.stakes(results.stakes), study, "compare")
        return
    for (model, baseline), rows in table.query("outcome != 'not measured'").groupby(
        ["model", "baseline"], sort=False
    ):
        print(
            f"\n{model!s} minus {baseline!s} (only the outcomes have Holm's correction):\n{_plain(rows[ESTIMATES])}"
        )
        for detail, effects in rows.query("outcome == 'not measurable'").groupby("detail").effect:
            print(f"No verdict on {', '.join(effects)}: {detail!s}.")
    _draw(figures.comparison(table), study, "compare")


def _show_designs(results: Results, study: str) -> None:
    """Print and draw what a study's own designs ask for: its wordings, and each condition against its control."""
    if results._reworded:
        pooled = designs.pooled(results._every, results.effects, results._reworded)
        print("\nEach effect over all wordings, with the spread between them:")
        print(_plain(pooled[POOLED]))
        _keep(pooled, study, "pooled")
    changes = results.interventions
    if changes.empty:
        return
    for model in changes.model.unique():
        print(f"\n{model}:", *answers.changes(Evidence(results, model)), sep="\n")
    by_measure = changes.drop(columns=["effect", "control"]).groupby("measure")
    panels = {AXES[str(name)]: rows.drop(columns="measure") for name, rows in by_measure}
    _draw(figures.contrasts(panels, "Each condition minus its control"), study, "interventions")


def _plain(table: pd.DataFrame) -> str:
    """Return a table as text, with each estimate beside its interval."""
    return readable(table).to_string(index=False, float_format="{:.2f}".format, na_rep="-")


def _keep(table: pd.DataFrame, study: str, name: str) -> None:
    print(f"Table: {workspace.shown(save(table, workspace.processed(study) / f'{name}.csv'))}")


def _draw(figure: Figure, study: str, name: str) -> None:
    path = workspace.write(workspace.figures(study) / f"{name}.png", figures.theme.render(figure))
    print(f"Figure: {workspace.shown(path)}")
