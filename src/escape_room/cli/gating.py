"""Carry out `compare --no-worse`: print the test and, if it is open, plan the studies that would settle it."""

import math
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from ..analysis import differences
from ..analysis.differences import MARGINS, NO_WORSE, WORSE, Margins
from ..analysis.results import Results
from ..api import estimate
from ..errors import EscapeRoomError
from ..records import digest
from ..store import workspace
from ..store.reading import choose
from ..study import files
from ..study.description import ANCHORS, Study
from .commands import DIFFERS, DONE, INCOMPLETE
from .comparing import chosen, keep, plain

Names = Sequence[str]
CAPS, SPARE = {"--budget": "dollars_hi", "--max-calls": "calls_hi"}, 1.2  # times the estimate's high end
RETEST = "-retest-"
FEWEST_RUNS, MOST_RUNS = 10, 20_000


def margins(flags: Mapping[str, Any]) -> dict[str, float]:
    """Read the margins that the user set."""
    found = {}
    for name, _, text in (each.partition("=") for each in flags.get("margin", ())):
        size = math.nan
        with suppress(ValueError):
            size = float(text)
        if "no_worse" not in flags or not 0 < size < math.inf:
            raise EscapeRoomError("--margin: give a size above 0, as in --no-worse --margin escape=0.05.")
        found[choose("effect with a margin", name, MARGINS)] = size
    return found


def no_worse(results: Results, names: Names, sizes: Margins, cells: pd.DataFrame, studies: Names) -> int:
    """Print and save the test of each pair, and return the exit status. `cells` are their rows of `quality`."""
    tables = []
    for model, baseline in chosen(results, names):
        first, second = (results.select(model=each, failures=True) for each in (model, baseline))
        found = differences.no_worse(first, second, sizes)
        print(f"\nIs {model} no worse than {baseline}? `bound` is the worst difference that the games allow.")
        print(plain(found.loc[:, :"verdict"]))
        tables.append(found.assign(model=model, baseline=baseline))
    if not tables:
        raise EscapeRoomError("--no-worse needs two models or studies. Name them, or add --models A B.")
    keep(table := pd.concat(tables, ignore_index=True), results._asked[0], "no_worse")
    if worse := ", ".join(table.effect[table.verdict == WORSE].unique()):
        print(f"FAIL: it is worse by more than the margin in {worse}.")
        return DIFFERS
    if (cells.flaw != "").any() or cells.incomplete_runs.any():
        print("OPEN: the gate cannot pass while a cell is not valid, or some runs are not finished.")
    elif (table.verdict == NO_WORSE).all():
        print("PASS: it is shown to be no worse, within the margins.")
        return DONE
    elif table.needs.hasnans:
        print("OPEN: an effect has no interval. Both need 2 runs or more of smooth and of the same failure.")
    elif RETEST in results.name:
        print("OPEN, at the second try. Each further try would add 2.5% to the chance of a false pass.")
    elif retests := _retests(table, results, [files.find(name) for name in studies]):
        own = [results.models.set_index("model").name.get(name, name) for name in names]
        flags = ["--models", *own] * bool(own) + [f"--margin={name}={size}" for name, size in sizes.items()]
        print(f"\nThen:\n  {shlex.join(['escape-room', 'compare', *retests, '--no-worse', *flags])}")
    return INCOMPLETE


def _retests(table: pd.DataFrame, results: Results, found: Sequence[Study | Path]) -> list[str]:
    """Print the size and cost of a second test, on new games. Save its studies, and return their names."""
    each = (table.needs / table.conditions.map(len)).map(math.ceil).clip(FEWEST_RUNS, MOST_RUNS)
    needs = table.assign(needs=each).explode("conditions").groupby("conditions").needs.max()
    anchors = needs.index.isin(list(ANCHORS))
    keys: dict[str, Any] = {"conditions": list(needs.index), "runs": int(needs[~anchors].max())}
    keys["anchor_games"] = int(max(needs[anchors], default=FEWEST_RUNS))
    keys["games"] = min(study.games if isinstance(study, Study) else 11 for study in found)
    print("OPEN. Adding runs to these studies would make a false pass likelier. One more test is valid, on")
    print("new games of each model (another seed), and this size would settle it about four times in five:")
    print(*(f"  {key} = {value!r}" for key, value in keys.items()), sep="\n")
    played = results._every[results._every.model.isin([*table.model, *table.baseline])]
    playable, retests = [study for study in found if isinstance(study, Study)], []
    if set(results.models.study[results.models.model.isin(played.model)]) != {s.name for s in playable}:
        return []  # recorded runs alone, or an included study
    for old in playable:
        retests.append(name := f"{old.name}{RETEST}{digest(keys, results.name)[:4]}")
        teams = [team for team in old.lineups() if team.title in set(played.team)]
        fresh = {"name": name, "seed": int(digest(name)[:6], 16), "looks": (), "quick": False, "branches": {}}
        own = {key: schedule for key, schedule in old.schedules.items() if key in needs}
        files.save(new := old.changed(**keys, **fresh, models=(), teams=teams, include=(), schedules=own))
        workspace.raw(name).mkdir(parents=True, exist_ok=True)
        cost = estimate(new, pilot=old if any(model.live for model in new._players()) else None)
        most = {flag: sum(float(row[key] or 0) for row in cost.rows) for flag, key in CAPS.items()}
        caps = [f"{flag}={math.ceil(SPARE * amount)}" for flag, amount in most.items() if amount]
        print(
            "",
            str(cost).partition("\n\n")[0],
            f"  {shlex.join(['escape-room', 'run', name, *caps])}",
            sep="\n",
        )
    return retests
