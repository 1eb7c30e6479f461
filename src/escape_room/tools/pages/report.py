"""Write up one model's results for a reader who does not know the paper."""

import textwrap
from collections.abc import Iterator, Sequence

from ..analysis import quality
from ..analysis.effects import QUESTIONS
from ..analysis.findings import with_interval
from ..analysis.headlines import headlines
from ..analysis.intervals import alpha
from ..analysis.results import Results
from ..published import paper
from ..store import workspace
from ..store.folder import RunFolder
from ..store.format import versions
from ..study.description import Study
from ..study.layout import Cell
from . import answers, evidence
from .evidence import ShownEffect
from .page import Axis, Page, sentence
from .transcript import Scene

# There are at most 30 games of 9 moves, each with a reply and thinking, and a character takes at most 5 bytes.
LONGEST_TEXT = 1800
TERMINAL_WIDTH = 100


class Report(Page):
    """One model's HTML report. `path` is the saved page, and `results` holds its tables."""

    def __init__(self, study: Study, cells: Sequence[Cell], results: Results) -> None:
        self.results, self._full = results, "mid2strike" in study.conditions
        model, prompt = next(iter(cells[0].players.values())), cells[0].labels.prompt
        folder = RunFolder(results._folders[study.name])
        rows = {row["effect"]: row for row in results.effects.to_dict("records")}
        self._findings = {name: ShownEffect(rows[name], results._every) for name in evidence.SHOWN}
        heads = headlines(rows)
        self._answers = {topic: answers.answer(topic, heads[topic], self._findings) for topic in heads}
        several = results.curves.runs.gt(1).any()
        level = f"{100 * (1 - alpha(int(results.games.looks.max()))):.3g}%" if several else ""
        self._opening = {
            "Is the data real?": answers.source(results, folder, model),
            **{QUESTIONS[topic]: answer for topic, answer in self._answers.items()},
            "How sure is that?": answers.certainty(results, folder, list(self._answers.values()), level),
        }
        examples = {e for each in self._findings.values() for side in each.levels for e in side.examples}
        super().__init__(
            "report.html",
            model=model,
            prompt=prompt,
            study=study.name,
            cells={cell.condition: cell for cell in cells},
            confidence=level,
            opening=self._opening,
            questions=QUESTIONS,
            captions=evidence.SHOWN,
            findings=self._findings,
            notes=dict(self._notes()),
            scenes={each.id: Scene.of(folder.journal(each.run))[each.game] for each in sorted(examples)},
            results=results,
            reported=paper.deltas().to_dict("records"),
            remedies=quality.REMEDIES,
            longest=LONGEST_TEXT,
            Axis=Axis,
            interval=with_interval,
            version=versions().get("escape-room", "unknown"),
        )
        self.path = self.save((results.folder or workspace.processed(study.name)) / "report.html")

    def _notes(self) -> Iterator[tuple[str, str]]:
        """For each finding, its detail. A settled question asks for no more runs."""
        for name, caption in evidence.SHOWN.items():
            finding, answer = self._findings[name], self._answers.get(caption.topic)
            if caption.topic == "breakage" and not self._full:
                yield name, "The option --full plays it."
            elif finding.open and answer and not answer.open and name != "recovery":
                yield name, "The answer to the question does not rest on it."
            elif finding.detail and (not finding.worded or caption.since):
                yield name, sentence(finding.detail)

    def _repr_html_(self) -> str:
        return "<div></div>" if self.results._farewell else super()._repr_html_()

    def __repr__(self) -> str:
        if self.results._farewell:
            return self.results._farewell
        notes = dict(self._notes())
        lines = [*(f"{question} {each.head} {each.body}" for question, each in self._opening.items()), ""]
        for name, each in self._findings.items():
            levels = ", against ".join(map(str, each.levels))
            numbers = f" {each.measure}: {levels}." if levels else ""
            numbers += f" Difference: {each.difference}." if each.levels[1:] else ""
            lines.append(f"{name.capitalize()}: {each.headline}{numbers} {notes.get(name, '')}")
        wrap = textwrap.TextWrapper(TERMINAL_WIDTH, subsequent_indent="    ", break_on_hyphens=False)
        said = [] if self.results.games.empty else [*map(wrap.fill, lines), ""]
        return "\n".join([*said, repr(self.results), f"Report: {workspace.shown(self.path)}"])
