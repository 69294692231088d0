"""One file for each likelihood."""

from .base import Cells, Family, Layout
from .baseline import BaselineCategory
from .cumulative import Cumulative
from .stereotype import Stereotype
from .zero_inflated import ZeroInflated

__all__ = [
    "BaselineCategory",
    "Cells",
    "Cumulative",
    "Family",
    "Layout",
    "Stereotype",
    "ZeroInflated",
]
