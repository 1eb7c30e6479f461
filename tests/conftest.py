import os
import shutil
from contextlib import ExitStack

import pytest
from helpers import LOGS, REPOSITORY
from hypothesis import settings
from loopback import Server, environment

import escape_room as er
from escape_room.tools.collect import client

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Each test writes to a folder of its own, and sees none of the user's keys or addresses."""
    folder = tmp_path / "my hôme"
    folder.mkdir()
    inherited = (
        "OPENAI",
        "ANTHROPIC",
        "GEMINI",
        "GOOGLE",
        "MAKE",
        "STUDY",
        "PARAMS",
        "BUDGET",
        "ESCAPE_ROOM",
    )
    before = dict(os.environ)
    for name in [name for name in before if name.startswith(inherited)]:
        del os.environ[name]
    os.environ["ESCAPE_ROOM_HOME"] = str(folder)
    monkeypatch.chdir(folder)
    monkeypatch.setattr(client, "FIRST_WAIT", 0.002)
    yield folder
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture
def serve():
    """Start a loopback server and, unless `hosted=False`, point every SDK's variables at it."""
    with ExitStack() as stack:

        def start(script=None, delay=0.0, hosted=True, **options):
            server = stack.enter_context(Server(script, delay, **options))
            os.environ.update(environment(server.url) if hosted else {})
            return server

        yield start


@pytest.fixture(scope="session")
def published_folder(tmp_path_factory):
    """A copy of the logs that `make published-logs` imported, or else an import of those beside the checkout."""
    folder = tmp_path_factory.mktemp("published")
    in_the_checkout = REPOSITORY / "data" / "raw" / "published"
    if len(list(in_the_checkout.glob("*.jsonl"))) == 172:
        return shutil.copytree(in_the_checkout, folder / "data" / "raw" / "published")
    if not LOGS.is_dir():
        pytest.skip("the published logs are not imported. Get them with: make published-logs")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ESCAPE_ROOM_HOME", str(folder))
        imported = er.import_logs(LOGS)
    assert (imported.added, imported.skipped, imported.as_published) == (172, {}, True)
    return folder / "data" / "raw" / "published"


@pytest.fixture(scope="session")
def published(published_folder):
    return er.load(published_folder)
