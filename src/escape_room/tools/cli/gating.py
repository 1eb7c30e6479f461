"""Carry out `compare --no-worse`: refuse unlike studies, count the tries, and say what would settle an open gate."""

import json
import math
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from ...errors import EscapeRoomError
from ...records import digest
from ..analysis import gate
from ..analysis.comparison import RULES, Entrant, Lineup
from ..analysis.differences import Pair
from ..analysis.gate import MARGINS, NO_WORSE, OPEN, WORSE
from ..analysis.headlines import WHEN
from ..analysis.rows import SITUATIONS
from ..api import estimate
from ..store import workspace
from ..store.reading import choose, read_text
from ..study.description import QUICK_RUNS, Study
from ..study.files import find

MOST_RUNS = 20_000
SPARE = 1.2  # a cap, over the estimate's high end
_CAPS = {"--budget": "dollars_hi", "--max-calls": "calls_hi"}
_PLAIN = {"models": (), "looks": (), "anchor_games": 50, "schedules": {}, "branches": {}, "include": ()}
_NO_FLAGS = {"teams", "conditions", "quick", "games", "implied", "retries", "timeout"}  # none is needed
_FLAGS = {  # the settings that `measure` can be given
    *(
        "name",
        "runs",
        "seed",
        "prompt",
        "solve",
        "coins",
        "model",
        "base_url",
        "key_env",
        "label",
        "reasoning",
    ),
    *("verify_reasoning", "max_tokens", "temperature", "price"),
}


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


def test(lineup: Lineup, sizes: Mapping[str, float]) -> pd.DataFrame:
    """Test each pair, and return the rows of all."""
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
        sound = all(_is_sound(lineup.entrants[name]) for name in (model, baseline))
        attempt = _attempt(lineup, (model, baseline), games) if sound else 1
        table = gate.no_worse(games, (model, baseline), rules, sizes, attempt)
        if not sound:
            table["verdict"] = table.verdict.replace(NO_WORSE, OPEN)
        tables.append(table.assign(model=model, baseline=baseline, attempt=attempt, sound=sound))
    return pd.concat(tables, ignore_index=True)


def _is_sound(entrant: Entrant) -> bool:
    """Whether all of a model's runs are finished, and all its cells valid."""
    cells = entrant.results.quality[entrant.results.quality.model == entrant.model]
    return bool(cells.valid.all() and not cells.incomplete_runs.any())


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
            yield f"FAIL: {model!s} is worse than {baseline!s} by more than the margin, in {_failures(rows)}."
            continue
        if not rows.sound.all():
            yield "OPEN: the gate cannot pass while a cell is not valid, or some runs are not finished."
            continue
        if verdict == NO_WORSE:
            yield f"PASS: {model!s} is shown to be no worse than {baseline!s} in all four situations."
            if "later, reliable" not in set(rows.situation):
                yield "The two have no games after the fourth in common, so this says nothing of longer runs."
        else:
            unsettled = set(rows.situation[rows.verdict == OPEN])
            where = "; ".join(WHEN[each] for each in SITUATIONS if each in unsettled)
            yield f"OPEN: {model!s} is not yet shown to be no worse than {baseline!s} {where}."
        attempt = rows.attempt.max()
        yield (
            f"This is try {attempt} for these two, in which a false pass has a chance of at most "
            f"{100 * gate.level(attempt):.2g}%. Each further try gets half of that, so all together stay below 5%."
        )


def _failures(rows: pd.DataFrame) -> str:
    by_situation = rows[rows.verdict == WORSE].groupby("situation", sort=False).effect
    return "; ".join(f"{', '.join(effects)} {WHEN[str(situation)]}" for situation, effects in by_situation)


def way_on(lineup: Lineup, rows: pd.DataFrame, sizes: Mapping[str, float]) -> Iterator[str]:
    """Yield the commands that would settle the open gate of one pair, and their cost.

    Short runs are enough to pass. A model that looks worse needs only the runs that would show it.
    """
    suspects = rows[rows.suspect].sort_values("needs")
    needs = suspects.needs.min() if len(suspects) else rows.needs[rows.situation.isin(SITUATIONS)].max()
    runs = QUICK_RUNS if math.isnan(needs) else int(min(max(needs, QUICK_RUNS), MOST_RUNS))
    quick = suspects.empty or suspects.situation.iloc[0] in SITUATIONS
    seed = int(digest(rows.to_csv())[:6], 16)
    yield f"\nAbout {runs:,} new runs per condition should settle it. A wider --margin needs fewer."
    studies = {f"new-{seed}": rows.model.iloc[0], f"old-{seed}": rows.baseline.iloc[0]}
    models = []
    for name, model in studies.items():
        results = lineup.entrants[model].results
        row = results.models.set_index("model").loc[model]
        models.append(row["name"])
        yield f"\n{model}:"
        yield from _again(
            find(row["study"]), row["name"], {"name": name, "quick": quick, "runs": runs, "seed": seed}
        )
    flags = [f"--margin={name}={size}" for name, size in sizes.items()]
    command = ["escape-room", "compare", *studies, "--models", *models, "--no-worse", *flags]
    yield f"\nThen:\n  {shlex.join(command)}"


def _again(old: Study | Path, model: str, keys: dict[str, Any]) -> Iterator[str]:
    """Yield what it costs to measure one model of a study anew with these keys, and how to do that."""
    by_hand = ", ".join(f"{key} = {json.dumps(value)}" for key, value in keys.items())
    if not isinstance(old, Study):
        yield f"  Only its runs are stored. If it can be played, measure it with {by_hand}."
        return
    team = max(
        (each for each in old.lineups() if model.startswith(each.title)), key=lambda each: len(each.title)
    )
    new = old.changed(**keys, **_PLAIN, teams=[team])
    cost = estimate(new, pilot=old if team.live else None)
    yield str(cost).partition("\n\n")[0]

    settings = new.model_dump(mode="json", exclude_defaults=True, exclude=_NO_FLAGS)
    settings = {key: value for key, value in settings.items() if value != []}
    swept = any(isinstance(value, list) and len(value) > 1 for value in settings.values())
    settings |= team.seats[0].model_dump(mode="json", exclude_none=True)
    if swept or settings.keys() - _FLAGS or len(set(team.seats)) > 1:
        yield f"  Run a copy of its study file for this model, with {by_hand}. Quick sets conditions and games."
        return
    words = ["escape-room", "measure", settings.pop("model")]
    for key, value in settings.items():
        text = ",".join(map(str, value)) if isinstance(value, list) else value
        words.append(f"--{key.replace('_', '-')}={text}")
    if new.quick or "mid2strike" in new.conditions:
        words.append("--quick" if new.quick else "--full")
    for flag, column in _CAPS.items():
        if most := sum(float(row[column] or 0) for row in cost.rows):
            words.append(f"{flag}={math.ceil(SPARE * most)}")
    yield f"  {shlex.join(words)}"
