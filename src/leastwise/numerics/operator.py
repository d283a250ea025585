"""A wide or sparse least-squares problem, solved through products with the matrix itself.

It takes the place of a `System` where the Gram matrix would be too large to hold.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from leastwise.csr import run_of, with_values
from leastwise.numerics.arrays import EPSILON, Array, Sparse
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.system import Columns

_SHARED_ENTRIES = 500_000


@dataclass(frozen=True)
class Operator:
    """The problem min |b - A coef|^2, with A = sqrt(W) (X - centre) and b = sqrt(W) (y - centre).

    A is never formed. The centre is the weighted mean of each column, or zero without an intercept.
    `x` is rows by terms, dense or CSC, and already has `shift` subtracted, so the centre that
    remains is small. Without an intercept the shift is zero.
    """

    x: Any
    y: Array
    weights: Array
    shift: Array
    intercept: bool
    offset: Array | float = 0.0  # of each row's linear predictor, for a caller with a link
    threads: Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]] = map  # as `map`

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.x, np.ndarray)

    @cached_property
    def sqrt_weights(self) -> Array:
        return np.asarray(np.sqrt(self.weights))

    @cached_property
    def columns(self) -> Columns:
        """The weighted mean and spread of each term, and of y."""
        weight = float(self.weights.sum())
        y = self.y - self.shift[-1]
        offset = np.append(self.x.T @ self.weights, y @ self.weights) / weight
        if self.is_sparse:
            squares = with_values(self.x, self.x.data**2).T @ self.weights
        else:
            squares = np.einsum("ij,ij,i->j", self.x, self.x, self.weights)
        squares = np.append(squares, y**2 @ self.weights) / weight
        variance = squares - offset**2
        spread = np.sqrt(np.where(variance > len(y) * EPSILON * squares, variance, 0.0))
        through = Doubled(offset if self.intercept else -self.shift)
        mean = offset + self.shift
        return Columns(len(y), weight, self.intercept, self.shift, through, mean, spread)

    @property
    def centre(self) -> Array:
        return np.asarray(self.columns.offset.hi[:-1])

    @cached_property
    def squares(self) -> Array:
        """The diagonal of A'A."""
        columns = self.columns
        size = columns.spread if self.intercept else columns.magnitude
        return np.asarray(columns.weight * size[:-1] ** 2)

    @cached_property
    def target(self) -> Array:
        """The right-hand side b."""
        return np.asarray(
            self.sqrt_weights * (self.y - self.shift[-1] - self.columns.offset.hi[-1])
        )

    @cached_property
    def _transposed(self) -> Any:
        return self.x.T

    @cached_property
    def _halves(self) -> list[tuple[slice, Sparse, Sparse]]:
        """The terms, X' and X of each half of a large sparse matrix, which two threads share."""
        if not self.is_sparse or self.x.nnz < _SHARED_ENTRIES:
            return []
        middle = int(np.searchsorted(self.x.indptr, self.x.nnz // 2))
        runs = slice(0, middle), slice(middle, self.x.shape[1])
        halves = [run_of(self._transposed, run.start, run.stop) for run in runs]
        return [(run, half, half.T) for run, half in zip(runs, halves, strict=True)]

    def times(self, coef: Array) -> Array:
        """The product A @ coef."""
        if self._halves:
            product, other = self.threads(lambda half: half[2] @ coef[half[0]], self._halves)
            product += other
        else:
            product = self.x @ coef
        product -= self.centre @ coef
        product *= self.sqrt_weights
        return np.asarray(product)

    def transposed_times(self, values: Array) -> Array:
        """The product A' @ values."""
        weighted = self.sqrt_weights * values
        if self._halves:
            product = np.concatenate([*self.threads(lambda half: half[1] @ weighted, self._halves)])
        else:
            product = self._transposed @ weighted
        product -= self.centre * weighted.sum()
        return np.asarray(product)

    def explained(self, coef: Array) -> float:
        """The explained sum of squares, |A coef|^2."""
        return float(np.sum(self.times(coef) ** 2))

    @cached_property
    def xty(self) -> Array:
        """The product A'b."""
        return self.transposed_times(self.target)

    def gram(self, terms: Array) -> Array:
        """The Gram matrix A'A of a few terms."""
        if not self.is_sparse:
            block = self.dense_block(terms)
            return np.asarray(block.T @ block)
        block = self.x[:, terms].multiply(self.sqrt_weights[:, None]).tocsc()
        centre = self.centre[terms]
        cross = np.outer(block.T @ self.sqrt_weights, centre)
        square = (block.T @ block).toarray()
        return np.asarray(square - cross - cross.T + self.columns.weight * np.outer(centre, centre))

    def dense_block(self, terms: Array | slice) -> Array:
        """Some columns of A, for a dense `x`."""
        return np.asarray((self.x[:, terms] - self.centre[terms]) * self.sqrt_weights[:, None])

    def kernel(self, factor: Array) -> Array:
        """The kernel matrix (A F)(A F)' for F = diag(factor), which is rows by rows."""
        if self.is_sparse:
            scaled = self.x.multiply(factor[None, :]).tocsr()
            centre = self.centre * factor
            cross = scaled @ centre
            kernel = (scaled @ scaled.T).toarray() - cross[:, None] - cross + centre @ centre
            return np.asarray(kernel * np.outer(self.sqrt_weights, self.sqrt_weights))
        kernel = np.zeros((len(self.y),) * 2)
        for start in range(0, len(factor), 2048):
            terms = slice(start, start + 2048)
            block = self.dense_block(terms) * factor[terms]
            kernel += block @ block.T
        return np.asarray(kernel)
