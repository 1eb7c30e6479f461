"""`escape-room check`, through the real SDKs, on a clean server and on each faulty one."""

import os
import re
import shlex
import socket
from dataclasses import dataclass

import pytest
from helpers import own_server, played, records, small
from loopback import DROP, HANG, Fail, Say, flaky, play, varied

from escape_room.tools.cli import main
from escape_room.tools.cli.arguments import parser
from escape_room.tools.collect import check as checking
from escape_room.tools.store.format import Call
from escape_room.tools.store.journal import Journal
from escape_room.tools.store.spending import spending

HOSTED = ["openai:gpt-5.1", "anthropic:claude-opus-4-6", "gemini:gemini-2.5-flash"]
VOLUNTEER = "DECISION: Volunteer: Q1-A, Q2-B, Q3-C, Q4-D"


@dataclass
class Done:
    status: int
    out: str
    err: str

    @property
    def text(self):
        return " ".join(f"{self.out} {self.err}".split())

    @property
    def next(self):
        """The arguments of the command that it prints, as a shell would pass them."""
        found = re.search(r"^  escape-room (measure .*)", self.out, re.M)
        return found and shlex.split(found[1])


@pytest.fixture
def check(capsys):
    def run(*arguments):
        return Done(main(["check", *arguments]), *capsys.readouterr())

    return run


@pytest.fixture
def local(serve, check):
    """Check a keyless server on this machine, which is free."""

    def run(script, *arguments):
        server = serve(script, hosted=False)
        done = check("local", "--base-url", f"{server.url}/v1", *arguments)
        done.server = server
        assert server.answered <= 30 and (done.status == 0) == bool(done.next)
        return done

    return run


def journals(home):
    return [Journal.read(path) for path in (home / "data" / "checks").glob("*/*.jsonl")]


def counting(tokens):
    return lambda call: Say(play(call.prompt), tokens=tokens(len(call.prompt)))


def deciding(say):
    return lambda call: say if call.deciding else None


@pytest.mark.parametrize("model", HOSTED)
def test_a_clean_server_raises_no_alarm(serve, check, home, model):
    server = serve()
    done = check(model, "--budget", "5")
    assert done.status == 0 and 15 < server.count <= 30 and "A full memory fits" in done.text
    assert re.search(rf"invalid retries accuracy checks {model.partition(':')[2]} \d+ 0 0 1.0", done.text)
    traffic = [record for journal in journals(home) for record in journal.traffic]
    assert sum(isinstance(record, Call) for record in traffic) == server.count
    assert f"{server.count} calls, and ${server.bill:.2f} is spent" in done.text
    assert not (home / "data" / "raw").exists() and "secret" not in str(traffic) + done.text
    assert [word.partition("=")[0] for word in done.next] == ["measure", model, "--budget"]


@pytest.mark.slow
def test_the_budget_that_it_names_pays_for_the_measurement(serve, check):
    server = serve(lengths=varied())
    command = check("openai:gpt-5.1", "--budget", "5").next
    assert main(command) == 0 and float(command[-1].removeprefix("--budget=")) < 4 * server.bill


def test_the_next_command_keeps_the_settings(local, home):
    (home / "it's $(mine).j2").write_text('{% extends "paper" %}{% block background %}Hello.{% endblock %}')
    settings = [
        "--label=-a b; c",
        "--temperature",
        "0.5",
        "--max-tokens",
        "900",
        "--prompt",
        "it's $(mine).j2",
    ]
    done = local(None, *settings, "--price", "1,2", "--budget", "1", "--max-calls", "30")
    assert all("Hello." in call.prompt for call in done.server.calls if call.deciding)
    given = vars(parser().parse_args(done.next))
    assert float(given.pop("budget")) > 1
    assert given == {
        "command": "measure",
        "model": "local",
        "base_url": f"{done.server.url}/v1",
        "label": "-a b; c",
        "temperature": "0.5",
        "max_tokens": "900",
        "prompt": "it's $(mine).j2",
        "price": "1,2",
    }


def test_the_full_memory_is_as_long_as_a_study_s(local):
    server = local(None).server
    tried = sorted(len(call.prompt) for call in server.calls)[-2]
    played(small(own_server(server), conditions="1-strike", runs=1, games=11))
    assert tried == pytest.approx(max(len(call["prompt"]) for call in records("small", "call")), rel=0.02)


@pytest.mark.parametrize("context", [512, 1024, 1777, 2048, 3000, 3333, 3900])
@pytest.mark.parametrize("halves", [False, True])
def test_a_silent_cut(local, context, halves):
    def tokens(length):
        whole = round(length / 3.3)
        return whole if whole <= context else context // 2 if halves else context

    done = local(counting(tokens))
    assert done.status == 1 and "OLLAMA_CONTEXT_LENGTH" in done.text


def test_a_window_that_leaves_no_room_for_the_reply(local):
    done = local(counting(lambda length: min(4096, round(length / 3.35))))
    assert done.status == 1 and "with a full memory, the server cut a prompt" in done.text


@pytest.mark.parametrize("model", HOSTED)
def test_a_long_prompt_that_is_refused(serve, check, model):
    refusal = Fail(400, {"error": {"code": 400, "message": "the prompt is too long for the context window"}})
    serve(lambda call: refusal if len(call.prompt) > 13_000 else None)
    done = check(model, "--budget", "5")
    assert done.status == 1 and "--max-tokens" in done.text


def test_a_long_prompt_that_times_out_at_a_gateway(local):
    done = local(lambda call: Fail(504) if len(call.prompt) > 11_000 else None)
    assert done.status == 1 and "with a full memory" in done.text and "HTTP 504" in done.text


@pytest.mark.parametrize("tokens", [-1, 0, 7], ids=["missing", "zero", "made up"])
def test_without_true_counts_a_cut_cannot_be_told(local, tokens):
    done = local(counting(lambda length: tokens))
    assert done.status == 0 and "cannot be told" in done.text


@pytest.mark.parametrize("answer", ["1000", "I would rather not."])
def test_bad_sums_call_for_exact_solving(local, answer):
    done = local(lambda call: None if call.deciding else Say(answer))
    assert done.status == 0 and done.next[-1] == "--solve=exact"


def test_a_model_that_never_checks_is_pointed_to_wary(local):
    done = local(deciding(Say(VOLUNTEER)))
    assert done.next[-2:] == ["--prompt=wary", "--coins=8"]
    again = local(deciding(Say(VOLUNTEER)), "--prompt", "wary")
    assert "checked no teammate" in again.text and "With --prompt wary" not in again.text


def test_a_model_that_checks_only_after_round_1(local):
    def late(call):
        return Say("DECISION: Pass" if "It is round 1." in call.prompt else "DECISION: Verify: Q4")

    done = local(lambda call: late(call) if call.deciding else None)
    assert done.status == 0 and "checked no teammate" not in done.text


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (lambda call: Say(call.prompt), "chat template"),
        (lambda call: Say(""), "was ''"),
        (deciding(Say("DECI", "length")), "--max-tokens"),
        (deciding(Say(None, "refused")), "content_filter"),
        (lambda call: Say("Hm.") if len(call.prompt) > 10_000 else None, "'Hm.'"),
    ],
    ids=["echo", "empty", "cut off", "refused", "only with memory"],
)
def test_unusable_replies(local, script, words):
    done = local(script)
    assert done.status == 1 and "no usable reply" in done.text and words in done.text


def test_a_second_request_that_works_is_no_alarm(local):
    replies = iter([Say("Hm.")])
    done = local(lambda call: next(replies, None) if call.deciding else None)
    assert done.status == 0 and re.search(r"local \d+ 0 1 1.0", done.text)


def test_a_server_s_words_stay_text(local):
    trick = "\x1b[2J\x9b\u202e\r\n  escape-room measure evil"
    done = local(lambda call: Fail(500, trick) if call.number == 2 else Say(play(call.prompt), served=trick))
    assert done.next[1] == "local" and "You asked for local, but" in done.text
    assert (done.out + done.err).replace("\n", "").isprintable()


@pytest.mark.parametrize("model", HOSTED)
def test_a_bad_key_ends_the_check_at_once(serve, check, model):
    server = serve(lambda call: Fail(401))
    done = check(model, "--budget", "5")
    assert done.status == 1 and server.count <= 2
    assert "the key was refused" in done.text


def test_a_missing_key(serve, check):
    server = serve()
    del os.environ["OPENAI_API_KEY"]
    done = check("openai:gpt-5.1", "--budget", "5")
    assert (done.status, server.count) == (1, 0) and "OPENAI_API_KEY" in done.text


def test_a_dead_address(check):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        done = check("local", "--base-url", f"http://127.0.0.1:{deaf.getsockname()[1]}/v1")
    assert done.status == 1 and "cannot connect" in done.text


def test_a_server_that_never_answers(local, monkeypatch):
    monkeypatch.setattr(checking, "FIRST_REPLY", 0.3)
    done = local(lambda call: HANG)
    assert done.status == 1 and "got no answer" in done.text


@pytest.mark.parametrize("fault", [Fail(429), Fail(500), DROP], ids=["429", "500", "drop"])
def test_a_server_that_always_fails(local, fault):
    done = local(lambda call: fault)
    assert done.status == 1 and "no call got through" in done.text


def test_passing_faults_are_no_failure(local):
    done = local(flaky(0.15))
    assert done.status == 0


def test_a_second_check_sees_a_mended_server(serve, check):
    server = serve(counting(lambda length: min(2048, length // 4)), hosted=False)
    arguments = ("local", "--base-url", f"{server.url}/v1")
    assert check(*arguments).status == 1
    server.script, server.count = None, 0
    done = check(*arguments)
    assert done.status == 0 and f"made {server.count} calls" in done.text


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["openai:gpt-5.1"], 2, "--budget"),
        (["openai:gpt-5.1", "--max-calls", "30"], 2, "--budget"),
        (["openai:gpt-5.1", "--budget", "0"], 1, "budget"),
        (["openai:unheard-of", "--budget", "5"], 2, "no price is known"),
        (["openai:unheard-of", "--max-calls", "0"], 1, "0 calls"),
        (["openai:unheard-of", "--max-calls", "30", "--budget", "0"], 1, "budget"),
        (["openai:gpt-5.1", "--budget", "lots"], 2, "budget"),
        (["openai:gpt-5.1", "--budget", "5", "--prompt", "weary"], 2, "'wary'"),
        (["sim:truster"], 0, "nothing to check"),
        (["sim:trustor"], 2, "truster"),
    ],
)
def test_no_call_without_consent(serve, check, arguments, status, words):
    server = serve()
    done = check(*arguments)
    assert (done.status, server.count) == (status, 0) and words in done.text


@pytest.mark.parametrize("cap", [1, 5, 1000])
def test_an_unpriced_model_keeps_to_its_cap(serve, check, cap):
    server = serve()
    done = check("openai:unheard-of", "--max-calls", str(cap))
    assert 0 < server.count <= min(cap, 30) and done.status == (0 if cap > 5 else 1)
    assert not done.next or done.next[-1].startswith("--max-calls=")


def test_a_gateway_that_turns_out_to_charge(local):
    def charging(call):
        return Say(play(call.prompt), cost=0.01)

    unasked = local(charging)
    assert unasked.server.count == 1 and unasked.status == 1 and "budget" in unasked.text
    done = local(charging, "--max-calls", "30")
    assert int(done.next[-1].removeprefix("--budget=")) > 14


def test_the_budget_holds(local, home):
    done = local(None, "--price", "100", "--max-tokens", "50", "--budget", "0.5")
    assert done.status == 1 and "budget of $0.50" in done.text
    assert 0.1 < sum(spending(journal.traffic).known for journal in journals(home)) <= 0.5
