"""Check that the stereotype fit is never below the best of 20 random starts of SLSQP.

Usage: python -m tests.validation.stereotype_maximum [N [FIRST_SEED]]
"""

import sys
import warnings
from collections import Counter

import numpy as np
from scipy.optimize import minimize

from skordinal import OrderedStereotypeClassifier

N_STARTS = 20
#: Separated data have no maximum, only a bound that every optimiser stops short of.
TOLERANCE = {"converged": 1e-5, "separation": 1e-2}


def make_data(rng):
    """Effects from none to separating; scores in order, tied, or out of order."""
    n, n_levels, p = round(20 * 15 ** rng.random()), rng.integers(3, 9), rng.integers(1, 5)
    X = np.where(rng.random(p) < 0.3, rng.random((n, p)) < 0.4, rng.normal(size=(n, p)))
    scores = rng.random(n_levels)
    scores = [np.sort(scores), np.sort(scores).round(), scores][rng.integers(3)]
    effects = rng.normal(size=p) * rng.choice([0, 0.2, 0.5, 1, 3, 8])
    logits = rng.normal(0, 0.7, n_levels) + np.outer((X - X.mean(axis=0)) @ effects, scores)
    y = np.unique((logits + rng.gumbel(size=logits.shape)).argmax(axis=1), return_inverse=True)[1]
    return (X, y) if y.max() >= 2 and X.std(axis=0).min() > 0 else make_data(rng)


def loss(parameters, X, observed):
    """Minus the log-likelihood and its gradient, by intercepts, gaps between scores and effects."""
    k = len(observed) - 1
    scores, location = np.append(0, parameters[k : 2 * k].cumsum()), X @ parameters[2 * k :]
    logits = np.append(0, parameters[:k])[:, None] + scores[:, None] * location
    logits -= logits.max(axis=0)
    odds = np.exp(logits)
    totals = odds.sum(axis=0)
    excess = odds / totals - observed
    by_gap = (excess @ location)[:0:-1].cumsum()[::-1]
    gradient = np.concatenate([excess[1:].sum(axis=1), by_gap, scores @ excess @ X])
    return np.log(totals).sum() - np.vdot(observed, logits), gradient


def best_of_random_starts(X, y, rng):
    k, p, observed = y.max(), X.shape[1], np.eye(y.max() + 1)[:, y]
    X, is_gap = (X - X.mean(axis=0)) / X.std(axis=0), np.repeat([0.0, 1, 0], [k, k, p])
    settings = {
        "bounds": [(0, 1) if gap else (None, None) for gap in is_gap],
        "constraints": {"type": "eq", "fun": lambda v: is_gap @ v - 1, "jac": lambda v: is_gap},
        "options": {"maxiter": 150, "ftol": 1e-8},
    }
    best = -np.inf
    for _ in range(N_STARTS):
        start = np.r_[rng.normal(size=k), rng.dirichlet(np.full(k, 0.5)), rng.normal(0, 2, p)]
        end = minimize(loss, start, (X, observed), "SLSQP", jac=True, **settings).x
        end[k : 2 * k] = np.maximum(end[k : 2 * k], 0)
        best = max(best, -loss(end, X, observed)[0])
    return best


def main(n=500, first=0):
    warnings.simplefilter("ignore")
    counts = Counter()
    for seed in range(first, first + n):
        rng = np.random.default_rng(seed)
        X, y = make_data(rng)
        model = OrderedStereotypeClassifier().fit(X, y)
        lead = model.log_likelihood_ - best_of_random_starts(X, y, rng)
        tolerance = TOLERANCE.get(model.status_, -np.inf)
        place = "BELOW" if not lead > -tolerance else "above" if lead > tolerance else "equal"
        counts[model.status_, place] += 1
        if place == "BELOW":
            print(seed, model.status_, X.shape, np.bincount(y), f"{lead:.2g}", flush=True)
    for (status, place), count in counts.most_common():
        print(f"{count:6} {status}, {place}")
    return any(place == "BELOW" for _, place in counts)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
