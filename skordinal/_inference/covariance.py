"""The covariance of the estimates: from the model, or a sandwich corrected for few clusters."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, null_space
from scipy.special import betainc

from .._engine.result import Fit
from .._engine.rows import Array, Rows, pooled_gram
from .uncertainty import NO_TEST, Test, Uncertainty

#: How many of the most influential subjects are corrected one by one; the rest share an average.
N_INFLUENTIAL = 64


def _invert(information: Array, held: Array) -> Array:
    """The inverse within the directions that are not ``held``."""
    if not information.size or not np.isfinite(information).all():
        return np.full_like(information, np.nan)
    if len(held) and (moving := np.abs(held).max(axis=1) > 1e-6).any():
        free = null_space(held[moving])
        if not free.size:
            return np.zeros_like(information)
        return free @ _invert(free.T @ information @ free, held[:0]) @ free.T
    factor, failed = lapack.dpotrf(information)
    if failed:
        values, vectors = np.linalg.eigh(information)
        root = vectors / np.sqrt(np.maximum(np.abs(values), 1e-12))
    else:
        root = lapack.dtrtri(factor)[0]
    return root @ root.T


def model_uncertainty(fit: Fit) -> Uncertainty:
    maximum = fit.maximum
    bread = _invert(maximum.information + maximum.penalty, fit.held)
    sampling = bread if fit.smoothing is None else bread @ maximum.information @ bread
    return Uncertainty(sampling, _smoothed(sampling, fit), bread, sampling, fit.flat)


def _smoothed(sampling: Array, fit: Fit) -> Array:
    return sampling if fit.smoothing is None else sampling + fit.smoothing.covariance


class Clusters(NamedTuple):
    """Each subject's score and information. No model keeps them."""

    model: Uncertainty
    scores: Array
    information: Array
    #: The information of the ``chosen`` subjects, and last the average of the others'.
    pieces: Array
    chosen: Array

    def are_few(self) -> bool:
        """Whether a Wald test would lose its size: under 200 subjects, or one that decides much."""
        leverage = self.pieces @ self.model.bread
        return len(self.scores) < 200 or np.einsum("spq,sqp->s", leverage, leverage).max() > 0.2**2

    def score_test(self, contrasts: Array, estimate: Array) -> Test:
        """Test that ``estimate`` is zero, with the subjects' scores moved back to that null.

        The statistic is ``(sum u)' (sum u u')^-1 (sum u)``. Its null law is the beta with the
        mean and variance that random signs on the u would give it. With few subjects that keeps
        a size which a Wald test on several degrees of freedom does not.
        """
        whitening = self.model.whitening(contrasts)
        if not len(whitening):
            return NO_TEST
        reach = whitening @ contrasts @ self.model.bread
        move, n = whitening @ estimate @ reach, len(self.scores)
        pulls = (self.pieces @ move)[np.where(self.chosen, np.cumsum(self.chosen) - 1, -1)]
        pulls += (self.information @ move - pulls.sum(axis=0)) / n
        axes, spreads, _ = np.linalg.svd((self.scores + pulls) @ reach.T, full_matrices=False)
        axes = axes[:, spreads > 1e-8 * spreads[0]]
        statistic, q = float(np.sum(axes.sum(axis=0) ** 2)), axes.shape[1]
        variance = 2 * (q - np.sum(np.sum(axes**2, axis=1) ** 2))
        if variance < 1e-6:
            return NO_TEST
        size = q * (n - q) / variance - 1
        pvalue = betainc(size * (1 - q / n), size * q / n, max(1 - statistic / n, 0))
        return Test(statistic, q, float(pvalue))


class Sandwich(NamedTuple):
    uncertainty: Uncertainty
    #: trace(bread x meat), the cluster-adjusted number of parameters.
    complexity: float
    clusters: Clusters | None = None


def sandwich(fit: Fit, model: Uncertainty, rows: Rows, sampling_weights: bool) -> Sandwich:
    bread, scores, shares, clusters = model.bread, fit.cluster_scores(), None, None
    if not np.isfinite(bread).all() or not np.isfinite(scores.sum()):
        return Sandwich(model, np.nan)
    if rows.sizes is None:
        # A repeated row is as many independent rows; a sampling weight is one.
        n = rows.total_weight
        largest_df = max(n - len(bread), 1)
        scores = scores if sampling_weights else scores / np.sqrt(rows.counts)[:, None]
        meat = scores.T @ scores * (n / largest_df)
    else:
        largest_df = len(scores) - 1
        clusters = _clusters(fit, model, scores - scores.mean(axis=0), rows)
        meat, shares = _corrected_meat(fit, clusters)
    sampling = bread @ meat @ bread
    uncertainty = replace(
        model,
        sampling=sampling,
        covariance=_smoothed(sampling, fit),
        shares=shares,
        largest_df=largest_df,
    )
    return Sandwich(uncertainty, float(np.sum(bread * meat)), clusters)


def _influential(rows: Rows, n_parameters: int) -> Array:
    """Mark the subjects with the most leverage in the design. Ties are all in or all out."""
    n_chosen = min(N_INFLUENTIAL, max(4_000_000 // n_parameters**2, 1))
    lengths = np.einsum("pn,pn->n", rows.location, rows.location)
    leverage = rows.whole.sum(lengths) + rows.cluster_counts
    if len(leverage) <= n_chosen:
        return np.ones(len(leverage), dtype=bool)
    return leverage > np.partition(leverage, -n_chosen - 1)[-n_chosen - 1] * (1 + 1e-7)


def _parts(fit: Fit) -> tuple[slice, slice]:
    """The parameters of the mean, and of the variances."""
    return slice(0, fit.random.start), slice(fit.random.start, None)


def _clusters(fit: Fit, model: Uncertainty, scores: Array, rows: Rows) -> Clusters:
    """The variances' own information is spread evenly, since one subject's can be negative."""
    (n_subjects, n), (mean, spread) = scores.shape, _parts(fit)
    information, chosen = fit.maximum.information, _influential(rows, n)
    pieces = np.zeros((chosen.sum() + 1, n, n))
    if chosen.any():
        pieces[:-1, mean, mean] = fit.subject_information(chosen)[:, mean, mean]
    pieces[:, spread, spread] = information[spread, spread] / n_subjects
    left = information[mean, mean] - pieces[:, mean, mean].sum(axis=0)
    pieces[-1, mean, mean] = left / max(n_subjects - chosen.sum(), 1)
    return Clusters(model, scores, information, pieces, chosen)


def _corrected_meat(fit: Fit, clusters: Clusters) -> tuple[Array, Array]:
    """Bell and McCaffrey's correction, and each subject's share of the information.

    Fitting shrinks a subject's score by about (I - A)^(1/2), where A is its information times
    the bread. The Padé form (I - A/4) / (I - 3A/4) undoes that and stays finite at leverage one.
    """
    _, scores, information, pieces, chosen = clusters
    n, n_chosen = len(information), len(pieces) - 1
    n_others, held = len(scores) - n_chosen, fit.held
    penalised, apart = information + fit.maximum.penalty, np.zeros_like(information)
    for part in _parts(fit):
        apart[part, part] = _invert(penalised[part, part], held[:, part])
    leverage, identity = pieces @ apart, np.eye(n)
    shrinkage, own = identity - 0.75 * leverage, scores[chosen]
    others = pooled_gram(scores.T, scores.T) - own.T @ own
    # (I - A/4) / (I - 3A/4) = 1/3 + (2/3) / (I - 3A/4)
    own = (own + 2 * np.linalg.solve(shrinkage[:-1], own[..., None])[..., 0]) / 3
    average = (identity + 2 * np.linalg.inv(shrinkage[-1])) / 3
    meat = own.T @ own + average @ others @ average.T

    typical = np.einsum("spq,sqp->s", leverage, leverage) / np.maximum(
        np.einsum("spp->s", leverage), 1e-12
    )
    weights = 1 / (1 - typical.clip(0, 0.5))
    weights[-1] *= n_others
    return meat, _mixed_up(pieces, np.sqrt(weights))


def _mixed_up(pieces: Array, weights: Array) -> Array:
    """Rotate a weighted stack of symmetric matrices, so that no subject's own is left in it.

    Only sums of squares over the stack are used, and a rotation keeps those.
    """
    entries = np.abs(pieces).sum(axis=0).nonzero()
    down, across = (index[entries[0] <= entries[1]] for index in entries)
    triangle = np.linalg.qr(pieces[:, down, across] * weights[:, None], mode="r")
    mixed = np.zeros((len(triangle), *pieces.shape[1:]))
    mixed[:, down, across] = mixed[:, across, down] = triangle
    return mixed
