"""Two solvers for the sparse, singular equations of absorbed effects.

`conjugate_gradients` takes few steps if the levels are well linked. It is slow along chains and
trees of levels, as when few workers move between firms. But those are just what Gaussian
elimination removes without filling the matrix in. So `Elimination` eliminates the levels with few
neighbours exactly, round after round, until the core that remains is small or well linked.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from leastwise.numerics.arrays import Array, Sparse

Product = Callable[[Array], Array]

_DENSE_CORE = 400  # a core of at most this many levels is solved as a dense matrix
_MOST_STEPS = 5000
_ZERO = 1e-13  # a pivot below this share of its level's weight counts as zero


class _Round(NamedTuple):
    """One round of elimination, which removes a set of levels of which no two are neighbours."""

    gone: Array
    kept: Array
    inverse: Array  # the reciprocal pivots of the eliminated levels
    links: Sparse  # the block of the matrix that is eliminated levels by kept levels


class Elimination:
    """A partial factorisation of a sparse positive semi-definite matrix, levels by levels.

    `weights` is the total weight of each level's rows, against which a pivot is judged to be zero.
    """

    def __init__(self, matrix: Sparse, weights: Array) -> None:
        self._rounds: list[_Round] = []
        matrix = _without_rounding(matrix, weights)
        rng = np.random.default_rng(0)
        best = (matrix, weights, 0)
        most = 2 * matrix.nnz
        while len(weights) > _DENSE_CORE and matrix.nnz <= most:
            apart = _apart(matrix, rng)
            gone = np.flatnonzero(apart)
            kept = np.flatnonzero(~apart)
            if 200 * len(gone) < len(weights):
                break
            inverse = _inverse(matrix, weights)[gone]
            links = matrix[gone][:, kept]
            matrix = (matrix[kept][:, kept] - links.T @ (links * inverse[:, None])).tocsr()
            self._rounds.append(_Round(gone, kept, inverse, links))
            weights = weights[kept]
            if matrix.nnz < best[0].nnz or len(weights) <= _DENSE_CORE:
                best = (matrix, weights, len(self._rounds))
                most = min(most, 2 * matrix.nnz)
        matrix, weights, rounds = best  # rounds that only filled it in are taken back
        del self._rounds[rounds:]
        self._core = matrix
        self._inverse = _inverse(matrix, weights)
        self._root = _inverse_root(matrix, weights) if len(weights) <= _DENSE_CORE else None

    def solve(self, target: Array, goal: Array) -> Array:
        """A solution of matrix @ x = target, for each column of `target`. It is not unique.

        `goal` is the stopping rule of `conjugate_gradients`, which solves a core that is large.
        """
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
            whole[each.kept] = x
            whole[each.gone] = part - each.links @ x * each.inverse[:, None]
            x = whole
        return x


def _without_rounding(matrix: Sparse, weights: Array) -> Sparse:
    """The matrix without the entries that are only rounding error.

    In a balanced panel many entries cancel, and those must not count as links between levels.
    """
    entries = matrix.tocoo()
    least = np.minimum(weights[entries.row], weights[entries.col])
    entries.data[np.abs(entries.data) <= _ZERO / 100 * least] = 0.0
    entries.eliminate_zeros()
    return entries.tocsr()


def _inverse(matrix: Sparse, weights: Array) -> Array:
    """The reciprocals of the diagonal, with zero where the diagonal is zero to rounding error.

    The last level of each connected group has such a pivot, so its value stays at zero.
    """
    diagonal = matrix.diagonal()
    return np.asarray(1 / np.where(diagonal > _ZERO * weights, diagonal, np.inf))


def _apart(matrix: Sparse, rng: np.random.Generator) -> Array:
    """A mask of levels with few neighbours, no two of which are neighbours."""
    degree = np.diff(matrix.indptr)
    rank = degree + rng.permutation(len(degree)) / len(degree)
    linked = np.flatnonzero(degree)
    lowest = np.full(len(degree), np.inf)
    lowest[linked] = np.minimum.reduceat(rank[matrix.indices], matrix.indptr[linked])
    return np.asarray((rank <= lowest) & (degree <= np.median(degree)))


def _inverse_root(matrix: Sparse, weights: Array) -> Array:
    """A dense R for which R R' is a generalised inverse of the matrix."""
    scale = 1 / np.sqrt(np.where(weights > 0, weights, np.inf))
    values, vectors = np.linalg.eigh(matrix.toarray() * np.outer(scale, scale))
    real = values > 10 * _ZERO
    return np.asarray(scale[:, None] * vectors[:, real] / np.sqrt(values[real]))


def dots(left: Array, right: Array) -> Array:
    """The inner product of each column of `left` with the same column of `right`."""
    return np.asarray(np.einsum("ij,ij->j", left, right))


def conjugate_gradients(
    product: Product, inverse: Array, target: Array, goal: Array, most_steps: int, patient: bool
) -> tuple[Array, Array]:
    """An approximate solution x of product(x) = target, and its residual r.

    This is the method of Hestenes and Stiefel (1952), with a separate recurrence for each column of
    `target`. The preconditioner, `inverse`, is the reciprocal of the matrix's diagonal.

    A column stops once sum(inverse * r^2) is within its `goal`. Further steps would try to fit
    rounding error, which a singular matrix cannot do. Unless `patient`, all the columns stop as
    soon as progress is slow.
    """
    x = np.zeros_like(target)
    residual = target.copy()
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
        last = size
        size = dots(residual, scaled)
        ratio = np.divide(size, last, out=np.zeros_like(size), where=active)
        if not patient and step >= 2 and np.median(ratio[active]) > 0.3:
            break
        direction = scaled + direction * ratio
    return x, residual
