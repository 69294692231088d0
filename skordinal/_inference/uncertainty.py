"""Standard errors, intervals and Wald tests for any smooth function of the parameters."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc, ndtri, stdtr, stdtrit

from .._engine.rows import Array
from .._engine.runtime import chunks


class Test(NamedTuple):
    statistic: float
    df: float
    pvalue: float


NO_TEST = Test(np.nan, np.nan, np.nan)


def check_confidence(confidence: float) -> None:
    if not (isinstance(confidence, Real) and 0 < confidence < 1):
        raise ValueError(f"confidence must lie between 0 and 1, such as 0.95; got {confidence!r}.")


def _quadratic(jacobian: Array, matrix: Array) -> Array:
    # The product takes the Jacobian's layout, in which the sum is quickest.
    product = np.matmul(jacobian, matrix, out=np.empty_like(jacobian, float))
    return np.einsum("np,np->n", product, jacobian)


@lru_cache(8)
def _log_quantiles(largest_df: float, level: float) -> tuple[Array, Array]:
    """A grid of 1 / df, and Student's log quantile there, which is smooth enough to interpolate."""
    grid = np.geomspace(1 / largest_df, 1, 1000)
    return grid, np.log(stdtrit(1 / grid, level))


@dataclass(frozen=True)
class Uncertainty:
    """The delta method. Each ``jacobian`` has shape (quantities, parameters).

    A sandwich is itself noisy. ``shares`` (pieces, P, P) then says how unevenly the clusters
    inform, which gives each quantity Satterthwaite's degrees of freedom.
    """

    #: Of the estimates over repeated samples; and with what smoothing adds, for intervals.
    sampling: Array
    covariance: Array
    #: The inverse penalised information, and the sampling covariance if the model is right.
    bread: Array
    expected: Array
    #: Directions without a maximum: whatever moves along one has no finite interval.
    flat: Array
    shares: Array | None = None
    largest_df: float = np.inf

    def unbounded(self, jacobian: Array) -> Array:
        if not len(self.flat):
            return np.zeros(len(jacobian), dtype=bool)
        along = np.linalg.norm(jacobian @ self.flat.T, axis=1)
        return along > 1e-4 * np.linalg.norm(jacobian, axis=1)

    def std_error(self, jacobian: Array) -> Array:
        variance = np.maximum(_quadratic(jacobian, self.covariance), 0)
        return np.where(self.unbounded(jacobian), np.inf, np.sqrt(variance))

    def df(self, jacobian: Array) -> Array | float:
        if self.shares is None:
            return self.largest_df
        n = len(self.bread)
        # Work in the span of the quantities, which for one curve is small.
        values, vectors = (
            np.linalg.eigh(jacobian.T @ jacobian) if len(jacobian) > n else (np.ones(n), np.eye(n))
        )
        span = vectors[:, values > 1e-14 * values.max()]
        reach, (down, across) = self.bread @ span, np.tri(span.shape[1], dtype=bool).nonzero()
        shares = (reach.T @ self.shares @ reach)[:, down, across] * (1 + (down != across))
        spread = np.empty(len(jacobian))
        for rows in chunks(len(jacobian), 100_000 // max(len(down), 1)):
            part = span.T @ jacobian[rows].T
            products = part.take(down, axis=0)
            products *= part.take(across, axis=0)
            forms = shares @ products
            spread[rows] = np.einsum("sn,sn->n", forms, forms)
        ratio = _quadratic(jacobian, self.bread) ** 2 / np.maximum(spread, 1e-300)
        return np.clip(ratio, 1, self.largest_df)

    def critical_value(self, jacobian: Array, confidence: float) -> Array | float:
        check_confidence(confidence)
        df, level = self.df(jacobian), (1 + confidence) / 2
        if np.ndim(df) == 0:
            return float(ndtri(level) if np.isinf(df) else stdtrit(df, level))
        if len(jacobian) < 1000:
            return stdtrit(df, level)
        return np.exp(np.interp(1 / df, *_log_quantiles(self.largest_df, level)))

    def interval(self, estimate: Array, jacobian: Array, confidence: float) -> dict[str, Array]:
        std_error = np.where(np.isnan(estimate), np.nan, self.std_error(jacobian))
        margin = self.critical_value(jacobian, confidence) * std_error
        return {
            "estimate": estimate,
            "std_error": std_error,
            "lower": estimate - margin,
            "upper": estimate + margin,
        }

    def tested(self, estimate: Array, jacobian: Array, confidence: float) -> dict[str, Array]:
        """An `interval` with each quantity's test against zero."""
        columns = self.interval(estimate, jacobian, confidence)
        std_error = columns["std_error"]
        z = estimate / np.where(np.isfinite(std_error) & (std_error > 0), std_error, np.nan)
        columns |= {"z": z, "pvalue": 2 * stdtr(self.df(jacobian), -np.abs(z))}
        return {
            name: columns[name]
            for name in ("estimate", "std_error", "z", "pvalue", "lower", "upper")
        }

    def whitening(self, contrasts: Array) -> Array:
        """The map to as many independent unit contrasts as can be tested; maybe none."""
        expected, none = contrasts @ self.expected @ contrasts.T, np.empty((0, len(contrasts)))
        if not len(contrasts) or self.unbounded(contrasts).any() or not np.isfinite(expected).all():
            return none
        values, vectors = np.linalg.eigh(expected)
        kept = values > 1e-12 * values[-1]
        return (
            none if kept.sum() > self.largest_df else (vectors[:, kept] / np.sqrt(values[kept])).T
        )

    def wald(self, contrasts: Array, estimate: Array) -> Test:
        """Test that ``estimate``, a linear function of the parameters, is zero.

        With a sandwich the statistic is referred to Hotelling's T², whose degrees of freedom
        match its total variance (Pustejovsky and Tipton 2018).
        """
        whitening = self.whitening(contrasts)
        contrasts, estimate, q = whitening @ contrasts, whitening @ estimate, len(whitening)
        if not q:
            return NO_TEST
        statistic = float(
            estimate @ np.linalg.pinv(contrasts @ self.sampling @ contrasts.T) @ estimate
        )
        if np.isinf(self.largest_df):
            return Test(statistic, q, float(chdtrc(q, statistic)))
        df = self.largest_df
        if self.shares is not None:
            reach = contrasts @ self.bread
            shares = reach @ self.shares @ reach.T
            spread = np.sum(shares**2) + np.sum(np.trace(shares, axis1=1, axis2=2) ** 2)
            df = np.clip(q * (q + 1) / spread, q, df)
        return Test(statistic, q, float(fdtrc(q, df - q + 1, statistic * (df - q + 1) / (df * q))))
