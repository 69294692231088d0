import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from skordinal.datasets import make_stereotype


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_features": 5, "n_levels": 7},
        {"coef": [6], "scores": [0, 0, 0.9, 1]},
        {"n_subjects": 50_000, "intercept_sd": 3},
    ],
)
def test_default_intercepts_balance_the_levels(options):
    _, y = make_stereotype(100_000, random_state=0, **options)
    np.testing.assert_allclose(np.bincount(y) / len(y), 1 / y.nunique(), atol=0.005)


def test_multinomial_regression_recovers_the_parameters():
    coef, scores, intercepts = [1, -0.5], [0, 0.2, 1], [0, 0.5, -0.3]
    X, y = make_stereotype(50_000, coef=coef, scores=scores, intercepts=intercepts, random_state=0)
    fit = LogisticRegression(C=1e6).fit(X, y)
    np.testing.assert_allclose(fit.coef_ - fit.coef_[0], np.outer(scores, coef), atol=0.04)
    np.testing.assert_allclose(fit.intercept_ - fit.intercept_[0], intercepts, atol=0.04)


def test_subjects_share_a_random_intercept():
    X, _, truth = make_stereotype(
        9001, n_subjects=3000, intercept_sd=2, random_state=0, return_truth=True
    )
    log_odds = np.log(truth.probabilities[:, -1] / truth.probabilities[:, 0])
    effects = (log_odds - truth.intercepts[-1] - X[["x0", "x1"]] @ truth.coef).groupby(X["id"])
    assert set(effects.size()) == {3, 4}
    assert effects.std().max() < 1e-9
    assert effects.mean().std() == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_samples": 0}, "n_samples"),
        ({"n_features": 3, "coef": [1, 2]}, "coef must hold 3"),
        ({"scores": [0, 0.6, 0.4, 1]}, "rise from 0 to 1"),
        ({"scores": [0, 1], "intercepts": [0, 1, 2]}, "intercepts must hold 2"),
        ({"intercepts": [1, 0, 0]}, "start with 0"),
        ({"n_subjects": 501}, "at most n_samples"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        make_stereotype(**options)
