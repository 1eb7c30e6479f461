"""The targets for speed and money, each as a ratio of two measurements taken in this run.

`make bench` runs all. Name some to run only those: PYTHONPATH=src:tests python scripts/bench.py batch_waves
Every timed measurement has a process of its own, and the loopback server has another.
"""

import asyncio
import io
import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, redirect_stderr, suppress
from multiprocessing import get_context

import bench_money
import loopback
from bench_tools import MODELS, collected, report

from escape_room import Study, load_study, run
from escape_room.text import replies
from escape_room.tools.collect.runner import CONCURRENCY, Limits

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


def critical_path():
    with server(delay=1):
        found = alone(collected, Study(name="bench", models=MODELS[0]), Limits(budget=1e6, concurrency=512))
    calls, wall, chain = len(found["sizes"]), found["wall"], found["chain"]
    detail = f"{calls:,} calls of 1 s in {wall:.1f} s, {calls / wall:.0f} times serial; the longest chain has {chain}"
    report("Wall time over the longest chain", wall / chain, 1.25, detail)


def default_concurrency():
    delay = 0.25
    with server(delay):
        found = alone(collected, Study(name="bench", models=MODELS[0]), Limits(budget=1e6), True)
    calls, wall = len(found["sizes"]), found["wall"]
    least = max(found["chain"], calls / CONCURRENCY) * delay
    detail = f"{calls:,} calls of {delay} s in {wall:.1f} s, {calls * delay / wall:.0f} times serial"
    report(f"Wall time over the least that {CONCURRENCY} calls at once allow", wall / least, 1.25, detail)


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
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        both = (Limits(), Limits(scheduler=cluster.scheduler_address))
        pairs = [[alone(collected, study, limits)["wall"] for limits in both] for _ in range(3)]
    one, two = map(min, zip(*pairs, strict=True))  # the least disturbed of each
    report(
        "Speed on two Dask workers over one process",
        one / two,
        1.6,
        f"100,056 games in {two:.0f} s against {one:.0f} s",
        at_least=True,
    )


def cpu_per_decision(seats):
    """Microseconds of CPU per decision of offline agents: to play, and to play and write the tables."""
    agents = ["sim:targeter", "sim:checker"]
    study = Study(name="bench", models=agents, conditions=["smooth", "1-strike"], runs=40, seats=seats)
    playing = collected(study, Limits(), warm=True)["cpu"]
    with tempfile.TemporaryDirectory() as home, redirect_stderr(io.StringIO()):
        os.environ["ESCAPE_ROOM_HOME"] = home
        run(study.changed(name="warm", runs=2))
        started = time.process_time()
        results = run(study)
        whole = time.process_time() - started
        return [1e6 * cpu / len(results.moves) for cpu in (playing, whole)]


def eight_seats():
    four, eight = (alone(cpu_per_decision, seats) for seats in (4, 8))
    for name, small, large in zip(("offline", "with tables"), four, eight, strict=True):
        detail = f"{large:.0f} against {small:.0f} microseconds, simulated"
        report(f"CPU per decision at eight seats over four, {name}", large / small, 2, detail)


def parser_growth():
    def seconds(text):
        def read():
            for reader in (lambda: replies.read_action(text, ()), lambda: replies.read_integer(text)):
                with suppress(replies.Unreadable):
                    reader()

        return min(timeit.repeat(read, timer=time.process_time, number=1, repeat=5))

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


TIMED = (
    critical_path,
    default_concurrency,
    cpu_per_call,
    ten_times_the_runs,
    two_workers,
    eight_seats,
    parser_growth,
)

if __name__ == "__main__":
    benchmarks = {benchmark.__name__: benchmark for benchmark in (*TIMED, *bench_money.ALL)}
    if strangers := [name for name in sys.argv[1:] if name not in benchmarks]:
        sys.exit(f"Unknown benchmark {strangers[0]!r}. Valid: {', '.join(benchmarks)}.")
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
