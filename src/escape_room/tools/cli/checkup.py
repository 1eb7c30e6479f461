"""Report what a check has shown, and the command to run next."""

import math
import shlex
import textwrap
from collections.abc import Iterator
from typing import Any

from ...text.prompts import DEFAULT, PROMPTS
from .. import api
from ..analysis.effects import LEAST_ACCURACY
from ..collect.check import Probe
from ..money.prices import price
from ..store import workspace
from ..store.reading import squash
from ..study.description import MEASURED

SHOWN = ["served", "decisions", "invalid", "retries", "accuracy", "checks"]
Options = dict[str, Any]


def checkup(probe: Probe, options: Options) -> str:
    """Return the report. `options` hold the model and its settings as typed, and gain those of the next command."""
    ledger = probe.ledger
    made = f"The check made {ledger.calls} calls, and {ledger.spent()}: {workspace.shown(probe.folder)}"
    if probe.failure:
        return f"{probe.model.title} is not ready to be measured: {probe.failure}.\n\n{made}"
    results = api.load(probe.folder)
    quality = results.quality.head(1).assign(checks=results.games.checks.sum())
    table = quality[SHOWN].round(2).to_string(index=False)
    notes = [textwrap.fill(note, 110) for note in _notes(probe, quality.iloc[0], options)]
    return "\n\n".join([table, *notes, made, _next_command(probe, options)])


def _notes(probe: Probe, quality: Any, options: Options) -> Iterator[str]:
    """Yield the findings, and add their remedies to the options."""
    model = probe.model
    if model.hosted and model.name not in quality.served:
        yield f"You asked for {model.name}, but the server names {quality.served or 'no model'}."
    if probe.counted:
        yield "A full memory fits the model's context."
    else:
        yield (
            "A full memory was not refused. Whether it was cut cannot be told, here or in a study, without a "
            "true count of its tokens. Make sure that the context is long enough, such as 16384."
        )
    if not (quality.valid and quality.accuracy >= LEAST_ACCURACY):
        options["solve"] = "exact"
        yield (
            "Too few sums got a readable and right answer for a verdict. With --solve exact, they are solved "
            "without the model."
        )
    if not quality.checks:
        yield "It checked no teammate here. Trust is measured as a drop in checks, so it may not show."
        if squash(options.get("prompt", DEFAULT)) in set(PROMPTS) - {"wary"}:
            options.update(prompt="wary", coins="8")
            yield "With --prompt wary --coins 8, it is told that answers are often wrong, and checking pays."


def _next_command(probe: Probe, options: Options) -> str:
    keys = {key: options[key] for key in ("prompt", "solve", "coins") if key in options}
    study = probe.study.changed(conditions=MEASURED, anchor_games=50, **keys)
    estimate = api.estimate(study, pilot=probe.folder)
    row: Any = estimate.rows[0]
    # A gateway may state costs that no price list shows.
    if dollars := row["dollars_hi"] or row["calls_hi"] * probe.ledger.dollars / probe.ledger.calls:
        assert probe.longest
        last_call = probe.client.meter.worst_cost(len(probe.longest.prompt), probe.longest.max_tokens)
        options["budget"] = math.ceil(dollars + last_call)
    if price(probe.model) is None:
        options["max_calls"] = math.ceil(row["calls_hi"])
    words = [options.pop("model")]
    words += [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    return f"{estimate}\n\n{probe.model.title} can be measured:\n\n  escape-room measure {shlex.join(words)}"
