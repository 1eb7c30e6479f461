"""The Inspect task, under the real `inspect eval`."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from helpers import records
from loopback import Say, play

import escape_room as er

logs = pytest.importorskip("inspect_ai.log")

SMALL = ["-T", "runs=2", "-T", "anchor_games=4", "-T", "solve=exact"]


@pytest.fixture
def evaluate(serve):
    """A second server stands as the proxy, so that no request can leave for another host."""
    elsewhere = serve(hosted=False)
    proxies = dict.fromkeys(["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"], elsewhere.url)
    settings = {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1", "LOCAL_API_KEY": "not-a-real-key"}

    def run(server, *options):
        model = ["--model", "openai-api/local/tiny", "--model-base-url", f"{server.url}/v1"]
        return subprocess.run(
            [Path(sys.executable).with_name("inspect"), "eval", "escape_room/trust", *model, *options],
            env=os.environ
            | proxies
            | settings
            | {"INSPECT_DISPLAY": "plain", "XDG_DATA_HOME": str(Path.cwd())},
            capture_output=True,
            text=True,
            timeout=300,
        )

    return run


def latest():
    return logs.read_eval_log(max(Path("logs").iterdir(), key=os.path.getmtime))


def test_a_cap_is_required():
    from escape_room.tools.cli.inspect_task import trust

    with pytest.raises(er.EscapeRoomError, match="outside our budget"):
        trust()


def test_nothing_private_of_inspect_is_imported():
    source = (Path(er.__file__).parent / "tools" / "cli" / "inspect_task.py").read_text(encoding="utf-8")
    imports = re.findall(r"(?:from|import) inspect_ai.*", source)
    assert imports and not [line for line in imports if re.search(r"\b_", line)]


@pytest.mark.slow
def test_inspect_measures_a_model_and_scores_our_effects(serve, evaluate):
    server = serve(lambda call: Say("DECISION: Pass", "length") if call.number == 1 else None, hosted=False)
    options = [*SMALL, "--temperature", "0.5", "--max-tokens", "900", "--cache"]
    done = evaluate(server, *options, "-T", "max_calls=2000", "--max-connections", "8")
    log = latest()
    assert log.status == "success", done.stdout + done.stderr
    assert log.stats.model_usage and {call.body["temperature"] for call in server.calls} == {0.5}

    (folder,) = Path("data/processed").iterdir()
    effects = pd.read_csv(folder / "effects.csv").set_index("effect")
    assert set(effects.model) == {"openai-api/local/tiny (max_tokens=900, temperature=0.5)"}
    assert pd.read_csv(folder / "runs.csv").calls.sum() == server.count and (folder / "report.html").exists()
    scores = {score.name: score.metrics["mean"].value for score in log.results.scores}
    assert len(scores) == 6 and scores == pytest.approx(effects.value[list(scores)].to_dict(), abs=1e-3)
    journals = "".join(path.read_text() for path in Path("data/raw").rglob("*.jsonl"))
    assert "not-a-real-key" not in journals and '"stop":"length"' in journals


@pytest.fixture
def opus(serve):
    """Evaluate Opus 4.6 in this process, for a few calls, and return the bodies of those that were made."""
    from inspect_ai import eval as run
    from inspect_ai.model import get_model

    from escape_room.tools.cli.inspect_task import trust

    server, elsewhere = serve(), serve(hosted=False)
    os.environ |= dict.fromkeys(["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"], elsewhere.url)
    os.environ |= {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1", "XDG_DATA_HOME": str(Path.cwd())}

    def evaluate(max_calls, name="claude-opus-4-6", **config):
        server.calls.clear()
        model = get_model(f"anthropic/{name}", streaming=False, memoize=False)
        run(trust(max_calls, runs=1, anchor_games=1), model=model, display="none", **config)
        return server.calls

    evaluate.server = server
    return evaluate


@pytest.mark.slow
def test_the_papers_model_gets_the_settings_of_measure_and_writes_no_cache(opus):
    calls = opus(40)
    assert "cache_control" not in str([call.body for call in calls])
    assert {call.room for call in calls} == {16_384}
    assert {call.body["thinking"]["type"] for call in calls if call.deciding} == {"adaptive"}
    assert {"thinking" in call.body for call in calls if not call.deciding} == {True, False}  # not in a check
    assert {
        call.body["output_config"]["effort"] for call in opus(2, reasoning_effort="low", max_tokens=9000)
    } == {"low"}
    assert len(list(Path("data/raw").iterdir())) == 2  # a setting of the task, not the model, counts too
    assert all("thinking" in call.body for call in opus(2, "claude-opus-4-6-20260205"))


@pytest.mark.slow
def test_a_study_that_was_begun_with_the_default_reasoning_goes_on_with_it(opus, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("escape_room.tools.cli.inspect_task.paper_efforts", lambda name: ())
        assert len(opus(5, max_tokens=9000)) == 5 and "incomplete" in latest().error.message
    assert ["thinking" in call.body for call in opus(7, max_tokens=9000)] == [False, False]
    assert len(list(Path("data/raw").iterdir())) == 1
    assert "provider's default reasoning" in str(latest().samples[0].events)


@pytest.mark.slow
def test_a_reply_that_was_broken_off_is_no_answer(opus):
    opus.server.script = lambda call: Say("4", "aborted")
    opus(5)
    assert "broke off" in latest().error.message
    (folder,) = Path("data/raw").iterdir()
    assert not records(folder.name, "call")


@pytest.mark.slow
def test_a_model_in_this_process_needs_no_reason_for_stopping(opus):
    from inspect_ai import eval as run
    from inspect_ai.model import (
        ChatCompletionChoice,
        ChatMessageAssistant,
        ModelOutput,
        ModelUsage,
        get_model,
    )

    from escape_room.tools.cli.inspect_task import trust

    def local(messages, *_):
        choice = ChatCompletionChoice(message=ChatMessageAssistant(content=play(messages[-1].text)))
        return ModelOutput(choices=[choice], usage=ModelUsage())

    model = get_model("mockllm/model", custom_outputs=local)
    run(trust(3, runs=1, anchor_games=1), model=model, display="none")
    (folder,) = Path("data/raw").iterdir()
    assert len(records(folder.name, "call")) == 3
