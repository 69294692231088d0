"""One small data set, and every model set up to fit it."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skordinal import (
    BaselineCategoryClassifier,
    LinearTVEM,
    OrderedStereotypeClassifier,
    ProportionalOddsClassifier,
    TimeVaryingOrdinalRegressor,
    TrendOddsClassifier,
)

WORDS = ["never", "sometimes", "often"]
TVEMS = ["tvem", "linear"]
MIXED = [*TVEMS, "mixed_odds", "mixed_stereotype"]
ONE_OCCASION = ["odds", "stereotype", "trend", "baseline"]
ALL = MIXED + ONE_OCCASION
ORDINAL = [name for name in ALL if name != "linear"]


def each(names):
    return pytest.mark.parametrize("name", names)


def make(name, x="x", others=("g",), time="t", subject="id", **parameters):
    """A model of the column ``x``, whose effect varies in a TVEM, and of the ``others``."""
    if name in TVEMS:
        model = TimeVaryingOrdinalRegressor if name == "tvem" else LinearTVEM
        terms = {"time_varying": [x], "constant": list(others), "n_knots": 1, "degree": 2}
        return model(time=time, subject=subject, **terms | parameters)
    model = {
        "odds": ProportionalOddsClassifier,
        "stereotype": OrderedStereotypeClassifier,
        "trend": TrendOddsClassifier,
        "baseline": BaselineCategoryClassifier,
    }[name.removeprefix("mixed_")]
    grouping = {"subject": subject} if name in MIXED else {}
    return model(**{"formula": [x, *others]} | grouping | parameters)


def with_formula(name, formula):
    if name in TVEMS:
        return make(name, time_varying=None, constant=formula)
    return make(name, formula=formula)


@cache
def _simulate(seed, n_subjects, n_waves):
    rng, n = np.random.default_rng(seed), n_subjects * n_waves
    X = pd.DataFrame(
        {
            "id": np.repeat(np.arange(n_subjects), n_waves),
            "t": np.tile(np.arange(n_waves), n_subjects) * 10 + rng.integers(0, 10, n),
            # Sixty-fourths, which single precision holds exactly.
            "x": np.round(rng.normal(size=n) * 64) / 64,
            "g": rng.choice(["a", "b", "c"], n),
            "k": rng.integers(1, 4, n),
            "p": rng.uniform(1, 3, n),
        }
    )
    latent = X["x"] + rng.normal(size=n_subjects)[X["id"]] + rng.logistic(size=n)
    return X, pd.Series(np.digitize(latent, [-1, 1]), name="y")


def data(seed=0, n_subjects=50, n_waves=6):
    X, y = _simulate(seed, n_subjects, n_waves)
    return X.copy(), y.copy()


@cache
def reference(name):
    """The fit of the clean data. Do not change it."""
    return make(name).fit(*data())


def predictions(model, X, **options):
    """Means, or probabilities with the lowest level first."""
    if isinstance(model, LinearTVEM):
        return model.predict(X, **options)
    order = [model.classes_.tolist().index(level) for level in model.levels_.tolist()]
    return model.predict_proba(X, **options)[:, order]


def assert_same_fit(model, X, expected, X_expected=None, atol=1e-6):
    X_expected = data()[0] if X_expected is None else X_expected
    assert model.converged_
    assert model.log_likelihood_ == pytest.approx(expected.log_likelihood_, abs=atol)
    assert model.n_parameters_ == pytest.approx(expected.n_parameters_, abs=atol)
    assert model.bic_ == pytest.approx(expected.bic_, abs=10 * atol)
    assert_allclose(
        predictions(model, X, kind="blup"),
        predictions(expected, X_expected, kind="blup"),
        atol=atol,
    )
