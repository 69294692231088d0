"""The covariance of the estimates: from the model, or a sandwich corrected for few clusters."""

from __future__ import annotations

import numpy as np
from scipy.linalg import block_diag, lapack, null_space

from .._engine.likelihood import BLOCK_ROWS
from .._engine.result import Fit
from .._engine.rows import Array, Rows, chunks
from .uncertainty import Uncertainty

#: How many of the most influential subjects are corrected one by one; the rest share an average.
N_INFLUENTIAL = 64


def _invert(information: Array, held: Array) -> Array:
    """The inverse within the directions that are not ``held``."""
    if not np.isfinite(information).all():
        return np.full_like(information, np.nan)
    held = held[np.abs(held).max(axis=1, initial=0) > 1e-6]
    free = null_space(held) if len(held) else np.eye(len(information))
    reduced = free.T @ information @ free
    factor, failed = lapack.dpotrf(reduced) if len(reduced) else (None, True)
    if failed:
        values, vectors = np.linalg.eigh(reduced)
        root = free @ vectors / np.sqrt(np.maximum(np.abs(values), 1e-12))
    else:
        root = free @ lapack.dtrtri(factor)[0]
    return root @ root.T


def model_uncertainty(fit: Fit) -> Uncertainty:
    maximum = fit.maximum
    bread = _invert(maximum.information + maximum.penalty, np.vstack([fit.ties, fit.flat]))
    sampling = bread if fit.smoothing is None else bread @ maximum.information @ bread
    return Uncertainty(sampling, _smoothed(sampling, fit), bread, sampling, fit.flat)


def _smoothed(sampling: Array, fit: Fit) -> Array:
    return sampling if fit.smoothing is None else sampling + fit.smoothing.covariance


def sandwich_uncertainty(
    fit: Fit, model: Uncertainty, rows: Rows, sampling_weights: bool
) -> tuple[Uncertainty, float]:
    """Return the sandwich, and trace(bread x meat), the cluster-adjusted number of parameters."""
    bread, scores, shares = model.bread, fit.cluster_scores(), None
    if not np.isfinite(bread).all():
        return model, np.nan
    if rows.sizes is None:
        # A repeated row is as many independent rows; a sampling weight is one.
        n = rows.total_weight
        largest_df = max(n - len(bread), 1)
        scores = scores if sampling_weights else scores / np.sqrt(rows.counts)[:, None]
        meat = scores.T @ scores * (n / largest_df)
    else:
        largest_df = len(scores) - 1
        meat, shares = _corrected_meat(fit, bread, scores - scores.mean(axis=0), rows)
    sampling = bread @ meat @ bread
    uncertainty = Uncertainty(
        sampling, _smoothed(sampling, fit), bread, model.expected, fit.flat, shares, largest_df
    )
    return uncertainty, float(np.sum(bread * meat))


def _influential(rows: Rows, n_parameters: int) -> Array:
    """Mark the subjects with the most leverage in the design. Ties are all in or all out."""
    n_chosen = min(N_INFLUENTIAL, max(4_000_000 // n_parameters**2, 1))
    leverage = np.ones(len(rows))
    for span in chunks(len(rows), BLOCK_ROWS):
        leverage[span] += np.einsum("pn,pn->n", rows.location[:, span], rows.location[:, span])
    leverage = rows.whole.sum(leverage)
    if len(leverage) <= n_chosen:
        return np.ones(len(leverage), dtype=bool)
    return leverage > np.partition(leverage, -n_chosen - 1)[-n_chosen - 1] * (1 + 1e-7)


def _corrected_meat(fit: Fit, bread: Array, scores: Array, rows: Rows) -> tuple[Array, Array]:
    """Bell and McCaffrey's correction, and each subject's share of the variance.

    Fitting shrinks a subject's score by about (I - A)^(1/2), where A is its information times
    the bread. The Padé form (I - A/4) / (I - 3A/4) undoes that and stays finite at leverage one.
    The variances' own information is spread evenly, since one subject's can be negative.
    """
    n_subjects, n = scores.shape
    mean, spread = slice(0, fit.random.start), slice(fit.random.start, n)
    information, penalised = fit.maximum.information, fit.maximum.information + fit.maximum.penalty
    held = np.vstack([fit.ties, fit.flat])
    apart = block_diag(*(_invert(penalised[part, part], held[:, part]) for part in (mean, spread)))

    chosen = _influential(rows, n)
    n_chosen = int(chosen.sum())
    n_others = n_subjects - n_chosen
    pieces = np.zeros((n_chosen + 1, n, n))
    if n_chosen:
        pieces[:-1, mean, mean] = fit.subject_information(chosen)[:, mean, mean]
    pieces[:, spread, spread] = information[spread, spread] / n_subjects
    pieces[-1, mean, mean] = (information[mean, mean] - pieces[:, mean, mean].sum(axis=0)) / max(
        n_others, 1
    )

    leverage, identity = pieces @ apart, np.eye(n)
    own = scores[chosen, :, None]
    own = np.linalg.solve(identity - 0.75 * leverage[:-1], own - leverage[:-1] @ own / 4)[..., 0]
    average = np.linalg.solve(identity - 0.75 * leverage[-1], identity - leverage[-1] / 4)
    others = scores.T @ scores - scores[chosen].T @ scores[chosen]
    meat = own.T @ own + average @ others @ average.T

    typical = np.einsum("spq,sqp->s", leverage, leverage) / np.maximum(
        np.einsum("spp->s", leverage), 1e-12
    )
    weights = np.sqrt(np.append(np.ones(n_chosen), n_others) / (1 - np.clip(typical, 0, 0.5)))
    shares = (bread @ pieces @ bread).reshape(len(pieces), -1) * weights[:, None]
    # Only sums of squares over the shares are used. Rotating them leaves no subject's own behind.
    mixing = np.linalg.eigh(shares @ shares.T)[1]
    return meat, (mixing.T @ shares).reshape(-1, n, n)
