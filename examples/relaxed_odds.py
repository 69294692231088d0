"""Test proportional odds in a time-varying model, and give a term a curve for each threshold."""

from sklearn.base import clone

from skordinal import TimeVaryingOrdinalRegressor
from skordinal.datasets import load_pbc
from skordinal.diagnostics import compare_models, proportional_odds_test

X, y = load_pbc(return_X_y=True)
model = TimeVaryingOrdinalRegressor(time="day", subject="id", time_varying=["albumin"]).fit(X, y)
test = proportional_odds_test(model, X, y)
print(test, test.by_term.round(3), sep="\n", end="\n\n")

relaxed = clone(model).set_params(nonproportional=["albumin"]).fit(X, y)
print(relaxed.effect_curve("albumin", times=[0, 1000, 2000]).round(2), end="\n\n")
print(compare_models({"proportional": model, "relaxed": relaxed}).round(1).to_string())
