"""Ridge for every alpha from one eigendecomposition."""

from typing import NamedTuple

import numpy as np

from leastwise.numerics.arrays import Array, or_one
from leastwise.numerics.spectra import LIKE_SIZE, eigenpairs, graded_svd
from leastwise.numerics.system import System


class Spectrum(NamedTuple):
    """With S the penalty's scale: X'X = S V diag(values) V' S, and basis = S^-1 V."""

    basis: Array
    values: Array
    projections: Array  # basis' X'y

    def shrinkage(self, strengths: Array) -> Array:
        """1 / (values + l2), a column for each l2."""
        return np.asarray(1 / (self.values[:, None] + strengths))

    def coefficients(self, strengths: Array) -> Array:
        """coef = basis diag(1 / (values + l2)) projections, a column for each l2."""
        return np.asarray(self.basis @ (self.projections[:, None] * self.shrinkage(strengths)))


def spectrum(system: System, scale: Array) -> Spectrum:
    """It costs p^3 once, and then p^2 for each alpha."""
    factor = system.columns.usable / scale
    gram = system.gram.hi[:-1, :-1] * np.outer(factor, factor)
    squares = np.diag(gram)[system.columns.usable]
    if len(squares) and squares.max() > LIKE_SIZE * squares.min():
        return _graded(gram, system.xty * factor, factor)
    values, vectors = np.linalg.eigh(gram)
    basis = vectors * factor[:, None]
    return Spectrum(basis, np.maximum(values, 0.0), system.xty @ basis)


def _graded(gram: Array, xty: Array, factor: Array) -> Spectrum:
    """From the SVD of a root of X'X, found with the columns at equal length."""
    length = or_one(np.sqrt(np.maximum(np.diag(gram), 0.0)))
    values, vectors = eigenpairs(gram / np.outer(length, length))
    left, sizes, right = graded_svd((vectors * np.sqrt(values)).T * length, len(values))
    target = xty / length @ vectors / np.sqrt(values)
    return Spectrum(right * factor[:, None], sizes**2, sizes * (target @ left))
