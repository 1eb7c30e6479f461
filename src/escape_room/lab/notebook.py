"""What the notebooks share: their study, collecting it, and showing and saving what comes of it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import pandas as pd

from ..analysis import findings
from ..analysis.effects import EFFECTS
from ..analysis.results import OF_SOME_DESIGNS, TABLES, Results
from ..analysis.saving import flat, save
from ..collect import runner
from ..errors import EscapeRoomError, interruptible
from ..records import digest
from ..store import workspace
from ..store.reading import choose
from ..study import layout
from ..study.description import ANCHORS, CONDITIONS, SCHEDULES, Study, matched
from ..study.files import find
from . import display, gathering, history, parameters

INCOMPLETE = "escape_room_incomplete"  # marks an output, so that make can tell
# Copies of the notebooks of release 0.1 name no conditions, and must not pay for more than they did.
_RELEASED = {
    "01_anchor": tuple(ANCHORS),
    "02_smooth": ("anchor", "smooth"),
    "03_perturb": ("anchor", "smooth", "1-strike", "mid2strike"),
    "04_recovery": (*SCHEDULES, "own"),
    "06_validity": (*SCHEDULES, "own"),
}
_STATES = (
    "_escape_room_states"  # a variable of the kernel, since it must outlast a `Notebook` that is built again
)


class Notebook:
    """A notebook's helper, made with `lab = er.Notebook("name", globals())` below its parameter cell.

    `describe` gives the design and cost of some conditions, and `collect` plays them and returns the results.
    `quality`, `table`, `verdicts` and `figure` show something and save it, in the folders `tables` and `figures`.
    They refuse whatever was computed before the parameters or the results last changed.

    Parameters that change the design make a side run, whose tables and figures get folders of their own.
    """

    def __init__(self, name: str, namespace: Mapping[str, Any]) -> None:
        self._namespace = namespace
        in_a_kernel = isinstance(namespace, dict) and "In" in namespace
        self._states: dict[int, str] = (
            cast(dict[str, Any], namespace).setdefault(_STATES, {}) if in_a_kernel else {}
        )
        self._conditions: Sequence[str] | None = _RELEASED.get(name)
        self._results: Results | None = None
        self._latest: Results | None = None  # of `collect` or `variant`
        self._state, self._collected_in = "", 0
        self._configure(parameters.from_namespace(namespace))

    def describe(self, conditions: Sequence[str] | None = None) -> None:
        """Print what these conditions are, and what is still to pay for them."""
        self._refresh(conditions)
        if isinstance(self.study, Path):
            print(f"{self.study.name} holds recorded runs only. Nothing is played.")
            return
        cells = [cell for cell in layout.cells(self.study) if self.needs(cell.condition)]
        print(f"Models: {', '.join(team.title for team in self.study.lineups())}")
        for cell in {cell.condition: cell for cell in cells}.values():
            size = (
                "games without memory" if cell.condition in ANCHORS else f"runs of {cell.design.games} games"
            )
            print(f"  {cell.condition}: {cell.replicates} {size}; {cell.design.describe()}")
        if absent := [name for name in self._conditions or () if name not in (*self.study.conditions, "own")]:
            print(f"  Not in this study, and so not played: {', '.join(absent)}")
        print(runner.estimate(self.study, cells, self.given.limits))

    @interruptible()
    def collect(self, conditions: Sequence[str] | None = None) -> Results:
        """Play what these conditions are missing, write the standard tables, and return the study's results.

        Only conditions that the study has are played. The name "own" stands for the study's own schedules.
        """
        self._refresh(conditions)
        self._results, self._state = None, ""
        results = self._play(self.study)
        finished = self._finished(results)
        self._point_to(self._side if finished else gathering.below(results, self.study, self._side))
        if self.given.collect:
            gathering.write(results, self.study, self._below)
        self._results = results
        self._state = digest(str(self.tables), results._runs.run[results._runs.complete].tolist())
        self._collected_in = len(self._cells_run) - 1
        self._states[self._collected_in] = self._state
        return results

    @interruptible()
    def variant(self, **changes: Any) -> Results:
        """Collect another design under this study's name, and so under its budget. No standard table is replaced.

        `changes` are study keys, as in `lab.variant(cost=[1, 2])`.
        """
        self._refresh(None)
        self._state = self._state or digest(str(self.tables))
        results = self._play(self.playable.changed(**changes), everything=True)
        self._collected_in = len(self._cells_run) - 1
        self._states[self._collected_in] = self._state
        return results

    @property
    def results(self) -> Results:
        """What `collect` last returned."""
        self._require_current()
        if self._results is None:
            raise EscapeRoomError("Nothing is collected yet. Run the cell with lab.collect first.")
        return self._results

    @property
    def playable(self) -> Study:
        """The study, which must be one that can be played."""
        self._refresh(None)
        if isinstance(self.study, Path):
            raise EscapeRoomError(f"{self.study.name} holds recorded runs only. Try study=simulated.")
        return self.study

    def needs(self, condition: str) -> bool:
        """Whether this notebook collects a condition."""
        wanted = self._conditions
        if wanted is None or condition in (*wanted, *map(matched, wanted)):
            return True
        return "own" in wanted and condition not in CONDITIONS

    def needed(self, table: pd.DataFrame) -> pd.DataFrame:
        """The rows of this notebook's conditions."""
        return table[table.condition.isin(list(filter(self.needs, table.condition.unique())))]

    def quality(self) -> None:
        """Show whether this notebook's cells can be trusted, and the remedy for any that cannot."""
        cells = self.needed(self.results.quality)
        print(self.results._summary(list(cells.condition)))
        counts = ["decisions", "invalid", "retries", "incomplete_runs", "stalled_runs", "cut_runs"]
        totals = cells.groupby("model", as_index=False).agg(
            **{name: (name, "sum") for name in counts},
            lowest_accuracy=("accuracy", "min"),
            valid=("valid", "all"),
        )
        self.table(totals)

    def verdicts(self, effect: str | pd.DataFrame, name: str = "contrast", **words: str) -> None:
        """Show a table from `er.contrast` or `er.compare` with its outcomes in words, and save it under `name`.

        `lower=`, `higher=` and `none=` say what each outcome means. A standard effect's name brings its own
        words, and the paper's claim. Given a name alone, this shows that standard effect.
        """
        if isinstance(effect, str):
            name = choose("effect", effect, EFFECTS)
            rows = self.results.effects[self.results.effects.effect == name]
            print(f"The effect is {EFFECTS[name].definition}.")
        elif not isinstance(effect, pd.DataFrame) or "outcome" not in effect:
            raise EscapeRoomError("verdicts: give a table from er.contrast, or a standard effect's name.")
        else:
            self._require_current()
            own = {choose("outcome", key, findings.Words._fields): text for key, text in words.items()}
            effect = effect.rename(columns={"effect": "of"})
            if list(effect).index("first") == 1 and isinstance(
                effect.dtypes.get("model"), pd.CategoricalDtype
            ):
                effect = findings.for_every_model(effect)
            rows = findings.worded({name: effect}, findings.Words(**own) if own else None)
        print(name.upper())
        for verdict, models in findings.who(rows, "verdict"):
            print(f"{verdict[0].upper()}{verdict[1:]}: {models}.")
        self.table(
            findings.verdicts(rows, name).drop(columns=["verdict", "detail"]).assign(source=rows.source)
        )
        for detail, models in findings.who(rows, "detail"):
            print(f"{models}: {detail}.")
        if not isinstance(effect, str):
            self._saved(save(rows, self.tables / "contrasts" / f"{_file_name(name)}.csv"))

    def table(self, frame: "pd.DataFrame | pd.Series[Any]", name: str | None = None) -> None:
        """Show a table so that it fits the page and, given a name, save all of it as CSV."""
        from IPython.display import display_html

        self._require_current()
        if name in (*TABLES, *OF_SOME_DESIGNS):
            raise EscapeRoomError(f"{name}.csv is a standard table. Give yours another name.")
        table = flat(frame)
        display_html(display.as_html(table), raw=True)
        if name:
            self._saved(save(table, self.tables / f"{_file_name(name)}.csv"))

    def figure(self, figure: Any, name: str) -> None:
        """Show a figure, or the one that an Axes or a seaborn grid is in, and save it as PNG and PDF."""
        from IPython.display import display_png
        from matplotlib.figure import Figure

        from ..figures import theme

        self._require_current()
        whole = getattr(figure.flat[0] if hasattr(figure, "flat") else figure, "figure", None)
        if not isinstance(whole, Figure):
            raise EscapeRoomError(f"figure: give a matplotlib Figure or Axes, not {type(figure).__name__}.")
        if self._latest:
            theme.stamp(whole, self._latest.games)
        png, path = theme.render(whole), self.figures / _file_name(name)
        display_png(png, raw=True, metadata={"width": min(840, round(100 * whole.get_figwidth()))})
        workspace.write(Path(f"{path}.pdf"), theme.render(whole, "pdf"))
        self._saved(workspace.write(Path(f"{path}.png"), png), " and .pdf")

    def __repr__(self) -> str:
        return f"<Notebook on {self.study.name}: tables in {_shown(self.tables)}, figures in {_shown(self.figures)}>"

    @property
    def _cells_run(self) -> Sequence[str]:
        return list(self._namespace.get("In", ()))

    def _configure(self, values: Mapping[str, Any]) -> None:
        given = parameters.checked(values)
        standard = find(given.study)
        try:
            study = parameters.applied(standard, given.changes)
        except EscapeRoomError as error:
            raise parameters.invalid(error) from None
        changes = given.changes if study != standard or isinstance(standard, Path) else {}
        side = parameters.side_name(changes | ({"pad": True} if given.pad else {}))
        if self._state and (study, side) != (self.study, self.side):
            self._results, self._state = None, ""
        self.given: parameters.Parameters = given
        self.study: Study | Path = study
        self.side: str = side
        self._side = Path("side", side) if side else Path()
        if not self._state:
            self._point_to(self._side)

    def _point_to(self, below: Path) -> None:
        self._below = below
        self.tables = workspace.processed(self.study.name) / below
        self.figures = workspace.figures(self.study.name) / below

    def _refresh(self, conditions: Sequence[str] | None) -> None:
        """Read the parameters again, and the study's file. A name since given to a table is no parameter now."""
        values = parameters.from_namespace(self._namespace)
        reused = [
            name for name, value in values.items() if getattr(value, "ndim", 0) and name in dict(self.given)
        ]
        self._configure(values | {name: getattr(self.given, name) for name in reused})
        if conditions is not None:
            own = self.study.conditions if isinstance(self.study, Study) else ()
            asked = [conditions] if isinstance(conditions, str) else conditions
            self._conditions = [choose("condition", name, (*CONDITIONS, *own, "own")) for name in asked]

    def _play(self, study: Study | Path, everything: bool = False) -> Results:
        from IPython.display import display as show

        names = {cell.condition for cell in layout.cells(study)} if isinstance(study, Study) else ()
        wanted = [name for name in names if self.given.collect and (everything or self.needs(name))]
        results = self._latest = gathering.collect(study, self.given.limits, wanted, self.given.models or ())
        if not (results.complete if everything else self._finished(results)) and self._cells_run:
            text = "INCOMPLETE: some runs are not finished, and what follows leaves them out."
            show({"text/plain": "\n".join([text, *results.problems])}, raw=True, metadata={INCOMPLETE: True})
        return results

    def _finished(self, results: Results) -> bool:
        return bool(self.needed(results._own).complete.all())

    def _require_current(self) -> None:
        cells = self._cells_run
        if not cells:
            return
        if any(source.startswith(parameters.MARK) for source in cells[self._collected_in + 1 :]):
            self._refresh(None)
        if not self._state:
            raise EscapeRoomError(
                "Nothing is collected under the current parameters. Run the notebook again from its Collect cell."
            )
        helpers = {name for name, value in self._namespace.items() if value is self}
        if stale := history.outdated(cells, self._states, self._state, timeless=helpers):
            raise EscapeRoomError(
                f"`{'`, `'.join(stale)}` came from earlier results. Run the notebook again from its Collect cell."
            )

    def _saved(self, path: Path, more: str = "") -> None:
        print(f"Saved as {_shown(path)}{more}")


def _shown(path: Path) -> Path:
    return path.relative_to(workspace.root())


def _file_name(name: object) -> str:
    if not workspace.slug(str(name)):
        raise EscapeRoomError(f"name: {name!r} cannot name a file.")
    return workspace.slug(str(name))
