"""All that a fitted model keeps: estimates, their uncertainty, and each subject's posterior."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._design.design import Design
from .._design.effects import Effect, EffectDesign
from .._engine.families import Family, Layout
from .._engine.random_effects import Posterior
from .._engine.result import Fit, Options
from .._engine.rows import Array, Rows
from .covariance import model_uncertainty, sandwich_uncertainty
from .uncertainty import Uncertainty

#: Below this many subjects a mixed fit uses the model's own errors by default.
FEW_SUBJECTS = 30


class Reading(NamedTuple):
    """One way to read an effect that differs by level, with the label's affixes."""

    prefix: str
    suffix: str
    location: float
    contrast: Array


@dataclass
class Fitted:
    """Parameters are the engine's: of orthonormal columns, and of a standardised outcome."""

    design: Design
    layout: Layout
    options: Options
    method: str
    readings: list[Reading]
    parameters: Array
    random: slice
    fit_summary: FitSummary
    uncertainty: Uncertainty
    cov_type: str
    posterior: Posterior | None

    @classmethod
    def of(
        cls,
        design: Design,
        layout: Layout,
        rows: Rows,
        fit: Fit,
        options: Options,
        method: str,
        readings: list[Reading],
        cov_type: str,
    ) -> Fitted:
        n_subjects = None if rows.sizes is None else len(rows.sizes)
        if cov_type == "auto":
            clustered = n_subjects is not None and (options.marginal or n_subjects >= FEW_SUBJECTS)
            cov_type = "sandwich" if clustered or design.sampling_weights else "model"
        uncertainty, maximum = model_uncertainty(fit), fit.maximum
        lost_df = {} if fit.smoothing is None else fit.smoothing.lost_df
        n_parameters = len(fit.parameters) - sum(lost_df.values())
        complexity = n_parameters
        if cov_type == "sandwich" or options.marginal:
            sandwich, adjusted = sandwich_uncertainty(
                fit, uncertainty, rows, design.sampling_weights
            )
            uncertainty = sandwich if cov_type == "sandwich" else uncertainty
            complexity = adjusted if options.marginal else complexity
        value = maximum.value - design.n_rows * np.log(design.unit)
        if method == "reml":
            value += _restricted_constant(design, bool(options.curves))
        summary = FitSummary(
            np.nan if design.sampling_weights else float(value),
            maximum.objective,
            n_parameters,
            np.nan if method == "reml" else complexity,
            n_subjects,
            maximum.n_iter,
            maximum.status,
            fit.n_points,
            fit.ties,
            maximum.penalty,
            lost_df,
        )
        return cls(
            design,
            layout,
            options,
            method,
            readings,
            fit.parameters,
            fit.random,
            summary,
            uncertainty,
            cov_type,
            fit.posterior,
        )

    @property
    def family(self) -> Family:
        assert isinstance(self.layout, Family)
        return self.layout

    @property
    def is_mixed(self) -> bool:
        return self.options.structure.n_effects > 0

    def criterion(self, cost: float) -> float:
        """An information criterion that charges ``cost`` for each parameter."""
        return float(-2 * self.fit_summary.log_likelihood + cost * self.fit_summary.complexity)

    @property
    def aic(self) -> float:
        return self.criterion(2)

    @property
    def bic(self) -> float:
        return self.criterion(np.log(self.fit_summary.n_subjects or self.design.n_rows))

    def place(self, mapping: Array, span: slice) -> Array:
        """Widen a map from a span of the parameters to a map from all of them."""
        placed = np.zeros((len(mapping), len(self.parameters)))
        placed[:, span] = mapping
        return placed

    def by_level_map(self, mapping: Array, contrast: Array) -> Array:
        """The map to a contrast of the sets of by-level effects."""
        sets = contrast[:, None] * mapping[:, None, :]
        return self.place(
            sets.reshape(len(mapping), len(contrast) * mapping.shape[1]), self.layout.by_level
        )

    def effect_map(
        self, effect: Effect, location: float = 1.0, contrast: Array | None = None
    ) -> Array:
        """The map from the parameters to an effect's coefficients, in the user's units."""
        mapping = np.zeros((effect.size, len(self.parameters)))
        if span := self.design.location.span_of(effect):
            mapping[:, self.layout.location] = location * self.design.location.coefficients[span]
        if contrast is not None and (span := self.design.by_level.span_of(effect)):
            mapping += self.by_level_map(self.design.by_level.coefficients[span], contrast)
        return mapping * self.design.unit

    def differs_by_level(self, effect: Effect) -> bool:
        return (
            self.design.by_level.span_of(effect) is not None and self.layout.contrasts.shape[1] > 0
        )

    def estimable(self, effect: Effect, contrasts: Array) -> Array:
        """Which contrasts of an effect's coefficients the data determine."""
        parts: list[EffectDesign] = [self.design.location, self.design.by_level]
        checks = [
            part.estimable(span, contrasts) for part in parts if (span := part.span_of(effect))
        ]
        return np.all(checks, axis=0)

    def random_covariance(self, parameters: Array) -> Array:
        """In the engine's units of time and outcome."""
        return self.options.structure.covariance(parameters[self.random])

    @property
    def random_units(self) -> Array:
        """What turns the engine's random effects into the user's units."""
        spreads = [1.0] if self.options.structure.n_effects == 1 else [1.0, self.design.time_spread]
        return self.design.unit / np.array(spreads)

    def residual_variance(self, parameters: Array) -> float:
        """In the engine's units; the standard logistic's for an ordinal model."""
        return float(np.pi**2 / 3 if self.design.levels is not None else np.exp(2 * parameters[-1]))


class FitSummary(NamedTuple):
    log_likelihood: float
    #: The engine's own objective: penalised, and of the standardised outcome.
    maximum: float
    n_parameters: float
    #: The number of parameters that information criteria charge for.
    complexity: float
    n_subjects: int | None
    n_iter: int
    status: str
    n_points: int
    ties: Array
    penalty: Array
    #: What the penalty takes from each learned curve, keyed as in `learned_curves`.
    lost_df: dict[tuple[int | None, int], float]


def coefficient_maps(design: Design, layout: Layout, effect: Effect) -> list[Array]:
    """Maps from the layout's parameters to all of a curve's spline coefficients.

    The first is to its mean over the levels, and any others to its contrasts between them.
    """
    maps, units = [], np.eye(layout.n_parameters)
    if span := design.location.span_of(effect):
        maps.append(design.location.curve_map(effect, span) @ units[layout.location])
    if span := design.by_level.span_of(effect):
        own, n_sets = design.by_level.curve_map(effect, span), layout.contrasts.shape[1]
        maps += list(own @ units[layout.by_level].reshape(n_sets, own.shape[1], len(units)))
    return maps


def learned_curves(design: Design, layout: Layout) -> dict[tuple[int | None, int], Array]:
    """The `coefficient_maps` of the learned curves that have room to bend."""
    return {
        (effect.covariate, index): mapping
        for effect in design.effects
        if effect.is_learned
        for index, mapping in enumerate(coefficient_maps(design, layout, effect))
        if len(mapping) > 2 and mapping.any()
    }


def _restricted_constant(design: Design, penalised: bool) -> float:
    """REML's log-likelihood depends on the columns' units: move to those that lme4 would see."""
    location = design.location
    rotation = location.rotation[~location.aliased]
    constant = np.log(np.abs(rotation.diagonal())).sum() + (1 + len(rotation)) * np.log(design.unit)
    splines = [effect.spline for effect in design.effects if effect.spline is not None]
    return np.nan if penalised else float(constant - sum(spline.log_volume() for spline in splines))
