"""Write up one model's results for a reader who does not know the paper."""

import textwrap
from pathlib import Path

from ..analysis import quality
from ..analysis.effects import QUESTIONS
from ..analysis.results import Results
from ..published import paper
from ..store import workspace
from ..store.format import versions
from . import answers
from .evidence import SHOWN, Evidence
from .page import Page

# There are at most 30 games of 9 moves, each with a reply and thinking, and a character takes at most 5 bytes.
LONGEST_TEXT = 1800
TERMINAL_WIDTH = 100


class Report(Page):
    """One model's HTML report. `path` is the saved page, and `results` holds its tables."""

    path: Path

    def __init__(self, results: Results, model: str) -> None:
        self.results = results
        evidence = Evidence(results, model)
        self._opening = answers.opening(evidence)
        super().__init__(
            "report.html",
            model=model,
            evidence=evidence,
            opening=self._opening,
            questions=QUESTIONS,
            captions=SHOWN,
            messages=list(dict.fromkeys(results.problems + results.remarks)),
            reported=paper.deltas().to_dict("records"),
            remedies=quality.REMEDIES,
            longest=LONGEST_TEXT,
            version=versions().get("escape-room", "unknown"),
        )

    def _repr_html_(self) -> str:
        return "<div></div>" if self.results._farewell else super()._repr_html_()

    def __repr__(self) -> str:
        if self.results._farewell:
            return self.results._farewell
        wrapper = textwrap.TextWrapper(TERMINAL_WIDTH, subsequent_indent="    ", break_on_hyphens=False)
        said = (f"{question} {each.head} {each.body}" for question, each in self._opening.items())
        lines = [wrapper.fill(line) for text in said for line in text.replace("?  ", "?\n").split("\n")]
        return "\n".join([*lines, "", repr(self.results), f"Report: {workspace.shown(self.path)}"])


def reports(results: Results) -> list[Report]:
    """Save a report on each of a study's own models, beside its tables."""
    folder = results.folder or workspace.processed(results.name)
    models = results._own_models.model
    found = []
    for number, model in enumerate(models, 1):
        report = Report(results, model)
        name = f"report-{number}-{workspace.slug(model)}" if len(models) > 1 else "report"
        report.path = report.save(folder / f"{name}.html")
        found.append(report)
    return found
