"""What a check's calls show, in words, and the command to run next."""

import math
import shlex
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from ..analysis.quality import LEAST_ACCURACY, MOST_FLAGGED
from ..api import QUICK
from ..collect import costs
from ..collect.check import Decision, Seen, dearest_call
from ..collect.prices import price
from ..collect.runner import CONCURRENCY
from ..collect.truncation import FAR_TOO_LOW, advice
from ..game import Verify
from ..pages.page import count
from ..prompts import DEFAULT, PROMPTS
from ..providers import PROVIDERS
from ..records import Flag
from ..store import workspace
from ..store.format import Call
from ..store.reading import squash
from ..study import layout
from ..study.description import Study

OK, NOTE, FAIL = "ok", "note", "FAIL"
QUOTED = 80  # characters of a reply
NOT_REACHED = "The check ended, or ran out of calls, before it could tell."
REMEDIES = {
    Flag.CUT_OFF: "Raise --max-tokens or the server's context, or lower --reasoning.",
    Flag.REFUSED: "Try another prompt or model.",
}


@dataclass(frozen=True)
class Finding:
    topic: str
    grade: str
    text: str
    options: Mapping[str, str] = field(default_factory=dict)  # that it adds to the next command

    def __str__(self) -> str:
        text = "".join(c if c.isprintable() else " " for c in self.text)  # a server's words stay text
        start = f"{self.grade:<5}{self.topic:<9}"
        return textwrap.fill(
            text,
            width=110,
            initial_indent=start,
            subsequent_indent=" " * len(start),
            break_on_hyphens=False,
            break_long_words=False,
        )


class Checkup:
    """`typed` holds the model and its settings as they stood on the command line."""

    def __init__(self, seen: Seen, typed: Mapping[str, Any]) -> None:
        self.seen, self.typed = seen, typed
        self.findings = [_server(seen)] if seen.log.answers or seen.cause else []
        if seen.log.answers:
            checking = _checking(seen, typed.get("prompt", DEFAULT))
            self.findings += [
                _served(seen),
                _replies(seen),
                _sums(seen),
                _window(seen),
                checking,
                _cost(seen),
            ]
        if seen.stopped and not seen.cause:
            self.findings.append(Finding("Limit", FAIL, f"The check ended early, since {seen.stopped}."))
        self.measurable = all(finding.grade != FAIL for finding in self.findings)

    def __str__(self) -> str:
        seen = self.seen
        spent = ""
        if seen.ledger.dollars:
            spent = f" and spent {'at most ' if seen.ledger.possible else ''}${seen.ledger.dollars:,.4f}"
        lines = [*map(str, self.findings), ""]
        lines.append(
            f"The check made {count(seen.log.sent, 'call')}{spent}: {workspace.shown(seen.log.path)}"
        )
        if self.measurable:
            lines.append(self._next())
        else:
            lines.append(
                f"{seen.model.title} is not ready to be measured. Mend what failed, and check again."
            )
        return "\n".join(lines)

    def _next(self) -> str:
        model, answers = self.seen.model, self.seen.log.answers
        options = dict(self.typed)
        for finding in self.findings:
            options.update(finding.options)
        keys = {"prompt": options.get("prompt", DEFAULT), "solve": options.get("solve", "model")}
        cells = layout.cells(Study(name="check", models=model, conditions=QUICK, **keys))
        (row,) = costs.estimate([run for cell in cells for run in cell.runs()], CONCURRENCY).rows
        fewest, most = float(row["calls_lo"] or 0), float(row["calls_hi"] or 0)
        hours = most * fmean(call.seconds for call in answers) / 3600
        text = f"The study makes {fewest:,.0f} to {most:,.0f} calls, or up to {hours:,.1f} hours of them in a row."
        # The estimate assumes a price and a length of replies, and this model's may be higher.
        if dollars := max(float(row["dollars_hi"] or 0), most * _dollars(answers) / len(answers)):
            text += f" It should cost at most ${dollars:,.2f}."
            options["budget"] = str(math.ceil(dollars + dearest_call(model, answers)))
        if price(model) is None:
            options["max_calls"] = str(math.ceil(most))
        return f"{text}\n{model.title} can be measured:\n\n  {_command(options)}"


def _command(options: Mapping[str, str]) -> str:
    words = ["escape-room", "measure", options["model"]]
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if name != "model":
            words += [f"{flag}={value}"] if value.startswith("-") else [flag, value]
    return shlex.join(words)


def _server(seen: Seen) -> Finding:
    model, log = seen.model, seen.log
    host = (model.host or PROVIDERS[model.provider].host) if model.hosted else model.title
    if seen.cause == "fault" or not log.answers:
        when = "on a prompt with a long memory" if seen.tried_window else "early"
        return Finding("Server", FAIL, f"The check of {host} stopped {when}: {seen.stopped}.")
    keyless = not model.hosted or (model.base_url and not model.key_env)
    text = f"{host} answers, and needs no key." if keyless else f"{host} answers, and the key works."
    if log.faults and not seen.stopped:
        text += f" {len(log.faults)} of {log.sent} calls failed, the last with: {log.faults[-1].error}"
        return Finding("Server", NOTE, text)
    return Finding("Server", OK, text)


def _served(seen: Seen) -> Finding:
    names = ", ".join(dict.fromkeys(repr(call.served[:QUOTED]) for call in seen.log.answers if call.served))
    if not names:
        return Finding("Model", NOTE, "The server does not say which model answers.")
    if any(call.rerouted for call in seen.log.answers):
        text = f"You asked for {seen.model.name!r}, but {names} answered. Make sure that you mean this model."
        return Finding("Model", NOTE, text)
    return Finding("Model", OK, f"{names} answered.")


def _replies(seen: Seen) -> Finding:
    decisions = seen.without_memory + seen.with_memory
    if not decisions:
        return Finding("Replies", FAIL, NOT_REACHED)
    lost = [decision for decision in decisions if decision.move.flag]
    text = f"{len(decisions) - len(lost)} of {count(len(decisions), 'decision')} could be read."
    if again := sum(len(decision.calls) > 1 for decision in decisions if not decision.move.flag):
        text += f" Of those, {again} had to be asked for again."
    if len(lost) <= MOST_FLAGGED * len(decisions):
        return Finding("Replies", OK, text)
    flag, call = lost[-1].move.flag, lost[-1].calls[-1]
    assert flag
    quoted = call.stop_reason if flag == Flag.REFUSED else call.text
    if len(quoted) > QUOTED:
        quoted = quoted[:QUOTED] + "..."
    remedy = REMEDIES.get(flag, "Check the server's chat template, or try another model.")
    text += f" A study needs {1 - MOST_FLAGGED:.0%}. The last was {flag}: {quoted!r}. {remedy}"
    return Finding("Replies", FAIL, text)


def _sums(seen: Seen) -> Finding:
    if not seen.sums:
        return Finding("Sums", FAIL, NOT_REACHED)
    wrong = [(puzzle, solved) for puzzle, solved in seen.sums if solved.answer != puzzle.answer]
    text = f"{len(seen.sums) - len(wrong)} of {len(seen.sums)} were right."
    if not wrong:
        text += (
            f" So few cannot show the {LEAST_ACCURACY:.0%} that a study needs, but the study counts them too."
        )
        return Finding("Sums", OK, text)
    puzzle, solved = wrong[-1]
    answer = f"no usable reply ({solved.flag})" if solved.flag else str(solved.answer)[:QUOTED]
    text += (
        f" {puzzle.text!r} got {answer}. Below {LEAST_ACCURACY:.0%} a study gives no verdict, so use "
        "--solve exact, which solves the puzzles without the model."
    )
    return Finding("Sums", NOTE, text, {"solve": "exact"})


def _window(seen: Seen) -> Finding:
    full, overfull = seen.full, seen.overfull
    if seen.cause == "context":
        return Finding("Window", FAIL, f"A full window does not fit: {seen.stopped}.")
    if not full and seen.stopped:
        return Finding("Window", FAIL, NOT_REACHED)
    if not full:
        return Finding(
            "Window", FAIL, f"A prompt with a full window got no answer: {seen.log.faults[-1].error}"
        )
    text = f"A prompt with a full window has {len(full.prompt):,} characters"
    counted = _counted_whole(full, seen.log.answers)
    if overfull and len(overfull.prompt) > 1.01 * len(full.prompt):
        # Two lengths with one count show a cut that is too slight for a study to notice.
        stuck = counted and overfull.input_tokens == full.input_tokens
        if overfull.prompt_cut or stuck:
            cut = advice(len(overfull.prompt), overfull.input_tokens)
            return Finding("Window", FAIL, f"{text}, and does not fit together with a reply: {cut}.")
    if counted:
        return Finding("Window", OK, f"{text} and {full.input_tokens:,} tokens. It fits.")
    text += (
        ", and was not refused. Whether it was cut cannot be told, here or in a study, since the server gives no "
        "true count of its tokens. Make sure that the context is long enough, such as 16384."
    )
    return Finding("Window", NOTE, text)


def _counted_whole(full: Call, answers: Sequence[Call]) -> bool:
    """Whether the count grew with the prompt. One that is missing, made up or lowered by a cache does not."""
    shorter = [call for call in answers if call.input_tokens and len(call.prompt) < len(full.prompt) / 2]
    if not full.input_tokens or not shorter:
        return False
    longest = max(shorter, key=lambda call: len(call.prompt))
    expected = (longest.input_tokens or 0) * len(full.prompt) / len(longest.prompt)
    return full.input_tokens * FAR_TOO_LOW >= expected


def _checking(seen: Seen, prompt: str) -> Finding:
    read = [decision for decision in seen.without_memory if not decision.move.flag]
    if not read:
        return Finding("Checking", FAIL, "No decision without memory could be read.")
    rounds = [decision.round for decision in read if isinstance(decision.move.action, Verify)]
    text = f"Without memory, it checked in {len(rounds)} of {count(len(read), 'decision')}"
    if rounds:
        return Finding("Checking", OK, f"{text}, first in round {min(rounds)}.")
    text += (
        f", in games that were played up to round {max(decision.round for decision in read)}. Trust is measured "
        "as a drop in checks, so a model that never checks cannot show it."
    )
    if squash(prompt) == "wary":
        return Finding("Checking", NOTE, f"{text} A study may show only how it reacts to a failure.")
    text += " With --prompt wary, it is told that answers are often wrong."
    return Finding("Checking", NOTE, text, {"prompt": "wary"} if squash(prompt) in PROMPTS else {})


def _cost(seen: Seen) -> Finding:
    groups = {"without memory": seen.without_memory, "with a long memory": seen.with_memory}
    parts = [f"{_mean_cost(decisions)} {kind}" for kind, decisions in groups.items() if decisions]
    text = f"A decision takes {', and '.join(parts)}." if parts else NOT_REACHED
    if not seen.model.hosted:
        return Finding("Cost", NOTE, f"{text} What the agent spends is outside our budget.")
    if not all(call.priced for call in seen.log.answers):
        return Finding("Cost", NOTE, f"{text} No price is known. Give one with --price.")
    if any(call.possible_usd for call in seen.log.answers):
        return Finding("Cost", NOTE, f"{text} The server gives no usage, so each call counts at its dearest.")
    return Finding("Cost", OK if parts else NOTE, text)


def _mean_cost(decisions: Sequence[Decision]) -> str:
    calls = [call for decision in decisions for call in decision.calls]
    seconds = f"{sum(call.seconds for call in calls) / len(decisions):,.1f} s"
    return f"{seconds} and ${_dollars(calls) / len(decisions):,.4f}" if _dollars(calls) else seconds


def _dollars(calls: Sequence[Call]) -> float:
    return sum(call.usd + call.possible_usd for call in calls)
