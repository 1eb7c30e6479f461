"""Refit the stand-ins to the imported logs, and validate them. Run it with `make fit`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from logit import Decisions, decisions, fit

from escape_room.errors import EscapeRoomError
from escape_room.tools.analysis import findings, tables
from escape_room.tools.analysis.folders import stored
from escape_room.tools.analysis.frames import CELL
from escape_room.tools.analysis.intervals import Array
from escape_room.tools.analysis.results import Part, Results
from escape_room.tools.players import stand_ins
from escape_room.tools.players.catalogue import Versioned
from escape_room.tools.store import workspace
from escape_room.tools.store.folder import RunFolder
from escape_room.tools.study import layout
from escape_room.tools.study.description import PUBLISHED, SCHEDULES, Study
from escape_room.tools.study.files import find
from escape_room.tools.study.models import SNAPSHOTS
from escape_room.tools.validity import simulation
from escape_room.tools.validity.validation import RESULTS, shipped

FOLDS = 5
RUNS_PER_CELL = 1000

CREDIT = "Fitted by `make fit` to the logs of Yujiao Chen (2026), arXiv 2606.14923, MIT licence."
Fits = Mapping[str, Array]


def refit() -> None:
    """Fit the stand-ins, test the fit, and write both into the package."""
    journals = find(PUBLISHED)
    assert isinstance(journals, Path)
    runs = [run for run in stored(RunFolder(journals)) if run.games]
    data = decisions(runs)
    if set(data.reply_chars) != {model.partition(":")[2] for model in SNAPSHOTS}:
        raise EscapeRoomError(
            "The fit needs the logs of the paper's six models. Get them with: make published-logs"
        )
    observed = Results(PUBLISHED, [Part(PUBLISHED, None, [run.labels.model for run in runs], runs)]).games
    observed = observed[~observed.anchor]
    fits = fit(data, np.ones(len(data.about), bool))
    played = _forward(data, fits, observed, RUNS_PER_CELL)
    found = {
        "log_loss": _cross_validate(data),
        "forward": _compare(observed, played),
        "clustering": _clustering(observed, played),
        "held_out": pd.concat(_hold_out(data, observed, RUNS_PER_CELL // 4)),
    }
    weights = {model: data.stand_in(model, each) for model, each in fits.items()}
    workspace.write(
        stand_ins.COEFFICIENTS, json.dumps({"credit": CREDIT, "models": weights}, indent=1) + "\n"
    )
    records = {
        name: json.loads(table.to_json(orient="records", double_precision=4)) for name, table in found.items()
    }
    workspace.write(RESULTS, json.dumps({"credit": CREDIT, **records}, indent=1) + "\n")


def _cross_validate(data: Decisions) -> pd.DataFrame:
    """Each cell's runs are dealt into the folds in turn, in the order of their ids."""
    about = data.about
    runs = about[[*CELL, "run"]].drop_duplicates().sort_values([*CELL, "run"]).run
    fold = about.run.map(pd.Series(np.arange(len(runs)) % FOLDS, index=runs)).to_numpy()
    losses, baseline = [], []
    for held in (fold == number for number in range(FOLDS)):
        losses.append(data.losses(fit(data, ~held), held))
        counts = pd.crosstab(about.model[~held], about.chosen[~held]) + 1
        frequencies: Any = counts.div(counts.sum(axis=1), axis=0).stack()
        baseline.append(about[held].join(pd.Series(frequencies, name="p"), on=["model", "chosen"]).p)
    scored = about.assign(log_loss=pd.concat(losses), baseline=-np.log(pd.concat(baseline)))
    return scored.groupby("model", sort=False, as_index=False).agg(
        decisions=("run", "size"), log_loss=("log_loss", "mean"), baseline=("baseline", "mean")
    )


def _forward(data: Decisions, fits: Fits, observed: pd.DataFrame, runs_per_cell: int) -> pd.DataFrame:
    """Play each observed cell with stand-ins, in runs as long as the observed ones."""
    cells = []
    for (model, condition), games in observed.groupby(CELL):
        study = Study(
            name="validation", models={"model": "sim:truster", "label": model}, conditions=condition
        )
        (cell,) = layout.cells(study)
        entry = Versioned(
            f"sim:{model}",
            "validation",
            partial(stand_ins.StandIn, **data.stand_in(str(model), fits[str(model)])),
        )
        for length, share in games.groupby("run").size().value_counts(normalize=True).items():
            design, size = replace(cell.design, games=length), max(1, round(share * runs_per_cell))
            players = {seat: {"model": entry.name, "version": entry.version} for seat in cell.agents}
            design, agents = replace(design, players=players), dict.fromkeys(cell.agents, entry)
            cells.append(replace(cell, team=str(model), agents=agents, design=design, replicates=size))
    return simulation.play(cells)


def _compare(observed: pd.DataFrame, played: pd.DataFrame) -> pd.DataFrame:
    simulated = tables.cells(played).set_index(CELL)
    rows = []
    for cell in tables.cells(observed).to_dict("records"):
        for name in ("volume", "q4_share"):
            value = simulated[name][cell["model"], cell["condition"]]
            lo, hi = cell[f"{name}_bootstrap_lo"], cell[f"{name}_bootstrap_hi"]
            inside = (lo <= value <= hi, cell[f"{name}_jk_lo"] <= value <= cell[f"{name}_jk_hi"])
            rows.append((cell["model"], cell["condition"], name, cell[name], lo, hi, value, *inside))
    return pd.DataFrame(
        rows, columns=[*CELL, "measure", "observed", "lo", "hi", "simulated", "inside", "inside_jk"]
    )


def _clustering(observed: pd.DataFrame, played: pd.DataFrame) -> pd.DataFrame:
    real, ours = (findings.measure(games, ["clustering"]).set_index("model") for games in (observed, played))
    models = observed.model[observed.condition == "recur"].unique()
    rows = [
        (model, real.value[model], ours.value[model], ours.jk_lo[model], ours.jk_hi[model])
        for model in models
    ]
    return pd.DataFrame(rows, columns=["model", "observed", "simulated", "jk_lo", "jk_hi"])


def _hold_out(data: Decisions, observed: pd.DataFrame, runs_per_cell: int) -> Iterator[pd.DataFrame]:
    """Leave out each schedule. Then leave a model only what is public of the GPT and Gemini models."""

    def trial(test: str, models: Sequence[str], conditions: Sequence[str]) -> pd.DataFrame:
        held = (data.about.model.isin(models) & data.about.condition.isin(conditions)).to_numpy()
        cells = observed[observed.model.isin(models) & observed.condition.isin(conditions)]
        fits = fit(data, ~held)
        losses = data.about[held].assign(log_loss=data.losses(fits, held)).groupby(CELL).log_loss.mean()
        return (
            _compare(cells, _forward(data, fits, cells, runs_per_cell))
            .join(losses, on=CELL)
            .assign(test=test)
        )

    for condition in observed.condition.unique():
        yield trial("each schedule in turn", list(data.reply_chars), [condition])
    several = [name for name, wrong in SCHEDULES.items() if len(wrong) > 1]
    for model in observed.model[observed.condition.isin(several)].unique():
        yield trial("one model's four multi-failure schedules", [model], several)


def summary(found: Mapping[str, pd.DataFrame]) -> str:
    """Say in a few lines how well the stand-ins match the published logs, from the `shipped` tables."""
    losses = found["log_loss"]
    forward = found["forward"]
    errors = (forward.simulated - forward.observed).abs().groupby(forward.measure).mean()
    lines = [
        f"{FOLDS}-fold log-loss, split by run: {np.average(losses.log_loss, weights=losses.decisions):.3f} over "
        f"{losses.decisions.sum():,} decisions ({np.average(losses.baseline, weights=losses.decisions):.3f} "
        "for plain move frequencies).",
        f"Played forward: {forward.inside.sum()} of {len(forward)} values inside the observed bootstrap interval "
        f"({forward.inside_jk.sum()} inside the jackknife's); mean absolute error "
        f"{errors['volume']:.2f} in volume and {errors['q4_share']:.3f} in share.",
    ]
    for kind, rows in found["held_out"].groupby("test", sort=False):
        lines.append(f"With {kind} left out of the fit: {rows.inside.sum()} of {len(rows)} values inside.")
    for row in found["clustering"].itertuples():
        lines.append(
            f"{row.model!s}, Q4 checks per game after clustered minus spread failures: {row.simulated:+.2f} "
            f"[{row.jk_lo:+.2f}, {row.jk_hi:+.2f}] simulated, {row.observed:+.2f} published."
        )
    return "\n".join(lines)


if __name__ == "__main__":
    print("Fitting, and playing the validation. This takes a few minutes.", flush=True)
    try:
        refit()
    except EscapeRoomError as error:
        raise SystemExit(str(error)) from None
    print(summary(shipped()))
