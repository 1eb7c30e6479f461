"""A real small model behind a real inference server, through the ordinary path. Run it with `make test-local`."""

import shutil
import socket
import subprocess
import urllib.request
from contextlib import suppress

import pytest
from helpers import REPOSITORY, records, row, wait_until
from huggingface_hub import snapshot_download
from to_gguf import convert

import escape_room as er

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CACHE = REPOSITORY / ".local-model"


def llama_server():
    installed = CACHE / "llama" / "bin" / "llama-server"
    if found := shutil.which("llama-server") or shutil.which(installed):
        return found
    conda = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
    assert conda, "Put llama.cpp's llama-server on the PATH, or micromamba or conda to install it."
    channel = ["--override-channels", "-c", "conda-forge"]
    subprocess.run([conda, "create", "-qy", "-p", CACHE / "llama", *channel, "llama.cpp=*=cpu*"], check=True)
    return installed


def weights():
    target = CACHE / "smollm2.gguf"
    if not target.exists():
        snapshot_download(
            MODEL,
            local_dir=CACHE / "source",
            allow_patterns=["*config.json", "tokenizer.json", "model.safetensors"],
        )
        convert(CACHE / "source", CACHE / "draft.gguf")
        (CACHE / "draft.gguf").rename(target)
    return target


@pytest.fixture
def url(tmp_path):
    command = [
        llama_server(),
        "--model",
        weights(),
        "--alias",
        "smollm2",
        "--ctx-size",
        "16384",
        "--seed",
        "0",
    ]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def ready():
        assert server.poll() is None, (tmp_path / "log").read_text()
        with suppress(OSError):
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5).status == 200
        return False

    command += ["--host", "127.0.0.1", "--port", str(port)]
    with (tmp_path / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            wait_until(ready)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def test_a_memoryless_game(url):
    model = {"model": "smollm2", "base_url": url, "max_tokens": 24, "temperature": 0}
    results = er.run(er.Study(name="local", models=model, conditions="anchor", anchor_games=1))
    quality, calls = row(results.quality, "smollm2"), records("local", "call")
    verdict = row(results.effects, "smollm2", effect="scan start")["verdict"]
    print(
        f"\n{results}\n{len(calls)} calls; {quality['invalid']} of {quality['decisions']} decisions flagged; {verdict}"
    )
    assert results.complete and quality["decisions"] >= 3 and quality["served"] == "smollm2"
    assert all(call["input_tokens"] > 0 for call in calls) and any(call["text"].strip() for call in calls)
    assert not quality["valid"] and verdict == "not measurable"  # the model is too weak for the game
