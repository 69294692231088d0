"""Maximises an integrated likelihood, choosing the number of quadrature points on the way."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .newton import Evaluation, Maximum, Objective, numerical_jacobian
from .quadrature import Quadrature
from .result import Options
from .rows import Array

#: Points a dimension that ``"auto"`` tries, for one and two random effects.
LADDERS = {
    1: (5, 7, 9, 11, 14, 18, 24, 32, 44, 62, 90, 130, 200, 300),
    2: (4, 5, 7, 9, 11, 14, 18, 24, 32, 44, 62, 90),
}
#: A random effect's standard deviation beyond which the subjects count as separated.
LARGEST_SD = 100.0


class Refinement:
    """One climb: it comes close with few points, then finishes with as many as are needed."""

    def __init__(
        self, quadrature: Quadrature, climb: Callable[..., Maximum], options: Options
    ) -> None:
        self._quadrature, self._climb, self._options = quadrature, climb, options
        self._ladder = LADDERS[options.structure.n_effects]
        self._n_subjects = len(quadrature.rows.whole.sizes)
        self._accuracy = 1e-3 * max(1, np.sqrt(self._n_subjects / 500))
        self._n_iter = 0
        self.n_points = self._ladder[0]

    def evaluate(self, parameters: Array) -> Evaluation:
        if np.abs(parameters[self._quadrature.random]).max() > LARGEST_SD:
            return Evaluation(-np.inf, parameters, np.diag(parameters))
        return self._quadrature.evaluate(parameters, self.n_points)

    def maximize(self, start: Array) -> Maximum:
        n = self._n_subjects
        near = self._run(self.evaluate, start, 8, noise=1e-3 * n, tol=0.5 + n / 2000).parameters
        if self._options.n_points is None:
            return self._automatic(near)
        return self._fixed(near, self._options.n_points)

    def _run(self, objective: Objective, start: Array, limit: int, **settings: float) -> Maximum:
        """Climb for at most ``limit`` of the iterations that are left."""
        limit = min(limit, self._options.max_iter - self._n_iter)
        maximum = self._climb(objective, start, max_iter=limit, **settings)
        self._n_iter = maximum.n_iter = self._n_iter + maximum.n_iter
        return maximum

    def _settle(self, parameters: Array, rung: int) -> tuple[int, float]:
        """The first rung from which the next hardly differs, summing over subjects unsigned."""
        values = self._quadrature.subject_values(parameters, self._ladder[rung])
        for above in range(rung + 1, len(self._ladder)):
            finer = self._quadrature.subject_values(parameters, self._ladder[above])
            values, error = finer, float(np.abs(finer - values).sum())
            if error < self._accuracy:
                break
        return above - 1, error

    def _automatic(self, parameters: Array) -> Maximum:
        rung, error = self._settle(parameters, 1)
        while True:
            used, self.n_points = rung, self._ladder[rung]
            maximum = self._run(self.evaluate, parameters, 10, noise=2 * max(error, self._accuracy))
            # A rung holds only near the parameters at which it was chosen.
            moved, parameters = np.abs(maximum.parameters - parameters).max(), maximum.parameters
            if moved > 0.05 or maximum.status != "converged":
                rung, error = self._settle(parameters, rung)
            finished = rung == used and maximum.status != "max_iter"
            if finished or self._n_iter >= self._options.max_iter:
                break
        if not finished:
            maximum.status = "max_iter"
        elif not error < 10 * self._accuracy:
            maximum.status = "quadrature"
        return maximum

    def _fixed(self, start: Array, n_points: int) -> Maximum:
        """Maximise a given rule's own value, as Laplace's method does for one point."""
        self.n_points, error = n_points, 0.0
        if self._finer <= self._ladder[-1]:
            own, finer = (
                self._quadrature.subject_values(start, n) for n in (n_points, self._finer)
            )
            error = float(np.abs(finer - own).sum())
        objective = self._coarse if error > 1e-4 * self._n_subjects else self.evaluate
        return self._run(objective, start, self._options.max_iter, noise=2 * error + self._accuracy)

    @property
    def _finer(self) -> int:
        return max(2 * self.n_points, 9)

    def _value(self, parameters: Array) -> Array:
        self._quadrature.centre(parameters, 1e-10)
        return self._quadrature.subject_values(parameters, self.n_points).sum()

    def _coarse(self, parameters: Array) -> Evaluation:
        """Louis's gradient ignores that the nodes move, which matters only for a coarse rule.

        Here the gradient is numerical, and a finer rule lends its information.
        """
        gradient, value = numerical_jacobian(self._value, parameters), self._value(parameters)
        information = self._quadrature.evaluate(parameters, self._finer).information
        return Evaluation(float(value), gradient, information)
