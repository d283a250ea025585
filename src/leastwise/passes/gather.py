"""Brings chosen rows together as one matrix in memory."""

import numpy as np

from leastwise import limits
from leastwise.numerics.arrays import Array
from leastwise.numerics.operator import Operator
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset


def _stacked(blocks: list[Array]) -> Array:
    """Blocks that are consecutive views of one array give that array back, without a copy."""
    first = blocks[0]
    address = first.ctypes.data
    for block in blocks:
        adjoins = block.base is first.base is not None and block.ctypes.data == address
        if not (adjoins and block.flags.c_contiguous):
            return first if len(blocks) == 1 else np.concatenate(blocks)
        address += block.nbytes
    shape = sum(map(len, blocks)), first.shape[1]
    return np.lib.stride_tricks.as_strided(first, shape, (8 * shape[1], 8), writeable=False)


def _batches(rows: Dataset) -> list[Batch]:
    batches, size = [], 0
    for part in rows.by_part("Reading"):
        batches += part
        size += sum(8 * batch.x.rows * batch.x.dense_width for batch in part)
        if not rows.table.in_memory:
            limits.MATRIX_BYTES.check(size, rows.table.name, "Use fewer terms.")
    return batches


def _targets(batches: list[Batch]) -> tuple[Array, Array]:
    weights = np.concatenate([batch.weights_or_ones for batch in batches])
    return np.concatenate([batch.y for batch in batches]), weights


def as_arrays(rows: Dataset) -> tuple[Array, Array, Array]:
    """Dense X, y and the weights, from one pass."""
    batches = _batches(rows)
    y, weights = _targets(batches)
    return _stacked([batch.x.dense() for batch in batches]), y, weights


def as_operator(rows: Dataset, shift: Array, intercept: bool) -> Operator:
    """The least-squares problem of these rows, dense or sparse as they are, from one pass."""
    batches = _batches(rows)
    if batches[0].x.is_dense:
        x = _stacked([batch.x.dense() for batch in batches])
        x = x - shift[:-1] if shift[:-1].any() else x
    else:
        from scipy import sparse

        x = sparse.vstack([batch.x.compressed(shift) for batch in batches], format="csr").tocsc()
    y, weights = _targets(batches)
    offsets = [batch.x.offset for batch in batches if batch.x.offset is not None]
    return Operator(x, y, weights, shift, intercept, np.concatenate(offsets) if offsets else 0.0)
