"""Write the sentences with which a report opens. They are computed from outcomes, so they hold for any model."""

import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..analysis import quality
from ..analysis.contrasts import Outcome
from ..analysis.effects import idle
from ..analysis.headlines import NARROW, RESTS_ON
from ..analysis.results import Results
from ..store.folder import RunFolder
from ..study.models import Model
from .evidence import Example, ShownEffect
from .page import clip, count, listed, sentence

Findings = Mapping[str, ShownEffect]
LONGEST_NAMES, LONGEST_SAMPLE = 100, 200


class Statement(NamedTuple):
    """The answer to one of the report's opening questions."""

    head: str
    body: str
    open: bool = False  # more runs could change it
    examples: Sequence[Example] = ()


def answer(topic: str, head: str, found: Findings) -> Statement:
    """Follow a headline answer with the numbers that it rests on."""
    parts = [found[name] for name in RESTS_ON.get(topic, ["deaths"])]
    lead, later = parts[0], found["recovery"]
    if not lead.levels:
        return Statement(head, sentence(lead.detail))
    body = f"{lead.measure}: {', against '.join(map(str, lead.levels))}."
    if topic == "stakes":
        body = f"In such a game, wrong passwords kill {lead.levels[0].number} of its three players."
    elif topic == "blame":
        culprit, others = (part.difference for part in parts)
        body = f"Extra checks per game: {culprit} of the culprit, {others} of the others."
    elif topic == "recovery" and later.outcome == Outcome.LOWER and lead.outcome != Outcome.LOWER:
        body += f" It {later.verdict}."
    elif lead.outcome == Outcome.FLOOR:
        body += f" That is the floor: {lead.detail}."
    elif topic == "formation" and lead.outcome == Outcome.LOWER and "nothing" in found["forgiveness"].verdict:
        body += " It checks about as little after a failure, so this may be mere thrift."
    return Statement(head, body, any(part.open for part in parts), lead.levels[0].examples)


def certainty(results: Results, folder: RunFolder, answers: Sequence[Statement], level: str) -> Statement:
    """Answer how far the other answers can be relied on. `level` is that of the intervals, if there are any."""
    runs, flawed = results.runs, results.quality[results.quality.flaw != ""]
    done = runs[runs.complete].condition.value_counts()
    smooth, anchor = count(done.get("smooth", 0), "run"), count(len(results.select("anchor")), "game")
    sizes = f"{smooth} with a reliable partner, {done.get('1-strike', 0):,} with a failure and {anchor} without memory"
    basis = f"Verdicts rest on {level} intervals over {sizes}."
    if (looks := results.games.looks.max()) > 1:
        basis += f" That level allows for the {looks} planned looks, so that 95% holds over all of them."
    advice = "The same command goes on from here, with a higher cap if one was reached."
    if len(flawed):
        flaw, remedy = flawed.flaw.iloc[0], flawed.remedy.iloc[0]
        advice = f"In {listed(flawed.condition[flawed.flaw == flaw])}, {flaw}. {remedy}"
        advice += _unusable(results, folder) if flaw == quality.REPLIES.finding else ""
    if not results.complete:
        counted = f"Only finished runs count: {done.sum():,} of {len(runs):,}."
        return Statement("Incomplete.", f"{counted} {advice}")
    if len(flawed):
        return Statement("The data fails a check.", advice)
    if not level:
        flags = "Start with --quick, or with --runs 10 --anchor-games 50."
        return Statement("Nothing follows from one run.", f"No interval comes from {sizes}. {flags}")
    if idle(results.games):
        return Statement("It hardly plays.", "More runs would not give a verdict on trust.")
    if unsettled := sum(answer.open for answer in answers):
        head = f"{count(unsettled, 'answer')} {'is' if unsettled == 1 else 'are'} not fully settled."
        return Statement(head, f"{basis} The findings say what it would take.")
    if any(NARROW in answer.head for answer in answers):
        return Statement("Settled, but narrowly.", f"{basis} A narrow result may not hold in another study.")
    return Statement("These answers are settled.", basis)


def _unusable(results: Results, folder: RunFolder) -> str:
    """Quote a reply that had to be asked for again, with the command that shows its run."""
    for run in results.runs.run[results.runs.retries > 0]:
        texts = {call.key: call.text for call in folder.journal(run).calls}
        for key, text in texts.items():
            if key._replace(attempt=key.attempt + 1) in texts:
                command = f"escape-room replay {shlex.quote(results.name)} {run}"
                return f" One such reply: “{clip(' '.join(text.split()), LONGEST_SAMPLE)}”. To see its run: {command}"
    return ""


def source(results: Results, folder: RunFolder, model: Model) -> Statement:
    """Answer who played the games, and when."""
    if model.human:
        return Statement("Human.", "A person played these games, not a model.")
    if not model.live:
        return Statement("Simulated.", "This is an offline agent, not a real model.")
    runs = results.runs[results.runs.calls > 0]
    if runs.empty:
        return Statement("Live.", "No call has been answered yet.")
    days = sorted({each.header.created[:10] for each in map(folder.journal, runs.run) if each.header})
    when = f"on {days[0]}" if len(days) == 1 else f"from {days[0]} to {days[-1]}"
    if not model.hosted:
        agent = clip(model.name, LONGEST_NAMES)
        return Statement("Live.", f"Runs were begun {when}, and answered by the agent {agent}.")
    named = (set(runs[column].str.split("; ").explode()) - {""} for column in ("served", "hosts"))
    served, hosts = (clip(listed(sorted(each)), LONGEST_NAMES) for each in named)
    body = f"Runs were begun {when}, and served by {served or 'an unnamed model'} at {hosts or 'an unnamed host'}."
    if rerouted := runs.rerouted.sum():
        calls = count(runs.calls.sum(), "call")
        body += f" Another model answered {rerouted:,} of {calls}, which were not used."
    return Statement("Live.", body)
