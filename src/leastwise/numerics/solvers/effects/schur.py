"""The solution of D'WD x = b, where D has a dummy for each level of each absorbed effect.

It needs only the cells, the distinct combinations of levels, with their weights. The block of the
largest effect is diagonal, so that effect is eliminated exactly. For the other effects this leaves
the Schur complement

    S = E - B' N^-1 B

where N has the largest effect's weights on its diagonal, B is its cross-table with the other
effects, and E is their cross-table with each other. Conjugate gradients solve that in a few steps
if the levels are well linked, without forming S. Otherwise S is formed, for `Elimination`.
"""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from leastwise.numerics.arrays import Array, Sparse, spans_of
from leastwise.numerics.core.sparse import SparseSquare
from leastwise.numerics.solvers.effects.elimination import Elimination, conjugate_gradients, dots

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

_QUICK_STEPS = 60  # of conjugate gradients, before elimination takes over
_MOST_STEPS = 3000  # of conjugate gradients, where S is too large to form
_MOST_ENTRIES = 100_000_000  # S is formed only if it has no more entries than this
_SHARED_CELLS = 200_000  # from this many cells, threads share each product
_SHARES = 2  # the number of pieces into which such a product is cut


class Solved(NamedTuple):
    """A solution x of D'WD x = b. `values` is levels by right-hand sides."""

    values: Array
    explained: Array  # 2 b'x - x'D'WDx: the fall in Z'WZ from subtracting D x, for b = D'WZ
    converged: bool
    hard: bool  # whether elimination was needed, as it then will be at other weights


def cross_table(left: Array, right: Array, weights: Array, shape: tuple[int, int]) -> Any:
    """The weight of each pair of levels: dense if most pairs occur, and otherwise CSR."""
    from scipy import sparse

    table = sparse.coo_array((weights, (left, right)), shape)
    return table.tocsr() if shape[0] * shape[1] > 2 * len(weights) else table.toarray()


class Schur:
    """The equations D'WD x = b for one set of weights, with the largest effect eliminated.

    `cells` is effects by cells, and holds each cell's level of each effect, counted from 0.
    `weights` has each cell's total weight, and `sizes` each effect's number of levels. `threads` is
    a `map` that may run in parallel.
    """

    def __init__(self, cells: Array, weights: Array, sizes: list[int], threads: Map) -> None:
        big = int(np.argmax(sizes))
        rest = [at for at in range(len(sizes)) if at != big]

        def table(pair: tuple[int, int]) -> Any:
            return cross_table(
                cells[pair[0]], cells[pair[1]], weights, (sizes[pair[0]], sizes[pair[1]])
            )

        start = sum(sizes[:big])
        self._big = slice(start, start + sizes[big])
        self._spans = spans_of(sizes[r] for r in rest)
        pairs = [(a, b) for a in range(len(rest)) for b in range(a)]
        wanted = [(big, at) for at in rest] + [(rest[a], rest[b]) for a, b in pairs]
        tables = list(threads(table, wanted))
        self._e = dict(zip(pairs, tables[len(rest) :], strict=True))
        self._b = tables[: len(rest)]
        self._weights = np.concatenate([np.zeros(0), *(b.sum(axis=0) for b in self._b)])
        big_weights = (
            self._b[0].sum(axis=1) if rest else np.bincount(cells[big], weights, sizes[big])
        )
        self._inverse = _reciprocal(big_weights)[:, None]
        count = _SHARES if len(weights) >= _SHARED_CELLS else 1
        ends = (sizes[big] * share // count for share in range(count + 1))
        self._shares = [slice(*each) for each in pairwise(ends)]
        self._threads = threads

    def solve(self, target: Array, goal: Array, gain: float = 0.0, hard: bool = False) -> Solved:
        """A solution for each column b of `target`, which is levels by right-hand sides.

        A column is done once its squared residual is within `goal`, or within `gain` times its
        value at the start. If `hard`, elimination is used without first trying conjugate gradients.
        """
        means = target[self._big] * self._inverse
        x = residual = np.delete(target, self._big, axis=0)
        converged = True
        if self._b:
            reduced = x - np.vstack([b.T @ means for b in self._b])
            goal = np.maximum(goal, gain * self._size(reduced))
            x, residual, hard = self._solve_rest(reduced, goal, hard)
            converged = bool(np.all(self._size(residual) <= 100 * goal))
            spread = self._spread(x)
            spread *= self._inverse
            means -= spread
        values = self._stacked(x, means)
        explained = target.T @ values + x.T @ residual
        return Solved(values, (explained + explained.T) / 2, converged, hard)

    def unseen_part(self, hard: bool) -> Array:
        """A random vector x of level values with D x = 0, or zeros if the solver fails.

        It is a random draw less the least-squares fit of that draw.
        """
        drawn = np.random.default_rng(0).normal(size=(len(self._weights), 1))
        goal = np.array([1e-20 * self._weights.sum()])
        fit, residual, _ = self._solve_rest(self._product(drawn), goal, hard)
        x = (drawn - fit) * (self._size(residual) <= 100 * goal)
        return self._stacked(x, -self._spread(x) * self._inverse)[:, 0]

    def _stacked(self, rest: Array, largest: Array) -> Array:
        """The values of the largest effect and of the others, in the order of the effects."""
        return np.concatenate([rest[: self._big.start], largest, rest[self._big.start :]])

    def _solve_rest(self, target: Array, goal: Array, hard: bool) -> tuple[Array, Array, bool]:
        """A solution of S x = target, its residual, and the new value of `hard`."""
        patient = self._entries() > _MOST_ENTRIES
        inverse = _reciprocal(self._weights)
        if patient:
            steps = _MOST_STEPS
        elif hard:
            steps = 0
        else:
            steps = _QUICK_STEPS
        x, residual = conjugate_gradients(self._product, inverse, target, goal, steps, patient)
        for _ in range(0 if patient else 3):
            if not (left := self._size(residual) > goal).any():
                break
            hard = True  # a small residual then hides a larger error, so the goal is tightened
            x += self._elimination.solve(residual * left, goal / 1e3)
            residual = target - self._product(x)
        return x, residual, hard

    def _size(self, residual: Array) -> Array:
        """The squared length of each residual, with each level divided by its weight."""
        return dots(residual, residual * _reciprocal(self._weights)[:, None])

    def _spread(self, x: Array) -> Array:
        """The product B x."""
        first, *others = (b @ x[span] for b, span in zip(self._b, self._spans, strict=True))
        for other in others:
            first += other
        return np.asarray(first)

    def _product(self, x: Array) -> Array:
        """The product S x."""
        result = x * self._weights[:, None]
        for (a, b), table in self._e.items():
            result[self._spans[a]] += table @ x[self._spans[b]]
            result[self._spans[b]] += table.T @ x[self._spans[a]]
        for share in self._threads(partial(self._linked.product, x), self._shares):
            result -= share
        return np.asarray(result)

    @cached_property
    def _linked(self) -> SparseSquare:
        return SparseSquare([_as_csr(b) for b in self._b], self._inverse[:, 0])

    def _entries(self) -> float:
        """An estimate from above of the number of nonzero entries in S."""
        counts = (b.shape[1] if isinstance(b, np.ndarray) else np.diff(b.indptr) for b in self._b)
        sparse_counts = sum((each for each in counts if np.ndim(each)), np.zeros(1))
        return min(float(np.square(sparse_counts).sum()), float(len(self._weights)) ** 2)

    @cached_property
    def _elimination(self) -> Elimination:
        """The partial factorisation of S, which is formed here."""
        from scipy import sparse

        count = len(self._b)
        blocks: list[list[Sparse]] = [[None] * count for _ in range(count)]
        for a, left in enumerate(self._b):
            scaled = (left * self._inverse).T
            for b in range(a + 1):
                e_block = (
                    self._e[a, b] if b < a else sparse.diags_array(self._weights[self._spans[a]])
                )
                block = sparse.csr_array(e_block) - sparse.csr_array(scaled @ self._b[b])
                blocks[b][a] = block.T
                blocks[a][b] = block
        return Elimination(sparse.block_array(blocks, format="csr"), self._weights)


def _as_csr(table: Any) -> Sparse:
    """A table as CSR. A dense one keeps its zeros, since SciPy's search for them is slow."""
    if not isinstance(table, np.ndarray):
        return table
    from scipy import sparse

    rows, width = table.shape
    columns = np.tile(np.arange(width, dtype=np.int32), rows)
    starts = np.arange(rows + 1, dtype=np.int32 if table.size < 1 << 31 else np.int64) * width
    return sparse.csr_array((table.ravel(), columns, starts), table.shape)


def _reciprocal(weights: Array) -> Array:
    return np.asarray(1 / np.where(weights > 0, weights, np.inf))
