import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chi2, chi2_contingency

from skordinal import (
    BaselineCategoryClassifier,
    LinearTVEM,
    OrderedStereotypeClassifier,
    ProportionalOddsClassifier,
    TimeVaryingOrdinalRegressor,
)
from skordinal.datasets import load_tvsfp, make_stereotype, make_tvem
from skordinal.diagnostics import deviance_test, grouped_fit_test, pearson_test

TVSFP = load_tvsfp().frame
X, y = make_stereotype(600, coef=[1.5, 0.5], scores=[0, 0.3, 0.7, 1], random_state=0)
MODEL = OrderedStereotypeClassifier().fit(X, y)


def test_pattern_tables_hold_the_counts():
    model = ProportionalOddsClassifier(["cc", "tv"]).fit(TVSFP, TVSFP["thks4"])
    result = pearson_test(model, TVSFP, TVSFP["thks4"])
    counts = pd.crosstab([TVSFP["cc"], TVSFP["tv"]], TVSFP["thks4"])
    assert_allclose(result.observed.sort_index(), counts)
    probabilities = model.predict_proba(counts.index.to_frame())
    assert_allclose(
        result.expected.sort_index(), probabilities * counts.sum(axis=1).to_numpy()[:, None]
    )
    assert result.small_cells is False


def test_patterns_include_time():
    rows, outcome = make_tvem(300, 3, n_levels=3, skew="bell", random_state=0)
    rows["wave"] = np.tile([0, 1, 2], 300)
    model = TimeVaryingOrdinalRegressor(
        time="wave", subject=None, constant="1", n_knots=0, degree=0
    )
    model.set_params(degree=1).fit(rows, outcome)
    result = deviance_test(model, rows, outcome)
    independence = chi2_contingency(pd.crosstab(rows["wave"], outcome), lambda_="log-likelihood")[0]
    flat = ProportionalOddsClassifier("1").fit(rows, outcome).log_likelihood_
    assert result.statistic == pytest.approx(independence - 2 * (model.log_likelihood_ - flat))
    assert result.observed.index.names == ["wave"]


def test_grouped_statistic_is_pearsons_over_deciles_of_the_score():
    probabilities = pd.DataFrame(MODEL.predict_proba(X))
    groups = pd.qcut(probabilities @ MODEL.rescaled_scores_, 10, labels=False)
    expected, observed = probabilities.groupby(groups).sum(), pd.crosstab(groups, y)
    statistic = np.sum((observed.to_numpy() - expected.to_numpy()) ** 2 / expected.to_numpy())
    result = grouped_fit_test(MODEL, X, y)
    assert (result.statistic, result.df) == pytest.approx((statistic, 8 * 3 + 2))
    assert result.pvalue == pytest.approx(chi2.sf(statistic, 26))


def test_two_stage_grouping_is_judged_by_bootstrap():
    result = grouped_fit_test(MODEL, X, y, grouping="two_stage", n_resamples=39)
    assert chi2.sf(result.statistic, result.df) < 1e-10 < 0.05 < result.pvalue
    assert "depend on the outcome" in str(result)


def test_tied_scores_stay_in_one_group():
    rounded = X.round(0)
    model = ProportionalOddsClassifier().fit(rounded, y)
    order = np.random.default_rng(0).permutation(len(y))
    shuffled = grouped_fit_test(model, rounded.iloc[order], y.iloc[order])
    assert shuffled.statistic == pytest.approx(grouped_fit_test(model, rounded, y).statistic)


def test_a_missing_square_is_found_also_in_a_mixed_model():
    rows, outcome = make_tvem(80, 6, n_levels=3, skew="bell", effect=lambda age: 3, random_state=0)
    rows["root"] = np.exp(2 * rows["peers"])
    model = ProportionalOddsClassifier(["root"], subject="id").fit(rows, outcome)
    result = grouped_fit_test(model, rows, outcome, n_resamples=19)
    assert (result.method, result.pvalue) == ("parametric bootstrap", 0.05)


def test_refusals_give_the_reason():
    with pytest.raises(ValueError, match="grouped_fit_test"):
        pearson_test(MODEL, X, y)
    few = BaselineCategoryClassifier("cc * tv").fit(TVSFP, TVSFP["thks4"])
    with pytest.raises(ValueError, match="pearson_test"):
        grouped_fit_test(few, TVSFP, TVSFP["thks4"])
    with pytest.raises(ValueError, match="saturated"):
        deviance_test(few, TVSFP, TVSFP["thks4"])
    with pytest.raises(ValueError, match="fitted on"):
        grouped_fit_test(MODEL, X[:-1], y[:-1])
    with pytest.raises(ValueError, match="even"):
        grouped_fit_test(MODEL, X, y, grouping="two_stage", n_groups=7)
    rows, outcome = make_tvem(40, 4, n_levels=3, random_state=0)
    with pytest.raises(ValueError, match="linear"):
        pearson_test(LinearTVEM(time="age", subject="id").fit(rows, outcome), rows, outcome)
    with pytest.raises(ValueError, match="independent rows"):
        pearson_test(ProportionalOddsClassifier(subject="id").fit(rows, outcome), rows, outcome)
    with pytest.raises(TypeError, match="skordinal model"):
        pearson_test(object(), X, y)


def test_a_mixed_model_is_not_sent_to_a_test_that_refuses_it():
    X, y = make_stereotype(200, n_subjects=20, random_state=0)
    model = ProportionalOddsClassifier("1", subject="id").fit(X, y)
    with pytest.raises(ValueError, match="mixed model needs more patterns"):
        grouped_fit_test(model, X, y)
