"""Estimate the spacing of edema's levels from repeated visits, then let an effect vary."""

from sklearn.pipeline import make_pipeline

from skordinal import BSplineTimeInteraction, OrderedStereotypeClassifier
from skordinal.datasets import load_pbc
from skordinal.diagnostics import compare_models

X, y = load_pbc(return_X_y=True)
X = X[["id", "day", "albumin"]]

constant = OrderedStereotypeClassifier(subject="id").fit(X, y)
print(constant.summary(), end="\n\n")

# The transformer passes the id through to the model.
varying = make_pipeline(
    BSplineTimeInteraction(time="day", time_varying=["albumin"], n_knots=0, degree=2),
    OrderedStereotypeClassifier(subject="id"),
).fit(X, y)
print(compare_models({"constant": constant, "time-varying": varying}).round(1).to_string())
