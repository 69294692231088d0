"""Size, power and coverage for the models of one occasion, with 500 rows.

python -m tests.validation.stereotype [NAME ...]
"""

from functools import partial

import numpy as np
from scipy.special import expit, softmax

from skordinal import OrderedStereotypeClassifier, ProportionalOddsClassifier, diagnostics
from tests.validation.simulate import covers, main, rejects

N_ROWS = 500
#: A bootstrap test's size does not depend on its number of simulations, only its power does.
DRAWS = {"n_resamples": 39}
DISTINCT, TIED, EQUAL = [0, 0.3, 0.7, 1], [0, 0, 0.5, 1, 1], [0, 1 / 3, 2 / 3, 1]
STRONG, WEAK = [2.0, 1.0], [0.2, 0.1]


def covariates(rng, discrete, n_columns=2):
    if discrete:
        return rng.integers(-1, 2, (N_ROWS, n_columns)).astype(float)
    return rng.standard_normal((N_ROWS, n_columns))


def from_logits(rng, logits):
    """Draw levels from baseline-category logits, centred so that the levels are about balanced."""
    probabilities = softmax(logits - 0.25 * logits.var(axis=0), axis=1)
    return (probabilities.cumsum(axis=1)[:, :-1] < rng.random((len(logits), 1))).sum(axis=1)


def stereotype(rng, effects, scores, discrete=False, bend=0.0, twist=0.0):
    """`bend` adds the first covariate's square, and `twist` an unordered effect of the second."""
    X, centred = covariates(rng, discrete, len(effects)), np.array(scores) - 0.5
    logits = np.outer(X @ effects + bend * (X[:, 0] ** 2 - 1), centred)
    logits[:, 1] += twist * X[:, -1]
    y = from_logits(rng, logits)
    return OrderedStereotypeClassifier().fit(X, y), X, y


def pattern_tests(rng, **truth):
    fit = stereotype(rng, discrete=True, **truth)
    return {
        test.__name__: rejects(test(*fit, **DRAWS, random_state=rng).pvalue)
        for test in (diagnostics.pearson_test, diagnostics.deviance_test)
    }


def one_test(rng, test, settings=(), **truth):
    result = test(*stereotype(rng, **truth), **DRAWS, random_state=rng, **dict(settings))
    return {"rejects": rejects(result.pvalue), "by bootstrap": result.n_resamples > 0}


def effect_tests(rng, effects, scores):
    """The last covariate has no effect."""
    table = stereotype(rng, effects, scores)[0].coef_table()
    return {
        "rejects": rejects(table["pvalue"].iloc[-1]),
        "plain Wald rejects": abs(table["z"].iloc[-1]) > 1.96,
        "covers": covers(table, np.array(effects)).mean(),
    }


def score_intervals(rng, effects, scores):
    model, X, y = stereotype(rng, effects, scores)
    table = model.score_table(X, y)
    gaps = table[["gap_lower", "gap_upper"]].set_axis(["lower", "upper"], axis=1)[1:]
    figures = {f"score {k}": c for k, c in enumerate(covers(table, np.array(scores))[1:-1], 1)}
    return figures | {f"gap {k}": c for k, c in enumerate(covers(gaps, np.diff(scores)), 1)}


def cumulative(rng, effects, trend=0.0, susceptible=1.0):
    X = covariates(rng, discrete=False)
    logits = (X @ effects)[:, None] + np.outer(trend * X[:, 0], [-1, 0, 1]) - [-1.5, 0, 1.5]
    y = (rng.random((N_ROWS, 1)) < expit(logits)).sum(axis=1) * (rng.random(N_ROWS) < susceptible)
    return ProportionalOddsClassifier().fit(X, y), X, y


def odds_tests(rng, **truth):
    model, X, y = cumulative(rng, **truth)
    figures = {}
    for kind in ("likelihood_ratio", "score"):
        result = diagnostics.proportional_odds_test(model, X, y, kind=kind)
        figures[kind] = rejects(result.pvalue)
        figures[f"{kind}, first term"] = rejects(result.by_term["pvalue"].iloc[0])
    return figures


def inflation_test(rng, **truth):
    model, X, y = cumulative(rng, STRONG, **truth)
    inflated = ProportionalOddsClassifier(zero_inflation=[]).fit(X, y)
    result = diagnostics.likelihood_ratio_test(
        model, inflated, X, y, n_resamples=19, random_state=rng
    )
    return {"rejects": rejects(result.pvalue)}


TRUTHS = {
    "strong": {"effects": STRONG, "scores": DISTINCT},
    "tied": {"effects": STRONG, "scores": TIED},
    "weak": {"effects": WEAK, "scores": DISTINCT},
}
ALTERNATIVES = {"power": TRUTHS["strong"] | {"bend": 0.7}}
grouped, ordinality = diagnostics.grouped_fit_test, diagnostics.ordinality_test
SCENARIOS = {}
for name, truth in (TRUTHS | ALTERNATIVES).items():
    n_runs = 500 if name == "power" else 2000
    SCENARIOS[f"patterns, {name}"] = partial(pattern_tests, **truth), n_runs
    SCENARIOS[f"grouped, {name}"] = partial(one_test, test=grouped, **truth), n_runs
    two_stage = {"grouping": "two_stage"}
    SCENARIOS[f"two-stage, {name}"] = (
        partial(one_test, test=grouped, settings=two_stage, **truth),
        n_runs,
    )
for name, truth in TRUTHS.items():
    SCENARIOS[f"ordinality, {name}"] = partial(one_test, test=ordinality, **truth), 2000
    SCENARIOS[f"scores, {name}"] = partial(score_intervals, **truth), 2000
spacing = partial(one_test, test=diagnostics.equal_spacing_test)
SCENARIOS |= {
    "ordinality, power": (partial(one_test, test=ordinality, **TRUTHS["strong"], twist=0.4), 500),
    "spacing, strong": (partial(spacing, effects=STRONG, scores=EQUAL), 2000),
    "spacing, weak": (partial(spacing, effects=WEAK, scores=EQUAL), 2000),
    "spacing, power": (partial(spacing, effects=STRONG, scores=[0, 0.15, 0.8, 1]), 500),
    "odds, strong": (partial(odds_tests, effects=[1.0, 0.5]), 2000),
    "odds, weak": (partial(odds_tests, effects=WEAK), 2000),
    "odds, power": (partial(odds_tests, effects=[1.0, 0.5], trend=0.25), 500),
    "inflation, none": (inflation_test, 300),
    "inflation, power": (partial(inflation_test, susceptible=0.9), 100),
}
for name, effects in {
    "alone": [0.0],
    "all zero": [0.0] * 2,
    "ten zeros": [0.0] * 10,
    "weak": [0.2, 0.0],
    "moderate": [0.6, 0.0],
    "strong": [2.0, 0.0],
}.items():
    SCENARIOS[f"effects, {name}"] = partial(effect_tests, effects=effects, scores=DISTINCT), 2000
SCENARIOS["effects, tied"] = partial(effect_tests, effects=[0.6, 0.0], scores=TIED), 2000
SCENARIOS["effects, power"] = partial(effect_tests, effects=[0.2, 0.4], scores=DISTINCT), 500

if __name__ == "__main__":
    main(__doc__, SCENARIOS)
