"""Finds the directions in which a likelihood has no maximum, and says what they mean."""

from __future__ import annotations

import numpy as np
from scipy.linalg import null_space, orth

from .families import Family
from .likelihood import Likelihood
from .newton import Constraints, Maximum, Objective, maximize
from .result import Fit
from .rows import Array

#: Information below this is none: a standard error of a thousand on the logit scale.
FLAT = 1e-6


def judge(
    fit: Fit,
    likelihood: Likelihood,
    objective: Objective,
    constraints: Constraints | None,
    tol: float,
) -> None:
    """Record the flat directions, and the status that they imply."""
    maximum, family = fit.maximum, likelihood.family
    information = maximum.information + maximum.penalty
    if not np.isfinite(information).all():
        return
    floor = max(1e-6, tol) * max(likelihood.rows.total_weight, 10)
    held = np.vstack([fit.ties, maximum.active])
    fit.flat = _flat_directions(maximum, held, floor, objective, constraints)
    effects = np.abs(maximum.parameters[family.location]).max(initial=0)
    # Free scores make the way to infinity a curve, on which the information proves nothing.
    doubtful = maximum.status != "converged" or family.free_scores.stop > family.free_scores.start
    if doubtful and effects > 200 * family.n_levels:
        maximum.status = "separation"
    if maximum.status == "separation" and not len(fit.flat):
        # The variance or the effects ran away, and everything else in proportion.
        outward = maximum.parameters.copy()
        outward[family.free_scores] = outward[family.inflation] = 0
        fit.flat = outward[None] / np.linalg.norm(outward)
    elif len(fit.flat):
        maximum.status = _meaning(fit, family, information, floor)
    if len(maximum.active) and not len(fit.ties):
        # What only the constraints determine has a maximum, but no standard error.
        values, vectors = np.linalg.eigh(information)
        flat = np.hstack([fit.flat.T, vectors[:, np.abs(values) < FLAT]])
        fit.flat = orth(flat, 1e-3).T if flat.size else fit.flat


def _meaning(fit: Fit, family: Family, information: Array, floor: float) -> str:
    """Flat scores, variances or zero inflation are boundaries; all else has run off to infinity."""
    maximum = fit.maximum
    moved = np.abs(fit.flat).max(axis=0) > 1e-3
    moved[family.free_scores] = moved[family.inflation] = False
    moved[fit.random] &= np.abs(maximum.parameters[fit.random]).max(initial=0) > 10
    inflated = family.inflation.stop > family.inflation.start
    moved[0] &= not inflated
    # Effects of a threshold on rows that never meet it have no information at all, even at the
    # start. Only the order of the curves bounds them.
    unseen = np.abs(fit.flat @ information @ fit.flat.T).max() < 1e-11
    bounded = len(maximum.active) and not len(fit.ties) and np.abs(maximum.parameters).max() < 15
    if not moved.any() or (unseen and bounded):
        return maximum.status
    effects = information[family.location, family.location]
    ridge = inflated and np.linalg.eigvalsh(effects).min(initial=np.inf) > floor
    return "unidentified" if ridge and maximum.status != "separation" else "separation"


def further_out(maximum: Maximum) -> Array | None:
    """A point much further along the flattest direction, if the climb was running off along it."""
    if np.abs(maximum.parameters).max() < 8 or not np.isfinite(maximum.information).all():
        return None
    free = _free(maximum.active)
    values, vectors = np.linalg.eigh(free.T @ (maximum.information + maximum.penalty) @ free)
    direction = free @ vectors[:, 0]
    distance = np.copysign(300, direction @ maximum.parameters)
    return maximum.parameters + distance * direction if abs(values[0]) < FLAT else None


def _free(held: Array) -> Array:
    return null_space(held) if len(held) else np.eye(held.shape[1])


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
    free = _free(held)
    reduced = free.T @ (maximum.information + maximum.penalty) @ free
    if np.linalg.eigvalsh(reduced).min(initial=np.inf) > floor:
        return held[:0]
    values, vectors = np.linalg.eigh(reduced)
    flat, weak = np.abs(values) < FLAT, np.abs(values) <= floor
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
        flat |= weak & ~(np.abs(np.linalg.eigvalsh(later) - values) < values / 2)
    return (free @ vectors[:, flat]).T
