"""Learned smoothness: each curve's penalty, averaged over what the data leave plausible."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from .newton import Evaluation, Maximum
from .rows import Array

#: A penalty that still moves after this many updates is held where it is.
MOST_UPDATES = 30
#: Sizes of a curve's steps, in standard errors of the best determined of them.
SIZES = np.geomspace(0.3, 1e5, 28)


@cache
def priors(n_steps: int) -> tuple[Array, Array]:
    """Normal priors for the steps between a curve's neighbouring spline coefficients.

    Four shapes let the slope change smoothly, two of them most at the ends. Twelve more confine
    the change to one stretch of time, as a step or a peak does. The prior on the size is flat
    in its log, but falls off where the data could not tell the curve from a constant: that
    keeps a real bend from being flattened, and the intervals honest.

    Returns roots of the covariances (shapes, steps, steps), and log weights (shapes, sizes).
    """
    position = (np.arange(n_steps) + 0.5) / n_steps

    def smooth(length: float, ends: float = 0.0) -> Array:
        spread = 1 + ends * (2 * position - 1) ** 2
        return np.exp(-(((position[:, None] - position) / length) ** 2) / 2) * np.outer(
            spread, spread
        )

    shapes = [smooth(0.1), smooth(0.2), smooth(0.15, ends=3), smooth(0.3, ends=5)]
    log_weights = [0.0] * len(shapes)
    for centre in (np.arange(12) + 0.5) / 12:
        shapes.append(np.diag(np.exp(-(((position - centre) / 0.08) ** 2))) + 0.002 * smooth(0.2))
        log_weights.append(-2.0)
    roots = np.linalg.cholesky(np.array(shapes) + 1e-6 * np.eye(n_steps))
    return roots, np.array(log_weights)[:, None] + 2 * np.log(SIZES / (SIZES + 10))


class Smoothing(NamedTuple):
    #: What smoothing bias and the unknown smoothness add to the sampling covariance.
    covariance: Array
    #: The degrees of freedom that the penalty takes from each curve.
    lost_df: dict[Any, float]


class Smoother:
    """Updates the penalty on the quadratic model of the likelihood, inside each Newton step.

    One curve at a time, the others' penalties held, the curve's steps have a normal likelihood.
    That gives each prior of `priors` a posterior probability in closed form. The new penalty is
    the one whose estimate equals the posterior mean over all of them.
    """

    def __init__(
        self, curves: Mapping[Any, Array], cluster_scores: Callable[[Array], Array] | None = None
    ) -> None:
        self._keys = list(curves)
        self._steps = [np.diff(curve, axis=0) for curve in curves.values()]
        self._cluster_scores = cluster_scores
        self._precisions = [np.eye(len(steps)) for steps in self._steps]
        self._disagreements = [np.zeros_like(precision) for precision in self._precisions]
        self._design_effects = [1.0] * len(curves)
        self._n_updates = 0

    def _steps_over(self, n_parameters: int) -> list[Array]:
        """The maps to each curve's steps, widened over the parameters that follow the curves'."""
        return [steps @ np.eye(steps.shape[1], n_parameters) for steps in self._steps]

    def matrix(self, n_parameters: int) -> Array:
        pairs = zip(self._steps_over(n_parameters), self._precisions, strict=True)
        return sum((s.T @ p @ s for s, p in pairs), np.zeros((n_parameters, n_parameters)))

    def update(self, parameters: Array, evaluation: Evaluation) -> Array:
        """Return the new penalty matrix."""
        n, self._n_updates = len(parameters), self._n_updates + 1
        if self._n_updates > MOST_UPDATES:
            return self.matrix(n)
        # After the first few updates take their running mean, which ends any swinging.
        pace = 1 / max(self._n_updates - 7, 1)
        information = _positive(evaluation.information)
        pull = evaluation.gradient + information @ parameters
        ridge = 1e-12 * information.diagonal().max() * np.eye(n)
        scores = None if self._cluster_scores is None else self._cluster_scores(parameters)
        precision = information + self.matrix(n) + ridge
        for curve, steps in enumerate(self._steps_over(n)):
            reach = np.linalg.solve(precision, steps.T)
            certainty = np.linalg.inv(steps @ reach)
            own = self._precisions[curve]
            if scores is not None:
                # How much more the estimated steps vary between clusters than the model expects.
                influence = scores @ reach
                expected = np.sum(reach.T @ information @ reach * certainty)
                observed = np.sum(influence.T @ influence * certainty) / (1 - 1 / len(scores))
                self._design_effects[curve] = float(np.clip(observed / expected, 1e-3, 1e6))
            effect = self._design_effects[curve]
            new, self._disagreements[curve] = _average(
                (certainty - own) / effect, certainty @ (pull @ reach) / effect
            )
            self._precisions[curve] = own + pace * (new * effect - own)
            precision += steps.T @ (self._precisions[curve] - own) @ steps
        return self.matrix(n)

    def result(self, maximum: Maximum) -> Smoothing | None:
        if not self._steps or not np.isfinite(maximum.information).all():
            return None
        bread = np.linalg.pinv(_positive(maximum.information) + maximum.penalty, hermitian=True)
        added, lost_df = np.zeros_like(bread), {}
        for curve, steps in enumerate(self._steps_over(len(bread))):
            reach = bread @ steps.T
            added += self._design_effects[curve] * reach @ self._precisions[curve] @ reach.T
            regression = reach @ np.linalg.pinv(steps @ reach, hermitian=True)
            added += regression @ self._disagreements[curve] @ regression.T
            lost_df[self._keys[curve]] = float(np.sum(steps @ reach * self._precisions[curve]))
        return Smoothing(added, lost_df)


def _positive(information: Array) -> Array:
    """The information with the signs of its eigenvalues dropped."""
    if not lapack.dpotrf(information)[1]:
        return information
    values, vectors = np.linalg.eigh(information)
    return (vectors * np.abs(values)) @ vectors.T


def _average(information: Array, pull: Array) -> tuple[Array, Array]:
    """Average over the priors, for a likelihood ``exp(pull's - s'information s / 2)`` of steps s.

    Returns the precision that reproduces the posterior mean, and the covariance of the priors'
    separate posterior means about it.
    """
    roots, log_prior = priors(len(pull))
    values, vectors = np.linalg.eigh(roots.swapaxes(1, 2) @ information @ roots)
    axes, values = roots @ vectors, np.maximum(values, 0)[:, None]
    signal = (pull @ axes)[:, None]
    scales = SIZES[:, None] ** 2 / np.maximum(values[..., -1:], 1e-4)
    shrinkage = 1 / (1 + scales * values)
    variances = scales * shrinkage
    log_weights = log_prior + (np.log(shrinkage) + variances * signal**2).sum(axis=-1) / 2
    weights = np.exp(log_weights - log_weights.max())
    weights /= weights.sum()
    averaged = np.einsum("sz,szi->si", weights, variances)
    covariance = ((axes * averaged[:, None]) @ axes.swapaxes(1, 2)).sum(axis=0)
    apart = ((variances * signal) @ axes.swapaxes(1, 2) - covariance @ pull).reshape(-1, len(pull))
    precision = np.linalg.inv(covariance) - information
    return _positive((precision + precision.T) / 2), (apart.T * weights.ravel()) @ apart
