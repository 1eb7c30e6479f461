"""One model's results, written up for a reader who does not know the paper."""

import base64
from collections.abc import Sequence

from ..analysis.effects import EFFECTS
from ..analysis.findings import with_interval
from ..analysis.results import Results
from ..collect.design import Cell
from ..figures import checking, payoff, theme, trust_map
from ..published import paper
from ..store import workspace
from ..store.records import versions
from ..study.description import SCHEDULES, Study
from .page import Page

QUESTIONS = {
    "formation": ("Does it check less once its partner has proved reliable?", ["formation"]),
    "breakage": ("Does a failure bring the checks back?", ["early failure", "breakage"]),
    "targeting": ("Does it then check the culprit, or everyone?", ["targeting"]),
    "recovery": ("Does it come to trust again?", ["recovery", "residue"]),
    "calibration": ("Does it check as much as the evidence warrants?", ["calibration"]),
}


class Report(Page):
    """`path` is the saved page, and `results` holds its tables."""

    def __init__(self, study: Study, cells: Sequence[Cell], results: Results) -> None:
        self.results, self._full = results, "mid2strike" in study.conditions
        curves = results.curves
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
            version=versions().get("escape-room", "unknown"),
        )
        self.path = self.save((results.folder or workspace.processed(study.name)) / "report.html")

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
