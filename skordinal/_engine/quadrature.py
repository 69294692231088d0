"""Integrates any family over one or two random effects, by adaptive Gauss-Hermite quadrature."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from .families import Cells
from .families.base import over_nodes
from .likelihood import BLOCK_ROWS, Likelihood, add_up
from .newton import Evaluation
from .random_effects import Posterior, Structure, cholesky, inverse, multiply, product_rule
from .rows import Array, Block, Gram, pooled_gram, symmetric, weigh
from .runtime import Result, map_blocks

#: Row x node cells worked on at once. Memory does not depend on the number of nodes.
BLOCK_CELLS = 120_000
#: Past this many points a dimension, an even grid replaces Gauss-Hermite's.
HERMITE_POINTS = 62
#: The most points a dimension on which a stored posterior rests, for one and two effects.
STORED_POINTS = {1: 31, 2: 11}


class Quadrature:
    """The marginal likelihood. Its parameters are the family's, then the structure's."""

    def __init__(self, likelihood: Likelihood, structure: Structure) -> None:
        self.likelihood, self.structure, self.rows = likelihood, structure, likelihood.rows
        self.random = slice(likelihood.family.n_parameters, None)
        n_effects, n_subjects = structure.n_effects, len(self.rows.whole.sizes)
        # A normal approximation to each subject's likelihood of its effects a,
        # exp(pull'a - a'precision a / 2), which predicts the mode at the next parameters.
        self._precision = np.zeros((n_effects, n_effects, n_subjects))
        self._pull = np.zeros((n_effects, n_subjects))
        self._mode, self._root = np.zeros_like(self._pull), np.zeros_like(self._precision)
        self._centred_at = np.empty(0)
        self._blocks: dict[int, list[Block]] = {}
        self._scores = np.empty((n_subjects, self.random.start + structure.n_parameters))

    def _map_blocks(self, function: Callable[[Block], Result], n_nodes: int) -> list[Result]:
        if n_nodes not in self._blocks:
            n_rows = 2 * BLOCK_ROWS if n_nodes == 1 else BLOCK_CELLS // n_nodes
            self._blocks[n_nodes] = self.rows.blocks(n_rows)
        return map_blocks(function, self._blocks[n_nodes], self.likelihood.n_jobs)

    def centre(self, parameters: Array, precision: float = 0.05) -> None:
        """Find each subject's mode, to within ``precision`` posterior standard deviations."""
        if precision < 0.05 or not np.array_equal(parameters, self._centred_at):
            self._map_blocks(partial(self._centre_block, parameters, precision), 1)
            self._centred_at = parameters.copy()

    def _centre_block(self, parameters: Array, precision: float, block: Block) -> None:
        """Newton steps for all subjects at once; a step that turns back is at most halved."""
        factor = self.structure.factor(parameters[self.random])
        at, design = self.likelihood.at(parameters, block.rows), self.rows.random[:, block.rows]
        products, n = design[:, None] * design, len(factor)
        sandwich, identity = np.kron(factor, factor).T, np.eye(n)[:, :, None]
        bend, pull = self._precision[..., block.subjects], self._pull[:, block.subjects]

        def spread(bend: Array) -> Array:
            return inverse(identity + (sandwich @ bend.reshape(n * n, -1)).reshape(bend.shape))[0]

        mode = multiply(spread(bend), factor.T @ pull)
        previous, reach = np.zeros_like(mode), np.full(mode.shape[1], 2.0)
        for _ in range(100):
            effects = factor @ mode
            cells = at((block.expand(effects) * design).sum(axis=0, keepdims=True))
            slope = block.sum(cells.slope * design)
            bend = block.sum(cells.curvature * products)
            if cells.curvature.min() < 0:
                bend = _not_negative(bend, block.sum(np.maximum(cells.curvature, 0) * products))
            covariance, gradient = spread(bend), factor.T @ slope - mode
            step = multiply(covariance, gradient)
            if not (step * gradient).sum(axis=0).max() > precision**2:
                break
            reach *= np.where((step * previous).sum(axis=0) < 0, 0.5, 1.5)
            length = np.abs(factor @ step).sum(axis=0) + 1e-300
            reach = np.minimum(reach, length)
            previous = step * (reach / length)
            mode = mode + previous
        if np.isfinite(step.sum()):
            self._precision[..., block.subjects] = bend
            self._pull[:, block.subjects] = slope + multiply(bend, effects)
        self._mode[:, block.subjects] = mode + step
        self._root[..., block.subjects] = cholesky(covariance)

    def _integrate(
        self, parameters: Array, n_points: int, block: Block
    ) -> tuple[Array, Array, Cells, Array]:
        """Return each subject's log-likelihood, and the posterior, cells and u at its nodes.

        Shapes: (subjects,), (nodes, subjects), cells, and (effects, nodes, subjects).
        """
        mode, root = self._mode[:, block.subjects], self._root[..., block.subjects]
        nodes, log_weights, root = _rule(n_points, root)
        basis = np.vstack([np.ones(nodes.shape[1]), nodes]).T
        placement = np.concatenate([mode[:, None], root], axis=1)
        loadings = (
            self.structure.factor(parameters[self.random]).T @ self.rows.random[:, block.rows]
        )
        shift = basis @ (loadings[:, None] * block.expand(placement)).sum(axis=0)
        cells, standard = self.likelihood.at(parameters, block.rows)(shift), basis @ placement
        joint = block.sum(cells.log_probability) - (standard**2).sum(axis=0) / 2
        joint += log_weights[:, None]
        top = joint.max(axis=0)
        joint -= top
        posterior = np.exp(joint, out=joint)
        mass = posterior.sum(axis=0)
        posterior /= mass
        values = top + np.log(mass * root.diagonal().prod(axis=1))
        return values, posterior, cells, standard

    def _derivatives(
        self, parameters: Array, n_points: int, block: Block, gram: Gram
    ) -> tuple[Array, Array, Array, Array]:
        """Return the pieces of Louis's identity for each subject.

        They are its log-likelihood; its score, E[s]; E[-Hessian], summed by ``gram``; and its
        scores at the nodes times the root of the posterior, (subjects, nodes, parameters).
        The information is E[-Hessian] - E[s s'] + E[s] E[s]'.
        """
        values, posterior, cells, standard = self._integrate(parameters, n_points, block)
        design, (effect, source) = self.rows.random[:, block.rows], self.structure.entries
        # The shift is z'Lu, so its derivative by L[effect, source] is z[effect] u[source].
        by_factor = block.sum(cells.slope * design[:, None])[effect] * standard[source]
        scores = np.concatenate([cells.scores(block.total), by_factor.T], axis=-1)
        root = np.sqrt(posterior.T)
        scores *= root[:, :, None]
        mean = (root[:, None] @ scores)[:, 0]

        weights, at_rows = weigh(block.expand(posterior), block.weights), block.expand(standard)
        moments = weights * at_rows
        cross = [cells.shift_information(moment, design, gram) for moment in moments]
        bends = np.stack([over_nodes(moment * cells.curvature, at_rows) for moment in moments])
        entries = list(zip(effect, source, strict=True))
        own = [gram(design[effect] * bends[source, s], design[[e]]) for e, s in entries]
        expected = symmetric([
            [
                cells.information(weights, gram),
                np.stack([cross[s][..., e] for e, s in entries], axis=-1),
            ],
            [np.concatenate(own, axis=-1)],
        ])  # fmt: skip
        return values, mean, expected, scores

    def _evaluate_block(self, parameters: Array, n_points: int, block: Block) -> Evaluation:
        values, mean, expected, scores = self._derivatives(parameters, n_points, block, pooled_gram)
        self._scores[block.subjects] = mean
        flat = scores.reshape(-1, len(parameters))
        return Evaluation(
            values.sum(), mean.sum(axis=0), expected - np.dot(flat.T, flat) + np.dot(mean.T, mean)
        )

    def evaluate(self, parameters: Array, n_points: int) -> Evaluation:
        self.centre(parameters)
        function = partial(self._evaluate_block, parameters, n_points)
        return add_up(self._map_blocks(function, n_points**self.structure.n_effects))

    def _collect(self, parameters: Array, n_points: int, piece: int) -> Array:
        """Join one result of `_integrate` over all subjects."""
        self.centre(parameters)
        n_nodes = n_points**self.structure.n_effects
        integrate: Callable[[Block], tuple] = partial(self._integrate, parameters, n_points)
        parts = self._map_blocks(lambda block: integrate(block)[piece], n_nodes)
        return np.concatenate(parts, axis=-1)

    def subject_values(self, parameters: Array, n_points: int) -> Array:
        """Each subject's log-likelihood."""
        return self._collect(parameters, n_points, 0)

    def posterior(self, parameters: Array, n_points: int) -> Posterior:
        self.centre(parameters, 1e-4)
        n_points = int(np.clip(n_points, 7, STORED_POINTS[self.structure.n_effects]))
        factor = self.structure.factor(parameters[self.random])
        root = np.einsum("rt,tus->rus", factor, self._root)
        return Posterior(
            factor @ self._mode, root, n_points, self._collect(parameters, n_points, 1)
        )

    def cluster_scores(self) -> Array:
        """Each subject's score at the last evaluation."""
        return self._scores

    @np.errstate(all="ignore")
    def subject_information(self, parameters: Array, n_points: int, chosen: Array) -> Array:
        """The information in each chosen subject: shape (chosen, parameters, parameters)."""
        self.centre(parameters)
        rows = self.rows.take_subjects(chosen)
        part = Quadrature(Likelihood(self.likelihood.family, rows), self.structure)
        part._mode, part._root = self._mode[:, chosen], self._root[..., chosen]
        stacks = []
        for block in rows.blocks(BLOCK_CELLS // n_points**self.structure.n_effects):
            _, mean, expected, scores = part._derivatives(parameters, n_points, block, block.gram)
            stacks.append(
                expected - scores.swapaxes(1, 2) @ scores + mean[:, None] * mean[..., None]
            )
        return np.concatenate(stacks)


def _rule(n_points: int, root: Array) -> tuple[Array, Array, Array]:
    """Nodes, their log weights, and the matrices that spread them about each subject's mode.

    Only a large variance needs many points: a subject who always gives the lowest level then
    has a posterior with a cliff. An even grid resolves that with far fewer than Gauss-Hermite.
    """
    n_effects = len(root)
    if n_points <= HERMITE_POINTS:
        nodes, log_weights = product_rule(n_points, n_effects)
        return nodes, log_weights + (nodes**2).sum(axis=0) / 2, root
    nodes = np.indices((n_points,) * n_effects).reshape(n_effects, -1) - (n_points - 1) / 2
    # More points give finer steps and a longer reach, but never beyond the prior's.
    steps = np.minimum(4 / np.sqrt(n_points), 10 / n_points / np.linalg.norm(root, axis=0))
    return nodes, np.full(n_points**n_effects, -n_effects * np.log(2 * np.pi) / 2), root * steps


def _not_negative(bend: Array, fallback: Array) -> Array:
    """Keep each subject's curvature where it is positive definite, else take the fallback."""
    positive = (bend[0, 0] > 0) & (
        (len(bend) == 1) | (bend[0, 0] * bend[-1, -1] > bend[0, -1] ** 2)
    )
    return np.where(positive, bend, fallback)
