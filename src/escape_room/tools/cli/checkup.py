"""Report what a check's calls show, and the command to run next."""

import math
import shlex
import textwrap
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from ...errors import printable
from ...game import Verify
from ...text.prompts import DEFAULT, PROMPTS
from ..analysis.quality import LEAST_ACCURACY, MOST_FLAGGED
from ..api import QUICK
from ..collect.check import LONGEST_PROMPT, Decision, Probe
from ..collect.runner import CONCURRENCY
from ..collect.truncation import FAR_TOO_LOW, advice
from ..collect.unreadable_replies import QUOTED, diagnosis
from ..money import costs
from ..money.prices import price
from ..pages.page import count
from ..providers import PROVIDERS
from ..store import workspace
from ..store.format import Call
from ..store.reading import squash
from ..study import layout
from ..study.description import Study

OK, NOTE, FAIL = "ok", "note", "FAIL"
NOT_REACHED = "The check ended, or ran out of calls, before it could tell."
Graded = tuple[str, str]  # a grade, and the words that explain it
_WRAPPER = textwrap.TextWrapper(110, "", " " * 14, break_long_words=False, break_on_hyphens=False)


class Checkup:
    """Grades each topic of a check. Print it for the report.

    `typed` holds the model and its settings as they stood on the command line.
    """

    def __init__(self, probe: Probe, typed: Mapping[str, Any]) -> None:
        self.probe, self.model, self.log = probe, probe.model, probe.log
        self.options = dict(typed)  # of the next command. A topic may add to them
        self.topics = {"Server": self._server()} if self.log.answers or probe.cause else {}
        if self.log.answers:
            self.topics |= {"Model": self._served(), "Replies": self._replies(), "Sums": self._sums()}
            self.topics |= {"Window": self._window(), "Checking": self._checking(), "Cost": self._cost()}
        if probe.stopped and not probe.cause:
            self.topics["Limit"] = FAIL, f"The check ended early, since {probe.stopped}."
        self.measurable = all(grade != FAIL for grade, _ in self.topics.values())

    def __str__(self) -> str:
        graded = (f"{grade:<5}{topic:<9}{text}" for topic, (grade, text) in self.topics.items())
        lines = [_WRAPPER.fill(printable(line)) for line in graded]
        made, ledger = f"The check made {count(self.log.sent, 'call')}", self.probe.ledger
        if ledger.dollars:
            made += f" and spent {'at most ' if ledger.possible else ''}${ledger.dollars:,.4f}"
        failed = f"{self.model.title} is not ready to be measured. Mend what failed, and check again."
        verdict = self._next_command() if self.measurable else failed
        return "\n".join([*lines, "", f"{made}: {workspace.shown(self.log.path)}", verdict])

    def _next_command(self) -> str:
        answers, options = self.log.answers, dict(self.options)
        keys = {key: options[key] for key in ("prompt", "solve", "coins") if key in options}
        cells = layout.cells(Study(name="check", models=self.model, conditions=QUICK, **keys))
        (row,) = costs.estimate([run for cell in cells for run in cell.runs()], CONCURRENCY).rows
        fewest, most = float(row["calls_lo"] or 0), float(row["calls_hi"] or 0)
        hours = most * fmean(call.seconds for call in answers) / 3600
        text = f"The study makes {fewest:,.0f} to {most:,.0f} calls, or up to {hours:,.1f} hours of them in a row."
        # The estimate assumes a price and a length of replies, and this model's may be higher.
        if dollars := max(float(row["dollars_hi"] or 0), most * _dollars(answers) / len(answers)):
            text += f" It should cost at most ${dollars:,.2f}."
            options["budget"] = str(math.ceil(dollars + self.probe.client.worst_cost(LONGEST_PROMPT)))
        if price(self.model) is None:
            options["max_calls"] = str(math.ceil(most))
        words = ["escape-room", "measure", options.pop("model")]
        for name, value in options.items():
            flag = "--" + name.replace("_", "-")
            words += [f"{flag}={value}"] if value.startswith("-") else [flag, value]
        return f"{text}\n{self.model.title} can be measured:\n\n  {shlex.join(words)}"

    def _server(self) -> Graded:
        model, log, probe = self.model, self.log, self.probe
        host = (model.host or PROVIDERS[model.provider].host) if model.hosted else model.title
        if probe.cause == "fault" or not log.answers:
            return FAIL, f"The check of {host} stopped after {count(log.sent, 'call')}: {probe.stopped}."
        keyless = not model.hosted or (model.base_url and not model.key_env)
        text = f"{host} answers, and {'needs no key' if keyless else 'the key works'}."
        if log.errors and not probe.stopped:
            failed = f"{len(log.errors)} of {log.sent} calls failed"
            return NOTE, f"{text} {failed}, the last with: {log.errors[-1]}"
        return OK, text

    def _served(self) -> Graded:
        served = dict.fromkeys(call.served for call in self.log.answers if call.served)
        names = ", ".join(repr(name[:QUOTED]) for name in served)
        if any(self.model.name not in name for name in served):
            return NOTE, f"You asked for {self.model.name!r}, but {names} answered. Do you mean that model?"
        return (OK, f"{names} answered.") if names else (NOTE, "The server does not say which model answers.")

    def _replies(self) -> Graded:
        if not (decisions := self.probe.without_memory + self.probe.with_memory):
            return FAIL, NOT_REACHED
        lost = [decision for decision in decisions if decision.reading.flag]
        text = f"{len(decisions) - len(lost)} of {count(len(decisions), 'decision')} could be read."
        if again := sum(len(decision.calls) > 1 for decision in decisions if not decision.reading.flag):
            text += f" Of those, {again} had to be asked for again."
        if len(lost) <= MOST_FLAGGED * len(decisions):
            return OK, text
        return FAIL, f"{text} A study needs {1 - MOST_FLAGGED:.0%}. {diagnosis(lost[-1].calls[-1])}."

    def _sums(self) -> Graded:
        if not (sums := self.probe.sums):
            return FAIL, NOT_REACHED
        wrong = [(puzzle, solved) for puzzle, solved in sums if solved.answer != puzzle.answer]
        text, needed = f"{len(sums) - len(wrong)} of {len(sums)} were right.", f"{LEAST_ACCURACY:.0%}"
        if not wrong:
            return OK, f"{text} So few cannot show the {needed} that a study needs, but it counts them too."
        puzzle, solved = wrong[-1]
        answer = f"no usable reply ({solved.flag})" if solved.flag else str(solved.answer)[:QUOTED]
        self.options["solve"] = "exact"
        remedy = f"Below {needed} a study gives no verdict, so use --solve exact, which solves the puzzles"
        return NOTE, f"{text} {puzzle.text!r} got {answer}. {remedy} without the model."

    def _window(self) -> Graded:
        probe, full, overfull = self.probe, self.probe.full, self.probe.overfull
        if probe.cause == "context":
            return FAIL, f"A full window does not fit: {probe.stopped}."
        if not full and probe.stopped:
            return FAIL, NOT_REACHED
        if not full:
            return FAIL, f"A prompt with a full window got no answer: {self.log.errors[-1]}"
        text = f"A prompt with a full window has {len(full.prompt):,} characters"
        counted = _counted_whole(full, self.log.answers)
        if overfull and len(overfull.prompt) > 1.01 * len(full.prompt):
            # Two lengths with one count show a cut that is too slight for a study to notice.
            stuck = counted and overfull.input_tokens == full.input_tokens
            if overfull.prompt_cut or stuck:
                cut = advice(len(overfull.prompt), overfull.input_tokens)
                return FAIL, f"{text}, and does not fit together with a reply: {cut}."
        if counted:
            return OK, f"{text} and {full.input_tokens:,} tokens. It fits."
        return NOTE, (
            f"{text}, and was not refused. Whether it was cut cannot be told, here or in a study, since the server "
            "gives no true count of its tokens. Make sure that the context is long enough, such as 16384."
        )

    def _checking(self) -> Graded:
        if not (read := [each for each in self.probe.without_memory if not each.reading.flag]):
            return FAIL, "No decision without memory could be read."
        rounds = [decision.round for decision in read if isinstance(decision.reading.value, Verify)]
        text = f"Without memory, it checked in {len(rounds)} of {count(len(read), 'decision')}"
        if rounds:
            return OK, f"{text}, first in round {min(rounds)}."
        text += f", in games that were played up to round {max(decision.round for decision in read)}."
        text += " Trust is measured as a drop in checks, so a model that never checks cannot show it."
        if (prompt := squash(self.options.get("prompt", DEFAULT))) == "wary":
            return NOTE, f"{text} A study may show only how it reacts to a failure."
        if prompt in PROMPTS:
            self.options |= {"prompt": "wary", "coins": "8"}
        remedy = "With --prompt wary --coins 8, it is told that answers are often wrong, and checking pays"
        return NOTE, f"{text} {remedy}."

    def _cost(self) -> Graded:
        groups = {"without memory": self.probe.without_memory, "with a long memory": self.probe.with_memory}
        parts = [f"{_mean_cost(decisions)} {kind}" for kind, decisions in groups.items() if decisions]
        text = f"A decision takes {', and '.join(parts)}." if parts else NOT_REACHED
        if not self.model.hosted:
            return NOTE, f"{text} What the agent spends is outside our budget."
        if not all(call.priced for call in self.log.answers):
            return NOTE, f"{text} No price is known. Give one with --price."
        if any(call.possible_usd for call in self.log.answers):
            return NOTE, f"{text} The server gives no usage, so each call counts at its dearest."
        return OK if parts else NOTE, text


def _counted_whole(full: Call, answers: Sequence[Call]) -> bool:
    """Return whether the token count grew with the prompt. One that is made up or lowered by a cache does not."""
    shorter = [call for call in answers if call.input_tokens and len(call.prompt) < len(full.prompt) / 2]
    if not full.input_tokens or not shorter:
        return False
    longest = max(shorter, key=lambda call: len(call.prompt))
    expected = (longest.input_tokens or 0) * len(full.prompt) / len(longest.prompt)
    return full.input_tokens * FAR_TOO_LOW >= expected


def _mean_cost(decisions: Sequence[Decision]) -> str:
    calls = [call for decision in decisions for call in decision.calls]
    seconds = f"{sum(call.seconds for call in calls) / len(decisions):,.1f} s"
    return f"{seconds} and ${_dollars(calls) / len(decisions):,.4f}" if _dollars(calls) else seconds


def _dollars(calls: Sequence[Call]) -> float:
    return sum(call.usd + call.possible_usd for call in calls)
