"""The analysis of Fernández, Liu and Costilla (2019): did a curriculum or television teach pupils?

``python examples/tvsfp.py [CSV]``. The bundled data do not say which school a pupil is in. Give a
CSV with the columns ``school``, ``cc``, ``tv`` and ``thks`` to end with a fit that allows for that.
"""

import sys

import pandas as pd

from skordinal import (
    BaselineCategoryClassifier,
    OrderedStereotypeClassifier,
    ProportionalOddsClassifier,
    TrendOddsClassifier,
    diagnostics,
)
from skordinal.datasets import load_tvsfp
from skordinal.plotting import plot_proportional_odds, plot_scores

data = pd.read_csv(sys.argv[1]) if sys.argv[1:] else load_tvsfp().frame
terms = "cc * tv"

eight = OrderedStereotypeClassifier(terms).fit(data, data["thks"])
print("Scores of the eight levels:", eight.scores_.round(2))
print("Levels that a test would merge:", eight.merge_levels(data, data["thks"]), end="\n\n")

# The paper merges 0 with 1, and 4 to 7.
y = data["thks"].clip(1, 4).rename("thks4")
model = OrderedStereotypeClassifier(terms).fit(data, y)
print(model.summary(), model.score_table(data, y).round(2).to_string(), sep="\n\n", end="\n\n")

odds = ProportionalOddsClassifier(terms).fit(data, y)
print(diagnostics.pearson_test(model, data, y))
print(diagnostics.deviance_test(model, data, y))
print(diagnostics.ordinality_test(model, data, y))
print(diagnostics.equal_spacing_test(model, data, y))
print(diagnostics.proportional_odds_test(odds, data, y), end="\n\n")

rivals = {
    "stereotype": model,
    "adjacent category": OrderedStereotypeClassifier(terms, scores="equal").fit(data, y),
    "baseline category": BaselineCategoryClassifier(terms).fit(data, y),
    "proportional odds": odds,
    "trend odds": TrendOddsClassifier(terms).fit(data, y),
}
print(diagnostics.compare_models(rivals).round(1).to_string(), end="\n\n")

plot_scores(model, data, y)[0].figure.savefig("tvsfp_scores.png", dpi=200)
plot_proportional_odds(odds, data, y)[0].figure.savefig("tvsfp_odds.png", dpi=200)
print("Saved tvsfp_scores.png and tvsfp_odds.png", end="\n\n")

# Schools were what was randomised, so the errors above are too small.
if "school" in data:
    print(OrderedStereotypeClassifier(terms, subject="school").fit(data, y).summary())
else:
    print("To allow for schools, pass a CSV with the columns school, cc, tv and thks.")
