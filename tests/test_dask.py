"""Searches, bootstraps and studies on a real cluster of two worker processes, on loopback."""

import os
import runpy
from pathlib import Path

import joblib
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from skordinal import TimeVaryingOrdinalRegressor
from skordinal.datasets import make_tvem
from skordinal.diagnostics import bootstrap
from skordinal.model_selection import make_knot_search

distributed = pytest.importorskip("dask.distributed")

EXAMPLES = Path(__file__).parents[1] / "examples"
MODEL = TimeVaryingOrdinalRegressor(time="age", subject="id", n_knots=0)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path_factory.mktemp("dask"),
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def study(client, monkeypatch):
    """Load the study as a script, which the workers, like remote ones, cannot import."""
    monkeypatch.syspath_prepend(EXAMPLES)
    script = runpy.run_path(str(EXAMPLES / "tvem_study.py"))
    return script | runpy.run_path(str(EXAMPLES / "study_runner.py"))


def worker_pids(client):
    return set(client.run(os.getpid).values())


def test_search(client):
    X, y = make_tvem(60, 5, n_levels=3, random_state=0)
    search = make_knot_search(MODEL, n_knots=[0, 1], degree=[1, 2])
    serial = search.fit(X, y).cv_results_["mean_test_score"]
    with joblib.parallel_config(backend="dask"), distributed.get_task_stream(client) as stream:
        search.fit(X, y)
    assert stream.data
    assert_allclose(search.cv_results_["mean_test_score"], serial, rtol=1e-10)


def test_bootstrap(client):
    X, y = make_tvem(60, 5, n_levels=3, random_state=0)

    def statistic(fit):
        return [fit.log_likelihood_, os.getpid()]

    serial = bootstrap(MODEL, X, y, statistic, n_resamples=6, random_state=0).replicates
    with joblib.parallel_config(backend="dask"):
        remote = bootstrap(MODEL, X, y, statistic, n_resamples=6, random_state=0).replicates
    assert set(remote[1]) <= worker_pids(client)
    assert_allclose(remote[0], serial[0], rtol=1e-10)


def test_study_from_the_command_line(client, study, tmp_path):
    tables = []
    for name, option in [
        ("serial", "--jobs=1"),
        ("dask", f"--scheduler={client.scheduler.address}"),
    ]:
        study["main"](["--quick", "--arms=main", option, f"--output={tmp_path / name}"])
        tables.append(pd.read_csv(tmp_path / name / "tvem_main.csv").drop(columns="cpu_seconds"))
    assert tables[0]["raised"].sum() == 0
    assert_frame_equal(*tables)


def test_study_survives_the_death_of_a_worker(client, study, tmp_path):
    pids, replicate = worker_pids(client), study["ordinal_against_linear"]
    marker = tmp_path / "killed"

    def fatal(rng, **design):
        """End this worker's process without warning, once, after it has done some of the work."""
        result = replicate(rng, **design)
        if design["n_subjects"] == 70 and os.getpid() in pids and not marker.exists():
            marker.write_text(str(os.getpid()))
            os._exit(1)
        return result

    conditions = study["grid"](n_subjects=[50, 60, 70, 80], n_waves=[5], n_levels=[3])
    serial = study["run_study"](replicate, conditions, 3)
    with joblib.parallel_config(backend="dask"):
        remote = study["run_study"](fatal, conditions, 3, batch_size=3)
    assert int(marker.read_text()) in pids - worker_pids(client)
    assert (serial["error"] == "").all()
    assert_frame_equal(remote.drop(columns="cpu_seconds"), serial.drop(columns="cpu_seconds"))
