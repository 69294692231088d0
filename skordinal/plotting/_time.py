"""The time axis, in the user's own kind of time, and what the data add along it."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates, ticker
from matplotlib.axes import Axes

from .._engine.rows import Array
from ._style import GREY, SAME_SCALE, label_axes
from ._view import Observations, View

#: The units in which a duration may be shown, by how many make a day.
_UNITS = {"days": 1, "hours": 24, "minutes": 1440, "seconds": 86400}
RUG_RESOLUTION = 400


class Timeline:
    """The times to draw: as ``numbers``, as the model's ``values``, and as matplotlib's ``x``."""

    def __init__(self, view: View, time_range: Any) -> None:
        assert view.time is not None
        self.view, self.axis, self.numbers = view, view.time, view.grid(time_range)
        self.label, self.per_day = str(self.axis.name), 1
        self.is_date = isinstance(self.axis.origin, pd.Timestamp)
        if isinstance(self.axis.origin, pd.Timedelta):
            longest = np.abs(self.numbers).max()
            unit = next((name for name, n in _UNITS.items() if longest * n >= 3), "seconds")
            self.label, self.per_day = f"{self.label} ({unit})", _UNITS[unit]
        self.values, self.x = self.axis.values(self.numbers), self.place(self.numbers)

    def place(self, numbers: Array) -> Array:
        if not self.is_date:
            return numbers * self.per_day
        values = self.axis.values(numbers)
        return (values if values.tz is None else values.tz_convert(None)).to_numpy()

    def prepare(self, ax: Axes, y_label: str) -> None:
        if self.is_date:
            zone = getattr(self.axis.origin, "tz", None)
            ax.xaxis_date(zone)
            locator = dates.AutoDateLocator(zone, minticks=3, maxticks=8)
            ax.xaxis.set_major_locator(locator)
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))
        else:
            is_short = np.abs(self.x).max() < 1000 and np.ptp(self.x) >= 3
            steps = ticker.MaxNLocator(8 if is_short else 6, steps=[1, 2, 5, 10], integer=is_short)
            ax.xaxis.set_major_locator(steps)
        margin = 0.02 * np.ptp(self.numbers)
        ax.set_xlim(*self.place(self.numbers[[0, -1]] + [-margin, margin]))
        label_axes(ax, self.label, y_label)

    def covers(self, times: Array) -> Array:
        slack = 1e-9 * np.ptp(self.numbers)
        return (times >= self.numbers[0] - slack) & (times <= self.numbers[-1] + slack)

    def rug(self, axes: Array, data: Observations) -> None:
        """A tick at the observed times, darker where there are more rows."""
        inside = self.covers(data.times)
        if not inside.any():
            return
        times, weights = data.times[inside], data.weights[inside]
        cells = np.rint((times - self.numbers[0]) / np.ptp(self.numbers) * RUG_RESOLUTION)
        cells = cells.astype(int)
        totals = np.bincount(cells, weights)
        sums, totals = np.bincount(cells, weights * times)[totals > 0], totals[totals > 0]
        colours = np.zeros((len(totals), 4))
        colours[:, 3] = 0.15 + 0.85 * np.sqrt(totals / totals.max())
        width = 2.5 if len(totals) < 30 else 0.7
        for ax in axes:
            limits = ax.dataLim.frozen()
            style = {"colors": colours, "linewidth": width, "transform": ax.get_xaxis_transform()}
            ax.vlines(self.place(sums / totals), 0, 0.03, label="_rug", **style)
            ax.dataLim.set(limits)
            ax.margins(y=0.08)

    def count_subjects(self, axes: Array, data: Observations) -> None:
        """Under each tick, the number of subjects between their first and last rows."""
        subjects = pd.factorize(data.columns[self.view.subject])[0]
        spans = pd.Series(data.times).groupby(subjects, sort=False).agg(["min", "max"])
        for ax in axes:
            first, last = (
                np.asarray(ax.convert_xunits(self.place(np.sort(spans[end])))) for end in spans
            )
            if len(spans) >= 10_000 and not self.is_date:
                ax.locator_params(axis="x", nbins=6)
            row = ax.secondary_xaxis("bottom", functions=SAME_SCALE)
            row.spines["bottom"].set(position=("outward", 36), visible=False)
            row.xaxis.set_major_locator(_SameTicks(ax))
            row.xaxis.set_major_formatter(ticker.FuncFormatter(partial(_n_between, first, last)))
            row.tick_params(which="both", length=0, labelsize="small", labelcolor=GREY)
            row.set_xlabel("Subjects still observed", fontsize="small", color=GREY, labelpad=2)


def _n_between(first: Array, last: Array, time: float, position: Any = None) -> str:
    slack = 1e-9 * (last[-1] - first[0])
    if not first[0] - slack <= time <= last[-1] + slack:
        return ""
    entered, left = np.searchsorted(first, time + slack), np.searchsorted(last, time - slack)
    return f"{entered - left:,}"


class _SameTicks(ticker.Locator):
    """Follows another panel's x ticks, also after the user changes them."""

    def __init__(self, ax: Axes) -> None:
        self.ax = ax

    def __call__(self) -> Any:
        return self.ax.xaxis.get_majorticklocs()
