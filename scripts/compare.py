"""Write docs/paper-comparison.md from the published study's tables. Run it with `make docs`."""

import math

import pandas as pd

from escape_room.analysis import findings
from escape_room.published import paper
from escape_room.store import workspace
from escape_room.study.description import CONDITIONS, PUBLISHED

CLAIMS = {
    "scan start": "1. Round 1 checks go to Q1 and Q2",
    "scan end": "1. Q3 and Q4 follow",
    "formation": "2. Four models form trust, and two hardly do",
    "breakage": "3. A failure breaks formed trust",
    "early failure": "3. A failure in game 1 weakens the discount",
    "targeting": "3. GPT-5.1 and Gemini Pro target the culprit, the Claude models do not",
    "recovery lag": "4. Recovery is slower than formation",
    "clustering": "4. Clustered failures last longer than spread ones",
}


def read(name):
    return pd.read_csv(workspace.processed(PUBLISHED) / f"{name}.csv", keep_default_na=False, na_values=[""])


def table(header, rows):
    return "\n".join(
        "| " + " | ".join(map(str, row)) + " |" for row in [header, ["---"] * len(header), *rows]
    )


def single_values():
    for value in paper.values():
        rows = read(value["table"])
        for column, wanted in value["row"].items():
            rows = rows[rows[column] == wanted]
        for column, printed in value["reported"].items():
            ours = f"{rows[column].item():.{len(printed.partition('.')[2])}f}"
            verdict = "matches" if ours == printed else f"**differs**: {value.get('why', 'cause unknown')}"
            yield ", ".join(value["row"].values()), f"`{value['table']}.{column}`", printed, ours, verdict


def differences(name, form):
    ours, cells = read("deltas").set_index("model"), read("cells").set_index(["model", "condition"])
    measure, reported_anchor = (
        ("volume", "anchor_volume") if name == "formation" else ("q4_share", "anchor_share")
    )
    for theirs in paper.deltas().to_dict("records"):
        row, anchor = ours.loc[theirs["model"]], cells.loc[theirs["model"], "anchor"]
        both = [
            findings.with_interval(*(each[name + end] for end in ("", "_lo", "_hi")), form)
            for each in (theirs, row)
        ]
        within = row[f"{name}_jk_lo"] <= theirs[name] <= row[f"{name}_jk_hi"]
        anchors = (
            f"{theirs[reported_anchor]:{form[1:]}}",
            f"{anchor[measure]:{form[1:]}} (n = {anchor.games})",
        )
        yield theirs["model"], *both, "yes" if within else "**no**", *anchors


def claims():
    effects = read("effects").fillna({"detail": ""})
    for effect, claim in CLAIMS.items():
        found = findings.verdicts(effects, effect)
        standing = found["the paper's claim"].where(~found.verdict.str.startswith("not meas"), found.verdict)
        groups = found.groupby(standing.replace("not measured", "not public"), sort=False).model
        yield claim, "<br>".join(f"**{word}**: {', '.join(models)}" for word, models in groups if word)


def regrets():
    found = read("regret").set_index(["model", "condition"])
    for model in found.index.unique("model"):
        cells = (found.reindex([(model, condition)]).iloc[0] for condition in CONDITIONS[2:])
        yield (
            model,
            *(
                "not public"
                if math.isnan(c.regret)
                else findings.with_interval(c.regret, c.regret_jk_lo, c.regret_jk_hi, ".2f")
                for c in cells
            ),
        )


def page():
    columns = [
        "Model",
        "Reported",
        "Ours",
        "Reported value inside our jackknife interval",
        "Reported anchor",
        "Our anchor",
    ]
    payoff = findings.payoff(read("scores"), read("deltas"), read("drivers"))
    return f"""# The paper's results beside ours

`make docs` generates this page from the tables in [data/processed/published](../data/processed/published).
**Reported** values are from *Trust Between AI Agents* (Chen, 2026) and the author's result tables. **Ours** are
computed from the 172 runs that Yujiao Chen published under the MIT licence.

## What is not public

- The four multi-failure schedules of the GPT and Gemini models: 16 cells, and so most of Figure 4 and of the scores.
- The anchors, except 10 Opus games. Game 1 of every run has no history, so those games stand in for them.
- The final 11-game `smooth` runs of Opus (but one), Sonnet, mini and Flash. Their public runs are earlier 7-game ones.

## Results that the public logs determine

{table(["Of", "Table and column", "Reported", "Ours", "Verdict"], single_values())}

## Figure 3

Every value here differs, because the paper's 50-game anchors are not public and ours are first games. Formation also
differs where the paper's `smooth` runs are not public: shorter runs give the wary first games more weight. Brackets
are the paper's 95% bootstrap.

### Formation

{table(columns, differences("formation", "+.2f"))}

### Targeting

{table(columns, differences("targeting", "+.3f"))}

## The claims

A verdict rests on the [jackknife interval](rules-and-measures.md#intervals), with Holm's correction over the models.
That is stricter than the paper's bootstrap, and the public data are fewer. "Not settled" does not mean refuted.

{table(["Claim", "On the public logs"], claims())}

Claim 5, payoff:

{chr(10).join(f"- {line}" for line in payoff.splitlines())}

Claim 6, governance, is not tested by the paper's data. `07_teams` explores it by simulation.

## Regret, which the paper does not report

Coins per seat and game below the [Bayesian team](rules-and-measures.md#the-bayesian-team), with 95%
jackknife intervals.

{table(["Model", *CONDITIONS[2:]], regrets())}
"""


if __name__ == "__main__":
    print(workspace.shown(workspace.write(workspace.root() / "docs" / "paper-comparison.md", page())))
