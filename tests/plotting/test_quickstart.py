import runpy
from pathlib import Path

import matplotlib.pyplot as plt


def test_quickstart_prints_the_tables_and_saves_the_plot(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "quickstart.py"))
    table, summary = capsys.readouterr().out.split("\n\n", 1)
    assert len(table.splitlines()) == 1 + 33
    assert "log(bilirubin)" in summary
    (picture,) = tmp_path.iterdir()
    assert str(picture.resolve()) in summary
    assert plt.imread(picture).std() > 0
