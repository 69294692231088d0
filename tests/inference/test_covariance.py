import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.linalg import fractional_matrix_power
from scipy.special import expit

from skordinal import LinearTVEM, ProportionalOddsClassifier, TimeVaryingOrdinalRegressor
from skordinal.datasets import make_tvem

LINE = {"time": "age", "subject": "id", "constant": ["peers"], "n_knots": 0, "degree": 1}


@pytest.mark.parametrize("n_subjects", [20, 300])
@pytest.mark.parametrize("random_effects", [None, "intercept"])
def test_the_linear_sandwich_is_bell_and_mccaffreys(n_subjects, random_effects):
    X, y = make_tvem(n_subjects, 5, slope_sd=0.3, random_state=0)
    model = LinearTVEM(**LINE, random_effects=random_effects, cov_type="sandwich").fit(X, y)
    between = model.random_effects_cov_[0, 0] if random_effects else 0
    whiten = fractional_matrix_power(between + model.residual_variance_ * np.eye(5), -0.5).real
    designs = whiten @ np.column_stack([np.ones(len(X)), X["age"], X["peers"]]).reshape(-1, 5, 3)
    residuals = (y - model.predict(X)).to_numpy().reshape(-1, 5) @ whiten
    bread = np.linalg.inv(sum(D.T @ D for D in designs))
    influence = [
        bread @ D.T @ fractional_matrix_power(np.eye(5) - D @ bread @ D.T, -0.5).real @ r
        for D, r in zip(designs, residuals, strict=True)
    ]
    expected = np.sqrt(np.sum(np.square(influence), axis=0))[2]
    assert model.coef_table().loc["peers", "std_error"] == pytest.approx(expected, rel=3e-3)


def test_few_treated_subjects_get_few_degrees_of_freedom():
    """The variance of a difference of means is then that of the four: Welch's 3 df."""
    X, y = make_tvem(400, 4, random_state=0)
    X["treated"] = X["id"] < 4
    model = LinearTVEM(**LINE | {"constant": ["treated"], "degree": 0}).fit(X, y)
    row, means = model.coef_table().iloc[0], y.groupby(X["id"]).mean()
    assert row["std_error"] == pytest.approx(np.hypot(means[:4].sem(), means[4:].sem()), rel=2e-3)
    assert (row["upper"] - row["estimate"]) / row["std_error"] == pytest.approx(
        stats.t.ppf(0.975, 3), rel=0.02
    )


def test_sampling_weights_give_whites_errors_whatever_their_scale():
    rng = np.random.default_rng(0)
    x, weights = rng.standard_normal(400), rng.random(400) + 0.1
    y = rng.random(400) < expit(x)
    model = ProportionalOddsClassifier().fit(x[:, None], y, weights)
    design, p = np.column_stack([np.ones(400), x]), model.predict_proba(x[:, None])[:, 1]
    bread = np.linalg.inv(design.T * (weights * p * (1 - p)) @ design)
    influence = (weights * (y - p))[:, None] * design @ bread
    expected = np.sqrt(np.sum(influence[:, 1] ** 2) * 400 / 398)
    for scale in (1, 1000):
        assert model.fit(x[:, None], y, scale * weights).coef_table()[
            "std_error"
        ].item() == pytest.approx(expected, rel=1e-4)
    assert np.isnan(model.aic_)


def test_a_marginal_fits_criteria_charge_for_the_clustering():
    X, y = make_tvem(400, 1, n_levels=3, skew="bell", random_state=0)
    copies = pd.concat([X] * 4, ignore_index=True), pd.concat([y] * 4, ignore_index=True)
    model = TimeVaryingOrdinalRegressor(**LINE, random_effects=None).fit(*copies)
    assert (model.aic_ + 2 * model.log_likelihood_) / 2 == pytest.approx(4 * 4, rel=0.1)


def test_marginal_smoothness_ignores_copies_of_rows():
    X, y = make_tvem(150, 5, n_levels=3, random_state=0)
    model = TimeVaryingOrdinalRegressor(time="age", subject="id", random_effects=None)
    once = model.fit(X, y).effect_curve("peers")
    assert_allclose(model.fit(X, y, np.full(len(y), 4)).effect_curve("peers"), once, atol=0.02)
