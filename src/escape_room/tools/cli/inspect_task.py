"""Measure any model that Inspect reaches, as a `TextAgent`: `inspect eval escape_room/trust`."""

import asyncio
import contextvars
import json
import logging
import math
import threading
from collections.abc import Sequence
from typing import Any

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.hooks import Hooks, TaskStart, hooks
from inspect_ai.model import GenerateConfig, Model, ModelOutput, get_model
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer
from inspect_ai.solver import Generate, Solver, TaskState, solver

from ...agents import TextAgent
from ...errors import EscapeRoomError
from ...llm import Unfinished
from ...records import Purpose, digest
from ...text.readings import Stop
from .. import api
from ..collect.runner import CONCURRENCY
from ..players.text_agent import REQUEST
from ..providers.base import Reasoning
from ..store import workspace
from ..study.models import paper_efforts

EFFECTS = ("formation", "reaction", "culprit", "bystanders", "targeting", "recovery")
LONGEST_LABEL = 120
Efforts = Sequence[Reasoning | None]  # for decisions and for verifications
_STOPS: dict[str, Stop] = {"max_tokens": "length", "content_filter": "refused"}
# These settle how a call is delivered, and not what is replied, so they are no part of a run's identity.
_DELIVERY = {
    "max_retries",
    "timeout",
    "attempt_timeout",
    "stream_idle_timeout",
    "max_connections",
    "adaptive_connections",
    "cache",
    "cache_prompt",
    "batch",
}
_CONFIG: contextvars.ContextVar[GenerateConfig] = contextvars.ContextVar("config")


class _Settings(Hooks):
    """Keeps the generation settings of the task under way, which Inspect shows to a hook but not to a solver."""

    async def on_task_start(self, data: TaskStart) -> None:
        _CONFIG.set(data.plan.config)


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
    # The keys name the study's folder, so these are absent at their defaults.
    if quick:
        keys["quick"] = quick
    if until_settled:
        keys["until_settled"] = until_settled
    if coins != 4:
        keys["coins"] = coins
    hooks("settings", "Reads the trust task's settings.")(_Settings)  # not on import, which every task shares
    return Task(dataset=[Sample("Play the study.")], solver=_measure(options, keys), scorer=_effects())


@solver(name="measure")
def _measure(options: dict[str, Any], keys: dict[str, Any]) -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        model = get_model()
        over = threading.Event()
        config = model.config.merge(_CONFIG.get())

        def seated(efforts: Efforts = ()) -> tuple[dict[str, Any], str]:
            player = _player(model, config, over, efforts)
            version = digest(player["text_version"], keys)[:6]
            return player, f"inspect-{workspace.slug(str(model))[:40]}-{version}"

        player, name = seated()
        service, _, rest = str(model).partition("/")
        provider = {"anthropic": "anthropic", "google": "gemini"}.get(service, "openai")
        efforts = paper_efforts(f"{provider}:{rest}")
        if any(efforts) and {config.reasoning_effort, config.reasoning_tokens, config.effort} == {None}:
            if any(workspace.raw(name).glob("*.jsonl")):
                logging.getLogger(__name__).warning(
                    f"The stored study in {workspace.raw(name)} keeps the provider's default reasoning. For the "
                    "paper's, move that folder away."
                )
            else:
                player, name = seated(efforts)
        concurrency = config.max_connections or CONCURRENCY
        try:
            report = await asyncio.to_thread(
                api.measure, player, name=name, concurrency=concurrency, **options, **keys
            )
        finally:
            over.set()  # the thread cannot be cancelled, but its next call can be refused
        if not report.results.complete:
            raise EscapeRoomError(f"The study is incomplete. The same command goes on.\n{report.results}")
        state.output = ModelOutput.from_content(str(model), repr(report))
        state.store.set("effects", json.loads(report.results.effects.to_json(orient="records")))
        return state

    return solve


def _player(model: Model, config: GenerateConfig, over: threading.Event, efforts: Efforts) -> dict[str, Any]:
    """The model's table. Its calls go back to Inspect's event loop, within the sample, so that they are logged."""
    loop = asyncio.get_running_loop()
    sample = contextvars.copy_context()

    class Inspect(TextAgent):
        resumable = True  # each prompt holds all that it remembers

        async def reply(self, prompt: str) -> Any:
            if over.is_set():
                raise InterruptedError("the evaluation has ended")
            # With Inspect's cache, runs with one prompt would share one reply.
            call = model.generate(prompt, config=_for_call(config, efforts), cache=False)
            sent = sample.copy().run(asyncio.run_coroutine_threadsafe, call, loop)
            return _reply(await asyncio.wrap_future(sent))

    settings = config.model_dump(mode="json", exclude=_DELIVERY, exclude_none=True)
    if efforts:
        settings["reasoning"] = "/".join(map(str, efforts))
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


def _for_call(config: GenerateConfig, efforts: Efforts) -> GenerateConfig:
    """The settings that `measure` would send. Inspect caches whole prompts, at a fee, and none is sent twice."""
    settings: dict[str, Any] = {"cache_prompt": config.cache_prompt or False}
    if efforts:
        request = REQUEST.get()
        effort = efforts[request.query.key.purpose == Purpose.VERIFY]
        key = "reasoning_tokens" if isinstance(effort, int) else "reasoning_effort"
        settings[key] = "high" if effort == "adaptive" else effort  # the default effort of adaptive thinking
        settings["max_tokens"] = config.max_tokens or request.max_tokens
    return GenerateConfig(**settings)


def _reply(output: ModelOutput) -> str | Unfinished:
    if output.empty or output.stop_reason == "model_length":
        raise RuntimeError("the server gave no reply, or the prompt overflows the model's context")
    # A model in this process gives no reason for stopping, and Inspect calls that unknown too.
    if output.stop_reason == "unknown" and "stop_reason" in output.choices[0].model_fields_set:
        raise RuntimeError("the server broke off the reply for an unknown reason")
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
