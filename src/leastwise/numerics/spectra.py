"""Eigenvalues and singular values, also of matrices whose parts differ hugely in size."""

import numpy as np

from leastwise.numerics.arrays import EPSILON, Array
from leastwise.numerics.blas import scipy_module

# One eigendecomposition can hold columns whose squared lengths differ by this much.
LIKE_SIZE = 1e7


def eigenpairs(matrix: Array) -> tuple[Array, Array]:
    """The eigenvalues of a positive semi-definite matrix in rising order, and its eigenvectors.

    Eigenvalues that are no larger than their rounding error are left out, with their vectors.
    """
    values, vectors = np.linalg.eigh(matrix)
    real = values > len(values) * EPSILON * values[-1]
    return values[real], vectors[:, real]


def graded_svd(matrix: Array, rank: int) -> tuple[Array, Array, Array]:
    """The factors U, S and V of matrix = U diag(S) V', for the `rank` largest singular values.

    This is LAPACK's Jacobi SVD (Drmac and Veselic, 2008). It is slower than the usual method, but
    keeps the digits of small singular values when the rows or columns differ hugely in scale.
    """
    dgejsv = scipy_module("linalg.lapack").dgejsv

    rows, width = matrix.shape
    tall = np.pad(matrix, ((0, max(width - rows, 0)), (0, 0)))
    scaled_both_ways = 2
    wanted = 0
    sizes, left, right, work, *_ = dgejsv(tall, joba=scaled_both_ways, jobu=wanted, jobv=wanted)
    return left[:rows, :rank], sizes[:rank] * work[0] / work[1], right[:, :rank]
