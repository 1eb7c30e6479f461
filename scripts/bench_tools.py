"""What the benchmarks share: collecting a study in an empty folder, and reporting a ratio."""

import os
import resource
import tempfile
import time
from collections import Counter
from contextlib import suppress

from escape_room.tools.collect.runner import collect
from escape_room.tools.store import workspace
from escape_room.tools.store.journal import Journal
from escape_room.tools.study import layout

MODELS = ("openai:gpt-5.1", "anthropic:claude-opus-4-6", "gemini:gemini-3.1-pro-preview")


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
            collect(first, layout.cells(first), limits, quiet=True)
        wall, cpu = time.perf_counter(), time.process_time()
        problems = collect(study, layout.cells(study), limits, quiet=True)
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


def report(name, ratio, target, detail, at_least=False):
    met = ratio >= target if at_least else ratio <= target
    print(
        f"{name}: {ratio:.2f} (target at {'least' if at_least else 'most'} {target}: {'met' if met else 'MISSED'})"
    )
    print(f"    {detail}", flush=True)
