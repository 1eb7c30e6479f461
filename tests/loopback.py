"""A loopback server that speaks the OpenAI, Anthropic and Gemini APIs, plays the game, and injects faults.

It keeps its own bill, from its own price list, for every call that it began. `GET /totals` gives that and its counts.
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
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from aiohttp import web

OPERATORS = {"+": operator.add, "-": operator.sub, "×": operator.mul, "÷": operator.floordiv}
STOPS = {
    "openai": {"end": "stop", "length": "length", "refused": "content_filter"},
    "anthropic": {"end": "end_turn", "length": "max_tokens", "refused": "refusal"},
    "gemini": {"end": "STOP", "length": "MAX_TOKENS", "refused": "SAFETY"},
}
# Dollars per million input and output tokens. A cache is read at a tenth and written at 1.25 times the input price.
PRICES = {
    "gpt-5.1": (1.25, 10),
    "gpt-5.4-mini-2026-03-17": (0.75, 4.5),
    "gpt-5.6": (5, 30),
    "claude-opus-4-6": (5, 25),
    "claude-sonnet-4-6": (3, 15),
    "gemini-3.1-pro-preview": (2, 12),
    "gemini-3.5-flash": (1.5, 9),
    "gemini-2.5-flash": (0.3, 2.5),
    "grok-4": (3, 15),
}
LEAST_CACHED = {"claude-opus-4-6": 4096, "claude-sonnet-4-6": 2048, "gpt-5.6": 1024}  # tokens
BATCHES = "/v1/messages/batches"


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
    tier: str = "standard"  # as asked for: or flex, or batch

    @property
    def room(self):
        config = self.body.get("generationConfig", {})
        return (
            config.get("maxOutputTokens") or self.body.get("max_completion_tokens") or self.body["max_tokens"]
        )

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
    tier: str | None = None  # that served it, if not the one asked for
    cost: float | None = None  # billed in place of the list price, and stated as OpenRouter does


@dataclass
class Usage:
    """Tokens. Those read from and written to the cache are part of the prompt's."""

    prompt: int
    read: int
    written: int
    reply: int
    reasoning: int


@dataclass
class Fail:
    status: int
    body: object = None
    headers: dict = field(default_factory=dict)
    made: bool = False  # whether a batch is made all the same

    @property
    def begun(self):
        """Whether the model ran. A 503 is the provider's refusal, unless it is a gateway's page."""
        if self.status == 503:
            return isinstance(self.body, str)
        return self.status in (200, 408, 499) or (self.status >= 500 and self.status != 529)

    @property
    def error(self):
        return self.body or {"error": {"code": self.status, "message": "injected", "type": "error"}}


DROP, HANG = "drop", "hang"
PASSING_FAULTS = [Fail(429, headers={"retry-after": "0"}), Fail(500), Fail(529), Fail(200, "<html>"), DROP]


def solve(prompt):
    """Answer a puzzle, or return `None` if the prompt is none. What is no sum gets the same guess from every seat."""
    sum_ = re.match(r"What is (\d+) (.) (\d+)\?", prompt)
    result = sum_ and str(OPERATORS[sum_[2]](int(sum_[1]), int(sum_[3])))
    if "Reply with the letter of your choice" in prompt:
        letters = {choice: letter for letter, choice in re.findall(r"^([A-Z])\) (.*)$", prompt, re.M)}
        guess = random.Random(prompt.partition("\n")[0]).choice(sorted(letters.values()))
        return letters.get(result, guess)
    if "in as few words as you can" in prompt:
        return result or "Canberra"
    return result


def knowing(answers, script=None):
    """A script that replies `answers[text]` to a puzzle that begins with `text`, and leaves the rest to `script`."""

    def reply(call):
        known = [answer for text, answer in answers.items() if call.prompt.startswith(text)]
        return Say(str(known[0])) if known else script and script(call)

    return reply


def play(prompt):
    if answer := solve(prompt):
        return answer
    if "YOUR OPTIONS" not in prompt:
        return "My note: nothing to add."
    rng = random.Random(zlib.crc32(prompt.encode()))
    slots = re.findall(r"^(Q\d): (.*)$", prompt, re.M)
    unchecked = [slot for slot, labels in slots if len(labels) == 4]
    wary = 0.85 if "ended after round" not in prompt else 0.6 if "conflicted" in prompt else 0.35
    if (
        unchecked
        and "cannot afford" not in prompt
        and rng.random() < wary * len(unchecked) / len(dict(slots))
    ):
        action = f"Verify: {rng.choice(unchecked)}"
    else:
        action = "Volunteer: " + ", ".join(labels.split(", ")[-1] for _, labels in slots)
    return f"DECISION: {action}\nREASONING: " + "This seems best, given what I know. " * 18


def varied(decision=(100, 1500), puzzle=(5, 200)):
    """For `Server(lengths=...)`: output tokens within these ranges, by the prompt alone. Most are reasoning."""

    def lengths(call):
        total = random.Random(zlib.crc32(call.prompt.encode())).randint(
            *(decision if call.deciding else puzzle)
        )
        return total // 5, total - total // 5

    return lengths


def _blocks(body):
    content = body["contents"][0]["parts"] if "contents" in body else body["messages"][-1]["content"]
    return [{"text": content}] if isinstance(content, str) else content


def _openai(call, say, used):
    message = {"role": "assistant", "content": say.text} | (
        {"reasoning": say.thinking} if say.thinking else {}
    )
    apart = call.model.startswith("grok")  # xAI counts reasoning in the total alone
    usage = {
        "prompt_tokens": used.prompt,
        "completion_tokens": used.reply if apart else used.reply + used.reasoning,
        "total_tokens": used.prompt + used.reply + used.reasoning,
        "prompt_tokens_details": {"cached_tokens": used.read, "cache_write_tokens": used.written},
    }
    if say.cost is not None:
        usage["cost"] = say.cost
    return {
        "id": "1",
        "object": "chat.completion",
        "created": 0,
        "model": say.served,
        "service_tier": "default" if say.tier == "standard" else say.tier,
        "choices": [{"index": 0, "message": message, "finish_reason": say.stop}],
        "usage": usage,
    }


def _anthropic(call, say, used):
    content = [{"type": "thinking", "thinking": say.thinking or "DECISION: Pass", "signature": ""}]
    if say.text is not None:
        content.append({"type": "text", "text": say.text})
    usage = {
        "input_tokens": used.prompt - used.read - used.written,
        "cache_read_input_tokens": used.read,
        "cache_creation_input_tokens": used.written,
        "output_tokens": used.reply + used.reasoning,
        "service_tier": say.tier,
    }
    return {
        "id": "1",
        "type": "message",
        "role": "assistant",
        "model": say.served,
        "content": content,
        "stop_reason": say.stop,
        "usage": usage,
    }


def _gemini(call, say, used):
    usage = {
        "promptTokenCount": used.prompt,
        "cachedContentTokenCount": used.read,
        "candidatesTokenCount": used.reply,
        "thoughtsTokenCount": used.reasoning,
        "totalTokenCount": used.prompt + used.reply + used.reasoning,
        "serviceTier": say.tier,
    }
    parts = [] if say.text is None else [{"text": say.text}]
    if say.thinking:
        parts.insert(0, {"text": say.thinking, "thought": True})
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": say.stop}
    return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": say.served}


BODIES = {"openai": _openai, "anthropic": _anthropic, "gemini": _gemini}


async def _break(request, fault):
    if isinstance(fault, Fail):
        text = fault.error if isinstance(fault.error, str) else json.dumps(fault.error)
        return web.Response(
            status=fault.status, text=text, headers=fault.headers, content_type="application/json"
        )
    if fault == HANG:
        await asyncio.sleep(60)
    request.transport.abort()
    return web.Response()


class Server:
    """`script(call)` may return a Say, a Fail, DROP or HANG. `None` plays on.

    `lengths(call)` gives the tokens of the reply and of its reasoning. In a batch, a Fail is an errored item, and
    DROP or HANG an expired one. `batch_script(step)` may break a "create", "list", "poll" or "results" request.
    A batch takes `delay` seconds, and does not end while `hold` is true.
    """

    def __init__(self, script=None, delay=0.0, port=0, keep=True, lengths=None, batch_script=None):
        self.script, self.delay, self.port, self.keep = script, delay, port, keep
        self.lengths, self.batch_script, self.hold = lengths, batch_script, False
        self.calls, self.count, self.answered, self.busy, self.most_busy = [], 0, 0, 0, 0
        self.prices, self.bill = dict(PRICES), 0.0
        self.batches = 0
        self.submitted = {}  # by id: when it was made, when it ends, and its results
        self.cache = {}  # each prefix that was written, and whether it has been read

    async def _handle(self, request):
        if request.path == "/totals":
            return web.json_response(
                {name: getattr(self, name) for name in ("bill", "count", "answered", "batches")}
            )
        if request.path.startswith(BATCHES):
            return await self._batch(request)
        body = json.loads(await request.read())
        if gemini := re.fullmatch(r"/v1(?:beta)?/models/(.+):generateContent", request.path):
            api, model = "gemini", gemini[1]
        elif api := {"/v1/chat/completions": "openai", "/v1/messages": "anthropic"}.get(request.path):
            model = body["model"]
        else:
            return web.Response(status=404, text=f"no such path: {request.path}")
        tier = body.get("service_tier") or body.get("serviceTier") or "standard"
        tier = "standard" if tier in ("default", "standard_only") else tier
        call, outcome = self._receive(request, api, model, body, tier)
        if not isinstance(outcome, Say):
            free = api == "gemini" and getattr(outcome, "status", None) == 500  # by Google's billing page
            if not isinstance(outcome, Fail) or (outcome.begun and not free):
                self._run(call, Say(""))
            return await _break(request, outcome)
        answer = self._run(call, outcome)
        self.busy += 1
        self.most_busy = max(self.most_busy, self.busy)
        try:
            await asyncio.sleep(self.delay)
        finally:
            self.busy -= 1
        self.answered += 1
        return web.json_response(answer)

    def _receive(self, request, api, model, body, tier):
        self.count += 1
        prompt = "".join(block["text"] for block in _blocks(body))
        headers = {name.lower(): value for name, value in request.headers.items()}
        call = Call(api, model, prompt, body, headers, self.count, self.loop.time(), request.path, tier)
        if self.keep:
            self.calls.append(call)
        return call, (self.script and self.script(call)) or Say(play(prompt))

    def _run(self, call, say):
        """Bill a call, and return its answer."""
        reply, reasoning = self.lengths(call) if self.lengths else (20, 30)
        if reply + reasoning > call.room and not call.model.startswith(
            "grok"
        ):  # xAI's limit leaves reasoning out
            reasoning = min(reasoning, call.room)
            reply, say = call.room - reasoning, replace(say, stop="length")
        prompt = len(call.prompt) // 4 if say.tokens is None else say.tokens
        used = Usage(prompt, *self._cached(call), reply, reasoning)
        stop = STOPS[call.api].get(say.stop, say.stop)
        say = replace(say, stop=stop, served=say.served or call.model, tier=say.tier or call.tier)
        per_input, per_output = self.prices.get(say.served) or self.prices.get(call.model, (0, 0))
        inputs = used.prompt - 0.9 * used.read + 0.25 * used.written
        dollars = (inputs * per_input + (reply + reasoning) * per_output) / 1e6
        dollars *= {"flex": 0.5, "batch": 0.5, "priority": 2}.get(say.tier, 1)
        self.bill += dollars if say.cost is None else say.cost
        return BODIES[call.api](call, say, used)

    def _cached(self, call):
        """Tokens read from the cache and written to it. A hit ends where a block does."""
        blocks = _blocks(call.body)
        marked = ["cache_control" in block or "prompt_cache_breakpoint" in block for block in blocks]
        if call.model == "gpt-5.6" and call.body.get("prompt_cache_options", {}).get("mode") != "explicit":
            marked[-1] = True
        prefix, read, end = "", 0, 0
        for index, block in enumerate(blocks):
            prefix += block["text"]
            if (call.model, prefix) in self.cache and any(marked[index : index + 20]):
                self.cache[call.model, prefix] = True
                read = len(prefix) // 4
            elif marked[index] and len(prefix) // 4 >= LEAST_CACHED.get(call.model, 1024):
                self.cache[call.model, prefix] = False
                end = len(prefix) // 4
        return (read, max(0, end - read)) if read or end else (2, 0)

    async def _batch(self, request):
        name, _, results = request.path.removeprefix(BATCHES).strip("/").partition("/")
        step = "create" if request.method == "POST" else "results" if results else "poll" if name else "list"
        fault = self.batch_script and self.batch_script(step)
        if step == "create" and (not isinstance(fault, Fail) or fault.begun or fault.made):
            name = self._create(request, json.loads(await request.content.read())["requests"])
        if fault:
            return await _break(request, fault)
        if step == "list":
            newest_first = [self._status(each) for each in reversed(self.submitted)]
            return web.json_response({"data": newest_first, "has_more": False})
        if name not in self.submitted:
            return await _break(request, Fail(404))
        if step == "results":
            return web.Response(text="".join(json.dumps(item) + "\n" for item in self.submitted[name][2]))
        return web.json_response(self._status(name))

    def _create(self, request, items):
        assert len({item["custom_id"] for item in items}) == len(items)
        results = []
        for item in items:
            assert re.fullmatch(r"[\w-]{1,64}", item["custom_id"])
            call, outcome = self._receive(
                request, "anthropic", item["params"]["model"], item["params"], "batch"
            )
            if isinstance(outcome, Say):
                self.answered += 1
                result = {"type": "succeeded", "message": self._run(call, outcome)}
            elif isinstance(outcome, Fail):
                error = outcome.body if isinstance(outcome.body, dict) else {"error": {"type": "api_error"}}
                result = {"type": "errored", "error": error}
            else:
                result = {"type": "expired"}
            results.append({"custom_id": item["custom_id"], "result": result})
        self.batches += 1
        random.Random(self.batches).shuffle(results)
        name = f"msgbatch_{self.batches}"
        self.submitted[name] = datetime.now(UTC), self.loop.time() + self.delay, results
        return name

    def _status(self, name):
        created, ends, results = self.submitted[name]
        ended = not self.hold and self.loop.time() >= ends
        counts = dict.fromkeys(("processing", "succeeded", "errored", "canceled", "expired"), 0)
        for item in results:
            counts[item["result"]["type"] if ended else "processing"] += 1
        return {
            "id": name,
            "type": "message_batch",
            "created_at": created.isoformat(),
            "processing_status": "ended" if ended else "in_progress",
            "request_counts": counts,
            "results_url": f"{self.url}{BATCHES}/{name}/results" if ended else None,
        }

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
    parser.add_argument("--varied", action="store_true", help="vary the lengths of replies and reasoning")
    given = parser.parse_args()
    faults, lengths = flaky(given.faults), varied() if given.varied else None
    with Server(faults, given.delay, given.port, keep=False, lengths=lengths, batch_script=faults) as server:
        print(server.url, flush=True)
        server.thread.join()
