"""Maximises an integrated likelihood, choosing the number of quadrature points on the way."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from .newton import Evaluation, Maximum, Objective, numerical_jacobian
from .quadrature import Quadrature
from .result import Options
from .rows import Array

#: Points a dimension that ``"auto"`` tries, for one and two random effects.
LADDERS = {
    1: (5, 7, 9, 11, 14, 18, 24, 32, 44, 62, 90, 130, 200, 300, 450),
    2: (4, 5, 7, 9, 11, 14, 18, 24, 32, 44, 62, 90, 130),
}
#: Iterations with the coarsest rule, and then between two checks of the rule.
ROUGH_ROUND, ROUND = 8, 10
#: From this rung on, a climb whose variance falls goes back down the ladder.
DEAR_RUNG = 7
#: The least number of subjects in the sample that steers a large fit.
SAMPLE = 2000
#: A fit that has not settled counts as separated past this standard deviation, of one and of two
#: random effects, or past this effect of one standard deviation of a covariate.
LARGEST_SD, LARGEST_EFFECT = {1: 50.0, 2: 20.0}, 100.0


class Refinement:
    """One climb: it comes close with few points, then finishes with as many as are needed."""

    def __init__(
        self, quadrature: Quadrature, climb: Callable[..., Maximum], options: Options
    ) -> None:
        self._quadrature, self._climb, self._options = quadrature, climb, options
        self._ladder = LADDERS[options.structure.n_effects]
        self._n_subjects = len(quadrature.rows.whole.sizes)
        self._accuracy = 1e-3 * max(1, np.sqrt(self._n_subjects / 500))
        self._n_iter, self._rung, self._error, self._is_coarse = 0, 1, 0.0, False
        self.n_points = self._ladder[0]
        # The spread at which the rung was chosen, and the objective after the last round.
        self._settled_spread, self._last = 0.0, -np.inf
        # Subjects stand in order of size, so a regular sample has all sizes in proportion.
        self._stride, self._sample = self._n_subjects // SAMPLE, None
        if self._stride >= 8:
            chosen = np.arange(self._n_subjects) % self._stride == self._stride // 2
            self._sample = quadrature.of_subjects(chosen)

    def _rough(self, parameters: Array) -> Evaluation:
        """The coarsest rule, less its bias where a sample of many subjects can tell it cheaply."""
        rough = self.evaluate(parameters)
        if self._sample is None:
            return rough
        fine, coarse = (self._sample.evaluate(parameters, self._ladder[rung]) for rung in (4, 0))
        parts: Iterable[Any] = zip(rough, fine, coarse, strict=True)
        return Evaluation(*(own + self._stride * (more - less) for own, more, less in parts))

    def evaluate(self, parameters: Array) -> Evaluation:
        return self._quadrature.evaluate(parameters, self.n_points)

    def maximize(self, start: Array, rivals: list[Maximum]) -> Maximum | None:
        """Climb in rounds. Give up once the best rival is out of reach; None on meeting one."""
        n, fixed = self._n_subjects, self._options.n_points
        # Two effects make the fine rule so dear that an unbiased rough one is worth following far.
        is_cheap = self._sample is not None and self._options.structure.n_effects == 2
        tol = 0.01 if is_cheap else 0.5 + n / 2000
        maximum = self._run(self._rough, start, ROUGH_ROUND, noise=1e-3 * n, tol=tol)
        if _meets(maximum, rivals):
            return None
        rival = max([-np.inf, *(other.objective for other in rivals)])
        if fixed is None:
            if self._sample is not None:
                # This only skips rungs that are clearly too low: all subjects have the last word.
                self._settle(maximum.parameters, 1.2 / self._stride, self._sample)
            self._settle(maximum.parameters)
        else:
            self.n_points = fixed
        one_round, previous = self._automatic if fixed is None else self._fixed, -np.inf
        while True:
            maximum = one_round(maximum.parameters)
            if maximum.status != "converged" and self._has_run_away(maximum.parameters):
                maximum.status = "separation"
            hope, previous = 5 * abs(maximum.objective - previous), maximum.objective
            beaten = previous < min(rival, rival + 0.01 - hope)
            if maximum.status != "max_iter" or beaten or self._n_iter >= self._options.max_iter:
                return maximum
            if _meets(maximum, rivals):
                return None

    def _spread(self, parameters: Array) -> float:
        return float(np.abs(parameters[self._quadrature.random]).max())

    def _has_run_away(self, parameters: Array) -> bool:
        family = self._quadrature.likelihood.family
        excess = max(
            self._spread(parameters) / LARGEST_SD[self._options.structure.n_effects],
            np.abs(parameters[family.location]).max(initial=0) / LARGEST_EFFECT,
        )
        # Many levels span many logits, so there is more room while a rule can follow.
        can_follow = self._rung < len(self._ladder) - 2
        return excess > max(1, family.n_levels / 5 * can_follow)

    def _run(self, objective: Objective, start: Array, limit: int, **settings: float) -> Maximum:
        """Climb for at most ``limit`` iterations, and only while the same rule may still do."""
        limit = min(limit, self._options.max_iter - self._n_iter)
        spread = self._spread(start)
        least = (spread - 2) / 1.5 if self._rung >= DEAR_RUNG else -1

        def within(parameters: Array) -> bool:
            return least < self._spread(parameters) < 2 + 1.5 * spread

        maximum = self._climb(objective, start, max_iter=limit, within=within, **settings)
        self._n_iter = maximum.n_iter = self._n_iter + maximum.n_iter
        return maximum

    def _settle(self, parameters: Array, slack: float = 1.0, on: Quadrature | None = None) -> None:
        """Go up to the first rung from which the next hardly differs, subject by subject."""
        subject_values = partial((on or self._quadrature).subject_values, parameters)
        values = subject_values(self._ladder[self._rung])
        self._settled_spread = self._spread(parameters)
        for rung in range(self._rung, len(self._ladder) - 1):
            finer = subject_values(self._ladder[rung + 1])
            values, self._rung, self._error = finer, rung, float(np.abs(finer - values).sum())
            if self._error < slack * self._accuracy:
                break

    def _automatic(self, start: Array) -> Maximum:
        self.n_points = self._ladder[self._rung]
        maximum = self._run(self.evaluate, start, ROUND, noise=2 * max(self._error, self._accuracy))
        # A rung holds only near the parameters at which it was chosen.
        moved = np.abs(maximum.parameters - start).max() > 0.05
        if maximum.status == "max_iter":
            self._reconsider(start, maximum)
        elif moved or maximum.status != "converged" or self._error > self._accuracy:
            self._settle(maximum.parameters)
        self._last = maximum.objective
        if self._ladder[self._rung] > self.n_points:
            maximum.status = "max_iter"
        elif maximum.status != "max_iter" and not self._error < 10 * self._accuracy:
            maximum.status = "quadrature"
        return maximum

    def _reconsider(self, start: Array, reached: Maximum) -> None:
        """Choose the rung again after a round that was cut short."""
        spread = self._spread(reached.parameters)
        if spread < self._settled_spread / 1.5 - 1:
            self._rung = 1
        if abs(reached.objective - self._last) < self._accuracy:
            # A whole round without progress is lost in the rule's own error.
            self._rung = min(self._rung + 1, len(self._ladder) - 2)
        is_passing = spread > 1.3 * self._spread(start) + 1
        self._settle(reached.parameters, 50 if is_passing else 1)

    def _fixed(self, start: Array) -> Maximum:
        """Maximise a given rule's own value, as Laplace's method does for one point."""
        if self.n_points >= self._ladder[0] and not self._is_coarse:
            maximum = self._run(self.evaluate, start, ROUND, noise=self._accuracy)
            self._is_coarse = self._gap(maximum.parameters) > 1e-4 * self._n_subjects
            if self._is_coarse:
                maximum.status = "max_iter"
            return maximum
        return self._run(self._coarse, start, ROUND, noise=1e-9)

    def _gap(self, parameters: Array) -> float:
        """How far the given rule is from a finer one."""
        own = self._quadrature.subject_values(parameters, self.n_points)
        return float(np.abs(self._quadrature.subject_values(parameters, self._finer) - own).sum())

    @property
    def _finer(self) -> int:
        return max(self.n_points * 3 // 2, 9)

    def _value(self, parameters: Array) -> Array:
        return self._quadrature.subject_values(parameters, self.n_points, 1e-10).sum()

    def _coarse(self, parameters: Array) -> Evaluation:
        """Louis's gradient ignores that the nodes move, which matters only for a coarse rule.

        Here the gradient is numerical, and a finer rule lends its information.
        """
        gradient, value = numerical_jacobian(self._value, parameters), self._value(parameters)
        information = self._quadrature.evaluate(parameters, self._finer).information
        return Evaluation(float(value), gradient, information)


def _meets(maximum: Maximum, rivals: list[Maximum]) -> bool:
    """Whether a climb has come to where another has already converged."""
    ends = (rival.parameters for rival in rivals if rival.status == "converged")
    return any(np.abs(end - maximum.parameters).max() < 0.01 for end in ends)
