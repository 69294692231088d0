"""The level curves and the time-varying effects."""

from __future__ import annotations

from functools import partial
from typing import Any

import pandas as pd

from .._design.effects import INTERCEPT
from .._engine.rows import Array
from .._estimators.checks import one_of
from .._estimators.tvem import TimeVaryingModel
from ._style import (
    Entry,
    Panels,
    Scale,
    band_alpha,
    band_entry,
    level_styles,
    line_entry,
    percent,
    unbounded_entry,
)
from ._time import Timeline
from ._view import View, has_data

#: Each choice of ``band``, and the bands that it draws.
_BANDS = {
    "pointwise": ["pointwise"],
    "simultaneous": ["simultaneous"],
    "both": ["pointwise", "simultaneous"],
    None: [],
}


def plot_effects(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    terms: Any = None,
    band: str | None = "pointwise",
    confidence: float = 0.95,
    time_range: Any = None,
    at: Any = "mean",
    exponentiate: bool = False,
    zero_line: bool = True,
    ax: Any = None,
) -> Any:
    """Draw a TVEM's level curves and each time-varying effect, a panel for each.

    The curves are those of ``level_curves`` and ``effect_curve``. A `LinearTVEM` has its
    intercept curve in place of the level curves. A non-proportional term has a curve for each
    threshold.

    Parameters
    ----------
    model : TimeVaryingOrdinalRegressor or LinearTVEM
        Fitted, alone or at the end of a Pipeline or search.
    X : frame or array, optional
        Adds a rug of its times and, under each tick, the number of subjects who are between
        their first and last rows.
    y : array-like, optional
        Not used.
    sample_weight : array-like, optional
        The weights of X's rows; those of zero weight are left out.
    terms : str or list, optional
        The terms to draw; ``"Intercept"`` is the level curves. By default all that vary.
    band : {"pointwise", "simultaneous", "both", None}, default="pointwise"
        A simultaneous band covers the whole curve over the training times.
    confidence : float, default=0.95
    time_range : (first, last), optional
        In the time column's own type. Either may be None. By default the training range.
    at : "mean", "zero", a dict or a frame of one row, default="mean"
        The covariates of the level curves, as in ``level_curves``.
    exponentiate : bool, default=False
        Show odds and odds ratios, on a log axis.
    zero_line : bool, default=True
        Mark where an effect is nil: at zero, or at an odds ratio of one.
    ax : Axes or array of Axes, optional
        One for each panel.

    Returns
    -------
    Axes, or a flat array of them if there are several panels

    Examples
    --------
    >>> from skordinal import TimeVaryingOrdinalRegressor
    >>> from skordinal.datasets import load_pbc
    >>> from skordinal.plotting import plot_effects
    >>> X, y = load_pbc(return_X_y=True)
    >>> model = TimeVaryingOrdinalRegressor(time="day", subject="id", time_varying=["albumin"])
    >>> levels, albumin = plot_effects(model.fit(X, y), X, band="both", time_range=(0, 3650))
    >>> albumin.get_title()
    'albumin'
    """
    needs = "the curves of a TimeVaryingOrdinalRegressor or a LinearTVEM"
    view = View(model, X, "plot_effects", TimeVaryingModel, needs)
    bands = _BANDS[one_of("band", band, _BANDS)]
    if exponentiate and view.levels is None:
        raise ValueError("A linear model has no odds ratios. Use exponentiate=False.")
    terms = view.curves if terms is None else view.select(terms)
    at = at if isinstance(at, str) else view.prepare(at)
    timeline, data = Timeline(view, time_range), None
    if has_data(X, y, sample_weight, needs_y=False):
        data = view.observations(None, sample_weight)

    def tables(term: str) -> list[pd.DataFrame]:
        is_levels = term == INTERCEPT and view.levels is not None
        curve = (
            partial(view.model.level_curves, at=at)
            if is_levels
            else partial(view.model.effect_curve, term)
        )
        return [
            curve(timeline.values, confidence=confidence, simultaneous=kind == "simultaneous")
            for kind in bands or ["pointwise"]
        ]

    curves = [tables(term) for term in terms]
    labels = [_labels(view, term, at, exponentiate) for term in terms]
    panels, unbounded = Panels(ax, [title for title, _ in labels]), False
    for panel, term, own, (_, y_label) in zip(panels.axes, terms, curves, labels, strict=True):
        timeline.prepare(panel, y_label)
        scale = Scale(panel, exponentiate)
        unbounded |= draw_curves(scale, timeline.x, term, own[0], own[: len(bands)])
        if zero_line and term != INTERCEPT:
            scale.null_line()
    if data is not None:
        timeline.rug(panels.axes, data)
        if view.subject is not None and view.subject in data.columns:
            timeline.count_subjects(panels.lowest, data)
            panels.grow(0.4)
    marks = [
        band_entry(f"{percent(confidence)} {kind} band", alpha)
        for kind, alpha in zip(bands, (0.35, 0.14), strict=False)
    ]
    by_level = any("level" in own[0] for own in curves)
    series = threshold_entries(view) if by_level else []
    panels.legends(series, marks + [unbounded_entry()] * unbounded, view.outcome)
    panels.flag(view.model)
    return panels.result


def _labels(view: View, term: str, at: Any, exponentiate: bool) -> tuple[str, str]:
    """A panel's title and the label of its y axis."""
    if view.levels is None:
        return term, f"{'Mean' if term == INTERCEPT else 'Effect on'} {view.outcome}"
    if term != INTERCEPT:
        return term, view.odds_ratio_label(not exponentiate)
    where = f"covariates at {at}" if isinstance(at, str) else "given covariates"
    title = f"Levels, {where}" if view.covariates else "Levels"
    return title, f"{'Odds' if exponentiate else 'Log odds'} of level or higher"


def threshold_entries(view: View) -> list[Entry]:
    assert view.levels is not None
    pairs = zip(view.levels[1:], level_styles(len(view.levels) - 1), strict=True)
    return [line_entry(f"≥ {level}", **style) for level, style in pairs]


def draw_curves(
    scale: Scale, x: Array, term: str, curves: pd.DataFrame, bands: list[pd.DataFrame]
) -> bool:
    """Draw one curve, or one for each level. Return whether any band is unbounded."""
    styles, unbounded = level_styles(len(curves) // len(x)), False
    for index, style in enumerate(styles):
        rows = slice(index * len(x), (index + 1) * len(x))
        label = f"≥ {curves['level'].iloc[rows.start]}" if "level" in curves else term
        scale.line(x, curves.iloc[rows], label, **style)
        for table, strength in zip(bands, (1, 0.55), strict=False):
            alpha = strength * band_alpha(len(styles))
            unbounded |= scale.band(x, table.iloc[rows], style["color"], alpha)
    if curves["estimate"].isna().all():
        scale.not_estimable()
    return unbounded
