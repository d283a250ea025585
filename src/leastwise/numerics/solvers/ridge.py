"""Ridge solutions for every strength of the penalty, from one eigendecomposition."""

from typing import NamedTuple

import numpy as np

from leastwise.numerics.arrays import Array, or_one
from leastwise.numerics.spectra import LIKE_SIZE, eigenpairs, graded_svd
from leastwise.numerics.system import System


class Spectrum(NamedTuple):
    """The eigendecomposition X'X = S V diag(values) V' S, for S = diag(the penalty's scale)."""

    basis: Array  # S^-1 V
    values: Array
    projections: Array  # basis' X'y

    def shrinkage(self, strengths: Array) -> Array:
        """The factors 1 / (values + l2), with a column for each strength l2."""
        return np.asarray(1 / (self.values[:, None] + strengths))

    def coefficients(self, strengths: Array) -> Array:
        """The coefficients basis diag(1 / (values + l2)) projections, a column for each l2."""
        return np.asarray(self.basis @ (self.projections[:, None] * self.shrinkage(strengths)))


def spectrum(system: System, scale: Array) -> Spectrum:
    """The spectrum of a system. For p terms it costs p^3, and each strength then costs p^2."""
    factor = system.columns.usable / scale
    gram = system.gram.hi[:-1, :-1] * np.outer(factor, factor)
    squares = np.diag(gram)[system.columns.usable]
    if len(squares) and squares.max() > LIKE_SIZE * squares.min():
        return _graded(gram, system.xty * factor, factor)
    values, vectors = np.linalg.eigh(gram)
    basis = vectors * factor[:, None]
    return Spectrum(basis, np.maximum(values, 0.0), system.xty @ basis)


def _graded(gram: Array, xty: Array, factor: Array) -> Spectrum:
    """The spectrum of a Gram matrix whose columns differ hugely in length.

    A root of X'X is found with the columns scaled to equal length. Jacobi's SVD of that root, in
    the original scale, keeps the digits of the small eigenvalues.
    """
    length = or_one(np.sqrt(np.maximum(np.diag(gram), 0.0)))
    values, vectors = eigenpairs(gram / np.outer(length, length))
    left, sizes, right = graded_svd((vectors * np.sqrt(values)).T * length, len(values))
    target = xty / length @ vectors / np.sqrt(values)
    return Spectrum(right * factor[:, None], sizes**2, sizes * (target @ left))
