import functools
import shutil
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from author_logs import write_run
from helpers import journals, row

import escape_room as er
from escape_room.records import digest
from escape_room.tools.cli import main
from escape_room.tools.published import importer


@pytest.fixture
def logs(tmp_path):
    for minute in range(3):
        write_run(tmp_path / "repo" / "code" / "results" / f"recovery_{minute}", minute)
    return tmp_path / "repo"


def test_names_do_not_matter_and_importing_twice_adds_nothing(logs, tmp_path):
    assert er.import_logs(logs).added == 3
    before = journals("published")
    (logs / "code").rename(logs / "other nâme")
    for form in ("zip", "gztar"):
        again = er.import_logs(shutil.make_archive(tmp_path / "logs", form, logs))
        assert (again.added, again.present) == (0, 3)
    assert journals("published") == before
    cells = er.load("published").cells
    assert (row(cells, "made-up", "smooth")["volume"], row(cells, "made-up", "anchor")["basis"]) == (
        1,
        "first games",
    )


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.unlink(), "has 1 game files"),
        (lambda path: path.write_text(path.read_text()[:-9]), "cut off"),
        (lambda path: path.write_text(path.read_text().replace('"coins": 3', '"coins": 4')), "impossible"),
        (lambda path: path.write_text("[]"), "lacks a field"),
    ],
)
def test_a_damaged_run_is_named_and_the_others_are_imported(logs, capsys, damage, cause):
    damage(logs / "code" / "results" / "recovery_1" / "game_1_2.json")
    assert main(["import", str(logs)]) == 1
    said = capsys.readouterr().out
    assert "recovery_1" in said and cause in said
    assert len(journals("published")) == 2


@pytest.fixture
def archives(logs, tmp_path):
    """The two commits' archives on a loopback server, the digest of their runs, and the second file."""
    er.import_logs(logs, "reference")
    expected = digest(sorted(name.removesuffix(".jsonl") for name in journals("reference")))
    write_run(logs / "elsewhere", 9)
    made = [
        shutil.make_archive(tmp_path / "site" / commit, "gztar", tmp_path, "repo")
        for commit in importer.COMMITS
    ]
    with HTTPServer(
        ("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    ) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{site.server_port}", expected, tmp_path / made[-1]
        site.shutdown()


def test_a_download_takes_only_the_logs(archives):
    assert importer.download("published", *archives[:2]).added == 3


@pytest.mark.parametrize("mishap", ["missing", "partial", "altered"])
def test_a_failed_download_leaves_nothing_and_says_what_to_do(archives, home, mishap):
    url, expected, file = archives
    if mishap == "missing":
        file.unlink()
    elif mishap == "partial":
        file.write_bytes(file.read_bytes()[:300])
    with pytest.raises(er.EscapeRoomError, match=r"Nothing was imported.*make published-logs FROM="):
        importer.download("published", url, "another digest" if mishap == "altered" else expected)
    assert not (home / "data" / "raw" / "published").exists()
