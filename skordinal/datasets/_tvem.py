"""The simulation design of Dziak, Li, Zimmerman and Buu (2014)."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.polynomial.legendre import leggauss
from numpy.typing import ArrayLike
from scipy.interpolate import BSpline
from scipy.optimize import brentq
from scipy.special import expit, ndtr
from sklearn.utils import Bunch

from ._simulation import (
    NORMAL_NODES,
    NORMAL_WEIGHTS,
    Seed,
    check_counts,
    check_standard_deviations,
    generator,
)

_INTERCEPT = (-1.2, -0.7, -0.1, 0.6, 0.9, 0.7)
_EFFECT = (0.7, 1.3, 1.5, 0.8, 1.0, 0.9)
_SHARES = {
    "high": lambda level: 0.5**level,
    "some": lambda level: 0.72**level,
    "bell": lambda level: np.exp(-0.5 * (4 * level / level[-1] - 2) ** 2),
}


def _wave_starts(n_waves: int) -> np.ndarray:
    """The youngest age at each wave; a subject is seen within a year of it."""
    return 13.25 + 11 * np.arange(1, n_waves + 1) / n_waves


def _curve(coefficients: tuple[float, ...], n_waves: int) -> BSpline:
    """A cubic spline with two equally spaced interior knots over the ages that can occur."""
    starts = _wave_starts(n_waves)
    first, last = starts[0], starts[-1] + 1
    third = (last - first) / 3
    knots = np.array([first] * 4 + [first + third, last - third] + [last] * 4)
    return BSpline.construct_fast(knots, np.array(coefficients), 3)


def _evaluate(effect: Callable[[np.ndarray], ArrayLike], ages: np.ndarray) -> np.ndarray:
    values = np.asarray(effect(ages), dtype=float)
    if values.shape not in ((), ages.shape) or not np.isfinite(values).all():
        raise ValueError("effect must return one finite number for each age in the array it gets.")
    return np.broadcast_to(values, ages.shape)


@lru_cache(maxsize=64)
def _age_rule(n_waves: int) -> tuple[np.ndarray, np.ndarray]:
    """Quadrature nodes and weights for the age of a random row."""
    nodes, weights = leggauss(max(2, 64 // n_waves))
    ages = _wave_starts(n_waves)[:, None] + (nodes + 1) / 2
    return ages.ravel(), np.tile(weights, n_waves) / (2 * n_waves)


@lru_cache(maxsize=256)
def _thresholds(
    n_waves: int, n_levels: int, skew: str, effects: bytes, intercept_sd: float, slope_sd: float
) -> tuple[float, ...]:
    """Solve E[expit(η − θk)] = share of levels ≥ k, over ages × peers × random effects.

    `effects` holds β1 at the ages of `_age_rule`, so that the cache tells curves apart by value.
    """
    ages, age_weights = _age_rule(n_waves)
    nodes, peer_weights = leggauss(16)
    beta = (nodes + 1) / 2
    peer_weights = peer_weights * 2 * (1 - beta) ** 3  # the Beta(1, 4) density, whose mean is 0.2
    fixed = _curve(_INTERCEPT, n_waves)(ages) + np.outer(4 * (beta - 0.2), np.frombuffer(effects))
    spread = np.hypot(intercept_sd, slope_sd * (ages - ages @ age_weights))
    latent = fixed[..., None] + np.outer(spread, NORMAL_NODES)

    def excess(threshold: float, share: float) -> float:
        return peer_weights @ (expit(latent - threshold) @ NORMAL_WEIGHTS) @ age_weights - share

    shares = _SHARES[skew](np.arange(n_levels))
    tails = np.cumsum(shares[::-1])[::-1][1:] / shares.sum()
    return tuple(
        brentq(excess, latent.min() - 40, latent.max() - np.log(tail), (tail,), xtol=1e-9)
        for tail in tails
    )


def make_tvem(
    n_subjects: int = 700,
    n_waves: int = 7,
    *,
    n_levels: int = 7,
    skew: str = "high",
    effect: Callable[[np.ndarray], ArrayLike] | None = None,
    intercept_sd: float = 2.2156**0.5,
    slope_sd: float = 0.0,
    random_state: Seed = None,
    return_truth: bool = False,
) -> Any:
    """Simulate alcohol use from ages 15 to 25, with a time-varying effect of peers.

    This is the design of Dziak, Li, Zimmerman and Buu (2014)::

        logit P(Y ≥ k) = β0(age) + β1(age) peers + a + b (age − mean age) − θk

    At wave j of J a subject's age is 13.25 + 11 j / J plus a uniform fraction of a year. The peer
    score is 4 Beta(1, 4), from a normal with intraclass correlation 0.5, centred on its sample
    mean. The paper shows its curves and level shares only as figures, so those here are stand-ins:
    cubic splines with two interior knots, and the shares under `skew`.

    Parameters
    ----------
    n_subjects : int, default=700
        The number of subjects.
    n_waves : int, default=7
        The number of rows for each subject.
    n_levels : int, default=7
        The outcome runs from 0 to ``n_levels - 1``. A small sample may lack a rare level.
    skew : {"high", "some", "bell"}, default="high"
        The population's share of level k is proportional to 0.5^k, to 0.72^k, or to a normal
        density from −2 to 2 standard deviations.
    effect : callable, optional
        A function of an array of ages, to replace β1.
    intercept_sd : float, default=sqrt(2.2156)
        The standard deviation of the random intercept a. The default is the paper's.
    slope_sd : float, default=0
        The standard deviation of the random slope b, per year. It is independent of a.
    random_state : int, SeedSequence, Generator or RandomState, optional
        The seed.
    return_truth : bool, default=False
        Also return the true model.

    Returns
    -------
    X : DataFrame of shape (n_subjects * n_waves, 3)
        ``id``, ``age`` and ``peers``, sorted by subject and wave.
    y : Series
        ``alcohol``, the outcome.
    truth : Bunch
        Only with `return_truth`. ``intercept`` and ``effect`` are β0 and β1 as functions of age;
        ``thresholds`` is θ; ``random_effects`` holds a and b, a row for each subject; ``expected``
        is each row's E[Y], given its subject's true random effects.

    Examples
    --------
    >>> from skordinal.datasets import make_tvem
    >>> X, y = make_tvem(100, 5, random_state=0)
    >>> X.shape, list(X)
    ((500, 3), ['id', 'age', 'peers'])
    >>> X, y, truth = make_tvem(effect=lambda age: age / 20, random_state=0, return_truth=True)
    >>> truth.effect(20), truth.thresholds.shape
    (1.0, (6,))
    """
    check_counts(1, n_subjects=n_subjects, n_waves=n_waves)
    check_counts(2, n_levels=n_levels)
    check_standard_deviations(intercept_sd=intercept_sd, slope_sd=slope_sd)
    if skew not in _SHARES:
        raise ValueError(f"skew must be 'high', 'some' or 'bell', not {skew!r}.")
    if effect is None:
        effect = _curve(_EFFECT, n_waves)
    elif not callable(effect):
        raise TypeError("effect must be a function of age, such as `lambda age: 0.5`.")
    intercept = _curve(_INTERCEPT, n_waves)
    effects = _evaluate(effect, _age_rule(n_waves)[0].copy()).tobytes()
    thresholds = np.array(_thresholds(n_waves, n_levels, skew, effects, intercept_sd, slope_sd))

    rng = generator(random_state)
    shape = (n_subjects, n_waves)
    ids = np.repeat(np.arange(n_subjects), n_waves)
    age = (_wave_starts(n_waves) + rng.random(shape)).ravel()
    normal = (rng.standard_normal((n_subjects, 1)) + rng.standard_normal(shape)) / np.sqrt(2)
    peers = 4 * (1 - np.sqrt(np.sqrt(ndtr(-normal.ravel()))))  # the Beta(1, 4) quantile
    peers -= peers.mean()
    random_effects = rng.standard_normal((n_subjects, 2)) * [intercept_sd, slope_sd]
    a, b = np.repeat(random_effects.T, n_waves, axis=1)
    latent = intercept(age) + _evaluate(effect, age) * peers + a + b * (age - age.mean())

    X = pd.DataFrame({"id": ids, "age": age, "peers": peers})
    y = pd.Series(np.searchsorted(thresholds, latent + rng.logistic(size=len(ids))), name="alcohol")
    if not return_truth:
        return X, y
    truth = Bunch(
        intercept=intercept,
        effect=effect,
        thresholds=thresholds,
        random_effects=random_effects,
        expected=expit(latent - thresholds[:, None]).sum(axis=0),
    )
    return X, y, truth
