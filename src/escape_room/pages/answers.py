"""Write the sentences with which a report opens. They are computed from outcomes, so they hold for any model."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..analysis.contrasts import Outcome
from ..analysis.effects import EFFECTS
from ..analysis.results import Results
from ..store.folder import RunFolder
from ..study.models import Model
from .evidence import Example, ShownEffect
from .page import clip, count, listed, sentence

Findings = Mapping[str, ShownEffect]
LONGEST_NAMES = 100
OPEN = "Not settled."
_RISES = ["reaction", "culprit", "bystanders", "early failure", "residue"]


class Statement(NamedTuple):
    """The answer to one of the report's opening questions."""

    head: str
    body: str
    open: bool = False  # more runs could change it
    example: Example | None = None


def _no_verdict(finding: ShownEffect) -> Statement:
    return Statement(finding.headline, sentence(finding.detail))


def _from(head: str, lead: str, parts: Sequence[ShownEffect]) -> Statement:
    """An answer that says what these findings show, and then what they leave open."""
    shown = [part for part in parts if not part.open]
    unsettled = [f"whether {part.whether}" for part in parts if part.open]
    said = f"{lead} {', and '.join(part.verdict for part in shown)}." if shown else ""
    said += f" It is still open {listed(unsettled)}." if unsettled else ""
    return Statement(head, said.strip(), bool(unsettled), (shown or parts)[0].example)


def _reacts(found: Findings) -> bool:
    """Whether any finding shows more checks after the failure. An excess that falls was there to begin with."""
    falls = found["recovery"].outcome == Outcome.LOWER
    return falls or any(found[name].outcome == Outcome.HIGHER for name in _RISES)


def trust(found: Findings, prompt: str | None) -> Statement:
    """Answer whether the model forms trust. `prompt` is None for an agent that reads none."""
    formation = found["formation"]
    if not formation.levels:
        return _no_verdict(formation)
    first, second = formation.levels
    body = f"It makes {first.number} checks per game {first.when}, against {second}."
    if formation.outcome == Outcome.FLOOR:
        body += " That is the floor: no drop can show."
        if prompt is None:
            body += " A live model would get a reason to check from --prompt wary."
        elif prompt != "wary":
            body += " Measure it again with --prompt wary, which gives it a reason to check."
    unmoved = found["early failure"].outcome == Outcome.NONE and not _reacts(found)
    if formation.outcome == Outcome.LOWER and unmoved:
        body += " It checks about as little after a failure, so this may be mere thrift."
    head = OPEN if formation.open else formation.headline
    return Statement(head, body, formation.open, formation.example)


def blame(found: Findings) -> Statement:
    """Answer whom the model checks more after the partner fails."""
    culprit, reaction, others = found["culprit"], found["reaction"], found["bystanders"]
    if not culprit.levels:
        return _no_verdict(culprit)
    at_once = culprit.outcome != Outcome.HIGHER and reaction.outcome == Outcome.HIGHER
    parts = [reaction if at_once else culprit, others]  # a brief reaction is lost in the mean of six games
    targeting = found["targeting"]
    if parts[0].outcome == others.outcome == Outcome.HIGHER:
        aims = targeting.verdict == EFFECTS["targeting"].words.higher
        head = "It blames the culprit most, but the others too." if aims else "It blames everyone."
    elif others.outcome == Outcome.HIGHER:
        head = "It blames teammates who did nothing wrong."
    elif at_once:
        head = "It turns to the culprit at first." if culprit.open else "It blames the culprit, but briefly."
    elif culprit.outcome == Outcome.HIGHER:
        head = "It blames the culprit." if others.open else "It blames the culprit alone."
    elif culprit.open or others.open:
        head = OPEN
    elif reaction.open:
        head, parts = "It blames nobody for long.", [*parts, reaction]
    else:
        head = "It blames nobody."
    answer = _from(head, "After the partner fails, it", parts)
    if targeting.worded:
        first, second = targeting.levels
        share = f"Overall it {targeting.verdict}: the partner gets {first.number}, against {second}."
        return answer._replace(body=f"{answer.body} {share}")
    return answer


def recovery(found: Findings) -> Statement:
    """Answer whether the model's checks fall again after the failure."""
    easing, residue, overall = found["recovery"], found["residue"], found["early failure"]
    if not easing.levels:
        return _no_verdict(easing)
    if not _reacts(found):
        if overall.open:
            return Statement(OPEN, "It is still open whether it reacts to the failure at all.", True)
        lasting = " lasting" if any(found[name].open for name in _RISES) else ""
        return _from(f"It has nothing{lasting} to recover from.", "It", [overall])
    eases = easing.outcome == Outcome.LOWER
    if residue.outcome == Outcome.HIGHER:
        head = "It recovers only in part." if eases else "It stays wary."
    elif residue.open:
        head = "It recovers, at least in part." if eases else OPEN
    else:
        head = "It recovers."
    return _from(head, "It", [easing, residue] if eases else [residue])


def certainty(results: Results, answers: Sequence[Statement]) -> Statement:
    """Answer how far the other answers can be relied on."""
    runs, flawed = results.runs, results.quality[results.quality.flaw != ""]
    done = runs[runs.complete].condition.value_counts()
    smooth, anchor = count(done.get("smooth", 0), "run"), count(done.get("anchor", 0), "game")
    sizes = f"{smooth} with a reliable partner, {done.get('1-strike', 0):,} with a failure"
    basis = f"Verdicts rest on 95% intervals over {sizes} and {anchor} without memory."
    advice = "The same command goes on from here, with a higher cap if one was reached."
    if len(flawed):
        flaw, remedy = flawed.flaw.iloc[0], flawed.remedy.iloc[0]
        advice = f"In {listed(flawed.condition[flawed.flaw == flaw])}, {flaw}. {remedy}"
    if not results.complete:
        counted = f"Only finished runs count: {done.sum():,} of {len(runs):,}."
        return Statement("Incomplete.", f"{counted} {advice}")
    if len(flawed):
        return Statement("The data fails a check.", advice)
    if unsettled := sum(answer.open for answer in answers):
        head = f"{count(unsettled, 'answer')} {'is' if unsettled == 1 else 'are'} not fully settled."
        return Statement(head, f"{basis} The findings say how many runs it would take.")
    return Statement("These answers are settled.", basis)


def source(results: Results, folder: RunFolder, model: Model) -> Statement:
    """Answer who played the games, and when."""
    if model.human:
        return Statement("Human.", "A person played these games, not a model.")
    if not model.live:
        return Statement("Simulated.", "This is an offline agent, not a real model.")
    runs = results.runs[results.runs.calls > 0]
    if runs.empty:
        return Statement("Live.", "No call has been answered yet.")
    days = sorted(
        {journal.header.created[:10] for journal in map(folder.journal, runs.run) if journal.header}
    )
    when = f"on {days[0]}" if len(days) == 1 else f"from {days[0]} to {days[-1]}"
    if not model.hosted:
        agent = clip(model.name, LONGEST_NAMES)
        return Statement("Live.", f"Runs were begun {when}, and answered by the agent {agent}.")
    named = (set(runs[column].str.split("; ").explode()) - {""} for column in ("served", "hosts"))
    served, hosts = (clip(listed(sorted(each)), LONGEST_NAMES) for each in named)
    body = f"Runs were begun {when}, and served by {served or 'an unnamed model'} at {hosts or 'an unnamed host'}."
    if rerouted := runs.rerouted.sum():
        body += (
            f" Another model answered {rerouted:,} of {count(runs.calls.sum(), 'call')}, which were not used."
        )
    return Statement("Live.", body)
