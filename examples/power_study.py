"""How many subjects does it take to show that an effect changes with age?

The planned study has five waves and a skewed outcome of five levels. The log odds ratio of the
covariate is 1 at age 20 and falls by 0.1 a year. With no fall, the power is the test's size.
"""

from study_runner import command_line, grid, run_and_report

from skordinal import TimeVaryingOrdinalRegressor
from skordinal.datasets import make_tvem


def detect_change(rng, n_subjects, fall):
    X, y = make_tvem(
        n_subjects, 5, n_levels=5, effect=lambda age: 1 - fall * (age - 20), random_state=rng
    )
    model = TimeVaryingOrdinalRegressor(time="age", subject="id", n_knots=0, degree=2).fit(X, y)
    pvalue = model.effect_tests().loc["peers", "constant_pvalue"]
    return {"power": pvalue < 0.05, "converged": model.converged_}


CONDITIONS = grid(fall=[0.0, 0.1], n_subjects=[100, 200, 300, 400])


def main(arguments=None):
    options = command_line(__doc__).parse_args(arguments)
    run_and_report("power", detect_change, CONDITIONS, 500, options)


if __name__ == "__main__":
    main()
