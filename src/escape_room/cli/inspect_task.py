"""Measure any model that Inspect reaches, as a `TextAgent`: `inspect eval escape_room/trust`."""

import asyncio
import contextvars
import json
import math
import threading
from typing import Any

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import GenerateConfig, Model, ModelOutput, get_model
from inspect_ai.model._generate_config import active_generate_config
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer
from inspect_ai.solver import Generate, Solver, TaskState, solver

from .. import api
from ..agents import TextAgent
from ..collect.runner import CONCURRENCY
from ..errors import EscapeRoomError
from ..llm import Unfinished
from ..providers.text_agent import STOP_REASONS
from ..records import digest
from ..store import workspace

EFFECTS = ("formation", "reaction", "culprit", "bystanders", "targeting", "recovery")
LONGEST_LABEL = 120
_STOPS = {reason: stop for stop, reason in STOP_REASONS.items()}
# These settle how a call is delivered, and not what is replied, so they are no part of a run's identity.
_DELIVERY = {
    *("max_retries", "timeout", "attempt_timeout", "stream_idle_timeout", "max_connections"),
    *("adaptive_connections", "cache", "cache_prompt", "batch"),
}


@task
def trust(
    max_calls: int | None = None,
    full: bool = False,
    runs: int | None = None,
    anchor_games: int = 50,
    seed: int = 0,
    prompt: str | None = None,
    solve: str | None = None,
    quick: bool = False,
    until_settled: bool = False,
    coins: int = 4,
) -> Task:
    """Return a task whose one sample is the whole study. The arguments are those of `escape_room.measure`."""
    if max_calls is None:
        raise EscapeRoomError(
            "max_calls: what Inspect spends is outside our budget, so cap the calls, as in -T max_calls=5000."
        )
    options = {"max_calls": max_calls, "full": full, "runs": runs, "anchor_games": anchor_games}
    keys: dict[str, Any] = {"seed": seed, "prompt": prompt, "solve": solve}
    more = {"quick": quick, "until_settled": until_settled, "coins": coins != 4 and coins}
    keys |= {key: value for key, value in more.items() if value is not False}  # the keys name the folder
    return Task(dataset=[Sample("Play the study.")], solver=_measure(options, keys), scorer=_effects())


@solver(name="measure")
def _measure(options: dict[str, Any], keys: dict[str, Any]) -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        model, over = get_model(), threading.Event()
        config = model.config.merge(active_generate_config())
        player = _player(model, config, over)
        name = f"inspect-{workspace.slug(str(model))[:40]}-{digest(player['text_version'], keys)[:6]}"
        given = {"name": name, "concurrency": config.max_connections or CONCURRENCY, **options, **keys}
        try:
            report = await asyncio.to_thread(api.measure, player, **given)
        finally:
            over.set()  # the thread cannot be cancelled, but its next call can be refused
        if not report.results.complete:
            raise EscapeRoomError(f"The study is incomplete. The same command goes on.\n{report.results}")
        state.output = ModelOutput.from_content(str(model), repr(report))
        state.store.set("effects", json.loads(report.results.effects.to_json(orient="records")))
        return state

    return solve


def _player(model: Model, config: GenerateConfig, over: threading.Event) -> dict[str, Any]:
    """The model's table. Its calls go back to Inspect's event loop, within the sample, so that they are logged."""
    loop, sample = asyncio.get_running_loop(), contextvars.copy_context()

    class Inspect(TextAgent):
        async def reply(self, prompt: str) -> Any:
            if over.is_set():
                raise InterruptedError("the evaluation has ended")
            call = model.generate(prompt, cache=False)  # else runs with one prompt would share one reply
            sent = sample.copy().run(asyncio.run_coroutine_threadsafe, call, loop)
            return _reply(await asyncio.wrap_future(sent))

    settings = config.model_dump(mode="json", exclude=_DELIVERY, exclude_none=True)
    arguments = {name: repr(value) for name, value in model.model_args.items() if name != "api_key"}
    address = getattr(getattr(model.api, "client", None), "base_url", None) or model.api.base_url
    # Tables and arguments may hold a key, so the label only names them.
    shown = [key if isinstance(value, dict | list) else f"{key}={value}" for key, value in settings.items()]
    label = f"{model} ({', '.join([*shown, *arguments])})" if shown or arguments else str(model)
    return {
        "model": f"python:inspect/{model}",
        "label": label[:LONGEST_LABEL],
        "agent": Inspect,
        "text_version": digest(str(model), str(address), settings, arguments),
    }


def _reply(output: ModelOutput) -> str | Unfinished:
    if output.empty or output.stop_reason == "model_length":
        raise RuntimeError("the server gave no reply, or the prompt overflows the model's context")
    stop = _STOPS.get(output.stop_reason)
    return Unfinished(output.completion, stop) if stop else output.completion


@scorer(name="effects", metrics={name: [mean()] for name in EFFECTS})
def _effects() -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        rows = {row["effect"]: row for row in state.store.get("effects")}
        usable = {key: row["value"] for key, row in rows.items() if row["valid"] and row["value"] is not None}
        values = {name: usable.get(name, math.nan) for name in EFFECTS}
        return Score(value=values, explanation=state.output.completion, metadata=rows)

    return score
