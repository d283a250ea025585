"""Matrix products in double-double precision, at the speed of BLAS.

Each column is cut into three slices of about 21 bits and a remainder, on a grid set by the column's
largest value. Products of slices, and their sums over the rows, then fit in 53 bits, so BLAS
computes them exactly in whatever order it likes. Only terms below 2^-53 of the result are rounded.
This is the error-free splitting of Ozaki, Ogita, Oishi and Rump (2012).
"""

from typing import Any, NamedTuple

import numpy as np

from leastwise.numerics.arrays import Array, Sparse
from leastwise.numerics.doubled import Doubled, two_sum


class Slices(NamedTuple):
    """A matrix as first + second + third + rest, with tail = third + rest."""

    first: Any
    second: Any
    third: Any
    rest: Any
    tail: Any


def _cut(values: Doubled, largest: Array, rows: int) -> Slices:
    """The slices of values up to `largest`, whose products sum exactly over `rows` rows."""
    bits = (53 - max(rows - 1, 1).bit_length()) // 2
    # Adding and subtracting 1.5 * 2^(e + 52 - bits) rounds to a multiple of 2^(e - bits).
    rounder = np.ldexp(1.5, np.frexp(largest)[1] + 52 - bits)
    rest = values.hi
    slices = []
    for _ in range(3):
        piece = rest + rounder
        piece -= rounder
        rest = rest - piece
        slices.append(piece)
        rounder = rounder * 2.0**-bits
    rest += values.lo
    return Slices(slices[0], slices[1], slices[2], rest, slices[2] + rest)


def dense_slices(matrix: Doubled) -> Slices:
    """The slices of a dense matrix, with each column cut on a grid of its own."""
    return _cut(matrix, np.abs(matrix.hi).max(axis=0, initial=0.0), matrix.shape[0])


def sparse_slices(pattern: Sparse, values: Doubled) -> Slices:
    """Slices of the CSR matrix that has `values` where `pattern` has its entries."""
    largest = np.zeros(pattern.shape[1])
    np.maximum.at(largest, pattern.indices, np.abs(values.hi))
    pieces = _cut(values, largest[pattern.indices], pattern.shape[0])
    return Slices(*(with_values(pattern, piece) for piece in pieces))


def with_values(pattern: Sparse, values: Array) -> Sparse:
    """A sparse matrix that holds these values at the positions where `pattern` has entries."""
    return type(pattern)((values, pattern.indices, pattern.indptr), shape=pattern.shape)


def _total(terms: list[Any]) -> Doubled:
    """The double-double sum of float64 matrices."""
    total = Doubled(*two_sum(terms[0], terms[1]))
    for term in terms[2:]:
        total = total + term
    return total


def cross(a: Slices, b: Slices) -> Doubled:
    """The product A'B of two sliced matrices."""
    exact = [(0, 0), (0, 1), (1, 0), (1, 1), (0, 2), (2, 0)]
    small = a.first.T @ b.rest + a.rest.T @ b.first + a.second.T @ b.tail
    small = small + a.tail.T @ (b.second + b.tail)
    return _total([a[i].T @ b[j] for i, j in exact] + [small])


def square(a: Slices) -> Doubled:
    """The Gram matrix A'A of a sliced matrix, in half the multiplications of `cross`."""
    near = a.first.T @ a.second
    far = a.first.T @ a.third
    small = a.first.T @ a.rest + (a.second + 0.5 * a.tail).T @ a.tail
    main = [a.first.T @ a.first, near, near.T, a.second.T @ a.second]
    return _total([*main, far, far.T, small + small.T])


def product(a: Doubled, b: Doubled) -> Doubled:
    """The product A'B of dense matrices, accurate relative to the largest entry of each column."""
    return cross(dense_slices(a), dense_slices(b))
