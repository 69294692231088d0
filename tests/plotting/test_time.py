import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import dates
from numpy.testing import assert_allclose
from sklearn.base import clone

from skordinal.plotting import plot_effects


def counts(ax):
    (row,) = ax.child_axes
    return [row.xaxis.get_major_formatter()(tick) for tick in row.xaxis.get_majorticklocs()]


@pytest.mark.parametrize("as_polars", [False, True])
def test_subjects_still_observed(tvem, pbc, as_polars, drawn):
    X = pbc[0][["id", "day"]]
    given = pl.DataFrame(X.to_dict("list")) if as_polars else X
    ax = plot_effects(tvem, given, sample_weight=(X["id"] > 100) * 2, terms="albumin")
    ax.set_xticks([0, 1000, 4000])
    kept = X[X["id"] > 100]
    assert counts(ax)[:2] == [str(kept.loc[kept["day"] >= t, "id"].nunique()) for t in (0, 1000)]
    rug = np.array([segment[0, 0] for segment in drawn.marks(ax, "_rug")[0].get_segments()])
    assert len(rug) <= 401
    assert np.abs(kept["day"].to_numpy()[:, None] - rug).min(axis=1).max() < X["day"].max() / 400


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_dates_stay_dates(tvem, pbc, zone, drawn):
    X, y = pbc
    start = pd.Timestamp("1980-01-01", tz=zone)
    X = X.assign(day=start + pd.to_timedelta(X["day"], "D"))
    model = clone(tvem).set_params(random_effects=None).fit(X, y)
    end = start + pd.Timedelta(days=990)
    ax = plot_effects(model, X, terms="albumin", time_range=(None, end))
    x = drawn.line(ax, "albumin").get_xydata()[:, 0]
    assert_allclose(x, dates.date2num(start) + np.arange(0, 1000, 10), rtol=1e-12)
    assert "1981" in [label.get_text() for label in ax.get_xticklabels()]
    ax.set_xticks([start, end])
    assert counts(ax) == ["312", str(X.loc[X["day"] >= end, "id"].nunique())]


def test_durations_are_shown_in_a_named_unit(tvem, pbc, drawn):
    X, y = pbc
    model = clone(tvem).set_params(random_effects=None)
    model.fit(X.assign(day=pd.to_timedelta(X["day"], "min")), y)
    ax = plot_effects(model, terms="albumin", time_range=(pd.Timedelta(0), pd.Timedelta("12h")))
    assert ax.get_xlabel() == "day (hours)"
    assert_allclose(drawn.line(ax, "albumin").get_xdata(), np.linspace(0, 12, 100))
