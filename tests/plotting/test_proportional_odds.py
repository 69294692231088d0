import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skordinal import ProportionalOddsClassifier, TrendOddsClassifier
from skordinal.datasets import load_tvsfp, load_wine
from skordinal.exceptions import SeparationWarning
from skordinal.plotting import plot_proportional_odds


@pytest.mark.parametrize("nonproportional", [None, ["tv"], "all"])
def test_saturated_effects_are_the_observed_log_odds_ratios(tvsfp, nonproportional, drawn):
    X, y, counts = load_tvsfp(weighted=True, return_X_y=True)
    model = ProportionalOddsClassifier("cc * tv", nonproportional=nonproportional).fit(X, y, counts)
    ax, _, _ = plot_proportional_odds(model, X, y, sample_weight=counts)
    rows, levels = tvsfp
    arms = [levels[(rows["tv"] == 0) & (rows["cc"] == cc)].to_numpy()[:, None] for cc in (0, 1)]
    above = np.array([(arm >= [2, 3, 4]).sum(axis=0) for arm in arms])
    below = np.array([(arm < [2, 3, 4]).sum(axis=0) for arm in arms])
    estimate = np.diff(np.log(above / below), axis=0)[0]
    margin = 1.959964 * np.sqrt(np.sum(1 / above + 1 / below, axis=0))
    assert_allclose(drawn.line(ax, "Own effect").get_ydata(), estimate, atol=1e-4)
    assert_allclose(drawn.intervals(ax).T, [estimate - margin, estimate + margin], atol=1e-4)
    assert_allclose(drawn.line(ax, "Common effect").get_ydata(), 0.777015, atol=1e-4)
    assert model.nonproportional == nonproportional


def test_a_nonproportional_model_alone(tvsfp, drawn):
    steps = StandardScaler(), ProportionalOddsClassifier(nonproportional=[1])
    model = make_pipeline(*steps).fit(*tvsfp)
    ax = plot_proportional_odds(model, exponentiate=True)
    assert_allclose(drawn.line(ax, "Own effect").get_ydata(), np.exp(model[-1].coef_[:, 1]))
    assert "Common effect" not in drawn.legend(ax)
    assert "Common effect" in drawn.legend(plot_proportional_odds(model, *tvsfp, terms=[1]))


def test_time_varying_terms_are_curves(tvem, pbc, drawn):
    ax = plot_proportional_odds(tvem, *pbc, terms="albumin")
    own = clone(tvem).set_params(nonproportional="albumin").fit(*pbc).effect_curve("albumin")
    for level, table in own.groupby("level"):
        assert_allclose(drawn.line(ax, f"≥ {level}").get_ydata(), table["estimate"])
        assert_allclose(drawn.band(ax, level - 1), table[["lower", "upper"]])
    common = tvem.effect_curve("albumin")["estimate"]
    assert_allclose(drawn.line(ax, "Common effect").get_ydata(), common)


def test_infinite_estimates_are_not_drawn_as_finite(drawn):
    X, y = load_wine(return_X_y=True)
    model = ProportionalOddsClassifier("temp + contact").fit(X, y)
    with pytest.warns(SeparationWarning):
        ax = plot_proportional_odds(model, X, y, terms="temp")
    assert np.isnan(drawn.line(ax, "Own effect").get_ydata()).tolist() == [True, False, False, True]
    assert drawn.notes(ax) == ["Did not converge (separation)"]


def test_refusals(tvsfp):
    X, y = tvsfp
    model = ProportionalOddsClassifier().fit(X, y)
    for arguments, message in [
        ((model,), "Pass X and y"),
        ((model, X[100:], y[100:]), "not the data"),
        ((TrendOddsClassifier(),), "cannot draw a TrendOddsClassifier"),
        ((clone(model).fit(X, y > 2), X, y > 2), "Two levels"),
        ((ProportionalOddsClassifier("1").fit(X, y), X, y), "no covariates"),
    ]:
        with pytest.raises(ValueError, match=message):
            plot_proportional_odds(*arguments)
