"""Tests of fit, comparisons of models, residuals and the bootstrap."""

from ._bootstrap import bootstrap
from ._bootstrap_result import BootstrapResult
from ._comparison import compare_models
from ._fit_tests import deviance_test, grouped_fit_test, pearson_test
from ._likelihood_ratio import likelihood_ratio_test
from ._proportional_odds import proportional_odds_test
from ._residuals import lag_correlation, quantile_residuals
from ._result import TestResult
from ._spacing import equal_spacing_test, ordinality_test

__all__ = [
    "BootstrapResult",
    "TestResult",
    "bootstrap",
    "compare_models",
    "deviance_test",
    "equal_spacing_test",
    "grouped_fit_test",
    "lag_correlation",
    "likelihood_ratio_test",
    "ordinality_test",
    "pearson_test",
    "proportional_odds_test",
    "quantile_residuals",
]
