"""Give each curve its own number of knots, and search the combinations by AIC."""

from skordinal import TimeVaryingOrdinalRegressor
from skordinal.datasets import make_tvem
from skordinal.model_selection import knot_table, make_knot_search

X, y = make_tvem(500, 7, random_state=0)
model = TimeVaryingOrdinalRegressor(time="age", subject="id", time_varying=["peers"])

candidates = [{"Intercept": a, "peers": b} for a in (0, 2, 5) for b in (0, 2)]
candidates.append({"Intercept": 2})  # the effect of peers is left out, and so is learned
search = make_knot_search(model, n_knots=candidates, degree=3).fit(X, y)
print(knot_table(search)[["n_knots", "n_parameters", "delta_aic"]].round(1).to_string(index=False))
