"""Maximum likelihood for any family: starts, the number of quadrature points, and the verdict."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import null_space

from .families import Family
from .likelihood import Likelihood
from .newton import Constraints, Evaluation, Maximum, Objective, maximize, numerical_jacobian
from .quadrature import Quadrature
from .result import Fit, Options, no_rows
from .rows import Array, Rows
from .smoothing import Smoother

#: Points a dimension that ``"auto"`` tries, for one and two random effects.
LADDERS = {
    1: (5, 7, 9, 11, 14, 18, 24, 32, 44, 62, 90, 130, 200, 300),
    2: (4, 5, 7, 9, 11, 14, 18, 24, 32, 44, 62, 90),
}
#: A random effect's standard deviation beyond which the subjects count as separated.
LARGEST_SD = 100.0


@np.errstate(all="ignore")
def maximum_likelihood(
    family: Family,
    rows: Rows,
    options: Options,
    starts: list[Array] | None = None,
    constraints: Constraints | None = None,
) -> Fit:
    """Fit from each start and keep the best. ``starts`` and ``constraints`` replace the family's."""
    likelihood = Likelihood(family, rows, options.n_jobs)
    constraints = constraints or family.constraints(rows)
    smoother = Smoother(options.curves, likelihood.cluster_scores if options.marginal else None)
    climb = partial(
        maximize,
        max_iter=options.max_iter,
        constraints=constraints,
        penalty=smoother.update if options.curves else None,
    )
    if options.structure.n_effects:
        quadrature = Quadrature(likelihood, options.structure)
        starts = starts or [_mixed_start(quadrature, start) for start in family.starts(rows)]
        maximum, n_points = _climb_integrated(quadrature, starts, climb, options)
        options.structure.snap(maximum.parameters[quadrature.random])
        objective: Objective = partial(quadrature.evaluate, n_points=n_points)
        scores = quadrature.cluster_scores().copy()
        cluster_scores = scores.view
        subject_information = partial(quadrature.subject_information, maximum.parameters, n_points)
    else:
        objective, n_points = likelihood.evaluate, 0
        maxima = [climb(objective, s, tol=options.tol) for s in starts or family.starts(rows)]
        maximum = _best(maxima)
        cluster_scores = partial(likelihood.cluster_scores, maximum.parameters)
        subject_information = partial(likelihood.subject_information, maximum.parameters)
    ties = family.tie(maximum.parameters)
    fit = Fit(
        maximum,
        slice(family.n_parameters, len(maximum.parameters)),
        cluster_scores,
        subject_information,
        ties,
        no_rows(maximum.parameters),
        posterior=quadrature.posterior(maximum.parameters, n_points) if n_points else None,
        n_points=n_points,
        smoothing=smoother.result(maximum),
    )
    _judge(fit, family, objective, rows.total_weight)
    return fit


def _best(maxima: list[Maximum]) -> Maximum:
    """The highest maximum; among equals, the first that converged."""
    top = np.nanmax([-np.inf, *(maximum.objective for maximum in maxima)])
    equals = [maximum for maximum in maxima if maximum.objective > top - 1e-7] or maxima
    return min(equals, key=lambda maximum: maximum.status != "converged")


def _mixed_start(quadrature: Quadrature, start: Array) -> Array:
    """Add a moment estimate of the intercept's spread, from products of rows within subjects."""
    rows, block = quadrature.rows, quadrature.rows.whole
    cells = quadrature.likelihood.cells(start, block.rows)
    slope, curvature = cells.slope[0], np.abs(cells.curvature[0])
    pairs = [(block.sum(v) ** 2).sum() - rows.counts @ v**2 for v in (slope, curvature)]
    precision = rows.counts @ curvature / rows.total_weight
    correlation = np.clip(np.nan_to_num(pairs[0] / pairs[1] * precision), 0.02, 0.8)
    widening = 1 / np.sqrt(1 - correlation)
    spread = min(widening * np.sqrt(correlation / precision), 5)
    widened = quadrature.likelihood.family.widen(start, widening)
    return np.append(widened, quadrature.structure.start(spread))


def _climb_integrated(
    quadrature: Quadrature, starts: list[Array], climb: Callable[..., Maximum], options: Options
) -> tuple[Maximum, int]:
    """Come close with few points, then finish with as many as make the integral settle."""
    ladder = LADDERS[options.structure.n_effects]
    n_subjects = len(quadrature.rows.whole.sizes)
    accuracy = 1e-3 * max(1, np.sqrt(n_subjects / 500))
    spent = 0

    def run(start: Array, objective: Objective, tol: float, noise: float, limit: int) -> Maximum:
        nonlocal spent
        limit = min(limit, options.max_iter - spent)
        maximum = climb(objective, start, tol=tol, noise=noise, max_iter=limit)
        spent += maximum.n_iter
        return maximum

    def at(n_points: int) -> Objective:
        def objective(parameters: Array) -> Evaluation:
            if np.abs(parameters[quadrature.random]).max() > LARGEST_SD:
                return Evaluation(-np.inf, parameters, np.diag(parameters))
            return quadrature.evaluate(parameters, n_points)

        return objective

    def settle(parameters: Array, rung: int) -> tuple[int, float]:
        """The first rung from which the next hardly differs, summing over subjects unsigned."""
        values = quadrature.subject_values(parameters, ladder[rung])
        for above in range(rung + 1, len(ladder)):
            previous, values = values, quadrature.subject_values(parameters, ladder[above])
            error = float(np.abs(values - previous).sum())
            if error < accuracy:
                break
        return above - 1, error

    def finish(start: Array) -> tuple[Maximum, int]:
        nonlocal spent
        spent = 0
        maximum = run(start, at(ladder[0]), 0.5 + n_subjects / 2000, 1e-3 * n_subjects, 8)
        if options.n_points is not None:
            return fixed(maximum.parameters, options.n_points), options.n_points
        rung, error = settle(maximum.parameters, 1)
        while True:
            # The rung holds only near the parameters at which it was chosen.
            chosen_at = maximum.parameters
            maximum = run(chosen_at, at(ladder[rung]), options.tol, 2 * max(error, accuracy), 10)
            used = rung
            if np.abs(maximum.parameters - chosen_at).max() > 0.05 or maximum.status != "converged":
                rung, error = settle(maximum.parameters, rung)
            if spent >= options.max_iter or (rung == used and maximum.status != "max_iter"):
                break
        if rung > used:
            maximum.status = "max_iter"
        elif not error < 10 * accuracy:
            maximum.status = "quadrature"
        maximum.n_iter = spent
        return maximum, ladder[used]

    def fixed(start: Array, n_points: int) -> Maximum:
        """Maximise a given rule's own value, as Laplace's method does for one point.

        Louis's gradient ignores that the nodes move, which matters only for a coarse rule:
        there the gradient is numerical and a finer rule lends its information.
        """
        finer = max(2 * n_points, 9)
        error = 0.0
        if finer <= ladder[-1]:
            change = quadrature.subject_values(start, finer)
            error = float(np.abs(change - quadrature.subject_values(start, n_points)).sum())

        def value(parameters: Array) -> Array:
            quadrature.centre(parameters, 1e-10)
            return quadrature.subject_values(parameters, n_points).sum()

        def coarse(parameters: Array) -> Evaluation:
            gradient = numerical_jacobian(value, parameters)
            return Evaluation(float(value(parameters)), gradient, at(finer)(parameters).information)

        objective = coarse if error > 1e-4 * n_subjects else at(n_points)
        maximum = run(start, objective, options.tol, 2 * error + accuracy, options.max_iter)
        maximum.n_iter = spent
        return maximum

    results = [finish(start) for start in starts]
    best = _best([maximum for maximum, _ in results])
    n_points = next(n_points for maximum, n_points in results if maximum is best)
    if best is not results[-1][0]:
        quadrature.evaluate(best.parameters, n_points)
    return best, n_points


def _judge(fit: Fit, family: Family, objective: Objective, n_rows: float) -> None:
    """Find the directions in which the likelihood is flat, and say what they mean.

    A direction with next to no information is a real maximum only if one standard error either
    way costs about half a unit of log-likelihood. Flat scores, variances or zero inflation are
    boundaries of the model; anything else that is flat has run off to infinity.
    """
    maximum = fit.maximum
    information = maximum.information + maximum.penalty
    if not np.isfinite(information).all():
        return
    free = null_space(fit.ties) if len(fit.ties) else np.eye(len(information))
    floor = 1e-6 * max(n_rows, 10)
    reduced = free.T @ information @ free
    if np.linalg.eigvalsh(reduced)[0] > floor:
        return

    def has_maximum(value: float, direction: Array) -> bool:
        if value < 1e-5:
            return False
        trials = maximum.parameters + np.outer([-1, 1], direction) / np.sqrt(value)
        values = [objective(t).value - t @ maximum.penalty @ t / 2 for t in trials]
        return all(0.1 < maximum.objective - value < 2 for value in values)

    values, vectors = np.linalg.eigh(reduced)
    weak = zip(np.abs(values), (free @ vectors).T, strict=True)
    flat = [v for value, v in weak if value <= floor and not has_maximum(value, v)]
    if not flat:
        return
    fit.flat = np.array(flat)
    moved = np.abs(fit.flat).max(axis=0) > 1e-3
    moved[family.free_scores] = moved[family.inflation] = False
    moved[fit.random] &= np.abs(maximum.parameters[fit.random]).max(initial=0) > LARGEST_SD / 10
    inflated = family.inflation.stop > family.inflation.start
    moved[0] &= not inflated
    if moved.any():
        effects = information[family.location, family.location]
        ridge = inflated and np.linalg.eigvalsh(effects).min(initial=np.inf) > floor
        maximum.status = "unidentified" if ridge else "separation"
