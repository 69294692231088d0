"""Rerun Cases 1 to 4 of Fernández, Liu and Costilla (2019), as docs/validation.md describes."""

import numpy as np
from scipy.optimize import root
from scipy.special import chdtrc, expit, fdtrc, ndtri, softmax
from study_runner import command_line, grid, run_and_report

from skordinal import OrderedStereotypeClassifier, ProportionalOddsClassifier

ALPHA = 0.05

# Covariates, as quantile functions.
LAWS = {
    "N(0,1)": ndtri,
    "N(5,3)": lambda u: 5 + np.sqrt(3) * ndtri(u),
    "B(0.5)": lambda u: (u < 0.5).astype(float),
}


def covariates(uniforms, laws):
    return np.column_stack([LAWS[law](u) for law, u in zip(laws, uniforms, strict=True)])


def probabilities(X, slopes, intercepts, cumulative=False):
    """Give each level's probability, (levels, rows); ``slopes`` is (levels, covariates)."""
    logits = np.array(intercepts)[:, None] + np.array(slopes) @ X.T
    if cumulative:
        return -np.diff(expit(logits[1:]), axis=0, prepend=1, append=0)
    return softmax(logits, axis=0)


def simulate(rng, n, laws, **model):
    X = covariates(rng.random((len(laws), n)), laws)
    return X, (probabilities(X, **model)[:-1].cumsum(axis=0) < rng.random(n)).sum(axis=0)


def balanced(laws, slopes, cumulative=False):
    """Describe a true model whose intercepts make the levels equally common."""
    midpoints = np.meshgrid(*[(np.arange(50) + 0.5) / 50] * len(laws))
    X = covariates([u.ravel() for u in midpoints], laws)

    def excess(free):
        return probabilities(X, slopes, [0, *free], cumulative).mean(axis=1)[1:] - 1 / len(slopes)

    start = -(np.array(slopes) @ X.mean(axis=0)).round(2)
    free = root(excess, start[1:], method="lm").x
    intercepts = [0, *(free.round(2) + 0.0).tolist()]
    return {"laws": laws, "slopes": slopes, "intercepts": intercepts, "cumulative": cumulative}


def linear_rejects(X, y, column):
    """Test one column of a linear regression by F."""
    design = np.column_stack([np.ones(len(y)), X])
    inverse = np.linalg.inv(design.T @ design)
    coef, df = inverse @ (design.T @ y), len(y) - design.shape[1]
    variance = np.sum((y - design @ coef) ** 2) / df * inverse[column + 1, column + 1]
    return fdtrc(1, df, coef[column + 1] ** 2 / variance) < ALPHA


def ordinal_rejects(model, X, y, columns):
    """Test each of these columns by the likelihood ratio, and say if all fits converged."""
    full = model().fit(X, y)
    kept = [[j for j in range(X.shape[1]) if j != column] for column in columns]
    fits = [model(terms or "1").fit(X, y) for terms in kept]
    statistics = [max(0, 2 * (full.log_likelihood_ - fit.log_likelihood_)) for fit in fits]
    dfs = [full.n_parameters_ - fit.n_parameters_ for fit in fits]
    return chdtrc(dfs, statistics) < ALPHA, all(fit.converged_ for fit in [full, *fits])


def interaction_tests(X, y):
    X = np.column_stack([X, X[:, 0] * X[:, 1]])
    (rejects,), converged = ordinal_rejects(OrderedStereotypeClassifier, X, y, [2])
    return {"linear": linear_rejects(X, y, 2), "stereotype": rejects, "converged": converged}


def case_1(rng, n, scenario, beta, intercepts):
    """The stereotype model is true, with no interaction. Is one found?"""
    laws = ["N(0,1)", "B(0.5)" if scenario == 1 else "N(0,1)"]
    slopes = np.outer(np.linspace(0, 1, len(intercepts)), beta)
    return interaction_tests(*simulate(rng, n, laws, slopes=slopes, intercepts=intercepts))


def case_2(rng, scenario, **model):
    """Test each main effect by three models."""
    X, y = simulate(rng, 500, **model)
    columns = range(X.shape[1])
    stereotype, first = ordinal_rejects(OrderedStereotypeClassifier, X, y, columns)
    odds, second = ordinal_rejects(ProportionalOddsClassifier, X, y, columns)
    result = {"converged": first and second}
    for j in columns:
        tests = {"stereotype": stereotype[j], "odds": odds[j], "linear": linear_rejects(X, y, j)}
        result |= {f"{name}_x{j + 1}": rejects for name, rejects in tests.items()}
    return result


def case_3(rng, scenario, n, **model):
    """The baseline-category model is true. Does AIC prefer stereotype to proportional odds?"""
    X, y = simulate(rng, n, **model)
    stereotype = OrderedStereotypeClassifier().fit(X, y)
    odds = ProportionalOddsClassifier().fit(X, y)
    converged = stereotype.converged_ and odds.converged_
    return {"stereotype": stereotype.aic_ < odds.aic_, "converged": converged}


def case_4(rng, n_levels, beta):
    """The linear model is true, with no interaction, and its outcome is cut into levels."""
    X = covariates(rng.random((2, 500)), ["N(0,1)", "B(0.5)"])
    latent = X @ beta + rng.standard_normal(500)
    y = latent.argsort().argsort() * n_levels // 500
    uncut = linear_rejects(np.column_stack([X, X[:, 0] * X[:, 1]]), latent, 2)
    return {**interaction_tests(X, y), "linear_uncut": uncut}


TABLE_3 = [(0, -0.6, -1.5), (0, 0.2, -0.8, -1.2), (0, -0.1, -0.8, -1.2, -1.6)]
UNBALANCED = [(0, 0.2, -1.0, -1.6, -2.5), (0, 0.2, 1.0, -1.6, -2.5), (0, -1.6, -2.5, 0.2, 1.0)]
BETAS = {
    scenario: [(first, second) for second in (2.5, 3.0, 3.5, 4.0) for first in firsts]
    for scenario, firsts in [(1, (0.5, 0.75, 1.0)), (2, (1.0, 2.0, 3.0))]
}
SCORES = [(0, 1 / 3, 2 / 3, 1), (0, 0.2, 0.8, 1), (0, 0.3, 0.998, 1)]


def case_1_conditions(sizes, scenarios):
    return [
        condition
        for scenario in scenarios
        for condition in grid(
            n=sizes, scenario=[scenario], beta=BETAS[scenario], intercepts=TABLE_3
        )
    ]


def table_7():
    betas = [(0.5, 2.5), (0.75, 3.0), (1.0, 4.0)]
    return grid(n=[500], scenario=[1, 2], beta=betas, intercepts=UNBALANCED)


def table_8():
    """Name each scenario as the paper does: true model, covariates, their laws, scores, β."""
    effects = list(enumerate([0.15, 0.25, 0.5, 1.0], 1))
    rows = [("S1111", ["N(5,3)"], SCORES[0], [0]), ("S1112", ["N(5,3)"], SCORES[0], [0.2])]
    rows += [
        (f"S2{b}{c}{d}", [law, "N(5,3)"], scores, [beta, 0])
        for b, law in enumerate(["N(5,3)", "B(0.5)"], 1)
        for c, scores in enumerate(SCORES, 1)
        for d, beta in effects
    ]
    rows += [("P1111", ["N(5,3)"], [1] * 4, [0]), ("P1112", ["N(5,3)"], [1] * 4, [0.15])]
    rows += [(f"P211{d}", ["N(5,3)"] * 2, [1] * 4, [beta, 0]) for d, beta in effects]
    return [
        {"scenario": name, **balanced(laws, np.outer(scores, beta).tolist(), name[0] == "P")}
        for name, laws, scores, beta in rows
    ]


def table_9():
    rising, bent = (0, 0.25, 0.5, 0.8), (0, 0.5, -0.05, -0.5)
    effects = [
        (rising, bent),
        (rising, (0, 0.5, -0.2, -0.5)),
        (rising, (0, -0.2, -0.4, -0.5)),
        ((0, 2.0, 2.1, 1.9), bent),
    ]
    return [
        {"scenario": scenario, "n": n, **balanced(["N(0,1)"] * 2, np.transpose(slopes).tolist())}
        for scenario, slopes in enumerate(effects, 1)
        for n in (100, 500, 1000)
    ]


# Table 6 averages Tables 4 and 5 and the same conditions at two other sample sizes.
TABLES = {
    4: (case_1, case_1_conditions([500], [1])),
    5: (case_1, case_1_conditions([500], [2])),
    7: (case_1, table_7()),
    8: (case_2, table_8()),
    9: (case_3, table_9()),
    10: (case_4, grid(beta=BETAS[1], n_levels=[3, 4, 5])),
    6: (case_1, case_1_conditions([100, 1000], [1, 2])),
}


def main(arguments=None):
    parser = command_line(__doc__)
    parser.add_argument("--tables", nargs="+", type=int, choices=list(TABLES), default=list(TABLES))
    options = parser.parse_args(arguments)
    for table in options.tables:
        run_and_report(f"stereotype_{table}", *TABLES[table], 5000, options, batch_size=250)


if __name__ == "__main__":
    main()
