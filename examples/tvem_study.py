"""Rerun the simulation of Dziak, Li, Zimmerman and Buu (2014), with two further arms."""

import numpy as np
from study_runner import command_line, grid, run_and_report

from skordinal import LinearTVEM, TimeVaryingOrdinalRegressor
from skordinal.datasets import make_tvem

PAPER_SETTINGS = {
    "time": "age",
    "subject": "id",
    "time_varying": ["peers"],
    "n_knots": 2,
    "cov_type": "model",
}


def effect_errors(model, X, truth):
    """Compare the fitted β1(t) with the true one, averaging over the observed ages."""
    ages = X["age"].to_numpy()
    curve, effect = model.effect_curve("peers", ages), truth.effect(ages)
    error = curve["estimate"].to_numpy() - effect
    covered = (curve["lower"].to_numpy() <= effect) & (effect <= curve["upper"].to_numpy())
    return {
        "effect_bias": error.mean(),
        "mse": np.mean(error**2),
        "coverage": covered.mean(),
        "intercept_variance": model.random_effects_cov_[0, 0],
    }


def ordinal_against_linear(rng, random_effects="intercept", **design):
    """Fit both models, and compare their predictions with each row's true expected value."""
    X, y, truth = make_tvem(**design, random_state=rng, return_truth=True)
    ordinal = TimeVaryingOrdinalRegressor(**PAPER_SETTINGS, random_effects=random_effects).fit(X, y)
    linear = LinearTVEM(**PAPER_SETTINGS, random_effects=random_effects).fit(X, y)
    ordinal_error = np.asarray(ordinal.predict_expected(X, kind="blup")) - truth.expected
    linear_error = np.asarray(linear.predict(X, kind="blup")) - truth.expected
    result = {
        "converged": ordinal.converged_ and linear.converged_,
        "efficiency": np.sum(linear_error**2) / np.sum(ordinal_error**2),
        "ordinal_bias": ordinal_error.mean(),
        "linear_bias": linear_error.mean(),
        **effect_errors(ordinal, X, truth),
    }
    if random_effects == "slope":
        result["slope_variance"] = ordinal.random_effects_cov_[1, 1]
    return result


def quadrature_against_pseudo_likelihood(rng, **design):
    """Fit the ordinal model to one data set by both methods."""
    X, y, truth = make_tvem(**design, random_state=rng, return_truth=True)
    result = {"converged": True}
    for method in ["quadrature", "pseudo_likelihood"]:
        model = TimeVaryingOrdinalRegressor(**PAPER_SETTINGS, method=method).fit(X, y)
        result["converged"] &= model.converged_
        result |= {f"{method}_{key}": x for key, x in effect_errors(model, X, truth).items()}
    return result


MAIN = grid(
    n_levels=[5, 7, 9], n_subjects=[300, 500, 700], n_waves=[5, 7, 9], skew=["bell", "some", "high"]
)
SMALL = {"n_levels": [7], "n_subjects": [300], "n_waves": [5, 9], "skew": ["bell", "high"]}
ARMS = {
    "main": (ordinal_against_linear, MAIN, 1000),
    "slope": (ordinal_against_linear, grid(**SMALL, slope_sd=[0.2], random_effects=["slope"]), 300),
    "methods": (quadrature_against_pseudo_likelihood, grid(**SMALL), 300),
}


def main(arguments=None):
    parser = command_line(__doc__)
    parser.add_argument("--arms", nargs="+", choices=list(ARMS), default=list(ARMS))
    options = parser.parse_args(arguments)
    for arm in options.arms:
        run_and_report(f"tvem_{arm}", *ARMS[arm], options)


if __name__ == "__main__":
    main()
