"""Bootstrap intervals for any statistic of any estimator."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable
from functools import partial
from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline
from sklearn.utils import check_consistent_length
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from .._design.frame import Frame
from .._design.outcome import read_weights
from .._estimators.base import Model
from .._inference.uncertainty import check_confidence
from ..metrics import _final_step
from ._bootstrap_result import BootstrapResult

_MAX_REPEATED_ROWS = 10_000_000
_NOT_CONVERGED = "did not converge"

# X, y and the sampling weights, if any.
_Sample = tuple[Any, Any, np.ndarray | None]


def bootstrap(
    estimator: Any,
    X: Any,
    y: Any,
    statistic: Callable[[Any], Any],
    *,
    resample: str = "auto",
    subject: Hashable | None = None,
    sample_weight: Any = None,
    n_resamples: int = 999,
    confidence: float = 0.95,
    random_state: int | np.random.Generator | np.random.RandomState | None = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> BootstrapResult:
    """Refit an estimator to resampled data, and give intervals for any statistic of the fit.

    Everything in ``estimator`` is repeated on each resample, so the intervals from a knot search
    include the choice of knots.

    Parameters
    ----------
    estimator : estimator, Pipeline or search
        It is cloned, so it need not be fitted and is not changed.
    X : frame or array of shape (n_rows, n_columns)
        As for ``estimator.fit``.
    y : array-like of shape (n_rows,)
        The outcome.
    statistic : callable
        Takes a fitted copy of ``estimator`` and returns a number, an array or a Series. Series
        are matched by label. Evaluate a curve at fixed times: the default grid of
        ``effect_curve`` moves with each resample.
    resample : {"auto", "subjects", "rows", "model"}, default="auto"
        ``"subjects"`` draws whole subjects, and one drawn twice counts as two. ``"rows"`` draws
        rows. ``"model"`` keeps X and simulates y with the fit's ``sample``. ``"auto"`` draws
        subjects if there is a subject column, and otherwise rows.
    subject : column name or position, optional
        The column of X to draw by; by default the estimator's own ``subject``.
    sample_weight : array-like of shape (n_rows,), optional
        Whole numbers count repeats of a row, and each repeat is drawn by itself. Fractional
        weights stay with their rows and are passed to ``fit``.
    n_resamples : int, default=999
        The number of refits.
    confidence : float, default=0.95
        The level of the intervals.
    random_state : int, Generator or RandomState, optional
        An integer gives the same resamples whatever the workers. An estimator that is itself
        random needs its own seed.
    n_jobs : int, optional
        The number of joblib workers.
    progress : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    BootstrapResult
        Print it, or call its ``table``.

    Warns
    -----
    UserWarning
        If a refit raises or does not converge, or an element is too often undefined to have an
        interval. The refits' own warnings are not shown.

    Examples
    --------
    >>> from skordinal import ProportionalOddsClassifier
    >>> from skordinal.datasets import make_stereotype
    >>> from skordinal.diagnostics import bootstrap
    >>> X, y = make_stereotype(coef=[1, 2], random_state=0)
    >>> def odds_ratios(fit):
    ...     return fit.coef_table(exponentiate=True)["estimate"]
    >>> result = bootstrap(
    ...     ProportionalOddsClassifier(), X, y, odds_ratios, n_resamples=39, random_state=0
    ... )
    >>> bool((result.table()["lower"] > 1).all())
    True
    """
    if not callable(statistic):
        raise TypeError(
            "statistic must be a function of the fitted estimator, such as "
            f"`lambda fit: fit.coef_`; got {statistic!r}."
        )
    if resample not in ("auto", "subjects", "rows", "model"):
        raise ValueError(
            f"resample must be 'auto', 'subjects', 'rows' or 'model'; got {resample!r}."
        )
    if not isinstance(n_resamples, Integral) or n_resamples < 2:
        raise ValueError(f"n_resamples must be an integer of at least 2; got {n_resamples!r}.")
    check_confidence(confidence)
    if subject is None and resample in ("auto", "subjects"):
        subject = _subject_of(estimator)
    if resample == "auto":
        resample = "rows" if subject is None else "subjects"

    data = _repeat_rows(X, y, sample_weight)
    fitted = _fit(estimator, data)
    if not getattr(_final_step(fitted)[0], "converged_", True):
        raise ValueError("The fit to the original data did not converge; mend that fit first.")
    estimate = _as_series(statistic(fitted))
    if resample == "subjects":
        draw = _subject_sampler(data, subject)
    elif resample == "rows":
        draw = partial(_draw_rows, data)
    else:
        draw = _model_sampler(data, fitted)

    # The data travel inside the task: Dask would scatter an argument, and lose it with a worker.
    refit = partial(_refit, clone(estimator), draw, statistic, estimate.index)
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    seeds = np.random.default_rng(random_state).integers(2**63, size=n_resamples)
    outcomes = Parallel(n_jobs=n_jobs, return_as="generator")(map(delayed(refit), seeds))
    values, reasons = zip(*tqdm(outcomes, total=n_resamples, disable=not progress), strict=True)
    result = BootstrapResult(
        estimate=estimate,
        replicates=pd.DataFrame(np.array(values), columns=estimate.index),
        failures=pd.Series(reasons, dtype=object, name="reason").dropna(),
        resample=resample,
        confidence=confidence,
    )
    for caveat in result._caveats():
        warnings.warn(caveat, UserWarning, stacklevel=2)
    return result


def _unwrap(estimator: Any) -> tuple[Any, str]:
    """Find the model in unfitted Pipelines and searches, and the prefix of its fit parameters."""
    if isinstance(estimator, Pipeline):
        name, step = estimator.steps[-1]
        model, prefix = _unwrap(step)
        return model, f"{name}__{prefix}"
    if hasattr(estimator, "estimator") and hasattr(estimator, "refit"):
        return _unwrap(estimator.estimator)
    return estimator, ""


def _subject_of(estimator: Any) -> Hashable | None:
    """Give the column of X that the estimator takes as its subject, if it has one."""
    model, prefix = _unwrap(estimator)
    subject = getattr(model, "subject", None)
    if prefix and isinstance(subject, Integral):
        raise ValueError(
            f"subject={subject} is a position in the Pipeline's transformed columns. "
            "Pass the subject's column in X to bootstrap as `subject=`."
        )
    return subject


def _repeat_rows(X: Any, y: Any, sample_weight: Any) -> _Sample:
    """Turn whole weights into repeated rows, and keep fractional ones."""
    X, y = _indexable(X), _indexable(y)
    check_consistent_length(X, y)
    if sample_weight is None or (weights := read_weights(sample_weight, Frame(X))) is None:
        return X, y, None
    if (weights % 1).any():
        return _take((X, y, weights), np.flatnonzero(weights))
    if weights.sum() > _MAX_REPEATED_ROWS:
        raise ValueError(
            f"Whole numbers in sample_weight count rows, and {weights.sum():,.0f} rows are past "
            f"the limit of {_MAX_REPEATED_ROWS:,}. Divide sampling weights by their mean."
        )
    return _take((X, y, None), np.repeat(np.arange(len(weights)), weights.astype(int)))


def _indexable(values: Any) -> Any:
    """A list as an array, in which numbers beside text stay numbers."""
    if not isinstance(values, list | tuple | range):
        return values
    array = np.asarray(values)
    return np.asarray(values, dtype=object) if array.dtype.kind in "US" else array


def _rows_of(values: Any, rows: np.ndarray) -> Any:
    if isinstance(values, pd.DataFrame | pd.Series):
        return values.iloc[rows]
    wrapped = nw.from_native(values, eager_only=True, allow_series=True, pass_through=True)
    return nw.to_native(wrapped[rows], pass_through=True)


def _take(data: _Sample, rows: np.ndarray) -> _Sample:
    X, y, weights = data
    return _rows_of(X, rows), _rows_of(y, rows), None if weights is None else weights[rows]


def _draw_rows(data: _Sample, rng: np.random.Generator) -> _Sample:
    n_rows = len(data[1])
    return _take(data, rng.integers(n_rows, size=n_rows))


def _subject_sampler(data: _Sample, subject: Hashable | None) -> partial[_Sample]:
    if subject is None:
        raise ValueError("resample='subjects' needs the subject's column: pass `subject=`.")
    frame = Frame(data[0])
    name = frame.resolve(subject, "bootstrap")
    codes, labels = pd.factorize(frame.column(name))
    if codes.min() < 0:
        raise ValueError(
            f"The subject column {subject!r} is missing (NaN) in {np.sum(codes < 0)} rows; "
            "drop them or give them ids."
        )
    if len(labels) < 2:
        raise ValueError(f"The column {subject!r} holds one subject; use resample='rows'.")
    column = name if frame.is_frame else frame.names.index(name)
    order = np.argsort(codes, kind="stable")
    return partial(_draw_subjects, data, column, order, np.bincount(codes))


def _draw_subjects(
    data: _Sample, column: Any, order: np.ndarray, sizes: np.ndarray, rng: np.random.Generator
) -> _Sample:
    """Draw whole subjects and number them anew; ``order`` sorts the rows by subject."""
    drawn = rng.integers(len(sizes), size=len(sizes))
    ids = np.repeat(np.arange(len(sizes)), sizes[drawn])
    shift = np.cumsum(sizes)[drawn] - np.cumsum(sizes[drawn])
    X, y, weights = _take(data, order[np.arange(len(ids)) + shift[ids]])
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        renumbered = nw.new_series(column, ids, backend=frame.implementation)
        return frame.with_columns(renumbered).to_native(), y, weights
    X = np.asarray(X)
    X = X.astype(float if X.dtype.kind in "biuf" else object)
    X[:, column] = ids
    return X, y, weights


def _model_sampler(data: _Sample, fitted: Any) -> partial[_Sample]:
    model, transformed = _final_step(fitted, data[0])
    if not hasattr(model, "sample"):
        raise TypeError(
            f"resample='model' simulates with the fit's `sample`, which {type(model).__name__} "
            "lacks; draw 'rows' or 'subjects'."
        )
    if isinstance(model, Model) and model._fitted.design.subjects and not model._fitted.is_mixed:
        raise ValueError(
            "A marginal fit has no model of how a subject's rows depend on each other, so "
            "resample='model' would treat them as independent. Use resample='subjects'."
        )
    return partial(_draw_outcome, data, model, transformed)


def _draw_outcome(data: _Sample, model: Any, transformed: Any, rng: np.random.Generator) -> _Sample:
    X, _, weights = data
    return X, model.sample(transformed, random_state=int(rng.integers(2**32))), weights


def _fit(estimator: Any, data: _Sample) -> Any:
    X, y, weights = data
    if weights is None:
        return clone(estimator).fit(X, y)
    prefix = "" if get_config()["enable_metadata_routing"] else _unwrap(estimator)[1]
    return clone(estimator).fit(X, y, **{f"{prefix}sample_weight": weights})


def _refit(
    estimator: Any,
    draw: Callable[[np.random.Generator], _Sample],
    statistic: Callable[[Any], Any],
    labels: pd.Index,
    seed: int,
) -> tuple[np.ndarray, str | None]:
    """Give the statistic of one resample, or NaN and the reason."""
    data = draw(np.random.default_rng(seed))
    missing = np.full(len(labels), np.nan)
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            fitted = _fit(estimator, data)
            # Only the warning tells of a failure in other libraries' estimators.
            warned = any(issubclass(item.category, ConvergenceWarning) for item in caught)
            if not getattr(_final_step(fitted)[0], "converged_", not warned):
                return missing, _NOT_CONVERGED
            value = statistic(fitted)
        series = _as_series(value)
        if not series.index.equals(labels):
            if not isinstance(value, pd.Series):
                return missing, f"the statistic had {len(series)} values, not {len(labels)}"
            series = series.reindex(labels)
    except Exception as error:
        return missing, f"{type(error).__name__}: {error}"
    return series.to_numpy(), None


def _as_series(value: Any) -> pd.Series:
    """Flatten a statistic, labelling the elements of an array by position."""
    if isinstance(value, pd.Series):
        return value.astype(float)
    array = np.asarray(value)
    if isinstance(value, pd.DataFrame) or array.dtype.kind not in "biuf" or not array.size:
        raise TypeError(
            "statistic must return a number, an array of numbers or a Series, such as a table's "
            f"'estimate' column; got {type(value).__name__}."
        )
    index = pd.MultiIndex.from_product(map(range, array.shape)) if array.ndim > 1 else None
    return pd.Series(array.ravel(), index=index, dtype=float)
