"""Carry out `compare --no-worse`: refuse unlike studies, count the tries, and say what would settle an open gate."""

import math
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import pandas as pd

from ...errors import EscapeRoomError
from ...records import digest
from ..analysis import gate
from ..analysis.comparison import RULES, Lineup
from ..analysis.differences import Pair
from ..analysis.gate import MARGINS, NO_WORSE, OPEN, WORSE
from ..analysis.headlines import WHEN
from ..analysis.results import Results
from ..analysis.rows import SITUATIONS
from ..api import estimate
from ..pages.choice import when
from ..store import workspace
from ..store.reading import choose, read_text
from ..study import files
from ..study.description import BETRAYAL, CONDITIONS, MEASURED, QUICK_RUNS, Study
from ..study.schema import as_list

MOST_RUNS = 20_000
SPARE = 1.2  # a cap, over the estimate's high end
_CAPS = {"--budget": "dollars_hi", "--max-calls": "calls_hi"}
_LEFT_OUT = {"looks": (), "anchor_games": 50, "schedules": {}, "branches": {}, "include": ()}


def margins(given: Sequence[str]) -> dict[str, float]:
    """Read the margins that the user set."""
    found = {}
    for each in given:
        name, _, text = each.partition("=")
        name = choose("effect with a margin", name, MARGINS)
        with suppress(ValueError):
            found[name] = float(text)
        if not 0 < found.get(name, 0) < math.inf:
            raise EscapeRoomError("--margin: give a possible loss, as in --no-worse --margin escape=0.05.")
    return found


def test(lineup: Lineup, quality: pd.DataFrame, sizes: Mapping[str, float]) -> pd.DataFrame:
    """Test each pair, and return the rows of all. A pair is `sound` if all its runs are finished and valid."""
    if not lineup.pairs:
        raise EscapeRoomError("--no-worse needs two models or studies. Name them, or add --models A B.")
    if keys := lineup.differing(RULES):
        raise EscapeRoomError(
            f"--no-worse: the two differ in {', '.join(keys)}, so one could win by its settings alone. "
            "Measure both with the same."
        )
    games = lineup.games
    tables = []
    for model, baseline in lineup.pairs:
        rules = lineup.entrants[model].design.rules
        if too_wide := [name for name, size in sizes.items() if size >= abs(gate.ends(name, rules)[1])]:
            raise EscapeRoomError(
                f"--margin: no model could lose that much in {too_wide[0]}, so all would pass."
            )
        cells = quality[quality.model.isin([model, baseline])]
        sound = bool(cells.valid.all() and not cells.incomplete_runs.any())
        attempt = _attempt(lineup, (model, baseline), games) if sound else 1
        table = gate.no_worse(games, (model, baseline), rules, sizes, attempt)
        if not sound:
            table["verdict"] = table.verdict.replace(NO_WORSE, OPEN)
        tables.append(table.assign(model=model, baseline=baseline, attempt=attempt, sound=sound))
    return pd.concat(tables, ignore_index=True)


def _attempt(lineup: Lineup, pair: Pair, games: pd.DataFrame) -> int:
    """Count which try this is for these two models. The same games are the same try, however often they are judged."""
    designs = [lineup.entrants[name].design.json for name in pair]
    models = digest(
        [{key: each[key] for key in each.keys() - {"seed", "games", "wrong"}} for each in designs]
    )
    own = games[games.model.isin(pair)]
    entry = f"{models} {digest(own.run.tolist(), own.score.tolist())}"
    path = workspace.root() / "data" / "raw" / "gate-tries.txt"
    entries = read_text(path).splitlines() if path.exists() else []
    if entry not in entries:
        entries.append(entry)
        workspace.write(path, "\n".join(entries))
    return [each for each in entries if each.startswith(models)].index(entry) + 1


def outcome(table: pd.DataFrame) -> Iterator[str]:
    """Yield the gate's verdict on each pair, in words."""
    for (model, baseline), rows in table.groupby(["model", "baseline"], sort=False):
        verdict = gate.verdict(rows)
        if verdict == WORSE:
            by_situation = rows[rows.verdict == WORSE].groupby("situation", sort=False).effect
            where = "; ".join(
                f"{', '.join(effects)} {WHEN[str(situation)]}" for situation, effects in by_situation
            )
            yield f"FAIL: {model!s} is worse than {baseline!s} by more than the margin, in {where}."
            continue
        if not rows.sound.all():
            yield "OPEN: the gate cannot pass while a cell is not valid, or some runs are not finished."
            continue
        if verdict == OPEN:
            unsettled = rows.situation[rows.situation.isin(SITUATIONS) & (rows.verdict == OPEN)]
            yield f"OPEN: {model!s} is not yet shown to be no worse than {baseline!s} {when(unsettled)}."
        else:
            yield f"PASS: {model!s} is shown to be no worse than {baseline!s} in all four situations."
            if "later, reliable" not in set(rows.situation):
                yield "The two have no games after the fourth in common, so this says nothing of longer runs."
        attempt = rows.attempt.max()
        yield (
            f"This is try {attempt} for these two, in which a false pass has a chance of at most "
            f"{100 * gate.level(attempt):.2g}%. Each further try gets half of that, so all together stay below 5%."
        )


def way_on(results: Results, table: pd.DataFrame, sizes: Mapping[str, float]) -> Iterator[str]:
    """Yield the commands that would settle an open gate, and their cost."""
    for pair, rows in table.groupby(["model", "baseline"], sort=False):
        if gate.verdict(rows) != OPEN or not rows.sound.all():
            continue
        keys = _next_try(rows)
        yield f"\nAbout {keys['runs']:,} new runs per condition should settle it. A wider --margin needs fewer."
        models = results.models.set_index("model").loc[list(pair)]
        for study, own in models.groupby("study", sort=False):
            teams = results.games.team[results.games.model.isin(own.index)]
            yield from _again(str(study), set(teams), keys)
        margins = [f"--margin={name}={size}" for name, size in sizes.items()]
        studies = [f"{study}-{keys['seed']}" for study in models.study.unique()]
        command = ["escape-room", "compare", *studies, "--models", *models.name, "--no-worse", *margins]
        yield f"\nThen:\n  {shlex.join(command)}"


def _next_try(rows: pd.DataFrame) -> dict[str, Any]:
    """Return the study keys of the next try.

    It has new runs, and every kind of game that this one had, so that no loss drops out of sight. A model that looks
    worse needs only the runs that would show it.
    """
    needs = (
        rows.needs[rows.suspect].min()
        if rows.suspect.any()
        else rows.needs[rows.situation.isin(SITUATIONS)].max()
    )
    runs = QUICK_RUNS if math.isnan(needs) else int(min(max(needs, QUICK_RUNS), MOST_RUNS))
    keys: dict[str, Any] = {"runs": runs, "seed": int(digest(rows.to_csv())[:6], 16)}
    if "later, partner fails" in set(rows.situation):
        return keys | {"conditions": (*CONDITIONS, BETRAYAL)}
    if rows.situation.str.startswith("later").any():
        return keys | {"conditions": MEASURED}
    return keys | {"conditions": MEASURED[1:], "quick": True}


def _again(study: str, teams: set[str], keys: dict[str, Any]) -> Iterator[str]:
    """Yield what it costs to play these teams of a study anew with these keys, and the command that does it."""
    old = files.find(study)
    name = f"{study}-{keys['seed']}"
    if not isinstance(old, Study):
        yield (
            f"\nOnly the runs of {study} are stored, so there is no command to play more. If you can call its "
            f"models, measure them with that many runs and a new seed, as the study {name}."
        )
        return
    new = old.changed(
        name=name,
        models=[each for each in old.models if each.title in teams],
        teams=[each for each in old.teams if each.title in teams],
        **keys,
        **_LEFT_OUT,
    )
    cost = estimate(new, pilot=old if any(team.live for team in new.lineups()) else None)
    words = _command(new, keys)
    for flag, column in _CAPS.items():
        if most := sum(row[column] or 0 for row in cost.rows):
            words.append(f"{flag}={math.ceil(SPARE * most)}")
    table = str(cost).partition("\n\n")[0]
    yield f"\n{table}\n  escape-room {shlex.join(words)}"


def _command(study: Study, keys: dict[str, Any]) -> list[str]:
    """Return the `measure` command that plays a study. One that has other settings is saved, for `run`."""
    model = study.lineups()[0].seats[0]
    given = {"name": study.name, "solve": study.solve, "coins": study.coins[0]}
    if study.prompt:
        given["prompt"] = study.prompt[0]
    if model.system or Study(models=[model], **keys, **given).model_dump() != study.model_dump():
        files.save(study)
        workspace.raw(study.name).mkdir(exist_ok=True)  # by which its name is known
        return ["run", study.name]
    words = ["measure", model.model, f"--runs={study.runs}", f"--seed={study.seed}"]
    for key, value in (given | model.model_dump(exclude={"model"}, exclude_none=True)).items():
        words.append(f"--{key.replace('_', '-')}={','.join(map(str, as_list(value)))}")
    if study.conditions != MEASURED:
        words.append("--quick" if study.quick else "--full")
    return words
