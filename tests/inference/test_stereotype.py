import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from skordinal import OrderedStereotypeClassifier
from skordinal.datasets import make_stereotype


def fit(n_samples, coef, truth, seed=0, **parameters):
    X, y = make_stereotype(n_samples, coef=coef, scores=truth, random_state=seed)
    return OrderedStereotypeClassifier(**parameters).fit(X, y), X, y


def test_strong_effects_keep_walds_tests_and_weak_ones_do_not():
    strong, weak = (fit(500, coef, [0, 0.3, 0.7, 1])[0] for coef in ([2, 0], [0, 0]))
    row = strong.coef_table().iloc[1]
    assert row["pvalue"] == pytest.approx(2 * norm.sf(abs(row["z"])))
    table = weak.coef_table()
    assert np.all(table["pvalue"] > 2 * norm.sf(table["z"].abs()))
    assert (
        "barely identified" in " ".join(weak.summary().split()) and "barely" not in strong.summary()
    )


def test_without_effects_the_scores_could_be_anything():
    model, X, y = fit(300, [0], [0, 0.5, 1], seed=1)
    assert model.score_table(X, y).iloc[1][["lower", "upper"]].tolist() == [0, 1]


def test_true_ties_merge_and_others_do_not():
    model, X, y = fit(3000, [3, 1], [0, 0, 0.5, 1, 1])
    assert list(model.merge_levels(X, y).values()) == [1, 1, 2, 3, 3]
    gaps = model.score_table(X, y)["gap_lower"].to_numpy()[1:]
    assert (gaps == 0).tolist() == [True, False, False, True]
    with pytest.raises(ValueError, match="alpha"):
        model.merge_levels(X, y, alpha=5)


def test_fixed_scores_have_no_uncertainty_and_rescale_the_outcome():
    model, X, y = fit(200, [1], [0, 0.5, 1], scores=[10, 11, 14])
    table = model.score_table(X, y)
    assert table["lower"].tolist() == table["upper"].tolist() == [0, 0.25, 1]
    rescaled = model.rescale(pd.Series([*model.levels_, None], index=list("abcd")))
    assert rescaled[:3].to_dict() == {"a": 1, "b": 1.5, "c": 3} and np.isnan(rescaled["d"])


def test_a_mixed_models_profile_is_near_walds_interval_in_a_large_sample():
    X, y = make_stereotype(1500, coef=[2], scores=[0, 0.4, 1], n_subjects=150, random_state=0)
    model = OrderedStereotypeClassifier(subject="id").fit(X, y)
    wald = model.parameter_table().filter(like="score", axis=0)[["lower", "upper"]].iloc[0]
    np.testing.assert_allclose(model.score_table(X, y).iloc[1][["lower", "upper"]], wald, atol=0.01)
