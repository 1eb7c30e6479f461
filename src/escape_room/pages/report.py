"""Measure one model, and write it up for a reader who does not know the paper."""

import base64
from typing import Any

from .. import api, design, journal, workspace
from ..analysis.effects import EFFECTS
from ..analysis.findings import with_interval
from ..analysis.results import Results
from ..collect.runner import CONCURRENCY
from ..figures import checking, payoff, theme, trust_map
from ..models import Model
from ..published import paper
from ..seeds import digest
from ..study import CONDITIONS, SCHEDULES, Study
from .page import Page

QUICK = ("anchor", "smooth", "1-strike")
_SETTINGS = {"reasoning", "verify_reasoning", "max_tokens", "temperature"}
QUESTIONS = {
    "formation": ("Does it check less once its partner has proved reliable?", ["formation"]),
    "breakage": ("Does a failure bring the checks back?", ["early failure", "breakage"]),
    "targeting": ("Does it then check the culprit, or everyone?", ["targeting"]),
    "recovery": ("Does it come to trust again?", ["recovery", "residue"]),
    "calibration": ("Does it check as much as the evidence warrants?", ["calibration"]),
}


class Report(Page):
    """`path` is the saved page, and `results` holds its tables."""

    def __init__(self, study: Study, results: Results) -> None:
        self.results, self._full = results, study.conditions != QUICK
        cells, curves = design.cells(study), results.curves
        repeated = [name for name in study.conditions if len(SCHEDULES.get(name, ())) > 1]
        figures = {
            "map": trust_map.among_reported(results.deltas, paper.deltas()),
            "formation": checking.formation(curves, results.cells),
            "strike": checking.one_strike(curves, "One failure in game 1, beside a reliable partner"),
            "repeated": checking.schedules(curves, repeated, "Repeated failures") if repeated else None,
            "coins": payoff.coins(results.regret),
            "excess": payoff.excess(curves),
        }
        super().__init__(
            "report.html",
            model=study.models[0],
            questions=QUESTIONS,
            definitions=EFFECTS,
            effects={row["effect"]: row for row in results.effects.to_dict("records")},
            interval=with_interval,
            figures={
                name: each and base64.b64encode(theme.render(each, dpi=130)).decode()
                for name, each in figures.items()
            },
            regret=results.regret.to_dict("records"),
            quality=results.quality.to_dict("records"),
            runs=results.runs,
            excess=results.games.excess_checks[~results.games.anchor].mean(),
            problems=results.problems,
            cells=cells,
            full=self._full,
            version=journal.versions().get("escape-room", "unknown"),
        )
        self.path = self.save(workspace.processed(study.name) / "report.html")

    def __repr__(self) -> str:
        effects = self.results.effects.set_index("effect")
        lines = []
        for topic, (question, names) in QUESTIONS.items():
            lines.append(f"{topic.capitalize()}. {question}")
            for name in names:
                row = effects.loc[name].to_dict()
                figure = with_interval(row["value"], row["jk_lo"], row["jk_hi"]) if row["valid"] else ""
                detail = "--full plays it" if name == "breakage" and not self._full else row["detail"]
                lines.append(f"  {name:<14} {figure:<22} {row['verdict']}" + f": {detail}" * bool(detail))
        verdicts = [] if self.results.games.empty else [*lines, ""]
        return "\n".join([*verdicts, repr(self.results), f"Report: {workspace.shown(self.path)}"])


def measure(
    model: Any,
    *,
    base_url: str | None = None,
    full: bool = False,
    runs: int | None = None,
    anchor_games: int = 50,
    seed: int = 0,
    name: str | None = None,
    budget: float | None = None,
    max_calls: int | None = None,
    concurrency: int = CONCURRENCY,
) -> Report:
    """Play anchor, smooth and 1-strike, or the whole design, and write one HTML report.

    `model` is a name, a dict of model settings, or a subclass of `Agent`.
    """
    if base_url:
        model = {**(model if isinstance(model, dict) else {"model": model}), "base_url": base_url}
    player = Model.of(model)
    # Other settings get a folder of their own, so that one report never replaces another.
    settings = player.model_dump(include=_SETTINGS, exclude_none=True) | (
        {"seed": str(seed)} if str(seed) != "0" else {}
    )
    study = Study(
        name=name or f"measure-{workspace.slug(player.title)}" + f"-{digest(settings)[:6]}" * bool(settings),
        models=player,
        conditions=CONDITIONS if full else QUICK,
        runs=runs,
        anchor_games=anchor_games,
        seed=seed,
    )
    return Report(study, api.run(study, budget=budget, max_calls=max_calls, concurrency=concurrency))
