"""A large matrix in a model file. As decimal text it would take longer to save than to fit."""

import msgspec
import numpy as np

from leastwise.numerics.arrays import Array

LEAST_CELLS = 10_000


class Packed(msgspec.Struct, forbid_unknown_fields=True):
    """JSON holds the bytes as Base64. Zeros are left out, as half of a triangle is zeros."""

    rows: int
    columns: int
    present: bytes  # a bit for each cell, row by row, the highest bit of a byte first
    values: bytes  # of the cells that are present, as little-endian float64


def pack(matrix: Array) -> Packed:
    """The matrix, to the last bit."""
    present = matrix != 0
    values = matrix[present].astype("<f8").tobytes()
    return Packed(len(matrix), matrix.shape[1], np.packbits(present).tobytes(), values)


def unpack(packed: Packed) -> Array:
    """Raises ValueError if the parts do not agree."""
    bits = np.unpackbits(np.frombuffer(packed.present, np.uint8)).view(bool)
    present = bits[: packed.rows * packed.columns].reshape(packed.rows, packed.columns)
    values = np.frombuffer(packed.values, "<f8")
    if len(values) != np.count_nonzero(present):
        raise ValueError("a matrix has lost or gained values")
    matrix = np.zeros(present.shape)
    matrix[present] = values
    return matrix
