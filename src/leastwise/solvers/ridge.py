"""Ridge for every alpha from one eigendecomposition."""

from typing import NamedTuple

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.numerics.system import System


class Spectrum(NamedTuple):
    """With S the penalty's scale: X'X = S V diag(values) V' S, and basis = S^-1 V."""

    basis: Array
    values: Array
    projections: Array  # basis' X'y

    def shrinkage(self, strengths: Array) -> Array:
        return np.asarray(1 / (self.values[:, None] + strengths))

    def coefficients(self, strengths: Array) -> Array:
        """coef = basis diag(1 / (values + l2)) projections, a column for each l2."""
        return np.asarray(self.basis @ (self.projections[:, None] * self.shrinkage(strengths)))


def spectrum(system: System, scale: Array) -> Spectrum:
    factor = system.columns.usable / scale
    gram = system.gram.hi[:-1, :-1] * np.outer(factor, factor)
    # LAPACK finds small eigenvalues well when the large entries come first.
    order = np.argsort(-np.diag(gram))
    values, vectors = np.linalg.eigh(gram[np.ix_(order, order)])
    basis = vectors[np.argsort(order)] * factor[:, None]
    return Spectrum(basis, np.maximum(values, 0.0), system.correlations @ basis)
