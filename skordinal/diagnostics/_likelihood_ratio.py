"""The likelihood-ratio test of nested fits, with the right null law for each kind of nesting."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import chdtrc

from .._design.frame import listed
from .._engine.rows import Rows
from .._inference.fitted import Fitted
from .._inference.stereotype import has_free_scores, is_weak
from ._models import irregular_scores, require_same_rows, require_true_likelihood, unwrap
from ._nesting import not_nested, unmatched_terms
from ._result import TestResult
from ._simulation import Simulator, bootstrap_pvalue, refitter

NAME = "Likelihood-ratio test"


def likelihood_ratio_test(
    reduced: Any,
    full: Any,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    n_resamples: int = 999,
    random_state: Any = 0,
) -> TestResult:
    """Test a model against one that contains it.

    One added random effect gets the 50:50 chi-squared mixture. Added zero inflation, two added
    random effects, and added terms under learned smoothness need a parametric bootstrap, and so
    the data. Tied or barely identified stereotype scores get the bootstrap if the data are given,
    and otherwise a conservative chi-squared law.

    Parameters
    ----------
    reduced, full : fitted models, or Pipelines or searches that end in one
    X, y, sample_weight : optional
        The training data. With them, nesting is checked on the columns themselves.
    n_resamples : int, default=999
        The most simulations that a bootstrap runs.
    random_state : int or Generator, default=0

    Returns
    -------
    TestResult

    Examples
    --------
    >>> from skordinal import ProportionalOddsClassifier, TrendOddsClassifier
    >>> from skordinal.datasets import load_tvsfp
    >>> data = load_tvsfp().frame
    >>> reduced = ProportionalOddsClassifier("cc * tv").fit(data, data["thks4"])
    >>> full = TrendOddsClassifier("cc * tv").fit(data, data["thks4"])
    >>> round(likelihood_ratio_test(reduced, full).pvalue, 4)
    0.2442
    """
    if (X is None) != (y is None):
        raise ValueError("Give both X and y, the training data, or neither.")
    (reduced, small, X_small), (full, large, X_large) = unwrap(reduced, X), unwrap(full, X)
    require_same_rows(small, large, "The two models")
    for fitted in (small, large):
        require_true_likelihood(fitted, NAME)
    designs = None if X is None else _aligned_rows(small, large, X_small, X_large, y, sample_weight)
    if reason := not_nested(small, large, designs):
        raise ValueError(
            f"The reduced model is not nested in the full one: {reason}. Use compare_models for "
            "models that are not nested."
        )
    result = nested_test(reduced, full, designs, n_resamples, random_state)
    if designs is None and (unmatched := unmatched_terms(small, large)):
        doubt = (
            f"This assumes that the full model's terms span {listed(unmatched)}; pass X and y to "
            "have that checked."
        )
        return replace(result, note=f"{result.note} {doubt}".lstrip())
    return result


def _aligned_rows(
    small: Fitted, large: Fitted, X_small: Any, X_large: Any, y: Any, sample_weight: Any
) -> list[Rows]:
    """Both models' training rows, grouped by the full model's subjects."""
    design = copy.copy(small.design)
    design.subjects = design.subjects or large.design.subjects
    return [
        design.replay(X_small, y, sample_weight).rows,
        large.design.replay(X_large, y, sample_weight).rows,
    ]


def nested_test(
    reduced: Any, full: Any, designs: list[Rows] | None, n_resamples: int, random_state: Any
) -> TestResult:
    """The test itself, of models known to be nested. ``designs`` are their training rows."""
    small, large = reduced._fitted, full._fitted
    learned = bool(small.options.curves or large.options.curves)
    added = large.options.structure.n_effects - small.options.structure.n_effects
    same_curves = learned and added < 2 and _same_mean(small, large)
    gain = large.fit_summary.log_likelihood - small.fit_summary.log_likelihood
    statistic = max(2 * (_gain_at_one_smoothness(small, large) if same_curves else gain), 0.0)
    df = len(large.parameters) - len(small.parameters)
    result = TestResult(
        NAME, "a better fit by the full model", statistic, df, float(chdtrc(df, statistic))
    )
    lawless = {
        "no zero inflation is a boundary": large.design.is_inflated > small.design.is_inflated,
        "two variances are at their boundary": added > 1,
        "the smoothness is learned (integer n_knots avoid that)": learned and not same_curves,
    }
    why = next((reason for reason, holds in lawless.items() if holds), "")
    if why and designs is None:
        raise ValueError(
            f"This likelihood ratio needs a parametric bootstrap, since {why}. Pass the training "
            "data: likelihood_ratio_test(reduced, full, X, y)."
        )
    if why := why or _irregular(small, large):
        note = f"The chi-squared law does not hold, since {why}."
        if designs is None:
            # Knowing the reduced model's scores could cost it no more than their number.
            most = df + (small.layout.n_levels - 2) * has_free_scores(small)
            note += " Pass X and y for a parametric bootstrap, which has more power."
            return replace(
                result,
                pvalue=float(chdtrc(most, statistic)),
                method="conservative chi-squared",
                note=note,
            )

        refit_small, refit_large = refitter(reduced, is_truth=True), refitter(full, is_truth=False)

        def refitted(own: Rows, other: Rows) -> float:
            return max(2 * (refit_large(other).maximum.value - refit_small(own).maximum.value), 0.0)

        fields = bootstrap_pvalue(
            statistic, refitted, Simulator(small, designs), n_resamples, random_state
        )
        return replace(result, note=note, **fields)
    if added:
        below = chdtrc(df - 1, statistic) if df > 1 else float(statistic < 1e-6)
        note = f"Zero variance is a boundary, so the law mixes {df - 1} and {df} df equally."
        return replace(
            result, pvalue=float(result.pvalue + below) / 2, method="chi-squared mixture", note=note
        )
    return result


def _same_mean(small: Fitted, large: Fitted) -> bool:
    """Whether the models differ in their random effects alone."""
    inner, outer = small.design, large.design
    pairs = [
        (inner.location, outer.location),
        (inner.by_level, outer.by_level),
        (inner.inflation, outer.inflation),
    ]
    return small.random.start == large.random.start and all(
        [(e.name, e.spline) for e in own.effects] == [(e.name, e.spline) for e in other.effects]
        for own, other in pairs
    )


def _gain_at_one_smoothness(small: Fitted, large: Fitted) -> float:
    """The gain in penalised log-likelihood with both fits under the reduced one's penalty.

    The full fit moves there by one Newton step. With one penalty the usual laws hold.
    """
    mean, bread = slice(0, small.random.start), large.uncertainty.bread
    change = small.fit_summary.penalty[mean, mean] - large.fit_summary.penalty[mean, mean]
    effects, bread = large.parameters[mean], bread[mean, mean]
    pull = change @ effects
    step = np.linalg.solve(np.eye(len(pull)) + bread @ change, bread @ pull)
    return float(
        large.fit_summary.maximum - small.fit_summary.maximum + pull @ (step - effects) / 2
    )


def _irregular(small: Fitted, large: Fitted) -> str:
    """Why a stereotype model's scores break the chi-squared law, if they do."""
    if has_free_scores(small) and has_free_scores(large):
        return irregular_scores(small) if is_weak(small) else ""
    if has_free_scores(large) and not small.design.effects and not small.is_mixed:
        return "without effects the scores are not identified"
    return irregular_scores(small) or irregular_scores(large)
