"""Short cuts on the way to a mixed model's maximum change its cost, never where it ends."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skordinal import TimeVaryingOrdinalRegressor
from skordinal._engine import refinement
from skordinal._engine.likelihood import Likelihood
from skordinal._engine.maximum_likelihood import maximum_likelihood
from skordinal._engine.quadrature import Quadrature
from skordinal._engine.random_effects import Structure
from skordinal._engine.result import Options
from skordinal.datasets import make_tvem
from tests.engine import brute_force
from tests.engine.problems import make_problem


@pytest.fixture
def visits(monkeypatch):
    """The number of subjects and of points at each evaluation."""
    seen, evaluate = [], Quadrature.evaluate

    def watched(self, parameters, n_points):
        seen.append((len(self.rows.sizes), n_points))
        return evaluate(self, parameters, n_points)

    monkeypatch.setattr(Quadrature, "evaluate", watched)
    return seen


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("random_effects", ["intercept", "slope"])
def test_a_sample_only_steers(random_effects, weighted, monkeypatch, visits):
    X, y = make_tvem(160, 5, n_levels=4, slope_sd=0.3, random_state=0)
    kept = np.random.default_rng(0).random(len(y)) < 0.8
    X, y, weights = X[kept], y[kept], 1 + weighted * (np.arange(kept.sum()) % 2)
    model = TimeVaryingOrdinalRegressor(
        time="age", subject="id", n_knots=0, degree=1, random_effects=random_effects
    )
    plain = model.fit(X, y, weights).parameter_table()
    monkeypatch.setattr(refinement, "SAMPLE", 20)
    assert_allclose(model.fit(X, y, weights).parameter_table(), plain, rtol=2e-3, atol=2e-4)
    assert {n_subjects for n_subjects, _ in visits} == {20, 160}
    exact = brute_force.model_log_likelihood(
        model, X.loc[X.index.repeat(weights)], y.repeat(weights)
    )
    assert_allclose(model.log_likelihood_, exact, atol=3e-3)


def test_the_corrected_rough_rule_has_its_own_derivatives(monkeypatch):
    monkeypatch.setattr(refinement, "SAMPLE", 2)
    family, rows, mean = make_problem("proportional", 1)
    rows = rows.take(np.arange(48) % len(rows), np.full(16, 3))
    quadrature = Quadrature(Likelihood(family, rows), Structure(1))
    rough = refinement.Refinement(quadrature, None, Options(Structure(1)))._rough
    parameters = np.r_[mean, 0.3]
    _, gradient, information = rough(parameters)
    assert_allclose(gradient, brute_force.differences(lambda p: rough(p)[0], parameters), atol=1e-3)
    hessian = brute_force.differences(lambda p: rough(p)[1], parameters)
    assert_allclose(information, -hessian, atol=1e-2)


def test_a_start_that_joins_an_earlier_climb_is_not_refined(visits):
    family, rows, _ = make_problem("proportional", 1)
    first = maximum_likelihood(family, rows, Options(Structure(1)))
    visits.clear()
    maximum_likelihood(family, rows, Options(Structure(1)), [first.parameters])
    once = [n_points for _, n_points in visits if n_points > 5]
    visits.clear()
    again = maximum_likelihood(family, rows, Options(Structure(1)), [first.parameters] * 3)
    assert [n_points for _, n_points in visits if n_points > 5] == once
    assert_allclose(again.cluster_scores(), first.cluster_scores(), atol=1e-3)


def test_points_fall_again_after_a_large_variance(monkeypatch, visits):
    # Without a rough stage, the first rule is chosen at the start itself.
    monkeypatch.setattr(refinement, "ROUGH_ROUND", 0)
    family, rows, mean = make_problem("proportional", 1)
    near, far = (
        maximum_likelihood(family, rows, Options(Structure(1)), [np.r_[mean, spread]])
        for spread in (1, 40)
    )
    assert far.maximum.status == "converged"
    assert far.n_points < 32 < max(n_points for _, n_points in visits)
    assert_allclose(far.maximum.value, near.maximum.value, atol=1e-3)
