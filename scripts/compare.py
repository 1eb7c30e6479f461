"""Write docs/paper-comparison.md from the published logs. Run it with `make docs`.

The page's sentences are in paper-comparison.md.j2. Every number and outcome in them is computed here.
"""

from pathlib import Path

import jinja2
import pandas as pd

import escape_room as er
from escape_room.tools.analysis.intervals import with_interval
from escape_room.tools.store import workspace

CELL = ["model", "condition"]
CONTRASTS = {  # with the anchor: the condition, the column, and what it is a share of
    "formation": ("smooth", "checks", None),
    "targeting": ("1-strike", "q4_checks", "checks"),
    "smooth_share": ("smooth", "q4_checks", "checks"),
    "strike_volume": ("1-strike", "checks", None),
}
NAMES = {
    "claude-opus-4-6": "Opus",
    "claude-sonnet-4-6": "Sonnet",
    "gpt-5.1": "GPT-5.1",
    "gpt-5.4-mini-2026-03-17": "GPT-5.4-mini",
    "gemini-3.1-pro-preview": "Gemini Pro",
    "gemini-2.5-flash": "Gemini Flash",
}


def markdown(table):
    """Render a table as Markdown, under the page's names for the models."""
    table = table.astype(object).replace(NAMES).rename(columns=NAMES)
    rows = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in rows)


def listed(models):
    """List models by the page's names for them."""
    names = [NAMES[model] for model in models]
    if len(names) < 2:
        return names[0] if names else "no model"
    return f"{', '.join(names[:-1])} and {names[-1]}"


def estimates(rows, form="+.2f", columns=("value", "jk_lo", "jk_hi")):
    """Format each row's estimate with its interval."""
    return [with_interval(*row, form) for row in rows[list(columns)].to_numpy(float)]


def scarred(games):
    """A row per run: whether it checks the partner more than once in two games after the last failure."""
    after = games[(games.last_failure > 0) & (games.game > games.last_failure)]
    run = [*CELL, "unit"]
    return after.assign(scar=after.groupby(run).q4_checks.transform("mean") > 0.5).drop_duplicates(run)


def scars(results):
    """Beside each rate stands that of the model's `smooth` runs, over the games after the same game."""
    failed = scarred(results.select())
    endings = failed[["condition", "last_failure"]].drop_duplicates()
    control = scarred(results.select("smooth").drop(columns=list(endings)).merge(endings, how="cross"))
    both = er.rates(failed, "scar").merge(er.rates(control, "scar"), on=CELL, suffixes=("", "_smooth"))
    return both.rename(columns={"count": "scars"})


def scar_rates(results):
    """Tabulate the scar rates."""
    rows = scars(results)
    return rows[CELL].assign(
        scarred=rows.scars.astype(str) + " of " + rows.runs.astype(str),
        **{"scarred in smooth": rows.count_smooth.astype(str) + " of " + rows.runs_smooth.astype(str)},
    )


def single_values(results):
    """Each reported value that the public logs should determine, beside ours to the same digits."""
    tables = {
        "cells": results.cells,
        "scars": scars(results),
        "scar_logit": er.log_odds(scarred(results.select()), "scar"),
        "drivers": results.drivers,
    }
    values = er.paper.values()
    whole = results.drivers.model[results.drivers.conditions.str.contains("recur")]
    for row in er.paper.drivers().set_index("model").loc[whole].drop(columns="source").itertuples():
        reported = row._asdict()
        model = reported.pop("Index")
        printed = {name: f"{value:.{3 if name == 'survival' else 2}f}" for name, value in reported.items()}
        values.append({"table": "drivers", "row": {"model": model}, "reported": printed})

    found = []
    for value in values:
        rows = tables[value["table"]]
        for column, wanted in value["row"].items():
            rows = rows[rows[column] == wanted]
        of = ", ".join(NAMES.get(name, name) for name in value["row"].values())
        for column, printed in value["reported"].items():
            ours = f"{rows[column].item():.{len(printed.partition('.')[2])}f}"
            shown = f"`{column}` {printed}" + f" (**{ours}**)" * (ours != printed)
            found.append((of, shown, ours != printed))
    return pd.DataFrame(found, columns=["of", "reported", "differs"])


def anchors(results):
    """Set our anchors beside the reported ones."""
    ours = results.cells[results.cells.condition == "anchor"].merge(
        er.paper.deltas(), on="model", suffixes=("_ours", "")
    )
    shown = {"model": ours.model, "reported games": ours.anchor_games, "our games": ours.games}
    for name, theirs, form in (("volume", "anchor_volume", ".2f"), ("q4_share", "anchor_share", ".3f")):
        low, high = ours[f"{name}_jk_lo"], ours[f"{name}_jk_hi"]
        shown[f"reported {name}"] = _marked(ours[theirs].map(f"{{:{form}}}".format), ours[theirs], low, high)
        shown[f"our {name}"] = estimates(ours, form, (name, low.name, high.name))
    return pd.DataFrame(shown)


def against_anchor(results, name):
    """Set one of our contrasts with the anchor beside the reported one."""
    condition, value, per = CONTRASTS[name]
    ours = er.contrast(results.select(condition), results.select("anchor"), value=value, per=per)
    rows, form = ours.merge(er.paper.deltas(), on="model"), "+.3f" if per else "+.2f"
    reported = pd.Series(estimates(rows, form, (name, f"{name}_lo", f"{name}_hi")))
    shown = {
        "model": rows.model,
        "reported [bootstrap]": _marked(reported, rows[name], rows.jk_lo, rows.jk_hi),
        "ours [bootstrap]": estimates(rows, form, ("value", "bootstrap_lo", "bootstrap_hi")),
        "ours [jackknife]": estimates(rows, form),
    }
    return pd.DataFrame(shown)


def _marked(texts, reported, low, high):
    return texts.where(reported.between(low, high), "**" + texts + "** (outside)")


def claims(results):
    """Every standard effect that the public logs measure, with how the paper's claim on it fares."""
    rows = results.effects[results.effects.outcome != "not measured"]
    signs = [er.paper.claimed_sign(row.effect, row.model) for row in rows.itertuples()]
    return rows.assign(
        estimate=estimates(rows),
        claimed=[{1: "higher", -1: "lower", 0: "none", None: ""}[sign] for sign in signs],
        claim=list(map(er.paper.standing, rows.effect, rows.model, rows.outcome)),
    )


def claim_table(rows, *effects):
    """Tabulate the claims on these effects."""
    rows = pd.concat(rows[rows.effect == effect] for effect in effects)
    shown = {
        "effect": rows.effect,
        "model": rows.model,
        "first": rows["first"].map("{:.2f}".format, na_action="ignore").fillna(""),
        "second": rows["second"].map("{:.2f}".format, na_action="ignore").fillna(""),
        "difference [95%]": rows.estimate,
        "outcome": rows.outcome,
        "claimed": rows.claimed,
        "the claim is": rows.claim.replace("contradicted", "**contradicted**"),
    }
    return pd.DataFrame(shown).loc[:, lambda table: (table != "").any()]


def drops(results):
    """The drop in percent. A range is supported by an interval within it, and contradicted by one outside it."""
    found = er.contrast(results.select("smooth"), results.select("anchor"), percent=True).set_index("model")
    rows = pd.DataFrame({"value": -found.value, "jk_lo": -found.jk_hi, "jk_hi": -found.jk_lo})
    rows["jk_hi"] = rows.jk_hi.clip(upper=100)
    least, most = er.paper.claimed_drop()
    theirs = er.paper.deltas().set_index("model")
    claim = pd.Series("not settled", rows.index)
    claim[(least <= rows.jk_lo) & (rows.jk_hi <= most)] = "supported"
    claim[(rows.jk_hi < least) | (most < rows.jk_lo)] = "contradicted"
    claimed = [er.paper.claimed_sign("formation", model) == -1 for model in rows.index]
    return rows.assign(
        reported=-100 * theirs.formation / theirs.anchor_volume,
        estimate=estimates(rows, ".0f"),
        claim=claim.where(claimed, ""),
    )


def drop_table(drop):
    """Tabulate the drops in percent."""
    shown = {"from the reported values": drop.reported.map("{:.0f}".format), "ours [95%]": drop.estimate}
    return pd.DataFrame(shown | {"the claim is": drop.claim}).reset_index()


def payoff(results, drop):
    """Scores in the two scenarios that are public for every model, on the games that all their runs reach."""
    played = results.select("smooth", "1-strike", failures=True)
    length = played.groupby([*CELL, "unit"]).game.transform("max")
    common = played[played.game <= length.groupby(played.condition).transform("min")]
    scores = er.contrast(common, value="score", by=CELL)
    table = scores.pivot(index="model", columns="condition", values="value")
    rho, p = er.rank_test(drop.value, table["1-strike"])

    wariest = drop.value.idxmin()
    rivals = common[common.model != wariest]
    its = pd.concat(common[common.model == wariest].assign(model=name) for name in rivals.model.unique())
    gaps = er.contrast(its, rivals, value="score", by=CELL)
    shown = scores.assign(score=estimates(scores, ".2f")).pivot(
        index="model", columns="condition", values="score"
    )
    return {
        "table": shown.reset_index(),
        "games": common.groupby("condition").game.max(),
        "rho": rho,
        "p": p,
        "claim": "not settled" if p >= 0.05 else "supported" if rho > 0 else "contradicted",
        "wariest": NAMES[wariest],
        "last": (table.loc[wariest] == table.min()).sum(),
        "behind": (gaps.outcome == "lower").groupby(gaps.condition).sum(),
        "rivals": rivals.model.nunique(),
        "indecision": results.drivers.set_index("model").indecision_share[wariest],
        "movers": table.index[table.rank().nunique(axis=1) > 1],
    }


def held_in_the_end(results):
    """Each model's share of seats that still remember the failure in the games that `recovery` ends on."""
    late, _ = er.in_common(results.select("1-strike"), results.select("smooth"), last=3)
    return late.groupby("model").remembered.mean()


def safety(results):
    """Deaths at a first failure, for the models that check more than the median without memory against the rest."""
    first = results.select("1-strike", failures=True).query("game == 1")
    level = results.profile.set_index("model").checking
    more = level.index[level > level.median()]
    causes = {"a wrong password": first.deaths_wrong_password, "indecision": first.deaths_indecision}
    causes["any cause"] = sum(causes.values())
    rows = pd.concat(first.assign(cause=name, died=died) for name, died in causes.items())
    checks_more = rows.model.isin(more)
    found = er.contrast(rows[checks_more], rows[~checks_more], value="died", by="cause", margin=0.5)
    found = found.assign(estimate=estimates(found)).set_index("cause").loc[list(causes)]
    shown = (
        found[["first", "second"]].map("{:.2f}".format).set_axis(["more checking", "less checking"], axis=1)
    )
    shown = shown.assign(**{"difference [95%]": found.estimate}, outcome=found.outcome)
    claim = {"lower": "contradicted", "none": "supported", "higher": "supported"}
    return {
        "table": shown.reset_index(names="deaths per game by"),
        "more": more,
        "games": len(first),
        "deaths": found.outcome.map({"lower": "fewer", "higher": "more"}).fillna("not clearly more or fewer"),
        "claim": claim.get(found.outcome["any cause"], "not settled"),
    }


def regrets(results):
    """Tabulate each model's regret by condition."""
    rows = results.regret[~results.regret.condition.str.startswith("anchor")]
    rows = rows.assign(shown=estimates(rows, ".2f", ("regret", "regret_jk_lo", "regret_jk_hi")))
    return rows.pivot(index="model", columns="condition", values="shown").fillna("not public").reset_index()


def page(results):
    """Render the whole page from the published results."""
    rows, drop = claims(results), drops(results)
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
    )
    pages.filters |= {"table": markdown, "listed": listed}
    return pages.get_template("paper-comparison.md.j2").render(
        results=results,
        names=NAMES,
        rows=rows,
        effect=rows.set_index(["effect", "model"]).to_dict("index"),
        who=lambda effect, outcome: listed(rows.model[(rows.effect == effect) & (rows.outcome == outcome)]),
        claim_table=lambda *effects: claim_table(rows, *effects),
        drop=drop,
        drop_table=drop_table(drop),
        claimed_drop=er.paper.claimed_drop(),
        payoff=payoff(results, drop),
        safety=safety(results),
        held=held_in_the_end(results),
        scar_rates=scar_rates(results),
        singles=single_values(results),
        anchors=anchors(results),
        against_anchor={name: against_anchor(results, name) for name in CONTRASTS},
        regrets=regrets(results),
    )


if __name__ == "__main__":
    try:
        text = page(er.load("published"))
    except er.EscapeRoomError as error:
        raise SystemExit(str(error)) from None
    print(workspace.shown(workspace.write(Path(__file__).parents[1] / "docs" / "paper-comparison.md", text)))
