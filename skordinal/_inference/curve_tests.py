"""Is a curve zero, is it constant, and how many degrees of freedom does it use?"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd

from .._design.effects import Effect
from .._engine.rows import Array
from .fitted import Fitted, coefficient_maps
from .uncertainty import NO_TEST, Test

#: Tests that contrasts of the parameters, which have the given estimates, are zero.
Tester = Callable[[Array, Array], Test]
#: Smooth shapes against which a learned curve's constancy is tested.
N_TEST_SHAPES = 4


def _coefficient_maps(fitted: Fitted, effect: Effect) -> list[Array]:
    span = slice(0, fitted.layout.n_parameters)
    return [fitted.place(m, span) for m in coefficient_maps(fitted.design, fitted.layout, effect)]


def effective_df(fitted: Fitted, effect: Effect) -> float:
    """An effect's coefficients, less what the penalty takes from them; 1 for a flat curve."""
    maps = _coefficient_maps(fitted, effect)
    size = (effect.covariate is None) + sum(np.count_nonzero(m.any(axis=1)) for m in maps)
    lost = fitted.fit_summary.lost_df
    return float(size - sum(lost[key] for key in lost if key[0] == effect.covariate))


def _smooth_contrasts(fitted: Fitted, mapping: Array, n_shapes: int) -> Array:
    """Contrasts that undo the penalty on ``mapping`` and keep its smoothest shapes.

    Multiplying the estimate by its inverse posterior covariance gives the score at zero, whatever
    smoothness was learned. So the test's null law does not depend on that choice.
    """
    position = (np.arange(len(mapping)) + 0.5) / len(mapping)
    shapes = np.cos(np.pi * np.outer(np.arange(min(n_shapes, len(mapping))), position))
    return shapes @ np.linalg.solve(mapping @ fitted.uncertainty.bread @ mapping.T, mapping)


def _tests(fitted: Fitted, effect: Effect, tester: Tester) -> tuple[Test, Test]:
    """The tests of a zero curve and of a constant one."""
    design, is_intercept = fitted.design, effect.covariate is None
    if (
        not fitted.estimable(effect, np.eye(effect.size)).all()
        or not np.isfinite(fitted.uncertainty.bread).all()
    ):
        return NO_TEST, NO_TEST

    def test(contrasts: list[Array]) -> Test:
        stacked = np.vstack(contrasts)
        return tester(stacked, stacked @ fitted.parameters)

    maps = _coefficient_maps(fitted, effect)
    if effect.is_learned:
        if fitted.uncertainty.unbounded(np.vstack(maps)).any():
            return NO_TEST, NO_TEST
        n_shapes = min(N_TEST_SHAPES, design.n_times - 1)
        constant = test([_smooth_contrasts(fitted, np.diff(m, axis=0), n_shapes) for m in maps])
        if is_intercept:
            return NO_TEST, constant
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
