"""What the notebooks share: their study, collecting it, and showing and saving what comes of it."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import api
from ..collect import design, runner
from ..errors import EscapeRoomError
from ..store import workspace
from ..store.reading import squash
from ..store.seeds import digest
from ..study.description import ANCHORS, Study
from ..study.files import find, save
from . import parameters

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from ..analysis.results import Results

# The conditions that a notebook collects. Those not listed here collect all, or studies of their own.
NEEDS: dict[str, Callable[[str], bool]] = {
    "01_anchor": lambda name: name in ANCHORS,
    "02_smooth": lambda name: name in ("anchor", "smooth"),
    "03_perturb": lambda name: name in ("anchor", "smooth", "1-strike", "mid2strike"),
    "04_recovery": lambda name: name not in ANCHORS,
    "06_validity": lambda name: name not in ANCHORS,
}


class Notebook:
    """Parameters that change the design make a side run, whose tables and figures get folders of their own."""

    def __init__(self, name: str, namespace: Mapping[str, Any]) -> None:
        self.needs = NEEDS.get(name, lambda name: True)
        try:
            self.given = parameters.Parameters(**parameters.from_namespace(namespace))
        except EscapeRoomError as error:
            raise parameters.invalid(error) from None
        standard = find(self.given.study)
        try:
            self.study = _changed(standard, self.given.changes)
        except EscapeRoomError as error:
            raise parameters.invalid(error) from None
        changes = self.given.changes if self.study != standard or isinstance(standard, Path) else {}
        self.side = _side_name(changes | ({"pad": True} if self.given.pad else {}))
        below = Path("side", self.side) if self.side else Path()
        self.tables = workspace.processed(standard.name) / below
        self.figures = workspace.figures(standard.name) / below

    def _cells(self, study: Study) -> list[design.Cell]:
        return [cell for cell in design.cells(study) if self.needs(cell.condition)]

    def describe(self) -> None:
        """The cells that this notebook needs, and what is still to pay for them."""
        if isinstance(self.study, Path):
            print(f"{self.study.name} holds recorded runs only. Nothing is played.")
            return
        cells = self._cells(self.study)
        print(f"Models: {', '.join(team.title for team in self.study.lineups())}")
        for cell in {cell.condition: cell for cell in cells}.values():
            size = "games without memory" if cell.condition in ANCHORS else f"runs of {cell.games} games"
            print(
                f"  {cell.condition}: {cell.replicates} {size}; partner wrong in {list(cell.wrong) or 'none'}"
            )
        print(runner.estimate(self.study, cells, self.given.limits))

    def collect(self) -> "Results":
        """Play what this notebook is missing, and write the tables. Standard ones cover the whole study."""
        self.results = self._play(self.study)
        if self.given.collect:
            self.results._write(self.tables)
            if isinstance(self.study, Study) and not self.side:
                save(self.study)
        return self.results

    def variant(self, **changes: Any) -> "Results":
        """Collect another design under this study's name, and so under its budget. No table is replaced."""
        return self._play(self.playable.changed(**changes))

    @property
    def playable(self) -> Study:
        if isinstance(self.study, Path):
            raise EscapeRoomError(f"{self.study.name} holds recorded runs only. Try study=simulated.")
        return self.study

    def _play(self, study: Study | Path) -> "Results":
        cells, problems = [], []
        if isinstance(study, Study):
            cells = self._cells(study)
            problems = runner.collect(study, cells, self.given.limits) if self.given.collect else []
        results = api.analyse(study, self.given.models or (), cells if self.side else ())
        results.problems = problems
        return results

    def needed(self, table: "pd.DataFrame") -> "pd.DataFrame":
        """The rows of this notebook's conditions."""
        return table[table.condition.isin(list(filter(self.needs, table.condition.unique())))]

    def quality(self) -> None:
        rows = self.needed(self.results.quality)
        print(self.results)
        counts = ["decisions", "invalid", "answers", "invalid_answers", "retries", "incomplete_runs"]
        totals = rows.groupby("model", as_index=False).agg(
            **{c: (c, "sum") for c in counts}, valid=("valid", "all")
        )
        self.table(totals)

    def verdicts(self, effect: str) -> None:
        from ..analysis import findings

        print(findings.sentence(self.results.effects, effect))
        self.table(findings.verdicts(self.results.effects, effect))

    def table(self, frame: "pd.DataFrame", name: str | None = None) -> None:
        """Show a table as plain text in cells and, given a name, save it."""
        from IPython.display import display_html

        from ..analysis.results import write_csv

        if name:
            write_csv(frame, self.tables / f"{name}.csv")
        shown = frame.to_html(index=False, na_rep="–", float_format="{:.3f}".format, border=0, max_rows=120)
        display_html(
            f'<div class="tex2jax_ignore mathjax_ignore">{shown if len(frame) else "No data."}</div>',
            raw=True,
        )

    def figure(self, figure: "Figure", name: str) -> None:
        """Show a figure, and save it as PNG and PDF."""
        from IPython.display import display_png

        from ..figures import theme

        png = theme.render(figure)
        workspace.write(self.figures / f"{name}.png", png)
        workspace.write(self.figures / f"{name}.pdf", theme.render(figure, "pdf"))
        display_png(png, raw=True, metadata={"width": 960})


def _changed(standard: Study | Path, changes: dict[str, Any]) -> Study | Path:
    if isinstance(standard, Path):
        if fixed := changes.keys() - {"models"}:
            raise EscapeRoomError(
                f"{min(fixed)}: {standard.name} holds recorded runs only, so this cannot change."
            )
        return standard
    if "models" in changes:
        # A name picks one of the study's own, with its settings, or brings in a new model.
        own = {squash(name): model for model in standard.models for name in (model.model, model.title)}
        teams = {squash(team.title): team for team in standard.teams}
        asked = [(squash(each), each) for each in changes["models"]]
        changes = changes | {
            "models": [own.get(key, each) for key, each in asked if key not in teams],
            "teams": [teams[key] for key, _ in asked if key in teams],
        }
    return standard.changed(**changes)


def _side_name(changes: Mapping[str, Any]) -> str:
    values = {
        name: "+".join(map(str, each)) if isinstance(each, tuple) else each for name, each in changes.items()
    }
    text = " ".join(f"{name} {value}" for name, value in values.items())
    plain = workspace.slug(text)
    return plain if plain == text.replace(" ", "-") else f"{plain}-{digest(text)[:6]}"
