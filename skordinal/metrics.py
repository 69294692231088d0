"""Scorers for scikit-learn's searches and cross-validation. Greater is better.

Each is a plain ``(estimator, X, y, sample_weight=None)`` callable, to pass as ``scoring``. Each
sees through Pipelines and fitted searches, and gives NaN for a fit that did not converge, so that
a search ranks it last.
"""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.metrics import log_loss
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

__all__ = ["neg_aic", "neg_bic", "neg_log_loss", "neg_ranked_probability_score"]

_NO_CRITERION = (
    "a fit by REML or pseudo-likelihood, or with fractional weights, has no AIC or BIC; "
    "fit by maximum likelihood, or compare by cross-validation"
)


def _final_step(estimator: Any, X: Any = None) -> tuple[Any, Any]:
    """Unwrap Pipelines and fitted searches: the model inside, and X as that model sees it."""
    if hasattr(estimator, "best_estimator_"):
        return _final_step(estimator.best_estimator_, X)
    if isinstance(estimator, Pipeline):
        if X is not None and len(estimator) > 1:
            X = estimator[:-1].transform(X)
        return _final_step(estimator[-1], X)
    return estimator, X


def _is_in_sample(estimator: Any, X: Any, y: ArrayLike, sample_weight: ArrayLike | None) -> bool:
    try:
        model, X = _final_step(estimator, X)
        return model.is_training_data(X, y, sample_weight)
    except ValueError:  # Rows that the model cannot even read are not its training rows.
        return False


def _neg_criterion(
    name: str, estimator: Any, X: Any, y: ArrayLike, sample_weight: ArrayLike | None
) -> float:
    model, _ = _final_step(estimator)
    check_is_fitted(model)
    if not hasattr(model, f"{name}_"):
        raise TypeError(f"neg_{name} needs a skordinal model, not {type(model).__name__}.")
    if not model.converged_:
        return np.nan
    criterion = float(getattr(model, f"{name}_"))
    if np.isnan(criterion):
        warnings.warn(f"neg_{name} is NaN: {_NO_CRITERION}.", stacklevel=3)
    elif not _is_in_sample(estimator, X, y, sample_weight):
        warnings.warn(
            f"{name.upper()} belongs to the training data, so neg_{name} ignores these other rows "
            "and returns the training value. Use cv=InSample(), or score held-out rows with "
            "neg_log_loss.",
            stacklevel=3,
        )
    return -criterion


def _forecast(estimator: Any, X: Any, y: ArrayLike) -> tuple[np.ndarray, np.ndarray] | None:
    """Each row's position on the scale, and its probabilities in that order; None if unconverged.

    A number that the training rows lacked joins the scale with probability 0.
    """
    model, X = _final_step(estimator, X)
    check_is_fitted(model)
    if not hasattr(model, "predict_proba"):
        raise TypeError(
            f"{type(model).__name__} predicts no probabilities. "
            "Score it with 'neg_mean_squared_error', neg_aic or neg_bic."
        )
    if not getattr(model, "converged_", True):
        return None
    check_consistent_length(X, y)
    outcome = pd.Index(column_or_1d(np.asarray(y))).infer_objects()
    levels = pd.Index(getattr(model, "levels_", model.classes_))
    unseen = outcome.unique().difference(levels, sort=False)
    if len(unseen):
        message = f"The outcome has values that the model never saw: {unseen[:10].tolist()}. "
        numbers = unseen.dtype.kind in "iuf" and levels.dtype.kind in "iuf" and not unseen.hasnans
        if not numbers or getattr(model, "levels", None) is not None:
            raise ValueError(message + f"Its levels are {levels.tolist()}.")
        warnings.warn(message + "They get probability 0. List them in `levels`.", stacklevel=3)
        levels = levels.union(unseen)
    probabilities = np.zeros((len(outcome), len(levels)))
    probabilities[:, levels.get_indexer(model.classes_)] = model.predict_proba(X)
    return levels.get_indexer(outcome), probabilities


def neg_aic(estimator: Any, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Minus Akaike's information criterion of a fitted model.

    The criterion belongs to the training data, so use it with
    :class:`~skordinal.model_selection.InSample`. Given other rows, as under K-fold, it warns and
    still returns the training value.

    Parameters
    ----------
    estimator : estimator
        A fitted model, or a Pipeline or search that ends in one.
    X, y, sample_weight : array-like
        The data that it was fitted on.

    Returns
    -------
    float
        ``-aic_``, or NaN if the fit did not converge or has no likelihood.

    Examples
    --------
    >>> from skordinal import ProportionalOddsClassifier
    >>> from skordinal.datasets import load_tvsfp
    >>> from skordinal.metrics import neg_aic
    >>> X, y = load_tvsfp(return_X_y=True)
    >>> round(neg_aic(ProportionalOddsClassifier("cc * tv").fit(X, y), X, y), 2)
    -4389.98
    """
    return _neg_criterion("aic", estimator, X, y, sample_weight)


def neg_bic(estimator: Any, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Minus the Bayesian information criterion of a fitted model; see :func:`neg_aic`.

    Parameters
    ----------
    estimator : estimator
        A fitted model, or a Pipeline or search that ends in one.
    X, y, sample_weight : array-like
        The data that it was fitted on.

    Returns
    -------
    float
        ``-bic_``, or NaN if the fit did not converge or has no likelihood.

    Examples
    --------
    >>> from skordinal import ProportionalOddsClassifier
    >>> from skordinal.datasets import load_tvsfp
    >>> from skordinal.metrics import neg_bic
    >>> X, y = load_tvsfp(return_X_y=True)
    >>> round(neg_bic(ProportionalOddsClassifier("cc * tv").fit(X, y), X, y), 2)
    -4422.25
    """
    return _neg_criterion("bic", estimator, X, y, sample_weight)


def neg_log_loss(
    estimator: Any, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """The mean log of the probability that the model gives to the observed level.

    Unlike scikit-learn's ``"neg_log_loss"``, it survives a fold that lacks a level. The
    probabilities are marginal, which suits subjects that the model has not seen.

    Parameters
    ----------
    estimator : estimator
        A fitted classifier, or a Pipeline or search that ends in one.
    X, y : array-like
        The rows to score.
    sample_weight : array-like, optional
        Their weights in the mean.

    Returns
    -------
    float
        At most 0, or NaN if the fit did not converge.

    Examples
    --------
    >>> from skordinal import ProportionalOddsClassifier
    >>> from skordinal.datasets import load_tvsfp
    >>> from skordinal.metrics import neg_log_loss
    >>> X, y = load_tvsfp(return_X_y=True)
    >>> round(neg_log_loss(ProportionalOddsClassifier("cc * tv").fit(X, y), X, y), 3)
    -1.368
    """
    if (forecast := _forecast(estimator, X, y)) is None:
        return np.nan
    positions, probabilities = forecast
    labels = np.arange(probabilities.shape[1])
    return -float(log_loss(positions, probabilities, sample_weight=sample_weight, labels=labels))


def neg_ranked_probability_score(
    estimator: Any, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """Minus the mean of Σk (P(Y ≤ k) − [y ≤ k])², a score that counts a near miss as less wrong.

    The sum runs over ``levels_`` and is not divided by their number. With two levels it is the
    Brier score. The probabilities are marginal.

    Parameters
    ----------
    estimator : estimator
        A fitted classifier, or a Pipeline or search that ends in one.
    X, y : array-like
        The rows to score.
    sample_weight : array-like, optional
        Their weights in the mean.

    Returns
    -------
    float
        At most 0, or NaN if the fit did not converge.

    Examples
    --------
    >>> from skordinal import ProportionalOddsClassifier
    >>> from skordinal.metrics import neg_ranked_probability_score
    >>> X, y = [[0], [0], [0], [0]], [1, 2, 3, 3]
    >>> model = ProportionalOddsClassifier("1").fit(X, y)
    >>> round(neg_ranked_probability_score(model, X, y), 4)
    -0.4375
    """
    if (forecast := _forecast(estimator, X, y)) is None:
        return np.nan
    positions, probabilities = forecast
    reached = positions[:, None] <= np.arange(probabilities.shape[1])
    errors = np.square(probabilities.cumsum(axis=1) - reached).sum(axis=1)
    return -float(
        np.average(errors, weights=None if sample_weight is None else np.asarray(sample_weight))
    )
