"""Tables in, figures out, in one theme. Each function returns a matplotlib figure that names its source.

    formation = er.contrast(results.select("smooth"), results.select("anchor"))
    er.figures.contrasts({"checks per game: smooth minus anchor": formation}, "Formation")

`contrasts`, `map_of_trust` and `comparison` draw what `er.contrast` and `er.compare` return. The others draw
the standard tables. For a figure of your own in the same look, see `theme.style` and `theme.stamp`.
"""

from . import checking as checking
from . import estimates as estimates
from . import payoff as payoff
from . import theme, validity
from . import trust_map as trust_map
from .checking import anchors, formation, one_strike, schedules, speeds
from .estimates import by_condition, priors, seats
from .outcomes import comparison, contrasts
from .payoff import coins, deaths, excess, scores
from .trust_map import map_of_trust

__all__ = [
    "anchors",
    "by_condition",
    "coins",
    "comparison",
    "contrasts",
    "deaths",
    "excess",
    "formation",
    "map_of_trust",
    "one_strike",
    "priors",
    "schedules",
    "scores",
    "seats",
    "speeds",
    "theme",
    "validity",
]
