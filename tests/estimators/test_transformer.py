"""The spline design as a transformer."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer

from skordinal import BSplineTimeInteraction, ProportionalOddsClassifier
from skordinal.exceptions import TooManyKnotsError
from skordinal.metrics import neg_aic
from skordinal.model_selection import InSample
from tests.estimators.cases import data, make


def spline(**parameters):
    return BSplineTimeInteraction(**{"time": "t", "time_varying": ["x"]} | parameters)


def as_polars(X):
    return pl.DataFrame({name: X[name].tolist() for name in X})


@pytest.mark.parametrize("degree", [1, 2, 3, 5])
@pytest.mark.parametrize("n_knots", [0, 1, 4])
def test_the_basis_is_scikit_learns(n_knots, degree):
    X = data()[0][["t", "x"]]
    new = X.assign(t=X["t"] * 1.5 - 10)
    basis = SplineTransformer(n_knots + 2, degree).fit(X[["t"]]).transform(new[["t"]])
    expected = np.hstack([basis, basis * X[["x"]].to_numpy()])
    for include_bias in (True, False):
        step = spline(n_knots=n_knots, degree=degree, include_bias=include_bias).fit(X)
        assert_allclose(step.transform(new), expected[:, 1 - include_bias :], atol=1e-12)


@pytest.mark.parametrize("subject", ["id", None])
@pytest.mark.parametrize(
    "form",
    [
        lambda X: X,
        as_polars,
        lambda X: X.assign(id=X["id"] + 2**60, t=pd.to_datetime(X["t"], unit="D"), x=X["x"] + 1e6),
    ],
)
@pytest.mark.parametrize("terms", [["x"], "center(x) * C(k)"])
def test_a_pipeline_is_the_ordinal_tvem(subject, form, terms):
    X, y = data()
    X = form(X)[["g", "t", "x"] + ["k"] * isinstance(terms, str) + ["id"] * bool(subject)]
    shape = {"time_varying": terms, "n_knots": 1 if terms == ["x"] else 0, "degree": 2}
    tvem = make("tvem", subject=subject, **shape).fit(X, y)
    pipeline = make_pipeline(spline(**shape), ProportionalOddsClassifier(subject=subject)).fit(X, y)
    assert pipeline[-1].aic_ == pytest.approx(tvem.aic_, abs=1e-5)
    assert_allclose(
        pipeline.predict_proba(X, kind="subject"), tvem.predict_proba(X, kind="subject"), atol=1e-5
    )
    assert_allclose(pipeline[-1].coef_table().loc[["g[T.b]", "g[T.c]"]], tvem.coef_table(), 1e-3)


def test_a_search_over_a_pipeline():
    X, y = data()
    X = X[["id", "t", "x", "g"]]
    pipeline = make_pipeline(spline(degree=2), ProportionalOddsClassifier(subject="id"))
    grid = {"bsplinetimeinteraction__n_knots": [0, 2]}
    search = GridSearchCV(pipeline, grid, scoring=neg_aic, cv=InSample()).fit(X, y)
    expected = [-make("tvem", n_knots=n_knots).fit(X, y).aic_ for n_knots in (0, 2)]
    assert_allclose(search.cv_results_["mean_test_score"], expected)
    assert_allclose(search.predict_proba(X.drop(columns="id")), search.predict_proba(X))


def test_other_columns_and_the_index_pass_through():
    X = data()[0].astype({"g": "category", "k": "Int8"}).assign(p=np.nan).set_axis([3] * 300)
    step = spline(n_knots=0, degree=1).fit(X)
    out = step.transform(X.iloc[:, ::-1])
    names = ["id", "t[2/2]", "x:t[1/2]", "x:t[2/2]", "g", "k", "p"]
    assert out.columns.tolist() == step.get_feature_names_out().tolist() == names
    pd.testing.assert_frame_equal(out[["id", "g", "k", "p"]], X[["id", "g", "k", "p"]])
    for copy in (clone(step).fit(X), pickle.loads(pickle.dumps(step))):
        pd.testing.assert_frame_equal(copy.transform(X), out)


@pytest.mark.parametrize(("output", "kind"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame)])
@pytest.mark.parametrize("form", [pd.DataFrame, as_polars, np.asarray])
def test_set_output(output, kind, form):
    X = data()[0][["t", "x", "p"]]
    step = spline(time=0, time_varying=[1])
    assert type(step.fit_transform(form(X))) is type(form(X))
    out = step.set_output(transform=output).fit_transform(form(X))
    assert isinstance(out, kind) and list(out.columns) == step.get_feature_names_out().tolist()
    assert_allclose(out.to_numpy(), spline().fit_transform(X))


def test_large_ids_survive_in_an_array():
    X = data()[0][["id", "t"]].to_numpy() + [2**60, 0]
    assert BSplineTimeInteraction(time=1).fit_transform(X)[:, 0].tolist() == X[:, 0].tolist()


def test_rows_of_zero_weight_place_no_knots():
    X, _ = data()
    kept = X["t"] < 40
    assert_allclose(
        spline().fit(X, sample_weight=kept).transform(X[["t", "x"]]),
        spline().fit(X[kept]).transform(X[["t", "x"]]),
    )


@pytest.mark.parametrize(
    ("parameters", "form", "message"),
    [
        ({}, lambda X: X.assign(t=X["t"].where(X.index > 1)), r"'t' \(2 rows\).*dropna"),
        ({}, lambda X: X.assign(x=X["x"].astype(str)), "'x' is not numeric"),
        ({}, lambda X: X.assign(**{"t[2/6]": 1}), "already has the column"),
        ({}, lambda X: pd.concat([X, X["p"]], axis=1), "more than one column named 'p'"),
        ({"time": "tt"}, pd.DataFrame, "Did you mean 't'"),
        ({"time_varying": ["t"]}, pd.DataFrame, "time column"),
        ({"time_varying": "y ~ x"}, pd.DataFrame, "left side"),
        ({"n_knots": "auto"}, pd.DataFrame, "n_knots must be a whole number"),
        ({"include_bias": "no"}, pd.DataFrame, "include_bias"),
    ],
)
def test_refusals(parameters, form, message):
    step = spline().fit(data()[0]).set_params(**parameters)
    with pytest.raises(ValueError, match=message):
        step.fit(form(data()[0]))
    assert vars(step) == step.get_params()


def test_too_many_knots_and_unseen_categories():
    X, _ = data()
    with pytest.raises(TooManyKnotsError, match="degree=2 or less"):
        spline(time="k").fit(X)
    with pytest.raises(ValueError, match="'g' has 'z'"):
        spline(time_varying="g").fit(X).transform(X.assign(g="z"))
