import importlib
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.stats import linregress

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module


def draw(rng, shift):
    return {"value": shift + rng.random()}


def test_numbers_depend_on_the_seed_but_not_on_workers_batches_or_other_conditions(example):
    run_study = example("study_runner").run_study
    conditions = [{"shift": 0}, {"shift": 1}]
    serial = run_study(draw, conditions, 7)["value"]
    with joblib.parallel_config(backend="threading"):
        assert run_study(draw, conditions, 7, n_jobs=3, batch_size=2)["value"].equals(serial)
    assert run_study(draw, conditions[1:], 5)["value"].tolist() == serial[7:12].tolist()
    assert (serial % 1).round(9).is_unique
    assert not run_study(draw, conditions, 7, seed=1)["value"].isin(serial).any()


def test_an_interrupted_study_resumes_from_its_last_batch(example, tmp_path):
    run_study = example("study_runner").run_study
    calls = []

    def interrupted(rng, shift):
        calls.append(shift)
        if len(calls) == 8:
            raise KeyboardInterrupt
        return draw(rng, shift)

    study = (interrupted, [{"shift": 0}, {"shift": 1}], 6)
    with pytest.raises(KeyboardInterrupt):
        run_study(*study, cache=tmp_path, batch_size=3)
    resumed = run_study(*study, cache=tmp_path, batch_size=3)
    assert len(calls) == 8 + 6
    columns = ["condition", "replicate", "value"]
    assert_frame_equal(resumed[columns], run_study(draw, *study[1:])[columns])
    assert not run_study(*study, cache=tmp_path, batch_size=3, seed=1).equals(resumed)


def test_failures_are_counted_and_reported(example, tmp_path, capsys):
    runner = example("study_runner")
    outcomes = iter([(1, True), (5, False), None, (np.nan, True)])

    def unreliable(rng, n):
        if (outcome := next(outcomes)) is None:
            raise ValueError("singular")
        return dict(zip(["value", "converged"], outcome, strict=True))

    options = runner.command_line("").parse_args(["--jobs=1", f"--output={tmp_path}"])
    runner.run_and_report("study", unreliable, [{"n": 9}], 4, options)
    row = pd.read_csv(tmp_path / "study.csv").iloc[0]
    counts = ["replicates", "raised", "not_converged", "undefined"]
    assert row[["value", *counts]].tolist() == [3, 4, 1, 1, 1]
    assert "1 x ValueError: singular" in capsys.readouterr().out


def test_quick_studies_run_and_make_the_report(example, tmp_path):
    for name in ["tvem_study", "stereotype_study", "power_study"]:
        example(name).main(["--quick", "--jobs=1", f"--output={tmp_path}"])
    tables = {path.stem: pd.read_csv(path) for path in tmp_path.glob("*.csv")}
    assert len(tables) == 3 + 7 + 1
    for name, table in tables.items():
        assert table[["replicates", "raised"]].to_numpy().tolist() == [[2, 0]] * 2, name
    main = tables["tvem_main"]
    assert main["not_converged"].sum() == 0
    # The paper has 1.03 and 1.40 in these two conditions, and MSEs of 0.045 and 0.011.
    assert_allclose(main["efficiency"], [1.03, 1.40], atol=0.15)
    assert (main["mse"] < 3 * np.array([0.045, 0.011])).all()

    example("study_report").main([f"--results={tmp_path}", f"--docs={tmp_path}"])
    assert f"{main['mse'][0]:.4f} (0.0453)" in (tmp_path / "validation-tvem.md").read_text("utf-8")
    page = (tmp_path / "validation-stereotype.md").read_text("utf-8")
    assert f"{100 * tables['stereotype_4']['linear'][0]:.1f} (6.8)" in page


def test_the_linear_test_is_the_usual_one(example, monkeypatch):
    study = example("stereotype_study")
    x, y = np.random.default_rng(0).normal(size=(2, 12))
    for factor in [0.999, 1.001]:
        monkeypatch.setattr(study, "ALPHA", factor * linregress(x, y).pvalue)
        assert study.linear_rejects(x[:, None], y, 0) == (factor > 1)


def test_cases_2_and_3_have_balanced_levels(example):
    study = example("stereotype_study")
    rng = np.random.default_rng(0)
    for condition in study.table_8() + study.table_9():
        model = {key: value for key, value in condition.items() if key not in ("scenario", "n")}
        _, y = study.simulate(rng, 20_000, **model)
        assert_allclose(np.bincount(y) / len(y), 0.25, atol=0.015)
