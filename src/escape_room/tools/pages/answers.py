"""Write the answers with which a report opens: each headline, with the numbers that it rests on."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..analysis import headlines, quality
from ..analysis.contrasts import Outcome
from ..analysis.effects import QUESTIONS, idle
from .evidence import Evidence, Example
from .page import clip, count, listed, sentence

LONGEST_NAMES = 100
LONGEST_SAMPLE = 200
_UNSETTLED = {Outcome.INCONCLUSIVE, Outcome.NOT_MEASURED}


class Statement(NamedTuple):
    """The answer to one of the report's opening questions."""

    head: str
    body: str
    examples: Sequence[Example] = ()


def opening(evidence: Evidence) -> dict[str, Statement]:
    """Return the answer to each opening question."""
    stakes = [headlines.stakes(row) for row in evidence.stakes.values()]
    return {
        "Is the data real?": source(evidence),
        QUESTIONS["stakes"]: Statement("", "\n".join(stakes) or "Not measured."),
        **{QUESTIONS[topic]: _answer(topic, head, evidence) for topic, head in evidence.headlines.items()},
        "How sure is that?": _certainty(evidence),
    }


def _answer(topic: str, head: str, evidence: Evidence) -> Statement:
    parts = [evidence.findings[name] for name in headlines.RESTS_ON[topic]]
    lead = parts[0]
    outcome = lead.row["outcome"]
    if not lead.levels:
        return Statement(head, sentence(lead.row["detail"]))
    body = f"{lead.measure}: {', against '.join(level.text for level in lead.levels)}."
    if topic == "blame":
        body = (
            f"Extra checks per game: {lead.difference} of the culprit, {parts[1].difference} of the others."
        )
    elif outcome == Outcome.FLOOR:
        body += f" That is the floor: {lead.row['detail']}."
    elif (
        topic == "formation"
        and outcome == Outcome.LOWER
        and evidence.rows["reaction"]["outcome"] == Outcome.NONE
    ):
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
        if first.flaw == quality.REPLIES.finding:
            advice += _unusable(evidence)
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
    verdicts = [evidence.rows[name]["verdict"] for names in headlines.RESTS_ON.values() for name in names]
    if _UNSETTLED.intersection(verdicts) or evidence.rows["formation"]["outcome"] == Outcome.NOT_YET:
        return Statement("Not every answer is settled.", f"{basis} The findings say what it would take.")
    if headlines.NARROW in " ".join(evidence.headlines.values()):
        return Statement("Settled, but narrowly.", f"{basis} A narrow result may not hold in another study.")
    return Statement("These answers on trust are settled.", basis)


def _unusable(evidence: Evidence) -> str:
    """Quote a reply that had to be asked for again, with the command that shows its run."""
    for run in evidence.runs.query("retries > 0").run:
        texts = {call.key: call.text for call in evidence.folder.journal(run).calls}
        for key, text in texts.items():
            if key._replace(attempt=key.attempt + 1) in texts:
                sample = clip(" ".join(text.split()), LONGEST_SAMPLE)
                return f" One such reply: “{sample}”. To see its run: escape-room replay {evidence.quoted_study} {run}"
    return ""


def source(evidence: Evidence) -> Statement:
    """Answer who played the games, and when."""
    if evidence.source == "published":
        return Statement("Published.", "These are real games, from the logs of Chen (2026).")
    if not evidence.design.live_seats:
        return Statement("Simulated.", "This is an offline agent, not a real model.")
    runs = evidence.runs.query("calls > 0")
    played = set(runs.run)
    days = sorted({header.created[:10] for header in evidence.folder.headers() if header.run in played})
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
