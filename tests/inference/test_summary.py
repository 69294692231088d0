import pickle

import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

from skordinal import LinearTVEM, ProportionalOddsClassifier, TimeVaryingOrdinalRegressor
from skordinal.datasets import make_tvem
from skordinal.exceptions import IdentificationWarning

X, y = make_tvem(100, 5, n_levels=3, random_state=0)


def flat(report):
    return " ".join(report.split())


def test_the_summary_has_tests_of_curves_instead_of_their_coefficients():
    model = TimeVaryingOrdinalRegressor(time="age", subject="id", n_knots={"peers": 1}).fit(X, y)
    report = model.summary()
    pd.testing.assert_frame_equal(report.tables["Time-varying effects"], model.effect_tests())
    for phrase in (
        "500 rows, 100 subjects",
        "sandwich, clustered on id",
        "peers: degree 3, 1 interior knot",
        f"{model.aic_:,.3f}",
        f"{model.icc_:.4f}",
        "subject-specific",
    ):
        assert phrase in flat(report)
    assert "peers[1]" not in report and max(map(len, report.splitlines())) <= 100
    assert pickle.loads(pickle.dumps(report))._repr_html_() == report._repr_html_()


def test_names_are_escaped_in_html():
    rows = X.rename(columns={"peers": "<b>$x$", "id": "<i>"})
    html = (
        ProportionalOddsClassifier(subject="<i>").fit(rows, y.rename("<u>")).summary()._repr_html_()
    )
    assert "&lt;b&gt;$x$" in html and not any(tag in html for tag in ("<b>", "<i>", "<u>"))


def test_odds_ratios_say_whose_they_are():
    for random_effects, whose in (("intercept", "subject-specific"), (None, "population-averaged")):
        model = TimeVaryingOrdinalRegressor(
            time="age", subject="id", constant=["peers"], random_effects=random_effects
        )
        assert whose in model.fit(X, y).coef_table(exponentiate=True).columns.name


def test_an_exact_linear_fit_is_no_good_fit():
    with pytest.warns(ConvergenceWarning, match="exactly"):
        model = LinearTVEM(time="age", subject="id", constant=["peers"]).fit(X, 2 * X["peers"])
    assert not model.converged_ and model.summary().startswith("WARNING")


def test_zero_inflation_that_is_not_there_is_called_unidentified():
    with pytest.warns(IdentificationWarning):
        model = ProportionalOddsClassifier("1", zero_inflation="1").fit(X, y)
    assert "cannot identify" in flat(model.summary())


def test_a_zero_variance_has_an_interval_from_zero():
    rows, outcome = make_tvem(100, 5, intercept_sd=0, random_state=1)
    rows["id"] = outcome.rank(method="first").astype(int) % 100
    model = TimeVaryingOrdinalRegressor(time="age", subject="id").fit(rows, outcome)
    table = model.variance_table()
    assert (
        (table["estimate"] == 0).all()
        and (table["lower"] == 0).all()
        and (table["upper"] > 0).all()
    )
    assert "A variance is zero" in model.summary()
