"""Separate "does not drink" from "did not drink lately", when abstaining falls with age."""

import numpy as np
from scipy.special import expit

from skordinal import TimeVaryingOrdinalRegressor
from skordinal.datasets import make_tvem
from skordinal.diagnostics import compare_models

rng = np.random.default_rng(0)
X, y = make_tvem(700, 7, n_levels=5, skew="bell", random_state=rng)
# The true log odds of being able to drink are 1 at age 20, and rise by 0.3 a year.
y = y.where(rng.random(len(y)) < expit(1 + 0.3 * (X["age"] - 20)), 0)

settings = {"time": "age", "subject": "id", "time_varying": ["peers"]}
plain = TimeVaryingOrdinalRegressor(**settings).fit(X, y)
inflated = TimeVaryingOrdinalRegressor(**settings, zero_inflation="I(age - 20)").fit(X, y)

print(inflated.summary().tables["Zero inflation"].round(2), end="\n\n")
print(compare_models({"plain": plain, "zero-inflated": inflated}).round(1).to_string())
