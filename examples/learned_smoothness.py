"""Recover an effect that peaks at age 19, without choosing any knots."""

import numpy as np

from skordinal import TimeVaryingOrdinalRegressor
from skordinal.datasets import make_tvem


def peak(age):
    return 0.5 + 1.5 * np.exp(-(((age - 19) / 1.5) ** 2))


X, y = make_tvem(700, 7, effect=peak, random_state=0)
model = TimeVaryingOrdinalRegressor(time="age", subject="id", time_varying=["peers"]).fit(X, y)

print(model.effect_tests()[["edf", "zero_pvalue", "constant_pvalue"]].round(3), end="\n\n")
curve = model.effect_curve("peers", times=range(16, 25))
print(curve.assign(truth=peak(curve["time"])).round(2).to_string(index=False))
