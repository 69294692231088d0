"""Is a curve zero, is it constant, and how many degrees of freedom does it use?"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from .._design.effects import Effect
from .._engine.rows import Array
from .curves import curve_map
from .fitted import Fitted, coefficient_maps
from .uncertainty import NO_TEST, Test

#: Tests that contrasts of the parameters, which have the given estimates, are zero.
Tester = Callable[[Array, Array], Test]


def _coefficient_maps(fitted: Fitted, effect: Effect) -> list[Array]:
    span = slice(0, fitted.layout.n_parameters)
    return [fitted.place(m, span) for m in coefficient_maps(fitted.design, fitted.layout, effect)]


def effective_df(fitted: Fitted, effect: Effect) -> float:
    """An effect's coefficients, less what the penalty takes from them; 1 for a flat curve."""
    maps = _coefficient_maps(fitted, effect)
    size = (effect.covariate is None) + sum(np.count_nonzero(m.any(axis=1)) for m in maps)
    lost = fitted.fit_summary.lost_df
    return float(size - sum(lost[key] for key in lost if key[0] == effect.covariate))


def _n_shapes(fitted: Fitted) -> int:
    """The smooth shapes against which a learned curve's constancy is tested."""
    n = fitted.fit_summary.n_subjects or fitted.design.n_rows
    return min(3 + (n >= 50) + (n >= 200), fitted.design.n_times - 1)


def _shapes(n_shapes: int, length: int) -> Array:
    """The smoothest cosines: shape (shapes, length)."""
    position = (np.arange(length) + 0.5) / length
    return np.cos(np.pi * np.outer(np.arange(min(n_shapes, length)), position))


def _smooth_contrasts(fitted: Fitted, mapping: Array, n_shapes: int) -> Array:
    """Contrasts that undo the penalty on ``mapping`` and keep its smoothest shapes.

    Multiplying the estimate by its inverse posterior covariance gives the score at zero, whatever
    smoothness was learned. So the test's null law does not depend on that choice.
    """
    covariance = mapping @ fitted.uncertainty.bread @ mapping.T
    return _shapes(n_shapes, len(mapping)) @ np.linalg.solve(covariance, mapping)


def _intercept_contrasts(fitted: Fitted, intercept: Effect) -> list[Array]:
    """The smooth shapes of the intercept curve at zero covariates, when curves are learned.

    That curve mixes all the centred ones, so each is first refitted, on the quadratic model, as
    an unpenalised sum of the same shapes.
    """
    uncertainty, n_shapes = fitted.uncertainty, _n_shapes(fitted)
    curves = [
        fitted.place(np.diff(c, axis=0), slice(0, c.shape[1]))
        for c in fitted.options.curves.values()
    ]
    steps, shapes = np.vstack(curves), block_diag(*(_shapes(n_shapes, len(c)) for c in curves))
    scores = np.linalg.pinv(steps @ uncertainty.bread @ steps.T, hermitian=True) @ steps
    smooth = shapes @ scores
    refitted = (
        shapes.T @ np.linalg.pinv(smooth @ uncertainty.expected @ smooth.T, hermitian=True) @ smooth
    )
    unpenalised = np.eye(steps.shape[1]) + uncertainty.bread @ scores.T @ (refitted - steps)
    grid = np.linspace(*fitted.design.time_range, 41)
    return [
        _shapes(n_shapes, 40)
        @ np.diff(curve_map(fitted, intercept, grid, contrast), axis=0)
        @ unpenalised
        for contrast in fitted.level_contrasts(intercept)
    ]


def _tests(fitted: Fitted, effect: Effect, tester: Tester) -> tuple[Test, Test]:
    """The tests of a zero curve and of a constant one."""
    is_intercept = effect.covariate is None
    if (
        not fitted.estimable(effect, np.eye(effect.size)).all()
        or not np.isfinite(fitted.uncertainty.bread).all()
    ):
        return NO_TEST, NO_TEST

    def test(contrasts: list[Array]) -> Test:
        stacked = np.vstack(contrasts)
        return tester(stacked, stacked @ fitted.parameters)

    maps = _coefficient_maps(fitted, effect)
    if is_intercept and fitted.options.curves:
        return NO_TEST, test(_intercept_contrasts(fitted, effect))
    if effect.is_learned and not is_intercept:
        if fitted.uncertainty.unbounded(np.vstack(maps)).any():
            return NO_TEST, NO_TEST
        n_shapes = _n_shapes(fitted)
        constant = test([_smooth_contrasts(fitted, np.diff(m, axis=0), n_shapes) for m in maps])
        return test([_smooth_contrasts(fitted, m, n_shapes + 1) for m in maps]), constant
    if not is_intercept:
        return test(maps), test([np.diff(m, axis=0) for m in maps])
    at_zero = [
        fitted.effect_map(effect, 1.0, contrast) for contrast in fitted.level_contrasts(effect)
    ]
    return NO_TEST, test(at_zero)


def _varying(fitted: Fitted) -> list[Effect]:
    return [effect for effect in fitted.design.effects if effect.spline is not None]


def curve_tests(fitted: Fitted, tester: Tester) -> list[tuple[Test, Test]]:
    return [_tests(fitted, effect, tester) for effect in _varying(fitted)]


def effect_tests(fitted: Fitted) -> pd.DataFrame:
    varying = _varying(fitted)
    tests = fitted.curve_tests or curve_tests(fitted, fitted.uncertainty.wald)
    rows = [
        (effective_df(fitted, effect), *zero, *constant)
        for effect, (zero, constant) in zip(varying, tests, strict=True)
    ]
    columns = [
        "edf",
        *(f"{null}_{name}" for null in ("zero", "constant") for name in Test._fields),
    ]
    return pd.DataFrame(rows, pd.Index([effect.name for effect in varying], name="term"), columns)
