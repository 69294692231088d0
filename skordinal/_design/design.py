"""A model's whole design: learned from the training data, and replayed on new rows."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from .._engine.rows import Array, Rows
from .columns import TimeAxis
from .data import Schema, complete_rows
from .effects import INTERCEPT, Effect, EffectDesign
from .fingerprint import Fingerprint
from .frame import Frame, listed
from .limits import check_size
from .outcome import Levels, read_numbers
from .spline import Spline, distinct_times
from .subjects import Subjects
from .terms import Coding, Parsed, parse_covariates, parse_terms, term_label


@dataclass(frozen=True)
class Specification:
    """What the user asked for. ``has_time`` marks a time-varying effect model."""

    owner: str
    constant: Any = None
    has_time: bool = False
    time: Any = None
    time_varying: Any = None
    n_knots: Any = "auto"
    degree: int = 3
    subject: Any = None
    n_random_effects: int = 0
    ordinal: bool = True
    levels: Any = None
    #: Terms whose effects differ by level, the parameter that names them, and whether they
    #: also have an effect on the location.
    by_level: Any = None
    by_level_role: str = "nonproportional"
    has_location: bool = True
    inflation: Any = None


class Training(NamedTuple):
    """The training rows, with the coded covariates and the times in the same order."""

    rows: Rows
    covariates: Array
    times: Array | None


def is_count(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 0


class Design:
    """Holds no rows: only names, categories, knots, means and rotations."""

    def __init__(self, specification: Specification) -> None:
        self.specification = specification
        self.time: TimeAxis | None = None
        self.levels: Levels | None = None
        self.subjects: Subjects | None = None
        #: A linear model's outcome is fitted as (y - centre) / unit.
        self.centre, self.unit = 0.0, 1.0

    def fit(self, X: Any, y: Any, sample_weight: Any) -> Rows:
        spec, frame = self.specification, Frame(X)
        self.schema = Schema(frame.names, frame.is_frame, spec.owner)
        time = frame.resolve(spec.time, "time") if spec.has_time else None
        subject = None if spec.subject is None else frame.resolve(spec.subject, "subject")
        varying = self._parse(frame, time, subject)
        self.sources = list(
            dict.fromkeys(
                [time] * spec.has_time + self.coding.sources + self.inflation_coding.sources
            )
        )
        used = self.sources + [subject] * (spec.subject is not None)
        frame, series, weights = complete_rows(frame, used, y, sample_weight)
        self.outcome_name = "y" if series.name is None else str(series.name)
        if spec.ordinal:
            self.levels, outcome = Levels.of(series, spec.levels)
        else:
            outcome = read_numbers(series)
        times = None
        if spec.has_time:
            self.time = self.coding.time = self.inflation_coding.time = TimeAxis.of(
                time, frame.column(time)
            )
            times = self.time.numbers(frame.column(time))
        covariates, inflation = self.coding.fit(frame), self.inflation_coding.fit(frame)
        self.fingerprint = self._fingerprint(outcome, covariates, times, weights)

        self.sampling_weights = weights is not None and bool(np.any(weights % 1))
        order = sizes = None
        if spec.subject is not None:
            self.subjects, order, sizes = Subjects.of(subject, frame.column(subject))
        covariates, inflation, outcome, times, weights = self._arrange(
            order, covariates, inflation, outcome, times, weights
        )
        self.n_rows = len(outcome) if weights is None else round(weights.sum())
        shares = (
            np.full(len(outcome), 1 / len(outcome)) if weights is None else weights / weights.sum()
        )
        self.covariate_means = covariates @ shares
        if self.levels is None:
            outcome = self._standardise(outcome, shares)
        else:
            self.level_counts = np.bincount(outcome, weights)
        self._build_effects(frame, varying, covariates, times, shares)
        rows = self._rows(
            self.location.fit(covariates, times, weights),
            self.by_level.fit(covariates, times, weights),
            self.inflation.fit(inflation, None, weights),
            times,
        )
        rows = replace(rows, outcome=outcome, weights=weights, sizes=sizes)
        if spec.n_random_effects:
            self._require_repeats(rows)
        return rows

    def _arrange(self, order: Array | None, *arrays: Any) -> list[Any]:
        """Group the rows by subject, and scale sampling weights (the last array) to mean one."""
        *others, weights = arrays
        if self.sampling_weights:
            weights = weights / weights.mean()
        return [
            a if a is None or order is None else a.take(order, axis=-1) for a in (*others, weights)
        ]

    def replay(self, X: Any, y: Any, sample_weight: Any) -> Training:
        """Read the training data again, and raise if they are not."""
        used = self.sources + ([] if self.subjects is None else [self.subjects.name])
        frame, series, weights = complete_rows(self.schema.read(X), used, y, sample_weight)
        outcome = read_numbers(series) if self.levels is None else self.levels.codes(series)
        covariates, times = self.coding.transform(frame), self.times(frame)
        if not self.fingerprint.same_data(self._fingerprint(outcome, covariates, times, weights)):
            raise ValueError(
                "X, y and sample_weight are not the data that the model was fitted on. Pass the "
                "same rows, in any order."
            )
        order = sizes = None
        if self.subjects is not None:
            _, order, sizes = Subjects.of(self.subjects.name, frame.column(self.subjects.name))
        if self.levels is None:
            outcome = (outcome - self.centre) / self.unit
        covariates, inflation, outcome, times, weights = self._arrange(
            order, covariates, self.inflation_coding.transform(frame), outcome, times, weights
        )
        rows = replace(
            self.rows_at(covariates, times, inflation),
            outcome=outcome,
            weights=weights,
            sizes=sizes,
        )
        return Training(rows, covariates, times)

    @property
    def ordinal(self) -> Levels:
        assert self.levels is not None
        return self.levels

    def _parse(self, frame: Frame, time: Hashable, subject: Hashable) -> list[Parsed]:
        """Set up the codings, and return the time-varying terms."""
        spec = self.specification
        reserved = {time: "time"} if spec.has_time else {}
        if spec.subject is not None:
            if subject in reserved:
                raise ValueError(
                    f"time and subject are both the column {time!r}; they must differ."
                )
            reserved[subject] = "subject"

        varying_terms, constant_terms = spec.time_varying, spec.constant
        if varying_terms is None and constant_terms is None:
            others = [name for name in frame.names if name not in reserved]
            varying_terms, constant_terms = (others, None) if spec.has_time else (None, others)
        varying = parse_covariates(varying_terms, frame, "time_varying", reserved)
        constant = parse_covariates(
            constant_terms, frame, "constant" if spec.has_time else "formula", reserved
        )
        if both := [term_label(t) for t in constant if set(t) in map(set, varying)]:
            raise ValueError(
                f"{listed(both)} is in both time_varying and constant. A time-varying effect "
                "includes its constant part: keep one."
            )
        self.coding = Coding(varying + constant)
        self.is_inflated = spec.inflation is not None and spec.inflation is not False
        terms = None if isinstance(spec.inflation, bool) else spec.inflation
        self.inflation_coding = Coding(
            parse_covariates(terms, frame, "zero_inflation", {subject: "subject"})
        )
        return varying

    def _fingerprint(
        self, outcome: Array, covariates: Array, times: Array | None, weights: Array | None
    ) -> Fingerprint:
        columns = {
            c.name: values for c, values in zip(self.coding.columns, covariates, strict=True)
        }
        if self.time is not None and times is not None:
            columns[str(self.time.name)] = times
        return Fingerprint.of(outcome, columns, weights, self.schema.is_frame)

    def _standardise(self, outcome: Array, shares: Array) -> Array:
        if outcome.min() == outcome.max():
            raise ValueError(
                f"The outcome {self.outcome_name!r} is always {outcome[0]:g}: there is nothing to "
                "model."
            )
        self.centre = float(outcome @ shares)
        outcome = outcome - self.centre
        self.unit = float(np.sqrt(outcome**2 @ shares))
        return np.divide(outcome, self.unit, out=outcome)

    def select(self, keys: Any, frame: Frame, role: str) -> list[int | None]:
        """The coded columns that some terms name; None stands for the intercept curve."""
        columns = list(enumerate(self.coding.columns))
        intercept: list[int | None] = [None] * self.specification.has_time
        if keys is True or (isinstance(keys, str) and keys == "all"):
            return intercept + [index for index, _ in columns]
        chosen: list[int | None] = []
        is_list = isinstance(keys, Iterable) and not isinstance(keys, str)
        for key in keys if is_list else [keys]:
            named = [index for index, c in columns if key in (c.name, term_label(c.term))]
            if named or (intercept and key == INTERCEPT):
                chosen += named or intercept
                continue
            for term in parse_terms([key] if is_list else key, frame, role):
                found = [index for index, c in columns if set(c.term) == set(term)] or [
                    index for index, c in columns
                    if len(term) == len(c.term) == 1 and term[0].is_column and c.term[0].columns == term[0].columns
                ]  # fmt: skip
                if not found:
                    raise ValueError(
                        f"{role} names {term_label(term)!r}, which is not a term of the model. Add "
                        f"it, or choose from {listed([c.name for _, c in columns], 12)}."
                    )
                chosen += found
        return chosen

    def _build_effects(
        self,
        frame: Frame,
        varying: list[Parsed],
        covariates: Array,
        times: Array | None,
        shares: Array,
    ) -> None:
        spec = self.specification
        effects = [Effect(column.name, index) for index, column in enumerate(self.coding.columns)]
        chosen = (
            []
            if spec.by_level is None or spec.by_level is False
            else self.select(spec.by_level, frame, spec.by_level_role)
        )
        if times is not None:
            varies = [
                index for index, column in enumerate(self.coding.columns) if column.term in varying
            ]
            splines = self._splines(frame, varies, times, shares)
            for index in varies:
                own, values = splines[index], covariates[index]
                # Centring keeps the columns apart. Where the intercept curve cannot absorb it,
                # it changes the model, and integer knots keep the literal one.
                free = own.learned or splines[None].learned or splines[None].spans(own)
                centre = (
                    values[0]
                    if values.min() == values.max()
                    else self.covariate_means[index] * free
                )
                effects[index] = Effect(effects[index].name, index, own, float(centre))
            effects.sort(key=lambda effect: effect.spline is None)
            effects.insert(0, Effect(INTERCEPT, None, splines[None]))
        self.effects = effects
        self.location = EffectDesign(effects * spec.has_location)
        self.by_level = self.by_level_design(chosen)
        self.inflation = EffectDesign(
            [Effect(c.name, i) for i, c in enumerate(self.inflation_coding.columns)]
        )
        n_cuts = 1 if self.levels is None else len(self.level_counts) - 1
        n_sets = 1 if spec.by_level_role == "trend" else n_cuts
        widths = [len(part.means) for part in (self.location, self.by_level, self.inflation)]
        check_size(len(shares), n_cuts + widths[0] + n_sets * widths[1] + widths[2])

    def by_level_design(self, chosen: list[int | None]) -> EffectDesign:
        """The design of the chosen effects' differences between levels."""
        effects = [effect for effect in self.effects if effect.covariate in chosen]
        if None not in chosen:
            effects = [
                effect if effect.is_learned else replace(effect, centre=0.0) for effect in effects
            ]
        return EffectDesign(effects)

    def _splines(
        self, frame: Frame, varies: list[int], times: Array, shares: Array
    ) -> dict[int | None, Spline]:
        assert self.time is not None
        spec, name = self.specification, self.time.name
        distinct = distinct_times(times, name)
        self.time_range, self.n_times = (float(distinct[0]), float(distinct[-1])), len(distinct)
        self.time_mean = float(times @ shares)
        self.time_spread = float(np.sqrt((times - self.time_mean) ** 2 @ shares))
        by_term = isinstance(spec.n_knots, Mapping)
        knots = dict.fromkeys([None, *varies], "auto" if by_term else spec.n_knots)
        for key, value in spec.n_knots.items() if by_term else ():
            for index in self.select([key], frame, "n_knots"):
                if index not in knots:
                    raise ValueError(
                        f"n_knots names {key!r}, whose effect is constant. Move it to "
                        "time_varying, or leave it out."
                    )
                knots[index] = value
        splines = {}
        for value in knots.values():
            if not is_count(value) and not (isinstance(value, str) and value == "auto"):
                raise ValueError(
                    'n_knots must be "auto", a whole number from 0, or a dict of those by term; '
                    f"got {value!r}."
                )
            if value not in splines:
                splines[value] = Spline.over(
                    distinct, None if value == "auto" else int(value), spec.degree, name
                )
        self.basis_means = {spline: spline.mean(times, shares) for spline in splines.values()}
        return {index: splines[value] for index, value in knots.items()}

    def _require_repeats(self, rows: Rows) -> None:
        """Refuse data from which the random effects' variance cannot be estimated."""
        assert self.subjects is not None
        name, block = self.subjects.name, rows.whole
        if self.sampling_weights:
            raise ValueError(
                "Fractional values of sample_weight are sampling weights, which a fit with random "
                "effects cannot use. Give whole numbers, or fit a marginal model "
                "(random_effects=None in a TVEM)."
            )
        cure = "Use subject=None" + ", or random_effects=None" * self.specification.has_time
        if self.n_rows == len(block.sizes):
            raise ValueError(
                f"Every subject in {name!r} has one row, so the variance between subjects cannot "
                f"be estimated. {cure}."
            )

        def varies_within(values: Array) -> bool:
            changes = values[1:] != values[:-1]
            changes[block.starts[1:] - 1] = False
            return bool(changes.any())

        if not varies_within(rows.y):
            raise ValueError(
                f"The outcome never changes within a subject of {name!r}, so the variance between "
                "subjects cannot be estimated. Keep one row a subject and use subject=None."
            )
        if len(rows.random) == 2 and (
            not varies_within(rows.random[1])
            or (self.levels is None and self.n_times == 2 and self.n_rows <= 2 * len(block.sizes))
        ):
            raise ValueError(
                f"Subjects in {name!r} are seen at too few times, so the variance of their slopes "
                'cannot be estimated. Use random_effects="intercept".'
            )

    def _rows(
        self, location: Array, by_level: Array, inflation: Array, times: Array | None
    ) -> Rows:
        n_rows = location.shape[1]
        random = np.ones((self.specification.n_random_effects, n_rows))
        if len(random) == 2 and times is not None:
            random[1] = (np.clip(times, *self.time_range) - self.time_mean) / self.time_spread
        if self.is_inflated:
            inflation = np.vstack([np.ones(n_rows), inflation])
        return Rows(location, by_level, inflation, random)

    def read(self, X: Any, with_subject: bool = False) -> Frame:
        subject = [self.subjects.name] if with_subject and self.subjects is not None else []
        return self.schema.read(X, self.sources + subject)

    def times(self, frame: Frame) -> Array | None:
        return None if self.time is None else self.time.numbers(frame.column(self.time.name))

    def transform(self, frame: Frame) -> Rows:
        """The rows of new data, in their own order."""
        return self.rows_at(
            self.coding.transform(frame), self.times(frame), self.inflation_coding.transform(frame)
        )

    def rows_at(
        self, covariates: Array, times: Array | None, inflation: Array | None = None
    ) -> Rows:
        """The rows for coded covariates. Zero inflation defaults to its covariates at zero."""
        if inflation is None:
            inflation = np.zeros((len(self.inflation.means), covariates.shape[1]))
        return self._rows(
            self.location.transform(covariates, times),
            self.by_level.transform(covariates, times),
            self.inflation.transform(inflation, None),
            times,
        )

    def rows_at_zero(self) -> Rows:
        """One row: every covariate at zero, averaged over the training times."""
        means = self.basis_means if self.time is not None else {}
        parts = (self.location, self.by_level, self.inflation)
        location, by_level, inflation = (part.average_at_zero(means)[:, None] for part in parts)
        return self._rows(location, by_level, inflation, None)
