"""The same data in another form give the same fit."""

import datetime
import decimal
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import get_scorer

from skordinal import ProportionalOddsClassifier
from tests.estimators.cases import (
    ALL,
    MIXED,
    ONE_OCCASION,
    ORDINAL,
    TVEMS,
    WORDS,
    assert_same_fit,
    data,
    each,
    make,
    predictions,
    reference,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
START = pd.Timestamp("2020-03-01")


def forms(**functions):
    return pytest.mark.parametrize("form", functions.values(), ids=functions.keys())


def polars(X):
    return pl.DataFrame({name: X[name].tolist() for name in X})


def days(t):
    return pd.to_timedelta(t, unit="D")


@each(ALL)
def test_shuffled_rows_are_predicted_in_their_own_order(name):
    X, y = data()
    order = np.random.default_rng(1).permutation(len(X))
    model = make(name).fit(X.iloc[order], y.iloc[order])
    assert_same_fit(model, X.iloc[:, ::-1], reference(name))
    assert_allclose(predictions(model, X.iloc[order]), predictions(model, X)[order])


@each(ALL)
@forms(
    duplicated_index=lambda X: X.set_axis([7] * len(X)),
    falling_index=lambda X: X.set_axis(-X.index),
    multi_index=lambda X: X.set_index(["id", "t"], drop=False),
    unused_missing=lambda X: X.assign(p=np.nan, notes=[[1]] * len(X)),
    unused_duplicates=lambda X: pd.concat([X, X["p"]], axis=1),
    nullable=lambda X: X.convert_dtypes(),
    objects=lambda X: X.astype(object),
    narrow=lambda X: X.astype({"x": "float32", "t": "uint8", "id": "int8"}),
    sparse=lambda X: X.assign(x=pd.arrays.SparseArray(X["x"])),
    decimals=lambda X: X.assign(x=X["x"].map(decimal.Decimal)),
    unused_categories=lambda X: X.assign(g=pd.Categorical(X["g"], ["z", "c", "b", "a", "y"])),
    scaled=lambda X: X.assign(x=X["x"] * 1e6),
    tiny=lambda X: X.assign(x=X["x"] * 1e-60),
    huge=lambda X: X.assign(x=X["x"] * 1e60),
    shifted=lambda X: X.assign(x=X["x"] + 1e6),
    polars=polars,
    polars_enum=lambda X: polars(X).cast({"g": pl.Enum(["z", "c", "b", "a"])}),
    polars_categorical=lambda X: polars(X).cast({"g": pl.Categorical, "x": pl.Float32}),
    polars_unused_nulls=lambda X: polars(X).with_columns(p=None),
)
def test_frames(name, form):
    X, y = data()
    assert_same_fit(make(name).fit(form(X), y.to_numpy()), form(X), reference(name))


@each(ALL)
def test_arrow_columns(name):
    pa = pytest.importorskip("pyarrow")
    X, y = data()
    X = X.assign(t=START + days(X["t"]), id="s" + X["id"].astype(str), y=np.array(WORDS)[y])
    X = X.convert_dtypes(dtype_backend="pyarrow").astype({"t": pd.ArrowDtype(pa.date32())})
    X["g"] = X["g"].astype(pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string())))
    if name == "linear":
        model = make(name).fit(X, y.astype("int8[pyarrow]"))
    else:
        model = make(name, levels=WORDS).fit(X, X["y"])
    assert_same_fit(model, X, reference(name))


def read_only(X):
    array = np.asfortranarray(X.to_numpy(dtype="float32"))
    array.setflags(write=False)
    return array


@each(ALL)
@forms(
    read_only=read_only,
    objects=lambda X: X.to_numpy(dtype=object),
    lists=lambda X: X.to_numpy().tolist(),
    integer_names=lambda X: X.set_axis(range(X.shape[1]), axis=1),
    two_header_rows=lambda X: pd.concat({"wave": X}, axis=1),
)
def test_columns_by_position(name, form):
    X, y = data()
    X = X[["id", "t", "x"]].assign(b=(X["g"] == "b") * 1, c=(X["g"] == "c") * 1)
    model = make(name, x=2, others=[3, -1], time=1, subject=0).fit(form(X), y)
    assert_same_fit(model, form(X), reference(name))


@each(MIXED)
@forms(
    text=lambda ids: "P" + ids.astype(str),
    categorical=lambda ids: pd.Categorical(ids, range(99, -1, -1)),
    floats=lambda ids: ids / 10,
    large=lambda ids: ids + 2**60,
    large_nullable=lambda ids: (ids + 2**60).astype("UInt64"),
    beyond_64_bits=lambda ids: [i + 10**30 for i in ids],
    mixed=lambda ids: [i if i % 2 else f"s{i}" for i in ids],
    pairs=lambda ids: [divmod(i, 7) for i in ids],
    uuids=lambda ids: [uuid.UUID(int=i) for i in ids],
)
def test_ids_are_labels(name, form):
    X, y = data()
    X["id"] = form(X["id"])
    model = make(name).fit(X, y)
    assert_same_fit(model, X, reference(name))
    assert set(model.random_effects_.index) == set(X["id"])


@each(ORDINAL)
@forms(
    uneven=lambda y: np.array([-4, 10, 11])[y],
    floats=lambda y: y * 1.0,
    nullable=lambda y: y.astype("Int8"),
    nullable_floats=lambda y: y.astype("Float64"),
    objects=lambda y: y.astype(object),
    decimals=lambda y: y.map(decimal.Decimal),
    categorical=lambda y: y.astype("category"),
    ordered=lambda y: pd.Categorical(y, ordered=True),
    intervals=lambda y: pd.cut(y, 3),
    polars=lambda y: pl.Series(y.tolist()),
    list=lambda y: y.tolist(),
)
def test_outcomes(name, form):
    X, y = data()
    model = make(name).fit(X, form(y))
    assert_same_fit(model, X, reference(name))
    labels = dict(zip(y, form(y), strict=True))
    assert model.predict(X).tolist() == [labels[code] for code in reference(name).predict(X)]
    assert model.score(X, form(y)) == np.mean(reference(name).predict(X) == y)


@each(ALL)
@pytest.mark.parametrize("dtype", [bool, "boolean"])
def test_booleans(name, dtype):
    X, y = data()
    X = X.assign(k=X["k"] > 1)
    model = make(name, others=["k"]).fit(X.astype({"k": dtype}), (y > 0).astype(dtype))
    assert_same_fit(model, X, make(name, others=["k"]).fit(X * 1, (y > 0) * 1), X)
    assert model.predict(X).dtype == (float if name == "linear" else bool)


@each(ORDINAL)
@forms(
    array=np.asarray,
    ordered=lambda words: pd.Categorical(words, WORDS, ordered=True),
    string=lambda words: pd.Series(words, dtype="string"),
    enum=lambda words: pl.Series(words.tolist(), dtype=pl.Enum(WORDS)),
)
def test_words_with_levels(name, form):
    X, y = data()
    words = np.array(WORDS)[y]
    model, scorer = make(name, levels=WORDS).fit(X, form(words)), get_scorer("neg_log_loss")
    assert_same_fit(model, X, reference(name))
    assert (model.levels_.tolist(), model.classes_.tolist()) == (WORDS, sorted(WORDS))
    assert scorer(model, X, words) == pytest.approx(scorer(reference(name), X, y))
    assert_allclose(model.predict_expected(X), reference(name).predict_expected(X))


@forms(single=lambda y: y.astype("float32") * 0.3, computed=lambda y: y * 0.1 * 3)
def test_fractional_levels_survive_rounding(form):
    X, y = data()
    model = make("odds", levels=[0, 0.3, 0.6]).fit(X, form(y))
    assert_same_fit(model, X, reference("odds"))
    assert model.score(X, y * 0.3) == reference("odds").score(X, y)


@each(ONE_OCCASION)
def test_estimates_are_rescaled(name):
    X, y = data()
    table = make(name).fit(X.assign(x=X["x"] * 1e6 + 1e6), y).coef_table()
    expected = reference(name).coef_table()
    units = np.where(expected.index.str.contains("x"), 1e6, 1)
    for column in ("estimate", "std_error"):
        assert_allclose(table[column] * units, expected[column], atol=1e-7)


@each(TVEMS)
@forms(
    epoch_seconds=lambda t: 1_600_000_000 + t * 86_400,
    epoch_nanoseconds=lambda t: 16 * 10**17 + t * 86_400 * 10**9,
    timedelta=days,
    datetime=lambda t: START + days(t),
    in_seconds=lambda t: (START + days(t)).astype("datetime64[s]"),
    across_summer_time=lambda t: (START.tz_localize("UTC") + days(t)).dt.tz_convert("CET"),
)
def test_times_keep_their_type(name, form):
    X, y = data()
    expected, X["t"] = reference(name).effect_curve("x", X["t"]), form(X["t"])
    model = make(name).fit(X, y)
    assert_same_fit(model, X, reference(name))
    assert_allclose(model.effect_curve("x", X["t"])["estimate"], expected["estimate"], atol=1e-6)
    curve = model.effect_curve("x")
    assert curve["time"].iloc[[0, -1]].tolist() == [X["t"].min(), X["t"].max()]
    assert curve["estimate"].notna().all()


def in_two_zones(X):
    zones = [datetime.timezone(datetime.timedelta(hours=hours)) for hours in (1, -5)]
    times = START.tz_localize("UTC") + days(X["t"])
    return X.assign(t=[t.astimezone(zones[i % 2]).to_pydatetime() for i, t in enumerate(times)])


@each(TVEMS)
@forms(
    dates=lambda X: X.assign(t=(START + days(X["t"])).dt.date),
    periods=lambda X: X.assign(t=(START + days(X["t"])).dt.to_period("D")),
    categorical=lambda X: X.astype({"t": "category"}),
    two_zones=in_two_zones,
    polars_date=lambda X: polars(X).cast({"t": pl.Date}),
    polars_duration=lambda X: polars(X).with_columns(t=pl.duration(days="t")),
    polars_zone=lambda X: polars(X).with_columns(
        pl.col("t").cast(pl.Date).cast(pl.Datetime).dt.replace_time_zone("Asia/Tokyo")
    ),
)
def test_other_times(name, form):
    X, y = data()
    assert_same_fit(make(name).fit(form(X), y), form(X), reference(name))


@each(ALL)
@pytest.mark.parametrize(
    "column",
    ["dose (mg)", "größe", 'it\'s "x"', "a:b", "$x$", "<b>", "Intercept", "C", "cc", "1/0", "a`b"],
)
def test_column_names_are_only_text(name, column):
    X, y = data()
    X = X.rename(columns={"x": column})
    model = make(name, x=column).fit(X, y)
    assert_same_fit(model, X, reference(name))
    assert column in str(model.summary())
    if name in TVEMS:
        term = "`Intercept`" if column == "Intercept" else column
        assert_allclose(model.effect_curve(term), reference(name).effect_curve("x"))


@each(ALL)
def test_names_labels_and_categories_are_escaped_in_html(name):
    X, y = data()
    X = X.assign(g="<u>" + X["g"]).rename(columns={"g": "<b>", "id": "<s>"})
    levels = {} if name == "linear" else {"levels": ["<i>0", "<i>1", "<i>2"]}
    y = ("<i>" + y.astype(str) if levels else y).rename("<q>")
    html = make(name, others=["<b>"], subject="<s>", **levels).fit(X, y).summary()._repr_html_()
    assert "&lt;b&gt;[T.&lt;u&gt;b]" in html
    assert not any(tag in html for tag in ("<u>", "<s>", "<i>0", "<i>1", "<q>"))


@each(ALL)
def test_counts_are_repeated_rows(name):
    X, y = data()
    weighted = make(name).fit(X, y, X["k"])
    repeated = make(name).fit(X.loc[X.index.repeat(X["k"])], y.repeat(X["k"]))
    assert_same_fit(weighted, X, repeated)
    assert_allclose(weighted.parameter_table(), repeated.parameter_table(), rtol=1e-4, atol=1e-6)
    if name in TVEMS:
        assert_allclose(weighted.effect_tests(), repeated.effect_tests(), rtol=1e-4, atol=1e-6)


@each(ALL)
def test_rows_of_zero_weight_change_nothing(name):
    X, y = data()
    extra = X[:3].assign(id=[-1, 0, 1], t=[-500, 900, 3], x=[1e9, np.nan, 0], g=["z", "a", None])
    X_all, y_all = pd.concat([extra, X]), np.append([7, 0, np.nan], y)
    weights = np.append(np.zeros(3), np.ones(len(X)))
    model = make(name).fit(X_all, y_all, weights)
    assert_same_fit(model, X, reference(name))
    assert_allclose(model.covariance_, reference(name).covariance_, atol=1e-9)
    assert model.is_training_data(X_all, y_all, weights) and model.is_training_data(X_all, y_all)


@each(TVEMS)
def test_copying_rows_halves_model_errors_only(name):
    X, y = data()
    for cov_type, factor in [("model", 0.5), ("sandwich", 1)]:
        once, copied = (
            make(name, random_effects=None, cov_type=cov_type).fit(X.loc[rows], y.loc[rows])
            for rows in (X.index, X.index.repeat(4))
        )
        errors = copied.coef_table()["std_error"]
        assert_allclose(errors, factor * once.coef_table()["std_error"], rtol=1e-5)


@each(ALL)
def test_one_row_is_predicted_as_in_a_batch(name):
    X, _ = data()
    for kind in ("marginal", "subject", "blup", "zero"):
        batch = predictions(reference(name), X, kind=kind)
        assert_allclose(predictions(reference(name), X.iloc[[17]], kind=kind), batch[[17]])


def test_thresholds_of_counts_alone():
    model = ProportionalOddsClassifier("1").fit(np.zeros((3, 1)), [0, 1, 2], [20, 30, 50])
    assert_allclose(model.thresholds_, [np.log(20 / 80), 0], atol=1e-9)


@each(ALL)
def test_fit_leaves_its_input_alone(name):
    X, y = data()
    X, y, weights = X.astype({"t": float}), y * 1.0, X["k"].to_numpy(dtype=float)
    before = X.copy(), y.copy(), weights.copy()
    make(name).fit(X, y, weights).augment(X)
    pd.testing.assert_frame_equal(X, before[0])
    pd.testing.assert_series_equal(y, before[1])
    assert_array_equal(weights, before[2])
