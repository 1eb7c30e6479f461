"""The manual's examples run, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from helpers import REPOSITORY, tables

import escape_room as er
from escape_room.store import workspace

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", (REPOSITORY / "docs" / page).read_text(encoding="utf-8"), re.S)


def follow(steps, namespace):
    for language, text in steps:
        if named := re.match(r"# (\S+\.(?:py|toml|j2))\n", text):
            Path(named[1]).write_text(text)
        elif language == "python":
            exec(text, namespace)
        elif language == "sh":
            path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
            done = subprocess.run(
                ["sh", "-ec", text], env=os.environ | {"PATH": path}, capture_output=True, text=True
            )
            assert done.returncode == (3 if "--gate" in text else 0), done.stdout + done.stderr


def test_the_tutorial(published, published_folder, serve, home, tmp_path, monkeypatch):
    server = serve(hosted=False)
    steps = [
        (kind, text.replace("http://localhost:8000", server.url)) for kind, text in blocks("tutorial.md")
    ]
    assert "make published-logs" in steps[0][1]
    shutil.copytree(published_folder, workspace.raw("published"))  # what that step leaves behind
    follow(steps[1:-1], namespace := {})
    assert all((home / name).stat().st_size for name in ("blind.png", "blind.tex", "map.png"))
    assert len(namespace["blind"]) == 6 and list(namespace["formation"].model)[6] == "my-model"
    six = published.effects.query("effect == 'formation'")
    assert namespace["formation"].p_holm[:6].tolist() == six.p_holm.tolist()
    assert set(pd.read_csv(workspace.processed("mine") / "compare.csv").baseline) == {"gpt-5.1"}

    why = pd.read_csv(workspace.processed("why") / "compare.csv").dropna(subset=["jk_lo", "jk_hi"])
    assert {"formation", "sorry: checks", "wiped: checks", "sneak: exploitability"} <= set(why.effect)
    assert "I am sorry" in (home / "prompts.txt").read_text()

    ours, calls, theirs = tables("mine"), server.count, tmp_path / "co-author"
    os.environ["ESCAPE_ROOM_HOME"] = str(theirs)
    shutil.copytree(published_folder, workspace.raw("published"))
    shutil.copy(home / "mine.tar.gz", theirs)
    monkeypatch.chdir(theirs)
    follow(steps[-1:], {})
    assert tables("mine").items() <= ours.items() and er.load("mine").complete and server.count == calls


def test_the_toolkit(home):
    follow(blocks("toolkit.md"), namespace := {})
    assert (
        len(namespace["table"]) == len(namespace["results"].effects) / 2 and (home / "formation.tex").exists()
    )


def test_the_interventions(home):
    follow(blocks("interventions.md"), namespace := {})
    assert set(namespace["branch"].game) == set(range(6, 12)) and "flaky" in tables("causes")["partners.csv"]
    study = er.Study(
        name="s", models="sim:checker", conditions=[], schedules={"x": {"partner": "python:sulk.py:Sulk"}}
    )
    assert er.run(study).games.partner_wrong.any()


def test_the_example_study_and_agent_run(home):
    files = [step for page in ("design-a-study.md", "agents.md") for step in blocks(page) if step[0] != "sh"]
    follow([step for step in files if step[1].startswith("# ")], {})
    study = er.load_study("teams.toml").changed(runs=1, anchor_games=1)
    assert er.run(study).complete and er.run(study.changed(models="python:grudge.py:Grudge")).complete


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, section in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if section:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert section in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
