"""The speed targets, each as a ratio of two measurements taken in this run. Run it with `make bench`.

Every measurement has a process of its own, and the loopback server has another.
"""

import asyncio
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing import get_context

import loopback

from escape_room import Study, load_study
from escape_room.agents import parsing
from escape_room.collect import design
from escape_room.collect.runner import Limits, collect
from escape_room.store import workspace
from escape_room.store.journal import Journal

MODELS = ("openai:gpt-5.1", "anthropic:claude-opus-4-6", "gemini:gemini-3.1-pro-preview")
CONCURRENCY = 32
REPEATS = 5


@contextmanager
def server(delay=0):
    command = [sys.executable, loopback.__file__, "0", "--delay", str(delay)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        os.environ.update(loopback.environment(process.stdout.readline().strip()))
        try:
            yield
        finally:
            process.kill()


def alone(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_megabytes():
    with suppress(OSError), open("/proc/self/status") as status:  # noqa: PTH123
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1e3
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # macOS counts bytes


def collected(study, limits, warm=False):
    """Collect a study in an empty folder. `warm` first plays one game, so that imports are not counted."""
    with tempfile.TemporaryDirectory() as home:
        os.environ["ESCAPE_ROOM_HOME"] = home
        if warm:
            first = study.changed(name="warm", conditions="anchor", anchor_games=1)
            collect(first, design.cells(first), limits, quiet=True)
        wall, cpu = time.perf_counter(), time.process_time()
        problems = collect(study, design.cells(study), limits, quiet=True)
        found = {
            "wall": time.perf_counter() - wall,
            "cpu": time.process_time() - cpu,
            "memory": peak_megabytes(),
        }
        assert not problems, problems
        found |= {"chain": 0, "sizes": []}
        for path in workspace.raw(study.name).glob("*.jsonl"):
            calls = Journal.read(path).calls
            turns = Counter(call.key[:3] for call in calls if call.key.purpose != "solve")
            rounds = Counter()
            for (game, number, _), count in turns.items():  # a round takes as long as its busiest seat
                rounds[game, number] = max(rounds[game, number], count)
            found["chain"] = max(found["chain"], rounds.total())
            found["sizes"] += [len(call.prompt) for call in calls]
        return found


def bare_loop(model, sizes):
    """CPU seconds for the SDK alone to send prompts of the same sizes, on its fastest transport."""
    provider, name = model.split(":")

    async def main():
        if provider == "openai":
            import openai

            client = openai.AsyncOpenAI(http_client=openai.DefaultAioHttpClient())
            create, close = client.chat.completions.create, client.close
        elif provider == "anthropic":
            import anthropic

            client = anthropic.AsyncAnthropic(http_client=anthropic.DefaultAioHttpClient())
            create, close = client.messages.create, client.close
        else:
            from google import genai

            client = genai.Client()
            close = client.aio.aclose

            def create(model, messages, max_tokens):
                config = {"max_output_tokens": max_tokens, "automatic_function_calling": {"disable": True}}
                return client.aio.models.generate_content(
                    model=model, contents=messages[0]["content"], config=config
                )

        async def work(share):
            for size in share:
                await create(
                    model=name, messages=[{"role": "user", "content": "x" * size}], max_tokens=16_384
                )

        await work([10])
        started = time.process_time()
        await asyncio.gather(*(work(sizes[start::CONCURRENCY]) for start in range(CONCURRENCY)))
        spent = time.process_time() - started
        await close()
        return spent

    return asyncio.run(main())


def report(name, ratio, target, detail, at_least=False):
    met = ratio >= target if at_least else ratio <= target
    print(
        f"{name}: {ratio:.2f} (target at {'least' if at_least else 'most'} {target}: {'met' if met else 'MISSED'})"
    )
    print(f"    {detail}", flush=True)


def critical_path():
    with server(delay=1):
        found = alone(collected, Study(name="bench", models=MODELS[0]), Limits(budget=1e6, concurrency=512))
    calls, wall, chain = len(found["sizes"]), found["wall"], found["chain"]
    detail = f"{calls:,} calls of 1 s in {wall:.1f} s, {calls / wall:.0f} times serial; the longest chain has {chain}"
    report("Wall time over the longest chain", wall / chain, 1.25, detail)


def cpu_per_call():
    with server():
        for model in MODELS:
            study, pairs = Study(name="bench", models=model, runs=4), []
            for _ in range(REPEATS):
                ours = alone(collected, study, Limits(budget=1e6, concurrency=CONCURRENCY), True)
                pairs.append(
                    [
                        1000 * cpu / len(ours["sizes"])
                        for cpu in (ours["cpu"], alone(bare_loop, model, ours["sizes"]))
                    ]
                )
            ours, bare = map(min, zip(*pairs, strict=True))  # the least disturbed of each
            report(
                f"CPU per call over a bare {model.split(':')[0]} loop",
                ours / bare,
                1.5,
                f"{ours:.2f} ms against {bare:.2f} ms",
            )


def ten_times_the_runs():
    with server():
        studies = [Study(name="bench", models=MODELS[0], runs=10 * n, anchor_games=50 * n) for n in (1, 10)]
        small, large = (
            alone(collected, study, Limits(budget=1e6, concurrency=CONCURRENCY), True) for study in studies
        )
    one, ten = (1000 * each["wall"] / len(each["sizes"]) for each in (small, large))
    report(
        "Ten times the runs, time per call",
        ten / one,
        1.2,
        f"{ten:.2f} ms over {len(large['sizes']):,} calls against {one:.2f} ms",
    )
    report(
        "Ten times the runs, peak memory",
        large["memory"] / small["memory"],
        2,
        f"{large['memory']:.0f} MB against {small['memory']:.0f} MB",
    )


def two_workers():
    from distributed import LocalCluster

    study = load_study("simulated").changed(conditions=["smooth", "1-strike"], runs=758)  # 100,056 games
    one = alone(collected, study, Limits())["wall"]
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        two = alone(collected, study, Limits(scheduler=cluster.scheduler_address))["wall"]
    report(
        "Speed on two Dask workers over one process",
        one / two,
        1.6,
        f"100,056 games in {two:.0f} s against {one:.0f} s",
        at_least=True,
    )


def parser_growth():
    def seconds(text):
        def read():
            for reader in (lambda: parsing.read_action(text, ()), lambda: parsing.read_integer(text)):
                with suppress(parsing.Unreadable):
                    reader()

        return min(timeit.repeat(read, number=1, repeat=5))

    pieces = [
        "DECISION:",
        "DECISION: Volunteer:\n",
        "Q1-A+",
        "<think>",
        "</think>",
        " ",
        "*",
        "1,",
        "9",
        "\u0301",
        "(",
        "\\boxed{",
    ]
    growth = {piece: seconds(piece * 100_000) / seconds(piece * 10_000) / 10 for piece in pieces}
    worst = max(growth, key=growth.get)
    report(
        "Ten times the text, parser time per character",
        growth[worst],
        2,
        f"the worst of {len(pieces)} repeated patterns: {json.dumps(worst)}",
    )


if __name__ == "__main__":
    for benchmark in (critical_path, cpu_per_call, ten_times_the_runs, two_workers, parser_growth):
        if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
            benchmark()
