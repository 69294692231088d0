import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest

from skordinal import TimeVaryingOrdinalRegressor
from skordinal.datasets import load_pbc, load_tvsfp

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def no_side_effects(monkeypatch):
    monkeypatch.setattr(plt, "show", lambda *args, **kwargs: pytest.fail("show was called"))
    before = matplotlib.rcParams.copy()
    yield
    plt.close("all")
    assert matplotlib.rcParams == before


@pytest.fixture(scope="session")
def pbc():
    return load_pbc(return_X_y=True)


@pytest.fixture(scope="session")
def tvsfp():
    return load_tvsfp(return_X_y=True)


@pytest.fixture(scope="session")
def tvem(pbc):
    return TimeVaryingOrdinalRegressor(
        time="day", subject="id", time_varying=["albumin"], constant=["sex"], n_knots=0, degree=2
    ).fit(*pbc)


class Drawn:
    """Reads back what is on a panel."""

    @staticmethod
    def line(ax, label):
        (line,) = [line for line in ax.lines if line.get_label() == label]
        return line

    @staticmethod
    def marks(ax, label):
        return [marks for marks in ax.collections if marks.get_label() == label]

    @staticmethod
    def band(ax, index=0):
        """The lower and upper edge of a band."""
        x, y = ax.collections[index].get_paths()[0].vertices.T
        return np.array([(y[x == at].min(), y[x == at].max()) for at in np.unique(x)])

    @staticmethod
    def intervals(ax):
        (marks,) = Drawn.marks(ax, "_intervals")
        return np.array([segment[:, 1] for segment in marks.get_segments() if len(segment)])

    @staticmethod
    def legend(ax):
        return [text.get_text() for legend in ax.figure.legends for text in legend.get_texts()]

    @staticmethod
    def notes(ax):
        return [text.get_text() for text in ax.texts]


@pytest.fixture(scope="session")
def drawn():
    return Drawn
