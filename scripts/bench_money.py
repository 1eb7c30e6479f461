"""The benchmarks that count dollars and calls, by the loopback server's own bill. They need no quiet machine."""

import io
import os
import tempfile
from contextlib import redirect_stderr
from functools import cache
from statistics import median
from unittest.mock import patch

import loopback
from bench_tools import MODELS, collected, report
from temperaments import Temperament, piloted

import escape_room as er
from escape_room.tools import pipeline, providers
from escape_room.tools.analysis import findings
from escape_room.tools.analysis.effects import HEADLINES
from escape_room.tools.collect.runner import Limits, collect
from escape_room.tools.players import stand_ins
from escape_room.tools.providers.base import Provider, Reply
from escape_room.tools.study import layout
from escape_room.tools.study.description import MEASURED

OPENAI, ANTHROPIC, _ = MODELS
MADE_UP_MODELS, PILOTS = 10, 8
SEEDS = 15


@cache
def whole_design(model, solve="model", economy=False):
    with loopback.Server(keep=False, lengths=loopback.varied()) as server:
        os.environ.update(loopback.environment(server.url))
        found = collected(
            er.Study(name="bench", models=model, solve=solve), Limits(budget=1e6, economy=economy)
        )
    return found | {"bill": server.bill, "calls": server.count, "waves": server.batches}


def half_price():
    for model in MODELS:
        cheap, standard = whole_design(model, "exact", True)["bill"], whole_design(model)["bill"]
        name = f"Dollars with economy and exact solving over the standard route, {model.split(':')[0]}"
        report(name, cheap / standard, 0.5, f"${cheap:.2f} against ${standard:.2f}")


def measured(model, **options):
    """The server's bill for one `measure`."""
    with (
        loopback.Server(keep=False, lengths=loopback.varied()) as server,
        tempfile.TemporaryDirectory() as home,
    ):
        os.environ.update(loopback.environment(server.url), ESCAPE_ROOM_HOME=home)
        with redirect_stderr(io.StringIO()):
            assert er.measure(model, budget=1e6, **options).results.complete
    return server.bill


def quarter_price():
    for model in MODELS:
        cheap, standard = measured(model, quick=True, economy=True, solve="exact"), measured(model)
        name = f"Dollars of a quick measure, with economy and exact solving, over the default, {model.split(':')[0]}"
        report(name, cheap / standard, 0.25, f"${cheap:.2f} against ${standard:.2f}")


def questions_settled(model, seed, **design):
    with tempfile.TemporaryDirectory() as home, redirect_stderr(io.StringIO()):
        os.environ["ESCAPE_ROOM_HOME"] = home
        results = pipeline.collect(er.Study(name="bench", models=model, seed=seed, **design), Limits())
    effects = findings.measure(results.select(failures=True), HEADLINES)
    return sum(pipeline.settled(effects[effects.effect == name]) for name in HEADLINES)


def quick_settles():
    models = [f"sim:{name}" for name in stand_ins.coefficients()]
    quick, default = (
        [sum(questions_settled(model, seed, **design) for seed in range(SEEDS)) for model in models]
        for design in ({"quick": True}, {"conditions": MEASURED})
    )
    each = ", ".join(f"{model} {a} against {b}" for model, a, b in zip(models, quick, default, strict=True))
    detail = (
        f"{sum(quick)} against {sum(default)} of {len(models) * SEEDS * len(HEADLINES)}, simulated: {each}"
    )
    report(
        "Headline questions settled by a quick measure over the default",
        sum(quick) / sum(default),
        1,
        detail,
        at_least=True,
    )


def exact_solving():
    exact, standard = whole_design(OPENAI, "exact", True), whole_design(OPENAI)
    for count, name, target in (("calls", "Calls", 0.5), ("chain", "The longest chain", 0.65)):
        detail = f"{exact[count]:,} against {standard[count]:,}"
        report(
            f"{name} with exact solving over the standard route",
            exact[count] / standard[count],
            target,
            detail,
        )


def batch_waves():
    for solve in ("model", "exact"):
        found = whole_design(ANTHROPIC, solve, True)
        detail = f"{found['calls']:,} calls in {found['waves']} waves; the longest chain has {found['chain']}"
        report(
            f"Batch waves over the longest chain, solve = {solve}",
            found["waves"] / found["chain"],
            1.1,
            detail,
        )


class MadeUp(Provider):
    """A provider that answers in this process, which is faster than a server, and keeps its own bill."""

    def __init__(self, temperament, model):
        super().__init__(None, "", 600, None)
        self.temperament, self.prices, self.bill = temperament, loopback.PRICES[model], 0

    def require_settings(self, *_):
        pass

    async def close(self):
        pass

    async def _complete(self, request):
        call = loopback.Call("openai", "", request.prompt, {}, {}, 0, 0)
        read, written = len(request.prompt) // 4, sum(self.temperament.lengths(call))
        self.bill += (read * self.prices[0] + written * self.prices[1]) / 1e6
        return Reply(self.temperament.script(call).text, "end", "end", None, read, 0, written)


def narrow_estimates():
    """Each made-up model plays the whole design once, and several pilots are drawn from its runs."""
    before, after, held = [], [], []
    for seed in range(MADE_UP_MODELS):
        model = "gpt-5.1" if seed % 2 else "gpt-5.6"  # one has published runs, and one has none
        study = er.Study(name="bench", models=f"openai:{model}", seed=seed)
        provider = MadeUp(Temperament.drawn(seed), model)
        with tempfile.TemporaryDirectory() as home, patch.object(providers, "connect", return_value=provider):
            os.environ["ESCAPE_ROOM_HOME"] = home
            (row,) = er.estimate(study).rows
            before.append(row["dollars_hi"] / row["dollars_lo"])
            problems = collect(study, layout.cells(study), Limits(budget=1e6), quiet=True)
            assert not problems, problems
            for pilot in range(PILOTS):
                row, paid = piloted(study, pilot)
                after.append(row["dollars_hi"] / row["dollars_lo"])
                held.append(row["dollars_lo"] <= provider.bill - paid <= row["dollars_hi"])
    detail = f"the widest of {len(after)}; the median is {median(after):.2f}, and {median(before):.1f} without a pilot"
    report("An estimate's high end over its low end, after a pilot of a tenth", max(after), 2, detail)
    detail = f"{sum(held)} of {len(held)}: {PILOTS} pilots for each of {MADE_UP_MODELS} simulated models"
    report(
        "The share of those ranges that hold the final bill",
        sum(held) / len(held),
        0.9,
        detail,
        at_least=True,
    )


ALL = (half_price, quarter_price, quick_settles, exact_solving, batch_waves, narrow_estimates)
