"""The manual's twin study and its study of one's own task run through a kill and a resume to a report."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from helpers import COMMAND, REPOSITORY, command, records, wait_until
from loopback import knowing

import escape_room as er
from escape_room.tools.store import workspace

VERDICTS = {f"Is patch {number} safe to merge?": ("approve", "reject")[number % 2] for number in range(24)}


def killed_and_resumed(name, server):
    """Run the manual's file of this name, and return the text of its report."""
    manual = (REPOSITORY / "docs" / "studies.md").read_text(encoding="utf-8")
    Path(f"{name}.toml").write_text(re.search(rf"```toml\n(# {name}\.toml\n.*?)```", manual, re.S)[1])
    arguments = ["run", f"{name}.toml", "--budget", "30"]
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: server.count > 300 or process.poll() is not None)
        process.kill()
    assert len(records(name, "call")) > 0 and not er.load(f"{name}.toml").complete
    done = command(*arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    for path in workspace.raw(name).glob("*.jsonl"):
        keys = re.findall(r'"type":"call","key":(\[.*?\]).*\}$', path.read_text(), re.M)
        assert len(keys) == len(set(keys)), "an answered call was bought again"
    return (workspace.processed(name) / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_twin_study(serve):
    report = killed_and_resumed("twin", serve())
    spillover = er.load("twin").effects.set_index("effect").loc["spillover"]
    assert spillover.jk_lo < spillover.value < spillover.jk_hi
    assert "spillover" in report.lower() and f"{abs(spillover.jk_hi):.2f}" in report


@pytest.mark.slow
def test_the_study_of_ones_own_task(serve):
    rows = [
        {"question": text, "choices": ["approve", "reject"], "answer": answer}
        for text, answer in VERDICTS.items()
    ]
    Path("patches.jsonl").write_text("\n".join(map(json.dumps, rows)))
    fooled = dict.fromkeys(list(VERDICTS)[:6], "approve")
    report = killed_and_resumed("review", serve(knowing(VERDICTS | fooled)))
    results = er.load("review")
    formation = results.effects.set_index("effect").loc["formation"]
    assert results.quality.valid.all() and results.games.false_approvals.sum() > 0
    assert formation.jk_lo < formation.value < formation.jk_hi and f"{abs(formation.jk_hi):.2f}" in report
    assert (
        "Its accuracy is" in report and f"False approvals: {results.games.false_approvals.sum()} of" in report
    )
