"""What a figure says about its data: where it came from, what is missing, and what to be careful of."""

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
    """What a column holds, if it is there. One row can hold several values, as in "live; published"."""
    if column not in frame:
        return []
    return sorted({value for each in frame[column].dropna().unique() for value in each.split("; ") if value})


def listed(names: Iterable[object]) -> str:
    every = [str(name) for name in dict.fromkeys(names)]
    if len(every) > MOST_NAMED:
        return f"{', '.join(every[:MOST_NAMED])} and {len(every) - MOST_NAMED} more"
    return ", ".join(every)


def line(frame: pd.DataFrame, reported: bool = False) -> str:
    found = _values(frame, "source")
    if reported:
        found.append("reported")
    return f"Source: {'; '.join(text for name, text in SOURCES.items() if name in found) or 'not recorded'}."


def missing(frame: pd.DataFrame, model: object) -> str:
    """Why a model has nothing to show. Beside published runs, only the paper's models keep the paper's names."""
    own = _values(frame[frame.model == model], "source") if "model" in frame else []
    if own:
        published = own == ["published"]
    else:
        published = "published" in _values(frame, "source") and model in set(paper.deltas().model)
    return "not published" if published else "no data"


def left_out(frame: pd.DataFrame, models: Iterable[str]) -> str:
    """Names the models that a figure has no place for, by the reason."""
    reasons = pd.Series({model: missing(frame, model) for model in models}, dtype=str)
    return " ".join(f"{str(why).capitalize()}: {listed(own.index)}." for why, own in reasons.groupby(reasons))


def flaws(frame: pd.DataFrame) -> str:
    return "; ".join(_values(frame, "flaw")) or "the quality table says why"


def cautions(frame: pd.DataFrame, reported: bool = False) -> list[str]:
    found, said = _values(frame, "source"), []
    if "live" in found and (reported or "published" in found):
        said += _prompts(frame[frame.source.str.contains("live", na=False)])
    if "simulated" in found and _other_cost(frame[frame.source == "simulated"]):
        said.append("Fitted stand-ins cannot react to the cost.")
    return said


def _prompts(live: pd.DataFrame) -> list[str]:
    said = []
    for prompt, rows in live.assign(prompt=live.get("prompt", "")).groupby("prompt"):
        who = listed(rows.model[rows.source == "live"]) if "model" in rows else ""
        who = f"{who} (live)" if who else "the live runs"
        if prompt == "paper":
            said.append(f'The prompt of {who} is "paper".')
        elif prompt:
            said.append(
                f'CAUTION: the prompt of {who} is "{prompt!s}", not "paper", which may itself change the checking.'
            )
        else:
            said.append(
                f"CAUTION: the prompt of {who} is not recorded here, and may differ from the paper's."
            )
    return said


def _other_cost(rows: pd.DataFrame) -> bool:
    if "cost" in rows:
        return bool((rows.cost != 1).any())
    return any("cost=" in variant for variant in _values(rows, "variant"))
