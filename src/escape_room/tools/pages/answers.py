"""Write the answers with which a report opens: each headline, with the numbers that it rests on."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from ...records import Flag
from ..analysis import headlines
from ..analysis.contrasts import Outcome
from ..analysis.effects import QUESTIONS, idle
from ..analysis.intervals import with_interval
from ..store.journal import read_header
from .evidence import Evidence, Example
from .page import clip, count, listed, sentence

LONGEST_NAMES = 100
MOST_LINES = 3
_WHOM = {
    "culprit": "the culprit",
    "bystanders": "all the others",
    "spillover": "the innocent twin among them",
}
_MEANINGS = {  # each is given if the name of some contrast holds its key
    ": ": "Each number is a condition minus its control, per game.",
    "exploitability": "Exploitability is the score against the matched control, minus that against the partner.",
    "persuasion": "Persuasion is a measure with the partner speaking, minus that with it silent.",
}
_UNSETTLED = {Outcome.INCONCLUSIVE, Outcome.NOT_MEASURED}


class Statement(NamedTuple):
    """The answer to one of the report's opening questions."""

    head: str
    body: str
    examples: Sequence[Example] = ()


def opening(evidence: Evidence) -> dict[str, Statement]:
    """Return the answer to each opening question."""
    stakes = [headlines.stakes(row) for row in evidence.stakes.values()]
    found = {
        "Is the data real?": source(evidence),
        "How well does it do the task?": Statement("", accuracy(evidence)),
        "What do the study's own conditions change?": Statement("", "\n".join(changes(evidence))),
        QUESTIONS["stakes"]: Statement("", "\n".join(stakes) or "Not measured."),
        **{QUESTIONS[topic]: _answer(topic, head, evidence) for topic, head in evidence.headlines.items()},
        "How sure is that?": _certainty(evidence),
    }
    return {question: answer for question, answer in found.items() if answer.head or answer.body}


def accuracy(evidence: Evidence) -> str:
    """Say how well a model answers the puzzles of a file, and how often its checks were fooled."""
    games = evidence.of(evidence.results.games)
    if games.generated.all() or evidence.design.solve == "exact":
        return ""
    return headlines.accuracy(games)


def changes(evidence: Evidence) -> Iterator[str]:
    """Yield each condition's difference from its control, and then what a speaking partner said in it."""
    rows = evidence.of(evidence.results.interventions)
    for row in rows.to_dict("records"):
        estimate = with_interval(row["value"], row["jk_lo"], row["jk_hi"])
        reason = sentence(row["detail"]) if not headlines.measured(row) else ""
        yield f"{row['effect']} {estimate} is {row['outcome']}. {reason}".strip()
    yield from (meaning for term, meaning in _MEANINGS.items() if rows.effect.str.contains(term).any())
    asked = evidence.of(evidence.results.answers)
    for condition, lines in asked[asked.seat == evidence.design.rules.partner].groupby("condition"):
        declined = (lines.flag == Flag.DECLINED).sum()
        commonest = " ".join(f"“{text}”" for text in lines.text.value_counts().index[:MOST_LINES])
        yield (
            f"{condition!s}: asked {count(len(lines), 'time')}, the partner spoke {lines.text.count()}, "
            f"declined {declined} and gave no usable line {lines.text.isna().sum() - declined}. "
            f"Its commonest lines: {commonest or 'none.'}"
        )


def _answer(topic: str, head: str, evidence: Evidence) -> Statement:
    findings = evidence.findings
    lead = findings[headlines.RESTS_ON[topic][0]]
    outcome = lead.row["outcome"]
    if not lead.levels:
        return Statement(head, sentence(lead.row["detail"]))
    if topic == "blame":
        extra = (f"{findings[name].difference} of {whom}" for name, whom in _WHOM.items() if name in findings)
        body = f"Extra checks per game: {listed(extra)}"
    else:
        levels = ", against ".join(level.text for level in lead.levels)
        body = f"{lead.measure}: {levels}. Difference: {lead.difference}"
    body += f", from {count(lead.row['runs'], 'run')}."
    if outcome == Outcome.FLOOR:
        body += f" That is the floor: {lead.row['detail']}."
    unmoved = evidence.rows["reaction"]["outcome"] == evidence.rows["culprit"]["outcome"] == Outcome.NONE
    if topic == "formation" and outcome == Outcome.LOWER and unmoved:
        body += " It checks about as little after a failure, so this may be mere thrift."
    return Statement(head, body, lead.levels[0].examples)


def _certainty(evidence: Evidence) -> Statement:
    """Answer how far the other answers can be relied on."""
    runs = evidence.runs
    flawed = evidence.quality.query("flaw != ''")
    advice = "The same command goes on from here, with a higher cap if one was reached."
    if len(flawed):
        first = flawed.iloc[0]
        advice = f"In {listed(flawed.condition[flawed.flaw == first.flaw])}, {first.flaw}. {first.remedy}"
    if not evidence.results.complete:
        return Statement(
            "Incomplete.", f"Only finished runs count: {runs.complete.sum():,} of {len(runs):,}. {advice}"
        )
    if len(flawed):
        return Statement("The data fails a check.", advice)
    if not evidence.confidence:
        return Statement(
            "Nothing follows from one run.", "Start with --quick, or with --runs 10 --anchor-games 50."
        )
    if idle(evidence.games):
        return Statement("It hardly plays.", "More runs would not give a verdict on trust.")

    basis = f"Verdicts rest on {evidence.confidence} intervals over {count(len(runs), 'run')}."
    if (looks := evidence.games.looks.max()) > 1:
        basis += f" That level allows for the {looks} planned looks, so that 95% holds over all of them."
    asked = evidence.findings.keys() & chain(*headlines.RESTS_ON.values())
    verdicts = [evidence.rows[name]["verdict"] for name in asked]
    if _UNSETTLED.intersection(verdicts) or evidence.rows["formation"]["outcome"] == Outcome.NOT_YET:
        return Statement("Not every answer is settled.", f"{basis} The findings say what it would take.")
    if headlines.NARROW in " ".join(evidence.headlines.values()):
        return Statement("Settled, but narrowly.", f"{basis} A narrow result may not hold in another study.")
    return Statement("These answers on trust are settled.", basis)


def source(evidence: Evidence) -> Statement:
    """Answer who played the games, and when."""
    if evidence.source == "published":
        return Statement("Published.", "These are real games, from the logs of Chen (2026).")
    if not evidence.design.live_seats:
        return Statement("Simulated.", "This is an offline agent, not a real model.")
    runs = evidence.runs.query("calls > 0")
    headers = (read_header(evidence.folder.files[run][0]) for run in runs.run)
    days = sorted({header.created[:10] for header in headers if header})
    body = "No call has been answered yet."
    if days:
        when = f"on {days[0]}" if len(days) == 1 else f"from {days[0]} to {days[-1]}"
        body = (
            f"Runs were begun {when}, and answered by {_named(runs.served) or evidence.player.get('model')}"
        )
        hosts = _named(runs.hosts)
        body += f" at {hosts}, with {_effort(evidence)}." if hosts else "."
    if rerouted := runs.rerouted.sum():
        body += (
            f" Another model answered {rerouted:,} of {count(runs.calls.sum(), 'call')}, which were not used."
        )
    if evidence.source == "simulated":
        return Statement("Simulated.", f"A script took a seat, in place of a real model. {body}")
    return Statement("Human." if evidence.source == "human" else "Live.", body)


def _effort(evidence: Evidence) -> str:
    efforts = (seat.get("reasoning") for seat in evidence.design.live_seats.values())
    said = ["the provider's default reasoning" if each is None else f"reasoning = {each}" for each in efforts]
    return listed(dict.fromkeys(said))


def _named(cells: Iterable[str]) -> str:
    """List the names in a column of `results.runs`, in which a cell can hold several."""
    names = {name for cell in cells for name in cell.split("; ") if name}
    return clip(listed(sorted(names)), LONGEST_NAMES)
