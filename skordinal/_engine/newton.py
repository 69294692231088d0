"""The one optimiser: Newton's method with ridging, linear constraints and a line search."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import nnls

from .rows import Array

FEASIBILITY = 1e-10
#: The penalty stops adapting once a step promises less than this.
SETTLED = 1e-3


class Evaluation(NamedTuple):
    """A log-likelihood with its gradient and its negative Hessian."""

    value: float
    gradient: Array
    information: Array


Objective: TypeAlias = Callable[[Array], Evaluation]
#: Given parameters, returns constraints ``normals @ parameters >= bounds`` that they break.
Constraints: TypeAlias = Callable[[Array], tuple[Array, Array] | None]
#: Given parameters and their evaluation, returns the matrix S of the penalty ``b'Sb / 2``.
Penalty: TypeAlias = Callable[[Array, Evaluation], Array]


@dataclass
class Maximum:
    """Where Newton's method ended, and why. ``value`` and ``information`` are unpenalised."""

    parameters: Array
    value: float
    information: Array
    penalty: Array
    n_iter: int
    status: str
    #: The normals of the constraints on which it rests.
    active: Array = field(default_factory=lambda: np.empty((0, 0)))

    @property
    def objective(self) -> float:
        return self.value - float(self.parameters @ self.penalty @ self.parameters) / 2


def maximize(
    objective: Objective,
    start: Array,
    *,
    max_iter: int,
    tol: float,
    constraints: Constraints | None = None,
    penalty: Penalty | None = None,
    noise: float = 0.0,
    within: Callable[[Array], bool] | None = None,
) -> Maximum:
    """Climb from a feasible ``start`` until a full step promises a gain below ``tol``.

    ``noise`` is how far the objective may be from its exact value; the line search forgives it.
    The climb is cut short, as by ``max_iter``, once the parameters are no longer ``within``.
    """
    parameters, current = start, objective(start)
    matrix = np.zeros((len(start), len(start)))
    active, gain, status, iteration = np.empty((0, len(start))), np.inf, "max_iter", 0
    while iteration < max_iter:
        iteration += 1
        value, gradient, information = current
        if not np.isfinite(value + gradient.sum() + information.sum()):
            status = "stalled"
            break
        if penalty is not None:
            if gain > SETTLED:
                matrix = penalty(parameters, current)
            pull = matrix @ parameters
            value -= float(parameters @ pull) / 2
            gradient, information = gradient - pull, information + matrix
        root, ascent = _inverse_root(information, active)
        step, active = _feasible_step(root, gradient, parameters, constraints)
        gain = float(gradient @ step) / 2
        slack = noise + 1e-13 * abs(value)
        if gain < -SETTLED:
            # Staying put is feasible, so a step that loses means the constraints were not solved.
            status = "stalled"
            break
        if gain < tol:
            # A saddle has no gradient either: look along the direction of negative curvature.
            found = None
            if ascent is not None:
                ascent = np.copysign(0.5, ascent @ gradient) * ascent
                if constraints is None or constraints(parameters + ascent) is None:
                    found = _search(objective, parameters, ascent, matrix, value + tol + slack, 0)
            if found is None:
                rise = current.gradient @ step - step @ current.information @ step / 2
                parameters = parameters + step
                current, status = current._replace(value=current.value + rise), "converged"
                break
        else:
            found = _search(objective, parameters, step, matrix, value - slack, gain)
        if found is None or np.abs(found[0] - parameters).max() < 1e-11:
            status = "stalled"
            break
        parameters, current = found
        if within is not None and not within(parameters):
            break
    value, _, information = current
    return Maximum(parameters, float(value), information, matrix, iteration, status, active)


def _search(
    objective: Objective, parameters: Array, step: Array, penalty: Array, floor: float, gain: float
) -> tuple[Array, Evaluation] | None:
    """Shorten the step until the penalised value clears ``floor`` by a share of the gain."""
    # Columns have unit scale, so a step far longer than the parameters is never wanted.
    length = min(1.0, (5 + float(np.abs(parameters).max())) / float(np.abs(step).max()))
    for _ in range(30 if gain else 4):
        trial = parameters + length * step
        evaluation = objective(trial)
        if evaluation.value - trial @ penalty @ trial / 2 >= floor + 1e-3 * length * gain:
            return trial, evaluation
        length *= 0.4
    return None


def _inverse_root(information: Array, active: Array) -> tuple[Array, Array | None]:
    """Return R with ``R @ R.T`` the inverse of a positive definite stand-in for the information.

    If it is not so already, only its part along the ``active`` constraints is kept, which is all
    that a step on them needs, and eigenvalues lose their sign. The second result is then the
    direction, if any, in which the likelihood curves upward.
    """
    if not len(information):
        return information, None
    scale = max(float(information.diagonal().max()), 1e-8)
    factor, failed = lapack.dpotrf(information)
    if not failed and factor.diagonal().min() ** 2 > 1e-13 * scale:
        return lapack.dtrtri(factor)[0], None
    # A parameter that is very well determined must not drown the curvature of the others.
    units = np.sqrt(np.maximum(information.diagonal(), min(scale, 1)))
    information, active = information / units / units[:, None], active / units
    if len(active):
        across = np.linalg.pinv(active, 1e-10) @ active
        along = np.eye(len(across)) - across
        stiffness = np.abs(across @ information @ across).max() + 1e-8
        information = along @ information @ along + stiffness * across
    values, vectors = np.linalg.eigh(information)
    vectors /= units[:, None]
    ascent = vectors[:, 0] / np.linalg.norm(vectors[:, 0]) if values[0] < -1e-6 else None
    return vectors / np.sqrt(np.maximum(np.abs(values), 1e-14)), ascent


def _feasible_step(
    root: Array, gradient: Array, parameters: Array, constraints: Constraints | None
) -> tuple[Array, Array]:
    """Return the best feasible step of the quadratic model, and the constraints it rests on.

    Constraints join as they are broken. Each round is a least-distance problem, which
    non-negative least squares solves (Lawson and Hanson).
    """
    step = free = root @ (gradient @ root)
    active, bounds = np.empty((0, len(step))), np.empty(0)
    for _ in range(100):
        broken = None if constraints is None else constraints(parameters + step)
        if broken is None:
            break
        active, bounds = np.vstack([active, broken[0]]), np.append(bounds, broken[1])
        normals = active @ root
        lengths = np.linalg.norm(normals, axis=1)
        distances = (bounds - active @ (parameters + free)) / lengths
        reach = max(float(distances.max()), 1e-300)
        system = np.vstack([normals.T / lengths, distances / reach])
        multipliers = nnls(system, np.eye(len(system))[-1], maxiter=50 * len(bounds) + 100)[0]
        active, bounds = active[multipliers > 0], bounds[multipliers > 0]
        # Solving again on the active set, then projecting, meets it to rounding error.
        missing = bounds - active @ (parameters + free)
        step = free + root @ np.linalg.lstsq(active @ root, missing, rcond=None)[0]
        step += np.linalg.lstsq(active, bounds - active @ (parameters + step), rcond=None)[0]
    return step, active


def numerical_jacobian(function: Callable[[Array], Array], parameters: Array) -> Array:
    """Central differences, with the parameters' axis last."""
    steps = 1e-5 * np.eye(len(parameters))
    columns = [function(parameters + step) - function(parameters - step) for step in steps]
    return np.moveaxis(np.array(columns), 0, -1) / 2e-5
