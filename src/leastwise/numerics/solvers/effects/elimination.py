"""Solves for levels that are poorly linked, as firms are when few workers move between them.

Conjugate gradients crawl along chains and trees, but those are just what Gaussian elimination
removes without filling the matrix in. So levels with few neighbours are eliminated exactly, round
after round, and what remains is either small or well linked.

Conjugate gradients for several right-hand sides at once, each with a recurrence of its own.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from leastwise.numerics.arrays import Array, Sparse

_DENSE_CORE = 400
_MOST_STEPS = 5000
_ZERO = 1e-13  # of a level's own weight


class _Round(NamedTuple):
    gone: Array
    kept: Array
    inverse: Array  # of the pivots of those gone
    links: Sparse  # from those gone to those kept


class Elimination:
    """A positive semi-definite matrix, factored in part. `weights` are the levels' own."""

    def __init__(self, matrix: Sparse, weights: Array) -> None:
        self._rounds: list[_Round] = []
        matrix, rng = _without_rounding(matrix, weights), np.random.default_rng(0)
        best, most = (matrix, weights, 0), 2 * matrix.nnz
        while len(weights) > _DENSE_CORE and matrix.nnz <= most:
            apart = _apart(matrix, rng)
            gone, kept = np.flatnonzero(apart), np.flatnonzero(~apart)
            if 200 * len(gone) < len(weights):
                break
            inverse, links = _inverse(matrix, weights)[gone], matrix[gone][:, kept]
            matrix = (matrix[kept][:, kept] - links.T @ (links * inverse[:, None])).tocsr()
            self._rounds.append(_Round(gone, kept, inverse, links))
            weights = weights[kept]
            if matrix.nnz < best[0].nnz or len(weights) <= _DENSE_CORE:
                best, most = (matrix, weights, len(self._rounds)), min(most, 2 * matrix.nnz)
        matrix, weights, rounds = best  # rounds that only filled it in are taken back
        del self._rounds[rounds:]
        self._core, self._inverse = matrix, _inverse(matrix, weights)
        self._root = _inverse_root(matrix, weights) if len(weights) <= _DENSE_CORE else None

    def solve(self, target: Array, goal: Array) -> Array:
        """One of the solutions, for each column of `target`. `goal` is for any gradients."""
        parts = []
        for each in self._rounds:
            parts.append(target[each.gone] * each.inverse[:, None])
            target = target[each.kept] - each.links.T @ parts[-1]
        if self._root is None:
            x, _ = conjugate_gradients(
                self._core.dot, self._inverse, target, goal, _MOST_STEPS, True
            )
        else:
            x = self._root @ (self._root.T @ target)
        for each, part in zip(reversed(self._rounds), reversed(parts), strict=True):
            whole = np.empty((len(each.gone) + len(each.kept), x.shape[1]))
            whole[each.kept], whole[each.gone] = x, part - each.links @ x * each.inverse[:, None]
            x = whole
        return x


def _without_rounding(matrix: Sparse, weights: Array) -> Sparse:
    """In a balanced panel many entries cancel, and must not count as links."""
    entries = matrix.tocoo()
    least = np.minimum(weights[entries.row], weights[entries.col])
    entries.data[np.abs(entries.data) <= _ZERO / 100 * least] = 0.0
    entries.eliminate_zeros()
    return entries.tocsr()


def _inverse(matrix: Sparse, weights: Array) -> Array:
    """The last level of each connected group has a pivot of zero, and stays at zero."""
    diagonal = matrix.diagonal()
    return np.asarray(1 / np.where(diagonal > _ZERO * weights, diagonal, np.inf))


def _apart(matrix: Sparse, rng: np.random.Generator) -> Array:
    """A mask of levels with few neighbours, no two of which are neighbours."""
    degree = np.diff(matrix.indptr)
    rank = degree + rng.permutation(len(degree)) / len(degree)
    linked, lowest = np.flatnonzero(degree), np.full(len(degree), np.inf)
    lowest[linked] = np.minimum.reduceat(rank[matrix.indices], matrix.indptr[linked])
    return np.asarray((rank <= lowest) & (degree <= np.median(degree)))


def _inverse_root(matrix: Sparse, weights: Array) -> Array:
    scale = 1 / np.sqrt(np.where(weights > 0, weights, np.inf))
    values, vectors = np.linalg.eigh(matrix.toarray() * np.outer(scale, scale))
    real = values > 10 * _ZERO
    return np.asarray(scale[:, None] * vectors[:, real] / np.sqrt(values[real]))


Product = Callable[[Array], Array]


def dots(left: Array, right: Array) -> Array:
    """The product of each column with its counterpart."""
    return np.asarray(np.einsum("ij,ij->j", left, right))


def conjugate_gradients(
    product: Product, inverse: Array, target: Array, goal: Array, most_steps: int, patient: bool
) -> tuple[Array, Array]:
    """x with product(x) near `target`, and the residual r. `inverse` is that of the diagonal.

    A column stops once sum(inverse * r^2) is within its `goal`. To go on would be to chase
    rounding, which a singular matrix cannot match. Unless `patient`, slow progress stops them all.
    """
    x, residual = np.zeros_like(target), target.copy()
    direction = residual * inverse[:, None]
    size = dots(residual, direction)
    for step in range(most_steps):
        if not (active := size > goal).any():
            break
        image = product(direction)
        curvature = dots(direction, image)
        if not (active := active & (curvature > 0)).any():
            break
        length = np.divide(size, curvature, out=np.zeros_like(size), where=active)
        x += direction * length
        residual -= image * length
        scaled = residual * inverse[:, None]
        last, size = size, dots(residual, scaled)
        ratio = np.divide(size, last, out=np.zeros_like(size), where=active)
        if not patient and step >= 2 and np.median(ratio[active]) > 0.3:
            break
        direction = scaled + direction * ratio
    return x, residual
