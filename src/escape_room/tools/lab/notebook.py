"""The notebooks' helper: it collects their study, and shows and saves their tables and figures."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from ...errors import EscapeRoomError
from .. import pipeline
from ..analysis.display import as_html
from ..analysis.results import OF_SOME_DESIGNS, TABLES, Results
from ..analysis.saving import flat, save
from ..collect import runner
from ..figures import sources, theme
from ..players.keyboard import interruptible
from ..store import workspace
from ..store.reading import choose
from ..study import layout
from ..study.description import ANCHORS, CONDITIONS, Study, control_of
from ..study.files import find
from ..study.schema import as_list
from . import live, parameters, verdicts

INCOMPLETE = "escape_room_incomplete"  # marks an output, so that make can tell
_EDITIONS: dict[Path, list[str]] = {}  # the designs that this kernel has seen for each folder of tables


class Notebook:
    """Collects a notebook's study, and shows and saves its results: `lab = er.Notebook("name", globals())`.

    `describe` gives the design and cost of some conditions, and `collect` plays them and returns the results.
    `quality`, `table`, `verdicts`, `figure`, `agreement` and `conclude` show something, and name the study of its
    rows. They refuse rows whose column `study` names another study than the one that the parameters give now.

    Files go to the folders `tables` and `figures`. In a notebook that is run by hand, whose cells may have run
    in any order, these are the `draft/` folders of the study. Only a headless execution writes the standard
    files. Parameters that change the design or the analysis make a side run, which has folders of its own.
    """

    def __init__(self, name: str, namespace: Mapping[str, Any]) -> None:
        self.name = name
        self._namespace = namespace
        self._by_hand = _by_hand()
        self._conditions: Sequence[str] | None = None
        self._runs: list[str] | None = None  # of parameter cells
        self._configured: object = None
        self._results: Results | None = None
        self._refresh()

    def describe(self, conditions: Sequence[str] | None = None) -> None:
        """Print what these conditions are, and what is still to pay for them."""
        self._refresh(conditions)
        if isinstance(self.study, Path):
            print(f"{self.study.name} holds recorded runs only. Nothing is played.")
            return
        cells = pipeline.at_most(self.study, self._wanted(self.study))
        print(f"Models: {', '.join(team.title for team in self.study.lineups())}")
        for name, cell in {cell.condition: cell for cell in cells}.items():
            size = "games without memory" if name in ANCHORS else f"runs of {cell.design.games} games"
            print(f"  {name}: {cell.replicates} {size}; {cell.design.describe()}")
        if absent := [name for name in self._conditions or () if name not in (*self.study.conditions, "own")]:
            print(f"  Not in this study, and so not played: {', '.join(absent)}")
        print(runner.estimate(self.study, cells, self.given.limits))

    @interruptible()
    def collect(self, conditions: Sequence[str] | None = None) -> Results:
        """Play what these conditions are missing, write the standard tables, and return the study's results.

        Only conditions that the study has are played. The name "own" stands for the study's own schedules.
        """
        self._refresh(conditions)
        self._results = None
        results = self._play(self.study)
        below = self._below
        if not self._finished(results):
            below = pipeline.below(results, self.study, below)
        self._point_to(below)
        if self.given.collect:
            pipeline.write(results, self.study, below)
        self._results = results
        return results

    @interruptible()
    def variant(self, **changes: Any) -> Results:
        """Collect another design under this study's name, and so under its budget. No standard table is replaced.

        `changes` are study keys, as in `lab.variant(cost=[1, 2])`.
        """
        study = self.playable.changed(**changes)
        if live.misnamed(study, self.given.study):
            raise EscapeRoomError(
                f"{study.name} is an offline study. Name a live model in the parameter cell."
            )
        return self._play(study, everything=True)

    @property
    def playable(self) -> Study:
        """The study, which must be one that can be played."""
        self._refresh()
        if isinstance(self.study, Path):
            raise EscapeRoomError(f"{self.study.name} holds recorded runs only. Try study=simulated.")
        return self.study

    def _needs(self, condition: str) -> bool:
        """Return whether this notebook collects a condition."""
        if (wanted := self._conditions) is None:
            return True
        controls = [control_of(name, silent) for name in wanted for silent in (False, True)]
        return condition in (*wanted, *controls) or ("own" in wanted and condition not in CONDITIONS)

    def needed(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the rows of this notebook's conditions."""
        return table[table.condition.isin(list(filter(self._needs, table.condition.unique())))]

    def quality(self) -> None:
        """Show whether this notebook's cells can be trusted, and the remedy for any that cannot."""
        self._refresh()
        results = self._results
        if results is None:
            raise self._uncollected()
        cells = self.needed(results.quality)
        games = self.needed(results.select(failures=True)).drop_duplicates(["model", "run", "game"])
        size = f"{len(games):,} games, from {games.run.nunique():,} finished runs."
        print(size, *results._notes(list(cells.condition)), sep="\n")
        counts = (
            games.assign(games=1).groupby("model", observed=False)[["games", "decisions", "invalid"]].sum()
        )
        flaws = {"retries": "sum", "incomplete_runs": "sum", "accuracy": "min", "valid": "all"}
        self._show(counts.join(cells.groupby("model").agg(flaws), how="inner").reset_index(), cells)

    def verdicts(self, table: pd.DataFrame, name: str = "contrast", **words: str) -> None:
        """Show a table from `er.contrast` or `er.compare` with its outcomes in words, and save it under `name`.

        `first=` and `second=` head the columns of the two sides, and `lower=`, `higher=` and `none=` say what each
        outcome means. Beside the name of a standard effect stands how the paper's claim about it fares.
        """
        if not isinstance(table, pd.DataFrame) or "outcome" not in table:
            raise EscapeRoomError("verdicts: give a table from er.contrast.")
        sides = dict(table.attrs.get("headings", {}))
        for side in words.keys() & {"first", "second"}:
            sides[side] = words.pop(side)
        rows = verdicts.judged(table.rename(columns={"effect": "of"}), name, words)
        self.conclude(rows, name.upper())
        if rows.value.notna().any():
            self._show(verdicts.laid_out(rows).rename(columns=sides), rows)
        for detail, models in verdicts.who(rows[rows.outcome.str.match("not |floor")], "detail"):
            print(f"{models}: {detail}.")
        _report(save(rows, self.tables / "contrasts" / self._file(name, "csv")))

    def conclude(self, rows: pd.DataFrame, text: str, **words: str) -> None:
        """Print a finding, followed by the study and the source of the `rows` that it rests on.

        For a table from `er.contrast`, `lower=`, `higher=` and `none=` word each outcome, and its models follow.
        """
        self._require_current(rows)
        origin = sources.brief(rows)
        print(f"{text} [{origin}]" if origin else text)
        if words:
            rows = verdicts.judged(rows, "", words)
        if "effect" in rows and "verdict" in rows:
            for verdict, models in verdicts.who(rows, "verdict"):
                print(f"  {verdict[:1].upper()}{verdict[1:]}: {models}.")

    def agreement(self, figure: str, effects: Mapping[str, pd.DataFrame]) -> None:
        """Say whether a figure agrees with the paper, from contrasts by model under their standard effects' names."""
        self.conclude(pd.concat(effects), verdicts.agreement(figure, effects))

    def table(self, frame: "pd.DataFrame | pd.Series[Any]", name: str | None = None) -> None:
        """Show a table so that it fits the page and, given a name, save all of it as CSV."""
        if name in (*TABLES, *OF_SOME_DESIGNS):
            raise EscapeRoomError(f"{name}.csv is a standard table. Give yours another name.")
        table = flat(frame)
        self._require_current(table)
        self._show(table, table)
        if name:
            _report(save(table, self.tables / self._file(name, "csv")))

    def figure(self, figure: Any, name: str) -> None:
        """Show a figure, or the one that an Axes or a seaborn grid is in, and save it as PNG and PDF.

        A figure of your own knows nothing of its rows until `er.figures.theme.stamp` gives it their source line.
        """
        from IPython.display import display_png
        from matplotlib import pyplot

        whole = getattr(figure.flat[0] if hasattr(figure, "flat") else figure, "figure", None)
        if not isinstance(whole, Figure):
            raise EscapeRoomError(f"figure: give a matplotlib Figure or Axes, not {type(figure).__name__}.")
        pyplot.close(whole)  # or the notebook would show it a second time
        self._require_current(getattr(whole, "rows", pd.DataFrame()))
        for form in ("pdf", "png"):
            path = workspace.write(self.figures / self._file(name, form), theme.render(whole, form))
        display_png(
            path.read_bytes(), raw=True, metadata={"width": min(840, round(100 * whole.get_figwidth()))}
        )
        _report(path, " and .pdf")

    def _require_current(self, rows: pd.DataFrame) -> None:
        self._refresh()
        if stale := [name for name in sources.held(rows, "study") if name not in self._studies]:
            raise EscapeRoomError(
                f"These rows are of the study {stale[0]}, which this notebook has not collected with its present "
                f"parameters. They give {self._label}. Run the cell that collects, and then every cell below it."
            )

    def _uncollected(self) -> EscapeRoomError:
        return EscapeRoomError(
            f"Nothing of {self._label} is collected yet. Run the cell that collects first."
        )

    def _file(self, name: object, form: str) -> str:
        """Name a file. Rows may have lost their column `study`, so none is saved before the study is collected."""
        if not self._studies:
            raise self._uncollected()
        if not workspace.slug(str(name)):
            raise EscapeRoomError(f"name: {name!r} cannot name a file.")
        return f"{workspace.slug(str(name))}.{form}"

    def _show(self, table: pd.DataFrame, rows: pd.DataFrame) -> None:
        from IPython.display import display_html

        display_html(as_html(table, sources.brief(rows)), raw=True)

    def _refresh(self, conditions: Sequence[str] | None = None) -> None:
        """Follow a new run of the parameter cell, and any change to the study's file."""
        runs = [cell for cell in self._namespace.get("In", ()) if cell.startswith(parameters.MARK)]
        if runs != self._runs:
            values = self._namespace
            if "In" in values:
                values = parameters.from_cells(runs, values, self._by_hand)
            self.given: parameters.Parameters = parameters.checked(values)
            self._runs = runs
        standard = find(self.given.study)
        study = parameters.applied(standard, self.given.changes)
        changes = self.given.changes if study != standard or isinstance(standard, Path) else {}
        self.side: str = parameters.side_name(changes | self.given.analysis)
        if self._configured != (study, self.side):
            self._begin(study)
            self._configured = (study, self.side)
        if conditions is not None:
            own = self.study.conditions if isinstance(self.study, Study) else ()
            asked: Any = as_list(conditions)
            self._conditions = [choose("condition", name, (*CONDITIONS, *own, "own")) for name in asked]

    def _begin(self, study: Study | Path) -> None:
        """Turn to another study, of which nothing is collected yet."""
        if isinstance(study, Study) and live.misnamed(study, self.given.study):
            study = live.moved(study)
        self.study: Study | Path = study
        self._results = None
        self._studies: set[str] = set()  # what the column `study` of current rows may hold
        self._below = Path("draft" if self._by_hand else "", f"side/{self.side}" if self.side else "")
        self._point_to(self._below)
        self._label = f"{study.name} ({self.side})" if self.side else study.name
        # A study's file may be edited under the same name. The rows from before must not pass for the new ones.
        editions = _EDITIONS.setdefault(self.tables, [])
        if repr(study) not in editions:
            editions.append(repr(study))
        if edit := editions.index(repr(study)):
            self._label += f", edit {edit}"

    def _point_to(self, below: Path) -> None:
        self.tables = workspace.processed(self.study.name) / below
        self.figures = workspace.figures(self.study.name) / below

    def _play(self, study: Study | Path, everything: bool = False) -> Results:
        from IPython.display import display

        wanted = None if everything else self._wanted(study)
        results = pipeline.collect(
            study,
            self.given.limits,
            wanted if self.given.collect else [],
            self.given.changes.get("models", ()),
        )
        if results._farewell and self._by_hand:
            raise KeyboardInterrupt  # or the cells below would show the player the results
        results._rename(self._label)
        results.scar_threshold = self.given.scar_threshold
        self._studies |= {self._label, *results.games.study}
        finished = results.complete if everything else self._finished(results)
        if not finished and "In" in self._namespace:
            text = "INCOMPLETE: some runs are not finished, and what follows leaves them out."
            display(
                {"text/plain": "\n".join([text, *results.problems])}, raw=True, metadata={INCOMPLETE: True}
            )
        return results

    def _wanted(self, study: Study | Path) -> list[str]:
        cells = layout.cells(study) if isinstance(study, Study) else ()
        return [cell.condition for cell in cells if self._needs(cell.condition)]

    def _finished(self, results: Results) -> bool:
        return bool(self.needed(results._own).done.all())


def _by_hand() -> bool:
    """Return whether a person runs the cells. papermill and nbconvert tell the kernel that nobody can type."""
    from IPython.core.getipython import get_ipython

    shell = get_ipython()
    if kernel := getattr(shell, "kernel", None):
        return bool(kernel.get_parent().get("content", {}).get("allow_stdin", True))
    return shell is not None


def _report(saved: Path, more: str = "") -> None:
    print(f"Saved as {saved.relative_to(workspace.root())}{more}")
