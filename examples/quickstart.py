"""Does bilirubin's link with edema change over the course of a liver disease?

The data are 1,945 visits of 312 Mayo Clinic patients with primary biliary cholangitis. Edema has
three ordered levels.
"""

from pathlib import Path

from skordinal import TimeVaryingOrdinalRegressor
from skordinal.datasets import load_pbc
from skordinal.model_selection import knot_table, make_knot_search
from skordinal.plotting import plot_effects

X, y = load_pbc(return_X_y=True)
X["year"] = X["day"] / 365.25
model = TimeVaryingOrdinalRegressor(
    time="year", subject="id", time_varying="log(bilirubin)", constant=["sex"]
)

# Compare 0 to 10 knots at degrees 1 to 3 by AIC.
search = make_knot_search(model).fit(X, y)
print(knot_table(search).round(1).to_string(index=False), end="\n\n")

# Intervals after such a search ignore the choice that it made. By default the model learns
# each curve's smoothness itself, and its intervals allow for that.
model.fit(X, y)
print(model.summary())

axes = plot_effects(model, X, band="both")
path = Path("pbc_effects.png").resolve()
axes[0].figure.savefig(path, dpi=200)
print(f"\nSaved the plot to {path}")
