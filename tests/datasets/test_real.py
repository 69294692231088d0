import numpy as np
import pandas as pd
import pytest

from skordinal.datasets import load_back_pain, load_pbc, load_tvsfp, load_wine

LOADERS = [load_pbc, load_wine, load_back_pain, load_tvsfp]


@pytest.mark.parametrize(
    ("load", "n_features", "counts", "credit"),
    [
        # table() of the outcome in R, and the margins of the published TVSFP table.
        (load_pbc, 7, {0: 1401, 1: 379, 2: 165}, "Murtaugh"),
        (load_wine, 3, {1: 5, 2: 22, 3: 26, 4: 12, 5: 7}, "Randall"),
        (load_back_pain, 3, {1: 5, 2: 14, 3: 18, 4: 20, 5: 28, 6: 16}, "Doran"),
        (load_tvsfp, 2, {1: 355, 2: 398, 3: 400, 4: 447}, "Flay"),
    ],
)
def test_contents(load, n_features, counts, credit):
    bunch = load()
    assert bunch.data.shape == (sum(counts.values()), n_features)
    assert bunch.target.value_counts().to_dict() == counts
    assert bunch.feature_names == list(bunch.data)
    assert bunch.frame.notna().all(axis=None)
    assert credit in bunch.DESCR
    assert all(f"`{column}`" in bunch.DESCR for column in bunch.frame)


@pytest.mark.parametrize("load", LOADERS)
def test_return_X_y_splits_the_frame(load):
    X, y = load(return_X_y=True)
    pd.testing.assert_frame_equal(X.join(y), load().frame[[*X, y.name]])


@pytest.mark.parametrize("load", LOADERS)
def test_arrays_hold_the_same_numbers(load):
    arrays, frames = load(as_frame=False), load()
    ones = {"sex": "m", "temp": "warm", "contact": "yes"}
    coded = frames.data.apply(lambda x: x == ones[x.name] if x.name in ones else x)
    assert arrays.frame is None
    assert arrays.data.dtype == float
    np.testing.assert_array_equal(arrays.data, coded.to_numpy(float))
    np.testing.assert_array_equal(arrays.target, frames.target)


@pytest.mark.parametrize(("target", "n_rows"), [("thks4", 16), ("thks", 31)])
def test_weighted_tvsfp_expands_to_the_pupils(target, n_rows):
    X, y, counts = load_tvsfp(target=target, weighted=True, return_X_y=True)
    pupils = load_tvsfp(target=target)
    assert len(X) == n_rows
    np.testing.assert_array_equal(np.repeat(X.to_numpy(), counts, axis=0), pupils.data)
    np.testing.assert_array_equal(y.repeat(counts), pupils.target)


def test_unknown_target():
    with pytest.raises(ValueError, match="'thks4' or 'thks'"):
        load_tvsfp(target="cc")
