"""What must hold for every model, on any data."""

import pickle
import warnings

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from tests.estimators.cases import (
    ALL,
    ORDINAL,
    assert_same_fit,
    data,
    each,
    make,
    predictions,
    with_formula,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
quick = settings(
    max_examples=4, derandomize=True, deadline=None, database=None, phases=[Phase.generate]
)
seeds = st.integers(0, 10_000)
scales = st.builds(
    lambda sign, power: sign * 10.0**power, st.sampled_from([-1, 1]), st.floats(-6, 6)
)
offsets = st.floats(-1e4, 1e4)
variants = pytest.mark.parametrize(
    ("name", "options"),
    [(name, {}) for name in ALL]
    + [
        ("tvem", {"n_knots": "auto"}),
        ("tvem", {"random_effects": None}),
        ("linear", {"n_knots": "auto", "random_effects": "slope"}),
        ("odds", {"nonproportional": ["g"]}),
    ],
)


@each(ORDINAL)
@quick
@given(seeds, scales, st.sampled_from(["marginal", "subject", "blup", "zero"]))
def test_probabilities_are_probabilities(name, seed, scale, kind):
    X, y = data(seed)
    model = make(name).fit(X, y)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        probabilities = model.predict_proba(X.assign(x=X["x"] * scale), kind=kind)
    assert probabilities.min() >= 0 and probabilities.max() <= 1
    assert_allclose(probabilities.sum(axis=1), 1)


@variants
@quick
@given(seeds, scales, offsets, scales, offsets)
def test_order_labels_and_units_do_not_matter(name, options, seed, x_unit, x_zero, t_unit, t_zero):
    (X, y), rng = data(seed), np.random.default_rng(seed)
    expected, order = make(name, **options).fit(X, y), rng.permutation(len(X))
    changed = X.assign(
        id=rng.permutation(50)[X["id"]].astype(str),
        x=(X["x"] + x_zero) * x_unit,
        t=(X["t"] + t_zero) * t_unit,
    )
    if name != "linear":
        options = options | {"levels": rng.permutation(["p", "q", "r"]).tolist()}
        y = y.map(dict(enumerate(options["levels"])))
    model = make(name, **options).fit(changed.iloc[order], y.iloc[order])
    assert_same_fit(model, changed, expected, X, atol=1e-4)


@each(ALL)
@quick
@given(seeds)
def test_reversing_the_scale(name, seed):
    X, y = data(seed)
    model, mirrored = make(name).fit(X, y), make(name).fit(X, 2 - y)
    assert mirrored.log_likelihood_ == pytest.approx(model.log_likelihood_, abs=1e-5)
    if name != "baseline":
        flipped = model.coef_[::-1] if name == "trend" else model.coef_
        assert_allclose(mirrored.coef_, -flipped, atol=1e-4)
    if name != "linear":
        assert_allclose(mirrored.predict_proba(X), model.predict_proba(X)[:, ::-1], atol=1e-5)


@variants
@quick
@given(seeds)
def test_weights_are_repeated_rows(name, options, seed):
    X, y = data(seed)
    counts = np.random.default_rng(seed).integers(0, 4, len(X))
    repeated = make(name, **options).fit(X.loc[X.index.repeat(counts)], y.repeat(counts))
    assert_same_fit(make(name, **options).fit(X, y, counts), X, repeated, X, atol=1e-4)


@pytest.mark.parametrize(
    "nested",
    [
        [make("odds", others=[]), make("odds"), make("trend", trend=["x"]), make("trend")],
        [make("odds"), make("odds", nonproportional="g"), make("odds", nonproportional="all")],
        [make("stereotype", scores="equal"), make("stereotype"), make("baseline")],
        [make("stereotype"), make("mixed_stereotype")],
        [make("odds"), make("mixed_odds"), make("tvem", n_knots=0, degree=1), make("tvem")],
        [make("tvem", random_effects=r) for r in ("intercept", "uncorrelated_slope", "slope")],
        [make("linear", random_effects=r) for r in ("intercept", "uncorrelated_slope", "slope")],
    ],
)
@quick
@given(seeds)
def test_a_nested_model_never_fits_better(nested, seed):
    likelihoods = [clone(model).fit(*data(seed)).log_likelihood_ for model in nested]
    assert np.diff(likelihoods).min() > -1e-3


@each(ALL)
@settings(quick, max_examples=3)
@given(
    seeds, st.sampled_from(["center(x) * g", "poly(x, 2) + C(k)", "bs(p, df=4) + np.exp(x / 9)"])
)
def test_clones_and_pickles_predict_the_same(name, seed, formula):
    X, y = data(seed)
    model = with_formula(name, formula).fit(X, y)
    expected = predictions(model, X[:9], kind="subject")
    for copy in (clone(model).fit(X, y), pickle.loads(pickle.dumps(model))):
        assert_array_equal(predictions(copy, X[:9], kind="subject"), expected)
        assert str(copy.summary()) == str(model.summary())
