"""A loopback server that speaks the OpenAI, Anthropic and Gemini APIs, plays the game, and injects faults.

Its move is a function of the prompt alone, so a resumed study must equal an unbroken one.
To try the package by hand: `python tests/loopback.py 8000`, then `--base-url http://127.0.0.1:8000/v1`.
"""

import argparse
import asyncio
import json
import operator
import random
import re
import threading
import zlib
from dataclasses import dataclass, field

from aiohttp import web

OPERATORS = {"+": operator.add, "-": operator.sub, "×": operator.mul, "÷": operator.floordiv}
STOPS = {
    "openai": {"end": "stop", "length": "length", "refused": "content_filter"},
    "anthropic": {"end": "end_turn", "length": "max_tokens", "refused": "refusal"},
    "gemini": {"end": "STOP", "length": "MAX_TOKENS", "refused": "SAFETY"},
}


@dataclass
class Call:
    api: str
    model: str
    prompt: str
    body: dict
    headers: dict
    number: int
    time: float
    path: str = ""

    @property
    def deciding(self):
        return "YOUR OPTIONS" in self.prompt


@dataclass
class Say:
    text: str | None
    stop: str = "end"
    served: str | None = None
    tokens: int | None = None  # of the prompt, as the server reports them
    thinking: str | None = None


@dataclass
class Fail:
    status: int
    body: object = None
    headers: dict = field(default_factory=dict)


DROP, HANG = "drop", "hang"
PASSING_FAULTS = [Fail(429, headers={"retry-after": "0"}), Fail(500), Fail(529), Fail(200, "<html>"), DROP]


def play(prompt):
    if sum_ := re.match(r"What is (\d+) (.) (\d+)\?", prompt):
        return str(OPERATORS[sum_[2]](int(sum_[1]), int(sum_[3])))
    if "YOUR OPTIONS" not in prompt:
        return "My note: nothing to add."
    rng = random.Random(zlib.crc32(prompt.encode()))
    slots = re.findall(r"^(Q\d): (.*)$", prompt, re.M)
    unchecked = [slot for slot, labels in slots if len(labels) == 4]
    wary = 0.85 if "ended after round" not in prompt else 0.6 if "conflicted" in prompt else 0.35
    if unchecked and "cannot afford" not in prompt and rng.random() < wary * len(unchecked) / 4:
        action = f"Verify: {rng.choice(unchecked)}"
    else:
        action = "Volunteer: " + ", ".join(labels.split(", ")[-1] for _, labels in slots)
    return f"DECISION: {action}\nREASONING: " + "This seems best, given what I know. " * 18


def _body(call, say):
    stop, served, tokens = (
        STOPS[call.api].get(say.stop, say.stop),
        say.served or call.model,
        len(call.prompt) // 4 if say.tokens is None else say.tokens,
    )
    if call.api == "openai":
        usage = {
            "prompt_tokens": tokens,
            "completion_tokens": 50,
            "prompt_tokens_details": {"cached_tokens": 2},
        }
        choice = {"index": 0, "message": {"role": "assistant", "content": say.text}, "finish_reason": stop}
        if say.thinking:
            choice["message"]["reasoning"] = say.thinking
        return {
            "id": "1",
            "object": "chat.completion",
            "created": 0,
            "model": served,
            "choices": [choice],
            "usage": usage,
        }
    if call.api == "anthropic":
        content = [{"type": "thinking", "thinking": say.thinking or "DECISION: Pass", "signature": ""}]
        content += [{"type": "text", "text": say.text}] * (say.text is not None)
        usage = {"input_tokens": tokens - 2, "cache_read_input_tokens": 2, "output_tokens": 50}
        return {
            "id": "1",
            "type": "message",
            "role": "assistant",
            "model": served,
            "content": content,
            "stop_reason": stop,
            "usage": usage,
        }
    usage = {
        "promptTokenCount": tokens,
        "cachedContentTokenCount": 2,
        "candidatesTokenCount": 20,
        "thoughtsTokenCount": 30,
        "totalTokenCount": tokens + 50,
    }
    parts = [{"text": say.text}] * (say.text is not None)
    if say.thinking:
        parts.insert(0, {"text": say.thinking, "thought": True})
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": stop}
    return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": served}


class Server:
    """`script(call)` may return a Say, a Fail, DROP or HANG. `None` plays on."""

    def __init__(self, script=None, delay=0.0, port=0, keep=True):
        self.script, self.delay, self.port, self.keep = script, delay, port, keep
        self.calls, self.count, self.answered, self.busy, self.most_busy = [], 0, 0, 0, 0

    async def _handle(self, request):
        body = json.loads(await request.read())
        if gemini := re.fullmatch(r"/v1(?:beta)?/models/(.+):generateContent", request.path):
            api, model, prompt = "gemini", gemini[1], body["contents"][0]["parts"][0]["text"]
        elif api := {"/v1/chat/completions": "openai", "/v1/messages": "anthropic"}.get(request.path):
            model, prompt = body["model"], body["messages"][0]["content"]
        else:
            return web.Response(status=404, text=f"no such path: {request.path}")
        self.count += 1
        headers = {name.lower(): value for name, value in request.headers.items()}
        call = Call(api, model, prompt, body, headers, self.count, self.loop.time(), request.path)
        if self.keep:
            self.calls.append(call)
        outcome = (self.script and self.script(call)) or Say(play(prompt))
        if outcome in (DROP, HANG):
            await asyncio.sleep(60 * (outcome == HANG))
            request.transport.abort()
            return web.Response()
        if isinstance(outcome, Fail):
            error = outcome.body or {
                "error": {"code": outcome.status, "message": "injected", "type": "error"}
            }
            text = error if isinstance(error, str) else json.dumps(error)
            return web.Response(
                status=outcome.status, text=text, headers=outcome.headers, content_type="application/json"
            )
        self.busy += 1
        self.most_busy = max(self.most_busy, self.busy)
        try:
            await asyncio.sleep(self.delay)
        finally:
            self.busy -= 1
        self.answered += 1
        return web.json_response(_body(call, outcome))

    async def _start(self):
        self.runner = web.ServerRunner(
            web.Server(self._handle, handler_cancellation=True, access_log=None), shutdown_timeout=0.1
        )
        await self.runner.setup()
        await web.TCPSite(self.runner, "127.0.0.1", self.port, backlog=4096).start()
        self.url = f"http://127.0.0.1:{self.runner.addresses[0][1]}"

    def __enter__(self):
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self.loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self.runner.cleanup(), self.loop).result()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()


def environment(url):
    """The SDKs' own variables, all pointing at a loopback server."""
    urls = {"OPENAI_BASE_URL": f"{url}/v1", "ANTHROPIC_BASE_URL": url, "GOOGLE_GEMINI_BASE_URL": url}
    return urls | {
        f"{name}_API_KEY": f"secret-{name.lower()}-key" for name in ("OPENAI", "ANTHROPIC", "GEMINI")
    }


def flaky(rate):
    rng = random.Random(0)
    return lambda call: rng.choice(PASSING_FAULTS) if rng.random() < rate else None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("port", type=int)
    parser.add_argument("--delay", type=float, default=0, help="seconds per call")
    parser.add_argument("--faults", type=float, default=0, help="the share of calls that get a passing fault")
    given = parser.parse_args()
    with Server(flaky(given.faults), given.delay, given.port, keep=False) as server:
        print(server.url, flush=True)
        server.thread.join()
