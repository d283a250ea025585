"""Predictions and their slopes, summed over rows with their gradients, for the delta method.

A prediction is g(eta), where g undoes the link and any transform of the target. Its gradient in
the coefficients is g' x. A slope is g' (dx/dv) @ coef, so its gradient is g' dx/dv + g'' x times
(dx/dv) @ coef.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from leastwise.design.derivatives import derivative
from leastwise.design.design import undoing
from leastwise.design.expression import PREDICTOR, of_predictor
from leastwise.numerics.arrays import Array, row_lengths
from leastwise.numerics.matrix import Matrix
from leastwise.questions.contribution import Contribution
from leastwise.questions.wald import Coefficients
from leastwise.results.record import Fit
from leastwise.tables.table import Block


@dataclass(frozen=True)
class Total:
    """A sum over rows. It has an entry for each class, or just one."""

    value: Array
    gradient: Array  # over each equation's [anchor, coef]; empty where there are no errors
    # Not zero if it rests on a term that was left out, and on one without a standard error.
    doubts: Array

    def __add__(self, other: Total) -> Total:
        return Total(
            self.value + other.value, self.gradient + other.gradient, self.doubts + other.doubts
        )

    def __sub__(self, other: Total) -> Total:
        return self + Total(-other.value, -other.gradient, -other.doubts)

    def mean(self, fit: Fit, rows: int) -> tuple[Array, Array]:
        """The average, and its standard error or NaN."""
        root = fit.predictor.vcov_root
        errors = self.value * np.nan if root is None else row_lengths(self.gradient @ root)
        return self.value / rows, errors / rows


class Response:
    """How a fit's predictions follow from its terms, with a column for each equation."""

    def __init__(self, known: Coefficients) -> None:
        self.fit = fit = known.fit
        predictor, width = fit.estimate.predictor, len(fit.design.names)
        self.anchor, self.limits = np.atleast_1d(predictor.anchor), predictor.limits
        self.coef = predictor.coef.reshape(width, len(self.anchor))
        free = np.isin(np.arange(width), self.limits.trends if self.limits else ())[:, None]
        own = np.s_[int(fit.design.intercept) : width + fit.design.intercept]
        marks = np.sqrt(np.arange(2.0, width + 2))  # unequal, so that two doubts cannot cancel
        doubts = (mask[own] * marks for mask in (known.left_out, known.loose))
        # Side by side, so that one product gives what limits hold, what they do not, and doubts.
        self.weights = np.column_stack([self.coef * ~free, self.coef * free, *doubts])
        self._undoing = [undoing(fit.design.target)]
        for _ in range(2):
            self._undoing.append(derivative(self._undoing[-1], PREDICTOR.name))

    def split(self, product: Array, offset: Array | None) -> tuple[Array, Array, Array]:
        """Of a product with `weights`: eta that limits hold, the rest of it, and the doubts."""
        held, free, doubts = np.split(product, [len(self.anchor), 2 * len(self.anchor)], axis=1)
        return held, free if offset is None else free + offset[:, None], doubts.sum(axis=0)

    def limited(self, eta: Array) -> Array:
        """Within the model's limits, if it has any."""
        return eta if self.limits is None else np.clip(eta, self.limits.low, self.limits.high)

    def at(self, eta: Array, along: Array) -> tuple[Array, Array, Array]:
        """The predictions, and their `Link.jacobians` through any transform of the target."""
        link = self.fit.family.link
        mean, (first, second) = link.mean(eta), link.jacobians(eta, along)
        if self._undoing[0] == PREDICTOR:
            return mean, first, second
        value, slope, bend = (
            np.broadcast_to(of_predictor(node, mean[:, 0]), len(eta)).reshape(-1, 1, 1)
            for node in self._undoing
        )
        return value[:, 0], slope * first, slope * second + bend * first**2 * along[:, :, None]


class Rows:
    """Rows that the model can score, ready to have one column varied."""

    def __init__(self, response: Response, block: Block, x: Matrix) -> None:
        self.response, self.block, self.x = response, block, x
        product = x.dot(response.weights, response.fit.predictor.shift)
        held, self._free, _ = response.split(product, x.offset)
        self._held = held + response.anchor

    def predictions(self, part: Contribution, settings: Iterable[Block]) -> list[Total]:
        """The total prediction with each of these blocks in place of the rows' own."""
        response, before = self.response, part.matrix(self.block)
        held, free, _ = response.split(part.dot(before, response.weights), before.offset)
        others, totals = (self._held - held, self._free - free), []
        for after in map(part.matrix, settings):
            held, free, doubts = response.split(part.dot(after, response.weights), after.offset)
            eta = response.limited(others[0] + held) + others[1] + free
            mean, first, _ = response.at(eta, 0 * eta)
            gradient = self._gradient(first, part, [(after, first), (before, -first)])
            totals.append(Total(mean.sum(axis=0), gradient, doubts))
        return totals

    def slope(self, derivatives: Contribution) -> Total:
        """The total slope, from the derivatives of the terms."""
        response, x = self.response, derivatives.matrix(self.block)
        held, free, doubts = response.split(derivatives.dot(x, response.weights), x.offset)
        limited = response.limited(self._held)
        along = held * (limited == self._held) + free
        _, first, second = response.at(limited + self._free, along)
        gradient = self._gradient(second, derivatives, [(x, first)])
        return Total(np.einsum("ikj,ij->k", first, along), gradient, doubts)

    def _gradient(
        self, of_row: Array, part: Contribution, of_part: list[tuple[Matrix, Array]]
    ) -> Array:
        """The sum of `of_row` times each row's [1, x - shift], and of the part's matrices likewise.

        Absorbed effects have no errors, and move to keep the fitted values as the coefficients
        do. So with them, the rows' own values count as known.
        """
        fit, (_, means, equations) = self.response.fit, of_row.shape
        if fit.predictor.vcov_root is None:
            return np.zeros((means, 0))
        gradient = np.zeros((means, equations, 1 + self.x.width))
        for k, j in np.ndindex(means, equations):
            if fit.design.effects is None:
                gradient[k, j] = self.x.sums_with(of_row[:, k, j], fit.predictor.shift)
            for x, values in of_part:
                gradient[k, j, 1:] += part.sums(x, values[:, k, j], self.x.width)
        return gradient.reshape(means, -1)
