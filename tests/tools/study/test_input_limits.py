"""Input past a limit of size or nesting is refused, with that limit, before it can take the machine's memory."""

import gzip
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cap is set as Linux does it")

UNDER_A_CAP = """
import resource, sys
from pathlib import Path
from escape_room.errors import EscapeRoomError
from escape_room.tools.published import importer
from escape_room.tools.study import files, puzzle_files

taken = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (taken + 300_000_000,) * 2)
readers = {".toml": files.find, ".zip": importer.import_logs, ".tgz": importer.import_logs}
for path in map(Path, sys.argv[1:]):
    try:
        print(path, str(readers.get(path.suffix, puzzle_files.read)(path)).splitlines()[0])
    except EscapeRoomError as error:
        print(path, *str(error).splitlines())
"""


def refusals(names):
    """What reading each file says, in a process that may take 300 MB more than it has when it has started."""
    done = subprocess.run(
        [sys.executable, "-c", UNDER_A_CAP, *names], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return dict(line.split(" ", 1) for line in done.stdout.splitlines())


def test_texts_past_a_limit_are_refused():
    deep = ".".join("a" * 20_000)
    texts = {
        "key.toml": f"{deep} = 1",
        "quoted.toml": "x = { " + " . ".join(['"a"'] * 20_000) + " = 1 }",
        "header.toml": f"[{deep}]\nb = 1",
        "asks.toml": 'models = "sim:truster"\n[asks]\n' + "".join(f'a{n} = "Why?"\n' for n in range(50_000)),
        "schedules.toml": 'models = "sim:truster"\n[schedules]\n'
        + "".join(f"a{n} = 1\n" for n in range(9000)),
        "lists.toml": "models = " + "[" * 2000 + "]" * 2000,
        "many.json": "[" + "[]," * 6_000_000 + "[]]",
        "deep.json": "[" * 200_000 + "]" * 200_000,
        "deep.jsonl": '{"question": "a", "answer": 1}\n' + "[" * 200_000,
        "rows.jsonl": "{}\n" * 6_000_000,
        "large.csv": "question,answer\n" + " " * 20_000_000,
    }
    for name, text in texts.items():
        Path(name).write_text(text)
    said = refusals(texts)
    assert [name for name in texts if "the limit of" not in said[name]] == [], said


@pytest.mark.slow
def test_archives_past_a_limit_are_refused():
    archives = {
        "large.zip": [b" " * 6_000_000],
        "many.zip": [b" " * 4_000_000] * 26,
        "deep.zip": [b"[" * 200_000],
    }
    for name, contents in archives.items():
        with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for number, content in enumerate(contents):
                archive.writestr(f"{number}/experiment_settings.json", content)
    with zipfile.ZipFile("other.zip", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a/game_1.json", "{}")
    zeros = gzip.compress(bytes(10_000_000)) * 300
    members = {
        "log.tgz": ("a/game_1.json", tarfile.REGTYPE),
        "name.tgz": ("a", tarfile.GNUTYPE_LONGNAME),
        "header.tgz": ("a", tarfile.XHDTYPE),
        "video.tgz": ("a/film.mp4", tarfile.REGTYPE),
    }
    for name, (inside, kind) in members.items():
        member = tarfile.TarInfo(inside)
        member.type = kind
        member.size = 3_000_000_000
        Path(name).write_bytes(gzip.compress(member.tobuf()) + zeros)

    said = refusals([*archives, *members, "other.zip"])
    assert "not packed by Deflate" in said.pop("other.zip")
    assert [name for name in said if "the limit of" not in said[name]] == [], said
