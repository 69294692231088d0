"""What the simulators share."""

from numbers import Integral, Real
from typing import TypeAlias

import numpy as np
from scipy.special import softmax
from sklearn.utils import check_scalar

Seed: TypeAlias = int | np.random.SeedSequence | np.random.Generator | np.random.RandomState | None

# The trapezoid rule for a standard normal. Unlike Gauss-Hermite it stays exact for steep curves.
NORMAL_NODES = np.linspace(-6, 6, 121)
NORMAL_WEIGHTS = softmax(-(NORMAL_NODES**2) / 2)


def generator(random_state: Seed) -> np.random.Generator | np.random.RandomState:
    """Accept scikit-learn's ``RandomState`` as well as all that seeds a NumPy generator."""
    if isinstance(random_state, np.random.RandomState):
        return random_state
    return np.random.default_rng(random_state)


def check_counts(minimum: int, **counts: int) -> None:
    """Refuse any count that is not a whole number of at least `minimum`."""
    for name, count in counts.items():
        check_scalar(count, name, Integral, min_val=minimum)


def check_standard_deviations(**deviations: float) -> None:
    """Refuse any standard deviation that is negative or not finite."""
    for name, deviation in deviations.items():
        if not (isinstance(deviation, Real) and 0 <= deviation < np.inf):
            raise ValueError(f"{name} must be a finite number of at least 0, not {deviation!r}.")
