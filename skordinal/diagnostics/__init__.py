"""Tests of fit, comparisons of models, residuals and the bootstrap."""

from ._bootstrap import BootstrapResult, bootstrap

__all__ = ["BootstrapResult", "bootstrap"]
