import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skordinal import (
    OrderedStereotypeClassifier,
    ProportionalOddsClassifier,
    TimeVaryingOrdinalRegressor,
)
from skordinal.datasets import make_tvem
from skordinal.exceptions import CollinearityWarning, SeparationWarning

X, y = make_tvem(60, 5, n_levels=4, skew="bell", random_state=3)


def test_a_contrast_that_the_data_cannot_estimate_is_nan():
    data = X.assign(twice=2 * X["peers"], fixed=1.0)
    with pytest.warns(CollinearityWarning):
        model = ProportionalOddsClassifier("peers + twice + fixed").fit(data, y)
    rows = pd.DataFrame({"peers": [0, 1, 0, 0], "twice": [0, 2, 2, 0], "fixed": [1, 1, 1, 2]})
    table = model.contrast(rows[1:], rows[:1]).set_index(["row", "level"])
    expected = ProportionalOddsClassifier("peers").fit(data, y).contrast(rows[1:2], rows[:1])
    assert_allclose(table.loc[0], expected[table.columns], atol=1e-6)
    assert table.loc[[1, 2]].isna().all(axis=None)


def test_a_separated_contrast_has_no_finite_interval():
    data = X.assign(top=1 * ((y == y.max()) & (X["id"] % 2 == 0)))
    with pytest.warns(SeparationWarning):
        model = ProportionalOddsClassifier("peers + top").fit(data, y)
    rows = pd.DataFrame({"peers": [0, 0, 1], "top": [0, 1, 0]})
    table = model.contrast(rows[1:], rows[:1])
    widths = table["difference_upper"] - table["difference_lower"]
    assert (widths[table["row"] == 0] == 2).all() and (widths[table["row"] == 1] < 0.3).all()


@pytest.mark.parametrize("method", ["score_table", "merge_levels"])
def test_scores_need_a_covariate(method):
    with pytest.raises(ValueError, match="need a covariate"):
        getattr(OrderedStereotypeClassifier("1").fit(X, y), method)(X, y)


def test_curves_take_positions_and_flat_times():
    array = X[["age", "peers"]].to_numpy()
    model = TimeVaryingOrdinalRegressor(time=0, subject=None, n_knots=0).fit(array, y)
    assert model.effect_curve(1).equals(model.effect_curve("x1"))
    with pytest.raises(ValueError, match="times must be"):
        model.effect_curve(1, np.zeros((2, 2)))
