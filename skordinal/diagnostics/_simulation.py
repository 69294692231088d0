"""P-values by parametric bootstrap, on the engine's arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from tqdm import tqdm

from .._engine.maximum_likelihood import maximum_likelihood
from .._engine.result import Fit
from .._engine.rows import Array, Rows
from .._engine.runtime import small_products
from .._estimators import checks
from .._inference.fitted import Fitted
from .._inference.patterns import design_columns, patterns
from .._inference.prediction import draw
from .._inference.stereotype import has_rival_maxima

#: Simulation stops once this many statistics reach the observed one (Besag and Clifford 1991).
ENOUGH = 20


class Simulator:
    """Draws outcomes from a fit, for its own rows (the first) and other designs of the same rows.

    Equal rows are drawn together as counts, so weighted and repeated rows give the same draws.
    """

    def __init__(self, fitted: Fitted, designs: Sequence[Rows]) -> None:
        own, self.fitted = designs[0], fitted
        subjects = np.zeros(len(own), dtype=int) if own.sizes is None else own.subjects
        index, pattern = patterns(np.vstack([subjects, *map(design_columns, designs)]))
        self.counts = np.bincount(pattern, own.counts).round().astype(int)
        if fitted.design.levels is None:
            index = index.repeat(self.counts)
        self.designs, self.subjects = [rows.take(index) for rows in designs], subjects[index]
        self.has_subjects = own.sizes is not None

    def draw(self, generator: np.random.Generator) -> list[Rows]:
        design = self.fitted.design
        for _ in range(200):
            drawn = draw(self.fitted, self.designs[0], self.subjects, generator)
            if design.levels is None:
                return self._rows(
                    np.arange(len(drawn)), (drawn - design.centre) / design.unit, None
                )
            counts = generator.multinomial(self.counts, (drawn / drawn.sum(axis=0)).T)
            # The data showed every level, so the simulations must too.
            if counts.any(axis=0).all():
                index, outcome = np.nonzero(counts)
                return self._rows(index, outcome, counts[index, outcome].astype(float))
        raise ValueError("Too many levels are rare for this test to be simulated. Merge levels.")

    def _rows(self, index: Array, outcome: Array, weights: Array | None) -> list[Rows]:
        drawn = [replace(r.take(index), outcome=outcome, weights=weights) for r in self.designs]
        if not self.has_subjects:
            return drawn
        sizes = np.bincount(self.subjects[index])
        order = np.argsort(sizes[self.subjects[index]], kind="stable")
        return [rows.take(order, np.sort(sizes)) for rows in drawn]


def refitter(model: Any, is_truth: bool) -> Callable[[Rows], Fit]:
    """The function that fits a model to simulated rows.

    Rows drawn from a well identified fit have their maximum near it, so one start there will do.
    """
    fitted = model._fitted
    options = replace(fitted.options, tol=1e-6)
    plain = fitted.design.levels is not None and not (fitted.is_mixed or fitted.design.is_inflated)
    if is_truth and plain and not has_rival_maxima(fitted):
        return lambda rows: maximum_likelihood(fitted.family, rows, options, [fitted.parameters])
    return lambda rows: model._solve(fitted.layout, rows, options)


def bootstrap_pvalue(
    observed: float,
    statistic: Callable[..., float],
    simulator: Simulator,
    n_resamples: int,
    random_state: Any,
) -> dict[str, Any]:
    """The fields of a `TestResult` that a bootstrap sets. A NaN counts against rejection."""
    checks.count("n_resamples", n_resamples, 1)
    generator, reached, n_draws = np.random.default_rng(random_state), 0, 0
    with (
        small_products(),
        tqdm(total=n_resamples, desc="Simulating", delay=3, leave=False, disable=None) as bar,
    ):
        while reached < ENOUGH and n_draws < n_resamples:
            reached += not statistic(*simulator.draw(generator)) < observed - 1e-5
            n_draws += 1
            bar.update()
    pvalue = reached / n_draws if reached == ENOUGH else (reached + 1) / (n_draws + 1)
    return {"pvalue": pvalue, "method": "parametric bootstrap", "n_resamples": n_draws}
