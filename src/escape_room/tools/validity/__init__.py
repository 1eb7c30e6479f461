"""What simulation can tell: whether intervals and verdicts hold, and how well the stand-ins match real models.

    games = er.validity.population("sim:gpt-5.1", ["anchor", "smooth", "1-strike"])
    er.validity.interval_coverage(games)

`shipped` has the results of the simulations that take minutes. `er.plan_runs` says how many runs to pay for.
"""

from .coverage import coverage as interval_coverage
from .simulation import population
from .validation import shipped

__all__ = ["interval_coverage", "population", "shipped"]
