"""Learned smoothness against the best of 33 splines by AIC, at 500 subjects x 7 waves.

python -m tests.validation.smoothness [NAME ...]
"""

from functools import partial

import numpy as np
from scipy.interpolate import BSpline

from skordinal import TimeVaryingOrdinalRegressor
from skordinal.datasets import make_tvem
from skordinal.model_selection import make_knot_search
from tests.validation.simulate import covers, main, rejects

FIRST, LAST = 13.25 + 11 / 7, 25.25
KNOTS = [0, 0, 0, 0, 1 / 3, 2 / 3, 1, 1, 1, 1]
SHAPES = {
    "paper": BSpline(KNOTS, [0.7, 1.3, 1.5, 0.8, 1.0, 0.9], 3),
    "constant": np.ones_like,
    "wave": BSpline(KNOTS, [0, 2.5, -0.5, 2, 0, 1], 3),
    "step": lambda u: 0.5 + (u > 0.5),
    "peak": lambda u: 0.5 + 1.5 * np.exp(-0.5 * ((u - 0.5) / 0.06) ** 2),
    "sine": lambda u: 1 + 0.75 * np.sin(3 * np.pi * u),
}


def run(rng, shape, search):
    def effect(age):
        return SHAPES[shape]((age - FIRST) / (LAST - FIRST))

    X, y = make_tvem(500, 7, effect=effect, random_state=rng)
    model = TimeVaryingOrdinalRegressor(time="age", subject="id")
    if search:
        # The search's fits differ from the default only in errors, which AIC does not use.
        chosen = make_knot_search(model.set_params(cov_type="model")).fit(X, y).best_params_
        model.set_params(cov_type="auto", **chosen)
    model.fit(X, y)
    curve, band = (model.effect_curve("peers", simultaneous=s) for s in (False, True))
    truth, tests = effect(curve["time"].to_numpy()), model.effect_tests().loc["peers"]
    return {
        "converged": model.converged_,
        "MSE": np.mean((curve["estimate"] - truth) ** 2),
        "pointwise": covers(curve, truth).mean(),
        "simultaneous": covers(band, truth).all(),
        "edf": tests["edf"],
        "rejects constancy": rejects(tests["constant_pvalue"]),
    }


SCENARIOS = {
    f"{method}, {shape}": (partial(run, shape=shape, search=method == "AIC"), 500)
    for method in ("learned", "AIC")
    for shape in SHAPES
}

if __name__ == "__main__":
    main(__doc__, SCENARIOS)
