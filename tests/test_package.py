"""The installed package, and what it promises to later releases."""

import os
import shutil
import subprocess
import sys

import pytest
from author_logs import write_run
from helpers import REPOSITORY, journals, row
from packaging.requirements import Requirement

import escape_room as er
from escape_room.tools.store import workspace

FORMAT_1 = REPOSITORY / "tests" / "stored" / "format-1"


def test_help_loads_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "escape_room", "--help"], capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "measure" in done.stdout and "escape_room.tools.cli.arguments" in loaded
    assert not loaded & {"pandas", "numpy", "pydantic", "openai", "anthropic", "google.genai"}


def test_collecting_imports_no_pandas_and_no_unused_sdk():
    code = """
import sys, escape_room.tools.collect.runner
assert not {"pandas", "openai", "anthropic"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("pins", ["requirements.txt", "requirements-dev.txt"])
def test_an_intel_mac_gets_no_pin_that_it_would_have_to_compile(pins):
    mac = {"sys_platform": "darwin", "platform_machine": "x86_64"}
    pinned = map(Requirement, (REPOSITORY / pins).read_text().splitlines())
    chosen = {
        each.name: str(each.specifier) for each in pinned if not each.marker or each.marker.evaluate(mac)
    }
    assert chosen["cryptography"] < "==49" and chosen["argon2-cffi-bindings"] < "==26"
    assert "turbohtml" not in chosen


def test_a_study_stored_in_format_1_opens_whole_and_is_not_played_again(serve):
    """These files never change. A failure here means that users' paid runs would be orphaned."""
    server = serve()
    shutil.copytree(FORMAT_1, workspace.raw("stored"))
    before = journals("stored")
    results = er.run(FORMAT_1 / "stored.toml")
    assert results.complete and journals("stored") == before and server.count == 0
    assert len(results.games) == 4 and row(results.quality, "gpt-5.1", "1-strike")["calls"] > 0
    assert "YOUR OPTIONS" in er.replay("stored", model="gpt-5.1").html


def test_a_newer_format_is_refused_by_name():
    workspace.write(workspace.raw("future") / "a.jsonl", '{"type": "run", "format": 2}\n')
    with pytest.raises(er.EscapeRoomError, match="format 2"):
        er.load("future")


@pytest.mark.slow
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_installed_outside_the_checkout(route, tmp_path, home):
    def call(*arguments):
        done = subprocess.run(list(map(str, arguments)), capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(REPOSITORY / "src", source / "src")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(REPOSITORY / name, source)
    if route == "wheel":
        call(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source)
        (target,) = tmp_path.glob("*.whl")
    else:
        git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com")
        for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "test"]):
            call(*git, *step)
        target = f"git+{source.as_uri()}"
    call(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--target",
        site,
        target,
    )

    del os.environ["ESCAPE_ROOM_HOME"]
    os.environ["PYTHONPATH"] = str(site)
    assert str(site) in call(sys.executable, "-c", "import escape_room; print(escape_room.__file__)")
    script = (sys.executable, site / "bin" / "escape-room")
    if route == "git":  # it builds the same wheel
        assert "measure" in call(*script, "--help")
        return
    call(*script, "measure", "sim:gpt-5.1", "--runs", 2)
    call(*script, "run", "known")
    call(*script, "import", write_run(tmp_path / "logs", 0))
    for made in ("measure-sim-gpt-5.1/report.html", "known/cells.csv", "published/cells.csv"):
        assert (home / "data" / "processed" / made).is_file()
