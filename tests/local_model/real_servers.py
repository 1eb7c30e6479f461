"""SmolLM2-135M behind llama.cpp or Ollama, on loopback. All that they need is kept in .local-model/."""

import os
import shutil
import signal
import socket
import subprocess
import urllib.request
from contextlib import contextmanager, suppress

from helpers import REPOSITORY, wait_until
from huggingface_hub import snapshot_download
from to_gguf import convert

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NAME = "smollm2"
CACHE = REPOSITORY / ".local-model"
THREADS = 1  # more of them spin, and are far slower, on a machine that has other work
# Ollama's tests are of its context. The model only continues a run of passes, since it may lose the form by itself.
MODELFILE = '''\
FROM {weights}
TEMPLATE """<|im_start|>user
{{{{ .Prompt }}}}<|im_end|>
<|im_start|>assistant
DECISION: Pass
DECISION: Pass
DECISION: Pass
DECISION: Pass
DECISION: Pass
"""
PARAMETER repeat_penalty 1
PARAMETER stop <|im_end|>
PARAMETER stop """\n"""
PARAMETER num_thread {threads}
'''


def program(name, package):
    """The program on the PATH, or else conda-forge's build of it for the CPU."""
    installed = CACHE / package / "bin" / name
    if found := shutil.which(name) or shutil.which(installed):
        return found
    conda = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
    assert conda, f"Put {name} on the PATH, or micromamba or conda to install it."
    channel = ["--override-channels", "-c", "conda-forge"]
    subprocess.run([conda, "create", "-qy", "-p", CACHE / package, *channel, f"{package}=*=cpu*"], check=True)
    return installed


def weights():
    target = CACHE / f"{NAME}.gguf"
    if not target.exists():
        snapshot_download(
            MODEL,
            local_dir=CACHE / "source",
            allow_patterns=["*config.json", "tokenizer.json", "model.safetensors"],
        )
        convert(CACHE / "source", CACHE / "draft.gguf")
        (CACHE / "draft.gguf").rename(target)
    return target


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def running(command, health_url, log, environment=None):
    """The server has a process group of its own, so that the processes which it starts end with it."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ready():
        assert server.poll() is None, log.read_text()
        with suppress(OSError), direct.open(health_url, timeout=5):
            return True
        return False

    with (
        log.open("w") as file,
        subprocess.Popen(command, stdout=file, stderr=file, env=environment, process_group=0) as server,
    ):
        try:
            wait_until(ready)
            yield
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


@contextmanager
def llama_cpp(context, log, *options):
    port = free_port()
    command = [program("llama-server", "llama.cpp"), "--model", weights(), "--alias", NAME, "--seed", "0"]
    command += ["--ctx-size", str(context), "--threads", str(THREADS), "--parallel", "1", *options]
    # conda-forge's build converts 16-bit floats in software, which more than doubles the time of a token.
    command += ["--flash-attn", "off", "--cache-type-k", "f32", "--cache-type-v", "f32"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    with running(command, f"http://127.0.0.1:{port}/health", log):
        yield f"http://127.0.0.1:{port}/v1"


@contextmanager
def ollama(context, log):
    executable, host, home = program("ollama", "ollama"), f"127.0.0.1:{free_port()}", CACHE / "ollama-home"
    home.mkdir(parents=True, exist_ok=True)
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "OLLAMA_MODELS": str(home / "models"),
        "OLLAMA_HOST": host,
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_CONTEXT_LENGTH": str(context),
    }
    modelfile = CACHE / "Modelfile"
    modelfile.write_text(MODELFILE.format(weights=f"./{weights().name}", threads=THREADS))
    with running([executable, "serve"], f"http://{host}/api/version", log, environment):
        create = [executable, "create", NAME, "--file", modelfile]
        made = subprocess.run(create, env=environment, capture_output=True, text=True)
        assert made.returncode == 0, made.stderr
        yield f"http://{host}/v1"
