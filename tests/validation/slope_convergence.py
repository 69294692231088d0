"""Count the random-slope fits that converge, at 300 subjects x 5 waves.

Usage: python -m tests.validation.slope_convergence [N]

N fits are spread over three slope SDs. Each boundary case adds N / 10 more.
"""

import sys
import warnings
from collections import Counter

import numpy as np

from skordinal import TimeVaryingOrdinalRegressor
from skordinal.datasets import make_tvem

SD = 2.2156**0.5
#: Intercept SD, slope SD, correlation and n_knots.
MAIN = [(SD, slope_sd, 0, 2) for slope_sd in (0, 0.05, 0.3)]
BOUNDARIES = [
    (SD, 0.3, 1, 2),
    (SD, 0.3, -1, 2),
    (0, 0.3, 0, 2),
    (0, 0, 0, 2),
    (SD, 0, 0, "auto"),
    (SD, 0.3, 0, "auto"),
]


def status(seed, intercept_sd, slope_sd, correlation, n_knots):
    rng = np.random.default_rng(seed)
    X, y, truth = make_tvem(
        300, 5, intercept_sd=intercept_sd, slope_sd=slope_sd, random_state=rng, return_truth=True
    )
    if correlation:
        age, draws = X["age"].to_numpy(), rng.normal(size=300)[X["id"]]
        latent = truth.intercept(age) + truth.effect(age) * X["peers"] + rng.logistic(size=len(X))
        latent += draws * (intercept_sd + correlation * slope_sd * (age - age.mean()))
        y = np.searchsorted(truth.thresholds, latent)
    structure = "uncorrelated_slope" if seed % 4 == 3 else "slope"
    model = TimeVaryingOrdinalRegressor(
        time="age", subject="id", n_knots=n_knots, random_effects=structure
    )
    return model.fit(X, y).status_


def main(n=1000):
    warnings.simplefilter("ignore")
    cases = [MAIN[index % 3] for index in range(n)] + BOUNDARIES * (n // 10)
    counts = {case: Counter() for case in cases}
    for seed, case in enumerate(cases):
        ending = status(seed, *case)
        counts[case][ending] += 1
        if ending != "converged":
            print(seed, case, ending, flush=True)
    for case, endings in counts.items():
        label = "intercept SD {:.2f}, slope SD {}, correlation {}, n_knots {}:".format(*case)
        print(label, endings["converged"], "of", endings.total(), "converged")
    return any(set(endings) != {"converged"} for endings in counts.values())


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
