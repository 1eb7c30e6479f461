"""Carry out `compare --no-worse`: print the test and, if it is open, plan the studies that would settle it."""

import math
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import pandas as pd

from ..analysis import differences
from ..analysis.differences import MARGINS, NO_WORSE, WORSE
from ..analysis.results import Results
from ..analysis.saving import readable, save
from ..api import estimate
from ..errors import EscapeRoomError
from ..records import digest
from ..store import workspace
from ..store.reading import choose
from ..study import files
from ..study.description import ANCHORS, Study
from .comparing import chosen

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


def no_worse(
    results: Results,
    names: Sequence[str],
    sizes: dict[str, float],
    cells: pd.DataFrame,
    studies: Sequence[str],
) -> tuple[bool, bool]:
    """Print and save the test of each pair. Return whether any is worse, and whether all are shown to be no worse.

    `cells` are the compared models' rows of `results.quality`.
    """
    tables = []
    for pair in chosen(results, names):
        found = differences.no_worse(
            *(results.select(model=model, failures=True) for model in pair), margins=sizes
        )
        shown = readable(found.loc[:, :"verdict"]).to_string(
            index=False, float_format="{:.2f}".format, na_rep="-"
        )
        print(
            f"\nIs {pair[0]} no worse than {pair[1]}? `bound` is the worst difference that the games allow.\n{shown}"
        )
        tables.append(found.assign(model=pair[0], baseline=pair[1]))
    if not tables:
        raise EscapeRoomError("--no-worse needs two models or studies. Name them, or add --models A B.")
    table = pd.concat(tables, ignore_index=True)
    print(f"Table: {workspace.shown(save(table, workspace.processed(results._asked[0]) / 'no_worse.csv'))}")
    if worse := ", ".join(table.effect[table.verdict == WORSE].unique()):
        print(f"FAIL: it is worse by more than the margin in {worse}.")
    elif (cells.flaw != "").any() or cells.incomplete_runs.any():
        print("OPEN: the gate cannot pass while a cell is unfinished or not valid.")
    elif (table.verdict == NO_WORSE).all():
        print("PASS: it is shown to be no worse, within the margins.")
        return False, True
    elif table.needs.hasnans:
        print(
            "OPEN: an effect has no interval. Both need smooth and the same failure, with 2 runs or more of each."
        )
    elif RETEST in results.name:
        print("OPEN, at the second try. Each further try would add 2.5% to the chance of a false pass.")
    else:
        own = [results.models.set_index("model").name.get(name, name) for name in names]
        flags = ["--models", *own] * bool(own) + [f"--margin={name}={size}" for name, size in sizes.items()]
        _retest(table, results, studies, flags)
    return bool(worse), False


def _retest(table: pd.DataFrame, results: Results, studies: Sequence[str], flags: list[str]) -> None:
    """Print the size and cost of a second test, on new games, and save its studies so that commands can name them."""
    each = (table.needs / table.conditions.map(len)).map(math.ceil).clip(FEWEST_RUNS, MOST_RUNS)
    needs = table.assign(needs=each).explode("conditions").groupby("conditions").needs.max()
    anchors = needs.index.isin(list(ANCHORS))
    keys: dict[str, Any] = {"conditions": list(needs.index), "runs": int(needs[~anchors].max())}
    keys["anchor_games"] = int(max(needs[anchors], default=FEWEST_RUNS))
    found = [files.find(name) for name in studies]
    keys["games"] = min(study.games if isinstance(study, Study) else 11 for study in found)
    print(
        "OPEN. Adding runs to these studies would make a false pass likelier. One more test is valid, on new games"
    )
    print("of each model (another seed), and this size would settle it about four times in five:")
    print(*(f"  {key} = {value!r}" for key, value in keys.items()), sep="\n")
    played = results._every[results._every.model.isin([*table.model, *table.baseline])]
    homes = set(results.models.study[results.models.model.isin(played.model)])
    if homes != {study.name for study in found if isinstance(study, Study)}:
        return  # recorded runs alone, or an included study
    teams, retests = set(played.team), []
    for old in (study for study in found if isinstance(study, Study)):
        name = f"{old.name}{RETEST}{digest(keys, results.name)[:4]}"
        kept = {"models": (), "teams": [team for team in old.lineups() if team.title in teams], "include": ()}
        plain = {"name": name, "seed": int(digest(name)[:6], 16), "looks": (), "quick": False, "branches": {}}
        own = {key: schedule for key, schedule in old.schedules.items() if key in needs}
        files.save(new := old.changed(**keys, **kept, **plain, schedules=own))
        workspace.raw(name).mkdir(parents=True, exist_ok=True)
        cost = estimate(
            new, pilot=old if any(model.live for team in new.teams for model in team.seats) else None
        )
        dollars, calls = (
            1.2 * sum(float(row[key] or 0) for row in cost.rows) for key in ("dollars_hi", "calls_hi")
        )
        limit = [f"--budget={math.ceil(dollars)}"] * (dollars > 0) + [f"--max-calls={math.ceil(calls)}"] * (
            calls > 0
        )
        print(
            "",
            str(cost).partition("\n\n")[0],
            f"  {shlex.join(['escape-room', 'run', name, *limit])}",
            sep="\n",
        )
        retests.append(name)
    print(f"\nThen:\n  {shlex.join(['escape-room', 'compare', *retests, '--no-worse', *flags])}")
