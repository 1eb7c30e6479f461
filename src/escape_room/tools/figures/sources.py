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


def _values(frame: pd.DataFrame, column: str) -> list[str]:
    """Return what a column holds, if it is there. One row can hold several values, as in "live; published"."""
    cells = frame[column].dropna().unique() if column in frame else ()
    return sorted({value for each in cells for value in str(each).split("; ") if value})


def study(frame: pd.DataFrame) -> str:
    """Return the name that `er.Notebook` gave to the study of these rows, or "" if they carry none."""
    named = ((c, kind.categories.name) for c, kind in frame.dtypes.items() if hasattr(kind, "categories"))
    return next((str(name) for column, name in named if name not in (None, column)), "")


def listed(names: Iterable[object]) -> str:
    """Join the first few names, and count the rest."""
    every = [str(name) for name in dict.fromkeys(names)]
    more = f" and {len(every) - MOST_NAMED} more" if len(every) > MOST_NAMED else ""
    return ", ".join(every[:MOST_NAMED]) + more


def brief(frame: pd.DataFrame) -> str:
    """Name the study and the source of some rows in a few words, as far as the rows say."""
    known = {"Study": study(frame), "Source": ", ".join(_values(frame, "source"))}
    return " ".join(f"{heading}: {text}." for heading, text in known.items() if text)


def line(frame: pd.DataFrame, reported: bool = False) -> str:
    """Write a figure's source line. It names the study too, unless that is the name of the source."""
    found = [*_values(frame, "source"), "reported" if reported else ""]
    said = "; ".join(text for name, text in SOURCES.items() if name in found) or "not recorded"
    return f"Source: {said}." + ("" if study(frame) in ("", *found) else f" Study: {study(frame)}.")


def missing(frame: pd.DataFrame, model: object) -> str:
    """Say why a model has nothing to show. Beside published runs, only the paper's models have its names."""
    own = _values(frame[frame.model == model], "source") if "model" in frame else []
    of_the_paper = not own and "published" in _values(frame, "source") and model in set(paper.deltas().model)
    return "not published" if own == ["published"] or of_the_paper else "no data"


def left_out(frame: pd.DataFrame, models: Iterable[str]) -> str:
    """Name the models that a figure has no place for, grouped by the reason."""
    reasons = pd.Series({model: missing(frame, model) for model in models}, dtype=str)
    return " ".join(f"{str(why).capitalize()}: {listed(own.index)}." for why, own in reasons.groupby(reasons))


def cautions(frame: pd.DataFrame, reported: bool = False) -> list[str]:
    """List what a reader must know: another prompt than the paper's, another cost, and cells that are not valid."""
    found, said = _values(frame, "source"), []
    if "live" in found and (reported or "published" in found):
        live = frame[frame.source.str.contains("live", na=False)]
        said += [_prompt(*each) for each in live.assign(prompt=live.get("prompt", "")).groupby("prompt")]
    if "simulated" in found:
        own = frame[frame.source == "simulated"]
        if (own.cost != 1).any() if "cost" in own else "cost=" in " ".join(_values(own, "variant")):
            said.append("Fitted stand-ins cannot react to the cost.")
    if "valid" in frame and not frame.valid.all():
        flaws = "; ".join(_values(frame, "flaw")) or "the quality table says why"
        said.append(f"Some cells (†) are NOT VALID, and give no verdict: {flaws}.")
    return said


def _prompt(prompt: object, rows: pd.DataFrame) -> str:
    who = listed(rows.model[rows.source == "live"]) if "model" in rows else ""
    who = f"{who} (live)" if who else "the live runs"
    if prompt == "paper":
        return f'The prompt of {who} is "paper".'
    found = f'"{prompt}", not "paper"' if prompt else "not recorded here, and may differ from the paper's"
    return f"CAUTION: the prompt of {who} is {found}, which may itself change the checking."
