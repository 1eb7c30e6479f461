"""Draw tables as figures. Each function returns a matplotlib figure that names its source and shows itself.

    formation = er.contrast(results.select("smooth"), results.select("anchor"))
    er.figures.contrasts({"checks per game: smooth minus anchor": formation}, "Formation")

`contrasts`, `map_of_trust` and `comparison` draw what `er.contrast` and `er.compare` return. The others draw
the standard tables. For a figure of your own in the same look, see `theme.style` and `theme.stamp`.
"""

from . import theme, validity
from .checking import anchors, exposure, formation, one_strike, schedules, speeds
from .estimates import by_condition, comparison, contrasts, priors, profile, seats
from .payoff import coins, deaths, excess, scores, stakes
from .trust_map import map_of_trust

__all__ = [
    "anchors",
    "by_condition",
    "coins",
    "comparison",
    "contrasts",
    "deaths",
    "excess",
    "exposure",
    "formation",
    "map_of_trust",
    "one_strike",
    "priors",
    "profile",
    "schedules",
    "scores",
    "seats",
    "speeds",
    "stakes",
    "theme",
    "validity",
]
