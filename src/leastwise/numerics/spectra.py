"""Eigenvalues and singular values, also of matrices whose parts differ hugely in size."""

import numpy as np

from leastwise.numerics.arrays import EPSILON, Array
from leastwise.numerics.blas import scipy_module

# One eigendecomposition can hold columns whose squared lengths differ by this much.
LIKE_SIZE = 1e7


def eigenpairs(matrix: Array) -> tuple[Array, Array]:
    """In rising order, without those that are only rounding."""
    values, vectors = np.linalg.eigh(matrix)
    real = values > len(values) * EPSILON * values[-1]
    return values[real], vectors[:, real]


def graded_svd(matrix: Array, rank: int) -> tuple[Array, Array, Array]:
    """U, S and V by Jacobi's method, which is slow, but loses nothing to the scaling."""
    dgejsv = scipy_module("linalg.lapack").dgejsv

    rows, width = matrix.shape
    tall = np.pad(matrix, ((0, max(width - rows, 0)), (0, 0)))
    scaled_both_ways, wanted = 2, 0
    sizes, left, right, work, *_ = dgejsv(tall, joba=scaled_both_ways, jobu=wanted, jobv=wanted)
    return left[:rows, :rank], sizes[:rank] * work[0] / work[1], right[:, :rank]
