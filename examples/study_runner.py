"""Run a simulation study through joblib: seeded, resumable, and with its failures counted."""

import argparse
import inspect
import itertools
import time
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm


def grid(**factors) -> list[dict]:
    """List every combination of the factors' values."""
    return [dict(zip(factors, row, strict=True)) for row in itertools.product(*factors.values())]


def run_study(
    replicate: Callable[..., dict],
    conditions: list[dict],
    n_replicates: int,
    *,
    seed: int = 0,
    n_jobs: int | None = None,
    cache: Path | None = None,
    batch_size: int = 100,
) -> pd.DataFrame:
    """Call ``replicate(rng, **condition)`` ``n_replicates`` times in each condition.

    The result has a row for each call: ``condition`` (its position), ``replicate``, the numbers
    returned, ``error`` if it raised, and ``cpu_seconds``. A call's generator depends only on the
    seed, the condition's values and the replicate's number.

    This process, not the workers, saves each batch in ``cache``, so a cluster needs no shared
    disk. A batch is reused while the source of ``replicate`` is the same; empty the folder after
    changing anything that it calls.
    """

    # Nested, so that it is pickled by value and remote workers need no copy of this file.
    def run_batch(position, numbers, path):
        condition = conditions[position]
        stream = zlib.crc32(repr(sorted(condition.items())).encode())
        rows = []
        with warnings.catch_warnings(), threadpool_limits(1):
            warnings.simplefilter("ignore")
            for number in numbers:
                start = time.process_time()
                try:
                    row = replicate(np.random.default_rng([seed, stream, number]), **condition)
                except Exception as error:
                    row = {"error": f"{type(error).__name__}: {error}"}
                seconds = time.process_time() - start
                rows.append({"replicate": number, "error": "", **row, "cpu_seconds": seconds})
        return position, pd.DataFrame(rows), path

    source = inspect.getsource(replicate) if cache else None
    batches, pending = [], []
    for first in range(0, n_replicates, batch_size):
        numbers = range(first, min(first + batch_size, n_replicates))
        for position, condition in enumerate(conditions):
            path = cache and cache / f"{joblib.hash(repr((source, condition, seed, numbers)))}.pkl"
            if path and path.exists():
                batches.append(pd.read_pickle(path).assign(condition=position))
            else:
                pending.append(joblib.delayed(run_batch)(position, numbers, path))

    total, saved = n_replicates * len(conditions), sum(map(len, batches))
    parallel = joblib.Parallel(n_jobs=n_jobs, batch_size=1, return_as="generator_unordered")
    with tqdm(total=total, initial=saved, desc=replicate.__name__, smoothing=0) as progress:
        for position, batch, path in parallel(pending):
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
                batch.to_pickle(path.with_suffix(".part"))
                path.with_suffix(".part").replace(path)
            batches.append(batch.assign(condition=position))
            progress.update(len(batch))
    rows = pd.concat(batches).set_index(["condition", "replicate"])
    return rows.sort_index().sort_index(axis=1).reset_index()


def summarise(rows: pd.DataFrame, conditions: list[dict]) -> pd.DataFrame:
    """Average each number by condition, beside the counts of calls that went wrong.

    A replicate whose ``converged`` is false stays in the averages. One that raised, or gave a
    NaN, cannot; ``raised`` and ``undefined`` count them.
    """
    raised = rows["error"] != ""
    numbers = rows.drop(columns=["condition", "replicate", "error", "cpu_seconds"]).astype(float)
    converged = numbers.pop("converged") if "converged" in numbers else 1
    by = rows["condition"]
    expected = numbers.notna().groupby(by).transform("any")
    counts = pd.DataFrame(
        {
            "replicates": 1,
            "raised": raised,
            "not_converged": converged == 0,
            "undefined": (numbers.isna() & expected).any(axis=1) & ~raised,
            "cpu_seconds": rows["cpu_seconds"],
        }
    )
    parts = [pd.DataFrame(conditions), numbers.groupby(by).mean(), counts.groupby(by).sum()]
    return pd.concat(parts, axis=1)


def command_line(description: str) -> argparse.ArgumentParser:
    """Make a parser with the options that every study takes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="a few conditions and replicates")
    parser.add_argument("--replicates", type=int, help="replicates in each condition")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1, help="workers (default: all)")
    parser.add_argument("--scheduler", help="the address of a Dask scheduler to run on")
    parser.add_argument(
        "--output", type=Path, default=Path("study-results"), help="folder for tables and cache"
    )
    return parser


@contextmanager
def workers(scheduler: str | None) -> Iterator[None]:
    """Send joblib's work to the Dask scheduler at this address, if there is one."""
    if scheduler is None:
        yield
        return
    from dask.distributed import Client

    with Client(scheduler), joblib.parallel_config(backend="dask"):
        yield


def run_and_report(
    name: str,
    replicate: Callable[..., dict],
    conditions: list[dict],
    n_replicates: int,
    options: argparse.Namespace,
    batch_size: int = 100,
) -> None:
    """Run one study as the command line asks, print its table and save it as ``name.csv``."""
    if options.quick:
        conditions, n_replicates = [conditions[0], conditions[-1]], 2
    if options.replicates is not None:
        n_replicates = options.replicates
    if n_replicates < 1:
        raise SystemExit("--replicates must be at least 1.")
    start = time.perf_counter()
    with workers(options.scheduler):
        rows = run_study(
            replicate,
            conditions,
            n_replicates,
            seed=options.seed,
            n_jobs=options.jobs,
            cache=options.output / "cache",
            batch_size=batch_size,
        )
    table = summarise(rows, conditions)
    table.to_csv(options.output / f"{name}.csv", index=False, float_format="%.6g")
    print(f"\n{name}\n{table.to_string(index=False, float_format='{:.4g}'.format)}")
    print(
        f"{len(rows)} replicates: {table['raised'].sum()} raised, "
        f"{table['not_converged'].sum()} did not converge. {table['cpu_seconds'].sum():.0f} CPU "
        f"seconds in all; {time.perf_counter() - start:.0f} seconds of wall time in this run."
    )
    for reason, count in rows["error"][rows["error"] != ""].value_counts().head(10).items():
        print(f"  {count} x {reason}")
