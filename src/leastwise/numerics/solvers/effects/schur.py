"""Solves D'WD x = b, where D has a dummy for each level of each effect.

It needs only the cells, the distinct combinations of levels, with their weights. The block of the
largest effect is diagonal, so that effect is eliminated exactly. For the rest this leaves

    S = E - B' N^-1 B

with N the largest effect's weights, B its cross-table with the rest, and E theirs with each other.
Conjugate gradients solve that in a few steps if the levels are well linked, without forming S.
"""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from leastwise.numerics.arrays import Array, Sparse
from leastwise.numerics.solvers.effects.elimination import Elimination, conjugate_gradients, dots

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

_QUICK_STEPS, _MOST_STEPS = 60, 3000
_MOST_ENTRIES = 100_000_000  # of S, for it to be formed
_SHARED_CELLS, _SHARES = 200_000, 2  # from this many cells, threads share each product


class Solved(NamedTuple):
    """A column of values for each right-hand side."""

    values: Array
    explained: Array  # 2 b'x - x'D'WDx: what taking D x off the columns takes off their products
    converged: bool
    hard: bool  # whether it took elimination, as it then will at other weights


def cross_table(left: Array, right: Array, weights: Array, shape: tuple[int, int]) -> Any:
    """The weight of each pair of levels: dense if most pairs occur, and otherwise CSR."""
    from scipy import sparse

    table = sparse.coo_array((weights, (left, right)), shape)
    return table.tocsr() if shape[0] * shape[1] > 2 * len(weights) else table.toarray()


class Schur:
    """`cells` has a row for each effect, which holds each cell's level of it, counted from 0."""

    def __init__(self, cells: Array, weights: Array, sizes: list[int], threads: Map) -> None:
        big = int(np.argmax(sizes))
        rest = [at for at in range(len(sizes)) if at != big]

        def table(pair: tuple[int, int]) -> Any:
            return cross_table(
                cells[pair[0]], cells[pair[1]], weights, (sizes[pair[0]], sizes[pair[1]])
            )

        self._big = slice(start := sum(sizes[:big]), start + sizes[big])
        self._spans = [slice(*ends) for ends in pairwise([0, *accumulate(sizes[r] for r in rest)])]
        pairs = [(a, b) for a in range(len(rest)) for b in range(a)]
        wanted = [(big, at) for at in rest] + [(rest[a], rest[b]) for a, b in pairs]
        tables = list(threads(table, wanted))
        self._e = dict(zip(pairs, tables[len(rest) :], strict=True))
        self._b = tables[: len(rest)]
        self._weights = np.concatenate([np.zeros(0), *(b.sum(axis=0) for b in self._b)])
        own = self._b[0].sum(axis=1) if rest else np.bincount(cells[big], weights, sizes[big])
        self._inverse = _reciprocal(own)[:, None]
        count = _SHARES if len(weights) >= _SHARED_CELLS else 1
        runs = (slice(*ends) for ends in pairwise(np.linspace(0, sizes[big], count + 1, dtype=int)))
        self._shares = [([_rows(b, run) for b in self._b], self._inverse[run]) for run in runs]
        self._threads = threads

    def solve(self, target: Array, goal: Array, gain: float = 0.0, hard: bool = False) -> Solved:
        """Until each column's squared residual is within `goal`, or `gain` times its first."""
        means = target[self._big] * self._inverse
        x = residual = np.delete(target, self._big, axis=0)
        converged = True
        if self._b:
            reduced = x - np.vstack([b.T @ means for b in self._b])
            goal = np.maximum(goal, gain * self._size(reduced))
            x, residual, hard = self._solve_rest(reduced, goal, hard)
            converged = bool(np.all(self._size(residual) <= 100 * goal))
            means -= self._spread(self._b, x) * self._inverse
        values = self._stacked(x, means)
        explained = target.T @ values + x.T @ residual
        return Solved(values, (explained + explained.T) / 2, converged, hard)

    def unseen_part(self, hard: bool) -> Array:
        """Random values less their own fit, so that D x = 0; zeros if that cannot be found."""
        drawn = np.random.default_rng(0).normal(size=(len(self._weights), 1))
        goal = np.array([1e-20 * self._weights.sum()])
        fit, residual, _ = self._solve_rest(self._product(drawn), goal, hard)
        x = (drawn - fit) * (self._size(residual) <= 100 * goal)
        return self._stacked(x, -self._spread(self._b, x) * self._inverse)[:, 0]

    def _stacked(self, rest: Array, largest: Array) -> Array:
        return np.concatenate([rest[: self._big.start], largest, rest[self._big.start :]])

    def _solve_rest(self, target: Array, goal: Array, hard: bool) -> tuple[Array, Array, bool]:
        patient, inverse = self._entries() > _MOST_ENTRIES, _reciprocal(self._weights)
        steps = _MOST_STEPS if patient else 0 if hard else _QUICK_STEPS
        x, residual = conjugate_gradients(self._product, inverse, target, goal, steps, patient)
        for _ in range(0 if patient else 3):
            if not (left := self._size(residual) > goal).any():
                break
            hard = True  # a small residual then hides a larger error, so the goal is raised
            x += self._elimination.solve(residual * left, goal / 1e3)
            residual = target - self._product(x)
        return x, residual, hard

    def _size(self, residual: Array) -> Array:
        return dots(residual, residual * _reciprocal(self._weights)[:, None])

    def _spread(self, tables: list[Any], x: Array) -> Array:
        """B x."""
        first, *others = (b @ x[span] for b, span in zip(tables, self._spans, strict=True))
        for other in others:
            first += other
        return np.asarray(first)

    def _product(self, x: Array) -> Array:
        """S x."""
        result = x * self._weights[:, None]
        for (a, b), table in self._e.items():
            result[self._spans[a]] += table @ x[self._spans[b]]
            result[self._spans[b]] += table.T @ x[self._spans[a]]
        for share in self._threads(partial(self._through_largest, x), self._shares):
            result -= share
        return np.asarray(result)

    def _through_largest(self, x: Array, share: tuple[list[Any], Array]) -> Array:
        tables, inverse = share
        means = self._spread(tables, x)
        means *= inverse
        return np.vstack([b.T @ means for b in tables])

    def _entries(self) -> float:
        """At most how many S has."""
        counts = (b.shape[1] if isinstance(b, np.ndarray) else np.diff(b.indptr) for b in self._b)
        sparse_counts = sum((each for each in counts if np.ndim(each)), np.zeros(1))
        return min(float(np.square(sparse_counts).sum()), float(len(self._weights)) ** 2)

    @cached_property
    def _elimination(self) -> Elimination:
        from scipy import sparse

        count = len(self._b)
        blocks: list[list[Sparse]] = [[None] * count for _ in range(count)]
        for a, left in enumerate(self._b):
            scaled = (left * self._inverse).T
            for b in range(a + 1):
                own = self._e[a, b] if b < a else sparse.diags_array(self._weights[self._spans[a]])
                block = sparse.csr_array(own) - sparse.csr_array(scaled @ self._b[b])
                blocks[b][a], blocks[a][b] = block.T, block
        return Elimination(sparse.block_array(blocks, format="csr"), self._weights)


def _rows(table: Any, run: slice) -> Any:
    """A run of a table's rows. SciPy's own slice would copy them."""
    if isinstance(table, np.ndarray):
        return table[run]
    starts = table.indptr[run.start : run.stop + 1]
    own = type(table)((len(starts) - 1, table.shape[1]))
    own.data, own.indices = (
        table.data[starts[0] : starts[-1]],
        table.indices[starts[0] : starts[-1]],
    )
    own.indptr = starts - starts[0]
    return own


def _reciprocal(weights: Array) -> Array:
    return np.asarray(1 / np.where(weights > 0, weights, np.inf))
