import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

from skordinal import LinearTVEM
from skordinal.metrics import neg_bic
from skordinal.model_selection import InSample, knot_table, make_knot_search
from skordinal.plotting import plot_effects, plot_knot_search

MODEL = LinearTVEM(time=0, subject=None)
X = np.tile(np.arange(4.0), 30)[:, None]
y = np.sin(X[:, 0]) + np.random.default_rng(0).normal(0, 0.3, len(X))


def test_lines_are_those_of_the_table(drawn):
    search = make_knot_search(MODEL, n_knots=[2, 0, 1], degree=[1, 2]).fit(X, y)
    ax, table = plot_knot_search(search), knot_table(search)
    for degree, rows in table.sort_values("n_knots").groupby("degree"):
        assert_allclose(drawn.line(ax, f"degree {degree}").get_xydata(), rows[["n_knots", "aic"]])
    assert_allclose(drawn.line(ax, "_best").get_xydata(), table[["n_knots", "aic"]][:1])
    assert drawn.line(ax, "_failed").get_xdata().tolist() == [2]
    curve = search.best_estimator_.effect_curve("Intercept")["estimate"]
    assert_allclose(drawn.line(plot_effects(search), "Intercept").get_ydata(), curve)


def test_own_search_with_learned_smoothness(drawn):
    grid = {"n_knots": [0, "auto"], "cov_type": ["model", "sandwich"]}
    ax = plot_knot_search(GridSearchCV(MODEL, grid, scoring=neg_bic, cv=InSample()).fit(X, y))
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0", "auto"]
    assert drawn.legend(ax)[:2] == ["degree 3, cov_type model", "degree 3, cov_type sandwich"]
    assert ax.get_ylabel().startswith("BIC")


def test_needs_a_fitted_search():
    with pytest.raises(TypeError, match="make_knot_search"):
        plot_knot_search(MODEL)
    with pytest.raises(NotFittedError):
        plot_knot_search(make_knot_search(MODEL))
