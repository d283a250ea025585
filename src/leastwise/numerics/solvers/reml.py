"""Chooses how much to shrink each coefficient by REML, with Fellner and Schall's updates.

A ridge of 1 / d is a prior variance of d, in units of the noise's. Each update multiplies a
variance by the ratio of the squares that its coefficients show to those that it expects. All comes
from the summary, at the cost of one Cholesky factor an update.
"""

from typing import NamedTuple

import numpy as np

from leastwise.errors import FitError
from leastwise.numerics.arrays import Array
from leastwise.numerics.blas import scipy_module
from leastwise.numerics.system import System

_MOST_UPDATES = 200
_LEAST, _MOST = 1e-6, 1e10  # of a variance times the largest sum of squares that it governs


class Shrinkage(NamedTuple):
    """The variances, and what they make of each coefficient."""

    variances: Array
    ridge: Array
    freedom: Array  # each coefficient's effective degree of freedom, from 0 to 1
    squares: float  # the residual sum of squares


def ridge_of(variances: Array, weights: Array) -> Array:
    """Zero for a coefficient that is not shrunk."""
    prior = variances @ weights
    return np.asarray(1 / np.where(prior > 0, prior, np.inf))


def first_variances(system: System, weights: Array) -> Array:
    """Under these, the data outweighs the prior for the better part of each term."""
    sizes = weights * np.diag(system.gram.hi)[:-1]
    typical = [np.quantile(own[own > 0], 0.7) if (own > 0).any() else 1.0 for own in sizes]
    return np.asarray(1 / np.array(typical))


def reml(
    system: System,
    among: Array,
    weights: Array,
    variances: Array,
    *,
    spare_rows: float,
    dispersion: float | None,
    tolerance: float,
) -> Shrinkage:
    """Update until no variance's degrees of freedom move by the tolerance.

    `spare_rows` are left by the constant and any effects. A `dispersion` of None is estimated.
    """
    gram, xty = system.gram.hi[:-1, :-1][np.ix_(among, among)], system.xty[among]
    own, total = weights[:, among], system.total_squares
    reach = np.maximum((own * np.diag(gram)).max(axis=1, initial=0.0), 1e-300)
    last_step, boost, last_used = np.zeros(len(own)), np.ones(len(own)), np.full(len(own), np.inf)
    for _ in range(_MOST_UPDATES):
        ridge = ridge_of(variances, own)
        coef, freedom = _solved(gram, xty, ridge)
        left = max(total - coef @ xty, 1e-14 * total, 1e-300)  # with the penalty
        noise = dispersion or left / max(spare_rows - np.count_nonzero(ridge == 0), 1)
        used = variances * (own @ (ridge * freedom))
        if np.abs(used - last_used).max() < tolerance:
            break
        shown = variances * (own @ (ridge * coef) ** 2) / noise
        step = np.log(np.maximum(shown, 1e-30) / np.maximum(used, 1e-30))
        boost = np.where(step * last_step > 0, np.minimum(1.5 * boost, 4.0), 1.0)
        moved = variances * np.exp(np.clip(boost * step, -3, 3))
        variances = np.clip(moved, _LEAST / reach, _MOST / reach)
        last_step, last_used = step, used
    whole = np.zeros(len(among))
    whole[among] = freedom
    return Shrinkage(
        variances, ridge_of(variances, weights), whole, max(left - ridge @ coef**2, 0.0)
    )


def _solved(gram: Array, xty: Array, ridge: Array) -> tuple[Array, Array]:
    lapack = scipy_module("linalg.lapack")

    if not len(gram):
        return xty, xty
    matrix = gram.copy()
    matrix[np.diag_indices_from(matrix)] += ridge
    factor, failed = lapack.dpotrf(matrix.T, overwrite_a=True)
    if failed:
        raise FitError("The curves are too alike to be told apart. Leave one of them out.")
    root = lapack.dtrtri(factor, overwrite_c=True)[0]
    return root @ (xty @ root), np.clip(1 - ridge * np.einsum("ij,ij->i", root, root), 0.0, 1.0)
