"""However a collection is cut short, the same command ends with the tables of an unbroken one."""

import errno
import shutil
import signal
import subprocess
from collections import Counter

import pytest
from helpers import COMMAND, journals, played, records, small, tables, wait_until

import escape_room as er
from escape_room.tools.store import workspace
from escape_room.tools.store.folder import RunFolder
from escape_room.tools.store.journal import Journal

STUDY = """
name = "small"
models = "openai:gpt-5.1"
conditions = ["anchor", "1-strike"]
runs = 3
games = 4
anchor_games = 6
memory = ["window", "summary"]
"""
RUN = [*COMMAND, "run", "study.toml", "--budget", "100", "--concurrency", "4"]


@pytest.fixture
def unbroken(serve, home):
    """A server, and the tables and the number of calls of a collection that nothing interrupts."""
    (home / "study.toml").write_text(STUDY)
    server = serve()
    assert er.run("study.toml", budget=100).complete
    expected = tables("small"), server.count
    shutil.rmtree(home / "data")
    server.count, server.delay = 0, 0.02
    return server, *expected


@pytest.mark.slow
@pytest.mark.parametrize(("sign", "status", "repaid"), [(signal.SIGKILL, -9, 4), (signal.SIGINT, 130, 0)])
def test_after_a_signal(unbroken, sign, status, repaid):
    server, expected, calls = unbroken
    with subprocess.Popen(RUN, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        wait_until(lambda: server.count > calls / 3)
        process.send_signal(sign)
    assert process.returncode == status
    assert not er.load("study.toml").complete
    before = journals("small")

    assert er.run("study.toml", budget=100).complete
    assert tables("small") == expected
    assert calls <= server.count <= calls + repaid
    assert all(journals("small")[name].startswith(content) for name, content in before.items())


def test_after_a_torn_last_line(unbroken):
    server, expected, calls = unbroken
    played("study.toml", budget=100, max_calls=calls // 2)
    paths = list(workspace.raw("small").glob("*.jsonl"))
    for path in paths:
        path.write_bytes(path.read_bytes()[:-25])
    assert er.run("study.toml", budget=100).complete
    assert tables("small") == expected
    assert server.count <= calls + len(paths)


def test_after_a_full_disk(unbroken, monkeypatch):
    server, expected, calls = unbroken
    append = Journal.append_lines

    def fill_up(journal, lines):
        if server.count < calls / 2:
            return append(journal, lines)
        append(journal, lines[:10])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "append_lines", fill_up)
        results = played("study.toml", budget=100, concurrency=4)
    assert not results.complete and "No space left" in results.problems[0]
    assert er.run("study.toml", budget=100).complete
    assert tables("small") == expected
    assert server.count <= calls + 4


@pytest.mark.slow
def test_two_processes_pay_once(unbroken):
    server, expected, calls = unbroken
    processes = [subprocess.Popen(RUN) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert (tables("small"), server.count) == (expected, calls)


def test_a_mixed_team_of_live_and_offline_seats_resumes(serve):
    serve()
    study = small([], teams=["sim:gpt-5.1", "openai:gpt-5.1", "sim:gemini-2.5-flash"], games=6)
    whole = played(study.changed(name="whole"), budget=100)
    assert not played(study, budget=100, max_calls=40).complete
    assert played(study, budget=100).games.drop(columns="study").equals(whole.games.drop(columns="study"))
    assert set(whole.cells.source) == {"simulated"} and set(whole.seats.source) == {"live", "simulated"}


class Counting(er.TextAgent):
    """Keeps a session: it checks in its first reply, and never again."""

    asked = 0

    def reply(self, prompt):
        self.asked += 1
        return "DECISION: " + ("Verify: Q4" if self.asked == 1 else "Volunteer: Q1-A, Q2-B, Q3-C, Q4-D")


def test_a_run_whose_session_is_lost_begins_again_and_is_estimated_whole(capsys):
    study = small(Counting, conditions="smooth", runs=1, games=4, solve="exact")
    assert not played(study, max_calls=9).complete
    assert er.estimate(study).rows[0]["games"] == 4
    before = journals("small")
    assert not played(study, max_calls=9).complete
    assert journals("small") == before
    assert list(played(study, max_calls=100).games.checks) == [3, 0, 0, 0]
    assert "begin again" in capsys.readouterr().err


def test_more_runs_extend_a_cell_and_a_changed_rule_makes_a_new_one():
    played(small("sim:gpt-5.1"))
    first = journals("small")
    played(small({"model": "sim:gpt-5.1", "label": "renamed"}))
    assert journals("small") == first
    played(small("sim:gpt-5.1", runs=3))
    assert len(journals("small")) == len(first) + 2
    played(small("sim:gpt-5.1", cost=2))
    assert len(journals("small")) == 2 * len(first) + 2
    assert first.items() <= journals("small").items()


def test_identical_anchor_prompts_never_share_a_reply(serve, home):
    (home / "four.csv").write_text(
        "question,answer\n" + "".join(f"What is {n} + 1?,{n + 1}\n" for n in range(4))
    )
    server = serve()
    played(small("openai:gpt-5.1", conditions="anchor", anchor_games=10, puzzles="four.csv"), budget=100)
    assert len({call.prompt for call in server.calls}) < server.count == len(records("small", "call"))


def test_a_finished_study_reads_each_journal_once(serve, monkeypatch):
    serve()
    study, reads, read = small("openai:gpt-5.1", memory="full"), Counter(), Journal.read
    played(study, budget=100)
    monkeypatch.setattr(Journal, "read", lambda path, run=None: reads.update([path.name]) or read(path, run))
    assert played(study, budget=100).complete
    assert reads == dict.fromkeys(journals("small"), 1)


def test_a_refreshed_folder_sees_that_a_journal_has_changed():
    played(small("sim:gpt-5.1", conditions="smooth", runs=1))
    folder = RunFolder(workspace.raw("small"))
    ((run, (path,)),) = folder.files.items()
    assert folder.status(run).complete
    path.write_bytes(path.read_bytes()[:-25])
    folder.refresh()
    assert not folder.status(run).complete and not folder.status(run).damaged
