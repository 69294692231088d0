import io
from html import escape

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from skordinal import OrderedStereotypeClassifier, TimeVaryingOrdinalRegressor
from skordinal.plotting import plot_effects, plot_probabilities, plot_proportional_odds, plot_scores
from skordinal.plotting._style import level_styles

LEVELS = ["_none", "$1-$5", "<b>"]
TIME, TERM, OUTCOME = "$t_$", "_$x^$ <i>", "_$y$"


@pytest.mark.parametrize(
    ("plot", "expected"),
    [
        (plot_effects, [TIME, TERM, OUTCOME, "≥ $1-$5", "≥ <b>"]),
        (plot_probabilities, [TIME, OUTCOME, *LEVELS]),
        (plot_proportional_odds, [TERM, OUTCOME, "≥ $1-$5", "≥ <b>"]),
        (plot_scores, [OUTCOME, *LEVELS]),
    ],
)
def test_names_show_as_typed(plot, expected):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({TIME: rng.normal(size=90), TERM: rng.normal(size=90)})
    y = pd.Series(rng.choice(LEVELS, 90), name=OUTCOME)
    model = TimeVaryingOrdinalRegressor(
        time=TIME, subject=None, constant=[TERM], n_knots=0, degree=1, levels=LEVELS
    )
    if plot is plot_scores:
        model = OrderedStereotypeClassifier(levels=LEVELS)
    terms = {plot_effects: {"terms": "all"}, plot_proportional_odds: {"terms": [TERM]}}
    data = (X, y) if plot is plot_proportional_odds else ()
    figure = np.ravel(plot(model.fit(X, y), *data, **terms.get(plot, {})))[0].figure
    figure.set_layout_engine("none")
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(file := io.StringIO(), format="svg")
    for text in expected:
        assert f">{escape(text)}</text>" in file.getvalue()


@pytest.mark.parametrize("n_levels", [2, 10, 30])
def test_levels_can_be_told_apart_without_hue(n_levels):
    styles = level_styles(n_levels)
    luminance = np.array([style["color"][:3] for style in styles]) ** 2.2 @ [0.2126, 0.7152, 0.0722]
    assert np.all(np.diff(luminance) > 0) and luminance[-1] < 0.6
    assert all(a["linestyle"] != b["linestyle"] for a, b in zip(styles, styles[1:], strict=False))


def test_given_axes_are_used_and_returned(tvem):
    figure, axes = plt.subplots(2, 1, squeeze=False)
    size, n_figures = figure.get_size_inches().tolist(), len(plt.get_fignums())
    assert plot_effects(tvem, ax=axes).tolist() == axes.ravel().tolist()
    assert plot_probabilities(tvem, ax=axes[0, 0]) is axes[0, 0]
    assert (figure.get_size_inches().tolist(), len(plt.get_fignums())) == (size, n_figures)
    assert axes[0, 0].get_legend().get_title().get_text() == "edema"
    with pytest.raises(ValueError, match="ax has 1 Axes, but this plot draws 2"):
        plot_effects(tvem, ax=axes[0, 0])
    with pytest.raises(TypeError, match="got Figure"):
        plot_effects(tvem, ax=figure)
