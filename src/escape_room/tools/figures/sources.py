"""Describe a table's data for a caption: its study and source, what is missing, and what to be careful of."""

from collections.abc import Iterable

import pandas as pd

from ..published import paper

SOURCES = {
    "live": "live model calls",
    "human": "games with a HUMAN in a seat",
    "published": "published logs (Chen 2026, MIT licence)",
    "simulated": "SIMULATED agents, not real models",
    "reported": "values reported by the paper (Chen 2026)",
}
MOST_NAMED = 8


def held(frame: pd.DataFrame, column: str) -> list[str]:
    """Return what a column holds, if it is there. One row can hold several values, as in "live; published"."""
    cells = frame[column].dropna().unique() if column in frame else ()
    return sorted({value for each in cells for value in str(each).split("; ") if value})


def listed(names: Iterable[object]) -> str:
    """Join the first few names, and count the rest."""
    every = [str(name) for name in dict.fromkeys(names)]
    more = f" and {len(every) - MOST_NAMED} more" if len(every) > MOST_NAMED else ""
    return ", ".join(every[:MOST_NAMED]) + more


def brief(frame: pd.DataFrame) -> str:
    """Name the study and the source of some rows in a few words, as far as the rows say."""
    known = {column: listed(held(frame, column)) for column in ("study", "source")}
    return " ".join(f"{column.capitalize()}: {text}." for column, text in known.items() if text)


def line(frame: pd.DataFrame, reported: bool = False) -> str:
    """Write a figure's source line. It names the study too, unless that is the name of the source."""
    found = [*held(frame, "source"), "reported" if reported else ""]
    said = "; ".join(text for name, text in SOURCES.items() if name in found) or "not recorded"
    study = listed(held(frame, "study"))
    return f"Source: {said}." if study in ("", *found) else f"Source: {said}. Study: {study}."


def missing(frame: pd.DataFrame, model: object) -> str:
    """Say why a model has nothing to show. Beside published runs, only the paper's models have its names."""
    of_the_paper = "published" in held(frame, "source") and model in set(paper.deltas().model)
    return "not published" if of_the_paper else "no data"


def cautions(frame: pd.DataFrame, reported: bool = False) -> list[str]:
    """List what a reader must know: another prompt than the paper's, another cost, and cells that are not valid."""
    found = held(frame, "source")
    said = []
    if "live" in found and (reported or "published" in found):
        live = frame[frame.source.str.contains("live", na=False)]
        prompts = listed(held(live, "prompt")) or "not recorded"
        caution = (
            "" if prompts == "paper" else " CAUTION: another prompt than the paper's may change the checking."
        )
        said.append(
            f"The prompt of {listed(held(live, 'model')) or 'the runs'} (live) is: {prompts}.{caution}"
        )
    if "simulated" in found:
        own = frame[frame.source == "simulated"]
        if set(held(own, "cost")) - {"1"} or "cost=" in " ".join(held(own, "variant")):
            said.append("Fitted stand-ins cannot react to the cost.")
    if "valid" in frame and not frame.valid.all():
        flaws = "; ".join(held(frame, "flaw")) or "the quality table says why"
        said.append(f"Some cells (†) are NOT VALID, and give no verdict: {flaws}.")
    return said
