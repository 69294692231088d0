"""Short runs of the simulations in tests/validation, with limits of three standard errors."""

import numpy as np
import pytest

from tests.validation import curves, stereotype
from tests.validation.simulate import simulate

SCENARIOS = curves.SCENARIOS | stereotype.SCENARIOS


@pytest.mark.parametrize(
    ("name", "n_runs", "nominal"),
    [
        ("coverage, 2 knots", 60, 0.95),
        ("15 subjects, marginal", 150, 0.95),
        ("scores, tied", 25, 0.95),
        ("size, 30 x 10, 2 knots", 100, 0.05),
        ("grouped, strong", 100, 0.05),
        ("ordinality, strong", 100, 0.05),
        ("odds, strong", 80, 0.05),
        ("effects, all zero", 150, 0.05),
    ],
)
def test_error_rates(name, n_runs, nominal):
    runs = simulate(SCENARIOS[name][0], n_runs)
    rates = runs.drop(
        columns=["converged", "by bootstrap", "plain Wald rejects", "covers"], errors="ignore"
    ).mean()
    assert len(rates) and np.all(np.abs(rates - nominal) < 3 * np.sqrt(0.05 * 0.95 / n_runs)), rates
