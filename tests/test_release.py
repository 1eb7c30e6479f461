"""What commit 8532795 released keeps working: its notebooks, and what it stored.

The files in release-1/ never change. `workspace.tar.xz` is a folder in which that commit played five studies,
the live ones against tests/loopback.py. In it, @HOME@ and @HOST@ stand for the folder and that server.
"""

import io
import tarfile

import pandas as pd
import pytest
from helpers import REPOSITORY, journals, papermill, records

import escape_room as er
from escape_room.store import workspace

RELEASE = REPOSITORY / "tests" / "release-1"
NOTEBOOKS = sorted((RELEASE / "notebooks").glob("*.ipynb"))
TABLES = ("cells", "deltas", "scores", "drivers", "quality", "effects", "regret", "seats", "curves", "runs")


@pytest.fixture
def server(serve, home):
    """Unpack the stored folder, and start the server that it was played against."""
    started = serve()
    with tarfile.open(RELEASE / "workspace.tar.xz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            text = archive.extractfile(member).read().decode()
            text = text.replace("@HOME@", str(home)).replace("@HOST@", started.url.removeprefix("http://"))
            workspace.write(home / member.name, text)
    return started


def stored_tables(study):
    return {name: (workspace.processed(study) / f"{name}.csv").read_text() for name in TABLES}


def assert_same_numbers(before, after, shared_anchors=False):
    """Two results were corrected: two effects lacked their control, and a shared anchor was counted twice."""
    for name in TABLES:
        old, new = (pd.read_csv(io.StringIO(tables[name])) for tables in (before, after))
        if name == "effects":
            kept = set(old.effect) - {"breakage", "recovery"}
            kept -= {"scan start", "scan end"} if shared_anchors else set()
            old, new = (table[table.effect.isin(kept)].reset_index(drop=True) for table in (old, new))
        if name == "runs":
            old = old.drop_duplicates("run", ignore_index=True)
        if name == "quality":
            old.loc[
                old.model.str.contains("memory=full") & (old.condition == "anchor"), ["decisions", "answers"]
            ] = 0
        assert set(old) <= set(new), name
        numbers = old.select_dtypes(["number", "bool"]).dropna(axis=1, how="all").columns
        pd.testing.assert_frame_equal(old[numbers], new[numbers], obj=name)


@pytest.mark.parametrize("study", ["finished", "swept", "own", "measure-gpt-5.1"])
def test_a_finished_study_opens_by_name_with_the_same_numbers_and_plays_nothing(server, study):
    played, before = journals(study), stored_tables(study)
    assert er.run(study).complete
    assert journals(study) == played and server.count == 0
    assert_same_numbers(before, stored_tables(study), shared_anchors=study == "swept")


@pytest.mark.parametrize("study", ["finished", "swept", "own"])
def test_its_study_file_still_names_the_same_runs(server, study):
    played = journals(study)
    assert er.run(f"{study}.toml").complete and journals(study) == played


def test_measure_finds_its_folder_again(server):
    report = er.measure("openai:gpt-5.1", runs=1, anchor_games=2)
    assert report.results.complete and report.path.parent.name == "measure-gpt-5.1" and server.count == 0


def test_a_half_finished_live_study_goes_on_without_repeating_a_call(server):
    before, played = stored_tables("half"), journals("half")
    assert not er.run("half", budget=0).complete and server.count == 0
    assert_same_numbers(before, stored_tables("half"))

    assert er.run("half.toml", budget=100).complete
    assert server.count == 26  # what the release itself needed to finish it
    assert len(records("half", "call")) == 34 + 26
    assert all(journals("half")[name].startswith(content) for name, content in played.items())


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_copied_notebook_still_runs(server, path):
    done = papermill(path, "-p", "study", "finished.toml")
    assert done.returncode == 0, done.stderr
    assert list(workspace.figures("finished").glob("*.png"))


def test_all_seven_are_pinned():
    assert len(NOTEBOOKS) == 7
