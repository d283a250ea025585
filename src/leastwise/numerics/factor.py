"""Cholesky factors of the normal equations, and the columns that depend on earlier ones.

`factorise` uses LAPACK in float64 where that is enough, and else an elimination in double-double.
The private functions work on the Gram matrix of [X, y], with each column divided by `size`, a power
of two near its length. Two vectors, in those units, say how small a pivot can be trusted:

    noise:    entry (i, j) of the Gram matrix may be wrong by noise[i] * noise[j]
    rounding: the length of the error in each column from the rounding of the input itself
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from leastwise.numerics.arrays import EPSILON, Array, appended, or_one, power_of_two
from leastwise.numerics.core.normal_equations import eliminate, inner
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.system import System

# A number written with 15 significant digits, as spreadsheets and R do, is off by up to 23 epsilon.
INPUT_ROUNDING = 32 * EPSILON
# However coarse a column's rounding, it is redundant only if the others explain nearly all of it.
_UNEXPLAINED_SHARE = 1e-4
# Refinement gains five digits a step at this inflation; big systems settle for a 10-digit inverse.
_REFINABLE_INFLATION = 1e5
_BIG_SYSTEM = 400  # terms
_SUSPECT_PIVOT = 1e-9  # relative to the column's sum of squares


@dataclass(frozen=True)
class Cholesky:
    """The inverse of X'X + ridge on the kept terms, and the solution."""

    kept: Array  # mask over the terms
    root: Array  # terms by kept terms, upper triangular: root @ root.T is the inverse
    coef: Doubled
    # For each redundant term j, the vector v with X v = 0 and v[j] = 1.
    dependencies: dict[int, Array]
    error: float  # bounds the error of coef * sqrt(diagonal), for the worst term


def factorise(system: System, ridge: Array | None = None, among: Array | None = None) -> Cholesky:
    """The solution of (X'X + diag(ridge)) coef = X'y, without the terms that earlier ones explain.

    `among` is a mask of the terms to consider. By default they are all the usable ones.
    """
    width = system.columns.width
    used = appended((system.columns.usable if among is None else among).nonzero()[0], width)
    gram = system.gram if len(used) == width + 1 else system.gram[np.ix_(used, used)]
    if ridge is not None:
        gram = gram.copy()
        diagonal = (np.arange(len(used) - 1),) * 2
        gram[diagonal] = gram[diagonal] + ridge[used[:-1]]
    size = power_of_two(np.sqrt(np.maximum(gram.hi.diagonal(), 0.0)))
    noise = system.noise[used] / size
    rounding = INPUT_ROUNDING * math.sqrt(system.columns.weight) * system.magnitude[used] / size
    if ridge is not None:
        rounding[np.append(ridge > 0, True)[used]] = 0.0  # a penalty decides between equal columns
    scaled = None
    if not system.precise or len(used) > _BIG_SYSTEM:
        scaled = _in_float64(gram, size, noise, rounding, system.precise)
    if scaled is None and not system.precise:
        scaled = _without_suspects(gram, size, noise, rounding)
    if scaled is None:
        scaled = _by_elimination(gram.scaled(1 / (size[:, None] * size)), noise, rounding)
    return _in_own_units(scaled, used[:-1], size, width)


def inverse_errors(system: System, root: Array) -> Array:
    """A bound on the relative error of each term's variance, from rounding in the Gram matrix."""
    variances = np.einsum("ij,ij->i", root, root)
    noise = system.noise[:-1]
    if len(root) > _BIG_SYSTEM:  # no term can be worse off than the weakest direction
        return np.full(len(root), float(variances @ noise**2))
    return np.asarray(np.square(root @ root.T * noise).sum(axis=1) / or_one(variances))


def _in_own_units(scaled: Cholesky, used: Array, size: Array, width: int) -> Cholesky:
    """The factor of the scaled columns `used`, converted to the original units and to all terms."""

    def widened(values: Array) -> Array:
        if len(used) == width:
            return values
        whole = np.zeros((width, *values.shape[1:]), dtype=values.dtype)
        whole[used] = values
        return whole

    coef = scaled.coef.scaled(size[-1] / size[:-1])
    return Cholesky(
        widened(scaled.kept),
        widened(scaled.root / size[:-1, None]),
        Doubled(widened(coef.hi), widened(coef.lo)),
        {int(used[j]): widened(v * size[j] / size[:-1]) for j, v in scaled.dependencies.items()},
        scaled.error * float(size[-1]),
    )


def _error(root: Array, coef: Array, noise: Array) -> float:
    """A first-order bound on the solution's error: |inverse| |perturbation| |[coef, 1]|."""
    if root.size == 0:
        return 0.0
    weighted = root * np.sqrt(noise[:-1, None])
    worst = weighted
    if len(root) > 16:  # the longest row of an inverse is about one with a large diagonal entry
        worst = weighted[np.einsum("ij,ij->i", weighted, weighted).argsort()[-16:]]
    rows = worst @ weighted.T
    moved = coef * noise[:-1]
    return math.sqrt(max((rows * rows).sum(axis=1).tolist())) * math.sqrt(
        moved @ moved + noise[-1] ** 2
    )


def _in_float64(
    gram: Doubled, size: Array, noise: Array, rounding: Array, precise: bool
) -> Cholesky | None:
    """The factor from LAPACK in float64, or None if the matrix is too ill-conditioned for that."""
    scaled = gram.hi / size[:, None]
    scaled /= size
    try:
        root = inverse_of_upper(np.linalg.cholesky(scaled[:-1, :-1]).T)
    except np.linalg.LinAlgError:
        return None
    pivot_error = np.abs(root).T @ (4 * noise + rounding)[:-1]
    if not np.all(pivot_error < 1):  # some pivot is no larger than its own uncertainty
        return None
    coef = Doubled(root @ (root.T @ scaled[:-1, -1]))
    if precise:
        inflation = np.einsum("ij,ij->i", root, root).max(initial=0.0)
        if not inflation < _REFINABLE_INFLATION:
            return None
        coef = _refined(gram.scaled(1 / np.outer(size, size)), root, coef)
    return Cholesky(np.ones(len(root), bool), root, coef, {}, _error(root, coef.hi, noise))


def _without_suspects(gram: Doubled, size: Array, noise: Array, rounding: Array) -> Cholesky | None:
    """The result of `_by_elimination` at LAPACK's speed, if the redundant columns are clear.

    A suspect is a column with a tiny pivot. The other columns are factorised, and each suspect is
    then regressed on those before it. The result is None unless every suspect's residual is within
    the rounding error of the Gram matrix.
    """
    scaled = gram.hi / np.outer(size, size)
    try:
        suspects = _suspects_by_halves(scaled[:-1, :-1], _SUSPECT_PIVOT * np.diag(scaled)[:-1])
    except np.linalg.LinAlgError:  # even the columns that passed are too nearly dependent
        return None
    kept = np.append(np.flatnonzero(~suspects), len(suspects))
    found = _in_float64(gram[np.ix_(kept, kept)], size[kept], noise[kept], rounding[kept], False)
    if found is None:
        return None
    kept = kept[:-1]
    left_out = np.flatnonzero(suspects)
    explained = found.root.T @ scaled[np.ix_(kept, left_out)]
    explained[kept[:, None] > left_out] = 0.0  # a column is explained by earlier ones alone
    weights = np.zeros((len(left_out), len(suspects)))
    weights[:, kept] = -(found.root @ explained).T
    weights[np.arange(len(left_out)), left_out] = 1.0
    pivots = scaled[left_out, left_out] - np.square(explained).sum(axis=0)
    if np.any(pivots > (np.abs(weights) @ noise[:-1]) ** 2):
        return None
    root = np.zeros((len(suspects), len(kept)))
    coef = np.zeros(len(suspects))
    root[kept] = found.root
    coef[kept] = found.coef.hi
    dependencies = dict(zip(left_out.tolist(), weights, strict=True))
    return Cholesky(~suspects, root, Doubled(coef), dependencies, found.error)


def _suspects(gram: Array, least: Array) -> Array:
    """A mask of the columns whose Cholesky pivots are below `least`."""
    try:
        if np.all(np.diag(np.linalg.cholesky(gram)) ** 2 > least):
            return np.zeros(len(gram), bool)
    except np.linalg.LinAlgError:
        pass
    return _suspects_by_halves(gram, least)


def _suspects_by_halves(gram: Array, least: Array) -> Array:
    """The mask of `_suspects`, for a matrix that is known to have one, found by bisection.

    The first half of the columns is searched, and then the Schur complement of those that passed.
    """
    if len(gram) <= 1:
        return np.ones(len(gram), bool)
    half = len(gram) // 2
    first = _suspects(gram[:half, :half], least[:half])
    kept = np.flatnonzero(~first)
    root = inverse_of_upper(np.linalg.cholesky(gram[np.ix_(kept, kept)]).T)
    explained = root.T @ gram[kept, half:]
    return np.append(first, _suspects(gram[half:, half:] - explained.T @ explained, least[half:]))


def _refined(gram: Doubled, root: Array, coef: Doubled) -> Doubled:
    """The coefficients after three steps of iterative refinement, with double-double residuals."""
    for _ in range(3):
        residual = gram[:-1, -1] - inner(gram[:-1, :-1], coef)
        coef = coef + root @ (root.T @ residual.hi)
    return coef


def inverse_of_upper(upper: Array) -> Array:
    """The inverse of an upper triangular matrix, by recursion on its two diagonal blocks.

    scipy.linalg has this, but is slow to import.
    """
    count = len(upper)
    if count <= 64:
        return np.triu(np.linalg.inv(upper))
    half = count // 2
    inverse = np.zeros((count, count))
    first = inverse[:half, :half] = inverse_of_upper(upper[:half, :half])
    second = inverse[half:, half:] = inverse_of_upper(upper[half:, half:])
    inverse[:half, half:] = -(first @ upper[:half, half:]) @ second
    return inverse


def _by_elimination(gram: Doubled, noise: Array, rounding: Array) -> Cholesky:
    """The square-root-free Cholesky factor in double-double, which skips redundant columns.

    Row j of the elimination has the weights v for which X v is column j less its fit on the earlier
    columns. So the last row, that of y, has minus the coefficients.
    """
    work, pivots = eliminate(
        gram, np.array([noise, rounding, _UNEXPLAINED_SHARE * gram.hi.diagonal()])
    )
    kept = pivots[:-1] > 0
    combinations = work.hi[:-1, :-1]
    root = combinations[kept].T / np.sqrt(pivots[:-1][kept])
    coef = -work[-1, :-1]
    dependencies = {int(j): combinations[j] for j in (~kept).nonzero()[0]}
    return Cholesky(kept, root, coef, dependencies, _error(root, coef.hi, noise))
