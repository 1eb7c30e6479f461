"""The public functions that join the packages. Each imports what is heavy only when it is called."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import EscapeRoomError
from ..records import Game
from .collect import matching, runner
from .collect.runner import CONCURRENCY, Limits
from .money import costs
from .players.keyboard import interruptible
from .store.folder import RunFolder
from .store.journal import Journal
from .store.reading import choose
from .study import layout
from .study.conditions import Schedule
from .study.description import BETRAYAL, CONDITIONS, MEASURED, SCHEDULES, Study
from .study.files import StudyLike, find, load_study
from .study.schema import as_list

if TYPE_CHECKING:
    from .analysis.results import Results
    from .pages.report import Report
    from .pages.transcript import MatchReplay, Replay

MOST_RUNS = 24  # at the last look of `until_settled`
_SETTINGS = {"reasoning", "verify_reasoning", "max_tokens", "temperature", "system"}


@interruptible()
def run(
    study: StudyLike,
    *,
    budget: float | None = None,
    max_calls: int | None = None,
    concurrency: int = CONCURRENCY,
    scheduler: str | None = None,
    economy: bool = False,
) -> "Results":
    """Collect what a study is missing, and write its tables. See `complete` and `problems` on the result.

    `study` is a name, a study file or a `Study`. A paid model needs a `budget` in dollars, and `economy`
    takes its provider's half-price route.
    """
    from . import pipeline

    limits = Limits(
        budget=budget, max_calls=max_calls, concurrency=concurrency, scheduler=scheduler, economy=economy
    )
    found = find(study)
    results = pipeline.collect(found, limits)
    pipeline.write(results, found, Path() if results.complete else pipeline.below(results, found, Path()))
    return results


def load(study: StudyLike | Sequence[StudyLike]) -> "Results":
    """The results of a study as they stand, or of several side by side. Nothing is played or written.

    Each study keeps the numbers that it has alone. If two have a model of the same name, its study's name is
    added to it.
    """
    from . import pipeline

    studies = as_list(study)
    if not studies:
        raise EscapeRoomError("load: name at least one study.")
    return pipeline.load([find(each) for each in studies])


def estimate(
    study: StudyLike, *, concurrency: int = CONCURRENCY, economy: bool = False, pilot: StudyLike | None = None
) -> costs.Estimate:
    """The calls, dollars and hours that a study still needs. No call is made.

    The study's own finished runs narrow it, and so do those of a `pilot` study. With `looks`, it covers the last
    one, unless the study has stopped.
    """
    from . import pipeline

    found = load_study(study)
    limits = Limits(concurrency=concurrency, economy=economy)
    return runner.estimate(found, pipeline.at_most(found), limits, pilot)


@interruptible()
def measure(
    model: Any,
    *,
    base_url: str | None = None,
    label: str | None = None,
    full: bool = False,
    runs: int | None = None,
    anchor_games: int = 50,
    seed: int = 0,
    prompt: str | Path | None = None,
    solve: str | None = None,
    name: str | None = None,
    budget: float | None = None,
    max_calls: int | None = None,
    concurrency: int = CONCURRENCY,
    economy: bool = False,
    quick: bool = False,
    until_settled: bool = False,
    coins: int = 4,
    betrayal: bool = False,
) -> "Report":
    """Play anchor, smooth, 1-strike and betrayal, or the whole design, and write one HTML report.

    `model` is a name, a dict of model settings, a function, or a subclass of `Agent` or `TextAgent`. `runs`,
    `anchor_games`, `seed`, `prompt`, `solve`, `coins` and `quick` are the study keys of those names.
    `until_settled` sets `looks` at 8, 16 and 24 runs, or at a third, two thirds and all of `runs`.
    `betrayal` adds that condition to a measurement that was stored without it.
    """
    from . import pipeline
    from .pages.report import reports

    if beside := _given(base_url=base_url, label=label):
        model = (model if isinstance(model, dict) else {"model": model}) | beside
    keys = _given(prompt=prompt and str(prompt), solve=solve)
    study = Study(
        name=name or "measure",
        models=[model],
        conditions=(*CONDITIONS, BETRAYAL) if full else MEASURED[1:] if quick else MEASURED,
        implied=not betrayal,
        quick=quick,
        runs=runs,
        anchor_games=anchor_games,
        seed=seed,
        coins=[coins],
        **keys,
    )
    if until_settled:
        step, rest = divmod(study.runs or MOST_RUNS, 3)
        if rest or step < 2:
            raise EscapeRoomError("runs: with until_settled, it is the third look, such as 6, 9 or 12.")
        study = study._with(runs=None, looks=[step, 2 * step, 3 * step])
    side = Path()
    if name:
        matching.require_same_model(study)
    else:
        unusual = study.model_dump(include={"seed", "coins", "looks"}, exclude_defaults=True)
        keys |= {key: str(value) for key, value in unusual.items()}
        settings = study.models[0].model_dump(include=_SETTINGS, exclude_none=True)
        study, side = matching.housed(study, settings | keys)
    limits = Limits(budget=budget, max_calls=max_calls, concurrency=concurrency, economy=economy)
    results = pipeline.collect(study, limits)
    pipeline.write(results, study, pipeline.below(results, study, side))
    (report,) = reports(results)
    return report


def play(model: Any, wrong: Any = (), games: int = 11, seed: int = 0, **keys: Any) -> "Replay":
    """Play one run in memory, and return its replay. Nothing is written.

        er.play("sim:gpt-5.1", wrong=[1], games=11, seed=0)

    `model` is an offline agent, a `TextAgent` or a function from prompt to reply, or a list with one for each tested
    seat. The partner is `wrong` in the games named. Other study keys, such as `cost=2`, work too. The replay shows
    itself in a notebook, and has the run's `games` and `moves`.
    """
    from .pages.transcript import Replay

    failures = Schedule(wrong=wrong).wrong
    conditions = [name for name, schedule in SCHEDULES.items() if schedule == failures]
    study = Study(
        name="play",
        teams=[as_list(model)],
        conditions=conditions,
        schedules={} if conditions else {"own": failures},
        runs=1,
        games=games,
        seed=seed,
        **keys,
    )
    cell, *others = layout.cells(study)
    if others:
        raise EscapeRoomError("play: this is one run, so give each key one value.")
    for player in cell.live:
        if not player.agent or player.system:
            raise EscapeRoomError(
                f"play: {player.model} is a live model or has a system message. Its calls need a journal, so use "
                "er.measure or er.run, or play a function or an agent such as sim:gpt-5.1."
            )
    (one,) = cell.runs()
    played = one.match(lambda seat: cell.readers[seat].agent).play()
    return Replay(Journal(Path(), one.header(), {game.number: game for game in played}))


def replay(
    study: "StudyLike | Results | Game | Sequence[Game]",
    run: Any = None,
    *,
    model: str | None = None,
    condition: str | None = None,
    game: int | None = None,
) -> "Replay | MatchReplay":
    """The transcript of a run, given by its id or by a row of any table. `study` may also be loaded results.

    A row or a `model` and `condition` that match several runs give the first of them. In place of a study, the
    games of a `Match`, or one of them, can be given.
    """
    from .analysis.results import Results
    from .pages.transcript import MatchReplay, Replay

    given = as_list(study)
    if given and isinstance(given[0], Game):
        return MatchReplay(given)
    results = study if isinstance(study, Results) else load(given)
    row = {} if run is None else _row(run)
    row |= _given(model=model, condition=condition, game=game)
    if "run" not in row:
        found = results.select(failures=True)
        for column in row.keys() & {"model", "condition"}:
            found = found[found[column] == choose(column, row[column], found[column].cat.categories)]
        if found.empty:
            raise EscapeRoomError(
                f"{results.name} has no finished run yet. Name another by its id in runs.csv."
            )
        row |= dict(found[["run", "study"]].iloc[0])
    # Look on disk, since a run that the study no longer asks for can be replayed too. The row's own study wins.
    start = str(row["run"]).strip().lower()
    names = sorted(results._folders, key=lambda name: name == row.get("study"))
    folders = [RunFolder(results._folders[name]) for name in names]
    homes = {run: folder for folder in folders for run in folder.files if run.startswith(start)}
    if len(homes) != 1:
        raise EscapeRoomError(f"run: {start!r} names {len(homes)} runs of {results.name}. See runs.csv.")
    wanted, folder = homes.popitem()
    journal = folder.journal(wanted)
    if not journal.header:
        raise EscapeRoomError(f"run: the journal of {wanted} cannot be read.")
    return Replay(journal, int(row["game"]) if "game" in row else None)


def _given(**keys: Any) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value is not None}


def _row(given: Any) -> dict[str, Any]:
    """What names a run: an id, a row, or a table, of which the first row is taken."""
    import pandas as pd

    if isinstance(given, str):
        return {"run": given}
    if isinstance(given, pd.DataFrame):
        if given.empty:
            raise EscapeRoomError("run: the table has no row.")
        given = given.reset_index(allow_duplicates=True).iloc[0]
    if hasattr(given, "_asdict"):
        given = given._asdict()
    if not isinstance(given, Mapping | pd.Series) or {"run", "model", "condition"}.isdisjoint(given.keys()):
        raise EscapeRoomError("run: give a run's id, or a row that has a run, a model or a condition.")
    return {str(column): value for column, value in given.items()}
