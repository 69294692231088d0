"""The TVSFP analysis of Fernández, Liu and Costilla (2019), at the exact maxima."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_softmax

from skordinal import (
    BaselineCategoryClassifier,
    OrderedStereotypeClassifier,
    ProportionalOddsClassifier,
    TrendOddsClassifier,
    diagnostics,
)
from skordinal.datasets import load_tvsfp

ROWS = load_tvsfp().frame
TERMS = "cc * tv"


@pytest.fixture(params=["rows", "weighted"])
def data(request):
    """A function from the outcome's name to X, y and the weights."""

    def of(outcome="thks4"):
        if request.param == "rows":
            return ROWS, ROWS[outcome], None
        counts = ROWS.groupby(["cc", "tv", outcome]).size().reset_index(name="n")
        return counts, counts[outcome], counts["n"]

    return of


def check(table, estimates, errors):
    assert_allclose(table["estimate"], estimates, atol=3e-6)
    assert_allclose(table["std_error"], errors, atol=2e-5)


def test_stereotype(data):
    model = OrderedStereotypeClassifier(TERMS).fit(*data())
    assert model.log_likelihood_ == pytest.approx(-2186.845667, abs=1e-6)
    assert (model.aic_, model.bic_) == pytest.approx((4389.691, 4432.713), abs=1e-3)
    check(
        model.parameter_table(),
        [0.022899, -0.340939, -0.305088, 0.197450, 0.877549, 1.051728, 0.309021, -0.467175],
        [0.108465, 0.125591, 0.132766, 0.161278, 0.159510, 0.201668, 0.168582, 0.252317],
    )
    assert_allclose(model.rescaled_scores_, [1, 1.592350, 3.632647, 4], atol=1e-5)


def test_adjacent_and_baseline_category(data):
    adjacent = OrderedStereotypeClassifier(TERMS, scores="equal").fit(*data())
    assert adjacent.log_likelihood_ == pytest.approx(-2188.820767, abs=1e-6)
    baseline = BaselineCategoryClassifier(TERMS).fit(*data())
    assert baseline.log_likelihood_ == pytest.approx(-2185.130829, abs=1e-6)
    assert (baseline.aic_, baseline.bic_) == pytest.approx((4394.262, 4458.795), abs=1e-3)


def test_proportional_odds(data):
    model = ProportionalOddsClassifier(TERMS).fit(*data())
    assert model.log_likelihood_ == pytest.approx(-2188.990018, abs=1e-6)
    assert (model.aic_, model.bic_) == pytest.approx((4389.980, 4422.247), abs=1e-3)
    check(
        model.parameter_table(),
        [-0.889018, 0.275246, 1.366068, 0.777015, 0.224411, -0.371974],
        [0.093076, 0.090095, 0.096477, 0.127899, 0.124545, 0.179796],
    )


def test_trend_odds(data):
    model = TrendOddsClassifier(TERMS).fit(*data())
    assert model.log_likelihood_ == pytest.approx(-2186.907597, abs=1e-6)
    table, terms = model.parameter_table(), ["cc", "tv", "cc:tv"]
    check(table[:3], [-0.919254, 0.283348, 1.405078], [0.104565, 0.090816, 0.119909])
    check(table.loc[terms], [0.755447, 0.093059, -0.148322], [0.168609, 0.149202, 0.237420])
    trends = table.loc[[f"trend[{term}]" for term in terms]]
    check(trends, [0.029060, 0.139730, -0.214646], [0.099770, 0.092674, 0.138280])
    without_tv = TrendOddsClassifier(TERMS, trend=["cc", "cc:tv"]).fit(*data())
    assert without_tv.log_likelihood_ == pytest.approx(-2188.046997, abs=1e-6)
    result = diagnostics.likelihood_ratio_test(
        ProportionalOddsClassifier(TERMS).fit(*data()), model
    )
    assert (result.statistic, result.df) == pytest.approx((4.164842, 3), abs=1e-5)
    assert result.pvalue == pytest.approx(0.2442, abs=1e-4)


@pytest.mark.parametrize(
    ("model", "test", "settings", "expected"),
    [
        (OrderedStereotypeClassifier, diagnostics.pearson_test, {}, (3.429894, 4, 0.4886)),
        (OrderedStereotypeClassifier, diagnostics.deviance_test, {}, (3.429675, 4, 0.4886)),
        (OrderedStereotypeClassifier, diagnostics.ordinality_test, {}, (3.429675, 4, 0.4886)),
        (BaselineCategoryClassifier, diagnostics.ordinality_test, {}, (3.429675, 4, 0.4886)),
        (OrderedStereotypeClassifier, diagnostics.equal_spacing_test, {}, (3.950200, 2, 0.1387)),
        (ProportionalOddsClassifier, diagnostics.proportional_odds_test, {}, (7.718377, 6, 0.2595)),
        (
            ProportionalOddsClassifier,
            diagnostics.proportional_odds_test,
            {"kind": "score"},
            (7.673011, 6, 0.2631),
        ),
    ],
)
def test_tests(data, model, test, settings, expected):
    X, y, weights = data()
    result = test(model(TERMS).fit(X, y, weights), X, y, sample_weight=weights, **settings)
    assert (result.statistic, result.df) == pytest.approx(expected[:2], abs=1e-5)
    assert result.pvalue == pytest.approx(expected[2], abs=1e-4)
    assert f"on {expected[1]} df" in str(result) and "no evidence" in str(result)


def test_eight_levels(data):
    X, y, weights = data("thks")
    model = OrderedStereotypeClassifier(TERMS).fit(X, y, weights)
    assert model.log_likelihood_ == pytest.approx(-2732.556768, abs=1e-6)
    assert_allclose(model.scores_, [0, 0.0304, 0.1199, 0.4607, 0.4851, 0.5325, 1, 1], atol=1e-4)
    assert model.scores_[6] == 1
    merged = OrderedStereotypeClassifier(TERMS).fit(*data())
    forced = OrderedStereotypeClassifier(TERMS, scores=merged.scores_[[0, 0, 1, 2, 3, 3, 3, 3]])
    assert forced.fit(X, y, weights).log_likelihood_ == pytest.approx(-2734.735153, abs=1e-5)
    assert diagnostics.pearson_test(model, X, y, sample_weight=weights, n_resamples=5).df == 12


def test_bootstrap_pvalue_ignores_order_and_weighting():
    counts = ROWS.groupby(["cc", "tv", "thks"]).size().reset_index(name="n")
    pvalues = []
    for X, weights in ((ROWS.sample(frac=1, random_state=0), None), (counts, counts["n"])):
        model = OrderedStereotypeClassifier(TERMS).fit(X, X["thks"], weights)
        result = diagnostics.deviance_test(
            model, X, X["thks"], sample_weight=weights, n_resamples=40
        )
        assert result.method == "parametric bootstrap" and result.small_cells
        pvalues.append(result.pvalue)
    assert pvalues[0] == pvalues[1]


def test_score_limits_are_where_the_profile_falls_by_the_critical_value(data):
    X, y, weights = data()
    model = OrderedStereotypeClassifier(TERMS).fit(X, y, weights)
    table = model.score_table(X, y, sample_weight=weights)
    counts = ROWS.groupby(["cc", "tv", "thks4"]).size().unstack().to_numpy()

    def deviance(scores_of, bounds):
        def loss(p):
            logits = np.append(0, p[:3]) + np.outer(np.append(0, p[3:6]), scores_of(p[6]))
            return -np.sum(counts * log_softmax(logits, axis=1))

        start = [0, 0, 0, 0.3, 1, 1, np.mean(bounds)]
        best = minimize(loss, start, bounds=[(None, None)] * 6 + [bounds], tol=1e-13)
        return 2 * (model.log_likelihood_ + best.fun)

    upper, lower, gap = table.loc[2, "upper"], table.loc[3, "lower"], table.loc[3, "gap_lower"]
    assert deviance(lambda s: [0, upper, s, 1], (upper, 1)) == pytest.approx(3.8415, abs=0.01)
    assert deviance(lambda s: [0, s, lower, 1], (0, lower)) == pytest.approx(3.8415, abs=0.01)
    assert deviance(lambda s: [0, s, s + gap, 1], (0, 1 - gap)) == pytest.approx(3.8415, abs=0.01)
    assert table.loc[2, "lower"] == 0 and deviance(lambda s: [0, 0, s, 1], (0, 1)) < 3.84
    assert_allclose(table["rescaled_upper"], 1 + 3 * table["upper"])
