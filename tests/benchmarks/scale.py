"""Measure how the ordinal TVEM scales in rows, memory, quadrature points and threads.

    python tests/benchmarks/scale.py [rows] [points] [jobs] [blas]

Each figure comes from a fresh process, so that its peak memory, data included, is its own.
Needs Linux or macOS.
"""

import json
import os
import resource
import subprocess
import sys
from pathlib import Path

from timing import describe_machine, duration, header, parser, race, row, selected

from skordinal import TimeVaryingOrdinalRegressor
from skordinal.datasets import make_tvem
from skordinal.model_selection import make_knot_search

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def fit(n_rows, search_jobs, params):
    X, y = make_tvem(n_rows // 10, 10, random_state=0)
    model = TimeVaryingOrdinalRegressor(time="age", subject="id", **{"n_knots": 2, **params})
    if search_jobs:
        model = make_knot_search(model, n_jobs=search_jobs).fit(X, y)  # This starts the workers.
    # Every size gets a second fit, since a process's first pays for fresh memory.
    [(seconds, _)] = race(lambda: model.fit(X, y), rounds=15, budget=max(8, n_rows / 200_000))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return seconds, megabytes, getattr(model, "best_estimator_", model).log_likelihood_


def measure(n_rows, *, one_thread=True, search_jobs=None, **params):
    """The best seconds, the peak megabytes and the log-likelihood of a fit in a new process."""
    environment = {name: text for name, text in os.environ.items() if name not in THREAD_VARIABLES}
    environment |= dict.fromkeys(THREAD_VARIABLES if one_thread else (), "1")
    code = f"import json, scale; print(json.dumps(scale.fit({n_rows}, {search_jobs}, {params})))"
    command = [sys.executable, "-c", code]
    return json.loads(subprocess.check_output(command, env=environment, cwd=Path(__file__).parent))


def rows(largest):
    header("Knots", "Rows", "Time", "Against a tenth of the rows", "Peak memory")
    for n_knots in (2, "auto"):
        previous, n_rows = None, 10_000
        while n_rows <= largest:
            seconds, megabytes, _ = measure(n_rows, n_knots=n_knots)
            growth = f"{seconds / previous:.1f}x" if previous else ""
            row(n_knots, f"{n_rows:,}", duration(seconds), growth, f"{megabytes:,.0f} MB")
            previous, n_rows = seconds, n_rows * 10


def points(n_rows):
    header("Rows", "Quadrature points", "Time", "Peak memory")
    for n_points in (7, 21, 61):
        seconds, megabytes, _ = measure(n_rows, n_quadrature_points=n_points)
        row(f"{n_rows:,}", n_points, duration(seconds), f"{megabytes:,.0f} MB")


def jobs(n_rows):
    header("Fit", "`n_jobs=1`", "`n_jobs=2`", "Speed-up", "Difference in log-likelihood")
    for effects in ("intercept", "slope"):
        one, two = (measure(n_rows, n_jobs=n_jobs, random_effects=effects) for n_jobs in (1, 2))
        times = duration(one[0]), duration(two[0]), f"{one[0] / two[0]:.2f}x"
        row(f"{n_rows:,} rows, random {effects}", *times, f"{two[2] - one[2]:.1g}")


def blas():
    header("Fit", "One BLAS thread", "Default threads", "Ratio")
    for name, n_rows, search_jobs in [
        ("500 rows", 500, None),
        ("4,900 rows", 4900, None),
        ("33 knot models of 4,900 rows, `n_jobs=2`", 4900, 2),
    ]:
        # Processes differ by a few percent by chance, so each side gets three, in turn.
        turns = [
            measure(n_rows, one_thread=limit, search_jobs=search_jobs)[0]
            for limit in (True, False) * 3
        ]
        one, default = min(turns[::2]), min(turns[1::2])
        row(name, duration(one), duration(default), f"{default / one:.2f}")


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, default=1_000_000, help="the size of a large fit")
    arguments.add_argument("--ten-million", action="store_true", help="also fit that many rows")
    options = arguments.parse_args()
    describe_machine()
    for name, table in {
        "rows": lambda: rows(10_000_000 if options.ten_million else options.rows),
        "points": lambda: points(options.rows),
        "jobs": lambda: jobs(options.rows),
        "blas": blas,
    }.items():
        if selected(name, options.names):
            table()


if __name__ == "__main__":
    main()
