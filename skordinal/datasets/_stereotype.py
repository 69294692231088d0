"""Simulation from the ordered stereotype model."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import root
from scipy.special import softmax
from sklearn.utils import Bunch

from ._simulation import (
    NORMAL_NODES,
    NORMAL_WEIGHTS,
    Seed,
    check_counts,
    check_standard_deviations,
    generator,
)


@lru_cache(maxsize=256)
def _balanced_intercepts(scores: tuple[float, ...], spread: float) -> tuple[float, ...]:
    """The intercepts that make all levels equally common when x'β + a is N(0, spread²)."""
    slopes = np.outer(spread * NORMAL_NODES, scores)

    def excess(free: np.ndarray) -> np.ndarray:
        shares = NORMAL_WEIGHTS @ softmax(slopes + np.append(0, free), axis=1)
        return shares[1:] - 1 / len(scores)

    return (0.0, *root(excess, np.zeros(len(scores) - 1), method="lm").x)


def _vector(values: ArrayLike, name: str, size: int) -> np.ndarray:
    vector = np.array(values, dtype=float)
    if vector.shape != (size,) or not np.isfinite(vector).all():
        raise ValueError(f"{name} must hold {size} finite numbers, not {values!r}.")
    return vector


def make_stereotype(
    n_samples: int = 500,
    n_features: int | None = None,
    n_levels: int | None = None,
    *,
    coef: ArrayLike | None = None,
    scores: ArrayLike | None = None,
    intercepts: ArrayLike | None = None,
    n_subjects: int | None = None,
    intercept_sd: float = 1.0,
    random_state: Seed = None,
    return_truth: bool = False,
) -> Any:
    """Simulate from the ordered stereotype model, with independent standard normal covariates.

    The model is ``log P(k) / P(lowest) = αk + φk (x'β + a)``, where a is a subject's random
    intercept, or zero without subjects.

    Parameters
    ----------
    n_samples : int, default=500
        The number of rows.
    n_features : int, optional
        The number of covariates: by default the length of `coef`, or 2.
    n_levels : int, optional
        The number of levels: by default the length of `scores` or `intercepts`, or 4.
    coef : array-like, optional
        β. By default its entries alternate in sign and give x'β a standard deviation of 2.
    scores : array-like, optional
        φ, rising from 0 to 1; ties are allowed. By default they are equally spaced.
    intercepts : array-like, optional
        α, starting with 0. By default they make all levels equally common in the population.
    n_subjects : int, optional
        Share the rows evenly among this many subjects, and add their column ``id``.
    intercept_sd : float, default=1
        The standard deviation of a. It is used only with `n_subjects`.
    random_state : int, SeedSequence, Generator or RandomState, optional
        The seed.
    return_truth : bool, default=False
        Also return the true model.

    Returns
    -------
    X : DataFrame
        ``x0``, ``x1``, …, and last ``id`` if there are subjects.
    y : Series
        The outcome, from 0 to ``n_levels - 1``.
    truth : Bunch
        Only with `return_truth`: ``coef``, ``scores``, ``intercepts``, and each row's
        ``probabilities``, given its subject's true random intercept.

    Examples
    --------
    >>> from skordinal.datasets import make_stereotype
    >>> X, y = make_stereotype(200, coef=[1, -0.5, 0], scores=[0, 0.2, 0.2, 1], random_state=0)
    >>> list(X), y.nunique()
    (['x0', 'x1', 'x2'], 4)
    """
    if n_features is None:
        n_features = 2 if coef is None else np.size(coef)
    if n_levels is None:
        n_levels = next((np.size(given) for given in (scores, intercepts) if given is not None), 4)
    check_counts(1, n_samples=n_samples, n_features=n_features)
    check_counts(2, n_levels=n_levels)
    check_standard_deviations(intercept_sd=intercept_sd)
    if n_subjects is not None:
        check_counts(1, n_subjects=n_subjects)
        if n_subjects > n_samples:
            raise ValueError(f"n_subjects ({n_subjects}) must be at most n_samples ({n_samples}).")

    if coef is None:
        coef = 2 * (-1.0) ** np.arange(n_features) / np.sqrt(n_features)
    coef = _vector(coef, "coef", n_features)
    scores = _vector(np.linspace(0, 1, n_levels) if scores is None else scores, "scores", n_levels)
    if scores[0] != 0 or scores[-1] != 1 or (np.diff(scores) < 0).any():
        raise ValueError(f"scores must rise from 0 to 1, not {scores.tolist()}.")
    if intercepts is None:
        spread = np.hypot(np.linalg.norm(coef), 0 if n_subjects is None else intercept_sd)
        intercepts = _balanced_intercepts(tuple(scores), spread)
    intercepts = _vector(intercepts, "intercepts", n_levels)
    if intercepts[0] != 0:
        raise ValueError("intercepts must start with 0, for the lowest level: subtract the first.")

    rng = generator(random_state)
    covariates = rng.standard_normal((n_samples, n_features))
    latent = covariates @ coef
    X = pd.DataFrame(covariates, columns=[f"x{j}" for j in range(n_features)])
    if n_subjects is not None:
        X["id"] = ids = np.arange(n_samples) * n_subjects // n_samples
        latent += intercept_sd * rng.standard_normal(n_subjects)[ids]
    probabilities = softmax(intercepts[:, None] + np.outer(scores, latent), axis=0)
    y = pd.Series((probabilities[:-1].cumsum(axis=0) < rng.random(n_samples)).sum(axis=0), name="y")
    if not return_truth:
        return X, y
    truth = Bunch(coef=coef, scores=scores, intercepts=intercepts, probabilities=probabilities.T)
    return X, y, truth
