"""Tests of a stereotype model's effects that hold when the scores are barely identified."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from .._engine.rows import Array
from .fitted import Fitted

N_DRAWS, N_SCORINGS = 4000, 128


def has_free_scores(fitted: Fitted) -> bool:
    return fitted.layout.free_scores.stop > fitted.layout.free_scores.start


def _given_scores(fitted: Fitted) -> tuple[Array, Array]:
    """The effects and any random intercept's spread, and their covariance with the scores known."""
    layout, uncertainty = fitted.layout, fitted.uncertainty
    own, scores = np.r_[layout.location, fitted.random], layout.free_scores
    bread = uncertainty.bread
    weights = np.eye(len(bread))[own]
    weights[:, scores] = -bread[own, scores] @ np.linalg.pinv(bread[scores, scores], 1e-10)
    return fitted.parameters[own], weights @ uncertainty.covariance @ weights.T


def evidence(fitted: Fitted) -> float:
    """The effects' Wald statistic, less what noise alone would lend one scoring over the others."""
    estimate, covariance = _given_scores(fitted)
    return _discounted(float(estimate @ np.linalg.pinv(covariance) @ estimate), len(estimate))


def _discounted(statistic: float, n_effects: int) -> float:
    return max(statistic - 2 * max(n_effects - 1, 0), 0.0)


def _enough(fitted: Fitted) -> float:
    """The evidence of an effect above which the scores count as identified."""
    return 10.0 * (fitted.layout.n_levels - 1)


def is_weak(fitted: Fitted) -> bool:
    """Whether the effects are too near zero to identify the scores."""
    if not has_free_scores(fitted) or not np.isfinite(fitted.uncertainty.bread).all():
        return False
    return not len(fitted.uncertainty.flat) and evidence(fitted) < _enough(fitted)


def has_rival_maxima(fitted: Fitted) -> bool:
    """Whether effects are so faint that other scores, or the other sign, may fit about as well."""
    return has_free_scores(fitted) and evidence(fitted) < 20


def _null_draws(shares: Array, evidence: float) -> Array:
    """Draws of z² for a term without effect, when the other terms give this much evidence.

    In large samples a term's association with the levels is a standard normal vector. The fit
    picks the ordered scoring along which it and the other terms are strongest together, and z
    is the term's component there. With no evidence z² is the largest over all scorings; with
    much it is chi-squared on one degree of freedom.
    """
    generator, n_levels = np.random.default_rng(0), len(shares)
    gaps = generator.dirichlet(np.full(n_levels - 1, 0.5), N_SCORINGS)
    gaps = np.vstack([np.ones(n_levels - 1), np.eye(n_levels - 1), gaps])
    scorings = np.cumsum(np.pad(gaps, ((0, 0), (1, 0))), axis=1)
    scorings = (scorings - scorings @ shares[:, None]) * np.sqrt(shares)
    scorings /= np.linalg.norm(scorings, axis=1, keepdims=True)
    squares = (generator.standard_normal((N_DRAWS, n_levels)) @ scorings.T) ** 2
    chosen = np.argmax(squares + evidence * (scorings @ scorings[0]) ** 2, axis=1)
    return squares[np.arange(N_DRAWS), chosen]


def correct_tests(fitted: Fitted, table: pd.DataFrame, confidence: float) -> pd.DataFrame:
    """Raise the p-value of each effect whose absence would leave the scores barely identified.

    If the whole fit is weak, its interval widens to match.
    """
    if not has_free_scores(fitted) or not np.isfinite(fitted.uncertainty.bread).all():
        return table
    estimate, covariance = _given_scores(fitted)
    shares, weak = fitted.design.level_counts / fitted.design.level_counts.sum(), is_weak(fitted)
    rotation, values = fitted.design.location.coefficients, table.to_numpy(copy=True)
    contrasts = rotation @ np.eye(rotation.shape[1], len(estimate))
    precision = np.linalg.pinv(covariance)
    total = estimate @ precision @ estimate
    for contrast, (value, _, z, pvalue, lower, upper), row in zip(
        contrasts, values.copy(), values, strict=True
    ):
        if not np.isfinite(z):
            continue
        variance = contrast @ covariance @ contrast
        statistic = value**2 / variance
        others = _discounted(total - statistic, len(estimate) - 1)
        if others >= _enough(fitted):
            continue
        valid = chdtrc(len(shares) - 1, statistic)
        if valid > 1e-3 or weak:
            draws = _null_draws(shares, others)
            valid = min(valid, (1 + np.sum(draws >= statistic)) / (1 + N_DRAWS))
            margin = np.sqrt(variance * np.quantile(draws, confidence)) * weak
            row[4:] = min(lower, value - margin), max(upper, value + margin)
        row[3] = max(pvalue, valid)
    return pd.DataFrame(values, table.index, table.columns)
