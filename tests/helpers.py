import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import escape_room as er
from escape_room.tools import pipeline
from escape_room.tools.store import workspace

REPOSITORY = Path(__file__).parents[1]
SHARED = REPOSITORY.parent / "shared"
LOGS = SHARED / "published-logs"
BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
COMMAND = [sys.executable, "-m", "escape_room"]


def small(models, **changes):
    sizes = {"conditions": ["anchor", "smooth", "1-strike"], "runs": 2, "anchor_games": 3, "games": 3}
    return er.Study(**{"name": "small", "models": models} | sizes | changes)


def played(study, **limits):
    """`er.run` without writing the tables, which takes far longer than playing a small study."""
    with mock.patch.object(pipeline, "write"):
        return er.run(study, **limits)


def own_server(server, **settings):
    return {"model": "local", "base_url": f"{server.url}/v1", **settings}


def records(study, kind):
    lines = (
        line
        for path in sorted(workspace.raw(study).glob("*.jsonl"))
        for line in path.read_text().splitlines()
    )
    return [record for line in lines if line.endswith("}") and (record := json.loads(line))["type"] == kind]


def tables(study):
    return {path.name: path.read_text() for path in workspace.processed(study).glob("*.csv")}


def journals(study):
    return {path.name: path.read_bytes() for path in workspace.raw(study).glob("*.jsonl")}


def command(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=900, **options
    )


def papermill(notebook, *given):
    """Execute a notebook, named by its path or by its name in notebooks/, into out.ipynb."""
    arguments = [sys.executable, "-m", "papermill", REPOSITORY / "notebooks" / notebook, "out.ipynb", *given]
    return subprocess.run(
        arguments, capture_output=True, text=True, env=os.environ | {"JUPYTER_PREFER_ENV_PATH": "1"}
    )


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def row(table, model, condition=None, **more):
    for column, value in {"model": model, "condition": condition, **more}.items():
        table = table if value is None else table[table[column] == value]
    (found,) = table.to_dict("records")
    return found
