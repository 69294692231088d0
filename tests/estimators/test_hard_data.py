"""A fit of hard data tells the truth."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, log_expit, logsumexp
from scipy.stats import norm
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from skordinal import ProportionalOddsClassifier
from skordinal.exceptions import (
    CollinearityWarning,
    CrossingWarning,
    EmptyLevelWarning,
    SeparationWarning,
)
from skordinal.metrics import neg_aic
from skordinal.model_selection import InSample
from tests.estimators.cases import (
    ALL,
    MIXED,
    ONE_OCCASION,
    ORDINAL,
    TVEMS,
    assert_same_fit,
    data,
    each,
    make,
    predictions,
    reference,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@each(MIXED)
def test_no_variation_between_subjects(name):
    X, y = data()
    # Every subject gives each answer equally often.
    y = X.assign(latent=y + X["p"]).groupby("id")["latent"].rank().sub(1) // 2
    X["x"] -= X.groupby("id")["x"].transform("mean")
    model, plain = make(name).fit(X, y), make(name).set_params(subject=None).fit(X, y)
    assert model.converged_ and model.random_effects_cov_[0, 0] == 0 and model.icc_ == 0
    assert_allclose(model.coef_, plain.coef_, atol=1e-5)
    assert model.log_likelihood_ == pytest.approx(plain.log_likelihood_, abs=1e-6)


@pytest.mark.parametrize(
    ("sizes", "spread"), [([1000] * 5, 1), ([20_000] + [4] * 60, 1), ([8] * 150, 8)]
)
def test_the_integral_is_exact(sizes, spread):
    rng, ids = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    x = rng.integers(0, 2, len(ids))
    latent = x + spread * rng.normal(size=len(sizes))[ids] + rng.logistic(size=len(ids))
    X = pd.DataFrame({"id": ids, "x": x, "y": np.digitize(latent, [-1, 1])})
    model = ProportionalOddsClassifier("x", subject="id").fit(X, X["y"])

    cells, grid = X.value_counts().reset_index(), np.linspace(-8, 8, 4001)
    eta = cells[["x"]].to_numpy() * model.coef_ + grid * np.sqrt(model.random_effects_cov_[0, 0])
    cuts = np.r_[-np.inf, model.thresholds_, np.inf]
    low, high = cuts[cells["y"], None], cuts[cells["y"] + 1, None]
    logs = log_expit(eta - low) + log_expit(high - eta) + np.log1p(-np.exp(low - high))
    by_subject = pd.DataFrame(logs * cells[["count"]].to_numpy()).groupby(cells["id"]).sum()
    exact = logsumexp(by_subject + norm.logpdf(grid), b=grid[1] - grid[0], axis=1).sum()
    assert model.converged_
    assert model.log_likelihood_ == pytest.approx(exact, abs=2e-3)


@each(ORDINAL)
@pytest.mark.parametrize("absent", [-1, 1, 9])
def test_a_level_that_never_occurs(name, absent):
    X, y = data()
    levels = sorted([0, 2, 4, absent])
    with pytest.warns(EmptyLevelWarning, match=f"level {absent} never occurs"):
        model = make(name, levels=levels).fit(X, 2 * y)
    expected = np.insert(reference(name).predict_proba(X), levels.index(absent), 0, axis=1)
    assert_allclose(model.predict_proba(X), expected, atol=1e-7)
    assert model.n_parameters_ == reference(name).n_parameters_
    assert len(model.probability_table(X[:2])) == 8 and str(absent) in str(model.summary())


@each(ORDINAL)
def test_separation(name):
    X, y = data()
    X["cured"] = (y == 0) & (X["k"] == 1)
    with pytest.warns(SeparationWarning, match="'cured'"):
        model = make(name, others=["cured"]).fit(X, y)
    table = model.coef_table().filter(like="cured", axis=0)
    assert not model.converged_ and not np.isfinite(table["upper"] - table["lower"]).all()


def test_a_search_cannot_choose_a_separated_curve():
    X, y = data()
    y[X["t"] < 20] = 0
    with pytest.warns(SeparationWarning, match="'Intercept'"):
        model = make("tvem", n_knots=3, degree=1).fit(X, y)
    assert not np.isfinite(model.effect_curve("Intercept", [1])[["lower", "upper"]]).all(axis=None)
    search = GridSearchCV(model, {"n_knots": [3, 0]}, scoring=neg_aic, cv=InSample())
    with warnings.catch_warnings(action="ignore"):
        assert search.fit(X, y).best_params_ == {"n_knots": 0}


@each(ALL)
@pytest.mark.parametrize(
    "form", [lambda X: 0.1, lambda X: "only", lambda X: 3 * X["x"] + 1e3 * (X["g"] == "b")]
)
def test_a_constant_or_collinear_covariate(name, form):
    X, y = data()
    X["again"] = form(X)
    with pytest.warns(CollinearityWarning, match="'again'"):
        model = make(name, others=["g", "again"]).fit(X, y)
    assert_same_fit(model, X, reference(name), atol=1e-5)
    table = model.coef_table()
    again = table.index.str.contains("again")
    assert again.any() and table[again].isna().all(axis=None)
    assert table[~again].notna().all(axis=None)


@each(ALL)
def test_max_iter(name):
    options = {"random_effects": "slope"} if name == "linear" else {}
    with pytest.warns(ConvergenceWarning, match="max_iter") as caught:
        model = make(name, max_iter=1, **options).fit(*data())
    assert not model.converged_ and caught[0].filename == __file__
    assert "did not converge" in str(model.summary()).splitlines()[0]


@each(TVEMS)
def test_times_outside_the_training_range(name):
    X, _ = data()
    model, edges, beyond = reference(name), [X["t"].min(), X["t"].max()], [-100, 1e9]
    assert_allclose(
        predictions(model, X[:2].assign(t=beyond)), predictions(model, X[:2].assign(t=edges))
    )
    assert model.effect_curve("x", beyond).drop(columns="time").isna().all(axis=None)


@pytest.mark.parametrize(
    "model",
    [make("trend"), make("odds", nonproportional="all"), make("tvem", nonproportional=["x"])],
)
def test_crossing_curves(model):
    X, y = data()
    assert model.fit(X, y).predict_proba(X).min() >= 0
    with pytest.warns(CrossingWarning):
        probabilities = model.predict_proba(X.iloc[[0, 0]].assign(x=[-1e3, 1e3]))
    assert probabilities.min() >= 0
    assert_allclose(probabilities.sum(axis=1), 1)


def test_tied_scores():
    X, y = data()
    # The middle level has the highest x, so the best ordered scores tie it with the top one.
    y = y.map({0: 0, 1: 2, 2: 1})
    model = make("stereotype").fit(X, y)
    assert model.scores_.tolist() == [0, 1, 1]
    table = model.score_table(X, y)[["lower", "upper"]]
    assert ((table >= 0) & (table <= 1)).all(axis=None)


@each(ONE_OCCASION)
def test_two_levels_are_logistic_regression(name):
    X, y = data()
    model = make(name, others=["p"]).fit(X, y > 0)
    peer = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-12)
    peer.fit(X[["x", "p"]], y > 0)
    assert_allclose(model.coef_.ravel(), peer.coef_[0], atol=1e-6)
    assert_allclose(
        model.predict_proba(X)[:, 1], expit(peer.decision_function(X[["x", "p"]])), atol=1e-6
    )
    assert model.n_parameters_ == 3


@each(TVEMS)
@pytest.mark.parametrize("n_times", [2, 3, 4, 5, 7, 20, 100_000])
def test_learned_smoothness_at_any_number_of_times(name, n_times):
    rng, n = np.random.default_rng(n_times), max(n_times, 3000)
    X = pd.DataFrame({"t": np.resize(np.linspace(0, 1, n_times) ** 2, n), "x": rng.normal(size=n)})
    y = X["x"] * (1 + X["t"]) + rng.logistic(size=n)
    y = y if name == "linear" else np.digitize(y, [-1, 1])
    model = make(name, others=[], subject=None, n_knots="auto", degree=3).fit(X, y)
    curve = model.effect_curve("x", np.unique(X["t"])[:: 1 + n_times // 50])
    assert model.converged_ and curve["std_error"].max() < 0.25
    assert (abs(curve["estimate"] - 1 - curve["time"]) < 4 * curve["std_error"]).all()
