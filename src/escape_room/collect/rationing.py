"""Under a cap, which runs may be played, so that the money ends in whole runs and the study stays balanced.

The runs stand in one order, fixed before any call, and those are funded that the cap is likely to finish.
Were runs played until the money ran out, the cheap and trusting ones would be those that finish.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Sequence

from ..providers.base import Reply
from ..records import Key
from ..study.layout import Run
from ..study.models import Model
from .forecast import Amount, Forecast, Need, Progress
from .ledger import Ledger

DOUBT_MARGIN, LUCK_MARGIN = 2, 2.5  # in standard deviations: of the forecast, and of the runs themselves
BLIND = 0.2  # of what is left: the most that opening moves may cost before their model has been heard
AHEAD = 0.2  # of its runs: how far a cell may get ahead of one whose next run is too dear
NEWS = 1.1  # the growth in calls seen that is worth a new plan
SPENDING = 0.98  # so is a fall of what is left to this share


def _share(run: Run) -> float:
    """How much of its cell comes before a run."""
    return run.replicate / run.cell.replicates


def _wary(amount: Amount) -> float:
    return amount.likely + DOUBT_MARGIN * amount.doubt + LUCK_MARGIN * math.sqrt(amount.variance)


def _likely(amount: Amount) -> float:
    return amount.likely


class Rationing:
    def __init__(
        self, runs: Sequence[Run], forecast: Forecast, ledger: Ledger, reserve: Callable[[Run], float]
    ) -> None:
        """`reserve` is the most that one call of a run can cost, which must be left when it is made."""
        self.forecast, self.ledger, self.reserve = forecast, ledger, reserve
        self.ample = False  # whether the last plan funded every run
        self._uncounted: dict[tuple[str, int], deque[tuple[Run, Progress]]] = defaultdict(deque)
        self._before = (ledger.dollars, ledger.calls)
        self._dollars, self._calls = 0.0, 0  # of the replies since then, going by their tokens
        self._planned = (
            math.inf,
            math.inf,
            0,
        )  # the dollars and calls left, and the replies, at the last plan

        def place(run: Run) -> tuple[float, ...]:
            need = self._rest(run)
            begun = run.id in forecast.begun  # its own cost must have no say in its place
            return (
                (0, _share(run))
                if begun
                else (1, _share(run), run.cell.parent is not None, need.dollars.likely, need.calls.likely)
            )

        self._fresh: dict[int, Need] = {}  # an unbegun run's need, by cell
        self._reserves: dict[int, float] = {}  # by cell
        self.order = {run.id: run for run in sorted(runs, key=place)}

    def begin(self, run: Run) -> None:
        progress = self.forecast.begun.setdefault(
            run.id, Progress(self.forecast.roles(run.cell.design.json), run.cell.design.shared)
        )
        for game in range(progress.games + 1, run.cell.design.games + 1):
            self._uncounted[run.cell.team, game].append((run, progress))

    def answered(self, run: Run, model: Model, key: Key, reply: Reply) -> None:
        use = self.forecast.call(self.forecast.begun[run.id], key, reply)
        self._dollars += self.forecast.dollars(model, use)
        self._calls += 1

    def played(self, run: Run) -> None:
        progress = self.forecast.begun[run.id]
        progress.games += 1
        self._count(run.cell.team, progress.games)

    def _count(self, team: str, game: int) -> None:
        """Trusting games end first, so games are counted in the order in which their runs began."""
        queue = self._uncounted[team, game]
        while queue:
            run, progress = queue[0]
            if progress.games >= game:
                self.forecast.count(progress, game)
            elif run.id in self.order:
                return
            queue.popleft()

    def close(self, run: Run) -> None:
        """The run is finished, or cannot go on."""
        self.order.pop(run.id, None)
        self.forecast.begun.pop(run.id, None)

    @property
    def stale(self) -> bool:
        dollars, calls, replies = self._planned
        if self._dollars_left < dollars * SPENDING or self._calls_left < calls * SPENDING:
            return True
        return not self.ample and self._calls > replies * NEWS

    def plan(self) -> list[Run]:
        """The runs that may begin or go on now, in order."""
        self._planned = (max(0, self._dollars_left), self._calls_left, self._calls)
        self._fresh.clear()
        self._reserves.clear()
        free, funded, need, reserve = [], list[Run](), Need(), 0.0
        waiting = paused = False
        furthest, blind = math.inf, 0.0
        for run in self.order.values():
            rest, begun = self._rest(run), run.id in self.forecast.begun
            if not rest.dollars.likely and self.ledger.max_calls is None:
                free.append(run)
                continue
            if paused or (not begun and (waiting or _share(run) > furthest)):
                continue
            most = max(reserve, self._reserve(run))
            # With nothing else to wait for, what is left goes to a begun run, or to a cell that has none.
            owed = begun or run.replicate == 0
            if (owed and not funded) or self._fits(need + rest, most, _likely if begun else _wary):
                funded.append(run)
                need, reserve = need + rest, most
                if not self.forecast.heard(run.cell):
                    blind += len(run.cell.live) * self._reserve(run)
                    waiting = waiting or blind > BLIND * self._dollars_left
            elif begun:
                paused = True
            elif owed or self._fits(rest, self._reserve(run), _wary):
                waiting = True
            else:
                furthest = min(furthest, _share(run) + max(AHEAD, 1 / run.cell.replicates))
        self.ample = len(free) + len(funded) == len(self.order)
        return free + funded

    def shortfall(self) -> str:
        """Why the runs that remain were not begun."""
        runs = list(self.order.values())
        need, reserve = self._rest(runs[0]), self.reserve(runs[0])
        total = sum((self._rest(run) for run in runs), Need())
        dearer, oftener = self._surcharges()
        if _wary(need.calls) * oftener > self._calls_left:
            cap = f"The cap of {self.ledger.max_calls:,} calls"
            left = f"{self._calls_left:,} are left unused"
            following = f"could take {_wary(need.calls) * oftener:,.0f}"
            enough = f"{self.ledger.calls + total.calls.likely * oftener:,.0f} calls"
        else:
            cap = f"The budget of ${self.ledger.budget or 0:,.2f}"
            left = f"${max(0, self._dollars_left):,.2f} is left unspent"
            following = (
                f"could cost ${_wary(need.dollars) * dearer:,.2f}, besides the ${reserve:,.2f} that a call "
                "must have in reserve"
            )
            enough = f"${self.ledger.dollars + total.dollars.likely * dearer + reserve:,.2f}"
        return (
            f"{cap} is reached, with {len(runs):,} of the runs not begun. {left}, since the next run "
            f"({runs[0].cell.model}, {runs[0].cell.condition}) {following}, and a run is begun only if it is "
            f"likely to finish. Raise it to go on: all the runs come to about {enough}"
        )

    def _rest(self, run: Run) -> Need:
        if run.id in self.forecast.begun:
            return sum(self.forecast.rest(run).values(), Need())
        if id(run.cell) not in self._fresh:
            self._fresh[id(run.cell)] = sum(self.forecast.rest(run).values(), Need())
        return self._fresh[id(run.cell)]

    def _reserve(self, run: Run) -> float:
        if id(run.cell) not in self._reserves:
            self._reserves[id(run.cell)] = self.reserve(run)
        return self._reserves[id(run.cell)]

    def _fits(self, need: Need, reserve: float, size: Callable[[Amount], float]) -> bool:
        dearer, oftener = self._surcharges()
        if size(need.calls) * oftener > self._calls_left:
            return False
        return not need.dollars.likely or size(need.dollars) * dearer + reserve <= self._dollars_left

    def _surcharges(self) -> tuple[float, float]:
        """The cap also counts lost calls and a server's own prices, which tokens do not show."""
        if not self._calls:
            return 1, 1
        dollars, calls = self._before
        dearer = (self.ledger.dollars - dollars) / self._dollars if self._dollars else 1
        return max(1, dearer), max(1, (self.ledger.calls - calls) / self._calls)

    @property
    def _dollars_left(self) -> float:
        return math.inf if self.ledger.budget is None else self.ledger.budget - self.ledger.dollars

    @property
    def _calls_left(self) -> float:
        return (
            math.inf if self.ledger.max_calls is None else max(0, self.ledger.max_calls - self.ledger.calls)
        )
