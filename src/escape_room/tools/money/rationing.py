"""Choose the runs to play under a cap, so that the money ends in whole runs and the conditions stay level.

The runs stand in one order, in turn across the conditions, and the first of them are funded: as many as the cap is
likely to finish. Were runs played until the money ran out, the cheap and trusting ones would be those that finish.
"""

import math
from collections import Counter

from ..study.layout import Run
from .forecast import UNITS, Amounts, Forecast, setting
from .ledger import Ledger

STALE = 0.995  # a new plan is due once what is left has fallen to this share
SURPRISE = 10  # times the forecast dollars, which a model may cost until one of its games has ended


class Rationing:
    """Keep the forecast's unfinished runs in order, and say which of them the cap funds."""

    def __init__(self, forecast: Forecast, ledger: Ledger) -> None:
        self.forecast = forecast
        self.ledger = ledger
        self.answered = Counter[str]()  # what this command's replies have cost, by unit
        self._before = self._counted()
        self._planned = self._left()
        live = [run for run in forecast.runs.values() if run.cell.live]
        self.order = {run.id: run for run in sorted(live, key=self._turn)}

    def _turn(self, run: Run) -> tuple[float, ...]:
        """Begun runs come first. What a run has cost has no say in its place."""
        cell = run.cell
        begun = run.id in self.forecast.begun
        return not begun, run.replicate / cell.replicates, bool(cell.parent), -cell.design.games

    @property
    def stale(self) -> bool:
        """Whether enough has been spent for a new plan."""
        return any(left < STALE * self._planned[unit] for unit, left in self._left().items())

    def plan(self) -> list[Run]:
        """Return the runs that may begin or go on now, in order.

        A begun run goes on if it is likely to finish. A new one begins only if it would finish with bad luck too.
        """
        self._planned = self._left()
        room = self._room()
        free: list[Run] = []
        funded: list[Run] = []
        total = Counter[str]()
        full = False
        for run in self.order.values():
            need = self.forecast.need(run, run.cell.readers)
            if not need["dollars"] and self.ledger.max_calls is None:
                free.append(run)
            elif not full:
                total.update(need)
                begun = run.id in self.forecast.begun
                for unit in UNITS:
                    margin = 1 if begun else self._margin(run, len(funded) + 1, unit)
                    full |= total[unit] * margin > room[unit]
                # With nothing else to wait for, what is left goes to a begun run, or to a cell that has none.
                if not full or (not funded and (begun or run.replicate == 0)):
                    funded.append(run)
        return free + funded

    def _margin(self, run: Run, runs: int, unit: str) -> float:
        models = {setting(run.cell.design, seat) for seat in run.cell.readers}
        if unit == "dollars" and not models <= self.forecast.tried:
            return SURPRISE
        return self.forecast.spread(run, runs, unit)

    def shortfall(self) -> str:
        """Say why the runs that remain were not begun."""
        runs = list(self.order.values())
        needs = [self.forecast.need(run, run.cell.readers) for run in runs]
        left = self._left()
        if needs[0]["calls"] * self.forecast.spread(runs[0], 1, "calls") > self._room()["calls"]:
            cap = f"cap of {self.ledger.max_calls:,} calls"
            unused = f"{left['calls']:,} are left unused"
            enough = f"{self.ledger.calls + sum(need['calls'] for need in needs):,.0f} calls"
        else:
            cap = f"budget of ${self.ledger.budget or 0:,.2f}"
            unused = f"${left['dollars']:,.2f} is left unspent"
            enough = (
                f"${self.ledger.dollars + self.ledger.dearest + sum(need['dollars'] for need in needs):,.2f}"
            )
        return (
            f"The {cap} is reached, with {len(runs):,} of the runs not begun. {unused}, since a run is begun only "
            f"if it is likely to finish. Raise it to go on: all the runs come to about {enough}"
        )

    def _counted(self) -> Amounts:
        return {"calls": self.ledger.calls, "dollars": self.ledger.dollars}

    def _left(self) -> Amounts:
        caps = {"calls": self.ledger.max_calls, "dollars": self.ledger.budget}
        counted = self._counted()
        return {unit: math.inf if cap is None else max(0, cap - counted[unit]) for unit, cap in caps.items()}

    def _room(self) -> Amounts:
        """Return what is left for replies. The cap also counts lost calls, and reserves the last call's worst case."""
        room = self._left()
        room["dollars"] = max(0, room["dollars"] - self.ledger.dearest)
        for unit, counted in self._counted().items():
            if 0 < self.answered[unit] < counted - self._before[unit]:
                room[unit] *= self.answered[unit] / (counted - self._before[unit])
        return room
