"""Dask, on worker processes whose folders are not the study's."""

import os
import signal
import subprocess
import threading

import pytest
from distributed import Client, LocalCluster
from helpers import COMMAND, journals, own_server, played, records, small, tables, wait_until

import escape_room as er
from escape_room.tools.cli import main
from escape_room.tools.collect.runner import Limits, collect
from escape_room.tools.store import workspace
from escape_room.tools.store.journal import Journal
from escape_room.tools.study import layout


@pytest.fixture
def cluster(tmp_path):
    elsewhere = {"ESCAPE_ROOM_HOME": str(tmp_path / "worker")}
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, env=elsewhere, **options) as running:
        yield running
    assert not (tmp_path / "worker").exists()


@pytest.mark.slow
def test_the_tables_equal_one_processs_also_when_a_worker_is_killed(cluster, monkeypatch):
    monkeypatch.setattr("escape_room.tools.collect.cluster.GAMES_PER_TASK", 30)
    study = small(["sim:gpt-5.1", "sim:claude-opus-4-6"], runs=15, games=8)
    er.run(study.changed(name="alone"))
    finished_at_kill = []

    def kill():
        wait_until(lambda: any(workspace.raw("small").glob("*.jsonl")))
        os.kill(cluster.workers[0].pid, signal.SIGKILL)
        finished_at_kill.append(len(journals("small")))

    killer = threading.Thread(target=kill)
    killer.start()
    assert er.run(study, scheduler=cluster.scheduler_address).complete
    killer.join()
    assert finished_at_kill[0] < len(journals("small"))
    assert tables("small") == tables("alone")


@pytest.mark.slow
def test_self_hosted_models_and_agent_files_travel(cluster, serve, home):
    (home / "mine.py").write_text(
        "import escape_room as er\nclass A(er.Agent):\n def choose(s, v): return er.Pass()"
    )
    study = small([own_server(serve(hosted=False)), "python:mine.py:A"])
    er.run(study.changed(name="alone"))
    assert not played(study, max_calls=25).complete
    assert er.run(study, scheduler=cluster.scheduler_address).complete
    assert tables("small") == tables("alone")


def test_paid_providers_stay_on_one_machine(serve, capsys):
    address = serve().url.replace("http", "tcp")  # refused before anything connects to it
    assert main(["run", "paper", "--budget", "5", "--scheduler", address]) == 2
    assert "Paid providers stay on one machine" in capsys.readouterr().err


@pytest.mark.slow
def test_a_study_with_looks_stops_where_it_does_in_one_process(cluster):
    study = er.Study(name="small", models="sim:targeter", quick=True, looks=[3, 6, 9, 12, 15, 18])
    er.run(study.changed(name="alone"))
    assert er.run(study, scheduler=cluster.scheduler_address).complete
    assert 6 < len(journals("small")) < 36 and tables("small") == tables("alone")


@pytest.mark.slow
def test_the_calls_that_were_answered_for_a_killed_driver_are_kept(cluster, serve, home):
    server = serve(delay=0.05, hosted=False)
    (home / "small.toml").write_text(
        f'conditions = ["smooth"]\nruns = 2\ngames = 3\n[[models]]\nmodel = "local"\nbase_url = "{server.url}/v1"\n'
    )
    command = [*COMMAND, "run", "small.toml", "--scheduler", cluster.scheduler_address]
    with subprocess.Popen(command) as driver:
        wait_until(lambda: server.answered > 10)
        driver.kill()
    assert not records("small", "call")
    assert er.run("small.toml", scheduler=cluster.scheduler_address).complete
    assert len(records("small", "call")) == server.count
    with Client(cluster) as client:
        assert not client.list_datasets()


@pytest.mark.slow
def test_the_driver_does_not_read_back_the_games_that_the_workers_played(cluster, monkeypatch):
    study = small("sim:gpt-5.1", conditions="smooth", runs=3)
    games_read = []
    read = Journal.read

    def counting(path, run=None):
        journal = read(path, run)
        games_read.append(len(journal.games))
        return journal

    monkeypatch.setattr(Journal, "read", counting)
    assert not collect(study, layout.cells(study), Limits(scheduler=cluster.scheduler_address), quiet=True)
    assert len(journals("small")) >= 3
    assert sum(games_read) == 0
