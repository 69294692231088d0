import numpy as np
import pandas as pd
import pytest
from scipy import stats

from skordinal.datasets import make_tvem


def test_covariates_follow_the_papers_design():
    X, _ = make_tvem(10_000, 5, random_state=0)
    offsets = X["age"].to_numpy().reshape(-1, 5) - (13.25 + 11 * np.arange(1, 6) / 5)
    assert stats.kstest(offsets.ravel(), "uniform").pvalue > 0.01
    assert X["peers"].mean() == pytest.approx(0, abs=1e-12)
    beta = (X["peers"] - X["peers"].min()).to_numpy().reshape(-1, 5) / 4
    assert stats.kstest(beta[:, 0], stats.beta(1, 4).cdf).pvalue > 0.01
    # Normals with correlation 0.5 have this rank correlation.
    rank_correlation = stats.spearmanr(beta[:, 0], beta[:, 4]).statistic
    assert rank_correlation == pytest.approx(6 / np.pi * np.arcsin(0.25), abs=0.03)


@pytest.mark.parametrize(
    ("options", "shares"),
    [
        ({}, 0.5 ** np.arange(7)),
        ({"skew": "some", "n_levels": 5, "effect": lambda age: 3}, 0.72 ** np.arange(5)),
        ({"skew": "bell", "n_levels": 5, "slope_sd": 0.8}, stats.norm.pdf([-2, -1, 0, 1, 2])),
        ({"n_levels": 2, "intercept_sd": 8}, np.array([2, 1])),
    ],
)
def test_level_shares(options, shares):
    _, y = make_tvem(60_000, 3, random_state=1, **options)
    np.testing.assert_allclose(np.bincount(y) / len(y), shares / shares.sum(), atol=0.006)


def test_truth_generated_the_outcome():
    X, y, truth = make_tvem(20_000, 5, slope_sd=0.2, random_state=2, return_truth=True)
    a, b = truth.random_effects[X["id"]].T
    age = X["age"].to_numpy()
    latent = truth.intercept(age) + truth.effect(age) * X["peers"].to_numpy()
    latent += a + b * (age - age.mean())
    expected = stats.logistic.sf(truth.thresholds, loc=latent[:, None]).sum(axis=1)
    np.testing.assert_allclose(truth.expected, expected)
    np.testing.assert_allclose(truth.random_effects.var(axis=0), [2.2156, 0.04], rtol=0.04)
    residuals = (y - expected).groupby(pd.qcut(expected, 10), observed=True)
    assert (residuals.mean().abs() < 3.5 * residuals.sem()).all()


def test_stand_in_curves_span_the_ages():
    truth = make_tvem(2, 5, return_truth=True)[2]
    np.testing.assert_allclose(truth.intercept([15.45, 25.25]), [-1.2, 0.7])
    np.testing.assert_allclose(truth.effect([15.45, 25.25]), [0.7, 0.9])


@pytest.mark.parametrize("seed", [int, np.random.default_rng, np.random.RandomState])
def test_seeds_repeat(seed):
    first, same, other = (make_tvem(20, random_state=seed(number)) for number in (3, 3, 4))
    assert first[0].equals(same[0]) and first[1].equals(same[1])
    assert not first[1].equals(other[1])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_subjects", 0),
        ("n_waves", 2.5),
        ("n_levels", 1),
        ("skew", "low"),
        ("effect", 0.5),
        ("effect", lambda age: age * np.nan),
        ("effect", lambda age: [1, 2]),
        ("intercept_sd", -1),
        ("slope_sd", np.nan),
    ],
)
def test_bad_arguments_are_named(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        make_tvem(**{name: value})
