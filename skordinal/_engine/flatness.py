"""Finds the directions in which a likelihood has no maximum, and says what they mean."""

from __future__ import annotations

import numpy as np
from scipy.linalg import null_space

from .likelihood import Likelihood
from .newton import Constraints, Maximum, Objective, maximize
from .refinement import LARGEST_SD
from .result import Fit
from .rows import Array


def judge(
    fit: Fit,
    likelihood: Likelihood,
    objective: Objective,
    constraints: Constraints | None,
    tol: float,
) -> None:
    """Record the flat directions, and the status that they imply.

    Flat scores, variances or zero inflation are boundaries of the model; anything else that is
    flat has run off to infinity.
    """
    maximum, family = fit.maximum, likelihood.family
    information = maximum.information + maximum.penalty
    if not np.isfinite(information).all():
        return
    floor = max(1e-6, tol) * max(likelihood.rows.total_weight, 10)
    held = np.vstack([fit.ties, maximum.active])
    fit.flat = _flat_directions(maximum, held, floor, objective, constraints)
    if not len(fit.flat):
        return
    moved = np.abs(fit.flat).max(axis=0) > 1e-3
    moved[family.free_scores] = moved[family.inflation] = False
    moved[fit.random] &= np.abs(maximum.parameters[fit.random]).max(initial=0) > LARGEST_SD / 10
    inflated = family.inflation.stop > family.inflation.start
    moved[0] &= not inflated
    if moved.any():
        effects = information[family.location, family.location]
        ridge = inflated and np.linalg.eigvalsh(effects).min(initial=np.inf) > floor
        maximum.status = "unidentified" if ridge else "separation"


def _flat_directions(
    maximum: Maximum,
    held: Array,
    floor: float,
    objective: Objective,
    constraints: Constraints | None,
) -> Array:
    """Orthonormal rows, among the directions not ``held`` whose information is below ``floor``.

    At a real maximum further Newton steps change nothing. On the way to infinity each one
    divides the information by about e.
    """
    free = null_space(held) if len(held) else np.eye(len(maximum.parameters))
    reduced = free.T @ (maximum.information + maximum.penalty) @ free
    if np.linalg.eigvalsh(reduced).min(initial=np.inf) > floor:
        return held[:0]
    values, vectors = np.linalg.eigh(reduced)
    flat, weak = np.abs(values) < 1e-6, np.abs(values) <= floor
    if np.any(weak & ~flat):
        further = maximize(
            objective,
            maximum.parameters,
            max_iter=3,
            tol=1e-14,
            constraints=constraints,
            penalty=lambda *_: maximum.penalty,
            noise=1e-3,
        )
        later = np.nan_to_num(free.T @ (further.information + maximum.penalty) @ free)
        flat |= weak & (np.abs(np.linalg.eigvalsh(later)) < np.abs(values) / 2)
    return (free @ vectors[:, flat]).T
