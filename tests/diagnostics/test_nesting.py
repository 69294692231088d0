import numpy as np
import pytest

from skordinal import ProportionalOddsClassifier as Odds
from skordinal import TimeVaryingOrdinalRegressor, TrendOddsClassifier
from skordinal.datasets import make_tvem
from skordinal.diagnostics import compare_models, likelihood_ratio_test

pytestmark = pytest.mark.filterwarnings("ignore::skordinal.exceptions.IdentificationWarning")

X, y = make_tvem(60, 5, n_levels=4, skew="bell", random_state=3)
generator = np.random.default_rng(0)
X = X.assign(a=generator.normal(size=300), b=generator.normal(size=300), ward=np.arange(300) % 60)


@pytest.mark.parametrize("data", [(), (X, y)], ids=["alone", "with data"])
@pytest.mark.parametrize(
    ("reduced", "full"),
    [
        (Odds("a * b"), Odds("a + b + peers + age")),
        (Odds("a", subject="ward"), Odds("a + peers", subject="id")),
        (TrendOddsClassifier("a", trend_scores=[0, 1, 9]), TrendOddsClassifier("a + peers")),
        (Odds("I(2 * a)", nonproportional="all"), Odds("a + peers", nonproportional="peers")),
        (Odds("peers", zero_inflation="a"), Odds("peers + age", zero_inflation="peers")),
        (
            TimeVaryingOrdinalRegressor(time="a", subject=None, constant=["b"], n_knots=0),
            Odds("peers * b * age"),
        ),
    ],
)
def test_pairs_that_are_not_nested_are_refused(reduced, full, data):
    reduced, full = reduced.fit(X, y), full.fit(X, y)
    assert full.log_likelihood_ > reduced.log_likelihood_
    assert full.n_parameters_ > reduced.n_parameters_
    with pytest.raises(ValueError, match="not nested"):
        likelihood_ratio_test(reduced, full, *data)


def test_nesting_that_only_the_data_can_confirm_is_flagged():
    full = Odds("a * peers").fit(X, y)
    assert not likelihood_ratio_test(Odds("peers:a").fit(X, y), full).note
    squared = Odds("I(a**2)").fit(X, y)
    assert "pass X and y" in likelihood_ratio_test(squared, full).note
    with pytest.raises(ValueError, match="terms that the full one lacks"):
        likelihood_ratio_test(squared, full, X, y)
    assert not likelihood_ratio_test(Odds("I(a + peers)").fit(X, y), full, X, y).note


def test_compare_models_checks_every_pair():
    fits = [Odds("1").fit(X, y), Odds("a").fit(X, y), Odds("a").fit(X.assign(a=X["b"]), y)]
    with pytest.raises(ValueError, match="1 and 2 were fitted on different rows"):
        compare_models(dict(enumerate(fits)))
