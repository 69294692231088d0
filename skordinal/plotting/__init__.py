"""Figures of fitted models.

Each function takes a model, or a Pipeline or search that ends in one, and draws on ``ax`` or on
a new figure. It returns the Axes, or a flat array of them if there are several panels. None
calls ``show`` or changes ``rcParams``.
"""

from ._effects import plot_effects
from ._knot_search import plot_knot_search
from ._probabilities import plot_probabilities
from ._proportional_odds import plot_proportional_odds
from ._scores import plot_scores

__all__ = [
    "plot_effects",
    "plot_knot_search",
    "plot_probabilities",
    "plot_proportional_odds",
    "plot_scores",
]
